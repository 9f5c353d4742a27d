"""What one expert's episodes are worth under several objectives, and who clearly beats whom."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ragirl_ray import risk
from ragirl_ray.episodes import Episodes
from ragirl_ray.experts.settings import Expert
from ragirl_ray.policies import Policy
from ragirl_ray.risk.objective import Objective

SCORED_STEPS = 500_000  # shards are read until they hold this many
FALSE_ALARM = 1e-3  # the chance that noise makes one of an expert's equals seem better


class Goal(NamedTuple):
    """An objective as plain values, which sort similar ones together."""

    weights: tuple[float, ...]
    gamma: float
    risk: str
    temperature: float
    aversion: float

    @classmethod
    def of(cls, expert: Expert) -> "Goal":
        weights = tuple(expert.env.example.weights.tolist())
        return cls(weights, expert.gamma, expert.risk, expert.temperature, expert.aversion)

    @property
    def objective(self) -> Objective:
        weights = np.array(self.weights)
        return Objective(
            risk.measure(self.risk), weights, self.aversion, self.temperature, self.gamma
        )


class Score(NamedTuple):
    value: float  # the risk measure, plus temperature times entropy
    error: float  # its standard error
    clusters: int  # the independent units behind it


def scores(
    shards: Iterable[Episodes], policy: Policy, objectives: Sequence[Objective]
) -> list[Score]:
    """A measure is stationary in its anchor, so an episode's utility is also its influence."""
    parts: list[tuple[np.ndarray, ...]] = []
    for shard in shards:
        log_probs = policy.score(policy.outputs(shard.observations), shard.actions)[0]
        parts.append((shard.features, log_probs, shard.steps, shard.clusters))
        if sum(len(part[0]) for part in parts) >= SCORED_STEPS:
            break
    features, log_probs, steps, labels = map(np.concatenate, zip(*parts, strict=True))
    starts, clusters = np.flatnonzero(steps == 0), np.unique(labels, return_inverse=True)[1]
    found = []
    for goal in objectives:
        discounts = (goal.gamma ** np.arange(steps.max() + 1.0))[steps]
        rewards, measure = features @ np.asarray(goal.weights, float), goal.measure
        if measure.per_step:
            anchor = measure.anchor(rewards, discounts, goal.aversion)
            each = measure.utility(rewards, anchor, goal.aversion) * discounts
            worth = np.add.reduceat(each, starts)
        else:
            returns = np.add.reduceat(rewards * discounts, starts)
            anchor = measure.anchor(returns, np.ones(len(starts)), goal.aversion)
            worth = measure.utility(returns, anchor, goal.aversion)
        worth = worth - goal.temperature * np.add.reduceat(log_probs * discounts, starts)
        sums = np.bincount(clusters, worth - worth.mean())
        variance = sums @ sums * len(sums) / max(len(sums) - 1, 1) / len(worth) ** 2
        found.append(Score(float(worth.mean()), float(np.sqrt(variance)), len(sums)))
    return found


def winners(own: Score, rivals: Mapping[str, Score]) -> list[str]:
    """The rivals that clearly beat `own`, the clearest gain first, by Bonferroni's t test.

    A rival's sample may have missed a rare loss, so its episodes count as no steadier than ours.
    """
    if not rivals:
        return []
    values, errors, clusters = np.transpose(list(rivals.values()))
    errors = np.maximum(errors, own.error * np.sqrt(own.clusters / clusters))
    freedom = np.minimum(clusters, own.clusters) - 1
    noise = -stdtrit(freedom, FALSE_ALARM / len(rivals)) * np.hypot(errors, own.error)
    rounding = 1e-5 * np.maximum(abs(values), abs(own.value))  # features have single precision
    margins = values - own.value - noise - rounding
    ranked = sorted((-gain, name) for gain, name in zip(margins, rivals, strict=True) if gain > 0)
    return [name for _, name in ranked]
