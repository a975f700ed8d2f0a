"""A posterior from the out-of-fold errors of the members that most resemble the observation."""

from dataclasses import dataclass, replace

import numpy as np

from belkit.stats.reduction import Pca
from belkit.stats.transforms import Scale

BLUR = 0.2


@dataclass(frozen=True, eq=False)
class Mean:
    """A regression's view of the forecast: a `scale`, components on it, and scores predicted out of fold.

    `held_out` is (cases, K). A case is a noisy copy of a member: case c is of member c % N.
    """

    name: str
    scale: Scale
    pca: Pca
    held_out: np.ndarray

    def columns(self, which: np.ndarray) -> "Mean":
        """The same, for the forecast's columns `which` alone."""
        pca = replace(self.pca, mean=self.pca.mean[which], components=self.pca.components[:, which])
        return replace(self, scale=self.scale.columns(which), pca=pca)

    def errors(self, cases: np.ndarray) -> np.ndarray:
        """The errors (..., q) made in `cases` (...)."""
        return self.scale.scores[cases % len(self.scale.scores)] - self.pca.inverse(self.held_out[cases])

    def sample(self, predicted: np.ndarray, cases: np.ndarray, stretch: float = 1.0) -> np.ndarray:
        """Values (m, n, q): scores `predicted` (m, K), plus the errors made in `cases` (m, n)."""
        return self.scale.values(self.pca.inverse(predicted)[:, None] + stretch * self.errors(cases))


def nearest(keys: np.ndarray, cases: np.ndarray, excluded: np.ndarray | None = None) -> np.ndarray:
    """For each row of `keys` (m, j), the rows of `cases` (c, j) from the nearest to the farthest, (m, c)."""
    distances = (cases**2).sum(axis=1) - 2 * keys @ cases.T
    if excluded is not None:
        distances[excluded] = np.inf
    return distances.argsort(axis=1)


def places(u: np.ndarray, count: int, share: float) -> np.ndarray:
    """Places in a ranking of `count`, for uniform `u`: any if `share` is 1, else fading out at that share."""
    return (count * (u if share == 1 else share * (1 - np.sqrt(1 - u)))).astype(np.intp)
