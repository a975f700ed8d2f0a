"""The study's forecasts over a grid of parameters."""

from itertools import product
from typing import Any

import pandas as pd

from belkit.study.forecasts import direct, esmda, summarise, tuned
from belkit.study.study import Study
from belkit.study.updating import ModelUpdate

MAX_SETTINGS = 1000


def parse_grid(study: Study, sweeps: list[str]) -> dict[str, list[Any]]:
    """Convert and check sweeps that are written `name=a,b,c`."""
    grid, count = {}, 1
    for sweep in sweeps:
        name, _, values = (part.strip() for part in sweep.partition("="))
        if not values or name in grid:
            raise ValueError(f"--sweep {sweep}: give each parameter once, as in noise_level=0.05,0.1,0.2.")
        checked = (getattr(study.replace(**{name: value}).settings, name) for value in values.split(","))
        grid[name] = list(dict.fromkeys(checked))
        count *= len(grid[name])
    if count > MAX_SETTINGS:
        raise ValueError(f"The sweep has {count:,} settings, above the limit of {MAX_SETTINGS:,}.")
    return grid


def sweep(study: Study, grid: dict[str, list[Any]]) -> pd.DataFrame:
    """summary.csv's rows at every setting, with a column for each parameter. Settings share stored members."""
    studies: dict[tuple[int, int], Study] = {}
    tables = []
    for values in product(*grid.values()):
        setting = dict(zip(grid, values, strict=True))
        varied = study.replace(**setting)
        chosen = varied.settings
        base = studies.setdefault((chosen.members, chosen.seed), varied)
        evidence, variance = base.evidence(chosen.noise_level), chosen.variance_retained
        forecasts = [direct(evidence, variance), esmda(evidence, variance, chosen.mda_iterations)]
        if study.simulated:
            forecasts.append(ModelUpdate(base, evidence, variance).forecast())
        table = summarise([*forecasts, tuned(evidence)])
        tables.append(
            table.assign(**setting, falsified=evidence.falsification.falsified)[[*grid, *table, "falsified"]]
        )
    return pd.concat(tables, ignore_index=True)
