"""The exact chooser of an objective, in either scope."""

from dataclasses import replace

import numpy as np

from ragirl_ray.errors import InputError
from ragirl_ray.mdp.bellman import alike, backward
from ragirl_ray.mdp.evaluation import LEAST_LOG, evaluate, normalised, value
from ragirl_ray.mdp.fixed_point import iterate
from ragirl_ray.mdp.model import FiniteMDP
from ragirl_ray.risk import Scope
from ragirl_ray.risk.mean_variance import MeanVariance
from ragirl_ray.risk.objective import Objective

MOST_CHANCES = 100_000_000  # in one policy


def log_policy(
    mdp: FiniteMDP,
    objective: Objective,
    scope: Scope,
    start: np.ndarray | None = None,
    stationary: bool = False,
    tolerance: float = 1e-11,
    rounds: int = 600,
    retry: bool = True,
) -> np.ndarray:
    """The exact chooser's log-probabilities [step, state, action, batch].

    There is one step without a horizon, or where an episode's chooser is `stationary`: blind to
    the step. An unavailable action has -inf. NaN marks parameters at which the preference is
    undefined, or no chooser is found. `start` is an earlier answer, with a batch of this size or
    of 1. The answer is smooth enough for real finite differences; it takes no complex steps.
    In the scope episode, the search ends once no log-probability would move by `tolerance`,
    and gives up after `rounds`. Where a `start` leads nowhere, it may `retry` without it.
    """
    preference = objective.measure
    if scope not in preference.solvable_scopes:
        raise InputError(
            f"The exact chooser of {preference.label} cannot be found in the scope {scope}. "
            f"Its option `scope` may be: {', '.join(preference.solvable_scopes) or 'none here'}."
        )
    groups = alike(objective)
    if len(groups) < objective.batch:  # as for a slope in a lapse, which changes no plan
        first, places = np.array([each[0] for each in groups]), np.empty(objective.batch, int)
        for place, members in enumerate(groups):
            places[members] = place
        start = start if start is None or start.shape[-1] == 1 else start[..., first]
        search = start, stationary, tolerance, rounds, retry
        return log_policy(mdp, objective.part(first), scope, *search).take(places, -1)
    mdp.refresh()
    if (mdp.horizon or 0) * mdp.states * mdp.actions > MOST_CHANCES:
        raise InputError(
            f"A horizon of {mdp.horizon:,} with {mdp.states:,} states and {mdp.actions:,} actions "
            f"makes a policy of over {MOST_CHANCES:,} numbers. Shorten it, or use a discount alone."
        )
    blind = stationary and (mdp.horizon or 1) > 1
    if scope == "decision":
        if blind:
            raise InputError("In the scope decision, a task with a horizon is never stationary.")
        return backward(mdp, objective, start).log_policy
    if not blind and objective.neutral:  # with no aversion the two scopes are one
        return _neutral(mdp, objective, start)
    steps = 1 if blind else mdp.horizon or 1
    found = np.full((steps, mdp.states, mdp.actions, objective.batch), np.nan)
    with np.errstate(all="ignore"):
        if start is not None:
            start = np.broadcast_to(start, found.shape)
            found = iterate(mdp, objective, start, tolerance, rounds)[0]
        if (start is None or retry) and (cold := np.isnan(found).any((0, 1, 2))).any():
            found[..., cold] = _best_fixed_point(
                mdp, objective.part(cold), steps, tolerance, rounds
            )
    return found


def solve(mdp: FiniteMDP, objective: Objective, stationary: bool = False) -> np.ndarray:
    """The exact chooser's probabilities [step, state, action].

    It sees the state and, unless `stationary` or without a horizon, the step. A measure judges the
    whole episode, unless its `scope` says otherwise.
    """
    preference = objective.measure
    scope = preference.scope or preference.scopes[0]
    mdp.refresh()
    climbs = scope == "episode" and preference.has_exact
    if objective.temperature or not climbs:
        logs = log_policy(mdp, objective, scope, stationary=stationary)[..., 0]
        if not np.isnan(logs).any():
            return np.exp(logs)
    if climbs and not np.isnan(_neutral(mdp, objective)).any():
        return _best_climb(mdp, objective, stationary)
    raise InputError(
        f"{preference.label} has no chooser here. It needs {preference.requires}. "
        "A task that loops also needs a gamma low enough for its values to settle."
    )


def _neutral(mdp: FiniteMDP, objective: Objective, start: np.ndarray | None = None) -> np.ndarray:
    mean = replace(objective, measure=MeanVariance(), aversion=np.zeros(objective.batch), others={})
    return backward(mdp, mean, start).log_policy


def _starts(mdp: FiniteMDP, neutral: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Aversion makes local maxima, such as never leaving a safe corner, so a search starts twice:
    from the uniform policy, and from the risk-neutral one with room to change its mind.
    """
    softened = np.maximum(neutral, -10)  # NaN where values grow for ever, which ends both
    return normalised(mdp, 0 * softened), normalised(mdp, softened)


def _best_fixed_point(
    mdp: FiniteMDP, objective: Objective, steps: int, tolerance: float, rounds: int
) -> np.ndarray:
    starts = _starts(mdp, _neutral(mdp, objective)[:steps])
    (first, low), (second, high) = (
        iterate(mdp, objective, start, tolerance, rounds) for start in starts
    )
    return np.where(np.isnan(low) | (high > low), second, first)


def _best_climb(mdp: FiniteMDP, objective: Objective, stationary: bool) -> np.ndarray:
    """By natural gradient, which is slow but needs no temperature."""
    steps = 1 if stationary else mdp.horizon or 1
    uniform = normalised(mdp, np.zeros((steps, mdp.states, mdp.actions, 1)))
    starts = _starts(mdp, _climb(mdp, replace(objective, aversion=0.0), uniform))
    experts = [np.exp(normalised(mdp, _climb(mdp, objective, start))[..., 0]) for start in starts]
    return max(experts, key=lambda expert: value(mdp, expert, objective))


def _climb(mdp: FiniteMDP, objective: Objective, logits: np.ndarray) -> np.ndarray:
    best, rate = evaluate(mdp, logits, objective), 0.1
    scale = np.abs(mdp.features @ objective.weights).max() + objective.temperature
    for _ in range(3000):
        step = np.clip(rate / scale * best.advantages(len(logits))[0], -2, 2)
        moved = np.maximum(normalised(mdp, logits + step), LEAST_LOG)
        trial = evaluate(mdp, moved, objective)
        change = np.abs(np.exp(moved) - np.exp(logits)).max()
        if trial.value[0] >= best.value[0] - 1e-14 * scale:
            logits, best, rate = moved, trial, rate * 1.2
            if objective.temperature > 0:  # a longer step overshoots the soft optimum
                rate = min(rate, scale / objective.temperature)
        else:
            rate /= 2
        if change < 1e-10:
            break
    return logits
