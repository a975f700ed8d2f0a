"""The forecaster to recommend: it finds its regression, scale and spread by cross-validation."""

import copy
from dataclasses import dataclass

import numpy as np

from belkit.stats.folds import first_alike, originals
from belkit.stats.forecast import Forecaster
from belkit.stats.tuned.draws import distinct, pairing, repeated_values
from belkit.stats.tuned.group import Group
from belkit.stats.tuned.regressions import Training

_MOST_DATA_SCORES = 500
# Making samples distinct costs several times their drawing. The few that a check draws, and wide maps, go without.
_FEW_SAMPLES, _MOST_DISTINCT_VALUES = 200, 1000


@dataclass(kw_only=True, eq=False)
class TunedForecast(Forecaster):
    """Linear and kernel regressions, with the errors of similar members as the spread, mixed by their CRPS.

    The settings are `Forecaster`'s. Each of its `groups` is forecast as if it were alone, and their samples are
    then paired as the members' errors are. After `fit`, `choice_` says in a sentence what was chosen, and
    `informative_` is False if the data tell nothing, in which case the samples are the prior's. Both are of the
    first group that the data inform, and `choices_` has every group's sentence.

    >>> d = np.random.default_rng(0).normal(size=(200, 1))
    >>> model = TunedForecast(noise=0.05).fit(d, d**2)
    >>> model.choice_[:24], round(float(model.sample([-1.0]).mean()), 1)
    ('Mainly kernel regression', 1.0)
    """

    def _learn(self, x: np.ndarray, h: np.ndarray, rng: np.random.Generator) -> None:
        kept = int(np.clip((self._data.pca.variances > 1e-3).sum(), 1, _MOST_DATA_SCORES))
        training = Training.of(x[:, :kept], originals(x, h), rng)
        self._fits: list[tuple[Group, np.ndarray]] = []
        self._places, self.choices_ = np.empty(h.shape[1], dtype=int), {}
        for name, columns in self._groups.items():
            # Columns that repeat another add work and no knowledge.
            own, places = np.unique(columns[first_alike(h[:, columns])], return_inverse=True)
            bounds = self._limits.lower[own], self._limits.upper[own]
            group = Group(training, h.take(own, axis=1), *bounds, copy.deepcopy(rng))
            self._places[columns] = sum(each.h.shape[1] for each, _ in self._fits) + places
            self._fits.append((group, repeated_values(group.h)))
            self.choices_[name] = group.describe()
        main = max((fit[0] for fit in self._fits), key=lambda group: group.informative)
        self.informative_, self.choice_ = main.informative, main.describe()

    def _draw(self, x: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        seed = rng.integers(2**63)
        draws = [group.draw(x, n, np.random.default_rng(seed)) for group, _ in self._fits]
        # Each row follows one case in all groups. The groups take turns to say which.
        shared = np.array([cases for _, cases in draws])[np.arange(n) % len(draws), :, np.arange(n)].T
        for (group, masses), (values, cases) in zip(self._fits, draws, strict=True):
            for own, followed, wanted in zip(values, cases, shared, strict=True):
                if n > _FEW_SAMPLES and own.shape[1] <= _MOST_DISTINCT_VALUES:
                    own[:] = distinct(own, followed % len(group.h), masses, np.random.default_rng(seed))
                if len(draws) > 1:
                    own[:] = own[pairing(group.errors(wanted), group.scores(own))]
        return np.concatenate([values for values, _ in draws], axis=-1).take(self._places, axis=-1)
