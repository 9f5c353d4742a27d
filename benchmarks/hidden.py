"""Coverage where the state is not Markov: it hides a market's drift, or what the trader is owed.

    python -m benchmarks.hidden [--replications 100] [--episodes 1000] [--steps 20]

The trader is in or out at each step, given a forecast and the volatility. It is an exact
mean-variance optimiser, and knows that the market drifts but not which way. Its policy is known.
A fee or a part of each move may be booked eight steps late, which leaves the return as it was.
"""

import argparse
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import entr, expit
from threadpoolctl import threadpool_limits

from benchmarks import tables
from ragirl_ray.episodes import Episodes
from ragirl_ray.inference.estimation import estimate
from ragirl_ray.inference.evidence import Evidence, Sample
from ragirl_ray.inference.evidence.sources import Network
from ragirl_ray.model import Problem
from ragirl_ray.policies import Policy
from ragirl_ray.risk import measure

AVERSION, TEMPERATURE = 0.2, 0.1
PROBLEM = Problem(("profit",), 1.0, {"weight:profit": 1.0})
LAG = 8
HIDDEN = {"drift": (0, 0.05, 0.1, 0.2, 1), "fee": (0.03, 0.06, 0.1, 0.3), "late": (0.1, 0.2, 0.4)}


def _outlook(signals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What the trader sees [row, 5], and the mean and the deviation of the next move."""
    x, y = signals
    return np.column_stack([x, y, x * y, x**2, y**2]), 0.2 + 0.25 * x, np.exp(0.3 * y)


@dataclass(frozen=True)
class Market:
    drift: float = 0.0  # roughly the share that it adds to the variance of the trader's return
    fee: float = 0.0  # that is booked late
    late: float = 0.0  # the share of a move's variance that is booked late
    steps: int = 20

    @property
    def lasting(self) -> float:
        """The drift's variance between episodes."""
        return 2 * self.drift / (self.steps - 1)

    def objective(self, head: np.ndarray) -> float:
        """For each step, in closed form but for a quadrature over the signals."""
        nodes, masses = np.polynomial.hermite_e.hermegauss(21)
        masses = np.outer(masses, masses).ravel() / masses.sum() ** 2
        seen, means, deviations = _outlook(np.reshape(np.meshgrid(nodes, nodes), (2, -1)))
        held = expit(seen @ head[:-1] + head[-1])
        mean, square = (
            masses * held @ means,
            masses * held @ (means**2 + deviations**2 + self.lasting),
        )
        variance = square - mean**2 + (self.steps - 1) * self.lasting * (masses @ held) ** 2
        return mean - AVERSION * variance + TEMPERATURE * masses @ (entr(held) + entr(1 - held))

    @cached_property
    def trader(self) -> Policy:
        return Policy((), minimize(lambda x: -self.objective(x), np.zeros(6), tol=1e-10).x[None])

    def evidence(self, count: int, rng: np.random.Generator) -> Evidence:
        seen, means, deviations = _outlook(rng.normal(size=(2, count * self.steps)))
        held = rng.binomial(1, self.trader.probabilities(seen)[:, 1])
        drifts = rng.normal(0, np.sqrt(self.lasting), count).repeat(self.steps)
        now = held * rng.normal(means + drifts + self.fee, deviations * np.sqrt(1 - self.late))
        owed = held * rng.normal(-self.fee, deviations * np.sqrt(self.late))
        rows = np.arange(len(held))
        profit = now + np.bincount(
            np.minimum(rows + LAG, rows - rows % self.steps + self.steps - 1), owed
        )
        lengths, cut_off = np.full(count, self.steps), np.zeros(count, bool)
        log = Episodes(seen, held, profit[:, None], ("profit",), lengths, cut_off, np.arange(count))
        return Evidence(Sample.of(log), PROBLEM, Network(self.trader, None))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=100)
    parser.add_argument("--episodes", type=int, default=1_000)
    parser.add_argument("--steps", type=int, default=20)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    tables.heading("Hidden", "Size", "Covered", "`ok`", "Median error", "Median half-width")
    for kind, size in ((kind, size) for kind, sizes in HIDDEN.items() for size in sizes):
        market, rows = Market(**{kind: size}, steps=options.steps), []
        for _ in range(options.replications):
            evidence = market.evidence(options.episodes, rng)
            row = estimate(evidence, [measure("mean-variance")], ["gmm"]).result.fits[0]["aversion"]
            error = np.inf if row.estimate is None else abs(row.estimate - AVERSION)
            held, ok = row.low <= AVERSION <= row.high, row.verdict == "ok"
            rows.append((held, ok, error / AVERSION, (row.high - row.low) / 2 / AVERSION))
        shares = *np.mean(rows, 0)[:2], *np.median(rows, 0)[2:]
        tables.row(kind, size, *(f"{each:.1%}" for each in shares))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
