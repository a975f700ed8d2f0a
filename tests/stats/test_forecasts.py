"""What all three forecasters promise."""

import pickle
import weakref
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import belkit as bk
from belkit.stats.scores import coverage, crps, prior_crps

DIRECT, ESMDA = partial(bk.DirectForecast, variance=1.0), partial(bk.EsmdaForecast, variance=1.0)
each_method = pytest.mark.parametrize("make", [DIRECT, ESMDA, bk.TunedForecast], ids=["DF", "MDA", "tuned"])
each_chain = pytest.mark.parametrize("make", [bk.DirectForecast, bk.EsmdaForecast])


def leaky(count, seed=0):
    """Skewed data, and a cumulative leak that many members have yet to start."""
    a, b, c = np.random.default_rng(seed).standard_normal((3, count, 1))
    t, speed = np.linspace(0.1, 1, 12), np.exp(0.4 * a)
    d = np.hstack([np.tanh(speed * t), np.exp(0.3 * b) * t**2])
    return d, np.maximum(speed * np.linspace(0, 4, 10) - 1.2 - 0.1 * c, 0) * np.exp(0.3 * b + 0.1 * c)


def noisy(d, noise):
    return d + noise * np.random.default_rng(1).standard_normal(d.shape)


@each_method
@pytest.mark.parametrize("correlated", [False, True])
@pytest.mark.slow
def test_the_exact_posterior_of_a_linear_gaussian_problem_is_recovered(make, correlated):
    rng = np.random.default_rng(0)
    g, h0, root = rng.normal(size=(6, 3)), np.array([10.0, -4.0, 0.5]), rng.normal(size=(3, 3))
    c_h = root @ root.T + np.eye(3)
    c_e = 0.25 * (0.6 if correlated else 0.0) ** np.abs(np.subtract.outer(range(6), range(6)))
    h = rng.multivariate_normal(h0, c_h, 1000)
    d_obs = g @ (h0 + np.array([1.5, -1.0, 2.0])) + 7
    gain = c_h @ g.T @ np.linalg.inv(g @ c_h @ g.T + c_e)
    mean, c_post = h0 + gain @ (d_obs - 7 - g @ h0), c_h - gain @ g @ c_h

    samples = make(noise=c_e if correlated else 0.5).fit(h @ g.T + 7, h).sample(d_obs, 4000)

    sd = np.sqrt(np.diag(c_post))
    assert np.abs((samples.mean(axis=0) - mean) / sd).max() < 0.2
    assert np.abs((np.cov(samples.T) - c_post) / np.outer(sd, sd)).max() < 0.2


@each_chain
@pytest.mark.parametrize("variance", [0.7, 0.999])
@pytest.mark.parametrize("level", [0.01, 1.0])
def test_the_band_holds_four_fifths_of_unseen_truths(make, variance, level):
    held = []
    for seed in range(6):
        d, h = leaky(400, seed)
        noise = level * np.sqrt(d.var(axis=0).mean())
        model = make(variance=variance, noise=noise).fit(d[:200], h[:200])
        held.append(coverage(model.sample(noisy(d[200:], noise), 100), h[200:])[:, 1:].mean())
    assert 0.75 < np.mean(held) < 0.85


@each_chain
def test_with_more_values_than_members_only_the_published_chain_is_overconfident(make):
    rng = np.random.default_rng(0)
    d = rng.normal(size=(400, 300))
    h = d[:, :3] + rng.normal(size=(400, 3))
    held = [
        coverage(
            make(noise=0.1, as_published=flag).fit(d[:150], h[:150]).sample(d[150:], 100), h[150:]
        ).mean()
        for flag in (False, True)
    ]
    assert 0.74 < held[0] < 0.86
    assert held[1] < 0.7


@each_method
def test_samples_respect_what_every_member_respects(make):
    d, leaked = leaky(150)
    injected = np.minimum(np.arange(1.0, 11), 5) * 10
    model = make(noise=0.05).fit(d, np.hstack([injected - leaked, leaked]))
    stored, lost = np.split(model.sample(noisy(d[:10], 0.05), 200), 2, axis=-1)
    assert (lost[..., 0] == 0).all()
    assert (np.diff(lost) >= 0).all()
    assert (lost[..., 3] == 0).any()
    np.testing.assert_allclose(stored + lost, np.broadcast_to(injected, lost.shape), rtol=1e-6)


@given(st.integers(0, 1000), st.floats(0.5, 1), st.sampled_from([0, 1e-200, 0.01, 0.3, 100]))
def test_a_saturation_stays_within_bounds_and_keeps_falling(seed, variance, noise):
    d, leaked = leaky(60, seed)
    h = np.clip(1 - leaked, 0.2, 1)
    samples = bk.DirectForecast(variance=variance, noise=noise, seed=seed).fit(d, h).sample(d[:3], 50)
    assert samples.max() <= 1
    assert samples.min() >= 0.2
    assert (np.diff(samples) <= 0).all()


@each_method
def test_a_seed_fixes_the_samples_whatever_else_is_asked(make):
    d, h = leaky(60)
    model = make(noise=0.05, seed=3).fit(d, h)
    several = model.sample(d[:4], 30)
    assert several.shape == (4, 30, 10)
    np.testing.assert_array_equal(several, replace(model).fit(d, h).sample(d[:4], 30))
    np.testing.assert_allclose(several[2], model.sample(d[2], 30), atol=1e-9)
    assert not np.allclose(several, replace(model, seed=4).fit(d, h).sample(d[:4], 30))


@each_method
def test_a_gap_is_the_same_as_never_measuring_that_value(make):
    d, h = leaky(60)
    observed = d[:2].copy()
    observed[0, 5:] = np.nan
    samples = make(noise=0.05).fit(d, h).sample(observed, 30)
    np.testing.assert_allclose(samples[0], make(noise=0.05).fit(d[:, :5], h).sample(d[0, :5], 30), atol=1e-6)


@each_method
def test_units_do_not_matter_once_the_noise_is_given_in_them(make):
    d, h = leaky(60)
    units = np.where(np.arange(24) < 12, 1.0, 2.0**20)
    scaled = make(noise=0.05 * units).fit(d * units, h * 2.0**-30).sample(d[0] * units, 50)
    np.testing.assert_allclose(scaled * 2.0**30, make(noise=0.05).fit(d, h).sample(d[0], 50), atol=1e-6)


def test_members_and_values_are_matched_by_label():
    d, h = (pd.DataFrame(x).rename(index="run{}".format, columns="t{}".format) for x in leaky(60))
    samples = DIRECT(noise=0.05).fit(d, h[::-1]).sample(d.iloc[0][::-1], 20)
    np.testing.assert_allclose(samples, DIRECT(noise=0.05).fit(d.values, h.values).sample(d.values[0], 20))


@each_method
def test_maps_serve_as_data_and_forecast_and_keep_their_outline(make):
    d, h = leaky(60)
    d, h = d.reshape(60, 4, 6), h.reshape(60, 2, 5)
    d[:, 0, 0] = h[:, 1, 4] = np.nan
    maps = [xr.DataArray(x, dims=("member", "y", "x")) for x in (d, h)]
    samples = make(noise=0.05).fit(*maps).sample(d[0], 20)
    assert samples.shape == (20, 10)
    assert np.isnan(samples[:, 9]).all()
    assert np.isfinite(samples[:, :9]).all()


ORDINARY = {
    "constant columns": lambda d, h: (np.hstack([0 * d, d, 0 * d + 0.3]), h, 0.02),
    "duplicate members": lambda d, h: (
        np.vstack([d[:50], d[:50], d[100:]]),
        np.vstack([h[:50], h[:50], h[100:]]),
        0.001,
    ),
    "zero noise": lambda d, h: (d, h, 0.0),
    "more values than members": lambda d, h: (noisy(np.tile(d, 10), 0.02), h, 0.0),
    "one forecast value": lambda d, h: (d, h[:, -1], 0.02),
}


@each_method
@pytest.mark.parametrize("case", ORDINARY)
def test_ordinary_oddities_simply_work(make, case):
    d, h, noise = ORDINARY[case](*leaky(400))
    samples = make(noise=noise).fit(d[:100], h[:100]).sample(noisy(d[100:], noise), 100)
    truth = h[100:].reshape(300, -1)
    assert crps(samples, truth).mean() < 0.7 * prior_crps(truth).mean()
    assert 0.68 < coverage(samples, truth).mean() < 0.92


@each_method
@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_constant_data_or_forecasts_give_the_prior(make, noise):
    d, h = leaky(20)
    assert (make(noise=noise).fit(d, np.full((20, 2), 0.1)).sample(d[0], 5) == 0.1).all()
    samples = make(noise=noise).fit(np.full((20, 3), 0.1), h).sample([0.1] * 3)[:, -1]
    assert abs(np.median(samples) - np.median(h[:, -1])) < 0.4 * h[:, -1].std()
    assert samples.std() > 0.7 * h[:, -1].std()


@each_method
def test_accidents_are_refused_with_their_cause(make):
    d, h = leaky(40)
    model, failed = make(noise=0.05), h.copy()
    failed[7] = -999
    with pytest.raises(ValueError, match="Call fit"):
        model.sample(d[0])
    with pytest.raises(ValueError, match="member 7"):
        model.fit(d, failed)
    with pytest.raises(ValueError, match="at least 20"):
        model.fit(d[:19], h[:19])
    with pytest.raises(ValueError, match=r"40.*39"):
        model.fit(d, h[:39])
    with pytest.raises(ValueError, match="far beyond"):
        model.fit(d, h).sample(100 * d[0])
    with pytest.raises(ValueError, match="n is 0"):
        model.sample(d[0], 0)


@pytest.mark.parametrize(
    "setting", [{"variance": 90}, {"variance": 0}, {"iterations": 0}, {"iterations": 2.5}, {"seed": None}]
)
def test_a_bad_setting_is_refused_with_its_range(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} is .* must be"):
        bk.EsmdaForecast(noise=0.1, **setting)


@each_chain
def test_a_member_projects_onto_its_own_scores_even_through_a_gap(make):
    d, h = leaky(100)
    model = make(variance=0.99, noise=0.001).fit(d, h)
    scores, canonical = model.project(d[:5])
    np.testing.assert_allclose(scores, model.data_scores_[:5])
    np.testing.assert_allclose(canonical, model.data_canonical_[:5])
    gappy = np.where(np.arange(24) == 6, np.nan, d[0])
    np.testing.assert_allclose(model.project(gappy)[1], canonical[0], atol=0.02)
    first = np.corrcoef(model.data_canonical_[:, 0], model.forecast_canonical_[:, 0])[0, 1]
    assert model.correlations_[0] == pytest.approx(first, abs=1e-3)


@each_method
def test_a_skewed_forecast_that_is_linear_in_the_data_stays_sharp(make):
    d = np.exp(0.8 * np.random.default_rng(0).normal(size=(200, 3)))
    samples = make(noise=0.01).fit(d, d.sum(axis=1)).sample([1.0, 2.0, 3.0])
    assert (samples.mean(), samples.std()) == pytest.approx((6.0, 0.01 * np.sqrt(3)), abs=0.004)


@each_method
def test_exact_data_count_alike_in_any_units(make):
    z = np.random.default_rng(3).normal(size=(200, 2))
    for unit in (1, 1e6):
        model = make(noise=0).fit(np.c_[unit * (20 + z[:, 0]), 0.3 + 0.05 * z[:, 1]], z[:, 1])
        assert np.median(model.sample([20 * unit, 0.375])) == pytest.approx(1.5, abs=0.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", [DIRECT, ESMDA, partial(DIRECT, as_published=True), bk.TunedForecast])
@pytest.mark.parametrize("constant", [0.0, 0.1])
def test_a_forecast_that_never_varies_is_that_constant_everywhere(make, constant):
    d, h = leaky(40)[0], np.full((40, 3), constant)
    model = make(noise=0.05, lower=0, monotonic="rising")
    result = bk.cross_validate(model, d, h, n=10)
    np.testing.assert_allclose(result.samples, constant, rtol=1e-14)
    assert result.summary().crps == pytest.approx(0)
    assert len(result.coverage_by_tenths()) == 10
    assert bk.learning_curve(model, d, h, sizes=[20, 30], n=10).crps.max() == pytest.approx(0)


def test_samples_keep_their_labels_and_still_act_as_an_array():
    d, h = leaky(60)
    columns = pd.MultiIndex.from_product([["near", "far"], range(5)], names=["quantity", "time"])
    plain = DIRECT(noise=0.05).fit(d, h).sample(d[0], 20)
    samples = DIRECT(noise=0.05).fit(d, pd.DataFrame(h, columns=columns)).sample(d[0], 20)
    assert (
        type(plain) is type(samples[:, -1]) is type(samples + 1) is type(samples.mean(axis=0)) is np.ndarray
    )
    assert isinstance(samples.mean(), float) and isinstance(np.percentile(samples, 10), float)
    assert isinstance(np.median(samples), float) and isinstance(samples.std(), float)
    assert samples.to_pandas().columns.equals(columns)
    np.testing.assert_array_equal(samples["far"], np.asarray(samples)[:, 5:])
    np.testing.assert_array_equal(samples["far", 4], samples.to_pandas()["far", 4])


@each_method
def test_scikit_learn_clones_a_forecaster_unfitted(make):
    d, h = leaky(40)
    model = make(noise=np.full(24, 0.05), lower=[0] * 10, seed=2).fit(d, h)
    twin = clone(model)
    with pytest.raises(ValueError, match="Call fit"):
        twin.sample(d[0])
    np.testing.assert_array_equal(twin.fit(d, h).sample(d[:2], 9), model.sample(d[:2], 9))
    assert twin.set_params(seed=5).seed == 5


@pytest.mark.parametrize("make", [DIRECT, ESMDA, partial(ESMDA, as_published=True), bk.TunedForecast])
def test_a_fitted_forecaster_can_be_pickled_and_is_freed_at_once(make):
    d, h = leaky(40)
    model = make(noise=0.05).fit(d, h)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).sample(d[:2], 9), model.sample(d[:2], 9))
    # Five folds of a wide forecast do not fit in memory if each waits for the garbage collector.
    reference = weakref.ref(model)
    del model
    assert reference() is None
