"""`ragirl recover`: each replication of a simulated study is a Ray task."""

import pickle
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from pydantic import TypeAdapter, ValidationError
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from ragirl_ray.errors import InputError, WorkError
from ragirl_ray.fitted.recovery import Refit, advice, refit_options, replicate, scored
from ragirl_ray.fitted.simulation import Size, check_whole, simulate
from ragirl_ray.fitted.study import Study, study_of
from ragirl_ray.store.earlier import publish
from ragirl_ray.store.folder import Folder, Location
from ragirl_ray.store.output import check_output, claim
from ragirl_ray.store.record import RunRecord, content_digest, digest, versions
from ragirl_ray.store.results import table_csv
from ragirl_ray.sweep.cluster import connect, resolve_address
from ragirl_ray.sweep.progress import LINE_SECONDS
from ragirl_ray.sweep.source import Source, source_of_preferences
from ragirl_ray.sweep.tasks import Failure, completed, submit
from ragirl_ray.terminal import Terminal

RECOVERY = "recovery.csv"
MOST_REPLICATIONS = 100_000
_refits = TypeAdapter(list[Refit])


def recover(folder: Location | None = None, *, out: Location, **options: Any) -> pa.Table:
    """What `ragirl recover` does, returning the table of recovery.csv."""
    return run_recovery(folder, out, **options)[0]


def run_recovery(
    folder: Location | None,
    out: Location,
    *,
    replications: int = 200,
    people: int | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    cpus: int | None = None,
    address: str | None = None,
    quiet: bool = False,
    typed: Sequence[str] = (),
    **options: Any,
) -> tuple[pa.Table, list[str]]:
    """The table, and what it says in words. Replications that `out` holds are not made again."""
    size = Size(people, episodes, steps)
    check_whole("seed", seed, least=0)
    check_whole("replications", replications, least=1)
    if replications > MOST_REPLICATIONS:
        raise InputError(f"--replications is at most {MOST_REPLICATIONS:,}.")
    resolve_address(address, cpus)
    check_output(out, "recover")
    study = study_of(folder, **options)
    record = _record(study, size, seed, replications, typed)
    shelf = f"replications/{digest(record.inputs, asdict(size), seed, versions())}"
    with claim(out, record) as run:
        done = _stored(run, shelf, replications)
        if waiting := [number for number in range(replications) if number not in done]:
            with connect(address, cpus, dashboard=False), _made(study, size, seed, waiting) as made:
                for number, found in _shown(made, len(done), replications, quiet):
                    if isinstance(found, Failure):  # leaving it out would bias the rest
                        raise WorkError(f"Replication {number} failed: {found.message}")
                    run.write(f"{shelf}/{number}.json", _refits.dump_json(found))
                    done[number] = found
        ordered = [done[number] for number in range(replications)]
        publish(run, {RECOVERY: table_csv(table := scored(study, ordered))})
    return table, study.notes + advice(table, ordered)


def _record(study: Study, size: Size, seed: int, count: int, typed: Sequence[str]) -> RunRecord:
    """Simulates once, so that a study that cannot be drawn is refused before Ray starts."""
    columns = simulate(study, size, np.random.default_rng(seed)).columns
    analyses = [refit_options(study, stage, columns).settings for stage in study.stages]
    worlds = [
        [s.mdp, s.labels, s.agent, s.population, s.shown.to_pydict(), s.design.to_pydict()]
        for s in study.stages
    ]
    truth = {stage.name: stage.population.values for stage in study.stages}
    return RunRecord(
        command="recover",
        title="recovery",
        settings=asdict(size) | {"seed": seed, "replications": count, "truth": truth},
        inputs={
            "study": content_digest([worlds, analyses, study.options.task, _source(study).digest])
        },
        resolved={"analyses": analyses},
        typed=list(typed),
    )


def _source(study: Study) -> Source:
    return source_of_preferences(stage.agent.preference.label for stage in study.stages)


def _stored(folder: Folder, shelf: str, count: int) -> dict[int, list[Refit]]:
    names, done = set(folder.names(shelf)), {}
    for number in range(count):
        if (name := f"{shelf}/{number}.json") in names:
            try:
                done[number] = _refits.validate_json(folder.read(name) or b"")
            except ValidationError:
                continue  # it is made again
    return done


def _made(study: Study, size: Size, seed: int, numbers: list[int]) -> AbstractContextManager:
    """The replications as they finish."""
    shared, source = ray.put(pickle.dumps(study)), _source(study)
    start = partial(submit, "recover", _run, shared, size, seed, source=source)
    return completed(deque(numbers), start)


def _run(study: bytes, size: Size, seed: int, number: int) -> list[Refit]:
    """The study is opened here, once a user's own preference can be imported."""
    return replicate(pickle.loads(study), size, seed, number)


def _shown(made: Iterator[Any], done: int, total: int, quiet: bool) -> Iterator[Any]:
    """Progress: a bar on a terminal, and plain lines in a log."""
    terminal, said = Terminal(quiet), time.monotonic()
    terminal.print(f"{done:,} of {total:,} replications are done.")
    parts = "recover", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*parts, console=terminal, disable=not terminal.is_terminal) as bar:
        row = bar.add_task("", total=total, completed=done)
        for count, each in enumerate(made, done + 1):
            yield each
            bar.advance(row)
            if not terminal.is_terminal and time.monotonic() - said > LINE_SECONDS:
                said = time.monotonic()
                terminal.print(f"{count:,} of {total:,} replications are done.")
