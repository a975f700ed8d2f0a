"""Where the CO2 may go: forecasts that are maps."""

from functools import lru_cache

import numpy as np
import pandas as pd
import xarray as xr

from belkit.stats.inputs import members, within_reach
from belkit.stats.noise import Noise
from belkit.stats.tuned import TunedForecast
from belkit.study.dates import dates_after
from belkit.study.ensemble import Ensemble
from belkit.study.evidence import Evidence
from belkit.study.forecasts import Forecast
from belkit.study.outputs import THRESHOLD, Output
from belkit.study.site import Site
from belkit.study.smoother import Smoother
from belkit.study.study import Study
from belkit.study.surveys import as_maps, signed_distance

_MOST_MEMBERS, _SAMPLES, _FOLDS, _MOST_TRUTHS = 1000, 200, 5, 200
_CHANCE_BINS = (0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1)


@lru_cache(maxsize=2)
def map_forecasts(study: Study, forecast: Forecast) -> dict[str, xr.Dataset]:
    """Maps (time, y, x) by name: an outline's `chance` and `prior_chance`, and a plume's `p10`, `p50` and `p90`.

    They come from the forecast's own members if it simulated any, and else from the tuned forecaster.
    """
    posterior, datasets = getattr(forecast.model, "runs", None), {}
    for output in study.plan.maps:
        maps = _outline_maps if output.entry.quantity == "outline" else _plume_maps
        found = maps(output, forecast.evidence, _first(study.prior_runs), posterior and _first(posterior))
        dataset = xr.Dataset({name: as_maps(study.site, each, output.times) for name, each in found.items()})
        for name, values in dataset.items():
            values.attrs |= {"units": "1" if "chance" in str(name) else "m"}
        dataset["time"].attrs["units"] = "year"
        if (
            start := study.settings.start_date
        ):  # As text, since xarray cannot open dates after 2262 by default.
            dataset = dataset.assign_coords(date=("time", dates_after(start, output.times).astype(str)))
        method = forecast.method if posterior else "tuned"
        datasets[output.name] = dataset.assign_attrs(method=method, prior_falsified=int(forecast.falsified))
    return datasets


def reach_chances(study: Study, evidence: Evidence) -> tuple[xr.DataArray, xr.DataArray]:
    """The chance that the plume is ever THRESHOLD m thick in each cell, before and after the data."""
    reached = _first(study.prior_runs)["reach"].values > THRESHOLD
    if study.settings.resimulate:
        runs = Smoother(study, evidence, study.settings.mda_iterations).runs
        posterior = (_first(runs)["reach"].values > THRESHOLD).mean(axis=0)
    else:
        posterior = _chance(_samples(evidence, _distances(study.site, reached)))
    return study.aquifer.as_map(reached.mean(axis=0)), study.aquifer.as_map(posterior)


def reliability(study: Study, evidence: Evidence) -> pd.DataFrame:
    """How often `cells` with each tuned `chance` were in the plume (`frequency`), with unseen members as truths.

    The plume is the first outline that the study forecasts, at its last time, or else that of `reach_chances`.
    """
    runs, rng = _first(study.prior_runs), np.random.default_rng([evidence.seed, 0x2E1])
    outlines = [output for output in study.plan.maps if output.entry.quantity == "outline"]
    plumes = (
        outlines[0].values(runs, lambda maps: maps[:, -1]) if outlines else runs["reach"].values > THRESHOLD
    )
    distances, d = _distances(study.site, plumes), members(evidence.d.iloc[: len(plumes)], "d")
    noise = Noise.of(evidence.noise, d)
    noisy = d.values + noise.draw(rng, len(plumes))
    fold, open_ = np.arange(len(plumes)) % _FOLDS, plumes.any(axis=0) & ~plumes.all(axis=0)
    chances = np.tile(plumes.mean(axis=0), (min(len(plumes), _MOST_TRUTHS), 1))
    for number in range(_FOLDS if open_.any() else 0):
        model, known = TunedForecast(noise=noise, seed=evidence.seed), d.take(fold != number)
        model.fit(known, distances[fold != number][:, open_])
        near = within_reach(noisy, known, noise)
        for truth in range(number, len(chances), _FOLDS):
            chances[truth, open_] = _chance(model.sample(near[[truth]], _SAMPLES // 2)[0])
    cells = pd.DataFrame({"chance": chances.ravel(), "frequency": plumes[: len(chances)].ravel()})
    bins = cells.groupby(np.digitize(cells["chance"], _CHANCE_BINS[1:-1]))
    return bins.mean().assign(cells=bins.size()).reset_index(drop=True)


def _outline_maps(
    output: Output, evidence: Evidence, prior: xr.Dataset, posterior: xr.Dataset | None
) -> dict[str, np.ndarray]:
    edge_error, before, after = getattr(output.entry, "edge_error", None), [], []
    updated = None if posterior is None else output.values(posterior)
    for time, plumes in enumerate(output.values(prior).swapaxes(0, 1)):
        distances = _distances(output.site, plumes)
        samples = (
            _samples(evidence, distances) if updated is None else _distances(output.site, updated[:, time])
        )
        before.append(_chance(distances, edge_error))
        after.append(_chance(samples, edge_error))
    return {"chance": np.array(after), "prior_chance": np.array(before)}


def _plume_maps(
    output: Output, evidence: Evidence, prior: xr.Dataset, posterior: xr.Dataset | None
) -> dict[str, np.ndarray]:
    columns = output.values(prior if posterior is None else posterior).swapaxes(0, 1)
    samples = (_samples(evidence, each, lower=0) if posterior is None else each for each in columns)
    percentiles = np.stack([np.percentile(each, [10, 50, 90], axis=0) for each in samples], axis=1)
    return dict(zip(["p10", "p50", "p90"], percentiles, strict=True))


def _samples(evidence: Evidence, maps: np.ndarray, lower: float | None = None) -> np.ndarray:
    """The tuned forecaster's samples (n, cells) of the first members' maps (members, cells)."""
    samples, varies = np.tile(maps[0], (_SAMPLES, 1)), np.ptp(maps, axis=0) > 0
    if varies.any():
        model = TunedForecast(noise=evidence.noise, seed=evidence.seed, lower=lower)
        part = evidence.of_members(slice(len(maps)))
        samples[:, varies] = part.sample(model.fit(part.d, maps[:, varies]), _SAMPLES)
    return samples


def _distances(site: Site, plumes: np.ndarray) -> np.ndarray:
    return signed_distance(site, plumes, 10 * min(site.base.spacing))


def _chance(distances: np.ndarray, edge_error: float | None = None) -> np.ndarray:
    """The share of plumes (n, cells) that hold each cell, if their edges err by a deviation of `edge_error` m."""
    from scipy.special import ndtr

    return np.mean(ndtr(distances / edge_error) if edge_error else np.asarray(distances) > 0, axis=0)


def _first(runs: Ensemble) -> xr.Dataset:
    return runs.open(as_maps=False).isel(member=slice(_MOST_MEMBERS))
