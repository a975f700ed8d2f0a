"""One visual vocabulary, in Okabe and Ito's colour-blind-safe colours. No global state is touched."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

PRIOR, POSTERIOR, TRUTH, OBSERVED = "#999999", "#0072B2", "#000000", "#D55E00"
# For things that are only different from each other: clusters, alternatives, methods.
SERIES = ["#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#332288", "#882255", "#999933", "#44AA99"]
_METHODS = ["DF", "DF-ES-MDA", "tuned", "DF-SMD", "DF as published", "DF-ES-MDA as published"]
WIDTH = 10.0  # inches, which fits a laptop's JupyterLab at DPI
DPI = 90


def panels(
    rows: int = 1,
    columns: int = 1,
    height: float = 2.7,
    left: float = 0.75,
    right: float = 0.2,
    below: float = 0.55,
    width: float = WIDTH,
) -> tuple[Figure, list[Axes]]:
    """A grid of axes, each with these margins in inches. Fixed margins draw twice as fast as a layout engine."""
    above, footer = 0.4, 0.2
    total, share = rows * (height + above + below) + footer, width / columns
    figure = Figure(figsize=(width, total), dpi=DPI)
    FigureCanvasAgg(figure)
    axes = []
    for row, column in np.ndindex(rows, columns):
        bottom = total - (row + 1) * (height + above) - row * below
        box = (column * share + left) / width, bottom / total, (share - left - right) / width, height / total
        axes.append(ax := figure.add_axes(box))
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=9)
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
            axis.set_minor_locator(NullLocator())
    return figure, axes


def grid_for(count: int, most_across: int = 3, **sizes: Any) -> tuple[Figure, list[Axes]]:
    """`count` panels, in as many rows as they need."""
    columns = min(count, most_across)
    figure, axes = panels(-(-count // columns), columns, **sizes)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def label(ax: Axes, title: Any = "", x: Any = "", y: Any = "") -> None:
    """Positions are given, because matplotlib would measure every tick label to find them."""
    width, height = ax.bbox.width / DPI, ax.bbox.height / DPI
    ax.set_title(plain(title), fontsize=10.5, loc="left", y=1.0)
    ax.set_xlabel(plain(x), fontsize=9.5)
    ax.set_ylabel(plain(y), fontsize=9.5)
    ax.xaxis.set_label_coords(0.5, -0.28 / height)
    ax.yaxis.set_label_coords(-0.52 / width, 0.5)


def legend(ax: Axes, place: str = "upper left", **options: Any) -> None:
    ax.legend(loc=place, fontsize=8.5, framealpha=0.8, edgecolor="none", **options)  # type: ignore[call-overload]


def plain(text: Any) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def warn(figure: Figure, text: str) -> None:
    figure.text(0.01, 0.01, text, color=OBSERVED, weight="bold", va="bottom")


def method_colour(method: str) -> str:
    """The same colour for a method in every figure."""
    return series(_METHODS.index(method) if method in _METHODS else len(_METHODS))


def series(index: int) -> str:
    return SERIES[index % len(SERIES)]


def png(figure: Figure, credit: str) -> bytes:
    """The figure as a PNG, with `credit` in its corner."""
    figure.text(0.995, 0.01, plain(credit), color=PRIOR, fontsize=8.5, ha="right", va="bottom")
    image = io.BytesIO()
    figure.canvas.print_png(image, pil_kwargs={"compress_level": 1})  # type: ignore[attr-defined]
    return image.getvalue()
