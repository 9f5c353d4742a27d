"""`ragirl infer`: read a log as evidence, fit each group, and write the folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from threadpoolctl import threadpool_limits

from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Result, to_table
from ragirl_ray.inference.estimation import Fitted, estimate, unfitted
from ragirl_ray.inference.evidence.agent.players import Player
from ragirl_ray.inference.evidence.sources import Outputs
from ragirl_ray.inference.options import Options
from ragirl_ray.inference.reading import Reading, read_evidence
from ragirl_ray.inference.running import Running, run_agent
from ragirl_ray.inference.stored import model_files
from ragirl_ray.reasons import Reason
from ragirl_ray.report import write_report
from ragirl_ray.steps import counted, showing, step
from ragirl_ray.store.earlier import publish
from ragirl_ray.store.output import check_output, claim
from ragirl_ray.store.record import RunRecord, content_digest, file_digest
from ragirl_ray.store.results import write_results

__all__ = ["analyse", "infer"]


def infer(episodes: Any = None, **options: Any) -> pa.Table:
    """What `ragirl infer` does, returning the table of estimates.csv. See `analyse`."""
    return to_table(analyse(episodes, **options))


def analyse(
    episodes: Any = None,
    *,
    out: str | Path | None = None,
    typed: Sequence[str] = (),
    **options: Any,
) -> list[Result]:
    """One `Result` for each group of a log, which is a path, a table, arrays or `Episodes`.

    With `env` the agent is run instead, and `episodes` is the most to run.
    The options are the command's. `out` names a folder to write, whose record keeps `typed`.
    After five seconds, the standard error shows which step it is on.
    """
    running, options = Running.split(episodes, options)
    asked = Options.of(**options)
    if out is not None:
        check_output(out, "infer")
    total = 1 + (running.env is None) + (out is not None)
    with showing():
        if running.env is None:
            with step("Reading", 1, total):
                reading = read_evidence(episodes, asked)
            with step("Fitting", 2, total):
                fitted = fit_groups(reading)
        else:
            with step("Running the agent", 1, total):
                reading, fitted = run_agent(running, asked, fit_groups)
        results = [
            each.result.model_copy(update={"expert": name})
            for name, each in zip(reading.groups, fitted, strict=True)
        ]
        if out is not None:
            record = _record(episodes, options, typed, reading, results, running.settings)
            with step("Writing the report", total, total), claim(out, record) as folder:
                write_results(folder, results)
                publish(folder, model_files(reading, fitted))
                write_report(folder, results, record)
    return results


def fit_groups(reading: Reading) -> list[Fitted]:
    """A group that cannot be fitted gets rows that say so, unless none can be."""
    asked = reading.options.risk or None, reading.options.method or None
    fitted, errors, several = [], [], len(reading.groups) > 1
    # The matrices are small, and BLAS threads that wait for a busy core make a fit far slower.
    with threadpool_limits(1):
        for name in counted(reading.groups, lambda name: f"group {name}" * several):
            evidence = reading.groups[name]
            try:
                fitted.append(estimate(evidence, *asked))
            except InputError as error:
                errors.append(error)
                if len(errors) == len(reading.groups):
                    raise errors[0] from None
                fitted.append(unfitted(evidence, *asked, Reason.UNFITTED.found(str(error))))
    return fitted


def _record(
    source: Any,
    given: dict[str, Any],
    typed: Sequence[str],
    reading: Reading,
    results: list[Result],
    running: dict[str, Any],
) -> RunRecord:
    options, groups = reading.options, reading.groups.values()
    title = running.get("env") or title_of(source)
    settings, inputs = options.settings | running, {title: reading.sha256}
    settings["risk"] = list(dict.fromkeys(fit.risk for each in results for fit in each.fits))
    for name in ("task", "dynamics"):
        if (value := getattr(options, name)) is None:
            continue
        is_named = isinstance(given[name], str | Path)
        settings[name] = str(given[name]) if is_named else f"a {type(value).__name__}"
        if not isinstance(value, str | Path):
            inputs[name] = content_digest(value)
        elif Path(value).is_file():
            inputs[name] = file_digest(value)
    if isinstance(options.policy, Player):
        settings["policy"] = options.policy.kind
        inputs["policy"] = content_digest(
            [each.policy.values for each in groups if isinstance(each.policy, Outputs)]
        )
    rows = sum(len(each.episodes.actions) for each in groups)
    return RunRecord(
        command="infer",
        title=title,
        settings=settings,
        inputs=inputs,
        rows=rows,
        files=reading.sizes,
        typed=list(typed),
    )


def title_of(source: Any) -> str:
    if isinstance(source, list | tuple) and source:
        return f"{title_of(source[0])} and {len(source) - 1} more"
    return Path(source).absolute().name if isinstance(source, str | Path) else "log"
