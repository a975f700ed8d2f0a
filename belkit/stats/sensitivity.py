"""Distance-based generalised sensitivity analysis (DGSA), with the false discovery rate controlled."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from belkit.messages import few
from belkit.stats.dgsa.areas import Chance, Ranked, ratio, shuffles, top
from belkit.stats.dgsa.medoids import k_medoids
from belkit.stats.inputs import Members, members, paired, require_count

RESAMPLES = 2000
_MAX_PAIRS = 1_000_000
_CACHED = 10_000_000


def cluster(responses: Any, clusters: int = 3, seed: int = 0) -> np.ndarray:
    """Each member's class, (N,), in the order of `responses`.

    `responses` are scalars, curves or maps, compared by Euclidean distance once their units are removed.
    Classes are numbered by rising mean response.
    A square, symmetric matrix with a zero diagonal is taken as the distances.
    There are fewer classes than `clusters` when there are fewer distinct responses.

    >>> cluster([5.0, 0.0] * 10, clusters=2)[:4]
    array([1, 0, 1, 0])
    """
    table = members(responses, "responses")
    require_count("clusters", clusters, 2, min(len(table.values) // 2, 100))
    return k_medoids(table.values, clusters, seed, _quantities(table.labels))


def dgsa(
    parameters: Any,
    responses: Any = None,
    seed: int = 0,
    *,
    clusters: Any = 3,
    resamples: int = RESAMPLES,
    fdr: float = 0.05,
) -> pd.DataFrame:
    """The main effect of each of `parameters` (N, P) on `responses`: a row per parameter, in input order.

    Text and unordered categorical columns are categories. `responses` are as in `cluster`. `clusters` is
    their number, or each member's class, in which case `responses` may be left out.

    | column | meaning |
    |---|---|
    | sensitivity | the area between CDFs over its 95th percentile by chance, averaged over classes |
    | p_value | the chance of so high a sensitivity if the parameter had no effect |
    | sensitive | found at the false discovery rate `fdr` |
    | paper_rule | sensitivity is above 1 |
    | lower, upper | a 95% confidence interval, on the safe side |
    | largest | the standardised area of the class in which it is largest |
    | constant | the parameter never varies; its sensitivity is 0 |
    """
    _check(resamples, fdr)
    table, categorical = _parameters(parameters)
    labels = _classes(table, responses, clusters, seed)
    ranked = Ranked.of(table.values, categorical)
    by_class, chance = _main_effects(ranked, labels, shuffles(len(labels), resamples, seed))
    constant = np.ptp(table.values, axis=0) == 0
    columns = _verdict(_evidence(by_class.sum(axis=0), chance.total, len(by_class)), ~constant, fdr)
    largest = by_class.max(axis=0).astype(float)
    return pd.DataFrame({**columns, "largest": largest, "constant": constant}, index=_names(table))


def sensitivity_over_time(
    parameters: Any, responses: Any, seed: int = 0, *, clusters: int = 3, resamples: int = RESAMPLES
) -> pd.DataFrame:
    """`dgsa`'s sensitivity for each column of `responses` (N, times) alone: times by parameters.

    It is 0 at a time when all members agree.
    """
    _check(resamples)
    table, categorical = _parameters(parameters)
    curves = paired(table, responses, ("parameters", "responses"))[1]
    ranked = Ranked.of(table.values, categorical)
    shuffled = shuffles(len(table.values), resamples, seed)
    rows = [
        _main_effects(ranked, cluster(at_time, clusters, seed), shuffled)[0].mean(axis=0)
        for at_time in curves.values.T
    ]
    return pd.DataFrame(rows, index=curves.labels, columns=_names(table), dtype=float)


def interactions(
    parameters: Any,
    responses: Any = None,
    seed: int = 0,
    *,
    clusters: Any = 3,
    bins: int = 3,
    resamples: int = RESAMPLES,
    fdr: float = 0.05,
) -> pd.DataFrame:
    """Two-way effects: within each class, does a parameter's CDF depend on the bin of a `given` one?

    A row per ordered pair, indexed by (parameter, given), with `dgsa`'s first six columns. Bins hold equal
    shares of the whole ensemble; a parameter with categories, or with at most `bins` values, has a bin
    for each. `result["sensitivity"].unstack()` is the matrix.
    """
    _check(resamples, fdr)
    table, categorical = _parameters(parameters)
    names, count = _names(table), len(categorical)
    if count < 2 or count**2 > _MAX_PAIRS or bins < 2:
        raise ValueError(
            f"Interactions need 2 to {_MAX_PAIRS**0.5:.0f} parameters and at least 2 bins, not {count} and "
            f"{bins}. Of many parameters, pass those with the largest main effects."
        )
    labels = _classes(table, responses, clusters, seed)
    classes = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    within = [_Class(table.values, rows, categorical, resamples, seed + i) for i, rows in enumerate(classes)]
    evidence = np.empty((3, count, count))
    for given, column in enumerate(table.values.T):
        # Responses that never vary make one class, and nothing acts on them.
        binned = _bins(column, bins, categorical[given]) if len(classes) > 1 else labels
        by_bin, chances = zip(*(group.effects(binned) for group in within), strict=True)
        areas = np.concatenate(by_bin)
        terms = max(1, areas.any(axis=1).sum())
        evidence[:, :, given] = _evidence(areas.sum(axis=0), np.sum(chances, axis=0), terms)
    pairs, varies = ~np.eye(count, dtype=bool), np.ptp(table.values, axis=0) > 0
    index = pd.MultiIndex.from_product([names.to_flat_index()] * 2, names=["parameter", "given"])
    return pd.DataFrame(
        _verdict(evidence[:, pairs], np.outer(varies, varies)[pairs], fdr), index[pairs.ravel()]
    )


class _Class:
    """One class of responses, whose members are split again by bins. Bins of like sizes share resamples."""

    def __init__(
        self, values: np.ndarray, rows: np.ndarray, categorical: np.ndarray, resamples: int, seed: int
    ) -> None:
        self.rows = rows
        self.ranked = Ranked.of(values[rows], categorical)
        self.shuffled = shuffles(len(rows), resamples, seed)
        self.chance = lru_cache(max(1, _CACHED // (len(categorical) * resamples)))(self._chance)

    def effects(self, binned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The standardised areas (bins, P), and their sum by chance (P, resamples)."""
        _, labels, sizes = np.unique(binned[self.rows], return_inverse=True, return_counts=True)
        chance = self.chance(tuple(np.sort(sizes)))
        return chance.standardised(self.ranked, sizes.argsort().argsort()[labels]), chance.total

    def _chance(self, sizes: tuple[int, ...]) -> Chance:
        return self.ranked.resampled(np.array(sizes), self.shuffled)


def _bins(x: np.ndarray, bins: int, categorical: bool) -> np.ndarray:
    if categorical or len(np.unique(x)) <= bins:
        return x
    edges = np.quantile(x, np.arange(1, bins) / bins)
    # A value that many members share, and that is an edge, gets a bin to itself.
    return np.searchsorted(edges, x, "left") + np.searchsorted(edges, x, "right")


def _main_effects(ranked: Ranked, labels: np.ndarray, shuffled: np.ndarray) -> tuple[np.ndarray, Chance]:
    chance = ranked.resampled(np.bincount(labels), shuffled)
    return chance.standardised(ranked, labels), chance


def _evidence(observed: np.ndarray, by_chance: np.ndarray, terms: int) -> np.ndarray:
    """Sensitivity, p-value and margin, (3, P), from sums (P,) and (P, resamples) of `terms` areas each.

    Among hundreds of parameters a discovery needs a p-value below 1 / resamples. Beyond the last resample
    the tail is continued as an exponential, which falls more slowly than the true one.
    """
    slots, tail = by_chance.shape[1] + 1, top(by_chance).astype(float)
    start = tail[:, 0]
    as_high = (by_chance >= (observed * (1 - 1e-4))[:, None]).sum(axis=1)
    beyond = 0.05 * np.exp(-ratio(np.maximum(observed - start, 0), tail.mean(axis=1) - start))
    p_value = np.where(as_high > 0, (as_high + 1) / slots, np.minimum(beyond, 1 / slots))
    # By the triangle inequality, an area is wrong by at most the area of its CDF's sampling error.
    return np.array([observed / terms, p_value, start / terms])


def _verdict(evidence: np.ndarray, tested: np.ndarray, fdr: float) -> dict[str, np.ndarray]:
    sensitivity, p_value, margin = evidence
    ordered = np.sort(p_value[tested])
    # Benjamini and Hochberg's step-up rule.
    passing = ordered[ordered * len(ordered) <= fdr * np.arange(1, len(ordered) + 1)]
    return {
        "sensitivity": sensitivity,
        "p_value": p_value,
        "sensitive": p_value <= passing.max(initial=-1.0),
        "paper_rule": sensitivity > 1,
        "lower": np.maximum(sensitivity - margin, 0),
        "upper": sensitivity + margin,
    }


def _check(resamples: int, fdr: float = 0.05) -> None:
    if not 100 <= resamples <= 100_000:
        raise ValueError(f"resamples is {resamples}. Ask for 100 to 100,000.")
    if not 0 < fdr < 1:
        raise ValueError(f"fdr is {fdr}, but must be a share between 0 and 1, such as 0.05.")


def _parameters(parameters: Any) -> tuple[Members, np.ndarray]:
    """The parameters as numbers, and a mask of those that are categories."""
    if isinstance(parameters, dict | pd.Series) or getattr(parameters, "dtype", np.dtype(float)).kind in "OU":
        parameters = pd.DataFrame(parameters).infer_objects()
    categories, given = [], parameters
    if isinstance(parameters, pd.DataFrame):
        words = [i for i, dtype in enumerate(parameters.dtypes) if dtype.kind not in "biuf"]
        parameters = parameters.copy() if words else parameters
        for i in words:
            column = parameters.iloc[:, i].astype("category").cat
            parameters.isetitem(i, column.codes.where(column.codes >= 0))
            if not column.ordered:
                categories.append(i)
    table = members(parameters, "parameters")
    if table.outside.any():
        empty = few(_names(table)[table.outside])
        raise ValueError(f"parameters {empty} are NaN in every member. Fill them in or leave them out.")
    categorical = np.isin(np.arange(table.values.shape[1]), categories)
    for i in categories:
        if table.values[:, i].max() >= len(table.values) / 2 and given.dtypes.iloc[i] != "category":
            raise ValueError(
                f"Parameter {_names(table)[i]} is text with a different value in most members. "
                "Convert it to numbers or, if it names the members, make it the index."
            )
    return table, categorical


def _quantities(labels: pd.Index | None) -> np.ndarray | None:
    """A code for each response's quantity, if the labels tell. A curve or a map is of one quantity."""
    if labels is not None and "quantity" in labels.names:
        return pd.factorize(labels.get_level_values("quantity"))[0]
    if labels is not None and set(labels.names) <= {"time", "year", "x", "y"}:
        return np.zeros(len(labels), int)
    return None


def _names(table: Members) -> pd.Index:
    return pd.RangeIndex(table.values.shape[1]) if table.labels is None else table.labels


def _classes(table: Members, responses: Any, clusters: Any, seed: int) -> np.ndarray:
    """Each member's class, 0, 1, ..., in the order of the parameters."""
    if responses is None and np.ndim(clusters) == 0:
        raise ValueError("Give the responses, or each member's class as `clusters`.")
    ensemble = None if responses is None else members(responses, "responses")
    if np.ndim(clusters) == 0:
        clusters = cluster(ensemble, clusters, seed)
    codes = pd.factorize(np.asarray(clusters), sort=True)[0]
    labels: Any = np.where(codes < 0, np.nan, codes)
    if isinstance(clusters, pd.Series):
        labels = pd.Series(labels, clusters.index)
    elif ensemble is not None and ensemble.named and len(labels) == len(ensemble.names):
        labels = pd.Series(labels, ensemble.names)
    names = ("parameters", "clusters" if responses is None else "responses")
    return paired(table, labels, names)[1].values[:, 0].astype(int)
