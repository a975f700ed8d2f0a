import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from belkit.markers import is_marker
from belkit.stats.inputs import failed_members, members, observations, paired
from belkit.stats.noise import Noise

TIMES = [1.0, 2.0, 3.0, 4.0]


@pytest.fixture
def table():
    values = np.random.default_rng(0).uniform(0.2, 0.6, (40, 4))
    return pd.DataFrame(values, [f"run{i}" for i in range(40)], TIMES)


def observe(d_obs, d, noise=0.01):
    d = members(d, "d")
    return observations(d_obs, d, Noise.of(noise, d))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("where", [np.s_[:], np.s_[2:]])
@pytest.mark.parametrize("fault", [np.nan, np.inf, -99, -999, -999.25, 9999, -1e6, -1e15, 1e30, -1.1e30])
def test_a_failed_member_is_named(table, fault, where, dtype):
    table.iloc[7, where] = fault
    with pytest.raises(ValueError, match=r"d has failed members: member run7 .* drop"):
        members(table.astype(dtype), "d")


def test_markers_do_not_hide_each_other(table):
    table.iloc[:12], table.iloc[12], table.iloc[13, 0] = -999, -1e15, np.nan
    assert list(failed_members(table)) == list(table.index[:14])


def test_a_marker_is_found_among_large_rates_and_among_zeros(table):
    for x in (table * 50_000, table * 0):
        x.iloc[3, 1] = -999
        assert list(failed_members(x)) == ["run3"]


@given(st.integers(0, 10**6), st.sampled_from([1e-6, 1, 1e3, 1e9]))
def test_real_tails_are_no_accident(seed, unit):
    rng = np.random.default_rng(seed)
    rare_leak = np.r_[np.zeros(49), 5.0]
    x = np.c_[rng.lognormal(0, 3, (50, 200)), rng.standard_cauchy((50, 50)), rare_leak] * unit
    assert not failed_members(x)


def test_values_that_only_look_like_markers_are_ordinary():
    depth = np.linspace(-999, -900, 30)
    assert not failed_members(np.c_[depth, np.resize([1, 10, 1000], 30), np.full(30, -999)])


def test_a_maps_outline_is_no_failure():
    maps = np.random.default_rng(0).random((20, 2, 3))
    maps[:, 0, 0] = np.nan
    ensemble = members(xr.DataArray(maps, dims=["member", "y", "x"]), "d")
    assert ensemble.shape == (2, 3)
    assert np.isfinite(ensemble.values).all()
    np.testing.assert_array_equal(ensemble.restore(ensemble.values), maps.reshape(20, 6))


def test_too_few_ragged_or_unequal_members_are_refused(table):
    with pytest.raises(ValueError, match=r"19 members.* at least 20"):
        members(table[:19], "d")
    with pytest.raises(ValueError, match="member 20 has 1"):
        members([[1, 2]] * 20 + [[1]], "d")
    with pytest.raises(ValueError, match=r"d has 40 members and h has 39.* run5"):
        paired(table, table.drop("run5"))
    with pytest.raises(ValueError, match="only d has run5; only h has other"):
        paired(table, table.rename({"run5": "other"}))


def test_members_are_matched_by_name_only_when_both_have_names(table):
    np.testing.assert_array_equal(paired(table, table[::-1])[1].values, table)
    np.testing.assert_array_equal(paired(table.to_numpy(), table[::-1])[1].values, table[::-1])


def test_observations_are_matched_by_label(table):
    observed, single = observe(table.iloc[0][::-1].rename(lambda t: t * (1 + 1e-15)), table)
    assert single
    np.testing.assert_array_equal(observed, table[:1])
    cube = xr.DataArray(table.to_numpy().reshape(40, 2, 2), dims=["member", "time", "site"])
    np.testing.assert_array_equal(observe(cube[0].T, cube)[0], table[:1])
    with pytest.raises(ValueError, match=r"different times.* only d has 1\.0; only d_obs has 5\.0"):
        observe(table.iloc[0].rename(lambda t: t + 1), table)
    with pytest.raises(ValueError, match=r"shape \(3,\).* shape \(4,\)"):
        observe([0.3] * 3, table)


def test_scalar_data_take_one_or_several_observations(table):
    assert observe(0.3, table[1.0])[1]
    assert observe([0.3, 0.4], table[1.0])[0].shape == (2, 1)


def test_the_impossible_is_refused_but_not_the_unlikely_or_a_gap(table):
    for wrong in (100 * table.iloc[0], [0.3, -999, 0.3, 0.3], [0.3, np.inf, 0.3, 0.3]):
        with pytest.raises(ValueError, match=r"far beyond.*percent"):
            observe(wrong, table)
    np.testing.assert_array_equal(observe([1.5, np.nan, 0, 0], table)[0], [[1.5, np.nan, 0, 0]])
    table[1.0] = 0.0
    assert observe([0.5, 0.3, 0.3, 0.3], table, noise=0)[0][0, 0] == 0.5


def test_a_heavy_tail_widens_the_limit_but_percent_is_still_no_fraction():
    skewed = np.random.default_rng(0).lognormal(0, 2, 200)
    assert observe(20 * skewed.max(), skewed)[1]
    with pytest.raises(ValueError, match="far beyond"):
        observe(12.0, skewed / skewed.max())


def test_noise_has_its_covariance_and_whitens_to_one(table):
    sd = np.array([1e-3, 1, 10, 1e5])
    correlation = 0.7 ** np.abs(np.subtract.outer(TIMES, TIMES))
    noise = Noise.of(correlation * np.outer(sd, sd), members(table, "d"))
    errors, mask = noise.draw(np.random.default_rng(0), 20_000), np.array([True, False, True, True])
    np.testing.assert_allclose(np.cov((errors / sd).T), correlation, atol=0.04)
    np.testing.assert_allclose(np.cov(noise.subset(mask).whiten(errors[:, mask]).T), np.eye(3), atol=0.04)


def test_noise_is_matched_by_label_and_may_be_zero(table):
    noise = Noise.of(pd.Series([3, 2, 1, 0], TIMES[::-1]), members(table, "d"))
    assert noise.sd.tolist() == [0, 1, 2, 3]
    assert np.isfinite(noise.whiten(table.to_numpy())).all()


@pytest.mark.parametrize("noise", [-1, np.nan, None, [1, 2], np.ones((4, 4)) - 0.5 * np.eye(4)])
def test_senseless_noise_is_refused(table, noise):
    with pytest.raises(ValueError, match="noise"):
        Noise.of(noise, members(table, "d"))


def curves(kind, seed=0, count=200):
    a, b = np.random.default_rng(seed).normal(size=(2, count, 1))
    t = np.linspace(0.1, 1, 10)
    pressure, leak = 200 + 5 * a + (30 + 5 * b) * t, np.exp(a) * t ** np.exp(0.2 * b)
    return {
        "pressure": pressure,
        "negative": -pressure,
        "saturation and pressure": np.hstack([(0.3 + 0.2 * b * t).clip(0, 0.8), 1e5 * pressure]),
        "leak": leak,
        "steady leak": (100 + 5 * a) * t,
        "plateau": np.exp(0.8 * a) * np.minimum(5 * t, 1),
        "what stays": 400 - 10 * np.exp(a) * np.minimum(5 * t, 1),
        "rare leak at its cap": np.minimum(900 * np.maximum(a - 2, 0) * t, 50),
        "capped pressure": np.minimum(pressure, 245),
        "front": np.clip(4 * (t * np.exp(0.5 * a) - 0.3), 0, 0.8),
        "dissolving plume": np.maximum(3 - np.exp(0.5 * a) * t, 0),
    }[kind]


@pytest.mark.parametrize("kind", ["pressure", "negative", "saturation and pressure"])
@pytest.mark.parametrize("constant", [0, 1.01325, -1, 14.7, 1234.5])
@pytest.mark.parametrize("start", [0, -4])
def test_runs_padded_with_any_constant_have_failed(kind, constant, start):
    x = curves(kind)
    x[[3, 50, 51], start:] = constant
    assert list(failed_members(x)) == [3, 50, 51]


def test_padding_is_found_in_every_quantity_beside_other_faults():
    x = np.hstack([curves("pressure"), curves("steady leak")])
    x[5], x[6], x[7, 2], x[8, 6:10], x[8, 16:] = 0, -1, np.nan, 0, 0
    table = pd.DataFrame(x, columns=pd.MultiIndex.from_product([["p", "leak"], range(10)]))
    failed = failed_members(table)
    assert list(failed) == [5, 6, 7, 8]
    assert "stays at 0 from value p, 6 on" in failed[8]


def test_a_leak_that_drops_to_nothing_or_below_has_failed():
    x = curves("steady leak")
    x[1, 5:], x[2], x[3] = 0, -1, 5000
    assert list(failed_members(x)) == [1, 2, 3]


@pytest.mark.parametrize("kind", ["leak", "steady leak", "plateau", "front"])
def test_no_leak_among_leaks_is_no_failure(kind):
    for seed in range(20):
        x = curves(kind, seed)
        x[:3] = 0
        assert not failed_members(x)
        assert not failed_members(x[:, -1])


@pytest.mark.parametrize(
    "kind", ["plateau", "what stays", "rare leak at its cap", "capped pressure", "front", "dissolving plume"]
)
@pytest.mark.parametrize("count", [30, 200])
def test_members_that_come_to_rest_have_not_failed(kind, count):
    assert not any(failed_members(curves(kind, seed, count)) for seed in range(200))


def test_a_gauge_that_the_plume_misses_is_no_failure_while_others_record():
    x = np.hstack([curves("pressure"), curves("pressure", 1) / 300])
    x[:3, 10:] = 0
    assert not failed_members(pd.DataFrame(x, columns=pd.MultiIndex.from_product([["p", "s"], range(10)])))


def test_a_table_may_vouch_for_its_members_but_not_for_nan():
    table = pd.DataFrame(curves("pressure"))
    table.iloc[3], table.iloc[4, 2], table.iloc[5, 2] = 0, -999, np.nan
    assert list(failed_members(table)) == [3, 4, 5]
    table.attrs["no_failed_runs"] = True
    assert list(failed_members(table)) == [5]


@pytest.mark.parametrize(
    ("names", "failed"),
    [
        (["WGIR:I-1", "WBHP:I-1"], []),
        (["rate", "injector_pressure"], []),
        (["rate", "gauge"], [3]),
        (["leak rate", "bhp"], [3]),
    ],
)
def test_a_well_that_shuts_in_is_not_padding_unless_all_else_stops_too(names, failed):
    x = np.stack([curves("pressure", 1) / 2, curves("pressure")], axis=1)
    x[3, :, 6:], x[4, 0, 2:] = 0, 0
    table = pd.DataFrame(x.reshape(200, -1), columns=pd.MultiIndex.from_product([names, range(10)]))
    assert list(failed_members(table)) == failed


@pytest.mark.parametrize("marker", [-99, -999, -999.25, 9999, -1e15, 1e19, 3.7e19, 1e30, -3.4e38, np.inf])
@pytest.mark.parametrize("where", [np.s_[:], np.s_[-1]])
def test_a_marker_is_found_in_a_single_run(marker, where):
    run, sound = curves("pressure")[:2]
    run[where] = marker
    assert is_marker(run, sound) and is_marker(run) and is_marker(run.astype("float32"), 0 * sound)


@given(st.integers(0, 10**6), st.sampled_from([1e-6, -1, 1, 1e3, 1e9]))
def test_a_single_run_from_a_heavy_tail_holds_no_marker(seed, unit):
    run, sound = unit * np.random.default_rng(seed).lognormal(0, 3, (2, 1)) * np.linspace(0, 1, 50)
    assert not (is_marker(run) or is_marker(run, sound) or is_marker(run, 0 * sound))


def test_round_values_of_a_single_run_may_be_real():
    assert not any(
        is_marker(*pair)
        for pair in [([1e6, 0], [0, 0]), ([99, 100], [0]), ([-999], [-1020]), ([np.nan], None)]
    )
