"""A book's departures from the model, each as a feature whose weight is 0 unless it is freed."""

from collections.abc import Callable

import numpy as np

# From the positions, and the part of them that the observed signals leave unexplained, to a
# feature [decision, action] and its slope in the position.
Cost = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

COSTS: dict[str, Cost] = {
    "holding": lambda held, _: (-(held**2), -2 * held),
    # A limit that moves from day to day acts as a cost that only large positions feel.
    "limit": lambda held, _: (-(held**4), -4 * held**3),
    # Noise that lasts is in the earlier actions too. This weight takes up the moment of those.
    "lasting-noise": lambda _, unexplained: (unexplained**2 / 2, unexplained),
}
