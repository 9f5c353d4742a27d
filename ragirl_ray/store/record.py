"""run.json: what made an output folder, and in which format."""

import hashlib
import json
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_jsonable_python

from ragirl_ray.errors import InputError
from ragirl_ray.store.folder import Folder, Location

FORMAT = 1
RECORD = "run.json"

Command = Literal["sweep", "infer"]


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

    def result_keys(self) -> set[str]:
        return set(self.keys or [digest(self.settings, self.inputs, self.versions)])


def read_record(location: Location) -> RunRecord:
    folder = Folder(location)
    try:
        if not folder.exists():
            raise InputError(f"{folder.shown()} does not exist.")
        fields = json.loads(folder.read(RECORD) or "{}")
        if "ragirl-ray" in fields["versions"] and fields["format"] > FORMAT:
            raise InputError(
                f"{folder.shown()} has format {fields['format']}, and this release reads up to "
                f"{FORMAT}. Install ragirl-ray {fields['versions']['ragirl-ray']} or later."
            )
        return RunRecord.model_validate(fields)
    except OSError as error:
        raise InputError(f"Cannot read {folder.shown()}: {error}") from None
    except (json.JSONDecodeError, UnicodeDecodeError, ValidationError, KeyError, TypeError):
        raise InputError(f"{folder.shown()} is not a ragirl run: no valid {RECORD}.") from None
