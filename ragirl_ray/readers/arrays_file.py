"""Named numeric arrays from a user's `.npz` file."""

import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ragirl_ray.errors import InputError

LARGEST = 2**30  # bytes, once unpacked


def read_npz(path: str | Path, required: Iterable[str] = ()) -> dict[str, np.ndarray]:
    """Every array in the file, by its name in lower case. Nothing is ever unpickled.

    The `required` arrays must be there, and hold finite numbers.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            arrays = _unpack(archive, path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise InputError(
            f"{path} is damaged, or is not a .npz file. Write it with numpy.savez."
        ) from None
    for name in required:
        if name not in arrays:
            raise InputError(
                f"{path} has no array {name!r}. It has: {', '.join(arrays) or 'none'}."
            )
        if arrays[name].dtype.kind not in "biuf":
            raise InputError(f"{path}: {name!r} must hold real numbers, not {arrays[name].dtype}.")
        if not (finite := np.isfinite(arrays[name])).all():
            place = np.argwhere(~finite)[0].tolist()
            raise InputError(f"{path}: {name}{place} is missing or infinite.")
    return arrays


def _unpack(archive: zipfile.ZipFile, path: str | Path) -> dict[str, np.ndarray]:
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    if sum(member.file_size for member in members) > LARGEST:
        raise InputError(f"{path} unpacks to over {LARGEST >> 30} GiB, which is the limit.")
    arrays = {}
    for member in members:
        name = member.filename.removesuffix(".npy").lower()
        if name in arrays:
            raise InputError(f"{path} has two arrays named {name!r}, letter case aside.")
        try:
            with archive.open(member) as stream:
                arrays[name] = np.lib.format.read_array(stream, allow_pickle=False)
        except (ValueError, MemoryError):
            raise InputError(
                f"{path}: {name!r} is damaged, or holds Python objects, which are never loaded. "
                "Save a plain array; for a sparse matrix, use its toarray()."
            ) from None
    return arrays
