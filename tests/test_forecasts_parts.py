"""The forecasters' building blocks, against closed forms and independent references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from belkit.stats.cca import Cca
from belkit.stats.direct import gaussian_posterior
from belkit.stats.esmda import assimilate
from belkit.stats.forecast import folds, originals
from belkit.stats.limits import Limits
from belkit.stats.reduction import Pca
from belkit.stats.transforms import Scale, gentle_scores, log_scale, normal_scores, standardised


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


def test_gaussian_regression_weighs_a_prior_mean_that_is_not_zero():
    mean, variance = gaussian_posterior(
        np.array([10.0]), np.array([2.0]), np.eye(1), 2 * np.eye(1), 4 * np.eye(1)
    )
    assert (mean.item(), variance.item()) == pytest.approx((3.5, 0.5))


@pytest.mark.parametrize("iterations", [1, 4, 16])
def test_the_smoother_s_members_end_at_the_kalman_posterior(iterations):
    rng = np.random.default_rng(0)
    hc = 3 + rng.normal(size=(20_000, 1))
    response, rest = assimilate(2 * hc, hc, 4 * np.eye(1), iterations, rng)
    members = 10 * response + rest
    assert (members.mean(), members.var()) == pytest.approx((4.0, 0.5), rel=0.03)


@given(st.integers(0, 1000), st.floats(0.1, 1.5))
def test_every_scale_rises_and_reaches_past_the_members(seed, skew):
    x = np.exp(skew * np.random.default_rng(seed).normal(size=(50, 2))) * [1, -1]
    for scale in (Scale.of(x, normal_scores(x)), Scale.of(x, gentle_scores(x)), log_scale(x)):
        values = scale.values(np.linspace(-20, 20, 200)[:, None] + np.zeros(2))
        assert (np.diff(values, axis=0) >= 0).all()
        assert (values[0] < x.min(axis=0)).all()
        assert (values[-1] > x.max(axis=0)).all()
        assert np.abs(scale.values(scale.scores) - x).mean() < 0.01 * x.std()


def test_a_gaussian_column_is_left_straight_and_a_log_normal_one_is_straightened():
    z = np.random.default_rng(0).normal(size=(500, 1))
    np.testing.assert_allclose(gentle_scores(z), standardised(z))
    assert np.corrcoef(log_scale(np.exp(z)).scores.T, z.T)[0, 1] > 0.995


def test_order_is_found_along_the_time_axis_wherever_it_lies():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(30, 6, 2)).cumsum(axis=1) * [1, -1] + rng.normal(size=(30, 1, 2)) * 9
    limits = Limits.of(x.reshape(30, -1), (6, 2))
    np.testing.assert_array_equal(limits.impose(x.reshape(30, -1).copy()), x.reshape(30, -1))
    samples = limits.impose(rng.normal(size=(10, 12))).reshape(10, 6, 2)
    assert (np.diff(samples, axis=1) * [1, -1] >= 0).all()


def test_duplicates_share_a_fold_but_a_common_outcome_does_not():
    x = np.concatenate([np.arange(1.0, 41), np.arange(1.0, 41), np.zeros(20)])[:, None]
    fold = folds(originals(x, x), 5, np.random.default_rng(0))
    np.testing.assert_array_equal(fold[:40], fold[40:80])
    assert len(set(fold[80:])) > 1
