"""CPU seconds of the inverse's features, on a small and a large input: in Python, and by command.

python -m benchmarks.features [WORDS]   # only the features whose title has these words

Python's time has no imports and no folder. The command's is the whole process's.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks import tables
from benchmarks.agents import Shop, soft
from ragirl_ray import infer, load

TASK = """options:
  1: [{chance: p, pays: high}, {chance: q, pays: middle}, {pays: low}]
  0: [{pays: sure}]
"""
LOTTERY = {"task": "task.yaml", "action": "taken"}


def lotteries(rng: np.random.Generator, rows: int) -> dict:
    """All differ. The chooser is averse to variance, and lapses."""
    chances, pays = rng.dirichlet([3, 3, 3], rows).round(2), rng.normal(3, 8, (rows, 3)).round()
    chances[:, 2] = 1 - chances[:, :2].sum(1)
    mean, sure = (chances * pays).sum(1), rng.normal(0, 4, rows).round()
    lead = mean - 0.05 * (chances * (pays - mean[:, None]) ** 2).sum(1) - sure
    taken = (rng.logistic(size=rows) < lead * (rng.random(rows) > 0.1)).astype(int)
    columns = 0.99 * chances[:, 0], 0.99 * chances[:, 1], *pays.T, sure, taken
    return dict(zip(["p", "q", "high", "middle", "low", "sure", "taken"], columns, strict=True))


def shopkeeper():
    return Shop.agent(0.4, soft(0.05))


def shop(rng: np.random.Generator, rows: int) -> dict:
    """Independent episodes on continuous states, which is the critic's case."""
    seen = Shop.LOW + Shop.SPAN * rng.random((rows, 2))
    crates = (rng.random((rows, 1)) > shopkeeper()(seen).cumsum(1)[:, :-1]).sum(1)
    log = {"week": np.arange(rows) // Shop.DAYS, "mean": seen[:, 0], "sd": seen[:, 1]}
    return log | {"crates": crates, "margin": crates * rng.normal(*seen.T)}


def book(rng: np.random.Generator, rows: int) -> dict:
    signals = rng.normal(0.001, 0.001, (3, rows))
    series = {"s": signals, "w": signals / 0.0012, "r": rng.normal(signals, 0.02)}
    return {f"{kind}{i}": x[i] for kind, x in series.items() for i in range(3)}


SHOP = {"episode": "week", "observe": ["mean", "sd"], "action": "crates"}
SHOP |= {"feature": ["margin", "rent=-crates^2"]}
CANDIDATES = ["any=crates > 0", "exposure=crates * sd", "odd=crates % 2", "most=crates = 3"]
ROLES = {"action": "w", "exogenous": "r", "observe": "s"}
BOOK = {role: [f"{kind}{i}" for i in range(3)] for role, kind in ROLES.items()}
BOOK |= {"feature": "pnl=w0*r0+w1*r1+w2*r2", "risk": "crra"}
AGENT = {"env": "benchmarks.agents:Shop", "agent": "benchmarks.features:shopkeeper"}
AGENT |= {"feature": ["margin", "rent"]}
WEIGHTS = [f"prospect(weights={name})" for name in ("tversky-kahneman", "goldstein-einhorn")]
FEATURES = {  # the log, its rows or an agent's episodes, and the options
    "Departures, with every preference": (lotteries, (300, 30_000), LOTTERY),
    "Two weighting functions": (lotteries, (300, 30_000), LOTTERY | {"risk": WEIGHTS}),
    "`predict`, with values": (lotteries, (300, 300_000), LOTTERY | {"risk": "prospect"}),
    "The critic, with every measure": (shop, (2_000, 100_000), SHOP),
    "Four candidates, with every measure": (
        shop,
        (2_000, 100_000),
        SHOP | {"candidate": CANDIDATES},
    ),
    "`--agent`, with every measure": (None, (500, 16_000), AGENT),
    "A `crra` book of three assets": (book, (1_000, 100_000), BOOK),
}


def command(*words: object, **options: object) -> str:
    for name, values in options.items():
        for value in values if isinstance(values, list) else [values]:
            words += f"--{name}", value
    began = os.times()
    line = [sys.executable, "-m", "ragirl_ray.cli", *map(str, words)]
    subprocess.run(line, check=True, capture_output=True)
    return f"{sum(os.times()[2:4]) - sum(began[2:4]):.1f}"


def python(function, *arguments, **options) -> str:
    began = time.process_time()
    function(*arguments, **options)
    return f"{time.process_time() - began:.1f}"


def timed(title: str, size: int) -> tuple[str, str]:
    (log_of, sizes, options), out = FEATURES[title], tempfile.mkdtemp(dir=".")
    if log_of is None:
        return python(infer, size, **options), command("infer", episodes=size, out=out, **options)
    pyarrow.csv.write_csv(pa.table(log_of(np.random.default_rng(0), size)), "log.csv")
    if "predict" not in title:
        return python(infer, "log.csv", **options), command("infer", "log.csv", out=out, **options)
    infer(log_of(np.random.default_rng(1), sizes[0]), out=out, **options)
    return python(load(out).predict, "log.csv"), command(
        "predict", out, "log.csv", out=f"{out}.csv"
    )


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1].absolute())
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("task.yaml").write_text(TASK)
        infer(lotteries(np.random.default_rng(2), 50), risk="entropic", **LOTTERY)  # the imports
        tables.heading("Feature", "Rows or episodes", "Python", "Command")
        for title in (title for title in FEATURES if " ".join(sys.argv[1:]) in title):
            for size in FEATURES[title][1]:
                tables.row(title, f"{size:,}", *timed(title, size))
