"""What the simulator's benchmarks share: the reference data, the Utsira study and the yardstick."""

import os
import statistics
import sys
import time
from dataclasses import replace
from pathlib import Path

import scipy.sparse as sparse
from scipy.sparse.linalg import splu

import belkit as bk

sys.path.append(str(Path(__file__).parents[1] / "tests"))
DATA = Path(
    os.environ.get("BELKIT_REFERENCE_DATA") or sys.exit("Set BELKIT_REFERENCE_DATA first.")
).absolute()


def utsira(**settings):
    """The paper's study on the real maps."""
    maps = {name: str(DATA / "utsira" / f"{name}.asc") for name in ("top", "thickness")}
    aquifer = maps | {"porosity": 0.2112, "permeability": 1000}
    return bk.Study({"name": "Utsira", "aquifer": aquifer, "members": 200, "rehearse": True, **settings})


def without_maps(study):
    """The prior's runs, recording no maps, which saves time and disk."""
    runs = study.prior_runs
    return replace(runs, model=replace(runs.model, recording=replace(runs.model.recording, surveys=())))


def seconds(work, repeats=15):
    """The median time of a call, after one to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times)


def yardstick():
    """Seconds for SuperLU to factorise the five-point Laplacian of a 100 x 100 grid."""
    line = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(100, 100))
    laplacian = sparse.kronsum(line, line, format="csc")
    return seconds(lambda: splu(laplacian), 31)
