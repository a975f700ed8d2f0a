"""How far to blur the Sleipner example's chances, judged on made-up truths from a finer and different model.

    python benchmarks/sleipner_hindcasts.py FOLDER [TRUTHS]   # FOLDER is from belkit init --example sleipner

Each truth's outline in 2010 takes the place of the real one, and its outline in 2023 scores the forecast.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr

import belkit as bk
from belkit.io.maps import write_geotiff
from belkit.study.results import best_forecast
from belkit.study.quantities.surveys import signed_distance

EDGE_ERRORS = 1, 50, 100, 150, 200, 300
# What the example's model lacks: finer cells, a fringe, dissolution, other patterns, and an inflow that changes.
OTHER_MODEL = {
    "seed": 1,
    "aquifer.coarsen": 1,
    "fluids.entry_pressure": 1000,
    "fluids.dissolution_rate": 1,
    "prior.relief_length": 900,
    "prior.caprock": {"range": [-15, 15], "length": [2000, 400], "azimuth": {"uniform": [-45, 45]}},
    "prior.permeability": {"range": [0.15, 27], "length": [1200, 250], "mean_share": 0.2},
    "prior.porosity": {"range": [-0.06, 0.06], "length": 800},
    "wells.2.rate": [0.45, 0.75],
    "wells.2.years": [7, 6],
}


def scores(study, truth):
    """For each edge error: the Brier score in km2, the log score in nats x km2, and the surprises' area."""
    forecast = best_forecast(study, study.evidence(), lambda *_: None)
    members = study.plan.maps[0].values(forecast.model.runs.open(as_maps=False))[:, -1]
    distances, rows = signed_distance(study.site, members, 1000), {}
    for error in EDGE_ERRORS:
        chance = study.aquifer.as_map(ndtr(distances / error).mean(axis=0))
        chance = chance.reindex_like(truth, method="nearest").values
        given = np.where(truth, chance, 1 - chance).clip(1e-3)
        rows[error] = np.nansum([(1 - given) ** 2, -np.log(given), given < 0.05], axis=(1, 2)) * 0.05**2
    low, high = forecast.samples.iloc[:, -1].quantile([0.1, 0.9])
    print(f"Area {float(truth.sum()) * 0.05**2:.1f} km2, forecast as {low:.1f} to {high:.1f}", flush=True)
    return pd.DataFrame(rows, ["Brier", "log", "surprises"]).T.rename_axis("edge_error")


if __name__ == "__main__":
    example, tables = bk.Study.load(sys.argv[1], members=150, mda_iterations=6), []
    other = example.replace(**OTHER_MODEL)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(int(sys.argv[2]) if sys.argv[2:] else 8):
            member = other.member(number)
            run = bk.simulate(*other.experiment.inputs(member), [12, 25])
            column = run["saturation"] * other.aquifer.as_map(member["thickness"])
            survey = Path(folder, f"{number}.tif")
            write_geotiff(column[0], survey)
            tables.append(
                scores(example.replace(**{"monitoring.1.observations": str(survey)}), column[1] > 0.9)
            )
            print(tables[-1].round(2).T)
    print("Mean", pd.concat(tables).groupby(level=0).mean().round(2), sep="\n")
