"""MRST-co2lab's reference cases, as belkit's inputs."""

import json

import pandas as pd

import belkit as bk

CASES = ["slope", "domes", "utsira", "domes_pt", "utsira_pt"]


def load_case(folder):
    """The arguments of `simulate`, MRST's inventory and its well cell."""
    case = json.loads((folder / "case.json").read_text())
    maps = {path.stem: bk.read_map(path) for path in folder.glob("*.asc")}
    aquifer = bk.Aquifer(*(maps[name] for name in ("top", "thickness", "porosity", "permeability")))
    names = (
        "co2_density",
        "co2_viscosity",
        "brine_density",
        "brine_viscosity",
        "residual_brine",
        "residual_co2",
    )
    fluids = bk.Fluids(
        *(maps.get(name, case[name]) for name in names),
        dissolution_rate=case.get("dissolution", {}).get("rate_kg_per_m2_pore_area_per_year", 0),
    )
    site = case["well"]
    well = bk.Well(site["x"], site["y"], site["rate_mt_per_year"], case["injection_years"])
    inputs = {"aquifer": aquifer, "wells": [well], "fluids": fluids, "times": case["report_years"]}
    tables = (pd.read_csv(folder / f"{name}.csv", index_col="year") for name in ("inventory", "well_cell"))
    return inputs, *tables
