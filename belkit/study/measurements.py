"""Put observations, a truth and the noise on the columns of a user's ensemble."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from belkit.io.ensembles import Table, columns_of, describe, in_window, labels_of, read_table
from belkit.io.files import blaming
from belkit.io.matching import find_member, mismatch, positions, same_quantity
from belkit.io.names import few, matches, no_such
from belkit.io.source import Source
from belkit.io.times import Clock, is_dated, split_times


def read_single(source: Source, folder: Path, clock: Clock) -> Table:
    """A table of one row: the file's only one, or the member that `source` names."""
    table = read_table(source, folder, "single" if source.member is None else "ensemble", clock)
    members = table.values.index
    with blaming(source.path):
        if source.member is not None:
            return replace(table, values=table.values.loc[[find_member(source.member, members)]])
        if len(members) > 1:
            raise ValueError(f"there are {len(members)} members ({few(members, 3)}). Choose one with member.")
    return table


def on_columns(
    single: Table,
    ensemble: Table,
    source: Source,
    selection: Source,
    notes: list[str],
    strict: bool = True,
    advice: str = "",
) -> tuple[pd.Series, pd.Series]:
    """`single`'s values and standard deviations on the ensemble's columns, NaN where it has none.

    Values that `selection` left out are passed over. If `strict`, any other must have a column.
    `advice` ends the message about times that do not match.
    """
    columns, labels = ensemble.values.columns, single.values.columns
    values = single.values.to_numpy(float)[0]
    spread = np.full(len(labels), np.nan) if single.noise is None else single.noise.to_numpy(float)[0]
    with blaming(source.path):
        if np.isinf(values).any() or (spread < 0).any():
            label = labels[(np.isinf(values) | (spread < 0)).argmax()]
            raise ValueError(f"{describe(label)} is infinite or has a negative noise. Correct it.")
        if len({single.time_unit, ensemble.time_unit} - {""}) > 1:
            raise ValueError(
                f"times are in {single.time_unit}, but the ensemble's are in {ensemble.time_unit}. "
                "Set time_unit under [tables] to convert both."
            )
        if single.labelled and ensemble.labelled:
            found = positions(labels, columns)
            spare = (found < 0) & ~np.isnan(values)
            if strict and (stray := spare & _selected(labels, columns, selection)).any():
                raise mismatch(labels[stray], columns, advice)
            if spare.any() and np.isnan(values[found >= 0]).all():
                raise mismatch(labels[spare], columns, advice)
            if spare.any():
                notes.append(
                    f"{spare.sum()} values in {source.path} lie outside the ensemble's and were not used."
                )
        else:
            found = _in_order(single, ensemble, selection)
            notes.append(f"For lack of labels, the values in {source.path} were matched by order.")
        if np.isnan(values[found >= 0]).all():
            raise ValueError("every value is a gap or has weight 0. Give at least one.")
    placed = np.full((2, len(columns)), np.nan)
    placed[:, found[found >= 0]] = values[found >= 0], spread[found >= 0]
    return pd.Series(placed[0], columns), pd.Series(placed[1], columns)


def _selected(labels: pd.Index, columns: pd.Index, selection: Source) -> np.ndarray:
    """Which labels the ensemble's selection of quantities and times would have kept."""
    (quantities, times), (known, known_times) = labels_of(labels), labels_of(columns)
    names = list(pd.unique(known))
    kept = {name: selection.wants(name) or same_quantity(name, names) is not None for name in set(quantities)}
    timely = in_window(times, selection) if is_dated(times) == is_dated(known_times) else True
    return np.array([kept[name] for name in quantities]) & timely


def _in_order(single: Table, ensemble: Table, selection: Source) -> np.ndarray:
    """Positions when one side has no times: by order, within each quantity if both sides name them."""
    labels, columns = single.values.columns, ensemble.values.columns
    quantities, times = labels_of(labels)
    known = labels_of(columns)[0]
    both_bare = not (single.labelled or ensemble.labelled) and len(labels) != len(columns)
    rows = np.flatnonzero(in_window(times, selection)) if both_bare else np.arange(len(labels))
    if len(rows) != len(columns):
        raise ValueError(
            f"there are {len(rows)} values, but each member has {len(columns)}, and there are no times to "
            "match them by. Give the same values in the same order, with NaN for gaps, or set times."
        )
    ours, theirs = list(pd.unique(quantities)), list(pd.unique(known))
    named = {name: same_quantity(name, theirs) for name in ours}
    rank = {name: ours.index(name) if None in named.values() else theirs.index(named[name]) for name in ours}
    found = np.full(len(labels), -1)
    found[rows[np.lexsort((times[rows], np.array([rank[name] for name in quantities[rows]])))]] = np.arange(
        len(rows)
    )
    return found


def noise_on(
    noise: float | tuple[float, ...] | dict[str, float] | Source | None,
    given: pd.Series,
    measured: np.ndarray,
    data: Table,
    selection: Source,
    folder: Path,
    clock: Clock,
) -> pd.Series:
    """Standard deviations of the measured values: the setting `noise`, or else what the observations gave."""
    given = given.rename("noise")
    if isinstance(noise, Source):
        stated = on_columns(read_single(noise, folder, clock), data, noise, selection, [])[0]
        if (stated < 0).any():
            raise ValueError(f"In {noise.path}, the noise of {describe(stated.idxmin())} is negative.")
        given[:] = np.where(stated.isna(), given, stated)
    elif isinstance(noise, dict):
        quantities = labels_of(given.index)[0]
        for pattern, deviation in noise.items():
            fitting = [name for name in set(quantities) if matches(name, pattern)]
            if not fitting:
                raise ValueError(f"Under noise, {no_such('quantity', pattern, pd.unique(quantities))}")
            given.iloc[np.isin(quantities, fitting)] = deviation
    elif isinstance(noise, tuple):
        if len(noise) not in (len(given), measured.sum()):
            raise ValueError(f"noise has {len(noise)} numbers, but the data have {len(given)} values.")
        given.iloc[measured | (len(noise) == len(given))] = noise
    elif noise is not None:
        given[:] = noise
    return given[measured]


def read_covariance(source: Source, folder: Path, clock: Clock, d_obs: pd.Series) -> pd.DataFrame:
    """The covariance of the values of `d_obs` that are not gaps. With no labels, it is in `d_obs`'s order."""
    table = read_table(source, folder, clock=clock)
    matrix, labels, measured = table.values.to_numpy(float), table.values.columns, d_obs.index[d_obs.notna()]
    with blaming(source.path):
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"the matrix is {matrix.shape[0]} x {matrix.shape[1]}. A covariance is square.")
        if table.labelled:
            if table.named:
                names, times, unit = split_times(list(map(str, table.values.index)), source.date_format)
                rows = positions(labels, columns_of(names, clock.convert(times, unit)))
                matrix = matrix[rows] if (rows >= 0).all() else matrix
            index = positions(measured, labels)
            if (index < 0).any():
                raise ValueError(
                    f"there is nothing for {few(map(describe, measured[index < 0]), 3)}. Add it."
                )
        elif len(matrix) in (len(d_obs), len(measured)):
            index = np.flatnonzero(d_obs.notna()) if len(matrix) == len(d_obs) else np.arange(len(matrix))
        else:
            raise ValueError(f"the matrix has {len(matrix)} rows, but the data have {len(d_obs)} values.")
        matrix = matrix[np.ix_(index, index)]
        scale = np.sqrt(abs(np.outer(matrix.diagonal(), matrix.diagonal())))
        if not (abs(matrix - matrix.T) <= 1e-6 * scale).all():
            raise ValueError(
                "the matrix has gaps or is not symmetric. Give rows and columns the same labels."
            )
    return pd.DataFrame(matrix, measured, measured)
