"""The worst mean over a polytope of chances: Singh et al.'s (2018) semi-parametric model."""

import numpy as np

from ragirl_ray.risk.gamble import Gamble, before, ranked
from ragirl_ray.risk.interface import Parameter, Preference, Values


class Envelope(Preference):
    """A named outcome's chance lies between two multiples of the stated one.

    The unnamed outcomes take the rest, in their stated proportions.
    """

    name = "envelope"

    def parameters(self, disturbances: tuple[str, ...] = ()) -> tuple[Parameter, ...]:
        return tuple(
            bound
            for name in disturbances
            for bound in (
                Parameter(f"lower:{name}", 1.0, (0.0, 1.0), typical=(0.4, 0.9)),
                Parameter(f"upper:{name}", 1.0, (1.0, np.inf), typical=(1.1, 1.8)),
            )
        )

    def certainty_equivalent(self, gamble: Gamble, values: Values) -> np.ndarray:
        chances, unnamed = gamble.chances, np.asarray(gamble.disturbances) < 0
        rest = (chances * unnamed).sum(0)
        rest = np.where(rest > 0, rest, 1)
        payoffs = np.where(unnamed, gamble.mean(gamble.payoffs * unnamed) / rest, gamble.payoffs)
        lower, upper = 0 * rest, 1 / rest
        for place, name in enumerate(gamble.disturbance_names):
            lower = np.where(gamble.disturbances == place, values[f"lower:{name}"], lower)
            upper = np.where(gamble.disturbances == place, values[f"upper:{name}"], upper)
        # What the lower bounds leave over goes to the worst outcomes first.
        worst_first, room = ranked(payoffs, (upper - lower) * chances)
        added = np.clip(1 - gamble.mean(lower) - before(room), 0, room)
        return gamble.mean(lower * payoffs) + (added * worst_first).sum(0)
