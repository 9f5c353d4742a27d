"""A folder on a disk or in an object store, whose files appear whole or not at all."""

import errno
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from posixpath import dirname
from uuid import uuid4

import pyarrow as pa
from pyarrow import fs

from ragirl_ray.errors import InputError, WorkError

SCRATCH = ".tmp"  # half-written files wait here, where no reader of the folder looks


class DiskFull(WorkError):
    def __str__(self) -> str:
        return (
            f"No space is left to write {self.args[0]}. Finished work is kept: "
            "free some space, then run the same command again."
        )


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


class Folder:
    """Names are relative to the folder, with `/` between their parts."""

    def __init__(self, location: "Location") -> None:
        text = str(location).removeprefix("file://")
        self.local = "://" not in text
        self.location = str(Path(text).expanduser().resolve()) if self.local else text

    def __str__(self) -> str:
        return self.location

    def __reduce__(self) -> tuple:
        return Folder, (self.location,)  # each node connects with its own credentials

    @cached_property
    def _opened(self) -> tuple[fs.FileSystem, str]:
        if self.local:
            return fs.LocalFileSystem(), self.location
        try:
            return fs.FileSystem.from_uri(self.location)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"Cannot open {self.shown()}: {error}") from None

    @property
    def filesystem(self) -> fs.FileSystem:
        return self._opened[0]

    def path(self, name: str = "") -> str:
        """Where `filesystem` has the file."""
        return f"{self._opened[1].rstrip('/')}/{name}".rstrip("/") or "/"

    def shown(self, name: str = "") -> str:
        """A file's address for people to read: a URI loses its password and its query."""
        scheme, _, rest = self.location.partition("://")
        base = self.location if self.local else f"{scheme}://{rest.split('?')[0].split('@')[-1]}"
        return f"{base.rstrip('/')}/{name}" if name else base

    def exists(self, name: str = "") -> bool:
        return self.filesystem.get_file_info(self.path(name)).type != fs.FileType.NotFound

    def names(self, under: str = "", recursive: bool = False) -> list[str]:
        """The entries of a subfolder, or with `recursive` every file below it."""
        selector = fs.FileSelector(self.path(under), allow_not_found=True, recursive=recursive)
        found = self.filesystem.get_file_info(selector)
        prefix = self.path().rstrip("/") + "/"
        return sorted(i.path.removeprefix(prefix) for i in found if i.is_file or not recursive)

    def read(self, name: str) -> bytes | None:
        """The whole file, or None where there is none."""
        try:
            with self.filesystem.open_input_stream(self.path(name), compression=None) as source:
                return source.read()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, name: str, data: bytes | memoryview) -> None:
        """Replace the file in one step, so that a reader sees all of it or none."""
        with self._writing(name):
            if not self.local:  # an object exists only once its upload is complete
                with self.filesystem.open_output_stream(self.path(name), compression=None) as sink:
                    sink.write(data)
                return
            target, draft = Path(self.path(name)), Path(self.path(f"{SCRATCH}/{uuid4().hex}"))
            draft.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                target.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)

    def write_all(self, files: Mapping[str, bytes]) -> None:
        for name, data in files.items():
            self.write(name, data)

    def move(self, name: str, to: str) -> None:
        with self._writing(to):
            if self.local:
                self.filesystem.create_dir(dirname(self.path(to)))
            self.filesystem.move(self.path(name), self.path(to))

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path(name))

    @contextmanager
    def _writing(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if is_disk_full(error):
                raise DiskFull(self.shown(name)) from None
            raise WorkError(f"Cannot write {self.shown(name)}: {error}") from None


Location = Folder | Path | str
