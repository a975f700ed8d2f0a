import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no worker is left to finish one alone.

    The second worker starts halfway, among tests that need no simulator, while the first one compiles it.
    """
    longest = "test_batch", "test_browser", "test_notebooks", "test_sleipner"
    items.sort(key=lambda item: (item.path.stem not in longest, item.path.parent.name in ("io", "stats")))


@pytest.fixture(scope="session", autouse=True)
def _one_core():
    """Tests run side by side, so each keeps to one core unless it asks for more workers."""
    with threadpool_limits(1), pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        yield


@pytest.fixture(scope="session", autouse=True)
def store(tmp_path_factory):
    """One store for the whole run, shared by parallel workers, and never the user's own."""
    folder = tmp_path_factory.getbasetemp()
    folder = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "store"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BELKIT_STORE", str(folder))
        patch.delenv("JPY_SESSION_NAME", raising=False)
        yield folder


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else content.to_csv(index=False), "utf-8")
        return path

    return write


@pytest.fixture
def small_study(tmp_path):
    """Writes a quick study of a tilted, bumpy 14 x 18 aquifer, with more TOML at its top or bottom."""
    x, y = np.meshgrid(np.arange(14), np.arange(18))
    header = "ncols 14\nnrows 18\nxllcorner 0\nyllcorner 0\ncellsize 1000"
    np.savetxt(tmp_path / "top.asc", 1100 + 6 * y + 5 * np.sin(x), header=header, comments="")

    def write(top="", bottom="", members=30, years=16, migration_years=300):
        path = tmp_path / "study.toml"
        path.write_text(
            f'members = {members}\nrehearse = true\nstore = "store"\nmigration_years = {migration_years}\n{top}\n'
            '[aquifer]\ntop = "top.asc"\nthickness = 50\nporosity = 0.2112\npermeability = 1000\n'
            "refine = 1\nbeyond = 0\n"
            f"[[wells]]\nx = 7500\ny = 9500\nrate = 5\nyears = {years}\n{bottom}\n"
        )
        return path

    return write


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("BELKIT_REFERENCE_DATA")
    if not folder:
        pytest.skip("BELKIT_REFERENCE_DATA does not name a folder of reference data")
    return Path(folder)
