"""The simulator, against MRST-co2lab and OPM Flow, and against itself on finer cells."""

from dataclasses import replace

import numpy as np
import pytest
from mrst_cases import CASES, load_case, load_opm_case, opm_errors, radial_case, radial_errors

import belkit as bk
from belkit.flow.simulation import follow

OURS_AND_MRSTS = {"free": "free", "residual": "residual", "leaked": "leaked", "structural": "free_in_traps"}


@pytest.mark.parametrize("case", CASES)
def test_the_inventory_is_within_one_and_a_half_percent_of_the_injected_mass(reference_data, case):
    inputs, inventory, _ = load_case(reference_data / "mrst" / case)
    run, expected = bk.simulate(**inputs), inventory.loc[inputs["times"]]
    for ours, theirs in OURS_AND_MRSTS.items():
        np.testing.assert_allclose(run[ours], expected[theirs], atol=0.015 * expected["injected"].max())
    if case.startswith("utsira"):
        assert run["leaked"].sel(time=40) == pytest.approx(expected["leaked"][40], rel=0.1)


@pytest.mark.parametrize("case", CASES)
def test_the_well_cell_matches_in_every_year(reference_data, case):
    inputs, _, expected = load_case(reference_data / "mrst" / case)
    well = inputs["wells"][0]
    expected = expected.loc[: well.years]
    row, column = inputs["aquifer"].locate(well.x, well.y)
    run = bk.simulate(**inputs | {"times": expected.index}).isel(y=row, x=column)
    np.testing.assert_allclose(run["saturation"], expected["co2_saturation"], rtol=0.1)
    np.testing.assert_allclose(run["saturation"][4:], expected["co2_saturation"][4:], rtol=0.03)
    np.testing.assert_allclose(run["overpressure"], expected["overpressure_pa"], rtol=0.03)


def test_dissolution_is_near_the_coarse_reference(reference_data):
    inputs, inventory, _ = load_case(reference_data / "mrst" / "domes_dissolution")
    run = bk.simulate(**inputs)
    np.testing.assert_allclose(run["dissolved"][1:], inventory["dissolved"][inputs["times"][1:]], rtol=0.1)


@pytest.mark.parametrize("case", ["basin", "compartment"])
def test_the_plume_and_gauges_are_within_four_percent_of_opm_flow(reference_data, case):
    errors = opm_errors(reference_data / "opm" / case)
    if case == "basin":
        del errors["well"]
    assert max(errors.values()) < 0.04


@pytest.mark.parametrize("case", ["radial_monthly", "radial_steady"])
@pytest.mark.parametrize("cell, offset, refine", [(300, (0, 0), 1), (1000, (0, 0), 2), (2200, (0.4, 0.3), 1)])
def test_the_bore_and_a_gauge_follow_opm_flow_on_rings(reference_data, case, cell, offset, refine):
    errors = radial_errors(reference_data / "opm" / case, cell, offset, refine)
    assert np.sqrt((errors**2).mean(axis=0)).max() < 0.035 and abs(errors).max() < 0.06


def test_the_area_of_review_reaches_as_far_as_opm_flows_pressure(reference_data):
    inputs, history = radial_case(reference_data / "opm" / "radial_steady", 1000, width=7000)
    run = follow(**inputs, so_far=True)
    for row in (1, 5, 20):
        assert run.area_of_review(history["at_5_km"][row], 1)[row] == pytest.approx(np.pi * 5000**2, rel=0.08)


def test_a_sharp_interface_misses_opm_flow(reference_data):
    folder = reference_data / "opm" / "compartment"
    sharp = replace(load_opm_case(folder)[0]["fluids"], entry_pressure=0)
    assert opm_errors(folder, fluids=sharp)[75] > 3 * opm_errors(folder)[75]


@pytest.mark.slow
def test_utsiras_leakage_is_near_that_on_finer_cells(reference_data):
    inputs = load_case(reference_data / "mrst" / "utsira")[0] | {"order": 2}
    coarse, fine = (bk.simulate(**inputs, refine=refine)["leaked"].values for refine in (1, 3))
    assert (abs(coarse - fine) < [3, 10, 10]).all()
