"""Studies of a plane that rises to the east, on any cells."""

import json

import numpy as np
import pandas as pd

import belkit as bk
from belkit.flow.simulation import follow
from belkit.study.settings.site import FluidSettings

NO_CHOICE = {"decision": {"extra_years": []}}
NO_FIELDS = dict.fromkeys(["caprock", "porosity", "permeability", "temperature", "pressure"], False)
CLOSED = [[-np.inf, np.inf, -np.inf, np.inf]]


def plane(folder, width, height, cell, depth=1500, slope=0.01, rock=(), west=0, **sections):
    """30 members with no monitoring, unless `sections` say otherwise. `rock` goes under [aquifer]."""
    x, rows = np.arange(west + cell / 2, west + width, cell), round(height / cell)
    name = f"top_{width}_{height}_{cell}_{west}_{depth}_{slope}.asc"
    header = f"ncols {x.size}\nnrows {rows}\nxllcorner {west}\nyllcorner 0\ncellsize {cell}"
    np.savetxt(folder / name, np.tile(depth - slope * x, (rows, 1)), header=header, comments="")
    aquifer = {"top": name, "thickness": 50, "porosity": 0.2, "permeability": 300, "refine": 1} | dict(rock)
    document = (
        {"members": 30, "migration_years": 50, "monitoring": [], "aquifer": aquifer} | NO_CHOICE | sections
    )
    return bk.Study(
        {key: value for key, value in document.items() if value is not None}, folder / "study.toml"
    )


def well(x, y, rate, years=20, **more):
    return {"x": x, "y": y, "rate": rate, "years": years} | more


def one_run(study):
    """The reference member's forecasts."""
    return study.plan.predictions(study.runs(study.plan, reference=True).open(as_maps=False)).iloc[0]


def opm_well(case, folder, cell):
    """A study of one of OPM Flow's radial runs on a 15 km map, with that run's history and permeability."""
    given, history = json.loads((case / "case.json").read_text()), pd.read_csv(case / "history.csv")
    rock = {key: given[key] for key in ("thickness", "porosity", "permeability")}
    fluids = {key: value for key, value in given.items() if key in FluidSettings.model_fields}
    schedule = history["rate"].tolist(), np.diff(history["year"], prepend=0).tolist()
    sections = {"wells": [well(7400, 7700, *schedule, name="A-1")], "fluids": fluids, "prior": NO_FIELDS}
    study = plane(folder, 15000, 15000, cell, given["top"], 0, rock, migration_years=2, **sections)
    return study, history, given["permeability"]


def gauge_run(study, member, x, y, years):
    """MPa at a place, straight from the simulator."""
    years = np.asarray(years, float)
    run = follow(*study.experiment.inputs(study.member(member)), years, years < 0, gauges=[(x, y)])
    return run.gauge_pressure[:, 0] / 1e6
