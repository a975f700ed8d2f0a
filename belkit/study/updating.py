"""DF-SMD in a study: condition the prior's unknowns on the data, and simulate the result."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from belkit.stats.fields import SequentialUpdate
from belkit.study.ensemble import Ensemble, Progress
from belkit.study.evidence import Evidence
from belkit.study.experiment import checksum_of
from belkit.study.fields import FIELDS, random_fields
from belkit.study.forecasts import Forecast
from belkit.study.prior import Gaussian
from belkit.study.study import Study
from belkit.study.unknowns import gaussian_values

_MOST_POSTERIOR = 200


@dataclass(frozen=True, eq=False)
class ModelUpdate:
    """The update works on standard normal values, so the posterior keeps the prior's physical bounds."""

    study: Study
    evidence: Evidence
    variance: float

    @cached_property
    def model(self) -> SequentialUpdate:
        unknowns, evidence, plume = gaussian_values(self.study), self.evidence, None
        count = len(next(iter(unknowns.values())))
        if self.study.kind == "aquifer":
            # Components of the whole aquifer would smear what a well sees over hundreds of faint ones.
            plume = _plume(self.study, self.study.prior_runs.open(as_maps=False))[:count].values.mean(axis=0)
        update = SequentialUpdate(
            variance=self.variance, noise=evidence.noise, focus=plume, seed=evidence.seed
        )
        return update.fit(evidence.d.iloc[:count], unknowns)

    @cached_property
    def runs(self) -> Ensemble:
        """The posterior's members, stored like the prior's."""
        study, size = self.study, min(self.study.settings.members, _MOST_POSTERIOR)
        runs = replace(
            study.prior_runs,
            size=size,
            updated=lambda: as_members(self.model.sample(self.evidence.d_obs)),
            origin=origin_of("DF-SMD", self.evidence, self.variance),
        )
        return runs.recording(study.usual_recording, study.plan.forecasts)

    def forecast(self, progress: Progress | None = None) -> Forecast:
        """Simulate the posterior unless it is stored. It has no validation: each truth would need its own runs."""
        self.runs.build(progress=progress)
        return simulated_forecast("DF-SMD", self.study, self.evidence, self, self.runs)

    def most_narrowed(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The two parameters that the data narrow most, standardised: in the prior and in the posterior."""
        before, after = self.model.parameters_, self.model.posterior_parameters(self.evidence.d_obs)
        names = (after.std() / before.std()).nsmallest(2).index
        mean, deviation = before[names].mean(), before[names].std()
        return (before[names] - mean) / deviation, (after[names] - mean) / deviation


def _plume(study: Study, runs: xr.Dataset) -> xr.DataArray:
    return runs["saturation"].sel(survey=study.usual_recording.surveys[-1])


def as_members(unknowns: dict[str, np.ndarray]) -> list[Gaussian]:
    """Each unknown's values (members, 1 or cells), member by member."""
    return [dict(zip(unknowns, values, strict=True)) for values in zip(*unknowns.values(), strict=True)]


def simulated_forecast(method: str, study: Study, evidence: Evidence, model: Any, runs: Ensemble) -> Forecast:
    """What posterior members forecast, each with its draw of the grid's error."""
    h = study.plan.predictions(runs.open(as_maps=False))
    errors = study.grid_check.forecast_errors(h, study.plan)
    return Forecast(method, evidence, replace(evidence, grid_error=errors).with_grid_error(h), model, None)


def origin_of(method: str, evidence: Evidence, *settings: object) -> str:
    """All that decides where an update moves the members, its own code included."""
    digest = hashlib.sha256(
        repr((settings, list(evidence.d.columns), checksum_of("stats/**/*.py", "study/*.py"))).encode()
    )
    for values in (evidence.d.to_numpy(), evidence.d_obs.to_numpy(), evidence.noise):
        digest.update(values.astype(np.float32).tobytes())
    return f"{method} {digest.hexdigest()}"


def field_means(study: Study, posterior: Ensemble) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series | None]:
    """Each random field's mean over the aquifer: in the prior's members, the posterior's, and the truth if known."""
    names = {name: "mean {} [{}]".format(*FIELDS[name]) for name in random_fields(study.settings.prior)}
    prior, after, *truth = (
        pd.DataFrame({title: runs[name].values.mean(axis=1) for name, title in names.items()})
        for runs in _three_ensembles(study, posterior, as_maps=False)
    )
    return prior, after, truth[0].iloc[0] if truth else None


def field_maps(
    study: Study, posterior: Ensemble, name: str
) -> tuple[xr.DataArray, xr.DataArray, xr.DataArray | None]:
    """One field of those three, around the plume of the injection years. The caprock is less its base case."""
    ensembles = _three_ensembles(study, posterior, as_maps=True)
    plume = (_plume(study, ensembles[0]) > 1e-3).any("member")
    held = {axis: np.flatnonzero(plume.any(other)) for axis, other in ("xy", "yx")}
    window = {axis: slice(max(at[0] - 5, 0), at[-1] + 6) for axis, at in held.items() if at.size}
    fields = [runs[name].isel(window).load() for runs in ensembles]
    if name == "top":
        base, attrs = study.aquifer.top.isel(window), {"long_name": "caprock depth less the base case's"}
        fields = [(field - base).assign_attrs(field.attrs | attrs) for field in fields]
    return fields[0], fields[1], fields[2][0] if fields[2:] else None


def _three_ensembles(study: Study, posterior: Ensemble, as_maps: bool) -> list[xr.Dataset]:
    """The members that the posterior started from, the posterior, and the reference if it is the truth."""
    ensembles = [study.prior_runs, posterior]
    if study.plan.measured is None:
        ensembles.append(study.runs(study.plan, reference=True))
    return [each.open(as_maps).isel(member=slice(posterior.size)) for each in ensembles]
