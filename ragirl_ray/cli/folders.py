"""`ragirl status` and `ragirl report`, which need only the output folder."""

import time
from typing import Annotated

from typer import Argument, Option

Directory = Annotated[str, Argument(metavar="DIR", help="A path or an s3:// URI.")]


def status(
    folder: Directory,
    watch: Annotated[bool, Option("--watch", help="Keep it fresh until the run ends.")] = False,
) -> None:
    """Show each expert's stage, progress, convergence and estimate."""
    from rich.live import Live

    from ragirl_ray.cli.tables import console, status_view
    from ragirl_ray.store.lock import BEAT_SECONDS
    from ragirl_ray.store.status import read_status

    terminal, now, shown = console(), read_status(folder), None
    with Live(console=terminal, transient=True, auto_refresh=False) as live:
        while watch and now.state == "running":
            if terminal.is_terminal:
                live.update(status_view(now, terminal.width, active_first=True), refresh=True)
            elif now.experts != shown:
                terminal.print(status_view(now, terminal.width))
            time.sleep(BEAT_SECONDS)
            shown, now = now.experts, read_status(folder)
    terminal.print(status_view(now, terminal.width))


def report(folder: Directory) -> None:
    """Rebuild a folder's report.html, figures and LaTeX table."""
    from ragirl_ray.cli.tables import say
    from ragirl_ray.errors import InputError
    from ragirl_ray.report import write_report
    from ragirl_ray.store.folder import Folder
    from ragirl_ray.store.lock import locked
    from ragirl_ray.store.record import read_record
    from ragirl_ray.store.results import read_results

    record = read_record(run := Folder(folder))
    if record.command == "recover":
        raise InputError(f"A recovery study has no report. See {run.shown('recovery.csv')}.")
    with locked(run):
        write_report(run, read_results(run), record)
    say(run.shown("report.html"))
