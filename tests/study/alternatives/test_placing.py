"""Where to put the wells."""

import numpy as np
import pytest
from planes import CLOSED, NO_FIELDS, plane, well

import belkit as bk
from belkit.study.forward.schedules import Layout


@pytest.fixture
def tanks(tmp_path, monkeypatch):
    """Two sealed tanks, of which the eastern is twice as large. Few members suffice, since they are nearly alike."""
    for name, count in ("_SEARCHING", 4), ("_JUDGING", 4), ("_SCREENED", 4), ("_STEPS", 4), ("_PARTNERS", 3):
        monkeypatch.setattr(f"belkit.study.alternatives.placing.{name}", count)
    rock = {"closed": CLOSED, "permeability": 2000, "porosity": {"uniform": [0.19, 0.21]}}
    fault = {"line": [[4000, 0], [4000, 3000]], "multiplier": 0}
    sections = {"wells": [well(500, 1500, 0.05, 10, name="A-1")], "faults": [fault], "prior": NO_FIELDS}
    return plane(tmp_path, 12000, 3000, 1000, slope=0, rock=rock, migration_years=1, **sections)


@pytest.mark.slow
def test_one_well_goes_to_the_larger_tank_and_two_go_to_one_each(tanks):
    one, two = (tanks.place_wells(count) for count in (1, 2))
    assert [each.name for each in one.wells] == ["A-1"] and one.wells[0].x >= 5500
    west, east = sorted(two.wells, key=lambda each: each.x)
    assert west.x <= 2500 and east.x >= 5500
    np.testing.assert_allclose(
        [each.injected(np.array([10]))[0] for each in (west, east)], [0.5 / 3, 1 / 3], rtol=0.1
    )
    own = one.placement.table["low"]["the study's own"]
    np.testing.assert_allclose(
        [each.placement.table["low"]["placed"] / own for each in (one, two)], [2, 3], rtol=0.07
    )
    assert tanks.place_wells(1, within=[[0, 0], [4000, 0], [4000, 3000], [0, 3000]]).wells[0].x < 4000
    capacity = tanks.capacity_map(places=4)
    assert capacity.sel(x=3500).isnull().all() and capacity.max() / capacity.min() == pytest.approx(
        2, rel=0.07
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"count": 1, "within": [[3000, 0], [5000, 0], [5000, 3000], [3000, 3000]]}, "no room"),
        ({"count": 0}, "whole number of wells"),
        ({"count": 1, "goal": "profit"}, "no goal 'profit'"),
    ],
)
def test_what_cannot_be_placed_is_refused_before_any_run(tanks, tmp_path, asked, message):
    with pytest.raises(ValueError, match=message):
        tanks.replace(store="store").place_wells(**asked)
    assert not list(tmp_path.rglob("*.nc"))


def test_a_layout_keeps_the_past_and_the_producers_and_shares_the_plan():
    wells = bk.Well(0, 0, [1, 2], [3, 7], name="old"), bk.Well(5, 5, -1, 10, name="relief")
    changed = Layout(4, ((10, 10, 0.25), (20, 20, 0.75))).apply(wells)
    assert [each.name for each in changed] == ["old", "relief", "placed 1", "placed 2"]
    injected = [each.injected(np.array([4, 10])) for each in changed]
    np.testing.assert_allclose(injected, [[5, 5], [0, 0], [0, 3], [0, 9]])
    assert set(changed[1].rate) == {-1}
