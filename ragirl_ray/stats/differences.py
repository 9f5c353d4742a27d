"""Slopes by forward differences, for functions that take a whole batch of points at once."""

import numpy as np


def stencil(points: np.ndarray, steps: np.ndarray | float) -> np.ndarray:
    """[..., 1 + axis, axis]: each point [..., axis], and then it moved along each axis in turn."""
    size = points.shape[-1]
    moves = np.broadcast_to(steps, points.shape)[..., None, :]
    return points[..., None, :] + np.eye(size + 1, size, -1) * moves


def differences(values: np.ndarray, steps: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """From values [point, 1 + axis, ...] on a `stencil`: those at the points, and their slopes."""
    return values[:, 0], ((values[:, 1:] - values[:, :1]).T / np.transpose(steps)).T
