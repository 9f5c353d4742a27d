"""`ragirl infer`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ragirl_ray.errors import InputError

MOST_DESCRIBED = 12  # groups; past that the terminal shows only their tables


def _one(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text)


def _many(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=f"{text} Repeatable.")


Many = list[str] | None
One = str | None


def infer(
    log: Annotated[Path, Argument(metavar="LOG", help="One row per decision; see docs/input.md.")],
    out: Annotated[str, _one("DIR", "The folder for the results.")],
    episode: Annotated[Many, _many("COLUMN", "Which episode a row belongs to.")] = None,
    step: Annotated[One, _one("COLUMN", "The order in an episode. Default: the file's.")] = None,
    observe: Annotated[Many, _many("COLUMN", "What was known before acting.")] = None,
    action: Annotated[Many, _many("COLUMN", "The decision.")] = None,
    feature: Annotated[Many, _many("COLUMN|NAME=EXPRESSION", "A part of the reward.")] = None,
    risk: Annotated[Many, _many("NAME", "A risk measure. Default: compare them all.")] = None,
    gamma: Annotated[float, _one("G", "The discount.")] = 1.0,
    policy: Annotated[One, _one("table|linear|mlp", "Default: the best on held-out rows.")] = None,
    fix: Annotated[Many, _many("PARAMETER=VALUE", "As in aversion=0 or weight:profit=1.")] = None,
    cluster: Annotated[One, _one("COLUMN", "The independent unit, such as the person.")] = None,
    by: Annotated[One, _one("COLUMN", "One fit for each value.")] = None,
    cut_off: Annotated[One, _one("EXPRESSION", "Marks unfinished episodes; true for all.")] = None,
    dynamics: Annotated[One, _one("FILE|ENV", "Known dynamics: .npz or an environment.")] = None,
    action_type: Annotated[One, _one("discrete|continuous", "Default: by the values.")] = None,
    decimal: Annotated[One, _one("point|comma", "Where the file is ambiguous.")] = None,
    date_order: Annotated[One, _one("day-first|month-first", "Likewise.")] = None,
    known: Annotated[Many, _many("COLUMN", "An observation that is surely no outcome.")] = None,
) -> None:
    """Recover the reward and risk aversion behind a log of decisions."""
    options = {name: value for name, value in locals().items() if name != "log"}
    options["fix"] = dict(map(_fixed, fix or []))

    from ragirl_ray.cli.tables import console, print_results
    from ragirl_ray.inference import analyse
    from ragirl_ray.report.summary import describe
    from ragirl_ray.store.folder import Folder

    terminal = console()
    with terminal.status("Fitting"):
        results = analyse(log, **options)
    print_results(results)
    for result in results if len(results) <= MOST_DESCRIBED else []:
        terminal.print(f"\n{result.expert}" if len(results) > 1 else "", style="bold")
        terminal.print(describe(result), width=min(terminal.width, 100))
    terminal.print(f"\nReport: {Folder(out).shown('report.html')}", soft_wrap=True)


def _fixed(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise InputError(f"--fix takes PARAMETER=VALUE, as in aversion=0, not {text!r}.") from None
