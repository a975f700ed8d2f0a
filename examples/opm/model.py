"""Runs OPM Flow on a small CO2STORE deck, and returns its summary vectors and plume maps to belkit."""

import subprocess
import tempfile
from pathlib import Path
from string import Template

import numpy as np
import resfo
import xarray as xr

CO2_KG_PER_SM3, DAYS = 1.868, 365.2425
CELL, LAYERS = 250, [4, 6, 10, 20]  # m, as in the deck


def run(member: dict) -> xr.Dataset:
    deck = Template(Path(__file__).with_name("SLOPE.DATA").read_text())
    sm3_a_day = member["rate"] * 1e9 / CO2_KG_PER_SM3 / DAYS
    with tempfile.TemporaryDirectory() as folder:
        case = Path(folder, "SLOPE.DATA")
        case.write_text(deck.substitute(member, sm3_a_day=sm3_a_day))
        done = subprocess.run(["flow", "--threads-per-process=1", case], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"flow stopped: {done.stdout[-500:]}")
        vectors, saturations = read_summary(case), read_saturations(case)

    to_mt = CO2_KG_PER_SM3 / 1e9
    mass = {"units": "Mt", "valid_min": 0}
    series = {
        "gauge": ("time", vectors["BPR"] / 10, {"units": "MPa"}),
        "saturation": ("time", vectors["BGSAT"], {"units": "1"}),
        "injected": ("time", vectors["FGIT"] * to_mt, mass),
        "in_place": ("time", vectors["FGIP"] * to_mt, mass),
        "leaked": ("time", vectors["RGIP"] * to_mt, mass),
    }
    column = np.einsum("tzyx,z->tyx", saturations, LAYERS)
    coords = {
        "time": ("time", vectors["TIME"], {"units": "days"}),
        "y": CELL * (np.arange(5) + 0.5),
        "x": CELL * (np.arange(20) + 0.5),
    }
    return xr.Dataset(series | {"plume": (("time", "y", "x"), column, {"units": "m"})}, coords)


def read_saturations(case: Path) -> np.ndarray:
    """CO2's saturation (time, layer, y, x) at the report steps."""
    steps = [values for key, values in resfo.read(case.with_suffix(".UNRST")) if key == "SGAS    "]
    return np.reshape(steps, (-1, len(LAYERS), 5, 20))


def read_summary(case: Path) -> dict[str, np.ndarray]:
    """Each vector at the deck's report steps, which fall on whole years."""
    names = dict(resfo.read(case.with_suffix(".SMSPEC")))["KEYWORDS"]
    steps = np.array(
        [values for key, values in resfo.read(case.with_suffix(".UNSMRY")) if key == "PARAMS  "], float
    )
    years = steps[:, 0] / DAYS
    steps = steps[abs(years - years.round()) < 1e-5]
    steps[:, 0] = (steps[:, 0] / DAYS).round() * DAYS
    return dict(zip([name.decode().strip() for name in names], steps.T, strict=True))
