"""Whether an interval is narrow enough to publish. It serves every estimator."""

import math
import re

from ragirl_ray.estimates import Estimate, Finding, Fit

WIDEST = 0.5  # an `ok` half-width, as a share of the estimate
NEGLIGIBLE = 0.05  # or, for an interval that holds zero, as a share of the natural unit
SLIGHT = 0.25  # or, for a weight, as a share of the weight that would match the rest of the reward
WEIGHT = re.compile(r"(type:\d+:|median:)?weight:")  # everybody's, a type's, or a level's


def precision(fit: Fit) -> list[Finding]:
    found = (unbounded(row) or imprecise(row) for row in fit.estimates if not row.fixed)
    return [finding for finding in found if finding]


def unbounded(row: Estimate) -> Finding | None:
    if row.estimate is not None and math.isfinite(_half_width(row)):
        return None
    sentence = f"The data do not bound {row.parameter} on both sides."
    return Finding(code="unbounded", sentence=sentence, parameters=[row.parameter])


def imprecise(row: Estimate) -> Finding | None:
    """The statistic is how many times more data would do, if widths fall as its square root."""
    assert row.estimate is not None and row.low is not None and row.high is not None
    near_zero = NEGLIGIBLE * (row.unit or 0) * (row.low <= 0 <= row.high)
    slight = SLIGHT * (row.unit or 0) * bool(WEIGHT.match(row.parameter))
    allowed = max(WIDEST * abs(row.estimate), near_zero, slight)
    # A contrast that excludes zero is a finding, however wide.
    if _half_width(row) <= allowed or (row.p_value is not None and not row.low <= 0 <= row.high):
        return None
    more = (_half_width(row) / allowed) ** 2 if allowed else math.inf
    advice = f"About {float(f'{math.ceil(more):.1g}'):,.0f} times the data" if more < 1e4 else ""
    return Finding(
        code="imprecise",
        statistic=more,
        sentence=f"The interval of {row.parameter} is too wide. "
        + (f"{advice} would do." if advice else "No practical amount of such data would do."),
        parameters=[row.parameter],
    )


def _half_width(row: Estimate) -> float:
    return math.inf if row.low is None or row.high is None else (row.high - row.low) / 2
