"""Turn users' ensembles and observations into plain arrays, and refuse the usual accidents."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Protocol

import numpy as np
import pandas as pd

from belkit.markers import markers, may_shut_in, padding, suspect_columns
from belkit.messages import few
from belkit.stats.labels import axes, in_order_of, indexes, match, series

MIN_MEMBERS = 20


class Deviations(Protocol):
    """What the checks of an observation need of its noise: see `noise.Noise`."""

    @property
    def sd(self) -> np.ndarray: ...

    @property
    def scale(self) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Members:
    """An ensemble of N members with p values each.

    `values` is (N, p), finite, and may share memory with the input: never write to it. `shape` is one
    member's shape before flattening. `names` are positions unless `named`. `outside` (p,) marks the
    columns that were NaN in every member, as beyond a map's outline; `values` holds zeros there.
    `series` are the ways to read the columns as series in time: see `labels.series`.
    """

    values: np.ndarray
    names: pd.Index
    labels: pd.Index | None
    shape: tuple[int, ...]
    outside: np.ndarray
    named: bool
    series: list[tuple[np.ndarray, np.ndarray]]

    def take(self, rows: np.ndarray) -> "Members":
        """The members at the positions `rows`."""
        return replace(self, values=self.values[rows], names=self.names[rows])

    def parted(self, sets: list[np.ndarray]) -> "Members":
        """The members, with no series running from one of these `sets` of columns into another."""
        owner = np.empty(self.values.shape[1], dtype=int)
        for number, columns in enumerate(sets):
            owner[columns] = number
        return replace(
            self, series=[(order, linked & (np.diff(owner[order]) == 0)) for order, linked in self.series]
        )

    def restore(self, samples: np.ndarray) -> np.ndarray:
        """`samples` (..., p) with NaN put back in the columns `outside`."""
        return np.where(self.outside, np.nan, samples) if self.outside.any() else samples

    def label(self, column: int | np.integer) -> str:
        """A column's name, for a message."""
        name = column if self.labels is None else self.labels[column]
        parts = (
            [str(part) for part in name if part != "" and pd.notna(part)]
            if isinstance(name, tuple)
            else [name]
        )
        return f"value {', '.join(map(str, parts))}"


def members(x: Any, name: str) -> Members:
    """Check an array, list, DataFrame, Series or DataArray, members first. Messages call it `name`.

    A table whose `attrs["no_failed_runs"]` is True is searched for NaN, but not for markers or padding.
    """
    if isinstance(x, Members):
        return x
    ensemble, failed = _read(x, name)
    if failed:
        reasons = few([f"member {member} {reason}" for member, reason in failed.items()])
        raise ValueError(
            f"{name} has failed members: {reasons}. Run them again or drop them from every table; "
            "belkit.stats.inputs.failed_members lists them."
        )
    require_enough(len(ensemble.values), name)
    return ensemble


def require_enough(count: int, name: str) -> None:
    """Refuse an ensemble too small to learn from."""
    if count < MIN_MEMBERS:
        raise ValueError(
            f"{name} has {count} members, and at least {MIN_MEMBERS} are needed. "
            "Simulate more or, if members are in columns, transpose it."
        )


def require_count(name: str, value: Any, least: int, most: float = np.inf) -> None:
    """Refuse a setting that is not a whole number within its range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        allowed = f"from {least} to {most}" if most < np.inf else f"of at least {least}"
        raise ValueError(f"{name} is {value!r}, but must be a whole number {allowed}.")


def require_share(name: str, value: Any) -> None:
    """Refuse a setting that is not above 0 and at most 1."""
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise ValueError(f"{name} is {value!r}, but must be a share above 0 and at most 1, not a percentage.")


def failed_members(x: Any) -> dict[Hashable, str]:
    """The members that `members` would refuse, each with its reason."""
    return _read(x, "The ensemble")[1]


def paired(d: Any, h: Any, names: tuple[str, str] = ("d", "h")) -> tuple[Members, Members]:
    """Check two tables of the same members, and put the second in the order of the first."""
    first, second = members(d, names[0]), members(h, names[1])
    order = member_order(first.names if first.named else len(first.names), second, names)
    return first, second if (np.diff(order) == 1).all() else second.take(order)


def member_order(first: pd.Index | int, second: Members, names: tuple[str, str]) -> np.ndarray:
    """The row in `second` of each member of a first table, given as its names or only their count."""
    count = first if isinstance(first, int) else len(first)
    if count != len(second.names):
        odd = range(*sorted((count, len(second.names))))
        if isinstance(first, pd.Index) and second.named:
            odd = first.symmetric_difference(second.names, sort=False)
        raise ValueError(
            f"{names[0]} has {count} members and {names[1]} has {len(second.names)}, which leaves "
            f"member {few(odd) or 'names repeated'} unmatched. Give the same members in both, one per row."
        )
    if isinstance(first, int) or not second.named:
        return np.arange(count)
    return match(first, second.names, *names, what="member names")


def named_sets(x: Members, given: Any, names: tuple[str, str]) -> dict[Hashable, np.ndarray]:
    """The columns of `x` under each of the names `given`, one for each column. With None, they are one set."""
    count = x.values.shape[1]
    labels = np.full(count, "all") if given is None else in_order_of(x.labels, given, *names, object).ravel()
    if len(labels) != count or pd.isna(labels).any():
        raise ValueError(f"{names[1]} must hold a name for each of {names[0]}'s {count} values.")
    codes, found = pd.factorize(labels)
    return {name: np.flatnonzero(codes == code) for code, name in enumerate(found.tolist())}


def observations(d_obs: Any, d: Members, noise: Deviations) -> tuple[np.ndarray, bool]:
    """Observations as (m, p) in the order of `d`'s values, and whether a single one was given.

    Gaps stay NaN, for the caller to skip. So do values where `d` is `outside`.
    """
    observed, p = _numbers(d_obs, "d_obs"), d.values.shape[1]
    single = observed.ndim <= max(len(d.shape), 1) and not (p == 1 and observed.size > 1)
    labels = axes(d_obs, 0 if single else 1)
    given = observed.shape
    observed = observed.reshape(1, -1) if single else observed.reshape(len(observed), -1)
    if labels is not None and d.labels is not None:
        observed = observed[:, match(d.labels, labels, "d", "d_obs", what="times or labels")]
    elif observed.shape[1] != p or (len(given) > 1 + (not single) and given[not single :] != d.shape):
        if not (given[1:] == (p,) and len(d.shape) > 1):
            raise ValueError(
                f"d_obs has shape {given}, but each member of d has shape {d.shape or (1,)}. "
                "Give the same values in the same order, with NaN for those not measured."
            )
        observed, single = observed.reshape(-1, p), False
    observed = d.restore(observed)
    if np.isnan(observed).all(axis=1).any():
        raise ValueError("d_obs has an observation that is NaN throughout. Give at least one measured value.")
    _refuse_impossible(observed, d, noise)
    if single:
        _refuse_fraction_for_percent(observed, d, noise)
    return observed, single


def one_observation(d_obs: Any, d: Members, noise: Deviations) -> np.ndarray:
    """`observations`, where only one makes sense: (p,)."""
    observed = observations(d_obs, d, noise)[0]
    if len(observed) > 1:
        raise ValueError(f"d_obs holds {len(observed)} observations. Test them one at a time.")
    return observed[0]


def within_reach(observed: np.ndarray, d: Members, noise: Deviations) -> np.ndarray:
    """`observed` (m, p), clipped to what could be a measurement of the same thing as `d`.

    That is five of the prior's ranges beyond its extremes: about 30 standard deviations, if Gaussian.
    Where the prior is skewed, heavy-tailed or constant its range says less, so the limit is wider.
    """
    low, high = d.values.min(axis=0), d.values.max(axis=0)
    span = high - low
    # Where members nearly agree, as on a plateau, a departure of the size seen elsewhere is only unlikely.
    reach = np.maximum(5 * span, np.minimum(span.max(), np.maximum(-low, high))) + 10 * noise.scale
    far = np.flatnonzero(((observed < low - reach) | (observed > high + reach)).any(axis=0))
    if far.size:
        reach[far] += _allowance_for_tails(d.values[:, far], 30 * span.max())
    return np.clip(observed, low - reach, high + reach)


def _allowance_for_tails(values: np.ndarray, most: float) -> np.ndarray:
    low, lower, median, upper, high = np.quantile(values, np.linspace(0, 1, 5), axis=0)
    body = np.minimum.reduce([2 * (median - low), 2 * (high - median), 5 * (upper - lower)])
    tail = np.maximum(high - median, median - low)
    heaviness = np.divide(tail, body, out=np.zeros_like(tail), where=body > 0)
    allowance = np.where(body > 0, np.clip(5 * (high - low) * (heaviness - 1), 0, most), most)
    # What stays within 0 and 1 is taken for a fraction, which no tail carries much past 1.
    return np.where((low >= 0) & (high <= 1) & (most <= 30), np.minimum(allowance, 1), allowance)


def _refuse_fraction_for_percent(observed: np.ndarray, d: Members, noise: Deviations) -> None:
    """Too small a unit leaves an observation near zero, which may be within a range of the prior's extremes."""
    low, high = d.values.min(axis=0), d.values.max(axis=0)
    shrunk = (np.abs(observed) + 5 * noise.sd < np.maximum(low, -high) / 5) & (observed != 0)
    seen = np.isfinite(observed).sum(axis=1)
    for row in np.flatnonzero(shrunk.sum(axis=1) > seen / 2):
        for factor in (100, 1000, 1e5, 1e6, 1e9):
            if ((low <= factor * observed[row]) & (factor * observed[row] <= high)).sum() > seen[row] / 2:
                raise ValueError(
                    f"d_obs is far below anything the prior can give, but would fit it if multiplied by {factor:g}. "
                    "Check its units (a fraction for percent?)."
                )


def _refuse_impossible(observed: np.ndarray, d: Members, noise: Deviations) -> None:
    impossible = np.argwhere(np.abs(observed - within_reach(observed, d, noise)) > 0)
    if len(impossible):
        row, column = impossible[0]
        which = f"Observation {row} of d_obs" if len(observed) > 1 else "d_obs"
        raise ValueError(
            f"{which} is far beyond anything the prior can give: {observed[row, column]:g} at "
            f"{d.label(column)}, where the members span {d.values[:, column].min():g} to "
            f"{d.values[:, column].max():g}. Check its units (percent for a fraction?), write gaps as NaN, "
            "or widen the prior."
        )


def _numbers(x: Any, name: str) -> np.ndarray:
    try:
        if isinstance(x, pd.DataFrame | pd.Series):
            return x.to_numpy(dtype=float, na_value=np.nan)
        return np.ma.filled(x.astype(float), np.nan) if np.ma.isMaskedArray(x) else np.asarray(x, dtype=float)
    except (TypeError, ValueError) as error:
        sizes = [np.size(row) for row in x] if isinstance(x, list | tuple) else []
        usual = max(set(sizes), key=sizes.count, default=0)
        odd = [f"member {i} has {size}" for i, size in enumerate(sizes) if size != usual]
        cause = f"most members have {usual} values, but {few(odd)}" if odd else error
        raise ValueError(f"{name} must be a rectangular table of numbers: {cause}.") from error


def _read(x: Any, name: str) -> tuple[Members, dict[Hashable, str]]:
    if hasattr(x, "data_vars"):
        x = x.to_dataarray().transpose(..., "variable")
    if "member" in getattr(x, "dims", ())[1:]:
        x = x.transpose("member", ...)
    array = _numbers(x, name)
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}. Give a table with one row per member.")
    values, labelled = array.reshape(len(array), -1), indexes(x)
    low, high = values.min(axis=0), values.max(axis=0)
    finite = np.isfinite(low) & np.isfinite(high)
    outside = np.zeros_like(finite) if finite.all() else np.isnan(values).all(axis=0)
    if outside.any() and not outside.all():
        values = np.where(outside, 0.0, values)
    named = labelled is not None and (not hasattr(x, "dims") or x.dims[0] in x.coords)
    names = labelled[0] if labelled else pd.RangeIndex(len(values))
    labels, shape = axes(x, 1), array.shape[1:]
    ensemble = Members(values, names, labels, shape, outside, named, series(labels, shape))
    # Members that are known to have run to the end hold neither markers nor padding, however they look.
    suspect = not getattr(x, "attrs", {}).get("no_failed_runs")
    columns = suspect_columns(np.where(finite, low, 0.0), np.where(finite, high, 0.0))
    columns = np.union1d(columns, np.flatnonzero(~finite & (~outside | outside.all())))
    reasons = _bad_values(ensemble, columns, suspect)
    sound = np.delete(np.arange(len(values)), list(reasons))
    if suspect and len(sound) >= MIN_MEMBERS / 2:
        for row, column in padding(values[sound] if reasons else values, *ensemble.series[0]).items():
            if values[sound[row], column] == 0 and labels is not None and may_shut_in(labels):
                continue
            start = f"{values[sound[row], column]:g} from {ensemble.label(column)} on"
            reasons[sound[row]] = f"stays at {start}, far from all the others, as a padded run does"
    member = names.tolist()
    return ensemble, {member[row]: reasons[row] for row in sorted(reasons)}


def _bad_values(ensemble: Members, columns: np.ndarray, suspect: bool) -> dict[Any, str]:
    """The first NaN or, if `suspect`, marker in each row that has one among `columns`."""
    reasons: dict[Any, str] = {}
    step = max(1, 2_000_000 // len(ensemble.values))
    for start in range(0, len(columns), step):
        chunk = columns[start : start + step]
        block = ensemble.values[:, chunk]
        finite = np.isfinite(block)
        bad = ~finite | (suspect & markers(np.where(finite, block, np.nan)))
        for row in np.flatnonzero(bad.any(axis=1)):
            column = chunk[bad[row].argmax()]
            value = ensemble.values[row, column]
            fault = "is NaN" if np.isnan(value) else f"holds {value:g}, a failed run's marker,"
            reasons.setdefault(row, f"{fault} at {ensemble.label(column)}")
    return reasons
