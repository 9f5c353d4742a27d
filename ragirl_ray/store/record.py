"""run.json: what made an output folder, and in which format."""

import hashlib
import json
import platform
import re
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError, field_validator
from pydantic_core import to_jsonable_python

from ragirl_ray.errors import InputError
from ragirl_ray.store.folder import Folder, Location

FORMAT = 3
RECORD = "run.json"

Command = Literal["sweep", "infer", "recover"]


def versions() -> dict[str, str]:
    packages = ("ragirl-ray", "ray", "torch", "gymnasium", "numpy", "scipy", "pyarrow")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


def digest(*values: Any) -> str:
    """A short hash of settings, whatever the order of their keys."""
    text = json.dumps(to_jsonable_python(values), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def file_digest(path: Path | str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_digest(value: Any) -> str:
    """The SHA-256 of an input that is no file: arrays, and dataclasses or containers of them."""
    text = json.dumps(value, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return (
        to_jsonable_python(value, fallback=_plain) if isinstance(value, BaseModel) else repr(value)
    )


class RunRecord(BaseModel):
    """The contents of run.json."""

    format: int = FORMAT
    command: Command
    title: str
    versions: dict[str, str] = Field(default_factory=versions)
    settings: dict[str, Any]  # as the user gave them; the report shows these
    inputs: dict[str, str] = {}  # each input's name and SHA-256
    resolved: dict[str, Any] = {}  # the settings with every default filled in
    keys: list[str] = []  # a hash of all that decides each result, for runs that can grow
    typed: list[str] = []  # the command line
    rows: int | None = None  # of the log
    files: dict[str, int] = {}  # of a log in several files: the rows of each

    @field_validator("typed")
    @classmethod
    def _without_keys(cls, words: list[str]) -> list[str]:
        return [re.sub(r"(?<=://)[^/:@]*:[^@]*@", "", word) for word in words]

    def result_keys(self) -> set[str]:
        return set(self.keys or [digest(self.format, self.settings, self.inputs, self.versions)])


def is_run(folder: Folder) -> bool:
    """Whether ragirl wrote this folder, in any release."""
    try:
        return "ragirl-ray" in json.loads(folder.read(RECORD) or "{}")["versions"]
    except (OSError, ValueError, KeyError, TypeError):
        return False


def read_record(location: Location) -> RunRecord:
    folder = Folder(location)
    try:
        if not folder.exists():
            raise InputError(f"{folder.shown()} does not exist.")
        stored = json.loads(folder.read(RECORD) or "{}")
        if "ragirl-ray" in stored["versions"] and stored["format"] > FORMAT:
            raise InputError(
                f"{folder.shown()} has format {stored['format']}, and this release reads up to "
                f"{FORMAT}. Install ragirl-ray {stored['versions']['ragirl-ray']} or later."
            )
        return RunRecord.model_validate(stored)
    except OSError as error:
        raise InputError(f"Cannot read {folder.shown()}: {error}") from None
    except (json.JSONDecodeError, UnicodeDecodeError, ValidationError, KeyError, TypeError):
        raise InputError(f"{folder.shown()} is not a ragirl run: no valid {RECORD}.") from None
