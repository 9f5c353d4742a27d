"""`ragirl infer` on logs whose answer is known.

python -m benchmarks.logs accuracy   # a dozen random MDPs for each measure, from CSV files
python -m benchmarks.logs cases      # the investor, and an expert that reacts to its gains
python -m benchmarks.logs real       # buses and balloons, from RAGIRL_DATA
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.csv
from threadpoolctl import threadpool_limits

from benchmarks import tables, worlds
from ragirl_ray import mdp
from ragirl_ray.estimates import Result
from ragirl_ray.inference import analyse

WORLDS, EPISODES = 12, 20_000


def accuracy(scratch: Path) -> None:
    """Experts in even worlds see the step, and those in odd ones do not."""
    tables.heading("Measure", "Aversion error", "Weight error", "Aversion held", "All held", "`ok`")
    for number, risk in enumerate(worlds.MEASURES):
        found = []
        for world in range(WORLDS):
            rng = np.random.default_rng([100 + number, world])
            task, goal = worlds.random_mdp(rng), worlds.random_objective(rng, risk)
            episodes = task.sample(mdp.solve(task, goal, stationary=world % 2 == 1), EPISODES, rng)
            pyarrow.csv.write_csv(worlds.as_log(episodes), path := scratch / "log.csv")
            result = analyse(path, risk=risk, gamma=goal.gamma, **worlds.columns(episodes))[0]
            truths = [*goal.weights[1:], goal.aversion, goal.temperature]
            pairs = zip(result.fits[0].estimates[1:], truths, strict=True)
            found.append(
                [
                    (abs((e.estimate or np.inf) - t), t, e.low <= t <= e.high, e.verdict == "ok")
                    for e, t in pairs
                ]
            )
        errors, truths, held, ok = np.transpose(found)
        medians = f"{np.median(errors[2] / truths[2]):.1%}", f"{np.median(errors[:2]):.3f}"
        counts = [f"{each.sum():.0f} of {each.size}" for each in (held[2], held, ok[2])]
        tables.row(risk, *medians, *counts)


def show(title: str, results: list[Result]) -> None:
    for result in results:
        print(f"\n{title}, {result.expert}: {result.policy} policy")
        for fit in (fit for fit in result.fits if fit.method == "gmm"):
            rows = [
                f"{e.parameter} {e.estimate or np.nan:.4g} ({e.low:.4g}, {e.high:.4g}) {e.verdict}"
                for e in fit.estimates
                if not e.fixed
            ]
            print(f"  {fit.risk} [{fit.explains}, unexplained {fit.unexplained}]:", "; ".join(rows))


def cases(scratch: Path) -> None:
    m, s, mu, sigma = 2, 0.5, 0.1, 0.2
    aversion, rng = mu / (2 * m * sigma**2), np.random.default_rng(0)
    temperature = 2 * aversion * s**2 * (sigma**2 + mu**2)
    title = f"Investor (aversion {aversion:.4g}, temperature {temperature:.4g})"
    log = worlds.investor(rng, 100_000, m, s, mu, sigma)
    show(title, analyse(log, episode="row", action="stake", feature="profit"))
    for aversion in 0.2, 0.5, 1:
        log = worlds.reactive(rng, EPISODES, aversion, 0.2)
        show(f"Reacts to gains (aversion {aversion})", analyse(log, risk="mean-variance"))


def real(scratch: Path) -> None:
    data = Path(os.environ["RAGIRL_DATA"])
    buses, balloons = data / "rust/buses.csv", data / "bart/pumps.csv"
    moves = pyarrow.csv.read_csv(buses)["bins_since_last"].drop_null().to_numpy()
    dynamics = worlds.bus_dynamics(moves, scratch / "buses.npz")
    show("Buses, Rust's model", analyse(buses, dynamics=dynamics, policy="linear", **worlds.BUSES))
    for policy in "linear", None:
        show("Buses, the log alone", analyse(buses, policy=policy, **worlds.BUSES))
    for by in None, "diagnosis":
        show("Balloons", analyse(balloons, by=by, **worlds.BALLOONS))


if __name__ == "__main__":
    commands = {command.__name__: command for command in (accuracy, cases, real)}
    if len(sys.argv) != 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        commands[sys.argv[1]](Path(folder))
