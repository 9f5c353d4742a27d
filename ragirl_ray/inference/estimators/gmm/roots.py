"""How well a point zeroes the gradient: Hansen's J, and the slack that its excess calls for."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy

from ragirl_ray.inference.estimators.gmm.criteria import Slack
from ragirl_ray.inference.estimators.gmm.gradient import Gradient
from ragirl_ray.stats.comparison import JTest
from ragirl_ray.stats.levels import CLEAR


@dataclass(frozen=True, eq=False)
class Root:
    gradient: Gradient
    point: np.ndarray
    statistic: float  # J, with no slack
    freedom: int
    unexplained: float
    slack: Slack
    whiten: np.ndarray  # of the noise with that slack

    @property
    def test(self) -> JTest:
        """With J divided by the design effect of any clusters (Rao and Scott's correction)."""
        moments, effect = self.gradient.moments, 1.0
        if moments.setting.nesting is not None:
            errors = moments.block_errors(self.gradient.at(self.point)) @ self.whiten.T
            sums = moments.by_cluster(errors)
            effect = np.sum(sums**2) * len(sums) / (len(sums) - 1) / (np.sum(errors**2) or 1)
        statistic = self.statistic / max(float(effect), 1.0)
        return JTest(statistic, self.freedom, exact=moments.source != "sampled")


def assess(gradient: Gradient, point: np.ndarray) -> Root:
    noise, value, terms = gradient.noise(gradient.at(point)), gradient(point), gradient.terms(point)
    gram, none = noise.T @ noise, rounding(terms)
    # A covariance estimated from few blocks inflates a criterion.
    deflate = 1 - len(value) / gradient.moments.blocks
    freedom = max(len(value) - len(point), 0)

    def statistic(slack: Slack) -> float:
        found = deflate * float(np.sum((slack.whitener(gram) @ value) ** 2))
        return np.inf if np.isnan(found) else found

    raw, slack = statistic(none), none
    if freedom and freedom < raw < np.inf:
        clear = JTest(raw, freedom).rejected(CLEAR)
        if gradient.moments.source == "sampled":  # training's error is shaped like sampling's
            slack = Slack(none.fixed + (raw / freedom - 1) * (gram + none.fixed))
        elif clear:  # exact gradients have almost no noise in some directions, but experts do
            slack = _ridge(none, lambda slack: statistic(slack) - freedom, raw / freedom)
        else:
            slack = replace(none, scale=raw / freedom)
        slack = replace(slack, erring=True, freedom=freedom if clear else np.inf)
    whiten = slack.whitener(gram)
    beyond = np.sum((whiten @ value) ** 2) - np.sum(whiten @ gram * whiten)
    size = np.linalg.norm(terms @ whiten.T, axis=1).max() + 1e-200
    unexplained = float(np.fmin(np.sqrt(max(beyond, 0)) / size, 1))
    return Root(gradient, point, raw, freedom, unexplained, slack, whiten)


def rounding(terms: np.ndarray) -> Slack:
    """No gradient is known to less than a millionth of its terms [parameter, direction]."""
    size = terms.shape[1]
    return Slack(1e-12 * (np.sum(terms**2) + 1e-12) / size * np.eye(size))


def _ridge(none: Slack, excess: Callable[[Slack], float], ratio: float) -> Slack:
    """The ridge at which J has no excess; where there is no noise at all, a larger floor."""
    if excess(replace(none, ridge=1e12)) > 0:
        return Slack(none.fixed * ratio)
    power = scipy.optimize.brentq(
        lambda p: excess(replace(none, ridge=10.0**p)), -30, 12, xtol=1e-3
    )
    return replace(none, ridge=10.0**power)
