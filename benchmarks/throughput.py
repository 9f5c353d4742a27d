"""Speed, as ratios measured side by side on one core. The last line is JSON.

    python benchmarks/throughput.py [--skip-cores]

Rates are steps per CPU second, on the trading environment. Every network has two layers of 64,
and learns from sampled steps alone.
"""

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

os.environ["OMP_NUM_THREADS"] = "1"
sys.path.append(str(Path(__file__).parents[1]))  # it may be run as a file

import numpy as np
import torch
import yaml

from benchmarks.jitted import jax_rates
from benchmarks.population import population_vs_nuts
from benchmarks.quality import time_to_quality_vs_sb3
from ragirl_ray import envs
from ragirl_ray.experts.settings import Expert, Training
from ragirl_ray.inference.evidence import Sample
from ragirl_ray.policies import Policy
from ragirl_ray.rollout import rollout
from ragirl_ray.store.shards import read_shard, write_shard
from ragirl_ray.sweep.cluster import connect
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


def training(expert: Expert) -> tuple[Policy, dict[str, float]]:
    from ragirl_ray.experts.algorithm import RiskAlgorithm

    algorithm = RiskAlgorithm(config={"expert": expert})
    spent, steps = {"explore": 0.0, "polish": 0.0}, {"explore": 0, "polish": 0}
    while not algorithm.finished:
        phase = "explore" if algorithm.learner.exploring else "polish"
        spent[phase] += seconds(algorithm.train)
        steps[phase] += algorithm.history[-1].steps - sum(steps.values())
    rates = {phase: steps[phase] / spent[phase] for phase in spent}
    total = sum(spent.values())
    return algorithm.policy(), rates | {"training": sum(steps.values()) / total}


def sampling(expert: Expert, policy: Policy, folder: Path) -> dict[str, float]:
    """Interleaves the four, so that a drift in the machine's speed touches them all."""
    env, episodes = expert.env.build(COPIES), expert.env.defaults.episodes
    observations = np.ascontiguousarray(env.reset(seed=0)[0])
    sizes = [observations.shape[1], 64, 64]
    layers = [
        m
        for a, b in zip(sizes, sizes[1:], strict=False)
        for m in (torch.nn.Linear(a, b), torch.nn.Tanh())
    ]
    network = torch.nn.Sequential(*layers, torch.nn.Linear(64, 3)).requires_grad_(False)
    paths = [folder / f"{index}.parquet" for index in range(shard_count(expert, episodes))]
    steps, tensor, rounds = 4 * COPIES * env.horizon, torch.from_numpy(observations), []
    for index, path in enumerate(paths):
        work = {
            "torch_forward": lambda: [network(tensor) for _ in range(steps // COPIES)],
            "forward": lambda: [policy.outputs(observations) for _ in range(steps // COPIES)],
            "rollout": lambda: [rollout(env, policy, seed) for seed in range(4)],
        }
        rates = {name: steps / seconds(run) for name, run in work.items()}
        start = time.process_time()
        write_shard(table := sample_shard(expert, policy, episodes, index), path)
        rounds.append(rates | {"sampling": len(table) / (time.process_time() - start)})
    sample = Sample(episodes, lambda: map(read_shard, paths))
    spent = seconds(lambda: invert_expert(expert, Inversion(), policy, sample))
    rates = {name: median(each[name] for each in rounds) for name in rounds[0]}
    return rates | {"inversion": episodes * env.horizon / spent}


def two_cores_vs_one(folder: Path) -> float:
    """The thesis job on a fifth of its budget, by the wall clock, start-up and report included."""
    job = yaml.safe_load((Path(__file__).parents[1] / "jobs/thesis.yaml").read_text())
    for experiment in job["experiments"]:
        defaults = envs.resolve(experiment["env"], {}, Path()).defaults
        training = Training(**defaults.training)
        batches = training.explore_batches + training.polish_batches // 5
        experiment["episodes"] = defaults.episodes // 5
        experiment["training"] = {"max_steps": batches * training.batch_steps}
    (folder / "short.yaml").write_text(yaml.safe_dump(job))
    cores, walls = sorted(os.sched_getaffinity(0)), []
    for count in (1, 2):
        command = [sys.executable, "-m", "ragirl_ray.cli", "sweep", folder / "short.yaml"]
        start = time.perf_counter()
        subprocess.run(
            [*command, "--out", folder / f"on-{count}", "--cpus", str(count)],
            check=True,
            stdout=subprocess.DEVNULL,
            preexec_fn=lambda count=count: os.sched_setaffinity(0, cores[:count]),
        )
        walls.append(time.perf_counter() - start)
        print(f"short thesis job on {count} core(s): {walls[-1]:.0f} s", flush=True)
    return walls[0] / walls[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--skip-cores", action="store_true", help="leave out the two slowest ratios"
    )
    skip = parser.parse_args().skip_cores
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    expert = Expert.create(
        envs.resolve("trading", {}, Path()), "mean-variance", 6, 0, training=LIKE_PPO
    )
    with tempfile.TemporaryDirectory() as scratch:
        with connect(cpus=1, dashboard=False):
            ppo = {setting: stock_ppo(*setting) for setting in PPO_SETTINGS}
            policy, rates = training(expert)
            quality = time_to_quality_vs_sb3()
        rates |= sampling(expert, policy, Path(scratch))
        peers = [jax_rates(expert.env.build(n), policy, expert.aversion) for n in (800, COPIES)]
        rates |= {name: max(each[name] for each in peers) for name in peers[0]}
        for name, rate in [*((f"stock PPO {k}", v) for k, v in ppo.items()), *rates.items()]:
            print(f"{name:40}{rate:12,.0f} steps/s", flush=True)
        ratios = {
            "rollout_vs_jax": rates["rollout"] / rates["jax rollout"],
            "exploring_vs_jax": rates["explore"] / rates["jax update"],
            "training_vs_stock_ppo": rates["training"] / max(ppo.values()),
            "exploring_vs_stock_ppo": rates["explore"] / max(ppo.values()),
            "time_to_quality_vs_sb3": quality,
            "rollout_vs_forward_pass": rates["rollout"]
            / max(rates["torch_forward"], rates["forward"]),
            "sampling_vs_rollout": rates["sampling"] / rates["rollout"],
            "inversion_vs_rollout": rates["inversion"] / rates["rollout"],
        }
        if not skip:
            ratios["two_cores_vs_one"] = two_cores_vs_one(Path(scratch))
            ratios["population_vs_nuts"] = population_vs_nuts()
    print(json.dumps({name: round(ratio, 2) for name, ratio in ratios.items()}))


if __name__ == "__main__":
    main()
