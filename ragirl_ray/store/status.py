"""status.json: where each expert of a sweep has got to. The driver rewrites it as it runs."""

import time
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, ValidationError

from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Estimate, Result
from ragirl_ray.store.folder import Folder, Location
from ragirl_ray.store.lock import BEAT_SECONDS, SILENT_BEATS
from ragirl_ray.store.record import read_record

STATUS = "status.json"
READS = 5  # that must all fail before it is called damaged

Stage = Literal[
    "waiting", "training", "trained", "sampling", "sampled", "inverting", "done", "failed"
]
State = Literal["running", "finished", "failed", "stopped"]


class ExpertStatus(BaseModel):
    expert: str
    stage: Stage = "waiting"
    steps: int = 0  # of training
    gradient_to_noise: float | None = None
    converged: bool | None = None  # None until training ends
    shards: int = 0
    shards_done: int = 0
    estimate: Estimate | None = None  # of aversion
    error: str | None = None


class Status(BaseModel):
    title: str
    state: State = "running"
    updated: float = 0.0  # seconds since 1970
    dashboard: str | None = None
    experts: list[ExpertStatus] = []


def aversion_found(result: Result, *methods: str) -> Estimate | None:
    """Under the expert's own measure: another's aversion cannot be set against the truth."""
    methods = methods or ("gmm", "likelihood")
    fits = (fit for fit in result.fits if fit.risk == result.risk and fit.method in methods)
    return next((e for fit in fits for e in fit.estimates if e.parameter == "aversion"), None)


def write_status(folder: Folder, status: Status) -> None:
    status.updated = time.time()
    folder.write(STATUS, status.model_dump_json().encode())


def read_status(location: Location) -> Status:
    """A run whose driver has gone silent is given as stopped."""
    folder = Folder(location)
    if (status := _stored(folder)) is None:
        if (record := read_record(folder)).command != "sweep":
            raise InputError(f"{folder.shown()} is not a sweep: `ragirl {record.command}` made it.")
        return Status(title=record.title, state="stopped")
    if status.state == "running" and time.time() - status.updated > BEAT_SECONDS * SILENT_BEATS:
        status.state = "stopped"
    return status


def _stored(folder: Folder) -> Status | None:
    """S3 is asked for a size and then for the bytes. A write in between tears what is read."""
    for _ in range(READS - 1):
        with suppress(ValidationError, OSError):
            return _parsed(folder.read(STATUS))
    try:
        return _parsed(folder.read(STATUS))
    except ValidationError:
        read_record(folder)
        raise InputError(f"{folder.shown(STATUS)} is damaged. Run the sweep again.") from None


def _parsed(data: bytes | None) -> Status | None:
    return None if data is None else Status.model_validate_json(data)
