"""The share of unseen truths inside P10-P90, over the range of each setting, at 200 members.

python benchmarks/coverage_forecasts.py [--utsira utsira.npz]
"""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np
import problems

import belkit as bk
from belkit.stats.scores import coverage

VARIANCES, ITERATIONS, LEVELS = (0.7, 0.9, 0.99, 0.999), (1, 4, 16), (0.01, 0.1, 1.0)
PRIORS, TRUTHS = 8, 150


def models(noise):
    """Each method at each of its settings."""
    direct = [bk.DirectForecast(variance=v, noise=noise) for v in VARIANCES]
    esmda = [
        bk.EsmdaForecast(variance=v, iterations=k, noise=noise) for v, k in product(VARIANCES, ITERATIONS)
    ]
    return {
        "DF": direct,
        "DF-ES-MDA": esmda,
        "tuned": [bk.TunedForecast(noise=noise)],
        "DF as published": [replace(model, as_published=True) for model in direct],
        "DF-ES-MDA as published": [replace(m, as_published=True) for m in esmda if m.iterations == 4],
    }


def covered(model, problem):
    """Coverage of all truths, then of the thirds with the lowest and the highest forecast median."""
    results = []
    for seed in range(PRIORS):
        d, h, observed, truth = problem.split(seed, truths=TRUTHS)
        samples = model.fit(d, h).sample(observed, 100)
        order = np.median(samples, axis=1).argsort(axis=0)
        inside = np.take_along_axis(coverage(samples, truth), order, axis=0)
        results.append([inside.mean(), inside[: TRUTHS // 3].mean(), inside[-TRUTHS // 3 :].mean()])
    return np.mean(results, axis=0)


def span(values):
    return "-".join(dict.fromkeys(f"{100 * end:.0f}" for end in (values.min(), values.max())))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--utsira")
    chosen = problems.load(parser.parse_args().utsira)
    print("| problem | method | coverage, % | lowest third | highest third |\n|---|---|---|---|---|")
    for name in [name for name in ("utsira_10%", "skewed") if name in chosen]:
        results = {}
        for level in LEVELS:
            problem = replace(chosen[name], level=level)
            for method, settings in models(problem.noise).items():
                results.setdefault(method, []).extend(covered(model, problem) for model in settings)
        for method, table in results.items():
            cells = [name.removesuffix("_10%"), method, *map(span, np.transpose(table))]
            print("|", " | ".join(cells), "|", flush=True)
