"""What other columns cost a forecast, with and without `groups`: CRPS as a share of the prior's, and coverage.

python benchmarks/forecast_groups.py
"""

import numpy as np
import problems
from forecast_skill import prior, score

import belkit as bk


def beside(noise, others, grouped):
    """The tuned forecast of h, when it is fitted together with the columns `others(d)`."""

    def forecast(d, h, observed):
        wide = np.hstack([h, others(d)])
        groups = np.arange(wide.shape[1]) < h.shape[1] if grouped else None
        model = bk.TunedForecast(noise=noise, groups=groups).fit(d, wide)
        return np.vstack([model.sample(some, 100)[..., : h.shape[1]] for some in np.array_split(observed, 5)])

    return forecast


def unrelated(d):
    return np.random.default_rng(0).normal(size=(len(d), 50))


def smooth_map(d):
    """1,000 cells, shaped by one of the data and by 19 unknowns that the data do not see."""
    weights = np.c_[(d[:, -1] - d[:, -1].mean()) / d[:, -1].std(), unrelated(d)[:, :19]]
    return np.tanh(weights @ np.cos(np.outer(range(20), np.linspace(0, np.pi, 1000))) / 3)


if __name__ == "__main__":
    cases = {"alone": (lambda d: d[:, :0], False)}
    for others in (unrelated, smooth_map):
        cases |= {others.__name__: (others, False), f"{others.__name__}, in groups": (others, True)}
    print("| problem |", " | ".join(cases), "|\n" + "|---" * (len(cases) + 1) + "|")
    for name in ("skewed", "two_humped", "fronts", "sparse"):
        problem = problems.load()[name]
        unit = score(prior, problem)[0]
        results = [score(beside(problem.noise, *case), problem) for case in cases.values()]
        print(
            f"| {name} |",
            " | ".join(f"{crps / unit:.3f} ({held:.0%})" for crps, held in results),
            "|",
            flush=True,
        )
