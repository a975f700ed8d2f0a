"""What is kept of each run of the built-in simulator."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from belkit.study.dates import on_the_clock
from belkit.study.site import Site

if TYPE_CHECKING:
    from belkit.study.outputs import Output

_NEAR = {"": (0, 0), " west": (0, -1), " east": (0, 1), " south": (-1, 0), " north": (1, 0)}


@dataclass(frozen=True)
class Recording:
    """The years at which series (`times`), single `cells` (`years`) and whole maps (`surveys`) are kept."""

    times: tuple[float, ...] = ()
    years: tuple[float, ...] = ()
    surveys: tuple[float, ...] = ()
    cells: tuple[int, ...] = ()

    @classmethod
    def usual(cls, site: Site, end: float, surveys: int) -> "Recording":
        """Series evenly during injection and then at widening intervals, yearly logs at the injectors, and maps."""
        stop = site.injection_end
        later = [float(f"{year:.2g}") for year in stop + (end - stop) * np.linspace(0, 1, 21)[1:-1] ** 2]
        times = [*np.linspace(0, stop, 9)[1:], *(year for year in later if stop < year < end), end]
        years = np.linspace(0, stop, int(np.clip(round(stop), 4, 100)) + 1)[1:]
        maps = np.linspace(0, stop, surveys + 1)[1:]
        series, logs, surveyed = (tuple(on_the_clock(each).tolist()) for each in (times, years, maps))
        return cls(series, logs, surveyed, _union(near_injectors(site).values()))

    def including(self, outputs: Sequence["Output"]) -> "Recording":
        """This recording, and whatever more the outputs need."""
        recording = self
        for output in sorted(outputs, key=lambda output: output.quantity.kind == "places"):
            times, kind = output.times.tolist(), output.quantity.kind
            if kind != "places":
                recording = replace(recording, times=_union(recording.times, times))
            if kind in ("map", "from maps"):
                recording = replace(recording, surveys=_union(recording.surveys, times))
            if kind == "places" and not set(times) <= set(recording.surveys):
                cells = _union(recording.cells, output.cells.values())
                recording = replace(recording, years=_union(recording.years, times), cells=cells)
        return recording

    def holds(self, other: "Recording") -> bool:
        return all(set(mine) >= set(vars(other)[name]) for name, mine in vars(self).items())


def near_injectors(site: Site) -> dict[str, int]:
    """The cell of each injector, and those of its four neighbours that are in the aquifer."""
    base, cells = site.base, {}
    numbers = np.pad(base.as_array(np.arange(base.inside.sum())), 1, constant_values=np.nan)
    for count, well in enumerate(site.injectors, 1):
        name = f"well {count}" if len(site.injectors) > 1 else "well"
        row, column = base.locate(well.x, well.y)
        for side, (up, right) in _NEAR.items():
            if np.isfinite(cell := numbers[row + 1 + up, column + 1 + right]):
                cells[name + side] = int(cell)
    return cells


def _union(*groups: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(sorted(set().union(*groups)))
