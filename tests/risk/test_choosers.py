from dataclasses import replace

import numpy as np
import pytest

from ragirl_ray import mdp, risk
from ragirl_ray.errors import InputError
from ragirl_ray.mdp import bellman, layers, linear
from ragirl_ray.risk.objective import Objective
from tests.risk import definitions
from tests.risk.definitions import CASES, NAMES

STATES, GAMMA = 5, 0.9
EXACT = ["entropic", "mean-variance", "mean-volatility"]


def small_task(kind, seed=0):
    """Has an impossible outcome with a junk payoff, and unavailable actions."""
    rng, shape = np.random.default_rng(seed), (STATES, 3, 3)
    order = rng.permutation(STATES)
    successors = rng.integers(0, STATES + 1, shape)
    for place, state in enumerate(order):
        if kind == "acyclic" or place > 2:
            successors[state] = rng.choice([*order[place + 1 :], STATES], shape[1:])
    chances, features = rng.dirichlet(np.ones(3), shape[:2]), rng.normal(size=(*shape, 2))
    chances[0, 0], features[0, 0, 0] = (0, 0.4, 0.6), -1e9
    available = np.ones(shape[:2], bool)
    available[1, 0] = available[2, 1:] = False
    chances[1, 0] = 0
    return mdp.FiniteMDP(
        successors, chances, features, ("a", "b"), np.full(STATES, 1 / STATES),
        3 if kind == "horizon" else None, available, rng.uniform(8, 12, STATES),
        rng.integers(-1, 2, shape), NAMES,
    )  # fmt: skip


def values_of(label):
    return CASES[label] | {"weight:a": 1, "weight:b": -0.5, "temperature": 0.4}


def goal(label, **changes):
    return Objective.named(risk.preference(label), ("a", "b"), values_of(label) | changes, GAMMA)


@pytest.mark.parametrize("kind", ["acyclic", "loop"])
@pytest.mark.parametrize("label", CASES)
def test_the_chooser_satisfies_the_bellman_equation(label, kind):
    task = small_task(kind)
    assert layers.layers(task)[-1].loops == (kind == "loop")
    found = bellman.backward(task, goal(label))
    later = [*found.values[:, 0], 0]
    for state in range(STATES):
        logs, value = definitions.back_up(label, values_of(label), task, state, later, GAMMA)
        assert found.log_policy[0, state, :, 0] == pytest.approx(logs, abs=1e-10)
        assert later[state] == pytest.approx(value, abs=1e-10)


@pytest.mark.parametrize("label", CASES)
def test_solve_is_backward_induction(label):
    task, later = small_task("horizon"), [0] * (STATES + 1)
    objective = goal(label)
    deciding = objective.measure.model_copy(update={"scope": "decision"})
    for step in mdp.solve(task, replace(objective, measure=deciding))[::-1]:
        each = [
            definitions.back_up(label, values_of(label), task, s, later, GAMMA)
            for s in range(STATES)
        ]
        assert step == pytest.approx(np.exp([logs for logs, _ in each]), abs=1e-10)
        later = [*(value for _, value in each), 0]


@pytest.mark.parametrize("kind", ["horizon", "loop"])
@pytest.mark.parametrize(
    "label, scope",
    [*((each, "decision") for each in CASES), *((each, "episode") for each in EXACT)],
)
def test_a_batch_and_a_warm_start_change_nothing(label, scope, kind):
    task, name = small_task(kind), next(iter(CASES[label]))
    moved = {name: CASES[label][name] * np.array([1, 0.9, 0 if label in EXACT else 0.5])}
    moved |= {"temperature": np.array([0.4, 0.5, 0.3]), "weight:b": np.array([-0.5, 0, 0.2])}
    alone = [
        mdp.log_policy(task, goal(label, **{key: each[k] for key, each in moved.items()}), scope)
        for k in range(3)
    ]
    # An endless entropic episode is unrolled until all but a millionth of it is over.
    error = 1e-5 if (label, scope, kind) == ("entropic", "episode", "loop") else 1e-9
    for start in None, alone[0]:
        found = mdp.log_policy(task, goal(label, **moved), scope, start)
        assert found == pytest.approx(np.concatenate(alone, -1), abs=error)


@pytest.mark.parametrize("stationary", [False, True])
@pytest.mark.parametrize("label", EXACT)
def test_an_episodes_expert_is_best_among_the_available(label, stationary):
    task, rng = small_task("horizon"), np.random.default_rng(0)
    task = replace(task, features=task.features.clip(-5))
    expert = mdp.solve(task, goal(label), stationary)
    assert ((expert > 0) == task.available).all()
    for _ in range(5):
        other = expert * np.exp(rng.normal(0, 0.01, expert.shape))
        assert mdp.value(task, other, goal(label)) < mdp.value(task, expert, goal(label))


@pytest.mark.parametrize("kind", ["horizon", "loop"])
@pytest.mark.parametrize("aversion", [0, 0.1])
@pytest.mark.parametrize("scope", ["decision", "episode"])
def test_believed_chances_stand_in_for_the_tasks(scope, aversion, kind):
    task, objective = small_task(kind), goal("mean-variance", aversion=aversion)
    chances = task.probabilities[..., None] ** np.array([0.5, 2])
    chances /= np.maximum(chances.sum(2, keepdims=True), 1e-9)
    found = mdp.log_policy(task, replace(objective, chances=chances), scope)
    for k in range(2):
        alone = mdp.log_policy(replace(task, probabilities=chances[..., k]), objective, scope)
        assert found[..., k] == pytest.approx(alone[..., 0], abs=1e-9)


@pytest.mark.parametrize("label", EXACT)
def test_a_large_sure_gain_at_every_step_costs_no_digits(label):
    task = small_task("horizon")
    task = replace(task, successors=task.successors % STATES)
    found = mdp.log_policy(replace(task, features=task.features + 1e4), goal(label), "episode")
    assert found == pytest.approx(mdp.log_policy(task, goal(label), "episode"), abs=1e-9)


def test_a_search_that_gives_up_has_no_answer():
    logs = mdp.log_policy(small_task("horizon"), goal("entropic"), "episode", rounds=2)
    assert np.isnan(logs).all()


def test_episodes_take_only_available_actions():
    task = small_task("horizon")
    episodes = task.sample(np.full((STATES, 3), 1 / 3), 500, np.random.default_rng(0))
    assert task.available[episodes.observations[:, 0].astype(int), episodes.actions].all()


def test_parts_of_states_and_of_the_batch_and_sparse_solves_agree(monkeypatch):
    objective = goal("entropic", aversion=np.linspace(-0.5, 1, 20))
    whole = mdp.log_policy(small_task("loop"), objective, "decision")
    monkeypatch.setattr(layers, "MOST_MOVES", 1)
    monkeypatch.setattr(bellman, "MOST_NUMBERS", 1)
    monkeypatch.setattr(linear, "MOST_DENSE", 0)
    assert mdp.log_policy(small_task("loop"), objective, "decision") == pytest.approx(whole)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("states", "reach"), [(5, 5), (60, 3), (60, 60), (400, 3)])
def test_elimination_solves_each_system_of_a_batch(states, reach, transposed):
    """States lead a little way ahead, or anywhere. The last matrix is singular."""
    rng, batch = np.random.default_rng(0), 100 if states < 10 else 8
    ahead = np.arange(states)[:, None, None] + rng.integers(reach, size=(states, 2, 2))
    successors = ahead % (states + 1)
    successors[0] = 0
    flow, source = rng.uniform(0, 0.249, (states, 2, 2, batch)), rng.normal(size=(states, batch))
    flow[0, ..., -1] = 0.25
    found = linear.accumulate(successors, flow, source, transposed)
    assert np.isnan(found[:, -1]).all()
    for member in range(3):
        moves = np.zeros((states, states + 1))
        np.add.at(moves, (np.indices(ahead.shape)[0], successors), flow[..., member])
        moves = moves[:, :-1].T if transposed else moves[:, :-1]
        assert found[:, member] == pytest.approx(source[:, member] + moves @ found[:, member])


@pytest.mark.parametrize("kind", ["horizon", "loop"])
def test_members_that_are_alike_share_their_work_and_not_their_temperature(kind, monkeypatch):
    aversions, temperatures = np.array([[0.3, 0.1, 0.3, 0.3], [0.5, 0.5, 0.9, 0.5]])
    task = small_task(kind)
    tasks = task, replace(task, successors=np.full_like(task.successors, STATES))
    monkeypatch.setattr(bellman, "MOST_NUMBERS", 1)
    for task in tasks:
        together, *alone = (
            mdp.log_policy(task, goal("entropic", aversion=a, temperature=t), "decision")
            for a, t in [(aversions, temperatures), *zip(aversions, temperatures, strict=True)]
        )
        assert together == pytest.approx(np.concatenate(alone, -1), abs=1e-7)


@pytest.mark.parametrize("label", CASES)
def test_a_short_batch_of_last_choices_is_valued_as_a_long_one_is(label, monkeypatch):
    scales = np.array([1, 0.9, 0.8, 0.9])
    task, objective = (
        small_task("acyclic"),
        goal(label, **{n: x * scales for n, x in CASES[label].items()}),
    )
    whole = bellman.backward(task, objective).log_policy
    monkeypatch.setattr(bellman, "FEWEST_TOGETHER", np.inf)
    assert bellman.backward(task, objective).log_policy == pytest.approx(whole, abs=1e-7)


def test_members_that_settle_at_different_times_get_their_own_answers():
    aversions = np.array([0.0, 3.0, -30.0, 0.1, 20.0])  # the third is far from any answer
    values = {"temperature": 1, "weight:a": 2.6, "weight:b": 9.7}
    goals = [goal("mean-variance", aversion=a, **values) for a in (aversions, *aversions)]
    together, *alone = (
        mdp.log_policy(engines(), replace(g, gamma=0.9999), "decision") for g in goals
    )
    kept = [0, 1, 3, 4]
    assert together[..., kept] == pytest.approx(np.concatenate(alone, -1)[..., kept], abs=1e-8)


def engines(states=90):
    """Mileage grows by up to two steps a month, at a running cost, until the engine is replaced."""
    mileage = np.stack([np.arange(states), np.zeros(states, int)], 1)
    successors = np.minimum(mileage[..., None] + np.arange(3), states - 1)
    features = -np.stack([mileage / 1000, np.broadcast_to([0, 1], mileage.shape)], -1)
    chances = np.broadcast_to([0.35, 0.64, 0.01], successors.shape)
    return mdp.FiniteMDP(
        successors, chances, features[:, :, None].repeat(3, 2), ("a", "b"), np.eye(1, states)[0]
    )


@pytest.mark.parametrize("aversion", [0, 0.5])
def test_a_discount_near_1_leaves_differences_smooth(aversion):
    cost = 9.7 + 1e-5 * np.arange(5)
    objective = goal(
        "entropic", aversion=aversion, temperature=1, **{"weight:a": 2.6, "weight:b": cost}
    )
    logs = mdp.log_policy(engines(), replace(objective, gamma=0.9999), "decision")
    assert np.abs(np.diff(logs)).max() > 1e-6
    assert np.abs(np.diff(logs, 3)).max() < 1e-10


@pytest.mark.parametrize("label", ["shortfall", "mean-variance"])
def test_values_that_grow_for_ever_have_no_chooser(label):
    with pytest.raises(InputError, match="gamma"):
        mdp.solve(engines(5), replace(goal(label), gamma=1.0))


def test_a_debt_spoils_only_its_own_member_of_the_batch():
    task = small_task("loop")
    logs = mdp.log_policy(task, goal("crra", **{"weight:a": np.array([1, 100])}), "decision")
    assert np.isnan(logs).any((0, 1, 2)).tolist() == [False, True]
    with pytest.raises(InputError, match="wealth"):
        mdp.solve(replace(task, wealth=None), goal("crra"))


def test_a_wrong_scope_or_parameter_is_named():
    with pytest.raises(InputError, match="may be: decision"):
        mdp.log_policy(small_task("loop"), goal("prospect"), "episode")
    with pytest.raises(InputError, match="Did you mean 'curvature'"):
        mdp.solve(small_task("loop"), goal("prospect", curvatur=1))


@pytest.mark.parametrize("label", CASES)
def test_each_cell_of_a_one_shot_task_may_have_its_own_parameters(label):
    task = small_task("acyclic")
    task, states = replace(task, successors=0 * task.successors + STATES), np.array([3, 1, 3])
    name, factors = next(iter(CASES[label])), np.array([[1, 0.9], [0.8, 0.7], [0.6, 0.5]])
    own = {name: CASES[label][name] * factors, "weight:b": factors}
    found = mdp.one_shot(task, goal(label, **own), states)
    for cell, state in enumerate(states):
        objective = goal(label, **{key: each[cell] for key, each in own.items()})
        assert found[cell] == pytest.approx(mdp.log_policy(task, objective, "decision")[0, state])


def test_the_reachable_part_has_the_same_chooser():
    task, states = (
        small_task("acyclic"),
        np.array([layers.layers(small_task("acyclic"))[1].states[0]]),
    )
    part, numbers = mdp.reachable(task, states)
    assert 1 < part.states < STATES
    whole, found = (mdp.solve(each, goal("crra"))[0] for each in (task, part))
    assert found[numbers] == pytest.approx(whole[states])
