"""Forecasts that are maps. An outline is forecast as each cell's distance from its edge."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from belkit.io.rasters import georeferenced
from belkit.study.evidence.surveys import surveyed
from belkit.study.forecasts.forecast import PRIOR, Forecast
from belkit.study.forecasts.questions import OfRuns
from belkit.study.forward.ensemble import Ensemble
from belkit.study.forward.grid import Grid
from belkit.study.quantities.outputs import THRESHOLD, Output
from belkit.study.settings.dates import dates_after

# The members' misfit to a survey fades by a factor e in this share of the survey's year.
FADING = 0.5
_FARTHEST_CELLS = 10


@dataclass(frozen=True)
class Start:
    """A real survey that later maps grow from: what it `saw` (cells,), NaN elsewhere, and how members are read then."""

    output: Output
    saw: np.ndarray
    instrument: str
    is_outline: bool


@dataclass(frozen=True, eq=False)
class Maps(OfRuns):
    """The maps of `output` at its times, and then at those of the surveys that they start from."""

    output: Output

    def of(self, members: Ensemble) -> pd.DataFrame:
        runs = self.simulations.plan.open(members)
        outputs = [self.output, *(start.output for start in self._starts.values())]
        maps = np.hstack([each.values(runs, self._as_numbers) for each in outputs])
        return _as_frame(maps, runs.indexes["member"])

    def limits(self) -> dict[str, Any]:
        return {} if self.output.quantity.binary else {"lower": 0}

    def answer(self, samples: pd.DataFrame, forecast: Forecast) -> xr.Dataset:
        output, grid, count = self.output, self.output.grid, len(self.output.times)
        before, after = (each.to_numpy().reshape(len(each), -1, grid.count) for each in (self.prior, samples))
        carried = np.zeros(count)
        if forecast.method != PRIOR:
            after, carried = self._from_surveys(after, forecast)
        if output.quantity.binary:
            blur = np.full(count, getattr(output.entry, "edge_error", None) or 0.0)
            found = {
                "chance": chance(after[:, :count], blur * np.sqrt(1 - carried**2)),
                "prior_chance": chance(before[:, :count], blur),
            }
        else:
            found = {
                f"{stage}p{level}": np.percentile(maps[:, :count].clip(0), level, axis=0)
                for stage, maps in (("", after), ("prior_", before))
                for level in (10, 50, 90)
            }
        unit = "1" if output.quantity.binary else "m"
        dataset = xr.Dataset(
            {name: grid.as_maps(maps, output.times).assign_attrs(units=unit) for name, maps in found.items()}
        )
        dataset["time"].attrs["units"] = "year"
        if (
            start := forecast.evidence.start_date
        ):  # As text, since xarray cannot open dates after 2262 by default.
            dataset = dataset.assign_coords(date=("time", dates_after(start, output.times).astype(str)))
        about = {
            "quantity": output.entry.quantity,
            "method": forecast.method,
            "prior_falsified": int(forecast.falsified),
        }
        return georeferenced(dataset.assign_attrs(about), grid.crs)

    def _from_surveys(self, maps: np.ndarray, forecast: Forecast) -> tuple[np.ndarray, np.ndarray]:
        """Samples (n, times, cells) with each one's misfit to the last survey added, and the share of it by time.

        Conditioned members still miss a survey, and go on missing in the same places. A misfit counts as far as
        it stands out from the survey's noise.
        """
        evidence, count = forecast.evidence, len(self.output.times)
        moved, carried = maps[:, :count].copy(), np.zeros(count)
        errors = np.random.default_rng([evidence.seed, 0x5EE]).standard_normal((len(maps), 1))
        instruments = evidence.d.columns.get_level_values(0).map(evidence.instruments)
        for position, (year, start) in enumerate(self._starts.items(), count):
            noise = np.median(evidence.deviations[instruments == start.instrument])
            if self.output.quantity.binary and not start.is_outline:
                noise = self.output.grid.cell_size / 2
            misfit = np.nan_to_num(start.saw - maps[:, position])
            squares = (misfit**2).mean(axis=0)
            misfit = (misfit + noise * errors) * squares / (squares + noise**2)
            for k in np.flatnonzero(self._start_years == year):
                carried[k] = np.exp(-(self.output.times[k] - year) / (FADING * year + 1e-9))
                moved[:, k] += carried[k] * misfit
        return moved, carried

    @cached_property
    def _surveys(self) -> dict[float, Start]:
        """The real surveys that show what this map does, by year. A thickness map shows an outline too."""
        output, found = self.output, {}
        for each in self.simulations.plan.instruments:
            if (
                each.observed is None
                or not output.is_map
                or (each.quantity.binary and not output.quantity.binary)
            ):
                continue
            entry = (
                output.entry.model_copy(update={"threshold": each.threshold})
                if each.quantity.binary
                else output.entry
            )
            for year, observed, seen in zip(each.times, each.observed, surveyed(each), strict=True):
                if output.quantity.binary:
                    observed = self._distances(
                        observed > (0.5 if each.quantity.binary else output.threshold), seen
                    )
                start = replace(output, entry=entry, times=np.array([year]))
                found[year] = Start(start, np.where(seen, observed, np.nan), each.name, each.quantity.binary)
        return found

    @cached_property
    def _start_years(self) -> np.ndarray:
        """For each of the map's times, the year of the last survey by then, or NaN."""
        years = np.array(sorted(self._surveys))
        return np.append(years, np.nan)[np.searchsorted(years, self.output.times + 1e-6) - 1]

    @cached_property
    def _starts(self) -> dict[float, Start]:
        return {year: start for year, start in self._surveys.items() if year in self._start_years}

    def _as_numbers(self, maps: np.ndarray) -> np.ndarray:
        return self._distances(maps) if self.output.quantity.binary else maps

    def _distances(self, plumes: np.ndarray, seen: Any = True) -> np.ndarray:
        return distances(self.output.grid, plumes, seen)


class Reach(OfRuns):
    """Where the plume is ever THRESHOLD m thick."""

    def of(self, members: Ensemble) -> pd.DataFrame:
        runs = self.simulations.plan.open(members)
        return _as_frame(distances(self._grid, runs["reach"].values > THRESHOLD), runs.indexes["member"])

    def answer(self, samples: pd.DataFrame, forecast: Forecast) -> xr.Dataset:
        shares = {"chance": samples, "prior_chance": self.prior}
        return xr.Dataset(
            {name: self._grid.aquifer.as_map((each > 0).mean().to_numpy()) for name, each in shares.items()}
        )

    @property
    def _grid(self) -> Grid:
        assert self.simulations.members.model.grid
        return self.simulations.members.model.grid


def distances(grid: Grid, plumes: np.ndarray, seen: Any = True) -> np.ndarray:
    return grid.signed_distance(plumes, _FARTHEST_CELLS * grid.cell_size, seen).astype(np.float32)


def chance(distances: np.ndarray, blur: np.ndarray) -> np.ndarray:
    """The share of plumes (n, times, cells) that hold each cell, if their edges err by `blur` (times,) metres."""
    from scipy.special import ndtr

    return ndtr(distances / np.maximum(blur[:, None], 1e-9)).mean(axis=0)


def _as_frame(maps: np.ndarray, members: pd.Index) -> pd.DataFrame:
    values = maps.reshape(len(maps), -1)
    return pd.DataFrame(values, members, pd.MultiIndex.from_product([["map"], range(values.shape[1])]))
