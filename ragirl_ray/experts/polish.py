"""Converging the last layer: natural steps, averaged iterates, and the test of when to stop."""

from dataclasses import dataclass, field

import numpy as np

LARGEST_KL = 0.005  # of one step, per decision
DAMPING = 1e-6  # of the Fisher matrix, as a share of its trace
# Successive gradients point against each other when the step overshoots. Holding their cosine
# here keeps the step a tenth of Newton's, where the iterates' jitter does not bias their mean.
TARGET_COSINE = -0.05


@dataclass
class Polish:
    """Vectors are flat heads. Gradients and the Fisher matrix are means per decision."""

    fisher: np.ndarray | None = None
    rate: float | None = None
    previous: np.ndarray | None = None  # the last natural direction
    heads: list[np.ndarray] = field(default_factory=list)
    gradients: list[np.ndarray] = field(default_factory=list)

    def observe(self, head: np.ndarray, gradient: np.ndarray, fisher: np.ndarray) -> None:
        damped = fisher + (DAMPING * np.trace(fisher) + 1e-12) * np.eye(len(fisher))
        self.fisher = damped if self.fisher is None else 0.8 * self.fisher + 0.2 * damped
        self.heads.append(head)
        self.gradients.append(gradient)

    def step(self) -> np.ndarray:
        """The move that the latest gradient calls for."""
        assert self.fisher is not None
        gradient = self.gradients[-1]
        direction = np.linalg.solve(self.fisher, gradient)
        size = np.sqrt(direction @ gradient) + 1e-30
        longest = np.sqrt(2 * LARGEST_KL) / size
        if self.rate is None or self.previous is None:
            self.rate = longest / 2
        else:
            earlier = np.sqrt(self.previous @ self.fisher @ self.previous) + 1e-30
            cosine = self.previous @ gradient / (size * earlier)
            self.rate = min(self.rate * np.exp(0.3 * (cosine - TARGET_COSINE)), 2 * longest)
        self.previous = direction
        return min(self.rate, longest) * direction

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
