"""A natural-gradient step on the whole network, by conjugate gradients."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ragirl_ray.policies import Policy

DAMPING = 3e-3


@dataclass(frozen=True)
class Stride:
    kl: float  # of one step, per decision
    rows: int  # that the Fisher matrix is taken from
    iterations: int  # of conjugate gradients; more than a few would fit the noise of few rows


CAREFUL, ROUGH = Stride(0.01, 2_500, 10), Stride(0.03, 500, 3)


def natural_step(
    policy: Policy,
    observations: np.ndarray,
    mass: np.ndarray,
    slips: float,
    gradient: list[np.ndarray],
    stride: Stride,
) -> list[np.ndarray]:
    """Each layer's step along its gradient, that moves the policy a stride on rows of this mass."""
    if not (size := np.linalg.norm(whole := flat(gradient))):
        return gradient
    tangent = policy.tangent(observations)
    curvature = np.zeros((len(policy.head), len(policy.head), len(mass)), np.float32)
    for i, j, weights in policy.information(policy.head @ tangent.inputs[-1], slips):
        curvature[i, j] = curvature[j, i] = weights.astype(np.float32) * mass
    edges = np.cumsum([layer.size for layer in gradient[:-1]])

    def layered(vector: np.ndarray) -> list[np.ndarray]:
        parts = zip(np.split(vector, edges), gradient, strict=True)
        return [part.reshape(layer.shape) for part, layer in parts]

    def fisher_times(vector: np.ndarray) -> np.ndarray:
        bent = np.einsum("ijr,jr->ir", curvature, tangent.push(layered(vector)))
        return flat(tangent.pull(bent)) + DAMPING * vector

    unit = whole / size
    fisher = LinearOperator((len(unit), len(unit)), fisher_times, dtype=unit.dtype)
    direction, _ = cg(fisher, unit, maxiter=stride.iterations)
    return layered(direction * float(np.sqrt(2 * stride.kl / (direction @ unit))))


def flat(layers: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([layer.ravel() for layer in layers])
