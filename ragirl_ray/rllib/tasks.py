"""Numbered pieces of work as Ray tasks, on the cluster that the user already has."""

import logging
import os
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import AuthenticationError

from ragirl_ray.errors import InputError

Work = Callable[[Sequence[int]], Iterable[Any]]  # gives one result for each number, in order
MOST_IN_TASK = 16
QUIET = {"logging_level": logging.CRITICAL, "log_to_driver": False}


@contextmanager
def spreading(tell: Callable[[str], None]) -> Iterator[Callable[[Work, range], Iterator[Any]]]:
    """Gives a function that yields the work's results in order. It is told of any change of plan.

    What the cluster cannot do is done here: its workers may lack the user's modules, and the user's
    own algorithm may hold all of its CPUs.
    """
    failed = False

    def run(work: Work, numbers: range) -> Iterator[Any]:
        nonlocal failed
        done = 0
        try:
            for result in () if failed else _tasks(work, numbers):
                done += 1
                yield result
        except Exception as error:  # a fault of the work itself is met again below
            failed, why = True, str(error).strip().splitlines() or [type(error).__name__]
            tell(f"Running here, since the Ray cluster could not: {why[-1]}")
        yield from work(numbers[done:]) if numbers[done:] else ()

    with ExitStack() as stack:
        try:
            if not ray.is_initialized():
                stack.callback(ray.shutdown)
                join(os.environ["RAY_ADDRESS"])
            if failed := ray.available_resources().get("CPU", 0) < 1:
                tell("Running here, since the Ray cluster has no free CPU.")
        except InputError as error:
            failed = True
            tell(f"Running here. {error}")
        yield run


def join(address: str) -> None:
    try:
        if address != "auto":  # Ray would retry a dead address for minutes
            parts = urlsplit(f"//{address}")
            socket.create_connection((parts.hostname, parts.port or 0), timeout=10).close()
        ray.init(address, **QUIET)
    except (OSError, ValueError, RuntimeError, AuthenticationError) as error:
        raise InputError(f"Cannot join a Ray cluster at {address}: {error}") from None


def _tasks(work: Work, numbers: range) -> Iterator[Any]:
    cpus = max(int(ray.cluster_resources().get("CPU", 0)), 1)
    size = min(max(len(numbers) // (2 * cpus), 1), MOST_IN_TASK)
    task, sent = ray.remote(lambda work, part: list(work(part))), ray.put(work)
    waiting = (task.remote(sent, numbers[i : i + size]) for i in range(0, len(numbers), size))
    pending = deque(islice(waiting, 4 * cpus))  # the rest would only fill the object store
    try:
        while pending:
            yield from ray.get(pending[0])
            pending.popleft()
            pending.extend(islice(waiting, 1))
    finally:
        for each in pending:
            ray.cancel(each)
