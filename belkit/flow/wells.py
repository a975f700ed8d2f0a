"""Wells that inject or produce, and old ones that leak. Metres, years, Mt, mD."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from belkit.flow.checks import check_range


@dataclass(frozen=True)
class Well:
    """An injector at (x, y) that puts in `rate` Mt a year for `years` years, from year `start`.

    Lists make a schedule: `rate=[2, 0, 5], years=[10, 5, 20]` injects, pauses and injects again.
    A negative rate produces that many Mt of brine a year.

    radius: of the bore, in m.
    skin: the dimensionless resistance of damaged rock around it, or, if negative, the gain from stimulation.
    name: its label in results. Wells at one place share a bore.
    """

    x: float
    y: float
    rate: float | Sequence[float] | np.ndarray
    years: float | Sequence[float] | np.ndarray
    start: float = 0.0
    radius: float = 0.1
    skin: float = 0.0
    name: str | None = None

    def __post_init__(self) -> None:
        rates, years = np.atleast_1d(self.rate), np.atleast_1d(self.years)
        if rates.shape != years.shape or not rates.size:
            raise ValueError(f"A well's schedule has {rates.size} rates but {years.size} lengths in years.")
        if not np.isfinite(rates).all():
            raise ValueError(f"A well's rate must be a finite number, not {self.rate}.")
        for name, values in (("years", years), ("start", np.array([self.start]))):
            if not np.all(np.isfinite(values) & (values >= 0)):
                raise ValueError(f"A well's {name} must be zero or more, not {getattr(self, name)}.")
        if not 0 < self.radius < 2:
            raise ValueError(
                f"A well's radius must lie between 0 and 2, not {self.radius}. Give it in metres."
            )
        if not -8 <= self.skin <= 200:
            raise ValueError(f"A well's skin must lie between -8 and 200, not {self.skin}.")

    @cached_property
    def schedule(self) -> tuple[np.ndarray, np.ndarray]:
        """The years that bound the periods (periods + 1,), and their rates (periods,)."""
        edges = np.round(self.start + np.cumsum(np.append(0.0, self.years)), 12)
        return edges, np.atleast_1d(np.asarray(self.rate, float))

    @property
    def periods(self) -> list[tuple[float, float, float]]:
        """(first year, last year, rate) of each part of the schedule."""
        edges, rates = self.schedule
        return list(zip(edges[:-1].tolist(), edges[1:].tolist(), rates.tolist(), strict=True))

    @property
    def changes(self) -> list[float]:
        """The years in which the rate changes."""
        edges, rates = self.schedule
        return edges[np.diff(rates, prepend=0, append=0) != 0].tolist()

    def rate_at(self, times: Any) -> np.ndarray:
        """The rate in these years. In the year of a change it is the new one."""
        edges, rates = self.schedule
        return np.concatenate([[0], rates, [0]])[np.searchsorted(edges, times, side="right")]

    def injected(self, times: np.ndarray) -> np.ndarray:
        """Mt of CO2 put in by each of these years."""
        edges, rates = self.schedule
        return np.interp(times, edges, np.cumsum(np.append(0, np.maximum(rates, 0) * np.diff(edges))))


@dataclass(frozen=True)
class LegacyWell:
    """An old well at (x, y), up which CO2 and brine flow to a hydrostatic aquifer.

    radius (m) and permeability (mD) are those of its filling. length (m) is the way up from the caprock.
    """

    x: float
    y: float
    radius: float
    permeability: float
    length: float
    name: str | None = None

    def __post_init__(self) -> None:
        check_range(self, "radius", "length")
        check_range(self, "permeability", zero_allowed=True)
        if 0 < self.permeability < 1e-7:
            raise ValueError(
                f"A legacy well's permeability of {self.permeability:g} looks like m2. Give it in mD."
            )
