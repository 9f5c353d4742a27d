"""The report: one page, its figures and its table, made from results alone."""

from typing import Any

from ragirl_ray.estimates import Result
from ragirl_ray.report.commands import Commands
from ragirl_ray.store.earlier import publish
from ragirl_ray.store.folder import Folder
from ragirl_ray.store.record import RunRecord


def render(
    results: list[Result],
    title: str,
    settings: dict[str, Any],
    record: RunRecord | None = None,
    commands: Commands | None = None,
) -> dict[str, bytes]:
    """report.html, figures/*.svg and estimates.tex by relative path; the same bytes every time.

    `settings` are the run's options, and `record` says what made the estimates. With
    `commands`, the next step is written out as one.
    """
    # Imported here so that `summary` can be used without loading matplotlib.
    from ragirl_ray.report.page import files

    return files(results, title, record, commands or Commands(settings))


def write_report(folder: Folder, results: list[Result], record: RunRecord) -> None:
    commands = Commands.of(folder, record)
    publish(folder, render(results, record.title, record.settings, record, commands))
