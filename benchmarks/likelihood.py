"""The likelihood method's coverage, speed and accuracy, as Markdown tables.

python -m benchmarks.likelihood coverage [--samples 500] [--seed 0] [--only RISK]
python -m benchmarks.likelihood counted [--samples 500]  # on counted odds, with the scope left open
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

from benchmarks import tables, worlds
from benchmarks.choosers import TRUTHS, Game, stated
from ragirl_ray import envs, mdp, risk
from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Estimate
from ragirl_ray.inference import analyse
from ragirl_ray.inference.estimation import estimate
from ragirl_ray.risk.objective import Objective

TEMPERATURE = 1.5
SHAPES = {"one-shot": (1, 48), "sequential": (3, 16)}  # stages, and offers in each
STANDARD = {  # options, horizon, measure, aversion and temperature
    "CliffWalkingSlippery-v1": ({}, 150, "mean-variance", 0.02, 0.3),
    "FrozenLake-v1": ({"reward_schedule": (10, -5, -0.1)}, 60, "entropic", 0.2, 0.05),
}


def covered(label: str, shape: tuple[int, int], choices: int, rng: np.random.Generator) -> list:
    """For each parameter: whether its interval holds the truth, and whether it is `ok`."""
    game, truth = Game.drawn(rng, *shape), TRUTHS[label] | {"temperature": TEMPERATURE}
    evidence = stated(game.task(), game.played(game.gambling(label, truth), choices, rng))
    labels = tuple(map(str, range(game.task().actions)))
    problem = replace(evidence.problem, labels=labels, auto=True, discounts=True)  # as by default
    (fit,) = estimate(replace(evidence, problem=problem), [risk.preference(label)]).result.fits
    return [_judged(fit[name], value) for name, value in truth.items()]


def _judged(row: Estimate, truth: float) -> tuple[bool, bool]:
    return row.low <= truth <= row.high, row.verdict == "ok"


def _shares(found: np.ndarray) -> list[str]:
    """For each parameter of [sample, parameter, held and ok]: held, and held among those `ok`."""
    held, ok = np.moveaxis(found, -1, 0)
    among = (held & ok).sum(0) / np.maximum(ok.sum(0), 1)
    return [
        f"{a:.1%} ({b:.1%} of {n})" for a, b, n in zip(held.mean(0), among, ok.sum(0), strict=True)
    ]


def coverage(samples: int, seed: int, only: str) -> None:
    cases = list(itertools.product(SHAPES, (250, 5_000)))
    tables.heading("Preference", "Parameter", *(f"{s}, {n:,}" for s, n in cases), "CPU ms")
    for number, (label, truth) in enumerate(TRUTHS.items()):
        if only not in label:
            continue
        began, found = time.process_time(), []
        for case, (shape, choices) in enumerate(cases):
            streams = (np.random.default_rng([seed, number, case, i]) for i in range(samples))
            found.append(
                _shares(np.array([covered(label, SHAPES[shape], choices, r) for r in streams]))
            )
        each = 1000 * (time.process_time() - began) / samples / len(cases)
        for name, *cells in zip([*truth, "temperature"], *found, strict=True):
            tables.row(label, name, *cells, f"{each:.0f}")


def counted(samples: int, seed: int, only: str) -> None:
    """Logs of random tasks with 4 states and 5 steps, whose odds are counted. Half of the
    choosers judge each decision and half the episode, and the fit is not told which.
    """
    names = "aversion", "weight:f1", "temperature"
    tables.heading("Measure", "Episodes", *names, "Median error", "CPU ms")
    for number, label in enumerate(("mean-variance", "entropic")):
        for count in (500, 2_000) if only in label else ():
            began, found, errors = time.process_time(), [], []
            for index in range(samples):
                rng = np.random.default_rng([seed, number, count, index])
                task = worlds.random_mdp(rng, states=4, features=2, steps=5)
                truth = rng.uniform([0.2, -1, 0.2], [1, 1, 0.5])
                goal = Objective(risk.measure(label), np.array([1, truth[1]]), *truth[::2])
                logs = mdp.log_policy(task, goal, ("decision", "episode")[index % 2])
                log = task.sample(np.exp(logs[..., 0]), count, rng)
                fit = analyse(log, risk=label)[0].fits[0]
                found.append([_judged(fit[n], x) for n, x in zip(names, truth, strict=True)])
                errors.append(abs((fit["aversion"].estimate or np.inf) / truth[0] - 1))
            each = 1000 * (time.process_time() - began) / samples
            cells = *_shares(np.array(found)), f"{np.median(errors):.0%}", f"{each:.0f}"
            tables.row(label, f"{count:,}", *cells)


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
    parser.add_argument("table", choices=["coverage", "counted", "speed", "standard", "walkers"])
    parser.add_argument("--samples", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="")
    parser.add_argument("--run", type=Path)
    options = parser.parse_args()
    if options.table in ("coverage", "counted"):
        (coverage if options.table == "coverage" else counted)(
            options.samples, options.seed, options.only
        )
    elif options.table == "speed":
        speed(options.seed, options.only)
    elif options.table == "standard":
        standard(options.seed, options.only)
    else:
        walkers(options.run)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
