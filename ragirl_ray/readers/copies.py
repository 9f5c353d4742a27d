"""Files whose rows another file of the folder holds too.

Equal rows do not prove a copy: two people who answer one price list alike leave equal files. So a
file is left out only if its name agrees, and where it may be either, the folder is refused.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from ragirl_ray.errors import InputError
from ragirl_ray.readers.formats import stem_of
from ragirl_ray.readers.listing import Listing
from ragirl_ray.readers.table import select


def row_hashes(cells: pa.Table) -> np.ndarray:
    """[row]: alike for equal rows, whichever format and decimal mark they were saved with."""
    columns = {f"c{i}": column for i, column in enumerate(cells.columns)}
    parts = []
    for name, column in columns.items():
        text = f"{name}::VARCHAR"
        number = f"replace({name}, ',', '.')" if column.type == pa.string() else name
        number = f"try_cast({number} AS DOUBLE)"
        parts.append(f"if({number} IS NULL, hash(nullif({text}, '')), hash({number}))")
    return np.asarray(select(f"hash({', '.join(parts)})", **columns))


def find_copies(
    listing: Listing, rows: dict[Path, np.ndarray], told_apart: bool
) -> tuple[dict[Path, str], list[str]]:
    """The files to leave out, with the reason, and notes on equal files that stay.

    `rows` has each file's row hashes. With `told_apart`, the user's options read the column
    `file`, and so say that each file stands for something of its own.
    """
    ranked = sorted(rows, key=lambda path: (-len(rows[path]), len(path.parts), len(path.name)))
    originals, copies, notes = dict(_held(ranked, rows)), {}, []
    stems = Counter(_words(path) for path in ranked if path not in originals)
    names_tell = max(stems.values()) == 1  # not where all are named data.csv
    parts: Counter[Path] = Counter()
    for path, original in originals.items():
        pair = f"The rows of {listing.shown(path)} are also in {listing.shown(original)}"
        named_alike = _words(original) in _phrases(path) or _words(path) in _phrases(original)
        if names_tell and named_alike:
            copies[path] = f"a copy of {listing.shown(original)}"
            continue
        parts[original] += len(rows[path]) * (len(rows[path]) < len(rows[original]))
        if not told_apart or parts[original] == len(rows[original]):
            raise _repeated(pair, told_apart)
        notes.append(f"{pair}. Both are read.")
    for path, other in _edited([path for path in ranked if path not in originals], rows):
        pair = f"Most rows of {listing.shown(path)} are also in {listing.shown(other)}"
        if not told_apart:
            raise _repeated(pair, told_apart)
        notes.append(f"{pair}. Both are read.")
    return copies, notes[:3] + [f"So it is with {len(notes) - 3:,} more files."] * bool(notes[3:])


def _held(ranked: list[Path], rows: dict[Path, np.ndarray]) -> Iterator[tuple[Path, Path]]:
    """Each file whose rows are all in an earlier one, and the first such."""
    firsts: dict[bytes, Path] = {}
    equal = {path: firsts.setdefault(rows[path].tobytes(), path) for path in ranked}
    # Files of few distinct rows contain each other by chance, so only varied ones are compared.
    distinct = {path: np.unique(rows[path]) for path in firsts.values()}
    varied = [path for path, own in distinct.items() if 2 * len(own) > len(rows[path])]
    holders = dict(_holders([distinct[path] for path in varied]))
    within = {varied[part]: varied[whole] for part, whole in holders.items()}
    for path in ranked:
        if (original := equal[path] if equal[path] != path else within.get(path)) is not None:
            yield path, original


def _holders(sets: list[np.ndarray]) -> Iterator[tuple[int, int]]:
    """The place of each set that is a subset of an earlier one, and of the first such."""
    if len(sets) < 2:
        return
    members, sizes = np.concatenate(sets), list(map(len, sets))
    order = np.argsort(members, kind="stable")
    members, owners = members[order], np.arange(len(sets)).repeat(sizes)[order]
    for place, own in enumerate(sets):
        possible = np.arange(place)
        for member in own:
            span = slice(members.searchsorted(member), members.searchsorted(member, "right"))
            if not len(possible := np.intersect1d(possible, owners[span], assume_unique=True)):
                break
        else:
            yield place, int(possible[0])


def _edited(paths: list[Path], rows: dict[Path, np.ndarray]) -> Iterator[tuple[Path, Path]]:
    """Each file that is named after another beside or above it, and has most of its rows."""
    named = defaultdict(list)
    for path in paths:
        named[path.parent, _words(path)].append(path)
    for path in paths:
        places = ((folder, phrase) for folder in path.parents for phrase in _phrases(path))
        for other in (other for place in places for other in named.get(place, ())):
            shared = len(np.intersect1d(rows[path], rows[other])) * (other != path)
            if 2 * shared > min(len(rows[path]), len(rows[other])):
                yield path, other


def _words(path: Path) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", stem_of(path).casefold()))


def _phrases(path: Path) -> set[tuple[str, ...]]:
    """Each run of the name's words: "Copy of sub01 (2)" is named after "sub01"."""
    words = _words(path)
    return {words[i:j] for j in range(len(words) + 1) for i in range(j)}


def _repeated(pair: str, told_apart: bool) -> InputError:
    other = "" if told_apart else " If they are different choices, give --cluster file."
    return InputError(f"{pair}, and would count twice. Move one out of the folder.{other}")
