"""Read the labels of pandas and xarray objects, and match two sets of them."""

from typing import Any

import numpy as np
import pandas as pd

from belkit.messages import few


class Samples(np.ndarray):
    """An array of samples that remembers the `labels` of its last axis. What is computed from it is plain.

    `samples["name"]` picks by label, and `to_pandas()` gives a DataFrame.
    """

    labels: pd.Index | None = None

    @classmethod
    def of(cls, values: np.ndarray, labels: pd.Index | None) -> np.ndarray:
        """`values`, with `labels` if there are any."""
        if labels is None:
            return values
        samples = values.view(cls)
        samples.labels = labels
        return samples

    def to_pandas(self) -> pd.DataFrame:
        """A row for each sample, or for each observation and sample, and h's columns."""
        names = ["observation", "sample"][3 - self.ndim :]
        rows = pd.MultiIndex.from_product([range(size) for size in self.shape[:-1]], names=names)
        rows = rows if self.ndim > 2 else rows.get_level_values(0)
        return pd.DataFrame(np.asarray(self).reshape(len(rows), -1), rows, self.labels)

    def __getitem__(self, key: Any) -> Any:
        if self.labels is not None and isinstance(key[0] if isinstance(key, tuple) and key else key, str):
            key = ..., self.labels.get_loc(key)
        return np.asarray(self)[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return Samples.of, (np.asarray(self), self.labels)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array


def indexes(x: Any) -> list[pd.Index] | None:
    """One index per dimension of `x`, or None for a plain array."""
    if isinstance(x, pd.DataFrame | pd.Series):
        return list(x.axes)
    if hasattr(x, "dims"):
        return [x.get_index(dim) for dim in x.dims]
    return None


def axes(x: Any, start: int) -> pd.Index | None:
    """The labels of `x`'s dimensions from `start` on, flattened as its values are."""
    trailing = (indexes(x) or [])[start:]
    if len(trailing) > 1:
        return pd.MultiIndex.from_product([index.to_flat_index() for index in trailing])
    return trailing[0] if trailing else None


def match(wanted: pd.Index, given: pd.Index, first: str, second: str, what: str = "labels") -> np.ndarray:
    """Where each of `wanted` is in `given`. The two must hold the same labels, in any order."""
    if given.nlevels > 1 and given.names != wanted.names and set(given.names) == set(wanted.names):
        given = given.reorder_levels(wanted.names)
    if wanted.equals(given) or (len(wanted) == len(given) and _only_one_is_labelled(wanted, given)):
        return np.arange(len(wanted))
    wanted, given = _comparable(wanted), _comparable(given)
    for index, name in ((wanted, first), (given, second)):
        if not index.is_unique:
            raise ValueError(f"{name} repeats the {what} {few(index[index.duplicated()])}. Make them unique.")
    order = given.get_indexer(wanted)
    if len(wanted) == len(given) and order.min() >= 0:
        return order
    sides = ((first, wanted[order < 0]), (second, given[~given.isin(wanted)]))
    found = "; ".join(f"only {name} has {few(extra)}" for name, extra in sides if len(extra))
    raise ValueError(
        f"{first} and {second} have different {what}: {found}. Give both the same {what}, "
        "by selecting those they share or, for times, interpolating."
    )


def in_order_of(labels: pd.Index | None, x: Any, first: str, second: str, dtype: type = float) -> np.ndarray:
    """A setting `x` as an array: in the order of `labels`, if it has labels of its own."""
    given: np.ndarray = np.asarray(x, dtype=dtype)
    own = axes(x, 0)
    return given if labels is None or own is None else given.ravel()[match(labels, own, first, second)]


def series(labels: pd.Index | None, shape: tuple[int, ...]) -> list[tuple[np.ndarray, np.ndarray]]:
    """The ways to read a member's q values as series in time, the likeliest first.

    Each is an order (q,) of the values, and a mask (q - 1,) of the neighbours in it that share a series.
    Time is the level or dimension of that name. Failing one, it is the last level, or any dimension.
    """
    if labels is None:
        codes, named = np.indices(shape or (1,)).reshape(len(shape) or 1, -1), []
    else:
        levels = [labels.get_level_values(i) for i in range(labels.nlevels)]
        codes = np.array([pd.factorize(level, sort=level.dtype.kind in "iufMm")[0] for level in levels])
        named = [i for i, name in enumerate(labels.names) if str(name).lower() in ("time", "year", "date")]
    ways: list[Any] = []
    for time in named or range(len(codes))[::-1][: len(shape) or 1]:
        others = np.delete(codes, time, axis=0)
        order = np.lexsort([codes[time], *others])
        ways.append((order, ~np.diff(others[:, order]).any(axis=0)))
    return ways


def _only_one_is_labelled(a: pd.Index, b: pd.Index) -> bool:
    """pandas' default 0, 1, 2, ... beside words or dates is no label."""
    return any(
        isinstance(x, pd.RangeIndex) and x.equals(pd.RangeIndex(len(x))) and y.dtype.kind not in "iuf"
        for x, y in ((a, b), (b, a))
    )


def _comparable(index: pd.Index) -> pd.Index:
    """Times that differ by rounding error, as 0.3 and 0.1 * 3 do, are one label."""
    if index.dtype.kind == "f":
        return pd.Index([float(f"{label:.12g}") for label in index])
    return index.to_flat_index()
