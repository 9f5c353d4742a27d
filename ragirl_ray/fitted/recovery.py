"""Parameter recovery: simulate a study, fit it as its data would be, and score the fits."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.optimize import linear_sum_assignment
from scipy.stats import binomtest, norm

from ragirl_ray.estimates import Estimate, Fit, Record
from ragirl_ray.fitted.chooser import differ
from ragirl_ray.fitted.simulation import Cast, Size, simulate
from ragirl_ray.fitted.study import Stage, Study
from ragirl_ray.inference.analysis import fit_groups
from ragirl_ray.inference.estimators.population import Population
from ragirl_ray.inference.evidence.odds.supplied import Finite
from ragirl_ray.inference.options import Options
from ragirl_ray.inference.reading import read_evidence
from ragirl_ray.model.problem import Problem
from ragirl_ray.model.rules import stakes

POWER = 0.8  # what is commonly called enough
TYPED = re.compile(r"type:(\d+):(.+)")

_NUMBERS = "truth", "bias", "rmse", "coverage", "power", "ok", "width", "correlation", "null"
SCHEMA = pa.schema(
    {"parameter": pa.string(), **dict.fromkeys(_NUMBERS, pa.float64())}
    | {"estimated": pa.int64(), "replications": pa.int64(), "expert": pa.string()}
)


class Refit(Record):
    """What one simulated study found, for one group."""

    expert: str
    estimates: list[Estimate]
    correlations: dict[str, float] = {}  # of people's estimates with their true values
    people: int
    rows: int


def replicate(study: Study, size: Size, seed: int, number: int) -> list[Refit]:
    """Its random numbers depend on the seed and its own number alone."""
    rng, refits = np.random.default_rng([seed, number]), []
    for stage in study.stages:
        stage = replace(stage, chances=None)  # the truth is the agent itself, with no offsets
        if stage.places is not None:  # supplied odds know their actions by number
            stage = replace(stage, labels=tuple(map(str, range(stage.mdp.actions))))
        simulated = simulate(replace(study, stages=[stage]), size, rng)
        options = refit_options(study, stage, simulated.columns)
        fit = fit_groups(read_evidence(simulated.log, options))[0].result.fits[0]
        (cast,) = simulated.casts
        refit = Refit(
            expert=stage.name,
            estimates=fit.estimates,
            correlations=_correlations(fit, cast),
            people=int(cast.people.max()) + 1,
            rows=len(simulated.log),
        )
        refits.append(refit)
    return refits


def refit_options(study: Study, stage: Stage, columns: dict[str, Any]) -> Options:
    """The analysis that the study's own data would get, in the truth's unit of reward."""
    given, truth, chosen = study.options, stage.population.truth(), stage.agent.preference
    fix = {name: value for name, value in given.fix.items() if name in stage.population.links}
    setter = Problem(stage.mdp.feature_names, fixed=fix).scale_setter(chosen)
    if setter not in fix and abs(truth[setter]) != 1 and chosen.scale_free(stage.mdp.wealth):
        fix[setter] = truth[setter]
    fix |= {name: truth[name] for name in truth.keys() & {stakes.UNIT.name}}
    each = given.person or differ(stage.population)
    return Options.of(
        **columns | {"by": None},
        task=given.task,
        dynamics=None if stage.places is None else Finite(stage.mdp, stage.places),
        risk=chosen,
        method="likelihood",
        gamma=given.gamma,
        fix=fix,
        free=[name for name in stage.agent.problem.freed if name not in fix] or given.free,
        person=columns["cluster"] if each else None,
        effect=given.effect,
        types=stage.population.types,
    )


def _correlations(fit: Fit, cast: Cast) -> dict[str, float]:
    """Between people's true and estimated values, each averaged over the person's episodes."""
    if (population := Population.of(fit)) is None:
        return {}
    labels = (cast.people + 1).astype(str).tolist()
    found = population.known(fit.people, labels, cast.covariates)
    counts, correlations = np.bincount(cast.people), {}
    for name, true in cast.values.items():
        pair = np.array([np.bincount(cast.people, x) / counts for x in (true, found[name])])
        if (np.ptp(pair, axis=1) > 1e-9 * abs(pair).max(1)).all():
            correlations[name] = float(np.corrcoef(pair)[0, 1])
    return correlations


def scored(study: Study, replications: list[list[Refit]]) -> pa.Table:
    """recovery.csv: a row for each parameter that was estimated."""
    rows = []
    for place, stage in enumerate(study.stages):
        refits, truth = [each[place] for each in replications], stage.population.truth()
        own = stage.agent.parameters.values()
        neutral = {each.name: truth.get(each.like or "", each.neutral) for each in own}
        found = defaultdict(list)
        for estimate in (e for refit in refits for e in _as_planned(refit, truth) if not e.fixed):
            found[estimate.parameter].append(estimate)
        for name in filter(truth.__contains__, found):
            row = _score(found[name], truth[name], _null(name, neutral), len(refits))
            row["correlation"] = _mean(r.correlations.get(name) for r in refits)
            rows.append(row | {"parameter": name, "expert": stage.name})
    return pa.Table.from_pylist(rows, SCHEMA)


def _as_planned(refit: Refit, truth: dict[str, float]) -> list[Estimate]:
    """A fit numbers its types in its own order, so each takes that of the planned one nearest."""
    typed = {
        m[0]: (int(m[1]) - 1, m[2]) for e in refit.estimates if (m := TYPED.match(e.parameter))
    }
    count = len({number for number, _ in typed.values()})
    distances = np.zeros((count, count))
    for row in (row for row in refit.estimates if row.parameter in typed):
        number, name = typed[row.parameter]
        if row.estimate is not None and (width := (row.high or 0) - (row.low or 0)):
            planned = np.array([truth[f"type:{each + 1}:{name}"] for each in range(count)])
            distances[number] += ((planned - row.estimate) / width) ** 2
    numbers = linear_sum_assignment(distances)[1] + 1
    names = {old: f"type:{numbers[number]}:{name}" for old, (number, name) in typed.items()}
    return [
        row.model_copy(update={"parameter": names.get(row.parameter, row.parameter)})
        for row in refit.estimates
    ]


def _null(name: str, neutral: dict[str, float]) -> float:
    """The value that says there is nothing to find."""
    if name.startswith(("median:", "type:")):
        return next((x for each, x in neutral.items() if f":{each}:" in f"{name}:"), 0.0)
    return neutral.get(name, 0.0)


def _score(found: list[Estimate], truth: float, null: float, count: int) -> dict[str, Any]:
    errors = np.array([each.estimate - truth for each in found if each.estimate is not None])
    ends = [(e.low, e.high) for e in found if e.low is not None and e.high is not None]
    return {
        "truth": truth,
        "null": null,
        "bias": _mean(errors),
        "rmse": np.sqrt(np.mean(errors**2)) if len(errors) else None,
        "coverage": _mean(low <= truth <= high for low, high in ends),
        "power": sum(not low <= null <= high for low, high in ends) / count,
        "ok": sum(each.verdict == "ok" for each in found) / count,
        "width": np.median([high - low for low, high in ends]) if ends else None,
        "estimated": len(errors),
        "replications": count,
    }


def _mean(values: Iterable[Any]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def advice(table: pa.Table, replications: list[list[Refit]]) -> list[str]:
    """Whether the study is large enough: for its effects, or else for its parameters."""
    people = sum(refit.people for refit in replications[0])
    choices = np.mean([sum(refit.rows for refit in each) for each in replications]) / people
    size = (
        f"{people:,} people with {choices:,.0f} choices each"
        if people > 1
        else f"{choices:,.0f} choices"
    )
    lines = [f"In {len(replications):,} simulated studies of {size}:"]
    for row in table.to_pylist():
        name = row["parameter"]
        if (
            name.startswith(("spread:", "median:", "type:", "correlation:"))
            or name == "temperature"
        ):
            continue
        group = f" ({row['expert']})" if row["expert"] != "all" else ""
        lines.append(f"{name}{group} {_verdict(row, people)}")
    return lines


def _verdict(row: dict[str, Any], people: int) -> str:
    power, count = row["power"], row["replications"]
    low, high = binomtest(round(power * count), count).proportion_ci(method="wilson")
    share = f"{power:.0%} (95% interval {low:.0%} to {high:.0%})"
    if row["truth"] == row["null"]:
        return f"is truly {row['null']:g}, and is wrongly told from it in {share}."
    found = f"is told from {row['null']:g} in {share}, and `ok` in {row['ok']:.0%}"
    if low >= POWER:
        return f"{found}: enough."
    if high >= POWER:
        return (
            f"{found}: perhaps enough for a power of {POWER:.0%}. More --replications would tell."
        )
    if low <= 0.05:
        return f"{found}: far from enough."
    # A test's distance from its null grows with the square root of the number of people.
    factor = ((norm.ppf(0.975) + norm.ppf(POWER)) / (norm.ppf(0.975) + norm.ppf(power))) ** 2
    need = (
        f"{np.ceil(people * factor):,.0f} people"
        if people > 1
        else f"{factor:.1f} times the choices"
    )
    return f"{found}: not enough. A power of {POWER:.0%} needs roughly {need}."
