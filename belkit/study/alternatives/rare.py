"""Rare breaches, whose chance takes more members to resolve."""

import numpy as np

from belkit.study.alternatives import Alternatives
from belkit.study.evidence.simulations import Simulations
from belkit.study.quantities.terms import Limit
from belkit.study.settings.sections import DecisionSettings

# A forecaster needs about this many members that exceed a limit, to learn which data go with that.
ENOUGH = 20
_MOST_GROWTH, _STEP = 10, 100


def unresolved(
    alternatives: Alternatives, prices: DecisionSettings, has_data: bool
) -> dict[tuple[str, Limit], int]:
    """Each alternative and limit that some but too few members exceed, where that could decide the choice.

    Data can make any such breach likely. Without data, its chance must be near the cap. An alternative does not
    matter if every member breaks a limit under it, or if one that no member breaks is worth more in every member.
    """
    outcomes, size = alternatives.outcomes, len(alternatives.outcomes)
    exceeds = {limit: limit.of(outcomes) > limit.value for limit in alternatives.terms.limits(prices)}
    values, found = alternatives.value(prices), dict[tuple[str, Limit], int]()
    breaks = sum(exceeds.values(), 0 * values) > 0
    for name in alternatives.names:
        is_beaten = values.loc[:, ~breaks.any()].gt(values[name], axis=0).all().any()
        expected = prices.max_chance * size
        near_cap = abs(breaks[name].sum() - expected) < 2 * np.sqrt(max(expected, breaks[name].sum()))
        if not (breaks[name].all() or is_beaten) and (has_data or near_cap):
            counts = {limit: int(members[name].sum()) for limit, members in exceeds.items()}
            found |= {
                (name, limit): count for limit, count in counts.items() if 0 < count < min(ENOUGH, size / 5)
            }
    return found


def with_enough_members(simulations: Simulations) -> Simulations:
    """The same runs and more, up to ten times as many, until no rare breach that could decide is unresolved."""
    settings, plan = simulations.settings, simulations.plan
    if "members" in settings.model_fields_set or not plan.terms.limits(settings.decision):
        return simulations
    has_data = plan.measured is not None or (settings.rehearse and bool(plan.instruments))
    while (size := simulations.members.size) < _MOST_GROWTH * settings.members:
        if not (rare := unresolved(Alternatives.listed(simulations), settings.decision, has_data)):
            break
        wanted = np.ceil(1.2 * size * ENOUGH / min(rare.values()) / _STEP) * _STEP
        simulations = simulations.with_size(int(min(wanted, _MOST_GROWTH * settings.members)))
    return simulations
