"""Small studies of each kind that the notebooks and figures must serve."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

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
    """Nothing leaks, and there is nothing to choose."""
    path = small_study(bottom="[decision]\nextra_years = []")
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
