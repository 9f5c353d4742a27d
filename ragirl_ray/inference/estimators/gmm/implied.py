"""The odds that a policy implies: the likeliest ones, given the counts, at which it is a root.

The gradient is made linear in the odds there, and their variance is taken there. That turns GMM
into maximum likelihood under the constraint of a zero gradient, found by Fisher scoring.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ragirl_ray.inference.estimators.gmm.counted import Counted
from ragirl_ray.inference.estimators.gmm.gradient import STEP
from ragirl_ray.inference.estimators.gmm.moments import Moments
from ragirl_ray.inference.estimators.gmm.odds import Odds
from ragirl_ray.inference.estimators.gmm.parameters import Parameters
from ragirl_ray.inference.estimators.gmm.roots import Root, assess
from ragirl_ray.inference.estimators.gmm.tangent import Tangent
from ragirl_ray.stats.criterion import Slopes
from ragirl_ray.stats.differences import differences, stencil
from ragirl_ray.stats.levels import FEW, REJECTED
from ragirl_ray.stats.search import ascent

MANY_TRIES = 300  # of the median action
ROUNDS = 15
SHARE, RADIUS = 0.7, 0.5  # of a full step that is taken; and the longest one in the parameters
CALM = 2.0  # a chi-square: the parameters wait until the odds move by less in a round
MOST_GROWTH = 1.5  # of the gradient, in one step of the odds
# Away from a root, errors in the visits multiply the advantages that are left, and mislead. So this
# share of the gradient's squared length is added to each variance, as in Levenberg-Marquardt.
DAMPING = 0.005
MOST_DOUBT = 0.16  # a standard error, as a share of the gradient's largest term
MOST_POWER = 2  # of aversion, that the noise may grow as; a quadratic measure's is at most about 1


def is_worthwhile(moments: Counted) -> bool:
    """It is for a known policy and few tries. With many, the delta method holds at the counts, and
    an expert's own error in the further directions would outweigh the noise that they remove.
    """
    tries = moments.model.tries
    if tries is None or moments.fitted or not tries.any():
        return False
    return bool(np.median(tries[tries > 0]) < MANY_TRIES)


def at_implied_odds(root: Root, held: bool = False) -> Root:
    """Moves the odds of a root's moments, and then its parameters too, unless they are `held`."""
    assert isinstance(near := root.gradient.moments, Tangent)
    near = near.around(near.odds, spanned=False).floored(root.gradient.at(root.point))
    root, moved = assess(replace(root.gradient, moments=near), root.point), np.inf
    for _ in range(ROUNDS):
        step, gain, odds = _scored(root, pinned=held or moved > CALM)
        point = np.clip(root.point + SHARE * step, *root.gradient.space.bounds)
        last, calm, moved = root, moved <= CALM, odds.distance(near.odds)
        near = near.around(odds, spanned=False)
        root = assess(replace(root.gradient, moments=near), point)
        level = abs(root.statistic - last.statistic) < 1 + 0.02 * root.statistic
        if (calm and level and gain < 0.05) or not root.gradient.sane(point):
            break
    return root


def is_sharp(root: Root) -> bool:
    """Whether a root fits, and so closely that its odds serve for all of its intervals.

    Otherwise they would favour it over distant values, which imply other odds.
    """
    assert isinstance(near := root.gradient.moments, Tangent)
    gradient = replace(root.gradient, moments=near.floored(root.gradient.at(root.point)))
    root = assess(gradient, root.point)
    slopes, terms = _own(root)[1] @ root.whiten.T, gradient.terms(root.point) @ root.whiten.T
    if root.test.rejected(REJECTED) or not np.isfinite(slopes).all() or not len(slopes):
        return False
    # How far one standard error in a parameter moves the gradient, before the others follow it.
    deviations = np.sqrt(np.abs(np.diag(np.linalg.pinv(slopes @ slopes.T, 0))))
    moves = deviations * np.linalg.norm(slopes, axis=1)
    return bool(moves.max() < MOST_DOUBT * np.linalg.norm(terms, axis=1).max())


def final(root: Root) -> Moments:
    """The moments to draw intervals from, around a root at its implied odds."""
    near, at = root.gradient.moments, root.gradient.at(root.point)
    assert isinstance(near, Tangent)
    near = near.around(near.odds).floored(at)
    steeper = near.noise(replace(at, aversion=1.01 * at.aversion))
    explodes = np.linalg.norm(steeper) > 1.01**MOST_POWER * np.linalg.norm(near.noise(at))
    return Linear(near, at) if explodes else near


class Linear(Moments):
    """Moments that are linear about a root, and whose errors stay as they are there.

    Where a utility compounds a loop, the noise at fixed odds explodes with aversion, and any policy
    fits. But a larger aversion would imply a rarer loop, and leave the noise much as it is. With no
    aversion, or the opposite one, the `near` moments hold again.
    """

    def __init__(self, near: Tangent, root: Parameters) -> None:
        self.near, self.root = near, root
        self.measure, self.source, self.setting = near.measure, near.source, near.setting
        self.directions, self.blocks = near.directions, near.blocks
        self.feature_units, self._value = near.feature_units, near.gradients([root])
        reward = np.abs(root.weights * near.feature_units).max()
        self._units = np.array([*reward / near.feature_units, root.aversion, reward])
        around = stencil(self._place(root), STEP) * self._units
        batch = [replace(root, weights=x[:-2], aversion=x[-2], temperature=x[-1]) for x in around]
        self._slopes = differences(near.under([near.odds], batch).T[None], STEP)[1][0]

    def gradients(self, batch: Sequence[Parameters]) -> np.ndarray:
        if not self._steep(batch[0]):
            return self.near.gradients(batch)
        moves = np.array(list(map(self._place, batch))) - self._place(self.root)
        return self._value + (moves @ self._slopes).T

    def noise(self, at: Parameters) -> np.ndarray:
        return self.near.noise(self.root if self._steep(at) else at)

    def block_errors(self, at: Parameters) -> np.ndarray:
        return self.near.block_errors(self.root if self._steep(at) else at)

    def testable(self, at: Parameters) -> bool:
        return False

    def spread(self, weights: np.ndarray) -> float:
        return self.near.spread(weights)

    def worth(self, at: Parameters) -> tuple[float, float]:
        return self.near.worth(at)

    def _place(self, at: Parameters) -> np.ndarray:
        return np.array([*at.weights, at.aversion, at.temperature]) / self._units

    def _steep(self, at: Parameters) -> bool:
        return at.aversion / self.root.aversion > FEW


def _own(root: Root) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and its slopes [axis, direction], if the odds were the implied ones."""
    gradient, around = root.gradient, root.gradient.around(root.point)
    assert isinstance(near := gradient.moments, Tangent)
    own = near.under([near.odds], around) * gradient.gain(around[0])
    (value,), (slopes,) = differences(own.T[None], STEP)
    return value, slopes


def _scored(root: Root, pinned: bool) -> tuple[np.ndarray, float, Odds]:
    """A step in the parameters, the gain in height that it promises, and the next odds."""
    gradient, at = root.gradient, root.gradient.at(root.point)
    assert isinstance(near := gradient.moments, Tangent)
    value, slopes = _own(root)
    noise, damped = gradient.noise(at), DAMPING * (value @ value) * np.eye(len(value))
    whiten = replace(root.slack, fixed=root.slack.fixed + damped).whitener(noise.T @ noise)
    residual, slopes = whiten @ gradient(root.point), slopes @ whiten.T
    if not np.isfinite(slopes @ residual).all():
        return 0 * root.point, 0.0, near.odds
    parts = np.zeros(1), -(slopes @ residual)[None], (slopes @ slopes.T)[None]
    (step,), (gain,) = ascent(gradient.space, Slopes.of(root.point[None], *parts), pinned, RADIUS)
    change = near.changes(-noise @ whiten.T @ (residual + step @ slopes))[1]
    trials = [near.odds.towards(change, SHARE / 2**halvings) for halvings in range(5)]
    lengths = np.linalg.norm(near.under(trials[:-1], [at] * 4), axis=0) * gradient.gain(at)
    tame = lengths < MOST_GROWTH * np.linalg.norm(value)
    return step, gain, trials[np.argmax([*tame, True])]
