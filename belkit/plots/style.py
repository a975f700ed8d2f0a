"""One visual vocabulary, in Okabe and Ito's colour-blind-safe colours. The user's matplotlib style comes first."""

import io
import re
import textwrap
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

PRIOR, POSTERIOR, OBSERVED, LIMIT = "#999999", "#0072B2", "#D55E00", "#882255"
# For things that are only different from each other: clusters, alternatives, methods.
SERIES = ["#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#332288", "#882255", "#999933", "#44AA99"]
_OURS = "belkit"
WIDTH = 10.0  # inches, which fits a laptop's JupyterLab at DPI
DPI = 90  # on the page. A PNG has twice as many dots each way, for dense screens.
_DEFAULTS = {
    "axes.prop_cycle": cycler(color=SERIES),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": "medium",
    "legend.edgecolor": "none",
    "legend.fontsize": "small",
    "xtick.labelsize": "small",
    "ytick.labelsize": "small",
}
# Each figure's last `image`, so that saving it does not draw it again.
_drawn: WeakKeyDictionary[Figure, bytes] = WeakKeyDictionary()


def setting(key: Any) -> Any:
    """One of matplotlib's rcParams: the user's value if they have changed it, or else ours."""
    value = matplotlib.rcParams[key]
    return _DEFAULTS.get(key, value) if value == matplotlib.rcParamsDefault[key] else value


def panels(
    count: int = 1,
    across: int = 3,
    ax: Any = None,
    height: float = 2.3,
    left: float = 0.8,
    right: float = 0.2,
    below: float = 0.5,
    width: float | None = None,
) -> tuple[Figure, list[Axes]]:
    """`count` axes with these margins in inches, or else the user's `ax`, which may be several.

    A layout engine would double the time that a slider waits. Instead the figure grows with the style's lettering.
    """
    if ax is not None:
        axes = list(np.ravel(ax))
        if len(axes) != count:
            raise ValueError(f"This figure has {count} panels, but ax gives {len(axes)}.")
        return axes[0].figure, axes
    columns = 2 if (count, across) == (4, 3) else min(count, across)
    rows, width = -(-count // columns), width or (WIDTH if columns > 1 else 0.7 * WIDTH)
    header, above, footer = 0.35, 0.55, 0.2
    total, share = header + rows * (above + height + below) + footer, width / columns
    figure = Figure(figsize=(width * _lettering(), total * _lettering()), dpi=DPI)
    figure.set_gid(_OURS)
    FigureCanvasAgg(figure)
    for row, column in list(np.ndindex(rows, columns))[:count]:
        bottom = total - header - (row + 1) * (height + above) - row * below
        box = (column * share + left) / width, bottom / total, (share - left - right) / width, height / total
        _dress(figure.add_axes(box))
    return figure, figure.axes


def label(ax: Axes, title: Any = "", x: Any = "", y: Any = "") -> None:
    """Title and label any axes, the user's too."""
    pad = max(setting("axes.titlepad"), 14 * _lettering())  # clears the multiplier above the y axis
    place = {"loc": setting("axes.titlelocation"), "pad": pad, "y": 1.0}
    letters = max(int(13 * ax.bbox.width / ax.figure.dpi / _lettering()), 28)
    find_fonts(ax.set_title(wrapped(title, letters), fontsize=setting("axes.titlesize"), **place))
    find_fonts(ax.set_xlabel(wrapped(x, letters + 4)))
    find_fonts(ax.set_ylabel(plain(y)))


def finish(axes: Sequence[Axes], description: str, falsified: bool = False) -> Figure:
    """Add the alt text and one legend: above our own panels, or to the right of the user's. Returns the figure."""
    figure: Any = axes[0].figure
    entries = {name: line for ax in axes for line, name in zip(*ax.get_legend_handles_labels(), strict=True)}
    names, owner = [wrapped(name, 50) for name in entries], axes[-1]
    look = {"fontsize": setting("legend.fontsize"), "edgecolor": setting("legend.edgecolor")}
    place: dict[str, Any] = {"bbox_to_anchor": (1, 1)}
    if figure.get_gid() == _OURS:
        figure.set_label(description)
        fits = sum(len(name) + 6 for name in names) < 15 * figure.get_figwidth() / _lettering()
        owner, place = figure, {"ncols": len(names) if fits else -(-len(names) // 2), "columnspacing": 1}
    if entries:
        find_fonts(owner.legend(entries.values(), names, loc="upper left", **look, **place))
    if falsified:
        figure.text(0.01, 0.01, "The prior is falsified: do not trust this.", color=OBSERVED, va="bottom")
    return figure


def draw_limit(line: Callable[..., Any], value: float) -> None:
    """A limit, by an axes' `axhline` or `axvline`."""
    line(value, color=LIMIT, lw=1.6, label="limit")


def wrapped(text: Any, letters: int) -> str:
    """Text on at most two lines, without the quotation marks that a name needs in a sentence."""
    return plain(textwrap.fill(re.sub("[“”]", "", str(text)), letters, max_lines=2, placeholder="…"))


def plain(text: Any) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def ink() -> str:
    """The colour of the truth and of guide lines: that of the text, so that they show on a dark style too."""
    return setting("text.color")


def series(index: int) -> str:
    colours = setting("axes.prop_cycle").by_key().get("color", SERIES)
    return colours[index % len(colours)]


def sign(figure: Figure, credit: str) -> Figure:
    """Write the study's name in the figure's corner."""
    figure.text(0.995, 0.01, plain(credit), color=PRIOR, fontsize="small", ha="right", va="bottom")
    return figure


def image(figure: Figure) -> bytes:
    """The figure as a PNG, drawn once and lightly compressed, because a slider waits for it."""
    find_fonts(figure)
    figure.set_dpi(2 * DPI)
    file = io.BytesIO()
    FigureCanvasAgg(figure).print_png(file, pil_kwargs={"compress_level": 1})
    _drawn[figure] = file.getvalue()
    return file.getvalue()


def save(figure: Figure, path: Path) -> None:
    """Write the figure in the format that the file's suffix names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    keys: list[Any] = [f"savefig.{word}" for word in ("dpi", "bbox", "facecolor", "edgecolor", "transparent")]
    is_usual = all(setting(key) == matplotlib.rcParamsDefault[key] for key in keys)
    if path.suffix == ".png" and is_usual and figure in _drawn and not figure.stale:
        path.write_bytes(_drawn[figure])
        return
    find_fonts(figure)
    figure.savefig(path, dpi=2 * DPI if setting("savefig.dpi") == "figure" else None)


def alt_text(figure: Figure) -> str:
    """What a figure shows, for those who cannot see it: its label, or else its titles and axes."""
    described = []
    for ax in figure.axes:
        title = ax.get_title("left") or ax.get_title() or ax.get_title("right")
        axes = " against ".join(filter(None, [ax.get_ylabel(), ax.get_xlabel()]))
        described.append(": ".join(filter(None, [title, axes])).replace(r"\$", "$"))
    return str(figure.get_label()) or "; ".join(dict.fromkeys(filter(None, described)))


def find_fonts(artist: Artist) -> None:
    """Let installed fonts supply the letters that the style's font lacks, in all of an artist's text."""
    for text in artist.findobj(Text):
        if not text.get_text().isascii():
            own = _letters(font_manager.findfont(text.get_fontproperties()))
            others = [_family_with(letter) for letter in text.get_text() if ord(letter) not in own]
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *filter(None, others)])))


@cache
def _family_with(letter: str) -> str | None:
    # The system is asked, because matplotlib's own list lacks fonts that were installed after its first use.
    for path in _installed_fonts():
        if ord(letter) in _letters(path):
            with suppress(RuntimeError):  # a font of bitmaps, which cannot be scaled
                font_manager.fontManager.addfont(path)
                return font_manager.get_font(path).family_name
    return None


@cache
def _installed_fonts() -> list[str]:
    """With matplotlib's usual font first, which has the subscript of CO₂."""
    return [font_manager.findfont("DejaVu Sans"), *sorted(font_manager.findSystemFonts())]


@cache
def _letters(font_file: str) -> frozenset[int]:
    try:
        return frozenset(font_manager.get_font(font_file).get_charmap())
    except (OSError, RuntimeError):
        return frozenset()


def _dress(ax: Axes) -> None:
    for side in ("top", "right"):
        ax.spines[side].set_visible(setting(f"axes.spines.{side}"))
    for name, axis in (("x", ax.xaxis), ("y", ax.yaxis)):
        axis.set_tick_params(labelsize=setting(f"{name}tick.labelsize"))
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    # Otherwise matplotlib would measure every tick label to place the axes' labels.
    figure: Any = ax.figure
    ax.xaxis.set_label_coords(0.5, 0, offset_copy(ax.transAxes, figure, y=-0.28 * _lettering()))
    ax.yaxis.set_label_coords(0, 0.5, offset_copy(ax.transAxes, figure, x=-0.56 * _lettering()))


def _lettering() -> float:
    """How much larger than matplotlib's 10 points the style's text is."""
    keys = "font.size", "axes.labelsize", "xtick.labelsize", "ytick.labelsize"
    return max(font_manager.FontProperties(size=setting(key)).get_size_in_points() for key in keys) / 10
