"""What a permit asks: how much fits, how far the pressure goes, and when CO2 arrives."""

import numpy as np
import pandas as pd

from belkit.report.sentences import band, chance, estimate, limit_in_words, number, when
from belkit.study.forecasts import prior
from belkit.study.forecasts.forecast import PRIOR, Forecast
from belkit.study.quantities.catalogue import review_threshold
from belkit.study.quantities.outputs import THRESHOLD, Output
from belkit.study.study import Study

_MOST_YEARS = 8


def stages(forecast: Forecast) -> dict[str, Forecast]:
    """The prior, and the forecast if it is another, by their names in a table."""
    if forecast.method == PRIOR:
        return {"without data": forecast}
    return {"before the data": prior(forecast.evidence, forecast.questions), "after the data": forecast}


def capacities(study: Study, forecast: Forecast) -> pd.DataFrame:
    """capacity.csv: the low, best and high estimates in Mt, and how often each limit binds."""
    assert study.plan.capacity
    rows = {}
    for each in stages(forecast).values():
        masses = np.percentile(each.samples[study.plan.capacity.name], [10, 50, 90])
        rows[each.method] = dict(zip(["low", "best", "high"], masses, strict=True))
        if each.capacity is not None:
            shares = each.capacity["limit"].value_counts(normalize=True, sort=False)
            rows[each.method] |= {f"chance_of_binding: {name}": share for name, share in shares.items()}
    return pd.DataFrame(rows).T.rename_axis("method")


def capacity(study: Study, forecast: Forecast) -> tuple[str, pd.DataFrame]:
    """A sentence and a table: the capacity's low, best and high estimate, and how often each limit binds."""
    assert study.plan.capacity
    limits, rows, found = study.plan.capacity.limits, {}, capacities(study, forecast)
    for stage, each in stages(forecast).items():
        masses = band(each.samples[study.plan.capacity.name])
        shares = {
            limit_in_words(limit): found.loc[each.method, f"chance_of_binding: {limit.name}"]
            for limit in limits
        }
        binds = {name: chance(share, len(each.evidence.h)) for name, share in shares.items()}
        rows[stage] = dict(zip(["low [Mt]", "best [Mt]", "high [Mt]"], masses, strict=True))
        rows[stage] |= {f"chance that {name} binds": share for name, share in binds.items()}
    most = max(shares, key=shares.__getitem__)
    words = (
        f"The capacity, within the study's own limits, is {masses[0]} Mt (low), {masses[1]} Mt (best) and {masses[2]} "
        f"Mt (high). The storage convention calls the low one P90. What binds most often is {most}, "
        f"with a chance of {binds[most]}."
    )
    return words, pd.DataFrame(rows)


def reviews(study: Study) -> list[Output]:
    """The maps of the Area of Review."""
    return [each for each in study.plan.maps if each.entry.quantity == "area_of_review"]


def area_of_review(study: Study, forecast: Forecast) -> list[str]:
    """For each Area of Review: its threshold, its size, and how often it runs past the map's edge."""
    sentences, evidence = [], forecast.evidence
    for output in reviews(study):
        aquifer, last = output.grid.aquifer, output.times[-1]
        assert forecast.draws
        # The numbers of a map are each cell's distance inside its edge, time after time.
        distances = forecast.draws(("map", output.name)).to_numpy()
        inside = distances.reshape(len(distances), -1, output.grid.count)[:, len(output.times) - 1] > 0
        passable = (aquifer.layout.boundary & (aquifer.multipliers > 0)).any(axis=1)
        past = inside[:, passable].any(axis=1).mean()
        areas = forecast.samples[output.name][last]
        radius = np.sqrt(areas.median() / np.pi)
        source = " That lifts brine to the drinking water." if output.entry.drinking_water else ""
        counted = " The area counts the aquifer beyond it too." if aquifer.continued.any() else ""
        sentences.append(
            f"The Area of Review is where the plume has been, or the pressure has risen by over "
            f"{number(review_threshold(output))} MPa.{source} Under the plan, by {when(evidence, last)} it is "
            f"{estimate(areas, 'km²')}. A circle of that area has a radius of {number(radius, radius)} km. "
            f"The chance that it runs past the map's edge is {chance(past, len(evidence.h))}.{counted if past else ''}"
        )
    return sentences


def arrivals(study: Study, forecast: Forecast) -> tuple[str, pd.DataFrame]:
    """A sentence and a table: the chance that CO2 has reached each legacy well, fault and polygon's edge, by year."""
    evidence, years = forecast.evidence, forecast.arrivals.columns
    years = years[np.unique(np.linspace(0, len(years) - 1, _MOST_YEARS).round().astype(int))]
    rows = {
        f"{place}, {stage}": [chance(share, len(evidence.h)) for share in each.arrivals.loc[place, years]]
        for place in forecast.arrivals.index
        for stage, each in stages(forecast).items()
    }
    words = (
        f"The chance that CO₂ has arrived, under the plan. It counts as there once its layer has been {THRESHOLD:g} m "
        "thick, the detection threshold."
    )
    return words, pd.DataFrame(rows, [f"by {when(evidence, year)}" for year in years]).T
