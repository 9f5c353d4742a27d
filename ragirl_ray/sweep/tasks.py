"""What Ray tasks do. Each may be run again, and none imports torch or returns an episode."""

import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import ray
from ray.exceptions import RayError
from threadpoolctl import threadpool_limits

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import told
from ragirl_ray.estimates import Result
from ragirl_ray.experts.health import training_warnings
from ragirl_ray.inference.evidence import Sample
from ragirl_ray.store.experts import ExpertFiles, Trained
from ragirl_ray.store.folder import DiskFull
from ragirl_ray.store.lock import BEAT_SECONDS
from ragirl_ray.store.shards import read_shard, write_shard
from ragirl_ray.sweep.inversion import invert_expert, route
from ragirl_ray.sweep.job import Bundle
from ragirl_ray.sweep.plan import Plan
from ragirl_ray.sweep.sampling import described, returns_of, sample_shard
from ragirl_ray.sweep.scores import Goal, Score, scores
from ragirl_ray.sweep.source import Source
from ragirl_ray.sweep.truth import UNCONVERGED, withheld

MOST_SUBMITTED = 2_000  # tasks; an autoscaler sizes the cluster by those that it sees
MOST_NAMES = 300  # Ray keeps metrics for each, for good; later tasks are named by their first word
RETRIES = 3  # of a trial or task whose process or node died
LOST = "Its process kept dying. Is a node short of memory? Run the same command again to retry."

Piece = TypeVar("Piece")
_names: set[str] = set()


class Failure(NamedTuple):
    """An error as plain text, which a driver can read without importing what raised it."""

    message: str
    details: str = ""
    unwritten: str = ""  # the file that a full disk refused; that ends the whole run

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        unwritten = error.args[0] if isinstance(error, DiskFull) else ""
        return cls(told(error), "".join(traceback.format_exception(error)), unwritten)


def submit(
    name: str,
    work: Callable[..., Any],
    *arguments: Any,
    bundle: Bundle | None = None,
    source: Source | None = None,
) -> Any:
    """Starts a Ray task, with a user's `source` importable in it."""
    custom = dict(bundle or {"CPU": 1})
    needs = {"num_cpus": custom.pop("CPU"), "memory": custom.pop("memory", None)}
    if len(_names) < MOST_NAMES:
        _names.add(name)
    name = name if name in _names else name.partition(" ")[0]
    task = _guarded.options(name=name, resources=custom, **needs)
    return task.remote(source or Source(), work, *arguments)


@contextmanager
def completed(
    waiting: deque[Piece],
    start: Callable[[Piece], Any],
    room: Callable[[], float] = lambda: MOST_SUBMITTED,
    beat: Callable[[], None] = lambda: None,
) -> Iterator[Iterator[tuple[Piece, Any]]]:
    """Gives each piece of work as it ends, with what its task returned or a `Failure`.

    `start` submits a piece, or skips it by returning None. At most `room()` are submitted at once,
    and more may join `waiting` meanwhile. `beat` is called every few seconds. Leaving the block
    cancels the rest.
    """
    running: dict[Any, Piece] = {}

    def ended() -> Iterator[tuple[Piece, Any]]:
        while waiting or running:
            most = room()
            while waiting and len(running) < most:
                if (task := start(piece := waiting.popleft())) is not None:
                    running[task] = piece
            several = len(running) // 20 + 1  # a wait costs as much as its list is long
            for task in ray.wait(list(running), num_returns=several, timeout=BEAT_SECONDS)[0]:
                yield running.pop(task), outcome(task)
            beat()

    try:
        yield ended()
    finally:
        for task in running:
            ray.cancel(task, force=True)


def outcome(task: Any) -> Any:
    """What the task returned, or a `Failure`."""
    try:
        return ray.get(task)
    except RayError as error:
        return Failure(LOST, str(error))


@ray.remote(max_retries=RETRIES)
def _guarded(source: Source, work: Callable[..., Any], *arguments: Any) -> Any:
    """Runs on one thread, so that sums have one order on every machine."""
    try:
        source.install()
        pa.set_cpu_count(1)
        with threadpool_limits(1):
            return work(*arguments)
    except Exception as error:
        return Failure.of(error)


def sample(files: ExpertFiles, plan: Plan, policy: str, shards: range) -> None:
    for index in shards:
        _shard(files, plan, policy, index)


def score(files: ExpertFiles, plan: Plan, policy: str, goals: list[Goal]) -> list[Score]:
    objectives = [goal.objective for goal in goals]
    shards = map(partial(_read, files, plan, policy), range(plan.shards))
    return scores(shards, files.policy(policy), objectives)


def invert(files: ExpertFiles, plan: Plan, trained: Trained) -> Result:
    """Reading is a fifth of its time, so the first shard is kept, and returns are noted as read."""
    expert, known = plan.expert, files.policy(trained.policy)
    first, parts = _read(files, plan, trained.policy, 0), dict[int, tuple[float, ...]]()

    def shards(start: int = 0) -> Iterator[Episodes]:
        for index in range(start, plan.shards):
            shard = _read(files, plan, trained.policy, index) if index else first
            parts[index] = parts.get(index) or described(expert.objective, shard)
            yield shard

    fits = invert_expert(expert, plan.inversion, known, Sample(plan.episodes, shards))
    deque(shards(len(parts)), maxlen=0)  # any that no method read
    result = Result(
        expert=plan.id,
        fits=fits if trained.converged else [withheld(fit, UNCONVERGED) for fit in fits],
        policy="known",
        episodes=plan.episodes,
        env=expert.env.name,
        seed=expert.seed,
        risk=expert.risk,
        aversion=expert.aversion,
        converged=trained.converged,
        started_from=plan.starts[-1][0] if plan.starts else None,
        training=trained.history,
        returns=returns_of(list(parts.values())),
        route=route(expert, known),
        warnings=training_warnings(expert, replace(first, siblings=1)),
    )
    files.save_result(plan.result_key(trained.policy), result)
    return result


def _read(files: ExpertFiles, plan: Plan, policy: str, index: int) -> Episodes:
    return read_shard(pa.BufferReader(_shard(files, plan, policy, index)))


def _shard(files: ExpertFiles, plan: Plan, policy: str, index: int) -> bytes | memoryview:
    """A shard's bytes: the stored ones if they are whole, or else made and stored now."""
    key = plan.sample_key(policy)
    if stored := files.shard(key, index):
        return stored
    sink = pa.BufferOutputStream()
    table = sample_shard(plan.expert, files.policy(policy), plan.episodes, index, plan.siblings)
    write_shard(table, sink)
    files.save_shard(key, index, made := memoryview(sink.getvalue()))
    return made
