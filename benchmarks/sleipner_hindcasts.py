"""Map forecasts of the Sleipner example, scored on made-up truths from a finer and different model.

    python benchmarks/sleipner_hindcasts.py FOLDER outline|plume [TRUTHS]

FOLDER is from `belkit init --example sleipner`. Each truth's survey of 2010, an outline or a noisy thickness map,
takes the place of the real one, and its later maps score the forecast. The tables show how fast the misfit to the
survey should fade, what `edge_error` does, and the baseline to beat: the survey itself, with no simulation.
"""

import sys
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

import belkit as bk
from belkit.io.rasters import write_geotiff
from belkit.study.forecasts import maps

YEARS = [12, 14, 16, 20, 25]  # The survey is in the first.
THRESHOLD, NOISE, FINE_CELL = 0.9, 0.5, 0.05**2  # m, m, km2
MEMBERS, STEPS = 60, 6
FADINGS, EDGE_ERRORS = (0.25, 0.5, 1, 2, np.inf), (70, 150)
WIDTHS = 25, 50, 100, 150, 200, 300, 400, 600  # m by which the baseline is blurred or grown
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
    "prior.rock_correlation": 0,
    "wells.2.rate": [0.45, 0.75],
    "wells.2.years": [7, 6],
}


def brier(chance, truth):
    """For each year, the squared error of the chances, summed over the map in km2."""
    return np.nansum((on_cells_of(truth, chance) - (truth.values > THRESHOLD)) ** 2, axis=(1, 2)) * FINE_CELL


def quantile_loss(found, truth):
    """For each year, the mean pinball loss of P10, P50 and P90, summed over the map in million m3."""
    errors = {level / 100: truth.values - on_cells_of(truth, found[f"p{level}"]) for level in (10, 50, 90)}
    losses = [np.maximum(level * error, (level - 1) * error) for level, error in errors.items()]
    return np.nansum(np.mean(losses, axis=0), axis=(1, 2)) * FINE_CELL


def on_cells_of(truth, coarse):
    return coarse.sel(x=truth["x"], y=truth["y"], method="nearest").values


def forecast_scores(forecast, truth):
    """With the misfit left out, and for each rate of fading."""
    ((name, question),) = [each for each in forecast.questions.items() if each[0][0] == "map"]
    samples, output = forecast.draws(name), question.output
    cases = [(fading, None) for fading in (None, *FADINGS)]
    for fading, error in cases + [(maps.FADING, error) for error in EDGE_ERRORS if output.quantity.binary]:
        asked = replace(output, entry=output.entry.model_copy(update={"edge_error": error}))
        trial = replace(question, output=asked)
        vars(trial)["prior"] = question.prior
        if fading is None:
            vars(trial)["_starts"] = []
        with patch.object(maps, "FADING", fading):
            found = trial.answer(samples, forecast)
        score = brier(found["chance"], truth) if output.quantity.binary else quantile_loss(found, truth)
        case = f"fading {fading}" if fading else "not carried"
        yield (forecast.method, f"{case}, edge_error {error}" if error else case), score


def baseline_scores(study, truth):
    """The survey as it is. An outline is blurred, or also grown, by each of the widths."""
    (survey,) = study.plan.instruments
    grid, last = survey.grid, np.repeat(np.nan_to_num(survey.observed), len(YEARS), axis=0)
    if not survey.quantity.binary:
        same = grid.as_maps(last.clip(0), YEARS)
        yield ("last survey", "as it is"), quantile_loss(dict.fromkeys(["p10", "p50", "p90"], same), truth)
        return
    distances = grid.signed_distance(last, np.inf)
    for growth, width in product([0, *WIDTHS], WIDTHS):
        chance = grid.as_maps(ndtr((distances + growth) / width), YEARS)
        yield (
            ("last outline, grown and blurred" if growth else "last outline, blurred", f"{growth} {width}"),
            brier(chance, truth),
        )


def hindcast(example, kind, number, folder):
    other = example.replace(**OTHER_MODEL)
    member = other.member(number)
    run = bk.simulate(*other.experiment.inputs(member), YEARS)
    truth = run["saturation"] * other.aquifer.as_map(member["thickness"])
    errors = gaussian_filter(np.random.default_rng(number).standard_normal(truth[0].shape), 1.2)
    write_geotiff(truth[0] + (kind == "plume") * NOISE * errors / errors.std(), folder / f"{number}.tif")
    entry = {"quantity": kind} | ({"threshold": THRESHOLD} if kind == "outline" else {})
    survey = {"times": YEARS[:1], "observations": str(folder / f"{number}.tif"), "error_length": 200}
    survey["noise"] = 20 if kind == "outline" else NOISE
    study = example.replace(monitoring=[entry | survey], forecasts=[entry | {"times": YEARS}])
    scores = dict(baseline_scores(study, truth))
    for method in "tuned", "simulated ES-MDA":
        scores |= forecast_scores(study.forecast(method), truth)
    print(f"Truth {number}: the study acts on {study.forecast().method}", flush=True)
    return pd.DataFrame(scores, YEARS).T


if __name__ == "__main__":
    example = bk.Study.load(sys.argv[1], members=MEMBERS, mda_iterations=STEPS)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        count = int(sys.argv[3]) if sys.argv[3:] else 8
        tables = [hindcast(example, sys.argv[2], number, Path(folder)) for number in range(count)]
    for method, table in (sum(tables) / count).groupby(level=0):
        # The baseline gets each year's best width, with hindsight.
        shown = table.min().to_frame("at best").T if method.startswith("last") else table.loc[method]
        print(f"\n{method}\n{shown.round(3).to_string()}")
