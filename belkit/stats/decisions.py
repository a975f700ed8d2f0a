"""Choose among alternatives, and put a value on the data that inform the choice."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from belkit.stats.scores import standard_error


@dataclass(frozen=True, eq=False)
class Decision:
    """`best` is the allowed alternative of highest expected value, and `index` its position.

    If the cap allows none, `feasible` is False and `best` is the one least likely to breach.
    `table` has a row per alternative: expected, error (its standard error), chance_best (of turning out
    the most valuable), chance_breach and allowed.
    """

    best: Hashable
    index: int
    feasible: bool
    table: pd.DataFrame


@dataclass(frozen=True, eq=False)
class InformationValue:
    """The mean gain from deciding after the data (`value`) or knowing the truth (`perfect`), with errors.

    `prior_choice` is the position of the alternative chosen without data, `prior_value` its mean value, and
    `choices` (truths,) those chosen with data. `breach_before` and `breach_after` are the shares of truths
    in which the chosen alternative breaches.
    """

    value: float
    error: float
    perfect: float
    perfect_error: float
    prior_choice: int
    prior_value: float
    choices: np.ndarray
    breach_before: float
    breach_after: float


def decide(values: Any, breaches: Any = None, cap: float | None = None) -> Decision:
    """Choose by expected value, from equally likely `values` (samples, alternatives).

    `breaches`, of the same shape, marks where a limit is broken. An alternative is allowed if its chance of
    that is at most `cap`. A DataFrame's columns name the alternatives.

    >>> decide(pd.DataFrame({"close": [1, 1], "extend": [0, 4]})).best
    'extend'
    """
    worth = _values(values, "values", ("samples", "alternatives"))
    names = values.columns if isinstance(values, pd.DataFrame) else pd.RangeIndex(worth.shape[1])
    if isinstance(values, pd.DataFrame) and isinstance(breaches, pd.DataFrame):
        breaches = breaches.reindex(columns=names)
    chance = _breaches(breaches, "breaches", worth.shape, cap).mean(axis=0)
    index = int(_choose(worth.mean(axis=0), chance, cap))
    winners = worth == worth.max(axis=1, keepdims=True)
    columns = {
        "expected": worth.mean(axis=0),
        "error": standard_error(worth),
        "chance_best": (winners / winners.sum(axis=1, keepdims=True)).mean(axis=0),
        "chance_breach": chance,
        "allowed": chance <= (1 if cap is None else cap),
    }
    return Decision(names[index], index, bool(columns["allowed"][index]), pd.DataFrame(columns, index=names))


def value_of_information(
    samples: Any, truths: Any, breaches: Any = None, true_breaches: Any = None, cap: float | None = None
) -> InformationValue:
    """What the data add to the decision, from out-of-fold forecasts of value.

    `samples` (truths, n, alternatives) choose, as in `decide`, and `truths` (truths, alternatives) pay. A
    forecast is thus credited with what its choices earn, not with what it expects, and a misleading one is
    worth less than nothing. `breaches` and `true_breaches` have the same two shapes. Under a `cap`, data
    may also cost value, by forbidding an alternative that pays: see `breach_before` and `breach_after`.
    """
    forecast = _values(samples, "samples", ("truths", "n", "alternatives"))
    true = _values(truths, "truths", ("truths", "alternatives"))
    if true.shape != forecast.shape[::2]:
        raise ValueError(
            f"truths has shape {true.shape}, but samples {forecast.shape} needs {forecast.shape[::2]}."
        )
    chance = _breaches(breaches, "breaches", forecast.shape, cap).mean(axis=1)
    broken = _breaches(true_breaches, "true_breaches", true.shape, cap)
    before = int(_choose(true.mean(axis=0), broken.mean(axis=0), cap))
    after, rows = _choose(forecast.mean(axis=1), chance, cap), np.arange(len(true))
    gain, perfect = (true[rows, choice] - true[:, before] for choice in (after, _choose(true, broken, cap)))
    return InformationValue(
        value=float(gain.mean()),
        error=float(standard_error(gain)),
        perfect=float(perfect.mean()),
        perfect_error=float(standard_error(perfect)),
        prior_choice=before,
        prior_value=float(true[:, before].mean()),
        choices=after,
        breach_before=float(broken[:, before].mean()),
        breach_after=float(broken[rows, after].mean()),
    )


def exceedance(samples: Any, limits: Any) -> np.ndarray:
    """The chance that `samples` (n, ...) lie above each of `limits` (k,): (k, ...).

    >>> exceedance([0.0, 0.0, 1.0, 3.0], [0, 2])
    array([0.5 , 0.25])
    """
    values = np.asarray(samples, dtype=float)
    chances = np.array([(values > limit).mean(axis=0) for limit in np.atleast_1d(limits)])
    return np.where(np.isnan(values).any(axis=0), np.nan, chances)


def _choose(expected: np.ndarray, chance: np.ndarray, cap: float | None) -> np.ndarray:
    """The best allowed alternative along the last axis or, if none is, the best of the safest."""
    limit = 1 if cap is None else np.maximum(cap, chance.min(axis=-1, keepdims=True))
    return np.where(chance <= limit, expected, -np.inf).argmax(axis=-1)


def _values(x: Any, name: str, dims: tuple[str, ...]) -> np.ndarray:
    values = np.asarray(x, dtype=float)
    if values.ndim != len(dims) or values.size == 0 or len(values) < 2:
        raise ValueError(
            f"{name} has shape {values.shape}. Give ({', '.join(dims)}), with 2 or more {dims[0]}."
        )
    if not np.isfinite(values).all():
        row = np.argwhere(~np.isfinite(values))[0, 0]
        raise ValueError(f"{name} is NaN or infinite in row {row}. Drop that row or give it a value.")
    return values


def _breaches(x: Any, name: str, shape: tuple[int, ...], cap: float | None) -> np.ndarray:
    if cap is not None and not 0 <= cap <= 1:
        raise ValueError(f"cap is {cap}, but must be a chance from 0 to 1, such as 0.1.")
    if x is None and cap is None:
        return np.zeros(shape, dtype=bool)
    broken = np.asarray(x)
    if broken.shape != shape or not (broken.dtype == bool or np.isin(broken, (0, 1)).all()):
        raise ValueError(f"{name} must be True or False in shape {shape}, as in `leaked > limit`.")
    return broken.astype(bool, copy=False)
