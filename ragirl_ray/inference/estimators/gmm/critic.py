"""Advantages from a least-squares critic, and how its own error moves the gradient.

docs/maths.md derives them. Arrays are [column, step, episode]. A `trace` says how fast later
temporal differences fade from an advantage: at 0 it rests on the critic, and at 1 on the return.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from ragirl_ray.inference.estimators.gmm.curves import Curves
from ragirl_ray.inference.estimators.gmm.lstd import Bellman, Steps, later
from ragirl_ray.inference.estimators.gmm.sums import products
from ragirl_ray.risk.to_go import to_go, traced

DOUBT = 0.1  # the level at which a state is no longer taken for Markov, which costs only precision


class Batch(NamedTuple):
    steps: Steps
    rewards: np.ndarray  # the columns that are sums over steps, the features first


class Pulls(NamedTuple):
    """The gradient's slopes in the equations Z'(temporal differences) = 0, for one trace."""

    sums: np.ndarray  # [knot, function, direction]: of a sum's gradient, in its own equations
    variances: np.ndarray  # the same for a product of returns, in its covariance's equations
    factors: np.ndarray  # [feature, knot, function, direction]: and in the other factor's
    gains: np.ndarray  # the same, in the regression of the other's gains so far on the state


class Critic:
    """The values of the rewards, and the covariance of the first `features` of their returns."""

    curves: Curves | None = None  # of those returns, whose payments are the last rewards

    def __init__(self, batches: Sequence[Batch], gamma: float, features: int) -> None:
        steps, self.gamma, self.features = [each.steps for each in batches], gamma, features
        self.means = Bellman(steps, gamma)
        self.variances = self.means if gamma == 1 or not features else Bellman(steps, gamma**2)
        self.of_means = self.means.solved(each.rewards for each in batches)
        self.fitted = [Judged(self, *each) for each in batches]

    def paying(self, curves: Curves) -> Self:
        """A critic that also values these."""
        values = self.means.solved(each.payments(curves) for each in self.fitted)
        twin = copy(self)
        twin.curves, twin.of_means = curves, np.concatenate([self.of_means, values], -1)
        return twin

    @cached_property
    def of_variances(self) -> np.ndarray:
        return self.variances.solved(each.squares for each in self.fitted)

    @cached_property
    def of_forecasts(self) -> np.ndarray:
        """Gives each step the forecasts of the unseen steps that it stands for."""
        return self.means.transposed(each.steps.summed(each.carried) for each in self.fitted)

    @cached_property
    def of_gains(self) -> np.ndarray:
        """The regression of the gains so far on the state."""
        return self.means.regressed(each.gains for each in self.fitted)

    @cached_property
    def markov(self) -> bool:
        """Whether no feature's hidden gains foretell its temporal differences.

        They do where something that lasts is hidden, as a market's drift is. Every step speaks to
        this, and so it shows long before the bias that it leaves in a variance's gradient.
        """
        lagged = np.hstack([(each.hidden * each.changes).sum(1) for each in self.fitted])
        rounding = 1e-6 * sum((each.changes**2).sum((1, 2)) for each in self.fitted)
        bar = -ndtri(DOUBT / 2 / self.features) * np.linalg.norm(lagged, axis=1)
        return bool((abs(lagged.sum(1)) <= bar + rounding).all())

    def forgets(self, trace: float) -> bool:
        """Whether products of returns leave out the gains far before and after each step."""
        return trace < 1 and bool(self.features) and self.markov

    def pulls(self, scores: Sequence[np.ndarray], trace: float) -> Pulls:
        """From the scores [direction, step, episode] of the batches that it was fitted to."""
        pairs, gamma = list(zip(self.fitted, scores, strict=True)), self.gamma
        sums = self.means.transposed(
            self.means.slopes(each.steps, traced(score * each.visits, gamma * trace))
            for each, score in pairs
        )
        if not self.features:
            return Pulls(sums, sums, *np.empty((2, 0, *sums.shape)))
        variances = sums
        if self.variances is not self.means:
            variances = self.variances.transposed(
                self.variances.slopes(each.steps, traced(score * each.twice, gamma**2 * trace))
                for each, score in pairs
            )
        slopes = [each.factor_slopes(score, variances, trace) for each, score in pairs]
        factors = np.array(list(map(self.means.transposed, zip(*slopes, strict=True))))
        if not self.forgets(trace):
            return Pulls(sums, variances, factors, np.zeros_like(factors))
        advantages = zip(*(to_go(each.news, gamma * trace) for each in self.fitted), strict=True)
        gains = [self.means.regressed(map(np.multiply, scores, own)) for own in advantages]
        return Pulls(sums, variances, factors, np.array(gains))


@dataclass(frozen=True, eq=False)
class Judged:
    """A batch as a critic sees it."""

    critic: Critic
    steps: Steps
    rewards: np.ndarray

    @cached_property
    def values(self) -> np.ndarray:
        return self.steps.values(self.critic.of_means)

    @cached_property
    def errors(self) -> np.ndarray:
        curves, rewards = self.critic.curves, self.rewards
        rewards = np.concatenate([rewards, self.payments(curves)]) if curves else rewards
        return self.critic.means.errors(self.steps, rewards, self.values)

    @cached_property
    def visits(self) -> np.ndarray:
        """[step, episode]: gamma^t, plus the discounted steps after the cuts that it stands for."""
        return self.critic.means.weights(self.steps) + self.critic.means.unseen(self.steps)

    @cached_property
    def twice(self) -> np.ndarray:
        """The same under gamma squared, which discounts a variance."""
        variances = self.critic.variances
        return variances.weights(self.steps) + variances.unseen(self.steps)

    @cached_property
    def news(self) -> np.ndarray:
        """The errors of the features whose returns are multiplied."""
        own = np.s_[: self.critic.features]
        return self.critic.means.errors(self.steps, self.rewards[own], self.values[own])

    @property
    def changes(self) -> np.ndarray:
        """The news, discounted: how far each step moved the forecasts."""
        return self.news * self.steps.powers(self.critic.gamma)

    @cached_property
    def forecasts(self) -> np.ndarray:
        """Of those returns, before each step: the gains so far, plus the discounted value."""
        changes = self.changes
        return self.values[: len(changes), :1] + changes.cumsum(1) - changes

    @property
    def gains(self) -> np.ndarray:
        """The discounted features before each step."""
        paid = self.rewards[: self.critic.features] * self.steps.powers(self.critic.gamma)
        return paid.cumsum(1) - paid

    @cached_property
    def hidden(self) -> np.ndarray:
        """What the state does not show of the gains."""
        return (self.gains - self.steps.values(self.critic.of_gains)) * self.steps.followed

    @property
    def lagged(self) -> np.ndarray:
        """[pair, episode]: the part of the products of returns that a Markov state would lack."""
        return crossed(self.hidden, self.changes).sum(1)

    @property
    def carried(self) -> np.ndarray:
        """What enters the forecasts after the cuts: each at its cut, and the news from there on."""
        gamma, steps = self.critic.gamma, self.steps
        found = self.forecasts * steps.cut * steps.powers(gamma)
        found[:, 1:] += gamma * (self.critic.variances.unseen(steps) * self.news)[:, :-1]
        return found

    @cached_property
    def stakes(self) -> np.ndarray:
        """`visits` times `forecasts`, over the seen and the unseen steps alike."""
        means, steps = self.critic.means, self.steps
        unseen = means.instrumented(steps, self.critic.of_forecasts)
        return means.weights(steps) * self.forecasts + unseen

    @property
    def squares(self) -> np.ndarray:
        """The rewards whose values are the covariances of the returns to go."""
        return products(self.news)

    @cached_property
    def covariances(self) -> np.ndarray:
        return self.steps.values(self.critic.of_variances)

    @cached_property
    def square_errors(self) -> np.ndarray:
        return self.critic.variances.errors(self.steps, self.squares, self.covariances)

    def payments(self, curves: Curves) -> np.ndarray:
        """The changes in the curves' forecasts, as rewards: discounted, they sum to the curves."""
        powers = self.steps.powers(self.critic.gamma)
        before = curves.forecast(self.forecasts, self.covariances * powers**2)
        last = curves(self._last)[:, None]
        before = np.where(self.steps.followed, before, last)
        return np.diff(before, 1, 1, append=last) / powers.clip(1e-100)

    def multipliers(self, trace: float) -> list[np.ndarray]:
        """Of each step's score: for the sums, and then for any products of returns."""
        gamma, count = self.critic.gamma, self.critic.features
        advantages = to_go(self.errors, gamma * trace)
        if not count:
            return [self.visits * advantages]
        stakes, decay = self._memory(trace)
        risks = self.square_errors + crossed(self.news, decay * later(to_go(self.news, decay)))
        risks = self.twice * to_go(risks, gamma**2 * trace) + crossed(stakes, advantages[:count])
        return [self.visits * advantages, risks]

    def totals(self) -> list[np.ndarray]:
        """[column, episode], in the same order. Cut-off episodes are continued."""
        sums = self.values[:, 0] + (self.visits * self.errors).sum(1)
        return [sums, products(self._last) + self._untold] if self.critic.features else [sums]

    def returns(self, rng: np.random.Generator) -> np.ndarray:
        """[feature, episode]. What follows a cut is drawn as normal, with the critic's moments."""
        returns, cut = self._last.copy(), self.steps.cut.any(0)
        rows, columns = np.triu_indices(count := len(returns))
        matrices = np.zeros((cut.sum(), count, count))
        matrices[:, columns, rows] = self._untold.T[cut]
        variances, axes = np.linalg.eigh(matrices)
        draws = np.sqrt(variances.clip(0)) * rng.normal(size=variances.shape)
        returns[:, cut] += np.einsum("eij,ej->ie", axes, draws)
        return returns

    def equations(self) -> np.ndarray:
        """[episode, knot, function, column]: each episode's part in the critic's equations."""
        critic, steps = self.critic, self.steps
        errors = [critic.means.weights(steps) * self.errors]
        if critic.features:
            errors.append(critic.variances.weights(steps) * self.square_errors)
            errors.append(critic.means.weights(steps) * self.hidden)
        return steps.by_episode(np.concatenate(errors))

    def factor_slopes(self, scores: np.ndarray, variances: np.ndarray, trace: float) -> np.ndarray:
        """[feature, knot, function, direction]: how the gradient of a feature's return times any
        other follows the other's coefficients. `variances` is that field of `Pulls`.
        """
        critic, steps, decay = self.critic, self.steps, self.critic.gamma * trace
        direct = scores * self.twice
        eligible = traced(direct.copy(), critic.gamma * decay)
        refitted = eligible + critic.variances.instrumented(steps, variances)
        (stakes, far), found = self._memory(trace), []
        for news, stake, own, rest in zip(
            self.news, stakes, to_go(self.news, decay), to_go(self.news, far), strict=True
        ):
            weights = traced(scores * stake, decay)
            weights[:, 1:] += traced(far * news[:-1] * eligible[:, :-1], far)
            weights[:, :-1] += far * rest[1:] * eligible[:, :-1]
            weights += refitted * news
            found.append(critic.means.slopes(steps, weights) + steps.summed(direct * own))
        return np.array(found)

    def _memory(self, trace: float) -> tuple[np.ndarray, float]:
        """What multiplies a step's error: its stakes, and the later errors at this decay."""
        critic = self.critic
        if not critic.forgets(trace):
            return self.stakes, critic.gamma
        return self.stakes - critic.means.weights(self.steps) * self.hidden, critic.gamma * trace

    @cached_property
    def _last(self) -> np.ndarray:
        """[feature, episode]: the last forecast, which for a finished episode is its return."""
        return self.values[: self.critic.features, 0] + self.changes.sum(1)

    @cached_property
    def _untold(self) -> np.ndarray:
        """[pair, episode]: the covariance of the returns about that."""
        return (self.covariances * (self.steps.cut * self.steps.powers(self.critic.gamma**2))).sum(
            1
        )


def crossed(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[pair, ...]: a_i b_j + a_j b_i, in the order of `products`."""
    return np.concatenate([a[i] * b[i:] + a[i:] * b[i] for i in range(len(a))])


def corrections(pulls: Pulls, equations: np.ndarray) -> np.ndarray:
    """[block, direction, column]: what each block moves the gradient by, through the critic.

    `equations` are [block, knot, function, column].
    """
    features, (rows, columns) = len(pulls.factors), np.triu_indices(len(pulls.factors))
    hidden = equations.shape[-1] - features
    sums = hidden - len(rows)

    def moved(slopes: np.ndarray, part: slice) -> np.ndarray:
        return np.tensordot(equations[..., part], slopes, ((1, 2), (-3, -2)))

    factors = moved(pulls.factors, np.s_[:features]) + moved(pulls.gains, np.s_[hidden:])
    risks = moved(pulls.variances, np.s_[sums:hidden]) + factors[:, rows, columns]
    risks += factors[:, columns, rows]
    return np.concatenate([moved(pulls.sums, np.s_[:sums]), risks], 1).swapaxes(1, 2)
