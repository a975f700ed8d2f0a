"""Bounds, order in time and sums that samples must respect: those declared, and those that members prove."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from belkit.stats.folds import first_alike
from belkit.stats.inputs import Members
from belkit.stats.labels import in_order_of

_ROUND_OFF = 1e-9
# Members often come in single precision, or from a solver with a tolerance.
_DECLARED_ROUND_OFF = 1e-6
_MOST_ROUNDS = 100
_BY_CHANCE = 1e-4
_DIRECTIONS = {"rising": 1, "falling": -1}


@dataclass(frozen=True, eq=False)
class Limits:
    """`lower` and `upper` (q,) may be infinite. Each of `runs` lists columns in an order that never falls.

    Each column equals the column `same` (q,), which is itself or an earlier one, and only those are in `runs`.
    The columns `tied` obey exact linear relations: x[tied] @ `normals` = `offsets`.
    """

    lower: np.ndarray
    upper: np.ndarray
    runs: list[np.ndarray]
    same: np.ndarray
    tied: np.ndarray
    normals: np.ndarray
    offsets: np.ndarray

    @classmethod
    def declared(cls, h: Members, lower: Any, upper: Any, monotonic: Any, ordered: Any = None) -> "Limits":
        """A forecaster's settings of these names, checked against the members `h`."""
        low, high = _bound(h, lower, "lower", -np.inf), _bound(h, upper, "upper", np.inf)
        words = _per_value(h, monotonic, "monotonic")
        if unknown := {word for word in words[pd.notna(words)] if word not in _DIRECTIONS}:
            raise ValueError(f'monotonic is {unknown.pop()!r}, but must be "rising", "falling" or None.')
        direction = np.array([_DIRECTIONS.get(word, 0) for word in words]) * ~h.outside
        order, linked = h.series[0]
        before, after = order[:-1], order[1:]
        direction = direction[before] * (linked & (direction[before] == direction[after]))
        # Round-off is a share of the largest value in a column's own series.
        starts = np.r_[True, ~linked]
        size = np.abs(h.values).max(axis=0)
        size[order] = np.maximum.reduceat(size[order], np.flatnonzero(starts))[starts.cumsum() - 1]
        slack = _DECLARED_ROUND_OFF * size
        _require(h, h.values < low - slack, "lower")
        _require(h, h.values > high + slack, "upper")
        at = np.flatnonzero(direction)
        steps = (h.values[:, after[at]] - h.values[:, before[at]]) * direction[at]
        _require(h, steps < -slack[after[at]], "monotonic", after[at])
        runs = _runs(order, direction > 0, direction < 0)
        pairs = _pairs(h, ordered)
        lows, highs = pairs.T
        _require(
            h, h.values[:, lows] > h.values[:, highs] + np.maximum(slack[lows], slack[highs]), "ordered", lows
        )
        runs += list(pairs)
        same, none = np.arange(len(low)), np.empty(0, int)
        return cls(*_along(runs, low, high), runs, same, none, np.empty((0, 0)), np.empty(0))

    def with_evidence(self, h: Members, groups: list[np.ndarray] | None = None) -> "Limits":
        """These limits, and those of which the distinct members `h` give real evidence.

        If there are too many columns to seek sums among, those of the narrowest `groups` are searched.
        """
        x = h.values
        slack = _ROUND_OFF * np.abs(x).max(axis=0)
        lower = np.clip(_floor(x, slack), self.lower, self.upper)
        upper = np.clip(-_floor(-x, slack), self.lower, self.upper)
        found = [_ordered_runs(x, slack, *way) for way in h.series]
        runs = max(found, key=lambda runs: sum(np.ptp(x[:, run], axis=1).any() * len(run) for run in runs))
        same = first_alike(x)
        np.maximum.at(lower, same, lower.copy())
        np.minimum.at(upper, same, upper.copy())
        # Declared order comes last, so that nothing can undo it.
        runs = [run for run in (pd.unique(same[each]) for each in runs + self.runs) if len(run) > 1]
        originals = [columns[same[columns] == columns] for columns in groups or [np.arange(len(same))]]
        tied, normals = _relations(x, slack, originals)
        offsets = x[:, tied].mean(axis=0) @ normals
        lower, upper = (bound[same].clip(self.lower, self.upper) for bound in _along(runs, lower, upper))
        return Limits(lower, upper, runs, same, tied, normals, offsets)

    def impose(self, samples: np.ndarray) -> np.ndarray:
        """Move `samples` (n, q) within the limits, in place. Bounds, order and equality hold exactly."""
        self._bound_and_order(samples)
        rows, slack = np.arange(len(samples)), _ROUND_OFF * np.abs(samples[:, self.tied]).max(initial=0)
        for _ in range(_MOST_ROUNDS):
            misfit = samples[np.ix_(rows, self.tied)] @ self.normals - self.offsets
            wrong = (np.abs(misfit) > 10 * slack).any(axis=1)
            if not wrong.any():
                break
            rows = rows[wrong]
            moved = samples[rows]
            tied = moved[:, self.tied] - misfit[wrong] @ self.normals.T
            # Round-off must not lift a value off its bound: no leak is exactly zero.
            for bound in (self.lower[self.tied], self.upper[self.tied]):
                np.copyto(tied, bound, where=np.abs(tied - bound) < _ROUND_OFF * np.abs(tied).max(axis=0))
            moved[:, self.tied] = tied
            samples[rows] = self._bound_and_order(moved)
        copies = np.flatnonzero(self.same != np.arange(len(self.same)))
        samples[:, copies] = samples[:, self.same[copies]]
        return samples

    def _bound_and_order(self, samples: np.ndarray) -> np.ndarray:
        # Sorting keeps each value's spread, where a running maximum would bias it upwards.
        np.clip(samples, self.lower, self.upper, out=samples)
        # Sorting one run may upset another that shares a column with it.
        for _ in range(_MOST_ROUNDS):
            settled = True
            for run in self.runs:
                values = samples.take(run, axis=1)
                if (values[:, 1:] < values[:, :-1]).any():
                    samples[:, run], settled = np.sort(values, axis=1), False
            if settled:
                break
        return samples


def _per_value(h: Members, setting: Any, name: str) -> np.ndarray:
    given, q = in_order_of(h.labels, setting, "h", name, object), h.values.shape[1]
    if given.shape not in {(), (q,), h.shape}:
        raise ValueError(f"{name} has shape {given.shape}. Give one value, or one for each of h's {q}.")
    return np.broadcast_to(given.ravel(), q)


def _bound(h: Members, setting: Any, name: str, none: float) -> np.ndarray:
    given = _per_value(h, setting, name)
    try:
        bound = np.where(pd.isna(given), np.nan, given).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, or None for no limit: {error}.") from error
    return np.where(np.isfinite(bound) & ~h.outside, bound, none)


def _pairs(h: Members, ordered: Any) -> np.ndarray:
    """The positions (k, 2) of the columns that `ordered` names by label or by position."""
    every = np.arange(h.values.shape[1])

    def position(column: Any) -> int:
        if h.labels is not None and column in h.labels:
            column = h.labels.get_loc(column)
        return int(every[column].item())

    try:
        pairs = [(position(low), position(high)) for low, high in ([] if ordered is None else ordered)]
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(
            "ordered must list pairs (low, high) of single columns of h, by label or position."
        ) from error
    return np.array(pairs, dtype=int).reshape(-1, 2)


def _require(h: Members, broken: np.ndarray, name: str, columns: np.ndarray | None = None) -> None:
    if broken.any():
        row, place = np.argwhere(broken)[0]
        column = place if columns is None else columns[place]
        raise ValueError(
            f"Member {h.names[row]} of h breaks the limit `{name}` with {h.values[row, column]:g} at "
            f"{h.label(column)}. Declare only what holds in every member, value by value if need be."
        )


def _floor(x: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """Each column's lowest value if members pile up on it, or zero if they shun it, or else -inf."""
    low = x.min(axis=0)
    floor = np.where(_shuns_zero(x, slack), np.minimum(low, 0), -np.inf)
    return np.where(_piles_up(x, slack), low, floor)


def _piles_up(x: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """Whether more members share a column's lowest value than rounding would explain."""
    lowest = x <= x.min(axis=0) + slack
    piled = lowest.sum(axis=0) >= min(2, len(x))
    x, lowest, slack = np.sort(x[:, piled], axis=0), lowest[:, piled].sum(axis=0), slack[piled]
    inner = (x > x[0] + slack) & (x < x[-1] - slack)
    rounded = ((np.diff(x, axis=0) <= slack) & inner[1:]).sum(axis=0) > 0.02 * inner.sum(axis=0)
    # Finely rounded values, such as large counts, seldom tie, and yet the lowest two may.
    spacing = (np.take_along_axis(x, np.minimum(lowest + 4, len(x) - 1)[None], axis=0)[0] - x[0]) / 5
    step = np.where(inner.any(axis=0) & (spacing > 0), _last_digit(x), 0)
    rounded |= np.minimum(step / (spacing + 1e-300), 1) ** (lowest - 1) > _BY_CHANCE
    # Rounded values of an unbounded law dwindle towards the end. At a bound they stop abruptly.
    next_lowest = (x == np.take_along_axis(x, np.minimum(lowest, len(x) - 1)[None], axis=0)).sum(axis=0)
    piled[piled] = ~rounded | (lowest >= np.maximum(next_lowest, 8))
    return piled


def _last_digit(x: np.ndarray) -> np.ndarray:
    """The step (q,) that each column was rounded to, from 1 to 0.001, or else 0."""
    steps = np.array([1, 0.1, 0.01, 0.001])
    return np.max(
        [step * (np.abs(x / step - np.round(x / step)) < 1e-6).all(axis=0) for step in steps], axis=0
    )


def _shuns_zero(x: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """Whether a column is never negative for a reason, and not by the luck of the draw.

    Either a Gaussian law would have put four members below zero, or a log-normal one is clearly likelier.
    """
    shuns = (x.min(axis=0) >= -slack) & (np.ptp(x, axis=0) > slack)
    if not shuns.any():
        return shuns
    x = x[:, shuns] / x[:, shuns].max(axis=0)
    logs = np.log(np.maximum(x, 1e-3 * x.mean(axis=0)))
    log_odds = len(x) * (np.log(x.std(axis=0) / logs.std(axis=0)) - logs.mean(axis=0))
    # The farther off zero is, the less a slight skew says of it.
    deviations = x.mean(axis=0) / x.std(axis=0)
    shuns[shuns] = (len(x) * ndtr(-deviations) > 4) | (log_odds > deviations / 3)
    return shuns


def _ordered_runs(
    x: np.ndarray, slack: np.ndarray, order: np.ndarray, linked: np.ndarray
) -> list[np.ndarray]:
    """Runs of neighbours in `order` whose steps have a floor at zero, by the same evidence as values."""
    x, slack = x[:, order], np.maximum(slack[order[:-1]], slack[order[1:]])
    centred = x - x.mean(axis=0)
    size = np.linalg.norm(centred, axis=0)
    product, most = np.einsum("ij,ij->j", centred[:, :-1], centred[:, 1:]), size[:-1] * size[1:]
    links = []
    for steps in (np.diff(x, axis=1), -np.diff(x, axis=1)):
        least = steps.min(axis=0)
        ordered = linked & (least >= -slack)
        if not ordered.any():
            links.append(ordered)
            continue
        steps, proven = steps[:, ordered], ordered.copy()
        stalls = _piles_up(steps, slack[ordered]) & (least <= slack)[ordered]
        proven[ordered] = stalls | (_shuns_zero(steps, slack[ordered]) & (product >= 0.3 * most)[ordered])
        # Along a smooth curve, proof at a third of the steps serves for the rest.
        smooth = ordered & (proven | (product > 0.8 * most))
        stretch = np.cumsum(~smooth)
        links.append(smooth & (3 * np.bincount(stretch, proven) >= np.bincount(stretch, smooth))[stretch])
    return _runs(order, *links)


def _runs(order: np.ndarray, rising: np.ndarray, falling: np.ndarray) -> list[np.ndarray]:
    """The stretches of `order` (q,) that the masks (q - 1,) link, each from its lowest column to its highest."""
    runs = []
    for linked, step in ((rising, 1), (falling, -1)):
        edges = np.flatnonzero(np.diff(linked, prepend=False, append=False)).reshape(-1, 2)
        runs += [order[first : last + 1][::step] for first, last in edges]
    return runs


def _along(runs: list[np.ndarray], lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bounds, carried in place along each run, so that sorting it cannot break them."""
    before = np.empty(0)
    while not np.array_equal(before, [lower, upper]):
        before = np.array([lower, upper])
        for run in runs:
            lower[run] = np.maximum.accumulate(lower[run])
            upper[run[::-1]] = np.minimum.accumulate(upper[run[::-1]])
    return lower, upper


def _relations(x: np.ndarray, slack: np.ndarray, groups: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Columns, and an orthonormal basis of the sums of them that are the same in every member.

    Columns in which few members move are left out, since those depend on each other by chance.
    """
    moves, tied = (np.abs(np.diff(x, axis=0)) > slack).sum(axis=0) > 0.15 * len(x), np.empty(0, int)
    for columns in sorted((each[moves[each]] for each in groups), key=len):
        if len(tied) + len(columns) <= min(len(x) - 10, 500):
            tied = np.r_[tied, columns]
    if len(tied) < 2:
        return tied[:0], np.empty((0, 0))
    centred = x[:, tied] - x[:, tied].mean(axis=0)
    sd = centred.std(axis=0)
    _, singular, vectors = np.linalg.svd(np.linalg.qr(centred / sd, mode="r"))
    normals = np.linalg.qr((vectors[singular < _ROUND_OFF * singular[0]] / sd).T)[0]
    return (tied, normals) if normals.size else (tied[:0], np.empty((0, 0)))
