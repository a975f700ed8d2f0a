"""What a study needs of a forward model, whether it is belkit's simulator or another."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr

from belkit.study.forward.grid import Grid
from belkit.study.prior.members import Member
from belkit.study.settings.sections import DecisionSettings

# What is kept of one member's run, by name.
Record = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Request:
    """What a quantity needs of a run: the variables `names` at `times`, of which `read` makes its values.

    `read` gets those variables by name, as (members, times, ...), and returns (members, times, ...) too.
    `cells` and `points` (x, y) are where to look, if not everywhere. With `since`, the one value is the highest
    from that year to the last of `times`. `parts` are requests that `read` makes of further runs.
    `key` stands for all that decides the values, but for the times.
    """

    key: str
    names: tuple[str, ...]
    times: tuple[float, ...]
    read: Callable[[Any], np.ndarray]
    cells: tuple[int, ...] = ()
    points: tuple[tuple[float, float], ...] = ()
    since: float | None = None
    parts: tuple["Request", ...] = ()


class ForwardModel(ABC):
    """A way to simulate one member, and to read the result.

    offers: the variables that a run has, of which quantities are made.
    series: the attributes of any further series, each of which is a quantity as it stands.
    escapes: the series of CO2 that has left the aquifer.
    grid: the cells of its maps, if it has any.
    end: the year in which a run ends, or infinity if each run has its own.
    own_process: whether two members must never run in one process at once.
    """

    offers: frozenset[str]
    series: dict[str, dict[str, Any]]
    escapes: tuple[str, ...]
    grid: Grid | None
    end: float
    own_process: bool
    # How many times finer than its maps it runs. None leaves that to the grid check.
    stated_refine: int | None = 1
    # The power of the cells' size with which its error falls.
    order: int = 1

    @abstractmethod
    def run(self, member: Member) -> Record:
        """Simulate one member."""

    @abstractmethod
    def label(self, records: list[Record]) -> xr.Dataset:
        """Members' records as a Dataset with units, whose maps are along `cell`."""

    @abstractmethod
    def read(self, request: Request, runs: xr.Dataset) -> np.ndarray:
        """A request's values in labelled runs."""

    @abstractmethod
    def usual_times(self, kind: str) -> np.ndarray:
        """The default years of a "series", of "logs" at wells, of "surveys", or of a forecast at "milestones"."""

    @abstractmethod
    def alternatives(self, decision: DecisionSettings) -> dict[str, Any]:
        """Each alternative's change to the controls, by its name. The first is the plan, which changes nothing."""

    @abstractmethod
    def changed(self, change: Any) -> Self:
        """The model with other controls."""

    @property
    @abstractmethod
    def description(self) -> dict[str, Any]:
        """Its fingerprint: all that decides a member's numbers, its own code included."""

    @property
    def kept(self) -> dict[str, Any] | None:
        """What is recorded of a run, unless that is everything."""
        return None

    @property
    def timeout(self) -> float | None:
        """The seconds after which a member counts as hanging."""
        return None

    @property
    def inputs_read(self) -> tuple[Path, ...]:
        """The files that it reads, apart from those that the settings name."""
        return ()

    def keeping(self, requests: Sequence[Request], usual: bool, stored: Sequence[tuple[Any, bool]]) -> Self:
        """The model that records enough for the requests and, if `usual`, all that `Study.ensemble` shows.

        `stored` is what earlier runs have `kept`, most members first, each with whether it has them all.
        """
        return self

    def tried(self, run_reference: Callable[["ForwardModel"], xr.Dataset]) -> Self:
        """The model, once it knows what its runs look like."""
        return self

    def refined(self, factor: int) -> Self:
        """The model on cells this many times finer."""
        return self

    def as_asked(self, runs: xr.Dataset, requests: Sequence[Request]) -> xr.Dataset:
        """Stored runs, without what is kept only for other requests or for belkit's own use."""
        return runs

    def decision_year(self, decision: DecisionSettings) -> float | None:
        """When the choice is made."""
        return decision.year


def named_once(named: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(named)) < len(named):
        raise ValueError("Two of the decision's alternatives are alike, or have one name.")
    return dict(named)


@cache
def checksum_of(*patterns: str) -> str:
    """Of the package's own source files that match. Each pattern must match some."""
    package, digest = Path(__file__).parents[2], hashlib.sha256()
    for pattern in patterns:
        if not (files := sorted(package.glob(pattern))):
            raise FileNotFoundError(f"belkit's install lacks {pattern}. Install it again.")
        for path in files:
            digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()
