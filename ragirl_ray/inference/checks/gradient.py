"""Checks of a fit that zeroes a gradient."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import chi2

from ragirl_ray.estimates import Estimate, Finding, Fit
from ragirl_ray.inference.checks.levels import FEW, REJECTED
from ragirl_ray.inference.checks.precision import WIDEST
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.inference.problem import Problem
from ragirl_ray.risk import Measure

# The share of a gradient beyond which a clear rejection is a misfit. A sampled one is allowed twice
# this: Stable-Baselines3's agents leave up to 0.14 of it, and wrong objectives 0.29 or more.
MOST_UNEXPLAINED = 0.1
MARGIN = 6.0  # of J, in units of its own scale: a likelihood ratio of about 20

ONLY_BOUNDS = Finding(
    code="bounds",
    sentence="The policy hardly varies, so its choices only bound the parameters. The bounds hold "
    "those under which no other action is better, at temperature 0; they are not a 95% interval.",
)


def too_few(directions: int, unknowns: int, blocks: int, needed: int) -> Finding | None:
    if directions >= max(unknowns, 1):
        return None
    if blocks < needed:
        sentence = f"{unknowns} unknowns need at least {needed} episodes, and there are {blocks}."
        return Finding(code="few-episodes", statistic=blocks, sentence=sentence)
    return Finding(
        code="few-moments",
        statistic=directions,
        sentence=f"The policy varies in {directions} ways, too few for {unknowns} unknowns. Hold "
        "a parameter with --fix, or --observe more.",
    )


def misfit(fit: Fit) -> Finding | None:
    """A real agent is only near an optimum, so J alone would reject every one of them."""
    allowed = MOST_UNEXPLAINED * (2 if fit.gradients == "sampled" else 1)
    if not rejected(fit) or (fit.unexplained or 0) <= allowed:
        return None
    return Finding(
        code="unexplained",
        verdict="misfit",
        statistic=fit.unexplained,
        sentence=f"At best, {fit.risk} leaves {fit.unexplained:.0%} of the gradient unexplained. "
        "A --feature may be missing, or another --risk or --gamma may fit.",
    )


def beaten(fit: Fit, rivals: Sequence[Fit]) -> Finding | None:
    """Sampled gradients never beat exact ones: they would win by seeing less."""
    for rival in (r for r in rivals if r.criterion is not None) if rejected(fit, 0.05) else ():
        won, lost = ((each.criterion or 0, each.freedom or 0) for each in (rival, fit))
        lead = ((lost[0] - lost[1]) - (won[0] - won[1])) / max(won[0] / max(won[1], 1), 1)
        blurred = rival.gradients == "sampled" != fit.gradients
        if lead > MARGIN and not (rival.misfit or blurred):
            sentence = f"{rival.risk} explains the behaviour clearly better."
            return Finding(code="beaten", verdict="misfit", statistic=lead, sentence=sentence)
    return None


def untested(fit: Fit) -> Finding | None:
    sentence = "There are no more moments than unknowns, so the fit cannot be tested."
    return None if fit.freedom else Finding(code="untested", verdict=None, sentence=sentence)


def optimiser(fit: Fit) -> Finding | None:
    """A criterion that goes 1 lower has its minimum a standard error away."""
    if (fit.gap or 0) <= 1:
        return None
    sentence = "The search for the best parameters did not settle. Hold one with --fix."
    return Finding(code="optimiser", statistic=fit.gap, sentence=sentence)


def rare_episodes(factor: float) -> Finding | None:
    """The agent's own error, as a factor on its aversion, may alone be too much for `ok`."""
    if (factor - 1 / factor) / 2 <= WIDEST:
        return None
    return Finding(
        code="rare-episodes",
        statistic=factor,
        sentence="The aversion rests on rare episodes, which a network that learnt from samples "
        f"may have felt up to {factor:.1f} times less or more than it should. More episodes will "
        "not settle it. Report the interval, or try --risk mean-variance.",
        parameters=["aversion"],
    )


def sign(problem: Problem, measure: Measure, fit: Fit) -> Finding | None:
    if (setter := fit[problem.scale_setter(measure)]).fixed:
        return None
    return Finding(
        code="sign",
        sentence="A reward of the opposite sign fits as well. Give the sign, as with "
        f"--fix {setter.parameter}=1.",
    )


def vacuous(evidence: Evidence, measure: Measure, fit: Fit) -> Finding | None:
    """A utility that is the same in every episode has no gradient, whatever the policy."""
    names, episodes = [*evidence.problem.weights, "aversion"], evidence.episodes
    if evidence.dynamics or None in (values := [fit[name].estimate for name in names]):
        return None
    *weights, aversion = values
    outcomes = episodes.features.astype(float) @ np.array(weights)
    if not measure.per_step:
        outcomes = np.add.reduceat(
            outcomes * evidence.problem.gamma**episodes.steps, episodes.starts
        )
    anchor = measure.anchor(outcomes, np.ones(len(outcomes)), aversion)
    utilities = measure.utility(outcomes, anchor, aversion)
    if measure.per_step:
        utilities = utilities - anchor * (np.ptp(episodes.lengths) == 0)
    size = np.mean(utilities**2) if measure.per_step else utilities.var()
    if size > FEW * outcomes.var() and not np.allclose(outcomes, outcomes[0], atol=0):
        return None
    return Finding(
        code="vacuous",
        sentence="The best fit values every episode alike, which would explain any behaviour. "
        "With so few distinct returns, aversion cannot be told from the temperature: --fix one.",
    )


def indifferent(problem: Problem, measure: Measure, fit: Fit) -> Finding | None:
    """Free weights alone, by cancelling on average, zero the gradient of any policy."""
    others = fit["aversion"], fit["temperature"]
    if problem.held(measure)[0].keys() >= set(problem.weights) or all(row.fixed for row in others):
        return None
    if not all(map(_near_zero, others)):
        return None
    return Finding(
        code="indifferent",
        sentence="A reward under which the actions are all equally good fits, with little "
        "aversion or temperature. The features may cancel on average: --fix the weights, if known.",
    )


def _near_zero(row: Estimate) -> bool:
    """Whether the interval reaches half way from the estimate to zero."""
    value = row.estimate or 0
    return abs(value - ((row.low if value > 0 else row.high) or 0)) >= WIDEST * abs(value)


def rejected(fit: Fit, level: float = REJECTED) -> bool:
    return bool(fit.freedom and chi2.sf(fit.criterion, fit.freedom) < level)
