"""Where the CO2 may go: a forecast's maps, and their test on unseen truths."""

import numpy as np
import pandas as pd
import xarray as xr

from belkit.stats.inputs import members, within_reach
from belkit.stats.tuned import TunedForecast
from belkit.study.evidence.evidence import Evidence
from belkit.study.evidence.simulations import Simulated
from belkit.study.forecasts import tuned
from belkit.study.forecasts.forecast import Forecast, Question
from belkit.study.forecasts.maps import Maps, distances
from belkit.study.quantities.outputs import THRESHOLD

_MOST_MEMBERS, _SAMPLES, _FOLDS, _MOST_TRUTHS = 1000, 100, 5, 200
_CHANCE_BINS = (0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1)


def map_questions(study: Simulated) -> dict[tuple[str, str], Question]:
    return {("map", output.name): Maps(study.simulations, output) for output in study.plan.maps}


def map_forecasts(study: Simulated, forecast: Forecast) -> dict[str, xr.Dataset]:
    """A forecast's `maps`. For a forecast of the series alone, they are the tuned forecaster's on its evidence."""
    return forecast.maps or tuned(forecast.evidence, map_questions(study)).maps


def reliability(study: Simulated, evidence: Evidence) -> pd.DataFrame:
    """How often `cells` with each tuned `chance` were in the plume (`frequency`), with unseen members as truths.

    The plume is the first outline that the study forecasts, at its last time, or else all that it ever reaches.
    """
    simulations, noise, rng = (
        study.simulations,
        evidence.errors,
        np.random.default_rng([evidence.seed, 0x2E1]),
    )
    runs, grid = (
        simulations.runs.open(as_maps=False).isel(member=slice(_MOST_MEMBERS)),
        simulations.runs.model.grid,
    )
    outlines = [output for output in simulations.plan.maps if output.is_map and output.quantity.binary]
    if not grid or not (outlines or "reach" in runs):
        raise ValueError("There is no map to test. List an outline under [[forecasts]].")
    plumes = (
        outlines[0].values(runs, lambda maps: maps[:, -1]) if outlines else runs["reach"].values > THRESHOLD
    )
    edges, d = distances(grid, plumes), members(evidence.d.iloc[: len(plumes)], "d")
    noisy = d.values + noise.draw(rng, len(plumes))
    fold, open_ = np.arange(len(plumes)) % _FOLDS, plumes.any(axis=0) & ~plumes.all(axis=0)
    chances = np.tile(plumes.mean(axis=0), (min(len(plumes), _MOST_TRUTHS), 1))
    for number in range(_FOLDS if open_.any() else 0):
        model, known = TunedForecast(noise=noise, seed=evidence.seed), d.take(fold != number)
        h = pd.DataFrame(edges[fold != number][:, open_], known.names)
        h.attrs = {"no_failed_runs": True}  # Distances from an edge repeat, as a padded run's values do.
        model.fit(known, h)
        truths = np.arange(number, len(chances), _FOLDS)
        samples = np.asarray(model.sample(within_reach(noisy[truths], known, noise), _SAMPLES))
        chances[np.ix_(truths, open_)] = (samples > 0).mean(axis=1)
    cells = pd.DataFrame({"chance": chances.ravel(), "frequency": plumes[: len(chances)].ravel()})
    bins = cells.groupby(np.digitize(cells["chance"], _CHANCE_BINS[1:-1]))
    return bins.mean().assign(cells=bins.size()).reset_index(drop=True)
