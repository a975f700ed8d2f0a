"""The highest rate whose chance of a breach is within the cap, as one more alternative."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from belkit.study.alternatives import Alternatives
from belkit.study.forecasts.forecast import Forecast, Question
from belkit.study.forward.experiment import Experiment
from belkit.study.forward.schedules import Scaling
from belkit.study.quantities.capacity import FACTORS
from belkit.study.settings.dates import on_the_clock

_TRIES, _BACK_OFF = 4, 0.95


def with_safe_rate(
    forecast_of: Callable[[dict[Any, Question]], Forecast], questions: dict[Any, Any]
) -> Forecast:
    """The forecast of these questions, in which the alternatives include the rate that follows from the capacity.

    That rate is simulated like any other, unless it is listed already. If its chance of a breach then proves too
    high, a lower one is tried.
    """
    listed: Alternatives = questions["outcomes"]
    decision, model = listed.simulations.settings.decision, listed.simulations.members.model
    assert isinstance(model, Experiment)
    factors = forecast_of({"capacity": questions["capacity"]}).capacity
    assert factors is not None
    factor = float(np.quantile(factors["factor"], decision.max_chance, method="lower"))
    if not FACTORS[0] < factor < FACTORS[1]:
        return forecast_of(questions)
    for attempt in range(_TRIES):
        name, change = _scaling(model, model.decision_year(decision), factor * _BACK_OFF**attempt)
        twins = [own for own, other in listed.changes.items() if _inject_alike(model, change, other)]
        alternatives = listed if twins else replace(listed, changes=listed.changes | {name: change})
        forecast = forecast_of(questions | {"outcomes": alternatives})
        assert forecast.draws
        chances = alternatives.chance_of_breach(decision, forecast.draws("outcomes"))
        if chances[alternatives.names.index(twins[0] if twins else name)] <= decision.max_chance:
            break
    return forecast


def _inject_alike(model: Experiment, *changes: Any) -> bool:
    """Whether two alternatives put the same masses into the base case, at the same places and times."""
    one, other = (change.apply(model.site.wells) if change else model.site.wells for change in changes)
    years = np.array([year for well in (*one, *other) for year in well.changes])
    return len(one) == len(other) and all(
        (a.x, a.y) == (b.x, b.y) and np.allclose(a.injected(years), b.injected(years))
        for a, b in zip(one, other, strict=True)
    )


def _scaling(model: Experiment, year: float, factor: float) -> tuple[str, Scaling]:
    """The plan at about `factor` times its rates, from the year of the decision, and a name for it.

    What has gone in by that year at the planned rates is made up for afterwards, if it was too much.
    """
    site, end = model.site, np.array([model.end])
    starts = tuple(max(start, year if year < site.injection_end else 0) for start in site.plans_start)
    planned, left = (
        sum(
            float(well.injected(end)[0] - well.injected(np.array([start]))[0])
            for well, start in zip(site.wells, years, strict=True)
        )
        for years in (site.plans_start, starts)
    )
    factor = max(min(factor, 1 - (1 - factor) * planned / left), 0)
    changes = on_the_clock([*starts, *(year for well in site.wells for year in well.changes)])
    middles = (changes[:-1] + changes[1:]) / 2
    rates = [
        well.rate_at(middles).clip(0) * (middles > start)
        for well, start in zip(site.wells, starts, strict=True)
    ]
    peak = np.sum(rates, axis=0).max()
    # Rounded down by 2.5% at most, to a rate that one would write into a permit.
    step = 10 ** (np.floor(np.log10(max(factor * peak / 4, 1e-9))) - 1)
    rate = round(np.floor(factor * peak / step + 1e-9) * step, 12)
    return f"the highest safe rate, {rate:g} Mt a year", Scaling(float(rate / peak), starts)
