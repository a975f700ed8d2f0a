"""From an aquifer and its fluids to the arrays that the solver's loops work on."""

from typing import Any

import numpy as np

from belkit.flow.aquifer import Aquifer
from belkit.flow.columns import State, compress, tabulate_fringe
from belkit.flow.fluids import PRESSURE_STEPS, Fluids
from belkit.flow.flux import LEGACY_WELL
from belkit.flow.mesh import Mesh

M2_PER_MILLIDARCY = 9.869233e-16
SECONDS_PER_YEAR = 365.2425 * 86400


def fill_with_brine(mesh: Mesh, fluids: Fluids, order: int) -> tuple[State, np.ndarray]:
    """The state before injection, and each cell's permeability times thickness."""
    aquifer, size = mesh.aquifer, mesh.padded.size
    density = aquifer.cells(fluids.co2_density, "co2_density")
    thickness, porosity, permeability = (
        mesh.from_map_cells(np.asarray(values)[aquifer.inside])
        for values in (aquifer.thickness, aquifer.porosity, aquifer.permeability)
    )
    permeability *= M2_PER_MILLIDARCY * SECONDS_PER_YEAR
    viscosity = mesh.from_map_cells(aquifer.cells(fluids.co2_viscosity, "co2_viscosity"))

    def on_grid(values: np.ndarray | float, outside: float = 0.0) -> np.ndarray:
        grid = np.full(size, outside)
        grid[mesh.sites] = values
        return grid

    # The limiter does not look through a fault or a sealed boundary.
    clear = (mesh.multipliers == 1) & (order == 2)
    end_point = 1 if fluids.entry_pressure else 1 - fluids.residual_brine
    flow_capacity = permeability * thickness
    transmissibility, rise = _connect(mesh, flow_capacity)
    mesh.surround.connect(on_grid(flow_capacity), transmissibility, rise)
    zeros = "mass", "h_max", "dissolved", "h", "layer", "head", "buoyancy", "storage", "injection"
    plain: dict[str, Any] = {name: np.zeros(size) for name in zeros}
    plain |= {name: float(getattr(fluids, name)) for name in State._fields if hasattr(fluids, name)}
    state = State(
        **plain,
        brine=np.full(size, 1 / fluids.brine_viscosity),
        density=np.ones(size),
        capacity=np.full(size, np.inf),
        thickness=on_grid(thickness, 1.0),
        pore_area=on_grid(porosity * np.prod(aquifer.spacing) / mesh.refine**2),
        co2_mobility=on_grid(end_point / (thickness * viscosity)),
        brine_mobility=on_grid(1 / thickness, 1.0) / fluids.brine_viscosity,
        initial_density=on_grid(np.minimum(mesh.from_map_cells(density), density.max())),
        compressibility=_co2_compressibility(aquifer, fluids),
        parent=on_grid(mesh.parent).astype(np.uint32),
        transmissibility=transmissibility,
        rise=rise,
        limited=np.array([on_grid(clear[:, side] & clear[:, side + 1]) for side in (0, 2)]),
        strides=np.array([1, mesh.padded.shape[1]], np.uint64),
        legacy_wells=_legacy_wells(mesh, permeability, thickness),
        fringe_table=tabulate_fringe(fluids) if fluids.entry_pressure else np.empty((0, 3)),
        rock_compressibility=float(aquifer.compressibility),
    )
    compress(state, mesh.sites, np.zeros(size), True)
    rings, cell_area = mesh.surround, np.prod(aquifer.spacing) / mesh.refine**2
    state.storage[rings.sites] = rings.spread(state.storage / cell_area) * rings.areas[rings.sites]
    return state, flow_capacity


def _co2_compressibility(aquifer: Aquifer, fluids: Fluids) -> np.ndarray:
    given = fluids.co2_compressibility
    maps = np.asarray(given) if np.ndim(given) == 3 else [given]
    if len(maps) not in (1, PRESSURE_STEPS.size - 1):
        raise ValueError(
            f"co2_compressibility has {len(maps)} maps, but takes 1 or {PRESSURE_STEPS.size - 1}."
        )
    return np.column_stack([aquifer.cells(each, "co2_compressibility", zero_allowed=True) for each in maps])


def _connect(mesh: Mesh, flow_capacity: np.ndarray) -> np.ndarray:
    """The faces' transmissibility and rise. A boundary face is as deep as the caprock extrapolated to it."""
    (dx, dy), width = mesh.aquifer.spacing, mesh.padded.shape[1]
    resistance, depth = np.append(0.5 / flow_capacity, 0), np.append(mesh.depth, np.nan)
    transmissibility, rise = faces = np.zeros((2, 2, mesh.padded.size))
    for side, (back, sign, shape) in enumerate(
        [(1, -1, dy / dx), (0, 1, dy / dx), (width, -1, dx / dy), (0, 1, dx / dy)]
    ):
        face, other, inward = (
            (side // 2, mesh.sites - back),
            mesh.neighbours[:, side],
            mesh.neighbours[:, side ^ 1],
        )
        transmissibility[face] = mesh.multipliers[:, side] * shape / (resistance[:-1] + resistance[other])
        climb = np.where(other < mesh.depth.size, mesh.depth - depth[other], depth[inward] - mesh.depth)
        rise[face] = sign * np.nan_to_num(climb) / 2
    return faces


def _legacy_wells(mesh: Mesh, permeability: np.ndarray, thickness: np.ndarray) -> np.ndarray:
    """Each well's own resistance, in series with that of radial flow from its cell (Peaceman's)."""
    rows = []
    for number, well in enumerate(mesh.aquifer.legacy_wells):
        reach = 0.14 * np.hypot(*mesh.aquifer.spacing) / mesh.refine
        own = np.pi * well.radius**2 * well.permeability * M2_PER_MILLIDARCY * SECONDS_PER_YEAR / well.length
        for cell, share in zip(*mesh.cells_at(well.x, well.y), strict=True):
            intake = 2 * np.pi * permeability[cell] / max(np.log(reach / well.radius), 0.1)
            in_series = own / (1 + own / (intake * thickness[cell]))
            rows.append(
                (mesh.sites[cell], number, share * in_series, share * intake, well.length, 0, 0, 0, 0)
            )
    return np.array(rows, LEGACY_WELL)
