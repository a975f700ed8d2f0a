"""The built-in forward model: what is done to every member, and how the result is labelled."""

import hashlib
import io
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from belkit.flow.co2 import Co2Table
from belkit.flow.model import INVENTORY, Aquifer, Fluids, Well
from belkit.io.store import write_atomically
from belkit.study.distributions import substitute
from belkit.study.fields import FIELDS
from belkit.study.prior import Member
from belkit.study.recording import Recording, near_injectors
from belkit.study.schedules import Change
from belkit.study.site import Site, wells_of

# Each variable's dimensions after `member`, units and meaning.
_VARIABLES = {
    **{name: (("time",), "Mt", meaning) for name, meaning in INVENTORY.items()},
    "peak_pressure": (("time",), "Pa", "highest overpressure anywhere so far"),
    "fracture_ratio": (("time",), "1", "highest overpressure so far, as a share of what fractures the rock"),
    "well_saturation": (("site", "year"), "1", "column-mean CO2 saturation"),
    "well_overpressure": (("site", "year"), "Pa", "pressure above hydrostatic"),
    **{name: (("cell",), units, meaning) for name, (meaning, units) in FIELDS.items()},
    "saturation": (("survey", "cell"), "1", "column-mean CO2 saturation"),
    "overpressure": (("survey", "cell"), "Pa", "pressure above hydrostatic"),
    "mass": (("survey", "cell"), "Mt", "CO2 in the cell"),
    "reach": (("cell",), "m", "greatest plume thickness over all time"),
}
# The code that decides a member's numbers. Stored members are reused only while it is unchanged.
MODEL_CODE = (
    "flow/*.py",
    "grids.py",
    *(
        f"study/{name}.py"
        for name in ["distributions", "experiment", "fields", "prior", "schedules", "site", "site_settings"]
    ),
)


@dataclass(frozen=True, eq=False)
class Experiment:
    """Injection into a site, as planned or with a `change`, on cells `refine` times finer than the maps'."""

    site: Site
    recording: Recording
    co2: Co2Table
    refine: int = 1
    change: Change | None = None

    def inputs(self, member: Member) -> tuple[Aquifer, tuple[Well, ...], Fluids]:
        """What `simulate` takes, for one member."""
        drawn, base = substitute(self.site.settings, member), self.site.base
        drawn.prior.check()
        maps = {name: base.as_array(member[name]) for name in FIELDS}
        for name in "top", "thickness":  # Outside the cells, these two say where the formation pinches out.
            maps[name] = np.where(base.inside, maps[name], getattr(base, name).values)
        aquifer, wells = self.site.aquifer(drawn, maps), wells_of(drawn)
        for well, planned in zip(wells, self.site.wells, strict=True):
            aquifer.locate(well.x, well.y)
            if (np.multiply(well.rate, planned.rate) < 0).any():
                raise ValueError("A well would inject in some members and produce in others.")
        conditions = [maps[name][aquifer.inside] for name in ("temperature", "pressure")]
        properties = *self.co2(*conditions), self.co2.compressibility(*conditions)
        names = "co2_density", "co2_viscosity", "co2_compressibility"
        co2: dict[str, Any] = {
            name: aquifer.as_array(values) for name, values in zip(names, properties, strict=True)
        }
        return aquifer, self.change.apply(wells) if self.change else wells, Fluids(**co2 | drawn.fluids.given)

    def run(self, member: Member) -> dict[str, Any]:
        """Simulate one member, and keep what the recording asks for."""
        from belkit.flow.simulation import follow

        (aquifer, wells, fluids), kept = self.inputs(member), self.recording
        years = np.unique([*kept.times, *kept.years, *kept.surveys])
        with_pressure = np.isin(years, [*kept.years, *kept.surveys])
        order = self.site.settings.aquifer.order
        history = follow(aquifer, wells, fluids, years, with_pressure, order=order, refine=self.refine)

        # A scenario may lack some of the site's cells, which then hold zeros.
        inside = self.site.base.inside
        present, own = aquifer.inside[inside], np.cumsum(aquifer.inside)[inside.ravel()] - 1

        def at(
            values: np.ndarray, recorded: np.ndarray, wanted: tuple, cells: Any = slice(None)
        ) -> np.ndarray:
            return values[np.isin(recorded, wanted)][:, own[cells]] * present[cells]

        cells = list(self._sites.values())
        series = history.inventory | {
            "peak_pressure": history.peak_pressure,
            "fracture_ratio": history.fracture_ratio,
        }
        at_times = np.isin(years, kept.times)
        record = {name: values[at_times] for name, values in series.items()}
        record["well_saturation"] = at(history.saturation, years, kept.years, cells).T
        record["well_overpressure"] = at(history.overpressure, years[with_pressure], kept.years, cells).T
        if not kept.surveys:
            return record
        maps = {name: np.where(present, member[name], 0) for name in FIELDS}
        maps["saturation"] = at(history.saturation, years, kept.surveys)
        maps["mass"] = at(history.mass, years, kept.surveys)
        maps["overpressure"] = at(history.overpressure, years[with_pressure], kept.surveys)
        maps["reach"] = history.reach[own] * present
        return record | {name: values.astype(np.float32) for name, values in maps.items()}

    def label(self, records: list[dict[str, Any]]) -> xr.Dataset:
        """Members' records as a Dataset with units."""
        variables = {
            name: (
                ("member", *dims),
                np.stack([each[name] for each in records]),
                {"units": units, "long_name": meaning},
            )
            for name, (dims, units, meaning) in _VARIABLES.items()
            if name in records[0]
        }
        base, kept, year, metre = self.site.base, self.recording, {"units": "year"}, {"units": "m"}
        coords = {
            "site": np.array(list(self._sites), str),
            "site_cell": ("site", np.array(list(self._sites.values()), int)),
            "time": ("time", list(kept.times), year),
            "year": ("year", list(kept.years), year),
            "survey": ("survey", list(kept.surveys), year),
            "x": ("x", base.axes[0], metre),
            "y": ("y", base.axes[1], metre),
            "cell": ("cell", np.flatnonzero(base.inside).astype(np.int32), {"compress": "y x"}),
        }
        return xr.Dataset(variables, coords)

    @property
    def description(self) -> dict[str, Any]:
        """Everything that determines a member's run, but for what is recorded of it."""
        settings = self.site.settings.model_dump(exclude={"aquifer": {"refine"}}, warnings=False)
        run = {"refine": self.refine, "change": self.change and vars(self.change)}
        return {"code_sha256": checksum_of(*MODEL_CODE), "maps_sha256": self.site.checksum} | settings | run

    @cached_property
    def _sites(self) -> dict[str, int]:
        near = {
            name: cell for name, cell in near_injectors(self.site).items() if cell in self.recording.cells
        }
        others = [cell for cell in self.recording.cells if cell not in near.values()]
        return near | {self.site.base.place(cell): cell for cell in others}


@cache
def checksum_of(*patterns: str) -> str:
    """Of the package's own source files that match."""
    package = Path(__file__).parents[1]
    files = []
    for pattern in patterns:
        if not (found := sorted(package.glob(pattern))):
            raise FileNotFoundError(f"belkit's install lacks {pattern}. Install it again.")
        files += found
    return hashlib.sha256("".join(path.read_text(encoding="utf-8") for path in files).encode()).hexdigest()


@cache
def co2_table(folder: Path) -> Co2Table:
    """The table of CO2's properties, kept in `folder` because CoolProp is slow to import."""
    path = folder / f"co2-{checksum_of('flow/co2.py')[:16]}.npy"
    if not path.exists():
        table, content = Co2Table.tabulate(), io.BytesIO()
        np.save(content, np.vstack([table.line, *table.logs]))
        write_atomically(path, content.getvalue())
    try:
        rows = np.load(path)
    except (ValueError, EOFError) as error:
        raise OSError(f"{path} is damaged. Delete it, and it is made again.") from error
    return Co2Table(rows[0], rows[1:].reshape(-1, rows.shape[1], rows.shape[1]))
