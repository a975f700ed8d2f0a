"""Simulated ES-MDA with scenarios, beside the tuned forecast, and the rule that picks one of the two.

python benchmarks/forecast_scenarios.py [TRUTHS] [PROBLEM ...]

Each truth has its own prior of 200 members. CRPS is a share of the prior's, with P10-P90's coverage in brackets.
"""

import sys

import numpy as np

import belkit as bk
from belkit.stats.inputs import members, within_reach
from belkit.stats.noise import Noise
from belkit.stats.scores import coverage, crps
from belkit.stats.smoothing import inflations, prefer_smoother, smoother_step

YEARS, MEMBERS, STEPS = np.arange(1.0, 9), 200, 4
OFFSETS = np.random.default_rng(0).normal(size=(100, 3))
SHAPES = np.random.default_rng(1).normal(size=(2, 40, 200)) / np.arange(1, 41)[:, None] ** 0.7


def fault(multipliers):
    """A gauge behind a fault, and its pressure in year 25. Unknowns are standard normal, and `s` is the option."""

    def run(x, s):
        k, storage, m = np.exp(0.6 * x[:, :1]), np.exp(0.3 * x[:, 1:2]), np.take(multipliers, s[:, :1])
        c = k * m / (m + 0.02)
        rise = (1 - np.exp(-c * np.r_[YEARS, 25] / storage / 2)) / c * 0.5 + 0.3 / k
        return rise[:, :-1], rise[:, -1:]

    return run


def no_direction(x, s):
    return x[:, :1] ** 2 * YEARS / 8 + 0.3 * x[:, 1:2], x[:, :1]


def either_side(x, s):
    """The option turns the gauge's response round, and the data cannot tell which it is."""
    return (2 * s - 1) * x[:, :1] * YEARS / 8, x[:, :1] + 0.3 * x[:, 1:2]


def realisations(x, s):
    a = OFFSETS[s[:, 0]]
    d = (a[:, :1] + 0.5 * x[:, :1]) * YEARS / 8 + 0.3 * a[:, 1:2] * np.cos(YEARS)
    return d, a[:, :1] + 0.5 * a[:, 2:] + x[:, :1] + 0.5 * x[:, 1:2]


def rare(x, s):
    """The last of 50 options is the only one with a step in the data."""
    return x[:, :1] * YEARS / 8 + (s == 49) * (YEARS > 4), x[:, :1] + 0.5 * x[:, 1:2] + 3 * (s == 49)


def outline(x, s):
    """200 clipped distances to an outline, which 40 unknowns shape."""
    now = np.tanh(x @ SHAPES[0] / 3 + 0.3 * s)
    return now, np.tanh(x @ (SHAPES[0] + 0.3 * SHAPES[1])[:, :10] / 3 + 0.3 * s)


# The model, its unknowns, the options of each choice, the noise, and the truth's options if they are not drawn.
PROBLEMS = {
    "five options": (fault([1e-4, 1e-3, 1e-2, 0.1, 1]), 2, [5], 0.02, None),
    "three options": (fault([1e-3, 0.03, 1]), 2, [3], 0.02, None),
    "five options, two idle choices": (fault([1e-4, 1e-3, 1e-2, 0.1, 1]), 2, [5, 4, 3], 0.02, None),
    "one option": (fault([0.01]), 2, [1], 0.02, None),
    "size without direction": (no_direction, 2, [1], 0.02, None),
    "either side": (either_side, 2, [2], 0.05, None),
    "100 realisations": (realisations, 2, [100], 0.1, None),
    "rare option": (rare, 2, [50], 0.1, 49),
    "outline": (outline, 40, [1], 0.05, None),
    "outline, three options": (outline, 40, [3], 0.05, None),
}


def trial(seed, run, unknowns, options, sd, true_option):
    """CRPS and coverage of the prior, the tuned forecast and the smoother, and whether the rule takes the last."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((MEMBERS + 1, unknowns))
    s = np.column_stack([np.r_[rng.integers(k), rng.permutation(MEMBERS) % k] for k in options])
    s[0] = s[0] if true_option is None else true_option
    (d_true, *d), (truth, *h) = run(x, s)
    x, s, d, h = x[1:], s[1:], np.array(d), np.array(h)
    noise = Noise.of(sd, members(d, "d"))
    d_obs = within_reach(d_true + noise.draw(rng, 1), members(d, "d"), noise)
    tuned = bk.TunedForecast(noise=sd).fit(d, h).sample(d_obs, 400)[0]
    for inflation in inflations(STEPS):
        x, s = smoother_step(x, run(x, s)[0], d_obs[0], noise, inflation, rng, s)
    d_updated, smoothed = run(x, s)
    scores = [[crps(each, truth).mean(), coverage(each, truth).mean()] for each in (h, tuned, smoothed)]
    return scores, prefer_smoother(d, d_updated, d_obs[0], noise)[0]


if __name__ == "__main__":
    truths, names = int(sys.argv[1]) if sys.argv[1:] else 200, sys.argv[2:] or PROBLEMS
    print("| problem | tuned | smoother | by the rule | smoother taken |\n|---|---|---|---|---|")
    for name in names:
        scores, taken = map(
            np.array, zip(*(trial(seed, *PROBLEMS[name]) for seed in range(truths)), strict=True)
        )
        prior, tuned, smoothed = scores.transpose(1, 0, 2)
        means = [each.mean(axis=0) for each in (tuned, smoothed, np.where(taken[:, None], smoothed, tuned))]
        cells = [f"{score / prior[:, 0].mean():.3f} ({held:.0%})" for score, held in means]
        print("|", " | ".join([name, *cells, f"{taken.mean():.0%}"]), "|", flush=True)
