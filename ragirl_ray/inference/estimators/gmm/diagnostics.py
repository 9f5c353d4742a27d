"""Tests of a fit that zeroes a gradient."""

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Finding, Fit
from ragirl_ray.inference.estimators.gmm.counted import Counted
from ragirl_ray.inference.estimators.gmm.criteria import Updated
from ragirl_ray.inference.estimators.gmm.moments import BLOCKS_PER_DIRECTION, Moments
from ragirl_ray.inference.estimators.rows import contends
from ragirl_ray.model import Agent
from ragirl_ray.reasons import Reason, note
from ragirl_ray.stats.comparison import JTest
from ragirl_ray.stats.criterion import Peak
from ragirl_ray.stats.levels import CLEAR, FEW, REJECTED

# The share of a gradient beyond which a clear rejection is a misfit. A sampled one is allowed twice
# this: Stable-Baselines3's agents leave up to 0.14 of it, and wrong objectives 0.29 or more.
MOST_UNEXPLAINED = 0.1


def too_few(moments: Moments, unknowns: int) -> Finding | None:
    if (directions := len(moments.directions.lengths)) >= max(unknowns, 1):
        return None
    if (blocks := moments.blocks) < (needed := BLOCKS_PER_DIRECTION * max(unknowns, 1)):
        sentence = f"{unknowns} unknowns need at least {needed} episodes, and there are {blocks}."
        return Reason.FEW_DATA.found(sentence, blocks)
    return Reason.FEW_DATA.found(
        f"The policy varies in {directions} ways, too few for {unknowns} unknowns. Hold a "
        "parameter with --fix, or --observe more.",
        directions,
    )


def misfit(fit: Fit, test: JTest, moments: Moments, sane: bool) -> Finding | None:
    """A real agent is only near an optimum, so J alone would reject every one of them.

    One that learnt from samples is allowed as much noise again as the episodes that show it.
    """
    allowed, share = MOST_UNEXPLAINED * (1 if test.exact else 2), fit.unexplained or 0
    if share <= allowed or not test.rejected(REJECTED, 2 if moments.learnt else 1):
        return None
    if moments.learnt and not sane:  # such a search has not shown that nothing fits
        sentence = "The search ran off to aversions at which a few episodes outweigh all others."
        return Reason.UNBOUNDED.found(sentence)
    return Reason.UNEXPLAINED.found(
        f"At best, {fit.risk} leaves {share:.0%} of the gradient unexplained. A --feature may be "
        "missing, or another --risk or --gamma may fit.",
        share,
    )


def untested(test: JTest) -> Finding | None:
    sentence = "There are no more moments than unknowns, so the model cannot be tested."
    return None if test.freedom else note("untested", sentence)


def untried(moments: Moments) -> Finding | None:
    if not isinstance(moments, Counted) or moments.guessed <= FEW:
        return None
    return Reason.ROUGH_ODDS.found(
        "Some likely actions were never tried in some states, so their outcomes were borrowed "
        "from the nearest state. Give --dynamics, or more episodes.",
        moments.guessed,
    )


def vacuous(episodes: Episodes, agent: Agent, peak: Peak) -> Finding | None:
    """A utility that is the same in every episode has no gradient, whatever the policy."""
    assert isinstance(peak.criterion, Updated)
    at = peak.criterion.gradient.at(peak.point)
    measure = peak.criterion.gradient.moments.measure.having(at.others)
    outcomes = episodes.features.astype(float) @ at.weights
    if not measure.per_step:
        outcomes = np.add.reduceat(outcomes * agent.problem.gamma**episodes.steps, episodes.starts)
    anchor = measure.anchor(outcomes, np.ones(len(outcomes)), at.aversion)
    utilities = measure.utility(outcomes, anchor, at.aversion)
    if measure.per_step:
        utilities = utilities - anchor * (np.ptp(episodes.lengths) == 0)
    size = np.mean(utilities**2) if measure.per_step else utilities.var()
    if size > FEW * outcomes.var() and not np.allclose(outcomes, outcomes[0], atol=0):
        return None
    return Reason.CONFOUNDED.found(
        "The best fit values every episode alike, which would explain any behaviour. With so few "
        "distinct returns, aversion cannot be told from the temperature: --fix one."
    )


def indifferent(agent: Agent, peak: Peak) -> Finding | None:
    """Weights that make the features cancel on average zero the gradient of any policy, with no
    aversion or temperature. Unless the data reject that root, or a ridge from it to the peak,
    they say nothing of the peak.
    """
    criterion, space, others = peak.criterion, peak.space, ("aversion", "temperature")
    assert isinstance(criterion, Updated)
    free = space.among(*agent.problem.weights).any() and space.among(*others).any()
    if not free or any(space.held.get(name) for name in others):
        return None
    start = space.point(peak.values | dict.fromkeys(others, 0.0))
    if not contends(peak, empty := criterion.best(start, *others), CLEAR):
        return None
    halfway = space.point({name: (x + empty.values[name]) / 2 for name, x in peak.values.items()})
    # With no spare moment, a separate root could be luck.
    spare = len(criterion.gradient.moments.directions.lengths) > len(halfway)
    if spare and not any(contends(peak, criterion.best(halfway, name), CLEAR) for name in others):
        return None
    return Reason.CONFOUNDED.found(
        "A reward under which the actions are all equally good fits, with no aversion or "
        "temperature. The features may cancel on average: --fix the weights, if known."
    )
