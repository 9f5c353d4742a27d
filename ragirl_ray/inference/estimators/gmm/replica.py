"""The thesis's own protocol, for comparison: every layer's gradient, and weights on a simplex."""

from collections.abc import Sequence

import numpy as np
import scipy

from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Fit
from ragirl_ray.inference.estimators.gmm.girl import fit_girl, point_fit
from ragirl_ray.inference.estimators.gmm.gradient import STEP
from ragirl_ray.inference.estimators.gmm.moments import Directions, Moments, Setting, feature_units
from ragirl_ray.inference.estimators.gmm.parameters import Parameters
from ragirl_ray.inference.estimators.gmm.sampled_moments import sampled_moments
from ragirl_ray.inference.estimators.gmm.sources import take
from ragirl_ray.inference.estimators.gmm.sums import Layer, Reducer
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.model import Agent
from ragirl_ray.risk import Measure
from ragirl_ray.risk.multipliers import Estimator
from ragirl_ray.stats.differences import differences, stencil


def fits(
    evidence: Evidence, measures: Sequence[Measure], simplex: bool, whole: Estimator | None
) -> list[Fit]:
    """`girl`, for a known policy. With `whole`, by that estimator on all of its parameters."""
    moments = _whole(evidence, measures, whole) if whole else take(evidence, measures)[0]
    fit = _on_simplex if simplex else fit_girl
    return [fit(each, Agent(evidence.problem, each.measure, "episode")) for each in moments]


class _EveryLayer(Reducer):
    def _blocks(self, features: int) -> int:
        return 1

    def _layers(self, batch: Episodes, head: Layer) -> list[Layer]:
        layers = self.policy.layers(batch.observations, batch.actions)
        return [(x.T.copy(), np.arange(len(batch.actions)), slopes) for x, slopes in layers]

    def _along(self, gradients: list[np.ndarray]) -> np.ndarray:
        return np.hstack(gradients)


def _whole(evidence: Evidence, measures: Sequence[Measure], estimator: Estimator) -> list[Moments]:
    """On one shard: a measure that is no polynomial keeps thousands of numbers for each episode."""
    policy, episodes = evidence.observed.policy, evidence.episodes
    size = sum(layer.size for layer in (policy.head, *policy.hidden))
    every = Directions(np.empty((0, 0)), np.ones(size))
    reducer = _EveryLayer(policy, every, tuple(measures), evidence.problem.gamma, estimator)
    sums, units = reducer([episodes]), feature_units(episodes.features.astype(float))
    return [sampled_moments(sums, measure, every, units, Setting()) for measure in measures]


def _on_simplex(moments: Moments, agent: Agent) -> Fit:
    """The weights are at least 0 and sum to 1, which sets their scale and sign."""
    measure, problem, weights = moments.measure, agent.problem, agent.problem.weights
    held = {name: value for name, value in problem.fixed.items() if name not in weights}
    start = dict.fromkeys(weights, 1 / len(weights)) | {"aversion": 0.0, "temperature": 0.0} | held
    spread = moments.spread(Parameters.named(problem, measure, start).weights) or 1
    units = dict.fromkeys(weights, 1.0) | {"aversion": spread**-measure.unit_power}
    units["temperature"] = spread
    limits = dict.fromkeys(weights, (0, 1)) | {"aversion": np.clip(measure.limits, 0, None)}
    free = [name for name in start if name not in held]

    def values(x: np.ndarray) -> dict[str, float]:
        return held | {name: each * units[name] for name, each in zip(free, x, strict=True)}

    def log_length(x: np.ndarray) -> tuple[float, np.ndarray]:
        batch = [Parameters.named(problem, measure, values(y)) for y in stencil(x, STEP / 100)]
        gradients = moments.directions.lengths[:, None] * moments.gradients(batch)
        value, slopes = differences(np.log((gradients**2).sum(0) + 1e-200)[None], STEP / 100)
        return value[0], slopes[0]

    found = scipy.optimize.minimize(
        log_length,
        [start[name] / units[name] for name in free],
        jac=True,
        method="SLSQP",
        bounds=[np.divide(limits.get(name, (0, np.inf)), units[name]) for name in free],
        constraints={"type": "eq", "fun": lambda x: sum(map(values(x).__getitem__, weights)) - 1},
        options={"ftol": 1e-12, "maxiter": 300},
    )
    return point_fit(moments, agent, values(found.x), held, "girl")
