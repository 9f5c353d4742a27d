"""Reads agents that Stable-Baselines3 trained, from their episodes. Needs the `bench` extra.

    python -m benchmarks.strangers --out DIR [--cast calibration] [--ways given free known wrong]
                                   [--episodes 1000] [--samples 1]

`given` fixes the true weights and `free` does not; both clone the policy. `known` also passes the
agent's network. `wrong` is the control: it turns the cost into a gain, and should not be `ok`
unless the cost is too slight to matter. DIR keeps the agents' weights for the next run.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks import sb3_agents, tables
from ragirl_ray.estimates import Fit
from ragirl_ray.inference import analyse

CASTS = {"reported": sb3_agents.REPORTED, "calibration": sb3_agents.CALIBRATION}
WAYS = "given", "free", "known", "wrong"


def read(agent: sb3_agents.Agent, way: str, folder: Path, episodes: int, sample: int = 0) -> Fit:
    model = sb3_agents.trained(agent, folder)
    log = sb3_agents.log_of(agent, model, episodes, sample)
    weights = dict(sb3_agents.WORLDS[agent.world].weights)
    if way == "wrong":
        cost = list(weights)[1]
        weights[cost] = -weights[cost]

    def network(observations: np.ndarray) -> torch.distributions.Distribution:
        seen = torch.as_tensor(observations, dtype=torch.float32)
        return model.policy.get_distribution(seen).distribution

    (result,) = analyse(
        log,
        episode="episode",
        step="step",
        observe=[name for name in log if name.startswith("x")],
        action="action",
        feature=list(weights),
        risk=agent.risk,
        fix={} if way == "free" else {f"weight:{name}": x for name, x in weights.items()},
        policy=network if way == "known" else None,
        method="gmm",
    )
    return result.fits[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--cast", choices=CASTS, default="reported")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--episodes", type=int, default=1_000)
    parser.add_argument("--samples", type=int, default=1, help="how many logs of each agent")
    options, summary = parser.parse_args(), []
    options.out.mkdir(parents=True, exist_ok=True)
    tables.heading("Agent", "Way", "Estimate", "95% interval", "Unexplained", "Verdict")
    for way in options.ways:
        scores = []
        for agent, sample in product(CASTS[options.cast], range(options.samples)):
            fit = read(agent, way, options.out, options.episodes, sample)
            row = fit["aversion"]
            found = np.inf if row.estimate is None else row.estimate
            cells = (
                f"{found:.3g}",
                f"{row.low:.3g} to {row.high:.3g}",
                f"{fit.unexplained or 0:.1%}",
            )
            tables.row(agent.name, way, *cells, row.reason or row.verdict)
            held = row.low <= agent.aversion <= row.high
            scores.append((abs(found / agent.aversion - 1), held, row.verdict == "ok"))
        errors, held, ok = np.transpose(scores)
        counts = (int(each.sum()) for each in (held, ok, ok > held))
        summary.append((way, len(scores), f"{np.median(errors):.1%}", *counts))
    tables.heading("Way", "Fits", "Median error", "Truth in interval", "`ok`", "`ok` but missed")
    for cells in summary:
        tables.row(*cells)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        main()
