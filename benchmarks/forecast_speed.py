"""Time and peak memory of the forecasters, each case in a process of its own, on one thread.

python benchmarks/forecast_speed.py [--utsira utsira.npz] [--peers-python peers/bin/python] [--skip-large]
"""

import argparse
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import problems
from threadpoolctl import threadpool_limits

import belkit as bk

METHODS = ("DirectForecast", "EsmdaForecast", "TunedForecast")
MAP_VALUES = 100_000


def as_map(x):
    """A smooth map with some roughness, 100,000 values for each member of x."""
    rng = np.random.default_rng(0)
    waves = np.cos(np.outer(np.arange(x.shape[1]), np.linspace(0, np.pi, MAP_VALUES)))
    return x @ waves + 0.1 * x.std() * rng.standard_normal((len(x), MAP_VALUES))


def arrange(case, problem):
    """d, h, the observations and the number of samples."""
    d, h, observed, _ = problem.split(0)
    match case:
        case "fit and 1,000 samples":
            return d, h, observed[0], 1000
        case "one forecast value":
            return d, h[:, -1], observed[0], 1000
        case "one fold of five: 40 x 100 samples":
            return d[:160], h[:160], observed[:40], 100
        case "200 observations x 200 samples":
            return d, h, observed, 200
        case "10,000 members":
            pool = problem if len(problem.d) >= 10_000 else problems.paper_sized()
            return pool.d[:10_000], pool.h[:10_000], pool.d[0], 1000
        case "a map as data":
            d = as_map(d)
            return d, h, d[0], 1000
        case "a map as forecast":
            return d, as_map(h), observed[0], 1000


SMALL = {
    "fit and 1,000 samples": "50 ms; tuned 1 s",
    "one forecast value": "",
    "one fold of five: 40 x 100 samples": "",
    "200 observations x 200 samples": "a twentieth of DSI's",
}
LARGE = dict.fromkeys(("10,000 members", "a map as data", "a map as forecast"), "fit in 60 s and 4 GB")


def measure(method, case, utsira):
    """The median seconds to fit and to sample, and the process's peak memory in GB."""
    problem = problems.paper_sized(utsira)
    d, h, observed, n = arrange(case, problem)
    model, times = getattr(bk, method)(noise=problem.noise), []
    with threadpool_limits(1):
        for _ in range(7 if case in SMALL else 1):
            start = time.perf_counter()
            model.fit(d, h)
            fitted = time.perf_counter()
            model.sample(observed, n)
            times.append([fitted - start, time.perf_counter() - fitted])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return *np.median(times, axis=0), peak / 1e9


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--utsira")
    parser.add_argument("--peers-python")
    parser.add_argument("--skip-large", action="store_true")
    arguments = parser.parse_args()
    print("| case | target | method | fit, s | sample, s | peak GB |\n|---|---|---|---|---|---|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for case, target in (SMALL if arguments.skip_large else SMALL | LARGE).items():
            for method in METHODS:
                fit, sample, peak = pool.submit(measure, method, case, arguments.utsira).result()
                print(f"| {case} | {target} | {method} | {fit:.4f} | {sample:.4f} | {peak:.2f} |", flush=True)
    if arguments.peers_python:
        command = [arguments.peers_python, Path(__file__).with_name("peers_forecast.py"), "--time"]
        subprocess.run(command + (["--utsira", arguments.utsira] if arguments.utsira else []), check=True)
