"""A limit binds if it is declared, or if the members give real evidence of it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import belkit as bk
from belkit.stats.inputs import members
from belkit.stats.limits import Limits

each_method = pytest.mark.parametrize("make", [bk.DirectForecast, bk.EsmdaForecast, bk.TunedForecast])
RAMP = np.linspace(1, 2, 6)


def unknowns(seed, count=200):
    return np.random.default_rng(seed).normal(size=(count, 2))


def inferred(h):
    h = members(h, "h")
    return Limits.declared(h, None, None, None).with_evidence(h)


def binds(limits):
    return bool(np.isfinite([limits.lower, limits.upper]).any() or limits.runs)


@each_method
@pytest.mark.parametrize("sign", [1, -1])
def test_a_margin_that_keeps_its_sign_by_chance_may_lose_it(make, sign):
    z = unknowns(0)[:, :1]
    samples = make(noise=0.05).fit(z, sign * (0.05 + z - z.min())).sample(z.min(axis=0)[None] - 0.35)
    assert samples.mean() == pytest.approx(-0.3 * sign, abs=0.05)


def positive_by_chance(x):
    return x - x.min() + 0.05


ACCIDENTS = {
    "a positive margin": lambda z: positive_by_chance(z[:, 0]),
    "a margin that grows": lambda z: positive_by_chance(z[:, :1]) * RAMP,
    "columns in order": lambda z: np.c_[z[:, 0], z[:, 0] + positive_by_chance(z[:, 1] - z[:, 0])] + 100,
    "rounded values": lambda z: np.round(10 + z, 1),
    "coarsely rounded values": lambda z: np.round(30 + 3 * z[:, 0]),
}


@pytest.mark.parametrize("case", ACCIDENTS)
@pytest.mark.parametrize("count", [50, 200, 1000])
def test_accidents_of_the_sample_seldom_become_laws(case, count):
    assert sum(binds(inferred(ACCIDENTS[case](unknowns(seed, count)))) for seed in range(100)) <= 5


@pytest.mark.parametrize("spread", [100, 1000])
def test_two_large_counts_that_tie_are_no_cap_but_twelve_are(spread):
    for seed in range(10):
        counts = np.sort(np.round(spread * (10 + unknowns(seed, 60)[:, 0])))
        assert inferred(np.minimum(counts, counts[-2])).upper == np.inf
        assert inferred(np.minimum(counts, counts[-12])).upper == counts[-12]


LEAKS = {
    "skewed": lambda z: np.exp(z[:, :1]) * RAMP ** np.exp(0.2 * z[:, 1:]),
    "mildly skewed": lambda z: np.exp(0.6 * z[:, :1] + 0.1 * z[:, 1:] * RAMP) * RAMP,
    "mostly zero": lambda z: np.maximum(z[:, :1] - 1, 0) * RAMP,
    "mostly zero and rounded": lambda z: np.round(np.maximum(z[:, :1], 0) * RAMP, 1),
}


@pytest.mark.parametrize("case", LEAKS)
@pytest.mark.parametrize("count", [100, 200])
@pytest.mark.parametrize("sign", [1, -1])
def test_leakage_in_a_bare_array_never_changes_sign_or_turns_back(case, count, sign):
    for seed in range(20):
        anything = np.random.default_rng(seed).normal(size=(50, 6))
        samples = sign * inferred(sign * LEAKS[case](unknowns(seed, count))).impose(anything)
        assert samples.min() >= 0
        assert (np.diff(samples) >= 0).all()


def test_order_is_found_along_the_time_axis_wherever_it_lies():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=(60, 6, 2)).cumsum(axis=1) * [1, -1] + rng.normal(size=(60, 1, 2)) * 9
    limits = inferred(x)
    np.testing.assert_array_equal(limits.impose(x.reshape(60, -1).copy()), x.reshape(60, -1))
    samples = limits.impose(rng.normal(size=(10, 12))).reshape(10, 6, 2)
    assert (np.diff(samples, axis=1) * [1, -1] >= 0).all()


@each_method
@pytest.mark.slow
def test_declared_limits_bind_in_forecasts_and_in_their_checks(make):
    z = unknowns(0, 60)
    h = positive_by_chance(z[:, :1]) * RAMP
    model = make(noise=5, lower=0, upper=h.max(), monotonic="rising")
    for samples in (model.fit(z, h).sample([-9, 0]), bk.cross_validate(model, z, h).samples):
        assert 0 <= samples.min() < samples.max() <= h.max()
        assert (np.diff(samples) >= 0).all()
    assert bk.posterior_check(model, z, z[0]).plausible


@pytest.mark.parametrize("as_published", [False, True])
def test_limits_for_each_value_bind_within_their_own_quantity(as_published):
    z = unknowns(0)
    x = positive_by_chance(z[:, :1]) * RAMP
    columns = pd.MultiIndex.from_product([["a", "b", "stays", "free"], RAMP], names=["quantity", "time"])
    h = pd.DataFrame(np.hstack([9 * x, x, 50 - x, 1.01 * x]), columns=columns)
    lower = pd.Series(np.repeat([0, 0, np.nan, None], 6), columns)
    words = pd.Series(np.repeat(["rising", "rising", "falling", None], 6), columns)
    model = bk.DirectForecast(noise=0.3, lower=lower, monotonic=words, as_published=as_published)
    samples = model.fit(z[:, 0], h.sample(frac=1, axis=1, random_state=0)).sample([-3.5, 1])
    table = samples.to_pandas()[columns]
    assert table[["a", "b"]].to_numpy().min() == 0 > table["free"].to_numpy().min()
    assert (np.diff(table["a"]) >= 0).all() and (np.diff(table["stays"]) <= 0).all()
    np.testing.assert_allclose(table.loc[1].mean(), 0.92 * h[z[:, 0] > 0.5].mean(), rtol=0.15)


@given(st.integers(0, 1000))
def test_bounds_that_vary_along_a_series_hold_together_with_its_order(seed):
    rng = np.random.default_rng(seed)
    h = 5 + rng.random((30, 6)).cumsum(axis=1)
    lower, upper = h.min(axis=0) - 5 * rng.random(6), h.max(axis=0) + 5 * rng.random(6)
    h = members(h, "h")
    samples = Limits.declared(h, lower, upper, "rising").with_evidence(h).impose(rng.normal(7, 9, (99, 6)))
    assert ((lower <= samples) & (samples <= upper)).all()
    assert (np.diff(samples) >= 0).all()


def test_round_off_does_not_break_a_limit():
    z = unknowns(0)
    h = np.maximum(z[:, :1], 0) * RAMP - 1e-9 * RAMP
    assert bk.DirectForecast(noise=0.1, lower=0, monotonic="rising").fit(z, h).sample([-1, 0]).min() == 0


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"lower": 3}, r"Member \d+ of h breaks the limit `lower`"),
        ({"upper": [None] * 5 + [3]}, "`upper` with .* at value 5"),
        ({"monotonic": "falling"}, "breaks the limit `monotonic`"),
        ({"monotonic": "up"}, "'up', but must be"),
        ({"monotonic": True}, "True, but must be"),
        ({"lower": [0, 0]}, "one for each of h's 6"),
        ({"lower": "none"}, "must hold numbers"),
    ],
)
def test_a_limit_that_is_broken_or_senseless_is_named(setting, cause):
    z = unknowns(0)
    with pytest.raises(ValueError, match=cause):
        bk.DirectForecast(noise=0.1, **setting).fit(z, np.exp(z[:, :1]) * RAMP)


def test_unrelated_columns_are_not_ordered_even_if_their_difference_is_skewed():
    z = unknowns(0)
    assert not inferred(np.c_[100 + 0.2 * z[:, 0], 101 + 3 * np.exp(z[:, 1])]).runs


def test_a_curve_that_is_proven_to_rise_at_first_rises_throughout():
    z = unknowns(0)
    steps = np.hstack([np.exp(z[:, :1]) * RAMP, 1 + 0.01 * z[:, 1:] * RAMP[:3]])
    assert [run.tolist() for run in inferred(steps.cumsum(axis=1)).runs] == [list(range(9))]
