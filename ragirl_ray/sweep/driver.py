"""A sweep from start to end: check the job, claim the folder, run the stages, write the results."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa

from ragirl_ray.errors import InputError, WorkError, unknown
from ragirl_ray.estimates import Result, to_table
from ragirl_ray.paths import expanded
from ragirl_ray.report import render
from ragirl_ray.report.commands import Commands
from ragirl_ray.store.earlier import publish, shelve_results
from ragirl_ray.store.folder import Folder, Location
from ragirl_ray.store.lock import heartbeat
from ragirl_ray.store.output import begin, check_output, hold
from ragirl_ray.store.record import RunRecord
from ragirl_ray.store.results import write_results
from ragirl_ray.store.status import Status, write_status
from ragirl_ray.sweep.callbacks import make_callbacks
from ragirl_ray.sweep.capacity import check_nodes, check_resources
from ragirl_ray.sweep.cluster import connect, resolve_address
from ragirl_ray.sweep.job import Job, find_job, read_job
from ragirl_ray.sweep.pipeline import sample_and_invert
from ragirl_ray.sweep.plan import make_plans, make_record
from ragirl_ray.sweep.progress import Display
from ragirl_ray.sweep.rivals import settle
from ragirl_ray.sweep.tasks import Failure, outcome, submit
from ragirl_ray.sweep.work import Work

STAGES = ("train", "sample", "invert")


class ExpertsFailed(WorkError):
    """Some experts failed. `results` has those of the others, which were saved."""

    def __init__(self, message: str, results: list[Result]) -> None:
        super().__init__(message)
        self.results = results


def run_sweep(
    job: str | Path | Mapping[str, Any],
    out: Location,
    *,
    stages: Sequence[str] = STAGES,
    seeds: list[int] | None = None,
    prices: str | Path | None = None,
    start: str | date | None = None,
    end: str | date | None = None,
    address: str | None = None,
    cpus: int | None = None,
    dashboard: bool = True,
    quiet: bool = False,
    typed: Sequence[str] = (),
) -> pa.Table:
    """Do what `ragirl sweep` does, and return the table of estimates.csv.

    `job` is a file, a built-in job's name or a job's keys. The options are the command's, as in
    docs/jobs.md; the record keeps `typed`, a command line.
    Raises InputError for bad input, and WorkError if any expert fails.
    """
    for stage in set(stages) - set(STAGES):
        raise unknown("stage", stage, STAGES)
    path = None if isinstance(job, Mapping) else find_job(job)
    given = {"prices": prices and str(expanded(prices).absolute()), "start": start}
    given = {key: value for key, value in (given | {"end": end}).items() if value}
    checked = (read_job(path) if path else Job.checked(job)).with_options(seeds, given)
    plans, folder = make_plans(checked, home := path.parent if path else Path.cwd()), Folder(out)
    callbacks = make_callbacks(checked.callbacks, home)
    resolve_address(address, cpus)
    check_output(folder, "sweep")
    if "train" not in stages:
        _check_ready([Work.found(folder, plan) for plan in plans], stages, folder)

    with hold(folder, "sweep") as folder, connect(address, cpus, dashboard) as url:
        notes = [f"Waiting for a node with {need} to join." for need in check_resources(plans)]
        check_nodes(folder, plans)
        works = [Work.found(folder, plan) for plan in plans]
        notes += _shelve_stale(folder, works)
        begin(folder, record := make_record(checked, plans, typed))
        status = Status(title=record.title, dashboard=url, experts=[w.status for w in works])
        display = Display(status.experts, stages, quiet)
        with _published(folder, status, display):
            _introduce(status, folder, display, notes)
            return to_table(_run(folder, record, works, stages, display, callbacks))


def _run(
    folder: Folder,
    record: RunRecord,
    works: list[Work],
    stages: Sequence[str],
    display: Display,
    callbacks: list[Any],
) -> list[Result]:
    def advance(some: list[Work], stages: Sequence[str]) -> None:
        for work in some:
            work.files.clear_error()
            if behaviour := dict(work.plan.source.behaviour):
                work.files.save_behaviour(behaviour)
        if untrained := [work for work in some if not work.trained and "train" in stages]:
            from ragirl_ray.sweep.training import train  # Tune takes a second to import

            train(record.title, untrained, folder, display, callbacks)
        sample_and_invert(some, stages, display)

    with display.showing():
        advance(works, stages)
        if {*stages} != {"train"}:  # comparing experts needs their episodes
            settle(works, lambda new: advance(new, ["train", "sample", *stages]), display)
    results = [
        work.result.model_copy(update={"settings": work.plan.settings})
        for work in works
        if work.result and "invert" in stages
    ]
    if results:
        write_results(folder, results)  # first: the numbers outlive a fault in the figures
        write_report(folder, results, record)
    _raise_failures(works, stages, results)
    return results


def write_report(folder: Folder, results: list[Result], record: RunRecord) -> None:
    """A task draws it, which takes longer for each expert than all else that the driver does."""
    about = record.title, record.settings, record, Commands.of(folder, record)
    if isinstance(files := outcome(submit("report", render, results, *about)), Failure):
        raise WorkError(f"The estimates are saved, but the report failed: {files.message}")
    publish(folder, files)


def _shelve_stale(folder: Folder, works: list[Work]) -> list[str]:
    """Moves away the work of experts whose environment has changed. Returns what to tell."""
    notes, users = [], [work for work in works if work.plan.source.behaviour]
    if stale := [(work, changed) for work in users if (changed := work.changes())]:
        shelf = shelve_results(folder, [name for work, _ in stale for name in work.files.names])
        notes += [
            f"{work.plan.expert.env.name} has changed, as shown by {' and '.join(changed)}. Its "
            f"experts start again, and their earlier work is in {folder.shown(shelf or '')}."
            for work, changed in stale
        ]
    notes += [
        f"An earlier release trained on {work.plan.expert.env.name}, and kept no record of its "
        "data. If that has changed since, give --out a new folder."
        for work in users
        if work.trained and work.files.behaviour() is None
    ]
    return list(dict.fromkeys(notes))


def _check_ready(works: list[Work], stages: Sequence[str], folder: Folder) -> None:
    if not any(work.trained for work in works):
        raise InputError(f"{folder.shown()} has no policy for this job. Run `ragirl train` first.")
    if "sample" not in stages and not any(work.status.shards_done for work in works):
        raise InputError(f"{folder.shown()} has no episodes for this job. Run `ragirl sample`.")


@contextmanager
def _published(folder: Folder, status: Status, display: Display) -> Iterator[None]:
    """Keeps status.json fresh, and ends it with how the run ended."""
    write_status(folder, status)
    try:
        with heartbeat(lambda: write_status(folder, status)):
            yield
        status.state = "finished"
    except Exception:
        status.state = "failed"
        raise
    except BaseException:  # Ctrl-C, or `ray job stop`
        status.state = "stopped"
        display.say("Stopped. Finished work is kept: run the same command again to go on.")
        raise
    finally:
        with suppress(WorkError):
            write_status(folder, status)


def _introduce(status: Status, folder: Folder, display: Display, notes: list[str]) -> None:
    say, experts = display.say, status.experts
    reused = sum(expert.converged is not None for expert in experts)
    already = f" ({reused} already trained)" if reused else ""
    count = f"{len(experts)} expert{'s' * (len(experts) != 1)}"
    say(f"{status.title}: {count}{already}, with {display.size}")
    if status.dashboard:
        say(f"Dashboard:   {status.dashboard} (`ray get-auth-token` prints its token)")
    say(f"TensorBoard: tensorboard --logdir {shlex.quote(folder.shown('tune'))}")
    say(f"Status:      ragirl status {shlex.quote(folder.shown())} --watch")
    for note in notes:
        say(note)


def _raise_failures(works: list[Work], stages: Sequence[str], results: list[Result]) -> None:
    enough = ("trained", "sampled", "done")[max(map(STAGES.index, stages)) :]
    lines = [
        f"  {work.plan.id} {work.status.error or 'lacks an earlier stage. Run `ragirl sweep`.'}"
        for work in works
        if work.status.stage not in enough
    ]
    if lines:
        heading = f"{len(lines)} of {len(works)} experts did not finish. The others' work is kept."
        raise ExpertsFailed("\n".join([heading, *lines]), results)
