"""Time stepping: transport across each step with an extrapolated total flux, then pressure at its end."""

from bisect import bisect_left
from collections.abc import Generator, Iterator, Sequence
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from belkit.flow import flux, pressure, transport
from belkit.flow.aquifer import Aquifer
from belkit.flow.columns import CHANGING, State, compress
from belkit.flow.compiler import compiled
from belkit.flow.fluids import Fluids
from belkit.flow.medium import fill_with_brine
from belkit.flow.mesh import build_mesh
from belkit.flow.ripple import Ripple
from belkit.flow.sources import Sources
from belkit.flow.traps import spill_depths
from belkit.flow.wells import Well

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


class Field(NamedTuple):
    """The overpressure and total flux at the end of a step, and how they were changing."""

    pressure: np.ndarray
    trend: np.ndarray
    flux: np.ndarray
    curvature: np.ndarray | None  # half the trend's own trend
    flux_change: np.ndarray  # over the step


class Step(NamedTuple):
    """How the time from `start` to `stop` is crossed."""

    start: float
    stop: float
    carrying: np.ndarray  # the total flux that carries the CO2
    rate: float  # the weight of storage in the pressure's matrix, in 1/year
    parts: list[float]  # the lengths of the pressure's steps
    from_rest: bool = False  # the first since a well's rate changed, so earlier trends say nothing
    correction: np.ndarray | None = None  # for a `rate` that is not the one for this length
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
        self.sources = Sources(mesh, s, wells)
        for well in wells if not s.storage.any() else ():
            closed = np.isinf(self.trap_height[mesh.cells_at(well.x, well.y)[0]]).any()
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
        self._field = Field(at_rest, at_rest, total, None, total)
        self._snapshots = np.empty((0, 3, s.mass.size))
        self._reported = s._replace(**{name: getattr(s, name).copy() for name in CHANGING})
        self.ripple = Ripple(self.sources, s, self._equation, self._factor) if self.sources.quick else None

    def run(self, years: np.ndarray) -> Iterator[Moment]:
        """Yield these rising years and the ends of the steps up to them, in order. No step depends on the years."""
        yield Moment(0.0, self._field.pressure, self.state)
        if years[0] == 0:
            yield Moment(0.0, self._field.pressure, self.state, reported=True)
        changes = {year for well in self.sources.averaged for year in well.changes}
        length = 1.0
        for start, end in pairwise(sorted({0.0, np.inf} | changes)):
            if start >= years[-1]:
                return
            jump, longest = self.sources.turn(start)
            length = min(length / max(4 * jump, 1), longest)
            step = self._first_step(start, _next_stop(start, end, length), jump)
            while True:
                error = yield from self._take(step, years)
                length = (step.stop - step.start) * min(max(error**-0.5, 0.5), _MAX_GROWTH)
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
        self._field = self._field._replace(trend=(reached - self._field.pressure) / sum(half), flux=total)
        return Step(start, stop, total, rate, parts, from_rest=True)

    def _next_step(self, last: Step, stop: float) -> Step:
        """A step of BDF2, whose flux is extrapolated to its middle."""
        length, field = stop - last.stop, self._field
        span = length + last.parts[-1]
        exact = 1 / length + 1 / span
        # The rate is in the matrix, so the last one serves if it is near. The correction keeps the order.
        rate = last.rate if 0.8 < last.rate / exact < 1.85 else exact
        correction = None if field.curvature is None else (rate - exact) * length * span * field.curvature
        change = field.flux_change * (length / 2 / (last.stop - last.start))
        change += field.flux
        change -= last.carrying
        damping = 1.0 if last.change is None else _damp(last.damping, change, last.change)
        carrying = last.carrying + (change if damping == 1 else damping * change)
        return Step(last.stop, stop, carrying, rate, [length], False, correction, change, damping, span)

    def _take(self, step: Step, years: np.ndarray) -> Generator[Moment, None, float]:
        """Move the CO2, then solve for the pressure. Returns the step's error, as a share of what is allowed."""
        before, length = self._field, step.stop - step.start
        expected = before.pressure + before.trend * length
        snapshots = self._transport(step, expected, years[(step.start < years) & (years <= step.stop)])
        motion = flux.linearise(self.state, step.carrying, before.pressure, self._equation)
        pressures, trend = self._march(step.rate, step.parts, step.correction)
        if self.ripple:
            self.ripple.advance(step.stop)
        yield from self._moments(step, pressures, snapshots)

        reached = pressures[-1]
        total = self._equation.flux(reached, self.state.strides)
        curvature = None if step.from_rest else (trend - before.trend) / step.span
        change = total - before.flux
        self._field = Field(reached, trend, total, curvature, change)
        bent = self._bend(reached, trend * (length / 4) if step.from_rest else (reached - expected) / 8)
        return max(self._shift(change, motion, step.stop), bent, 1e-30)

    def _transport(self, step: Step, expected: np.ndarray, reports: np.ndarray) -> dict[float, np.ndarray]:
        """Move the CO2 across a step, to the overpressure expected at its end. Returns a snapshot for each report."""
        s, start, stop, carrying = self.state, step.start, step.stop, step.carrying
        middle = (self._field.pressure + expected) / 2
        if self.ripple:
            swing = self.ripple.foresee(stop)
            carrying = carrying + self._equation.flux(swing, s.strides) - self._equation.drift
            middle, expected = middle + swing, expected + swing
            masses = np.array([s.mass, s.dissolved])
        self.sources.inject(start, stop)
        self._compress(middle)
        if reports.size > len(self._snapshots):  # Fresh memory is slow, so it is kept.
            self._snapshots = np.empty((reports.size, 3, s.mass.size))
        snapshots = self._snapshots[: reports.size]
        longest = max((stop - start) / _SUBSTEPS, _INSTANT * stop)
        self._runs = transport.advance(
            s, self._work, carrying, start, stop, longest, reports, snapshots, self.mesh.refine
        )
        self._compress(expected)
        for year, snapshot in zip(reports if self.ripple else (), snapshots, strict=False):
            self.sources.catch_up(snapshot[::2], masses, start, year, stop)
        return dict(zip(reports, snapshots, strict=True))

    def _moments(
        self, step: Step, pressures: list[np.ndarray], snapshots: dict[float, np.ndarray]
    ) -> Iterator[Moment]:
        """What has happened in a step that has these pressures after each of its parts, in order."""
        pressures, ripple = [self._field.pressure, *pressures], self.ripple
        times = [step.start, *(step.start + np.cumsum(step.parts[:-1])), step.stop]
        if step.from_rest and not self._compressible:  # The pressure jumps at once.
            times = [step.start, step.start + _INSTANT * (step.stop - step.start), step.stop]
            pressures.append(pressures[-1])
        # Just after a change of rates, the pressure is too curved to interpolate.
        settled = times[:3][-1] if step.from_rest else step.start
        # The first of several parts is Euler's, and less exact than the rest.
        unreported = times[2:-1] if self._compressible else times[1:-1]
        unreported += [year for year in ripple.turns() if year > settled] if ripple else []
        events = [(year, False) for year in unreported] + [(year, True) for year in snapshots]
        for year, reported in sorted(events):
            end = bisect_left(times, year)
            found, early = pressures[end], (times[end] - year) / (times[end] - times[end - 1])
            if early and year < settled:
                found = self._march(*_from_rest(year - step.start, _START_STEPS))[0][-1]
            elif early:
                found = found + early * (pressures[end - 1] - found)
            found = found + ripple.at(year) if ripple else found
            state = self._report(snapshots[year], found, step.carrying) if reported else None
            yield Moment(year, found, state, reported)
        yield Moment(step.stop, pressures[-1] + ripple.at(step.stop) if ripple else pressures[-1], self.state)

    def _report(self, snapshot: np.ndarray, overpressure: np.ndarray, carrying: np.ndarray) -> State:
        """The state in a year within the step. It lasts until the next is asked for."""
        s = self._reported._replace(mass=snapshot[0], h_max=snapshot[1], dissolved=snapshot[2])
        s.h[:], s.capacity[:], s.buoyancy[:] = 0, self.state.capacity, self.state.buoyancy
        compress(s, self.mesh.sites, overpressure, False)
        transport.pass_on(s, self._work, self._runs, carrying)
        return s

    def _compress(self, overpressure: np.ndarray) -> None:
        wells = self.state.legacy_wells
        if wells.size:
            wells["overpressure"] = overpressure[wells["cell"]]
        if self._compressible:
            compress(self.state, self.mesh.sites, overpressure, False)

    def _march(
        self, rate: float, steps: list[float], correction: np.ndarray | None = None
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Overpressure after each of these implicit steps, all with one matrix, and its last trend.

        dp/dt = trend + rate (p - p_extrapolated), which is Euler's rule if rate x step is 1, and BDF2 if 1.5.
        """
        s, found, trend = self.state, [self._field.pressure], self._field.trend
        source = self._equation.source * self._solved
        self.sources.add_flows(source)
        diagonal = rate * s.storage + self._equation.drain
        pressure.factorise(self._factor, int(s.strides[1]), self._equation.conductance, diagonal)
        for step in steps if self._compressible else [sum(steps)]:
            before, reached = found[-1], source.copy()
            if self._compressible:
                _add_storage(reached, s.storage, rate, before, rate * step - 1, trend, correction)
            pressure.substitute(self._factor, reached)
            trend = (reached - before) / step
            found.append(reached)
        return found[1:], trend

    def _shift(self, change: np.ndarray, motion: float, now: float) -> float:
        """The CO2 that this change of flux carries, over what a step may."""
        volume = np.vdot(self.state.h, self.state.pore_area)
        allowed = _FLUX_CHANGE * (motion + _AT_REST * volume * transport.plume_width(self.state) / now)
        return np.vdot(self._equation.co2_share, np.abs(change)) / (allowed + 1e-30)

    def _bend(self, reached: np.ndarray, departure: np.ndarray) -> float:
        """The pressure's departure from a straight line, over what a step may."""
        highest = np.maximum(self._highest, np.abs(reached), out=self._highest).max()
        slack = _OF_HEAD * max(self.state.head.max() - _OF_HIGHEST * highest, 0)
        allowed = self._highest + (_OF_HIGHEST * highest + (slack + 1e-30) / _PRESSURE_BEND)
        return (np.abs(departure) / allowed).max() / _PRESSURE_BEND


@compiled
def _add_storage(
    source: np.ndarray,
    storage: np.ndarray,
    rate: float,
    before: np.ndarray,
    weight: float,
    trend: np.ndarray,
    correction: np.ndarray | None,
) -> None:
    for cell in range(len(source)):
        extra = 0.0 if correction is None else correction[cell]
        source[cell] += storage[cell] * (rate * before[cell] + weight * trend[cell] + extra)


def _next_stop(now: float, end: float, wanted: float) -> float:
    """The end of a step of about this length. The last few before `end` are even."""
    step = max(wanted, _INSTANT * now)
    count = ceil(min((end - now) / step, 10) - 0.2)
    if count < 10:
        step = (end - now) / max(count, 1)
    return end if count <= 1 else now + step


def _from_rest(duration: float, count: int) -> tuple[float, list[float]]:
    """Pressure steps that need no earlier trend: one of Euler's, then BDF2's with the same matrix."""
    first = duration / (1 + 1.5 * max(count - 1, 0))
    return 1 / first, [first] + [1.5 * first] * (count - 1)


def _damp(damping: float, change: np.ndarray, last_change: np.ndarray) -> float:
    """Aitken's damping. Under long steps a thick plume at rest would otherwise slosh from side to side."""
    echo = np.vdot(change, last_change) / (np.vdot(last_change, last_change) + 1e-300)
    return max(damping / (1 - echo), 0.01) if echo < 0 else min(1.5 * damping, 1.0)
