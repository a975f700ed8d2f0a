import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from belkit import DirectForecast, cross_validate, learning_curve, posterior_check
from belkit.stats import validation


class Exact:
    """The posterior of h = d ~ N(0, 1) under unit noise, with its spread scaled by `width`."""

    noise = 1.0

    def __init__(self, width=1.0):
        self.width = width

    def fit(self, d, h):
        self.rng = np.random.default_rng(0)

    def sample(self, d_obs, n):
        return self.rng.normal(d_obs[:, None] / 2, self.width / np.sqrt(2), (len(d_obs), n, d_obs.shape[1]))


class Nearest:
    """Knows nothing but its training members by heart."""

    def fit(self, d, h):
        self.d, self.h = d, h

    def sample(self, d_obs, n):
        return np.repeat(self.h[np.abs(d_obs - self.d.T).argmin(axis=1), None], n, axis=1)


@pytest.fixture
def d():
    return np.random.default_rng(0).normal(size=(1000, 2))


def test_the_exact_posterior_is_calibrated_and_has_its_closed_form_skill(d):
    result = cross_validate(Exact(), d, d)
    summary, calibration = result.summary(), result.calibration()
    assert abs(summary.skill - (1 - np.sqrt(0.5))) < 3 * summary.skill_error < 0.05
    assert (abs(calibration.coverage - calibration.index) < 3 * calibration.coverage_error).all()
    np.testing.assert_allclose(result.coverage_error(), np.sqrt(0.16 / 1000), rtol=0.1)
    np.testing.assert_allclose(result.rank_histogram(), 0.1, atol=0.02)
    np.testing.assert_allclose(result.prior_crps, 1 / np.sqrt(np.pi), rtol=0.06)


def test_overconfidence_shows(d):
    result = cross_validate(Exact(0.5), d, d)
    expected = 2 * norm.cdf(norm.ppf(0.9) / 2) - 1
    assert (abs(result.coverage() - expected) < 3 * result.coverage_error()).all()
    assert result.rank_histogram()[[0, -1]].min() > 0.2


def test_no_truth_nor_its_copy_is_in_its_own_training_set(d):
    twice = np.tile(d[:50], (2, 1))
    result = cross_validate(Nearest(), twice[:, 0], twice[:, 1], noise=0, n=2)
    assert (result.samples[:, 0] != result.truths).all()


def test_methods_meet_the_same_truths_and_noise_and_are_left_unfitted(d):
    model = Exact(0)
    first, second = (cross_validate(model, d, d, truths=250, n=n) for n in (2, 5))
    assert len(first.rows) == 250
    np.testing.assert_array_equal(first.samples[:, 0], second.samples[:, 0])
    np.testing.assert_array_equal(first.truths, d[first.rows])
    assert not hasattr(model, "rng")


def test_labels_outlines_and_constant_values_pass_through_a_real_forecaster(d):
    data = pd.DataFrame(d[:20], [f"run{i}" for i in range(20)], ["a", "b"])
    h = pd.DataFrame({"outside": np.nan, "zero": 0.0, "sum": data.a + data.b})[::-1]
    result = cross_validate(DirectForecast(noise=pd.Series({"b": 0.1, "a": 0.2})), data, h)
    np.testing.assert_array_equal(result.truths[:, 2], h["sum"][result.members])
    assert np.isnan(result.skill[:2]).all()
    assert result.summary().skill == pytest.approx(result.skill[2])
    assert result.skill[2] > 0.5


def test_wide_forecasts_are_thinned_to_what_memory_allows(monkeypatch):
    wide = np.random.default_rng(0).normal(size=(100, 50))
    for name, limit in {"_DRAWN": 15_000, "_KEPT": 1500, "_BATCH": 2000}.items():
        monkeypatch.setattr(validation, name, limit)
    assert cross_validate(Exact(), wide, wide, n=10).samples.shape == (30, 10, 5)
    assert cross_validate(Exact(), wide, wide, n=10, columns=[3, -1]).columns.tolist() == [3, 49]
    with pytest.raises(ValueError, match="fit in memory"):
        cross_validate(Exact(), wide, wide, n=10, columns=range(50))


def test_the_learning_curve_rises_only_for_a_model_that_learns(d):
    curve = learning_curve(Nearest(), d[:, 0], np.sin(9 * d[:, 0]), noise=0, n=2)
    assert curve.members.iloc[[0, -1]].tolist() == [20, 800]
    assert (curve.gain > 2 * curve.gain_error)[1:].all()
    assert not learning_curve(Exact(), d, d, sizes=[20, 100], truths=100).gain[1]


@pytest.mark.slow
def test_the_posterior_check_is_calibrated_even_for_an_overconfident_model():
    rejected = []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        d, d_obs = rng.normal(size=(39, 5)), np.sqrt(2) * rng.normal(size=5)
        rejected.append(posterior_check(Exact(0.3), d, d_obs, n=10, folds=2, seed=seed).falsified)
    assert 0.02 <= np.mean(rejected) <= 0.08


def test_the_posterior_check_catches_data_that_no_posterior_can_fit(d):
    curves, model = d[:100] @ np.vander(np.linspace(0, 1, 20), 2).T, DirectForecast(noise=0.1, variance=0.999)
    d_obs = np.r_[np.nan, np.linspace(0, 1, 19)]
    check = posterior_check(model, curves, d_obs)
    assert check.plausible
    assert np.nanmax(abs(check.replicates.mean(axis=0) - d_obs)) < 0.15
    assert not posterior_check(model, curves, d_obs + 0.3 * (-1) ** np.arange(20)).plausible


@pytest.mark.parametrize("setting", [{"folds": 1}, {"n": 1}, {"columns": [2]}, {"noise": -1}])
def test_a_wrong_setting_is_named(d, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        cross_validate(Exact(), d, d, **setting)


def test_coverage_by_tenths_shows_a_band_that_is_right_only_on_average(d):
    class Deaf(Exact):
        def sample(self, d_obs, n):
            return self.rng.normal(size=(len(d_obs), n, 1))

    tenths = cross_validate(Deaf(), d[:, 0], d[:, 0], noise=0).coverage_by_tenths()
    assert tenths.index.tolist() == list(range(1, 11))
    np.testing.assert_allclose(tenths.coverage, [0, *[1] * 8, 0], atol=0.2)
