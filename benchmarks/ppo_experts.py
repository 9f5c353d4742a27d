"""What the inverse reads in `algorithm: ppo` experts, as PPO leaves them and once polished.

python -m benchmarks.ppo_experts [--seeds 3] [--risk mean-variance] [--aversion 0.25]
"""

import argparse
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.experts.ppo.algorithm import PPOTraining
from ragirl_ray.inference.evidence import Sample
from ragirl_ray.sweep.cluster import connect
from ragirl_ray.sweep.inversion import invert_expert
from ragirl_ray.sweep.job import Job
from ragirl_ray.sweep.plan import make_plans
from ragirl_ray.sweep.sampling import sample_shard


class Stall(gym.Env):
    """Each day, stock up to four crates for a log-normal demand whose median is forecast."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._forecast(), {}

    def step(self, action):
        demand = self.np_random.lognormal(self.log_median, 0.7)
        return self._forecast(), 0.0, False, False, {"sold": min(action, demand), "stock": action}

    def _forecast(self):
        self.log_median = self.np_random.normal(0.7, 0.3)
        return np.float32([self.log_median])


def reading(plan, policy):
    """The objective, and the aversion with its interval and verdict."""
    episodes = Episodes.from_arrow(sample_shard(plan.expert, policy, plan.episodes, 0))
    log_probs = policy.score(policy.outputs(episodes.observations), episodes.actions)[0]
    row = invert_expert(plan.expert, plan.inversion, policy, Sample.of(episodes))[0]["aversion"]
    found = "none" if row.estimate is None else f"{row.estimate:.3f}"
    value = plan.expert.objective.value(episodes, log_probs)
    return f"{value:.3f} | {found} ({row.low:.3f} to {row.high:.3f}) {row.verdict}"


def main(seeds, risk, aversion):
    keys = {"env": "benchmarks.ppo_experts:Stall", "weights": {"sold": 1, "stock": -0.4}}
    keys |= {"horizon": 12, "risk": risk, "aversion": aversion, "temperature": 0.05}
    keys |= {"algorithm": "ppo", "methods": "gmm", "fix": {"weight:sold": 1, "weight:stock": -0.4}}
    print(
        "| Seed | PPO: steps, CPU s | Objective | Read | Polished | Objective | Read | Converged |"
    )
    print("|---|---|--:|---|---|--:|---|---|")
    for plan in make_plans(Job.checked({"seeds": [*range(seeds)], "experiments": [keys]}), Path()):
        training, cells = PPOTraining(plan.expert), [str(plan.expert.seed)]
        for has_ended in lambda t: t.finish, lambda t: t.finished:
            begun = time.process_time()
            while not has_ended(training):
                training.train()
            cells.append(f"{training.course.steps:,}, {time.process_time() - begun:.0f}")
            cells.append(reading(plan, training.policy()))
        print("|", " | ".join([*cells, str(training.converged)]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--risk", default="mean-variance")
    parser.add_argument("--aversion", type=float, default=0.25)
    with connect(cpus=1):
        main(**vars(parser.parse_args()))
