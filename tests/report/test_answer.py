"""The answer's words and files agree with the numbers behind them."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from planes import CLOSED, NO_FIELDS, plane, well

import belkit as bk
from belkit import plots, report
from belkit.report.sentences import chance
from belkit.report.setting import assumptions

slow = pytest.mark.slow
LIMIT = "the limit of 3 MPa on “peak”"


@pytest.fixture(scope="module")
def permit(tmp_path_factory):
    """A site with a gauge but no observations, whose pressure limit rules out the higher rate."""
    return plane(
        tmp_path_factory.mktemp("permit"),
        9000,
        7000,
        1000,
        rock={"permeability": {"uniform": [200, 500]}},
        prior=NO_FIELDS,
        wells=[well(4500, 3500, 0.5, 10)],
        legacy_wells=[{"name": "old", "x": 5500, "y": 3500, "permeability": 1000}],
        monitoring=[{"quantity": "well_pressure", "name": "gauge", "times": [1, 2], "noise": 0.01}],
        forecasts=[
            {"quantity": "peak_pressure", "name": "peak"},
            {"quantity": "capacity"},
            {"quantity": "area_of_review", "name": "far", "threshold": 0.05},
            {"quantity": "area_of_review", "name": "near", "threshold": 50},
        ],
        decision={"year": 2, "alternatives": [{"rate": 0.25}, {"rate": 4}], "limits": {"peak": 3}},
    )


def tables(folder, h, seen, **more):
    """A study whose two instruments, north and south, both follow the first column of `h`."""
    d = h.iloc[:, :1].to_numpy() + np.random.default_rng(1).normal(0, 0.1, (len(h), 2))
    for name, values in ("d", d), ("seen", [seen]):
        pd.DataFrame(values, columns=["north", "south"]).to_csv(folder / f"{name}.csv", index=False)
    h.to_csv(folder / "h.csv", index=False)
    files = {"data": "d.csv", "forecasts": "h.csv", "observations": "seen.csv", "noise": 0.1} | more
    return bk.Study({"tables": files}, folder / "study.toml")


@slow
def test_the_advice_gives_the_rate_the_years_and_the_limit_that_rules_others_out(permit):
    advice = permit.decide()
    action, ruled_out, *rest = report.answer(permit)
    rate = re.search(r"([\d.]+) Mt a year$", advice.best)[1]
    assert action.startswith(f"Inject {rate} Mt a year from year 2 until year 10")
    assert f"“inject 4 Mt a year”, the chance of exceeding {LIMIT} is over 29 in 30" in ruled_out
    assert "the cap is 10%" in ruled_out
    text = " ".join(rest)
    assert "illustrative and undiscounted" in text and "Pressures are rises" in text
    assert "the answer is the prior's" in text and "efore the data" not in text
    middle = float(re.search(r"At its highest, that is about ([\d.]+) MPa", text)[1])
    assert middle == pytest.approx(advice.outcomes["highest peak"][advice.best].median(), rel=0.02)

    assert report.answer(permit, advice.at(credit=0))[0].startswith("Inject 0.25 Mt a year from year 2")
    hopeless = advice.at(**{"limits.peak": 0.01})
    assert report.answer(permit, hopeless)[0].startswith("No alternative keeps")
    assert "no alternative is allowed" in report.worth_in_words(hopeless)


@slow
def test_a_cap_within_a_chances_error_is_too_close_to_call(permit):
    advice = permit.decide()
    assert "too close" not in " ".join(report.answer(permit, advice.at(credit=0)))
    limit = advice.outcomes["highest peak"]["as planned"].quantile(0.9)
    close = advice.at(**{"limits.peak": limit})
    assert re.search(
        r"too close to call: it is .*10% ± 6% with “as planned”", " ".join(report.answer(permit, close))
    )
    assert "unresolved" in " ".join(report.answer(permit, close))
    assert "too close to call" in report.decision_table(close).loc["verdict", "as planned"]


@slow
@settings(max_examples=8)
@given(st.floats(1, 300), st.floats(0, 100), st.floats(0, 1000))
def test_the_decisions_table_can_be_checked_by_hand(permit, credit, cost, penalty):
    table = report.decision_table(permit.decide().at(credit=credit, cost=cost, penalty=penalty))
    injected, leaked, value = table.iloc[:3].replace(",", "", regex=True).to_numpy(float)
    by_hand = credit * (injected - leaked) - cost * injected - penalty * leaked
    np.testing.assert_allclose(by_hand, value, atol=0.005 * abs(value).max() + 1e-3)
    assert injected[:3] == pytest.approx([5, 3, 33], abs=0.1)


@slow
def test_after_data_each_limits_chance_stands_beside_the_earlier_one(permit):
    advice = permit.decide("tuned")
    rows = report.decision_table(advice).index
    assert {f"chance of exceeding {LIMIT}, {stage} the data" for stage in ("before", "after")} <= set(rows)
    for figure in plots.outcomes(advice), plots.exceedance(advice.forecast, advice=advice):
        assert [line.get_xdata()[0] for line in figure.axes[0].lines if line.get_label() == "limit"] == [3]


@slow
def test_the_permits_numbers(permit):
    forecast = permit.forecast()
    words, table = report.capacity(permit, forecast)
    low, best, high = table.iloc[:3, 0].astype(float)
    expected = np.percentile(forecast.samples["capacity"], [10, 50, 90])
    np.testing.assert_allclose([low, best, high], expected, atol=0.5)
    assert "calls the low one P90" in words and f"most often is {LIMIT}" in words
    far, near = report.area_of_review(permit, forecast)
    assert "over 0.05 MPa" in far and "edge is over 29 in 30" in far
    plumes = (1 - 0.11) * permit.ensemble()["reach"].values > 0.5
    at_the_edge = plumes.sum(axis=(1, 2)) > plumes[:, 1:-1, 1:-1].sum(axis=(1, 2))
    assert at_the_edge.mean() < 0.9 and f"edge is {chance(at_the_edge.mean(), 30)}" in near
    words, table = report.arrivals(permit, forecast)
    assert "0.5 m" in words and table.iloc[0, -1] == chance(forecast.arrivals.loc["old"].iloc[-1], 30)
    assert "“peak” by year 10:" in report.forecast_in_words(forecast)[0]


@slow
def test_without_observations_every_file_is_the_priors_and_none_is_stale(permit, tmp_path):
    for name in "FALSIFIED.txt", "plume_chance_2.tif", "plume_chance of mine.tif":
        (tmp_path / name).write_text("old")
    report.export(permit, [permit.forecast("DF")], tmp_path)
    assert {path.name for path in tmp_path.glob("[Fp]*")} == {"plume_chance of mine.tif"}
    for name in "summary", "forecasts", "capacity", "arrivals":
        assert set(pd.read_csv(tmp_path / f"{name}.csv")["method"]) == {"prior"}
    written = pd.read_csv(tmp_path / "decision.csv", index_col=0)
    pd.testing.assert_frame_equal(written, permit.decide("prior").table, check_index_type=False)
    maps = xr.load_dataset(tmp_path / "area_of_review_chance_2.nc")
    assert maps["chance"].equals(maps["prior_chance"]) and 0 < maps["chance"].mean() < 1
    for name in "chance", "prior_chance":
        features = json.loads((tmp_path / f"area_of_review_{name}.geojson").read_text())["features"]
        assert {each["properties"]["chance"] for each in features} == {0.1, 0.5, 0.9}
        assert (tmp_path / f"area_of_review_{name}.tif").exists()


@slow
def test_limits_with_nothing_to_choose_have_no_value(permit, tmp_path):
    peak = [{"quantity": "peak_pressure", "name": "peak"}]
    study = permit.replace(forecasts=peak, decision={"extra_years": [], "limits": {"peak": 0.01}})
    report.export(study, [study.forecast()], tmp_path)
    (row,) = pd.read_csv(tmp_path / "decision.csv").to_dict("records")
    assert np.isnan(row["expected_value"]) and row["chance_of_breach"] == 1
    text = " ".join(report.answer(study))
    assert "over the cap" in text and "EUR" not in text + assumptions(study).to_string()
    study = study.replace(decision={"extra_years": []})
    report.export(study, [study.forecast()], tmp_path)
    assert not (tmp_path / "decision.csv").exists()


@slow
def test_assumptions_are_in_words_with_units_and_without_the_unused(permit):
    rows = {(subject, setting): value for subject, setting, value in assumptions(permit).to_numpy()}
    assert rows["The aquifer", "permeability"] == "uniform from 200 to 500 mD"
    assert rows["Instrument 1", "noise"] == "0.01 MPa" and rows["Forecast 3", "threshold"] == "0.05 MPa"
    assert rows["The decision", "limit on “peak”"] == "3 MPa"
    assert not re.search(r"[._]|order|solubility|spread", " ".join(setting for _, setting in rows))


def test_the_edges_are_named(tmp_path):
    def edges(**rock):
        return report.edges(plane(tmp_path, 5000, 5000, 1000, rock=rock, wells=[well(2500, 2500, 1)]))

    assert re.findall("continued|open|closed", edges()) == ["continued"]
    assert re.findall("continued|open|closed", edges(beyond=0)) == ["open"]
    assert re.findall("continued|open|closed", edges(closed=CLOSED)) == ["closed"]


@slow
def test_a_failing_instrument_is_named_and_a_clean_export_removes_the_warning(tmp_path):
    h = pd.DataFrame({"size": np.random.default_rng(0).normal(size=60)})
    study = tables(tmp_path, h, [0, 6])
    evidence = replace(study.evidence(), instruments={"north": "north", "south": "south"})
    assert "The readings of “south” fail" in report.verdict(evidence.falsification)
    assert report.answer(study)[0].startswith("The prior is falsified")
    report.export(study, [study.forecast()], tmp_path / "out")
    assert (tmp_path / "out/FALSIFIED.txt").exists()
    study = tables(tmp_path, h, [0, 0])
    report.export(study, [study.forecast()], tmp_path / "out")
    assert not (tmp_path / "out/FALSIFIED.txt").exists()


def test_a_leak_that_few_runs_show_is_unresolved(tmp_path):
    size = np.linspace(-2, 2, 60)
    h = pd.DataFrame({"size": size, "rare": (size - 1.8).clip(0), "common": size.clip(0)})
    sentences = report.forecast_in_words(tables(tmp_path, h, [0, 0]).forecast("DF"))
    assert ["unresolved" in each for each in sentences] == [False, True, False]
    assert "only 3 of the 60" in sentences[1]


def test_an_export_never_replaces_or_removes_what_the_study_reads(tmp_path):
    h = pd.DataFrame({"size": np.linspace(-2, 2, 40)})
    for name in "capacity.csv", "summary.csv":
        h.to_csv(tmp_path / name, index=False)
    study = tables(tmp_path, h, [0, 0], forecasts="summary.csv")
    with pytest.raises(ValueError, match="which the study reads"):
        report.export(study, [study.forecast("DF")], tmp_path)
    study = tables(tmp_path, h, [0, 0], forecasts="capacity.csv")
    report.export(study, [study.forecast("DF")], tmp_path)
    assert (tmp_path / "capacity.csv").exists()
