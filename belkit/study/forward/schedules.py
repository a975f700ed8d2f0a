"""How an alternative changes the wells and their schedules."""

from dataclasses import dataclass, replace
from itertools import chain, count, repeat

import numpy as np

from belkit.flow.wells import Well
from belkit.io.names import no_such
from belkit.study.prior.site import Site, injection_end
from belkit.study.settings.sections import AlternativeSettings, DecisionSettings, WellChange


@dataclass(frozen=True)
class Change:
    """From `year`, the injectors share `rate` Mt a year for `years` years, and then `wells` are set one by one.

    With no year, it is from the end of the planned injection. With no rate or no years, those are the plan's.
    """

    year: float | None
    rate: float | None
    years: float | None
    wells: tuple[WellChange, ...] = ()

    def span(self, planned_end: float) -> tuple[float, float]:
        """The years in which the change starts, and in which injection then ends."""
        year = planned_end if self.year is None else self.year
        return year, planned_end if self.years is None else year + self.years

    def apply(self, wells: tuple[Well, ...]) -> tuple[Well, ...]:
        """Wells that run to the plan's end go on at their last rate. A new rate is shared as the plan's is.

        A producer keeps its own schedule, unless that ends with the injection.
        """
        planned_end = injection_end(wells)
        year, end = self.span(planned_end)
        edges = np.unique([0, year, end, *np.concatenate([_edges(well) for well in wells])])
        edges = edges[edges <= max(end, year)] if max(end, year) else np.zeros(2)
        starts, middles = edges[:-1], np.minimum((edges[:-1] + edges[1:]) / 2, planned_end - 1e-6)
        rates = np.array([well.rate_at(middles) for well in wells])
        rates[:, (starts >= planned_end) & (starts < year)] = 0  # A member's plan may end early.
        total = np.maximum(rates, 0).sum(axis=0)
        injecting = (starts >= year) & (total > 0)
        if self.rate is not None:
            rates = np.where(
                injecting & (rates > 0), rates * self.rate / np.where(injecting, total, 1), rates
            )

        changed, added = [], []
        own_changes = {each.name: each for each in self.wells}
        for well, own in zip(wells, rates, strict=True):
            if change := own_changes.pop(str(well.name), None):
                own = own if change.rate is None else np.where(injecting, change.rate, own)
                if change.x is not None and change.y is not None:
                    added.append(_run_at(replace(well, x=change.x, y=change.y), own * injecting, edges))
                    own = own * ~injecting
            if change or np.max(well.rate) > 0 or np.isclose(_edges(well)[-1], planned_end):
                well = _run_at(well, own, edges)
            changed.append(well)
        for new in own_changes.values():
            if new.x is None or new.y is None or new.rate is None:
                known = no_such("well", new.name, [well.name for well in wells])
                raise ValueError(f"{known} A new well needs x, y and rate.")
            added.append(_run_at(Well(new.x, new.y, 0, 0, name=new.name), new.rate * injecting, edges))
        return *changed, *added


@dataclass(frozen=True)
class Layout:
    """From `year`, the planned injection goes into new `wells`, each (x, y, share), with the first injector's bore."""

    year: float
    wells: tuple[tuple[float, float, float], ...]

    def apply(self, wells: tuple[Well, ...]) -> tuple[Well, ...]:
        """The old wells, and then the new. Those take the names of injectors that are left with nothing."""
        edges = np.unique([0, self.year, *np.concatenate([_edges(well) for well in wells])])
        rates = np.array([well.rate_at((edges[:-1] + edges[1:]) / 2) for well in wells])
        moved = rates.clip(0) * (edges[:-1] >= self.year)
        old = [_run_at(well, own, edges) for well, own in zip(wells, rates - moved, strict=True)]
        injectors = [well for well in wells if np.max(well.rate) > 0]
        names = [
            well.name
            for well, own in zip(wells, rates - moved, strict=True)
            if well in injectors and own.max() <= 0
        ]
        fresh = (f"placed {k}" for k in count(1) if f"placed {k}" not in [well.name for well in wells])
        total = sum(share for _, _, share in self.wells)
        new = [
            _run_at(replace(injectors[0], x=x, y=y, name=name), share / total * moved.sum(axis=0), edges)
            for (x, y, share), name in zip(self.wells, chain(names, fresh), strict=False)
        ]
        return *old, *new


@dataclass(frozen=True)
class Scaling:
    """Each well's injection is multiplied by `factor`, from its own year among `years` on, or else throughout."""

    factor: float
    years: tuple[float, ...]

    def apply(self, wells: tuple[Well, ...]) -> tuple[Well, ...]:
        scaled = []
        for well, year in zip(wells, chain(self.years, repeat(0.0)), strict=False):
            edges = np.unique([0, year, *_edges(well)])
            middles = (edges[:-1] + edges[1:]) / 2
            rates = well.rate_at(middles)
            scaled.append(
                _run_at(well, np.where((middles > year) & (rates > 0), self.factor, 1) * rates, edges)
            )
        return tuple(scaled)


def decision_year(site: Site, decision: DecisionSettings) -> float:
    """As the study says, or else where the histories end, or else where the planned injection does."""
    return (site.history_end or site.injection_end) if decision.year is None else decision.year


def listed_changes(site: Site, decision: DecisionSettings, end: float) -> list[tuple[str, Change | None]]:
    """The plan and the alternatives to it, each with its name. The study ends in year `end`."""
    year, stop = decision_year(site, decision), site.injection_end
    if year > stop:
        raise ValueError(f"decision.year is {year:g}, but the planned injection ends in year {stop:g}.")
    if year < site.history_end - 1e-6:
        raise ValueError(
            f"decision.year is {year:g}, but the wells' history runs to year {site.history_end:g}."
        )
    if decision.value or any(each.parameters for each in decision.alternatives):
        raise ValueError(
            "value and parameters under [decision] serve another simulator, and would be ignored."
        )
    extras = sorted(set(decision.extra_years))
    if "extra_years" not in decision.model_fields_set:
        extras = [] if decision.alternatives else [extra for extra in extras if stop + extra < end]
    # A history that ends with a shut-in is not rewritten.
    after = stop if stop == site.history_end else None
    named = [(f"inject {extra:g} more years", Change(after, None, extra)) for extra in extras]
    for each in decision.alternatives:
        if each.years is None and (year == stop or (each.rate is None and not each.wells)):
            raise ValueError(
                "An alternative needs years, or else a rate or wells and a decision.year before the injection ends."
            )
        start = year if site.history_end else decision.year
        named.append((each.name or _name_of(each), Change(start, each.rate, each.years, each.wells)))
    for name, change in named:
        if change.span(stop)[1] >= end:
            raise ValueError(f"The alternative {name!r} outlasts the study. Raise migration_years.")
    return [("close" if named and year == stop else "as planned", None), *named]


def _name_of(alternative: AlternativeSettings) -> str:
    words = ["inject" if alternative.rate is None else f"inject {alternative.rate:g} Mt a year"]
    words += [] if alternative.years is None else [f"for {alternative.years:g} more years"]
    wells = []
    for well in alternative.wells:
        rate = "" if well.rate is None else f"{well.rate:g} Mt a year "
        wells.append(
            f"{rate}in {well.name}" + ("" if well.x is None else f" at x={well.x:.0f} y={well.y:.0f}")
        )
    return " ".join([*words, " and ".join(wells)]).strip()


def _edges(well: Well) -> np.ndarray:
    return np.round(well.schedule[0], 9)


def _run_at(well: Well, rates: np.ndarray, edges: np.ndarray) -> Well:
    return replace(well, start=float(edges[0]), rate=rates.tolist(), years=np.diff(edges).tolist())
