"""A folder on a disk or in an object store, whose files appear whole or not at all."""

import errno
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from posixpath import dirname
from uuid import uuid4

import pyarrow as pa
from pyarrow import fs

from ragirl_ray.errors import InputError, WorkError
from ragirl_ray.store.address import Address
from ragirl_ray.terminal import printable

DRAFT = re.compile(r"\.ragirl-[0-9a-f]{32}\.tmp")  # a half-written file; no user's has such a name


def draft_name() -> str:
    return f".ragirl-{uuid4().hex}.tmp"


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
        text = location.location if isinstance(location, Folder) else str(location)
        text = re.sub(r"^file://(/(?=[A-Za-z]:))?", "", text)
        self.address = Address.of(text) if "://" in text else None
        self.local = self.address is None
        self.location: str = _absolute(text) if self.local else text
        # Raises if this process may no longer write here. A lease replaces it.
        self.guard: Callable[[], None] = getattr(location, "guard", lambda: None)

    def __str__(self) -> str:
        return self.shown()

    def __reduce__(self) -> tuple:
        return Folder, (self.location,)  # each node makes its own connection

    def open(self, with_key: bool) -> tuple[fs.FileSystem, str]:
        """Without its key, a filesystem is safe to pickle, and needs `variables` to be set."""
        if self.address is None:
            return fs.LocalFileSystem(), self.location
        try:
            return fs.FileSystem.from_uri(self.address.uri(with_key))
        except (pa.ArrowException, OSError) as error:
            cause = str(error).replace(self.address.uri(with_key), self.shown())
            raise InputError(f"Cannot open {self.shown()}: {cause}") from None

    @property
    def variables(self) -> dict[str, str]:
        return self.address.variables if self.address else {}

    @cached_property
    def _opened(self) -> tuple[fs.FileSystem, str]:
        return self.open(with_key=True)

    @property
    def filesystem(self) -> fs.FileSystem:
        return self._opened[0]

    def path(self, name: str = "") -> str:
        """Where `filesystem` has the file."""
        return f"{self._opened[1].rstrip('/')}/{name}".rstrip("/") or "/"

    def shown(self, name: str = "") -> str:
        """A file's address for people to read: a URI loses its key and its options."""
        base = str(self.address or self.location)
        return printable(f"{base.rstrip('/')}/{name}" if name else base)

    def upwards(self) -> Iterator["Folder"]:
        """This folder, and each one that holds it."""
        if self.address is None:
            yield from map(Folder, (here := Path(self.location), *here.parents))
            return
        parts = self.address.path.rstrip("/").split("/")
        for count in range(len(parts), 0, -1):
            yield Folder(self.location.replace(self.address.path, "/".join(parts[:count]), 1))

    def exists(self, name: str = "") -> bool:
        return self.filesystem.get_file_info(self.path(name)).type != fs.FileType.NotFound

    def names(self, under: str = "", recursive: bool = False) -> list[str]:
        """The entries of a subfolder, or with `recursive` every file below it."""
        selector = fs.FileSelector(self.path(under), allow_not_found=True, recursive=recursive)
        found = self.filesystem.get_file_info(selector)
        start = len(self.path().rstrip("/")) + 1
        return sorted(i.path[start:] for i in found if i.is_file or not recursive)

    def read(self, name: str) -> bytes | None:
        """The whole file, or None where there is none."""
        try:
            with self.filesystem.open_input_stream(self.path(name), compression=None) as source:
                return source.read()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, name: str, data: bytes | memoryview) -> None:
        """Replace the file in one step, so that a reader sees all or none. It keeps its mode."""
        with self._writing(name):
            if not self.local:  # an object exists only once its upload is complete
                with self.filesystem.open_output_stream(self.path(name), compression=None) as sink:
                    sink.write(data)
                return
            target, draft = Path(self.path(name)), Path(self.path(draft_name()))
            draft.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    with suppress(OSError):  # no file yet, or a disk that has no modes
                        shutil.copymode(target, draft)
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                target.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)

    def move(self, name: str, to: str) -> None:
        """A file, or a subfolder. A link moves as a link, and what it points to stays."""
        with self._writing(to):
            if self.local:
                self.filesystem.create_dir(dirname(self.path(to)))
            elif not self.filesystem.get_file_info(self.path(name)).is_file:
                for file in self.names(name, recursive=True):
                    self.move(file, to + file.removeprefix(name))
                return
            self.filesystem.move(self.path(name), self.path(to))

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path(name))

    @contextmanager
    def _writing(self, name: str) -> Iterator[None]:
        self.guard()
        try:
            yield
        except OSError as error:
            if is_disk_full(error):
                raise DiskFull(self.shown(name)) from None
            raise WorkError(f"Cannot write {self.shown(name)}: {error}") from None


def _absolute(path: str) -> str:
    """With forward slashes, as Arrow gives paths on Windows too."""
    if not path.strip():
        raise InputError("The folder's name is empty.")
    try:
        return Path(path).expanduser().resolve().as_posix()
    except (OSError, RuntimeError, ValueError) as error:  # an unknown ~user, or a loop of links
        raise InputError(f"Cannot use the folder {path}: {error}") from None


Location = Folder | Path | str
