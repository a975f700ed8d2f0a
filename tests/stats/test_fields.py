"""DF-SMD."""

import numpy as np
import pytest

import belkit as bk
from belkit.stats.fields import SequentialUpdate
from belkit.study.updating import ModelUpdate

CELLS = np.arange(30)
ONE = 0.5 + 0.5 * np.exp(-(((CELLS[:, None] - CELLS) / 8) ** 2))
COVARIANCE = np.kron([[1, 0.6], [0.6, 1]], ONE)


def draw(members, seed):
    return np.random.default_rng(seed).multivariate_normal(
        np.full(60, 3.0), COVARIANCE, members, method="eigh"
    )


def split(m):
    return {"first": m[:, :30], "second": m[:, 30:]}


@pytest.mark.slow
def test_a_linear_gaussian_problem_gives_the_exact_posterior():
    m, forward, d_obs = draw(5000, 0), np.eye(60)[[5, 20, 42]], np.array([4.0, 2.0, 3.5])
    update = SequentialUpdate(noise=0.3, variance=0.999).fit(m @ forward.T, split(m))
    posterior = np.hstack(list(update.sample(d_obs).values()))
    gain = COVARIANCE @ forward.T @ np.linalg.inv(forward @ COVARIANCE @ forward.T + 0.09 * np.eye(3))
    np.testing.assert_allclose(posterior.mean(axis=0), 3 + gain @ (d_obs - 3), atol=0.08)
    np.testing.assert_allclose(np.cov(posterior.T), COVARIANCE - gain @ forward @ COVARIANCE, atol=0.06)


@pytest.mark.parametrize("seed", range(5))
def test_pure_noise_leaves_the_prior(seed):
    m, d = draw(200, seed), np.random.default_rng(100 + seed).normal(size=(200, 6))
    update = SequentialUpdate(noise=0.1, variance=0.999, seed=seed).fit(d, split(m))
    posterior = np.hstack(list(update.sample(np.ones(6)).values()))
    np.testing.assert_allclose(posterior.mean(axis=0), m.mean(axis=0), atol=0.1)
    np.testing.assert_allclose(posterior.std(axis=0), m.std(axis=0), rtol=0.03)


@pytest.mark.slow
def test_posterior_aquifers_keep_the_variogram_and_fit_the_data_better():
    study = bk.Study.load(members=60, migration_years=10, **{"aquifer.refine": 1})
    evidence = study.evidence()
    update = ModelUpdate(study, evidence, 0.9)
    forecast, prior, posterior = update.forecast(), study.ensemble(), update.runs.open()
    assert ModelUpdate(study, evidence, 0.9).runs.is_stored()
    assert not ModelUpdate(study, study.evidence(0.2), 0.9).runs.is_stored()
    np.testing.assert_array_equal(forecast.samples, posterior["leaked"].where(posterior["leaked"] >= 1e-6, 0))

    def misfit(runs):
        return np.sqrt(
            np.mean((runs["well_saturation"].values.reshape(60, -1) - evidence.d_obs.to_numpy()) ** 2)
        )

    def variogram(runs):
        field = np.log(runs["permeability"].values)
        return [np.nanmean((field[:, lag:] - field[:, :-lag]) ** 2) for lag in (1, 3, 10, 30)]

    assert misfit(posterior) < 0.5 * misfit(prior)
    np.testing.assert_allclose(variogram(posterior), variogram(prior), rtol=0.1)
    assert posterior["porosity"].min() > 0
