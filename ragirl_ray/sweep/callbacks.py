"""The job file's `callbacks`: Tune's, such as its loggers."""

import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ragirl_ray.errors import InputError, users_code
from ragirl_ray.sweep.source import search_first


def make_callbacks(entries: list[Any], home: Path) -> list[Any]:
    """Each is `package.module:Class`, a mapping from that to its arguments, or a callback."""
    if not entries:
        return []
    from ray.tune import Callback  # Tune takes a second to import

    search_first(Path.cwd())
    search_first(home)
    callbacks = []
    for place, entry in enumerate(entries):
        named = {entry: None} if isinstance(entry, str) else entry
        with users_code(f"callbacks[{place}]"):
            made = _built(named, Callback) if isinstance(named, Mapping) else [entry]
        if not made or not all(isinstance(each, Callback) for each in made):
            raise InputError(
                f"callbacks[{place}] must name a subclass of ray.tune.Callback, as "
                "package.module:Class."
            )
        callbacks += made
    return callbacks


def _built(named: Mapping[str, Any], base: type) -> list[Any]:
    """Only subclasses of `base` are called."""
    kinds = [(pkgutil.resolve_name(name), arguments or {}) for name, arguments in named.items()]
    return [
        kind(**arguments) if isinstance(kind, type) and issubclass(kind, base) else None
        for kind, arguments in kinds
    ]
