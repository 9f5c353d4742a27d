"""The files that a folder, a glob or a list names, and those that their names alone rule out."""

import glob
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ragirl_ray.errors import InputError
from ragirl_ray.paths import expanded
from ragirl_ray.readers.outputs import holds_run

HIDDEN = (".", "~$", "_")  # as systems, Excel and Spark begin the names of their own files
BACKUP = re.compile(r"(?i)(~|\.(bak|backup|old|orig|save|swp|te?mp|part|crdownload)\d*)$")


@dataclass(frozen=True)
class Listing:
    name: str  # as the user gave it
    base: Path
    files: tuple[Path, ...]  # in order
    left_out: dict[Path, str] = field(default_factory=dict)  # files and folders, and why

    @classmethod
    def under(cls, path: Path) -> Self:
        """Of a folder or a glob."""
        base = next(each for each in (path, *path.parents) if each.exists())
        if base == path:
            return cls.of(str(path), base, _walk(base))
        names = glob.glob(str(path.relative_to(base)), root_dir=base, recursive=True)  # noqa: PTH207
        return cls.of(str(path), base, (base / n for n in names if not (base / n).is_dir()))

    @classmethod
    def listed(cls, given: Iterable[str | Path]) -> Self:
        """Of several paths, as a shell makes of a glob. A folder stands for all that it holds."""
        paths = [Path(os.path.normpath(expanded(path).absolute())) for path in given]
        base = Path(os.path.commonpath([path.parent for path in paths]))
        found = [each for path in paths for each in (_walk(path) if path.is_dir() else [path])]
        if missing := [path for path in paths if not os.path.lexists(path)]:
            raise InputError(f"There is no file at {missing[0]}.")
        named = {path for path in paths if not path.name.startswith(HIDDEN[:2])}
        return cls.of("the files", base, found, named)

    @classmethod
    def of(cls, name: str, base: Path, paths: Iterable[Path], named: Iterable[Path] = ()) -> Self:
        """The files that are `named` are meant even if they are hidden."""
        files, named = sorted(set(paths), key=natural), set(named)
        runs = set(filter(holds_run, {above for path in files for above in _between(base, path)}))
        left_out: dict[Path, str] = {}

        def is_hidden(path: Path) -> bool:
            parts = path.relative_to(base).parts
            return path not in named and any(part.startswith(HIDDEN) for part in parts)

        for why, unwanted, even_all in (
            ("ragirl's own output", lambda path: runs.intersection(path.parents), False),
            ("hidden by a leading ., _ or ~$", is_hidden, True),
            ("backups", lambda path: BACKUP.search(path.name), False),
        ):
            if (wanted := [path for path in files if not unwanted(path)]) or even_all:
                left_out |= dict.fromkeys(set(files).difference(wanted), why)
                files = wanted
        whole = runs.difference(above for path in files for above in path.parents)
        left_out = {next(filter(whole.__contains__, p.parents), p): x for p, x in left_out.items()}
        return cls(name, base, tuple(files), left_out)

    def shown(self, path: Path) -> str:
        return path.relative_to(self.base).as_posix()


def files_of(log: str) -> list[Path]:
    """Every file that a path, a folder or a glob covers, whether or not it is taken for data."""
    if (path := expanded(log)).is_file():
        return [path]
    listing = Listing.under(path)
    return list(filter(Path.is_file, [*listing.files, *listing.left_out]))


def natural(path: Path) -> str:
    """Sorts part-2 before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _between(base: Path, path: Path) -> Iterable[Path]:
    return path.parents[: len(path.parts) - len(base.parts) - 1]


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """Every file below a folder, through links but never in a circle. Hidden folders stay shut."""
    if (real := folder.resolve()) in above:
        return []
    try:
        entries = list(folder.iterdir())
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from None
    inner = {path for path in entries if path.is_dir() and not path.name.startswith(HIDDEN)}
    below = (each for path in inner for each in _walk(path, (*above, real)))
    return [*(path for path in entries if path not in inner), *below]
