"""Pages, without a browser."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import belkit as bk
from belkit import plots, widgets
from belkit.study.evidence import Evidence
from belkit.study.forecasts import direct, table_one


@pytest.fixture
def screen(monkeypatch):
    """What is displayed, with updates made in place."""
    shown = []

    def display(item, **_):
        shown.append(item)
        place = len(shown) - 1
        return SimpleNamespace(update=lambda new, **_: shown.__setitem__(place, new))

    monkeypatch.setattr(widgets, "display", display)
    return shown


def test_an_error_after_a_move_is_shown_and_the_widget_goes_on(screen):
    page = widgets.Page(bk.Study.load(seed=3, noise_level=2.5))
    page.explore(lambda noise_level: [f"{1 / (noise_level - 0.5):g}"], "noise_level", name=None)
    control = screen[0].children[0]
    assert (
        "belkit run -p seed 3 -p noise_level 2.5<" in screen[1]["text/html"]
        and screen[2]["text/plain"] == "0.5"
    )
    control.value = 0.5
    assert "ZeroDivisionError" in screen[1]["text/html"]
    control.value = 1.0
    assert "noise_level 1<" in screen[1]["text/html"] and screen[2]["text/plain"] == "2"


def test_slow_work_waits_for_its_button_only_in_jupyterlab(screen, monkeypatch):
    def work(progress):
        if progress:
            progress(1, 2)
        return {"result": "finished"}

    page = widgets.Page(bk.Study())
    page.on_request("Go", work, done=False)
    assert screen.pop()["text/plain"] == "finished"
    monkeypatch.setenv("JPY_SESSION_NAME", "notebook.ipynb")
    page.on_request("Go", work, done=False)
    button, bar = screen[0].children
    assert "finished" not in screen[1]["text/html"]
    button.click()
    assert "finished" in screen[1]["text/html"] and bar.value == 0.5


@pytest.mark.parametrize(
    "times", [[1.0, 2, 3], pd.date_range("2030", periods=3), [np.nan], [pd.Timestamp("2030")]]
)
def test_users_names_stay_text_whatever_their_times(screen, times):
    name = r"<i>$\cost$</i>"
    columns = pd.MultiIndex.from_product([[name], times], names=["quantity", "time"])
    d = pd.DataFrame(np.random.default_rng(0).normal(size=(40, len(times))), columns=columns)
    evidence = Evidence(d, 2 * d, d.iloc[0], np.full(len(times), 0.1), d.iloc[0], 0, "Time")
    forecast = direct(evidence, 0.9)
    figures = plots.data(evidence), plots.prior_forecasts(evidence), plots.posterior([forecast])
    widgets.Page(bk.Study()).show(name, table_one([forecast]), *figures, plots.exceedance([forecast]))
    assert all("&lt;i&gt;" in item["text/html"] and "<i>" not in item["text/html"] for item in screen[:2])
    assert all("image/png" in item for item in screen[2:])
