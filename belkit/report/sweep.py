"""The study's forecasts over a grid of settings."""

from itertools import product
from typing import Any

import pandas as pd

from belkit.study.forecasts import summarise
from belkit.study.results import all_forecasts, best_forecast, decision_of
from belkit.study.settings.study_file import parse_value
from belkit.study.study import Study

MAX_SETTINGS = 1000
# Settings that change neither the runs nor how they are read.
_LIGHT = "noise_level", "variance_retained", "mda_iterations"


def parse_grid(study: Study, sweeps: list[str]) -> dict[str, list[Any]]:
    """Convert and check sweeps that are written `name=a,b,c`."""
    grid, count = {}, 1
    for sweep in sweeps:
        name, _, text = (part.strip() for part in sweep.partition("="))
        if not text or name in grid:
            raise ValueError(f"--sweep {sweep}: give each parameter once, as in noise_level=0.05,0.1,0.2.")
        values = parse_value(f"[{text}]")
        values = (
            values if isinstance(values, list) else [parse_value(each.strip()) for each in text.split(",")]
        )
        grid[name] = list({repr(value): value for value in values}.values())
        count *= len(grid[name])
        if count > MAX_SETTINGS:
            raise ValueError(
                f"The sweep has at least {count:,} settings, above the limit of {MAX_SETTINGS:,}."
            )
        for value in values:
            varied = study.replace(**{name: value})
            if name not in _LIGHT:
                varied.check()
    return grid


def sweep(study: Study, grid: dict[str, list[Any]]) -> pd.DataFrame:
    """summary.csv's rows at every setting, with a column for each key. Settings share stored members."""
    studies: dict[str, Study] = {}
    tables = []
    for values in product(*grid.values()):
        setting = dict(zip(grid, values, strict=True))
        varied = study.replace(**setting)
        heavy = repr([value for name, value in setting.items() if name not in _LIGHT])
        base, chosen = studies.setdefault(heavy, varied), varied.settings
        evidence = base.evidence(chosen.noise_level)
        forecasts = [best_forecast(base, evidence, chosen.mda_iterations)]
        if evidence.acted_on:
            forecasts = all_forecasts(base, evidence, chosen.variance_retained, chosen.mda_iterations)
        table = summarise(forecasts).assign(falsified=forecasts[-1].falsified)
        if any(name.startswith("decision.") for name in grid):
            table["chosen"] = decision_of(base, forecasts[-1]).best
        shown = {
            name: str(value) if isinstance(value, list | dict) else value for name, value in setting.items()
        }
        tables.append(table.assign(**shown)[[*grid, *table]])
    return pd.concat(tables, ignore_index=True)
