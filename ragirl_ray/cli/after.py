"""`ragirl predict`, `simulate` and `recover`."""

import sys
from typing import Annotated, Any

from typer import Argument, Option

from ragirl_ray.cli.options import (
    Address,
    Cpus,
    Decimal,
    Effect,
    Encoding,
    Fix,
    Log,
    Many,
    One,
    Where,
    assignments,
    many,
    one,
    paths,
)

Count = int | None
Fitted = Annotated[One, Argument(metavar="DIR", help="A folder of `infer`. Leave it out to plan.")]
OutFile = Annotated[str, one("FILE", "A .csv or .parquet file to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")]
Task = Annotated[One, one("FILE|NAME", "The options and their odds. Default: the fit's.")]
Design = Annotated[One, one("LOG", "The trials to offer. Default: those of the fitted log.")]
Risk = Annotated[One, one("NAME", "The preference. Default: the best that was fitted.")]
Set = Annotated[Many, many("PARAMETER=VALUE", "In place of the fit's, as in spread:aversion=0.1.")]
People = Annotated[Count, one("N", "Default: as many as the design has.")]
Episodes = Annotated[Count, one("N", "Of each person. Default: the design's.")]
Steps = Annotated[Count, one("N", "Stop each episode after this many.")]
Seed = Annotated[int, one("N", "Of the random numbers.")]
Person = Annotated[One, one("COLUMN", "Who chooses.")]
Action = Annotated[One, one("NAME", "What to call the column of choices.")]
Gamma = Annotated[float | None, one("G", "The discount, with no fit. Default: 1.")]


def predict(
    folder: Annotated[str, Argument(metavar="DIR", help="A folder of `infer`.")],
    log: Log,
    out: OutFile,
    task: Task = None,
    risk: Risk = None,
    set: Set = None,
    where: Where = None,
    person: Person = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a log with the chance of each option in each row."""
    options = _options(locals(), "folder", "log", "out", "overwrite")

    from ragirl_ray.cli.tables import say
    from ragirl_ray.fitted import prediction
    from ragirl_ray.fitted.files import check_file, write_file
    from ragirl_ray.fitted.saved import Saved

    check_file(out, log)
    as_text = out.lower().endswith(".csv")
    table, notes = prediction.predict(Saved.open(folder), paths(log), as_text, **options)
    say(*notes, f"Wrote {len(table):,} rows to {write_file(out, table, overwrite)}")


def simulate(
    out: OutFile,
    folder: Fitted = None,
    task: Task = None,
    design: Design = None,
    risk: Risk = None,
    set: Set = None,
    people: People = None,
    episodes: Episodes = None,
    steps: Steps = None,
    seed: Seed = 0,
    person: Person = None,
    effect: Effect = None,
    action: Action = None,
    gamma: Gamma = None,
    where: Where = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a new log, from a fit or from a task and a design."""
    options = _options(locals(), "folder", "out", "overwrite")

    from ragirl_ray.cli.tables import say
    from ragirl_ray.fitted.files import check_file, write_file
    from ragirl_ray.fitted.run import simulated
    from ragirl_ray.readers.outputs import marked_as_simulated

    check_file(out, [design] if design else [])
    table, notes = simulated(folder, **options)
    table = marked_as_simulated(table)
    say(*notes, f"Wrote {len(table):,} rows to {write_file(out, table, overwrite)}")


def recover(
    out: Annotated[str, one("DIR2", "The folder for the results. Run it again to resume.")],
    folder: Fitted = None,
    replications: Annotated[int, one("N", "How many studies to simulate and fit.")] = 200,
    task: Task = None,
    design: Design = None,
    risk: Risk = None,
    set: Set = None,
    fix: Fix = None,
    people: People = None,
    episodes: Episodes = None,
    steps: Steps = None,
    seed: Seed = 0,
    person: Person = None,
    effect: Effect = None,
    action: Action = None,
    gamma: Gamma = None,
    where: Where = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    cpus: Cpus = None,
    address: Address = None,
) -> None:
    """Simulate a study many times and fit each, to learn whether it is large enough."""
    options = _options(locals(), "folder", "out")
    options["fix"] = assignments("--fix", fix)

    from ragirl_ray.cli.tables import console, number, say, table
    from ragirl_ray.store.folder import Folder
    from ragirl_ray.sweep.recovery import RECOVERY, run_recovery

    found, lines = run_recovery(folder, out, typed=["ragirl", *sys.argv[1:]], **options)
    shown = "truth", "bias", "rmse", "coverage", "power", "ok", "correlation"
    rows = table("parameter", *shown, numbers=shown)
    for row in found.to_pylist():
        group = "" if row["expert"] == "all" else f" ({row['expert']})"
        rows.add_row(row["parameter"] + group, *(number(row[name]) for name in shown))
    console().print("", rows, "")
    say(*lines, "", f"Every column: {Folder(out).shown(RECOVERY)}")


def _options(given: dict[str, Any], *others: str) -> dict[str, Any]:
    options = {name: value for name, value in given.items() if name not in others}
    return options | {"set": assignments("--set", options["set"])}
