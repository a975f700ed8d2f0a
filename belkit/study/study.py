"""`Study`: the front door, which joins a study file to all that follows from it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, cast

import pandas as pd
import xarray as xr

from belkit.flow.aquifer import Aquifer
from belkit.flow.wells import Well
from belkit.io.names import no_such
from belkit.study import plumes, results
from belkit.study.alternatives import Alternatives, monitoring, placing
from belkit.study.alternatives.advice import Advice
from belkit.study.evidence.evidence import Evidence
from belkit.study.evidence.plan import Plan
from belkit.study.evidence.simulations import Simulations
from belkit.study.features import FEATURES
from belkit.study.forecasts.forecast import Forecast
from belkit.study.forecasts.updates import Update
from belkit.study.forward.ensemble import Ensemble, Progress
from belkit.study.forward.experiment import Experiment
from belkit.study.forward.external import ExternalModel
from belkit.study.forward.grid_check import GridCheck
from belkit.study.forward.machines import Machines
from belkit.study.forward.model import ForwardModel
from belkit.study.prior.fields import lengths, random_fields
from belkit.study.prior.members import REFERENCE, Member, Prior
from belkit.study.prior.site import Site
from belkit.study.prior.unknowns import Unknowns
from belkit.study.settings import listing, study_file
from belkit.study.settings.sections import Settings
from belkit.study.sources import Runs, Tables


@dataclass(frozen=True, eq=False)
class Study:
    """A study: settings, prior, forward model and evidence. Each is worked out when it is first asked for.

    `Study()` is the built-in study, on a synthetic aquifer, and `Study.load` reads a study file.
    `forecast()` and `decide()` give its answer.
    """

    document: dict[str, Any] = field(default_factory=lambda: {"members": 200, "rehearse": True}, repr=False)
    path: Path | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    machines: Machines = field(default_factory=Machines, repr=False)
    settings: Settings = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.document, dict):
            raise ValueError(f"To read a study file, use Study.load({self.document!r}).")
        document = study_file.overridden(self.document, self.overrides)
        object.__setattr__(self, "settings", study_file.make_settings(document, self.folder))

    @classmethod
    def load(cls, path: str | os.PathLike | None = None, **parameters: Any) -> "Study":
        """Read a study file, or without `path` take the built-in study. `parameters` are as in `replace`."""
        if not path:
            return cls().replace(**parameters)
        path = Path(path, "study.toml") if Path(path).is_dir() else Path(path)
        try:
            study = cls(study_file.read_document(path), path.absolute())
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        return study.replace(**parameters)

    def replace(self, /, **parameters: Any) -> "Study":
        """The study with other values for any keys, as in `replace(seed=1, **{"wells.1.rate": 5})`.

        Text is read as a TOML value if it is one, and None keeps the study's value.
        """
        given = {
            name: study_file.parse_value(value) for name, value in parameters.items() if value is not None
        }
        return replace(self, overrides=self.overrides | given)

    def on(self, workers: int = -1, scheduler: str | None = None) -> "Study":
        """The study, with all its runs on so many threads or processes, or on the Dask scheduler at an address."""
        return replace(self, machines=Machines(workers, scheduler))

    def forecast(
        self,
        method: str | None = None,
        variance: float | None = None,
        iterations: int | None = None,
        progress: Progress | None = None,
    ) -> Forecast:
        """The forecast to act on, or that of a method. Without observations, the one to act on is the prior.

        method: its name in summary.csv: "prior", "DF", "DF-ES-MDA", "DF-SMD", "tuned" or "simulated ES-MDA". The
            first two of the paper's may end in " as published". They forecast the series alone.
        variance, iterations: in place of the study's `variance_retained` and `mda_iterations`.
        progress: is called with the runs that are done and their total, by a method that simulates.
        """
        if method is None:
            return results.best_forecast(self, self.evidence(), iterations)
        return results.by_name(self, self.evidence(), method, variance, iterations, progress)

    def forecasts(self) -> list[Forecast]:
        """Every method's forecast, with the one to act on last."""
        return results.all_forecasts(self, self.evidence())

    def decide(self, method: str | None = None) -> Advice:
        """The choice among the alternatives, on the forecast to act on or on that of a method."""
        advice = results.decision_of(self, self.forecast(method))
        _ = advice.decision  # Any failure shows here, and not when the advice is displayed.
        return advice

    def update(self, method: str) -> Update:
        """ "DF-SMD" or "simulated ES-MDA", to look inside it. Nothing is simulated until that is needed."""
        return results.update(
            self, self.evidence(), method, self.settings.variance_retained, self.settings.mda_iterations
        )

    def evidence(self, noise_level: float | None = None, plan: Sequence[Any] | None = None) -> Evidence:
        """The data `d`, forecasts `h`, observations `d_obs` and their `noise`.

        noise_level: a share of the prior's spread, for every instrument with no noise of its own.
        plan: other instruments to try, as dicts like the entries of [[monitoring]]. They are rehearsed.
        """
        level = (
            self.settings.noise_level
            if noise_level is None
            else self.replace(noise_level=noise_level).settings.noise_level
        )
        if not plan:
            return _evidence(self, level)
        trial = Plan.trial(plan, self.settings, self.simulations.members.model, self.folder)
        return self.simulations.evidence(trial).at_noise_level(level)

    def ensemble(self, workers: int = -1, scheduler: str | None = None) -> xr.Dataset:
        """Every member's fields, series and maps: simulated once, then read from disk as they are used.

        workers: the number of threads or processes, by default one a core.
        scheduler: the address of a Dask scheduler to simulate on.
        """
        study = self if (workers, scheduler) == (-1, None) else self.on(workers, scheduler)
        return study.prior_runs.model.as_asked(study.prior_runs.open(), study.plan.requests)

    def reference(self) -> xr.Dataset:
        """One more member, outside the ensemble, that plays the truth in a rehearsal."""
        runs = self.runs(self.plan, reference=True)
        return runs.model.as_asked(runs.open(), self.plan.requests).isel(member=0, drop=True)

    def parameters(self) -> pd.DataFrame:
        """A row per member and a column per uncertain setting, such as "fluids.residual_co2".

        Nothing is simulated, unless the study must find out how many members it needs, or which of them fail.
        """
        return self.unknowns.settings

    def member(self, number: int = REFERENCE) -> Member:
        """One member's drawn values and fields (cells,) by name. `experiment.inputs` makes an aquifer of them."""
        return self.prior.member(self.prior.gaussian(number))

    def place_wells(self, count: int, within: Any = None, goal: str = "capacity") -> "Study":
        """The study with its injectors replaced by the best `count`. Its `placement` says how they compare.

        within: a polygon to stay in, as points, a file or shapely's. By default it is the whole aquifer.
        goal: "capacity" for the largest low estimate (P10) of the capacity, or "value" for the highest expected value.
        """
        if goal not in placing.GOALS:
            raise no_such("goal", goal, placing.GOALS)
        found = self._search(within, count).place(count, goal)
        document = placing.with_wells(
            study_file.overridden(self.document, self.overrides), self.wells, found.layout
        )
        placed = replace(self, document=document, overrides={})
        vars(placed)["placement"] = found
        return placed

    @cached_property
    def placement(self) -> placing.Placement:
        """Of a study that `place_wells` gave: its `wells`, and a `table` of how they do on unseen members."""
        raise ValueError("This study's wells are its own. place_wells gives one with a placement.")

    def capacity_map(self, within: Any = None, places: int = 50) -> xr.DataArray:
        """The low estimate (P10) of the capacity, in Mt, of one well at each of about so many `places`."""
        return self._search(within, 1).capacity_map(places)

    def rank_monitoring(
        self,
        plans: dict[str, Sequence[Any]] | None = None,
        durations: Sequence[float] | None = None,
        forecast: str | None = None,
    ) -> pd.DataFrame:
        """The study's own instruments and other plans, by their skill on unseen truths, with their value.

        plans: by name, lists of dicts like the entries of [[monitoring]]. "the study's own" in a list adds those.
        durations: the years after which to switch each plan off. By default it runs to its end.
        forecast: the one to inform, by default the first of `monitoring_targets`.
        """
        return monitoring.rank_plans(self.simulations, plans or {}, durations, forecast)

    def monitoring_targets(self) -> list[str]:
        """The forecasts on which the members differ, with those that have a limit first."""
        return monitoring.targets(self.simulations, self.evidence())

    def next_well_map(self, quantity: str, noise: float, forecast: str | None = None) -> xr.DataArray:
        """The share of a forecast's remaining variance that a monitoring well in each cell would remove.

        quantity: "saturation" or "pressure".
        noise: its standard deviation, as a fraction or in MPa.
        """
        return monitoring.next_well_map(self.simulations, self.evidence(), quantity, noise, forecast)

    def map_reliability(self) -> pd.DataFrame:
        """How often cells with each of the tuned maps' chances were in the plume, with unseen members as truths."""
        return plumes.reliability(self, self.evidence())

    def check(self) -> None:
        """Raise an error for any mistake in the files, the plan or the decision that shows before the long wait."""
        self.source.check()

    def simulate(self) -> None:
        """Store every run that the forecasts and the decision need."""
        self.evidence()
        if self.has("alternatives or limits"):
            Alternatives.simulate(self)
        if self.has("capacity") or self.settings.resimulate:
            self.decide() if self.has("alternatives or limits") else self.forecast()
        if self.has("capacity"):
            self.decide("prior")  # It has a safe rate of its own.

    def assumptions(self) -> pd.DataFrame:
        """Every setting in force, with its value and unit."""
        decision, in_force = self.settings.decision, dict[str, Any](members=len(self.parameters()))
        site = self.unknowns.prior and self.unknowns.prior.site
        if not site or (decision.alternatives and "extra_years" not in decision.model_fields_set):
            in_force["decision.extra_years"] = None
        in_force |= {f"decision.{price}": None for price in ("credit", "cost", "penalty") if decision.value}
        for name, own in random_fields(site.median.prior).items() if site else ():
            key = "caprock" if name == "top" else name
            if getattr(self.settings.prior, key).length is None:
                in_force[f"prior.{key}.length"] = own.length or round(lengths(self.site, name, own)[0])
        return listing.table(self.settings, in_force)

    def inputs(self) -> list[Path]:
        """The files that the study reads."""
        code = self.external.inputs_read if self.settings.simulator else ()
        return listing.files(self.settings, self.folder, filter(None, [self.path, *code]))

    @property
    def name(self) -> str:
        """The study's name, for figures."""
        given, aquifer = self.settings.name, self.settings.aquifer
        if not (aquifer.top or aquifer.formation or "aquifer" in self.settings.unused):
            return f"{given} (synthetic aquifer)" if given else "Synthetic aquifer"
        return given or aquifer.formation or (self.path.name if self.path else "Study")

    @property
    def kind(self) -> str:
        """Where the runs come from: belkit's "aquifer", another "simulator", or "tables"."""
        return self.settings.kind

    def has(self, feature: str) -> bool:
        """Whether the study has something, such as an "aquifer". A notebook's cell may need it."""
        if feature not in FEATURES:
            raise no_such("feature of a study called", feature, FEATURES)
        return bool(FEATURES[feature](self))

    @property
    def folder(self) -> Path:
        """Where the study file is, and so where its paths start."""
        return self.path.parent if self.path else Path()

    @property
    def aquifer(self) -> Aquifer:
        """The base case, around which the prior varies."""
        return self.site.base

    @property
    def wells(self) -> tuple[Well, ...]:
        """The base case's wells."""
        return self.site.wells

    @property
    def decision_year(self) -> float | None:
        """When the decision is due: as the study says, or else when the histories or the planned injection end."""
        return self.source.decision_year

    @cached_property
    def source(self) -> Tables | Runs:
        if self.settings.tables:
            return Tables(self.settings, self.folder)
        return Runs(self.settings, self.folder, self.machines)

    @property
    def site(self) -> Site:
        if not self.has("aquifer"):
            raise ValueError(
                f"This step needs belkit's simulator, but the study's runs come from {self.kind}."
            )
        return cast(Site, self.source.runs.site)

    @property
    def prior(self) -> Prior:
        return self.source.runs.prior

    @property
    def unknowns(self) -> Unknowns:
        """What differs between the members, as tables for DGSA."""
        return self.source.unknowns

    @property
    def experiment(self) -> Experiment:
        """belkit's own forward model."""
        _ = self.site  # It says so if the study has another.
        return cast(Experiment, self.source.runs.model)

    @property
    def external(self) -> ExternalModel:
        """Another simulator as the forward model."""
        return cast(ExternalModel, self.source.runs.model)

    @property
    def model(self) -> ForwardModel:
        return self.source.runs.members.model

    @property
    def plan(self) -> Plan:
        """The instruments and forecasts. `plan.data(runs)` gives `d`, and `plan.predictions(runs)` gives `h`."""
        return self.source.plan

    @property
    def grid_check(self) -> GridCheck:
        """The cells that the members run on, after trying a few members on finer ones."""
        return self.source.runs.grid_check

    @property
    def simulations(self) -> Simulations:
        return self.source.runs.simulations

    @property
    def prior_runs(self) -> Ensemble:
        return self.simulations.runs

    def runs(
        self, plan: Plan, reference: bool = False, refine: int | None = None, checked: bool = False
    ) -> Ensemble:
        """The runs that serve a plan: the members, or the `reference`, or the few that the grid is `checked` on."""
        if reference:
            return self.source.runs.first_simulations.reference(plan, refine)
        refine = refine or self.grid_check.refine
        members = self.grid_check.checked(refine) if checked else self.simulations.members
        return plan.recorded(replace(members, model=members.model.refined(refine)))

    def _search(self, within: Any, count: int) -> placing.Search:
        """On the maps' own cells unless `refine` is stated, and on conditioned members if the study acts on data."""
        members = replace(
            self.source.runs.members, model=self.experiment.refined(self.settings.aquifer.refine or 1)
        )
        search = placing.Search.within(within, count, members, self.plan, self.settings.decision, self.folder)
        is_informed = self.has("observations") or (self.settings.rehearse and self.has("data"))
        if is_informed and self.has("unknowns"):
            updated = self.update(results.methods(self)[-1] if self.settings.resimulate else "DF-SMD").runs
            members = replace(updated, model=members.model)
        return replace(search, members=members)


@lru_cache(maxsize=4)
def _evidence(study: Study, level: float) -> Evidence:
    """Remembered, so that a slider recomputes only what it changes."""
    return study.source.evidence.at_noise_level(level)
