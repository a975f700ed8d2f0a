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

    If the cap allows none, `feasible` is False and `best` is the safest. `table` has a row per alternative:
    expected, error (its standard error), margin (over the best of the other allowed ones), margin_error,
    chance_best (of turning out the most valuable), chance_breach, chance_breach_error, excess (its mean) and
    allowed.
    """

    best: Hashable
    index: int
    feasible: bool
    table: pd.DataFrame
    cap: float | None = None

    @property
    def rivals(self) -> list[Hashable]:
        """The other alternatives that could be the choice, were a margin or a chance off by twice its error."""
        table, doubtful = self.table, self.close_to_cap
        close = table["allowed"] & (-table["margin"] <= 2 * table["margin_error"])
        close |= table.index.isin(doubtful)
        if self.best in doubtful:
            chances = np.where(self._near_cap(), np.inf, table["chance_breach"])
            close.iloc[int(_choose(table["expected"].values, chances, table["excess"].values, self.cap))] = (
                True
            )
        return [name for name in table.index[close] if name != self.best]

    @property
    def close_to_cap(self) -> list[Hashable]:
        """The alternatives whose chance of a breach is within twice its error of the cap, where that matters.

        It matters for `best`, and for any that is worth more than all those that are surely allowed.
        """
        table, near = self.table, self._near_cap()
        to_beat = table["expected"].to_numpy()[table["allowed"] & ~near].max(initial=-np.inf)
        matters = (table["expected"] > to_beat) | (np.arange(len(table)) == self.index)
        return list(table.index[near & matters])

    def _near_cap(self) -> np.ndarray:
        if self.cap is None or self.cap == 1:
            return np.zeros(len(self.table), dtype=bool)
        return (
            abs(self.table["chance_breach"] - self.cap) < 2 * self.table["chance_breach_error"]
        ).to_numpy()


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


def decide(
    values: Any,
    breaches: Any = None,
    cap: float | None = None,
    *,
    excess: Any = None,
    refits: Any = None,
    breach_error: Any = None,
) -> Decision:
    """Choose the alternative of highest expected value among those that are safe enough.

    values: (samples, alternatives) equally likely values V. A DataFrame's columns name the alternatives.
    breaches: (samples, alternatives) True where a limit is broken.
    cap: the highest allowed chance of a breach, from 0 to 1.
    excess: (samples, alternatives) by how much the limit is broken, and 0 where it holds. If no alternative is
        allowed, the least mean excess is chosen or, without it, the least chance. Value never breaks that tie.
    refits: (k, alternatives) expected values that scatter as much as the forecast behind `values` may err.
        That scatter is added to the errors, which are otherwise those of sampling alone.
    breach_error: (alternatives,) the forecast's own standard error in the chance of a breach, added likewise.

    >>> decide(pd.DataFrame({"close": [1, 1], "extend": [0, 4]})).best
    'extend'
    """
    worth = _values(values, "values", ("samples", "alternatives"))
    names = values.columns if isinstance(values, pd.DataFrame) else pd.RangeIndex(worth.shape[1])
    if isinstance(values, pd.DataFrame):
        breaches, excess = (
            x.reindex(columns=names) if isinstance(x, pd.DataFrame) else x for x in (breaches, excess)
        )
        breach_error = breach_error.reindex(names) if isinstance(breach_error, pd.Series) else breach_error
    broken = _breaches(breaches, "breaches", worth.shape, cap)
    doubt = np.asarray(0.0 if breach_error is None else breach_error, dtype=float)
    if doubt.shape not in {(), names.shape} or not (doubt >= 0).all():
        raise ValueError(f"breach_error must be zero or more, for each of the {len(names)} alternatives.")
    harm, expected = _harm(broken, excess), worth.mean(axis=0)
    index = int(_choose(expected, broken.mean(axis=0), harm.mean(axis=0), cap))
    allowed = broken.mean(axis=0) <= (1 if cap is None else cap)
    winners = worth == worth.max(axis=1, keepdims=True)

    others = [k for k in np.argsort(-expected) if k != index and allowed[k]]
    rival = np.where(np.arange(len(names)) == index, others[0] if others else index, index)
    scatter = (
        np.zeros((2, len(names))) if refits is None else _values(refits, "refits", ("k", "alternatives"))
    )
    columns = {
        "expected": expected,
        "error": np.hypot(standard_error(worth), scatter.std(axis=0, ddof=1)),
        "margin": expected - expected[rival],
        "margin_error": np.hypot(
            standard_error(worth - worth[:, rival]), (scatter - scatter[:, rival]).std(axis=0, ddof=1)
        ),
        "chance_best": (winners / winners.sum(axis=1, keepdims=True)).mean(axis=0),
        "chance_breach": broken.mean(axis=0),
        "chance_breach_error": np.hypot(standard_error(broken), doubt),
        "excess": harm.mean(axis=0),
        "allowed": allowed,
    }
    return Decision(names[index], index, bool(allowed[index]), pd.DataFrame(columns, index=names), cap)


def value_of_information(
    samples: Any,
    truths: Any,
    breaches: Any = None,
    true_breaches: Any = None,
    cap: float | None = None,
    *,
    excess: Any = None,
    true_excess: Any = None,
) -> InformationValue:
    """What the data add to the decision, from out-of-fold forecasts of value.

    samples: (truths, n, alternatives) forecast values, which choose as in `decide`.
    truths: (truths, alternatives) true values, which pay. So a misleading forecast is worth less than nothing.
    breaches, true_breaches, excess, true_excess: in those two shapes, and as in `decide`.
    cap: the highest allowed chance of a breach. Under a cap, data may also cost value, by forbidding an
        alternative that pays: see `breach_before` and `breach_after`.
    """
    forecast = _values(samples, "samples", ("truths", "n", "alternatives"))
    true = _values(truths, "truths", ("truths", "alternatives"))
    if true.shape != forecast.shape[::2]:
        raise ValueError(
            f"truths has shape {true.shape}, but samples {forecast.shape} needs {forecast.shape[::2]}."
        )
    feared = _breaches(breaches, "breaches", forecast.shape, cap)
    broken = _breaches(true_breaches, "true_breaches", true.shape, cap)
    harm, rows = _harm(broken, true_excess), np.arange(len(true))
    before = int(_choose(true.mean(axis=0), broken.mean(axis=0), harm.mean(axis=0), cap))
    after = _choose(forecast.mean(axis=1), feared.mean(axis=1), _harm(feared, excess).mean(axis=1), cap)
    gain, perfect = (
        true[rows, choice] - true[:, before] for choice in (after, _choose(true, broken, harm, cap))
    )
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


def _choose(expected: np.ndarray, chance: np.ndarray, harm: np.ndarray, cap: float | None) -> np.ndarray:
    """The best allowed alternative along the last axis or, if none is, the least harmful."""
    allowed = chance <= (1 if cap is None else cap)
    best = np.where(allowed, expected, -np.inf).argmax(axis=-1)
    # Of those that are equally harmful but for round-off, the first is taken.
    safest = (harm <= 1.001 * harm.min(axis=-1, keepdims=True)).argmax(axis=-1)
    return np.where(allowed.any(axis=-1), best, safest)


def _harm(broken: np.ndarray, excess: Any) -> np.ndarray:
    harm = np.asarray(broken if excess is None else excess, dtype=float)
    if harm.shape != broken.shape or not (harm >= 0).all():
        raise ValueError(
            f"excess must be zero or more, in shape {broken.shape}, as in `(leaked - limit).clip(0)`."
        )
    return harm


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
