"""Read the labels of pandas and xarray objects, and match two sets of them."""

from typing import Any

import numpy as np
import pandas as pd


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


def few(items: Any, limit: int = 5) -> str:
    """The first of `items`, for a message."""
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(str(item) for item in items[:limit]) + more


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
