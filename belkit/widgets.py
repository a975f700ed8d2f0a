"""A notebook's page: figures, sentences and sliders that work in JupyterLab and survive papermill.

Each result is drawn once outside any widget, so that an error fails the cell and the saved notebook holds
the picture. A slider then updates that display in place.
"""

import html
import os
import shlex
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import ipywidgets
import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from belkit.plots.style import png
from belkit.study.reading import number
from belkit.study.settings import PARAMETERS, DecisionSettings
from belkit.study.study import Study

Item: TypeAlias = Figure | str | pd.DataFrame
_SLIDERS = {
    "variance_retained": ("Variance retained", 0.5, 0.999, 0.001),
    "mda_iterations": ("MDA iterations", 1, 16, 1),
    "noise_level": ("Noise level", 0.01, 1.0, 0.01),
}


def slider(description: str, value: float, low: float, high: float, step: float) -> ipywidgets.ValueWidget:
    """A slider whose range widens to hold `value`, which it would otherwise clamp in silence."""
    whole = all(isinstance(each, int) for each in (value, low, high, step))
    kind, shown = (ipywidgets.IntSlider, "d") if whole else (ipywidgets.FloatSlider, ".4g")
    limits = {"min": min(low, value), "max": max(high, value), "step": step}
    return kind(value, **limits, readout_format=shown, continuous_update=False, **_caption(description))


def steps(description: str, values: Sequence[float], start: float) -> ipywidgets.ValueWidget:
    """A slider over given values."""
    options = [(f"{value:,g}", value) for value in values]
    return ipywidgets.SelectionSlider(
        options=options, value=start, continuous_update=False, **_caption(description)
    )


def choice(description: str, options: Sequence[Any]) -> ipywidgets.ValueWidget:
    return ipywidgets.Dropdown(options=list(options), **_caption(description))


def attended() -> bool:
    """Whether a Jupyter server started this kernel, so that somebody is there to press a button."""
    return "JPY_SESSION_NAME" in os.environ


@dataclass(frozen=True)
class Page:
    """Shows a study's results. A named figure is saved by `belkit run` as figures/NAME.png."""

    study: Study

    def __post_init__(self) -> None:
        # The matrices here are small, and BLAS threads would only wait for each other.
        threadpool_limits(1)

    def show(self, *items: Item, name: str | None = None) -> None:
        """Figures, sentences (as plain text) and tables."""
        for item in items:
            display(self._bundle(item), metadata={"belkit": name}, raw=True)

    def simulates(self, step: str) -> bool:
        """Whether the study has a simulator. If not, say that `step` is left out."""
        if not self.study.simulated:
            self.show(f"{step} is left out: it needs the simulator, and this study brings its own ensemble.")
        return self.study.simulated

    def explore(
        self, draw: Callable[..., Sequence[Item]], *parameters: str, name: str | None, **controls: Any
    ) -> None:
        """Show `draw(**values)`, and again after each change. `parameters` of the study get their usual sliders."""
        settings = self.study.settings
        usual = {
            key: slider(_SLIDERS[key][0], getattr(settings, key), *_SLIDERS[key][1:]) for key in parameters
        }
        controls = usual | controls

        def current() -> list[dict[str, str]]:
            values = {key: control.value for key, control in controls.items()}
            return [{"text/html": self._recipe(values)}, *map(self._bundle, draw(**values))]

        first = current()
        display(ipywidgets.VBox(list(controls.values())))
        handles = [display(each, metadata={"belkit": name}, raw=True, display_id=True) for each in first]

        def redraw(_: Any) -> None:
            try:
                bundles = current()
            except Exception as error:
                bundles = [_failure(error)]
            for handle, bundle in zip(handles, bundles, strict=False):
                handle.update(bundle, metadata={"belkit": name}, raw=True)

        for control in controls.values():
            control.observe(redraw, "value")

    def on_request(self, label: str, work: Callable[[Any], dict[str, Item]], done: bool) -> None:
        """Show the named results of slow `work(progress)`: behind a button in JupyterLab, unless it is `done`."""
        if done or not attended():
            for name, item in work(None).items():
                self.show(item, name=name)
            return
        button = ipywidgets.Button(description=label, button_style="primary", layout={"width": "auto"})
        bar = ipywidgets.FloatProgress(max=1)
        display(ipywidgets.HBox([button, bar]))
        handle = display({"text/html": ""}, raw=True, display_id=True)

        def press(_: Any) -> None:
            button.disabled = True
            try:
                items = work(lambda finished, total: setattr(bar, "value", finished / total))
                handle.update({"text/html": "".join(map(self._inline, items.values()))}, raw=True)
            except Exception as error:
                handle.update(_failure(error), raw=True)
            button.disabled = False

        button.on_click(press)

    def _bundle(self, item: Item) -> dict[str, str]:
        if isinstance(item, Figure):
            return {"image/png": b64encode(png(item, self.study.name)).decode(), "text/plain": "<Figure>"}
        if isinstance(item, pd.DataFrame):
            return {"text/html": _literal(_table(item))}
        return {"text/html": _literal(f"<p>{html.escape(item)}</p>"), "text/plain": item}

    def _inline(self, item: Item) -> str:
        bundle = self._bundle(item)
        return bundle.get("text/html") or f'<p><img src="data:image/png;base64,{bundle["image/png"]}"></p>'

    def _recipe(self, values: dict[str, Any]) -> str:
        """The command line, and the study file's lines, that give what the controls show."""
        chosen = {key: getattr(self.study.settings, key) for key in self.study.overridden} | values
        words = ["belkit run", *([shlex.quote(self.study.path.name)] if self.study.path else [])]
        words += [f"-p {key} {chosen[key]:.10g}" for key in PARAMETERS if key in chosen]
        prices = [
            f"{key} = {value:.10g}" for key, value in values.items() if key in DecisionSettings.model_fields
        ]
        note = f"   # with, under [decision]: {'; '.join(prices)}" if prices else ""
        return _literal(f"<code>{html.escape(' '.join(words) + note)}</code>")


def _table(frame: pd.DataFrame) -> str:
    def cell(value: Any, column: Any) -> str:
        if not isinstance(value, float):
            return html.escape("" if value is pd.NaT else str(value).removesuffix(" 00:00:00"))
        share = str(column).startswith(("coverage", "chance"))
        return "" if value != value else f"{value:.0%}" if share else number(value)

    if not pd.api.types.is_integer_dtype(frame.index) or frame.index.name:
        frame = frame.reset_index(names=frame.index.name or "")
    head = "".join(f"<th>{html.escape(str(column).replace('_', ' '))}</th>" for column in frame.columns)
    rows = (
        "".join(f"<td>{each}</td>" for each in map(cell, row, frame.columns))
        for row in frame.itertuples(False)
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody><tr>{'</tr><tr>'.join(rows)}</tr></tbody></table>"


def _literal(markup: str) -> str:
    """JupyterLab would typeset what stands between two dollar signs in a user's names."""
    return f'<div class="mathjax_ignore tex2jax_ignore">{markup}</div>'


def _failure(error: Exception) -> dict[str, str]:
    message = html.escape(f"{type(error).__name__}: {error} What is shown below is from before this change.")
    return {"text/html": _literal(f'<p style="color: #D55E00"><b>{message}</b></p>')}


def _caption(description: str) -> dict[str, Any]:
    return {"description": description, "style": {"description_width": "160px"}, "layout": {"width": "520px"}}
