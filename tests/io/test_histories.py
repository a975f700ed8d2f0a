import numpy as np
import pandas as pd
import pytest

from belkit.io.histories import read_history
from belkit.io.units import factor

DAYS = 365.2425


def read(folder, text, **keys):
    (folder / "rates.csv").write_text(text)
    return read_history({"path": "rates.csv", **keys}, folder)


@pytest.mark.parametrize(
    ("spellings", "to", "size"),
    [
        ("bar|bara|barg|BAR|bar(a)|bar abs", "MPa", 0.1),
        ("psi|psia|PSIG", "kPa", 0.45359237 * 9.80665 / 0.0254**2 / 1000),
        ("Pa", "MPa", 1e-6),
        ("t/d|tonnes a day|Tonnes per Day|tpd|t CO₂/day|t d-1|te/d|metric tons/day", "Mt/year", DAYS / 1e6),
        ("kg/s|kg/sec|kg s⁻¹", "t/day", 86.4),
        ("Mt a year|Mt/yr|Mtpa|MTPA|Mt/a|million tonnes per annum", "kt/year", 1000),
        ("MSm3/d|million Sm³/day|MMscmd", "standard cubic metres a day", 1e6),
        ("MMscfd|MMSCF/day", "Mscf/d", 1000),
    ],
)
def test_units_in_their_usual_spellings(spellings, to, size):
    for unit in spellings.split("|"):
        assert factor(unit, to) == pytest.approx(size), unit


@pytest.mark.slow
def test_standard_volumes_have_the_density_of_co2():
    from CoolProp.CoolProp import PropsSI

    for unit, kelvin, m3 in ("Sm3", 288.15, 1), ("Nm3", 273.15, 1), ("scf", 288.706, 0.3048**3):
        density = PropsSI("D", "T", kelvin, "P", 101325, "CO2")
        assert factor(f"{unit}/s", "kg/s") == pytest.approx(density * m3, rel=1e-4)


@pytest.mark.parametrize("unit", ["", "MT/day", "tons/day", "m3/day", "t", "Sm3", "bar", "t/fortnight"])
def test_a_rate_that_is_unknown_or_ambiguous_is_refused(unit):
    with pytest.raises(ValueError, match="not a known unit of rate"):
        factor(unit, "Mt/year")


@pytest.mark.parametrize(
    ("head", "row", "keys"),
    [
        ("date,rate [t/d]", "{t:%Y-%m-%d},{v}", {}),
        ("Date,CO2 injection rate tpd", "{t:%d %b %Y},{v}", {}),
        ("date;rate\n;tonnes/day", "{t:%d.%m.%Y};{v}", {}),
        ("date,value,unit", "{t},{v},t/d", {}),
        ("date,WHP [bar],rate (t/day),remark", "{t},90,{v},fine", {}),
        (
            "from,q,hours on",
            "{t:%d/%m/%y},{v},24h",
            dict(time_column="from", quantities="q", unit="t/d", date_format="%d/%m/%y"),
        ),
    ],
)
def test_a_daily_history_holds_the_tonnes_in_its_file(tmp_path, head, row, keys):
    rng = np.random.default_rng(0)
    tonnes = pd.Series(rng.choice([0, 1500, 2200], 40), pd.date_range("2030-01-01", periods=40)).shift(
        -1, fill_value=7
    )
    lines = [row.format(t=t, v=v) for t, v in tonnes.sample(frac=1, random_state=0).items()]
    history = read(tmp_path, "\n".join([head, *lines]), **keys)
    assert history.index.equals(pd.date_range("2030-01-01", periods=41)) and np.isnan(history.iloc[-1])
    np.testing.assert_allclose(history.iloc[:-1] * 1e6 / DAYS, tonnes)


def test_tonnes_a_month_are_those_of_each_calendar_month(tmp_path):
    history = read(tmp_path, "month,rate [t/month]\n2030-01,3100\n2030-02,2800\n2030-03,3100\n")
    np.testing.assert_allclose(history.iloc[:-1], 100 * DAYS / 1e6)
    assert history.index[-1] == pd.Timestamp("2030-04-01")


@pytest.mark.parametrize(
    ("rows", "times"),
    [
        ("0,1 1,2 2,3", [0, 1, 2, 3]),
        ("0,1 1,2 2,0", [0, 1, 2]),
        ("0.5,1 2,2 7, 8,", [0.5, 2, 7]),
        ("2030,1 2031,2", pd.to_datetime(["2030", "2031", "2032"])),
        ("2030-12-31,1 2031-01-31,2 2031-02-28,2", pd.date_range("2030-12-31", periods=4, freq="ME")),
    ],
)
def test_where_a_history_ends(tmp_path, rows, times):
    history = read(tmp_path, "year,rate [Mt/yr]\n" + rows.replace(" ", "\n"))
    assert list(history.index) == list(times) and history.isna().tolist() == [*[False] * len(times[1:]), True]


@pytest.mark.parametrize("gap", ["3,#N/A\n", ""])
def test_a_rate_is_held_over_a_gap_with_a_note(tmp_path, gap):
    history = read(tmp_path, f"year,rate [Mt/yr]\n0,1\n1,0\n2,2\n{gap}4,1\n5,1\n")
    assert history.dropna().to_dict() == {0: 1, 1: 0, 2: 2, 4: 1, 5: 1}
    assert "after 2," in history.attrs["notes"][0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("year,rate\n0,1\n1,1", "no unit"),
        ("year,rate [bbl/d]\n0,1\n1,1", "'bbl/d' is not a known"),
        ("year,rate hundreds t/d\n0,1\n1,1", "no unit"),
        ("year,A [t/d],B [t/d]\n0,1,2\n1,1,2", "any of A"),
        ("year,rate [t/d]\n0,1\n1,\n2,1", "at 1 is empty"),
        ("year,rate [t/d]\n0,\n1,0\n2,1", "at 0 is empty"),
        ("year,rate [t/d]\n0,1\n1,-999\n2,1", "at 1 is negative"),
        ("year,rate [t/d]\n0,1\n1,2\n5,1", "how long the last rate"),
        ("year,rate [t/d]\n0,1", "how long the last rate"),
        ("year,rate [t/d]\n0,1\n0,2\n1,0", "several rows"),
    ],
)
def test_a_history_that_needs_a_guess_is_refused(tmp_path, text, cause):
    with pytest.raises(ValueError, match=f"rates.csv, .*{cause}"):
        read(tmp_path, text)
