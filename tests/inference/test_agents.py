"""An agent that ragirl runs itself, and logs of greedy ones."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from scipy.special import softmax

from benchmarks.agents import Barn, Shop, greedy, soft
from ragirl_ray import envs, infer, load, mdp
from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.inference import analyse
from ragirl_ray.inference.checks.log import luck
from ragirl_ray.inference.checks.policy import explores
from ragirl_ray.inference.evidence.agent.environment import Stage
from ragirl_ray.inference.evidence.agent.exploration import exploration_rate
from ragirl_ray.inference.evidence.agent.players import player_of
from ragirl_ray.inference.evidence.agent.playing import Play
from ragirl_ray.policies import Policy
from ragirl_ray.risk import measure
from ragirl_ray.risk.objective import Objective

PICKS = {
    "soft": soft(0.03),
    "sharp": soft(0.0003),
    "greedy": greedy(),
    "exploring": greedy(0.05),
    "lapsing": lambda worth: 0.95 * soft(0.01)(worth) + 0.05 / 4,
}
TRUTH = 0.6


@cache
def agent(kind):
    return Shop.agent(TRUTH, PICKS[kind])


def aversion(episodes=4096, **options):
    return analyse(episodes, **{"env": Shop, "risk": "mean-variance"} | options)[0].fits[0][
        "aversion"
    ]


def assert_holds(found, truth, widest=3):
    assert found.verdict == "ok" and found.low < truth < found.high < widest * found.low


@pytest.mark.parametrize("kind", PICKS)
def test_soft_and_greedy_agents_are_recovered(kind):
    assert_holds(aversion(policy=agent(kind)), TRUTH)


@pytest.mark.parametrize("kind", ["soft", "greedy"])
def test_many_observed_columns_are_read_along_their_principal_axes(kind, monkeypatch):
    monkeypatch.setattr("ragirl_ray.inference.evidence.cloning.known.MOST_ENTRIES", 32)
    wide, mixed = gym.spaces.Box(-9, 9, (12,)), np.c_[np.eye(2), np.arange(20).reshape(2, 10) / 9]
    env = gym.wrappers.TransformObservation(Shop(), lambda seen: seen @ mixed, wide)
    assert_holds(aversion(env=env, policy=lambda seen: agent(kind)(seen[:, :2])), TRUTH)


def test_siblings_that_share_their_luck_still_take_chances():
    stake = np.random.default_rng(0).random(500).repeat(4)
    prize, ones = stake * np.random.default_rng(1).normal(size=500).repeat(4), np.ones(2000, int)
    rows = stake[:, None], 0 * ones, prize[:, None], ("prize",), ones, ones == 0
    assert luck(Episodes(*rows, np.arange(2000) // 4, siblings=4)) > 0.5


def test_an_agent_that_is_always_at_its_bound_is_not_identified():
    assert aversion(256, env=Stake, policy=lambda edge: 0 * edge + 1.5).verdict == "not identified"


def test_a_greedy_agent_whose_actions_move_its_state_is_recovered():
    found = aversion(16384, env=Barn, policy=Barn.agent(0.3, greedy()), risk="entropic")
    assert_holds(found, 0.3)
    assert found.estimate == pytest.approx(0.3, rel=0.15)


class Stake(gym.Env):
    """One bet, whose best size under mean-variance is edge / (2 aversion) if the edge is known."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Box(-9, 1.5, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.edge = self.np_random.random(1, np.float32)
        return self.edge, {}

    def step(self, stake):
        return self.edge, stake[0] * (self.edge[0] + self.np_random.normal()), True, False, {}


def test_a_deterministic_continuous_agent_is_recovered_though_it_meets_its_bound():
    def best(edge, mean):  # of x e - 0.2 (x^2 + (x e - mean)^2)
        return np.minimum(edge * (1 + 0.4 * mean) / (0.4 * (1 + edge**2)), 1.5)

    edges, mean = np.linspace(0, 1, 1001), 0.0
    for _ in range(30):
        mean = np.mean(best(edges, mean) * edges)
    assert_holds(aversion(16384, env=Stake, policy=lambda edge: best(edge, mean)), 0.2)


def test_it_stops_when_the_interval_does_and_says_how_far_it_is(capsys):
    wrong = {"weight:margin": 1, "weight:rent": 0.2}  # its misfit sets the interval's width
    options = {"feature": ["margin", "rent"], "fix": wrong, "risk": "mean-variance"}
    (result,) = analyse(200_000, env=Shop, policy=agent("soft"), **options)
    lines = capsys.readouterr().err.splitlines()
    assert result.episodes < 200_000 and lines[0].startswith("1,024 episodes: ")
    assert lines[-1].startswith(f"{result.episodes:,} episodes: mean-variance, aversion")


def test_a_seed_gives_one_result_however_the_environment_and_agent_are_given():
    def table(env, policy=None, **options):
        policy = policy or agent("greedy")
        return infer(policy=policy, env=env, episodes=600, risk="mean-variance", **options)

    first = table(Shop)
    assert first.equals(table("benchmarks.agents:Shop", horizon=5))
    assert first.equals(table(Shop(), lambda seen: agent("greedy")(seen).argmax(1)))
    assert not first.equals(table(lambda config: Shop(), seed=1))


def test_the_command_writes_a_folder_and_imports_neither_ray_nor_torch(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import atexit, sys\n"
        "from benchmarks.agents import Shop, soft\n"
        "def make(): return Shop.agent(0.6, soft(0.03))\n"
        "atexit.register(lambda: print('heavy:', {'ray', 'torch'} & set(sys.modules)))\n"
    )
    words = "infer --env mine:Shop --agent mine:make --episodes 1000 --feature margin "
    words += "--feature rent --fix weight:margin=1 --risk mean-variance --out run"
    code = f"import sys; sys.path[0] = {sys.path[0]!r}; from ragirl_ray.cli import main; main()"
    command = [sys.executable, "-c", code, *words.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "heavy: set()" in done.stdout and "1,000 episodes" in done.stderr, done.stderr
    rent = next(r for r in load(tmp_path / "run").table.to_pylist() if "rent" in r["parameter"])
    assert rent["verdict"] == "ok" and rent["low"] < Shop.RENT < rent["high"]
    assert json.loads((tmp_path / "run/run.json").read_text())["settings"]["agent"] == "mine:make"
    assert "mine" not in (tmp_path / "run/model/model.json").read_text()
    assert "mine:Shop" in (tmp_path / "run/report.html").read_text()


class Owing(Shop):
    """Pays each day's margin on the next, and does not show what it owes."""

    def step(self, crates):
        seen, reward, *rest = super().step(crates)
        paid, self.owed = self.owed if self.day > 1 else 0.0, reward
        return seen, paid, *rest


@pytest.mark.parametrize("env", [Shop, Owing])
def test_siblings_share_draws_and_are_in_one_state_only_if_nothing_is_hidden(env):
    ((episodes, _),) = Play(player_of(agent("soft")), Stage.of(env, (), None), 0).shards([0])
    seen = episodes.observations.reshape(-1, 4, Shop.DAYS, 2)
    assert (seen == seen[:, :1]).all() and episodes.markov == (env is Shop)


def test_a_masked_action_is_never_taken():
    play = Play(player_of(lambda state: np.zeros((len(state), 6))), Stage.of("Taxi-v3", (), 8), 0)
    ((episodes, played),) = play.shards([0])
    taxi = gym.make("Taxi-v3").unwrapped
    allowed = np.array([taxi.action_mask(int(state)) for state in episodes.observations[:, 0]])
    assert allowed[np.arange(len(allowed)), episodes.actions].all()
    np.testing.assert_allclose(played.values, allowed / allowed.sum(1, keepdims=True))


class Offers(gym.Env):
    """A sure 0.7 or a sure 0.9 is offered, against a gamble of 1 ± 1. `P` is as in toy text."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.offer = int(self.np_random.integers(2))
        return self.offer, {}

    def step(self, gambles):
        luck = self.np_random.integers(2)
        return 0, 2.0 * luck if gambles else (0.7, 0.9)[self.offer], True, False, {}


class Tabled(Offers):
    initial_state_distrib = [0.5, 0.5]
    P = [[[(1, 0, sure, True)], [(0.5, 0, 0, True), (0.5, 0, 2, True)]] for sure in (0.7, 0.9)]


def test_a_greedy_agent_on_few_states_gets_bounds_or_is_told_why_not():
    options = {"policy": lambda offer: 0.02 + 0.96 * np.eye(2)[1 - offer[:, 0].astype(int)]}
    options |= {"risk": "entropic", "horizon": 1}
    found = analyse(env=Tabled, **options)[0].fits[0]["aversion"]
    worth = [-np.log((1 + np.exp(-2 * end)) / 2) / end for end in found.ends]
    assert found.reason == "bounds" and worth == pytest.approx([0.9, 0.7], abs=0.005)
    (result,) = analyse(env=Offers, **options)
    assert result.fits[0]["aversion"].reason == "policy" and "a range of param" in result.error


@pytest.mark.parametrize("temperature", [0.05, 0.0002])
def test_a_table_of_odds_is_used_with_the_agents_chances_in_every_state(temperature):
    grid = envs.resolve("gridworld", {"horizon": 15}, Path()).example
    best = mdp.solve(grid.mdp, Objective(measure("entropic"), grid.weights, 1.0, temperature))

    def policy(seen):
        steps = np.rint(7.5 * (1 - seen[:, -1])).astype(int).clip(max=14)
        chances = best[steps, seen[:, :-1].argmax(1)]
        return chances if temperature == 0.05 else chances.argmax(1)

    found = aversion(
        1024, env="gridworld", horizon=15, policy=policy, risk="entropic", method="gmm"
    )
    assert found.reason == (None if temperature == 0.05 else "bounds")
    assert 0.5 < found.low < 1 < found.high < 2


def test_only_a_flat_floor_is_taken_for_exploration():
    worth = np.random.default_rng(0).normal(size=(2000, 3))
    assert exploration_rate(greedy(0.03)(worth)) == pytest.approx(0.03)
    assert exploration_rate(0.9 * soft(0.1)(worth) + 0.1 / 3) == pytest.approx(0.1)
    assert [exploration_rate(soft(t)(worth)) for t in (0.01, 0.3, 3, 300)] == [0] * 4
    assert exploration_rate(np.tile([0.7, 0.3], (50, 1))) == 0
    assert exploration_rate(softmax(np.outer([-1, 0, 1] * 20, [0, 1]), 1)) == 0


def log_of(policy, levels=None, days=7_500):
    rng = np.random.default_rng(0)
    shares = rng.integers(levels, size=(days, 2)) / levels if levels else rng.random((days, 2))
    seen = Shop.LOW + Shop.SPAN * shares
    crates = (policy(seen).cumsum(1) < rng.random((days, 1))).sum(1)
    gain = crates * rng.normal(*seen.T) - Shop.RENT * crates**2
    return {"episode": np.arange(days) // 5, "obs": seen, "actions": crates, "rewards": gain}


@pytest.mark.parametrize(
    ("kind", "known"),
    [("greedy", 1), ("exploring", 1), ("lapsing", 1), ("greedy", 0), ("exploring", 0)],
)
def test_a_log_of_a_greedy_agent_names_the_cause(kind, known):
    options = {"policy": agent(kind) if known else None, "fix": {"weight:rewards": 1}}
    fit = analyse(log_of(agent(kind)), risk="mean-variance", **options)[0].fits[0]
    assert fit["aversion"].reason == "policy" and "--env" in " ".join(fit.notes)


@pytest.mark.parametrize(("rate", "named"), [(0.005, False), (0.03, True)])
def test_a_soft_agents_random_actions_are_named_only_if_they_are_many(rate, named):
    rng, soft_one = np.random.default_rng(0), Policy((), np.array([[15.0, 0.0]]))
    seen, count = rng.normal(size=(20_000, 1)), 20_000
    actions = rng.binomial(1, (1 - rate) * soft_one.probabilities(seen)[:, 1] + rate / 2)
    log = Episodes(seen, actions, seen, ("gain",), np.array([count]), *np.zeros((2, 1), int))
    assert bool(explores(soft_one, log)) == named


@pytest.mark.parametrize("kind", ["exploring", "soft"])
def test_on_few_states_only_even_slips_are_taken_for_exploration(kind):
    options = {"risk": "mean-variance", "fix": {"weight:rewards": 1}, "policy": "table"}
    found = analyse(log_of(agent(kind), 4), method="gmm", **options)[0].fits[0]["aversion"]
    assert found.reason == (None if kind == "soft" else "policy")


class Endless(Shop):
    DAYS = -1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": None}, "needs the agent"),
        ({"env": None}, "--episodes is for an agent"),
        ({"env": 3}, "one Gymnasium environment"),
        ({"env": "Nowhere-v0"}, "Nowhere"),
        ({"env": Endless}, "Give --horizon"),
        ({"episodes": "log.csv"}, "takes the place of a log"),
        ({"episodes": 0}, "whole number from 1"),
        ({"episodes": 10**9}, "fit in memory"),
        ({"observe": "x"}, "Leave out --observe"),
        ({"feature": "margn"}, "Did you mean 'margin'"),
        ({"feature": ["margin", "rent"]}, "--fix weight:margin=1"),
        ({"policy": None, "agent": "benchmarks.agents:nobody"}, "cannot be loaded"),
        ({"policy": lambda seen: seen[:, 5]}, "policy: it failed"),
        ({"policy": lambda seen: np.ones((len(seen), 3))}, "shape"),
        ({"policy": lambda seen: np.full((len(seen), 4), np.nan)}, "no chances"),
        ({"policy": lambda seen: np.full(len(seen), 4)}, "none of the actions"),
        ({"policy": lambda seen: np.random.randint(4, size=len(seen))}, "two answers"),
    ],
)
def test_what_cannot_be_run_is_refused(options, message, monkeypatch):
    monkeypatch.setattr("ragirl_ray.inference.evidence.agent.environment.MOST_STEPS", 20)
    with pytest.raises(InputError, match=message):
        analyse(**{"episodes": 8, "env": Shop, "policy": agent("greedy")} | options)
