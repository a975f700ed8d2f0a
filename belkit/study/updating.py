"""DF-SMD in a study: one step, which conditions the prior's unknowns on the data in turn."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from belkit.stats.fields import SequentialUpdate
from belkit.study.forecasts.updates import State, Update

_MOST_POSTERIOR = 200


@dataclass(frozen=True, eq=False)
class ModelUpdate(Update):
    """DF-SMD. Each field's principal components hold the share `variance` of its variance."""

    variance: float

    method = "DF-SMD"

    @cached_property
    def model(self) -> SequentialUpdate:
        """The fitted regressions. `picked_` has the share of folds in which the data moved each parameter."""
        evidence, members, plume = self.evidence, self.study.unknowns.members, None
        if self.study.has("fields"):
            # Components of the whole aquifer would smear what a well sees over hundreds of faint ones.
            plume = self._plume(self.steps[0].open(as_maps=False)).values.mean(axis=0)
        update = SequentialUpdate(
            variance=self.variance, noise=evidence.errors, focus=plume, seed=evidence.seed
        )
        return update.fit(evidence.d.loc[members], *self._first_state)

    def most_narrowed(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The two parameters that the data narrow most, standardised: in the prior and in the posterior."""
        before, after = self.model.parameters_, self.model.posterior_parameters(self.evidence.d_obs)
        names = (after.std() / before.std()).nsmallest(2).index
        mean, deviation = before[names].mean(), before[names].std()
        return (before[names] - mean) / deviation, (after[names] - mean) / deviation

    @property
    def _shape(self) -> tuple[int, int, float]:
        return 1, _MOST_POSTERIOR, self.variance

    def _move(self, state: State, step: int) -> State:
        unknowns = self.model.sample(self.evidence.d_obs)
        codes = unknowns.pop("scenarios") if state[1] is not None else None
        return unknowns, codes
