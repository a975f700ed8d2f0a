"""Updates among options that have no order, and the choice between the smoother and a learned forecast."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from belkit.stats.fields import SequentialUpdate
from belkit.stats.noise import Noise
from belkit.stats.smoothing import inflations, prefer_smoother, smoother_step

SD = 0.3
OFFSETS, SLOPES = np.array([0.0, 1.5, -6.0]), np.array([1.0, -2.0, 0.5])


def gauge(x, codes):
    return OFFSETS[codes[:, :1]] + SLOPES[codes[:, :1]] * x[:, :1]


def smoothed(x, codes, forward, d_obs, seed=0):
    rng, noise = np.random.default_rng(seed), Noise.of_blocks([np.full(len(d_obs), SD)])
    for inflation in inflations(4):
        x, codes = smoother_step(x, forward(x, codes), np.array(d_obs), noise, inflation, rng, codes)
    return x, codes


def sequential(x, codes, forward, d_obs, seed=0):
    fields = {f"x{k}": x[:, [k]] for k in range(x.shape[1])}
    posterior = SequentialUpdate(noise=SD, seed=seed).fit(forward(x, codes), fields, codes).sample(d_obs)
    return np.hstack([posterior[name] for name in fields]), posterior["scenarios"]


each_update = pytest.mark.parametrize("update", [smoothed, sequential])


@each_update
def test_the_chances_and_each_scenario_s_posterior_are_the_exact_ones(update):
    rng = np.random.default_rng(0)
    x, codes = update(rng.normal(size=(1500, 2)), np.arange(1500)[:, None] % 3, gauge, [1.0])
    variance = SLOPES**2 + SD**2
    chances = norm.pdf(1, OFFSETS, np.sqrt(variance))
    np.testing.assert_allclose(
        np.bincount(codes[:, 0], minlength=3) / 1500, chances / chances.sum(), atol=0.05
    )
    for k in (0, 1):
        own = x[codes[:, 0] == k]
        assert own[:, 0].mean() == pytest.approx(SLOPES[k] * (1 - OFFSETS[k]) / variance[k], abs=0.05)
        assert own[:, 1].mean() == pytest.approx(0, abs=0.2)
        np.testing.assert_allclose(own.std(axis=0), [SD / np.sqrt(variance[k]), 1], rtol=0.12)


@each_update
def test_the_order_in_which_options_are_listed_does_not_matter(update):
    x, codes = np.random.default_rng(0).normal(size=(90, 2)), np.arange(90)[:, None] % 3
    renamed = np.array([2, 0, 1])
    first = update(x, codes, gauge, [1.0])
    second = update(x, renamed[codes], lambda x, codes: gauge(x, renamed.argsort()[codes]), [1.0])
    np.testing.assert_array_equal(first[0], second[0])
    np.testing.assert_array_equal(renamed[first[1]], second[1])


@each_update
def test_an_option_with_two_members_can_win_and_keeps_the_spread_of_what_is_unseen(update):
    def forward(x, codes):
        return np.c_[x[:, 0], 5.0 * (codes[:, 0] == 37)]

    x, codes = update(
        np.random.default_rng(0).normal(size=(200, 30)), np.arange(200)[:, None] % 100, forward, [1, 5]
    )
    assert (codes == 37).mean() > 0.95
    # Two members give their option's effect only roughly, which a single update cannot mend.
    assert x[:, 0].mean() == pytest.approx(0.92, abs=0.15 if update is smoothed else 0.4)
    assert x[:, 1:].std(axis=0).mean() == pytest.approx(1, abs=0.15)


@each_update
def test_choices_that_the_data_do_not_see_stay_open(update):
    rng = np.random.default_rng(0)
    codes = np.column_stack([rng.permutation(200) % k for k in (4, 2)])
    x, codes = update(rng.normal(size=(200, 2)), codes, lambda x, _: x[:, :1], [1.0])
    np.testing.assert_allclose(np.bincount(codes[:, 0]) / 200, 0.25, atol=0.1)
    assert (x[:, 0].mean(), x[:, 0].std()) == pytest.approx((0.92, 0.29), abs=0.1)


@given(st.integers(0, 1000), st.integers(1, 60), st.integers(1, 40))
def test_a_step_gives_as_many_members_with_options_that_were_there(seed, options, values):
    rng = np.random.default_rng(seed)
    x, codes, noise = (
        rng.normal(size=(30, 3)),
        rng.integers(options, size=(30, 2)),
        Noise.of_blocks([[0.1] * values]),
    )
    d = np.c_[x, codes] @ rng.normal(size=(5, values))
    moved, after = smoother_step(x, d, d[0], noise, 2.0, rng, codes)
    assert moved.shape == x.shape and np.isfinite(moved).all()
    assert set(map(tuple, after)) <= set(map(tuple, codes))


def test_the_smoother_is_preferred_only_where_it_gets_nearer_than_the_prior_does():
    rng = np.random.default_rng(0)
    wide, one = 10 * rng.normal(size=(100, 300)), 10 * rng.normal(size=(100, 1)) * np.ones(300)
    d_obs = rng.normal(size=300)
    taken, why = prefer_smoother(wide, wide / 4, d_obs, 1)
    assert taken and "by 2.7 deviations" in why
    assert not prefer_smoother(wide, wide + 1, d_obs, 1)[0]
    assert not prefer_smoother(one, one / 4, d_obs, 1)[0]
    assert not prefer_smoother(0 * one, 0 * one, d_obs, 1)[0]
