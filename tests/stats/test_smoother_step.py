import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from belkit.stats.noise import Noise
from belkit.stats.smoothing import inflations, smoother_step


@given(st.integers(1, 40))
def test_the_steps_together_use_the_data_once(steps):
    assert (1 / inflations(steps)).sum() == pytest.approx(1)


def test_a_field_gets_the_kalman_posterior_and_does_not_collapse():
    """The 100 data outnumber the 80 members. The last 70 cells are out of the data's reach."""
    rng, cells, sd = np.random.default_rng(0), np.arange(300), 0.3
    prior, seen = np.exp(-3 * ((cells[:, None] - cells) / 12) ** 2), cells[:200:2]
    truth, *x = rng.multivariate_normal(np.zeros(300), prior, 81, method="eigh")
    x, observed = np.array(x), truth[seen] + sd * rng.standard_normal(100)
    gain = np.linalg.solve(prior[np.ix_(seen, seen)] + sd**2 * np.eye(100), prior[seen]).T
    mean, variance = gain @ observed, np.diag(prior - gain @ prior[seen])
    for inflation in inflations(4):
        x = smoother_step(x, x[:, seen], observed, Noise(np.full(100, sd), np.full(100, sd)), inflation, rng)
    error, spread = (x.mean(axis=0) - mean) ** 2 / variance, x.var(axis=0) / variance
    assert error[:200].mean() < 0.7 and 0.95 < spread[:200].mean() < 2
    assert error[230:].mean() < 0.1 and 0.85 < spread[230:].mean() < 1.2
