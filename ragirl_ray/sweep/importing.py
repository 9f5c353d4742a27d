"""Large imports, a quarter of whose time would be garbage collection that frees nothing."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """Once in a process of our own: no later collection looks at what exists as the block ends."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
