"""The likelihood method's coverage, speed and accuracy, as Markdown tables.

python -m benchmarks.likelihood coverage [--samples 500] [--seed 0] [--only RISK]
python -m benchmarks.likelihood speed [--only NAME]
python -m benchmarks.likelihood standard [--only NAME]  # Gymnasium's tasks that have a table
python -m benchmarks.likelihood walkers --run DIR    # the gridworld experts of a thesis run
"""

import argparse
import itertools
import resource
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from benchmarks import tables
from benchmarks.choosers import TRUTHS, Game, stated
from ragirl_ray import envs, mdp, risk
from ragirl_ray.episodes import Episodes
from ragirl_ray.inference import analyse
from ragirl_ray.inference.estimation import estimate
from ragirl_ray.inference.likelihood import rows
from ragirl_ray.inference.likelihood.candidates import candidates
from ragirl_ray.inference.likelihood.study import Study
from ragirl_ray.inference.odds.states import states_of
from ragirl_ray.risk.objective import Objective

TEMPERATURE = 1.5
SHAPES = {"one-shot": (1, 48), "sequential": (3, 16)}  # stages, and offers in each
STANDARD = {  # options, horizon, measure, aversion and temperature
    "CliffWalkingSlippery-v1": ({}, 150, "mean-variance", 0.02, 0.3),
    "FrozenLake-v1": ({"reward_schedule": (10, -5, -0.1)}, 60, "entropic", 0.2, 0.05),
}


def covered(label: str, shape: tuple[int, int], choices: int, rng: np.random.Generator) -> list:
    """For each parameter: whether its interval holds the truth, and whether it is finite."""
    game, truth = Game.drawn(rng, *shape), TRUTHS[label] | {"temperature": TEMPERATURE}
    evidence = stated(game.task(), game.played(game.gambling(label, truth), choices, rng))
    # These are the steps of `fits` that make intervals; its comparisons would double the time.
    study = Study.of(states_of(evidence), evidence.problem)
    peaks = candidates(study, risk.preference(label))[0].peaks
    found = {row.parameter: row for row in rows.estimates(rows.profiled(peaks[0], peaks))}
    return [
        (
            found[name].low <= value <= found[name].high,
            np.isfinite(found[name].high - found[name].low),
        )
        for name, value in truth.items()
    ]


def coverage(samples: int, seed: int, only: str) -> None:
    cases = list(itertools.product(SHAPES, (250, 5_000)))
    tables.heading("Preference", "Parameter", *(f"{s}, {n:,}" for s, n in cases), "Open", "CPU ms")
    for number, (label, truth) in enumerate(TRUTHS.items()):
        if only not in label:
            continue
        began, found = time.process_time(), []
        for case, (shape, choices) in enumerate(cases):
            streams = (np.random.default_rng([seed, number, case, i]) for i in range(samples))
            found.append([covered(label, SHAPES[shape], choices, rng) for rng in streams])
        each = 1000 * (time.process_time() - began) / samples / len(cases)
        held, finite = np.mean(found, 1).T
        for name, shares, closed in zip([*truth, "temperature"], held, finite, strict=True):
            cells = (f"{share:.1%}" for share in shares)
            tables.row(label, name, *cells, f"{1 - closed.mean():.1%}", f"{each:.0f}")


def speed(seed: int, only: str) -> None:
    """From episodes in memory to a described fit. Memory is the process's peak so far."""
    cases = {
        "256 gambles": ("prospect", (1, 256), 1_700_000),
        "100,000 states": ("prospect", (20, 5_000), 200_000),
        "a million gambles": ("prospect", (1, 1_000_000), 1_700_000),
    }
    tables.heading("Task", "Choices", "CPU seconds", "Peak GB", "Largest error")
    for name, (label, shape, choices) in cases.items():
        if only not in name:
            continue
        rng, truth = np.random.default_rng(seed), TRUTHS[label] | {"temperature": TEMPERATURE}
        game = Game.drawn(rng, *shape)
        evidence = stated(game.task(), game.played(game.gambling(label, truth), choices, rng))
        began = time.process_time()
        (fit,) = estimate(evidence, [risk.preference(label)]).result.fits
        took, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        error = max(abs(fit[name].estimate / value - 1) for name, value in truth.items())
        tables.row(name, f"{choices:,}", f"{took:.1f}", f"{peak / 1e6:.2f}", f"{error:.1%}")


def standard(seed: int, only: str) -> None:
    """5,000 episodes of an exact expert. Times include the gradient method's check of each fit."""
    tables.heading("Task", "Odds", "Aversion", "95% interval", "SE", "Verdict", "CPU seconds")
    for name, (options, horizon, label, aversion, temperature) in STANDARD.items():
        if only not in name:
            continue
        task = envs.resolve(name, options, Path(), horizon=horizon).finite
        goal = Objective(risk.measure(label), np.ones(1), aversion, temperature)
        episodes = task.sample(mdp.solve(task, goal), 5_000, np.random.default_rng(seed))
        episodes = replace(episodes, categories=())  # the states are the task's own numbers
        for odds, dynamics in ("counted", None), ("supplied", task):
            began = time.process_time()
            result = analyse(episodes, risk=label, method="likelihood", dynamics=dynamics)
            row, took = result[0].fits[0]["aversion"], time.process_time() - began
            error = (row.high - row.low) / 3.92 / row.estimate
            cells = f"{row.estimate:.4g}", f"{row.low:.4g} to {row.high:.4g}", f"{error:.1%}"
            tables.row(name, odds, *cells, row.verdict, f"{took:.0f}")


def walkers(run: Path) -> None:
    """Each expert is read from 10,000 episodes of its last shard, with no policy or dynamics."""
    tables.heading("Aversion", "Estimate", "95% interval", "Verdict", "Error", "CPU seconds")
    for folder in sorted((run / "episodes").glob("expert=gridworld-entropic-*")):
        truth = float(folder.name.split("-")[2])
        episodes = Episodes.from_arrow(pq.ParquetFile(max(folder.iterdir())).read())
        began = time.process_time()
        result = analyse(episodes.select(slice(0, 10_000)), risk="entropic", method="likelihood")
        row, took = result[0].fits[0]["aversion"], time.process_time() - began
        interval, error = f"{row.low:.3g} to {row.high:.3g}", f"{row.estimate / truth - 1:+.1%}"
        tables.row(f"{truth:g}", f"{row.estimate:.3g}", interval, row.verdict, error, f"{took:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", choices=["coverage", "speed", "standard", "walkers"])
    parser.add_argument("--samples", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="")
    parser.add_argument("--run", type=Path)
    options = parser.parse_args()
    if options.table == "coverage":
        coverage(options.samples, options.seed, options.only)
    elif options.table == "speed":
        speed(options.seed, options.only)
    elif options.table == "standard":
        standard(options.seed, options.only)
    else:
        walkers(options.run)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
