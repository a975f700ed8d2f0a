import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag

import belkit as bk
from belkit.stats.inputs import members
from belkit.stats.noise import Noise, lasting_errors


@given(st.integers(0, 1000))
def test_blocks_whiten_as_their_whole_covariance_does(seed):
    rng = np.random.default_rng(seed)
    parts = [
        lasting_errors(rng.random(5), 2, drift=1),
        0.1 + rng.random(3),
        lasting_errors([1, 1, 2], [1, 2, 3], 4),
    ]
    whole, x, kept = (
        block_diag(parts[0], np.diag(parts[1] ** 2), parts[2]),
        rng.normal(size=(20, 11)),
        rng.random(11) < 0.7,
    )
    for noise in (Noise.of_blocks(parts), Noise.of(whole, members(x, "d"))):
        whitened = noise.subset(kept).whiten(x[:, kept])
        exact = x[:, kept] @ np.linalg.solve(whole[np.ix_(kept, kept)], x[:, kept].T)
        np.testing.assert_allclose(whitened @ whitened.T, exact, atol=1e-8)


def test_a_ready_noise_gives_the_same_forecast_and_exact_values_take_their_scale_from_the_data():
    d = np.random.default_rng(0).normal(size=(40, 4)) * [1, 1, 1, 1e-9]
    parts = [lasting_errors([1, 2, 3], 0.1), [0]]
    ready, dense = (
        bk.DirectForecast(noise=noise).fit(d, d[:, 3] * 1e9).sample(d[0], 20)
        for noise in (Noise.of_blocks(parts), block_diag(*parts))
    )
    np.testing.assert_allclose(ready, dense)
    with pytest.raises(ValueError, match="d has 3 values"):
        bk.falsify(d[:, :3], d[0, :3], Noise.of_blocks(parts))


@pytest.mark.parametrize("a_year", [4, 12, 52])
def test_reading_more_often_buys_no_more_certainty_than_errors_that_last_allow(a_year):
    """In T years, errors with a year's memory give a level to a variance of 2 / (T + 2)."""
    years = np.linspace(0, 8, 8 * a_year + 1)
    assert 1 / np.linalg.inv(lasting_errors(years, 1)).sum() == pytest.approx(0.2, rel=0.08)
    assert 1 / np.linalg.inv(lasting_errors(years, 1, 0)).sum() == pytest.approx(1 / len(years))


def test_readings_keep_their_own_jitter_and_sparse_ones_keep_their_deviation():
    assert np.linalg.eigvalsh(lasting_errors(np.linspace(0, 1, 50), 2)).min() == pytest.approx(4)
    np.testing.assert_allclose(lasting_errors([0, 30], [2, 3]), np.diag([4, 9]), atol=1e-9)


def test_drift_and_offset_count_from_the_baseline():
    np.testing.assert_allclose(lasting_errors([0, 2], 0, drift=3, offset=1), [[1, 1], [1, 37]])
    with pytest.raises(ValueError, match="drift is -1"):
        lasting_errors([0, 2], 1, drift=-1)
