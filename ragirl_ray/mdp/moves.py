"""A policy, and some directions in which its logits can move."""

from functools import cached_property

import numpy as np

from ragirl_ray.mdp.chain import laid


class Moves:
    """`log_policy` is [step, state, action, 1], and `shifts` [step, state, action, direction]."""

    def __init__(self, log_policy: np.ndarray, shifts: np.ndarray) -> None:
        self.log_policy, self.shifts = laid(log_policy, 1), laid(shifts, 1)
        self.count = shifts.shape[-1]

    @cached_property
    def scores(self) -> np.ndarray:
        """[step, state, action, direction]: the log-policy's slopes."""
        means = np.einsum("tsa,tsad->tsd", np.exp(self.log_policy[..., 0]), self.shifts)
        return laid(self.shifts - means[:, :, None], 1)

    def along(self, slopes: np.ndarray) -> np.ndarray:
        """[direction, batch]: from slopes in the logits [step, state, action, batch]."""
        (clocks, patterns), batch = self._factors, slopes.shape[-1]
        slopes = _by_step(slopes) if clocks is None else clocks @ _by_step(slopes)
        return patterns.T @ slopes.reshape(len(patterns), batch)

    @cached_property
    def _factors(self) -> tuple[np.ndarray | None, np.ndarray]:
        """The shifts as [clock, step] times [clock and logit, direction], if few clocks will do.

        A policy mostly depends on the step through a few functions of it, or not at all.
        """
        shifts, logits = _by_step(self.shifts), self.log_policy[0].size
        sizes, clocks = np.linalg.eigh(shifts @ shifts.T)
        clocks = clocks.T[sizes > 1e-13 * sizes[-1]]
        if 0 < 2 * len(clocks) < len(shifts):
            patterns = clocks @ shifts
            if np.abs(clocks.T @ patterns - shifts).max() < 1e-10 * np.abs(patterns).max():
                return clocks, patterns.reshape(len(clocks) * logits, self.count)
        return None, shifts.reshape(len(shifts) * logits, self.count)


def _by_step(values: np.ndarray) -> np.ndarray:
    """[step, state, action, batch] to [step, entry], with no copy of what is `laid`."""
    return values.swapaxes(1, 2).reshape(len(values), values[0].size)
