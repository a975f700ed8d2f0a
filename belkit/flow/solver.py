"""Time stepping: one pressure solve at the middle of each step, then transport across the whole of it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import ceil

import numpy as np

from belkit.flow import pressure, transport
from belkit.flow.mesh import Mesh, build_mesh
from belkit.flow.model import GRAVITY, Aquifer, Fluids, Well
from belkit.flow.traps import spill_depths

KG_PER_MT = 1e9

# Steps are sized so that the total flux's change shifts this share of the CO2's motion.
_FLUX_CHANGE = 0.1
_MAX_GROWTH = 1.6
# No step is shorter than this share of the time since a rate last changed, which bounds their number.
_LEAST_STEP = 0.01
# Years that differ only by rounding must not make a step too short to move the clock.
_INSTANT = 1e-10
_MAX_ITERATIONS, _UPWINDING_ERROR = 4, 0.02
# The least number of transport steps in one pressure step, and in the rough half step before it.
_SUBSTEPS, _PREVIEW_SUBSTEPS = 24, 4


class Solver:
    """One run's state. `columns` holds the cells and, last, the outside; `run` moves it through time."""

    def __init__(self, aquifer: Aquifer, wells: Sequence[Well], fluids: Fluids) -> None:
        self.mesh = mesh = build_mesh(aquifer)
        self.wells = [(well, aquifer.cell(well.x, well.y)) for well in wells]
        self.spill_depth = spill_depths(mesh)[0]
        for well, cell in self.wells:
            if np.isinf(self.spill_depth[cell]):
                raise ValueError(
                    f"The aquifer around the well at x={well.x:.10g}, y={well.y:.10g} is fully closed. Rock "
                    "and fluids are incompressible, so brine must be able to leave: open part of the boundary."
                )
        self.columns, self.medium = _fill_with_brine(aquifer, fluids, mesh)
        cells, faces = mesh.depth.size, len(mesh.ends)
        self._plume = transport.Plume.empty(cells, faces)
        self._factor = pressure.plan(mesh)
        self._equation = mesh.transmissibility / fluids.brine_viscosity, np.zeros(faces), np.zeros(cells + 1)
        self._flux, self._pressure = np.zeros(faces), np.zeros(cells + 1)
        self._spare = np.empty_like(self.columns)

    def run(self, times: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the columns at each of these rising years. The steps do not depend on the years."""
        reports = times.tolist()[::-1]
        changes = {year for well, _ in self.wells for period in well.periods for year in period[:2]}
        step, last = np.inf, reports[0]
        if reports[-1] == 0:
            reports.pop()
            yield self.columns
        for start, end in pairwise(sorted({0.0, last} | {year for year in changes if year < last})):
            now, step = start, min(step / 4, self._set_rates(start), end - start)
            self._flux = self._solve(self.columns)
            relaxation, last_change = 1.0, None
            while now < end:
                step = (end - now) / max(ceil((end - now) / max(step, _INSTANT * end) - 0.2), 1)
                stop = end if now + 1.01 * step >= end else now + step
                midway = self._preview(now, now + step / 2, step / _PREVIEW_SUBSTEPS)
                change = self._solve(midway) - self._flux
                relaxation = _relax(relaxation, change, last_change)
                self._flux += relaxation * change
                growth, last_change = self._growth(midway, change, stop), change
                while reports and reports[-1] < stop:
                    now = self._advance(self.columns, now, stop, reports[-1], step / _SUBSTEPS)
                    yield self._preview(now, reports.pop(), step / _SUBSTEPS)
                now = self._advance(self.columns, now, stop, stop, step / _SUBSTEPS)
                if reports[-1] == stop:
                    reports.pop()
                    yield self.columns
                step = max(step * growth, _LEAST_STEP * (now - start))

    def overpressure(self, columns: np.ndarray) -> np.ndarray:
        """Pa above hydrostatic in each cell, for the columns that `run` has just yielded."""
        self._solve(columns)
        return self._pressure[:-1].copy()

    def _set_rates(self, now: float) -> float:
        """Turn the wells up or down. Returns a step short enough for the cells whose rate has risen."""
        rock, before = self.medium.rock, self.medium.rock["injection"].copy()
        rock["injection"] = 0
        for well, cell in self.wells:
            rock["injection"][cell] += KG_PER_MT * sum(rate for a, b, rate in well.periods if a <= now < b)
        risen = rock[rock["injection"] > before]
        ratio = np.maximum(risen["co2_mobility"] / risen["brine_mobility"], 1)
        return 0.25 * np.min(
            risen["capacity"] * risen["thickness"] / (risen["injection"] * ratio), initial=np.inf
        )

    def _advance(self, columns: np.ndarray, now: float, end: float, pause: float, longest: float) -> float:
        longest = max(longest, _INSTANT * end)
        return transport.advance(columns, self.medium, self._plume, self._flux, now, end, pause, longest)

    def _preview(self, now: float, end: float, longest: float) -> np.ndarray:
        """The columns as they would be in year `end`. The run itself stays where it is."""
        np.copyto(self._spare.view(float), self.columns.view(float))
        self._advance(self._spare, now, end, end, longest)
        return self._spare

    def _solve(self, columns: np.ndarray) -> np.ndarray:
        """The total flux. Newton's method repeats the solve while the new flux changes the upwinding."""
        flux = self._flux
        for _ in range(_MAX_ITERATIONS):
            flux = self._solve_linear(columns, flux)
            state = columns, self.medium, self._plume, flux, self._pressure
            if transport.upwinding_error(*state) < _UPWINDING_ERROR:
                break
        return flux

    def _solve_linear(self, columns: np.ndarray, upwinding: np.ndarray) -> np.ndarray:
        changed = transport.linearise(columns, self.medium, self._plume, upwinding, *self._equation)
        flux = np.empty_like(self._flux)
        mesh = self.mesh
        pressure.solve(
            self._factor, mesh.cell_faces, mesh.ends, *self._equation, changed, self._pressure, flux
        )
        return flux

    def _growth(self, columns: np.ndarray, change: np.ndarray, now: float) -> float:
        shifted, by_buoyancy = transport.carried(columns, self.medium, self._plume, change)
        by_flux, _ = transport.carried(columns, self.medium, self._plume, self._flux)
        at_rest = 0.2 * (columns["mass"] / columns["density"])[:-1].sum() / now
        wanted = _FLUX_CHANGE * (by_flux + by_buoyancy + at_rest) / (shifted + 1e-300)
        return float(np.clip(wanted**0.5, 0.5, _MAX_GROWTH)) if shifted else _MAX_GROWTH


def _relax(relaxation: float, change: np.ndarray, last_change: np.ndarray | None) -> float:
    """Aitken's damping. Under long steps a thick plume at rest would otherwise slosh from side to side."""
    echo = 0.0 if last_change is None else change @ last_change / (last_change @ last_change + 1e-300)
    return max(relaxation / (1 - echo), 0.05) if echo < 0 else min(1.5 * relaxation, 1.0)


def _fill_with_brine(aquifer: Aquifer, fluids: Fluids, mesh: Mesh) -> tuple[np.ndarray, transport.Medium]:
    density = aquifer.cells(fluids.co2_density, "co2_density")
    if density.max() >= fluids.brine_density:
        raise ValueError(
            f"CO2 ({density.max():g} kg/m3 at {aquifer.place(int(density.argmax()))}) is as heavy as the brine "
            f"({fluids.brine_density:g} kg/m3) or heavier. The model needs CO2 that floats."
        )
    thickness = np.asarray(aquifer.thickness)[aquifer.inside]
    rock, columns = np.zeros(density.size + 1, transport.ROCK), np.zeros(density.size + 1, transport.COLUMN)
    cells = rock[:-1]
    cells["capacity"] = np.asarray(aquifer.porosity)[aquifer.inside] * np.prod(aquifer.spacing) * density
    cells["per_capacity"] = 1 / cells["capacity"]
    cells["thickness"] = thickness
    viscosity = aquifer.cells(fluids.co2_viscosity, "co2_viscosity")
    cells["co2_mobility"] = (1 - fluids.residual_brine) / (thickness * viscosity)
    cells["brine_mobility"] = 1 / (thickness * fluids.brine_viscosity)
    cells["head"] = (fluids.brine_density - density) * GRAVITY
    columns["brine_mobility"], columns["density"] = 1 / fluids.brine_viscosity, np.append(density, 1.0)
    first, second = mesh.ends.T
    head = rock["head"]
    buoyancy = mesh.rise * (head[first] + head[np.where(second < density.size, second, first)]) / 2
    constants = fluids.residual_brine, fluids.residual_co2, fluids.dissolution_rate, fluids.solubility
    links = mesh.cell_faces, mesh.ends, mesh.transmissibility, buoyancy
    return columns, transport.Medium(rock, *links, *map(float, constants))
