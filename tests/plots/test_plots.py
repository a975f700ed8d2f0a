"""Figures show the numbers that they are given, on a user's axes too, and hide nothing."""

from dataclasses import replace

import course_studies
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.text import Text

import belkit as bk
from belkit import plots
from belkit.study.evidence.surveys import Survey
from belkit.study.forecasts import direct, summarise

GRID = xr.DataArray(np.zeros((40, 60)), {"y": 500 + 1e3 * np.arange(40), "x": 500 + 1e3 * np.arange(60)})


def forecast_at(times, scale=1.0):
    """Members 0 to 100, times `scale`, at every time. The posterior is their middle half."""
    columns = pd.MultiIndex.from_product([["mass $x$ [kg]"], times], names=["quantity", "time"])
    h = pd.DataFrame(scale * np.arange(101.0)[:, None].repeat(len(times), 1), columns=columns)
    last = np.array([len(times) - 1])
    noise = {"stated": np.ones(len(times)), "spread": np.zeros(len(times))}
    evidence = bk.Evidence(
        d=h, h=h, readings=h.iloc[50], truth=h.iloc[60], real=False, reported=last, **noise
    )
    return bk.Forecast("DF", evidence, h.iloc[25:76])


def texts(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text))


def assert_tidy(figure):
    figure.draw_without_rendering()
    for legend in filter(None, [*figure.legends, *(ax.get_legend() for ax in figure.axes)]):
        box = legend.get_window_extent()
        assert not any(box.overlaps(ax.bbox) for ax in figure.axes) and box.x1 <= figure.bbox.x1


@pytest.mark.slow
@pytest.mark.parametrize(
    "times", [[np.nan], [5.0], [1.0, 2, 3, 4, 500], pd.date_range("2030", periods=6, freq="YS")], ids=len
)
def test_any_times_can_be_drawn_tidily_and_on_a_users_axes(times):
    forecast = forecast_at(times)
    for draw, given in (
        (plots.data, forecast.evidence),
        (plots.prior_forecasts, forecast.evidence),
        (plots.posterior, [forecast]),
        (plots.ranges, [forecast]),
        (plots.exceedance, forecast),
    ):
        assert_tidy(figure := draw(given))
        assert figure.get_label() and "nan" not in texts(figure)
        ax = Figure(layout="constrained").add_subplot()
        assert draw(given, ax=ax) is ax.figure and ax.has_data()
        assert_tidy(ax.figure)


def test_too_few_axes_are_refused():
    with pytest.raises(ValueError, match="2 panels, but ax gives 1"):
        plots.posterior([forecast_at([1.0])] * 2, ax=Figure().add_subplot())


def test_bands_run_from_p10_to_p90():
    bars = plots.ranges([forecast_at([1.0])]).axes[0].patches
    assert [(bar.get_x(), bar.get_x() + bar.get_width()) for bar in bars] == [(10, 90), (30, 70)]
    prior, posterior = plots.posterior([forecast_at([1.0, 2, 3, 4])]).axes[0].collections
    assert set(prior.get_paths()[0].vertices[:, 1]) == {10, 90} and prior.get_hatch()
    assert set(posterior.get_paths()[0].vertices[:, 1]) == {30, 70} and not posterior.get_hatch()


def test_a_chance_never_reads_zero():
    ax = plots.exceedance(forecast_at([1.0])).axes[0]
    assert (
        ax.lines[0].get_ydata().min() == 1 / 101 and ax.get_yticklabels()[-1].get_text() == "under\n1 in 101"
    )


def test_a_constant_forecast_says_so_and_has_no_calibration():
    constant = forecast_at([1.0, 2, 3, 4], scale=0)
    for draw in plots.posterior, plots.ranges:
        assert "0 in every member" in texts(draw([constant]))
    evidence = replace(constant.evidence, d=forecast_at([1.0, 2, 3, 4]).evidence.d)
    with pytest.raises(ValueError, match="no band to test"):
        plots.calibration([direct(evidence, 0.9)])


def test_a_falsified_prior_is_written_on_its_forecast():
    forecast = forecast_at([1.0, 2])
    wrong = replace(forecast, evidence=forecast.evidence.observing([50, 90]))
    assert "falsified" in texts(plots.ranges([wrong])) and "falsified" not in texts(plots.ranges([forecast]))


def test_surveys_are_maps_and_not_curves():
    evidence = forecast_at([1.0, 2]).evidence
    stack = (GRID + 1).expand_dims(time=[1.0, 2])
    mapped = replace(
        evidence, surveys=(Survey("seismic", False, stack, stack, ["mass $x$ [kg]"], stack < 0),)
    )
    (figure,) = plots.observations(None, mapped)
    assert len(figure.axes) == 4 and all(ax.images for ax in figure.axes)


def test_a_map_zooms_and_an_outline_follows_the_cells_edges():
    plume = (abs(GRID["y"] - 20e3) < 2e3) & (abs(GRID["x"] - 30e3) < 1e3)
    ax = plots.maps({"a": GRID}, around=plume, outlines={"seen": plume}).axes[0]
    assert ax.get_xlim() == (25, 35) and ax.get_ylim() == (14, 26)
    assert shapely.Polygon(ax.lines[0].get_xydata()).equals(shapely.box(29, 18, 31, 22))


@pytest.mark.parametrize("names", [("chance", "prior_chance"), ("p10", "p50", "p90")])
def test_either_kind_of_map_forecast_is_drawn(names):
    stack = (GRID + 0.5).expand_dims(time=[10.0])
    assert len(plots.map_forecast(xr.Dataset(dict.fromkeys(names, stack)), None).axes) == len(names)


def test_the_sites_map_has_its_fault_old_well_and_licence(small_study):
    figure = plots.site(bk.Study.load(course_studies.licensed(small_study)))
    drawn = {line.get_label(): line.get_xydata() for line in figure.axes[0].lines}
    assert drawn["fault"].tolist() == [[4, 0], [4, 18]] and drawn["legacy well"].tolist() == [[7.5, 12.5]]
    assert shapely.Polygon(drawn["polygon of “outside the licence”"]).area == 35
    assert_tidy(figure)


def test_a_sweep_shows_each_setting():
    table = summarise([direct(forecast_at([1.0, 2]).evidence, 0.9)])
    figure = plots.sweep(pd.concat([table.assign(seed=seed) for seed in (3, 4)], ignore_index=True), ["seed"])
    assert [tick.get_text() for tick in figure.axes[0].get_xticklabels()] == ["3", "4"]
    assert_tidy(figure)


def test_the_prior_is_drawn_alone_and_without_the_rehearsals_truth():
    forecast = forecast_at([1.0, 2, 3, 4])
    prior = bk.Forecast("prior", forecast.evidence, forecast.evidence.h)
    for figure in plots.posterior([prior]), plots.ranges([prior]), plots.exceedance(prior):
        assert not any(word in texts(figure) for word in ("posterior", "after", "truth"))


def test_a_forecast_is_drawn_with_its_limit():
    lines = plots.posterior([forecast_at([1.0])], limits={"mass $x$ [kg]": 120}).axes[0].lines
    assert [line.get_ydata()[0] for line in lines if line.get_label() == "limit"] == [120]


@pytest.mark.slow
def test_the_pair_plot_picks_the_settings_that_narrow_most_whatever_their_scale():
    rng = np.random.default_rng(0)
    prior, posterior = (pd.DataFrame(rng.normal(size=(200, 6)), columns=list("abcdef")) for _ in range(2))
    posterior *= [1, 0.1, 1, 0.2, 0.3, 0.4]
    for frame in prior, posterior:
        frame["f"] *= 1e6
    figure = plots.pairs(prior, posterior)
    assert [title for ax in figure.axes if (title := ax.get_title("left"))] == list("bdef")
    np.testing.assert_allclose(figure.axes[4].collections[1].get_offsets(), posterior[["b", "d"]])
