"""Utility-based shortfall: the m at which E v(x - m) = 0 (Ratliff and Mazumdar 2020)."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from ragirl_ray.risk.gamble import Gamble, Number
from ragirl_ray.risk.interface import Parameter, Preference, Values
from ragirl_ray.risk.prospect import CURVATURE, LOSS_AVERSION, power

FAR = 60.0  # in log-odds along a gap: further out, m is at the gap's end to every digit


class Shortfall(Preference):
    """v(x) is x^curvature for gains, and -loss-aversion (-x)^curvature for losses."""

    name = "shortfall"

    split: bool = False  # losses have a curvature of their own

    def parameters(self, disturbances: tuple[str, ...] = ()) -> tuple[Parameter, ...]:
        own = (replace(CURVATURE, name="loss-curvature"),) if self.split else ()
        return LOSS_AVERSION, CURVATURE, *own

    def certainty_equivalent(self, gamble: Gamble, values: Values) -> np.ndarray:
        """v is steep at 0, so this finds the two payoffs that m lies between, and solves for the
        log-odds of its place there. In those the balance of gains and losses is nearly straight.
        """
        payoffs, curvature = gamble.payoffs, values["curvature"]
        shape = values["loss-aversion"], curvature, values.get("loss-curvature", curvature)
        low, high = _gap(gamble, *shape)
        width, above = high - low, payoffs > low
        beyond = np.where(above, payoffs - high, low - payoffs)
        exponent = np.where(above, shape[1], shape[2])
        mass = gamble.chances * np.where(above, 1, shape[0])
        settled = ~(width > 0)

        def newton(odds: np.ndarray) -> np.ndarray:
            """The step that would make log(gains / losses) zero."""
            share, left = _share(odds), _share(-odds)
            distance = beyond + width * np.where(above, left, share)
            terms = mass * power(distance, exponent)
            slopes, gain = terms * exponent / distance, (terms * above).sum(0)
            loss = (terms * ~above).sum(0)
            slope = (slopes / np.where(above, gain, loss)).sum(0) * width * share * left
            return np.where(settled, 0, np.log(gain / loss) / slope)

        odds = np.zeros(width.shape)
        least, most = odds - FAR, odds + FAR
        with np.errstate(all="ignore"):
            for _ in range(100):
                step = newton(odds)
                least, most = np.where(step > 0, odds, least), np.where(step < 0, odds, most)
                moved = odds + step
                moved = np.where((least <= moved) & (moved <= most), moved, (least + most) / 2)
                change, odds = np.abs(expit(moved) - expit(odds)), moved
                if not (change > 1e-14).any() or not (np.abs(step) > 1e-8).any():
                    break
        return low + width * _share(odds)


def _share(odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-odds))


def _gap(
    gamble: Gamble, aversion: Number, curvature: Number, loss_curvature: Number
) -> tuple[np.ndarray, np.ndarray]:
    """The best payoff that m reaches, and the worst that it does not pass, by bisection."""
    payoffs = gamble.payoffs
    if len(payoffs) <= 2:
        return payoffs.min(0), payoffs.max(0)
    numbers = payoffs[0], gamble.chances[0], aversion, curvature, loss_curvature
    shape = np.broadcast(*numbers).shape
    rising = np.broadcast_to(np.sort(payoffs, 0), (len(payoffs), *shape))

    def at(places: np.ndarray) -> np.ndarray:
        return np.take_along_axis(rising, places[None], 0)[0]

    low, high = np.zeros(shape, int), np.full(shape, len(payoffs) - 1)
    while (high - low > 1).any():
        middle = np.asarray((low + high) // 2)
        excess = payoffs - at(middle)
        sizes = power(np.abs(excess), np.where(excess > 0, curvature, loss_curvature))
        reached = gamble.mean(sizes * np.where(excess > 0, 1, -aversion)) >= 0
        low, high = np.where(reached, middle, low), np.where(reached, high, middle)
    return at(low), at(high)
