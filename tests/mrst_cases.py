"""The reference cases of MRST-co2lab and OPM Flow, as belkit's inputs."""

import json

import numpy as np
import pandas as pd

import belkit as bk
from belkit.flow.aquifer import Fault
from belkit.flow.simulation import follow
from belkit.grids import as_map

CASES = ["slope", "domes", "utsira", "domes_pt", "utsira_pt"]
FLUIDS = [
    "co2_density",
    "co2_viscosity",
    "brine_density",
    "brine_viscosity",
    "residual_brine",
    "residual_co2",
]
MORE = [
    "co2_compressibility",
    "brine_compressibility",
    "entry_pressure",
    "pore_size_index",
    "corey_exponents",
]


def _read(folder):
    case = json.loads((folder / "case.json").read_text())
    case |= {path.stem: bk.read_map(path) for path in folder.glob("*.asc")}
    site = case["well"]
    wells = [bk.Well(site["x"], site["y"], site["rate_mt_per_year"], case["injection_years"])]
    rock = [case[name] for name in ("top", "thickness", "porosity", "permeability")]
    return case, rock, {"wells": wells, "times": case["report_years"], "order": 1}


def load_case(folder):
    """The arguments of `simulate`, MRST's inventory and its well cell."""
    case, rock, inputs = _read(folder)
    inputs["aquifer"] = bk.Aquifer(*rock, compressibility=0, open_holes=True, beyond=0)
    inputs["fluids"] = bk.Fluids(
        *(case[name] for name in FLUIDS),
        dissolution_rate=case.get("dissolution", {}).get("rate_kg_per_m2_pore_area_per_year", 0),
        co2_compressibility=0,
        brine_compressibility=0,
    )
    tables = (pd.read_csv(folder / f"{name}.csv", index_col="year") for name in ("inventory", "well_cell"))
    return inputs, *tables


def load_opm_case(folder):
    """The arguments of `simulate`, and the case with OPM Flow's maps."""
    case, rock, inputs = _read(folder)
    closed = [(-1e9, 1e9, -1e9, 1e9)] if case["boundary"] == "closed" else []
    faults = [Fault(**fault) for fault in case["faults"]]
    inputs["aquifer"] = bk.Aquifer(*rock, closed, case["rock_compressibility"], faults, beyond=0)
    inputs["fluids"] = bk.Fluids(**{name: case[name] for name in FLUIDS + MORE})
    return inputs, case


def radial_case(folder, cell, offset=(0, 0), width=15_000):
    """The arguments of `follow` for one of OPM Flow's runs on rings, with the well at the origin, and its history."""
    case, history = json.loads((folder / "case.json").read_text()), pd.read_csv(folder / "history.csv")
    count = round(width / cell) // 2 * 2 + 1
    x, y = (cell * (np.arange(count) - count // 2 - shift) for shift in offset)
    rock = [case[name] for name in ("thickness", "porosity", "permeability")]
    top, years = as_map(np.full((count, count), case["top"]), x, y), history["year"].to_numpy()
    inputs = {
        "aquifer": bk.Aquifer(top, *rock, compressibility=case["rock_compressibility"]),
        "wells": [
            bk.Well(0, 0, history["rate"].tolist(), np.diff(years, prepend=0), radius=case["well_radius"])
        ],
        "fluids": bk.Fluids(**{name: case[name] for name in FLUIDS + MORE}),
    }
    return inputs | {"years": years, "with_pressure": years < 0}, history


def radial_errors(folder, cell, offset=(0, 0), refine=1):
    """The errors (years, 2) in the bore and 5 km from it, as shares of their peaks."""
    inputs, history = radial_case(folder, cell, offset)
    run = follow(**inputs, refine=refine, gauges=[(4000, 3000)])
    expected = history[["bore", "at_5_km"]].to_numpy()
    return (np.hstack([run.well_pressure, run.gauge_pressure]) - expected) / expected.max(axis=0)


def opm_errors(folder, **changes):
    """The share of CO2 misplaced in years 25 and 75, and each gauge's worst error as a share of its peak."""
    inputs, case = load_opm_case(folder)
    run, errors = bk.simulate(**inputs | changes), {}
    for year in (25, 75):
        ours = run["saturation"].sel(time=year) * case["thickness"]
        theirs = case[f"co2_column_{year}"]
        errors[year] = float(abs(ours - theirs).sum() / theirs.sum() / 2)
    gauges = pd.read_csv(folder / "gauges.csv", index_col="year")
    for name, (x, y) in case["gauges"].items():
        ours = run["overpressure"].sel(x=x, y=y, time=gauges.index.to_numpy()).values
        errors[name] = float(abs(ours - gauges[name]).max() / gauges[name].max())
    return errors
