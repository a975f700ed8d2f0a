"""Time stepping: transport across each step with an extrapolated total flux, then pressure at its end."""

from bisect import bisect_left
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from belkit.flow import flux, pressure, transport
from belkit.flow.columns import CHANGING, State, compress
from belkit.flow.medium import fill_with_brine
from belkit.flow.mesh import build_mesh
from belkit.flow.model import Aquifer, Fluids, Well
from belkit.flow.ripple import Ripple, averaged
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


class Moment(NamedTuple):
    """The run in a year that is `reported`, or at the end of a step. Within a step there is no state."""

    year: float
    pressure: np.ndarray
    state: State | None
    reported: bool = False


class Source(NamedTuple):
    """A well, the same with its quick changes averaged out, and its cells with their shares."""

    well: Well
    mean: Well
    cells: np.ndarray
    shares: np.ndarray


class Field(NamedTuple):
    """The overpressure and total flux at the end of a step, and how they were changing."""

    pressure: np.ndarray
    trend: np.ndarray
    flux: np.ndarray
    curvature: np.ndarray | float = 0.0  # half the trend's own trend
    flux_trend: np.ndarray | float = 0.0


class Step(NamedTuple):
    """How the time from `start` to `stop` is crossed."""

    start: float
    stop: float
    carrying: np.ndarray  # the total flux that carries the CO2
    rate: float  # the weight of storage in the pressure's matrix, in 1/year
    parts: list[float]  # the lengths of the pressure's steps
    from_rest: bool = False  # the first since a well's rate changed, so earlier trends say nothing
    correction: np.ndarray | float = 0.0  # for a `rate` that is not the one for this length
    change: np.ndarray | None = None  # of `carrying` since the last step, before it was damped
    damping: float = 1.0
    span: float = 0.0  # from the start of the last of the pressure's steps before it


class Solver:
    """One run's state, which `run` moves through time."""

    def __init__(
        self, aquifer: Aquifer, wells: Sequence[Well], fluids: Fluids, order: int, refine: int
    ) -> None:
        fluids.check_in(aquifer)
        self.mesh = mesh = build_mesh(aquifer, refine)
        s, self.flow_capacity = fill_with_brine(mesh, fluids, order)
        self.state = s
        self.trap_height = spill_depths(mesh)[0] - mesh.depth
        self._solved = mesh.surround.solved.ravel()
        self.averaged, self._wells = [averaged(well) for well in wells], []
        for well, mean in zip(wells, self.averaged, strict=True):
            cells, shares = mesh.cells_at(well.x, well.y)
            self._wells.append(Source(well, mean, mesh.sites[cells], shares))
            closed = np.isinf(self.trap_height[cells]).any() and not s.storage.any()
            if closed and not s.legacy_wells["transmissibility"].any():
                raise ValueError(
                    f"The aquifer around the well at x={well.x:.10g}, y={well.y:.10g} is fully closed, and its rock "
                    "and brine are incompressible. Give them a compressibility, or open part of the boundary."
                )
        self._compressible = bool(s.storage.any() or s.compressibility.any())
        self._work, self._factor = transport.Work.empty(s.mass.size), pressure.plan(mesh.surround.solved)
        total, drift, co2_share = np.zeros((3, 2, s.mass.size))
        self._highest, source, drain, at_rest = np.zeros((4, s.mass.size))
        self._equation = flux.Equation(s.transmissibility * s.brine[0], drift, co2_share, source, drain)
        self._field = Field(at_rest, at_rest, total)
        self._reported = s._replace(**{name: getattr(s, name).copy() for name in CHANGING})
        self._rates = np.zeros(len(wells))  # the means, in Mt a year
        self._rippling = [number for number, each in enumerate(self._wells) if each.mean is not each.well]
        self.ripple = self._prepare_ripple() if self._rippling else None

    def run(self, years: np.ndarray) -> Iterator[Moment]:
        """Yield these rising years and the ends of the steps up to them, in order. No step depends on the years."""
        yield Moment(0.0, self._field.pressure, self.state)
        if years[0] == 0:
            yield Moment(0.0, self._field.pressure, self.state, reported=True)
        changes = {year for well in self.averaged for year in well.changes}
        length = 1.0
        for start, end in pairwise(sorted({0.0, np.inf} | changes)):
            if start >= years[-1]:
                return
            jump, longest = self._set_rates(start)
            step = self._first_step(
                start, _next_stop(start, end, min(length / max(4 * jump, 1), longest)), jump
            )
            while True:
                error = yield from self._take(step, years)
                length = (step.stop - step.start) * np.clip(error**-0.5, 0.5, _MAX_GROWTH)
                length = max(length, _LEAST_STEP * (step.stop - start))
                if step.stop >= min(end, years[-1]):
                    break
                step = self._next_step(step, _next_stop(step.stop, end, length))

    def _first_step(self, start: float, stop: float, jump: float) -> Step:
        """The step after a change of rates. Its flux is that of its middle, had the CO2 not moved."""
        rate, parts = _from_rest(stop - start, round(_START_STEPS * jump))
        s, equation, half, total = self.state, self._equation, parts[: len(parts) // 2 + 1], self._field.flux
        for _ in range(_MAX_ITERATIONS):  # Newton's method, while the upwinding changes
            reached = self._march(rate, half)[0][-1]
            total = equation.flux(reached, s.strides)
            motion = flux.linearise(s, total, reached, equation)
            if np.abs(equation.flux(reached, s.strides) - total).sum() <= _UPWINDING_ERROR * motion:
                break
        self._field = Field(self._field.pressure, (reached - self._field.pressure) / sum(half), total)
        return Step(start, stop, total, rate, parts, from_rest=True)

    def _next_step(self, last: Step, stop: float) -> Step:
        """A step of BDF2, whose flux is extrapolated to its middle."""
        length, field = stop - last.stop, self._field
        span = length + last.parts[-1]
        exact = 1 / length + 1 / span
        # The rate is in the matrix, so the last one serves if it is near. The correction keeps the order.
        rate = last.rate if 0.8 < last.rate / exact < 1.85 else exact
        correction = (rate - exact) * length * span * field.curvature
        change = field.flux + field.flux_trend * (length / 2) - last.carrying
        damping = 1.0 if last.change is None else _damp(last.damping, change, last.change)
        carrying = last.carrying + damping * change
        return Step(last.stop, stop, carrying, rate, [length], False, correction, change, damping, span)

    def _take(self, step: Step, years: np.ndarray) -> Generator[Moment, None, float]:
        """Move the CO2, then solve for the pressure. Returns the step's error, as a share of what is allowed."""
        before, length = self._field, step.stop - step.start
        reports = years[(step.start < years) & (years <= step.stop)]
        carrying, swing, start_mass = step.carrying, np.zeros(1), self.state.mass.copy()
        if self.ripple:
            swing = self.ripple.foresee(step.stop, self._ripple_volumes())
            carrying = carrying + self._equation.flux(swing, self.state.strides) - self._equation.drift
        self._compress(before.pressure + before.trend * (length / 2) + swing)
        snapshots = self._transport(step, carrying, reports)
        expected = before.pressure + before.trend * length
        self._compress(expected + swing)
        motion = flux.linearise(self.state, step.carrying, before.pressure, self._equation)
        pressures, trend = self._march(step.rate, step.parts, step.correction)
        if self.ripple:
            self.ripple.advance(step.stop, self._ripple_volumes(), self._equation, self.state.storage)
        yield from self._moments(step, pressures, dict(zip(reports, snapshots, strict=True)), start_mass)

        reached = pressures[-1]
        total = self._equation.flux(reached, self.state.strides)
        curvature = 0.0 if step.from_rest else (trend - before.trend) / step.span
        self._field = Field(reached, trend, total, curvature, (total - before.flux) / length)
        self._highest = np.maximum(self._highest, np.abs(reached))
        bent = self._bend(trend * length / 4 if step.from_rest else (reached - expected) / 8)
        return max(self._shift(total - before.flux, motion, step.stop), bent, 1e-30)

    def _moments(
        self,
        step: Step,
        pressures: list[np.ndarray],
        snapshots: dict[float, np.ndarray],
        start_mass: np.ndarray,
    ) -> Iterator[Moment]:
        """What has happened in a step that has these pressures after each of its parts, in order."""
        pressures, ripple = [self._field.pressure, *pressures], self.ripple
        times = [step.start, *(step.start + np.cumsum(step.parts[:-1])), step.stop]
        if step.from_rest and not self._compressible:  # The pressure jumps at once.
            times = [step.start, step.start + _INSTANT * (step.stop - step.start), step.stop]
            pressures.append(pressures[-1])
        # Just after a change of rates, the pressure is too curved to interpolate.
        settled = times[:3][-1] if step.from_rest else step.start
        unreported = times[1:-1] + [year for year in (ripple.turns() if ripple else ()) if year > settled]
        for year, reported in sorted(
            [(year, False) for year in unreported] + [(year, True) for year in snapshots]
        ):
            end = bisect_left(times, year)
            found, early = pressures[end], (times[end] - year) / (times[end] - times[end - 1])
            if early and year < settled:
                found = self._march(*_from_rest(year - step.start, _START_STEPS))[0][-1]
            elif early:
                found = found + early * (pressures[end - 1] - found)
            found = found + ripple.at(year) if ripple else found
            state = self._report(step, year, snapshots[year], found, start_mass) if reported else None
            yield Moment(year, found, state, reported)
        yield Moment(step.stop, pressures[-1] + ripple.at(step.stop) if ripple else pressures[-1], self.state)

    def _set_rates(self, now: float) -> tuple[float, float]:
        """Turn the wells up or down. Returns the relative change, and a step short enough for those that start."""
        s, before = self.state, self._rates
        self._rates = np.array([well.rate_at(now) for well in self.averaged])
        old, new = self._on_cells(before), self._on_cells(self._rates)
        jumps = np.abs(new - old) / (np.maximum(np.abs(new), np.abs(old)) + 1e-30)
        injection = KG_PER_MT * self._on_cells(self._rates.clip(0))
        starts = (injection > 0) & (self._on_cells(before.clip(0)) == 0)
        ratio = np.maximum(s.co2_mobility[starts] / s.brine_mobility[starts], 1)
        filling = np.min(
            s.capacity[starts] * s.thickness[starts] / (injection[starts] * ratio), initial=np.inf
        )
        return 1 if self.ripple else min(jumps.max(), 1), 0.25 * filling

    def _on_cells(self, values: np.ndarray) -> np.ndarray:
        """A value for each well, shared among its cells."""
        grid = np.zeros(self.state.mass.size)
        for source, value in zip(self._wells, values, strict=True):
            grid[source.cells] += value * source.shares
        return grid

    def _volumes(self, source: Source, rate: float) -> np.ndarray:
        """The m3 in each of a well's cells for a Mt. A producer fades as CO2 fills the last tenth of its cell."""
        s, cells, kg = self.state, source.cells, KG_PER_MT * source.shares
        if rate < 0:
            return kg * np.minimum(10 * (1 - s.h[cells] / s.thickness[cells]), 1) / s.brine_density
        return kg / s.density[cells]

    def _ripple_volumes(self) -> np.ndarray:
        return np.array(
            [self._volumes(self._wells[each], self._rates[each]).sum() for each in self._rippling]
        )

    def _prepare_ripple(self) -> Ripple:
        s, conductance = self.state, self._equation.conductance

        def solver(rate: float) -> Callable[[np.ndarray], None]:
            pressure.factorise(self._factor, int(s.strides[1]), conductance, rate * s.storage)
            return partial(pressure.substitute, self._factor)

        sources = np.array([self._on_cells(np.arange(len(self._wells)) == each) for each in self._rippling])
        wells = [self._wells[number][:2] for number in self._rippling]
        return Ripple(wells, sources, s, self._equation, solver)

    def _transport(self, step: Step, carrying: np.ndarray, reports: np.ndarray) -> np.ndarray:
        """Move the CO2 across a step, at each well's mean rate over it."""
        start, stop, rates = step.start, step.stop, self._rates.clip(0)
        for number in self._rippling:
            rates[number] = np.ptp(self._wells[number].well.injected(np.array([start, stop]))) / (
                stop - start
            )
        self.state.injection[:] = self._on_cells(KG_PER_MT * rates)
        snapshots = np.zeros((reports.size, 3, self.state.mass.size))
        longest = max((stop - start) / _SUBSTEPS, _INSTANT * stop)
        self._runs = transport.advance(
            self.state, self._work, carrying, start, stop, longest, reports, snapshots, self.mesh.refine
        )
        return snapshots

    def _report(
        self, step: Step, year: float, snapshot: np.ndarray, overpressure: np.ndarray, start_mass: np.ndarray
    ) -> State:
        """The state in a year within the step. It lasts until the next is asked for."""
        mass, h_max, dissolved = np.maximum(snapshot, 0, out=snapshot)
        s = self._reported._replace(mass=mass, h_max=h_max, dissolved=dissolved)
        s.h[:], s.capacity[:], s.buoyancy[:] = 0, self.state.capacity, self.state.buoyancy
        if self.ripple:
            # CO2 went in at an even pace. What is early or late by this year belongs where the plume has grown.
            times = np.array([step.start, year, step.stop])
            first, true, last = np.sum(
                [self._wells[each].well.injected(times) for each in self._rippling], axis=0
            )
            late, held = (
                KG_PER_MT * (true - np.interp(year, times[::2], [first, last])),
                s.mass * (s.pore_area > 0),
            )
            grown = np.maximum(held - start_mass, 0)
            grown += held * max(abs(late) - grown.sum(), 0) / (held.sum() + 1e-300)
            s.mass[:] = np.maximum(s.mass + late * grown / (grown.sum() + 1e-300), 0)
        compress(s, _with_co2(s), overpressure)
        transport.pass_on(s, self._work, self._runs, step.carrying)
        return s

    def _compress(self, overpressure: np.ndarray) -> None:
        wells = self.state.legacy_wells
        wells["overpressure"] = overpressure[wells["cell"]]
        if self._compressible:
            compress(self.state, _with_co2(self.state), overpressure)

    def _march(
        self, rate: float, steps: list[float], correction: np.ndarray | float = 0.0
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Overpressure after each of these implicit steps, all with one matrix, and its last trend.

        dp/dt = trend + rate (p - p_extrapolated), which is Euler's rule if rate x step is 1, and BDF2 if 1.5.
        """
        s, found, trend = self.state, [self._field.pressure], self._field.trend
        source = self._equation.source * self._solved
        for well, mean in zip(self._wells, self._rates, strict=True):
            source[well.cells] += mean * self._volumes(well, mean)
        diagonal = rate * s.storage + self._equation.drain
        pressure.factorise(self._factor, int(s.strides[1]), self._equation.conductance, diagonal)
        for step in steps if self._compressible else [sum(steps)]:
            before, reached = found[-1], source.copy()
            if self._compressible:
                reached += s.storage * (rate * before + (rate * step - 1) * trend + correction)
            pressure.substitute(self._factor, reached)
            trend = (reached - before) / step
            found.append(reached)
        return found[1:], trend

    def _shift(self, change: np.ndarray, motion: float, now: float) -> float:
        """The CO2 that this change of flux carries, over what a step may."""
        volume = np.vdot(self.state.h, self.state.pore_area)
        allowed = _FLUX_CHANGE * (motion + _AT_REST * volume * transport.plume_width(self.state) / now)
        return np.vdot(self._equation.co2_share, np.abs(change)) / (allowed + 1e-30)

    def _bend(self, departure: np.ndarray) -> float:
        """The pressure's departure from a straight line, over what a step may."""
        highest = self._highest.max()
        allowed = _PRESSURE_BEND * (self._highest + _OF_HIGHEST * highest)
        slack = _OF_HEAD * max(self.state.head.max() - _OF_HIGHEST * highest, 0)
        return (np.abs(departure) / (allowed + (slack + 1e-30))).max()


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


def _damp(damping: float, change: np.ndarray, last_change: np.ndarray) -> float:
    """Aitken's damping. Under long steps a thick plume at rest would otherwise slosh from side to side."""
    echo = np.vdot(change, last_change) / (np.vdot(last_change, last_change) + 1e-300)
    return max(damping / (1 - echo), 0.01) if echo < 0 else min(1.5 * damping, 1.0)
