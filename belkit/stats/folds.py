"""Deal members into folds, and draw them evenly."""

import numpy as np


def originals(d: np.ndarray, h: np.ndarray) -> np.ndarray:
    """For each member, the first row that it is a copy of, (N,). Copies must be held out together.

    Where over a twentieth of the members agree, as when nothing happens in them, that is the prior's
    own weight on one outcome, and each counts as an original.
    """
    seen: dict[int, int] = {}
    rows = zip(d, h, strict=True)
    first = np.array([seen.setdefault(hash((a.tobytes(), b.tobytes())), i) for i, (a, b) in enumerate(rows)])
    return np.where(np.bincount(first)[first] > max(3, len(d) / 20), np.arange(len(d)), first)


def first_alike(h: np.ndarray) -> np.ndarray:
    """For each column of `h` (N, q), the first that equals it in every member, (q,)."""
    seen: dict[bytes, int] = {}
    # Adding zero turns -0.0 into 0.0.
    return np.array([seen.setdefault((column + 0.0).tobytes(), i) for i, column in enumerate(h.T)])


def folds(first: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A fold for each member, (N,), the same for the copies that `originals` found."""
    distinct, family = np.unique(first, return_inverse=True)
    return rng.permutation(len(distinct))[family] % count


def evenly(size: int, n: int, rng: np.random.Generator) -> np.ndarray:
    """n of range(size) in random order, each used as nearly as possible equally often."""
    return rng.permutation(np.resize(rng.permutation(size), n))


def stratified(n: int, rng: np.random.Generator) -> np.ndarray:
    """n uniform numbers in random order, one from each n-th of (0, 1)."""
    return (rng.permutation(n) + rng.random(n)) / max(n, 1)
