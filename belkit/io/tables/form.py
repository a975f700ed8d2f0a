"""The one form into which every layout and format is read, and the names by which its labels are known."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from belkit.io.names import key, split_unit, with_unit
from belkit.io.tables.times import as_times, show, time_unit_in

# Column names, as `key` spells them. Of several columns in one role, the first named here is used.
_ROLES = {
    "member": "member realization realisation real iens ensemblemember run simulation sim",
    "perhaps member": "id sample model case scenario",
    "time": "datetimeutc timestamputc date datetime timestamp time timeutc totim t year day month week hour "
    "second timestep step",
    "quantity": "quantity variable var parameter obsnme parnme responsekey key vector name label well sensor "
    "site station gauge location",
    "value": "value obsval parval1 observed observation obs measured measurement",
    "noise": "standarddeviation std stddev stdev sd sigma noise noisestd error obserror uncertainty",
    "weight": "weight",
    "unit": "unit",
}
_RANKS = {word: (role, rank) for role, words in _ROLES.items() for rank, word in enumerate(words.split())}


class Unfinished(ValueError):
    """A file that is empty or cut off, as a failed run leaves it."""


@dataclass(frozen=True)
class Table:
    """Labelled `values`, with their standard deviations in `noise` if the file gives any.

    As read, rows are (member, quantity, time), and each column's name completes the quantity's. Once
    pivoted, rows are members and columns are (quantity, time). A quantity carries its unit in brackets, and
    is "" if unnamed. A time is a float or a date, and NaN or NaT if there is none.
    """

    values: pd.DataFrame
    noise: pd.DataFrame | None = None
    time_unit: str = ""
    named: bool = True  # false if members are only positions
    labelled: bool = True  # false if times and quantities are
    timed_names: bool = False  # whether names may end in a time
    percent: bool = False  # whether values were written like 5%
    notes: tuple[str, ...] = ()


def rows_of(count: int, member: Any = 0, quantity: Any = "", time: Any = np.nan) -> pd.MultiIndex:
    """The labels of `count` rows. Each is one label for all rows, or one for each."""
    codes, levels = zip(
        *(pd.factorize(np.atleast_1d(each)) for each in (member, quantity, time)), strict=True
    )
    codes = tuple(np.broadcast_to(each, count) for each in codes)
    return pd.MultiIndex(levels, codes, names=["member", "quantity", "time"], verify_integrity=False)


def from_array(
    values: np.ndarray, axes: list[str], labels: dict[str, Any], name: str, unit: str = ""
) -> Table:
    """An array with `labels` for some of its axes. Those besides member and time complete the `name`."""
    others = [axis for axis in axes if axis not in ("member", "time")]
    sizes = dict(zip(axes, values.shape, strict=True))
    words = {axis: [str(each).strip() for each in labels.get(axis, range(sizes[axis]))] for axis in axes}
    places = itertools.product(*(words[axis] for axis in others))
    columns = [with_unit(" ".join([name, *place]).strip(), unit) for place in places]
    members = np.array(words.get("member", ["0"]), dtype=object)
    times = as_times(labels.get("time", range(sizes["time"])) if "time" in axes else [np.nan])
    order = [axes.index(axis) for axis in ["member", "time", *others] if axis in axes]
    rows = values.transpose(order).reshape(-1, len(columns))
    index = rows_of(len(rows), np.repeat(members, len(times)), "", np.tile(times, len(members)))
    labelled = labels.keys() >= ({"time"} if "time" in axes else set(others))
    return Table(pd.DataFrame(rows, index, columns), named="member" in labels, labelled=labelled)


def columns_of(quantities: Any, times: Any) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([quantities, times], names=["quantity", "time"])


def labels_of(index: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """The quantities and the times of rows or columns."""
    times = index.get_level_values("time").infer_objects()
    if times.dtype == object:
        raise ValueError("some times are dates and some are numbers. Use one kind.")
    return index.get_level_values("quantity").to_numpy(object), times.to_numpy()


def melted(values: np.ndarray, members: Any, labels: pd.Index) -> pd.DataFrame:
    """`values` (member, label) in the form as read, with a row for each."""
    tiled = (np.tile(each, len(members)) for each in labels_of(labels))
    return pd.DataFrame({"": values.ravel()}, rows_of(values.size, np.repeat(members, len(labels)), *tiled))


def one_unit(*units: str) -> str:
    """The unit of time that several tables share. One may leave it out."""
    stated = list(dict.fromkeys(filter(None, units)))
    if len(stated) > 1:
        raise ValueError(f"times are in {stated[0]}, but the ensemble's are in {stated[1]}. Set time_unit.")
    return "".join(stated)


def describe(label: tuple) -> str:
    quantity, time = label
    return (quantity or "the value") + ("" if pd.isna(time) else f" at {show(time)}")


@lru_cache(maxsize=65536)
def role(header: str) -> tuple[str, int]:
    """What a column of this name holds, and its rank among such columns; ("", 0) for values."""
    name, unit = split_unit(header)
    word = re.sub(r"[-.#]", "", key(name))
    if word == "t" and unit and not time_unit_in(header):
        return "", 0  # a temperature
    if header == "T":
        return "time", len(_RANKS)  # and this is one too, if any other column gives the time
    if re.match(r"(?i)time|t[\W_]", name) and time_unit_in(header):
        return _RANKS["time"]
    numbered = _RANKS.get(re.sub(r"(id|no|nr|number|index|name)$", "", word), ("", 0))
    if numbered[0] in ("member", "perhaps member", "quantity"):
        return numbered
    return _RANKS.get(word) or _RANKS.get(word.removesuffix("s"), ("", 0))


def in_role(wanted: str, headers: Iterable[str]) -> list[str]:
    """The headers that have this role, best first."""
    return sorted((header for header in headers if role(header)[0] == wanted), key=role)


def could_be_names(values: np.ndarray) -> bool:
    """Whether what is called "case" or "sample" holds words or whole numbers, rather than values."""
    return values.dtype.kind != "f" or not np.nan_to_num(values % 1).any()


def as_text(column: pd.Series) -> np.ndarray:
    """The cells as text, with 7 for 7.0 and "" for an empty one."""
    codes, distinct = pd.factorize(column)
    text = [cell if isinstance(cell, str) else str(cell).removesuffix(".0") for cell in distinct.tolist()]
    return np.array([*text, ""], dtype=object)[codes]
