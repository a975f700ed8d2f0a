"""Moving CO2 with the total flux frozen: explicit, upwinded by phase, over the plume's cells only."""

from typing import NamedTuple

import numpy as np

from belkit.flow.compiler import compiled, inlined


def _record(*names: str) -> np.dtype:
    return np.dtype([(name, np.float64) for name in names], align=True)


# What changes in a cell. Masses are in kg, h and h_max in m, head in Pa.
COLUMN = _record("mass", "h_max", "dissolved", "h", "co2_mobility", "brine_mobility", "head", "density")
# What does not. `capacity` is kg per metre of pore space; the mobilities and head are per metre of plume.
ROCK = _record("capacity", "per_capacity", "thickness", "co2_mobility", "brine_mobility", "head", "injection")
# One step's sums over a cell's faces.
_TALLY = _record("gain", "stiffness", "traffic", "stable")

# CO2 thinner than this share of the thickest column stays where it is.
_FILM = 2e-5
# A step may hold back this share of the moving CO2, plus, over the time since the start, this share of all.
_HELD_OF_FLOW, _HELD_OF_MASS = 3e-4, 1e-2
_COURANT = 0.9
# What a stiff cell's short step costs, where any cell's long step costs 1.
_STIFF_WORK = 0.5
# A listed cell is open if all its faces are listed.
_UNLISTED, _LISTED, _OPEN = range(3)


class Medium(NamedTuple):
    """The rock, fluids and connections, as the loops need them. The last cell is the outside."""

    rock: np.ndarray
    cell_faces: np.ndarray
    ends: np.ndarray
    transmissibility: np.ndarray
    buoyancy: np.ndarray  # (faces,) Pa that the caprock's slope adds to CO2's drive
    residual_brine: float
    residual_co2: float
    dissolution_rate: float
    solubility: float


class Plume(NamedTuple):
    """Work space that lists the cells and faces where CO2 moves."""

    cells: np.ndarray
    faces: np.ndarray
    counts: np.ndarray  # of cells, of faces
    status: np.ndarray
    tally: np.ndarray
    co2_flux: np.ndarray
    stiff_cells: np.ndarray
    stiff_faces: np.ndarray

    @classmethod
    def empty(cls, cells: int, faces: int) -> "Plume":
        every, stiff = ([np.empty(size, np.uint32) for size in (cells, faces)] for _ in range(2))
        marks = np.zeros(2, np.int64), np.zeros(cells + 1, np.uint8), np.zeros(cells + 1, _TALLY)
        return cls(every[0], every[1], *marks, np.empty(faces), *stiff)


@inlined
def _upwind(columns: np.ndarray, a: int, b: int, flux: float, drive: float) -> tuple[int, int]:
    """The cells that CO2 and brine come from (Brenier and Jaffre's rule). `drive` is T times the buoyancy."""
    upstream = columns[a if flux >= 0 else b]
    return (
        a if flux + drive * upstream.brine_mobility >= 0 else b,
        a if flux >= drive * upstream.co2_mobility else b,
    )


@inlined
def _open(cell: int, cell_faces: np.ndarray, ends: np.ndarray, plume: Plume) -> None:
    """List a cell's faces and the cells across them."""
    cells, faces, counts, status = plume.cells, plume.faces, plume.counts, plume.status
    for side in range(4):
        face = cell_faces[cell, side]
        if status[ends[face, 0]] < _OPEN and status[ends[face, 1]] < _OPEN:
            faces[counts[1]] = face
            counts[1] += 1
        for end in range(2):
            other = ends[face, end]
            if status[other] == _UNLISTED and other < len(cells):
                status[other], cells[counts[0]] = _LISTED, other
                counts[0] += 1
    status[cell] = _OPEN


@compiled
def _list_plume(columns: np.ndarray, medium: Medium, plume: Plume) -> tuple[float, float]:
    """List the plume afresh. Returns the greatest thickness that it has had, and the mass so far."""
    thickest, mass, n = 0.0, columns[-1].mass, len(plume.cells)
    for cell in range(n):
        thickest, mass = max(thickest, columns[cell].h_max), mass + columns[cell].mass
        plume.status[cell] = _UNLISTED
    plume.counts[0] = plume.counts[1] = 0
    for cell in range(n):
        dissolving = medium.dissolution_rate > 0 and columns[cell].mass > 0
        film = _FILM * min(thickest, medium.rock[cell].thickness)
        if columns[cell].h > film or medium.rock[cell].injection > 0 or dissolving:
            _open(cell, medium.cell_faces, medium.ends, plume)
    return thickest, mass


@inlined
def _settle(
    column: np.record, rock: np.record, added: float, residual_brine: float, residual_co2: float
) -> bool:
    """Add mass, and find h from CO2 = (1 - Srw) h + Srg (h_max - h). Returns whether the cell is full."""
    column.mass += added
    co2 = column.mass * rock.per_capacity
    h_max = min(max(column.h_max, co2 * (1 / (1 - residual_brine))), rock.thickness)
    h = min(max((co2 - residual_co2 * h_max) * (1 / (1 - residual_brine - residual_co2)), 0.0), h_max)
    column.h, column.h_max, column.head = h, h_max, rock.head * h
    column.co2_mobility = rock.co2_mobility * h
    column.brine_mobility = rock.brine_mobility * (rock.thickness - h - residual_co2 * (h_max - h))
    return h_max == rock.thickness


@compiled
def advance(
    columns: np.ndarray,
    medium: Medium,
    plume: Plume,
    flux: np.ndarray,
    now: float,
    end: float,
    pause: float,
    longest: float,
) -> float:
    """Move the CO2 in `columns` from year `now` to `end`. What leaks adds to the last column's mass.

    Steps are at most `longest`. Returns the year reached: `end`, or the start of a step that would pass `pause`.

    Most cells take a long step while the stiff ones take several short ones. A cell too stiff even for those
    has its fluxes scaled down until it is stable, and the short step is the longest that holds back next to
    nothing this way. So thin cells, drained films and traps at rest do not set it.
    """
    rock, cell_faces, ends, transmissibility, buoyancy, residual_brine, residual_co2, _, _ = medium
    cells, faces, counts, status, tally, co2_flux, stiff_cells, stiff_faces = plume
    thickest, mass = _list_plume(columns, medium, plume)
    outside = len(cells)
    while now < end:
        # The list grows by one cell a long step, which must keep up with the plume's edge.
        front = min(longest, 1 / _evaluate(columns, medium, plume, flux))
        short, parts = _choose_steps(medium, plume, longest, front, _HELD_OF_MASS * mass / max(now, longest))
        reached = min(now + short * parts, end)
        if reached > pause:
            return now
        step, now = reached - now, reached
        parts = max(int(np.ceil(step / short - 1e-6)), 1)
        short = step / parts

        tally[outside].gain, tally[outside].stable, stiff_face_count, stiff_cell_count = 0.0, step, 0, 0
        for at in range(counts[1]):
            a, b = ends[faces[at], 0], ends[faces[at], 1]
            stable = min(tally[a].stable, tally[b].stable)
            if stable < step and parts > 1:
                stiff_faces[stiff_face_count], tally[a].traffic, tally[b].traffic = faces[at], -1.0, -1.0
                stiff_face_count += 1
            else:
                moved = co2_flux[at] * min(stable / step, 1.0)
                tally[a].gain -= moved
                tally[b].gain += moved
        columns[outside].mass += step * tally[outside].gain
        full = False
        for at in range(counts[0]):
            cell = cells[at]
            if tally[cell].traffic < 0:
                stiff_cells[stiff_cell_count] = cell
                stiff_cell_count += 1
            else:
                full |= _settle(
                    columns[cell], rock[cell], step * tally[cell].gain, residual_brine, residual_co2
                )

        for _ in range(parts if stiff_face_count else 0):
            for at in range(stiff_face_count):
                face = stiff_faces[at]
                a, b, total = ends[face, 0], ends[face, 1], flux[face]
                drive = transmissibility[face] * (buoyancy[face] + columns[a].head - columns[b].head)
                donor, brine_donor = _upwind(columns, a, b, total, drive)
                co2, brine = columns[donor].co2_mobility, columns[brine_donor].brine_mobility
                moved = columns[donor].density * co2 * (total + drive * brine) / (co2 + brine + 1e-30)
                moved *= min(short, tally[a].stable, tally[b].stable)
                # A cell may have stiffened since its step was set, and must still not give more than it has.
                spare = max(columns[donor].mass + step * min(tally[donor].gain, 0.0), 0.0)
                moved = min(max(moved, -spare), spare)
                columns[a].mass -= moved
                columns[b].mass += moved
            for at in range(stiff_cell_count):
                cell = stiff_cells[at]
                full |= _settle(
                    columns[cell], rock[cell], short * tally[cell].gain, residual_brine, residual_co2
                )

        for at in range(counts[0]):
            cell = cells[at]
            if status[cell] == _LISTED and columns[cell].h > _FILM * min(thickest, rock[cell].thickness):
                _open(cell, cell_faces, ends, plume)
        if full:
            _overflow(columns, medium, plume, flux)
        if medium.dissolution_rate > 0:
            _dissolve(columns, medium, cells[: counts[0]], step)
    return end


@compiled
def _evaluate(columns: np.ndarray, medium: Medium, plume: Plume, flux: np.ndarray) -> float:
    """Each listed face's CO2 flux (kg/year), and each cell's traffic and stiffness (kg/year per m of plume).

    Returns the fastest that the plume's edge moves, in cells a year.
    """
    rock, _, ends, transmissibility, buoyancy, _, _, _, _ = medium
    cells, faces, counts, status, tally, co2_flux, _, _ = plume
    edge_speed = 1e-30
    for at in range(counts[0]):
        sums = tally[cells[at]]
        sums.gain = sums.traffic = rock[cells[at]].injection
        sums.stiffness = 0.0
    for at in range(counts[1]):
        face = faces[at]
        a, b, total = ends[face, 0], ends[face, 1], flux[face]
        drive = transmissibility[face] * (buoyancy[face] + columns[a].head - columns[b].head)
        donor, brine_donor = _upwind(columns, a, b, total, drive)
        co2, brine = columns[donor].co2_mobility, columns[brine_donor].brine_mobility
        per_total = 1 / (co2 + brine + 1e-30)
        speed = (total + drive * brine) * per_total * columns[donor].density
        co2_share = co2 * per_total * columns[donor].density
        co2_flux[at] = moved = co2 * speed
        spreading = transmissibility[face] * brine * co2_share
        tally[a].stiffness += spreading * rock[a].head
        tally[b].stiffness += spreading * rock[b].head
        tally[donor].stiffness += abs(speed) * rock[donor].co2_mobility
        counterflow = abs(total - drive * co2) * co2_share * per_total
        tally[brine_donor].stiffness += counterflow * rock[brine_donor].brine_mobility
        tally[a].traffic += abs(moved)
        tally[b].traffic += abs(moved)
        if status[a] + status[b] == _OPEN + _LISTED and status[donor] == _OPEN:
            edge_speed = max(edge_speed, abs(speed) * rock[donor].co2_mobility * rock[donor].per_capacity)
    return edge_speed / (1 - medium.residual_brine)


@compiled
def _choose_steps(
    medium: Medium, plume: Plume, longest: float, front: float, allowance: float
) -> tuple[float, int]:
    """Find each cell's stable step. Returns the short step, and the number of them that makes the least work."""
    rock, tally, cells = medium.rock, plume.tally, plume.cells[: plume.counts[0]]
    mobile = _COURANT * (1 - medium.residual_brine - medium.residual_co2)
    for cell in cells:
        sums = tally[cell]
        sums.stable = mobile * rock[cell].capacity / (sums.stiffness + 1e-30)
        allowance += _HELD_OF_FLOW * sums.traffic
    short = _longest_step(tally, cells, longest, allowance)
    best, least, parts = 1, float(len(cells)), 2
    while parts * short <= front:
        stiff = 0
        for cell in cells:
            stiff += tally[cell].stable < parts * short
        work = len(cells) / parts + _STIFF_WORK * stiff
        if work >= least:
            break
        best, least = parts, work
        parts += (parts + 1) // 2
    return short, best


@compiled
def _longest_step(tally: np.ndarray, cells: np.ndarray, step: float, allowance: float) -> float:
    """Shorten `step` until cells whose stable step is shorter hold back at most `allowance` kg/year."""
    while True:
        held = slope = 0.0
        for cell in cells:
            traffic = tally[cell].traffic if tally[cell].stable < step else 0.0
            held += traffic
            slope += traffic * tally[cell].stable
        if slope >= 0.98 * step * (held - allowance):
            return step
        step = slope / (held - allowance)


@compiled
def _overflow(columns: np.ndarray, medium: Medium, plume: Plume, flux: np.ndarray) -> None:
    """Pass what a full cell cannot hold on with the flow."""
    rock, cell_faces, ends, transmissibility, _, residual_brine, residual_co2, _, _ = medium
    weights = np.empty(4)
    for _ in range(200):
        overfull = 0
        for at in range(plume.counts[0]):
            cell = plume.cells[at]
            room = rock[cell].capacity * rock[cell].thickness * (1 - residual_brine)
            if columns[cell].mass <= room * (1 + 1e-9):
                continue
            overfull, total = overfull + 1, 0.0
            if plume.status[cell] < _OPEN:
                _open(cell, cell_faces, ends, plume)
            for side in range(4):
                face = cell_faces[cell, side]
                outflow = flux[face] if ends[face, 0] == cell else -flux[face]
                weights[side] = max(outflow, 0.0) + 1e-12 * transmissibility[face]
                total += weights[side]
            excess, columns[cell].mass = columns[cell].mass - room, room
            for side in range(4):
                face = cell_faces[cell, side]
                other = ends[face, 1] if ends[face, 0] == cell else ends[face, 0]
                columns[other].mass += excess * weights[side] / total
                if other < len(plume.cells):
                    _settle(columns[other], rock[other], 0.0, residual_brine, residual_co2)
        if not overfull:
            return


@compiled
def _dissolve(columns: np.ndarray, medium: Medium, cells: np.ndarray, step: float) -> None:
    """Dissolve at the fixed rate, residual CO2 first, until the column's brine is saturated."""
    for cell in cells:
        column, rock = columns[cell], medium.rock[cell]
        pore_area = rock.capacity / column.density
        brine = pore_area * rock.thickness - column.mass / column.density
        room = medium.solubility * brine - column.dissolved
        taken = max(min(medium.dissolution_rate * pore_area * step, room, column.mass), 0.0)
        column.dissolved += taken
        column.h_max = max(column.h, column.h_max - taken * rock.per_capacity / (medium.residual_co2 + 1e-30))
        _settle(column, rock, -taken, medium.residual_brine, medium.residual_co2)


@compiled
def linearise(
    columns: np.ndarray,
    medium: Medium,
    plume: Plume,
    flux: np.ndarray,
    conductance: np.ndarray,
    drift: np.ndarray,
    source: np.ndarray,
) -> np.ndarray:
    """Update the pressure equation for this plume, upwinded by `flux`. Returns the cells that it touched.

    CO2 that enters a cell where it is lighter expands, which enters as a source so the matrix stays symmetric.
    """
    rock, _, ends, transmissibility, buoyancy, _, _, _, _ = medium
    _list_plume(columns, medium, plume)
    cells = plume.cells[: plume.counts[0]]
    for cell in cells:
        source[cell] = rock[cell].injection / columns[cell].density
    for face in plume.faces[: plume.counts[1]]:
        a, b = ends[face, 0], ends[face, 1]
        drive = transmissibility[face] * (buoyancy[face] + columns[a].head - columns[b].head)
        donor, brine_donor = _upwind(columns, a, b, flux[face], drive)
        receiver = b if donor == a else a
        co2, brine = columns[donor].co2_mobility, columns[brine_donor].brine_mobility
        total = max(co2 + brine, 1e-3 * columns[-1].brine_mobility)
        conductance[face], drift[face] = transmissibility[face] * total, co2 * drive
        inflow = abs(co2 * (flux[face] + drive * brine) / total)
        source[receiver] += inflow * (columns[donor].density / columns[receiver].density - 1)
    return cells


@compiled
def upwinding_error(
    columns: np.ndarray, medium: Medium, plume: Plume, flux: np.ndarray, pressure: np.ndarray
) -> float:
    """How far `flux` is from what `pressure` drives with each phase upwinded, as a share of the plume's flow."""
    error, flow = 0.0, 1e-30
    for face in plume.faces[: plume.counts[1]]:
        a, b = medium.ends[face, 0], medium.ends[face, 1]
        push = medium.transmissibility[face] * (pressure[a] - pressure[b])
        lift = push + medium.transmissibility[face] * (
            medium.buoyancy[face] + columns[a].head - columns[b].head
        )
        brine = push * columns[a if push >= 0 else b].brine_mobility
        co2 = lift * columns[a if lift >= 0 else b].co2_mobility
        error += abs(flux[face] - brine - co2)
        flow += abs(brine) + abs(co2)
    return error / flow


@compiled
def carried(columns: np.ndarray, medium: Medium, plume: Plume, flux: np.ndarray) -> tuple[float, float]:
    """The CO2 (m3/year, summed over faces) that `flux` would carry, and that buoyancy alone moves."""
    by_flux = by_buoyancy = 0.0
    for face in plume.faces[: plume.counts[1]]:
        first, second = columns[medium.ends[face, 0]], columns[medium.ends[face, 1]]
        co2, brine = first.co2_mobility + second.co2_mobility, first.brine_mobility + second.brine_mobility
        drive = medium.transmissibility[face] * (medium.buoyancy[face] + first.head - second.head)
        by_flux += abs(flux[face]) * co2 / (co2 + brine)
        by_buoyancy += abs(drive) * (first if drive > 0 else second).co2_mobility * brine / (co2 + brine)
    return by_flux, by_buoyancy
