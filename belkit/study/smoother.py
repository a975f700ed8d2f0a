"""Simulated ES-MDA in a study: move the prior's unknowns towards the data, simulate again, and repeat."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from belkit.stats.inputs import members
from belkit.stats.noise import Noise
from belkit.stats.smoothing import inflations, reassign, smoother_step
from belkit.study.ensemble import Ensemble, Progress
from belkit.study.evidence import Evidence
from belkit.study.forecasts import Forecast
from belkit.study.prior import Gaussian
from belkit.study.recording import Recording
from belkit.study.study import Study
from belkit.study.unknowns import gaussian_values
from belkit.study.updating import as_members, origin_of, simulated_forecast

METHOD = "simulated ES-MDA"


@dataclass(frozen=True, eq=False)
class Smoother:
    """`iterations` steps on standard normal values, so the posterior keeps the prior's physical bounds.

    Each step's runs are stored. Its unknowns are worked out again from the runs before it, which is quick.
    """

    study: Study
    evidence: Evidence
    iterations: int
    _latest: dict[int, dict[str, np.ndarray]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def steps(self) -> list[Ensemble]:
        """The members that it starts from, then those after each step. Only the last run on past the data."""
        study, plan = self.study, self.study.plan
        if self.iterations < 1:
            raise ValueError(f"The smoother needs at least one iteration, not {self.iterations}.")
        if not study.has("unknowns"):
            raise ValueError("The smoother needs a simulator, and a prior with something uncertain in it.")
        steps = [replace(study.prior_runs, size=len(next(iter(gaussian_values(study).values()))))]
        origin = origin_of(METHOD, self.evidence, self.iterations)
        for step in range(1, self.iterations + 1):
            title = f"{METHOD}, step {step} of {self.iterations}"
            runs = replace(
                steps[0], updated=partial(self.gaussians, step), origin=origin + title, title=title
            )
            if step < self.iterations:
                steps.append(runs.recording(Recording(), plan.instruments))
            else:
                steps.append(runs.recording(study.usual_recording, plan.outputs))
        return steps

    @property
    def runs(self) -> Ensemble:
        """The posterior's members."""
        return self.steps[-1]

    def is_stored(self) -> bool:
        return all(runs.is_stored() for runs in self.steps[1:])

    def forecast(self, progress: Progress | None = None) -> Forecast:
        """Simulate the steps that are not stored. It has no validation: each truth would need its own runs."""
        size, total = self.runs.size, self.iterations * self.runs.size

        def report(step: int, done: int, missing: int) -> None:
            if progress:
                progress(step * size - missing + done, total)

        for step, runs in enumerate(self.steps[1:], 1):
            runs.build(partial(report, step) if progress else None)
        return simulated_forecast(METHOD, self.study, self.evidence, self, self.runs)

    def gaussians(self, step: int | None = None) -> list[Gaussian]:
        """The members' standard normal values after so many steps, by default all."""
        step = self.iterations if step is None else step
        start = max((known for known in self._latest if known <= step), default=0)
        unknowns = self._latest[start] if start else gaussian_values(self.study)
        for earlier in range(start, step):
            unknowns = self._move(unknowns, earlier)
        self._latest.clear()
        self._latest[step] = unknowns
        return as_members(unknowns)

    def misfits(self) -> pd.DataFrame:
        """A row per step: the P10, P50 and P90 of the members' rms misfit, in deviations of the noise.

        Values on which all members agree at every step, such as rock far from the plume, are left out.
        """
        misfits = [self._used.d_obs.to_numpy() - self._data(step) for step in range(self.iterations + 1)]
        varies = np.ptp(np.vstack(misfits), axis=0) > 0
        sizes = [np.sqrt((self._noise.whiten(each) ** 2) @ varies / max(varies.sum(), 1)) for each in misfits]
        percentiles = np.percentile(sizes, [10, 50, 90], axis=1).T
        return pd.DataFrame(percentiles, columns=["P10", "P50", "P90"]).rename_axis("step")

    @cached_property
    def _used(self) -> Evidence:
        """The evidence without the values that serve only the test of the prior."""
        simulated = self.study.plan.data(self.steps[0].open(as_maps=False).isel(member=[0])).columns
        return self.evidence.keep(self.evidence.d.columns.isin(simulated))

    @cached_property
    def _noise(self) -> Noise:
        return Noise.of(self._used.noise, members(self._used.d, "d"))

    def _data(self, step: int) -> np.ndarray:
        d = self.study.plan.data(self.steps[step].open(as_maps=False))[self._used.d.columns]
        return self.study.grid_check.as_measured(d, self.study.plan).to_numpy()

    def _move(self, unknowns: dict[str, np.ndarray], step: int) -> dict[str, np.ndarray]:
        """One step. Scenarios have no order, so a choice moves as an indicator for each of its options."""
        from scipy.special import ndtr, ndtri

        laws = self.study.prior.uncertain.items()
        choices = {name: len(law.values) for name, law in laws if law.kind == "choice"}
        parts = dict(unknowns)
        for name, count in choices.items():
            parts[name] = np.eye(count)[(ndtr(unknowns[name][:, 0]) * count).astype(int)]
        rng, inflation = (
            np.random.default_rng([self.evidence.seed, 0x5E5, step]),
            inflations(self.iterations)[step],
        )
        x, d_obs = np.hstack(list(parts.values())), self._used.d_obs.to_numpy()
        x = smoother_step(x, self._data(step), d_obs, self._noise, inflation, rng)
        ends = np.cumsum([part.shape[1] for part in parts.values()])
        moved = dict(zip(parts, np.hsplit(x, ends[:-1]), strict=True))
        for name, count in choices.items():
            moved[name] = ndtri((reassign(moved[name])[:, None] + 0.5) / count)
        return moved
