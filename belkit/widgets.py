"""A notebook's page: figures, sentences and sliders that work in JupyterLab and survive papermill."""

import html
import os
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias
from uuid import uuid4

import ipywidgets
import pandas as pd
from IPython.core.getipython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from belkit.lab import note_shown
from belkit.plots.style import alt_text, image, save, sign
from belkit.project import PARAMETERS, command_line, locate, unmet_needs
from belkit.report.page import as_html, width_of
from belkit.report.sentences import number
from belkit.study.study import Study

Item: TypeAlias = Figure | str | pd.DataFrame
_SLIDERS = {
    "variance_retained": ("Variance retained", 0.5, 0.999, 0.001),
    "mda_iterations": ("MDA iterations", 1, 16, 1),
    "noise_level": ("Noise level", 0.01, 1.0, 0.01),
}
_LOOK = {"style": {"description_width": "240px"}, "layout": {"width": "600px", "max_width": "98%"}}
_WRAP_LABELS = (
    "<style>.belkit-controls .widget-inline-hbox { height: auto; align-items: center }"
    ".belkit-controls .widget-label { height: auto; white-space: normal; overflow-wrap: anywhere }</style>"
)


def slider(description: str, value: float, low: float, high: float, step: float, key: str = "") -> Any:
    """A slider whose range widens to hold `value`. `key` names the key of the study file that it stands for."""
    whole = all(isinstance(each, int) for each in (value, low, high, step))
    kind, shown = (ipywidgets.IntSlider, "d") if whole else (ipywidgets.FloatSlider, ".4g")
    limits = {"min": min(low, value), "max": max(high, value), "step": step}
    control = kind(
        value, description=description, readout_format=shown, **limits, continuous_update=False, **_LOOK
    )
    control.study_key = key
    return control


def amount(description: str, value: float, key: str = "") -> Any:
    """A box in which to type any number. `key` names the key of the study file that it stands for."""
    control = ipywidgets.FloatText(value, description=description, **_LOOK)
    control.study_key = key
    return control


def steps(description: str, values: Sequence[float], start: float) -> Any:
    """A slider over given values."""
    options = [(f"{value:,g}", value) for value in values]
    return ipywidgets.SelectionSlider(
        options=options, value=start, description=description, continuous_update=False, **_LOOK
    )


def choice(description: str, options: Sequence[Any]) -> Any:
    """A menu, which starts at its first option."""
    return ipywidgets.Dropdown(options=list(options), description=description, **_LOOK)


@dataclass(frozen=True)
class Page:
    """Shows a study's results in a notebook. With a `folder`, named figures are saved in its figures/."""

    study: Study
    folder: str | None = None
    figure_format: str = "png"

    @classmethod
    def from_parameters(cls, names: Mapping[str, Any]) -> "Page":
        """Open the study that a notebook's parameters describe. `names` is the notebook's `globals()`.

        From then on, a cell that starts with a comment such as `# needs: aquifer` runs only if the study has that.
        """
        changes = {key: names[key] for key in PARAMETERS if names.get(key) is not None}
        study = Study.load(locate(names.get("study_file")), **(names.get("overrides") or {}) | changes)
        page = cls(study, names.get("output_folder"), names.get("figure_format", "png"))
        threadpool_limits(1)  # The matrices here are small, and BLAS threads would only wait for each other.
        if shell := get_ipython():
            filters = shell.input_transformers_post
            filters[:] = [each for each in filters if each.__module__ != __name__] + [page._leave_out]
        return page

    def show(self, *items: Item, name: str | None = None) -> None:
        """Show figures, sentences (as plain text) and tables. Those named "answer" open the report."""
        for data in self._render(items, name):
            size = {"image/png": {"width": width_of(data["image/png"])}} if "image/png" in data else {}
            display(data, metadata={"belkit": name, **size}, raw=True)

    def explore(
        self, draw: Callable[..., Sequence[Item]], *usual: str, name: str | None = None, **controls: Any
    ) -> None:
        """Show `draw(**values)` under its controls, and again after each change.

        `usual` are any of "variance_retained", "mda_iterations" and "noise_level", which get their sliders.
        With the name "answer", what it shows at first opens the report.
        """
        start = {key: getattr(self.study.settings, key) for key in usual}
        for key in usual:
            if key != "noise_level" or self.study.evidence().spread.any():
                controls[key] = slider(_SLIDERS[key][0], start[key], *_SLIDERS[key][1:], key=key)
        start |= {word: control.value for word, control in controls.items()}

        def results(saved_as: str | None = None) -> list[dict[str, str]]:
            return self._render(
                draw(**start | {word: each.value for word, each in controls.items()}), saved_as
            )

        def command() -> str:
            return self._command(controls, start) if name else ""

        def redraw(_: Any) -> None:
            refresh(results, command())

        def reset(_: Any) -> None:
            for word, control in controls.items():  # One redraw, and none with only some of them reset.
                control.unobserve(redraw, "value")
                control.value = start[word]
                control.observe(redraw, "value")
            redraw(None)

        button = ipywidgets.Button(description="Reset", tooltip="Go back to the study's own values")
        button.on_click(reset)
        refresh = _live([*controls.values(), button] if controls else [], results(name), name, command())
        for control in controls.values():
            control.observe(redraw, "value")

    def on_request(self, label: str, work: Callable[[Any], dict[str, Item]], done: bool) -> None:
        """Show the named results of slow `work(progress)`: behind a button in JupyterLab, unless it is `done`."""
        if done or "JPY_SESSION_NAME" not in os.environ:  # No Jupyter server, so nobody to press the button.
            for name, item in work(None).items():
                self.show(item, name=name)
            return
        button = ipywidgets.Button(description=label, button_style="primary", layout={"width": "auto"})
        bar = ipywidgets.FloatProgress(max=1)
        refresh = _live([ipywidgets.HBox([button, bar])], [], None)

        def results() -> list[dict[str, str]]:
            items = work(lambda finished, total: setattr(bar, "value", finished / total))
            return self._render(list(items.values()), None)

        button.on_click(lambda _: refresh(results))

    def _leave_out(self, lines: list[str]) -> list[str]:
        unmet = unmet_needs("".join(lines), self.study)
        message = f"Left out: this study has no {' and no '.join(unmet)}."
        return [f"print({message!r})\n"] if unmet else lines

    def _render(self, items: Sequence[Item], name: str | None) -> list[dict[str, str]]:
        """Each item as a notebook's output. Figures are saved under `name`."""
        outputs = [
            _output(sign(item, self.study.name) if isinstance(item, Figure) else item) for item in items
        ]
        figures = [item for item in items if isinstance(item, Figure)]
        if name and self.folder:
            for count, figure in enumerate(figures, 1):
                stem = name if count == 1 else f"{name}_{count}"
                save(figure, Path(self.folder, "figures", f"{stem}.{self.figure_format}".replace("/", "_")))
        return outputs

    def _command(self, controls: dict[str, Any], start: dict[str, Any]) -> str:
        """The command whose figure is what the controls show, or nothing if there is no such command."""
        changes = {}
        for word, control in controls.items():
            if key := getattr(control, "study_key", ""):
                changes[key] = control.value
            elif control.value != start[word]:
                return ""
        line = command_line(self.study.path, self.study.overrides | changes)
        return _literal(f'<code class="command">{html.escape(line)}</code>') if changes else ""


def _live(
    controls: list[Any], first: list[dict[str, str]], name: str | None, command: str = ""
) -> Callable[..., None]:
    """Show controls, a command and results. Returns a function that replaces the last two.

    They are plain outputs, so that a saved notebook holds them. But those cannot be updated once the browser's
    page is reloaded, so changes also go to a widget, which hides them, and to the server, which saves them.
    An Output widget would stall batch runs.
    """
    mark, current = f"belkit-{uuid4().hex}", ipywidgets.HTML(_WRAP_LABELS)
    hide = f"<style>.{mark}, .jp-OutputArea-child:has(.{mark}) {{ display: none }}</style>"

    def as_one(*outputs: dict[str, str]) -> dict[str, str]:
        without_html = {kind: content for data in outputs for kind, content in data.items()}
        return without_html | {"text/html": f'<div class="{mark}">{"".join(map(as_html, outputs))}</div>'}

    def refresh(compute: Callable[[], list[dict[str, str]]], command: str = "") -> None:
        try:
            outputs = [{"text/html": command}, *compute()]
        except Exception as error:
            outputs = [_output(f"This failed. {type(error).__name__}: {error}")]
        shown = "".join(map(as_html, outputs))
        current.value = f'{_WRAP_LABELS}{hide}<div class="jp-RenderedHTMLCommon">{shown}</div>'
        top.update(as_one(*outputs), raw=True)  # There may be more of them than at first, so they go in one.
        note_shown(mark, as_one(*outputs))
        while rest:
            rest.pop().update(as_one(), raw=True)

    display(ipywidgets.VBox([*controls, current]).add_class("belkit-controls"))
    top = display(as_one({"text/html": command}), raw=True, display_id=True)
    rest = [display(as_one(data), metadata={"belkit": name}, raw=True, display_id=True) for data in first]
    return refresh


def _output(item: Item) -> dict[str, str]:
    if isinstance(item, Figure):
        return {"image/png": b64encode(image(item)).decode(), "text/plain": alt_text(item)}
    if isinstance(item, pd.DataFrame):
        return {"text/html": _literal(_table(item))}
    return {"text/html": _literal(f"<p>{html.escape(item)}</p>"), "text/plain": item}


def _table(frame: pd.DataFrame) -> str:
    cells = [list(map(_cell, row, frame.columns)) for row in frame.itertuples(index=False)]
    text = pd.DataFrame(cells, frame.index, frame.columns)
    text = text.rename(columns=lambda column: str(column).replace("_", " "))
    if any(frame.index.names):
        return text.reset_index(allow_duplicates=True).to_html(index=False, border=0)
    return text.to_html(index=not pd.api.types.is_integer_dtype(frame.index), border=0)


def _cell(value: Any, column: Any) -> str:
    if pd.isna(value) is True:
        return ""
    if not pd.api.types.is_float(value):
        return str(value).removesuffix(" 00:00:00")
    if not str(column).startswith(("coverage", "chance")):
        return number(value)
    return "under 1%" if 0 < value <= 0.005 else f"{value:.0%}"


def _literal(markup: str) -> str:
    """JupyterLab would typeset what stands between two dollar signs in a user's names."""
    return f'<div class="mathjax_ignore tex2jax_ignore">{markup}</div>'
