"""The simulator, at its default settings, against MRST-co2lab."""

import numpy as np
import pytest
from mrst_cases import CASES, load_case

import belkit as bk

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
