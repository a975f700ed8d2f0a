"""DF-SMD."""

import numpy as np
import pytest

from belkit.stats.fields import SequentialUpdate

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
