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

# A misfit to a survey lasts, on average, this many times the plume's age then: see benchmarks/sleipner_hindcasts.py.
FADING = 1.0
_FARTHEST_CELLS = 10
_TRACE = 0.01  # m of CO2 that count as none
# In noise deviations: a reading that noise alone gives in none of a million cells.
_CERTAIN = 5


@dataclass(frozen=True, eq=False)
class Start:
    """A real survey that later maps grow from.

    output: how members are read at its time.
    saw: its map (cells,), NaN where it did not look.
    is_last: (times, cells) where it is the last survey by each of the forecast's times.
    """

    output: Output
    instrument: Output
    saw: np.ndarray
    is_last: np.ndarray

    @property
    def year(self) -> float:
        return float(self.output.times[0])

    def share_left(self, years: np.ndarray) -> np.ndarray:
        """The share (times, cells) of samples that still have their misfit to it in each of the years."""
        began = min((well.changes[0] for well in self.output.grid.injectors if well.changes), default=0)
        lasts = FADING * max(self.year - began, 1e-6)
        return self.is_last * np.exp(-np.maximum(years - self.year, 0) / lasts)[:, None]

    def misfit(self, maps: np.ndarray, noise: Any, errors: np.ndarray) -> np.ndarray:
        """What to add to samples (n, cells) so that they agree with it, within `noise` times their `errors` (n, 1)."""
        grid, seen, saw = self.output.grid, np.isfinite(self.saw), self.saw
        if self.instrument.quantity.binary:
            saw = distances(grid, saw > 0.5, seen)
        else:
            saw = self._without_specks(noise, expected=np.quantile(maps, 0.9, axis=0) > _TRACE)
            if self.output.quantity.binary:  # The edge is as unsure as the noise can move it.
                levels = np.maximum(self.output.threshold + noise * np.array([-1, 0, 1]), 0)
                outer, saw, inner = distances(grid, saw > levels[:, None], seen)
                noise = np.maximum((outer - inner) / 2, 1)
        misfit = np.where(seen, saw - maps, 0)
        # Only the part of a misfit that noise does not explain is the model's.
        gain = 1 - noise**2 / np.maximum((misfit**2).mean(axis=0), noise**2)
        return gain * (misfit + noise * errors)

    def _without_specks(self, noise: float, expected: np.ndarray) -> np.ndarray:
        """A thickness map without the patches that are beside no `expected` CO2, and that noise could give."""
        from scipy.ndimage import binary_propagation

        aquifer, certain = self.output.grid.aquifer, expected | (self.saw > _CERTAIN * noise)
        seeds, patches = (aquifer.as_array(each) == 1 for each in (certain, self.saw > noise))
        return np.where(binary_propagation(seeds, mask=patches)[aquifer.inside], self.saw, 0)


@dataclass(frozen=True, eq=False)
class Maps(OfRuns):
    """The maps of `output` at its times, and then at those of the surveys that they start from."""

    output: Output

    def of(self, members: Ensemble) -> pd.DataFrame:
        runs = self.simulations.plan.open(members)
        outputs = [self.output, *(start.output for start in self._starts)]
        maps = np.hstack([each.values(runs, self._as_numbers) for each in outputs])
        return _as_frame(maps, runs.indexes["member"])

    def limits(self) -> dict[str, Any]:
        return {} if self.output.quantity.binary else {"lower": 0}

    def answer(self, samples: pd.DataFrame, forecast: Forecast) -> xr.Dataset:
        output, grid, count = self.output, self.output.grid, len(self.output.times)
        before, after = (each.to_numpy().reshape(len(each), -1, grid.count) for each in (self.prior, samples))
        after, carried = self._from_surveys(after, forecast)
        if output.quantity.binary:
            blur = getattr(output.entry, "edge_error", None) or 0.0
            found = {
                "chance": chance(after, blur * np.sqrt(1 - carried**2)),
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
        """Samples (n, times, cells) with each one's misfit to the last survey added, and its share (times, cells).

        Conditioned members still miss a survey, and go on missing in the same places. A sample keeps its
        misfit whole or loses it, since shrinking it would at once erase a narrow arm that the survey saw.
        """
        evidence, count = forecast.evidence, len(self.output.times)
        moved, carried = maps[:, :count].copy(), np.zeros((count, maps.shape[2]))
        if forecast.method == PRIOR or not evidence.real:
            return moved, carried
        errors = np.random.default_rng([evidence.seed, 0x5EE]).standard_normal((len(maps), 1))
        ranks = (np.arange(len(maps))[:, None, None] + 0.5) / len(maps)
        instruments = evidence.d.columns.get_level_values(0).map(evidence.instruments)
        for position, start in enumerate(self._starts, count):
            if (own := instruments == start.instrument.name).any():
                share = start.share_left(self.output.times)
                misfit = start.misfit(maps[:, position], np.median(evidence.deviations[own]), errors)
                moved += (share > ranks) * misfit[:, None]
                carried += share
        return moved, carried

    @cached_property
    def _starts(self) -> list[Start]:
        """The real surveys that are the last to show some cell of this map. A thickness map shows an outline too."""
        output, starts = self.output, []
        surveys = [
            (year, each, np.where(seen, observed, np.nan))
            for each in self.simulations.plan.instruments
            if each.observed is not None
            and output.is_map
            and (output.quantity.binary or not each.quantity.binary)
            for year, observed, seen in zip(each.times, each.observed, surveyed(each), strict=True)
        ]
        unseen = np.ones((len(output.times), output.grid.count), bool)
        for year, instrument, saw in sorted(surveys, key=lambda survey: -survey[0]):
            is_last = unseen & np.isfinite(saw) & (output.times > year - 1e-6)[:, None]
            if is_last.any():
                unseen &= ~is_last
                like = instrument if instrument.quantity.binary else output
                starts.append(
                    Start(replace(like, times=np.array([year]), observed=None), instrument, saw, is_last)
                )
        return starts

    def _as_numbers(self, maps: np.ndarray) -> np.ndarray:
        return distances(self.output.grid, maps) if self.output.quantity.binary else maps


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


def chance(distances: np.ndarray, blur: Any) -> np.ndarray:
    """The share of plumes (n, times, cells) that hold each cell, if their edges err by `blur` metres."""
    from scipy.special import ndtr

    return ndtr(distances / np.maximum(blur, 1e-9)).mean(axis=0)


def _as_frame(maps: np.ndarray, members: pd.Index) -> pd.DataFrame:
    values = maps.reshape(len(maps), -1)
    return pd.DataFrame(values, members, pd.MultiIndex.from_product([["map"], range(values.shape[1])]))
