"""The prior's unknowns as tables: for ranking them, and for what the data say of each."""

from functools import lru_cache

import numpy as np
import pandas as pd

from belkit.stats.fields import ReducedFields
from belkit.stats.inputs import members
from belkit.stats.noise import Noise
from belkit.stats.scenarios import scenario_chances
from belkit.stats.tuned import TunedForecast
from belkit.study.evidence import Evidence
from belkit.study.fields import FIELDS
from belkit.study.forecasts import SAMPLES
from belkit.study.study import Study

_MOST_VALUES, _FEWEST_MEMBERS, _MOST_MEMBERS = 30_000_000, 200, 1000


@lru_cache(maxsize=1)
def gaussian_values(study: Study) -> dict[str, np.ndarray]:
    """Each unknown's standard normal values (members, 1 or cells), for the first 200 to 1,000 members."""
    first = study.prior.gaussian(0)
    most = int(np.clip(_MOST_VALUES // max(sum(map(len, first.values())), 1), _FEWEST_MEMBERS, _MOST_MEMBERS))
    draws = [study.prior.gaussian(member) for member in range(min(study.settings.members, most))]
    return {name: np.array([draw[name] for draw in draws]) for name in first}


@lru_cache(maxsize=1)
def reduced_fields(study: Study) -> ReducedFields:
    """The random fields as means and principal components. There are none without an aquifer."""
    unknowns = gaussian_values(study) if study.kind == "aquifer" else {}
    return ReducedFields.fit({name: values for name, values in unknowns.items() if name in FIELDS})


def components(study: Study, variance: float) -> pd.DataFrame:
    """Each uncertain setting, then each field's mean and the components that hold this share of its variance."""
    fields = reduced_fields(study)
    return _beside_settings(study, fields.parameters(variance) if fields.fields else pd.DataFrame())


def plain_unknowns(study: Study) -> pd.DataFrame:
    """Each uncertain setting, then each field's mean and its departure from that mean at the first injector."""
    columns = {}
    for name, values in reduced_fields(study).fields.items():
        well = study.aquifer.cell(study.site.injectors[0].x, study.site.injectors[0].y)
        columns[f"{name} mean"] = values.mean(axis=1)
        columns[f"{name} at the well"] = values[:, well] - values.mean(axis=1)
    return _beside_settings(study, pd.DataFrame(columns))


def posterior_parameters(study: Study, evidence: Evidence) -> pd.DataFrame:
    """Samples of `study.parameters()` given the observations. Numbers come from the tuned forecaster.

    A choice comes out as often as its posterior chance. Columns are forecast apart, so rows are not joint draws.
    """
    posterior = {}
    for name, drawn in study.parameters().items():
        law = study.prior.uncertain[str(name)] if study.kind != "tables" else None
        if not isinstance(drawn.dtype, pd.CategoricalDtype):
            lower, upper = law.law.support() if law else (None, None)
            model = TunedForecast(noise=evidence.noise, seed=evidence.seed, lower=lower, upper=upper)
            posterior[name] = evidence.sample(model.fit(evidence.d, drawn.to_numpy(float)), SAMPLES)[:, 0]
            continue
        whiten = Noise.of(evidence.noise, members(evidence.d, "d")).whiten
        d, d_obs = whiten(evidence.d.to_numpy()), whiten(evidence.d_obs.to_numpy())
        chances = scenario_chances(d, drawn.cat.codes.to_numpy(), d_obs, evidence.seed)
        codes = np.searchsorted(chances.cumsum(), (np.arange(SAMPLES) + 0.5) / SAMPLES)
        posterior[name] = pd.Categorical.from_codes(codes, dtype=drawn.dtype)
    return pd.DataFrame(posterior)


def _beside_settings(study: Study, fields: pd.DataFrame) -> pd.DataFrame:
    settings = study.parameters()
    return settings if fields.empty else settings.iloc[: len(fields)].join(fields)
