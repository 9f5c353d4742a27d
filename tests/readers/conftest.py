import os
from pathlib import Path

import pytest


@pytest.fixture
def real_data():
    if "RAGIRL_DATA" not in os.environ:
        pytest.skip("RAGIRL_DATA is not set")
    return Path(os.environ["RAGIRL_DATA"])
