"""Where both estimators ran on one log, each is a check on the other."""

import math

from ragirl_ray.estimates import Finding, Fit
from ragirl_ray.reasons import Reason
from ragirl_ray.stats.comparison import JTest
from ragirl_ray.stats.levels import FEW, REJECTED


def against_likelihood(likelihood: Fit, gmm: Fit, sequential: bool) -> Finding | None:
    """A likelihood tolerates people's quirks, so a missing feature shows better in the gradient.

    Of single choices judged one at a time, the gradient of whole episodes says nothing.
    """
    if _departure(likelihood, gmm):
        return None
    if (likelihood.unexplained or 0) <= FEW or not (sequential or likelihood.scope == gmm.scope):
        return None
    if gmm.misfit and likelihood.scope == gmm.scope:
        return _rejection(gmm)
    if gmm.freedom and not _rejected(gmm) and (name := _at_odds(likelihood, gmm)):
        return Reason.DISAGREE.found(f"The gradient method, which fits well, finds another {name}.")
    return None


def against_gradient(gmm: Fit, likelihood: Fit, tied: bool) -> Finding | None:
    """A cloned policy is a guess in states seldom seen, which exact gradients may weigh heavily.

    The likelihood needs no clone, and also tells whether whole episodes were judged at all:
    `tied` says that either scope fits. It is of the same measure, if that has one.
    """
    if likelihood.misfit and likelihood.risk == gmm.risk:
        # A near optimum may fail either test of fit. A model that fails both is wrong.
        return _rejection(likelihood) if _rejected(gmm) or likelihood.explains == "worse" else None
    if not likelihood.misfit and (name := _departure(likelihood, gmm)):
        return Reason.BEATEN.found(f"The choices call for {name}, which only the likelihood has.")
    if not likelihood.identified:
        return None
    if likelihood.scope != gmm.scope and not (tied or gmm["aversion"].fixed):
        sentence = "The choices are better explained one decision at a time: see the likelihood."
        return Reason.BEATEN.found(sentence)
    if name := _at_odds(likelihood, gmm):
        sentence = f"The likelihood, which needs no cloned policy, finds another {name}."
        return Reason.DISAGREE.found(sentence)
    return None


def _departure(likelihood: Fit, gmm: Fit) -> str | None:
    """One that the likelihood freed and the gradient lacks."""
    own = [row.parameter for row in gmm.estimates if not row.fixed]
    freed = (each.parameter for each in likelihood.departures if each.freed)
    return next((name for name in freed if name not in own), None)


def _rejection(fit: Fit) -> Finding:
    return next(finding for finding in fit.findings if finding.verdict == "misfit")


def _rejected(gmm: Fit) -> bool:
    return JTest(gmm.criterion or 0, gmm.freedom or 0).rejected(REJECTED)


def _at_odds(likelihood: Fit, gmm: Fit) -> str | None:
    """A parameter whose two estimates are further apart than their errors together allow.

    Under different measures only the signs that set the scale compare.
    """
    others = {row.parameter: row for row in likelihood.estimates}
    for row in gmm.estimates:
        other = others.get(row.parameter)
        if other is None or row.estimate is None or other.estimate is None:
            continue
        if row.fixed != other.fixed or not (row.fixed or likelihood.risk == gmm.risk):
            continue
        ends = sorted([(row.estimate, *row.ends), (other.estimate, *other.ends)])
        (lower, _, above), (upper, below, _) = ends
        if upper - lower > math.hypot(above - lower, upper - below):
            return row.parameter
    return None
