"""Puts the words, tables and figures together as files."""

import json
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ragirl_ray.estimates import Result
from ragirl_ray.report import answer, criterion, forest, gridworld, tables, training, trust
from ragirl_ray.report.findings import family, grouped
from ragirl_ray.report.style import styled, svg
from ragirl_ray.report.summary import describe, overview
from ragirl_ray.report.text import counted, number, percent, plain

LONGEST_VALUE, MOST_SETTINGS = 160, 300


def files(results: list[Result], title: str, settings: dict[str, Any]) -> dict[str, bytes]:
    results = _in_order(results)
    with styled():
        sections = {
            "answer": answer.charts(results) or forest.charts(results),
            "trust": [*criterion.charts(results), *trust.charts(results)],
            "experts": [*training.charts(results), *gridworld.charts(results)],
        }
        drawn = {chart.name: svg(chart.figure) for group in sections.values() for chart in group}
    page = (
        _environment()
        .get_template("report.html")
        .render(
            title=title,
            lead=overview(results),
            results=results,
            sweep=any(result.env for result in results),
            answers=list(map(tables.answer, results)),
            charts=sections,
            images={name: b64encode(image).decode() for name, image in drawn.items()},
            settings=list(_flat(settings)),
            most_settings=MOST_SETTINGS,
        )
    )
    return {
        "report.html": page.encode(),
        **{f"figures/{name}.svg": image for name, image in drawn.items()},
        "estimates.tex": tables.latex(results).encode(),
    }


def _in_order(results: list[Result]) -> list[Result]:
    """Families and groups stay as given; a family's experts go by aversion and seed."""
    return [
        result
        for members in grouped(results, family).values()
        for result in sorted(members, key=lambda r: (r.aversion or 0, r.seed or 0))
    ]


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("ragirl_ray.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else plain(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "describe": describe,
        "number": number,
        "percent": percent,
        "rows": tables.rows,
        "typeset": lambda numbers: numbers.replace("inf", "∞").replace("-", "−"),
    }
    return environment


def _flat(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Nested settings as dotted names and short values."""
    if isinstance(value, list | tuple) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flat(item, f"{path}.{key}" if path else str(key))
    else:
        text = (
            value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
        )
        yield plain(path, LONGEST_VALUE), plain(text, LONGEST_VALUE)
