"""An environment that the caller named with `tune.register_env`, and what it is made of."""

import hashlib
import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ray import cloudpickle

_REGISTRY = "ray.tune.registry"  # whoever has registered a name has imported it


def creator_of(name: str) -> Callable[..., Any] | None:
    tune = sys.modules.get(_REGISTRY)
    if not tune or not tune._global_registry.contains(tune.ENV_CREATOR, name):
        return None
    return tune._global_registry.get(tune.ENV_CREATOR, name)


@contextmanager
def names_kept() -> Iterator[None]:
    """Tune moves what is registered into the first Ray that starts, and loses it with that Ray."""
    tune = sys.modules.get(_REGISTRY)
    waiting = dict(tune._global_registry._to_flush) if tune else {}
    try:
        yield
    finally:
        if tune:
            tune._global_registry._to_flush.update(waiting)


def fingerprint(creator: Callable[..., Any]) -> tuple[str, set[str]]:
    """A hash of the code and values that travel with it, and the modules that it refers to."""
    (pickler := _Steady(data := io.BytesIO())).dump(creator)
    return hashlib.sha256(data.getvalue()).hexdigest()[:16], pickler.modules


class _Steady(cloudpickle.CloudPickler):
    """Leaves out what differs between two runs of one script: its place, and random orders."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, ModuleType | FunctionType | type):
            self.modules.add(getattr(value, "__module__", None) or value.__name__)
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, str):  # cloudpickle gives each class a random id of 32 digits
            return b"" if re.fullmatch(r"[0-9a-f]{32}|.*\.py", value) else value.encode()
        return None
