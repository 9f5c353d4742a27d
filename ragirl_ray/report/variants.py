"""Tells apart experts that would share a place in a figure, by the settings that differ."""

from typing import Any

from ragirl_ray.estimates import Result
from ragirl_ray.report.findings import family, grouped
from ragirl_ray.store.experts import planned_id

SETTINGS = ("temperature", "gamma", "episodes", "fit", "methods")
LONGEST_VALUE = 12  # characters; a longer value, such as a map, is given a number


def told_apart(results: list[Result], resolved: dict[str, Any]) -> list[Result]:
    """The results, with those settings added to their `env`. `resolved` is run.json's."""
    known = [
        result for result in results if planned_id(result.expert) in resolved.get("experts", {})
    ]
    labels: dict[str, str] = {}
    for members in grouped(known, family).values():
        if len({(result.aversion, result.seed) for result in members}) < len(members):
            labels |= _labels({r.expert: _settings(r.expert, resolved) for r in members})
    return [
        r.model_copy(update={"env": f"{r.env} ({labels[r.expert]})"}) if labels.get(r.expert) else r
        for r in results
    ]


def _settings(expert: str, resolved: dict[str, Any]) -> dict[str, str]:
    own = resolved["experts"][planned_id(expert)]
    env = resolved["environments"][own["env"]]
    found = env["options"] | own["training"] | {key: own[key] for key in SETTINGS}
    found["siblings"] = own.get("siblings")
    found |= {f"fixed {name}": value for name, value in own["fix"].items()}
    found |= {f"weight:{name}": value for name, value in (env["weights"] or {}).items()}
    found["horizon"] = env["horizon"] or found.get("horizon")
    found["prices"] = found.pop("closes", None)
    return {key: f"{v:g}" if isinstance(v, float) else str(v) for key, v in found.items()}


def _labels(settings: dict[str, dict[str, str]]) -> dict[str, str]:
    words: dict[str, list[str]] = {expert: [] for expert in settings}
    for key in sorted({key for own in settings.values() for key in own}):
        values = {expert: own.get(key, "unset") for expert, own in settings.items()}
        kinds = list(dict.fromkeys(values.values()))
        long = max(map(len, kinds)) > LONGEST_VALUE
        for expert, value in values.items() if len(kinds) > 1 else ():
            words[expert].append(f"{key} {kinds.index(value) + 1 if long else value}")
    return {expert: ", ".join(own) for expert, own in words.items()}
