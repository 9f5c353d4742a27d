"""The one result type, and the table that both commands make of it."""

from collections.abc import Iterable
from typing import Literal, Self

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, model_validator

Verdict = Literal["ok", "not identified", "misfit"]


class Record(BaseModel):
    """Stored as JSON, in which an infinite bound is the string "Infinity"."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")


class Estimate(Record):
    parameter: str  # aversion, temperature or weight:NAME
    estimate: float | None  # None where the data bound nothing
    low: float | None = None  # the 95% interval; None for methods that give none
    high: float | None = None
    verdict: Verdict | None = None
    fixed: bool = False  # held by the user, or at +1 or -1 to set the scale
    truth: float | None = None  # joined on after the inverse has run

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        ends = [x for x in (self.low, self.estimate, self.high) if x is not None]
        if not all(a <= b for a, b in zip(ends, ends[1:] + ends[-1:], strict=True)):
            raise ValueError(f"{self.parameter}: low, estimate and high are {ends}")
        return self


class Fit(Record):
    """One risk measure fitted by one method."""

    risk: str
    method: str
    estimates: list[Estimate]
    gradients: Literal["sampled", "counted", "supplied"] | None = None
    criterion: float | None = None  # the J statistic
    freedom: int | None = None  # its degrees of freedom; 0 cannot be tested
    unexplained: float | None = None  # the share of the gradient left, beyond noise
    explains: Literal["best", "tie", "worse", "misfit"] | None = None  # among the measures fitted
    curve: list[tuple[float, float]] = []  # (aversion, criterion less its minimum)
    cutoff: float | None = None  # the height of `curve` that bounds the interval
    mean_return: float | None = None  # of an episode, in the fitted reward's units
    certainty_equivalent: float | None = None  # the sure return that is valued the same
    notes: list[str] = []  # plain sentences: why a verdict was withheld, what was assumed

    def __getitem__(self, parameter: str) -> Estimate:
        return {estimate.parameter: estimate for estimate in self.estimates}[parameter]

    @property
    def misfit(self) -> bool:
        return any(estimate.verdict == "misfit" for estimate in self.estimates)


class Progress(Record):
    """One training iteration, averaged over its batches."""

    steps: int
    mean: float
    variance: float
    volatility: float
    entropy: float
    gradient_norm: float
    gradient_to_noise: float | None = None  # what convergence is judged by


class Route(Record):
    """A gridworld's map, and where an expert goes on it."""

    map: list[str]  # rows of . S G X, top first
    path: list[tuple[int, int]]  # (row, column): its likeliest moves, with no slip
    features: dict[str, list[list[float]]]  # each feature's value on entering each cell


class Prediction(Record):
    """How well one policy family predicts actions that it was not fitted on."""

    family: str
    log_likelihood: float  # per held-out decision
    accuracy: float | None = None  # the share of discrete actions predicted
    used: bool = False  # whether it shaped the estimates or intervals
    calibration: list[tuple[float, float, int]] = []  # (predicted, observed, count) per bin


class Result(Record):
    """Everything found about one expert, or one group of a log."""

    expert: str
    fits: list[Fit]
    policy: str  # "known", or the family that was fitted
    episodes: int | None = None
    error: str | None = None  # why a group of a log has no fits
    predictions: list[Prediction] = []
    # A sweep's experts only:
    env: str | None = None
    seed: int | None = None
    risk: str | None = None  # the measure that it was trained on
    aversion: float | None = None
    converged: bool | None = None
    training: list[Progress] = []
    route: Route | None = None


_TEXT, _NUMBER = pa.string(), pa.float64()
SCHEMA = pa.schema(
    {
        "expert": _TEXT,
        "env": _TEXT,
        "seed": pa.int64(),
        "risk": _TEXT,
        "method": _TEXT,
        "parameter": _TEXT,
        "truth": _NUMBER,
        "estimate": _NUMBER,
        "low": _NUMBER,
        "high": _NUMBER,
        "verdict": _TEXT,
        "fixed": pa.bool_(),
        "converged": pa.bool_(),
        "unexplained": _NUMBER,
        "policy": _TEXT,
        "explains": _TEXT,
        "gradients": _TEXT,
    }
)


def to_table(results: Iterable[Result]) -> pa.Table:
    """One row per expert, risk measure, method and parameter."""
    rows = [
        dict(result) | dict(fit) | dict(estimate)
        for result in results
        for fit in result.fits
        for estimate in fit.estimates
    ]
    return pa.Table.from_pylist(rows, SCHEMA)
