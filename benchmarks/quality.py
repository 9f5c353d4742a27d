"""CPU time to an equally good policy on the batched portfolio: Stable-Baselines3's PPO, and ours.

Both maximise the mean return, which is the objective that PPO has. Policies are scored off the
clock, on the same episodes. Neither has a bonus for entropy; otherwise ours has its defaults, and
PPO the best of its settings.

    python -m benchmarks.quality
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from ragirl_ray import envs
from ragirl_ray.experts.settings import Expert
from ragirl_ray.rollout import rollout
from ragirl_ray.sweep.cluster import connect

PORTFOLIO = envs.resolve("portfolio", {}, Path())
# Copies of the environment, steps in a minibatch, passes over a batch, and the learning rate.
PPO_SETTINGS = [(64, 800, 4, 3e-3), (200, 2_500, 4, 1e-2), (100, 1_250, 2, 1e-2)]
PPO_STEPS, SEEDS = 500_000, range(5)
NEAR = 0.99  # of the way from a random policy's objective to PPO's final one

Curve = list[tuple[float, float]]  # CPU seconds so far, and the objective then


def objective(actor: Any) -> float:
    episodes = rollout(env := PORTFOLIO.build(1_000, 1), actor, 0)
    return float((episodes.features @ env.weights).sum() / len(episodes))


def curve(rounds: Iterator[Any], enough: float = np.inf) -> Curve:
    """`rounds` gives its policy once it is built, and again after each round of training."""
    points = [(0.0, objective(next(rounds)))]
    while points[-1][1] < enough:
        start, actor = time.process_time(), next(rounds, None)
        if actor is None:
            break
        points.append((points[-1][0] + time.process_time() - start, objective(actor)))
    return points


def ours(seed: int) -> Iterator[Any]:
    from ragirl_ray.experts.algorithm import RiskAlgorithm

    expert = Expert.create(PORTFOLIO, "mean-variance", 0, seed, 0, training={"warmth": 0})
    algorithm = RiskAlgorithm(config={"expert": expert})
    yield algorithm.policy()
    while not algorithm.finished:
        algorithm.train()
        yield algorithm.policy()


def ppo(seed: int, copies: int, minibatch: int, passes: int, rate: float) -> Iterator[Any]:
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecNormalize

    env, steps = (
        VecNormalize(batched(copies, seed), norm_obs=False, gamma=1),
        PORTFOLIO.example.horizon,
    )
    model = PPO("MlpPolicy", env, rate, steps, minibatch, passes, gamma=1, seed=seed, device="cpu")

    @torch.no_grad()
    def act(observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        chances = model.policy.get_distribution(torch.tensor(observations)).distribution.probs
        return (rng.random(len(chances)) >= chances[:, 0].numpy()).astype(int)

    yield SimpleNamespace(act=act)
    while model.num_timesteps < PPO_STEPS:
        model.learn(copies * steps, reset_num_timesteps=False)
        yield SimpleNamespace(act=act)


def batched(copies: int, seed: int) -> Any:
    from stable_baselines3.common.vec_env import VecEnv

    env, unused = PORTFOLIO.build(copies, 1), lambda *_, **__: [None] * copies

    class Batched(VecEnv):
        close = get_attr = set_attr = env_method = env_is_wrapped = unused

        def reset(self) -> np.ndarray:
            return env.reset(seed=seed)[0]

        def step_async(self, actions: np.ndarray) -> None:
            self.actions = actions

        def step_wait(self) -> tuple:
            seen, features, over = env.advance(self.actions)
            seen = env.reset()[0] if over.all() else seen  # its episodes are equally long
            return seen, features @ env.weights, over, [{}] * copies

    return Batched(copies, env.single_observation_space, env.single_action_space)


def time_to_quality_vs_sb3(show: Callable[[str], None] = print) -> float:
    """The ratio of median times over the seeds. The first seed chooses PPO's setting."""
    curves = {setting: curve(ppo(SEEDS[0], *setting)) for setting in PPO_SETTINGS}
    final = max(np.mean([value for _, value in points[-5:]]) for points in curves.values())
    enough = NEAR * final + (1 - NEAR) * curves[PPO_SETTINGS[0]][0][1]

    def reached(points: Curve) -> float:
        return min((spent for spent, value in points if value >= enough), default=np.inf)

    best = min(curves, key=lambda setting: reached(curves[setting]))
    theirs = [reached(curves[best]), *(reached(curve(ppo(s, *best), enough)) for s in SEEDS[1:])]
    own = [reached(curve(ours(seed), enough)) for seed in SEEDS]
    show(f"CPU seconds to a mean return of {enough:.3f}, by seed")
    show(f"  PPO {best}: {np.round(theirs, 2)}\n  ours: {np.round(own, 2)}")
    return float(np.median(theirs) / np.median(own))


if __name__ == "__main__":
    torch.set_num_threads(1)
    with connect(cpus=1):
        print(f"time_to_quality_vs_sb3: {time_to_quality_vs_sb3():.2f}")
