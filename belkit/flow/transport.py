"""Moving CO2 with the total flux frozen: explicit steps over runs of cells around the plume, which vectorise."""

from typing import NamedTuple

import numpy as np

from belkit.flow.columns import State, dissolve, settle
from belkit.flow.compiler import compiled, inlined
from belkit.flow.flux import either, face_flow, legacy_flow

# CO2 thinner than this share of the thickest column does not count as plume.
_FILM = 2e-5
# A step may hold back this share of the moving CO2, plus, over the time since the start, this share of all
# times the plume's width. Near wells that would show in the pressure, so less while they inject. A refined run
# holds back less too, so that it converges.
_HELD_OF_FLOW, _HELD_OF_MASS, _HELD_WHILE_INJECTING = 3e-4, 1e-2, 1e-3
_COURANT = 0.9
# No step is shorter than this share of what suits most of the CO2, so that a sliver of a cell cannot stall a run.
_SHORTEST = 1e-3
# A cell may be overfull by this share between reports, so that mending it is rare.
_OVERFILL = 0.02
# Runs are made of blocks of this many cells, and the step is chosen anew after this many steps.
_BLOCK, _BATCH = 8, 12
# A fringe makes the head of a thin plume grow faster with h. Stability allows for this factor at most.
_STEEPEST = 5.0


class Work(NamedTuple):
    """Work space."""

    runs: np.ndarray  # (runs, 2) the first cell, and the one after the last
    listed: np.ndarray  # (blocks,)
    active: (
        np.ndarray
    )  # (cells,) 1 near the plume. The runs' other cells do not move, so blocks favour no direction
    alarm: np.ndarray  # (cells,) the h at which the plume is about to outgrow the active cells
    stable: np.ndarray  # (cells,) the longest stable step
    traffic: np.ndarray  # (cells,) kg/year through its faces
    moved: np.ndarray  # (2, cells) kg across each face
    own: np.ndarray  # (2, cells) how fast a face's flux changes with h in its own cell, in kg/year per m
    other: np.ndarray  # (2, cells) and with h in the next
    weights: np.ndarray  # (4,)

    @classmethod
    def empty(cls, cells: int) -> "Work":
        blocks = cells // _BLOCK + 1
        shapes = 4 * [(cells,)] + 3 * [(2, cells)] + [(4,)]
        return cls(np.zeros((blocks, 2), np.uint64), np.zeros(blocks, bool), *map(np.zeros, shapes))


def plume_width(s: State) -> float:
    """The plume's size, in cells across."""
    return np.count_nonzero(s.h > 0.01 * s.h.max()) ** 0.5


def advance(
    s: State,
    work: Work,
    flux: np.ndarray,
    now: float,
    end: float,
    longest: float,
    years: np.ndarray,
    snapshots: np.ndarray,
    refine: int,
) -> np.ndarray:
    """Move the CO2 from year `now` to `end` in steps of at most `longest`, and return the runs that hold it.

    `snapshots` (years, 3, cells) get the mass, h_max and dissolved mass in these years. A cell too stiff for the
    step has its fluxes scaled down until it is stable, and the step is the longest that holds back next to nothing
    this way. So thin cells, drained films and traps at rest do not set it.
    """
    share = _HELD_WHILE_INJECTING if s.injection.any() else _HELD_OF_MASS / refine
    allowance = share * s.mass.sum() * plume_width(s) / max(now, longest)
    while now < end:
        runs = work.runs[: _list_plume(s, work, s.h_max.max())]
        now = _advance(s, work, runs, flux, now, end, longest, allowance, years, snapshots)
    return runs


@compiled
def _list_plume(s: State, work: Work, thickest: float) -> int:
    """Cover the plume and two cells around it with runs. Returns their number."""
    runs, listed, active, alarm, stable, _, moved, own, other, _ = work
    north, count = np.int64(s.strides[1]), 0
    for block in range(len(listed)):
        for cell in range(block * _BLOCK, (block + 1) * _BLOCK if listed[block] else 0):
            stable[cell] = active[cell] = 0.0
            for axis in range(2):
                moved[axis, cell] = own[axis, cell] = other[axis, cell] = 0.0
        listed[block] = False
    for cell in range(len(alarm)):
        h = s.h_max[cell] if s.dissolution_rate > 0 else s.h[cell]
        if h > _FILM * min(thickest, s.thickness[cell]) or s.injection[cell] > 0:
            for row in range(cell - 2 * north, cell + 3 * north, north):
                listed[(row - 2) // _BLOCK] = listed[(row + 2) // _BLOCK] = True
                for near in range(row - 2, row + 3):
                    active[near] = 1.0
    for block in range(len(listed)):
        if not listed[block]:
            continue
        if not listed[block - 1]:
            runs[count, 0] = block * _BLOCK
            count += 1
        runs[count - 1, 1] = (block + 1) * _BLOCK
        for cell in range(block * _BLOCK, (block + 1) * _BLOCK):
            within = active[cell - 1] * active[cell + 1] * active[cell - north] * active[cell + north]
            alarm[cell] = np.inf if within else 10 * _FILM * min(thickest, s.thickness[cell]) + 1e-9
    return count


@compiled
def _advance(
    s: State,
    work: Work,
    runs: np.ndarray,
    flux: np.ndarray,
    now: float,
    end: float,
    longest: float,
    allowance: float,
    years: np.ndarray,
    snapshots: np.ndarray,
) -> float:
    """Returns the year reached: `end`, or that in which the plume came to the edge of the runs."""
    taken, step, outgrown = 0, longest, False
    while now < end and not outgrown:
        if taken % _BATCH == 0:
            step = _choose_step(s, work, runs, flux, longest, allowance)
        reached = end if now + 1.001 * step >= end else now + step
        _add_to_snapshots(s, years, snapshots, now, reached, False)
        outgrown = _move(s, work, runs, flux, reached - now)
        _add_to_snapshots(s, years, snapshots, now, reached, True)
        now, taken = reached, taken + 1
    return now


@compiled
def _add_to_snapshots(
    s: State, years: np.ndarray, snapshots: np.ndarray, start: float, end: float, taken: bool
) -> None:
    """Interpolate the snapshots within a step linearly, from a call before it is taken and one after."""
    for index in range(len(years)):
        if start < years[index] <= end:
            share = (years[index] - start) / (end - start)
            for part, values in enumerate((s.mass, s.h_max, s.dissolved)):
                snapshot = snapshots[index, part]
                for cell in range(len(values)):
                    between = snapshot[cell] + share * (values[cell] - snapshot[cell])
                    snapshot[cell] = either(taken, max(between, 0.0), values[cell])


@compiled
def _move(s: State, work: Work, runs: np.ndarray, flux: np.ndarray, step: float) -> bool:
    """Take one step. Returns whether the plume has come to the edge of the runs."""
    moved, stable, (east, north) = work.moved, work.stable, (s.strides[0], s.strides[1])
    for axis in range(2):
        stride = s.strides[axis]
        for run in runs:
            for a in range(run[0], run[1]):
                b = a + stride
                forward, co2, _, _, push = face_flow(s, axis, a, b, flux[axis, a])
                rate = either(forward, s.density[a], s.density[b]) * co2 * push
                moved[axis, a] = rate * min(step, stable[a], stable[b])
    for well in s.legacy_wells:
        if not stable[well.cell]:
            continue
        co2, _, lift = legacy_flow(s, well)
        free = s.capacity[well.cell] * s.h[well.cell] * (1 - s.residual_brine - s.residual_co2)
        leaked = min(step * s.density[well.cell] * co2 * (well.overpressure + lift), free)
        s.mass[well.cell] -= leaked
        s.mass[well.number] += leaked
    outgrown = amiss = 0
    for run in runs:
        for cell in range(run[0], run[1]):
            inflow = (moved[0, cell - east] - moved[0, cell]) + (moved[1, cell - north] - moved[1, cell])
            s.mass[cell] += inflow + step * s.injection[cell]
        if s.dissolution_rate > 0:
            for cell in range(run[0], run[1]):
                dissolve(s, cell, step)
        settle(s, run[0], run[1])
        for cell in range(run[0], run[1]):
            outgrown |= s.h[cell] > work.alarm[cell]
            amiss |= _excess(s, cell, _OVERFILL) != 0
    if amiss:
        pass_on(s, work, runs, flux)
    return outgrown > 0


@inlined
def _excess(s: State, cell: int, overfill: float) -> float:
    """The kg by which a cell is overfull, or, if negative, overdrawn."""
    room = s.capacity[cell] * s.thickness[cell] * (1 - s.residual_brine)
    excess = s.mass[cell] - min(max(s.mass[cell], 0.0), room)
    return either((excess > overfill * room) | (excess < -1e-14 * room), excess, 0.0)


@compiled
def pass_on(s: State, work: Work, runs: np.ndarray, flux: np.ndarray) -> None:
    """Pass what a full cell cannot hold on with the flow, and take back what an overdrawn one has given."""
    width, weights = np.int64(s.strides[1]), work.weights
    offsets = -1, 1, -width, width
    for sweep in range(50):
        mended = False
        for run in runs:
            for cell in range(np.int64(run[0]), np.int64(run[1])):
                excess, total = _excess(s, cell, 1e-6), 0.0
                for side in range(4 if excess else 0):
                    face = side // 2, min(cell, cell + offsets[side])
                    outward = 1 if side % 2 else -1
                    if excess > 0:
                        # Where CO2 circulates, the flow would never carry the excess out.
                        outflow = max(outward * flux[face], 0.0) if sweep < 10 else 0.0
                        weights[side] = outflow + 1e-12 * s.transmissibility[face]
                    else:
                        weights[side] = max(outward * work.moved[face], 0.0)
                    total += weights[side]
                for side in range(4 if total else 0):
                    other = cell + offsets[side]
                    s.mass[other] += excess * weights[side] / total
                    settle(s, other, other + 1)
                if total:
                    s.mass[cell] -= excess
                    mended = True
        if not mended:
            return


@compiled
def _choose_step(
    s: State, work: Work, runs: np.ndarray, flux: np.ndarray, step: float, allowance: float
) -> float:
    """Find each cell's stable step, and shorten `step` until stiffer cells hold back at most `allowance` kg/year."""
    _, _, active, _, stable, traffic, moved, own, other, _ = work
    east, north = s.strides[0], s.strides[1]
    for axis in range(2):
        stride = s.strides[axis]
        for run in runs:
            for a in range(run[0], run[1]):
                b, total = a + stride, flux[axis, a]
                forward, co2, brine, drive, push = face_flow(s, axis, a, b, total)
                density = either(forward, s.density[a], s.density[b]) * active[a] * active[b]
                per_total = 1 / (co2 + brine + 1e-30)
                per_metre = either(forward, s.co2_mobility[a], s.co2_mobility[b])
                layer = either(forward, s.layer[a], s.layer[b])
                # The limiter can double the layer that leaves a cell.
                speed = abs(push) * per_metre * either(co2 > per_metre * (layer + 1e-9), 2.0, 1.0)
                spreading = s.transmissibility[axis, a] * brine * co2 * per_total
                counterflow = (total - drive * co2) * co2 * per_total**2
                on_a = spreading * _head_per_metre(s, a) + max(counterflow, 0.0) * s.brine_mobility[a]
                on_b = spreading * _head_per_metre(s, b) + max(-counterflow, 0.0) * s.brine_mobility[b]
                moved[axis, a] = abs(density * co2 * push)
                own[axis, a] = density * (on_a + either(forward, speed, 0.0))
                other[axis, a] = density * (on_b + either(forward, 0.0, speed))
    typical = column = 0.0
    mobile = _COURANT * (1 - s.residual_brine - s.residual_co2)
    for run in runs:
        for cell in range(run[0], run[1]):
            stiffness = (own[0, cell] + other[0, cell - east]) + (own[1, cell] + other[1, cell - north])
            stable[cell] = either(active[cell] > 0, mobile * s.capacity[cell] / (abs(stiffness) + 1e-30), 0.0)
            through = moved[0, cell] + moved[0, cell - east] + moved[1, cell] + moved[1, cell - north]
            traffic[cell] = through + s.injection[cell]
        for cell in range(run[0], run[1]):
            allowance += _HELD_OF_FLOW * traffic[cell]
            typical += active[cell] * s.h[cell] * min(stable[cell], step)
            column += active[cell] * s.h[cell]
    shortest = _SHORTEST * max(typical / (column + 1e-300), 0.01 * step)
    while step > shortest:
        held = slope = 0.0
        for run in runs:
            for cell in range(run[0], run[1]):
                slowed = either(stable[cell] < step, traffic[cell], 0.0)
                held += slowed
                slope += slowed * min(stable[cell], step)
        if slope >= step * (held - allowance):
            return step
        step = 0.98 * slope / (held - allowance)
    return shortest


@inlined
def _head_per_metre(s: State, cell: int) -> float:
    return min(max(s.head[cell] / (s.h[cell] + 1e-30), s.buoyancy[cell]), _STEEPEST * s.buoyancy[cell])
