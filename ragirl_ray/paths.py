"""A path as a user types it."""

import os
from pathlib import Path


def expanded(path: str | Path) -> Path:
    """With `~` as the home folder. As in a shell, `~name` stays if there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises RuntimeError)
