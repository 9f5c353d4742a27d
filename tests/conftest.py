"""Settings for every test."""

import os

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.pop("RAY_ADDRESS", None)  # tests start their own Ray, and never join yours

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


def group_of(item):
    """Sweeps share a reference run, so they stay together: one group locally, one on clusters."""
    if item.path.parent.name != "sweep":
        return item.path.name
    return "cluster" if item.path.stem in ("test_two_nodes", "test_autoscaling") else "sweep"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The long groups start first, so that the short ones fill what is left of both processes."""
    items.sort(key=lambda item: group_of(item) not in ("sweep", "cluster"))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
