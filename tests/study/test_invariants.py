"""A study's answer belongs to the site: not to its cells, its map's edge, its times or its names."""

import numpy as np
import pandas as pd
import pytest
from planes import NO_FIELDS, one_run, plane, well
from scipy.special import exp1

WEST = [[0, 0], [5200, 0], [5200, 6000], [0, 6000]]
TIGHT = {"permeability": {"lognormal": [60, 0.7]}, "beyond": 0}
GAUGE = {"quantity": "pressure", "x": 3500, "y": 2500, "noise": 0.02}


@pytest.mark.parametrize(
    ("cell", "refine", "x"), [(500, 1, 5050), (500, 2, 5190), (1000, 1, 4000), (750, 1, 5150)]
)
def test_nothing_gets_past_a_licence_that_ends_on_a_sealing_fault(tmp_path, cell, refine, x):
    outside = {"quantity": "mass_outside", "polygon": WEST, "times": [20]}
    gauges = [
        {"quantity": "pressure", "name": str(x), "x": x, "y": 3100, "times": [20]} for x in (5180, 5220)
    ]
    study = plane(
        tmp_path,
        9000,
        6000,
        cell,
        rock={"refine": refine, "closed": [[-np.inf, 5300, -np.inf, np.inf]]},
        wells=[well(x, 3100, 0.02)],
        faults=[{"line": WEST[1:3], "multiplier": 0}],
        forecasts=[outside, *gauges],
    )
    mass, near_side, far_side = one_run(study)
    assert mass == 0 and near_side > 1 and abs(far_side) < 1e-3


def test_a_fault_keeps_its_resistance_on_merged_cells(tmp_path):
    def behind(coarsen):
        rock = {"closed": [[-np.inf, 2400, -np.inf, np.inf]], "coarsen": coarsen, "beyond": 0}
        gauge = {"quantity": "pressure", "x": 600, "y": 600, "times": [5]}
        fault = {"line": [[2400, 0], [2400, 4800]], "multiplier": 0.01}
        sections = {
            "wells": [well(1050, 2650, 0.1, 5)],
            "faults": [fault],
            "forecasts": [gauge],
            "prior": NO_FIELDS,
        }
        return one_run(plane(tmp_path, 4800, 4800, 100, rock=rock, migration_years=1, **sections)).item()

    assert behind(4) == pytest.approx(behind(1), rel=0.05)


@pytest.mark.parametrize(("width", "cell", "west"), [(15000, 1000, 0), (9000, 600, 4000)])
def test_a_gauge_reads_theis_wherever_the_map_is_cut(tmp_path, width, cell, west):
    gauge = {"quantity": "pressure", "x": 11500, "y": 7500, "times": [25, 30]}
    sections = {"wells": [well(7500, 7500, 0.8, 25)], "forecasts": [gauge], "prior": NO_FIELDS}
    fluids = {"co2_density": 700, "co2_compressibility": 0}
    study = plane(tmp_path, width, 15000, cell, slope=0, west=west, fluids=fluids, **sections)
    k, year = 300 * 9.869e-16, 3.156e7

    def theis(years):
        return (
            0.8e9
            / 700
            / year
            * 8e-4
            / (4 * np.pi * k * 50)
            * exp1(4000**2 * 0.2 * 8.5e-10 * 8e-4 / (4 * k * years * year))
        )

    np.testing.assert_allclose(one_run(study) * 1e6, [theis(25), theis(30) - theis(5)], rtol=0.05)


@pytest.mark.slow
def test_without_observations_the_answer_is_the_priors_whatever_is_monitored(tmp_path):
    sections = {"wells": [well(2500, 2500, 1.5, 5)], "forecasts": [{"quantity": "fracture_ratio"}]}
    silent = plane(tmp_path, 5000, 5000, 1000, rock=TIGHT, **sections)
    watched = plane(tmp_path, 5000, 5000, 1000, rock=TIGHT, monitoring=[GAUGE], **sections)
    share = (silent.ensemble()["fracture_ratio"][:, -1] > 1).mean().item()
    for study in silent, watched:
        assert study.forecast().method == "prior" and not study.forecast().is_rehearsal
        assert 0.1 < study.decide().table["chance_of_breach"].item() == share < 0.9
        pd.testing.assert_frame_equal(study.forecast().settings, study.parameters())
    rehearsed = watched.replace(rehearse=True).forecast()
    assert rehearsed.is_rehearsal and rehearsed.samples.std().max() < 0.6 * silent.evidence().h.std().max()
    pd.testing.assert_frame_equal(rehearsed.samples, watched.forecast("tuned").samples)
    with pytest.raises(ValueError, match="monitors nothing"):
        silent.forecast("DF")


def test_a_decision_in_year_0_has_no_monitoring_before_it(tmp_path):
    monitoring, decision = (
        [GAUGE, GAUGE | {"name": "yearly", "every": 1}, {}],
        {"year": 0, "alternatives": [{"rate": 1}]},
    )
    study = plane(
        tmp_path, 5000, 5000, 1000, wells=[well(2500, 2500, 0.5)], monitoring=monitoring, decision=decision
    )
    assert not study.has("data") and study.replace(**{"decision.year": 3}).plan.instruments[1].times[-1] == 3


@pytest.mark.slow
def test_a_limit_sees_a_plume_that_passes_between_the_times_of_its_forecast(tmp_path):
    town = {"quantity": "saturation", "name": "town", "x": 7500, "y": 2500}
    decision = {"extra_years": [], "limits": {"town": 0.02}}
    sections = {"wells": [well(2500, 2500, 0.3)], "migration_years": 3000, "decision": decision}
    rock = {"permeability": 600, "beyond": 0}
    sparse = plane(tmp_path, 12000, 5000, 1000, slope=0.02, rock=rock, forecasts=[town], **sections)
    often = sparse.replace(forecasts=[town | {"every": 2, "until": 400}]).evidence().h.max(axis=1)
    np.testing.assert_allclose(sparse.decide().outcomes["highest town", "as planned"], often, rtol=0.02)
    assert (often > 1.3 * sparse.evidence().h.max(axis=1)).all()


@pytest.mark.slow
def test_one_more_forecast_or_another_order_or_name_changes_little(tmp_path):
    peak, area = {"quantity": "peak_pressure"}, {"quantity": "plume_area", "times": [5, 55]}
    sections = {"wells": [well(2500, 2500, 0.5, 5)], "monitoring": [GAUGE], "rehearse": True, "members": 60}
    alone = plane(tmp_path, 5000, 5000, 1000, rock=TIGHT, forecasts=[peak], **sections)
    among = alone.replace(forecasts=[{"quantity": "residual"}, area, peak | {"name": "z"}])
    first, second = alone.forecast().samples["peak_pressure"], among.forecast().samples["z"]
    bands = [np.percentile(each.iloc[:, -1], [10, 50, 90]) for each in (first, second)]
    np.testing.assert_allclose(*bands, atol=0.25 * np.ptp(bands[0]))
    flat = (among.evidence().h["z"].diff(axis=1) == 0).all()
    assert flat.sum() > 10 and (second.diff(axis=1).loc[:, flat] == 0).all(axis=None)


@pytest.mark.slow
def test_a_forecast_called_leakage_keeps_its_own_limit(tmp_path):
    decision = {"extra_years": [5], "limits": {"leakage": 3}, "leakage_limit": 1000, "penalty": 0}
    forecasts = [{"quantity": "injected", "name": "leakage"}]
    study = plane(
        tmp_path, 5000, 5000, 1000, wells=[well(2500, 2500, 0.5, 5)], forecasts=forecasts, decision=decision
    )
    table = study.decide().table
    assert study.decide().best == "close" and table["chance_of_breach: leakage"].tolist() == [0, 1]
    assert table["chance_of_breach: leakage_limit"].tolist() == [0, 0]


def test_the_fracture_margin_counts_a_members_own_pressure_and_the_sea(tmp_path):
    def margin(**prior):
        forecasts = [{"quantity": name, "times": [5]} for name in ("peak_pressure", "fracture_ratio")]
        sections = {"wells": [well(2500, 2500, 0.5, 5)], "forecasts": forecasts, "prior": NO_FIELDS | prior}
        peak, ratio = one_run(plane(tmp_path, 5000, 5000, 1000, slope=0, **sections))
        return peak / ratio

    brine = 1020 * 9.80665
    assert margin(seabed_depth=0) == pytest.approx(1500 * (15800 - brine) / 1e6)
    assert margin(seabed_depth=500) == pytest.approx(1000 * (15800 - brine) / 1e6, rel=0.01)
    raised = margin(seabed_depth=0, pressure={"range": [0.3, 0.3]})
    assert raised == pytest.approx(1500 * (15800 - 1.3 * brine) / 1e6)


@pytest.mark.slow
def test_each_alternative_carries_its_own_error_of_the_grid(tmp_path, monkeypatch):
    monkeypatch.setattr("belkit.study.forward.grid_check._REFINEMENTS", ())
    sections = {"wells": [well(2500, 2500, 1, 4)], "decision": {"extra_years": [8]}, "migration_years": 20}
    fine = plane(tmp_path, 6000, 5000, 1000, rock={"order": 1, "beyond": 0, "refine": 5}, **sections)
    coarse = fine.replace(**{"aquifer.refine": 1})
    checked = fine.replace(aquifer={k: v for k, v in fine.document["aquifer"].items() if k != "refine"})
    gains = [np.diff(each.decide().table["expected_value"]).item() for each in (coarse, checked, fine)]
    assert abs(gains[1] - gains[2]) < 0.4 * abs(gains[0] - gains[2])
    assert checked.decide().table["error"].iloc[0] > 0.4 * abs(gains[0] - gains[1])
