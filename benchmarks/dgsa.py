"""DGSA beside pyDGSA, on the same clusters and with the same number of resamples, on one thread.

python -m venv PEER && PEER/bin/pip install pyDGSA==1.1.1
python benchmarks/dgsa.py agreement PEER/bin/python
python benchmarks/dgsa.py speed PEER/bin/python
python benchmarks/dgsa.py scale
"""

import os
import subprocess
import sys
import tempfile
import timeit
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

from belkit.stats.sensitivity import cluster, dgsa, interactions

RESAMPLES = 3000  # pyDGSA's default


def problem(members, parameters):
    """Curves that depend on the first three parameters, two of which interact."""
    x = np.random.default_rng(0).standard_normal((members, parameters))
    t = np.linspace(0, 1, 200)
    return x, np.outer(x[:, 0], 1 + t) + np.outer(x[:, 1] * (1 + x[:, 2]), t) + np.outer(x[:, 2], 1 - t)


def peer(python, x, labels, method, seed=0):
    """pyDGSA's sensitivities, in belkit's order, and the seconds that they took."""
    with tempfile.TemporaryDirectory() as folder:
        case, result = Path(folder, "case.npz"), Path(folder, "result.npz")
        np.savez(case, x=x, labels=labels, pairs=method is interactions, resamples=RESAMPLES, seed=seed)
        command = [python, Path(__file__).with_name("dgsa_peer.py"), case, result]
        subprocess.run(command, check=True, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"})
        with np.load(result) as found:
            return found["sensitivity"], float(found["seconds"])


def difference(a, b):
    relative = a / b - 1
    rms = np.sqrt(np.mean(relative**2))
    return f"mean {relative.mean():+.1%}, rms {rms:.1%}, worst {abs(relative).max():.1%}"


def seconds(call, repeat=5):
    return np.median(timeit.repeat(call, number=1, repeat=repeat))


def on_percentiles(x, labels):
    """The sensitivity with the area taken on percentiles 1 to 99 only, which leaves out the tails."""
    rng, grid = np.random.default_rng(0), np.arange(1, 100)
    whole = np.percentile(x, grid, axis=0)[:, None]
    by_class = []
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        subsets = [rows, *(rng.permutation(len(x))[: len(rows)] for _ in range(RESAMPLES))]
        areas = np.abs(np.percentile(x[subsets], grid, axis=1) - whole).sum(axis=0)
        by_class.append(areas[0] / np.quantile(areas[1:], 0.95, axis=0))
    return np.mean(by_class, axis=0)


def pairs_on_percentiles(x, labels):
    """The same for interactions: within each class, the thirds of a second parameter are the classes."""
    thirds = (x[:, None] > np.quantile(x, [1 / 3, 2 / 3], axis=0)).sum(axis=1)
    classes = [labels == label for label in np.unique(labels)]
    given = [np.mean([on_percentiles(x[c], bins[c]) for c in classes], axis=0) for bins in thirds.T]
    return np.transpose(given)[~np.eye(x.shape[1], dtype=bool)]


def agreement(python):
    for method, parameters in [(dgsa, 20), (interactions, 5)]:
        normal, responses = problem(200, parameters)
        labels = cluster(responses)
        for kind, x in [("uniform", ndtr(normal)), ("normal", normal)]:
            ours = method(x, clusters=labels, resamples=RESAMPLES)["sensitivity"].to_numpy()
            theirs, again = (peer(python, x, labels, method, seed)[0] for seed in (0, 1))
            print(f"{method.__name__}, {kind}: correlation {np.corrcoef(ours, theirs)[0, 1]:.4f}")
            print("  belkit against pyDGSA:", difference(ours, theirs))
            print("  pyDGSA against itself:", difference(again, theirs))
            coarse = (on_percentiles if method is dgsa else pairs_on_percentiles)(x, labels)
            print("  percentiles against pyDGSA:", difference(coarse, theirs))


def speed(python):
    for method, parameters in [(dgsa, 534), (interactions, 20)]:
        x, responses = problem(200, parameters)
        labels = cluster(responses)
        ours = seconds(partial(method, x, clusters=labels, resamples=RESAMPLES))
        default = seconds(partial(method, x, responses))
        theirs = peer(python, x, labels, method)[1]
        print(
            f"{method.__name__}, {parameters} parameters: {ours:.3f} s against {theirs:.1f} s, "
            f"{theirs / ours:.0f} times as fast; {default:.3f} s by default, clustering included"
        )


def scale():
    for members in (2500, 5000, 10_000):
        call = partial(dgsa, *problem(members, 534))
        elapsed = seconds(call, repeat=1)
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        print(f"{members} members, 534 parameters: {elapsed:.2f} s, {peak / 1e6:.0f} MB")
        tracemalloc.stop()


if __name__ == "__main__":
    with threadpool_limits(1):
        {"agreement": agreement, "speed": speed, "scale": scale}[sys.argv[1]](*sys.argv[2:])
