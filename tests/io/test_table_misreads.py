"""Ordinary tables whose labels, units or gaps are easy to take for something else."""

from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
from table_files import X, load

from belkit.io.ensembles import read_observed, read_parameters, read_table
from belkit.io.source import Source


def test_an_error_in_percent_is_a_share_of_the_value(write, tmp_path):
    book = openpyxl.Workbook()
    for row in ["year", "p", "error"], [1, 200, 0.05], [2, -40, 0.125], [3, 10, 0.5]:
        book.active.append(row)
    book.active["C2"].number_format, book.active["C3"].number_format = "0%", "0.0%"
    book.save(tmp_path / "a.xlsx")
    write("b.csv", "year;p;p_std\n1;200;5%\n2;-40;12,5 %\n3;10;0,5\n")
    write("c.csv", "year,p,error [%]\n1,200,5\n2,-40,12.5\n3,10,5\n")
    for name in "a.xlsx", "b.csv", "c.csv":
        np.testing.assert_allclose(read_observed(Source(path=name), tmp_path, ["p"])[0].noise, [10, 5, 0.5])
    with pytest.raises(ValueError, match="both in percent"):
        read_table(write("d.csv", "year,s,error\n1,35%,5%\n"), kind="single")


@pytest.mark.parametrize(
    ("origin", "calendar", "days"),
    [
        ("0001-01-01", "standard", 737426),
        ("1-1-1 00:00:0.0", "gregorian", 737426),
        ("0001-01-01", "proleptic_gregorian", 737424),
        ("1582-10-04", "standard", 1 + (date(2020, 1, 1) - date(1582, 10, 15)).days),
    ],
)
def test_netcdfs_standard_calendar_is_julian_before_1582(tmp_path, origin, calendar, days):
    time = ("time", [days], {"units": f"days since {origin}", "calendar": calendar})
    xr.Dataset({"m": (("member", "time"), np.ones((2, 1)))}, {"time": time}).to_netcdf(tmp_path / "m.nc")
    assert read_table(tmp_path / "m.nc").values.columns[0][1] == pd.Timestamp(2020, 1, 1)


@pytest.mark.parametrize("separator", [" ", "\t", ";"])
def test_a_commented_header_with_commas_names_columns_of_any_separator(tmp_path, separator):
    np.savetxt(tmp_path / "t.txt", [[1, 3.154e7], [2, 6.307e7]], "%.3e", separator, header="t [d], p1 [Pa]")
    values = read_table(tmp_path / "t.txt", kind="single").values.iloc[0]
    assert values.to_dict() == {("p1 [Pa]", 1): 3.154e7, ("p1 [Pa]", 2): 6.307e7}


def test_parameters_in_percent_are_numbers_and_a_word_among_them_is_an_error(write):
    assert list(read_parameters(write("a.csv", "run,poro\na,20%\nb,25%\nc,0.3\n")).values.poro) == [
        0.2,
        0.25,
        0.3,
    ]
    with pytest.raises(ValueError, match="member b has 'high' under 'poro'"):
        read_parameters(write("a.csv", "run,poro\na,0.2\nb,high\nc,0.3\n"))


def test_a_temperature_called_t_is_not_the_time(write, tmp_path):
    for i, x in enumerate(X):
        write(f"{i}.csv", f"year,P,T\n1,{x},{35 + x}\n2,{2 * x},{36 + x}\n")
    table = read_table("*.csv", tmp_path).values
    np.testing.assert_allclose(table[[("P", 2), ("T", 1)]], np.c_[2 * X, 35 + X])


@pytest.mark.parametrize("column", ["std [kPa]", "p_std (kPa)"])
def test_noise_in_another_unit_than_its_value_is_refused(write, tmp_path, column):
    write("seen.csv", f"time,p [bar],{column}\n1,100,50\n")
    with pytest.raises(ValueError, match="another unit"):
        read_observed(Source(path="seen.csv"), tmp_path, ["p"])


@pytest.mark.parametrize(
    ("arrays", "kept"),
    [
        ({"case": X + 5}, ["k", "case"]),
        ({"scenario": np.arange(24) % 3}, ["k", "scenario"]),
        ({"case": np.arange(24.0), "run": np.arange(24)}, ["k", "case"]),
        ({"case": np.arange(24.0)}, ["k"]),
    ],
)
def test_an_array_called_case_is_a_parameter_unless_a_note_says_that_it_names_members(tmp_path, arrays, kept):
    np.savez(tmp_path / "p.npz", k=X, **arrays)
    table = read_parameters(tmp_path / "p.npz")
    assert list(table.values) == kept and ("case" in "".join(table.notes)) == (kept == ["k"])


@pytest.mark.parametrize(("lost", "failed"), [(1, False), (2, True), (6, True), (11, True), (14, True)])
def test_a_file_that_stops_within_its_last_line_is_a_failed_member(write, tmp_path, lost, failed):
    for i, x in enumerate(X):
        text = "time,p,leak\n" + "".join(f"{t},{x * t:.3f},{x + t:.3e}\n" for t in (1, 2, 3))
        write(f"{i}.csv", text[: -lost - 1 if failed else -1] if i == 3 else text)
    tables = load(tmp_path, data="*.csv", forecasts="*.csv", observations={"member": 0}, drop_failed=True)
    assert (3 not in tables.d.index, "3.csv, the last line is cut off" in "".join(tables.notes)) == (
        failed,
        failed,
    )


def test_what_pandas_and_r_add_to_a_table_is_neither_a_member_nor_a_quantity(write):
    long = pd.DataFrame(
        [(i, t, x * t) for i, x in enumerate(X) for t in (1, 2)], columns=["member", "time", "p"]
    )
    runs = long.pivot(index="time", columns="member", values="p").add_prefix("run_")
    texts = [
        long.rename_axis("Unnamed: 0").to_csv(),
        runs.assign(Mean=runs.mean(axis=1), Max=9).to_csv(),
        long.pivot_table("p", "member", "time", margins=True).drop(columns="All").to_csv(),
        '"p_1" "p_2"\n' + "".join(f'"{i + 1}" {x} {2 * x}\n' for i, x in enumerate(X)),
    ]
    for text in texts:
        np.testing.assert_allclose(read_table(write("a.csv", text)).values, np.outer(X, [1, 2]))


def test_a_wide_table_of_parameters_may_have_columns_called_well_and_value(write):
    inputs = pd.DataFrame({"member": range(24), "k": X, "well": ["A", "B"] * 12, "value": 2 * X})
    assert list(read_parameters(write("p.csv", inputs)).values) == ["k", "well", "value"]


def test_a_lower_case_t_is_the_time_and_all_is_an_ordinary_word(write):
    rows = [(i, t, 9 - 4 * t, x * t) for i, x in enumerate(X) for t in (0.5, 1)]
    table = read_table(write("a.csv", pd.DataFrame(rows, columns=["member", "t", "month", "p"])))
    np.testing.assert_allclose(table.values["p", 0.5], X / 2)
    inputs = pd.DataFrame({"faults": ["none", "all"] * 12, "member": range(24), "k": X})
    assert len(read_parameters(write("p.csv", inputs)).values) == 24


@pytest.mark.parametrize("ending", ["3,5", "3,5.5\n# done", "3,5.5\n\t"])
def test_a_whole_file_may_lack_its_last_line_break(write, tmp_path, ending):
    for i in range(5):
        write(f"{i}.csv", "time,p\n1,4\n2,4.5\n" + (ending if i == 3 else "3,6\n"))
    assert read_table("*.csv", tmp_path).values.notna().all(axis=None)


def test_an_empty_cell_in_excel_is_a_gap_unless_it_is_merged(tmp_path):
    gauge = pd.DataFrame({"time": [1, 2, 3], "gauge": [150.5, None, 152.5]})
    gauge.to_excel(tmp_path / "gauge.xlsx", index=False)
    seen, _ = read_observed(Source(path="gauge.xlsx"), tmp_path, [])
    assert seen["time"].tolist() == [1, 3]

    book = openpyxl.Workbook()
    for row in (
        ["member", "time", "p"],
        [None, "d", "bar"],
        ["a", 1, 5],
        [None, 2, 6],
        ["b", 1, 7],
        [None, 2, 8],
    ):
        book.active.append(row)
    for cells in "A1:A2", "A3:A4", "C5:C6", "F20:G21":
        book.active.merge_cells(cells)
    book.save(tmp_path / "runs.xlsx")
    assert read_table(tmp_path / "runs.xlsx").values["p [bar]"].values.tolist() == [[5, 6], [7, 7]]


@pytest.mark.parametrize("names", ["run_{}", "realization-{}", "{}"])
def test_a_column_per_member_survives_whatever_index_pandas_writes(tmp_path, names):
    times = pd.Index(np.arange(1, 31) / 2, name="time")
    runs = pd.DataFrame(np.outer(times, X), times, [names.format(k) for k in range(24)])
    late = runs.reset_index().query("time > 5")
    for frame in late, runs[times > 5].rename_axis(None):
        frame.to_csv(tmp_path / "runs.csv")
        values = read_table({"path": "runs.csv", "header": True}, tmp_path).values
        np.testing.assert_allclose(values, np.outer(X, late["time"]))
        assert values.columns.get_level_values("time").tolist() == late["time"].tolist()


def test_members_in_columns_need_times_or_quantities(write):
    values = read_table(write("runs.csv", ",run_0,run_1,run_2\ncost,1.5,2,3\narea,4,5,6")).values
    assert values["area"].squeeze().to_dict() == {"run_0": 4, "run_1": 5, "run_2": 6}
    with pytest.raises(ValueError, match="none gives the time"):
        read_table(write("runs.csv", "run_0,run_1,run_2\n1.5,2,3\n4,5,6"))


def test_netcdf_coordinates_name_stations_and_are_parameters(tmp_path):
    runs = xr.Dataset({"p": (("member", "station"), np.outer(X, [1, 2]))}, {"perm": ("member", 100 * X)})
    runs.assign_coords(station_name=("station", ["INJ", "OBS"])).to_netcdf(tmp_path / "d.nc")
    xr.Dataset({"p": ("station", [3, 1.5]), "names": ("station", ["OBS", "INJ"])}).to_netcdf(
        tmp_path / "o.nc"
    )
    tables = load(tmp_path, data="d.nc", forecasts="d.nc", observations="o.nc", parameters="d.nc")
    assert tables.d_obs.droplevel("time").to_dict() == {"p INJ": 1.5, "p OBS": 3}
    np.testing.assert_allclose(tables.parameters["perm"], 100 * X)
    assert "Data: These variables were left out: perm." in tables.notes


def test_arrays_beside_the_data_are_named(tmp_path):
    np.savez(tmp_path / "d.npz", data=np.outer(X, [1, 2]), rate=np.outer(X, [3, 4]), time=[1, 2])
    assert read_table(tmp_path / "d.npz").notes == ("These arrays were left out: rate.",)


def test_a_unit_of_time_is_converted_or_refused(write):
    def years(unit):
        path = write("seen.csv", f"time [{unit}],p\n1,5\n2,6")
        return read_observed(Source(path=path.name), path.parent, [])[0]["time"].tolist()

    assert years("kyr") == [1000, 2000] and years("years since injection") == years("-") == [1, 2]
    with pytest.raises(ValueError, match="unit, Tage, is unknown"):
        years("Tage")
