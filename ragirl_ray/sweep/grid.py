"""`{grid_search: [...]}` in place of any value, as in Tune."""

from collections.abc import Iterator, Mapping
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from ragirl_ray.errors import InputError

GRID = "grid_search"


class Point(NamedTuple):
    value: Any  # with one choice in place of each grid
    settings: dict[str, Any]  # those choices, by paths such as env_options.slip


def points(value: Any, most: int, path: tuple[str, ...] = ()) -> list[Point]:
    """The first `most` combinations of the grids in `value`. The last grid changes fastest."""
    return list(islice(_points(value, most, path), most))


def _points(value: Any, most: int, path: tuple[str, ...]) -> Iterator[Point]:
    value = _unboxed(value)
    if isinstance(value, Mapping) and GRID in value:
        for choice in _choices(value, ".".join([*path, GRID])):
            for chosen, inner in _points(choice, most, path):
                yield Point(chosen, ({".".join(path): chosen} if path else {}) | inner)
    elif isinstance(value, Mapping | list | tuple):
        parts = value if isinstance(value, Mapping) else dict(enumerate(value))
        for chosen in product(*(points(v, most, (*path, str(k))) for k, v in parts.items())):
            values = [each.value for each in chosen]
            whole = dict(zip(parts, values, strict=True)) if parts is value else values
            settings = {name: x for each in chosen for name, x in each.settings.items()}
            yield Point(tuple(whole) if isinstance(value, tuple) else whole, settings)
    else:
        yield Point(value, {})


def _choices(grid: Mapping[str, Any], key: str) -> Any:
    choices = _unboxed(grid[GRID])
    if len(grid) > 1:
        raise InputError(f"{key} stands for a whole value, so it can have no key beside it.")
    if not isinstance(choices, list | tuple | range) or not choices:
        raise InputError(f"{key} needs a list of values, as in {{{GRID}: [0.1, 0.2]}}.")
    return choices


def _unboxed(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
