"""`Study`: a study file, and all that follows from it."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from belkit.flow.model import Aquifer, Well
from belkit.io import store
from belkit.study.ensemble import Ensemble
from belkit.study.evidence import LEAKED, Evidence, measure, prior_spread
from belkit.study.experiment import Experiment, co2_table
from belkit.study.instruments import read_instrument, read_observations
from belkit.study.prior import REFERENCE, Prior
from belkit.study.settings import Monitor, Settings, override, read_settings
from belkit.study.site import build_aquifer
from belkit.study.tables import Tables, load_tables


@dataclass(frozen=True, eq=False)
class Study:
    """`Study()` is the built-in study, on a synthetic aquifer. `Study.load` reads a study file."""

    settings: Settings = field(default_factory=Settings)
    path: Path | None = None
    overridden: frozenset[str] = frozenset()
    _readings: dict[Monitor, list[pd.DataFrame]] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.settings, Settings):
            raise ValueError(f"To read a study file, use Study.load({self.settings!r}).")

    @classmethod
    def load(cls, path: str | os.PathLike | None = None, **parameters: Any) -> "Study":
        """Read a study file, or take the built-in study. `parameters` are as in `replace`."""
        path = Path(path, "study.toml") if path and Path(path).is_dir() else path
        study = cls(read_settings(Path(path)), Path(path).absolute()) if path else cls()
        return study.replace(**parameters)

    def replace(self, **parameters: Any) -> "Study":
        """The study with other members, seed, variance_retained, mda_iterations or noise_level."""
        given = {name for name, value in parameters.items() if value is not None}
        return replace(self, settings=override(self.settings, parameters), overridden=self.overridden | given)

    @property
    def name(self) -> str:
        given, aquifer = self.settings.name, self.settings.aquifer
        if self.simulated and not (aquifer.top or aquifer.formation):
            return f"{given} (synthetic aquifer)" if given else "Synthetic aquifer"
        return given or aquifer.formation or (self.path.name if self.path else "Study")

    @property
    def simulated(self) -> bool:
        """False if the study brings its own ensemble, in tables."""
        return self.settings.tables is None

    @property
    def folder(self) -> Path:
        return self.path.parent if self.path else Path()

    @cached_property
    def aquifer(self) -> Aquifer:
        """The base case, around which the prior varies."""
        if not self.simulated:
            raise ValueError(
                "This step needs the simulator, but the study gives tables in place of an aquifer."
            )
        return build_aquifer(self.settings.aquifer, self.folder)

    @cached_property
    def wells(self) -> tuple[Well, ...]:
        return tuple(Well(**well.model_dump()) for well in self.settings.wells)

    @cached_property
    def experiment(self) -> Experiment:
        settings = self.settings
        for well in self.wells:
            self.aquifer.locate(well.x, well.y)
        last = max(
            (end for well in self.wells for start, end, rate in well.periods if rate and end > start),
            default=0,
        )
        if not last:
            raise ValueError("No well injects anything. Give one a rate and years above zero.")
        prior = Prior(self.aquifer, settings.prior, settings.fluids.brine_density, settings.seed)
        years = last, last + settings.migration_years
        return Experiment(
            prior, self.wells, settings.fluids, *years, settings.surveys, co2_table(self._store)
        )

    @cached_property
    def prior_runs(self) -> Ensemble:
        return Ensemble(self.experiment, self.settings.members, self._store)

    @cached_property
    def reference_run(self) -> Ensemble:
        """One more member, outside the ensemble, that plays the truth."""
        return replace(self.prior_runs, size=1, first=REFERENCE)

    def ensemble(self, workers: int = -1, scheduler: str | None = None) -> xr.Dataset:
        """Every member's fields, masses and data: simulated once, then read from disk as they are used.

        `workers` counts threads, by default one a core. `scheduler` is a Dask scheduler's address.
        """
        self.prior_runs.build(workers, scheduler)
        return self.prior_runs.open()

    def reference(self) -> xr.Dataset:
        """The member that plays the truth."""
        return self.reference_run.open().isel(member=0, drop=True)

    @cached_property
    def tables(self) -> Tables:
        if self.settings.tables is None:
            raise ValueError("The study has no [tables].")
        return load_tables(self.settings.tables, self.folder)

    def evidence(self, noise_level: float | None = None, plan: Sequence[Monitor] | None = None) -> Evidence:
        """The data, forecasts and observations, at the study's noise level and monitoring plan or at others.

        The level applies to every quantity that has no noise of its own.
        """
        level = override(self.settings, {"noise_level": noise_level}).noise_level
        return self._evidence(level, tuple(plan or ()))

    @cached_property
    def _evidence(self) -> Callable[[float, tuple[Monitor, ...]], Evidence]:
        """Remembered, so that a slider recomputes only what it changes."""
        return lru_cache(4)(self._simulated_evidence if self.simulated else self._tabled_evidence)

    def _simulated_evidence(self, level: float, plan: Sequence[Monitor]) -> Evidence:
        d, clean, noise = self._read(plan or self.settings.monitoring, level)
        seed, experiment, (runs, reference) = self.settings.seed, self.experiment, self._runs
        h, truth = leakage(runs), leakage(reference).iloc[0]
        injected = pd.Series(reference["injected"].values[0], experiment.times)
        shared = injected, experiment.decision_year
        if self.settings.observations and not plan:
            d_obs, given, notes = read_observations(self.settings.observations, self.folder, d)
            seen, noise = d_obs.notna().to_numpy(), np.where(given.isna(), noise, given)
            return Evidence(d.loc[:, seen], h, d_obs[seen], noise[seen], None, seed, "Year", notes, *shared)
        return Evidence(d, h, measure(clean, d, noise, seed), noise, truth, seed, "Year", (), *shared)

    def _read(self, plan: Sequence[Monitor], level: float) -> tuple[pd.DataFrame, pd.Series, np.ndarray]:
        """The members' data, the reference's, and the noise."""
        for monitor in set(plan) - set(self._readings):
            self._readings[monitor] = read_instrument(self.experiment, monitor, self._runs)
        noise = []
        for monitor in plan:
            alike = [self._readings[other][0] for other in plan if other.quantity == monitor.quantity]
            deviation = (
                level * prior_spread(pd.concat(alike, axis=1)) if monitor.noise is None else monitor.noise
            )
            noise += [deviation] * self._readings[monitor][0].shape[1]
        d, clean = (
            pd.concat([self._readings[monitor][source] for monitor in plan], axis=1) for source in (0, 1)
        )
        if d.columns.has_duplicates:
            raise ValueError(f"The monitoring plan records {d.columns[d.columns.duplicated()][0][0]} twice.")
        return d, clean.iloc[0], np.array(noise)

    def _tabled_evidence(self, level: float, plan: Sequence[Monitor]) -> Evidence:
        if plan:
            raise ValueError("A monitoring plan needs the simulator, but the study gives tables.")
        tables, seed = self.tables, self.settings.seed
        noise = tables.noise.to_numpy()
        if noise.ndim == 1:
            spread = np.sqrt(tables.d.var().groupby(level="quantity", sort=False).transform("mean"))
            noise = np.where(np.isnan(noise), level * spread, noise)
        d_obs = measure(tables.d_obs, tables.d, noise, seed) if tables.synthetic else tables.d_obs
        return Evidence(tables.d, tables.h, d_obs, noise, tables.truth, seed, tables.time_label, tables.notes)

    @cached_property
    def _runs(self) -> tuple[xr.Dataset, xr.Dataset]:
        return self.prior_runs.open(as_maps=False), self.reference_run.open(as_maps=False)

    @property
    def _store(self) -> Path:
        return (
            self.folder / Path(self.settings.store).expanduser()
            if self.settings.store
            else store.default_folder()
        )


def leakage(runs: xr.Dataset) -> pd.DataFrame:
    """An ensemble's leakage, in the form of `Evidence.h`. Under a kilogram is the solver's round-off."""
    columns = pd.MultiIndex.from_product([[LEAKED], runs["time"].values], names=["quantity", "time"])
    return pd.DataFrame(runs["leaked"].values.round(9), runs.indexes["member"], columns)
