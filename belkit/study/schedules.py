"""How an alternative changes the wells' schedules."""

from dataclasses import dataclass, replace

import numpy as np

from belkit.flow.model import Well


@dataclass(frozen=True)
class Change:
    """From `year`, the injectors share `rate` Mt a year for `years` years.

    With no year, it is from the end of the planned injection. With no rate or no years, those are the plan's.
    """

    year: float | None
    rate: float | None
    years: float | None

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
        turns = [edge for well in wells for period in well.periods for edge in period[:2]]
        edges = np.unique([0, year, end, *turns])
        edges = edges[edges <= max(end, year)]
        if len(edges) == 1:
            edges = np.zeros(2)
        middles = np.minimum((edges[:-1] + edges[1:]) / 2, planned_end - 1e-6)
        rates = np.array([[_rate(well, middle) for middle in middles] for well in wells])
        rates[:, (edges[:-1] >= planned_end) & (edges[:-1] < year)] = 0  # A member's plan may end early.
        if self.rate is not None:
            total = np.maximum(rates, 0).sum(axis=0)
            changed = (edges[:-1] >= year) & (total > 0)
            scaled = rates * self.rate / np.where(changed, total, 1)
            rates = np.where(changed & (rates > 0), scaled, rates)
        changed_wells = []
        for well, own in zip(wells, rates, strict=True):
            if np.max(well.rate) > 0 or np.isclose(well.periods[-1][1], planned_end):
                well = replace(well, start=0.0, rate=own.tolist(), years=np.diff(edges).tolist())
            changed_wells.append(well)
        return tuple(changed_wells)


def injection_end(wells: tuple[Well, ...]) -> float:
    """The year in which the last injector stops."""
    ends = [end for well in wells for start, end, rate in well.periods if rate > 0 and end > start]
    if not ends:
        raise ValueError("No well injects anything. Give one a rate and years above zero.")
    return max(ends)


def _rate(well: Well, year: float) -> float:
    return sum(rate for start, end, rate in well.periods if start <= year < end)
