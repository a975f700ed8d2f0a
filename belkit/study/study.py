"""`Study`: a study file, and all that follows from it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from belkit.flow.model import Aquifer, Well
from belkit.io import store
from belkit.io.names import no_such
from belkit.messages import blaming
from belkit.study import assumptions, convergence, study_file
from belkit.study.choices import alternative_runs, changes, measures
from belkit.study.distributions import find_uncertain
from belkit.study.draws import check_draws
from belkit.study.ensemble import Ensemble
from belkit.study.evidence import Evidence
from belkit.study.experiment import Experiment, co2_table
from belkit.study.external import ExternalModel
from belkit.study.gathering import read_runs
from belkit.study.parallel import Machines
from belkit.study.plan import Plan, make_plan
from belkit.study.prior import REFERENCE, Member, Prior
from belkit.study.recording import Recording
from belkit.study.settings import Monitor, Settings
from belkit.study.site import Site
from belkit.study.tables import load_tables


@dataclass(frozen=True, eq=False)
class Study:
    """A study: settings, prior, forward model and evidence. Each is worked out when it is first asked for.

    `Study()` is the built-in study, on a synthetic aquifer, and `Study.load` reads a study file.
    """

    document: dict[str, Any] = field(default_factory=dict, repr=False)
    path: Path | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    machines: Machines = field(default_factory=Machines, repr=False)
    settings: Settings = field(init=False, repr=False)
    _runs: dict[tuple, Ensemble] = field(default_factory=dict, init=False, repr=False)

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

    def ensemble(self, workers: int = -1, scheduler: str | None = None) -> xr.Dataset:
        """Every member's fields, series and maps: simulated once, then read from disk as they are used.

        workers: the number of threads or processes, by default one a core.
        scheduler: the address of a Dask scheduler to simulate on.
        """
        study = self if (workers, scheduler) == (-1, None) else self.on(workers, scheduler)
        return study._as_asked(study.prior_runs.open())

    def reference(self) -> xr.Dataset:
        """One more member, outside the ensemble, that plays the truth."""
        if self.kind == "simulator":
            return self._trial_run
        return self._as_asked(self.runs(self.plan, reference=True).open()).isel(member=0, drop=True)

    def parameters(self) -> pd.DataFrame:
        """A row per member and a column per uncertain setting, such as "fluids.residual_co2". Nothing is simulated."""
        return self._tables[1] if self.kind == "tables" else self.prior.table(range(self.settings.members))

    def member(self, number: int = REFERENCE) -> Member:
        """One member's drawn values and fields (cells,) by name. `experiment.inputs` makes an aquifer of them."""
        return self.prior.member(self.prior.gaussian(number))

    def evidence(self, noise_level: float | None = None, plan: Sequence[Monitor] | None = None) -> Evidence:
        """The data `d`, forecasts `h`, observations `d_obs` and their `noise`.

        noise_level: a share of the prior's spread, for every instrument with no noise of its own.
        plan: other instruments to try. The reference member then plays the truth.
        """
        level = self.replace(noise_level=noise_level).settings.noise_level
        return _evidence(self, level, tuple(plan or ()))

    def check(self) -> None:
        """Raise an error for any mistake in the files, the plan or the decision that shows before the long wait."""
        if self.kind == "tables":
            self.evidence()
            return
        self._members()
        for name, change in changes(self).items():
            with blaming(f"the alternative {name!r}") if change else nullcontext():
                measures(self, change)

    def simulate(self) -> None:
        """Store every run that the evidence and the decision need."""
        self.check()
        self.evidence()
        for change in changes(self).values() if self.has("alternatives or limits") else []:
            alternative_runs(self, self.prior_runs, change).build()

    def assumptions(self) -> pd.DataFrame:
        """Every setting in force, with its value and unit."""
        return assumptions.table(self)

    def inputs(self) -> list[Path]:
        """The files that the study reads."""
        return assumptions.files(self)

    @property
    def name(self) -> str:
        """The study's name, for figures."""
        given, aquifer = self.settings.name, self.settings.aquifer
        if self.kind == "aquifer" and not (aquifer.top or aquifer.formation):
            return f"{given} (synthetic aquifer)" if given else "Synthetic aquifer"
        return given or aquifer.formation or (self.path.name if self.path else "Study")

    @property
    def kind(self) -> str:
        """Where the runs come from: belkit's "aquifer", another "simulator", or "tables"."""
        return self.settings.kind

    def has(self, feature: str) -> bool:
        """Whether the study has something, such as an "aquifer". A notebook's cell may need it."""
        if feature not in assumptions.FEATURES:
            raise no_such("feature of a study called", feature, assumptions.FEATURES)
        return bool(assumptions.FEATURES[feature](self))

    @property
    def folder(self) -> Path:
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
        """When the decision is due: as the study says, or else when the planned injection ends."""
        year = self.settings.decision.year
        return self.site.injection_end if year is None and self.kind == "aquifer" else year

    @property
    def end_year(self) -> float:
        return self.site.injection_end + self.settings.migration_years

    @cached_property
    def site(self) -> Site:
        if self.kind != "aquifer":
            raise ValueError(
                f"This step needs belkit's simulator, but the study's runs come from {self.kind}."
            )
        with self._saying_where_to_download():
            return Site.read(self.settings, self.folder)

    @cached_property
    def prior(self) -> Prior:
        if self.kind == "simulator":
            return Prior(dict(find_uncertain(self.settings.parameters)), self.settings.seed)
        return Prior(dict(find_uncertain(self.site.settings)), self.settings.seed, self.site)

    @cached_property
    def usual_recording(self) -> Recording:
        if self.kind == "simulator":
            return Recording()
        return Recording.usual(self.site, self.end_year, self.settings.surveys)

    @cached_property
    def experiment(self) -> Experiment:
        """belkit's own forward model."""
        experiment = Experiment(self.site, self.usual_recording, co2_table(self._store))
        check_draws(experiment, self.prior, self.settings.members)
        return experiment

    @cached_property
    def plan(self) -> Plan:
        """The instruments and forecasts. `plan.data(runs)` gives `d`, and `plan.predictions(runs)` gives `h`."""
        if self.kind == "tables":
            raise ValueError("There is nothing to simulate: this study's runs come from its tables.")
        with self._saying_where_to_download():
            return make_plan(self)

    @property
    def prior_runs(self) -> Ensemble:
        return self.runs(self.plan)

    @cached_property
    def grid_check(self) -> convergence.GridCheck:
        """The cells that the members run on, after trying a few members on finer ones."""
        return convergence.check_grid(self)

    def runs(
        self, plan: Plan, reference: bool = False, refine: int | None = None, checked: bool = False
    ) -> Ensemble:
        """The runs that serve a plan: the members, or the `reference`, or the few that the grid is `checked` on."""
        key = plan, reference, refine, checked
        if key not in self._runs:
            runs = self._members(refine or self.grid_check.refine)
            if reference:
                runs = replace(runs, size=1, first=REFERENCE)
            if checked:
                runs = replace(runs, size=convergence.MEMBERS, origin="grid check")
            self._runs[key] = runs.recording(self.usual_recording, plan.outputs)
        return self._runs[key]

    def _members(self, refine: int = 1) -> Ensemble:
        model = self.external if self.kind == "simulator" else replace(self.experiment, refine=refine)
        return Ensemble(model, self.prior, self.settings.members, self._store, self.machines)

    @cached_property
    def external(self) -> ExternalModel:
        """Another simulator as the forward model."""
        return ExternalModel.read(self.settings, self.folder)

    @cached_property
    def _trial_run(self) -> xr.Dataset:
        return self._members().trial_run()

    @cached_property
    def _tables(self) -> tuple[Evidence, pd.DataFrame]:
        assert self.settings.tables
        return load_tables(self.settings.tables, self.folder, self.settings.seed)

    @contextmanager
    def _saying_where_to_download(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            if self.settings.download and self.settings.download not in str(error):
                raise FileNotFoundError(f"{error}\n{self.settings.download}") from None
            raise

    def _as_asked(self, runs: xr.Dataset) -> xr.Dataset:
        """Stored runs without the times that only another plan asked for."""
        if self.kind == "simulator":
            return runs.sel(time=self.reference()["time"].values)
        asked = self.usual_recording.including(self.plan.outputs)
        times = {"time": asked.times, "year": asked.years, "survey": asked.surveys}
        return runs.isel(
            {dim: runs[dim].isin(years) for dim, years in times.items()}
            | {"site": runs["site_cell"].isin(asked.cells)}
        )

    @property
    def _store(self) -> Path:
        given = self.settings.store
        return self.folder / Path(given).expanduser() if given else store.default_folder()


@lru_cache(maxsize=4)
def _evidence(study: Study, level: float, monitoring: tuple[Monitor, ...]) -> Evidence:
    """Remembered, like the readings, so that a slider recomputes only what it changes."""
    return _readings(study, monitoring).at_noise_level(level)


@lru_cache(maxsize=4)
def _readings(study: Study, monitoring: tuple[Monitor, ...]) -> Evidence:
    if study.kind != "tables":
        return read_runs(study, make_plan(study, monitoring) if monitoring else study.plan)
    if monitoring:
        raise ValueError("A monitoring plan needs a simulator, but the study gives tables.")
    return study._tables[0]
