"""Posterior samples from the out-of-fold errors of the members that most resemble an observation.

A case is a noisy copy of a member, predicted by a regression that left the member out. Case c is of
member c % N. A sample is the observation's prediction plus a case's whole curve of errors.
"""

from dataclasses import dataclass, replace

import numpy as np

from belkit.stats.folds import stratified
from belkit.stats.steps import Pca
from belkit.stats.steps.scales import Scale


@dataclass(frozen=True, eq=False)
class Scaled:
    """The forecast on one `scale`, and its components there, which are the regression's targets `part`.

    Kernels are tried on the first `lead` of them.
    """

    name: str
    scale: Scale
    pca: Pca
    part: slice
    lead: int

    def columns(self, which: np.ndarray) -> "Scaled":
        """The forecast's columns `which` alone."""
        pca = replace(self.pca, mean=self.pca.mean[which], components=self.pca.components[:, which])
        return replace(self, scale=self.scale.columns(which), pca=pca)

    def errors(self, held_out: np.ndarray, cases: np.ndarray) -> np.ndarray:
        """The errors (..., q) in `cases` (...), given all the cases' predictions `held_out`."""
        if cases.size > len(held_out):
            # With each column's values side by side in memory, all that follows is quicker.
            return np.moveaxis(self.errors(held_out, np.arange(len(held_out))).T.take(cases, axis=1), 0, -1)
        return self.scale.scores[cases % len(self.scale.scores)] - self.pca.inverse(
            held_out[cases, self.part]
        )

    def error_sizes(self, held_out: np.ndarray) -> np.ndarray:
        """The length of each case's error within the components, (c,)."""
        predicted = held_out[:, self.part]
        return np.linalg.norm(
            np.resize(self.pca.transform(self.scale.scores), predicted.shape) - predicted, axis=1
        )


@dataclass(frozen=True)
class Neighbourhood:
    """Take errors on the `scale` with this index, from the `share` of cases nearest in `likeness`."""

    scale: int
    likeness: str
    share: float


def neighbourhoods(scales: int, members: int) -> list[Neighbourhood]:
    """The neighbourhoods worth trying: no neighbourhood holds fewer than ten members."""
    shares = [share for share in (0.7, 0.3, 0.1, 0.03, 0.01) if share * members >= 10]
    local = [(likeness, share) for likeness in ("forecast", "data") for share in shares]
    return [Neighbourhood(scale, *where) for scale in range(scales) for where in [("forecast", 1.0), *local]]


@dataclass(frozen=True, eq=False)
class Analogues:
    """m observations: their `predicted` (m, K) and, by likeness, the cases from near to far (m, c).

    `growth` holds, for each scale, the expected size of the observations' errors (m,) and the cases' (c,).
    """

    scaled: list[Scaled]
    held_out: np.ndarray
    predicted: np.ndarray
    ranked: dict[str, np.ndarray]
    growth: list[tuple[np.ndarray, np.ndarray]]

    def pick(self, near: Neighbourhood, u: np.ndarray) -> np.ndarray:
        """Cases (m, n) for uniform numbers `u` (m, n) or (1, n). A case's chance fades with its rank."""
        ranked = self.ranked[near.likeness]
        starts = ranked.shape[1] * np.arange(len(ranked))[:, None]
        place = u if near.share == 1 else near.share * (1 - np.sqrt(1 - u))
        return ranked.take((place * ranked.shape[1]).astype(np.intp) + starts)

    def mix(
        self, weights: dict[Neighbourhood, float], n: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The scales (n,) and cases (m, n) of samples in random order, with each neighbourhood's share of them."""
        chosen = np.searchsorted(np.cumsum(list(weights.values()))[:-1], stratified(n, rng))
        cases = np.empty((len(self.predicted), n), dtype=np.intp)
        for k, near in enumerate(weights):
            cases[:, chosen == k] = self.pick(near, stratified(int((chosen == k).sum()), rng)[None])
        return np.array([near.scale for near in weights])[chosen], cases

    def follow(self, scale: int, cases: np.ndarray, stretch: float | np.ndarray = 1.0) -> np.ndarray:
        """Samples (m, n, q): the prediction on one `scale`, plus the errors of `cases` (m, n)."""
        scaled, (here, there) = self.scaled[scale], self.growth[scale]
        scores = scaled.errors(self.held_out, cases)
        scores *= (here[:, None] / there[cases])[..., None]
        scores *= stretch
        scores += scaled.pca.inverse(self.predicted[:, scaled.part])[:, None]
        return scaled.scale.inverse(scores)

    def samples(self, scales: np.ndarray, cases: np.ndarray, stretch: float | np.ndarray = 1.0) -> np.ndarray:
        """`follow`, for what `mix` gives."""
        parts = {scale: self.follow(scale, cases[:, scales == scale], stretch) for scale in np.unique(scales)}
        samples = np.empty_like(parts[scales[0]], shape=(*cases.shape, len(self.scaled[0].pca.mean)))
        for scale, part in parts.items():
            samples[:, scales == scale] = part
        return samples


def rank(keys: np.ndarray, cases: np.ndarray, barred: np.ndarray | None = None) -> np.ndarray:
    """For each row of `keys` (m, j), the rows of `cases` (c, j) from near to far, without those `barred`."""
    distances = (cases**2).sum(axis=1) - 2 * keys @ cases.T
    if barred is None:
        return distances.argsort(axis=1)
    distances[barred] = np.inf
    return distances.argsort(axis=1)[:, : -barred.sum(axis=1).max()].copy()
