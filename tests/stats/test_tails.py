"""Cases that an average would hide: extreme observations, rare leaks, and one signal among many."""

import numpy as np
import pytest
from scipy.special import ndtr

import belkit as bk
from belkit.stats.scores import coverage
from belkit.stats.tuned.analogues import Scaled

pytestmark = pytest.mark.slow

RAMP = np.linspace(1, 2, 20)
MIX = 4 * np.linalg.qr(np.random.default_rng(9).normal(size=(20, 5)))[0].T
PROBLEMS = {
    "log-normal": lambda a, b: (np.exp(1.5 * a) * RAMP, np.exp(2 * a + 0.5 * b), 0.1),
    "two-humped": lambda a, b: (a**2 + 0 * RAMP, a, 0.3),
    "growing spread": lambda a, b: (a + 0 * RAMP, b * np.exp(0.8 * a), 0.3),
    "shrinking spread": lambda a, b: (a * RAMP, -b * np.exp(-a), 0.3),
}


def unknowns(seed, members=200, count=5):
    return np.random.default_rng(seed).normal(size=(members, count))


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize(
    ("make", "least"), [(bk.DirectForecast, 0.6), (bk.EsmdaForecast, 0.6), (bk.TunedForecast, 0.7)]
)
def test_the_band_holds_in_every_tenth_of_the_observations(problem, make, least):
    held = []
    for seed in range(12):
        d, h, noise = PROBLEMS[problem](*unknowns(seed, 700, 2).T[..., None])
        observed = d[200:] + noise * unknowns(seed + 100, 500, 20)
        order = observed.mean(axis=1).argsort()[5:-5]
        samples = make(noise=noise).fit(d[:200], h[:200]).sample(observed[order], 200)
        low, high = np.percentile(samples, [10, 90], axis=1)
        held.append(((low <= h[200:][order]) & (h[200:][order] <= high)).reshape(10, -1).mean(axis=1))
    assert np.mean(held, axis=0).min() >= least
    assert np.mean(held) < 0.93


@pytest.mark.parametrize("sign", [1, -1])
def test_a_leak_in_four_members_is_forecast_where_the_data_show_it_and_only_there(sign):
    chances, medians = [], []
    for seed in range(8):
        z = unknowns(seed)
        edge = np.sort(z[:, 0])[-5:-3].mean()
        model = bk.TunedForecast(noise=0.2).fit(z @ MIX, sign * 100 * np.maximum(z[:, 0] - edge, 0))
        leak = sign * model.sample(np.outer([edge + 0.35, 0], MIX[0]))[..., 0]
        chances.append((leak > 0).mean(axis=1))
        medians.append(np.median(leak[0]))
    np.testing.assert_allclose(np.mean(chances, axis=0), [0.95, 0], atol=0.06)
    assert np.mean(medians) == pytest.approx(35, rel=0.25)


@pytest.mark.parametrize("members", [60, 200])
def test_a_rare_leak_that_a_gauge_measures_itself_is_forecast_at_its_size(members):
    results = []
    for seed in range(8):
        z = unknowns(seed, members)[:, 0]
        leak = np.maximum(z - np.sort(z)[-5], 0)
        model = bk.TunedForecast(noise=0.02).fit(
            np.outer(leak / leak.max(), RAMP[::7]), 100 * leak / leak.max()
        )
        seen, quiet = model.sample(np.outer([0.5, 0], RAMP[::7]))[..., 0]
        results.append([np.mean(seen > 0), np.median(seen), np.mean(quiet > 0)])
    chance, size, false_alarm = np.mean(results, axis=0)
    assert chance > 0.9 and size == pytest.approx(50, rel=0.2) and false_alarm < 0.1


@pytest.mark.parametrize("members", [60, 200])
def test_a_leak_beyond_every_members_is_of_the_right_size_when_the_data_are_skewed(members):
    ratios = []
    for seed in range(10):
        a, b = unknowns(seed, members, 2).T
        model = bk.TunedForecast(noise=0.1, lower=0)
        model.fit(np.outer(np.exp(a), RAMP), 100 * np.maximum(a + 0.2 * b - 1, 0))
        samples = model.sample(np.exp(a.max() + 0.5) * RAMP[None])
        ratios.append(np.percentile(samples, [10, 50, 90]) / (100 * (a.max() - 0.5)))
    low, middle, high = np.transpose(ratios)
    assert np.median(middle) == pytest.approx(1, abs=0.3) and np.median(high) < 2.5
    assert np.mean((low < 1) & (high > 1)) >= 0.6


@pytest.mark.parametrize("seed", range(3))
def test_one_measured_value_among_unseen_ones_is_kept(seed):
    z, h = unknowns(seed), unknowns(seed + 9, count=200)
    h[:, 66] = z[:, 0]
    samples = bk.TunedForecast(noise=0.2).fit(z @ MIX, h).sample(1.5 * MIX[0])
    assert (samples[:, 66].mean(), samples[:, 66].std()) == pytest.approx((1.5, 0.05), abs=0.025)
    assert samples[:, :66].std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("shape", [np.asarray, np.exp, lambda x: np.maximum(x - 2, 0)])
def test_useless_data_seldom_pass_for_a_signal(shape):
    fits = (
        bk.TunedForecast(noise=0.2).fit(unknowns(s) @ MIX, shape(unknowns(s + 99, count=3)))
        for s in range(12)
    )
    assert sum(model.informative_ for model in fits) <= 1


def test_rounded_values_that_tie_at_their_maximum_do_not_cap_the_forecast():
    errors = []
    for seed in range(8):
        z = unknowns(seed)
        h = np.round(10 + z[:, 0] + 0.5 * unknowns(seed + 50)[:, 0], 1)
        h[h.argmax()] = np.sort(h)[-2]
        samples = bk.TunedForecast(noise=0.2).fit(z @ MIX, h).sample(2.3 * MIX[0])
        errors.append((samples > h.max()).mean() - ndtr((12.3 - h.max()) / 0.5))
    assert abs(np.mean(errors)) < 0.08


def test_data_that_tell_only_the_spread_are_not_discarded():
    priors = (unknowns(seed, 80, 2).T for seed in range(10))
    assert sum(bk.TunedForecast(noise=0.1).fit(a, b * np.exp(0.8 * a)).informative_ for a, b in priors) >= 9


@pytest.mark.parametrize("bias", [0.75, 1.25])
def test_calibration_repairs_errors_of_the_wrong_size(monkeypatch, bias):
    right, held = Scaled.errors, []

    def wrong(scaled, held_out, cases):
        return bias * right(scaled, held_out, np.arange(len(held_out)))[cases]

    monkeypatch.setattr(Scaled, "errors", wrong)
    for seed in range(6):
        a, b, e = unknowns(seed, 700, 3).T
        h = a + 0.5 * b
        samples = bk.TunedForecast(noise=0.1).fit(a[:200], h[:200]).sample((a + 0.1 * e)[200:], 100)
        held.append(coverage(samples, h[200:, None]).mean())
    assert np.mean(held) == pytest.approx(0.8, abs=0.04)
