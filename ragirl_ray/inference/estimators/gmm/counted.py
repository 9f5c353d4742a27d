"""Moments from exact gradients on counted or supplied dynamics."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from ragirl_ray import mdp
from ragirl_ray.inference.estimators.gmm import few_tries
from ragirl_ray.inference.estimators.gmm.moments import (
    FEWEST_DECISIONS,
    Directions,
    Moments,
    Setting,
    feature_units,
    leading,
    most_directions,
)
from ragirl_ray.inference.estimators.gmm.parameters import Parameters, Span, batched
from ragirl_ray.inference.evidence.observed import Observed
from ragirl_ray.inference.evidence.odds.counts import Counts
from ragirl_ray.inference.evidence.odds.states import States
from ragirl_ray.mdp.curvature import curvature
from ragirl_ray.mdp.evaluation import LEAST_LOG, Evaluation, centred, normalised
from ragirl_ray.mdp.moves import Moves
from ragirl_ray.policies import log_softmax
from ragirl_ray.risk import Measure
from ragirl_ray.risk.base import Quadratic
from ragirl_ray.risk.mean_variance import MeanVariance
from ragirl_ray.risk.mean_volatility import MeanVolatility
from ragirl_ray.risk.objective import Objective
from ragirl_ray.stats.levels import FEW

NUDGE = 1e-3  # the largest change in a log-probability, for a central difference
MOST_KEPT = 64  # noises, since searches and profiles come back to the same points
MOST_SPANNED = 8  # features; a `Span` grows with their square


class Counted(Moments):
    most_known, most_fitted = 32, 160  # directions of a known policy, and of a fitted one

    def __init__(
        self, states: States, observed: Observed, measure: Measure, gamma: float, setting: Setting
    ) -> None:
        self.model, self.measure, self.setting = states.model, measure, setting
        self.arguments = states, observed, measure, gamma, setting
        self.task = centred(states.model.mdp, measure)
        self.source, self.gamma, self.fitted = states.source, gamma, observed.fitted
        counts, policy = states.counts, observed.policy.astype(float)
        self.blocks, self.visits = counts.of_starts.shape[0], counts.decisions.sum(2)
        steps, size, actions = counts.shape
        basis, outputs = policy.forward(observed.on_grid(states.grid))
        outputs = outputs.reshape(actions - 1, steps, size, 1)
        # [step, state, action]: how often each decision should have been seen
        self.expected = self.visits[..., None] * np.moveaxis(
            np.exp(log_softmax(outputs[..., 0])), 0, 2
        )
        most = most_directions(self.blocks, self.most_fitted if self.fitted else self.most_known)
        self.directions = _directions(observed, basis, self.expected, most)
        by_step = basis.reshape(len(basis), steps, size)
        self.timed = not np.allclose(by_step, by_step[:, :1])  # the policy sees the step
        logs, departures = np.moveaxis(log_softmax(outputs), 0, 2), self.departures
        self.guessed = self.expected[~states.known].sum() / (departures or 1)
        if self.guessed <= FEW and not states.known.all():
            # A guess at unseen outcomes can be out by hundreds of times the temperature, and so
            # swamp the gradient. Where such decisions are rare, the policy is taken without them.
            logs = normalised(self.task, logs + LEAST_LOG / 2 * ~states.known[..., None])
        shifts = np.pad(self.directions.shifts(basis), ((1, 0), (0, 0), (0, 0)))
        shifts = shifts.reshape(actions, steps, size, shifts.shape[-1]).transpose(1, 2, 0, 3)
        self.moves, self.log_policy = Moves(logs, shifts), logs
        self.pulls, self._widened = self._pulls(counts), self.task
        if (tries := self.model.tries) is not None:
            self._widened = few_tries.with_repeats(self.task, tries)
            self._drops = few_tries.drops(self.task.probabilities, tries)
        self.compact = np.linalg.qr(self.pulls, mode="r")
        outcomes = self.model.mdp.features.reshape(self.task.probabilities.size, -1)
        self.feature_units = feature_units(outcomes, self.task.probabilities.ravel())
        self._forget()

    def _forget(self, spanned: bool = True) -> None:
        """Drops all that was worked out from the odds."""
        for name in "_corner_gradients", "_corner_noises", "_entropy_noise":
            vars(self).pop(name, None)
        spanned &= isinstance(self.measure, Quadratic) and len(self.feature_units) <= MOST_SPANNED
        self._span = Span(self.feature_units) if spanned else None
        # A step in the temperature alone needs no new solution.
        self._risk_noise = lru_cache(MOST_KEPT)(self._without_temperature)

    @property
    def departures(self) -> float:
        """How many decisions should be other than the policy's likeliest."""
        return float(self.expected.sum() - self.expected.max(2).sum())

    def gradients(self, batch: Sequence[Parameters]) -> np.ndarray:
        if self._span:
            return self._corner_gradients @ np.stack(list(map(self._span.shares, batch)), 1)
        return self._gradients(batch)

    def noise(self, at: Parameters) -> np.ndarray:
        if self._span:
            return np.tensordot(self._span.shares(at), self._corner_noises, 1)
        risk = self._risk_noise(tuple(at.weights), at.aversion, tuple(at.others.items()))
        return risk + at.temperature * self._entropy_noise

    def unmeasured(self, at: Parameters) -> np.ndarray:
        return np.sum(self.noise(at)[len(self.compact) :] ** 2, 0)

    def testable(self, at: Parameters) -> bool:
        return bool(self.unmeasured(at).sum() <= (1 - FEW) * np.sum(self.noise(at) ** 2))

    def loaded(self, loadings: np.ndarray, batch: Sequence[Parameters]) -> np.ndarray:
        """On supplied odds, it is the gradient's change along one move of the policy and start."""
        if self._span or self.model.tries is not None:
            return super().loaded(loadings, batch)
        directions, starts = np.split(loadings @ self.compact, [self.moves.count])
        logs, starts = self.moves.scores @ directions[:, None], starts * bool(self.task.horizon)
        starts = starts / np.where(self.task.start > 0, self.task.start, np.inf)
        step = NUDGE / max(np.abs(logs).max(), np.abs(starts).max(), 1e-300)

        def moved(by: float) -> np.ndarray:
            start = self.task.start * (1 + by * starts)
            task = replace(self.task, start=start / start.sum())
            policy = normalised(task, self.log_policy + by * logs)
            return self._along(mdp.evaluate(task, policy, batched(self.measure, batch, self.gamma)))

        return (moved(step) - moved(-step)) / (2 * step)

    def block_errors(self, at: Parameters) -> np.ndarray:
        return self.pulls @ self._sensitivities(at)[0]

    def spread(self, weights: np.ndarray) -> float:
        kind = MeanVolatility() if self.measure.per_step else MeanVariance()
        both = Objective(kind, weights, np.array([0.0, 1.0]), gamma=self.gamma)
        exact = mdp.evaluate(self.task, self.log_policy, both)
        mass = exact.visits.sum() if self.measure.per_step else 1
        return float(np.sqrt(max(exact.value[0] - exact.value[1], 0) / mass))

    def worth(self, at: Parameters) -> tuple[float, float]:
        averse = Objective(self.measure, at.weights, at.aversion, 0.0, self.gamma, at.others)
        return mdp.worth(self.model.mdp, np.exp(self.log_policy[..., 0]), averse)

    def evaluated(self, batch: Sequence[Parameters]) -> Evaluation:
        return mdp.evaluate(self.task, self.log_policy, batched(self.measure, batch, self.gamma))

    @cached_property
    def _corner_gradients(self) -> np.ndarray:
        assert self._span
        return self._gradients(self._span.corners)

    @cached_property
    def _corner_noises(self) -> np.ndarray:
        assert self._span
        return np.array(list(map(self._noise, self._span.corners)))

    @cached_property
    def _entropy_noise(self) -> np.ndarray:
        return self._noise(Parameters(0 * self.feature_units, temperature=1.0))

    def _gradients(self, batch: Sequence[Parameters]) -> np.ndarray:
        return self._along(self.evaluated(batch))

    def _along(self, exact: Evaluation) -> np.ndarray:
        return self.moves.along(exact.chain.policy * exact.actions)

    def _noise(self, at: Parameters) -> np.ndarray:
        slopes, surprises = self._sensitivities(at)
        return np.vstack([self.compact @ slopes, surprises])

    def _without_temperature(self, weights: tuple, aversion: float, others: tuple) -> np.ndarray:
        return self._noise(Parameters(np.array(weights), aversion, others=dict(others)))

    def _pulls(self, counts: Counts) -> np.ndarray:
        """[block, input]: each block's pull on the policy, the start and the transitions."""
        scores = self.moves.scores.reshape(self.log_policy.size, self.moves.count)
        pulls = counts.of_decisions @ scores / counts.of_decisions.sum() * self.fitted
        starts = counts.of_starts.toarray() / counts.of_starts.sum()
        share = starts.sum(1, keepdims=True)
        starts -= share * self.task.start
        parts = [pulls - share * pulls.sum(0), starts, self.model.errors]
        return np.hstack([part for part in parts if part is not None])

    def _sensitivities(self, at: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """The gradient's slope in each input [input, direction], and errors from `few_tries`.

        Second derivatives commute, so moving the policy once in each direction gives them all.
        """
        objective, tries = batched(self.measure, [at], self.gamma), self.model.tries
        found = curvature(self._widened, self.moves, objective, tries is not None)
        size, chances = len(found.gradient), np.where(self.task.start > 0, self.task.start, np.inf)
        parts = [found.gradient, found.starts / chances[:, None] * bool(self.task.horizon)]
        if tries is None:
            return np.vstack(parts), np.empty((0, size))
        # One more try might have turned out as the state's other actions do, or as the move there.
        surprises = np.array([found.unlike, few_tries.repeated(self._widened, found.outcomes)])
        surprises, outcomes = surprises / (tries[..., None] + 1), found.outcomes[:, :, :-1]
        errors = [surprises.reshape(-1, size), self._bends(at, outcomes)]
        return np.vstack([*parts, outcomes.reshape(-1, size)]), np.vstack(errors)

    def _bends(self, at: Parameters, slopes: np.ndarray) -> np.ndarray:
        """[drop, direction]: what a drop does to the gradient, beyond its `slopes`."""
        changes = np.pad(self._drops, ((0, 0), (0, 0), (0, 0), (1, 0)))
        chances, count = self.task.probabilities[..., None] + changes, changes.shape[-1]
        objective = replace(batched(self.measure, [at] * count, self.gamma), chances=chances)
        found = self._along(mdp.evaluate(self.task, self.log_policy.repeat(count, -1), objective))
        linear = np.tensordot(self._drops, slopes, ((0, 1, 2), (0, 1, 2)))
        return ((found[:, 1:] - found[:, :1]).T - linear) / np.sqrt(len(linear))


def _directions(
    observed: Observed, basis: np.ndarray, expected: np.ndarray, most: int
) -> Directions:
    """From the expected number of each decision [step, state, action]."""
    counts = expected.reshape(basis.shape[1], -1)
    found = leading(observed.fisher(basis, counts.sum(1) / counts.sum()), most)
    return found.only(found.expected(basis, counts) > FEWEST_DECISIONS)
