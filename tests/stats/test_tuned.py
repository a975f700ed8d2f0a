import numpy as np
import pytest
from scipy.io import loadmat

import belkit as bk
from belkit.stats.scores import coverage, crps
from belkit.stats.tuned.kernels import Kernel
from belkit.stats.tuned.regressions import Training, _path


def forecast(d, h, noise, model=bk.TunedForecast):
    """A model fitted on 200 members, its samples for the others, and their truths."""
    observed = d[200:] + noise * np.random.default_rng(1).standard_normal(d[200:].shape)
    fitted = model(noise=noise).fit(d[:200], h[:200])
    return fitted, fitted.sample(observed, 100), h[200:]


def full_direct(noise):
    return bk.DirectForecast(variance=0.999, noise=noise)


@pytest.mark.parametrize("level", [0.1, -3.7, 1234.56])
def test_a_kernel_on_members_that_are_all_alike_does_not_magnify_round_off(level):
    """A fold may lack the few members that leak."""
    alike = np.full((39, 1), level)
    np.testing.assert_allclose(Kernel.at(alike, np.eye(1), 2.0)(alike), 1 + level**2 / 8)


@pytest.mark.slow
def test_it_usually_says_when_a_line_is_enough():
    priors = np.random.default_rng(0).normal(size=(5, 200, 20))
    choices = [bk.TunedForecast(noise=0.3).fit(d, d.sum(axis=1)).choice_ for d in priors]
    assert sum(choice.startswith("Mainly linear regression") for choice in choices) >= 3


def test_it_finds_a_curved_relation_among_irrelevant_values():
    rng = np.random.default_rng(0)
    d = rng.normal(size=(500, 10))
    h = np.sin(2 * d[:, :1]) + d[:, 1:2] ** 2 + 0.2 * rng.normal(size=(500, 1))
    model, samples, truth = forecast(d, h, 0.05)
    assert "learned directions" in model.choice_
    assert crps(samples, truth).mean() < 0.6 * crps(*forecast(d, h, 0.05, full_direct)[1:]).mean()
    assert 0.72 < coverage(samples, truth).mean() < 0.88


def test_useless_data_give_back_the_prior():
    rng = np.random.default_rng(0)
    d, h = rng.normal(size=(200, 10)), np.exp(rng.normal(size=(200, 4)))
    model = bk.TunedForecast(noise=0.1).fit(d, h)
    assert not model.informative_
    assert "prior" in model.choice_
    np.testing.assert_array_equal(np.sort(model.sample(d[0], 200), axis=0), np.sort(h, axis=0))


def test_leak_or_no_leak_gives_two_humps_with_the_right_odds():
    rng = np.random.default_rng(0)
    d, hidden, size = rng.normal(size=(3, 400, 1))
    h = np.where(d + 0.7 * hidden > 0, 10.0, 1.0) * np.exp(0.08 * size) * np.linspace(0.2, 1, 5)
    final = bk.TunedForecast(noise=0.1).fit(d, h).sample([[-1.5], [0.0], [1.5]])[..., -1]
    np.testing.assert_allclose((final > 5).mean(axis=1), [0.02, 0.5, 0.98], atol=0.15)
    assert ((final[1] > 3) & (final[1] < 7)).mean() < 0.05


def test_a_sign_that_the_data_cannot_tell_stays_open():
    h = np.random.default_rng(0).normal(size=(300, 1))
    samples = bk.TunedForecast(noise=0.05).fit(h**2, h).sample([1.0])
    assert 0.3 < (samples > 0).mean() < 0.7
    assert (np.abs(np.abs(samples) - 1) < 0.4).mean() > 0.75


@pytest.mark.slow
def test_the_band_is_right_both_where_it_is_narrow_and_where_it_is_wide():
    held = []
    for seed in range(4):
        d, e = np.random.default_rng(seed).normal(size=(2, 600, 1))
        _, samples, truth = forecast(d, d + 0.3 * np.exp(0.7 * d) * e, 0.05)
        inside = coverage(samples, truth)
        held.append([inside[d[200:] < -0.5].mean(), inside[d[200:] > 0.5].mean()])
    np.testing.assert_allclose(np.mean(held, axis=0), 0.8, atol=0.08)


def test_the_leave_one_out_shortcut_equals_refitting():
    rng = np.random.default_rng(0)
    psi, targets = np.linalg.qr(rng.normal(size=(20, 4)))[0], rng.normal(size=(20, 2))
    lesson = Training.of(psi, np.arange(20), rng)
    held_out = _path(psi, lesson.check, np.full((1, 4), 1.5), targets, lesson.first)[1][0]
    refitted = np.linalg.solve(psi[1:].T @ psi[1:] + 0.5 * np.eye(4), psi[1:].T @ targets[1:])
    np.testing.assert_allclose(held_out[:, 0], lesson.check[:, 0] @ refitted)


@pytest.mark.slow
def test_on_libya_it_is_calibrated_and_beats_direct_forecasting(reference_data):
    tables = loadmat(reference_data / "libya" / "PriorData.mat", simplify_cells=True)
    order = np.random.default_rng(0).permutation(484)
    d, h = tables["HistoricalStruct"]["data"].reshape(484, -1)[order], tables["ForecastStruct"]["data"][order]
    noise = 0.1 * np.sqrt(d.var(axis=0).mean())
    _, samples, truth = forecast(d, h, noise)
    assert coverage(samples, truth).mean() == pytest.approx(0.8, abs=0.05)
    assert crps(samples, truth).mean() < 0.8 * crps(*forecast(d, h, noise, full_direct)[1:]).mean()
