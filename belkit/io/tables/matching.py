"""Match the members and the values of two tables by name and time."""

import operator
import re

import numpy as np
import pandas as pd

from belkit.io.names import TOTAL, key, member_names, no_such, same_quantity
from belkit.io.source import Source
from belkit.io.tables.form import Table, describe, labels_of, one_unit
from belkit.io.tables.times import as_times, is_dated, nearest, show
from belkit.messages import few


def same_members(table: Table, like: Table, titles: tuple[str, str]) -> pd.DataFrame:
    """`table`'s values, with members spelled as in `like`. Order counts only if either has no names."""
    ours, theirs = table.values.index, like.values.index
    both = f"The {titles[0]} ({len(ours)} members: {few(ours, 3)}) and "
    both += f"the {titles[1]} ({len(theirs)} members: {few(theirs, 3)})"
    if not (table.named and like.named):
        if len(ours) != len(theirs):
            raise ValueError(
                f"{both} have no names to match them by. Give the same members in both, one per row."
            )
        return table.values.set_axis(theirs)
    # "run_7" may be 7, but "prior_7" is not "posterior_7".
    for spell in [_plain, _number] if "i" in (ours.dtype.kind, theirs.dtype.kind) else [_plain]:
        spelling, keys = {spell(name): name for name in theirs}, [spell(name) for name in ours]
        if len(spelling) == len(theirs) and len(set(keys)) == len(keys) and spelling.keys() & keys:
            return table.values.set_axis(pd.Index(list(map(spelling.get, keys, ours)), name="member"))
    raise ValueError(f"{both} have no member in common. Give the members the same names in both.")


def _plain(name: object) -> str:
    return key(str(name))


def _number(name: object) -> str:
    return "_".join(str(int(digits)) for digits in re.findall(r"\d+", str(name))) or _plain(name)


def find_member(name: int | str, members: pd.Index) -> object:
    for member in members:
        if _plain(member) == _plain(member_names([name])[0]):
            return member
    raise no_such("member", str(name), members)


def in_window(times: np.ndarray, source: Source) -> np.ndarray:
    """Which times lie between `source`'s start or after, and end. Values with no time always do."""
    keep = np.ones(len(times), dtype=bool)
    for name, outside in ("start", operator.lt), ("after", operator.le), ("end", operator.gt):
        if (bound := getattr(source, name)) is None or pd.isna(times).all():
            continue
        if is_dated(as_times([bound])) != is_dated(times):
            kind = "a date, such as 2030-01-01" if is_dated(times) else "a number"
            raise ValueError(f"{name} = {bound} must be {kind}, like the table's times.")
        distinct = np.unique(times)
        same = nearest(distinct, as_times([bound]))[0]  # the bound, as the file has rounded it
        keep &= ~outside(times, distinct[same] if same >= 0 else as_times([bound]))
    return keep


def positions(labels: pd.Index, columns: pd.Index) -> np.ndarray:
    """The position among `columns` of each (quantity, time) in `labels`, or -1."""
    (quantities, times), (known, known_times) = labels_of(labels), labels_of(columns)
    groups = pd.Series(known).groupby(known, sort=False).indices
    spelling, found = {key(name): name for name in groups}, np.full(len(labels), -1)
    for name, rows in pd.Series(quantities).groupby(quantities, sort=False).indices.items():
        match = name if name in groups else spelling.get(key(name)) or same_quantity(name, list(groups))
        if match is not None:
            steps = nearest(known_times[groups[match]], times[rows])
            found[rows] = np.where(steps < 0, -1, groups[match][steps])
    if (twice := pd.Index(found).duplicated() & (found >= 0)).any():
        raise ValueError(f"{describe(columns[found[twice][0]])} is given twice. Keep one.")
    return found


def place(single: Table, ensemble: Table, selection: Source | None) -> tuple[np.ndarray, list[str]]:
    """For each column of `ensemble`, the position of `single`'s value for it, or -1; and notes.

    Every value must have a column, unless the `selection` left that out or there is no selection.
    """
    labels, columns = single.values.columns, ensemble.values.columns
    given, notes = single.values.iloc[0].notna().to_numpy(), list(single.notes)
    one_unit(single.time_unit, ensemble.time_unit)
    if single.labelled and ensemble.labelled:
        found = positions(labels, columns)
        spare = given & (found < 0)
        stray = spare & (selection is not None and _selected(labels, columns, selection))
        if stray.any() or (spare.any() and not given[found >= 0].any()):
            raise _mismatch(labels[stray if stray.any() else spare], columns)
        if spare.any():
            notes.append(f"{spare.sum()} values lie outside the ensemble's and were not used.")
    else:
        found = _in_order(single, ensemble, selection or Source())
        notes.append("For lack of labels, the values were matched by order.")
    if not given[found >= 0].any():
        raise ValueError("every value is a gap, a bound or of weight 0. Give at least one measurement.")
    source = np.full(len(columns), -1)
    source[found[found >= 0]] = np.flatnonzero(found >= 0)
    return source, notes


def _selected(labels: pd.Index, columns: pd.Index, selection: Source) -> np.ndarray:
    """Which labels the ensemble's selection of quantities and times would have kept. A total is none."""
    (quantities, times), (known, known_times) = labels_of(labels), labels_of(columns)
    names = list(pd.unique(known))
    kept = {name: selection.wants(name) and not TOTAL.fullmatch(name) for name in set(quantities)}
    kept |= {name: True for name in kept if same_quantity(name, names) is not None}
    timely = in_window(times, selection) if is_dated(times) == is_dated(known_times) else True
    return np.array([kept[name] for name in quantities]) & timely


def _mismatch(labels: pd.Index, columns: pd.Index) -> ValueError:
    """Why `labels` are not among `columns`."""
    known, times = labels_of(columns)
    quantity = same_quantity(labels[0][0], list(pd.unique(known)))
    if quantity is None:
        unknown = no_such("quantity in the ensemble like", labels[0][0], pd.unique(known))
        return ValueError(f"{unknown} Rename it, or select the others with quantities.")
    have = few(("no time" if pd.isna(time) else show(time) for time in np.sort(times[known == quantity])), 5)
    return ValueError(
        f"{len(labels)} values have other times than the ensemble: {few(map(describe, labels), 3)}, where the "
        f"ensemble has {have}. Correct the times or their unit, or select with start and end. For "
        "observations between the ensemble's times, set interpolate = true under [tables]."
    )


def _in_order(single: Table, ensemble: Table, selection: Source) -> np.ndarray:
    """Positions when one side has no times: by order, within each quantity if both sides name them."""
    (quantities, times), known = labels_of(single.values.columns), labels_of(ensemble.values.columns)[0]
    both_bare = not (single.labelled or ensemble.labelled) and len(times) != len(known)
    rows = np.flatnonzero(in_window(times, selection)) if both_bare else np.arange(len(times))
    if len(rows) != len(known):
        raise ValueError(
            f"there are {len(rows)} values, but each member has {len(known)}, and there are no times to "
            "match them by. Give the same values in the same order, with NaN for gaps, or set times."
        )
    (rank, ours), theirs = pd.factorize(quantities[rows]), list(pd.unique(known))
    if None not in (named := [same_quantity(name, theirs) for name in ours]):
        rank = pd.Index(theirs).get_indexer(named)[rank]
    found = np.full(len(times), -1)
    found[rows[np.lexsort((times[rows], rank))]] = np.arange(len(rows))
    return found
