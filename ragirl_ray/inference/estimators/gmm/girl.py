"""The thesis's estimator: the parameters that minimise the gradient's plain length."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from ragirl_ray.estimates import Estimate, Fit
from ragirl_ray.inference.estimators.gmm.criteria import Weighted
from ragirl_ray.inference.estimators.gmm.gradient import Gradient
from ragirl_ray.inference.estimators.gmm.moments import Moments
from ragirl_ray.model import Agent
from ragirl_ray.stats.criterion import Peak


def fit_girl(moments: Moments, agent: Agent, method: str = "girl") -> Fit:
    signs = [Gradient(moments, agent.problem, held) for held in agent.problem.held(moments.measure)]
    values = held = signs[0].held
    if len(moments.directions.lengths) >= max(len(signs[0].space.axes), 1):
        found = ((gradient, _shortest(gradient)) for gradient in signs)
        gradient, peak = min(found, key=lambda each: _rank(each[0], each[1].point))
        if peak.settled and gradient.sane(peak.point):  # otherwise the length has no minimum
            values = peak.values
    return point_fit(moments, agent, values, held, method)


def point_fit(
    moments: Moments, agent: Agent, values: Mapping[str, float], held: Collection[str], method: str
) -> Fit:
    """Estimates with no intervals."""
    rows = [
        Estimate(parameter=name, estimate=values.get(name), fixed=name in held)
        for name in agent.parameters
    ]
    return agent.described(method, estimates=rows, gradients=moments.source)


def _shortest(gradient: Gradient) -> Peak:
    """From each start, the other parameters settle before aversion is freed."""
    lengths = gradient.moments.directions.lengths
    rough = Weighted(replace(gradient, moments=gradient.moments.rough()), lengths)
    found = [rough.best(rough.best(x, "aversion").point).point for x in rough.gradient.starts()]
    return Weighted(gradient, lengths).best(min(found, key=lambda x: _rank(rough.gradient, x)))


def _rank(gradient: Gradient, point: np.ndarray) -> tuple[bool, float]:
    """Far out any gradient is short, so a believable minimum comes first."""
    length = np.linalg.norm(gradient.moments.directions.lengths * gradient(point))
    return not gradient.sane(point), float(length)
