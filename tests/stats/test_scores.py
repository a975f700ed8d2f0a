import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from belkit.stats import scores


@given(st.integers(0, 10**6), st.integers(3, 12))
def test_crps_is_its_definition_by_pairs(seed, n):
    x = np.random.default_rng(seed).normal(size=(n + 1, 3)).round(1)
    samples, truth = x[1:], x[0]
    pairs = np.abs(samples[:, None] - samples).sum(axis=(0, 1)) / (n * (n - 1))
    expected = np.abs(samples - truth).mean(axis=0) - pairs / 2
    np.testing.assert_allclose(scores.crps(samples, truth), expected, atol=1e-12)
    np.testing.assert_allclose(scores.prior_crps(x)[0], expected, atol=1e-12)


def test_crps_of_a_few_gaussian_samples_is_unbiased():
    x = np.random.default_rng(0).normal(size=(40_000, 5, 1))
    assert scores.crps(x[:, 1:], x[:, 0]).mean() == pytest.approx(1 / np.sqrt(np.pi), abs=0.01)


@pytest.mark.parametrize("floor", [-np.inf, 0, 1.5])
@pytest.mark.parametrize("level", [0.5, 0.8])
def test_a_right_forecast_has_its_level_however_many_ties(floor, level):
    x = np.maximum(np.random.default_rng(0).normal(size=(10_000, 13, 1)), floor)
    assert scores.coverage(x[:, 1:], x[:, 0], level).mean() == pytest.approx(level, abs=0.015)


def test_uncertainty_reduction_is_the_loss_of_width():
    prior = np.linspace(0, 100, 101)[:, None]
    assert scores.uncertainty_reduction(prior, prior / 4) == pytest.approx([60])
