"""Updates of the model itself: move the prior's unknowns towards the data, and simulate the result."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from belkit.study.evidence.evidence import Evidence
from belkit.study.evidence.plan import Plan
from belkit.study.evidence.simulations import Simulated
from belkit.study.forecasts.forecast import Forecast, Question
from belkit.study.forward.ensemble import Ensemble, Progress
from belkit.study.forward.model import checksum_of
from belkit.study.prior.fields import FIELDS, random_fields
from belkit.study.prior.members import Gaussian

# Each number's and field's standard normal values (members, 1 or cells), and the choices' codes (members, choices).
State = tuple[dict[str, np.ndarray], np.ndarray | None]


@dataclass(frozen=True, eq=False)
class Update(ABC):
    """It moves standard normal values, so the posterior keeps the prior's physical bounds.

    Each step's runs are stored. Its unknowns are worked out again from the runs before it, which is quick.
    """

    study: Simulated
    evidence: Evidence
    _latest: dict[int, State] = field(default_factory=dict, init=False, repr=False)

    method: ClassVar[str]

    @abstractmethod
    def _move(self, state: State, step: int) -> State:
        """The unknowns after this step, counted from 0."""

    @property
    @abstractmethod
    def _shape(self) -> tuple[int, int, Any]:
        """The number of steps, the most members to simulate, and whatever else decides the result."""

    def forecast(
        self, progress: Progress | None = None, questions: dict[Any, Question] | None = None
    ) -> Forecast:
        """Simulate what is not stored. It has no validation: each truth would need its own runs."""
        size, total = self.runs.size, (len(self.steps) - 1) * self.runs.size

        def report(step: int, done: int, missing: int) -> None:
            if progress:
                progress(step * size - missing + done, total)

        for step, runs in enumerate(self.steps[1:], 1):
            runs.build(partial(report, step) if progress else None)
        simulations, asked = self.study.simulations, questions or {}
        h = simulations.plan.predictions(self.runs.open(as_maps=False))
        if (errors := simulations.forecast_errors(h)) is not None:
            h = self.evidence.within_limits(h + errors)
        return Forecast(
            self.method, self.evidence, h, self, "", asked, lambda name: asked[name].of(self.runs)
        )

    def is_stored(self) -> bool:
        """Whether `forecast` needs no simulation."""
        return all(runs.is_stored() for runs in self.steps[1:])

    @property
    def runs(self) -> Ensemble:
        """The posterior's members."""
        return self.steps[-1]

    @cached_property
    def steps(self) -> list[Ensemble]:
        """The members that it starts from, then those after each step. Only the last run on past the data."""
        if not self.study.has("unknowns"):
            raise ValueError(f"{self.method} needs a simulator, and a prior with something uncertain in it.")
        simulations, members, (count, most, _) = (
            self.study.simulations,
            self.study.unknowns.members,
            self._shape,
        )
        if count < 1:
            raise ValueError(f"{self.method} needs at least one iteration, not {count}.")
        steps = [replace(simulations.runs, size=int(members[-1]) + 1)]
        for step in range(1, count + 1):
            title = f"the members of {self.method}" + (f", step {step} of {count}" if count > 1 else "")
            updated = partial(self.gaussians, step)
            runs = replace(
                simulations.members,
                size=min(len(members), most),
                updated=updated,
                origin=f"{title} {self._digest}",
                title=title,
            )
            plan = simulations.plan if step == count else Plan(simulations.plan.instruments)
            steps.append(plan.recorded(runs))
        return steps

    def gaussians(self, step: int | None = None) -> list[Gaussian]:
        """The members' standard normal values after so many steps, by default all."""
        from scipy.special import ndtri

        step = len(self.steps) - 1 if step is None else step
        start = max((known for known in self._latest if known <= step), default=0)
        state = self._latest[start] if start else self._first_state
        for earlier in range(start, step):
            state = self._move(state, earlier)
        self._latest.clear()
        self._latest[step] = unknowns, codes = state
        for k, (name, options) in enumerate(self._choices.items()):
            assert codes is not None
            unknowns = unknowns | {name: ndtri((codes[:, [k]] + 0.5) / len(options))}
        return [dict(zip(unknowns, values, strict=True)) for values in zip(*unknowns.values(), strict=True)]

    def field_means(self) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series | None]:
        """Each random field's mean over the aquifer: in the prior's members, the posterior's, and any known truth."""
        names = {
            name: "mean {} [{}]".format(*FIELDS[name]) for name in random_fields(self.study.settings.prior)
        }
        prior, after, *truth = (
            pd.DataFrame({title: runs[name].values.mean(axis=1) for name, title in names.items()})
            for runs in self._three_ensembles(as_maps=False)
        )
        return prior, after, truth[0].iloc[0] if truth else None

    def field_maps(self, name: str) -> tuple[xr.DataArray, xr.DataArray, xr.DataArray | None]:
        """One field of those three, around the plume of the injection years. The caprock is less its base case."""
        ensembles, grid = self._three_ensembles(as_maps=True), self.runs.model.grid
        plume = (self._plume(ensembles[0]) > 1e-3).any("member")
        held = {axis: np.flatnonzero(plume.any(other)) for axis, other in ("xy", "yx")}
        window = {axis: slice(max(at[0] - 5, 0), at[-1] + 6) for axis, at in held.items() if at.size}
        fields = [runs[name].isel(window).load() for runs in ensembles]
        if name == "top" and grid:
            base, attrs = grid.aquifer.top.isel(window), {"long_name": "caprock depth less the base case's"}
            fields = [(each - base).assign_attrs(each.attrs | attrs) for each in fields]
        return fields[0], fields[1], fields[2][0] if fields[2:] else None

    def _plume(self, runs: xr.Dataset) -> xr.DataArray:
        return runs["saturation"].sel(survey=self.study.simulations.members.model.usual_times("surveys")[-1])

    def _three_ensembles(self, as_maps: bool) -> list[xr.Dataset]:
        simulations = self.study.simulations
        ensembles = [
            simulations.runs,
            self.runs,
            *([] if self.evidence.real else [simulations.reference(simulations.plan)]),
        ]
        return [each.open(as_maps).isel(member=slice(self.runs.size)) for each in ensembles]

    @property
    def _choices(self) -> dict[str, tuple[Any, ...]]:
        return self.study.simulations.members.prior.choices

    @cached_property
    def _first_state(self) -> State:
        unknowns = self.study.unknowns
        codes = [unknowns.settings.loc[unknowns.members, name].cat.codes for name in self._choices]
        numbers = {name: values for name, values in unknowns.gaussian.items() if name not in self._choices}
        # A step needs something to move, also where only scenarios are uncertain.
        spare = np.random.default_rng(0).standard_normal((len(unknowns.members), 1))
        return numbers or {"(none)": spare}, np.column_stack(codes).astype(int) if codes else None

    @cached_property
    def _digest(self) -> str:
        """Of all that decides where the members move, this code included."""
        evidence, code = (
            self.evidence,
            checksum_of("stats/**/*.py", "study/*.py", "study/forecasts/updates.py"),
        )
        digest = hashlib.sha256(repr((self._shape, list(evidence.d.columns), evidence.gauges, code)).encode())
        for values in evidence.d, evidence.d_obs, evidence.deviations:
            digest.update(np.asarray(values, np.float32).tobytes())
        return digest.hexdigest()
