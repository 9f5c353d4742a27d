"""Settings for every test."""

import os

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.pop("RAY_ADDRESS", None)  # tests start their own Ray, and never join yours

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Sweeps share their runs and fill the machine, so one process takes them all."""
    for item in items:
        group = "sweep" if item.path.parent.name == "sweep" else item.path.name
        item.add_marker(pytest.mark.xdist_group(group))
