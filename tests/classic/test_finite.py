import numpy as np
import pytest
from scipy.optimize import linprog

from ragirl_ray.classic import finite
from ragirl_ray.classic.programs import minimise
from ragirl_ray.errors import InputError
from ragirl_ray.mdp import FiniteMDP

# Action 0 leads to state 0 and action 1 to state 1, from either state.
SWITCH = np.array([[[1.0, 0], [1, 0]], [[0, 1], [0, 1]]])


def action_values(transitions, reward, gamma):
    """[action, state], by plain value iteration."""
    values = np.zeros(len(reward))
    for _ in range(int(30 / (1 - gamma))):
        worth = reward + gamma * transitions @ values
        values = worth.max(0)
    return worth


def random_problem(seed, gamma):
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(4, 20), rng.integers(2, 5)
    transitions = rng.dirichlet(np.full(states, rng.choice([0.1, 1])), (actions, states))
    reward = rng.normal(size=states)
    return transitions, reward, action_values(transitions, reward, gamma).argmax(0)


def gap_matrices(transitions, policy, gamma):
    """The paper's D_a, as [action, state, state], with its dense inverse."""
    own = transitions[policy, np.arange(len(policy))]
    return (own - transitions) @ np.linalg.inv(np.eye(len(policy)) - gamma * own)


def dense_optimum(transitions, policy, gamma, penalty):
    """The program as the paper writes it, over R, |R| and each state's least margin."""
    count, gaps = len(policy), gap_matrices(transitions, policy, gamma)
    one, zero, rows = np.eye(count), np.zeros(count), []
    for s in range(count):
        rows += [np.r_[one[s], -one[s], zero], np.r_[-one[s], -one[s], zero]]
        rows += [np.r_[-gap[s], zero, one[s]] for a, gap in enumerate(gaps) if a != policy[s]]
    cost = np.repeat([0, penalty, -1], count)
    bounds = [(-1, 1)] * count + [(0, None)] * 2 * count
    return -linprog(cost, rows, np.zeros(len(rows)), bounds=bounds).fun


@pytest.mark.parametrize("gamma", [0.3, 0.9, 0.99])
@pytest.mark.parametrize("seed", range(8))
def test_the_reward_is_not_zero_and_makes_the_expert_optimal(seed, gamma):
    transitions, _, policy = random_problem(seed, gamma)
    reward = finite.recover(finite.from_transitions(transitions), policy, gamma).reward
    worth = action_values(transitions, reward, gamma)
    assert np.abs(reward).max() == pytest.approx(1)
    assert np.ptp(worth, axis=0).max() > 1e-3
    assert worth[policy, np.arange(len(policy))] == pytest.approx(worth.max(0), abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_sparse_program_and_its_threshold_are_the_papers(seed):
    transitions, _, policy = random_problem(seed, 0.9)
    mdp = finite.from_transitions(transitions)
    threshold = finite.recover(mdp, policy, 0.9).threshold
    assert dense_optimum(transitions, policy, 0.9, 1.001 * threshold) < 1e-8
    for penalty in (0, threshold / 2, 0.999 * threshold):
        reward = finite.recover(mdp, policy, 0.9, penalty).reward
        margins = gap_matrices(transitions, policy, 0.9) @ reward
        margins[policy, np.arange(len(policy))] = np.inf
        reached = margins.min(0).sum() - penalty * np.abs(reward).sum()
        assert reached > 1e-6
        assert reached == pytest.approx(dense_optimum(transitions, policy, 0.9, penalty), abs=1e-6)


def test_the_bound_only_scales_the_reward_and_a_repeated_action_changes_nothing():
    transitions, _, policy = random_problem(0, 0.9)
    plain = finite.recover(finite.from_transitions(transitions), policy, 0.9).reward
    doubled = finite.from_transitions(np.concatenate([transitions, transitions]))
    assert finite.recover(doubled, policy, 0.9, bound=5).reward == pytest.approx(5 * plain)


def test_ending_is_explained_by_a_cost_of_staying():
    stay_or_end = np.array([[[1.0, 0]], [[0, 1]]])
    mdp = FiniteMDP.from_dense(stay_or_end, np.zeros((2, 1, 0)), (), np.ones(1))
    assert finite.recover(mdp, [1], 0.9).reward == pytest.approx([-1])
    assert finite.recover(mdp, [0], 0.9).reward == pytest.approx([1])


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_check_tells_unique_from_tied_from_beaten(scale):
    mdp = finite.from_transitions(SWITCH)
    verdicts = [
        finite.check(mdp, [1, 1], scale * np.array(r), 0.5) for r in ([0, 1], [3, 3], [1, 0])
    ]
    assert [(v.optimal, v.unique) for v in verdicts] == [
        (True, True),
        (True, False),
        (False, False),
    ]
    assert verdicts[1].tied.tolist() == [0, 1]
    assert not finite.check(mdp, [1, 1], [0, 0], 0.5).unique


def test_margins_are_differences_of_action_values():
    transitions, reward, policy = random_problem(1, 0.9)
    ranked = np.sort(action_values(transitions, reward, 0.9), axis=0)
    found = finite.check(finite.from_transitions(transitions), policy, reward, 0.9)
    assert found.margins == pytest.approx(ranked[-1] - ranked[-2])


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_policy_that_no_reward_explains_is_refused(kind):
    # Both states have the same two gambles, and choose differently.
    gambles = np.array([[[0.1, 0.9]] * 2, [[0.7, 0.3]] * 2], kind)
    with pytest.raises(InputError, match="infeasible"):
        finite.recover(finite.from_transitions(gambles), [0, 1], 0.99)


def test_constraints_that_contradict_are_refused():
    with pytest.raises(InputError, match="infeasible"):
        minimise(np.ones(1), A_ub=[[1]], b_ub=[-1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": SWITCH[0]}, r"\[action, state, next\], not \(2, 2\)"),
        ({"transitions": np.ones((3, 2, 3)) / 3}, "swap its first two axes"),
        ({"transitions": 0.9 * SWITCH}, "state 0, action 0 are not probabilities"),
        ({"transitions": 2 * SWITCH - 0.5}, "not probabilities"),
        ({"transitions": SWITCH[[1, 1]]}, "No state offers a choice"),
        ({"policy": [1, 1, 1]}, "each of the 2 states"),
        ({"policy": [1, 2]}, "action 2 in state 1"),
        ({"policy": [-1, 1]}, "action -1 in state 0"),
        ({"policy": [0.5, 1]}, "whole numbers"),
        ({"gamma": 1}, "below 1"),
        ({"gamma": np.nan}, "below 1"),
        ({"penalty": -1}, "at least 0"),
        ({"penalty": 2.5}, "Choose one below 2"),
        ({"bound": 0}, "above 0"),
    ],
)
def test_bad_input_is_named(change, message):
    given = {"transitions": SWITCH, "policy": [1, 1], "gamma": 0.9} | change
    with pytest.raises(InputError, match=message):
        finite.recover(finite.from_transitions(given.pop("transitions")), **given)


def test_too_many_states_are_refused():
    count = finite.MOST_STATES + 1
    shape, start = (count, 2, 1), np.full(count, 1 / count)
    mdp = FiniteMDP(np.zeros(shape, int), np.ones(shape), np.zeros((*shape, 0)), (), start)
    with pytest.raises(InputError, match="at most 10,000 states"):
        finite.recover(mdp, np.zeros(count), 0.9)
