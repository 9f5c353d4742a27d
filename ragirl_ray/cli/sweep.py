"""`ragirl sweep`, and its three stages as commands of their own."""

import sys
from collections.abc import Callable
from typing import Annotated

from typer import Argument, Option

from ragirl_ray.cli.options import Address, Cpus, Many, One, one
from ragirl_ray.errors import InputError
from ragirl_ray.sweep.importing import uncollected


def command(*stages: str) -> Callable[..., None]:
    def run(
        job: Annotated[str, Argument(metavar="JOB", help="A YAML file, or a built-in job's name.")],
        out: Annotated[str, Option(metavar="DIR", help="The run folder: a path or an s3:// URI.")],
        seeds: Annotated[Many, one("0,1,2", "Use these in place of the job's.")] = None,
        prices: Annotated[One, one("FILE", "Daily closes for every trading experiment.")] = None,
        start: Annotated[One, one("YYYY-MM-DD", "Their first day.")] = None,
        end: Annotated[One, one("YYYY-MM-DD", "Their last day.")] = None,
        cpus: Cpus = None,
        address: Address = None,
        dashboard: Annotated[bool, Option(help="Start a local Ray's dashboard.")] = True,
    ) -> None:
        with uncollected():
            from ragirl_ray.sweep.driver import ExpertsFailed, run_sweep

        try:
            table = run_sweep(
                job,
                out,
                stages=stages,
                seeds=_whole_numbers(seeds) if seeds else None,
                prices=prices,
                start=start,
                end=end,
                address=address,
                cpus=cpus,
                dashboard=dashboard,
                typed=["ragirl", *sys.argv[1:]],
            )
        except ExpertsFailed as error:
            if error.results:
                _conclude(out)
            raise
        if len(table):
            _conclude(out)

    return run


def _whole_numbers(texts: list[str]) -> list[int]:
    try:
        return [int(word) for word in " ".join(texts).replace(",", " ").split()]
    except ValueError:
        raise InputError(f"--seeds takes whole numbers, as in 0,1,2, not {texts[0]}.") from None


def _conclude(out: str) -> None:
    from ragirl_ray.cli.tables import print_aversions, say
    from ragirl_ray.store.earlier import ESTIMATES
    from ragirl_ray.store.folder import Folder
    from ragirl_ray.store.results import read_results

    print_aversions(read_results(folder := Folder(out)))
    say(f"Every parameter: {folder.shown(ESTIMATES)}")
    say(f"Report:          {folder.shown('report.html')}")
