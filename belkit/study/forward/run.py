"""One member's run of belkit's simulator, and the variables that requests read of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from belkit.flow.aquifer import Aquifer, AquiferAbove
from belkit.flow.fluids import Fluids
from belkit.flow.wells import Well
from belkit.study.forward.model import Request
from belkit.study.forward.recording import SERIES, Recording
from belkit.study.forward.schedules import Scaling
from belkit.study.prior.site import Site
from belkit.study.settings.dates import on_the_clock

_BY_WELL = {"well_pressure", "legacy_co2", "legacy_brine"}
_SO_FAR = {"reached", "highest", "area_of_review"}
VARIABLES = frozenset(
    {*SERIES, *_BY_WELL, *_SO_FAR, "plume", "saturation", "mass", "gauge_pressure", "pressure_above"}
    | {"well_names", "at_other_rates"}
)
# A highest value is sought so many times during injection, and then at intervals that grow by this factor.
_LOOKS, _GROWTH = 24, 1.1


@dataclass(frozen=True, eq=False)
class Run:
    """It is simulated when it is first read, in the years that are `kept` and those of the `requests`."""

    site: Site
    aquifer: Aquifer
    wells: tuple[Well, ...]
    fluids: Fluids
    above: AquiferAbove | None
    refine: int
    kept: Recording
    requests: Sequence[Request]

    def answer(self, request: Request) -> np.ndarray:
        """A request's values (times, ...)."""
        years = self._years_of(request)
        values = request.read({name: self._variable(name, years, request) for name in request.names})[0]
        return values if request.since is None else np.max(values, keepdims=True).reshape(1)

    def series(self, name: str, years: Sequence[float]) -> np.ndarray:
        """A variable that is no map, (years, ...)."""
        values = self.history.inventory.get(name)
        return (getattr(self.history, name) if values is None else values)[
            np.searchsorted(self._years, years)
        ]

    def maps(self, name: str, years: Sequence[float], cells: Any = slice(None)) -> np.ndarray:
        """(years, cells) on the base case's cells. Those that the member's scenario lacks hold 0."""
        recorded = self._years[self._with_pressure] if name == "overpressure" else self._years
        return self.on_base_cells(getattr(self.history, name)[np.searchsorted(recorded, years)], cells)

    def on_base_cells(self, values: np.ndarray, cells: Any = slice(None)) -> np.ndarray:
        own, present = self._own_cells
        return values[..., own[cells]] * present[cells]

    @cached_property
    def history(self) -> Any:
        from belkit.flow.simulation import follow

        return follow(
            self.aquifer,
            self.wells,
            self.fluids,
            self._years,
            self._with_pressure,
            order=self.site.settings.aquifer.order,
            refine=self.refine,
            gauges=self._points("gauge_pressure"),
            above=self.above,
            gauges_above=self._points("pressure_above"),
            so_far=any(_SO_FAR.intersection(request.names) for request in self._all_requests),
        )

    def _variable(self, name: str, years: Sequence[float], request: Request) -> Any:
        """As a request reads it, with a first axis for the one member."""
        rows = np.searchsorted(self._years, years)
        match name:
            case "well_names":
                return np.array([well.name for well in self.wells])
            case "at_other_rates":
                return lambda factor: self._at_other_rates(factor, request.parts)
            case "area_of_review":
                return lambda *thresholds: self.history.area_of_review(*thresholds)[None, rows]
            case "gauge_pressure" | "pressure_above":
                return self.series(name, years)[None, :, list(map(self._points(name).index, request.points))]
            case "plume":
                thickness = self.on_base_cells(np.asarray(self.aquifer.thickness)[self.aquifer.inside])
                return self.maps("saturation", years)[None] * thickness
        if name in SERIES | _BY_WELL:
            return self.series(name, years)[None]
        return self.maps(name, years, list(request.cells) or slice(None))[None]

    def _at_other_rates(self, factor: float, parts: Sequence[Request]) -> np.ndarray:
        """The one value of each of the parts, with the planned injection multiplied by `factor`."""
        run = self
        if factor != 1:
            wells = Scaling(factor, self.site.plans_start).apply(self.wells)
            run = replace(self, wells=wells, kept=Recording(), requests=parts)
        return np.array([run.answer(part).max() for part in parts])

    def _years_of(self, request: Request) -> Sequence[float]:
        if request.since is None:
            return request.times
        early = self._early_looks if "well_pressure" in request.names else np.empty(0)
        return on_the_clock(
            np.clip([*self._looks, *early, np.inf], request.since, request.times[-1])
        ).tolist()

    def _points(self, name: str) -> list[tuple[float, float]]:
        return sorted({point for each in self._all_requests if name in each.names for point in each.points})

    @cached_property
    def _total_rates(self) -> tuple[np.ndarray, np.ndarray]:
        """Year 0 and those in which any rate changes, and the wells' total rate from each on."""
        changes = np.unique([0, *(year for well in self.wells for year in well.changes)])
        return changes, np.sum([well.rate_at(changes) for well in self.wells], axis=0)

    @cached_property
    def _looks(self) -> np.ndarray:
        """Years close enough together to find any quantity's highest value. Pressures peak where a rate falls."""
        changes, total = self._total_rates
        stop = changes[-1] or 1.0
        after_highest_rates = changes[1:][np.argsort(-total[:-1], kind="stable")[: 2 * _LOOKS]]
        later = stop + stop / (4 * _LOOKS) * _GROWTH ** np.arange(200)
        return np.concatenate([np.linspace(0, stop, _LOOKS + 1), after_highest_rates, later])

    @cached_property
    def _early_looks(self) -> np.ndarray:
        """Near a well, pressure also peaks soon after the rate rises, until the CO2 has eased the flow."""
        changes, total = self._total_rates
        largest = changes[np.argsort(-np.diff(total, prepend=0), kind="stable")[:3]]
        return np.add.outer(largest, np.geomspace(1e-3, 3, _LOOKS)).ravel()

    @cached_property
    def _all_requests(self) -> list[Request]:
        return [*self.requests, *(part for request in self.requests for part in request.parts)]

    @cached_property
    def _years(self) -> np.ndarray:
        asked = [year for request in self._all_requests for year in self._years_of(request)]
        return np.unique([*self.kept.times, *self.kept.years, *self.kept.surveys, *asked])

    @cached_property
    def _with_pressure(self) -> np.ndarray:
        return np.isin(self._years, [*self.kept.years, *self.kept.surveys])

    @cached_property
    def _own_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """For each of the base case's cells, its number among the member's, and whether the member has it."""
        base, own = self.site.base.inside, self.aquifer.inside
        return np.cumsum(own)[base.ravel()] - 1, own[base]
