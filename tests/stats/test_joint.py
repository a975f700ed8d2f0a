"""One forecast of many things at once: equal and ordered columns, groups, and distinct samples."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import belkit as bk
from belkit.stats.inputs import members
from belkit.stats.limits import Limits
from belkit.stats.tuned.draws import distinct

each_method = pytest.mark.parametrize("make", [bk.DirectForecast, bk.EsmdaForecast, bk.TunedForecast])
RAMP = np.linspace(1, 2, 6)


def unknowns(count, members=80, seed=0):
    return np.random.default_rng(seed).normal(size=(count, members, 1))


@each_method
def test_what_is_equal_in_all_members_stays_equal_beside_a_wide_map(make):
    a, b, c = unknowns(3)
    peak = np.exp(0.3 * a + 0.2 * b) * np.minimum(RAMP, 1.4)
    h = np.hstack([peak, np.maximum(b + c, 0) * RAMP, unknowns(150, seed=1)[..., 0].T, peak[:, -1:]])
    samples = make(noise=0.3).fit(a * RAMP, h).sample(0.5 * RAMP, 300)
    assert (samples[:, [3, 4, 5, -1]] == samples[:, [2]]).all()
    assert (np.diff(samples[:, :3]) > 0).all()
    assert np.median(samples[:, -1]) == pytest.approx(1.4 * np.exp(0.15), rel=0.1)


@each_method
def test_a_declared_pair_is_never_reversed(make):
    a, b, c = unknowns(3)
    short = a + b
    h = pd.DataFrame(
        np.hstack([short + 0.3 * np.maximum(a + c, 0), c, short]), columns=["long", "c", "short"]
    )
    free, bound = (
        make(noise=0.3, ordered=pairs).fit(a, h).sample([-1.0], 500) for pairs in (None, [("short", "long")])
    )
    assert (free["long"] < free["short"]).any() and (bound["long"] >= bound["short"]).all()
    np.testing.assert_allclose(bound.mean(axis=0), free.mean(axis=0), atol=0.1)


@given(st.integers(0, 1000))
def test_pairs_series_bounds_and_copies_hold_together(seed):
    rng = np.random.default_rng(seed)
    series = rng.random((30, 4)).cumsum(axis=1)
    h = members(np.c_[series, series[:, -1:] + rng.random((30, 2)).cumsum(axis=1), series[:, 1]], "h")
    upper, rising = [None] * 5 + [6, None], ["rising"] * 4 + [None] * 3
    limits = Limits.declared(h, 0, upper, rising, [(4, 5), (3, 4), (6, 4)]).with_evidence(h)
    samples = limits.impose(rng.normal(2, 5, (50, 7)))
    assert (np.diff(samples[:, :6]) >= 0).all() and (samples[:, 6] == samples[:, 1]).all()
    assert 0 <= samples.min() <= samples.max() <= 6


def test_order_in_time_stops_where_a_group_does():
    a, b = unknowns(2)
    h = np.hstack([np.exp(a) * RAMP, np.exp(b) * RAMP])
    model = bk.DirectForecast(noise=0.1, monotonic="rising", groups=np.repeat(["a", "b"], 6))
    samples = model.fit(np.hstack([a, b]), h).sample([1.0, -1.0])
    assert (samples[:, 5] > samples[:, 6]).all() and (np.diff(samples[:, 6:]) >= 0).all()


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"ordered": [(1, 0)]}, "breaks the limit `ordered`"),
        ({"ordered": [(0, 9)]}, "ordered must list pairs"),
        ({"ordered": [0, 1]}, "ordered must list pairs"),
        ({"groups": ["a"]}, "a name for each of h's 6"),
    ],
)
def test_senseless_pairs_and_groups_are_named(setting, cause):
    (a,) = unknowns(1)
    with pytest.raises(ValueError, match=cause):
        bk.DirectForecast(noise=0.1, **setting).fit(a, np.exp(a) * RAMP)


@pytest.mark.slow
def test_a_group_is_forecast_as_if_it_were_alone():
    a, b = unknowns(2)
    h, others = np.exp(a + 0.3 * b) * RAMP ** np.exp(0.2 * b), unknowns(300, seed=1)[..., 0].T
    alone = bk.TunedForecast(noise=0.1).fit(a, h).sample([0.5], 300)
    model = bk.TunedForecast(noise=0.1, groups=["map"] * 300 + ["leak"] * 6).fit(a, np.hstack([others, h]))
    np.testing.assert_allclose(np.sort(model.sample([0.5], 300)[:, 300:], axis=0), np.sort(alone, axis=0))
    assert model.informative_ and model.choice_ == model.choices_["leak"] != model.choices_["map"]


@pytest.mark.slow
def test_groups_keep_the_correlations_of_the_exact_posterior():
    a, b, c, e = unknowns(4, 400)
    h = np.hstack([a + b, a - b + c, c + e, b, 2 * a + e])
    mixing = np.array([[1, 1, 0, 0], [1, -1, 1, 0], [0, 0, 1, 1], [0, 1, 0, 0], [2, 0, 0, 1]]) * [
        0.1,
        1,
        1,
        1,
    ]
    covariance = mixing @ mixing.T
    exact = covariance / np.sqrt(np.outer(*[covariance.diagonal()] * 2))
    samples = bk.TunedForecast(noise=0.1, groups=list("xyyzw")).fit(a, h).sample([0.5])
    np.testing.assert_allclose(np.corrcoef(samples.T), exact, atol=0.15)


@pytest.mark.parametrize("informed", [True, False])
def test_samples_are_distinct_but_for_their_point_mass(informed):
    a, b, c = unknowns(3, 200)
    h = np.hstack([np.maximum(informed * a + b + 0.5, 0), informed * a + c])
    samples = bk.TunedForecast(noise=0.1, lower=[0, None]).fit(a, h).sample([0.0], 10_000)
    leaks = samples[samples[:, 0] > 0, 0]
    assert len(np.unique(samples[:, 1])) == 10_000 and len(np.unique(leaks)) == len(leaks)
    assert len(leaks) / 10_000 == pytest.approx(0.69, abs=0.08)


@given(st.integers(0, 1000))
def test_moving_samples_apart_keeps_humps_spread_and_correlation(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, 100))
    own = np.arange(2000) % 100
    before = np.c_[a, a + 0.5 * b, 20 * (np.arange(100) < 10) + b][own[rng.permutation(2000)]]
    after = distinct(before, np.unique(before[:, 0], return_inverse=True)[1], np.empty(0), rng)
    assert len(np.unique(after, axis=0)) == 2000
    assert np.mean(after[:, 2] > 12) == np.mean(after[:, 2] > 8) == 0.1
    np.testing.assert_allclose(after.std(axis=0), before.std(axis=0), rtol=0.03)
    np.testing.assert_allclose(np.corrcoef(after.T), np.corrcoef(before.T), atol=0.15)
