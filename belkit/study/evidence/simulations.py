"""A study's runs, and the evidence that is read of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
import xarray as xr

from belkit.study.evidence.evidence import Evidence
from belkit.study.evidence.gauges import Gauge
from belkit.study.evidence.observations import data_labels
from belkit.study.evidence.plan import Plan, reported_times
from belkit.study.evidence.surveys import Survey
from belkit.study.forward.ensemble import Ensemble
from belkit.study.forward.grid_check import GridCheck
from belkit.study.prior.unknowns import Unknowns
from belkit.study.quantities.catalogue import QUANTITIES
from belkit.study.quantities.outputs import Output, Quantity
from belkit.study.settings.sections import Settings


@dataclass(frozen=True, eq=False)
class Simulations:
    """The prior's `members`, on the cells that the grid check chose, and the `plan` of what to read of them."""

    settings: Settings
    folder: Path
    members: Ensemble
    plan: Plan
    grid_check: GridCheck

    @classmethod
    def of(cls, settings: Settings, folder: Path, plan: Plan, grid_check: GridCheck) -> "Simulations":
        members = grid_check.members
        return cls(
            settings,
            folder,
            replace(members, model=members.model.refined(grid_check.refine)),
            plan,
            grid_check,
        )

    def with_size(self, size: int) -> "Simulations":
        return replace(self, members=replace(self.members, size=size))

    @cached_property
    def runs(self) -> Ensemble:
        return self.plan.recorded(self.members)

    def reference(self, plan: Plan, refine: int | None = None) -> Ensemble:
        """The member that plays the truth, by default on the members' own cells."""
        model = self.members.model.refined(refine or self.grid_check.refine)
        return replace(self.members, model=model).reference(plan.requests, bool(plan.forecasts))

    def data(self, members: Ensemble, columns: pd.Index) -> pd.DataFrame:
        """These values of any members' data, with the grid's error if the observations are real."""
        d = self.plan.data(members.open(as_maps=False))[columns]
        return d if self.plan.measured is None else self.grid_check.as_measured(d, self.plan.data_of)

    def forecast_errors(self, h: pd.DataFrame) -> pd.DataFrame | None:
        """A draw of the grid's error in each member's forecasts, if the grid was checked."""
        return self.grid_check.forecast_errors(h, self.plan.predictions_of) if self.grid_check.finer else None

    def evidence(self, trial: Plan | None = None) -> Evidence:
        """The evidence before a noise level is chosen: of the study's own instruments, or of those on `trial`."""
        plan, settings = trial or self.plan, self.settings
        runs, real = plan.open(self.members), plan.measured is not None
        d, h = plan.data(runs), self._h
        maps = [each for each in plan.instruments if each.is_map and (each.observed is not None or not real)]
        if plan.measured is not None:
            observed, seen, truth = plan.measured.reindex(d.columns), [each.observed for each in maps], None
        elif plan.instruments:
            reference = self.reference(plan).open(as_maps=False)
            observed = plan.data(reference).iloc[0].to_frame("value").assign(noise=np.nan)
            finest = self.reference(self.plan, self.grid_check.finer).open(as_maps=False)
            seen, truth = [each.values(reference)[0] for each in maps], self.plan.predictions(finest).iloc[0]
        else:
            observed, seen, truth = pd.DataFrame(np.nan, d.columns, ["value", "noise"]), [], None

        instrument_of = {label: each for each in plan.instruments for label in data_labels(each)}
        instruments = [instrument_of[label] for label in d.columns.get_level_values(0)]
        stated = np.array([_stated_noise(each) for each in instruments], float)
        gauges = {each: Gauge.of(each, real) for each in plan.instruments}
        evidence = Evidence.of(
            d,
            observed.assign(noise=np.where(np.isnan(stated), observed["noise"], stated)),
            groups=[each.entry.quantity for each in instruments],
            notes=[
                *(site.notes if (site := self.members.prior.site) else ()),
                *plan.notes,
                *self.runs.notes(),
            ],
            h=h,
            real=real,
            acted_on=real or (settings.rehearse and bool(plan.instruments)),
            truth=truth,
            reported=h.columns.get_indexer(self._reported),
            surveys=tuple(Survey.of(each, runs, maps) for each, maps in zip(maps, seen, strict=True)),  # type: ignore[arg-type]
            seed=settings.seed,
            time_label=f"Years since {settings.start_date}" if settings.start_date else "Year",
            start_date=settings.start_date,
            quantities={
                label: _as_named(each)
                for each in (*plan.instruments, *self.plan.forecasts)
                for label in each.labels
            },
            instruments={label: each.name for label, each in instrument_of.items()},
            gauges={label: gauge for each, gauge in gauges.items() if gauge for label in each.labels},
            grid_error=self.forecast_errors(h),
        )
        if real:
            evidence = _with_unexplained(
                replace(evidence, d=self.grid_check.as_measured(evidence.d, plan.data_of))
            )
        # Each run was checked as it finished, so a member that stands apart from the others is a real outcome.
        evidence.d.attrs = h.attrs = {"no_failed_runs": True}
        return self._with_mass_balance(evidence)

    @cached_property
    def _h(self) -> pd.DataFrame:
        return self.plan.predictions(self.runs.open(as_maps=False))

    @property
    def _reported(self) -> list[tuple[str, float]]:
        return [
            (label, time)
            for each in self.plan.forecasts
            for label in each.labels
            for time in reported_times(each)
        ]

    def _with_mass_balance(self, evidence: Evidence) -> Evidence:
        """With a certain schedule no mass exceeds what was injected, and by default the rest counts as stored."""
        runs: xr.Dataset = self.runs.open(as_maps=False)
        if "injected" not in self.members.model.offers or np.ptp(runs["injected"].values, axis=0).any():
            return evidence
        total = runs["injected"][0].to_series()
        masses = [name for name, quantity in evidence.quantities.items() if quantity.of_injected]
        # A time that was not recorded has at most what the next one has.
        ceiling = {
            (name, time): total[total.index >= min(time, total.index[-1])].iloc[0]
            for name, time in evidence.h
            if name in masses
        }
        if self.settings.forecasts or self.settings.legacy_wells:
            return replace(evidence, ceiling=ceiling)
        quantities = evidence.quantities | {"stored": QUANTITIES["stored"]}
        return replace(
            evidence, ceiling=ceiling, quantities=quantities, remainders={"stored": (total, "leaked")}
        )


class Simulated(Protocol):
    """What the methods need of a study."""

    @property
    def settings(self) -> Settings: ...

    @property
    def plan(self) -> Plan: ...

    @property
    def simulations(self) -> Simulations: ...

    @property
    def unknowns(self) -> Unknowns: ...

    def has(self, feature: str) -> bool: ...

    def __hash__(self) -> int: ...


def _as_named(output: Output) -> Quantity:
    """Its quantity, without the general meaning if its own name or place says more."""
    is_plain = output.labels in (
        [output.entry.quantity],
        [f"{output.entry.quantity} [{output.quantity.unit}]"],
    )
    return output.quantity if is_plain else replace(output.quantity, meaning="")


def _stated_noise(instrument: Output) -> float | None:
    """An outline is placed no better than to a cell, whatever the prior's spread."""
    noise = getattr(instrument.entry, "noise", None)
    return (
        instrument.grid.cell_size
        if noise is None and instrument.is_map and instrument.quantity.binary
        else noise
    )


def _with_unexplained(evidence: Evidence) -> Evidence:
    """The evidence with a value of its own for CO2 that a survey shows where no member has any."""
    for survey in evidence.surveys:
        if (found := survey.unexplained()).empty:
            continue
        like = [evidence.d.columns.get_level_values(0).isin(survey.labels).argmax()] * len(found)
        evidence = replace(
            evidence,
            d=pd.concat([evidence.d, pd.DataFrame(0.0, evidence.d.index, found.index)], axis=1),
            readings=pd.concat([evidence.readings, found]).rename("observed"),
            stated=np.append(evidence.stated, evidence.stated[like]),
            spread=np.append(evidence.spread, evidence.spread[like]),
            instruments=evidence.instruments | {found.index[0][0]: survey.name},
            unexplained=(*evidence.unexplained, found.index[0][0]),
        )
    return evidence
