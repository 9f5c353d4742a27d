"""The report: one page, its figures and its table, made from results alone."""

from typing import Any

from ragirl_ray.estimates import Result


def render(results: list[Result], title: str, settings: dict[str, Any]) -> dict[str, bytes]:
    """report.html, figures/*.svg and estimates.tex by relative path; the same bytes every time.

    `settings` is JSON-like provenance, shown at the end of the page.
    """
    # Imported here so that `summary` can be used without loading matplotlib.
    from ragirl_ray.report.page import files

    return files(results, title, settings)
