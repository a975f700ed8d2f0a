"""What is done to every member, and what is recorded of it."""

import hashlib
import io
import json
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import xarray as xr

from belkit.flow.co2 import Co2Table
from belkit.flow.model import INVENTORY, Aquifer, Fluids, Well
from belkit.io.store import write_atomically
from belkit.study.prior import FIELDS, Prior
from belkit.study.settings import FluidSettings

# Raise this whenever a change to the prior or the solver changes a member's numbers.
MODEL_VERSION = 1
_NEAR = {"": (0, 0), " west": (0, -1), " east": (0, 1), " south": (-1, 0), " north": (1, 0)}

# Each variable's dimensions after `member`, units and meaning.
_SERIES = {name: (("time",), "Mt", meaning) for name, meaning in INVENTORY.items()} | {
    "well_saturation": (("site", "year"), "1", "column-mean CO2 saturation near the injectors")
}
_MAPS = {name: (("cell",), units, meaning) for name, (meaning, units) in FIELDS.items()} | {
    "saturation": (("survey", "cell"), "1", "column-mean CO2 saturation"),
    "overpressure": (("survey", "cell"), "Pa", "pressure above hydrostatic"),
    "reach": (("cell",), "m", "greatest plume thickness over all time"),
}
MOSTLY_ZERO = ["saturation", "reach"]


@dataclass(frozen=True, eq=False)
class Experiment:
    """Injection into the prior's aquifers. Data are recorded up to `decision_year`, masses up to `end_year`."""

    prior: Prior
    wells: tuple[Well, ...]
    fluids: FluidSettings
    decision_year: float
    end_year: float
    surveys: int
    co2: Co2Table
    with_maps: bool = True

    def inputs(self, gaussian: np.ndarray) -> tuple[Aquifer, Fluids, dict[str, np.ndarray]]:
        """The aquifer and fluids that these standard normal fields stand for, and the fields in their units."""
        base, fields = self.prior.base, self.prior.physical(gaussian)
        density, viscosity = self.co2(fields["temperature"], fields["pressure"])
        porosity, permeability = base.as_array(fields["porosity"]), base.as_array(fields["permeability"])
        aquifer = Aquifer(
            base.as_map(fields["top"]), np.asarray(base.thickness), porosity, permeability, base.closed
        )
        return (
            aquifer,
            Fluids(base.as_array(density), base.as_array(viscosity), **self.fluids.model_dump()),
            fields,
        )

    def run(self, gaussian: np.ndarray) -> dict[str, np.ndarray]:
        """Simulate one member."""
        from belkit.flow.simulation import follow

        aquifer, fluids, fields = self.inputs(gaussian)
        years = np.unique(np.concatenate([self.times, self.years, self.survey_years]))
        surveyed = np.isin(years, self.survey_years) & self.with_maps
        history = follow(aquifer, self.wells, fluids, years, surveyed)
        reported = np.isin(years, self.times)
        record = {name: mass[reported] for name, mass in history.inventory.items()}
        record["well_saturation"] = history.saturation[:, list(self.sites.values())][
            np.isin(years, self.years)
        ].T
        if self.with_maps:
            surveys = {"saturation": history.saturation[surveyed], "overpressure": history.overpressure}
            maps = fields | surveys | {"reach": history.reach}
            record |= {name: values.astype(np.float32) for name, values in maps.items()}
        return record

    def label(self, members: range, records: list[dict[str, np.ndarray]]) -> xr.Dataset:
        """Members' records as a Dataset with units and settings."""
        variables = {
            name: (
                ("member", *dims),
                np.stack([r[name] for r in records]),
                {"units": units, "long_name": meaning},
            )
            for name, (dims, units, meaning) in (_SERIES | _MAPS).items()
            if name in records[0]
        }
        base, year, metre = self.prior.base, {"units": "year"}, {"units": "m"}
        coords = {
            "member": np.array(members),
            "site": list(self.sites),
            "time": ("time", self.times, year),
            "year": ("year", self.years, year),
            "survey": ("survey", self.survey_years, year),
            "x": ("x", base.axes[0], metre),
            "y": ("y", base.axes[1], metre),
            "cell": ("cell", np.flatnonzero(base.inside).astype(np.int32), {"compress": "y x"}),
        }
        return xr.Dataset(variables, coords, {"settings": self.description})

    @cached_property
    def description(self) -> str:
        """Everything that determines a member, as JSON. The maps enter by a hash of their contents."""
        base = self.prior.base
        maps = hashlib.sha256()
        for values in (*base.axes, base.inside):
            maps.update(np.asarray(values, float).tobytes())
        for grid in (base.top, base.thickness, base.porosity, base.permeability):
            maps.update(np.asarray(grid)[base.inside].tobytes())
        return json.dumps(
            {
                "model_version": MODEL_VERSION,
                "seed": self.prior.seed,
                "maps_sha256": maps.hexdigest(),
                "closed": base.closed,
                "prior": self.prior.settings.model_dump(),
                "fluids": self.fluids.model_dump(),
                "wells": [asdict(well) for well in self.wells],
                "years": [self.decision_year, self.end_year],
                "surveys": self.surveys,
                "with_maps": self.with_maps,
            }
        )

    @cached_property
    def times(self) -> np.ndarray:
        """When masses are recorded: evenly during injection, then at widening intervals."""
        migration = self.end_year - self.decision_year
        later = [
            float(f"{year:.2g}") for year in self.decision_year + migration * np.linspace(0, 1, 21)[1:] ** 2
        ]
        later = [year for year in later[:-1] if self.decision_year < year < self.end_year]
        return np.unique([*np.linspace(0, self.decision_year, 9)[1:], *later, self.end_year])

    @cached_property
    def years(self) -> np.ndarray:
        """When the injectors are logged: yearly, but between 4 and 100 times."""
        return np.linspace(0, self.decision_year, int(np.clip(round(self.decision_year), 4, 100)) + 1)[1:]

    @cached_property
    def survey_years(self) -> np.ndarray:
        """When saturation and pressure are recorded everywhere."""
        return np.linspace(0, self.decision_year, self.surveys + 1)[1:]

    @cached_property
    def sites(self) -> dict[str, int]:
        """The cell of each injector, and those of its four neighbours that are in the aquifer."""
        base, sites = self.prior.base, {}
        numbers = np.pad(base.as_array(np.arange(base.inside.sum())), 1, constant_values=np.nan)
        for count, well in enumerate(self.wells, 1):
            row, column = base.locate(well.x, well.y)
            for side, (up, right) in _NEAR.items():
                if np.isfinite(cell := numbers[row + 1 + up, column + 1 + right]):
                    sites[f"well{f' {count}' if len(self.wells) > 1 else ''}{side}"] = int(cell)
        return sites


@cache
def co2_table(folder: Path) -> Co2Table:
    """The table of CO2's properties, kept in `folder` because CoolProp is slow to import."""
    path = folder / f"co2-{MODEL_VERSION}.npy"
    if not path.exists():
        table, content = Co2Table.tabulate(), io.BytesIO()
        np.save(content, np.vstack([table.line, *table.logs]))
        write_atomically(path, content.getvalue())
    try:
        rows = np.load(path)
    except (ValueError, EOFError) as error:
        raise OSError(f"{path} is damaged. Delete it, and it is made again.") from error
    return Co2Table(rows[0], rows[1:].reshape(2, -1, rows.shape[1]))
