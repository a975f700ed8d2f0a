"""Small studies of each kind that the notebooks and figures must serve, and a quick way to run the notebooks."""

import contextlib
import html
import io
import re
from types import SimpleNamespace
from unittest.mock import patch

import nbformat
import numpy as np
import pandas as pd

from belkit import widgets
from belkit.project import unmet_needs
from belkit.study.evidence.tables import load_tables
from belkit.study.settings.tables import TableSettings

LICENSED = """
[fluids]
residual_co2 = { uniform = [0.1, 0.3] }
[[faults]]
line = [[4000, 0], [4000, 18000]]
multiplier = { choice = [0.001, 1] }
[[legacy_wells]]
x = 7500
y = 12500
permeability = 1000
length = 100
[[monitoring]]
quantity = "pressure"
x = 9500
y = 9500
times = [2, 8]
[[monitoring]]
quantity = "outline"
times = [4, 16]
[[forecasts]]
quantity = "mass_outside"
name = "outside the licence"
polygon = [[5000, 6000], [10000, 6000], [10000, 13000], [5000, 13000]]
times = [16, 100]
[[forecasts]]
quantity = "injected"
times = 16
[[forecasts]]
quantity = "outline"
times = 100
[decision]
extra_years = [5]
limits = { "outside the licence" = 60 }
"""
MODEL = """
import numpy as np, xarray as xr

def run(member):
    t = np.arange(1.0, 21)
    head = member["rate"] * np.log1p(t) / member["k"] * (2 if member["edge"] == "closed" else 1)
    series = {"head": ("time", head, {"units": "m"}), "profit": ("time", member["rate"] * t - 3 * head**2)}
    return xr.Dataset(series, {"time": t})
"""
SIMULATED = """
members = 40
rehearse = true
store = "store"
simulator = "model.py:run"
[parameters]
k = { lognormal = [1, 0.3] }
edge = { choice = ["open", "closed"] }
rate = 1
[[monitoring]]
quantity = "head"
until = 5
[decision]
value = "profit"
alternatives = [{ parameters = { rate = 0.5 } }]
"""


def licensed(small_study):
    """A fault, an old well and a licence, watched by a gauge and outlines. One forecast is constant."""
    return small_study("start_date = 2030-01-01", LICENSED)


def sealed(small_study):
    """Nothing leaks or is monitored, and there is nothing to choose."""
    path = small_study("monitoring = []", "[decision]\nextra_years = []")
    text = path.read_text().replace("rate = 5", "rate = 0.05").replace("years = 300", "years = 5")
    path.write_text(text)
    return path


def simulated(folder):
    (folder / "model.py").write_text(MODEL)
    (folder / "study.toml").write_text(SIMULATED)
    return folder / "study.toml"


def tables(folder):
    """Dates, no parameters, and the very names that the demonstration of own_ensemble uses."""
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=12, freq="YS")
    curves = rng.normal(10, 2, (41, 1)) * np.exp(-rng.uniform(0.05, 0.2, (41, 1)) * np.arange(12))
    long = pd.DataFrame(curves, columns=days).rename_axis(index="member", columns="date").stack()
    long = long.rename("rate [t/day]")
    long.loc[:39].to_csv(folder / "runs.csv")
    long.loc[40].iloc[:5].to_csv(folder / "measured.csv")
    (folder / "study.toml").write_text(
        '[tables]\ndata = { path = "runs.csv", end = 2024-06-01 }\n'
        'forecasts = { path = "runs.csv", after = 2024-06-01 }\nobservations = "measured.csv"\n'
    )
    return folder / "study.toml"


def read_study_tables(settings, folder):
    """The evidence that these [tables] give before a noise level is chosen, with the parameters beside it."""
    evidence, parameters = load_tables(TableSettings(**settings), folder)
    return SimpleNamespace(
        **vars(evidence) | {"noise": evidence.stated, "d_obs": evidence.readings}, parameters=parameters
    )


def run_notebook(path, study_file, draw=False, **parameters):
    """Run a notebook in this process, which spares a kernel's start. Its figures are rendered only if `draw`.

    Returns its `names`, the `notebook` with its outputs, its `controls` by label, the text of its `report`, and `all`
    that it showed.
    """
    notebook, names, shown, report, everything = nbformat.read(path, 4), {}, [], [], []

    controls = {}

    def display(data, metadata=None, **_):
        if isinstance(data, dict):
            shown.append(nbformat.from_dict({"data": data, "metadata": metadata or {}}))
        else:
            controls.update({each.description: each for each in data.children})

    def image(figure):
        return (draw and figure.draw_without_rendering()) or bytes(32)

    with patch.multiple(widgets, display=display, image=image, save=lambda *_: None):
        for cell in notebook.cells:
            tags = cell.metadata.get("tags", [])
            if "study" in names and unmet_needs(cell.source, names["study"]):
                continue
            shown.clear()
            if cell.cell_type == "code":
                exec(cell.source, names)
                cell["outputs"] = list(shown)
            if "parameters" in tags:
                names.update(parameters, study_file=study_file and str(study_file))
            texts = [each.data.get("text/plain") or each.data["text/html"] for each in shown]
            everything += texts
            if "report" in tags or '"answer"' in cell.source:
                report += [cell.source] if cell.cell_type == "markdown" else texts
    report, everything = (html.unescape("\n".join(each)) for each in (report, everything))
    return SimpleNamespace(names=names, notebook=notebook, report=report, all=everything, controls=controls)


def _numbers(text):
    return [float(each) for each in re.findall(r"-?\d[\d.]*(?:e[-+]\d+)?", text)]


def _breaks_even(names, _):
    terms, share = names["terms"], names["break_even"]
    return abs(terms.credit * (1 - share) - terms.cost - terms.penalty * share) < 1e-9


def _back_to_the_prior(names, _):
    prior = np.percentile(names["evidence"].target.iloc[:, -1], [10, 90])
    band = np.percentile(names["normal"].inverse(names["shuffled"].sample(names["d_obs"]))[:, -1], [10, 90])
    return np.ptp(band) >= 0.6 * np.ptp(prior)


def _wobble_stands_out(names, text):
    is_claimed = len(names["wobble"]) > 5 and len(names["evidence"].d) >= 100
    return "is falsified" in text or not is_claimed


def _coverage_falls(names, _):
    return names["squeezed"].summary()["coverage"] < names["honest"].summary()["coverage"]


# What each notebook's two answers claim, given the names that their code leaves and the text that it prints.
CLAIMS = {
    "01": [_breaks_even, lambda _, text: _numbers(text)[0] >= 0],
    "02": [lambda _, text: _numbers(text)[0] >= 1, lambda names, _: names["everywhere"] < names["in_a_cell"]],
    "03": [
        _wobble_stands_out,
        lambda _, text: _numbers(text)[0] <= 5,
    ],
    "04": [
        lambda _, text: 45 < _numbers(text)[0] < 100 and _numbers(text)[1] <= 2,
        lambda _, text: re.findall("True|False", text) == ["True", "False"],
    ],
    "05": [lambda _, text: "DF as published" in text, _back_to_the_prior],
    "06": [_coverage_falls, lambda names, _: abs(names["worth"].value) < 1e-6],
}


def check_exercises(path, done):
    """Run those of a finished notebook's answers that apply, check what they claim, and return their number."""
    prose = "\n".join(cell.source for cell in done.notebook.cells if cell.cell_type == "markdown")
    codes, count = re.findall(r"<details>.*?```python\n(.*?)```", prose, re.DOTALL), 0
    for code, holds in zip(codes, CLAIMS.get(path.name[:2], []), strict=True):
        if not unmet_needs(code, done.names["study"]):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(code, done.names)
            assert holds(done.names, printed.getvalue()), f"{path.name}: {printed.getvalue()}"
            count += 1
    return count


def check_prompts(done):
    """A prompt names only controls that its notebook has."""
    labels = " ".join(done.controls).lower()
    for prompt in re.findall(r"Try this\..*", done.all):
        for word in "credit", "penalty", "noise level", "variance retained", "clusters", "year", "distance":
            assert word not in prompt or word in labels, prompt
