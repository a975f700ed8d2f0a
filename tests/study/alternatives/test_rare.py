"""Rare breaches get more members, and a chance near the cap is too close to call."""

import numpy as np
import pytest

import belkit as bk

MODEL = """
import xarray as xr

def run(member):
    series = {"gauge": member["z"], "leak": max(member["z"] - member["edge"], 0), "pay": -member["edge"]}
    return xr.Dataset({name: ("time", [value]) for name, value in series.items()}, {"time": [1.0]})
"""


def study(folder, edge, **more):
    (folder / "model.py").write_text(MODEL)
    (folder / "seen.csv").write_text(f"year,gauge\n1,{edge + 0.4}")
    document = {
        "simulator": "model.py:run",
        "parameters": {"z": {"normal": [0, 1]}, "edge": edge},
        "monitoring": [{"quantity": "gauge", "noise": 0.2}],
        "forecasts": [{"quantity": "leak"}],
        "decision": {"limits": {"leak": 0}},
    }
    return bk.Study(document | more, folder / "study.toml")


@pytest.mark.slow
def test_members_are_added_until_a_rare_breach_is_resolved(tmp_path):
    grown = study(tmp_path, 1.8, observations="seen.csv")
    assert 200 < len(grown.evidence().d) == len(grown.parameters()) <= 2000
    assert (grown.parameters()["z"] > 1.8).sum() >= 20 and not grown.decide().unresolved
    assert grown.decide().table["chance_of_breach"].item() == pytest.approx(0.94, abs=0.15)

    stated = grown.replace(members=200)
    assert list(stated.decide().unresolved.values()) == [(stated.parameters()["z"] > 1.8).sum()]
    assert len(study(tmp_path, 1.8).parameters()) == 200  # Without data, so small a chance cannot decide.


@pytest.mark.slow
def test_a_chance_within_its_error_of_the_cap_is_too_close_to_call(tmp_path):
    decision = {
        "limits": {"leak": 0},
        "value": "pay",
        "alternatives": [{"name": "bold", "parameters": {"edge": 1.25}}],
    }
    advice = study(tmp_path, 9, members=100, decision=decision).decide()
    chance, error = advice.table.loc["bold", ["chance_of_breach: leak", "chance_of_breach_error: leak"]]
    assert error == pytest.approx(np.sqrt(chance * (1 - chance) / 99))
    assert (
        "bold" in advice.at(max_chance=chance + error).too_close
        and "bold" in advice.at(max_chance=chance - error).too_close
    )
    assert not advice.at(max_chance=chance + 3 * error).too_close


@pytest.mark.slow
def test_no_members_are_added_where_the_data_rule_out_a_commoner_value(tmp_path):
    far = study(tmp_path, 1.8, observations="seen.csv", forecasts=[{"quantity": "gauge", "name": "leak"}])
    far = far.replace(**{"decision.limits.leak": 1.8})
    (tmp_path / "seen.csv").write_text("year,gauge\n1,0")
    assert len(far.parameters()) == 200 and 0 < (far.parameters()["z"] > 1.8).sum() < 20
    assert not far.decide().unresolved and far.decide().table["chance_of_breach"].item() == 0
