"""CPU time and peak memory at the usual size and at ten times it. Each case has its own process.

python -m benchmarks.limits [WORDS]   # only the cases whose title has these words
python -m benchmarks.limits aim       # the four fits that have a time to keep within
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import gymnasium as gym
import numpy as np
import pyarrow.csv
from scipy.signal import lfilter

from benchmarks import tables, worlds
from ragirl_ray import envs, mdp
from ragirl_ray.experts.settings import Expert
from ragirl_ray.inference import analyse
from ragirl_ray.inference.evidence import Sample
from ragirl_ray.policies import Policy
from ragirl_ray.risk import measure
from ragirl_ray.risk.objective import Objective
from ragirl_ray.store.shards import read_shard, write_shard
from ragirl_ray.sweep.inversion import Inversion, invert_expert
from ragirl_ray.sweep.sampling import sample_shard, shard_count


class Market(gym.Env):
    """Ten steps with as many features as are asked for."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (12,)), gym.spaces.Discrete(3)

    def __init__(self, features: int) -> None:
        self.loadings = np.random.default_rng(0).normal(size=(3, features, 12))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = self.np_random.normal(size=12)
        return self.seen, {}

    def step(self, action):
        before, self.seen = self.seen, self.np_random.normal(size=12)
        return self.seen, self.loadings[action] @ (before + self.seen), False, False, {}


def expert_case(folder: Path, episodes: int, horizon: int, features: int | None = None) -> None:
    """Samples, stores and inverts a random network."""
    if features:
        weights = {f"f{i}": 1.0 for i in range(features)}
        spec = envs.resolve(
            "benchmarks.limits:Market", {"features": features}, folder, weights, horizon
        )
    else:
        spec = envs.resolve("trading", {"horizon": horizon}, folder)
    expert, rng = Expert.create(spec, "mean-variance", 4, seed=0), np.random.default_rng(0)
    shapes = (64, spec.example.single_observation_space.shape[0] + 1), (64, 65), (2, 65)
    *hidden, head = (rng.normal(0, 0.2, shape).astype(np.float32) for shape in shapes)
    policy = Policy(tuple(hidden), head)
    paths = [folder / f"{index}.parquet" for index in range(shard_count(expert, episodes))]
    for index, path in enumerate(paths):
        write_shard(sample_shard(expert, policy, episodes, index), path)
    invert_expert(expert, Inversion(), policy, Sample(episodes, lambda: map(read_shard, paths)))


def write_log(folder: Path, rows: int, states: int, actions: int) -> None:
    rng = np.random.default_rng(0)
    task = worlds.random_mdp(rng, states, actions)
    goal = worlds.random_objective(rng, "mean-variance")
    episodes = task.sample(mdp.solve(task, goal), rows // task.horizon, rng)
    pyarrow.csv.write_csv(worlds.as_log(episodes), folder / "log.csv")


def log_case(folder: Path, risk: str | None) -> None:
    names = {"episode": "trip", "step": "t", "observe": "state", "action": "choice"}
    analyse(folder / "log.csv", feature=["f0", "f1", "f2"], gamma=0.95, risk=risk, **names)


def book_case(_: Path, assets: int, rows: int) -> None:
    """The trader of docs/books.md, in many independent assets."""
    rng = np.random.default_rng(0)
    signals = lfilter([1], [1, -0.8], rng.normal(0, 0.0008, (assets, rows)))
    series = {"s": signals, "w": lfilter([1 / 0.00096], [1, -0.5], signals)}
    series["r"] = signals + rng.normal(0, 0.01, signals.shape)
    names = {kind: [f"{kind}{i}" for i in range(assets)] for kind in series}
    log = {n: x for kind in series for n, x in zip(names[kind], series[kind], strict=True)}
    pnl = "+".join(f"w{i}*r{i}" for i in range(assets))
    fee = "".join(f"-(w{i}-prev(w{i}))^2" for i in range(assets))
    parts = {"action": names["w"], "exogenous": names["r"], "observe": names["s"]}
    analyse(log, feature=[f"pnl={pnl}", f"fee={fee}"], risk="mean-variance", **parts)


def lottery_case(_: Path, outcomes: int, rows: int) -> None:
    """A lottery of many prizes against a sure amount, with other amounts in every row."""
    rng, spread = np.random.default_rng(0), np.linspace(-1.7, 1.7, outcomes)
    prizes = [{"chance": 1 / outcomes, "pays": f"mean + sd * {z:.4f}"} for z in spread]
    mean, sd, sure = rng.uniform((5, 1, 3), (15, 6, 12), (rows, 3)).round(1).T
    taken = rng.logistic(size=rows) < mean - 0.1 * sd**2 - sure
    log = {"mean": mean, "sd": sd, "sure": sure, "taken": taken}
    analyse(log, task={"options": {1: prizes, 0: {"pays": "sure"}}}, action="taken")


def buses(people: int, months: int) -> dict[str, np.ndarray]:
    """Rust's engines, under managers who each have their own costs."""
    rng, usual = np.random.default_rng(0), {"RC": 9.8, "theta11": 2.6}
    task = envs.resolve("buses", {}, Path(), usual, months).finite
    endless, logs = replace(task, horizon=None), []
    for costs in rng.lognormal(np.log([*usual.values()]), 0.2, (people, 2)):
        policy = mdp.solve(endless, Objective(measure("mean-variance"), costs, 0, 1, 0.9999))
        logs.append(task.sample(policy, 1, rng))
    return {
        "person": np.arange(people).repeat(months),
        "mileage_bin": np.concatenate([each.observations[:, 0] for each in logs]),
        "replaced": np.concatenate([each.actions for each in logs]),
    }


BUSES = {"task": "buses", "action": "replaced", "person": "person", "gamma": 0.9999}


def buses_case(_: Path, people: int, months: int) -> None:
    analyse(buses(people, months), **BUSES)


def cliff_case(_: Path, episodes: int, horizon: int) -> None:
    """The exact expert of docs/environments.md."""
    task = envs.resolve("CliffWalkingSlippery-v1", {}, Path(), horizon=horizon).finite
    policy = mdp.solve(task, Objective(measure("mean-variance"), np.ones(1), 0.02, 0.3))
    log = task.sample(policy, episodes, np.random.default_rng(0))
    analyse(replace(log, categories=()), dynamics=task)  # the states are the task's own numbers


def measured(case, *settings) -> tuple[str, str]:
    start = time.process_time()
    case(*settings)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{time.process_time() - start:.1f} s", f"{peak:.0f} MB"


CASES = {
    "Trading: 100,000 episodes of 50 steps": (expert_case, 100_000, 50),
    "Ten times the episodes": (expert_case, 1_000_000, 50),
    "Ten times the horizon": (expert_case, 100_000, 500),
    "A user's environment: 20,000 episodes of 10 steps, 2 features": (expert_case, 20_000, 10, 2),
    "Ten times the features": (expert_case, 20_000, 10, 20),
    "A book of 30 assets and 5,000 rows, one measure; aim 10 s": (book_case, 30, 5_000),
    "A task of 100 outcomes and 2,000 rows, by default; aim 10 s": (lottery_case, 100, 2_000),
    "`buses --person` on 30 people of 1,000 months, by default; aim 10 s": (buses_case, 30, 1_000),
    "CliffWalking's 5,000 episodes with its table, by default; aim 30 s": (cliff_case, 5_000, 150),
}
LOGS = {  # rows, states, actions, and the measure; None for all
    "A CSV of 2 million rows, one measure": (2_000_000, 6, 3, "mean-variance"),
    "A CSV of 2 million rows, by default": (2_000_000, 6, 3, None),
    "A CSV of 40,000 rows and 50 actions, by default": (40_000, 6, 50, None),
    "A CSV of 40,000 rows and 200 states, by default": (40_000, 200, 3, None),
}

if __name__ == "__main__":
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with fresh, tempfile.TemporaryDirectory() as scratch:
        tables.heading("Case", "CPU time", "Peak memory")
        for title in (title for title in CASES | LOGS if " ".join(sys.argv[1:]) in title):
            if title in LOGS:
                fresh.submit(write_log, Path(scratch), *LOGS[title][:3]).result()
            function, *arguments = CASES.get(title) or (log_case, LOGS[title][3])
            tables.row(title, *fresh.submit(measured, function, Path(scratch), *arguments).result())
