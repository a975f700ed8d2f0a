"""Fields as parameters, and DF-SMD's update of them (direct forecasting on a sequential model decomposition)."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from belkit.stats.folds import folds, originals
from belkit.stats.inputs import members, one_observation, paired
from belkit.stats.noise import Noise
from belkit.stats.scenarios import update_within
from belkit.stats.sensitivity import dgsa
from belkit.stats.steps import Cca, Pca

_FOLDS = 5
_FEWEST_TO_SCREEN = 50


@dataclass(frozen=True, eq=False)
class ReducedFields:
    """Each field as its spatial mean and the principal components of what is left."""

    fields: dict[str, np.ndarray]
    pcas: dict[str, Pca]
    scores: dict[str, np.ndarray]

    @classmethod
    def fit(cls, fields: dict[str, np.ndarray], focus: np.ndarray | None = None) -> "ReducedFields":
        """`fields` are (N, cells) each. `focus` (cells,) weighs the cells whose variance the components explain."""
        pcas, scores = {}, {}
        for name, values in fields.items():
            pattern = values - values.mean(axis=1, keepdims=True)
            if focus is not None and values.shape[1] == len(focus):
                pattern = pattern[:, focus > 0] * focus[focus > 0] / np.linalg.norm(focus)
            pcas[name] = Pca.fit(pattern)
            scores[name] = pcas[name].transform(pattern)
        return cls(fields, pcas, scores)

    def parameters(self, variance: float) -> pd.DataFrame:
        """A column for each field's mean, and for each component kept: "porosity mean", "porosity PC 1", ..."""
        names, columns = [], []
        for name in self.pcas:
            count = self._count(name, variance)
            names += [f"{name} mean" if count else name, *(f"{name} PC {k + 1}" for k in range(count))]
            columns += [self.fields[name].mean(axis=1), self.scores[name][:, :count]]
        return pd.DataFrame(np.column_stack(columns), columns=names)

    def patterns(self, name: str, variance: float) -> np.ndarray:
        """What one unit of each of a field's parameters adds to it, (parameters, cells)."""
        scores = self.scores[name][:, : self._count(name, variance)]
        loadings = scores.T @ self.fields[name] / np.maximum((scores**2).sum(axis=0), 1e-300)[:, None]
        return np.vstack([np.ones(loadings.shape[1]), loadings - loadings.mean(axis=1, keepdims=True)])

    def _count(self, name: str, variance: float) -> int:
        """A single number, or a field that is level, has no components."""
        return self.pcas[name].count(variance) if abs(self.scores[name]).max() > 1e-9 else 0


@dataclass(kw_only=True, eq=False)
class SequentialUpdate:
    """Condition Gaussian fields on data, one after another, without inverting the simulator.

    DGSA picks the means and components that the data are sensitive to. CCA regresses each field's picks on
    the data and on the picks of the fields before it. Member i then moves by that regression times
    (observed - its own noisy data), so it keeps its own error, its other components and its remainder.
    Picks and regression come from folds that never saw member i: in sample, they would fit chance.
    `focus` is as in `ReducedFields.fit`.

    After `fit`: `parameters_` (N, P); `picked_` (P,), the share of folds that picked each; and the canonical
    variates of the data and of the parameters that most folds picked, `data_canonical_` and
    `forecast_canonical_`, with `correlations_`.
    """

    noise: Any
    variance: float = 0.9
    focus: np.ndarray | None = None
    seed: int = 0

    def fit(self, d: Any, fields: dict[str, Any], scenarios: Any = None) -> Self:
        """Learn from noise-free data (N, p) and fields (N, cells), in the order in which to condition them.

        `scenarios` (N, choices) are the codes of the members' options: see `scenarios.update_within`.
        """
        self._d, self._scenarios = members(d, "d"), None if scenarios is None else np.asarray(scenarios)
        self._fields = {
            name: paired(self._d, values, ("d", name))[1].values for name, values in fields.items()
        }
        self._noise, rng = Noise.of(self.noise, self._d), np.random.default_rng([self.seed, 0x53D])
        whitened = self._noise.whiten(self._d.values)
        pca = Pca.fit(whitened)
        self._data = pca.leading(int(np.clip((pca.variances > 0.5).sum(), 1, len(whitened) // 16)))
        self._clean = self._data.transform(whitened)
        self._x = self._clean + rng.standard_normal(self._clean.shape)

        reduced = ReducedFields.fit(self._fields, self.focus)
        self.parameters_ = reduced.parameters(self.variance)
        self._patterns = {name: reduced.patterns(name, self.variance) for name in fields}
        self._field_of = np.repeat(np.arange(len(fields)), [len(each) for each in self._patterns.values()])
        self._fold = folds(originals(self._d.values, self.parameters_.to_numpy()), _FOLDS, rng)
        trains, parameters = self._fold != np.arange(_FOLDS)[:, None], self.parameters_.to_numpy()
        self._slopes = np.array([self._regress(self._x[train], parameters[train]) for train in trains])
        self.picked_ = pd.Series(self._slopes.any(axis=1).mean(axis=0), self.parameters_.columns)

        kept = self.parameters_.to_numpy()[:, self.picked_ >= min(0.5, self.picked_.max())]
        kept = (kept - kept.mean(axis=0))[:, : len(kept) // 2]
        self._cca = cca = Cca.fit(self._x, kept)
        self.data_canonical_, self.forecast_canonical_ = self._x @ cca.data, kept @ cca.forecast
        self.correlations_ = cca.correlations
        return self

    def project(self, d_obs: Any) -> tuple[np.ndarray, np.ndarray]:
        """The observation's data scores and canonical variates."""
        observed = one_observation(d_obs, self._d, self._noise)
        if np.isnan(observed).any():
            raise ValueError("d_obs has gaps. Leave those values out of d and d_obs, and fit again.")
        scores = self._data.transform(self._noise.whiten(observed))
        return scores, scores @ self._cca.data

    def posterior_parameters(self, d_obs: Any) -> pd.DataFrame:
        """`parameters_`, conditioned."""
        return pd.DataFrame(self._conditioned(d_obs)[0], columns=self.parameters_.columns)

    def sample(self, d_obs: Any) -> dict[str, np.ndarray]:
        """N posterior realisations of every field, (N, cells), and their codes as "scenarios" if there are any."""
        parameters, codes, parents = self._conditioned(d_obs)
        moves = parameters - self.parameters_.to_numpy()[parents]
        fields = {
            name: self._fields[name][parents] + moves[:, self._field_of == k] @ pattern
            for k, (name, pattern) in enumerate(self._patterns.items())
        }
        return fields if codes is None else fields | {"scenarios": codes}

    def _conditioned(self, d_obs: Any) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """The posterior's parameters, its scenarios, and the member that each row descends from."""
        observed, parameters = self.project(d_obs)[0], self.parameters_.to_numpy()
        if self._scenarios is not None:
            rng = np.random.default_rng([self.seed, 0x53E])
            move = partial(self._moved, rng=rng)
            return update_within(
                parameters, observed - self._clean, self._scenarios, move, rng, _FEWEST_TO_SCREEN
            )
        moves = np.empty(parameters.shape)
        for fold, slopes in enumerate(self._slopes):
            moves[self._fold == fold] = (observed - self._x[self._fold == fold]) @ slopes
        return parameters + moves, None, np.arange(len(moves))

    def _moved(
        self, parameters: np.ndarray, misfit: np.ndarray, rows: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The `rows` of one scenario's `parameters`, moved by regressions on that scenario alone."""
        x, fold = rng.standard_normal(misfit.shape) - misfit, rng.permutation(len(misfit)) % _FOLDS
        moved, innovation = parameters[rows], misfit[rows] + rng.standard_normal(misfit[rows].shape)
        for number in np.unique(fold[rows]):
            train, own = fold != number, fold[rows] == number
            moved[own] += innovation[own] @ self._regress(x[train], parameters[train])
        return moved

    def _regress(self, x: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Slopes (data scores, P), through the chain of fields; zero for parameters that were not picked."""
        picked = _screen(parameters, x, self.seed)
        slopes = np.zeros((x.shape[1], len(picked)))
        for field in np.unique(self._field_of[picked]):
            before, own = picked & (self._field_of < field), picked & (self._field_of == field)
            cca = Cca.fit(np.hstack([x, parameters[:, before]]), parameters[:, own])
            regression = (cca.data * cca.correlations) @ cca.loadings
            slopes[:, own] = np.hstack([np.eye(x.shape[1]), slopes[:, before]]) @ regression
        return slopes


def _screen(parameters: np.ndarray, x: np.ndarray, seed: int) -> np.ndarray:
    """Which parameters any data score is sensitive to, by DGSA on its low, middle and high thirds."""
    thirds = x.argsort(axis=0).argsort(axis=0) * 3 // len(x)
    tables = (
        dgsa(parameters, None, seed, clusters=each, resamples=400, fdr=0.05 / x.shape[1]) for each in thirds.T
    )
    return np.any([table["sensitive"] for table in tables], axis=0)
