"""Six tasks of the benchmark of simulation-based inference (Lueckmann et al. 2021), with 1,000 members.

python benchmarks/sbibm.py [SAMPLES] [TASK ...]     # needs BELKIT_REFERENCE_DATA

The score is a classifier's accuracy at telling our samples from the true posterior's: 0.5 is perfect. The
published scores take 10,000 samples, and fewer flatter ours. We are told the noise in the two linear tasks,
which the published methods are not. In the others each member's data already hold their noise.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import belkit as bk

N = 1000


def gaussian_linear(rng):
    p = rng.normal(0, 0.1**0.5, (N, 10))
    return p, p, {"noise": 0.1**0.5}


def gaussian_linear_uniform(rng):
    p = rng.uniform(-1, 1, (N, 10))
    return p, p, {"noise": 0.1**0.5, "lower": -1, "upper": 1}


def gaussian_mixture(rng):
    p = rng.uniform(-10, 10, (N, 2))
    return p + rng.choice([1, 0.1], (N, 1)) * rng.normal(size=p.shape), p, {"lower": -10, "upper": 10}


def two_moons(rng):
    p, angle, r = rng.uniform(-1, 1, (N, 2)), rng.uniform(-np.pi / 2, np.pi / 2, N), rng.normal(0.1, 0.01, N)
    shift = np.c_[0.25 - abs(p[:, 0] + p[:, 1]) / 2**0.5, (p[:, 1] - p[:, 0]) / 2**0.5]
    return np.c_[r * np.cos(angle), r * np.sin(angle)] + shift, p, {"lower": -1, "upper": 1}


def slcp(rng):
    p, (a, b) = rng.uniform(-3, 3, (N, 5)), rng.normal(size=(2, N, 4))
    rho = np.tanh(p[:, 4:])
    x, y = p[:, :1] + p[:, 2:3] ** 2 * a, p[:, 1:2] + p[:, 3:4] ** 2 * (rho * a + np.sqrt(1 - rho**2) * b)
    return np.stack([x, y], axis=2).reshape(N, 8), p, {"lower": -3, "upper": 3}


def sir(rng):
    p = np.array([0.4, 0.125]) * np.exp([0.5, 0.2] * rng.normal(size=(N, 2)))

    def slope(day, state):
        well, ill = state.reshape(2, N)
        return np.r_[-p[:, 0] * well * ill, p[:, 0] * well * ill - p[:, 1] * ill]

    start, days = np.repeat([1 - 1e-6, 1e-6], N), np.arange(0, 154, 17)
    ill = solve_ivp(slope, (0, 153), start, t_eval=days, rtol=1e-7, atol=1e-12).y[N:]
    return rng.binomial(1000, ill.clip(0, 1)).astype(float), p, {"lower": 0}


TASKS = {
    task.__name__: task
    for task in (gaussian_linear, gaussian_linear_uniform, gaussian_mixture, sir, slcp, two_moons)
}


def accuracy(true, ours):
    x, width = (np.vstack([true, ours]) - true.mean(axis=0)) / true.std(axis=0), 10 * true.shape[1]
    classifier = MLPClassifier((width, width), max_iter=10_000, random_state=1)
    # One of the published score's five folds: the same on average, and uncertain by under 0.01.
    train, test, known, truth = train_test_split(
        x, np.arange(len(x)) < len(true), test_size=0.2, random_state=1
    )
    return classifier.fit(train, known).score(test, truth)


def posteriors(folder, count):
    """For each of a task's observations, the true posterior's samples and ours, each from a new prior."""
    for case in sorted(folder.iterdir()):
        d, h, settings = TASKS[folder.name](np.random.default_rng(int(case.name)))
        model = bk.TunedForecast(**{"noise": 0} | settings).fit(d, h)
        true = pd.read_csv(case / "reference_posterior_samples.csv.bz2").to_numpy()[:count]
        yield true, model.sample(pd.read_csv(case / "observation.csv").to_numpy(), count)[0]


if __name__ == "__main__":
    root = Path(os.environ["BELKIT_REFERENCE_DATA"]) / "sbibm"
    count, names = int(sys.argv[1]) if sys.argv[1:] else 10_000, sys.argv[2:] or list(TASKS)
    table = pd.read_csv(root / "published.csv", index_col="task").loc[names]
    for name in names:
        table.loc[name, "tuned"] = np.mean([accuracy(*pair) for pair in posteriors(root / name, count)])
        print(name, table.loc[name, "tuned"].round(3), flush=True)
    table.loc["mean"] = table.mean()
    print(table.round(2).to_string())
