"""Figures follow the user's style, and can spell any name."""

import io
import warnings

import matplotlib
import pytest
from matplotlib import font_manager
from matplotlib.figure import Figure
from PIL import Image

from belkit.plots import style


def drawing(title="Leakage"):
    figure, (ax,) = style.panels(width=style.WIDTH)
    ax.plot([0, 1], [0, 3e7], color=style.series(0), label=title)
    style.label(ax, title, "Year", "Mass [kg]")
    style.finish([ax], "")
    return figure, ax


def test_the_users_style_comes_first_and_is_left_as_it_was():
    before = matplotlib.rcParams["axes.prop_cycle"]
    _, ax = drawing()
    assert ax.lines[0].get_color() == style.SERIES[0] and matplotlib.rcParams["axes.prop_cycle"] == before
    own = {"axes.prop_cycle": matplotlib.cycler(color=["red"]), "xtick.labelsize": 17, "legend.fontsize": 5}
    with matplotlib.rc_context(own):
        _, ax = drawing()
    assert ax.lines[0].get_color() == "red"
    assert ax.get_xticklabels()[0].get_size() == 17 and ax.figure.legends[0].get_texts()[0].get_size() == 5


@pytest.mark.parametrize("size", [10, 18])
def test_text_fits_the_figure_and_the_title_clears_the_multiplier(size):
    with matplotlib.rc_context({"font.size": size}):
        figure, ax = drawing()
        png = style.image(figure)
    assert Image.open(io.BytesIO(png)).width == round(2 * style.DPI * style.WIDTH * size / 10)
    title = next(
        text for text in ax.findobj(matplotlib.text.Text) if text.get_text() == "Leakage" and text.axes
    )
    assert ax.yaxis.offsetText.get_text() == "1e7"
    assert not title.get_window_extent().overlaps(ax.yaxis.offsetText.get_window_extent())
    for text in (title, ax.xaxis.label, ax.yaxis.label):
        assert all(figure.bbox.contains(*corner) for corner in text.get_window_extent().corners())


def test_an_installed_font_supplies_letters_that_the_usual_one_lacks(monkeypatch):
    stix = font_manager.findfont("STIXGeneral")
    usual = font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap()
    letter = chr(
        min(code for code in font_manager.get_font(stix).get_charmap() if code > 999 and code not in usual)
    )
    monkeypatch.setattr(style, "_installed_fonts", lambda: [stix])
    ax = Figure().add_subplot()
    style.label(ax, f"Site {letter}")
    with warnings.catch_warnings(action="error"):  # matplotlib warns of each letter that it cannot draw
        ax.figure.savefig(io.BytesIO())


def test_alt_text_is_the_label_or_else_the_titles_and_axes():
    figure, _ = drawing("$1 and $2")
    assert style.alt_text(figure) == "$1 and $2: Mass [kg] against Year"
    figure.set_label("Leakage rises.")
    assert style.alt_text(figure) == "Leakage rises."


def test_a_shown_figure_is_saved_as_shown_unless_it_or_the_style_has_changed(tmp_path):
    (figure, ax), path = drawing(), tmp_path / "figure.png"
    png = style.image(figure)
    style.save(figure, path)
    assert path.read_bytes() == png
    with matplotlib.rc_context({"savefig.dpi": 30}):
        style.save(figure, path)
    assert Image.open(path).width == 30 * style.WIDTH
    png = style.image(figure)
    ax.axhline(1e7)
    style.save(figure, path)
    assert Image.open(path).tobytes() != Image.open(io.BytesIO(png)).tobytes()
