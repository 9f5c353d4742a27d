"""How often --exogenous's 95% intervals hold the truth, on the books of benchmarks/traders.py.

    python -m benchmarks.books [--books 500] [--days 5000]

Each is one long series, read as `ragirl infer` reads it, with the reward's sign unknown. A fifth
as many books are drawn of each kind but the first.
"""

import argparse
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from benchmarks import tables, traders
from ragirl_ray.inference import analyse

ONE = {"action": "w", "exogenous": "ret", "feature": "pnl=w*ret"}
Drawn = tuple[traders.Log, dict[str, Any], dict[str, float]]  # a log, its options, and the truth


def clustered(rng: np.random.Generator, days: int, number: int) -> Drawn:
    """In turn exact and noisy, with the rule's signals observed and not."""
    log = traders.timer(rng, days, noise=0.5 * (number % 2))
    return log, ONE | {"observe": ["mu", "vol"] * (number // 2 % 2)}, {}


def long_only(rng: np.random.Generator, days: int, number: int) -> Drawn:
    names = {"action": "w", "exogenous": "ret", "observe": "mu"}
    options = {option: [f"{name}_{a}" for a in "abc"] for option, name in names.items()}
    profit = {"feature": "pnl=w_a*ret_a + w_b*ret_b + w_c*ret_c"}
    return traders.long_only(rng, days), options | profit, {}


def fees(rng: np.random.Generator, days: int, number: int) -> Drawn:
    """In turn on the trade's size and on its square."""
    if number % 2:
        log, fee = traders.smoother(rng, days, 1e-3), "fee=-(w - prev(w))^2"
    else:
        log, fee = traders.waiter(rng, days, _band(1e-3)), "fee=-abs(w - prev(w))"
    return log, ONE | {"feature": [ONE["feature"], fee], "observe": "mu"}, {"weight:fee": 1e-3}


_band = cache(traders.band)
KINDS: dict[str, Callable[[np.random.Generator, int, int], Drawn]] = {
    "Clustered volatility": clustered,
    "Three assets, long only": long_only,
    "Fees": fees,
}


def replicate(kind: int, number: int, days: int) -> dict[str, tuple[bool, bool, bool, float]]:
    """For each parameter: whether it is held, `ok` and a misfit, and its relative error."""
    log, options, truths = list(KINDS.values())[kind](
        np.random.default_rng([kind, number]), days, number
    )
    fit, found = analyse(log, risk="mean-variance", free="none", **options)[0].fits[0], {}
    for name, truth in ({"aversion": traders.AVERSION} | truths).items():
        row = fit[name]
        held = row.low <= truth <= row.high
        error = np.inf if row.estimate is None else row.estimate / truth - 1
        found[name] = held, row.verdict == "ok", fit.misfit, error
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--books", type=int, default=500)
    parser.add_argument("--days", type=int, default=5000)
    asked = parser.parse_args()
    names = (
        "Books",
        "Count",
        "Held",
        "`ok`",
        "Held if `ok`",
        "`misfit`",
        "Median bias",
        "Median error",
    )
    tables.heading(*names)
    for kind, name in enumerate(KINDS):
        count = asked.books // 5 if kind else asked.books
        found = [replicate(kind, number, asked.days) for number in range(count)]
        for parameter in found[0]:
            held, ok, misfit, error = np.array([each[parameter] for each in found]).T
            shares = held.mean(), ok.mean(), held @ ok / max(ok.sum(), 1), misfit.mean()
            shares += np.median(error), np.median(np.abs(error))
            tables.row(f"{name}: {parameter}", count, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    main()
