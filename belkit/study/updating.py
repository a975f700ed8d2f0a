"""DF-SMD in a study: condition the prior's fields on the data, and simulate the result."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
import xarray as xr

from belkit.stats.fields import SequentialUpdate
from belkit.study.ensemble import Ensemble, Progress
from belkit.study.evidence import Evidence
from belkit.study.forecasts import Forecast
from belkit.study.prior import FIELDS
from belkit.study.study import Study, leakage

_MOST_VALUES = 30_000_000
_MOST_TRAINING, _MOST_POSTERIOR = 1000, 200


@lru_cache(maxsize=1)
def gaussian_fields(study: Study) -> dict[str, np.ndarray]:
    """The standard normal fields (members, cells) of as many members as field PCA uses: 200 to 1,000."""
    most = int(np.clip(_MOST_VALUES // (len(FIELDS) * study.aquifer.inside.sum()), 200, _MOST_TRAINING))
    draws = [study.experiment.prior.gaussian(member) for member in range(min(study.settings.members, most))]
    return dict(zip(FIELDS, np.stack(draws, axis=1), strict=True))


def site_parameters(study: Study) -> pd.DataFrame:
    """Parameters that have a plain meaning: each field's mean, and its departure from that at the first well."""
    well, columns = study.aquifer.cell(study.wells[0].x, study.wells[0].y), {}
    for name, values in gaussian_fields(study).items():
        columns[f"{name} mean"] = values.mean(axis=1)
        columns[f"{name} at the well"] = values[:, well] - values.mean(axis=1)
    return pd.DataFrame(columns)


@dataclass(frozen=True, eq=False)
class ModelUpdate:
    """The update works on the standard normal fields, so the posterior keeps the prior's physical bounds."""

    study: Study
    evidence: Evidence
    variance: float

    @cached_property
    def model(self) -> SequentialUpdate:
        fields = gaussian_fields(self.study)
        evidence, count = self.evidence, len(fields["top"])
        # Components of the whole aquifer would smear what a well sees over hundreds of faint ones.
        plume = self.study.prior_runs.open(as_maps=False)["saturation"][:count, -1].values.mean(axis=0)
        update = SequentialUpdate(
            variance=self.variance, noise=evidence.noise, focus=plume, seed=evidence.seed
        )
        return update.fit(evidence.d.iloc[:count], fields)

    @cached_property
    def runs(self) -> Ensemble:
        """The posterior's members, stored like the prior's."""
        evidence, size = self.evidence, min(self.study.settings.members, _MOST_POSTERIOR)
        origin = hashlib.sha256(repr((self.variance, len(evidence.d), list(evidence.d.columns))).encode())
        for values in (evidence.d_obs.to_numpy(), evidence.noise):
            origin.update(values.astype(np.float32).tobytes())

        def shifts() -> np.ndarray:
            return np.stack(list(self.model.shifts(evidence.d_obs, size).values()), axis=1)

        return replace(self.study.prior_runs, size=size, shifts=shifts, origin=f"DF-SMD {origin.hexdigest()}")

    def forecast(self, progress: Progress | None = None) -> Forecast:
        """Simulate the posterior unless it is stored. It has no validation: each truth would need its own runs."""
        self.runs.build(progress=progress)
        return Forecast("DF-SMD", self.evidence, leakage(self.runs.open()), self, None)

    def most_narrowed(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The two parameters that the data narrow most, standardised: in the prior and in the posterior."""
        before, after = self.model.parameters_, self.model.posterior_parameters(self.evidence.d_obs)
        names = (after.std() / before.std()).nsmallest(2).index
        mean, deviation = before[names].mean(), before[names].std()
        return (before[names] - mean) / deviation, (after[names] - mean) / deviation

    def field_means(self) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series | None]:
        """Each property's mean over the aquifer: in the prior's members, the posterior's, and the truth if known."""
        prior, posterior, *truth = (
            pd.DataFrame(
                {f"mean {text} [{unit}]": runs[name].values.mean(1) for name, (text, unit) in FIELDS.items()}
            )
            for runs in self._ensembles(as_maps=False)
        )
        return prior, posterior, truth[0].iloc[0] if truth else None

    def maps(self, name: str) -> tuple[xr.DataArray, xr.DataArray, xr.DataArray | None]:
        """One field of those three, around the plume of the injection years. The caprock is less its base case."""
        ensembles = self._ensembles(as_maps=True)
        plume = (ensembles[0]["saturation"].isel(survey=-1) > 1e-3).any("member")
        held = {axis: np.flatnonzero(plume.any(other)) for axis, other in ("xy", "yx")}
        window = {axis: slice(max(at[0] - 5, 0), at[-1] + 6) for axis, at in held.items() if at.size}
        fields = [runs[name].isel(window).load() for runs in ensembles]
        if name == "top":
            base, attrs = (
                self.study.aquifer.top.isel(window),
                {"long_name": "caprock depth less the base case's"},
            )
            fields = [(field - base).assign_attrs(field.attrs | attrs) for field in fields]
        return fields[0], fields[1], fields[2][0] if fields[2:] else None

    def _ensembles(self, as_maps: bool) -> list[xr.Dataset]:
        """The members that the posterior started from, the posterior, and the reference if it is the truth."""
        runs = [self.study.prior_runs, self.runs] + [self.study.reference_run] * (
            self.evidence.truth is not None
        )
        return [each.open(as_maps).isel(member=slice(self.runs.size)) for each in runs]
