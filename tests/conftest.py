import os
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("BELKIT_REFERENCE_DATA")
    if not folder:
        pytest.skip("BELKIT_REFERENCE_DATA does not name a folder of reference data")
    return Path(folder)
