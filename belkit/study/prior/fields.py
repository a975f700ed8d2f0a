"""Gaussian random fields, and the rock and conditions that they stand for."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from belkit.flow import GRAVITY
from belkit.study.prior.site import Site
from belkit.study.settings.site import FieldSettings, PriorSettings, SiteSettings

# Each field's meaning and unit, in the order in which DF-SMD conditions them: structure, rock, fluids.
FIELDS = {
    "top": ("caprock depth", "m"),
    "thickness": ("thickness", "m"),
    "porosity": ("porosity", "1"),
    "permeability": ("permeability", "mD"),
    "temperature": ("temperature", "degC"),
    "pressure": ("pressure", "MPa"),
}
# Correlation lengths (m) for a basin. They shrink in proportion on a site under _BASIN m across.
_LENGTHS = {"top": 10e3, "thickness": 20e3, "porosity": 20e3, "permeability": 20e3}
_BASIN = 50e3
# Published ranges are limits ("up to"), so they stand three standard deviations out.
_RANGE_IN_DEVIATIONS = 3
_ROUGH_SHARES = 0.001, 0.03, 0.1, 0.3, 1.0


def random_fields(prior: PriorSettings) -> dict[str, FieldSettings]:
    """The settings of the fields that are switched on."""
    fields = {name: getattr(prior, "caprock" if name == "top" else name) for name in FIELDS}
    fields = {name: field for name, field in fields.items() if field}
    if _rock_goes_together(prior):
        stated = fields["porosity" if fields["permeability"].length is None else "permeability"]
        for name in "porosity", "permeability":
            fields[name] = fields[name].model_copy(
                update={"length": stated.length, "azimuth": stated.azimuth}
            )
    return fields


def lengths(site: Site, name: str, field: FieldSettings) -> tuple[float, float]:
    """A field's correlation lengths (m) along its azimuth and across it."""
    across = np.sqrt(len(site.centres[0]) * np.prod(site.base.spacing))
    default = _LENGTHS.get(name, _BASIN) * min(1, across / _BASIN)
    along, sideways = np.broadcast_to(default if field.length is None else field.length, 2).tolist()
    return along, sideways


def draw_fields(site: Site, prior: PriorSettings, stream: Callable[[str], Any]) -> dict[str, np.ndarray]:
    """Standard normal fields (cells,): each is one level for the whole aquifer, plus a pattern."""
    weights, parts = {}, {}
    for name, field in random_fields(prior).items():
        kernels, rng = _kernels(site, lengths(site, name, field), field.azimuth), stream(name)
        level, pattern = rng.standard_normal(), kernels @ rng.standard_normal(kernels.shape[1])
        weights[name] = np.sqrt([field.mean_share, 1 - field.mean_share])
        parts[name] = np.array(np.broadcast_arrays(level, pattern))
    if _rock_goes_together(prior):
        # Level goes with level and pattern with pattern, so that each field keeps its own mean_share.
        overlap = max(weights["porosity"] @ weights["permeability"], 1e-9)
        shared = np.clip(prior.rock_correlation / overlap, -1, 1)
        parts["permeability"] = shared * parts["porosity"] + np.sqrt(1 - shared**2) * parts["permeability"]
    return {name: weights[name] @ parts[name] for name in parts}


def _rock_goes_together(prior: PriorSettings) -> bool:
    return bool(prior.porosity and prior.permeability and prior.rock_correlation)


def properties(site: Site, drawn: SiteSettings, gaussian: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each of FIELDS (cells,) in its unit, honouring the values known at wells.

    The thickness is NaN where the member's scenario has no aquifer.
    """
    prior, maps = drawn.prior, site.mapped(drawn.aquifer)
    if prior.relief != 1:
        maps["top"] = _scale_relief(
            maps["top"], prior.relief, prior.relief_length / np.array(site.base.spacing[::-1])
        )
    inside, absent = site.base.inside, np.isnan(maps["top"] + maps["thickness"])
    values = {
        name: np.where(absent, getattr(site.base, name).values, grid)[inside] for name, grid in maps.items()
    }
    values["thickness"][absent[inside]] = np.nan
    fields = random_fields(prior)
    changes: dict[str, np.ndarray] = {}
    for name in FIELDS:
        normal = gaussian.get(name, np.zeros(1))
        if name == "permeability" and "porosity" in changes:
            normal = normal + prior.rock_correlation * changes["porosity"]
        if name in fields and fields[name].known:
            changes[name] = _kriged_change(site, drawn, name, normal, values)
            normal = normal + changes[name]
        values[name] = _stretch(name, normal, values, drawn)
    return values


def _stretch(name: str, normal: np.ndarray, base: dict[str, np.ndarray], drawn: SiteSettings) -> np.ndarray:
    """The property that standard normal values stand for. It rises with them."""
    prior = drawn.prior
    field = random_fields(prior).get(name)
    if name in ("thickness", "permeability"):
        return base[name] * np.exp(_spread(np.log(field.range) if field else (0, 0), normal))
    if name == "temperature":
        gradient = _skew(field.range, prior.median_gradient, normal) if field else prior.median_gradient
        below_seabed = np.maximum(base["top"] - prior.seabed_depth, 0)
        return prior.seabed_temperature + np.maximum(gradient, 0) / 1000 * below_seabed
    change = _spread(field.range if field else (0, 0), normal)
    if name == "top":
        return np.maximum(base["top"] + change, 0.0)
    if name == "porosity":
        return np.clip(base["porosity"] + change, 0.1 * base["porosity"], np.maximum(base["porosity"], 1))
    hydrostatic = drawn.fluids.brine_density * GRAVITY * base["top"] / 1e6
    return np.maximum(hydrostatic * (1 + change), 0.101325)


def _kriged_change(
    site: Site, drawn: SiteSettings, name: str, normal: np.ndarray, base: dict[str, np.ndarray]
) -> np.ndarray:
    """What simple kriging adds to a standard normal field so that it gives the values known at wells."""
    field, trials = random_fields(drawn.prior)[name], np.linspace(-12, 12, 4801)
    cells = [site.base.cell(x, y, f"The known {name}") for x, y, _ in field.known]
    if len(set(cells)) < len(cells):
        raise ValueError(f"Two known values of {name} lie in one cell. Give their mean.")
    curves = _stretch(name, trials[:, None], {key: values[cells] for key, values in base.items()}, drawn).T
    targets = []
    for (x, y, value), curve in zip(field.known, curves, strict=True):
        if not curve[0] < value < curve[-1]:
            raise ValueError(
                f"The known {name} of {value:g} at x={x:.0f} y={y:.0f} is far outside the prior, whose middle is "
                f"{curve[len(curve) // 2]:g} there. Check its unit, or widen the range."
            )
        targets.append(np.interp(value, curve, trials))
    covariance = _likeliest_covariance(site, name, field, cells, np.array(targets))
    return covariance @ np.linalg.solve(covariance[cells], targets - normal[cells])


def _likeliest_covariance(
    site: Site, name: str, field: FieldSettings, cells: list[int], known: np.ndarray
) -> np.ndarray:
    """The covariance (cells, wells) to krige with: as smooth as the standard normal values `known` at the wells allow.

    A smooth field can join close wells that differ only by swinging far out beyond them. So a share of the
    pattern may be rough, with an exponential correlation of the same length, and the wells say how much.
    """
    along, across = (
        (position[:, None] - position[cells]) / length
        for position, length in zip(_turned(site, field.azimuth), lengths(site, name, field), strict=True)
    )
    distance = np.hypot(along, across)
    best, least = np.empty(0), np.inf
    for rough in _ROUGH_SHARES:
        pattern = (1 - rough) * np.exp(-3 * distance**2) + rough * np.exp(-3 * distance)
        covariance = field.mean_share + (1 - field.mean_share + 1e-9) * pattern
        surprise = np.linalg.slogdet(covariance[cells])[1] + known @ np.linalg.solve(covariance[cells], known)
        if surprise < least - 1e-9:
            best, least = covariance, surprise
    return best


def _turned(site: Site, azimuth: float) -> tuple[np.ndarray, np.ndarray]:
    """The cells' positions along the azimuth and across it."""
    (x, y), angle = site.centres, np.radians(azimuth)
    return x * np.sin(angle) + y * np.cos(angle), x * np.cos(angle) - y * np.sin(angle)


@lru_cache(maxsize=6)
def _kernels(site: Site, lengths: tuple[float, float], azimuth: float) -> Any:
    """A sparse K (cells, nodes) with K K' = exp(-3 (distance / length)^2): Gaussian bumps on a turned lattice."""
    from scipy.sparse import csr_array

    nodes, weights, spacing = [], [], 1.25
    for position, length in zip(_turned(site, azimuth), lengths, strict=True):
        steps = (position - position.min())[:, None] / (spacing * length / np.sqrt(12))
        nearby = np.floor(steps).astype(np.int64) + np.arange(6)
        bump = np.exp(-0.5 * (spacing * (nearby - 2 - steps)) ** 2)
        nodes.append(nearby)
        weights.append(bump / np.linalg.norm(bump, axis=1, keepdims=True))
    numbers = nodes[0][:, :, None] * (nodes[1].max() + 1) + nodes[1][:, None, :]
    columns = np.unique(numbers.ravel(), return_inverse=True)[1]
    values = (weights[0][:, :, None] * weights[1][:, None, :]).ravel()
    return csr_array((values, columns, np.arange(0, values.size + 1, 36)))


def _scale_relief(top: np.ndarray, factor: float, cells: np.ndarray) -> np.ndarray:
    """The top with its bumps, of up to about `cells` across, multiplied by `factor`."""
    from scipy.ndimage import gaussian_filter

    known = np.isfinite(top)
    total, weight = (gaussian_filter(each, cells / 2) for each in (np.where(known, top, 0), known * 1.0))
    smooth = total / np.where(known, weight, np.nan)
    return smooth + factor * (top - smooth)


def _spread(bounds: tuple[float, float] | np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Standard normal values, scaled so that 99.7% of them lie between the bounds."""
    low, high = bounds
    return (low + high) / 2 + (high - low) / (2 * _RANGE_IN_DEVIATIONS) * normal


def _skew(bounds: tuple[float, float], median: float, normal: np.ndarray) -> np.ndarray:
    """As `_spread`, around a median that is off centre: a shifted log-normal through the three values."""
    low, high = bounds
    if np.isclose(low + high, 2 * median):
        return _spread(bounds, normal)
    ratio = (high - median) / (median - low)
    return median + (high - median) * (ratio ** (normal / _RANGE_IN_DEVIATIONS) - 1) / (ratio - 1)
