"""Claim an output folder.

Results are never overwritten by different ones: they move to `earlier/` first.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ragirl_ray.errors import InputError
from ragirl_ray.store.folder import SCRATCH, Folder, Location
from ragirl_ray.store.lock import LOCK, locked
from ragirl_ray.store.record import RECORD, Command, RunRecord, read_record
from ragirl_ray.store.results import ESTIMATES, RESULTS

_OUTPUTS = (ESTIMATES, "estimates.tex", "report.html", RESULTS)
_LITTER = {SCRATCH, LOCK, ".DS_Store", "lost+found"}


def check_output(location: Location, command: Command) -> RunRecord | None:
    """Refuse a folder that `command` must not write to. Returns its record, if it has one."""
    folder = Folder(location)
    if folder.local and "runtime_resources" in Path(folder.location).parts:
        raise InputError(
            f"{folder.shown()} is inside Ray's copy of the working directory, which Ray deletes. "
            "Give --out an absolute path that every node shares, or an s3:// URI."
        )
    if folder.local and Path(folder.location).is_file():
        raise InputError(f"{folder.shown()} is a file. Give --out a folder.")
    try:
        entries = set(folder.names()) - _LITTER
    except OSError as error:
        raise InputError(f"Cannot read {folder.shown()}: {error}") from None
    if not entries:
        return None
    if RECORD not in entries:
        raise InputError(
            f"{folder.shown()} is not empty and is not a ragirl run. Give --out a new folder."
        )
    if (record := read_record(folder)).command != command:
        raise InputError(
            f"{folder.shown()} holds a run of `ragirl {record.command}`. Give --out a new folder."
        )
    return record


@contextmanager
def claim(location: Location, record: RunRecord) -> Iterator[Folder]:
    """Hold the folder, with `record` written, while the block writes results to it."""
    with hold(location, record.command) as folder:
        begin(folder, record)
        yield folder


@contextmanager
def hold(location: Location, command: Command) -> Iterator[Folder]:
    """Keep other writers out of a folder that `command` may use."""
    folder = Folder(location)
    check_output(folder, command)  # before the lock leaves a file in a stranger's folder
    with locked(folder):
        for draft in folder.names(SCRATCH):
            folder.delete(draft)
        yield folder


def begin(folder: Folder, record: RunRecord) -> None:
    """Make `record` that of a held folder, after shelving results that it would change."""
    before = check_output(folder, record.command)
    if before and not before.result_keys() <= record.result_keys():
        _shelve_results(folder)
    folder.write(RECORD, record.model_dump_json(indent=1).encode())


def shelve(folder: Folder, names: Iterable[str]) -> str:
    """Move files to a new numbered folder under `earlier/`, and return that folder's name."""
    taken = [name.removeprefix("earlier/") for name in folder.names("earlier")]
    shelf = f"earlier/{max((int(n) for n in taken if n.isdecimal()), default=0) + 1:03}"
    for name in names:
        folder.move(name, f"{shelf}/{name}")
    return shelf


def _shelve_results(folder: Folder) -> None:
    names = folder.names("figures", recursive=True) + list(filter(folder.exists, _OUTPUTS))
    if names:
        folder.write(f"{shelve(folder, names)}/{RECORD}", folder.read(RECORD) or b"")
