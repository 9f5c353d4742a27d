"""`ragirl infer`."""

import sys
from typing import Annotated, get_args

from ragirl_ray.cli.options import (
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
from ragirl_ray.errors import InputError

MOST_DESCRIBED = 12  # groups; past that the terminal shows only their tables


def infer(
    out: Annotated[str, one("DIR", "The folder for the results.")],
    log: Annotated[Many, get_args(Log)[1]] = None,
    action: Annotated[Many, many("COLUMN", "The decision.")] = None,
    task: Annotated[One, one("FILE|NAME", "The options and their odds; see docs/tasks.md.")] = None,
    episode: Annotated[Many, many("COLUMN", "Which episode a row belongs to.")] = None,
    step: Annotated[One, one("COLUMN", "The order in an episode. Default: the file's.")] = None,
    observe: Annotated[Many, many("COLUMN", "What was known before acting.")] = None,
    feature: Annotated[Many, many("COLUMN|NAME=EXPRESSION", "A part of the reward.")] = None,
    exogenous: Annotated[Many, many("COLUMN", "An outcome that no action moves.")] = None,
    where: Where = None,
    risk: Annotated[Many, many("NAME", "A preference. Default: compare those that suit.")] = None,
    method: Annotated[Many, many("likelihood|gmm|girl", "Default: by the evidence.")] = None,
    gamma: Annotated[float | None, one("G", "The discount, if it is known.")] = None,
    fix: Fix = None,
    free: Annotated[Many, many("NAME|auto|none", "A departure to estimate, such as lapse.")] = None,
    candidate: Annotated[Many, many("NAME=EXPRESSION", "A feature that may not matter.")] = None,
    cluster: Annotated[One, one("COLUMN", "The independent unit, such as the person.")] = None,
    person: Annotated[One, one("COLUMN|NAME=EXPRESSION", "Fit each person, and all.")] = None,
    effect: Effect = None,
    types: Annotated[One, one("N|auto", "Fit a mixture of kinds of people.")] = None,
    by: Annotated[One, one("COLUMN", "One fit for each value.")] = None,
    policy: Annotated[One, one("table|linear|mlp", "Default: the best on held-out rows.")] = None,
    probability: Annotated[Many, many("COLUMN", "Each action's, in sorted order.")] = None,
    dynamics: Annotated[One, one("FILE|ENV", "Known: .npz, a task or an environment.")] = None,
    agent: Annotated[One, one("MODULE:NAME", "The policy itself; see docs/agents.md.")] = None,
    env: Annotated[One, one("ENV", "With no log: run --agent in this environment.")] = None,
    episodes: Annotated[int | None, one("N", "The most to run. Default: while they help.")] = None,
    horizon: Annotated[int | None, one("N", "The most steps in each. Default: its own.")] = None,
    seed: Annotated[int | None, one("N", "Of those episodes. Default: 0.")] = None,
    cut_off: Annotated[One, one("EXPRESSION", "Marks unfinished episodes; true for all.")] = None,
    episode_start: Annotated[One, one("CONDITION", "Marks the rows that open an episode.")] = None,
    episode_length: Annotated[int | None, one("N", "Cut a series into such episodes.")] = None,
    action_type: Annotated[One, one("discrete|continuous", "Default: by the values.")] = None,
    known: Annotated[Many, many("COLUMN", "An observation that is surely no outcome.")] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    date_order: Annotated[One, one("day-first|month-first", "Likewise.")] = None,
) -> None:
    """Recover the reward and risk aversion behind a log of decisions, or an agent."""
    options = {name: value for name, value in locals().items() if name not in ("log", "episodes")}
    if log and episodes is not None:
        raise InputError("--episodes is for an agent that is run. Give --env, and no log.")
    options["fix"] = assignments("--fix", fix)

    from ragirl_ray.cli.tables import console, print_results
    from ragirl_ray.inference import analyse
    from ragirl_ray.report.commands import Commands
    from ragirl_ray.report.summary import INDENT, describe
    from ragirl_ray.store.folder import Folder
    from ragirl_ray.store.record import read_record

    terminal = console()
    results = analyse(paths(log) if log else episodes, typed=["ragirl", *sys.argv[1:]], **options)
    print_results(results, method or ())
    commands = Commands.of(Folder(out), read_record(out))
    for result in results if len(results) <= MOST_DESCRIBED else []:
        terminal.print(f"\n{result.expert}" if len(results) > 1 else "", style="bold")
        for line in describe(result, commands).splitlines():
            terminal.print(line, width=min(terminal.width, 100), soft_wrap=line.startswith(INDENT))
    terminal.print()
    if any(fit.people for result in results for fit in result.fits):
        terminal.print(f"People: {Folder(out).shown('people.csv')}", soft_wrap=True)
    terminal.print(f"Report: {Folder(out).shown('report.html')}", soft_wrap=True)
