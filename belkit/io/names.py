"""Users' names for quantities, members and columns, compared as people would compare them."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from belkit.messages import few

TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum|mean|average|median|std|min|max)\s*:?")


@lru_cache(maxsize=65536)
def key(name: str) -> str:
    """A name without letter case, spaces or underscores, and with one kind of bracket."""
    plain = unicodedata.normalize("NFKC", name).casefold().translate(str.maketrans("()", "[]"))
    # "w_1_12" is not "w_11_2".
    return re.sub(r"(?<!\d)_|_(?!\d)", "", re.sub(r"[\s_]+", "_", plain))


@lru_cache(maxsize=65536)
def split_unit(name: str) -> tuple[str, str]:
    """
    >>> split_unit("p1 [Pa]"), split_unit("OIL(stb/day)"), split_unit("k(3)")
    (('p1', 'Pa'), ('OIL', 'stb/day'), ('k(3)', ''))
    """
    found = re.fullmatch(r"(.*?)\s*[\[(]([^\[\]()]*(?:\([ag]\))?)[\])]", name)  # also [bar(a)]
    return (found[1], found[2].strip()) if found and not re.fullmatch(r"[\d, ]+", found[2]) else (name, "")


def with_unit(name: str, unit: str | None) -> str:
    unit = (unit or "").strip("[]() ")
    return f"{name} [{unit}]".strip() if unit and unit != "-" and not split_unit(name)[1] else name


def matches(name: str, pattern: str) -> bool:
    """Whether a name, with or without its unit, fits a pattern in which * and ? are wildcards."""
    literal_brackets = key(pattern).replace("[", "[[]")
    forms = {name, split_unit(name)[0]}
    if "_usecol:" in name:  # pyEMU adds fields before and after a column's name
        column = name.rpartition("_usecol:")[2]
        forms |= {column, re.sub(r"(_(?!time|totim|date)[a-z]+:[^_]+)+$", "", column)}
    return any(fnmatchcase(key(form), literal_brackets) for form in forms)


def one_spelling(names: Any) -> np.ndarray:
    """`names`, each spelled as where it first stands."""
    codes, distinct = pd.factorize(names)
    first = {key(str(name)): name for name in distinct[::-1]}
    return np.array([first[key(str(name))] for name in distinct], dtype=object)[codes]


def member_names(names: Iterable[Any]) -> pd.Index:
    """Members' names: integers if all are, else text."""
    text = [re.sub(r"^0*(\d+?)(\.0*)?$", r"\1", str(name).strip()) for name in names]
    return pd.Index([int(name) for name in text] if all(map(str.isdecimal, text)) else text, name="member")


def no_such(what: str, name: str, known: Iterable[Any]) -> ValueError:
    """An error that suggests the nearest known name."""
    names = {key(split_unit(str(each))[0]): str(each) for each in known}
    close = difflib.get_close_matches(key(name), names, n=1)
    hint = f"Did you mean {names[close[0]]!r}? " if close else ""
    return ValueError(f"there is no {what} {name!r}. {hint}There are: {few(names.values(), 200) or 'none'}.")


def find(what: str, name: str, known: Iterable[str]) -> str:
    """The known name that the user means."""
    known = list(known)
    for each in sorted(known, key=lambda each: (each != name, key(each) != key(name))):
        if matches(each, name):
            return each
    raise no_such(what, name, known)


def same_quantity(name: str, known: Sequence[str]) -> str | None:
    """The known quantity that `name` means, if any. A unit may be left out, but not differ."""
    stem, unit = split_unit(name)
    found = [each for each in known if key(each) == key(name)]
    found = found or [each for each in known if key(split_unit(each)[0]) == key(stem)]
    if not found and len(known) == 1 and not (stem and split_unit(known[0])[0]):
        found = list(known)  # the only quantity, which one side does not name
    if len(found) != 1:
        return None
    if unit and key(split_unit(found[0])[1]) not in ("", key(unit)):
        raise ValueError(f"{name} is in another unit than the ensemble's {found[0]}. Convert one of them.")
    return found[0]
