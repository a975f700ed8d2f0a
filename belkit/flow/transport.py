"""Moving CO2 with the total flux frozen: explicit, upwinded by phase, over the plume's cells only."""

from typing import NamedTuple

import numpy as np

from belkit.flow.compiler import compiled


def _record(*names: str) -> np.dtype:
    return np.dtype([(name, np.float64) for name in names], align=True)


# What changes in a cell. Masses are in kg, h and h_max in m, head in Pa.
COLUMN = _record("mass", "h_max", "dissolved", "h", "co2_mobility", "brine_mobility", "head", "density")
# What does not. `capacity` is kg per metre of pore space; the mobilities and head are per metre of plume.
ROCK = _record("capacity", "per_capacity", "thickness", "co2_mobility", "brine_mobility", "head", "injection")
# One step's sums over a cell's faces.
_TALLY = _record("gain", "stiffness", "traffic", "share")

# CO2 thinner than this share of the thickest column stays where it is.
_FILM = 2e-5
# A step may hold back this share of the moving CO2, plus, over the time since the start, this share of all.
_HELD_OF_FLOW, _HELD_OF_MASS = 1e-3, 2e-2
_COURANT = 0.9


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
    status: np.ndarray  # per cell: 0 unlisted, 1 listed, 2 listed with all its faces
    tally: np.ndarray
    co2_flux: np.ndarray

    @classmethod
    def empty(cls, cells: int, faces: int) -> "Plume":
        lists = np.empty(cells, np.uint32), np.empty(faces, np.uint32), np.zeros(3, np.int64)
        return cls(*lists, np.zeros(cells + 1, np.uint8), np.zeros(cells + 1, _TALLY), np.empty(faces))


@compiled
def _upwind(first: np.record, second: np.record, flux: float, drive: float) -> tuple[bool, bool]:
    """Whether CO2, and brine, come from the first cell (Brenier and Jaffre's rule). `drive` is T x buoyancy."""
    forward = flux >= 0
    upstream_co2 = first.co2_mobility if forward else second.co2_mobility
    upstream_brine = first.brine_mobility if forward else second.brine_mobility
    return flux + drive * upstream_brine >= 0, flux - drive * upstream_co2 >= 0


@compiled
def _open(cell: int, cell_faces: np.ndarray, ends: np.ndarray, plume: Plume) -> None:
    """List a cell's faces and the cells across them."""
    cells, faces, counts, status, _, _ = plume
    for side in range(4):
        face = cell_faces[cell, side]
        if status[ends[face, 0]] < 2 and status[ends[face, 1]] < 2:
            faces[counts[1]] = face
            counts[1] += 1
        for end in range(2):
            other = ends[face, end]
            if status[other] == 0 and other < len(cells):
                status[other], cells[counts[0]] = 1, other
                counts[0] += 1
    status[cell] = 2


@compiled
def _list_plume(columns: np.ndarray, medium: Medium, plume: Plume) -> tuple[float, float]:
    """List the plume afresh. Returns the thickness below which CO2 rests, and the mass in the aquifer."""
    thickest, mass, n = 0.0, 0.0, len(plume.cells)
    for cell in range(n):
        thickest, mass = max(thickest, columns[cell].h_max), mass + columns[cell].mass
        plume.status[cell] = 0
    plume.counts[0] = plume.counts[1] = 0
    for cell in range(n):
        dissolving = medium.dissolution_rate > 0 and columns[cell].mass > 0
        film = _FILM * min(thickest, medium.rock[cell].thickness)
        if columns[cell].h > film or medium.rock[cell].injection > 0 or dissolving:
            _open(cell, medium.cell_faces, medium.ends, plume)
    return thickest, mass


@compiled
def _settle(column: np.record, rock: np.record, residual_brine: float, residual_co2: float) -> None:
    """Derive the interface and mobilities from the mass: CO2 = (1 - Srw) h + Srg (h_max - h)."""
    co2 = column.mass * rock.per_capacity
    h_max = min(max(column.h_max, co2 * (1 / (1 - residual_brine))), rock.thickness)
    h = min(max((co2 - residual_co2 * h_max) * (1 / (1 - residual_brine - residual_co2)), 0.0), h_max)
    column.h, column.h_max, column.head = h, h_max, rock.head * h
    column.co2_mobility = rock.co2_mobility * h
    column.brine_mobility = rock.brine_mobility * (rock.thickness - h - residual_co2 * (h_max - h))


@compiled
def advance(
    columns: np.ndarray,
    medium: Medium,
    plume: Plume,
    flux: np.ndarray,
    start: float,
    end: float,
    longest: float,
    tolerance: float,
) -> None:
    """Move the CO2 in `columns` from year `start` to `end`. What leaks adds to the last column's mass.

    A cell too stiff for the step has its fluxes scaled down until it is stable, and the step is the longest
    that holds back next to nothing this way. So thin cells, drained films and traps at rest do not set it.
    """
    rock, cell_faces, ends, transmissibility, buoyancy, residual_brine, residual_co2, _, _ = medium
    cells, faces, counts, status, tally, co2_flux = plume
    thickest, mass = _list_plume(columns, medium, plume)
    outside = len(cells)
    per_mobile = 1 / (_COURANT * (1 - residual_brine - residual_co2))
    left = step = end - start
    while left > 0:
        counts[2] += counts[1]
        for at in range(counts[0]):
            sums = tally[cells[at]]
            sums.gain = sums.traffic = rock[cells[at]].injection
            sums.stiffness = 0.0
        for at in range(counts[1]):
            face = faces[at]
            a, b, total = ends[face, 0], ends[face, 1], flux[face]
            drive = transmissibility[face] * (buoyancy[face] + columns[a].head - columns[b].head)
            co2_from_a, brine_from_a = _upwind(columns[a], columns[b], total, drive)
            co2_cell, brine_cell = a if co2_from_a else b, a if brine_from_a else b
            co2, brine = columns[co2_cell].co2_mobility, columns[brine_cell].brine_mobility
            per_total = columns[co2_cell].density / (co2 + brine + 1e-30)
            speed, co2_share = (total + drive * brine) * per_total, co2 * per_total
            co2_flux[at] = moved = co2 * speed
            spreading = transmissibility[face] * brine * co2_share
            tally[a].stiffness += spreading * rock[a].head
            tally[b].stiffness += spreading * rock[b].head
            tally[co2_cell].stiffness += abs(speed) * rock[co2_cell].co2_mobility
            counterflow = abs(total - drive * co2) * co2_share / (co2 + brine + 1e-30)
            tally[brine_cell].stiffness += counterflow * rock[brine_cell].brine_mobility
            tally[a].traffic += abs(moved)
            tally[b].traffic += abs(moved)

        allowance = _HELD_OF_MASS * mass / end
        for at in range(counts[0]):
            sums = tally[cells[at]]
            sums.share = 1 / (sums.stiffness * rock[cells[at]].per_capacity * per_mobile + 1e-30)
            allowance += _HELD_OF_FLOW * sums.traffic
        step = _longest_step(tally, cells[: counts[0]], min(1.2 * step, left, longest), tolerance * allowance)
        step = left / np.ceil(left / step - 1e-9)
        left = left - step if left > step else 0.0

        tally[outside].gain, tally[outside].share = 0.0, step
        for at in range(counts[1]):
            a, b = ends[faces[at], 0], ends[faces[at], 1]
            moved = co2_flux[at] * min(step, tally[a].share, tally[b].share)
            columns[a].mass -= moved
            columns[b].mass += moved
        for at in range(counts[0]):
            cell = cells[at]
            column = columns[cell]
            column.mass += step * rock[cell].injection
            _settle(column, rock[cell], residual_brine, residual_co2)
            if status[cell] < 2 and column.h > _FILM * min(thickest, rock[cell].thickness):
                _open(cell, cell_faces, ends, plume)
            tally[outside].gain += column.h == rock[cell].thickness
        if tally[outside].gain:
            _overflow(columns, medium, plume, flux)
        if medium.dissolution_rate > 0:
            _dissolve(columns, medium, cells[: counts[0]], step)


@compiled
def _longest_step(tally: np.ndarray, cells: np.ndarray, step: float, allowance: float) -> float:
    """Shorten `step` until cells whose stable step (`share`) is shorter hold back at most `allowance` kg/year."""
    while True:
        held = slope = 0.0
        for cell in cells:
            traffic = tally[cell].traffic if tally[cell].share < step else 0.0
            held += traffic
            slope += traffic * tally[cell].share
        if held - slope / step <= 1.2 * allowance:
            return step
        step = slope / (held - allowance)


@compiled
def _overflow(columns: np.ndarray, medium: Medium, plume: Plume, flux: np.ndarray) -> None:
    """Pass what a full cell cannot hold on with the flow."""
    rock, cell_faces, ends, transmissibility, _, residual_brine, residual_co2, _, _ = medium
    weights = np.empty(4)
    for sweep in range(200):
        overfull = 0
        for at in range(plume.counts[0]):
            cell = plume.cells[at]
            room = rock[cell].capacity * rock[cell].thickness * (1 - residual_brine)
            if columns[cell].mass <= room * (1 + 1e-9):
                continue
            overfull, total = overfull + 1, 0.0
            if plume.status[cell] < 2:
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
                    _settle(columns[other], rock[other], residual_brine, residual_co2)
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
        column.mass -= taken
        column.dissolved += taken
        column.h_max = max(column.h, column.h_max - taken * rock.per_capacity / (medium.residual_co2 + 1e-30))
        _settle(column, rock, medium.residual_brine, medium.residual_co2)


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
        co2_from_a, brine_from_a = _upwind(columns[a], columns[b], flux[face], drive)
        donor, receiver = (a, b) if co2_from_a else (b, a)
        co2, brine = columns[donor].co2_mobility, columns[a if brine_from_a else b].brine_mobility
        total = max(co2 + brine, 1e-3 * columns[-1].brine_mobility)
        conductance[face], drift[face] = transmissibility[face] * total, co2 * drive
        inflow = abs(co2 * (flux[face] + drive * brine) / total)
        source[receiver] += inflow * (columns[donor].density / columns[receiver].density - 1)
    return cells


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
