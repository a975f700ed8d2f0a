"""What may be chosen: a study's alternatives as changes to its forward model, and what is read of each."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from belkit.io.names import no_such
from belkit.study.dates import on_the_clock
from belkit.study.ensemble import Ensemble
from belkit.study.external import stored_times
from belkit.study.outputs import Output
from belkit.study.plan import refuse_times_outside, resolve
from belkit.study.recording import Recording
from belkit.study.schedules import Change
from belkit.study.settings import AlternativeSettings, Entry

if TYPE_CHECKING:
    from belkit.study.study import Study


def changes(study: "Study") -> dict[str, Any]:
    """Each alternative's change, by its name. The first is the study's own plan, which changes nothing."""
    decision = study.settings.decision
    named: list[tuple[str, Any]]
    if study.kind == "simulator":
        named = [("as planned", None), *(_parameter_change(study, each) for each in decision.alternatives)]
    else:
        named = _schedule_changes(study)
    if len(dict(named)) < len(named):
        raise ValueError("Two of the decision's alternatives are alike, or have one name.")
    return dict(named)


def measures(study: "Study", change: Any) -> list[tuple[str, Output]]:
    """What the decision reads of one alternative's runs, by name. A measure is the highest value of its outputs."""
    decision = study.settings.decision
    if study.kind == "aquifer":
        names, end = ["injected", "leaked", "fracture_ratio"], study.end_year
        names += ["well_leaked"] if study.settings.legacy_wells else []
    else:
        names, end = [decision.value] if decision.value else [], _own_times(study, change)[-1]
        if decision.leakage_limit is not None or (decision.alternatives and not decision.value):
            names += ["injected", "leaked"]
    entries = [Entry(quantity=name, times=(end,)) for name in names]
    found = list(zip(names, resolve(study, entries, "the decision's measure"), strict=True))
    for name, output in found:
        if (
            name in ("injected", "leaked")
            and name != decision.value
            and output.quantity.unit not in ("", "Mt")
        ):
            raise ValueError(
                f"Prices and leakage_limit need {name} in Mt, but it is in {output.quantity.unit}."
            )
    forecasts = [output.name for output in study.plan.forecasts]
    for name in decision.limits.keys() - set(forecasts):
        raise ValueError(f"Under decision.limits, {no_such('forecast', name, forecasts)}")
    limited = [output for output in study.plan.forecasts if output.name in decision.limits]
    return found + [(f"highest {output.name}", _as_limited(study, output, change)) for output in limited]


def alternative_runs(study: "Study", members: Ensemble, change: Any) -> Ensemble:
    """One alternative on these members. All forecasts are recorded, so that a new limit needs no new runs."""
    outputs = [output for _, output in measures(study, change)]
    if not change:
        return members.recording(study.usual_recording, [*study.plan.outputs, *outputs])
    if study.kind == "aquifer":
        outputs += [_as_limited(study, output, change) for output in study.plan.forecasts]
    return members.changed(change).recording(Recording(study.usual_recording.times), outputs)


def _as_limited(study: "Study", output: Output, change: Any) -> Output:
    """A forecast at the times when its limit is checked. Its own could miss a peak that lies between them."""
    if study.kind == "simulator":
        own = _own_times(study, change)
        refuse_times_outside(own, [output] if output.entry.times else [])
        return (
            output
            if output.entry.times
            else replace(output, times=own[own <= (output.entry.until or np.inf)])
        )
    times = [*output.times, study.site.injection_end, _end_of(study, change)]
    if output.quantity.kind == "places":
        wells = *study.wells, *(change.apply(study.wells) if change else ())
        times += [
            *study.usual_recording.years,
            *(year for well in wells for year in well.changes if year > 0),
        ]
    first, last = output.times[[0, -1]] if output.entry.times else (0, np.inf)
    return replace(output, times=on_the_clock(np.clip(times, first, last)))


def _own_times(study: "Study", change: dict[str, Any] | None) -> np.ndarray:
    """Another simulator's alternative may run for longer than the plan, or less long."""
    return stored_times(study.prior_runs.changed(change or {}).trial_run())


def _end_of(study: "Study", change: Change | None) -> float:
    return change.span(study.site.injection_end)[1] if change else study.site.injection_end


def _schedule_changes(study: "Study") -> list[tuple[str, Change | None]]:
    decision, stop = study.settings.decision, study.site.injection_end
    year = stop if decision.year is None else decision.year
    if year > stop:
        raise ValueError(f"decision.year is {year:g}, but the planned injection ends in year {stop:g}.")
    if decision.value or any(each.parameters for each in decision.alternatives):
        raise ValueError(
            "value and parameters under [decision] serve another simulator, and would be ignored."
        )
    extras = sorted(set(decision.extra_years))
    if "extra_years" not in decision.model_fields_set:
        that_fit = [extra for extra in extras if extra < study.settings.migration_years]
        extras = [] if decision.alternatives else that_fit
    named: list[tuple[str, Change | None]] = [("close" if year == stop else "as planned", None)]
    named += [(f"inject {extra:g} more years", Change(None, None, extra)) for extra in extras]
    for each in decision.alternatives:
        if each.years is None and (each.rate is None or year == stop):
            raise ValueError(
                "An alternative needs years, or a rate and a decision.year before the injection ends."
            )
        words = ["inject" if each.rate is None else f"inject {each.rate:g} Mt a year"]
        words += [] if each.years is None else [f"for {each.years:g} more years"]
        named.append((each.name or " ".join(words), Change(decision.year, each.rate, each.years)))
    for name, change in named:
        if change and _end_of(study, change) >= study.end_year:
            raise ValueError(f"The alternative {name!r} outlasts the study. Raise migration_years.")
    return named


def _parameter_change(study: "Study", alternative: AlternativeSettings) -> tuple[str, dict[str, Any]]:
    if not alternative.parameters or alternative.rate is not None or alternative.years is not None:
        raise ValueError(
            "With another simulator, an alternative sets its parameters: { parameters = { rate = 2 } }."
        )
    for name in alternative.parameters.keys() - study.settings.parameters:
        raise ValueError(f"In an alternative, {no_such('parameter', name, study.settings.parameters)}")
    described = ", ".join(f"{name} = {value}" for name, value in alternative.parameters.items())
    return alternative.name or described, alternative.parameters
