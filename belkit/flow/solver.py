"""Time stepping: transport across each step with an extrapolated total flux, then pressure at its end."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import ceil

import numpy as np

from belkit.flow import flux, pressure, transport
from belkit.flow.columns import CHANGING, State, compress
from belkit.flow.medium import fill_with_brine
from belkit.flow.mesh import build_mesh
from belkit.flow.model import GRAVITY, Aquifer, Fluids, Well
from belkit.flow.traps import spill_depths

KG_PER_MT = 1e9

# Steps are sized so that the total flux's change shifts this share of the CO2's motion. To that motion is added
# that of this share of the CO2 crossing the plume in the time so far, or a plume at rest would take short steps.
_FLUX_CHANGE, _AT_REST = 0.1, 0.1
# Within a step, a cell's pressure may depart from a straight line by this share of the highest that it has had,
# plus a part of the highest anywhere, plus, where pressure is slight, this share of the plume's buoyant head.
_PRESSURE_BEND, _OF_HIGHEST, _OF_HEAD = 0.004, 0.05, 0.03
_MAX_GROWTH = 1.8
# No step is shorter than this share of the time since a rate last changed, which bounds their number.
_LEAST_STEP = 0.1
# Years that differ only by rounding must not make a step too short to move the clock.
_INSTANT = 1e-10
_MAX_ITERATIONS, _UPWINDING_ERROR = 4, 0.02
# The least number of transport steps in one step, and the pressure steps in the first after a well starts or stops.
_SUBSTEPS, _START_STEPS = 24, 8
# The fracture limit of shallower cells is that of this depth, in m.
_SHALLOWEST = 100.0


class Solver:
    """One run's state, which `run` moves through time."""

    def __init__(
        self, aquifer: Aquifer, wells: Sequence[Well], fluids: Fluids, order: int, refine: int
    ) -> None:
        fluids.check_in(aquifer)
        self.mesh = mesh = build_mesh(aquifer, refine)
        self.state = s = fill_with_brine(mesh, fluids, order)
        self.trap_height = spill_depths(mesh)[0] - mesh.depth
        self._inside = mesh.padded.ravel()
        self._wells = []
        for well in wells:
            cells, shares = mesh.cells_at(well.x, well.y)
            self._wells.append((well, mesh.sites[cells], shares))
            closed = np.isinf(self.trap_height[cells]).any() and not s.storage.any()
            if closed and not s.legacy_wells["transmissibility"].any():
                raise ValueError(
                    f"The aquifer around the well at x={well.x:.10g}, y={well.y:.10g} is fully closed, and its rock "
                    "and brine are incompressible. Give them a compressibility, or open part of the boundary."
                )
        margin = aquifer.fracture_gradient - fluids.brine_density * GRAVITY
        self._fracturing = margin * np.maximum(aquifer.top.values[aquifer.inside], _SHALLOWEST)
        self._compressible = bool(s.storage.any() or s.compressibility.any())
        self._work, self._factor = transport.Work.empty(s.mass.size), pressure.plan(mesh.padded)
        self._flux, drift, co2_share = np.zeros((3, 2, s.mass.size))
        self._rates, self._pressure, self._trend, self._highest, source, drain = np.zeros((6, s.mass.size))
        self._equation = flux.Equation(s.transmissibility * s.brine[0], drift, co2_share, source, drain)
        self._peak = np.zeros(2)

    def run(self, years: np.ndarray) -> Iterator[tuple[State, np.ndarray, np.ndarray]]:
        """Yield the state, overpressure and peaks in these rising years, on which no step depends."""
        if years[0] == 0:
            yield self.state, self._pressure, self._peak
        changes = {year for well, _, _ in self._wells for year in well.changes}
        wanted = 1.0
        for start, end in pairwise(sorted({0.0, np.inf} | changes)):
            jump, shortest = self._set_rates(start)
            now, wanted = start, min(wanted / max(4 * jump, 1), shortest)
            relaxation, last_change = 1.0, np.zeros_like(self._flux)
            flux_trend = curvature = correction = np.zeros(1)
            while now < min(end, years[-1]):
                stop = _next_stop(now, end, wanted)
                step = stop - now
                if now == start:
                    rate, steps = _from_rest(step, round(_START_STEPS * jump))
                    carrying = self._try_rates(rate, steps[: len(steps) // 2 + 1]).copy()
                else:
                    # The rate is in the matrix, so the last one serves if it is near. A term keeps the order.
                    span = step + steps[-1]
                    exact, steps = 1 / step + 1 / span, [step]
                    rate = rate if 0.8 < rate / exact < 1.85 else exact
                    correction = (rate - exact) * step * span * curvature
                    change = self._flux + flux_trend * (step / 2) - carrying
                    relaxation, last_change = _relax(relaxation, change, last_change), change
                    carrying += relaxation * change

                reports = years[(now < years) & (years <= stop)]
                snapshots = self._transport(carrying, now, stop, reports)
                expected = self._pressure + self._trend * step
                self._compress(expected)
                motion = flux.linearise(self.state, carrying, self._pressure, self._equation)
                reached, trend = self._march(rate, steps, correction)

                for year, snapshot in zip(reports, snapshots, strict=True):
                    found = reached + (self._pressure - reached) * ((stop - year) / step)
                    if now == start and year < stop:
                        found = self._march(*_from_rest(year - now, _START_STEPS))[0]
                    yield self._report(snapshot, found, carrying), found, self._peak_with(found)

                total = self._equation.flux(reached, self.state.strides)
                self._peak = self._peak_with(reached)
                self._highest = np.maximum(self._highest, np.abs(reached))
                bent = self._bend(trend * step / 4 if now == start else (reached - expected) / 8)
                excess = max(self._shift(total - self._flux, motion, stop), bent, _MAX_GROWTH**-2)
                wanted = max(step * max(excess**-0.5, 0.5), _LEAST_STEP * (stop - start))
                flux_trend = (total - self._flux) / step
                curvature = curvature if now == start else (trend - self._trend) / span
                self._pressure, self._trend, self._flux, now = reached, trend, total, stop
            if now >= years[-1]:
                return

    def _set_rates(self, now: float) -> tuple[float, float]:
        """Turn the wells up or down. Returns the relative change, and a step short enough for those that start."""
        s, before, self._rates = self.state, self._rates, np.zeros_like(self._rates)
        injection = np.zeros_like(before)
        for well, cells, shares in self._wells:
            rate = KG_PER_MT * sum(rate for a, b, rate in well.periods if a <= now < b) * shares
            self._rates[cells] += rate
            injection[cells] += np.maximum(rate, 0)
        new = (injection > 0) & (s.injection == 0)
        s.injection[:] = injection
        ratio = np.maximum(s.co2_mobility[new] / s.brine_mobility[new], 1)
        filling = np.min(s.capacity[new] * s.thickness[new] / (injection[new] * ratio), initial=np.inf)
        jumps = np.abs(self._rates - before) / (np.maximum(np.abs(self._rates), np.abs(before)) + 1e-30)
        return min(jumps.max(), 1), 0.25 * filling

    def _try_rates(self, rate: float, steps: list[float]) -> np.ndarray:
        """The total flux at new rates, before CO2 has moved. Newton's method repeats while the upwinding changes."""
        s, equation = self.state, self._equation
        for _ in range(_MAX_ITERATIONS):
            reached = self._march(rate, steps)[0]
            self._flux = equation.flux(reached, s.strides)
            motion = flux.linearise(s, self._flux, reached, equation)
            if np.abs(equation.flux(reached, s.strides) - self._flux).sum() <= _UPWINDING_ERROR * motion:
                break
        self._trend = (reached - self._pressure) / sum(steps)
        return self._flux

    def _transport(self, carrying: np.ndarray, now: float, stop: float, reports: np.ndarray) -> np.ndarray:
        self._compress(self._pressure + self._trend * ((stop - now) / 2))
        snapshots = np.zeros((reports.size, 3, self.state.mass.size))
        longest = max((stop - now) / _SUBSTEPS, _INSTANT * stop)
        self._runs = transport.advance(
            self.state, self._work, carrying, now, stop, longest, reports, snapshots, self.mesh.refine
        )
        return snapshots

    def _report(self, snapshot: np.ndarray, overpressure: np.ndarray, carrying: np.ndarray) -> State:
        s = self.state._replace(**{name: getattr(self.state, name).copy() for name in CHANGING})
        s.mass[:], s.h_max[:], s.dissolved[:] = np.maximum(snapshot, 0)
        s.h[:] = 0
        compress(s, _with_co2(s), overpressure)
        transport.pass_on(s, self._work, self._runs, carrying)
        return s

    def _compress(self, overpressure: np.ndarray) -> None:
        wells = self.state.legacy_wells
        wells["overpressure"] = overpressure[wells["cell"]]
        if self._compressible:
            compress(self.state, _with_co2(self.state), overpressure)

    def _peak_with(self, overpressure: np.ndarray) -> np.ndarray:
        on_map = self.mesh.to_map_cells(overpressure[self.mesh.sites])
        return np.maximum(self._peak, [on_map.max(), (on_map / self._fracturing).max()])

    def _march(
        self, rate: float, steps: list[float], correction: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Overpressure and its trend after these implicit steps, all with one matrix.

        dp/dt = trend + rate (p - p_extrapolated), which is Euler's rule if rate x step is 1, and BDF2 if 1.5.
        """
        s, reached, trend = self.state, self._pressure, self._trend
        source = self._equation.source * self._inside
        for cell in {cell for _, cells, _ in self._wells for cell in cells}:
            # A producer fades as CO2 fills the last tenth of its cell, since it takes brine alone.
            supply = min(10 * (1 - s.h[cell] / s.thickness[cell]), 1)
            brine = supply * (self._rates[cell] - s.injection[cell]) / s.brine_density
            source[cell] += s.injection[cell] / s.density[cell] + brine
        diagonal = rate * s.storage + self._equation.drain
        pressure.factorise(self._factor, int(s.strides[1]), self._equation.conductance, diagonal)
        for step in steps if self._compressible else [sum(steps)]:
            before, reached = reached, source.copy()
            if self._compressible:
                reached += s.storage * (rate * before + (rate * step - 1) * trend + correction)
            pressure.substitute(self._factor, reached)
            trend = (reached - before) / step
        return reached, trend

    def _shift(self, change: np.ndarray, motion: float, now: float) -> float:
        """The CO2 that this change of flux carries, over what a step may."""
        volume = np.vdot(self.state.h, self.state.pore_area)
        allowed = _FLUX_CHANGE * (motion + _AT_REST * volume * transport.plume_width(self.state) / now)
        return np.vdot(self._equation.co2_share, np.abs(change)) / (allowed + 1e-30)

    def _bend(self, departure: np.ndarray) -> float:
        """The pressure's departure from a straight line, over what a step may."""
        highest = self._highest.max()
        allowed = _PRESSURE_BEND * (self._highest + _OF_HIGHEST * highest)
        ripple = _OF_HEAD * max(self.state.head.max() - _OF_HIGHEST * highest, 0)
        return (np.abs(departure) / (allowed + (ripple + 1e-30))).max()


def _next_stop(now: float, end: float, wanted: float) -> float:
    """The end of a step of about this length. The last few before `end` are even."""
    step = max(wanted, _INSTANT * now)
    count = ceil(min((end - now) / step, 10) - 0.2)
    if count < 10:
        step = (end - now) / max(count, 1)
    return end if count <= 1 else now + step


def _with_co2(s: State) -> np.ndarray:
    return np.flatnonzero((s.mass > 0) & (s.pore_area > 0))


def _from_rest(duration: float, count: int) -> tuple[float, list[float]]:
    """Pressure steps that need no earlier trend: one of Euler's, then BDF2's with the same matrix."""
    first = duration / (1 + 1.5 * max(count - 1, 0))
    return 1 / first, [first] + [1.5 * first] * (count - 1)


def _relax(relaxation: float, change: np.ndarray, last_change: np.ndarray) -> float:
    """Aitken's damping. Under long steps a thick plume at rest would otherwise slosh from side to side."""
    echo = np.vdot(change, last_change) / (np.vdot(last_change, last_change) + 1e-300)
    return max(relaxation / (1 - echo), 0.01) if echo < 0 else min(1.5 * relaxation, 1.0)
