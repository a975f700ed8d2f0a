"""What is kept of each run of belkit's simulator."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from belkit.flow import INVENTORY
from belkit.study.forward.model import Request
from belkit.study.settings.dates import on_the_clock

SERIES = {*INVENTORY, "peak_pressure", "fracture_ratio"}
_MAPS = {"plume", "mass"}


@dataclass(frozen=True)
class Recording:
    """The years at which series (`times`), single `cells` (`years`) and whole maps (`surveys`) are kept.

    A request that those cannot serve is answered during the run. `probes` has the years of each, by its key.
    """

    times: Sequence[float] = ()
    years: Sequence[float] = ()
    surveys: Sequence[float] = ()
    cells: Sequence[int] = ()
    probes: dict[str, Sequence[float]] = field(default_factory=dict)

    @classmethod
    def usual(cls, stop: float, end: float, surveys: int, cells: Iterable[int]) -> "Recording":
        """Series evenly until injection stops and then at widening intervals, yearly logs in `cells`, and maps."""
        later = [float(f"{year:.2g}") for year in stop + (end - stop) * np.linspace(0, 1, 21)[1:-1] ** 2]
        times = [*np.linspace(0, stop, 9)[1:], *(year for year in later if stop < year < end), end]
        years = np.linspace(0, stop, int(np.clip(round(stop), 4, 100)) + 1)[1:]
        maps = np.linspace(0, stop, surveys + 1)[1:]
        series, logs, surveyed = (on_the_clock(each).tolist() for each in (times, years, maps))
        return cls(series, logs, surveyed, _union(cells))

    def including(self, requests: Sequence[Request]) -> "Recording":
        """This recording, and whatever more the requests need."""
        kept = self
        # Single cells come last, since maps that others need may serve them too.
        for request in sorted(requests, key=lambda request: bool(request.cells)):
            times = request.times
            if is_probe(request):
                years = _union(kept.probes.get(request.key, ()), times)
                kept = replace(kept, probes=dict(sorted((kept.probes | {request.key: years}).items())))
            elif not request.cells:
                surveys = times if _MAPS.intersection(request.names) else ()
                kept = replace(kept, times=_union(kept.times, times), surveys=_union(kept.surveys, surveys))
            elif not set(times) <= set(kept.surveys):
                kept = replace(kept, years=_union(kept.years, times), cells=_union(kept.cells, request.cells))
        return kept

    def holds(self, usual: "Recording", requests: Sequence[Request]) -> bool:
        parts = "times", "years", "surveys", "cells"
        has_usual = all(set(getattr(self, part)) >= set(getattr(usual, part)) for part in parts)
        return has_usual and self.including(requests) == self


def is_probe(request: Request) -> bool:
    return request.since is not None or not set(request.names) <= {*SERIES, *_MAPS, "saturation"}


def _union(*groups: Iterable[Any]) -> list[Any]:
    return sorted(set().union(*groups))
