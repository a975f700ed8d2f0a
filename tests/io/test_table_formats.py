"""One planted ensemble, written in every format, must come back the same."""

import csv

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from belkit.io.ensembles import read_parameters, read_table
from belkit.io.export import export_samples, write_csv
from belkit.io.tables.times import parse_dates

NAMES, TIMES = ["p [Pa]", "rate"], [1.0, 2.5, 4.0]
CUBE = np.random.default_rng(0).normal(size=(5, 3, 2)).round(4)  # member, time, quantity
WIDE = pd.DataFrame(
    CUBE.transpose(0, 2, 1).reshape(5, 6),
    pd.RangeIndex(5, name="member"),
    pd.MultiIndex.from_product([NAMES, TIMES], names=["quantity", "time"]),
)
BY_TIME = WIDE.stack("time", future_stack=True)
LONG = BY_TIME.stack(future_stack=True).rename("value").reset_index()
FLAT = WIDE.set_axis([f"{name} @ {time}" for name, time in WIDE.columns], axis=1)
BARE = {"times": TIMES, "names": NAMES}


def netcdf(path, **options):
    variables = {
        "p": (("Time", "real"), CUBE[..., 0].T, {"units": "Pa"}),
        "rate": (("real", "Time"), CUBE[..., 1]),
    }
    xr.Dataset(variables, {"Time": TIMES}).to_netcdf(path, **options)


def matlab_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["runs/data"], file["runs/time"] = CUBE.T, np.array([TIMES])
        cells = [
            file.create_dataset(f"#refs#/{i}", data=[[ord(c)] for c in name]) for i, name in enumerate(NAMES)
        ]
        for cell in cells:
            cell.attrs["MATLAB_class"] = np.bytes_("char")
        file.create_dataset("runs/names", data=[[cell.ref for cell in cells]], dtype=h5py.ref_dtype)


def one_file_each(path, write):
    for member in range(5):
        write(member, path.with_name(path.name.replace("*", f"{member:03}")))


def shuffled_columns(member, path):
    BY_TIME.loc[member].iloc[:, :: (-1) ** member].to_csv(path)


WRITERS = {
    "long.csv": (lambda path: LONG.sample(frac=1, random_state=0).to_csv(path), {}),
    "by_time.csv": (BY_TIME.to_csv, {}),
    "two_rows.csv": (WIDE.to_csv, {}),
    "flat.csv": (FLAT.to_csv, {}),
    "unnamed_members.csv": (lambda path: FLAT.to_csv(path, index=False), {}),
    "members_in_columns.csv": (lambda path: WIDE.T.add_prefix("0").rename(columns=int).to_csv(path), {}),
    "times_in_columns.csv": (lambda path: WIDE.stack("quantity", future_stack=True).to_csv(path), {}),
    "european.csv": (lambda path: BY_TIME.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"), {}),
    "quoted_commas.csv": (lambda path: BY_TIME.to_csv(path, decimal=","), {}),
    "spaces.txt": (lambda path: BY_TIME.to_csv(path, sep=" "), {}),
    "long.xlsx": (lambda path: LONG.to_excel(path, index=False, startrow=2, startcol=1), {}),
    "merged.xlsx": (WIDE.to_excel, {}),
    "merged_members.xlsx": (BY_TIME.to_excel, {}),
    "four.nc": (lambda path: netcdf(path, engine="h5netcdf"), {}),
    "three.nc": (lambda path: netcdf(path, engine="scipy"), {}),
    "bare.npy": (lambda path: np.save(path, CUBE), BARE),
    "turned.npy": (lambda path: np.save(path, CUBE.T), BARE),
    "labelled.npz": (lambda path: np.savez(path, d=CUBE, time=TIMES, names=NAMES), {}),
    "struct.mat": (
        lambda path: scipy.io.savemat(path, {"s": {"data": CUBE, "t": TIMES, "names": NAMES}}),
        {},
    ),
    "hdf.mat": (matlab_73, {"variable": "runs"}),
    "run_*.csv": (lambda path: one_file_each(path, shuffled_columns), {}),
    "alike_*.csv": (
        lambda path: one_file_each(path, lambda member, file: BY_TIME.loc[member].to_csv(file)),
        {},
    ),
    "run_*.npy": (lambda path: one_file_each(path, lambda member, file: np.save(file, CUBE[member])), BARE),
}


def read_text(folder, text, kind="ensemble", **options):
    (folder / "t.csv").write_bytes(text.encode())
    return read_table({"path": "t.csv", **options}, folder, kind).values


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_planted_ensemble(tmp_path, name):
    write, options = WRITERS[name]
    write(tmp_path / name)
    table = read_table({"path": name, **options}, tmp_path)
    values = table.values
    assert not any("interpolated" in note for note in table.notes)
    pd.testing.assert_frame_equal(values.sort_index().sort_index(axis=1), WIDE, check_column_type=False)


CLEAN = "member,date,p [bar]\na,2020-01-15,1200.5\na,2020-02-03,-3\nb,2020-01-15,0.25\nb,2020-02-03,7\n"


@pytest.mark.parametrize(
    "text",
    [
        "Results, final\nExported by,me\n\n" + CLEAN,
        "sep=;\r\n" + CLEAN.replace(",", ";").replace("1200.5", "1.200,5").replace("0.25", "0,25"),
        "# " + CLEAN.replace("\nb", "\n,,\n\n# a comment\nb") + "Total,,1204.75\n",
        CLEAN.replace("member,date", " Realization , DATE").replace("\n", ",\r\n"),
        CLEAN.replace(" [bar]\n", "\n,,bar\n"),
        CLEAN.replace("2020-01-15", "15.01.2020").replace("2020-02-03", "03.02.2020"),
        CLEAN.replace("2020-01-15", "1/15/2020").replace("2020-02-03", "2/3/2020"),
        CLEAN.replace("2020-01-15", "15-JAN-2020").replace("2020-02-03", '"Feb 3, 2020"'),
        CLEAN.replace("2020-01-15", "20200115").replace("2020-02-03", "20200203"),
        CLEAN.replace("1200.5", '"1,200.5"').replace("-3", "−3").replace("b,2020-02", "B ,2020-02"),
        CLEAN + CLEAN,
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    values = read_text(tmp_path, text)
    assert list(values.index) == ["a", "b"]
    assert list(values) == [("p [bar]", pd.Timestamp(2020, 1, 15)), ("p [bar]", pd.Timestamp(2020, 2, 3))]
    assert values.to_numpy().tolist() == [[1200.5, -3], [0.25, 7]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("2020-01-15", "01/05/2020").replace("2020-02-03", "02/03/2020"), "day or its month"),
        (CLEAN.replace("2020-01-15", "43845").replace("2020-02-03", "43864"), "count of days"),
        (CLEAN.replace("0.25", "about 0.25"), "line 4 has 'about 0.25'"),
        (CLEAN.replace("0.25", "0,25"), "line 4 has a value in a column with no name"),
        (CLEAN + "b,2020-02-03,8\n", "member b has several rows"),
        ("member\tp\n0\t1,234\n1\t2,345\n", "decimal or a number of thousands"),
        ("member;p\n" + "".join(f"{i};0\n" for i in range(99)) + "99;1.234\n", "number of thousands"),
        ("member,time,name,value\n0,1,p,1\n0,,p,2\n0,3,p,3\n1,1,p,1\n1,2,p,5\n1,3,p,3\n", "row 2 .* no time"),
        ("member,p,P\n0,1,2\n", "two columns"),
        ("1,2,3\n0.5,0.1,0.2\n0.4,0.3,0.2\n", "header = true"),
        ("Realization,Iteration,p\n0,0,1\n0,1,2\n", "where = "),
        ("t [s],p [Pa],m [kg]\n0,1,2\n1,2,3\n", "no column of members"),
        ("member,p\n", "no rows"),
        ("", "empty"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_name_and_the_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=f"In t.csv, .*{cause}"):
        read_text(tmp_path, text)


def test_options_settle_what_is_ambiguous(tmp_path):
    assert read_text(tmp_path, "member\tp\n0\t1,234\n", decimal=",").iloc[0, 0] == 1.234
    assert read_text(tmp_path, "1,2,3\n5,1,2\n", header=True).columns.levels[1].tolist() == [1, 2, 3]
    assert read_text(tmp_path, "1,2,3\n5,1,2\n", header=False).shape == (2, 3)
    assert read_text(tmp_path, "run,iter,p\n0,0,1\n0,1,2\n", where={"iter": 1}).iloc[0, 0] == 2
    dated = read_text(tmp_path, "date,p\n01/05/20,1\n", "single", date_format="%d/%m/%y")
    assert dated.columns[0][1] == pd.Timestamp(2020, 5, 1)


def test_a_fault_in_one_of_many_files_is_traced_to_its_line(tmp_path):
    for member, value in enumerate(["1", "2", "oops 3"]):
        (tmp_path / f"{member}.csv").write_text(f"time,p\n0,0\n1,{value}\n")
    with pytest.raises(ValueError, match=r"In 2\.csv, line 3"):
        read_table("*.csv", tmp_path)


def test_a_temperature_a_weight_and_a_time_of_arrival_are_quantities(tmp_path):
    values = read_text(tmp_path, "member,T [K],weight,years\n0,300,2,5\n1,310,3,7\n")
    assert list(values.columns.get_level_values(0)) == ["T [K]", "weight", "years"]
    assert values.columns.get_level_values(1).isna().all()


def test_dates_may_lie_thousands_of_years_ahead(tmp_path):
    assert parse_dates(["5020-01-01"])[0] == np.datetime64("5020-01-01")
    time = ("time", [0, 146097 * 7], {"units": "days since 2000-01-01"})
    xr.Dataset({"m": (("member", "time"), np.ones((2, 2)))}, {"time": time}).to_netcdf(tmp_path / "m.nc")
    assert read_table(tmp_path / "m.nc").values.columns[1][1].year == 4800


def test_pickles_are_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.save(tmp_path / "d.npy", np.array([Trap()]))
    with pytest.raises(ValueError, match="never loaded"):
        read_table(tmp_path / "d.npy")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "name", ["long.xlsx", "four.nc", "three.nc", "bare.npy", "labelled.npz", "struct.mat"]
)
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_file_cut_short_is_refused_by_name(tmp_path, name, share):
    path = tmp_path / name
    WRITERS[name][0](path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=name):
        read_table(path)


@given(st.integers(0, 1000))
def test_interpolation_is_exact_on_lines_and_stays_within_every_member(tmp_path_factory, seed):
    rng, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "steps.csv"
    steps = [
        np.sort(np.r_[rng.uniform(0, 5), rng.uniform(5, 95, n), rng.uniform(95, 100)]) for n in range(3, 9)
    ]
    member = np.repeat(np.arange(6), [len(each) for each in steps])
    time = np.concatenate(steps)
    pd.DataFrame({"member": member, "time": time, "p": member * time + 1}).to_csv(path, index=False)
    table = read_table(path)
    times = table.values["p"].columns
    np.testing.assert_allclose(times[[0, -1]], [max(s[0] for s in steps), min(s[-1] for s in steps)])
    np.testing.assert_allclose(table.values, np.outer(np.arange(6), times) + 1)
    assert "interpolated" in table.notes[0]


NAME = st.sampled_from(["p", "rate [kg/s]", "CO₂ mass [Mt]", "WBHP:A-1", "BPR:1,2,3", "north gauge"])
LAYOUTS = {
    "long": lambda wide: wide.stack(["quantity", "time"]).rename("value"),
    "by time": lambda wide: wide.stack("time"),
    "by quantity": lambda wide: wide.stack("quantity"),
    "two header rows": lambda wide: wide,
    "members in columns": lambda wide: wide.T,
}


@pytest.mark.slow
@settings(max_examples=60)
@given(
    names=st.lists(NAME, min_size=1, max_size=3, unique=True),
    days=st.lists(st.integers(0, 40_000), min_size=2, max_size=4, unique=True),
    dated=st.booleans(),
    members=st.sampled_from([[0, 1, 2], [7, 3, 12, 5], ["base", "low case", "run_2"]]),
    layout=st.sampled_from(list(LAYOUTS)),
    dialect=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|.", ",,"]),
    seed=st.integers(0, 1000),
)
def test_any_ensemble_comes_back_from_any_layout_and_dialect(
    tmp_path_factory, names, days, dated, members, layout, dialect, seed
):
    rng, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "round.csv"
    times = pd.Timestamp(2020, 1, 1) + pd.to_timedelta(days, "D") if dated else np.array(days) / 4
    columns = pd.MultiIndex.from_product([names, times], names=["quantity", "time"])
    values = rng.normal(size=(len(members), len(columns))) * 10.0 ** rng.integers(-9, 9, len(columns))
    wide = pd.DataFrame(values, pd.Index(members, name="member"), columns)
    LAYOUTS[layout](wide).to_csv(path, sep=dialect[0], decimal=dialect[1])
    back = read_table(path).values
    assert list(back.index) == members and set(back) == set(wide)
    np.testing.assert_allclose(back[list(wide)], wide, rtol=1e-6)


def test_erts_export_splits_into_responses_and_parameters(reference_data):
    path = reference_data / "tables" / "csv_export_result.csv"
    responses, parameters = read_table(path).values, read_parameters(path).values
    assert list(responses.columns.unique("quantity")) == ["summary_0", "summary_1", "summary_2"]
    assert responses.loc[2, ("summary_1", "2000-03-01")] == 10.14
    np.testing.assert_allclose(parameters, 10 + np.add.outer(0.1 * np.arange(3), 0.01 * np.arange(5)))


def test_an_spe11_series_matches_numpys_reading(reference_data):
    path = reference_data / "tables" / "spe11b_time_series.csv"
    table, expected = read_table(path, kind="single"), np.loadtxt(path, delimiter=",")
    assert (table.time_unit, table.values.columns[0][0]) == ("seconds", "p1 [Pa]")
    np.testing.assert_allclose(table.values.to_numpy()[0], expected[:, 1:].T.ravel())


def test_summaries_of_one_folder_per_member_match_their_raw_records(reference_data, tmp_path):
    resfo = pytest.importorskip("resfo")
    case = reference_data / "tables" / "PRED_RUN"
    for member in 3, 12:
        (tmp_path / f"real-{member}").mkdir()
        for suffix in ".SMSPEC", ".UNSMRY":
            (tmp_path / f"real-{member}" / f"RUN-{member}{suffix}").symlink_to(case.with_suffix(suffix))
    values = read_table({"path": "real-*/RUN-*.UNSMRY", "quantities": ["FOPR", "WOPT:A?"]}, tmp_path).values
    last = resfo.read(case.with_suffix(".UNSMRY"))[-1][1]
    assert list(values.index) == [3, 12]
    assert (
        values.loc[12, ("FOPR [SM3/DAY]", pd.Timestamp(2018, 1, 1) + pd.Timedelta(days=last[0]))] == last[2]
    )
    assert "WOPT:A2 [SM3]" in values


def test_names_cannot_be_formulas_but_numbers_stay_numbers(tmp_path):
    names = ["=1+1", "@x", " +y", "-z", "a;=b", "CO₂"]
    write_csv(pd.DataFrame({"=name": pd.Categorical(names), "value": -1.5}), tmp_path / "t.csv")
    rows = list(csv.reader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))
    assert [row[0] for row in rows] == ["'=name", "'=1+1", "'@x", "' +y", "'-z", "a;'=b", "CO₂"]
    assert {row[1] for row in rows[1:]} == {"-1.5"}


@pytest.mark.parametrize("times", [[1.0, 2.0, np.nan], pd.to_datetime(["2020-01-01", "2021-01-01", None])])
def test_exported_samples_come_back_from_both_files(tmp_path, times):
    columns = pd.MultiIndex.from_arrays([["a/b [kg/s]", "a/b [kg/s]", "time"], times])
    frame = pd.DataFrame(CUBE[..., 0], columns=columns)
    export_samples({"prior": frame[:2], "DF": frame}, tmp_path)
    forecast, tidy = xr.load_dataarray(tmp_path / "forecasts.nc"), pd.read_csv(tmp_path / "forecasts.csv")
    np.testing.assert_array_equal(
        forecast.sel(forecaster="DF", quantity="a/b [kg/s]", time=times[1]), CUBE[:, 1, 0]
    )
    np.testing.assert_array_equal(tidy.query("method == 'DF' and quantity == 'time'").value, CUBE[:, 2, 0])
    assert forecast.count() == len(tidy) == 21


def test_a_first_column_of_dates_needs_no_name(tmp_path):
    values = read_text(tmp_path, ",a,b\n2020-01-01,1,2\n2020-02-01,inf,n.d.\n")
    assert values.loc["a"].droplevel(0).to_dict() == {
        pd.Timestamp(2020, 1, 1): 1,
        pd.Timestamp(2020, 2, 1): np.inf,
    }


@pytest.mark.parametrize("title", ["", "Results\n\n"])
@pytest.mark.parametrize("members", [1, 2, 40])
def test_semicolons_in_names_need_no_quotes_between_commas(tmp_path, title, members):
    names = ["p;north", "p;south"]
    rows = "".join(f"{i},{name},1.5\n" for i in range(members) for name in names)
    wide = "".join(f"{i},1.5,1.5\n" for i in range(members))
    for text in f"member,quantity,value\n{rows}", f"member,{','.join(names)}\n{wide}":
        values = read_text(tmp_path, title + text)
        assert list(values.columns.unique("quantity")) == names
        assert values.to_numpy().tolist() == [[1.5, 1.5]] * members


def test_a_comma_in_a_name_does_not_outvote_semicolons(tmp_path):
    values = read_text(tmp_path, "time;p, north\n1;2,5;\n2;3,5;\n", "single")
    assert values.iloc[0].to_dict() == {("p, north", 1): 2.5, ("p, north", 2): 3.5}
