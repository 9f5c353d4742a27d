from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from benchmarks.worlds import MEASURES, random_mdp, random_objective
from ragirl_ray import mdp, tasks
from ragirl_ray.errors import InputError
from ragirl_ray.mdp import layers
from ragirl_ray.mdp.curvature import curvature
from ragirl_ray.mdp.evaluation import normalised
from ragirl_ray.mdp.moves import Moves
from ragirl_ray.risk import preference, preference_names
from ragirl_ray.risk.objective import Objective


def test_a_neutral_expert_is_soft_value_iteration():
    rng = np.random.default_rng(0)
    task, goal = random_mdp(rng), replace(random_objective(rng, "entropic"), aversion=0.0)
    values, soft = np.zeros(task.states), []
    for _ in range(task.horizon):
        outcomes = task.features @ goal.weights + goal.gamma * values[task.successors]
        q = (task.probabilities * outcomes).sum(2) / goal.temperature
        values = goal.temperature * logsumexp(q, 1)
        soft.insert(0, np.exp(q - logsumexp(q, 1, keepdims=True)))
    assert mdp.solve(task, goal) == pytest.approx(np.array(soft), abs=1e-6)


@pytest.mark.parametrize("stationary", [False, True])
@pytest.mark.parametrize("risk", MEASURES)
def test_no_nearby_policy_beats_the_expert(risk, stationary):
    rng = np.random.default_rng(1)
    task, goal = random_mdp(rng, steps=4), random_objective(rng, risk)
    expert = mdp.solve(task, goal, stationary)
    assert len(expert) == (1 if stationary else 4)
    for _ in range(10):
        other = expert * np.exp(rng.normal(0, 0.01, expert.shape))
        other /= other.sum(2, keepdims=True)
        assert mdp.value(task, other, goal) < mdp.value(task, expert, goal)


@pytest.mark.parametrize("risk", MEASURES)
def test_an_endless_task_is_the_limit_of_long_ones(risk):
    rng = np.random.default_rng(2)
    task, goal = random_mdp(rng, steps=150), random_objective(rng, risk, gamma=0.8)
    log_policy = np.log(rng.dirichlet(np.ones(3), 6))[None, ..., None]
    long, endless = (mdp.evaluate(t, log_policy, goal) for t in (task, replace(task, horizon=None)))
    assert endless.value == pytest.approx(long.value, abs=1e-5)
    assert endless.actions[0] == pytest.approx(long.actions.sum(0), abs=1e-5)


@pytest.mark.parametrize("horizon", [2, 6, None])
@pytest.mark.parametrize("aversion", [0.7, -0.4, 1e-7])
@pytest.mark.parametrize("risk", MEASURES)
def test_the_curvature_is_the_change_in_the_slopes(risk, aversion, horizon):
    rng = np.random.default_rng(4)
    task, goal = random_mdp(rng, states=4), random_objective(rng, risk, gamma=0.6)
    barred = np.arange(task.states * task.actions).reshape(task.states, -1) == 1
    task = replace(task, horizon=horizon, available=~barred)
    goal = replace(goal, aversion=aversion, temperature=0.0)
    logits, shifts = (rng.normal(size=(horizon or 1, *barred.shape, n)) for n in (1, 3))
    shifts[2:] = shifts[0] * np.arange(len(shifts) - 2).reshape(-1, 1, 1, 1)  # two clocks

    def slopes(by):
        moved = normalised(task, logits + by * shifts)
        exact, policy = mdp.evaluate(task, moved, goal), np.exp(moved)
        return (
            np.einsum("tsad,tsae->de", shifts, policy * exact.actions),
            np.einsum("sad,sak,sakd->sd", policy[0], task.probabilities, exact.outcomes[0]),
            np.einsum("tsad,tsakd->sakd", policy, exact.outcomes),
            (policy * (exact.actions - exact.actions.mean(2, keepdims=True))).sum(0),
        )

    found = curvature(task, Moves(normalised(task, logits), shifts), goal, odds=True)
    for name, up, down in zip(found._fields, slopes(1e-4), slopes(-1e-4), strict=True):
        if horizon or name != "starts":  # an endless task has no first step of its own
            assert getattr(found, name) == pytest.approx((up - down) / 2e-4, abs=1e-4), name


def test_sampled_episodes_have_the_exact_value():
    rng = np.random.default_rng(3)
    task, policy = random_mdp(rng), rng.dirichlet(np.ones(3), 6)
    goal = replace(random_objective(rng, "mean-variance"), temperature=0.0)
    found = goal.value(task.sample(policy, 40_000, rng))
    assert found == pytest.approx(mdp.value(task, policy, goal), abs=0.06)


def test_rows_that_are_not_probabilities_are_named():
    transitions = np.full((2, 2, 2), 0.5)
    transitions[1, 0, 0] = 0.4
    with pytest.raises(InputError, match="state 0, action 1"):
        mdp.FiniteMDP.from_dense(transitions, np.ones((2, 2, 1)), ("a",), np.eye(2)[0])


@pytest.mark.parametrize("scope", ["decision", "episode"])
@pytest.mark.parametrize("name", ["features", "probabilities", "successors", "available"])
def test_arrays_that_are_edited_in_place_give_the_new_policy(name, scope):
    rng = np.random.default_rng(0)
    task, goal = random_mdp(rng, steps=3), random_objective(rng, "entropic")
    task = replace(task, available=np.arange(task.actions) != np.arange(task.states)[:, None])
    goal = replace(goal, measure=goal.measure.model_copy(update={"scope": scope}))
    before = mdp.solve(task, goal)
    array = getattr(task, name)
    array[:] = np.flip(array).copy()
    fresh = replace(task)
    assert mdp.value(task, before, goal) == mdp.value(fresh, before, goal)
    assert (mdp.solve(task, goal) == mdp.solve(fresh, goal)).all()
    assert abs(mdp.solve(task, goal) - before).max() > 0.01
    task.probabilities[0, 1] *= 2
    with pytest.raises(InputError, match="state 0, action 1 are not probabilities"):
        mdp.solve(task, goal)


def test_a_horizon_too_long_to_solve_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="horizon must be from 1 to 1,000,000"):
        replace(random_mdp(rng), horizon=10**9)
    moves = np.ones((2, 60, 60)) / 60
    task = mdp.FiniteMDP.from_dense(moves, np.ones((2, 60, 1)), ("pay",), moves[0, 0], 10**6)
    with pytest.raises(InputError, match="Shorten it"):
        mdp.solve(task, replace(random_objective(rng, "entropic"), weights=np.ones(1)))


@pytest.mark.parametrize("name", preference_names())
def test_options_of_few_outcomes_are_valued_alike_beside_one_of_many(name, monkeypatch):
    many = [{"chance": 0.05, "pays": f"x + {i} / 4", "name": f"d{i % 2}"} for i in range(20)]
    toss = [{"chance": 0.5, "pays": "x", "name": "d0"}, {"pays": 4, "name": "d1"}]
    options = {"a": many, "b": {"pays": 4}, "c": toss}
    task = {"options": options, "start": {"x": [1, 2, 3]}, "available": {"c": "x > 1"}}
    chosen, found = preference(name), []
    values = {p.name: np.array(p.typical) for p in chosen.parameters(("d0", "d1"))}
    values |= {"weight:payoff": 1, "temperature": 2}
    for least, count in ((0, 3), (10**9, 1)):
        monkeypatch.setattr(layers, "LEAST_SAVED", least)
        made = tasks.started(task).mdp
        assert len(layers.layers(made)[0].blocks) == count
        found.append(mdp.log_policy(made, Objective.named(chosen, ("payoff",), values), "decision"))
    assert np.exp(found[0]) == pytest.approx(np.exp(found[1]), abs=1e-9)
