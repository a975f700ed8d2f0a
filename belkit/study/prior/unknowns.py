"""The prior's unknowns as tables, for ranking and for updating them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from belkit.stats.fields import ReducedFields
from belkit.stats.steps import Pca
from belkit.study.prior.fields import FIELDS
from belkit.study.prior.members import Prior

_MOST_VALUES, _FEWEST_MEMBERS, _MOST_MEMBERS = 30_000_000, 200, 1000


@dataclass(frozen=True, eq=False)
class Unknowns:
    """What differs between the members: the uncertain `settings`, with a row per member, and any random fields."""

    settings: pd.DataFrame
    prior: Prior | None = None

    def table(self, variance: float | None = None) -> pd.DataFrame:
        """Each uncertain setting, and a few numbers for each field, with a row per member.

        variance: the share of a field's variance that its principal components hold. Without it, a field is its
            mean and its departure from that mean at the first injector.
        """
        if not self._reduced.fields:
            return self.settings
        fields = self._plain() if variance is None else self._reduced.parameters(variance)
        return self.settings.loc[self.members].join(fields.set_axis(self.members))

    @property
    def pcas(self) -> dict[str, Pca]:
        """Each random field's principal components."""
        return self._reduced.pcas

    @cached_property
    def members(self) -> pd.Index:
        # Whole fields fit in memory for the first 200 to 1,000 members.
        values = sum(map(len, self.prior.gaussian(0).values())) if self.prior else 0
        return self.settings.index[: np.clip(_MOST_VALUES // max(values, 1), _FEWEST_MEMBERS, _MOST_MEMBERS)]

    @cached_property
    def gaussian(self) -> dict[str, np.ndarray]:
        # Each unknown's standard normal values (members, 1 or cells).
        draws = [self.prior.gaussian(member) for member in self.members] if self.prior else [{}]
        return {name: np.array([draw[name] for draw in draws]) for name in draws[0]}

    @cached_property
    def _reduced(self) -> ReducedFields:
        fields = self.gaussian if self.prior and self.prior.site else {}
        return ReducedFields.fit({name: values for name, values in fields.items() if name in FIELDS})

    def _plain(self) -> pd.DataFrame:
        assert self.prior and self.prior.site
        injector = self.prior.site.injectors[0]
        well, columns = self.prior.site.base.cell(injector.x, injector.y), {}
        for name, values in self._reduced.fields.items():
            columns[f"{name} mean"] = values.mean(axis=1)
            columns[f"{name} at the well"] = values[:, well] - values.mean(axis=1)
        return pd.DataFrame(columns)
