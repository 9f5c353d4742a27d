"""How far the error of counted odds, which everybody's fit shares, moves each person's choices."""

from typing import NamedTuple

import numpy as np

from ragirl_ray.inference.estimators.population.panel import Panel

NUDGE = 1e-2  # of the odds, in standard errors


class OddsError(NamedTuple):
    slopes: np.ndarray  # [direction, person, dimension]: of log-likelihoods; their variances add
    blur: float  # its share of the variance of the logits


def odds_error(panel: Panel, points: np.ndarray, errors: np.ndarray | None) -> OddsError:
    """At [person, dimension], for `errors` [state, action, outcome, direction] of the odds."""
    if errors is None or not errors.size:
        return OddsError(np.zeros((0, *points.shape)), 0.0)
    odds = panel.study.task.probabilities[..., None] + NUDGE * errors
    count, found, noise, signal = errors.shape[-1], [], 0.0, 1e-100
    for block, nudged in zip(panel.blocks(count), panel.blocks(count, odds), strict=True):
        own = points[block.people]
        logs, slopes = block.log_slopes(own)
        changes = (nudged.log_policy(own[:, None].repeat(count, 1)) - logs[..., None]) / NUDGE
        expected = block.expected(logs)
        found.append(-block.by_person((expected[..., None] * changes).mT @ slopes))
        noise += np.einsum("ca,cad->", expected, changes**2)
        signal += (expected * (logs - np.vecdot(np.exp(logs), logs)[:, None]) ** 2).sum()
    return OddsError(np.concatenate(found).swapaxes(0, 1), float(noise / (noise + signal)))
