"""Where to put the wells: a search for their positions and their shares of the rate."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from belkit.io.shapes import read_polygon
from belkit.study.evidence.plan import Plan
from belkit.study.forward.ensemble import Ensemble, progress_bar
from belkit.study.forward.grid import Grid
from belkit.study.forward.schedules import Layout
from belkit.study.quantities.capacity import Capacity, check_capacity
from belkit.study.quantities.catalogue import QUANTITIES
from belkit.study.quantities.outputs import make_output
from belkit.study.settings.sections import DecisionSettings, Entry

GOALS = "capacity", "value"
# Members that the search sees, and others that judge its result.
_SEARCHING, _JUDGING = 12, 40
# Layouts that are tried: places for one well, places for each further well, and local steps for each well.
_SCREENED, _PARTNERS, _STEPS = 20, 6, 24
_MOST_WELLS = 12
# A well stays this many cells, and on all but a small site this many metres, from faults and legacy wells.
_CLEAR_CELLS, _CLEAR_METRES = 1.5, 500.0


@dataclass(frozen=True, eq=False)
class Placement:
    """What `Study.place_wells` found.

    wells: a row for each, with its x, y and share of the rate.
    table: the capacity's low (P10), best and high estimate in Mt, and the expected value and the chance of a breach
        at the planned rate: of these wells, the study's own and a regular pattern, on members new to the search.
    layouts: how many were tried.
    """

    wells: pd.DataFrame
    table: pd.DataFrame
    layouts: int
    layout: Layout = field(repr=False)


@dataclass(frozen=True, eq=False)
class Search:
    """New wells in the `allowed` cells of some `members`, which inject from year `start`."""

    members: Ensemble
    capacity: Capacity
    decision: DecisionSettings
    allowed: np.ndarray
    start: float
    _scores: dict[Layout, float] = field(default_factory=dict)

    @classmethod
    def within(
        cls, polygon: Any, count: int, members: Ensemble, plan: Plan, decision: DecisionSettings, folder: Path
    ) -> "Search":
        """Refuse what cannot work, before the long wait."""
        grid, site = members.model.grid, members.prior.site
        assert grid and site
        if not (isinstance(count, int | np.integer) and 1 <= count <= _MOST_WELLS):
            raise ValueError(
                f"count is {count!r}, but must be a whole number of wells from 1 to {_MOST_WELLS}."
            )
        for output in (each for outputs in plan.terms.measures.values() for each in outputs):
            if output.entry.quantity in ("plume_distance", "saturation") and not output.point:
                raise ValueError(
                    f"The limit on {output.name} is tied to the injectors' places, so they cannot move."
                )
        allowed = _clear_cells(
            grid,
            polygon
            if polygon is None or hasattr(polygon, "wkb")
            else read_polygon(polygon, folder, grid.crs),
        )
        if len(allowed) < count:
            raise ValueError(
                f"There is no room for {count} wells: {len(allowed)} cells are in the aquifer, within the polygon, "
                f"and {_clearance(grid):.0f} m clear of faults and legacy wells."
            )
        observed = plan.measured.index.get_level_values(1).max() if plan.measured is not None else 0.0
        start = max(site.history_end, float(observed))
        if start >= site.injection_end:
            raise ValueError(
                f"No injection is planned after year {start:g}, so new wells would have nothing to do."
            )
        output = make_output(Entry(quantity="capacity"), QUANTITIES, members.model, folder)
        capacity = Capacity.of(output, plan.terms, plan.terms.limits(decision))
        check_capacity(capacity, members)
        return cls(members, capacity, decision, allowed, start)

    def place(self, count: int, goal: str) -> Placement:
        """Add wells one by one at the best of a few places, and then move them all with Nelder and Mead's method."""
        from scipy.optimize import minimize

        places, steps = self._spread(max(_SCREENED, count)), _STEPS * count
        with progress_bar(
            "Trying places for the wells", len(places) + _PARTNERS * (count - 1) + steps
        ) as bar:

            def score(points: np.ndarray, weights: np.ndarray) -> float:
                bar.update(bar.n < bar.total)
                return self._score(self._layout(points, weights), goal)

            alone = np.array([score(point[None], np.ones(1)) for point in places])
            weights = (
                np.maximum(alone / alone.max(), 0.05)
                if goal == "capacity" and alone.max() > 0
                else np.ones(len(places))
            )
            chosen = [int(alone.argmax())]
            while len(chosen) < count:
                # Wells take capacity from each other, so a good partner is both good and far away.
                apart = np.linalg.norm(places[:, None] - places[chosen], axis=2).min(axis=1)
                partners = np.argsort(-weights * np.sqrt(apart))[: min(_PARTNERS, len(places) - len(chosen))]
                chosen.append(max(partners, key=lambda k: score(places[[*chosen, k]], weights[[*chosen, k]])))

            # A step of 1 is half the distance between the places that were tried, or a share larger by a third.
            stride = max(np.sqrt(len(self.allowed) / len(places)) / 2, 1) * self._grid.cell_size

            def loss(moves: np.ndarray) -> float:
                points = places[chosen] + stride * moves[: 2 * count].reshape(count, 2)
                return -score(points, weights[chosen] * np.exp(0.3 * np.append(0, moves[2 * count :])))

            simplex = np.vstack([np.zeros(3 * count - 1), np.eye(3 * count - 1)])
            options = {"initial_simplex": simplex, "maxfev": steps, "xatol": 0.1, "fatol": np.inf}
            minimize(loss, simplex[0], method="Nelder-Mead", options=options)
        best = max((each for each in self._scores if len(each.wells) == count), key=self._scores.__getitem__)
        layouts = {
            "placed": best,
            "the study's own": None,
            "regular pattern": self._layout(self._spread(count), np.ones(count)),
        }
        table = pd.DataFrame({name: self._judged(layout) for name, layout in layouts.items()}).T
        return Placement(
            pd.DataFrame(best.wells, columns=["x", "y", "share"]),
            table.rename_axis("wells"),
            len(self._scores),
            best,
        )

    def capacity_map(self, count: int) -> xr.DataArray:
        """Each allowed cell has the capacity of one well at the nearest of `count` places."""
        from scipy.spatial import KDTree

        places, lows, values = self._spread(count), [], np.full(self._grid.count, np.nan)
        with progress_bar("Trying places for one well", len(places)) as bar:
            for point in places:
                lows.append(self._score(self._layout(point[None], np.ones(1)), "capacity"))
                bar.update()
        values[self.allowed] = np.array(lows)[KDTree(places).query(self._centres)[1]]
        return self._grid.aquifer.as_map(values).assign_attrs(units="Mt")

    def _score(self, layout: Layout, goal: str) -> float:
        if layout not in self._scores:
            members = replace(self.members, size=_SEARCHING, model=self.members.model.changed(layout))
            if goal == "capacity":
                # The mean of the lowest quarter is near P10, and steadier among so few members.
                self._scores[layout] = np.sort(self._capacities(members))[: _SEARCHING // 4].mean()
            else:
                values, excess = self._outcomes(members)
                over_the_cap = (excess > 0).mean() > self.decision.max_chance
                self._scores[layout] = -1e9 * (1 + excess.mean()) if over_the_cap else values.mean()
        return self._scores[layout]

    def _judged(self, layout: Layout | None) -> dict[str, float]:
        size = _JUDGING if self.members.updated is None else min(_JUDGING, self.members.size - _SEARCHING)
        members = replace(self.members, first=_SEARCHING, size=size, model=self.members.model.changed(layout))
        low, best, high = np.percentile(self._capacities(members), [10, 50, 90])
        values, excess = self._outcomes(members)
        return {
            "low": low,
            "best": best,
            "high": high,
            "expected_value": values.mean(),
            "chance_of_breach": (excess > 0).mean(),
        }

    def _capacities(self, members: Ensemble) -> np.ndarray:
        return self.capacity.values(_opened(members, [self.capacity.request, *self.capacity.parts]))[:, 0, 0]

    def _outcomes(self, members: Ensemble) -> tuple[np.ndarray, np.ndarray]:
        """At the planned rate, each member's value, and by how much it exceeds the limits."""
        terms = self.capacity.terms
        outcomes = terms.read(_opened(members, terms.requests))
        excess = sum(
            (limit.of(outcomes) - limit.value).clip(0) / (abs(limit.value) or 1)
            for limit in self.capacity.limits
        )
        return terms.value(self.decision, outcomes).to_numpy(), np.asarray(excess)

    def _layout(self, points: np.ndarray, weights: np.ndarray) -> Layout:
        """Each well in the nearest allowed cell that is still free."""
        free, wells = np.ones(len(self.allowed), bool), []
        for point, weight in zip(points, weights, strict=True):
            cell = np.where(free, np.linalg.norm(self._centres - point, axis=1), np.inf).argmin()
            free[cell] = False
            x, y = self._centres[cell].tolist()
            wells.append((x, y, round(float(weight / weights.sum()), 3)))
        return Layout(self.start, tuple(wells))

    def _spread(self, count: int) -> np.ndarray:
        """Places (count, 2) that share the allowed ground evenly."""
        from sklearn.cluster import KMeans

        return (
            KMeans(min(count, len(self.allowed)), n_init=2, random_state=0)
            .fit(self._centres)
            .cluster_centers_
        )

    @property
    def _grid(self) -> Grid:
        return self.capacity.grid

    @property
    def _centres(self) -> np.ndarray:
        return np.column_stack(self._grid.centres)[self.allowed]


def with_wells(document: dict[str, Any], wells: tuple[Any, ...], layout: Layout) -> dict[str, Any]:
    """A study file whose `wells`, as in its base case, follow a layout. What they have injected so far stays."""
    entries, changed, kept = document.get("wells", [{}]), layout.apply(wells), []
    for entry, well, after in zip(entries, wells, changed, strict=False):
        plain = {
            key: value
            for key, value in entry.items()
            if key not in ("rate", "years", "start", "factor", "unit")
        }
        if np.max(well.rate) <= 0:
            kept.append(entry)
        elif np.max(after.rate) > 0:
            kept.append(plain if "history" in entry else plain | _schedule(after))
    model = next(entry for entry, well in zip(entries, wells, strict=True) if np.max(well.rate) > 0)
    bore = {key: model[key] for key in ("radius", "skin") if key in model}
    added = [
        {"name": well.name, "x": well.x, "y": well.y, **bore, **_schedule(well)}
        for well in changed[len(wells) :]
    ]
    return document | {"wells": kept + added}


def _schedule(well: Any) -> dict[str, Any]:
    """A well's keys in a study file, without the years in which it rests before its start and after its end."""
    periods = [period for period in well.periods if period[1] > period[0]]
    first, last = np.flatnonzero([rate for _, _, rate in periods])[[0, -1]]
    starts, ends, rates = zip(*periods[first : last + 1], strict=True)
    return {"start": starts[0], "rate": list(rates), "years": np.round(np.subtract(ends, starts), 9).tolist()}


def _opened(members: Ensemble, requests: list) -> xr.Dataset:
    runs = members.recording(requests, usual=False)
    runs.build(progress=lambda done, total: None)
    return runs.open(as_maps=False)


def _clearance(grid: Grid) -> float:
    return max(_CLEAR_CELLS * grid.cell_size, min(_CLEAR_METRES, 0.05 * np.sqrt(grid.count * grid.cell_area)))


def _clear_cells(grid: Grid, polygon: Any) -> np.ndarray:
    """The cells in the polygon that every scenario has, away from faults and legacy wells."""
    import shapely

    centres, aquifer = shapely.points(*grid.centres), grid.aquifer
    hazards = [
        *(shapely.LineString(fault.points) for fault in aquifer.faults),
        *(shapely.Point(old.x, old.y) for old in aquifer.legacy_wells),
    ]
    clear = ~shapely.dwithin(centres, shapely.GeometryCollection(hazards), _clearance(grid))
    for lacks in grid.lacking.values():
        clear &= ~lacks
    return np.flatnonzero(clear & (True if polygon is None else shapely.covers(polygon, centres)))
