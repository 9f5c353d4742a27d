"""The job file's `objective`: what `infer` recovered, as the keys of an experiment."""

import logging
import re
from pathlib import Path
from typing import Any

from ragirl_ray.errors import InputError, unknown
from ragirl_ray.paths import expanded
from ragirl_ray.risk import measure
from ragirl_ray.sweep.job import Experiment

Row = dict[str, Any]  # of estimates.csv
_log = logging.getLogger(__name__)


def with_objective(experiment: Experiment, home: Path) -> Experiment:
    """Fills in the keys that the experiment leaves out. Its folder is relative to `home`."""
    from ragirl_ray.fitted import load  # workers never need it

    assert experiment.objective
    place = experiment.objective.folder
    if re.search(r"://[^/:@]*:[^@]*@", place):
        raise InputError("run.json would keep the key in this URI. Set it in the environment.")
    run = load(place if "://" in place else home / expanded(place))
    if run.record.command != "infer":
        raise InputError(f"{place} is a sweep. Run `ragirl infer` on one expert's episodes.")
    rows = _of_group(run.table.to_pylist(), experiment.objective.group)
    fit = _best_fit(rows, experiment.label)
    given = {f"weight:{name}": value for name, value in (experiment.weights or {}).items()}
    weights = {
        name.removeprefix("weight:"): given[name] if name in given else _settled(fit, name)
        for name in fit
        if name.startswith("weight:")
    }
    if weights.keys() <= (experiment.weights or {}).keys():
        weights = {}  # the job's order, which matters where features come in order
    keys: dict[str, Any] = {"weights": weights | (experiment.weights or {})}
    if not experiment.risk:
        keys["risk"] = next(iter(fit.values()))["risk"]
    if not experiment.aversion:
        keys["aversion"] = [_settled(fit, "aversion")]
    if experiment.temperature is None:
        keys["temperature"] = _settled(fit, "temperature")
    if "gamma" not in experiment.model_fields_set:
        held = run.record.settings.get("gamma") or 1.0
        keys["gamma"] = _settled(fit, "discount") if "discount" in fit else held
    habits = [n for n in fit if n.partition(":")[0] in ("lapse", "bias") and fit[n]["estimate"]]
    if habits:
        _log.warning("objective: the expert is trained without the fit's %s.", ", ".join(habits))
    return experiment.model_copy(update=keys)


def _of_group(rows: list[Row], group: str | None) -> list[Row]:
    groups = list(dict.fromkeys(row["expert"] for row in rows))
    if group is None and len(groups) > 1:
        raise InputError(
            f"it has a fit for each of {', '.join(groups)}. Choose one, as in "
            f"{{folder: DIR, group: {groups[0]}}}."
        )
    if group is not None and group not in groups:
        raise unknown("group", group, groups)
    return [row for row in rows if group in (None, row["expert"])]


def _best_fit(rows: list[Row], label: str) -> dict[str, Row]:
    """By parameter. It is of the measure that the job names, or else of the best."""
    fits: dict[tuple[str, str], dict[str, Row]] = {}
    for row in rows:
        if row["method"] in ("gmm", "likelihood"):  # the others give no verdicts
            fits.setdefault((row["risk"], row["method"]), {})[row["parameter"]] = row
    heads = [next(iter(fit.values())) for fit in fits.values()]
    if not heads:
        raise InputError("it has no fit by gmm or the likelihood.")
    if label:
        wanted = _unscoped(measure(label).label)
        if not (named := [head for head in heads if _unscoped(head["risk"]) == wanted]):
            raise unknown("fit", wanted, dict.fromkeys(head["risk"] for head in heads))
        heads = named
    elif leading := [head for head in heads if head["explains"] in ("best", "tie")]:
        heads = sorted(leading, key=lambda head: head["explains"] != "best")
    head = min(heads, key=lambda head: head["scope"] == "decision")
    if not label and ":" in (name := head["risk"].partition("(")[0]):
        raise InputError(
            f"its preference is {name}, and a folder never makes ragirl import code. If you trust "
            f"that module, add `risk: {head['risk']}`."
        )
    measure(label or head["risk"])  # it refuses a preference that cannot judge episodes
    if head["scope"] == "decision":
        raise InputError(
            f"its fit of {head['risk']} judges one decision at a time, and an expert is trained "
            f"on whole episodes. Fit again with --risk '{head['risk'].partition('(')[0]}"
            "(scope=episode)'."
        )
    return fits[head["risk"], head["method"]]


def _unscoped(label: str) -> str:
    name, _, options = label.rstrip(")").partition("(")
    kept = [each for each in options.split(", ") if each and not each.startswith("scope=")]
    return f"{name}({', '.join(kept)})" if kept else name


def _settled(fit: dict[str, Row], parameter: str) -> float:
    """An estimate that is ok. The temperature is only noise, so a rough one serves."""
    row = fit.get(parameter, {})
    value, verdict = row.get("estimate"), row.get("verdict")
    if value is not None and verdict in ("ok", None):
        return value
    if value is not None and (parameter, verdict) == ("temperature", "not identified"):
        _log.warning("objective: using a temperature of %.3g, which is not identified.", value)
        return value
    state = "has no estimate" if value is None else f"of {value:.3g} has the verdict '{verdict}'"
    key = {"discount": "gamma"}.get(parameter, parameter)
    if parameter.startswith("weight:"):
        key = f"weights: {{{parameter.removeprefix('weight:')}: VALUE}}"
    raise InputError(
        f"its {parameter} {state}. To train all the same, give the experiment `{key}`."
    )
