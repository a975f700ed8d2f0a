"""Where a study's ensemble comes from: finished tables, or runs of a forward model. Both answer the same questions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd

from belkit.io import store
from belkit.study.alternatives.rare import with_enough_members
from belkit.study.evidence.evidence import Evidence
from belkit.study.evidence.plan import Plan
from belkit.study.evidence.simulations import Simulations
from belkit.study.evidence.tables import load_tables
from belkit.study.forward.draws import check_draws
from belkit.study.forward.ensemble import Ensemble
from belkit.study.forward.experiment import Experiment
from belkit.study.forward.external import ExternalModel
from belkit.study.forward.grid_check import GridCheck
from belkit.study.forward.machines import Machines
from belkit.study.prior.fields import random_fields
from belkit.study.prior.members import Prior
from belkit.study.prior.site import Site
from belkit.study.prior.unknowns import Unknowns
from belkit.study.quantities.capacity import check_capacity
from belkit.study.settings.distributions import find_uncertain
from belkit.study.settings.sections import Settings


@dataclass(frozen=True, eq=False)
class Tables:
    """An ensemble that was simulated elsewhere. It has no plan, no alternatives and no members to update."""

    settings: Settings
    folder: Path

    plan = Plan(())
    decision_year = None
    has_data = True
    has_choice = has_fields = can_update = False

    @property
    def runs(self) -> NoReturn:
        raise ValueError("There is nothing to simulate: this study's runs come from its tables.")

    @property
    def evidence(self) -> Evidence:
        """Before a noise level is chosen."""
        return self._read[0]

    @cached_property
    def unknowns(self) -> Unknowns:
        return Unknowns(self._read[1])

    @property
    def has_parameters(self) -> bool:
        return bool(self._read[1].size)

    @property
    def has_observations(self) -> bool:
        return self.evidence.real

    @property
    def has_gauges(self) -> bool:
        return bool(self.evidence.d.columns.get_level_values("time").notna().any())

    def check(self) -> None:
        _ = self._read

    @cached_property
    def _read(self) -> tuple[Evidence, pd.DataFrame]:
        assert self.settings.tables
        return load_tables(self.settings.tables, self.folder, self.settings.seed)


@dataclass(frozen=True, eq=False)
class Runs:
    """An ensemble that the study simulates. Each part is worked out when it is first asked for."""

    settings: Settings
    folder: Path
    machines: Machines

    @property
    def runs(self) -> "Runs":
        return self

    @cached_property
    def site(self) -> Site | None:
        """Another simulator has none."""
        with self._saying_where_to_download():
            return None if self.settings.simulator else Site.read(self.settings, self.folder)

    @cached_property
    def prior(self) -> Prior:
        stated = self.site.settings if self.site else self.settings.parameters
        return Prior(dict(find_uncertain(stated)), self.settings.seed, self.site)

    @cached_property
    def model(self) -> Experiment | ExternalModel:
        """The one place where the forward model is chosen."""
        if not self.site:
            return ExternalModel.read_file(self.settings, self.folder)
        experiment = Experiment.on(self.site, self.settings, self._store)
        check_draws(experiment, self.prior, self.settings.members)
        return experiment

    @cached_property
    def members(self) -> Ensemble:
        """As many as the study states, on the maps' own cells."""
        size, drop_failed = self.settings.members, self.settings.drop_failed
        return Ensemble(self.model, self.prior, size, self._store, self.machines, drop_failed).tried()

    @cached_property
    def plan(self) -> Plan:
        with self._saying_where_to_download():
            return Plan.of(self.settings, self.members.model, self.folder)

    @cached_property
    def changes(self) -> dict[str, Any]:
        """The alternatives, by name."""
        return self.members.model.alternatives(self.settings.decision)

    @cached_property
    def grid_check(self) -> GridCheck:
        return GridCheck.of(self.members, self.plan.predictions_of)

    @cached_property
    def first_simulations(self) -> Simulations:
        """Before any members are added."""
        return Simulations.of(self.settings, self.folder, self.plan, self.grid_check)

    @cached_property
    def simulations(self) -> Simulations:
        self.check()
        return with_enough_members(self.first_simulations)

    @cached_property
    def evidence(self) -> Evidence:
        """Before a noise level is chosen."""
        return self.simulations.evidence()

    @cached_property
    def unknowns(self) -> Unknowns:
        is_known = "members" in self.settings.model_fields_set and not self.settings.drop_failed
        members: Any = range(self.settings.members) if is_known else self.simulations.runs.ran()
        return Unknowns(self.prior.table(members), self.prior)

    @property
    def decision_year(self) -> float | None:
        return self.members.model.decision_year(self.settings.decision)

    @property
    def has_data(self) -> bool:
        return bool(self.plan.instruments)

    @property
    def has_choice(self) -> bool:
        return len(self.changes) > 1 or bool(self.plan.capacity)

    @property
    def has_fields(self) -> bool:
        return bool(self.site and random_fields(self.settings.prior))

    @property
    def has_parameters(self) -> bool:
        return bool(self.prior.uncertain)

    @property
    def has_observations(self) -> bool:
        return self.plan.measured is not None

    @property
    def has_gauges(self) -> bool:
        return any(not each.is_map for each in self.plan.instruments)

    @property
    def can_update(self) -> bool:
        return self.has_fields or self.has_parameters

    def check(self) -> None:
        self.plan.recorded(self.members)
        if self.plan.capacity:
            check_capacity(self.plan.capacity, self.members)
        for name, change in list(self.changes.items())[1:]:
            self.members.changed(change, name).recording(self.plan.terms.requests, usual=False)

    @contextmanager
    def _saying_where_to_download(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            if self.settings.download and self.settings.download not in str(error):
                raise FileNotFoundError(f"{error}\n{self.settings.download}") from None
            raise

    @property
    def _store(self) -> Path:
        given = self.settings.store
        return self.folder / Path(given).expanduser() if given else store.default_folder()
