import numpy as np
import pandas as pd
import pytest

from belkit.io.ensembles import read_observed, read_table
from belkit.io.names import no_such
from belkit.io.source import Source

TIMES = pd.to_datetime(["2031-01-13 00:00", "2031-01-13 12:30", "2031-01-14 00:00"])
VALUES = [0.41, 0.42, 0.43]
ONLY = {"quantities": "gauge"}
TOA5 = (
    '"TOA5","site","CR6","1","os","CPU:p.CR6","1","Daily"\n"TIMESTAMP","RECORD","gauge"\n"TS","RN","psig"\n'
)


def log(row):
    early = pd.Timedelta(hours=8)
    return "".join(row.format(t=t, local=t - early, v=VALUES[n], n=n) + "\n" for n, t in enumerate(TIMES))


def read(folder, text, **keys):
    (folder / "log.csv").write_text(text)
    return read_observed(Source(path="log.csv", **keys), folder, ["gauge [MPa]"])


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (TOA5 + '"","","Avg"\n' + log('"{t}",{n},{v}'), ONLY),
        ("Export\n" + TOA5.replace("\n", "\n\n") + '"","",""\n' + log('"{t}",{n},{v}'), ONLY),
        ("Date,Time,gauge [psig]\n" + log("{t:%Y/%m/%d},{t:%H:%M:%S},{v}"), {}),
        ("Time,Date,gauge\n,,psig\n" + log("{t:%I:%M %p},{t:%m/%d/%Y},{v}"), {"time_column": "Date"}),
        ("Dato;Kl;gauge (psig)\n" + log("{t:%d.%m.%Y};{t:%H:%M};{v}"), {"time_column": ["Dato", "Kl"]}),
        ("DateTime,TimeOffset,DateTimeUTC,gauge [psig]\n" + log("{local},-8:00,{t},{v}"), ONLY),
        ("timestamp,gauge [psig]\n" + log("{local:%Y-%m-%dT%H:%M}-08:00,{v}"), {}),
        (
            "Tag,Site,when,gauge [psig],QC,QC\n" + log("a{n},A-1,{t},{v},{n}x,ok"),
            ONLY | {"time_column": "when"},
        ),
        ("date,Value [psig],battery\n" + log("{t},{v},12 V"), {"quantities": "Value", "names": ["gauge"]}),
        (
            'Plot Title: 7\n"#","Date Time, GMT","Abs Pres (S/N 7)","Coupler"\n' + log("{n},{t},{v},"),
            {"time_column": "Date Time, GMT", "quantities": "Abs Pres", "names": ["gauge [psig]"]},
        ),
    ],
)
def test_a_logger_needs_at_most_its_time_and_value_named(tmp_path, text, keys):
    rows, _ = read(tmp_path, text, **keys)
    assert list(rows.time) == list(TIMES) and list(rows.value) == VALUES
    assert list(rows.quantity.str.replace("(", "[").str.replace(")", "]").unique()) == ["gauge [psig]"]


def test_a_selected_gauge_keeps_its_noise_and_two_wells_are_not_mixed(tmp_path):
    rows, _ = read(tmp_path, "date,gauge,gauge_std,flag\n" + log("{t},{v},0.02,-8:00"), **ONLY)
    assert list(rows.noise) == [0.02] * 3
    with pytest.raises(ValueError, match="A0 gauge, A1 gauge"):
        read(tmp_path, "date,well,gauge\n" + log("{t},A{n},{v}"), **ONLY)


@pytest.mark.parametrize("header", ["gauge", "gauge [MPa]", "p"])
@pytest.mark.parametrize("error", ["#DIV/0!", "Err:502", "NAN", ""])
def test_an_error_cell_is_a_gap_and_is_counted(tmp_path, header, error):
    rows, notes = read(tmp_path, f"date,{header},std\n" + log("{t},{v},0.02").replace("0.41", error))
    assert list(rows.value) == VALUES[1:] and set(rows.quantity) == {header}
    assert notes == [f"Readings with no usable value were skipped: 1 of {header}."]


def test_a_mistyped_reading_is_named_by_its_line(tmp_path):
    with pytest.raises(ValueError, match="line 3 has 'O"):
        read(tmp_path, "date,gauge [MPa]\n" + log("{t},{v}").replace("0.42", "O.42"))


@pytest.mark.parametrize("header", ["timestamp", "Date (UTC)", "time"])
def test_a_spreadsheets_count_of_days_is_no_year(tmp_path, header):
    with pytest.raises(ValueError, match="spreadsheet"):
        read(tmp_path, f"{header},gauge [MPa]\n47849,0.05\n48214.5,0.05\n")


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%d %b %Y %I:%M:%S %p"])
def test_any_times_come_back(tmp_path, spelling):
    seconds = np.unique(np.random.default_rng(0).integers(0, 10**8, 200))
    times = pd.Timestamp("2030-01-01") + pd.to_timedelta(seconds, "s")
    rows, _ = read(tmp_path, "date,gauge\n" + "".join(f"{time:{spelling}},1.5\n" for time in times))
    assert list(rows.time) == list(times)


def test_pests_covariance_weights_are_refused_by_name_unless_only_the_model_is_read(tmp_path):
    rows = " Name Group Measured Modelled Residual Weight\n pa g 1.0 1.5 -0.5 2.0\n ka r 2.0 2.5 -0.5 Cov. Mat.\n"
    with pytest.raises(ValueError, match=r"Cov\. Mat\..*covariance"):
        read(tmp_path, rows)
    (tmp_path / "log2.csv").write_text(rows)
    assert read_table("log*.csv", tmp_path).values.to_numpy().tolist() == [[1.5, 2.5]] * 2


def test_valid_names_are_listed_whole_unless_there_are_hundreds():
    assert str(no_such("quantity", "x", [f"p{n}" for n in range(60)])).endswith("p58, p59.")
    assert str(no_such("quantity", "x", [f"p{n}" for n in range(900)])).endswith("700 more.")
