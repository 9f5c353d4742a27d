"""Speed, as ratios measured side by side. The last line is JSON.

    python benchmarks/throughput.py [--only driver|network|population]

Rates are steps per CPU second, on the trading environment. Every network has two layers of 64,
and learns from sampled steps alone.
"""

import argparse
import json
import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"
# So that JAX is not charged for threads that wait.
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
sys.path.pop(0)  # it may be run as a file, and our coverage.py would hide a package from numba
sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import torch

from benchmarks.jitted import jax_rates
from benchmarks.population import population_vs_nuts
from benchmarks.scale import cores_per_driver
from ragirl_ray import envs
from ragirl_ray.experts.algorithm import RiskAlgorithm
from ragirl_ray.experts.settings import Expert
from ragirl_ray.inference.evidence import Sample
from ragirl_ray.policies import Policy
from ragirl_ray.policies.dense import product
from ragirl_ray.rollout import rollout
from ragirl_ray.store.shards import read_shard, write_shard
from ragirl_ray.sweep.cluster import connect
from ragirl_ray.sweep.importing import uncollected
from ragirl_ray.sweep.inversion import Inversion, invert_expert
from ragirl_ray.sweep.sampling import COPIES, sample_shard, shard_count

# Copies of the environment, steps in a batch, steps in a minibatch, and passes over a batch.
PPO_SETTINGS = [(64, 12_800, 12_800, 1), (256, 25_600, 25_600, 1), (1_000, 50_000, 50_000, 1)]
LIKE_PPO = {"width": 64, "estimator": "paired", "explore_batches": 40, "polish_batches": 100}


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def stock_ppo(copies: int, batch: int, minibatch: int, passes: int) -> float:
    """RLlib's own runner and learner, given the same batched environment and network."""
    import gymnasium as gym
    from ray.rllib.algorithms.ppo import PPOConfig

    config = (
        PPOConfig()
        .environment("ragirl/Trading-v0")
        .env_runners(
            num_env_runners=0,
            num_envs_per_env_runner=copies,
            gym_env_vectorize_mode=gym.VectorizeMode.VECTOR_ENTRY_POINT,
        )
        .training(train_batch_size_per_learner=batch, minibatch_size=minibatch, num_epochs=passes)
        .rl_module(model_config={"fcnet_hiddens": [64, 64], "vf_share_layers": True})
    )
    algorithm = config.build_algo()
    algorithm.train()
    rounds = max(50_000 // batch, 2)
    spent = seconds(lambda: [algorithm.train() for _ in range(rounds)])
    algorithm.stop()
    return rounds * batch / spent


def exploring(expert: Expert, peer: Callable[[str], float]) -> tuple[Policy, dict[str, float]]:
    """Our rate while every layer moves, in turn with JAX's; and the policy once it is trained."""
    algorithm, rounds = RiskAlgorithm(config={"expert": expert}), []
    algorithm.train()  # as with stock PPO, the first iteration only warms up
    for _ in range(2):
        algorithm.reset({"expert": expert})
        while algorithm.learner.exploring:
            before, spent = algorithm.learner.schedule.steps, seconds(algorithm.train)
            rounds.append(((algorithm.history[-1].steps - before) / spent, peer("jax update")))
    while not algorithm.finished:
        algorithm.train()
    return algorithm.policy(), medians(("exploring", "jax update"), rounds)


def medians(names: tuple[str, ...], rounds: list[tuple[float, ...]]) -> dict[str, float]:
    return dict(zip(names, np.median(rounds, 0), strict=True))


def matrix_rate(policy: Policy) -> float:
    """The steps a second that the core's best rate on large matrices would allow this network."""
    square, work = np.ones((1_024, 1_024), np.float32), sum(m.size for m in policy.hidden)
    products = (np.matmul, product, lambda a, b: torch.from_numpy(a) @ torch.from_numpy(b))
    least = min(seconds(partial(each, square, square)) for each in products * 5)
    return len(square) ** 3 / least / (work + policy.head.size)


def sampling(
    expert: Expert, policy: Policy, peer: Callable[[str], float], folder: Path
) -> dict[str, float]:
    """Interleaves rollouts and shards, so that a drift in the machine's speed touches them all."""
    env, episodes, rounds = expert.env.build(COPIES), expert.env.defaults.episodes, []
    paths = [folder / f"{index}.parquet" for index in range(shard_count(expert, episodes))]
    for index, path in enumerate(paths):
        spent = sum(seconds(partial(rollout, env, policy, seed)) for seed in range(4))
        rate, start = 4 * COPIES * env.horizon / spent, time.process_time()
        write_shard(table := sample_shard(expert, policy, episodes, index), path)
        rounds.append((rate, len(table) / (time.process_time() - start), peer("jax rollout")))
    sample = Sample(episodes, lambda: map(read_shard, paths))
    spent = seconds(lambda: invert_expert(expert, Inversion(), policy, sample))
    rates = medians(("rollout", "sampling", "jax rollout"), rounds)
    return rates | {"inversion": episodes * env.horizon / spent}


def network(folder: Path) -> dict[str, float]:
    env = envs.resolve("trading", {}, Path())
    expert = Expert.create(env, "mean-variance", 6, 0, training=LIKE_PPO)
    with connect(cpus=1, dashboard=False):
        with uncollected():  # as in a trial's process
            untrained = RiskAlgorithm(config={"expert": expert}).policy()
            peers = [jax_rates(env.build(n), untrained, expert.aversion) for n in (800, COPIES)]

        def peer(name: str) -> float:
            return max(each[name]() for each in peers)

        ppo = {f"stock PPO {setting}": stock_ppo(*setting) for setting in PPO_SETTINGS}
        policy, rates = exploring(expert, peer)
    rates |= sampling(expert, policy, peer, folder) | {"matrix rate": matrix_rate(policy)}
    for name, rate in (ppo | rates).items():
        print(f"{name:40}{rate:12,.0f} steps/s")
    share = rates["rollout"] / rates["matrix rate"]
    print(f"A rollout uses {share:.0%} of the core's matrix rate.")
    return {
        "rollout_vs_jax": rates["rollout"] / rates["jax rollout"],
        "exploring_vs_jax": rates["exploring"] / rates["jax update"],
        "exploring_vs_stock_ppo": rates["exploring"] / max(ppo.values()),
        "sampling_vs_rollout": rates["sampling"] / rates["rollout"],
        "inversion_vs_rollout": rates["inversion"] / rates["rollout"],
    }


def main() -> None:
    parts = {
        "driver": lambda folder: {"cores_per_driver": cores_per_driver(folder)},
        "network": network,
        "population": lambda _: {"population_vs_nuts": population_vs_nuts()},
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only, ratios = parser.parse_args().only, {}
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        for name in [only] if only else parts:
            ratios |= parts[name](Path(scratch))
    print(json.dumps({name: round(ratio, 2) for name, ratio in ratios.items()}))


if __name__ == "__main__":
    main()
