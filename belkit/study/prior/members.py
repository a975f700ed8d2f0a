"""The prior: from a member's number to its standard normal values, and from those to drawn values and maps."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from belkit.study.prior.fields import draw_fields, properties
from belkit.study.prior.site import Site
from belkit.study.settings.distributions import Distribution, substitute

# The member that is kept out of the ensemble, to play the truth.
REFERENCE = -1
# Those that take its place in turn, if failed members may be dropped.
REFERENCES = REFERENCE, *range(1_000_000, 1_000_004)
# Standard normal values by name: (1,) for each uncertain setting and (cells,) for each field.
Gaussian = dict[str, np.ndarray]
# Drawn values and maps by name.
Member = dict[str, Any]


def member_name(number: int) -> str:
    return "The reference member" if number in REFERENCES else f"Member {number}"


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
        return gaussian | draw_fields(self.site, prior, partial(self._stream, number))

    def drawn(self, gaussian: Gaussian) -> Member:
        """The value of each uncertain setting."""
        return {name: law.at(gaussian[name][0]) for name, law in self.uncertain.items()}

    def member(self, gaussian: Gaussian) -> Member:
        """The drawn values and, with a site, each field (cells,) in its own unit."""
        drawn = self.drawn(gaussian)
        if self.site is None:
            return drawn
        return drawn | properties(self.site, substitute(self.site.settings, drawn), gaussian)

    def table(self, numbers: Sequence[int]) -> pd.DataFrame:
        """The drawn values, with a row per member. A choice is a column of categories."""
        return self.tabulate([self.normals(number) for number in numbers]).set_axis(
            pd.Index(numbers, name="member")
        )

    def tabulate(self, gaussians: list[Gaussian]) -> pd.DataFrame:
        """`table` for members that are given as standard normal values."""
        numbers = [self.as_numbers(self.drawn(each)) for each in gaussians]
        return self.from_numbers(pd.DataFrame(numbers, range(len(gaussians)), list(self.uncertain)))

    def as_numbers(self, member: Member) -> list[float]:
        """A member's uncertain settings as they are stored: a choice is its option's position."""
        return [
            self.choices[name].index(member[name]) if name in self.choices else member[name]
            for name in self.uncertain
        ]

    def from_numbers(self, numbers: pd.DataFrame) -> pd.DataFrame:
        """Rows of `as_numbers`, with each choice as a column of categories."""
        categories = {
            name: pd.Categorical.from_codes(numbers[name].astype(int), dtype=pd.CategoricalDtype(options))
            for name, options in self.choices.items()
        }
        return numbers.assign(**categories)

    @property
    def choices(self) -> dict[str, tuple[Any, ...]]:
        """The options of each setting that is a choice."""
        return {name: law.values for name, law in self.uncertain.items() if law.kind == "choice"}

    def normals(self, number: int) -> Gaussian:
        """`gaussian` without the fields."""
        return {name: self._stream(number, name).standard_normal(1) for name in self.uncertain}

    def _stream(self, number: int, name: str) -> np.random.Generator:
        """A stream for each name, so that a new unknown leaves the others' values as they were."""
        return np.random.default_rng([self.seed, number - REFERENCE, zlib.crc32(name.encode())])
