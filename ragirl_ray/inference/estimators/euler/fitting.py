"""From a book's slopes to a solution, with the reward's sign from the second-order condition."""

from dataclasses import replace

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Estimate, Finding, Fit
from ragirl_ray.inference.estimators.euler import diagnostics
from ragirl_ray.inference.estimators.euler.costs import COSTS, allowing
from ragirl_ray.inference.estimators.euler.moments import Euler, adding
from ragirl_ray.inference.estimators.euler.slopes import Slopes
from ragirl_ray.inference.estimators.gmm.fitting import solved
from ragirl_ray.inference.estimators.gmm.parameters import Parameters
from ragirl_ray.inference.estimators.rows import either_sign, unidentified
from ragirl_ray.inference.estimators.solution import Solution
from ragirl_ray.model import Agent, Problem
from ragirl_ray.risk import Measure


def solution(episodes: Episodes, slopes: Slopes, problem: Problem, measure: Measure) -> Solution:
    # A fee is too small and too loosely known to give the reward its unit.
    risky = [
        name for name, is_risky in zip(problem.weights, slopes.risky, strict=False) if is_risky
    ]
    agent = Agent(replace(problem, leading=tuple(risky)), measure, "episode")
    blocks, own = slopes.blocks[measure.per_step], slopes.instruments.own
    obstacle = diagnostics.cut_off(episodes, measure) or diagnostics.few_blocks(
        int(blocks.max()) + 1, slopes.along.shape[2], len(episodes), measure
    )
    if obstacle:
        return Solution(agent, _shown(unidentified(agent, agent.described("gmm"), obstacle)))
    moments, noise = (
        Euler(episodes, slopes, measure, problem.gamma),
        {} if own else {"temperature": 0.0},
    )
    found, peaks = solved(moments, agent, noise)
    if not peaks:
        return Solution(agent, _shown(found.fit))
    at = Parameters.named(problem, measure, peaks[0].values | {"temperature": 0.0})
    feasible = slopes.feasible
    notes = (
        diagnostics.blurred_kink(problem, slopes.resting),
        diagnostics.noise_allowed(problem, own),
        diagnostics.rescaled(problem.scale_setter(measure), agent.scale_setter),
        diagnostics.constrained(feasible.limited, feasible.held, feasible.budgeted),
    )

    def finish(fit: Fit, rough: bool) -> Fit:
        fit = _second_order(found.finish(fit, rough), agent, moments, at)
        return _shown(allowing(fit, found.agent, peaks[0]))

    tested = found.fit.model_copy(update={"findings": []}).plus(*_left(moments, slopes, at, blocks))
    return replace(found, fit=tested.plus(*found.fit.findings, *notes), finish=finish)


def _second_order(fit: Fit, agent: Agent, moments: Euler, at: Parameters) -> Fit:
    """A reward and its negative are flat at the same rule, but only one is at its peak there."""
    large = (moments.spread(at.weights) or 1) ** -moments.measure.unit_power
    ends = np.nan_to_num([at.aversion, *fit["aversion"].ends], neginf=-large, posinf=large)
    peaked = [not moments.troughs(replace(at, aversion=end))[0] for end in ends]
    if all(peaked):
        return fit
    if agent.scale_setter not in agent.problem.fixed:
        return either_sign(fit, agent.scale_setter)
    return fit.plus(None if any(peaked) else diagnostics.TROUGH)


def _left(
    moments: Euler, slopes: Slopes, at: Parameters, blocks: np.ndarray
) -> list[Finding | None]:
    """What the moments that the fit leaves say of the log."""
    gradient, noise = moments.gradients([at])[:, 0], moments.noise(at)

    def score(mix: np.ndarray) -> float:
        return float(gradient @ mix / (np.linalg.norm(noise @ mix) or 1))

    # Several signals may share a fault. It is laid at the one that would have earned most.
    probes = sorted(slopes.instruments.probes, key=lambda probe: -abs(gradient @ probe[1]))
    found = [diagnostics.unused([(signal, score(mix)) for signal, mix in probes], moments.blocks)]
    if slopes.instruments.own:
        earned = adding(blocks, slopes.earned @ at.weights).sum(1)
        gain = earned.mean() / (earned.std() or 1) * np.sqrt(len(earned))
        found.insert(0, diagnostics.moved(score(np.eye(len(gradient))[-1]), gain, moments.blocks))
    return found


def _shown(fit: Fit) -> Fit:
    """Without the costs that stayed at 0, and the temperature, which here is only a nuisance."""
    unused = [f"weight:{name}" for name in COSTS]

    def shown(rows: list[Estimate]) -> list[Estimate]:
        kept = (row for row in rows if row.parameter != "temperature")
        return [row for row in kept if row.estimate != 0 or row.parameter not in unused]

    departures = [d.model_copy(update={"estimates": shown(d.estimates)}) for d in fit.departures]
    update = {"estimates": shown(fit.estimates), "departures": departures}
    return fit.model_copy(update=update | {"gradients": "exogenous"})
