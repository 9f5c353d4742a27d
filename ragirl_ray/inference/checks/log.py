"""Checks of a log by itself, for the ways of recording that would mislead any estimator."""

from dataclasses import replace

import numpy as np
import scipy

from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Finding, Fit
from ragirl_ray.inference.evidence.odds.counts import distinct
from ragirl_ray.inference.evidence.odds.states import clocks
from ragirl_ray.model.problem import Problem
from ragirl_ray.reasons import Reason
from ragirl_ray.risk.mean_variance import MeanVariance
from ragirl_ray.stats.levels import FEW, REJECTED

ROWS = 20_000  # are enough for each of these


def constant_scale(episodes: Episodes, problem: Problem) -> Finding | None:
    """A feature that no action can change cannot give the reward its unit."""
    setter = problem.scale_setter(MeanVariance())
    for name, values in zip(episodes.feature_names, episodes.features.T, strict=True):
        timeless = not values.any() or not np.ptp(episodes.lengths[~episodes.cut_off].tolist() or 0)
        if setter == f"weight:{name}" and not np.ptp(values) and timeless:
            return Reason.CONFOUNDED.found(
                f"The feature {name!r} is the same whatever is done, so it cannot set the "
                "reward's scale. List another --feature first."
            )
    return None


def padding(episodes: Episodes) -> Finding | None:
    """States that are never left, pay nothing and have one action only fill finished episodes."""
    states = distinct(episodes.observations[:, ~clocks(episodes)[0]])[0]
    later = episodes.steps > 0
    repeats = later & (
        np.diff(np.column_stack([states, episodes.actions]), axis=0, prepend=0) == 0
    ).all(1)
    idle = repeats & ~episodes.features.any(1)
    # The row that enters such a state may still be a real one.
    left = np.roll(states, 1)[later & ~idle]
    share = np.mean(idle & ~np.isin(states, left))
    if share <= FEW:
        return None
    first = (idle & ~np.isin(states, left)).argmax()
    shown = zip(episodes.observation_names, episodes.observations[first], strict=False)
    hint = [f"{n} <> {x:g}" for i, (n, x) in enumerate(shown) if i not in episodes.categories]
    return Reason.PADDING.found(
        f"{share:.0%} of the rows only repeat the row before until the episode ends, and "
        "pay nothing: they look like padding. Leave them out with --where"
        + (f', as in "{hint[0]}".' if len(hint) == 1 else "."),
        share,
    )


def luck(episodes: Episodes) -> float:
    """The largest share of a feature's variance that the situation and the action leave open.

    It is 1 where that cannot be told, as in episodes of several steps.
    """
    if episodes.lengths.max() > 1:
        return 1.0
    alone = replace(episodes, siblings=1).select(np.arange(0, len(episodes), episodes.siblings))
    part = alone.spaced(ROWS)  # siblings share their luck
    inputs = _standard(np.column_stack([part.observations, part.actions])[part.choices])
    outcomes = _standard(part.features[part.choices])
    # Within equal inputs the next row serves; a tree would be slow on so many ties.
    kinds, first = distinct(inputs)
    nearest = first[kinds]
    if len(first) > 1:
        others = first[scipy.spatial.KDTree(inputs[first]).query(inputs[first], [2])[1][:, 0]]
        nearest[first] = np.where(np.bincount(kinds) == 1, others, first)
    apart = nearest != np.arange(len(nearest))
    return ((outcomes - outcomes[nearest])[apart] ** 2).mean(0).max() / 2 if apart.any() else 1.0


def no_risk(share: float, problem: Problem, fit: Fit) -> Finding | None:
    """Choices took no chance if the `share` of their outcomes that is luck is negligible."""
    others = (*problem.weights, *problem.fixed, "temperature")
    names = (row.parameter for row in fit.estimates)
    own = [name for name in names if name not in others and ":" not in name]
    if not own or share > FEW:
        return None
    return Reason.CONFOUNDED.found(
        "No logged outcome is uncertain, so the log shows nothing of risk. State each "
        "option's odds with --task, or give --fix aversion=0.",
        share,
        of=own if all(fit[name].fixed for name in own) else [],
    )


def late_reward(episodes: Episodes) -> Finding | None:
    """A feature that follows the action before, and not its own row's, was stored a row late."""
    part = episodes.spaced(ROWS)
    made = np.ones(len(part.actions), bool) if part.decided is None else part.decided
    rows = np.flatnonzero((part.steps > 0) & made & np.roll(made, 1))
    if not len(rows):
        return None
    actions = np.eye(part.actions.max() + 1)[part.actions] if part.discrete else part.actions
    own, before, seen = actions[rows], actions[rows - 1], _terms(part)
    now, then = seen[rows], seen[rows - 1]
    features = _standard(part.features[rows])
    # The action before must matter whether or not the state that it led to is known.
    follows = _explains(before, [then], features) & _explains(before, [then, now], features)
    if not follows.any():
        return None
    own = own - now @ np.linalg.lstsq(now, own)[0]  # the part that the state does not predict
    known, crossed = [then, now, before], own[:, -1:] * np.hstack([before, now])
    moved = _explains(np.hstack([own, crossed]), known, features)
    moved |= _explains(own, known, features**2)
    for name in np.array(part.feature_names)[follows & ~moved][:1]:
        return Reason.LATE_REWARD.found(
            f"{str(name)!r} follows the action of the row before, and not its own row's. "
            "It seems to be stored one row late: move it up a row, with each episode's last value. "
            "If it truly comes late, --observe what is pending."
        )
    return None


def _terms(episodes: Episodes) -> np.ndarray:
    """A constant, and each state where they are few; otherwise the observed columns."""
    states, first = distinct(episodes.observations)
    if len(first) ** 2 <= len(states):
        return np.eye(len(first))[states]
    return np.column_stack([np.ones(len(states)), _standard(episodes.observations)])


def _explains(added: np.ndarray, known: list[np.ndarray], targets: np.ndarray) -> np.ndarray:
    """[target]: whether more regressors explain a real part of it, beyond doubt."""
    base = np.hstack(known)
    (rest, rank), (less, more) = _left(base, targets), _left(np.hstack([base, added]), targets)
    statistic, freedom = len(targets) * (rest - less) / (less + 1e-9), max(more - rank, 1)
    return (scipy.stats.chi2.sf(statistic, freedom) < REJECTED) & (
        rest - less > FEW * targets.var(0)
    )


def _left(regressors: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, int]:
    """The variance that least squares leaves of each target, and the regressors' rank."""
    slopes, _, rank, _ = np.linalg.lstsq(regressors.T @ regressors, regressors.T @ targets, 1e-10)
    return np.mean((targets - regressors @ slopes) ** 2, 0), int(rank)


def _standard(columns: np.ndarray) -> np.ndarray:
    spread = columns.std(0, float)
    return (columns - columns.mean(0, float)) / np.where(spread > 0, spread, 1)
