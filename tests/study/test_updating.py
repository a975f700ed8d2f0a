"""DF-SMD's posterior aquifers."""

import numpy as np
import pytest

import belkit as bk


@pytest.mark.slow
def test_posterior_aquifers_keep_the_variogram_and_fit_the_data_better():
    study = bk.Study.load(members=60, migration_years=10, **{"aquifer.refine": 1})
    evidence = study.evidence()
    update = study.update("DF-SMD")
    forecast, prior, posterior = update.forecast(), study.ensemble(), update.runs.open()
    assert study.replace().update("DF-SMD").runs.is_stored()
    assert not study.replace(noise_level=0.2).update("DF-SMD").runs.is_stored()
    np.testing.assert_array_equal(forecast.samples, posterior["leaked"].where(posterior["leaked"] >= 1e-6, 0))

    def misfit(runs):
        return np.sqrt(
            np.mean((runs["well_saturation"].values.reshape(60, -1) - evidence.d_obs.to_numpy()) ** 2)
        )

    def variogram(runs):
        field = np.log(runs["permeability"].values)
        return [np.nanmean((field[:, lag:] - field[:, :-lag]) ** 2) for lag in (1, 3, 10, 30)]

    assert misfit(posterior) < 0.6 * misfit(prior)
    np.testing.assert_allclose(variogram(posterior), variogram(prior), rtol=0.1)
    assert posterior["porosity"].min() > 0
