"""Converging the last layer: natural steps, averaged iterates, and the test of when to stop."""

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import null_space

LARGEST_KL = 0.005  # of one step, per decision
LARGEST_SHIFT = 2.0  # of an output, beyond half its size: KL alone lets a certain policy leap
DAMPING = 1e-6  # as a share of the first Fisher matrix's trace
# Successive gradients point against each other when the step overshoots. Holding their cosine
# here keeps the step a tenth of Newton's, where the iterates' jitter does not bias their mean.
TARGET_COSINE = -0.05


@dataclass
class Polish:
    """Vectors are flat heads. Gradients and the Fisher matrix are means per decision."""

    most_directions: int
    hold_sharpness: bool = False  # leaves out the direction that only makes choices more certain
    span: np.ndarray | None = None  # [head entry, direction]: the first Fisher matrix's largest
    fisher: np.ndarray | None = None  # within the span, like the gradients
    damping: float = 0.0
    rate: float | None = None
    previous: np.ndarray | None = None  # the last natural direction
    heads: list[np.ndarray] = field(default_factory=list)
    gradients: list[np.ndarray] = field(default_factory=list)

    def observe(self, head: np.ndarray, gradient: np.ndarray, fisher: np.ndarray) -> None:
        if self.span is None:
            leading = np.linalg.eigh(fisher).eigenvectors[:, ::-1][:, : self.most_directions]
            sharpening = (head @ fisher @ leading)[None]
            self.span = leading @ null_space(sharpening) if self.hold_sharpness else leading.copy()
            self.damping = DAMPING * np.trace(fisher) + 1e-12
        gradient, fisher = gradient @ self.span, self.span.T @ fisher @ self.span
        damped = fisher + self.damping * np.eye(len(fisher))
        self.fisher = damped if self.fisher is None else 0.8 * self.fisher + 0.2 * damped
        self.heads.append(head)
        self.gradients.append(gradient)

    def step(self, basis: np.ndarray, fastest: float) -> np.ndarray:
        """The move that the latest gradient calls for, given the head's inputs [unit, row]."""
        assert self.fisher is not None and self.span is not None
        direction = np.linalg.solve(self.fisher, self.gradients[-1])
        longest = self._longest(direction, basis)
        # A gradient changes only later step sizes, or the mean gradient would settle off zero.
        rate = self.rate = min(self.rate or longest / 2, fastest)
        if self.previous is not None:
            lengths = self._length(self.previous) * self._length(direction)
            cosine = self.previous @ self.gradients[-1] / lengths
            self.rate *= np.exp(0.3 * (cosine - TARGET_COSINE)) if rate < longest else 0.9
        self.previous = direction
        return min(rate, longest) * self.span @ direction

    def _length(self, move: np.ndarray) -> float:
        return np.sqrt(move @ self.fisher @ move) + 1e-30

    def _longest(self, move: np.ndarray, basis: np.ndarray) -> float:
        """The largest multiple of a move that one step may take."""
        heads = np.stack([self.span @ move, self.heads[-1]]).reshape(2, -1, len(basis))
        shifts, outputs = np.abs(heads.astype(basis.dtype) @ basis)
        by_shift = 1 / (float((shifts / (LARGEST_SHIFT + outputs / 2)).max()) + 1e-30)
        return min(np.sqrt(2 * LARGEST_KL) / self._length(move), by_shift)

    def gradient_to_noise(self, floor: float) -> float:
        """The mean gradient around `average()`, over its standard error or else `floor`."""
        assert self.fisher is not None
        recent = np.array(self.gradients[len(self.gradients) // 3 :])
        whitened = np.linalg.solve(np.linalg.cholesky(self.fisher), recent.T)
        # Differences measure the noise without counting a steady drift as part of it.
        noise = (np.diff(whitened) ** 2).sum() / (2 * max(len(recent) - 1, 1) * len(recent))
        return float(np.linalg.norm(whitened.mean(1)) / np.sqrt(noise + floor**2 + 1e-60))

    def average(self) -> np.ndarray:
        """The mean of the last two thirds of the iterates."""
        return np.mean(self.heads[len(self.heads) // 3 :], axis=0)
