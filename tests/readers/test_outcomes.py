import numpy as np
import pytest
from scipy.signal import lfilter

from ragirl_ray import infer
from ragirl_ray.errors import InputError
from ragirl_ray.readers.logs import Columns, read_log


def read(arrays, observe, feature="reward", **options):
    return read_log(arrays, Columns(observe=observe, action="a", feature=feature, **options))


def draw(rng, probabilities):
    return (rng.random((len(probabilities), 1)) > probabilities.cumsum(1)[:, :-1]).sum(1)


def mdp_log(seed, kind="noisy", episodes=600, steps=10, states=6, actions=3):
    """[episode, step] arrays from a random MDP; `state` is always seen before the action."""
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet(np.full(states, 0.3), (states, actions))
    policy = rng.dirichlet(np.ones(actions), states)
    rewards = rng.normal(size=(states, actions, states))
    if kind == "deterministic chooser":
        policy = np.eye(actions)[rng.permutation(states) % actions]
    if kind == "deterministic moves":
        moves = np.eye(states)[rng.integers(states, size=(states, actions))]
    if kind in ("unavailable", "unavailable and state reward"):
        policy[1:, 0] = 0
        policy /= policy.sum(1, keepdims=True)
    if kind in ("state reward", "unavailable and state reward"):
        rewards[:] = np.arange(states)[:, None, None]
    if kind == "no control":
        moves[:] = moves[:, :1]
    state, rows = rng.integers(states, size=episodes), []
    action, gains = np.zeros(episodes, int), np.zeros(episodes)
    for _ in range(steps):
        chosen = draw(rng, policy[state])
        if kind == "habit":
            chosen = np.where(rng.random(episodes) < 0.5, action, chosen)
        if kind == "reacts to gains":
            chosen = np.where((gains > 0) & (rng.random(episodes) < 0.5), 0, chosen)
        action, following = chosen, draw(rng, moves[state, chosen])
        reward = rewards[state, action, following]
        rows.append((state, action, following, reward, gains, gains + reward))
        state, gains = following, gains + reward
    names = ("state", "a", "next_state", "reward", "so_far", "total")
    return dict(zip(names, np.transpose(rows, (1, 2, 0)), strict=True))


def trading_log(positions, episodes=400, steps=10):
    """Orders of -1, 0 or 1 move a holding, whose bounds rule some orders out."""
    rng = np.random.default_rng(0)
    move = rng.normal(0, 0.01, (episodes, steps + 2))
    held, rows = np.full(episodes, positions[0]), []
    for t in range(steps):
        wish = 60 * move[:, t + 1] + 60 * move[:, t] + rng.normal(size=episodes)
        after = np.clip(held + np.clip(np.round(wish), -1, 1), *positions)
        today = move[:, t + 2]
        rows.append((move[:, t + 1], move[:, t], held, after - held, after, today, after * today))
        held = after
    names = ("r1", "r2", "held", "a", "position", "move", "reward")
    return dict(zip(names, np.transpose(rows, (1, 2, 0)), strict=True))


KINDS = [
    *("noisy", "deterministic chooser", "deterministic moves", "unavailable", "state reward"),
    *("unavailable and state reward", "no control", "habit", "reacts to gains"),
]


@pytest.mark.parametrize("kind", KINDS)
def test_states_pass_without_doubt(kind):
    for seed in range(3):
        assert read(mdp_log(seed, kind), ("state", "so_far", "step")).doubts == []


@pytest.mark.parametrize("observe", [("next_state",), ("state", "next_state")])
def test_next_state_is_refused(observe):
    with pytest.raises(InputError, match="'next_state' is observed.*next step's 'state'"):
        read(mdp_log(0), observe)


def test_next_state_under_a_plain_name_is_refused_or_doubted():
    log = mdp_log(0, episodes=2000)
    log["place"] = log.pop("next_state")
    with pytest.raises(InputError, match="'place'"):
        read(log, "place")
    assert "'place' may be" in read(log, ("state", "place")).doubts[0]
    del log["state"]
    assert "'place' may be" in read(log, "place").doubts[0]


def test_the_action_and_its_recodings_are_refused():
    log = mdp_log(0)
    log["name"] = np.array(["wait", "buy", "sell"])[log["a"].astype(int)]
    for observe in ("a", "name", "big=a > 1"):
        with pytest.raises(InputError, match="is observed"):
            read(log, ("state", observe))
    assert read(log, ("state", "before=prev(a)")).doubts == []


def test_a_reward_and_a_total_that_includes_it_are_caught():
    with pytest.raises(InputError, match="'total'.*includes the same row's 'reward'"):
        read(mdp_log(0), ("state", "total"))
    with pytest.raises(InputError, match="'reward'"):
        read(mdp_log(0), ("state", "reward"))


@pytest.mark.parametrize("positions", [(0, 1), (-1, 1), (-100, 100)])
def test_position_before_the_trade_passes_and_after_is_refused(positions):
    log = trading_log(positions)
    assert read(log, ("r1", "r2", "held"), ("reward", "carry=held")).doubts == []
    with pytest.raises(InputError, match="'position'"):
        read(log, ("r1", "position"))


@pytest.mark.parametrize("choices", [[0, 1], [-1, 1], [-1, 0, 1], np.linspace(-1, 2, 99)])
@pytest.mark.parametrize("steps", [1, 5])
def test_profit_is_refused(choices, steps):
    rng = np.random.default_rng(0)
    stake, move = rng.choice(choices, (500, steps)), rng.normal(size=(500, steps))
    log = {"a": stake, "move": move, "profit": stake * move}
    for feature in ("profit", "gain=a * move"):
        with pytest.raises(InputError, match="'profit'"):
            read(log, "profit", feature)


def test_an_offer_that_is_seen_and_then_taken_passes():
    rng = np.random.default_rng(0)
    offer = rng.normal(size=(500, 4))
    log = {"offer": offer, "a": offer + rng.normal(size=offer.shape) > 0}
    assert read(log, "offer", "pay=a * offer").doubts == []


@pytest.mark.parametrize("rule", [lambda x: 3 * x, lambda x: np.exp(-2 * x)])
@pytest.mark.parametrize("persistence", [0, 0.5, 0.98])
def test_the_signal_of_a_rule_with_no_noise_passes(rule, persistence):
    rng = np.random.default_rng(0)
    signal = lfilter([0.2], [1, -persistence], rng.normal(size=(500, 20)))
    log = {"signal": signal, "a": rule(signal), "move": rng.normal(size=signal.shape)}
    assert read(log, "signal", "pay=a * move").doubts == []
    with pytest.raises(InputError, match="'copy' is observed"):
        read(log | {"copy": log["a"]}, "copy", "pay=a * move")


def test_the_user_can_vouch_for_a_column():
    assert read(mdp_log(0), "next_state", known="next_state").doubts == []
    with pytest.raises(InputError, match="Did you mean 'next_state'"):
        read(mdp_log(0), "next_state", known="nxt_state")


@pytest.mark.parametrize("feature", [("gain", "loss"), ("points=gain + loss",)])
def test_balloons(real_data, feature):
    def balloons(*observe):
        columns = Columns(("subject", "balloon"), observe, ("pump",), feature, step="step")
        return read_log(real_data / "bart/pumps.csv", columns)

    log = balloons("step", "pot")
    assert (len(log.groups["all"]), len(log.groups["all"].actions), log.doubts) == (4854, 20547, [])
    for outcome in ("gain", "loss", "exploded"):
        with pytest.raises(InputError, match=f"'{outcome}' is observed"):
            balloons("step", outcome)


def test_buses(real_data):
    features = ("RC=-replaced", "theta11=-0.001 * mileage_bin * (1 - replaced)")
    columns = Columns(("bus",), ("mileage_bin",), ("replaced",), features, "month", cut_off="true")
    log = read_log(real_data / "rust/buses.csv", columns)
    buses = log.groups["all"]
    assert (len(buses), buses.actions.sum(), buses.cut_off.all(), log.doubts) == (104, 60, True, [])


def test_an_outcome_that_passes_for_news_is_a_misfit():
    """The trader would have done far better on the day's return, had it been known."""
    rng, positions = np.random.default_rng(1), np.array([-1, 0, 1])
    signal = rng.normal(size=5000)
    worths = 0.3 * signal[:, None] * positions - 0.15 * positions**2
    held = positions[(worths / 0.1 + rng.gumbel(size=worths.shape)).argmax(1)]
    log = {"signal": signal, "ret": 0.3 * signal + rng.normal(size=5000), "held": held}
    options = {"episode_length": 10, "action": "held", "feature": "pnl=held*ret"}
    found = infer(log, observe=["signal", "ret"], risk="mean-variance", method="gmm", **options)
    assert set(found["verdict"].to_pylist()) == {"misfit"}
