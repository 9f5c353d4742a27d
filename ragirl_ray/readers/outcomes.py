"""Catch an observed column that the decision maker could not have seen before acting.

A policy fitted on the action's own outcome predicts the action well and means nothing. Dependence
alone proves no fault, since actions also depend on states. So the tests look for what a state does
not do: stand still under one action, or follow this row's action rather than the one before.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError, unknown
from ragirl_ray.readers.dependence import (
    EVIDENCE,
    LEVELS,
    correlation,
    determines,
    exact,
    information,
)
from ragirl_ray.readers.expressions import Term
from ragirl_ray.readers.order import Order
from ragirl_ray.readers.sample import Sample
from ragirl_ray.readers.table import Table, loose

SAME = 0.9999  # a correlation that only rounding keeps from 1
LATER = re.compile(r"next|after|^new|^post|prime|'$")
PAYOFF = re.compile(r"reward|profit|pnl|payoff|gain|loss|outcome")
EARLIER = re.compile(r"prev|lag|last|before|prior|old")


def check_observations(
    episodes: Episodes,
    table: Table,
    order: Order,
    observed: list[Term],
    chosen: list[Term],
    known: tuple[str, ...],
) -> list[str]:
    """Refuse observations that are clearly outcomes, and return doubts about suspicious ones."""
    names = [term.name for term in observed]
    vouched = {loose(name) for name in table.expand(known)}
    for name in table.expand(known):
        if loose(name) not in map(loose, names):
            raise unknown("observation in --known", name, names)
    sample = Sample(episodes, table, order)
    doubts = []
    for term, values in zip(observed, episodes.observations.T, strict=True):
        if term.uses & {action.column for action in chosen}:
            raise InputError(
                f"{term.name!r} is observed, but it is the action or is computed from it. "
                "To observe the action of the step before, use prev()."
            )
        # A term that reads only earlier steps cannot depend on this one's action.
        if loose(term.name) in vouched or not term.uses or not np.ptp(values[sample.rows]):
            continue
        suspect = Suspect(sample, term, values)
        advice = (
            f'Leave it out, or observe its earlier value with "earlier=prev({term.name}, 0)". '
            f"If it was known before the action, give --known {term.name}."
        )
        if reason := next(suspect.proofs(), None):
            raise InputError(
                f"{term.name!r} is observed, but is an outcome of the action: {reason}. {advice}"
            )
        if reason := next(suspect.signs(), None):
            doubts.append(f"{term.name!r} may be an outcome of the action: {reason}. {advice}")
    return doubts


@dataclass(frozen=True)
class Suspect:
    sample: Sample
    term: Term
    values: np.ndarray

    def proofs(self) -> Iterator[str]:
        if self._recodes_action():
            yield "it is the action in another coding"
        if feature := self._accumulates():
            yield f"it already includes the same row's {feature!r}"
        if self._moves_with_action():
            yield "its change since the step before is fixed by the same row's action"
        if reason := self._gives_action_away():
            yield reason
        if self._feature and self._pays_for_action():
            yield f"it is the feature {self._feature!r}, and it gives the action away"
        if self._feature and (other := self._action_times()):
            yield f"it is the action times {other!r}"
        later = self._named(LATER) or (self._looks_like_next_state and not self._history)
        if later and self._twin:
            yield f"it is the next step's {self._twin!r}"
        if self._named(LATER) and self._looks_like_next_state:
            yield "it follows the same row's action, as the next state does"

    def signs(self) -> Iterator[str]:
        if self._looks_like_next_state and not EARLIER.search(loose(self._history)):
            yield "it follows the same row's action and not the one before, as the next state does"
        if not self._feature or self._follows_others:
            return
        varied = exact(self.values[self.sample.rows]).max() >= LEVELS
        if self._named(PAYOFF):
            yield f"it is the feature {self._feature!r}"
        elif varied and not self._persists():
            yield f"it is the feature {self._feature!r}, and the step before does not foretell it"

    def _named(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(loose(self.term.column or "")))

    @cached_property
    def _codes(self) -> list[np.ndarray]:
        return self.sample.paired(self.values)

    @cached_property
    def _has_steps(self) -> bool:
        return len(self.sample.now) >= EVIDENCE

    @cached_property
    def _feature(self) -> str | None:
        """The feature that equals this column but for its units."""
        episodes, rows = self.sample.episodes, self.sample.rows
        for name, feature in zip(episodes.feature_names, episodes.features[rows].T, strict=True):
            if correlation(self.values[rows], feature) > SAME:
                return name
        return None

    @cached_property
    def _is_state(self) -> bool:
        """Whether the step before fixes the column, or clearly foretells it."""
        if not self._has_steps:
            return False
        (now, before), (action, earlier) = self._codes, self.sample.actions
        if np.ptp(now) and determines([before, earlier], now):
            return True
        if information(now, earlier, before, action) > 0.01:
            return True
        return information(now, before, action, earlier) > 0.05

    @cached_property
    def _others(self) -> list[np.ndarray]:
        """Codes of the other observations."""
        observations = self.sample.episodes.observations[self.sample.rows].T
        named = zip(self.sample.episodes.observation_names, observations, strict=True)
        return [exact(values) for name, values in named if name != self.term.name]

    @cached_property
    def _follows_others(self) -> bool:
        """Whether another observation fixes this one, as a state does its reward."""
        codes = exact(self.values[self.sample.rows])
        return any(determines([other], codes) for other in self._others)

    def _pays_for_action(self) -> bool:
        """Whether the column is a payoff r(state, action) that reveals which action was taken."""
        episodes, rows = self.sample.episodes, self.sample.rows
        if not episodes.discrete or self._follows_others:
            return False
        codes, actions = exact(self.values[rows]), episodes.actions[rows]
        states = [other for other in self._others if other.any()]
        if determines([codes], actions):
            # A noiseless chooser's state fixes the action too. A payoff differs from it in also
            # fixing another observed column: the state that it was earned in.
            return self._named(PAYOFF) or any(determines([codes], state) for state in states)
        return any(
            determines([state, actions], codes) and determines([state, codes], actions)
            for state in states
        )

    def _persists(self) -> bool:
        return correlation(self.values[self.sample.now], self.values[self.sample.before]) > 0.3

    @cached_property
    def _looks_like_next_state(self) -> bool:
        """The action was chosen on the column's earlier value, and alone explains its new one."""
        if not self._has_steps:
            return False
        (now, before), (action, earlier) = self._codes, self.sample.actions
        forward = information(now, action, before, earlier)
        memory = information(action, before, now, earlier) if forward > 0.01 else 0.0
        if memory <= max(0.01, forward / 4) or information(now, before) < 0.005:
            return False
        return information(now, earlier, before, action) < min(forward, memory) / 10

    def _recodes_action(self) -> bool:
        sample = self.sample
        values = self.values[sample.rows]
        if not sample.episodes.discrete:
            # Any other function of a continuous action may be the signal of a rule with no noise.
            return any(np.array_equal(values, a) for a in sample.choices[sample.rows].T)
        codes, actions = exact(values), sample.episodes.actions[sample.rows]
        return determines([codes], actions) and determines([actions], codes)

    def _accumulates(self) -> str | None:
        """The feature whose running total, up to and with this row, the column is."""
        episodes, now, before = self.sample.episodes, self.sample.now, self.sample.before
        if not self._has_steps or not np.ptp(self.values[before]):
            return None
        change = self.values[now] - self.values[before]
        for name, feature in zip(episodes.feature_names, episodes.features.T, strict=True):
            if correlation(change, feature[now]) > SAME > correlation(change, feature[before]):
                return name
        return None

    def _moves_with_action(self) -> bool:
        """Whether its change is set by this row's action, as a position's is after a trade."""
        if not self._has_steps:
            return False
        sample = self.sample
        change = self.values[sample.now] - self.values[sample.before]
        for choice in sample.choices.T:
            late = correlation(change, choice[sample.before])
            if correlation(change, choice[sample.now]) > SAME > late:
                return True
        (now, before), (action, earlier) = self._codes, sample.actions
        if not sample.episodes.discrete or determines([now], action):  # a chooser with no noise
            return False
        return any(
            determines([*given, action], result)
            and not determines([*given, earlier], result)
            and information(result, action, *given, earlier) > 0
            for given, result in (([before], now), ([], exact(change)))
        )

    def _gives_action_away(self) -> str | None:
        """One action always leaves the column at one value, and the column sets a feature."""
        episodes, rows = self.sample.episodes, self.sample.rows
        if not episodes.discrete:
            return None
        values, actions = self.values[rows], episodes.actions[rows]
        for action in np.flatnonzero(np.bincount(actions) >= EVIDENCE // 2):
            taken = actions == action
            moved = values != values[taken][0]
            # By chance, this many rows would have both the action and another value.
            expected = taken.sum() * moved.mean()
            if moved[taken].any() or expected < EVIDENCE / 2:
                continue
            feature = self._feature or self._set_by(moved[~taken], rows[~taken])
            if feature and not self._is_state:
                return (
                    f"it never varies when the action is {episodes.action_labels[action]!r}, so "
                    f"it gives the action away, and it sets the feature {feature!r}"
                )
        return None

    def _set_by(self, moved: np.ndarray, rows: np.ndarray) -> str | None:
        """A feature that follows the column among rows with the other actions."""
        episodes = self.sample.episodes
        for name, feature in zip(episodes.feature_names, episodes.features[rows].T, strict=True):
            on, off = feature[moved], feature[~moved]
            apart = len(off) >= EVIDENCE / 2 and (on.max() < off.min() or on.min() > off.max())
            if apart and not determines([episodes.actions[rows]], exact(feature)):
                return name
            if exact(feature).max() >= LEVELS and correlation(self.values[rows], feature) > 0.99:
                return name
        return None

    def _action_times(self) -> str | None:
        """Another column x for which this one is action * x, as a profit is of a return."""
        sample = self.sample
        rows = sample.few
        values = self.values[rows]
        for name, (other, _) in sample.neighbours.items():
            if other.dtype != float or not np.isfinite(other).all():
                continue
            for choice in sample.choices[rows].T:
                alone = max(correlation(values, other), correlation(values, choice))
                if correlation(values, choice * other) > 0.99 and alone < 0.95:
                    return name
        return None

    @cached_property
    def _twin(self) -> str | None:
        """A column of the log that trails this one by a step, and is not named as its history."""
        neighbours = self.sample.neighbours
        if self.term.column not in neighbours:
            return None
        later = ~self.sample.order.first[self.sample.few]
        now, before = (values[later] for values in neighbours[self.term.column])
        for name, (other, _) in neighbours.items():
            trails = (other[later] == before).all() and (other[later] != now).sum() >= EVIDENCE / 2
            if trails and not EARLIER.search(loose(name)):
                return name
        return None

    @cached_property
    def _history(self) -> str:
        """The observation that holds this column's value of the step before, if one does."""
        episodes, now = self.sample.episodes, self.sample.now
        same = (episodes.observations[now] == self.values[now - 1, None]).all(axis=0)
        return episodes.observation_names[same.argmax()] if same.any() else ""
