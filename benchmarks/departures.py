"""What small departures from the model do to a default fit, and what the robust range catches.

    python -m benchmarks.departures CHOOSERS [--seeds N] [--first N] [--only PATTERN] [--free none]

CHOOSERS is a folder of generators with known truths: lottery, flips, sequences, people, books
and desk. Each log is read as `ragirl infer` reads it, with the true preference named.
Width and time are compared with `--free none`: on every seed of a clean log, and else on the first
tenth. The width is the mean ratio where both are finite, with a count of those that departures
alone left open. Of candidates, the true one must be freed alone.
"""

import argparse
import re
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks import tables
from ragirl_ray.inference import analyse
from ragirl_ray.report.findings import main_fit, settled, side
from ragirl_ray.report.names import neutral

Case = Callable[[int], tuple[Any, dict[str, Any]]]  # from a seed to a log and its options
FLIPS = {"options": {1: [{"chance": 0.5, "pays": "gain"}, {"pays": "-loss"}], 0: [{"pays": 0}]}}
LINEAR = {"task": FLIPS, "action": "take", "risk": "prospect(noise=utility)"}
LINEAR |= {"fix": {"curvature": 1}}
CANDIDATES = ["fee", "size", "flat", "full", "exposure", "edge", "odd", "noise", "loss"]


def lottery(count: int = 200, **truth: Any) -> Case:
    def drawn(seed: int) -> tuple[Any, dict[str, Any]]:
        source = import_module("lottery")
        options = {"task": source.TASK, "action": "take", "risk": "crra"}
        return source.lottery(seed, count, **truth), options

    return drawn


def misjudged(worth: Callable[..., np.ndarray]) -> Case:
    """A chooser with no aversion of its own, to whom the lottery is `worth` this much more."""

    def drawn(seed: int) -> tuple[Any, dict[str, Any]]:
        (log, options), rng = lottery(2000)(seed), np.random.default_rng([seed, 1])
        lead = worth(rng, *(log[name] for name in ("p", "hi", "lo", "sure")))
        return log | {"take": (rng.logistic(0, 3, len(lead)) < lead) * 1}, options

    return drawn


def moody(rng, p, hi, lo, sure):
    power = 1 - rng.normal(0, 0.3, len(p))
    return (p * hi**power + (1 - p) * lo**power) ** (1 / power) - sure


def careless(rng, p, hi, lo, sure):
    return lo + np.where(rng.random(len(p)) < 0.2, 0.5, p) * (hi - lo) - sure


def rounding(_, p, hi, lo, sure):
    return lo + p * (hi - lo) - sure // 10 * 10


def flips(count: int = 256, **truth: Any) -> Case:
    return lambda seed: (import_module("flips").flips(seed, count, **truth), LINEAR)


def sequence(task: str, name: str, episodes: int, risk: str = "entropic") -> Case:
    def drawn(seed: int) -> tuple[Any, dict[str, Any]]:
        source = import_module("sequences")
        log, options, _ = source.case(getattr(source, task), name, episodes, seed)
        columns = {"episode": "ep", "step": "t", "observe": "s", "action": "act"}
        return log, options | columns | {"risk": risk}

    return drawn


def people(kind: str, effect: str | None = None, **truth: Any) -> Case:
    def drawn(seed: int) -> tuple[Any, dict[str, Any]]:
        options = LINEAR if kind == "people" else lottery()(0)[1]
        more = {"person": "id", "effect": effect and f"{effect} ~ group"}
        return getattr(import_module("people"), kind)(seed, **truth), options | more

    return drawn


def book(kind: str) -> Case:
    options = {"action": "w", "exogenous": "ret", "feature": "pnl=w*ret", "risk": "mean-variance"}
    options |= {"observe": ["signal", "vol"]}
    return lambda seed: (import_module("books").book(seed, kind), options)


def desk(seed: int) -> tuple[Any, dict[str, Any]]:
    source = import_module("desk")
    log = source.log(source.agent(0.5, source.soft(0.03)), 30_000, seed)
    return log, source.OPTIONS | {
        "feature": "pnl",
        "candidate": CANDIDATES,
        "fix": {"weight:pnl": 1},
    }


A, L, SCOPED = "aversion", "loss-aversion", "entropic(scope=decision)"
CASES: dict[str, tuple[Case, str, float]] = {
    "Clean: 200 lotteries": (lottery(), A, 0.5),
    "Clean: 2,000 lotteries": (lottery(2000), A, 0.5),
    "Clean: 256 coin flips": (flips(), L, 2),
    "Clean: 2,000 coin flips": (flips(2000), L, 2),
    "Clean: forest, 500 episodes": (sequence("forest", "clean", 500), A, 0.3),
    "Clean: a book": (book("clean"), A, 2),
    "Clean: an effect within people": (
        people("people", L, within=True),
        f"effect:{L}:group[T.b]",
        0,
    ),
    "Bias: 2,000 lotteries": (lottery(2000, r=0, bias=-1), A, 0),
    "Bias: 256 coin flips": (flips(lam=1, bias=-1), L, 1),
    "Bias: 2,000 coin flips": (flips(2000, lam=1, bias=-1), L, 1),
    "Bias: half as large, 2,000 coin flips": (flips(2000, lam=1, bias=-0.5), L, 1),
    "Stakes: 2,000 lotteries": (lottery(2000, r=0, stakes=1), A, 0),
    "Weighting: 2,000 lotteries": (lottery(2000, r=0, prelec=0.65), A, 0),
    "Lapses: 2,000 lotteries": (lottery(2000, lapse=0.1), A, 0.5),
    "Lapses: inventory, 2,000 episodes": (sequence("inventory", "lapse", 2000), A, 0.3),
    "Discount: forest, 2,000 episodes": (sequence("forest", "g85", 2000), A, 0),
    "Omitted cost: inventory, 2,000 episodes": (sequence("inventory", "nocost", 2000), A, 0),
    "Lapses: scope named": (sequence("inventory", "lapse", 2000, SCOPED), A, 0.3),
    "Omitted cost: scope named": (sequence("inventory", "nocost", 2000, SCOPED), A, 0),
    "People: noisier within": (
        people("gamblers", A, within=True, hot=0.7),
        f"effect:{A}:group[T.b]",
        0,
    ),
    "People: a bias within": (
        people("people", L, within=True, bias=(0, -0.7)),
        f"effect:{L}:group[T.b]",
        0,
    ),
    "People: lapses": (people("gamblers", lapse=(0.1, 0.1)), A, 0.5),
    "People: skewed": (people("gamblers", N=100, skew=True), A, 0.3),
    "Book: impact": (book("impact"), A, 2),
    "Book: lasting noise": (book("lastingnoise"), A, 2),
    "Book: a volatility limit": (book("varlimit"), A, 2),
    "Book: a moving cap": (book("movingcap"), A, 2),
    "Book: a missing fee": (book("fee"), A, 2),
    "Unforeseen: repeats its last choice": (lottery(2000, r=0, stick=1), A, 0),
    "Unforeseen: aversion drifts": (lottery(2000, r=0, drift=0.8), A, 0),
    "Unforeseen: noise falls with practice": (lottery(2000, r=0, cool=2), A, 0),
    "Unforeseen: aversion varies at random": (misjudged(moody), A, 0),
    "Unforeseen: takes a fifth of the odds for even": (misjudged(careless), A, 0),
    "Unforeseen: reads only the sure amount's tens": (misjudged(rounding), A, 0),
    "Candidates: the desk's fee": (desk, "weight:fee", 0.02),
}
HEADS = ["Fits", "Freed", "Holds", "Robust holds", "`ok`", "False claim", "Width", "Time", "CPU s"]


def replicate(name: str, seed: int, free: str) -> list[float]:
    case, parameter, truth = CASES[name]
    log, options = case(seed)
    start = time.process_time()
    fit = main_fit(analyse(log, free=free, **options)[0])
    row, seconds = fit[parameter], time.process_time() - start
    claim = settled(row) and side(row) not in (0, np.sign(truth - neutral(parameter)))
    names = [each.parameter for each in fit.departures if each.freed]
    freed = names == [parameter] if name.startswith("Candidates") else bool(names)
    reach = (row.low, row.high) if row.fixed else (row.robust_low, row.robust_high)
    holds = row.low <= truth <= row.high, reach[0] <= truth <= reach[1]
    return [freed, *holds, row.verdict == "ok", claim, row.high - row.low, seconds]


def measured(name: str, seeds: range, free: str) -> list[str]:
    found, compared, clean = [], [], name.startswith("Clean")
    for seed in seeds:
        found.append(replicate(name, seed, free))
        if clean or 10 * len(compared) < len(seeds):
            compared.append([found[-1][5:], replicate(name, seed, "none")[5:]])
    (widths, plain_widths), times = np.transpose(compared, (2, 1, 0))
    finite, means = np.isfinite(widths + plain_widths), np.mean(found, 0)
    opened = np.sum(~finite & np.isfinite(plain_widths))
    width = f"{np.mean(widths[finite] / plain_widths[finite]):.2f}, {opened} open" if clean else ""
    slower = times[0].sum() / times[1].sum()
    return [*(f"{share:.1%}" for share in means[:5]), width, f"{slower:.1f}", f"{means[6]:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("choosers")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--only", default="")
    parser.add_argument("--free", default="auto")
    asked = parser.parse_args()
    sys.path.append(asked.choosers)
    replicate("Clean: an effect within people", 0, "none")  # so that no row pays for the imports
    tables.heading("Log", *HEADS)
    seeds = range(asked.first, asked.first + asked.seeds)
    for name in (name for name in CASES if re.search(asked.only, name)):
        tables.row(name, len(seeds), *measured(name, seeds, asked.free))


if __name__ == "__main__":
    main()
