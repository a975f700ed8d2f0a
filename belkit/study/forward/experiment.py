"""belkit's own forward model: what is done to every member, and how the result is kept and read."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr

from belkit.flow import INVENTORY
from belkit.flow.aquifer import Aquifer, AquiferAbove
from belkit.flow.co2 import Co2Table
from belkit.flow.fluids import Fluids
from belkit.flow.wells import Well
from belkit.io.rasters import georeferenced
from belkit.io.store import write_atomically
from belkit.messages import blaming
from belkit.study.forward import schedules
from belkit.study.forward.grid import Grid
from belkit.study.forward.model import ForwardModel, Record, Request, checksum_of, named_once
from belkit.study.forward.recording import SERIES, Recording, is_probe
from belkit.study.forward.run import VARIABLES, Run
from belkit.study.prior.fields import FIELDS
from belkit.study.prior.members import Member
from belkit.study.prior.site import Site
from belkit.study.settings.dates import on_the_clock
from belkit.study.settings.distributions import find_uncertain, substitute
from belkit.study.settings.sections import DecisionSettings, Settings

# Each stored variable's dimensions after `member`, units and meaning.
_STORED = {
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
    *(f"study/settings/{name}.py" for name in ("dates", "distributions", "site")),
    *(f"study/prior/{name}.py" for name in ("fields", "members", "site")),
    *(f"study/forward/{name}.py" for name in ("experiment", "grid", "run", "schedules")),
)


@dataclass(frozen=True, eq=False)
class Experiment(ForwardModel):
    """Injection into a site, as planned or with a `change`, on cells `refine` times finer than the maps'."""

    site: Site
    co2: Co2Table
    grid: Grid
    end: float
    usual: Recording
    recording: Recording
    requests: dict[str, Request] = field(default_factory=dict)
    refine: int = 1
    change: schedules.Change | schedules.Scaling | schedules.Layout | None = None

    offers = VARIABLES
    own_process = False

    @classmethod
    def on(cls, site: Site, settings: Settings, store: Path) -> "Experiment":
        """The model of a study's site. CO2's properties are tabulated in `store`."""
        wells_move = any(name.endswith((".x", ".y")) for name, _ in find_uncertain(site.settings.wells))
        grid = Grid(
            site.base,
            site.wells,
            wells_move,
            site.lacking,
            site.median.fluids.brine_density,
            bool(settings.above),
        )
        end = round(site.injection_end + settings.migration_years, 9)
        usual = Recording.usual(site.injection_end, end, settings.surveys, grid.near_injectors.values())
        return cls(site, co2_table(store), grid, end, usual, usual)

    def inputs(self, member: Member) -> tuple[Aquifer, tuple[Well, ...], Fluids]:
        """What `simulate` takes, for one member."""
        drawn, base = substitute(self.site.settings, member), self.site.base
        drawn.prior.check()
        maps = {name: base.as_array(member[name]) for name in FIELDS}
        for name in "top", "thickness":  # Outside the cells, these two say where the formation pinches out.
            maps[name] = np.where(base.inside, maps[name], getattr(base, name).values)
        aquifer, wells = self.site.aquifer(drawn, maps), self.site.wells_of(drawn)
        for well, planned in zip(wells, self.site.wells, strict=True):
            aquifer.locate(well.x, well.y)
            if (np.multiply(well.rate, planned.rate) < 0).any():
                raise ValueError("A well would inject in some members and produce in others.")
        properties = self.co2.properties(
            *(maps[name][aquifer.inside] for name in ("temperature", "pressure"))
        )
        co2: dict[str, Any] = {name: aquifer.as_array(values) for name, values in properties.items()}
        return aquifer, self.change.apply(wells) if self.change else wells, Fluids(**co2 | drawn.fluids.given)

    def start(self, member: Member) -> Run:
        """One member's run, before it is simulated."""
        above = substitute(self.site.settings.above, member, "above")
        probes = [
            replace(self.requests[key], times=tuple(years)) for key, years in self.recording.probes.items()
        ]
        aquifer, wells, fluids = self.inputs(member)
        upper = above and AquiferAbove(**dict(above))
        return Run(self.site, aquifer, wells, fluids, upper, self.refine, self.recording, probes)

    def run(self, member: Member) -> Record:
        run, kept, cells = self.start(member), self.recording, list(self._sites.values())
        if run.history.lowest_pressure < 0:
            raise ValueError("Production draws the pressure below zero, which no pump can. Lower its rate.")
        record = {request.key: run.answer(request) for request in run.requests}
        record |= {name: run.series(name, kept.times) for name in SERIES}
        record |= {
            f"well_{name}": run.maps(name, kept.years, cells).T for name in ("saturation", "overpressure")
        }
        if kept.surveys:
            present = run.aquifer.inside[self.site.base.inside]
            maps = {name: np.where(present, member[name], 0) for name in FIELDS}
            maps |= {name: run.maps(name, kept.surveys) for name in ("saturation", "overpressure", "mass")}
            maps["reach"] = run.on_base_cells(run.history.reach)
            record |= {name: values.astype(np.float32) for name, values in maps.items()}
        return record

    def label(self, records: list[Record]) -> xr.Dataset:
        kept, year = self.recording, {"units": "year"}
        coords = self.grid.coordinates() | {
            "site": np.array(list(self._sites), str),
            "site_cell": ("site", np.array(list(self._sites.values()), int)),
            "time": ("time", list(kept.times), year),
            "year": ("year", list(kept.years), year),
            "survey": ("survey", list(kept.surveys), year),
        }
        layouts = {name: layout for name, layout in _STORED.items() if name in records[0]}
        for key, years in kept.probes.items():
            dims = (f"{key}_time", f"{key}_place")[: records[0][key].ndim]
            layouts[key] = dims, "as the quantity", "a quantity that is read during the run"
            coords[dims[0]] = dims[0], list(years), year
        variables = {}
        for name, (dims, units, meaning) in layouts.items():
            values = np.stack([each[name] for each in records])
            variables[name] = ("member", *dims), values, {"units": units, "long_name": meaning}
        return georeferenced(xr.Dataset(variables, coords), self.grid.crs)

    def read(self, request: Request, runs: xr.Dataset) -> np.ndarray:
        times, cells = list(request.times), list(request.cells)
        if is_probe(request):
            return runs[request.key].sel({f"{request.key}_time": times}).values

        def variable(name: str) -> np.ndarray:
            if name in SERIES:
                return runs[name].sel(time=times).values
            if name == "plume":
                return variable("saturation") * runs["thickness"].values[:, None]
            logged = runs["site_cell"].values.tolist()
            if cells and set(cells) <= set(logged) and np.isin(times, runs["year"]).all():
                return (
                    runs[f"well_{name}"].isel(site=list(map(logged.index, cells))).sel(year=times).values.mT
                )
            return runs[name].sel(survey=times).isel(cell=cells or slice(None)).values

        return request.read({name: variable(name) for name in request.names})

    def keeping(self, requests: Sequence[Request], usual: bool, stored: Sequence[tuple[Any, bool]]) -> Self:
        least, probes = self.usual if usual else Recording(), {each.key: each for each in requests}
        for kept, complete in stored:
            recording = Recording(**kept)
            if recording.holds(least, requests) and (complete or recording.probes.keys() <= probes.keys()):
                return replace(self, recording=recording, requests=probes)
        return replace(self, recording=least.including(requests), requests=probes)

    def as_asked(self, runs: xr.Dataset, requests: Sequence[Request]) -> xr.Dataset:
        asked = self.usual.including(requests)
        runs = runs.drop_dims([f"{key}_time" for key in self.recording.probes])
        years = {"time": asked.times, "year": asked.years, "survey": asked.surveys}
        picks = {dim: runs[dim].isin(wanted) for dim, wanted in years.items()}
        return runs.isel(picks | {"site": runs["site_cell"].isin(asked.cells)})

    def usual_times(self, kind: str) -> np.ndarray:
        usual, milestones = self.usual, [self.site.injection_end, self.end]
        years = {
            "series": usual.times,
            "logs": usual.years,
            "surveys": usual.surveys,
            "milestones": milestones,
        }
        return on_the_clock(years[kind])

    def alternatives(self, decision: DecisionSettings) -> dict[str, Any]:
        named = schedules.listed_changes(self.site, decision, self.end)
        for name, change in named[1:]:
            with blaming(f"the alternative {name!r}"):
                for well in change.apply(self.site.wells) if change else ():
                    self.site.base.locate(well.x, well.y)
        return named_once(named)

    def decision_year(self, decision: DecisionSettings) -> float:
        return schedules.decision_year(self.site, decision)

    def changed(self, change: Any) -> Self:
        return replace(self, change=change)

    def refined(self, factor: int) -> Self:
        return replace(self, refine=factor)

    @property
    def series(self) -> dict[str, dict[str, Any]]:  # type: ignore[override]
        return {}

    @property
    def escapes(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("leaked", "well_leaked") if self.site.settings.legacy_wells else ("leaked",)

    @property
    def stated_refine(self) -> int | None:  # type: ignore[override]
        return self.site.settings.aquifer.refine

    @property
    def order(self) -> int:  # type: ignore[override]
        return self.site.settings.aquifer.order

    @property
    def kept(self) -> dict[str, Any]:
        return vars(self.recording)

    @property
    def description(self) -> dict[str, Any]:
        settings = self.site.settings.model_dump(exclude={"aquifer": {"refine"}}, warnings=False)
        run = {"refine": self.refine, "change": self.change and vars(self.change)}
        return {"code_sha256": checksum_of(*MODEL_CODE), "maps_sha256": self.site.checksum} | settings | run

    @cached_property
    def _sites(self) -> dict[str, int]:
        near = {name: cell for name, cell in self.grid.near_injectors.items() if cell in self.recording.cells}
        others = [cell for cell in self.recording.cells if cell not in near.values()]
        return near | {self.site.base.place(cell): cell for cell in others}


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
