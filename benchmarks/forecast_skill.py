"""CRPS and coverage of belkit's forecasters at 200 members, beside the peers and the limit.

python benchmarks/forecast_skill.py [--peers peers.json] [--utsira utsira.npz] [--limit]

CRPS is a share of the prior's. A peer's is that of its best setting on that problem.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import problems

import belkit as bk
from belkit.stats.scores import coverage, crps

METHODS = {
    "DF": lambda noise: bk.DirectForecast(noise=noise),
    "DF 99.9%": lambda noise: bk.DirectForecast(variance=0.999, noise=noise),
    "tuned": lambda noise: bk.TunedForecast(noise=noise),
}


def score(forecast, problem, members=200, truths=problems.COMPARED, seeds=problems.SEEDS):
    """Mean CRPS and coverage of forecast(d, h, observed) over several priors."""
    results = []
    for seed in seeds:
        d, h, observed, truth = problem.split(seed, members, truths)
        samples = forecast(d, h, observed)
        results.append([crps(samples, truth).mean(), coverage(samples, truth).mean()])
    return np.mean(results, axis=0)


def fitted(model):
    return lambda d, h, observed: model.fit(d, h).sample(observed, 200)


def prior(d, h, observed):
    return np.broadcast_to(h, (len(observed), *h.shape))


def row(name, problem, peers, limit):
    unit = score(prior, problem)[0]
    scores = {peer: min(tried.values(), default=[np.inf]) for peer, tried in peers.get(name, {}).items()}
    best = min((result[0] for result in scores.values()), default=np.nan)
    scores |= {method: score(fitted(make(problem.noise)), problem) for method, make in METHODS.items()}
    cells = {
        m: f"{r[0] / unit:.3f} ({r[1]:.0%})" if np.isfinite(r[0]) else "fails" for m, r in scores.items()
    }
    change = scores["tuned"][0] / best - 1
    cells["tuned against best peer"] = f"{change:+.1%}"
    cells["limit (members)"] = ""
    if limit and name.startswith(problems.MAIN):
        members = min(len(problem.d) - problems.COMPARED, 10_000)
        most = score(fitted(bk.TunedForecast(noise=problem.noise)), problem, members)[0]
        cells["limit (members)"] = f"{most / unit:.3f} ({members:,})"
    return {"problem": name, **cells}, change


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--utsira")
    parser.add_argument(
        "--limit", action="store_true", help="also fit the main problems on up to 10,000 members"
    )
    arguments = parser.parse_args()
    peers = json.loads(arguments.peers.read_text()) if arguments.peers else {}
    changes = {}
    for name, problem in problems.load(arguments.utsira).items():
        cells, change = row(name, problem, peers, arguments.limit)
        if not changes:
            print("|", " | ".join(cells), "|\n" + "|---" * len(cells) + "|")
        print("|", " | ".join(cells.values()), "|", flush=True)
        changes[name] = change
    main = [change for name, change in changes.items() if name.startswith(problems.MAIN)]
    for which, values in (("the main problems", main), ("all", list(changes.values()))):
        print(f"\nAgainst the best peer, on {which}: mean {np.mean(values):+.1%}, worst {max(values):+.1%}.")
