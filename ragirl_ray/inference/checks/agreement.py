"""Where both estimators ran on one log and one measure, each is a check on the other."""

import math
from collections.abc import Sequence

from ragirl_ray.estimates import Finding, Fit
from ragirl_ray.inference.checks.gradient import rejected
from ragirl_ray.inference.checks.levels import FEW


def against_likelihood(likelihood: Fit, gmm: Fit, sequential: bool) -> Finding | None:
    """A likelihood tolerates people's quirks, so a missing feature shows better in the gradient.

    Of single choices judged one at a time, the gradient of whole episodes says nothing.
    """
    if (likelihood.unexplained or 0) <= FEW or not (sequential or likelihood.scope == gmm.scope):
        return None
    if gmm.misfit:
        return next(finding for finding in gmm.findings if finding.verdict == "misfit")
    if gmm.freedom and not rejected(gmm) and (name := _at_odds(likelihood, gmm)):
        sentence = f"The gradient method, which fits well, finds another {name}."
        return Finding(code="disagree", sentence=sentence)
    return None


def against_gradient(gmm: Fit, likelihood: Fit) -> Finding | None:
    """A cloned policy is a guess in states seldom seen, which exact gradients may weigh heavily.

    The likelihood needs no clone, and also tells whether whole episodes were judged at all.
    """
    if likelihood.doubted:
        # A near optimum may fail either test of fit. A model that fails both is wrong.
        failed = (f for f in likelihood.findings if f.code in ("rejected", "unexplained"))
        return next(failed, None) if rejected(gmm) and not gmm.misfit else None
    if likelihood.scope != gmm.scope and not gmm["aversion"].fixed:
        sentence = "The choices are better explained one decision at a time: see the likelihood."
        return Finding(code="scope", sentence=sentence)
    if name := _at_odds(likelihood, gmm):
        sentence = f"The likelihood, which needs no cloned policy, finds another {name}."
        return Finding(code="rare-states", sentence=sentence)
    return None


def opposite(gmm: Fit, likelihoods: Sequence[Fit]) -> Finding | None:
    """A wrong measure may zero a noisy gradient by turning the reward upside down."""
    signs = [row for row in gmm.estimates if row.fixed and row.parameter.startswith("weight:")]
    standing = [fit for fit in likelihoods if not fit.doubted]
    if not standing or not any(
        all((fit[row.parameter].estimate or 0) * (row.estimate or 0) < 0 for fit in standing)
        for row in signs
    ):
        return None
    sentence = "The likelihood, which sees more, finds a reward of the opposite sign."
    return Finding(code="opposite", verdict="misfit", sentence=sentence)


def _at_odds(likelihood: Fit, gmm: Fit) -> str | None:
    """A parameter whose two estimates are further apart than their errors together allow."""
    for row in gmm.estimates:
        other = likelihood[row.parameter]
        if row.estimate is None or other.estimate is None or row.fixed:
            continue
        lower, upper = (row, other) if row.estimate < other.estimate else (other, row)
        reach = math.hypot(lower.high - lower.estimate, upper.estimate - upper.low)  # type: ignore[operator]
        if abs(row.estimate - other.estimate) > reach:
            return row.parameter
    return None
