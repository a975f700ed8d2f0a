import tomllib

import numpy as np
import pandas as pd
import pytest
import scipy.io
from course_studies import read_study_tables

from belkit.io.ensembles import read_observed, read_table
from belkit.io.source import Source

SLOPES = np.random.default_rng(0).uniform(1, 2, 24).round(3)
NAMES = [f"run_{i}" for i in range(24)]
STUDY = {
    "data": {"path": "runs.csv", "end": 3},
    "forecasts": {"path": "runs.csv", "after": 3, "quantities": "leak"},
    "observations": "obs.csv",
}


def runs(members=range(24), times=(1, 2, 3, 10, 20)):
    rows = [(NAMES[i], t, SLOPES[i] * t, SLOPES[i] + 2 * t) for i in members for t in times]
    return pd.DataFrame(rows, columns=["member", "time [years]", "p [bar]", "leak [Mt]"])


@pytest.fixture
def load(tmp_path):
    runs().to_csv(tmp_path / "runs.csv", index=False)
    (tmp_path / "obs.csv").write_text("Year,Leak,P (bar)\n3,7.5,4.5\n1,3.5,1.5\n2,,3\n")

    def load(files=None, **changes):
        for name, content in (files or {}).items():
            (tmp_path / name).write_text(content if isinstance(content, str) else content.to_csv(index=False))
        return read_study_tables(STUDY | changes, tmp_path)

    return load


def test_observations_are_matched_by_label_and_their_gaps_counted(load):
    tables = load()
    assert list(tables.d) == [
        ("p [bar]", 1),
        ("p [bar]", 2),
        ("p [bar]", 3),
        ("leak [Mt]", 1),
        ("leak [Mt]", 3),
    ]
    assert list(tables.d_obs) == [1.5, 3, 4.5, 3.5, 7.5]
    assert list(tables.h) == [("leak [Mt]", 10), ("leak [Mt]", 20)]
    assert tables.notes == ("1 of 6 data values have no observation (a gap, or weight 0) and were skipped.",)
    assert np.isnan(tables.noise).all()
    assert (tables.time_label, tables.truth, tables.real) == ("Time [years]", None, True)


def test_members_are_matched_by_name_in_any_order_or_spelling(load):
    inputs = pd.DataFrame({"real": range(24), "slope": SLOPES, "rock": ["Sand", "sand ", "shale"] * 8})[::-1]
    files = {"h.csv": runs()[::-1].replace("run", "RUN", regex=True), "inputs.csv": inputs}
    tables = load(files, forecasts="h.csv", parameters="inputs.csv")
    assert list(tables.d.index) == list(tables.h.index) == list(tables.parameters.index) == NAMES
    np.testing.assert_allclose(tables.h["p [bar]", 10], 10 * SLOPES)
    np.testing.assert_allclose(tables.parameters["slope"], SLOPES)
    assert sorted(tables.parameters["rock"].value_counts()) == [8, 16]


def test_a_held_out_member_leaves_the_ensemble_and_is_the_truth(load):
    tables = load(observations={"member": "run_5"})
    assert not tables.real and len(tables.h) == 23 and "run_5" not in tables.d.index
    np.testing.assert_allclose(tables.truth, SLOPES[5] + np.array([20, 40]))
    np.testing.assert_allclose(tables.d_obs["p [bar]"], SLOPES[5] * np.array([1, 2, 3]))


@pytest.mark.parametrize(
    ("observations", "cause"),
    [
        ("time,p\n1.5,2\n2.5,3\n", "other times.*p at 1.5.*has 1, 2, 3"),
        ("date,p\n2020-01-01,2\n", "other times"),
        ("time [days],p\n1,2\n", "in days, but the ensemble's are in years"),
        ("time,p [Pa]\n1,2\n", "another unit"),
        ("time,leek\n1,2\n", "Did you mean 'leak"),
        ("time,p\n1,NA\n", "every value is a gap"),
        ("1.5\n3\n", "2 values, but each member has 6"),
    ],
)
def test_observations_that_do_not_fit_the_data_are_refused(load, observations, cause):
    with pytest.raises(ValueError, match=f"In obs.csv, .*{cause}"):
        load({"obs.csv": observations})


def test_observations_between_the_members_times_are_interpolated_to_only_on_request(load):
    tables = load({"obs.csv": "time,p\n1.5,2\n2.5,3\n"}, interpolate=True)
    np.testing.assert_allclose(tables.d, np.outer(SLOPES, [1.5, 2.5]))
    with pytest.raises(ValueError, match="other times"):
        load({"obs.csv": "time,p\n0.5,2\n2.5,3\n"}, interpolate=True)


def test_times_are_converted_to_the_studys_unit(load):
    tables = load({"obs.csv": "t [s],p\n3.1536e7,2\n"}, time_unit="years", days_per_year=365)
    assert list(tables.d) == [("p [bar]", 1)]


def test_files_with_their_own_steps_are_interpolated_and_one_that_stops_early_fails(load):
    files = {f"r{i}.csv": runs([i], [0, 0.3 + i / 10, 8 if i == 7 else 20]).iloc[:, 1:] for i in range(24)}
    sources = {
        "data": {"path": "r[0-9]*.csv", "end": 3},
        "forecasts": {"path": "r[0-9]*.csv", "times": [10, 20]},
    }
    with pytest.raises(ValueError, match=r"member 7 is NaN.*forecasts.*drop_failed"):
        load(files, **sources)
    tables = load(**sources, drop_failed=True)
    np.testing.assert_allclose(tables.d["p [bar]"], np.outer(np.delete(SLOPES, 7), [1, 2, 3]))
    np.testing.assert_allclose(tables.h["p [bar]"], np.outer(np.delete(SLOPES, 7), [10, 20]))
    assert "interpolated" in tables.notes[0]


@pytest.mark.parametrize("marker", [np.nan, -999, -1e15, "#N/A", "failed"])
def test_a_failed_member_is_named_or_dropped(load, marker):
    table = runs().astype(object)
    table.loc[5 * 4 + 4, "leak [Mt]"] = marker
    with pytest.raises(ValueError, match=r"member run_4 .* in the forecasts.*drop_failed = true"):
        load({"runs.csv": table})
    tables = load(drop_failed=True)
    assert list(tables.d.index) == NAMES[:4] + NAMES[5:]
    assert "run_4" in " ".join(tables.notes)


def test_unequal_or_small_ensembles_are_refused_with_their_sizes(load):
    with pytest.raises(ValueError, match=r"24 in the data, 22 in the forecasts.*run_22"):
        load({"h.csv": runs(range(22))}, forecasts="h.csv")
    with pytest.raises(ValueError, match="19 members"):
        load({"runs.csv": runs(range(19))})


@pytest.mark.parametrize(
    ("changes", "files", "expected"),
    [
        ({"noise": 0}, {}, [0] * 5),
        ({"noise": {"leak": 2}}, {}, [np.nan] * 3 + [2, 2]),
        ({"noise": [1, 2, 3, 4, 5, 6]}, {}, [1, 2, 3, 4, 6]),
        ({"noise": "n.csv"}, {"n.csv": "time,leak,p\n3,6,3\n2,5,2\n1,4,1\n"}, [1, 2, 3, 4, 6]),
        ({}, {"obs.csv": "time,p,p_std\n2,3,0.2\n1,1.5,0.1\n"}, [0.1, 0.2]),
        ({}, {"obs.csv": "quantity,time,value,std\nleak,1,3.5,0.7\np,1,1.5,0.1\n"}, [0.1, 0.7]),
        ({}, {"obs.csv": "obsnme,obsval,weight\np_1,1.5,4\np_2,3,0\nunused,1,0\nleak_3,7,2\n"}, [0.25, 0.5]),
    ],
)
def test_noise_lands_on_the_values_it_is_given_for(load, changes, files, expected):
    np.testing.assert_array_equal(load(files, **changes).noise, expected)


def test_a_covariance_is_matched_by_the_labels_of_its_rows_and_columns(load):
    files = {
        "obs.csv": "time,p\n1,1.5\n2,3\n",
        "c.csv": ",p_2,p_3,p_1\np_1,0.5,0,1\np_2,4,0,0.5\np_3,0,9,0\n",
    }
    tables = load(files, covariance="c.csv")
    assert tables.noise.tolist() == [[1, 0.5], [0.5, 4]]


def test_bare_arrays_are_matched_by_order_and_the_report_says_so(load, tmp_path):
    d = np.outer(SLOPES, [1, 2, 3])
    np.savez(tmp_path / "a.npz", d=d, h=SLOPES, seen=[1.5, np.nan, 4.5], c=np.diag([1.0, 2, 3]))
    variables = {"data": "d", "forecasts": "h", "observations": "seen", "covariance": "c"}
    tables = load(**{name: {"path": "a.npz", "variable": each} for name, each in variables.items()})
    np.testing.assert_array_equal(tables.d, d[:, [0, 2]])
    assert (tables.h.shape, np.diag(tables.noise).tolist()) == ((24, 1), [1, 3])
    assert sum("by order" in note for note in tables.notes) == 2


def test_values_with_no_time_stand_beside_those_with_one(load):
    forecasts = pd.DataFrame({"member": NAMES, "peak [bar]": SLOPES, "leak_100": 2 * SLOPES})
    files = {"h.csv": forecasts, "truth.csv": "name,value\npeak,1.5\n"}
    tables = load(files, forecasts="h.csv", truth="truth.csv")
    np.testing.assert_array_equal(tables.h.columns.get_level_values("time"), [np.nan, 100])
    np.testing.assert_array_equal(tables.truth, [1.5, np.nan])


def test_libya_needs_four_lines(reference_data):
    study = """
        data = { path = "PriorData.mat", variable = "HistoricalStruct" }
        forecasts = { path = "PriorData.mat", variable = "ForecastStruct" }
        observations = { member = 11 }
        time_unit = "days"
    """
    tables = read_study_tables(tomllib.loads(study), reference_data / "libya")
    raw = scipy.io.loadmat(reference_data / "libya" / "PriorData.mat", simplify_cells=True)
    history = raw["HistoricalStruct"]["data"]
    np.testing.assert_array_equal(tables.d["P3 OIL(stb/day)"], np.delete(history, 11, axis=0)[:, :, 2])
    np.testing.assert_array_equal(tables.d_obs, history[11].T.ravel())
    np.testing.assert_array_equal(tables.truth, raw["ForecastStruct"]["data"][11])


def test_pest_uses_the_weighted_observations_with_one_over_weight_as_noise(reference_data):
    folder, ensemble, table = (
        reference_data / "freyberg",
        "freyberg6.0.obs.csv",
        "freyberg6_run_ies.obs_data.csv",
    )
    forecasts = {"path": ensemble, "quantities": "*water"}
    tables = read_study_tables({"data": ensemble, "forecasts": forecasts, "observations": table}, folder)
    used = pd.read_csv(folder / table, index_col=0).query("weight > 0")
    assert [f"{name}_{time:%Y%m%d}" for name, time in tables.d] == list(used.index)
    np.testing.assert_allclose(tables.d, pd.read_csv(folder / ensemble)[used.index])
    np.testing.assert_allclose([tables.d_obs, tables.noise], [used.obsval, 1 / used.weight])
    assert (tables.h.shape, tables.time_label) == ((50, 50), "Date")


def test_an_empty_file_is_a_failed_member(load):
    files = {f"r_{i}.csv": runs([i] if i != 3 else []).iloc[:, 1:] for i in range(24)}
    with pytest.raises(ValueError, match="member 3 is NaN"):
        load(files, data="r_*.csv", forecasts="r_*.csv")
    assert 3 not in load(data="r_*.csv", forecasts="r_*.csv", drop_failed=True).d.index


def test_a_pattern_may_not_take_the_observations_for_a_member(load):
    with pytest.raises(ValueError, match="take the observations for a member"):
        load(data="*.csv")


def test_parameters_come_from_long_tables_arrays_and_erts_files(load, tmp_path):
    wide = pd.DataFrame({"k_1": SLOPES, "k_2": -SLOPES})
    np.savez(tmp_path / "p.npz", **wide)
    np.save(tmp_path / "p.npy", wide)
    files = {f"p{i}.txt": f"k_1 {slope}\nk_2 {-slope}\n" for i, slope in enumerate(SLOPES)}
    files["long.csv"] = wide.assign(member=NAMES).melt("member")
    for source in "long.csv", "p*.txt", "p.npz", {"path": "p.npy", "names": list(wide)}:
        assert load(files, parameters=source).parameters.to_dict("list") == wide.to_dict("list")


def test_an_odd_label_is_named_and_never_interpolated_over(load):
    long = runs().melt(["member", "time [years]"], var_name="quantity")
    odd = long.copy()
    odd.loc[6, "quantity"] = "<b>p</b>"
    with pytest.raises(ValueError, match="member run_1 has <b>p</b> at 2"):
        load({"runs.csv": odd})
    with pytest.raises(ValueError, match="member run_1 is NaN"):
        load({"runs.csv": long.drop(index=6)})


def test_a_name_that_is_asked_for_is_not_split(load):
    wide = pd.DataFrame({"member": NAMES, "h02_08": SLOPES, "h02_09": 2 * SLOPES, "h03_01": 3 * SLOPES})
    tables = load(
        {"runs.csv": wide, "obs.csv": "name,value\nh02_08,1.5\nh02_09,3\n"},
        data={"path": "runs.csv", "quantities": ["h02_08"]},
        forecasts={"path": "runs.csv", "quantities": ["h03"]},
    )
    assert (tables.d.columns[0][0], list(tables.d_obs), list(tables.h)) == ("h02_08", [1.5], [("h03", 1)])
    np.testing.assert_array_equal(tables.d.iloc[:, 0], SLOPES)


def test_observations_for_a_simulated_study_keep_known_names_and_come_in_years(tmp_path):
    (tmp_path / "a.csv").write_text("gauge_1,gauge_day_730.485,gauge_1_std\n3,4,0.5\n")
    frame, _ = read_observed(Source(path="a.csv"), tmp_path, ["gauge [MPa]", "gauge_1 [MPa]"])
    assert list(frame.quantity) == ["gauge_1", "gauge"]
    np.testing.assert_allclose(frame[["time", "value", "noise"]], [[np.nan, 3, 0.5], [2, 4, np.nan]])


def test_a_stated_noise_beats_the_files_column(load):
    files = {"obs.csv": "time,p,leak,std\n1,1.5,3.5,0.1\n"}
    assert list(load(files, noise=2).noise) == [2, 2]
    assert list(load(noise={"leak": 2}).noise) == [0.1, 2]
    with pytest.raises(ValueError, match="in percent"):
        load({"n.csv": "time,p,leak\n1,5%,5%\n"}, noise="n.csv")


@pytest.mark.parametrize("padding", [0, 1.01325])
def test_a_run_padded_with_a_constant_has_failed_but_no_leak_among_leaks_has_not(load, padding):
    table = runs()
    table["leak [Mt]"] = table["p [bar]"] - table["time [years]"]
    table["p [bar]"] += 200
    table.loc[table.member == "run_2", "leak [Mt]"] = 0
    table.loc[(table.member == "run_4") & (table["time [years]"] > 1), "p [bar]"] = padding
    files = {"runs.csv": table, "obs.csv": "time,p\n1,201\n2,203\n3,204\n"}
    assert set(NAMES) - set(load(files, drop_failed=True).d.index) == {"run_4"}


def test_times_in_a_header_are_interpolated_on_request_too(load):
    wide = pd.DataFrame({"member": NAMES, "p_1": SLOPES, "p_3": 3 * SLOPES})
    tables = load({"d.csv": wide, "obs.csv": "time,p\n2,3\n"}, data="d.csv", interpolate=True)
    np.testing.assert_allclose(tables.d["p", 2], 2 * SLOPES)


@pytest.mark.parametrize(
    ("text", "kept", "left_out"),
    [
        ("member,case,sample,p\n0,1.5,3,1\n1,2.5,4,2\n", ["case", "sample", "p"], ""),
        ("p,sample\n0.3,1.5\n0.2,2.5\n", ["p", "sample"], ""),
        ("member,date,days,p,remark\n0,2020-01-01,1,1,ok\n0,2020-01-02,2,2,ok\n", ["p"], "days, remark"),
        ("member,quantity,value,depth\n0,p,1,900\n1,p,2,900\n", ["p"], "depth"),
        ("member,p,rate\n0,1,\n1,2,n/a\n", ["p"], "rate"),
    ],
)
def test_every_column_is_read_or_named_in_a_note(tmp_path, text, kept, left_out):
    (tmp_path / "t.csv").write_text(text)
    table = read_table(tmp_path / "t.csv")
    assert list(table.values.columns.unique("quantity")) == kept
    assert [note.split(": ")[1] for note in table.notes] == ([f"{left_out}."] if left_out else [])


def test_a_scenario_beside_an_id_is_a_parameter(load):
    inputs = pd.DataFrame({"id": range(24), "scenario": ["open", "none"] * 12, "k": SLOPES})
    parameters = load({"p.csv": inputs}, parameters="p.csv").parameters
    assert parameters.to_dict("list") == inputs[["scenario", "k"]].to_dict("list")


def test_a_value_with_no_time_needs_no_noise_beside_those_that_have_both(tmp_path):
    (tmp_path / "a.csv").write_text("quantity,time,value,std\np,1,2,0.5\npeak,,3,\n")
    frame, _ = read_observed(Source(path="a.csv"), tmp_path, ["p", "peak"])
    np.testing.assert_array_equal(frame[["time", "value", "noise"]], [[1, 2, 0.5], [np.nan, 3, np.nan]])


def test_times_written_with_four_digits_match_and_bound_the_exact_ones(load):
    table = runs(times=(31 / 3, 34 / 3, 37 / 3, 20)).round({"time [years]": 2})
    files = {"runs.csv": table, "obs.csv": f"time,p\n{34 / 3},15\n"}
    tables = load(files, data="runs.csv", forecasts={"path": "runs.csv", "start": 37 / 3, "quantities": "p"})
    assert (list(tables.d), list(tables.h)) == ([("p [bar]", 11.33)], [("p [bar]", 12.33), ("p [bar]", 20)])
    with pytest.raises(ValueError, match="other times"):
        load({"obs.csv": "time,p\n11.35,15\n"}, data="runs.csv")


def test_a_total_under_names_and_values_counts_only_if_the_ensemble_has_one(load, tmp_path):
    tables = load({"obs.csv": "name,value\np_1,1.5\np_2,3\nTotal,4.5\n"})
    assert list(tables.d_obs) == [1.5, 3] and any("not used" in note for note in tables.notes)
    wide = pd.DataFrame({"member": NAMES, "p_1": SLOPES, "p_2": 2 * SLOPES, "total": 3 * SLOPES})
    assert list(load({"d.csv": wide}, data="d.csv").d_obs) == [1.5, 3, 4.5]
    frame, notes = read_observed(Source(path="obs.csv"), tmp_path, ["p"])
    assert list(frame.quantity) == ["p", "p"] and "Total" in notes[0]
    assert len(read_observed(Source(path="obs.csv"), tmp_path, ["p", "total [Mt]"])[0]) == 3


@pytest.mark.parametrize(
    ("text", "quantity"),
    [
        ("year,gauge [MPa]\n1,3\n2,4\n", "gauge [MPa]"),
        ("year,gauge,std\n1,3,0.1\n2,4,0.1\n", "gauge"),
        ("year,gauge,p\n1,7,3\n2,7,4\n", "7 p"),
    ],
)
def test_a_column_called_gauge_may_hold_readings_or_the_gauges_number(tmp_path, text, quantity):
    (tmp_path / "seen.csv").write_text(text)
    rows, _ = read_observed(Source(path="seen.csv"), tmp_path, ["gauge [MPa]"])
    assert rows["value"].tolist() == [3, 4] and set(rows["quantity"]) == {quantity}
