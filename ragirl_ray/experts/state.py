"""Where training stands, as plain arrays, for a checkpoint or a larger budget to go on from."""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

Arrays = dict[str, np.ndarray]


def to_arrays(holder: Any, names: Iterable[str], prefix: str = "") -> Arrays:
    """Copies of these attributes, a dataclass field by field. Settings are left out."""
    arrays: Arrays = {}
    for name in names:
        if is_dataclass(value := getattr(holder, name)):
            arrays |= to_arrays(value, [each.name for each in fields(value)], f"{prefix}{name}/")
        elif value is not None and not isinstance(value, BaseModel):
            arrays[prefix + name] = np.array(value)
    return arrays


def from_arrays(holder: Any, arrays: Arrays, names: Iterable[str], prefix: str = "") -> None:
    """The inverse of `to_arrays`, into a holder of the same kind."""
    for name in names:
        if is_dataclass(own := getattr(holder, name)):
            from_arrays(own, arrays, [each.name for each in fields(own)], f"{prefix}{name}/")
        elif (value := arrays.get(prefix + name)) is None:
            setattr(holder, name, own if isinstance(own, BaseModel) else None)
        elif value.ndim < (2 if isinstance(own, list) else 1):
            setattr(holder, name, value.tolist())
        else:
            setattr(holder, name, list(value.copy()) if isinstance(own, list) else value.copy())
