"""Rare breaches, whose chance takes more members to resolve."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd

from belkit.study.alternatives import Alternatives
from belkit.study.evidence.simulations import Simulations
from belkit.study.forecasts import tuned
from belkit.study.forward.schedules import Scaling
from belkit.study.quantities.terms import Limit
from belkit.study.settings.sections import DecisionSettings

# A forecaster needs about this many members that exceed a limit, to learn which data go with that.
ENOUGH = 20
_MOST_GROWTH, _STEP = 10, 100


def unresolved(
    alternatives: Alternatives, prices: DecisionSettings, posterior: Callable[[], pd.DataFrame] | None
) -> dict[tuple[str, Limit], int]:
    """Each alternative and limit that some but too few members exceed, where that could decide the choice.

    Without data, the chance must be near the cap. With data, `posterior` gives samples of the outcomes. Data can
    make any rare breach likely, unless they rule out even a lower value that enough members exceed. An alternative
    does not matter if every member breaks a limit under it, or if one that none breaks is worth more in all.
    """
    outcomes, size = alternatives.outcomes, len(alternatives.outcomes)
    exceeds = {limit: limit.of(outcomes) > limit.value for limit in alternatives.terms.limits(prices)}
    values, found = alternatives.value(prices), dict[tuple[str, Limit], int]()
    breaks = sum(exceeds.values(), 0 * values) > 0
    for name in alternatives.names:
        is_beaten = values.loc[:, ~breaks.any()].gt(values[name], axis=0).all().any()
        expected = prices.max_chance * size
        near_cap = abs(breaks[name].sum() - expected) < 2 * np.sqrt(max(expected, breaks[name].sum()))
        # The safe rate is made to lie near the cap, so without data more members would only move it.
        could_decide = posterior or (near_cap and not isinstance(alternatives.changes[name], Scaling))
        if breaks[name].all() or is_beaten or not could_decide:
            continue
        for limit, members in exceeds.items():
            if not 0 < (count := int(members[name].sum())) < min(ENOUGH, size / 5):
                continue
            highest = limit.of(posterior())[name].quantile(0.99) if posterior else np.inf
            if (limit.of(outcomes)[name] > highest).sum() < ENOUGH:
                found[name, limit] = count
    return found


def with_enough_members(simulations: Simulations) -> Simulations:
    """The same runs and more, up to ten times as many, until no rare breach that could decide is unresolved."""
    settings, plan = simulations.settings, simulations.plan
    if "members" in settings.model_fields_set or not plan.terms.limits(settings.decision):
        return simulations
    has_data = plan.measured is not None or (settings.rehearse and bool(plan.instruments))
    while (size := simulations.members.size) < _MOST_GROWTH * settings.members:
        alternatives = Alternatives.listed(simulations)
        posterior = cache(partial(_posterior, alternatives)) if has_data else None
        if not (rare := unresolved(alternatives, settings.decision, posterior)):
            break
        wanted = np.ceil(1.2 * size * ENOUGH / min(rare.values()) / _STEP) * _STEP
        simulations = simulations.with_size(int(min(wanted, _MOST_GROWTH * settings.members)))
    return simulations


def _posterior(alternatives: Alternatives) -> pd.DataFrame:
    simulations = alternatives.simulations
    evidence = simulations.evidence().at_noise_level(simulations.settings.noise_level)
    forecast = tuned(evidence, {"outcomes": alternatives})
    assert forecast.draws
    return forecast.draws("outcomes")
