"""Steps on the whole network: one along the natural gradient, or many on a clipped surrogate."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ragirl_ray.experts.adam import Adam, flat, layered, minibatches
from ragirl_ray.policies import Policy

DAMPING = 3e-3
KL = 0.01  # of a natural step, per decision
PASSES, CLIP = 10, 0.2


def natural_step(
    policy: Policy,
    observations: np.ndarray,
    mass: np.ndarray,
    slips: float,
    gradient: list[np.ndarray],
    iterations: int = 10,
) -> list[np.ndarray]:
    """Each layer's step along its gradient, that moves the policy by `KL` on rows of this mass.

    More than a few `iterations` of conjugate gradients would fit the noise of few rows.
    """
    if not (size := np.linalg.norm(whole := flat(gradient))):
        return gradient
    tangent = policy.tangent(observations)
    curvature = np.zeros((len(policy.head), len(policy.head), len(mass)), np.float32)
    for i, j, weights in policy.information(policy.head @ tangent.inputs[-1], slips):
        curvature[i, j] = curvature[j, i] = weights.astype(np.float32) * mass

    def fisher_times(vector: np.ndarray) -> np.ndarray:
        bent = np.einsum("ijr,jr->ir", curvature, tangent.push(layered(vector, gradient)))
        return flat(tangent.pull(bent)) + DAMPING * vector

    unit = whole / size
    fisher = LinearOperator((len(unit), len(unit)), fisher_times, dtype=unit.dtype)
    direction, _ = cg(fisher, unit, maxiter=iterations)
    return layered(direction * float(np.sqrt(2 * KL / (direction @ unit))), gradient)


def clipped_steps(
    policy: Policy,
    observations: np.ndarray,
    actions: np.ndarray,
    advantages: np.ndarray,
    adam: Adam,
    rate: float,
    rng: np.random.Generator,
) -> None:
    """PPO's update (Schulman et al. 2017), in place, of the policy that took these actions.

    The advantages are of about unit size. Scaling each batch to that would play down rare losses.
    """
    advantages = (advantages - advantages.mean()).astype("f4")
    before, _ = policy.score(policy.outputs(observations), actions)
    for rows in minibatches(len(actions), PASSES, rng):
        tangent, own = policy.tangent(observations[rows]), advantages[rows]
        log_probs, slopes = policy.score(policy.head @ tangent.inputs[-1], actions[rows])
        ratios = np.exp(np.minimum(log_probs - before[rows], 5))
        slopes *= ratios * own * (np.sign(own) * (ratios - 1) < CLIP) / len(rows)
        adam.ascend([*policy.hidden, policy.head], tangent.pull(slopes), rate)
