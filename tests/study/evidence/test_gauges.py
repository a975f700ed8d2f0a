"""Real wells' files: rate histories, and gauges with their units, baselines and errors."""

import numpy as np
import pandas as pd
import pytest
from planes import one_run, opm_well, plane, well

BORE = {"quantity": "well_pressure", "name": "gauge", "well": "A-1", "noise": 0.02}


def gauged(folder, text, **entry):
    (folder / "gauge.csv").write_text(text)
    sections = {"wells": [well(2500, 2500, 0.3, 5, name="A-1")], "monitoring": [BORE | entry]}
    return plane(folder, 5000, 5000, 1000, start_date="2030-01-01", observations="gauge.csv", **sections)


@pytest.mark.parametrize(("unit", "size"), [("MPa", 1), ("bar", 10), ("kPa", 1000), ("psia", 145.03774)])
def test_readings_may_be_absolute_and_in_any_unit(tmp_path, unit, size):
    text = f"date,gauge [{unit}]\n2029-12-01,{15 * size}\n2031-01-01,{16 * size}\n2032-01-01,{16.5 * size}\n"
    plan = gauged(tmp_path, text, baseline=15 * size).plan
    assert plan.measured["value"].to_dict() == pytest.approx({("gauge", 1): 1, ("gauge", 2): 1.5})
    assert "1 readings are from before start_date" in " ".join(plan.notes)


@pytest.mark.parametrize(
    ("text", "entry", "message"),
    [
        ("year,gauge [bar]\n1,160\n2,165", {}, "look absolute.*baseline"),
        ("year,gauge [bar]\n1,10\n2,15", {"baseline": 150}, "from its baseline"),
        ("year,gauge [bar]\n1,260\n2,265", {"baseline": 15}, "from its baseline"),
        ("year,gauge [m]\n1,10\n2,15", {}, "not a known unit of pressure"),
    ],
)
def test_readings_on_another_level_are_refused_before_any_run(tmp_path, text, entry, message):
    with pytest.raises(ValueError, match=message):
        gauged(tmp_path, text, **entry).replace(store="store").simulate()
    assert not list(tmp_path.rglob("*.nc"))


def test_a_long_log_is_thinned_and_says_so(tmp_path):
    times = pd.date_range("2030-01-02", periods=5000, freq="h")
    plan = gauged(tmp_path, pd.DataFrame({"date": times, "gauge [MPa]": 1.0}).to_csv(index=False)).plan
    assert (
        len(plan.measured) == len(plan.instruments[0].times) == 400 and "4,600 were skipped" in plan.notes[-1]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("entry", "readings_worth"),
    [
        ({"every": 1}, 4),
        ({"every": 1 / 12, "error_years": 0}, 48),
        ({"every": 1 / 12}, 2.7),
        ({"every": 1 / 52}, 2.7),
        ({"every": 1, "offset": 10}, 0),
    ],
)
def test_reading_a_gauge_more_often_buys_no_certainty(tmp_path, entry, readings_worth):
    """What the readings say of a constant, as a number of independent ones."""
    sections = {
        "wells": [well(2500, 2500, 0.3, 4, name="A-1")],
        "monitoring": [BORE | entry],
        "migration_years": 1,
    }
    errors = plane(tmp_path, 3000, 3000, 1000, rock={"beyond": 0}, **sections).evidence().errors
    assert (errors.whiten(np.full(len(errors.sd), 0.02)) ** 2).sum() == pytest.approx(readings_worth, abs=0.4)


def test_the_plan_and_the_alternatives_go_on_from_the_history(tmp_path):
    (tmp_path / "rates.csv").write_text(
        "date,rate [Mt/year]\n2030-01-01,0.4\n2031-01-01,0\n2032-01-01,0.2\n2033-01-01,0"
    )
    wells = [well(2500, 2500, 0.5, 2, name="A-1", history="rates.csv")]
    changes = [
        {"rate": 0.1},
        {"wells": [{"name": "A-1", "x": 1500, "y": 1500}, {"name": "B", "x": 500, "y": 500, "rate": 1}]},
    ]
    forecasts = [{"quantity": "injected", "times": [1.5, 3, 9]}]
    study = plane(
        tmp_path,
        5000,
        5000,
        1000,
        start_date="2030-01-01",
        wells=wells,
        forecasts=forecasts,
        decision={"alternatives": changes},
    )
    np.testing.assert_allclose(one_run(study), [0.4, 0.6, 1.6])
    assert study.decision_year == 3 and tmp_path / "rates.csv" in study.inputs()
    _, slower, moved = (
        change and change.apply(study.wells)
        for change in study.model.alternatives(study.settings.decision).values()
    )
    np.testing.assert_allclose(slower[0].injected(np.array([3, 9])), [0.6, 0.8])
    assert [(each.name, each.x) for each in moved] == [("A-1", 2500), ("A-1", 1500), ("B", 500)]
    np.testing.assert_allclose(
        [each.injected(np.array([3, 9])) for each in moved], [[0.6, 0.6], [0, 1], [0, 2]]
    )
    with pytest.raises(ValueError, match="history runs to year 3"):
        study.replace(**{"decision.year": 2}).check()


@pytest.mark.slow
def test_a_step_in_a_gauge_is_named_beside_an_outline(tmp_path):
    gauge = {"quantity": "pressure", "name": "gauge", "x": 4500, "y": 4500, "every": 1, "noise": 0.02}
    outline = {"quantity": "outline", "times": [4, 8, 12], "error_length": 500}
    sections = {"wells": [well(2500, 2500, 0.3, 12)], "monitoring": [gauge, outline], "migration_years": 1}
    evidence = plane(tmp_path, 6000, 6000, 500, members=80, rock={"beyond": 0}, **sections).evidence()
    names, times = (evidence.d.columns.get_level_values(level) for level in (0, 1))
    stepped = evidence.observing(evidence.d_obs + 0.2 * ((names == "gauge") & (times > 6)))
    assert not evidence.falsified and stepped.falsification.failed == ["gauge"]


@pytest.mark.slow
@pytest.mark.parametrize(("case", "cell"), [("radial_monthly", 1000), ("radial_steady", 1500)])
def test_a_gauge_that_opm_flow_simulated_is_neither_refused_nor_misread(reference_data, tmp_path, case, cell):
    study, history, permeability = opm_well(reference_data / "opm" / case, tmp_path, cell)
    pd.DataFrame({"year": history["year"], "gauge [Pa]": history["bore"]}).to_csv(
        tmp_path / "gauge.csv", index=False
    )
    uncertain = {"aquifer.permeability": {"lognormal": [1.3 * permeability, 0.5]}}
    study = study.replace(
        members=60, observations="gauge.csv", monitoring=[BORE | {"noise": 0.005}], **uncertain
    )
    low, high = study.forecast().settings["aquifer.permeability"].quantile([0.1, 0.9])
    assert (
        not study.forecast().falsified
        and 0.75 * permeability < low < permeability < high < 1.3 * permeability
    )
