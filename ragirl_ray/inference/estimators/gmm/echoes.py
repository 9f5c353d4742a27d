"""Whether a decision tells on rewards that come too late for a trace to reach.

A fee that is billed some steps later does, unless the state shows what is owed. Hausman's test
meets that under the noise of all later steps. Lag by lag, it has only one step's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ragirl_ray.stats.levels import CLEAR


@dataclass(frozen=True, eq=False)
class Echoes:
    scores: Sequence[np.ndarray]  # each batch's [direction, step, episode]
    errors: Callable[[], Sequence[np.ndarray]]  # its multipliers at trace 0 [column, step, episode]
    trace: float

    def missed(self, direction: np.ndarray, columns: np.ndarray) -> bool:
        """Whether some lag clearly adds to this mixture of the gradients, and the trace leaves out
        over a standard error of that.
        """
        totals = np.zeros((2, max(each.shape[1] for each in self.scores)))
        for scores, errors in zip(self.scores, self.errors(), strict=True):
            pair = np.array([np.tensordot(direction, scores, 1), np.tensordot(columns, errors, 1)])
            totals[:, : scores.shape[1]] += _by_lag(pair), _by_lag(pair**2)
        sums, squares = totals[:, 1:]
        sizes = abs(sums) / np.sqrt(abs(squares) + 1e-9 * totals[1, 0] + 1e-200)
        reached = self.trace ** np.arange(len(sizes)) * bool(self.trace)
        clear = sizes > -ndtri(CLEAR / 2 / len(sizes))
        return bool((clear & ((1 - reached) * sizes > 1)).any())


def _by_lag(pair: np.ndarray) -> np.ndarray:
    """[lag]: the summed products of one series [step, episode] with later steps of the other."""
    steps = pair.shape[1]
    earlier, later = np.fft.rfft(pair, 2 * steps, 1)
    return np.fft.irfft((earlier.conj() * later).sum(1))[:steps]
