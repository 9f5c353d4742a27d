"""The one result type, and the table that both commands make of it."""

import json
import re
from collections.abc import Iterable
from math import inf, isfinite
from typing import Any, Literal, Self

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, JsonValue, model_validator

Verdict = Literal["ok", "not identified", "misfit"]


class Record(BaseModel):
    """Stored as JSON, in which an infinite bound is the string "Infinity"."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")


class Estimate(Record):
    parameter: str  # such as aversion, weight:NAME, spread:PARAMETER or effect:PARAMETER:TERM
    estimate: float | None  # None where the data bound nothing
    low: float | None = None  # the 95% interval; None for methods that give none
    high: float | None = None
    verdict: Verdict | None = None
    reason: str | None = None  # the code of the finding that withheld `ok`
    unit: float | None = None  # in results stored before 0.4: its natural size
    p_value: float | None = None  # of an effect
    reliability: float | None = None  # the share of the variance between people that is real
    fixed: bool = False  # held by the user, or at +1 or -1 to set the scale
    # The interval's reach when each departure from the model is freed in turn.
    robust_low: float | None = None
    robust_high: float | None = None
    truth: float | None = None  # joined on after the inverse has run

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        ends = [x for x in (self.low, self.estimate, self.high) if x is not None]
        if not all(a <= b for a, b in zip(ends, ends[1:] + ends[-1:], strict=True)):
            raise ValueError(f"{self.parameter}: low, estimate and high are {ends}")
        return self

    @property
    def ends(self) -> tuple[float, float]:
        return -inf if self.low is None else self.low, inf if self.high is None else self.high

    @property
    def bounded(self) -> bool:
        """Whether it has an estimate, and a finite interval."""
        return self.estimate is not None and all(map(isfinite, self.ends))


class Finding(Record):
    """What a check found."""

    code: str
    sentence: str
    statistic: float | None = None
    verdict: Literal["not identified", "misfit"] | None = "not identified"  # None: only a note
    parameters: list[str] = []  # those that it concerns; by default all


class Departure(Record):
    """A parameter that the plain model holds at its neutral value, such as a lapse rate."""

    parameter: str
    freed: bool  # because the data clearly call for it
    p_value: float | None = None  # of its being neutral
    estimates: list[Estimate]  # the fit's rows had it been held, if it was freed; else the reverse


class Person(Record):
    """One person's parameters, shrunk towards their population's."""

    person: str
    estimates: list[Estimate]
    chances: list[float] = []  # of each type, in a mixture
    unpredicted: bool = False  # the model predicts their held-out choices no better than chance


class Fit(Record):
    """One preference fitted by one method."""

    risk: str
    method: str
    estimates: list[Estimate]
    gradients: Literal["sampled", "counted", "supplied", "stated", "exogenous"] | None = None
    scope: Literal["episode", "decision"] | None = None
    stationary: bool = False  # in scope episode, whether the chooser is blind to the step
    log_likelihood: float | None = None
    held_out: float | None = None  # the log-likelihood of a choice that it was not fitted to
    calibration: list[tuple[float, float, int]] = []  # (predicted, observed, count) per bin
    criterion: float | None = None  # the J statistic
    freedom: int | None = None  # its degrees of freedom; 0 cannot be tested
    unexplained: float | None = None  # the share of the gradient left, beyond noise
    gap: float | None = None  # in results stored before 0.4: how far the search fell short
    explains: Literal["best", "tie", "worse", "misfit"] | None = None  # among the measures fitted
    curve: list[tuple[float, float]] = []  # (aversion, criterion less its minimum)
    cutoff: float | None = None  # the height of `curve` that bounds the interval
    mean_return: float | None = None  # of an episode, in the fitted reward's units
    certainty_equivalent: float | None = None  # the sure return that is valued the same
    departures: list[Departure] = []  # those that were tried
    people: list[Person] = []
    population: dict[str, JsonValue] = {}  # what `inference.population` needs to draw more
    findings: list[Finding] = []
    notes: list[str] = []  # plain sentences: why a verdict was withheld, what was assumed

    def __getitem__(self, parameter: str) -> Estimate:
        return {estimate.parameter: estimate for estimate in self.estimates}[parameter]

    @property
    def misfit(self) -> bool:
        return any(each.verdict == "misfit" for each in (*self.findings, *self.estimates))  # type: ignore[attr-defined]

    @property
    def doubted(self) -> bool:
        """Whether a finding withholds `ok` from the fit as a whole."""
        return any(finding.verdict and not finding.parameters for finding in self.findings)

    @property
    def identified(self) -> bool:
        return not self.doubted and all(estimate.bounded for estimate in self.estimates)

    def plus(self, *findings: Finding | None) -> Self:
        """This fit with more findings; None stands for a check that found nothing."""
        return self.model_copy(update={"findings": [*self.findings, *filter(None, findings)]})


class Progress(Record):
    """One training iteration, averaged over its batches."""

    steps: int
    mean: float
    variance: float
    volatility: float
    entropy: float
    gradient_norm: float
    gradient_to_noise: float | None = None  # what convergence is judged by


class Returns(Record):
    """What a saved policy earned in its sampled episodes."""

    mean: float
    variance: float
    volatility: float  # the variance of one step's reward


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
    fits: list[Fit]  # the main method's come first, and then any cross-check's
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
    started_from: str | None = None  # the expert whose policy its training began with
    beaten_by: str | None = None  # one that does clearly better on this one's objective
    warnings: list[str] = []  # what went wrong in training
    training: list[Progress] = []
    route: Route | None = None
    returns: Returns | None = None
    settings: dict[str, JsonValue] = {}  # what the job's grids chose, by path

    @property
    def unsigned(self) -> Self:
        """As it may be shown: without the weights of a reward whose sign is open.

        The stored fit keeps them, since either sign predicts the choices. If the best fit's sign
        is open, no other fit settles it.
        """
        is_open = [any(f.code == "sign" and f.verdict for f in fit.findings) for fit in self.fits]
        if not any(is_open):
            return self
        speaking = [i for i, fit in enumerate(self.fits) if fit.method == self.fits[0].method]
        rivals = [i for i in speaking if self.fits[i].explains not in ("worse", "misfit")]
        every = any(is_open[i] for i in rivals)
        pairs = zip(self.fits, is_open, strict=True)
        fits = [_without_weights(fit) if own or every else fit for fit, own in pairs]
        return self.model_copy(update={"fits": fits})


def _without_weights(fit: Fit) -> Fit:
    def hidden(row: Estimate) -> Estimate:
        signed = re.match(r"(effect:|median:|type:\d+:)?weight:", row.parameter)
        if not signed or (row.fixed and row.estimate == 0):
            return row
        judged = row.verdict in ("ok", "not identified")
        verdict, reason = ("not identified", "sign") if judged else (row.verdict, row.reason)
        bare = {"parameter": row.parameter, "estimate": None, "truth": row.truth}
        return Estimate.model_validate(bare | {"verdict": verdict, "reason": reason})

    def within(holder: Any) -> Any:
        return holder.model_copy(update={"estimates": list(map(hidden, holder.estimates))})

    parts = {name: list(map(within, getattr(fit, name))) for name in ("people", "departures")}
    return within(fit).model_copy(update=parts)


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
        "reason": _TEXT,
        "scope": _TEXT,
        "log_likelihood": _NUMBER,
        "p_value": _NUMBER,
        "reliability": _NUMBER,
        "started_from": _TEXT,
        "beaten_by": _TEXT,
        "robust_low": _NUMBER,
        "robust_high": _NUMBER,
    }
)


def to_table(results: Iterable[Result]) -> pa.Table:
    """One row per expert, risk measure, method and parameter."""
    rows = [
        dict(result) | dict(fit) | dict(estimate)
        for result in results
        for fit in result.unsigned.fits
        for estimate in fit.estimates
    ]
    table = pa.Table.from_pylist(rows, SCHEMA)
    for path in dict.fromkeys(path for row in rows for path in row["settings"]):
        values = [row["settings"].get(path) for row in rows]
        table = table.append_column(f"setting:{path}", _setting_column(values))
    return table


def _setting_column(values: list[Any]) -> pa.Array:
    """Numbers or booleans if all are, and otherwise text, with lists and mappings as JSON."""
    kinds = {type(value) for value in values if value is not None}
    if kinds <= {int, float} or kinds == {bool}:
        return pa.array(values)
    return pa.array([x if x is None or isinstance(x, str) else json.dumps(x) for x in values])


def people_table(results: Iterable[Result]) -> pa.Table:
    """One row per person, preference and parameter; none unless a population was fitted."""
    rows = [
        {"expert": result.expert, "risk": fit.risk, "person": person.person}
        | {"unpredicted": person.unpredicted}
        | dict(estimate)
        | _types(person.chances)
        for result in results
        for fit in result.unsigned.fits
        for person in fit.people
        for estimate in person.estimates
    ]
    types = sorted({name for row in rows for name in row if name.startswith("p_type_")})
    columns = dict.fromkeys(("person", "risk", "parameter"), _TEXT)
    columns |= dict.fromkeys(("estimate", "low", "high"), _NUMBER)
    columns |= {"type": pa.int64(), **dict.fromkeys(types, _NUMBER)} if types else {}
    return pa.Table.from_pylist(
        rows, pa.schema(columns | {"expert": _TEXT, "unpredicted": pa.bool_()})
    )


def _types(chances: list[float]) -> dict[str, float]:
    """The likeliest type, numbered from 1, and the chance of each."""
    each = {f"p_type_{number}": chance for number, chance in enumerate(chances, 1)}
    return each | {"type": chances.index(max(chances)) + 1} if chances else {}
