"""The prior: from a member's number to its standard normal values, and from those to drawn values and maps."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from belkit.study.distributions import Distribution, substitute
from belkit.study.fields import draw_field, properties, random_fields
from belkit.study.site import Site

# The member that is kept out of the ensemble, to play the truth.
REFERENCE = -1
# Standard normal values by name: (1,) for each uncertain setting and (cells,) for each field.
Gaussian = dict[str, np.ndarray]
# Drawn values and maps by name.
Member = dict[str, Any]


def member_name(number: int) -> str:
    return "The reference member" if number == REFERENCE else f"Member {number}"


@dataclass(frozen=True, eq=False)
class Prior:
    """Uncertain settings and, with a `site`, its fields. A member depends on the seed and its own number alone."""

    uncertain: dict[str, Distribution]
    seed: int
    site: Site | None = None

    def gaussian(self, number: int) -> Gaussian:
        """Member `number` as standard normal values, which is the form in which updates move it."""
        gaussian = self.normals(number)
        if self.site is None:
            return gaussian
        prior = substitute(self.site.settings.prior, self.drawn(gaussian), "prior")
        for name, field in random_fields(prior).items():
            gaussian[name] = draw_field(self.site, name, field, self._stream(number, name))
        if prior.porosity and prior.permeability:
            own_share = np.sqrt(1 - prior.rock_correlation**2)
            shared = prior.rock_correlation * gaussian["porosity"]
            gaussian["permeability"] = shared + own_share * gaussian["permeability"]
        return gaussian

    def drawn(self, gaussian: Gaussian) -> Member:
        """The value of each uncertain setting."""
        return {name: law.at(gaussian[name][0]) for name, law in self.uncertain.items()}

    def member(self, gaussian: Gaussian) -> Member:
        """The drawn values and, with a site, each field (cells,) in its own unit."""
        drawn = self.drawn(gaussian)
        if self.site is None:
            return drawn
        return drawn | properties(self.site, substitute(self.site.settings, drawn), gaussian)

    def table(self, numbers: range) -> pd.DataFrame:
        """The drawn values, with a row per member. A choice is a column of categories."""
        return self.tabulate([self.normals(number) for number in numbers]).set_axis(
            pd.Index(numbers, name="member")
        )

    def tabulate(self, gaussians: list[Gaussian]) -> pd.DataFrame:
        """`table` for members that are given as standard normal values."""
        table = pd.DataFrame(map(self.drawn, gaussians), range(len(gaussians)), list(self.uncertain))
        choices = {name: law.values for name, law in self.uncertain.items() if law.kind == "choice"}
        return table.astype({name: pd.CategoricalDtype(values) for name, values in choices.items()})

    def normals(self, number: int) -> Gaussian:
        """`gaussian` without the fields."""
        return {name: self._stream(number, name).standard_normal(1) for name in self.uncertain}

    def _stream(self, number: int, name: str) -> np.random.Generator:
        """A stream for each name, so that a new unknown leaves the others' values as they were."""
        return np.random.default_rng([self.seed, number - REFERENCE, zlib.crc32(name.encode())])
