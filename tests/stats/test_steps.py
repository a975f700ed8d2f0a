"""The forecasters' building blocks, against closed forms and independent references."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import belkit as bk
from belkit.stats.folds import folds, originals
from belkit.stats.scores import coverage
from belkit.stats.steps import Cca, Pca, Posterior, esmda_update, gaussian_update, normal_scores
from belkit.stats.steps.scales import linear_scale, log_scale, rank_scale, standardised


@pytest.mark.parametrize("shape", [(300, 8), (8, 300), (150, 200)])
@pytest.mark.parametrize("variance", [0.9, 0.999])
def test_principal_components_are_the_singular_vectors(shape, variance):
    rng = np.random.default_rng(0)
    x = 5 + rng.normal(size=shape) * 0.7 ** np.arange(shape[1])
    pca = Pca.fit(x, variance)
    _, singular, vectors = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    k = len(pca.variances)
    assert pca.explained[:-1].sum() < variance <= pca.explained.sum()
    np.testing.assert_allclose(pca.variances, singular[:k] ** 2 / (len(x) - 1))
    np.testing.assert_allclose(np.abs(pca.components @ vectors[:k].T), np.eye(k), atol=1e-6)
    whole = Pca.fit(x)
    np.testing.assert_allclose(whole.inverse(whole.transform(x)), x, atol=1e-5)


def test_canonical_correlations_are_the_cosines_of_the_principal_angles():
    from scipy.linalg import subspace_angles

    rng = np.random.default_rng(0)
    d = rng.normal(size=(100, 5))
    h = d[:, :3] @ rng.normal(size=(3, 3)) + rng.normal(size=(100, 3))
    cca = Cca.fit(d, h)
    cosines = np.cos(subspace_angles(d - d.mean(axis=0), h - h.mean(axis=0)))
    np.testing.assert_allclose(cca.correlations, np.sort(cosines)[::-1])
    np.testing.assert_allclose(
        np.cov((d @ cca.data).T, (h @ cca.forecast).T)[:3, 3:], np.diag(cca.correlations), atol=1e-9
    )
    np.testing.assert_allclose(h @ cca.forecast @ cca.loadings, h, atol=1e-7)


@pytest.mark.parametrize(
    "update", [gaussian_update, *(partial(esmda_update, iterations=k, seed=1) for k in (1, 4, 16))]
)
def test_each_update_gives_the_kalman_posterior_of_a_prior_whose_mean_is_not_zero(update):
    hc = 3 + np.random.default_rng(0).normal(size=(20_000, 1))
    samples = update(2 * hc, hc, 4 * np.eye(1)).sample(np.array([10.0]), 20_000)
    assert (samples.mean(), samples.var()) == pytest.approx((4.0, 0.5), rel=0.03)


@given(st.integers(0, 1000), st.floats(0.1, 1.5))
def test_every_scale_rises_and_reaches_past_the_members(seed, skew):
    x = np.exp(skew * np.random.default_rng(seed).normal(size=(50, 2))) * [1, -1]
    for scale in (linear_scale(x), rank_scale(x), normal_scores(x), log_scale(x)):
        values = scale.inverse(np.linspace(-20, 20, 200)[:, None] + np.zeros(2))
        assert (np.diff(values, axis=0) >= 0).all()
        assert (values[0] < x.min(axis=0)).all()
        assert (values[-1] > x.max(axis=0)).all()
        assert np.abs(scale.inverse(scale.scores) - x).mean() < 0.01 * x.std()


def test_a_gaussian_column_is_left_straight_and_a_log_normal_one_is_straightened():
    z = np.random.default_rng(0).normal(size=(500, 1))
    np.testing.assert_allclose(normal_scores(z).scores, standardised(z))
    assert np.corrcoef(log_scale(np.exp(z)).scores.T, z.T)[0, 1] > 0.995


def test_duplicates_share_a_fold_but_a_common_outcome_does_not():
    x = np.concatenate([np.arange(1.0, 41), np.arange(1.0, 41), np.zeros(20)])[:, None]
    fold = folds(originals(x, x), 5, np.random.default_rng(0))
    np.testing.assert_array_equal(fold[:40], fold[40:80])
    assert len(set(fold[80:])) > 1


@pytest.mark.parametrize(
    ("update", "make"), [("gaussian_update", bk.DirectForecast), ("esmda_update", bk.EsmdaForecast)]
)
def test_the_manual_s_chain_agrees_with_the_forecaster(update, make):
    manual = (Path(__file__).parents[2] / "docs" / "forecasts.md").read_text()
    (chain,) = [
        block for block in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "def chain" in block
    ]
    z, t = np.random.default_rng(0).normal(size=(201, 3)), np.linspace(0, 1, 12)
    d = z[:, :1] * t + z[:, 1:2] * np.cos(5 * t)
    h = np.exp(0.5 * z[:, :1] + 0.3 * z[:, 1:2] * t + 0.2 * z[:, 2:])
    names = {"d": d[1:], "h": h[1:], "d_obs": d[0]}
    exec(chain.replace("gaussian_update", update), names)
    samples = make(noise=names["noise"]).fit(d[1:], h[1:]).sample(d[0])
    ours, theirs = (np.percentile(x, [10, 50, 90], axis=0) for x in (samples, names["samples"]))
    assert (np.abs(theirs - ours) < 0.1 * (ours[2] - ours[0])).all()
    assert (ours[2] - ours[0] < 0.5 * np.ptp(np.percentile(h, [10, 90], axis=0), axis=0)).all()


def test_any_regression_can_take_the_chain_s_place():
    from sklearn.neighbors import KNeighborsRegressor

    d, e, noise = np.random.default_rng(0).normal(size=(3, 1200, 1))
    h = np.sin(2 * d) + 0.2 * e
    posterior = Posterior.fit(lambda d, h: KNeighborsRegressor(2).fit(d, h).predict, 20 * d[:400], h[:400])
    assert coverage(posterior.sample((20 * d + noise)[400:], 100), h[400:]).mean() == pytest.approx(
        0.8, abs=0.05
    )


def test_a_trend_among_the_neighbours_does_not_leave_the_band_too_wide():
    held = []
    for seed in range(6):
        d, e, noise = np.random.default_rng(seed).normal(size=(3, 900, 1))
        h = d + 0.12 * e
        posterior = Posterior.fit(lambda d, h: np.zeros_like, 100 * d[:400], h[:400])
        held.append(coverage(posterior.sample((100 * d + noise)[400:], 100), h[400:]).mean())
    assert np.mean(held) == pytest.approx(0.8, abs=0.06)
