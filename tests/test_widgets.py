"""Pages, without a browser."""

import html
import re
import shlex
import tomllib
from types import SimpleNamespace

import nbformat
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_course import write_tables

import belkit as bk
from belkit import widgets
from belkit.cli import _parser
from belkit.plots.style import label, panels
from belkit.project import as_toml
from belkit.report.page import answer
from belkit.widgets import Page, amount, choice, slider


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


def command(output):
    """The options of the `belkit run` in an output, or None."""
    line = re.search("<code.*?>(.*)</code>", output["text/html"])
    return line and _parser().parse_args(shlex.split(html.unescape(line[1]))[3:])


def test_an_error_after_a_move_replaces_the_results_and_the_widget_goes_on(screen, tmp_path):
    page = Page(bk.Study.load(write_tables(tmp_path), noise_level=2.5))
    page.explore(lambda noise_level: [f"is {1 / (noise_level - 0.5):g}"], "noise_level")
    control, _, live = screen[0].children
    assert screen[2]["text/plain"] == "is 0.5"
    control.value = 0.5
    assert "ZeroDivisionError" in live.value and "is 0.5" not in str(screen[1:])
    control.value = 1.0
    assert "is 2" in live.value and screen[1]["text/plain"] == "is 2"


def test_the_line_sets_every_key_and_goes_when_it_would_not_give_the_figure(screen):
    page = Page.from_parameters({"seed": 123456789012, "overrides": {"name": "it's <b>"}})
    penalty, view = slider("Penalty", 20.0, 0, 200, 1, key="decision.penalty"), choice("View", "ab")
    page.explore(lambda **_: [], name="decision", penalty=penalty, view=view)
    penalty.value = 100 / 3
    again = bk.Study.load(**dict(command(screen[1]).p))
    assert again.overrides == {"seed": 123456789012, "name": "it's <b>", "decision.penalty": 100 / 3}
    view.value = "b"
    assert not command(screen[1])
    page.explore(lambda **_: [], name="member", member=slider("Member", 0, 0, 9, 1))
    assert not command(screen[-1])


def test_a_typed_amount_is_never_clamped_and_a_reset_redraws_once(screen):
    drawn = []
    credit, view = amount("Credit", 35, key="decision.credit"), choice("View", "ab")
    Page(bk.Study.load()).explore(lambda **values: drawn.append(values) or [], credit=credit, view=view)
    credit.value, view.value = -1e12 - 0.5, "b"
    assert drawn[-1] == {"credit": -1e12 - 0.5, "view": "b"}
    screen[0].children[-2].click()
    assert drawn[3:] == [{"credit": 35, "view": "a"}]
    credit.value = 120
    assert drawn[4:] == [{"credit": 120, "view": "a"}]


def test_a_widgets_answer_has_its_figure_apart_from_its_words_and_no_command(monkeypatch):
    def display(data, metadata=None, **_):
        outputs.append(nbformat.from_dict({"data": data, "metadata": metadata or {}}))

    outputs, (figure, (ax,)) = [], panels(height=1)
    label(ax, "Spread", "Year", "Mt")
    monkeypatch.setattr(widgets, "display", display)
    Page(bk.Study.load()).explore(
        lambda credit: ["Go on.", figure, f"At {credit:g}."],
        name="answer",
        credit=amount("Credit", 35, key="decision.credit"),
    )
    shown = answer([SimpleNamespace(cells=[{"outputs": outputs}])])
    assert [data["text/plain"] for data in shown if "image/png" not in data] == ["Go on.", "At 35."]
    assert len(shown) == 3 and "belkit run" not in str(shown) and "belkit run" in str(outputs)


words = st.text(st.characters(codec="utf-8", exclude_characters="\x7f"))
scalars = st.integers() | st.floats(allow_nan=False) | st.booleans() | words | st.dates()


@given(st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(words, inner), max_leaves=5))
def test_any_value_survives_the_command_line(value):
    assert tomllib.loads(f"value = {as_toml(value)}")["value"] == value


def test_a_noise_slider_that_can_change_nothing_is_not_shown(screen, tmp_path):
    page = Page(bk.Study.load(write_tables(tmp_path), **{"tables.noise": 2.0}))
    page.explore(lambda **values: [str(sorted(values))], "noise_level", "mda_iterations")
    assert [control.description for control in screen[0].children[:-1]] == ["MDA iterations", "Reset"]
    assert screen[2]["text/plain"] == "['mda_iterations', 'noise_level']"


def test_slow_work_waits_for_its_button_only_in_jupyterlab(screen, monkeypatch):
    def work(progress):
        if progress:
            progress(1, 2)
        return {"result": "finished"}

    page = Page(bk.Study.load())
    page.on_request("Go", work, done=False)
    assert screen.pop()["text/plain"] == "finished"
    monkeypatch.setenv("JPY_SESSION_NAME", "notebook.ipynb")
    page.on_request("Go", work, done=False)
    button, bar = screen[0].children[0].children
    assert "finished" not in screen[1]["text/html"]
    button.click()
    assert "finished" in screen[1]["text/html"] and bar.value == 0.5


def test_tables_show_shares_and_keep_users_names_as_text(screen):
    name = r"<i>$\cost$</i>" + "." * 100
    columns = {
        "time": pd.to_datetime(["2030-01-01", None]),
        "p50": [2.0, np.nan],
        "chance_best": [0.25, 0.001],
    }
    Page(bk.Study.load()).show(name, pd.DataFrame(columns, pd.Index([name, "b"], name="quantity")))
    assert all("<i>" not in item["text/html"] and "mathjax_ignore" in item["text/html"] for item in screen)
    cells = re.findall("<td>(.*)</td>", screen[1]["text/html"])
    assert cells == [html.escape(name), "2030-01-01", "2", "25%", "b", "", "", "under 1%"]
