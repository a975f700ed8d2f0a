"""Tables as ERT, PEST++, pyEMU, SPE11 and Eclipse write them."""

import sys

import numpy as np
import pandas as pd
import pytest
from table_files import X, load, quantities

from belkit.io.ensembles import read_observed, read_parameters, read_table
from belkit.io.source import Source

YEAR = 365 * 86400


def test_erts_export_with_a_failed_realization_and_a_steady_rate(write, tmp_path):
    lines = ["Realization,Iteration,Date,Ensemble,ROCK:K,FACIES:MODEL,WGIR:INJ,WBHP:INJ,FGIP"]
    for i, x in enumerate(X):
        start, inputs = f"{i},0", f"prior,{x},{'channel' if i % 2 else 'lobe'}"
        rows = [f"{start},{2025 + n}-01-01,{inputs},1e6,{200 + x + n},{x * n}" for n in (1, 2)]
        lines += [f"{start},,{inputs},,,"] if i == 3 else rows
    write("export.csv", "\n".join(lines))
    study = dict.fromkeys(["data", "forecasts", "parameters"], "export.csv") | {"observations": {"member": 0}}
    with pytest.raises(ValueError, match="member 3"):
        load(tmp_path, **study)
    tables = load(tmp_path, **study, drop_failed=True)
    assert len(tables.d) == 22 and "member 3" in tables.notes[-1]
    assert quantities(tables.d) == ["WGIR:INJ", "WBHP:INJ", "FGIP"]
    assert list(tables.parameters) == ["ROCK:K", "FACIES:MODEL"]
    np.testing.assert_array_equal(tables.parameters["ROCK:K"], np.delete(X, [0, 3]))


def test_erts_folders_are_read_one_iteration_at_a_time(write, tmp_path):
    for i, facies in enumerate(["channel", "sheet sand", "none"]):
        for iteration in 0, 1:
            home = f"realization-{i}/iter-{iteration}"
            write(f"{home}/out.csv", f"year,pressure\n1,{190 + i + 9 * iteration}\n")
            write(f"{home}/parameters.txt", f"FACIES:MODEL {facies}\nROCK:K {100 + i}\nseed 1e-0{i}\n")
    with pytest.raises(ValueError, match="iterations iter-0, iter-1"):
        read_table("realization-*/iter-*/out.csv", tmp_path)
    assert list(read_table("realization-*/iter-0/out.csv", tmp_path).values.iloc[:, 0]) == [190, 191, 192]
    parameters = read_parameters("realization-*/iter-0/parameters.txt", tmp_path).values
    assert parameters.to_dict("list") == {
        "FACIES:MODEL": ["channel", "sheet sand", "none"],
        "ROCK:K": [100, 101, 102],
        "seed": [1, 0.1, 0.01],
    }
    assert parameters["FACIES:MODEL"].dtype == "category"


def pest_study(write, names, observations):
    ensemble = pd.DataFrame(np.outer(X, range(1, len(names) + 2)), columns=[*names, "leak"])
    folder = write("case.0.obs.csv", ensemble.assign(real_name=[*range(23), "base"])).parent
    write("case.obs_data.csv", observations)
    forecasts = {"path": "case.0.obs.csv", "quantities": ["leak"]}
    return load(folder, data="case.0.obs.csv", forecasts=forecasts, observations="case.obs_data.csv")


@pytest.mark.parametrize("ending", ["l_head,", "LESS_THAN_head,", "g_head,", "greater,", "<@h,", "head,9"])
def test_a_bound_of_pest_is_no_measurement(write, ending):
    text = f"obsnme,obsval,weight,obgnme,less_than\nh_1,1.5,5,level,\nh_2,9,5,{ending}\nleak,0,0,fore,\n"
    tables = pest_study(write, ["h_1", "h_2"], text)
    assert tables.d_obs.to_dict() == {("h", 1): 1.5}
    assert any("bounds" in note and "h_2" in note for note in tables.notes)


@pytest.mark.parametrize(
    ("word", "times"), [("time", [30.5, 61.0]), ("totim", [1, 2]), ("datetime", ["2020-01-31", "2020-02-29"])]
)
def test_pyemus_names_are_matched_whatever_columns_repeat_their_parts(write, word, times):
    names = [f"oname:hds_otype:lst_usecol:w1_{word}:{time}" for time in times]
    columns = {
        "obsnme": names,
        "obsval": [1.5, 3],
        "weight": 5,
        "obgnme": "head",
        "usecol": "w1",
        word: times,
    }
    tables = pest_study(write, names, pd.DataFrame(columns | {"standard_deviation": [np.nan, 0.7]}))
    assert (list(tables.d_obs), list(tables.noise)) == ([1.5, 3], [0.2, 0.7])
    assert quantities(tables.d) == ["oname:hds_otype:lst_usecol:w1"]


def test_pests_ensembles_by_variable_and_its_sweeps(write):
    by_variable = read_table(write("a.csv", "var_name,0,1,base\nh_1,1,2,3\nh_2,4,5,6\n")).values
    assert by_variable.loc["base"].to_dict() == {("h", 1): 3, ("h", 2): 6}
    header = "run_id,input_run_id,failed_flag,phi,meas_phi,regul_phi,h_1\n"
    sweep = read_table(write("b.csv", header + "0,7,0,1,1,0,2.5\n1,base,1,,,,-1e+100\n")).values
    assert sweep["h", 1].to_dict() == {"7": 2.5, "base": -1e100} and sweep.shape == (2, 1)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("case.0.obs.jcb", "1", r"\.jcb is not read"),
        ("case.pst", "pcf", r"\.pst is not read"),
        ("parameters.json", "{}", r"\.json is not read"),
        ("obs.txt", "SUMMARY_OBSERVATION P1\n{ VALUE = 1; };", "ERT's observation configuration"),
    ],
)
def test_what_is_not_read_is_refused_by_name(write, name, text, cause):
    with pytest.raises(ValueError, match=cause):
        read_table(write(name, text), kind="single")


@pytest.mark.slow
@pytest.mark.parametrize(("digits", "step"), [(3, 0.1), (4, 0.1), (3, 1)])
def test_spe11s_header_and_rounded_times(write, tmp_path, digits, step):
    header = "# t [s], p1 [Pa], p2 [Pa], mobA [kg], immA [kg], dissA [kg], sealA [kg], <same for B>, "
    years = np.arange(round(400 / step) + 1) * step
    for i, x in enumerate(X[:20]):
        rows = [f"{y * YEAR:.{digits}e}, {3e7 + x * y}, 2e7, 1,2,3,4,5,6,7,8, n/a, {x * y}" for y in years]
        write(f"runs/{i}/series.csv", header + "MC [m], sealTot [kg]\n" + "\n".join(rows))
    write("gauges.csv", "year,p1\n1,3e7\n37,3e7\n50,3e7\n")
    tables = load(
        tmp_path,
        data={"path": "runs/*/series.csv", "quantities": ["p1", "p2"], "end": 50},
        forecasts={"path": "runs/*/series.csv", "quantities": ["sealTot"], "after": 50},
        observations="gauges.csv",
        time_unit="years",
        days_per_year=365,
    )
    np.testing.assert_allclose(tables.d - 3e7, np.outer(X[:20], [1, 37, 50]))
    np.testing.assert_allclose(tables.h["sealTot [kg]"].columns, years[years > 50.01])
    np.testing.assert_allclose(tables.h, np.outer(X[:20], years[years > 50.01]))


def test_seconds_that_are_no_rounded_years_stay_as_written(write):
    times = [600, 1200, 3.154e7, 1e10]
    table = read_table(write("t.csv", pd.DataFrame({"t [s]": times, "p": 1.5})), kind="single")
    assert list(table.values["p"].columns) == times


def write_summary(stem, x, split=False, formatted=False):
    resfo = pytest.importorskip("resfo")
    form = resfo.Format.FORMATTED if formatted else resfo.Format.UNFORMATTED
    words = {
        "KEYWORDS": ["TIME", "WBHP", "WBHP", "BPR", "RGIP", "FGIP"],
        "WGNAMES ": [":+:+:+:+", "INJ", ":+:+:+:+", "", "", "FIELD"],
        "UNITS   ": ["DAYS", "BARSA", "BARSA", "BARSA", "SM3", "SM3"],
    }
    numbers = {"DIMENS  ": [6, 4, 3, 2, 0, -1], "NUMS    ": [0, 0, 0, 19, 2, 0], "STARTDAT": [1, 2, 2030]}
    spec = {name: np.array([word.ljust(8) for word in each], "S8") for name, each in words.items()}
    spec |= {name: np.array(each, np.int32) for name, each in numbers.items()}
    resfo.write(f"{stem}.{'FSMSPEC' if formatted else 'SMSPEC'}", list(spec.items()), form)
    steps = [
        [("SEQHDR  ", np.int32([0]))]
        + [("PARAMS  ", np.float32([t, x * t, 0, 1, 2, 3])) for t in (end - 1, end)]
        for end in (10, 20)
    ]
    files = {"FUNSMRY" if formatted else "UNSMRY": steps[0] + steps[1]}
    for suffix, records in (dict(zip(["S0001", "S0002"], steps, strict=True)) if split else files).items():
        resfo.write(f"{stem}.{suffix}", records, form)


@pytest.mark.parametrize("suffix", ["SMSPEC", "S0001", "S0*", "UNSMRY", "FUNSMRY"])
def test_summaries_may_be_split_or_formatted(tmp_path, suffix):
    for x in 1, 2:
        write_summary(tmp_path / f"R{x}", x, split=suffix[0] == "S", formatted=suffix[0] == "F")
    values = read_table(f"R*.{suffix}", tmp_path).values
    assert quantities(values) == ["WBHP:INJ [BARSA]", "BPR:3,2,2 [BARSA]", "RGIP:2 [SM3]", "FGIP [SM3]"]
    assert values.loc[2, "WBHP:INJ [BARSA]"].to_dict() == {
        pd.Timestamp(2030, 2, 11): 20,
        pd.Timestamp(2030, 2, 21): 40,
    }


@pytest.mark.parametrize("kept", [0, 30, 100, -10])
def test_a_summary_that_is_cut_off_is_a_failed_member(tmp_path, kept):
    for i, x in enumerate(X):
        write_summary(tmp_path / f"R{i}", x)
    cut = tmp_path / "R5.UNSMRY"
    cut.write_bytes(cut.read_bytes()[:kept])
    study = {"data": "R*.UNSMRY", "forecasts": "R*.UNSMRY", "observations": {"member": 0}}
    tables = load(tmp_path, **study, drop_failed=True)
    assert len(tables.d) == 22 and "member 5" in tables.notes[-1]


def test_a_missing_extra_is_named_with_its_install_line(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "resfo", None)
    with pytest.raises(ValueError, match="pip install resfo"):
        read_table(write("A.UNSMRY", ""))


def test_pyemus_outputs_are_selected_by_their_columns_name(write):
    names = [f"oname:sfr_otype:lst_usecol:{name}_time:{t}" for name in ("gage", "tailwater") for t in (1, 2)]
    path = write("obs.csv", ",".join(["real_name", *names]) + "\nbase,1,2,3,4\n")
    values = read_table({"path": str(path), "quantities": ["tailwater"]}).values
    assert values.loc["base"].droplevel("quantity").to_dict() == {1: 3, 2: 4}


def test_erts_table_of_observations(write):
    rows = "keyword, well, value, error, date\nWBHP, INJ, 205, 2, 2026-01-01\nFGIP, , 1.5e8, 1e7, 2026-01-01"
    seen, notes = read_observed(Source(path="obs.csv"), write("obs.csv", rows).parent, [])
    assert seen[["quantity", "value", "noise"]].values.tolist() == [
        ["WBHP:INJ", 205, 2],
        ["FGIP", 1.5e8, 1e7],
    ]
    assert not notes
    with pytest.raises(ValueError, match="ERT's observation configuration"):
        read_table(write("obs.txt", "SUMMARY {\n VALUES = obs.csv;\n};\n"), kind="single")


def test_pests_residuals_give_measurements_without_bounds_or_else_the_models_values(write, tmp_path):
    head = " MODEL OUTPUTS AT END OF ITERATION NO. 0:-\n\n Name Group Measured Modelled Residual Weight\n"
    for run in range(3):
        write(
            f"{run}.rei", f"{head} low head 10 {run} 0 2\n high head 12 11 1 4\n cap less_than 200 150 0 2\n"
        )
    seen, notes = read_observed(Source(path="0.rei"), tmp_path, [])
    assert seen[["quantity", "value", "noise"]].values.tolist() == [["low", 10, 0.5], ["high", 12, 0.25]]
    assert "cap" in notes[0] and "Measured" not in notes[1]
    assert read_table("*.rei", tmp_path).values["low"].squeeze().tolist() == [0, 1, 2]


def test_pyemus_names_with_fields_after_the_time_or_with_two_kinds_of_time(write):
    ends = ["bhp_time:1_well:a", "bhp_time:2_well:a", "bhp_time:2_well:b", "flow_datetime:2020-01-31"]
    names = ",".join(f"oname:out_otype:lst_usecol:{end}" for end in ends)
    path = str(write("case.0.obs.csv", f"real_name,{names}\n0,1,2,3,4\n1,5,6,7,8"))
    late = read_table({"path": path, "quantities": "bhp", "after": 1}).values
    assert late.values.tolist() == [[2, 3], [6, 7]] and quantities(late)[1].endswith("bhp_well:b")
    assert read_table({"path": path, "quantities": "flow"}).values.columns[0][1] == pd.Timestamp("2020-01-31")


def test_spe11_members_may_round_their_times_differently(write, tmp_path):
    seconds = np.arange(3300) * YEAR / 10
    for run, digits in enumerate([3, 4, 3]):
        write(f"{run}.csv", "# t [s], p1 [Pa]\n" + "".join(f"{t:.{digits}e}, {t / YEAR}\n" for t in seconds))
    np.testing.assert_allclose(read_table("*.csv", tmp_path).values.columns.get_level_values("time"), seconds)
