"""From a book's slopes to fits, with the reward's sign from the second-order condition."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Estimate, Finding, Fit
from ragirl_ray.inference.checks import euler as checks
from ragirl_ray.inference.checks import gradient as common
from ragirl_ray.inference.euler.moments import Euler, adding
from ragirl_ray.inference.euler.slopes import Slopes
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.inference.gradient import compared
from ragirl_ray.inference.gradient.fitting import fit_gmm
from ragirl_ray.inference.gradient.parameters import Parameters
from ragirl_ray.inference.problem import Problem
from ragirl_ray.inference.rows import unidentified
from ragirl_ray.risk import Measure, Preference


@dataclass(frozen=True)
class _Holding(Problem):
    """The problem with one sign of the reward."""

    values: dict[str, float] = field(default_factory=dict)

    def held(self, preference: Preference) -> list[dict[str, float]]:
        return [self.values]


def fits(evidence: Evidence, measures: Sequence[Measure]) -> list[Fit]:
    book, episodes, problem = evidence.book, evidence.episodes, evidence.problem
    assert book is not None
    if problem.fixed.get("temperature"):
        raise InputError("--exogenous has no temperature. Fix it at 0 for a rule with no noise.")
    linked = book.looks_back and book.follows[episodes.steps[episodes.choices] == 0].any()
    if problem.gamma < 1 and linked:
        raise InputError(
            "--gamma discounts within episodes, and these fees cross them. Leave it out."
        )
    slopes = Slopes.of(book, episodes, {measure.per_step for measure in measures})
    found = [_fit(evidence, slopes, measure) for measure in measures]
    feasible = slopes.feasible
    note = checks.constrained(feasible.limited, feasible.held, feasible.budgeted)
    return [fit.plus(note) for fit in compared(found)]


def _fit(evidence: Evidence, slopes: Slopes, measure: Measure) -> Fit:
    episodes, problem, blocks = evidence.episodes, evidence.problem, slopes.blocks[measure.per_step]
    obstacle = checks.cut_off(episodes, measure) or checks.few_blocks(
        int(blocks.max()) + 1, slopes.along.shape[2], len(episodes), measure
    )
    if obstacle:
        return _shown(unidentified(measure, problem, "gmm", obstacle))
    moments, tried = Euler(episodes, slopes.along, blocks, measure, problem.gamma), []
    # A fee is too small and too loosely known to give the reward its unit.
    names = tuple(problem.feature_names[i] for i in np.argsort(~slopes.risky, kind="stable"))
    scaled, own = replace(problem, feature_names=names), slopes.instruments.own
    for held in scaled.held(measure):
        values = held if own else held | {"temperature": 0.0}
        fit = fit_gmm(moments, _Holding(**vars(problem), values=values))
        if fit.criterion is None:
            return _shown(fit)
        tried.append((fit, bends := _bends(moments, slopes, problem, fit)))
        if bends[0] < 0:
            break
    fit, bends = min(tried, key=lambda each: each[1][0] >= 0)
    if (order := checks.second_order(scaled, measure, bends)) and order.code == "sign":
        fit = _either_sign(fit, scaled.scale_setter(measure))
    findings = [
        *_departures(moments, slopes, problem, fit, blocks),
        common.misfit(fit),
        order,
        common.optimiser(fit),
        common.untested(fit),
        checks.blurred_kink(problem, slopes.resting),
        checks.noise_allowed(problem, own),
        checks.rescaled(problem.scale_setter(measure), scaled.scale_setter(measure)),
    ]
    return _shown(_in_units(fit, moments, problem, episodes.features).plus(*findings))


def _at(problem: Problem, fit: Fit, **others: float) -> Parameters:
    values = {row.parameter: row.estimate or 0.0 for row in fit.estimates}
    return Parameters.named(problem, values | others)


def _bends(moments: Euler, slopes: Slopes, problem: Problem, fit: Fit) -> list[float]:
    """The objective's curvature in the book's size: at the estimate, and at aversion's ends."""
    row, around = fit["aversion"], [moments.gather @ each for each in slopes.around]
    ends = np.array([row.estimate, row.low, row.high], float)
    # An open end bends as any large aversion does.
    ends = np.where(np.isinf(ends), np.sign(ends) * (row.unit or 1), np.nan_to_num(ends))
    points = [_at(problem, fit, aversion=end) for end in ends]
    return [
        sum(moments.value(each, at) - moments.value(moments.features, at) for each in around)
        for at in points
    ]


def _either_sign(fit: Fit, setter: str) -> Fit:
    either = Estimate(parameter=setter, estimate=fit[setter].estimate, low=-1, high=1)
    rows = [either if row.parameter == setter else row for row in fit.estimates]
    return fit.model_copy(update={"estimates": rows})


def _departures(
    moments: Euler, slopes: Slopes, problem: Problem, fit: Fit, blocks: np.ndarray
) -> list[Finding | None]:
    """What the moments that the fit leaves say of the log."""
    if any(row.estimate is None for row in fit.estimates if row.parameter != "temperature"):
        return []
    at = _at(problem, fit, temperature=0.0)
    gradient, noise = moments.gradients([at])[:, 0], moments.noise(at)

    def score(mix: np.ndarray) -> float:
        return float(gradient @ mix / (np.linalg.norm(noise @ mix) or 1))

    # Several signals may share a fault. It is laid at the one that would have earned most.
    probes = sorted(slopes.instruments.probes, key=lambda probe: -abs(gradient @ probe[1]))
    found = [checks.unused([(signal, score(mix)) for signal, mix in probes], moments.blocks)]
    if slopes.instruments.own:
        earned = adding(blocks, slopes.earned @ at.weights).sum(1)
        gain = earned.mean() / (earned.std() or 1) * np.sqrt(len(earned))
        found.insert(0, checks.moved(score(np.eye(len(gradient))[-1]), gain, moments.blocks))
    return found


def _in_units(fit: Fit, moments: Euler, problem: Problem, rows: np.ndarray) -> Fit:
    """A book's mean is small beside its spread, and the mean is what risk and fees eat into."""
    weights = _at(problem, fit).weights

    def scaled(row: Estimate) -> Estimate:
        features = moments.features if row.parameter == "aversion" else rows
        share = np.abs(features.mean(0) * weights).max() / ((features @ weights).std() or 1)
        return row.model_copy(update={"unit": row.unit and row.unit * min(float(share), 1)})

    return fit.model_copy(update={"estimates": list(map(scaled, fit.estimates))})


def _shown(fit: Fit) -> Fit:
    """The solver's temperature is a nuisance, and no noise of any particular shape."""
    rows = [row for row in fit.estimates if row.parameter != "temperature"]
    return fit.model_copy(update={"estimates": rows, "gradients": "exogenous"})
