"""The laws of flow between cells and up legacy wells, and the pressure equation that they give."""

from typing import NamedTuple

import numpy as np

from belkit.flow.columns import State
from belkit.flow.compiler import compiled, inlined

# One row for each cell that feeds a well. `intake` is the transmissibility from the cell to the well, per metre of
# the aquifer's thickness. `co2`, `brine` and `lift` are what `legacy_flow` last gave the pressure equation.
LEGACY_WELL = np.dtype(
    [("cell", "u8"), ("number", "i8")]
    + [
        (name, "f8")
        for name in ("transmissibility", "intake", "length", "overpressure", "co2", "brine", "lift")
    ]
)


class Equation(NamedTuple):
    """A face's total flux is conductance (p - p_next) + drift. A cell loses drain p, and gains its source."""

    conductance: np.ndarray
    drift: np.ndarray
    co2_share: np.ndarray  # of a change in the total flux
    source: np.ndarray
    drain: np.ndarray

    def flux(self, pressure: np.ndarray, strides: np.ndarray) -> np.ndarray:
        """(2, cells) m3/year to the east and north."""
        total = self.drift.copy()
        _add_darcy(total, self.conductance, pressure, strides)
        return total


@compiled
def _add_darcy(total: np.ndarray, conductance: np.ndarray, pressure: np.ndarray, strides: np.ndarray) -> None:
    for axis in range(2):
        ahead = pressure[strides[axis] :]
        for cell in range(len(ahead)):
            total[axis, cell] += conductance[axis, cell] * (pressure[cell] - ahead[cell])


@inlined
def either(condition: bool, if_true: float, if_false: float) -> float:
    """A choice between values that are both worked out first, which vectorises where a branch would not."""
    return if_true if condition else if_false


@inlined
def _drive(s: State, axis: int, a: int, b: int) -> float:
    """Transmissibility times the Pa by which buoyancy drives CO2, more than brine, from cell a to b."""
    slope = s.rise[axis, a] * (s.buoyancy[a] + s.buoyancy[b])
    return s.transmissibility[axis, a] * (slope + s.head[a] - s.head[b])


@inlined
def _co2_mobility(s: State, axis: int, a: int, b: int, forward: bool) -> float:
    # Van Leer's limiter acts on the mobility alone and leaves the drive, so a pool at rest stays at rest.
    layer, stride = either(forward, s.layer[a], s.layer[b]), b - a
    before = layer - either(forward, s.layer[a - stride], s.layer[b + stride])
    after = either(forward, s.layer[b], s.layer[a]) - layer
    product = before * after * either(forward, s.limited[axis, a], s.limited[axis, b])
    layer += either(product > 0, product / (before + after + 1e-300), 0.0)
    return max(layer, 0.0) * either(forward, s.co2_mobility[a], s.co2_mobility[b])


@inlined
def face_flow(s: State, axis: int, a: int, b: int, total: float) -> tuple:
    """Share the total flux from cell a to b between the phases, each upwinded by Brenier and Jaffré's rule.

    Returns whether CO2 comes from a, its mobility and the brine's, the buoyant drive, and the push on CO2, which
    times its mobility is its flux.
    """
    drive = _drive(s, axis, a, b)
    forward = total + drive * either(total >= 0, s.brine[a], s.brine[b]) >= 0
    co2 = _co2_mobility(s, axis, a, b, forward)
    brine = either(total >= drive * co2, s.brine[a], s.brine[b])
    return forward, co2, brine, drive, (total + drive * brine) / (co2 + brine + 1e-30)


@inlined
def legacy_flow(s: State, well: np.record) -> tuple[float, float, float]:
    """A legacy well's conductances to CO2 and brine (m3/year per Pa), and the Pa that buoyancy adds for CO2.

    CO2 fills the well unless the plume is too thin to feed it (Dupuit's inflow). Then brine cones up into the rest.
    """
    cell = well.cell
    lift = s.buoyancy[cell] * well.length + s.head[cell]
    inflow, outflow = (
        well.intake * s.layer[cell] * s.head[cell] / 2,
        well.transmissibility * (well.overpressure + lift),
    )
    share = min(inflow / outflow, 1.0) if outflow > 0 else 0.0
    scale = well.transmissibility * s.thickness[cell]
    return share * scale * s.co2_mobility[cell], (1 - share) * scale * s.brine_mobility[cell], lift


@compiled
def linearise(s: State, flux: np.ndarray, pressure: np.ndarray, equation: Equation) -> float:
    """Update the equation where CO2 has been, upwinded by `flux`. Returns the CO2's motion, in m3/year.

    CO2 that enters a cell where it is lighter expands, which counts as a source so that the matrix stays symmetric.
    """
    conductance, drift, co2_share, source, drain = equation
    motion, width = 0.0, np.int64(s.strides[1])
    for cell in range(len(source)):
        source[cell] = drain[cell] = 0.0
    for axis, stride in enumerate((1, int(width))):
        for a in range(len(source) - width):
            b, total = a + stride, flux[axis, a]
            if s.h_max[a] + s.h_max[b] + co2_share[axis, a] == 0:
                continue
            forward, co2, brine, drive, push = face_flow(s, axis, a, b, total)
            if min(s.brine[a], s.brine[b]) < 0.05 * s.brine[0]:
                # Beside a full cell both phases can be blocked, and then the flux does not tell which way is up.
                gradient = s.transmissibility[axis, a] * (pressure[a] - pressure[b])
                co2 = _co2_mobility(s, axis, a, b, gradient + drive >= 0)
                brine = s.brine[a if gradient >= 0 else b]
            conductance[axis, a] = s.transmissibility[axis, a] * max(co2 + brine, 1e-3 * s.brine[0])
            drift[axis, a], co2_share[axis, a] = co2 * drive, co2 / (co2 + brine + 1e-30)
            motion += co2_share[axis, a] * (abs(total) + abs(drive) * brine)
            donor, receiver = (a, b) if forward else (b, a)
            if s.pore_area[receiver] > 0:
                source[receiver] += abs(co2 * push) * (s.density[donor] / s.density[receiver] - 1)
    for cell in range(width, len(source)):
        source[cell] += drift[0, cell - 1] - drift[0, cell] + drift[1, cell - width] - drift[1, cell]
    for well in s.legacy_wells:
        well.co2, well.brine, well.lift = legacy_flow(s, well)
        drain[well.cell] += well.co2 + well.brine
        source[well.cell] -= well.co2 * well.lift
    return motion
