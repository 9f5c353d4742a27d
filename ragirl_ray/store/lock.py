"""One writer per output folder. A writer that was killed never blocks the next."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from ragirl_ray.errors import InputError, WorkError
from ragirl_ray.store.folder import Folder

LOCK = ".lock"
BEAT_SECONDS = 2.0  # between signs of life
SILENT_BEATS = 8  # a writer that misses this many is taken for dead


@contextmanager
def heartbeat(beat: Callable[[], None]) -> Iterator[None]:
    """Call `beat` from a thread for as long as the block runs."""
    stop = threading.Event()

    def keep_beating() -> None:
        while not stop.wait(BEAT_SECONDS):
            with suppress(WorkError):  # the work itself reports a folder that cannot be written
                beat()

    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextmanager
def locked(folder: Folder) -> Iterator[None]:
    with _file_lock(folder) if folder.local else _lease(folder):
        yield


def _busy(folder: Folder) -> InputError:
    return InputError(
        f"Another ragirl command is writing to {folder.shown()}. Wait for it, or stop it first."
    )


@contextmanager
def _file_lock(folder: Folder) -> Iterator[None]:
    try:
        Path(folder.path()).mkdir(parents=True, exist_ok=True)
        held = FileLock(folder.path(LOCK)).acquire(blocking=False)
    except Timeout:
        raise _busy(folder) from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder.shown()}: {error.strerror}.") from None
    with held:
        yield


@contextmanager
def _lease(folder: Folder) -> Iterator[None]:
    """An object store has no locks, so the holder keeps changing a file.

    Watching for a change, rather than reading a time, needs no agreement between clocks.
    """
    if (seen := folder.read(LOCK)) is not None:
        for _ in range(SILENT_BEATS):
            time.sleep(BEAT_SECONDS)
            if (now := folder.read(LOCK)) is None:
                break
            if now != seen:
                raise _busy(folder)
    try:
        folder.write(LOCK, mine := uuid4().hex.encode())
    except WorkError as error:  # no such bucket, or no permission
        raise InputError(str(error)) from None
    time.sleep(BEAT_SECONDS / 2)  # of two that start together, the later write wins
    if folder.read(LOCK) != mine:
        raise _busy(folder)
    try:
        with heartbeat(lambda: folder.write(LOCK, uuid4().hex.encode())):
            yield
    finally:
        folder.delete(LOCK)
