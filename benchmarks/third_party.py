"""Grids of aversions on third-party environments, and Stable-Baselines3's PPO at equal CPU time.

    python -m benchmarks.third_party DIR [NAME ...] [--max-steps N] [--episodes N] [--cpus N]

Each environment is one sweep into DIR/NAME, with default training. PPO then has the CPU seconds
that the neutral expert's process spent, the import of RLlib included. It has its own defaults, the
same discount, eight copies, and normalised observations and rewards, and it sees the time left as
ours does. It has no temperature to pay for, and is scored by the better of drawing its actions and
taking the likeliest. Ours always draws.
"""

import argparse
import json
import time
from collections import Counter
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import torch
from ray.tune import Callback
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import ragirl_ray
from benchmarks.tables import heading, row
from ragirl_ray import envs
from ragirl_ray.envs.making import make
from ragirl_ray.sweep.cluster import connect

EXPERIMENTS = {
    # A fish pays more than wood on average, but is caught one time in ten.
    "fishwood": {
        "env": "fishwood-v0",
        "weights": {"fish": 12, "wood": 1},
        "horizon": 20,
        "aversion": [0, 0.015, 0.04],
    },
    # The short ways to the gold pass enemies.
    "gathering": {
        "env": "resource-gathering-v0",
        "weights": {"killed": 1, "gold": 1, "gem": 0.5},
        "horizon": 25,
        "gamma": 0.95,
        "aversion": [0, 0.5, 2],
    },
    # The luck is where the target lies. Jitter costs control, so the default temperature, which
    # is set by a flailing arm's rewards, would be a handicap that PPO does not have.
    "reacher": {
        "env": "Reacher-v5",
        "weights": {"reward_dist": 1, "reward_ctrl": 1},
        "horizon": 25,
        "temperature": 0.002,
        "aversion": [0, 0.3, 1],
    },
}
COPIES, SCORED = 8, 2_000  # of PPO's environment; its episodes


class Clock(Callback):
    """Adds up each expert's CPU seconds, in a file. One process trains several in turn."""

    def __init__(self, file: Path) -> None:
        self.file, self.readings = file, Counter()
        self.seconds = Counter(json.loads(file.read_text()) if file.exists() else {})

    def on_trial_result(self, iteration, trials, trial, result, **_):
        now = sum(psutil.Process(pid := result["pid"]).cpu_times()[:2])
        self.seconds[trial.config["expert"]] += now - self.readings[pid]
        self.readings[pid] = now
        self.file.write_text(json.dumps(self.seconds))


class Weighted(gym.Wrapper):
    """The experiment's reward, until its horizon, which is an end and no interruption."""

    def __init__(self, spec: envs.EnvSpec) -> None:
        super().__init__(make(spec.name, spec.options, spec.horizon))
        self.features, self.weights = spec.survey.features, spec.example.weights
        self.horizon = spec.horizon
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (spec.spaces.observed,))

    def reset(self, **options):
        self.left = self.horizon
        return np.append(self.env.reset(**options)[0], self.left), {}

    def step(self, action):
        seen, reward, ended, _, info = self.env.step(action)
        self.left -= 1
        paid = float(self.features(reward, info) @ self.weights)
        return np.append(seen, self.left), paid, ended or not self.left, False, {}


def ppo(experiment: dict, seconds: float) -> tuple[float, int]:
    """Its mean return after so many CPU seconds, and its steps."""
    spec = envs.resolve(experiment["env"], {}, Path(), experiment["weights"], experiment["horizon"])
    gamma, start = experiment.get("gamma", 1.0), time.process_time()
    copies = VecNormalize(DummyVecEnv([lambda: Weighted(spec)] * COPIES), gamma=gamma)
    model = PPO("MlpPolicy", copies, n_steps=2048 // COPIES, gamma=gamma, seed=0, device="cpu")
    while time.process_time() - start < seconds:
        model.learn(2048, reset_num_timesteps=False)

    def score(likeliest: bool, count: int = 200) -> float:
        played, returns = DummyVecEnv([lambda: Weighted(spec)] * count), 0.0
        for first in range(0, SCORED, count):
            played.seed(1_000 + first)
            seen, live = played.reset(), np.ones(count, bool)
            for step in range(spec.horizon):
                actions, _ = model.predict(copies.normalize_obs(seen), deterministic=likeliest)
                seen, rewards, over, _ = played.step(actions)
                returns += gamma**step * rewards @ live
                live &= ~over
        return returns / SCORED

    return max(score(False), score(True)), model.num_timesteps


def report(name: str, out: Path, sizes: dict) -> None:
    experiment, clock = EXPERIMENTS[name], Clock(out / f"{name}-seconds.json")
    fix = {f"weight:{feature}": weight for feature, weight in experiment["weights"].items()}
    own = experiment | sizes | {"risk": "mean-variance", "fix": fix, "methods": ["gmm"]}
    job = {"name": name, "experiments": [own], "callbacks": [clock]}
    ragirl_ray.run_sweep(job, out / name, quiet=True)
    results = sorted(ragirl_ray.load(out / name).results, key=lambda result: result.aversion)
    print(f"\n{experiment['env']}")
    heading("Aversion", "Mean", "Variance", "Steps", "CPU s", "Converged", "Recovered", "Verdict")
    for result in results:
        found, returns = result.fits[0]["aversion"], result.returns
        ends = (found.estimate, found.low, found.high)
        row(
            result.aversion,
            f"{returns.mean:.4g}",
            f"{returns.variance:.3g}",
            f"{result.training[-1].steps / 1e6:.1f}M",
            round(clock.seconds[result.expert]),
            "yes" if result.converged else "no",
            "{} ({} to {})".format(*("none" if x is None else f"{x:.3g}" for x in ends)),
            found.verdict,
        )
    mean, steps = ppo(experiment, clock.seconds[results[0].expert])
    print(f"PPO earns {mean:.4g} in {steps / 1e6:.2f}M steps; ours {results[0].returns.mean:.4g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(EXPERIMENTS)}; by default all")
    parser.add_argument("--max-steps", type=int, help="a budget for each expert; by default none")
    parser.add_argument("--episodes", type=int, default=8_000, help="sampled from each expert")
    parser.add_argument("--cpus", type=int, help="cores for Ray; by default all")
    asked = parser.parse_args()
    torch.set_num_threads(1)
    asked.out.mkdir(parents=True, exist_ok=True)
    sizes = {"episodes": asked.episodes, "training": {"max_steps": asked.max_steps}}
    with connect(cpus=asked.cpus, dashboard=False):
        for name in asked.names or EXPERIMENTS:
            report(name, asked.out, sizes)


if __name__ == "__main__":
    main()
