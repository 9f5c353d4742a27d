"""Stock PPO under `risk_averse`, against the exact optimum.

python -m benchmarks.stock_ppo [SEEDS]
"""

import sys
import time

import numpy as np
import torch

from ragirl_ray.sweep.cluster import connect
from tests.rllib import trained, wagers


def main(seeds: int) -> None:
    torch.set_num_threads(1)
    _, neutral = wagers.optimum("mean-variance", 0)
    print("| Measure | Neutral optimum | PPO: median | Worst | Within 5% | CPU s a run |")
    print("|---|--:|--:|--:|--:|--:|")
    for risk, aversion in wagers.AVERSIONS.items():
        begun = time.process_time()
        shares = np.array([trained.share_of_optimum(risk, seed) for seed in range(seeds)])
        cost = (time.process_time() - begun) / seeds
        plain = wagers.objective(neutral, risk, aversion) / wagers.optimum(risk, aversion)[0]
        print(
            f"| {trained.label(risk)} at {aversion} | {plain:.0%} | {np.median(shares):.1%} | "
            f"{shares.min():.1%} | {(shares > 0.95).sum()} of {seeds} | {cost:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    with connect(cpus=1):
        main(int(sys.argv[1]) if sys.argv[1:] else 20)
