"""Make samples distinct, and join those of several groups, while each value keeps its distribution."""

import numpy as np

from belkit.stats.steps.scales import standardised

# These bound the work, and do not shape the result.
_PROBES, _PAIRED_AT_ONCE = 100, 250


def repeated_values(h: np.ndarray) -> np.ndarray:
    """The values on which two members of `h` (N, q) agree in some column, such as no leak: its point masses."""
    ordered = np.sort(h, axis=0)
    return np.unique(ordered[1:][ordered[1:] == ordered[:-1]])


def distinct(
    samples: np.ndarray, members: np.ndarray, masses: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """`samples` (n, q), which follow the errors of `members` (n,), with those that repeat a member moved apart.

    Of k members, a kernel that keeps the covariance reaches the nearest sqrt(k). Each column then takes back
    its own values in the new order, so its humps, tails and point `masses` stay.
    """
    _, firsts, counts = np.unique(members, return_index=True, return_counts=True)
    repeats = np.delete(np.arange(len(members)), firsts)
    if not repeats.size:
        return samples
    # n / sqrt(k), where k = n^2 / sum(counts^2) is the effective number of members.
    near = min(int(np.linalg.norm(counts)), len(members) - 1)
    z = standardised(samples)
    probes, squares = z[:_PROBES], np.einsum("ij,ij->i", z, z)
    reach = np.partition(squares[:_PROBES, None] + squares - 2 * probes @ z.T, near)[:, near]
    share = np.clip(np.median(reach) / (squares.mean() or 1), 0, 1)
    kernel = rng.standard_normal((len(repeats), len(probes))) @ probes / np.sqrt(len(probes))
    z[repeats] = np.sqrt(1 - share) * z[repeats] + np.sqrt(share) * kernel
    moved = np.empty(z.shape[::-1])
    np.put_along_axis(moved, z.T.argsort(), _smoothed(np.sort(samples.T), masses, near // 2, rng), axis=1)
    return moved.T


def pairing(wanted: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """The order (n,) of the rows `drawn` (n, k) that goes best with the rows `wanted`, whatever their mean and size."""
    from scipy.optimize import linear_sum_assignment

    if drawn.shape[1] == 1:
        return drawn[:, 0].argsort()[wanted[:, 0].argsort().argsort()]
    wanted, drawn = (x - x.mean(axis=0) for x in (wanted, drawn))
    parts = np.array_split(np.arange(len(drawn)), -(-len(drawn) // _PAIRED_AT_ONCE))
    return np.concatenate([rows[linear_sum_assignment(-wanted[rows] @ drawn[rows].T)[1]] for rows in parts])


def _smoothed(ordered: np.ndarray, masses: np.ndarray, places: int, rng: np.random.Generator) -> np.ndarray:
    """Sorted rows (q, n), with each value that is no point mass spread evenly about itself.

    It reaches so many `places` on its denser side, and so never into the void between two humps. Where it
    repeats too often for that, it reaches halfway to the nearest other value.
    """
    at = np.arange(ordered.shape[1])
    below, above = ordered[:, (at - places).clip(0)], ordered[:, (at + places).clip(max=at[-1])]
    gaps = np.diff(ordered, prepend=-np.inf).ravel()
    starts = np.flatnonzero(gaps)
    lengths = np.diff(starts, append=ordered.size)
    nearest = np.minimum(gaps[starts], np.r_[gaps[starts[1:]], np.inf])
    least = np.repeat(np.where(np.isinf(nearest), 0, nearest / 2), lengths).reshape(ordered.shape)
    reach = np.maximum(np.minimum(ordered - below, above - ordered), least)
    return np.sort(ordered + np.where(np.isin(ordered, masses), 0, reach) * rng.uniform(-1, 1, len(at)))
