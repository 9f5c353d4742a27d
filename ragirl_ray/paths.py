"""A path as a user types it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import invalidate_caches
from pathlib import Path


def expanded(path: str | Path) -> Path:
    """With `~` as the home folder. As in a shell, `~name` stays if there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises RuntimeError)


@contextmanager
def importing_here() -> Iterator[None]:
    """Inside the block, modules in the working directory can be imported."""
    sys.path.append(here := str(Path.cwd()))  # last, so that it hides no installed package
    invalidate_caches()
    try:
        yield
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(here)]
