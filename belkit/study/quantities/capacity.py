"""Capacity: a member's largest mass within all of the study's limits, found by running it at other rates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from belkit.study.forward.ensemble import Ensemble
from belkit.study.forward.model import Request
from belkit.study.quantities.catalogue import Runs, quantity
from belkit.study.quantities.outputs import Output
from belkit.study.quantities.terms import Limit, Terms

# The factor on the planned rates is sought within this range.
FACTORS = 1e-3, 1e3
# It is found once its step is under the first share, at a value within the second share of the limit.
_TOLERANCE, _NEAR = 0.01, 0.1
_FARTHEST, _MOST_RUNS = 20, 30


@dataclass(frozen=True, eq=False, kw_only=True)
class Capacity(Output):
    """The output of `capacity`. Its values are the mass, the factor on the planned rates, and the binding limit."""

    terms: Terms
    limits: list[Limit]

    @classmethod
    def of(cls, output: Output, terms: Terms, limits: list[Limit]) -> "Capacity":
        """At the end of the planned injection, which is its one time."""
        if output.entry.times or output.entry.every or output.entry.until:
            raise ValueError(
                "capacity has no times. It is all that goes in by the end of the planned injection."
            )
        if any(each.quantity is output.quantity for outputs in terms.measures.values() for each in outputs):
            raise ValueError("capacity is what the limits allow, so it cannot have a limit itself.")
        return cls(
            output.entry,
            output.quantity,
            output.times[:1],
            output.model,
            output.folder,
            terms=terms,
            limits=limits,
        )

    @property
    def parts(self) -> tuple[Request, ...]:
        return tuple(self.terms.requests)

    @property
    def identity(self) -> list:
        return [
            [(part.key, part.times) for part in self.parts],
            [(each.measures, each.value) for each in self.limits],
        ]

    def measures(self, values: np.ndarray) -> dict[str, float]:
        """Each measure, from the value of each of the `parts`."""
        counts = [len(outputs) for outputs in self.terms.measures.values()]
        return dict(
            zip(self.terms.measures, np.maximum.reduceat(values, np.cumsum([0, *counts[:-1]])), strict=True)
        )


@quantity("the capacity", "Mt", "at_other_rates", usual="surveys", lower=0)
def capacity(runs: Runs, output: Capacity) -> np.ndarray:
    injected = {}

    def limited(factor: float) -> np.ndarray:
        measures = output.measures(runs["at_other_rates"](factor))
        injected[factor] = measures["injected"]
        return np.array([limit.of(measures) for limit in output.limits])

    factor, binding = largest_factor(limited, np.array([limit.value for limit in output.limits]))
    mass = np.polyval(np.polyfit(list(injected), list(injected.values()), 1), factor)
    return np.array([[[max(mass, 0), factor, binding]]])


def check_capacity(output: Capacity, members: Ensemble) -> None:
    """Refuse a capacity that has no plan to scale, or that no limit bounds in the reference member."""
    site, end = members.prior.site, np.array([members.model.end])
    assert site
    if not any(
        well.injected(end) > well.injected(np.array([start])) + 1e-9
        for well, start in zip(site.wells, site.plans_start, strict=True)
    ):
        raise ValueError(
            "capacity scales the planned rates, but the wells have only a history. Give a rate and years."
        )
    reference = members.reference([output.request], usual=False)
    if output.values(reference.open(as_maps=False))[0, 0, 1] >= FACTORS[1]:
        raise ValueError(
            f"No limit binds even at {FACTORS[1]:,.0f} times the planned rates, so the capacity has no bound. "
            "Give a limit under [decision], or check fracture_gradient and the wells' rates."
        )


def largest_factor(limited: Callable[[float], np.ndarray], limits: np.ndarray) -> tuple[float, int]:
    """The largest factor at which no value of `limited` exceeds its limit, and the position of the one that binds.

    Each value rises with the factor, and is followed by its own curve. Their maximum has kinks and flat parts, on
    which a general root finder would need twice the runs. The factor is 0 if even the least one breaks a limit.

    >>> factor, binding = largest_factor(lambda f: np.array([f**0.8, max(f - 2, 0)]), np.array([4, 0.5]))
    >>> round(factor, 2), binding
    (2.5, 1)
    """
    tried: dict[float, np.ndarray] = {}
    factor, safe, unsafe = 1.0, 0.0, np.inf
    for _ in range(_MOST_RUNS):
        tried[factor] = limited(factor)
        safe, unsafe = (safe, factor) if (tried[factor] > limits).any() else (factor, unsafe)
        factors = np.array(sorted(tried))
        curves = np.transpose([tried[each] for each in factors])
        roots = [_root(factors, curve, limit) for curve, limit in zip(curves, limits, strict=True)]
        binding = int(np.argmin(roots))
        is_near = abs(tried[factor][binding] - limits[binding]) < _NEAR * abs(limits[binding])
        is_settled = is_near and len(tried) > 1 and abs(roots[binding] / factor - 1) < _TOLERANCE
        if is_settled or unsafe <= (1 + 2 * _TOLERANCE) * safe:
            return float(np.clip(roots[binding], safe, unsafe)), binding
        if unsafe <= FACTORS[0] or safe >= FACTORS[1]:
            break
        # Each step is long enough to narrow the range.
        guess = np.clip(roots[binding], safe * (1 + _TOLERANCE), unsafe / (1 + _TOLERANCE))
        factor = float(np.clip(np.clip(guess, factor / _FARTHEST, factor * _FARTHEST), *FACTORS))
    return safe, binding


def _root(factors: np.ndarray, values: np.ndarray, limit: float) -> float:
    """The factor at which one value seems to reach its limit, from the runs so far at these rising `factors`."""
    from scipy.interpolate import PchipInterpolator

    below, above = factors[values <= limit].max(initial=0), factors[values > limit].min(initial=np.inf)
    # A mass outside a licence is zero until the plume gets there, and those runs say nothing of its slope.
    x, y = factors[values != 0], values[values != 0] - limit
    if len(factors) == len(x) == 1:
        x, y = np.append(0, x), np.append(-limit, y)
    root = np.nan
    if len(x) > 1 and y.min() <= 0 < y.max():
        root = PchipInterpolator(x, y).roots(extrapolate=False).max()
    elif len(x) > 1:
        nearest = slice(2) if y[0] > 0 else slice(-2, None)
        slope = np.diff(y[nearest]).item() / np.diff(x[nearest]).item()
        root = x[nearest][0] - y[nearest][0] / slope if slope > 0 else np.nan
    if below <= root <= above and root > 0:
        return float(root)
    return np.inf if np.isinf(above) else float(np.sqrt(below * above) if below else above / 4)
