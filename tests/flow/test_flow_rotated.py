"""A map that was cut at an angle goes on past its edges, as any other does."""

import numpy as np
import pytest
import rasterio
from flow_sites import INF, run, theis

import belkit as bk
from belkit.grids import coarsen, north_up

WELL, YEARS = bk.Well(0, 0, 0.1, 25), np.array([1, 5, 25, 26, 35, 60])
THEIS = theis(4000, YEARS, WELL)


def axes(degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def cut(degrees, cell=700.0, shape=(17, 13), depth=lambda x, y: 1500 + 0 * x):
    """A map centred on the origin, whose `depth` is given along its own axes."""
    x, y = (cell * (np.arange(n) - (n - 1) / 2) for n in shape)
    return north_up(depth(*np.meshgrid(x, y)), axes(degrees) @ [x[0], y[0]], cell * axes(degrees))


def gauge(top, degrees, refine=1, **more):
    aquifer = bk.Aquifer(top, 50, 0.2, 200, **more)
    return run(aquifer, WELL, YEARS, gauges=[axes(degrees) @ [4000, 0]], refine=refine).gauge_pressure[:, 0]


@pytest.mark.parametrize(("degrees", "refine"), [(3, 1), (30, 1), (45, 2), (-70, 1), (160, 1)])
def test_theis_holds_at_any_angle(degrees, refine):
    np.testing.assert_allclose(gauge(cut(degrees), degrees, refine), THEIS, atol=0.03 * THEIS.max())


def test_theis_holds_on_a_coarsened_map():
    top = coarsen(cut(25, 300, (40, 30)), 3)
    np.testing.assert_allclose(gauge(top, 25), THEIS, atol=0.03 * THEIS.max())


@pytest.mark.parametrize("degrees", [10, 30, -50])
def test_a_sealing_fault_goes_on_past_the_map(degrees):
    fault = bk.Fault(np.array([(-7000, 1500), (7000, 1500)]) @ axes(degrees).T, 0)
    expected = THEIS + theis(5000, YEARS, WELL)
    np.testing.assert_allclose(
        gauge(cut(degrees), degrees, faults=[fault]), expected, atol=0.07 * expected.max()
    )


def test_closed_edges_and_an_outline_within_the_map_stay_as_they_are():
    island = cut(30, depth=lambda x, y: np.where(np.hypot(x / 1.5, y) < 3000, 1500, np.nan))
    for top, more in (island, {}), (cut(30), {"closed": [(-INF, INF, -INF, INF)]}), (cut(30), {"beyond": 0}):
        np.testing.assert_allclose(gauge(top, 30, **more), gauge(top.drop_attrs(), 30, **more), rtol=1e-6)


def test_co2_that_crosses_the_maps_own_edge_has_leaked():
    top = cut(30, 500, depth=lambda x, y: 1500 - 0.02 * x)
    aquifers = [bk.Aquifer(each, 50, 0.2, 500) for each in (top, top.drop_attrs())]
    found, held = (run(each, bk.Well(0, 0, 0.3, 10), [150]).inventory for each in aquifers)
    assert found["leaked"] == pytest.approx(held["leaked"], rel=0.05) and found["leaked"] > 0.5
    assert found["leaked"] + found["stored"] == pytest.approx(3)
    assert set(map(tuple, aquifers[0].edges().values())) == {("continued",), ()}


def test_a_study_on_rotated_files_goes_on_past_them(tmp_path):
    turned = rasterio.Affine(*(axes(30) @ [[350, 0, -5950], [0, -350, 4550]]).ravel())
    for name, value in ("top", 1500), ("thickness", 50):
        with rasterio.open(
            tmp_path / f"{name}.tif", "w", "GTiff", 34, 26, 1, None, turned, "float32"
        ) as file:
            file.write(np.full((1, 26, 34), value, "float32"))
    rock = {
        "top": "top.tif",
        "thickness": "thickness.tif",
        "porosity": 0.2,
        "permeability": 200,
        "coarsen": 2,
    }
    document = {
        "aquifer": rock,
        "prior": {"porosity": False, "permeability": False},
        "wells": [{"x": 0, "y": 0, "rate": 0.1, "years": 25}],
        "fluids": {"co2_density": 700},
    }
    study = bk.Study(document, tmp_path / "study.toml")
    aquifer, wells, fluids = study.experiment.inputs(study.member(0))
    found = run(aquifer, wells, YEARS, fluids, gauges=[(4000, 0)]).gauge_pressure[:, 0]
    np.testing.assert_allclose(found, THEIS, atol=0.03 * THEIS.max())
