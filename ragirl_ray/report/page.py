"""Puts the words, tables and figures together as files."""

import re
from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from ragirl_ray.estimates import Result
from ragirl_ray.report import (
    answer,
    calibration,
    criterion,
    departures,
    forest,
    grids,
    gridworld,
    people,
    provenance,
    tables,
    training,
    trust,
)
from ragirl_ray.report.advice import Step, advised
from ragirl_ray.report.commands import Commands
from ragirl_ray.report.findings import compared, main_fit
from ragirl_ray.report.headline import headline, overview
from ragirl_ray.report.latex import latex
from ragirl_ray.report.names import column_name
from ragirl_ray.report.shown import shown
from ragirl_ray.report.statements import tail
from ragirl_ray.report.style import styled, svg
from ragirl_ray.report.summary import UNCONVERGED, details
from ragirl_ray.report.terms import Glossary
from ragirl_ray.report.text import counted, number, percent, plain
from ragirl_ray.report.variants import told_apart
from ragirl_ray.store.record import RunRecord


def files(
    results: list[Result], title: str, record: RunRecord | None, commands: Commands
) -> dict[str, bytes]:
    settings, resolved = commands.settings, record.resolved if record else {}
    gridded = shown(results, settings)  # a grid's figure keeps its experts in one panel
    results = shown(told_apart(results, resolved), settings)
    with styled():
        sections = {
            "answer": [
                *(answer.charts(results) or forest.charts(results)),
                *grids.charts(gridded),
            ],
            "people": people.charts(results),
            "trust": [c for part in (calibration, criterion, trust) for c in part.charts(results)],
            "experts": [*training.charts(results), *gridworld.charts(results)],
        }
        charts = [chart for group in sections.values() for chart in group]
        drawn = {chart.name: svg(chart.figure) for chart in charts}
        narrow = {chart.name: svg(chart.narrow) for chart in charts if chart.narrow}
    fault = provenance.known_fault(record) if record else ""
    page = _template().render(
        title=title,
        lead=overview(results),
        step=Step(provenance.RERUN, commands.again()) if fault else advised(results, commands),
        fault=fault,
        unconverged=UNCONVERGED,
        blind=not record or record.format > 1,
        results=results,
        sweep=any(result.env for result in results),
        person=column_name(settings.get("person") or "Person"),
        charts=sections,
        images=drawn,
        narrow=narrow,
        glossary=Glossary(),
        origin=list(provenance.origin(record)) if record else [],
        settings=list(provenance.flat(dict(settings))),
        budgets=provenance.budgets(results, resolved),
        most_settings=provenance.MOST_SETTINGS,
    )
    return {
        "report.html": page.encode(),
        **{f"figures/{name}.svg": image for name, image in drawn.items()},
        "estimates.tex": latex(results, fault).encode(),
    }


def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("ragirl_ray.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else plain(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    words = compared, counted, details, headline, main_fit, number, percent, tail
    cells = tables.answer, tables.extras, tables.people, tables.role, tables.rows
    environment.filters |= {each.__name__: each for each in (*words, *cells)}
    environment.filters |= {"uri": _uri, "prose": _prose, "departures": departures.table}
    return environment.get_template("report.html")


def _uri(image: bytes) -> Markup:
    return Markup(f"data:image/svg+xml;base64,{b64encode(image).decode()}")


def _prose(text: str) -> Markup:
    """With each option set as code, which keeps it on one line."""
    return Markup(re.sub(r"--[a-z][a-z-]*", r"<code>\g<0></code>", str(escape(plain(text)))))
