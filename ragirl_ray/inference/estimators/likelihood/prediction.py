"""What a chooser is predicted to do, and how that changes with its parameters."""

from typing import NamedTuple

import numpy as np

from ragirl_ray.stats.criterion import Slopes


class Prediction(NamedTuple):
    """The leading axes are [point]; or [point, axis], for slopes. Known odds have no pairs."""

    logs: np.ndarray  # [..., cell, action]: log-probabilities
    offsets: np.ndarray  # [..., pair]: of each state and action, in standard errors
    errors: np.ndarray  # [..., pair]: those standard errors

    def heights(self, counts: np.ndarray) -> np.ndarray:
        """[point]: the log-likelihood of counts [cell, action] and the offsets; -inf for NaN."""
        heights = self.logs.reshape(len(self.logs), -1) @ counts.ravel()
        return np.where(np.isnan(heights), -np.inf, heights - (self.offsets**2).sum(1) / 2)


class Scores(NamedTuple):
    points: np.ndarray
    found: Prediction
    slopes: Prediction
    solutions: np.ndarray

    def of(self, counts: np.ndarray) -> Slopes:
        """The log-likelihood of counts [cell, action], with Fisher's information."""
        points, found, slopes, solutions = self
        expected = np.exp(found.logs) * counts.sum(1, keepdims=True)
        expected = expected.reshape(len(expected), 1, -1)
        scores = slopes.logs.reshape(*slopes.logs.shape[:2], counts.size)
        # Scores have a mean of 0, and residuals cancel the error that a difference adds to it.
        gradients = scores @ (counts.ravel() - expected).mT
        gradients = (gradients - slopes.offsets @ found.offsets[..., None])[..., 0]
        informations = (scores * expected) @ scores.mT + slopes.offsets @ slopes.offsets.mT
        return Slopes.of(points, found.heights(counts), gradients, informations, solutions)
