"""How far counted odds may be from the true ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ragirl_ray.inference.evidence.odds.counts import Model

FEWEST_BLOCKS = 30  # whose errors show how the odds of different actions err together


@dataclass(frozen=True, eq=False)
class Uncertainty:
    chances: np.ndarray  # [state, action, outcome]: as counted
    tries: np.ndarray  # [state, action]: as many independent ones as would tell as much
    draws: np.ndarray  # [state, action, outcome, draw]: their outer products sum to the covariance
    freedom: float  # the degrees of freedom of that covariance

    @classmethod
    def of(cls, model: Model, most: int) -> Self:
        """Where more than `most` chances are unsure, that many random draws stand for them."""
        assert model.tries is not None and model.errors is not None
        chances, blocks = model.mdp.probabilities, len(model.errors)
        tries = np.broadcast_to(model.tries[..., None], chances.shape)
        unsure = (chances > 0) & (chances < 1) & (tries > 0)
        errors = model.errors[:, unsure.ravel()] * np.sqrt(blocks / max(blocks - 1, 1))
        deviations = np.sqrt(chances[unsure] / tries[unsure])
        # Clusters that share their outcomes, as traders share a market, repeat each other's tries.
        repeats = max(((errors / deviations) ** 2).sum() / max((1 - chances[unsure]).sum(), 1), 1)
        clustered, sketched = blocks >= FEWEST_BLOCKS, unsure.sum() > most
        rows = errors if clustered else np.diag(deviations * np.sqrt(repeats))
        if sketched:
            signs = np.random.default_rng(0).choice([-1, 1], (most, len(rows)))
            rows = signs @ rows / np.sqrt(most)
        elif unsure.any():
            rows = np.linalg.qr(rows, mode="r")
        draws = np.zeros((*chances.shape, len(rows) * unsure.any()))
        draws[unsure] = rows.T[:, : draws.shape[-1]]
        draws -= chances[..., None] * draws.sum(2, keepdims=True)
        noise = sketched / most + clustered / max(blocks - 1, 1)
        return cls(chances, model.tries / repeats, draws, 1 / noise if noise else np.inf)
