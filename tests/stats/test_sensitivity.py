import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance

from belkit.stats.dgsa.areas import Ranked
from belkit.stats.sensitivity import cluster, dgsa, interactions, sensitivity_over_time


@pytest.fixture
def x():
    values = np.random.default_rng(0).normal(size=(200, 4))
    return pd.DataFrame(values, [f"run{i}" for i in range(200)], list("dcba"))


@given(st.integers(0, 10**6), st.integers(0, 3))
def test_the_area_is_the_wasserstein_distance(seed, decimals):
    rng = np.random.default_rng(seed)
    values, inside = rng.lognormal(size=30).round(decimals), rng.permutation(30) < 11
    codes = rng.integers(4, size=30)
    areas = Ranked.of(np.c_[values, codes], np.array([False, True])).areas(inside)
    frequencies = np.bincount(codes[inside], minlength=4) / 11 - np.bincount(codes, minlength=4) / 30
    expected = [wasserstein_distance(values[inside], values) / np.ptp(values), abs(frequencies).sum() / 2]
    np.testing.assert_allclose(areas, expected, atol=1e-6)


def test_sensitivity_is_the_papers_measure_by_brute_force(x):
    rng, labels, values = np.random.default_rng(1), cluster(x.d + x.c), x.d.to_numpy()
    expected = []
    for inside in labels == np.arange(3)[:, None]:
        chance = [wasserstein_distance(values[rng.permutation(inside)], values) for _ in range(1000)]
        expected.append(wasserstein_distance(values[inside], values) / np.quantile(chance, 0.95))
    assert dgsa(x, clusters=labels).sensitivity["d"] == pytest.approx(np.mean(expected), rel=0.05)


def test_three_real_parameters_are_found_among_531_of_noise():
    tables = []
    for seed in range(10):
        values = np.random.default_rng(seed).normal(size=(200, 534))
        tables.append(dgsa(values, values[:, :3].sum(axis=1), seed))
    assert all(table.sensitive[:3].all() for table in tables)
    noise = pd.concat(table[3:] for table in tables)
    assert noise.sensitive.sum() / 10 <= 0.5
    assert (noise.p_value < 0.05).mean() == pytest.approx(0.05, abs=0.015)


def test_ishigamis_inputs_are_ranked_and_its_interaction_is_found():
    u = pd.DataFrame(np.random.default_rng(0).uniform(-np.pi, np.pi, (2000, 4)), columns=[1, 2, 3, "dummy"])
    y = np.sin(u[1]) * (1 + 0.1 * u[3] ** 4) + 7 * np.sin(u[2]) ** 2
    main = dgsa(u, y, resamples=500).sensitivity
    assert main[1] > main[2] > max(main[3], main["dummy"])
    pairs = interactions(u, y, resamples=500)
    assert pairs.sensitive[1, 3]
    assert not pairs.sensitive["dummy"].any()


def test_a_pure_interaction_has_no_main_effect(x):
    assert not dgsa(x, x.a * x.b > 0).sensitive.any()
    pairs = interactions(x, x.a * x.b > 0)
    assert set(pairs.index[pairs.sensitive]) == {("a", "b"), ("b", "a")}


def test_the_interval_holds_the_populations_value():
    held = []
    for seed in range(100):
        values = np.random.default_rng(seed).random(200)
        labels = np.random.default_rng(seed + 1000).random(200) < values
        row = dgsa(values, clusters=labels, resamples=300).iloc[0]
        # The classes have CDFs x^2 and 2x - x^2, each 1/6 in area from the uniform's.
        area = np.mean([wasserstein_distance(values[labels == k], values) for k in (0, 1)])
        held.append(row.lower <= row.sensitivity / area / 6 <= row.upper)
    assert np.mean(held) >= 0.93


def test_categories_discrete_and_constant_parameters(x):
    facies = np.resize(["sand", "shale", "silt"], 200)
    table = x.assign(facies=facies, fault=x.a > 0, wells=np.resize([1, 2, 3, 4], 200), g=9.81)
    result = dgsa(table, 3.0 * (facies == "shale") + 3 * table.fault + 0.1 * x.d.to_numpy()[::-1])
    assert list(result.index) == list(table.columns)
    assert set(result.index[result.sensitive]) == {"a", "facies", "fault"}
    assert list(result.index[result.constant]) == ["g"]
    assert result.loc["g", ["sensitivity", "p_value"]].tolist() == [0, 1]
    assert np.isfinite(interactions(table, x.a, resamples=200).p_value).all()


def test_distances_maps_classes_and_shuffled_rows_give_one_answer(x):
    responses = x[["a", "b"]].set_axis(pd.Index([1, 2], name="time"), axis=1)
    maps = xr.DataArray(responses.to_numpy()[:, None], dims=["member", "y", "x"])
    expected, labels = dgsa(x, responses), pd.Series(cluster(responses), x.index)
    for same in (cdist(responses, responses), maps, responses[::-1]):
        pd.testing.assert_frame_equal(dgsa(x, same), expected, rtol=0.06, atol=0.03)
    pd.testing.assert_frame_equal(dgsa(x, clusters=labels[::-1]), expected)
    assert not dgsa(x, responses, seed=1).equals(expected)


def test_sensitivity_follows_the_driver_over_time(x):
    result = sensitivity_over_time(x, pd.DataFrame({0: 0 * x.a, 40: x.a, 3000: x.b}))
    assert not result.loc[0].any()
    assert result.idxmax(axis=1)[[40, 3000]].tolist() == ["a", "b"]


def test_k_medoids_finds_the_exhaustive_optimum_of_separate_groups():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(24, 2)) + 5 * rng.integers(3, size=(24, 1))
    distances = cdist(points, points)
    best = min(combinations(range(24), 3), key=lambda medoids: distances[list(medoids)].min(axis=0).sum())
    assert len(set(zip(cluster(points), distances[list(best)].argmin(axis=0), strict=True))) == 3


def test_a_lone_leak_is_a_class_and_memory_stays_far_below_a_distance_matrix():
    leak = np.arange(10_000) == 1234
    tracemalloc.start()
    labels = cluster(leak)
    dgsa(np.arange(10_000), clusters=labels, resamples=100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(labels, leak)
    assert peak < 10_000**2


def test_bad_input_names_the_member(x):
    with pytest.raises(ValueError, match=r"200 members and responses has 199.* run9"):
        dgsa(x, x.a.drop("run9"))
    with pytest.raises(ValueError, match="member run9 is NaN at value facies"):
        dgsa(x.assign(facies=pd.Series("sand", x.index.drop("run9"))), x.a)
    with pytest.raises(ValueError, match="responses has failed members: member run9"):
        dgsa(x, x.a.mask(x.index == "run9", -999))
    with pytest.raises(ValueError, match="make it the index"):
        dgsa(x.reset_index(), x.a.to_numpy())


@pytest.mark.parametrize("gauges", [1, 30])
@pytest.mark.parametrize("named", [False, True])
def test_pressures_in_any_unit_and_number_do_not_hide_the_driver_of_a_leak(x, gauges, named):
    pressure, leak = 20 + np.outer(x.a, np.linspace(1, 2, gauges)), np.maximum(x.b - 1, 0)
    labels = pd.MultiIndex.from_arrays(
        [["p"] * gauges + ["leak"], range(gauges + 1)], names=["quantity", "time"]
    )
    tables = [np.c_[unit * pressure, leak] for unit in (1, 1e6)]
    megapascal, pascal = (dgsa(x, pd.DataFrame(t, x.index, labels) if named else t) for t in tables)
    assert set(pascal.index[pascal.sensitive]) == {"a", "b"}
    pd.testing.assert_frame_equal(pascal, megapascal)


@pytest.mark.filterwarnings("error")
def test_responses_that_never_vary_are_sensitive_to_nothing(x):
    table, constant = x.assign(facies=np.resize(["sand", "shale"], 200), rock="one"), np.full((200, 3), 0.1)
    for result in (dgsa(table, constant), interactions(table, constant, resamples=100)):
        assert not result.sensitive.any()
        assert (result.sensitivity == 0).all()
    assert not sensitivity_over_time(table, constant).to_numpy().any()
    assert dgsa(table, np.c_[constant, x.a]).sensitive.tolist() == [name == "a" for name in table]
