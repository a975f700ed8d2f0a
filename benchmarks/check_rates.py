"""Error rates of the checks on problems whose answer is known.

python benchmarks/check_rates.py [falsify] [voids] [instruments] [lasting] [options] [dgsa] [posterior] [information]
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import exp1
from scipy.stats import norm

import belkit as bk
from belkit.stats import inputs
from belkit.stats.falsification import METHODS
from belkit.stats.noise import Noise, lasting_errors
from belkit.stats.scores import coverage

NOISE = 0.02


def curves(rng, count, values, skew):
    """Smooth curves from five modes: Gaussian, or log-normal with sigma near `skew`."""
    modes = np.cos(np.outer(np.arange(5), np.linspace(0, np.pi, values))) / 2.0 ** np.arange(5)[:, None]
    x = rng.standard_normal((count, 5)) @ modes
    return 0.2 * (np.exp(skew * x) if skew else x)


def rejected(trials, members=200, values=200, skew=0, noise=NOISE, fault=lambda truth: truth, **options):
    """The share of trials falsified, each with a new prior and a new truth."""
    rng, count = np.random.default_rng(1), 0
    for seed in range(trials):
        d = curves(rng, members + 1, values, skew)
        d_obs = fault(d[0]) + noise * rng.standard_normal(values)
        count += bk.falsify(d[1:], d_obs, noise, seed, **options).falsified
    return count / trials


def zigzag(truth):
    return truth + 3 * NOISE * (-1) ** np.arange(len(truth))


def drift(truth):
    """One gauge of five drifts to three noise deviations."""
    return truth + np.r_[np.linspace(0, 3 * NOISE, len(truth) // 5), np.zeros(len(truth) - len(truth) // 5)]


def shifted(truth):
    """The mean level is four prior deviations."""
    return truth - truth.mean() + 4 * 0.2


def falsify():
    for case in [
        {"values": 40},
        {},
        {"values": 1000},
        {"skew": 1},
        {"noise": 0},
        {"members": 20},
    ]:
        print("true prior", case, rejected(1000, **case))
    for fault in (zigzag, drift, shifted):
        for case in [{"values": 40}, {}, {"values": 1000}, {"skew": 1}]:
            if not (fault is shifted and "skew" in case):  # no outlier under the log-normal prior
                print(fault.__name__, case, rejected(200, fault=fault, **case))


def voids():
    """Data 50 noise deviations below every member of a skewed prior, and midway between two scenarios."""
    rng, ramp = np.random.default_rng(1), np.linspace(1, 2, 20)
    priors = {
        "skewed": (lambda a, b: np.exp(a) * ramp, lambda d: d.min(axis=0) - 50 * NOISE),
        "scenarios": (lambda a, b: (3 * np.sign(a) + 0.3 * b) * ramp, lambda d: 0 * ramp),
    }
    for name, (make, wrong) in priors.items():
        verdicts = []
        for seed in range(1000):
            d, error = make(*rng.standard_normal((2, 201, 1))), NOISE * rng.standard_normal(20)
            verdicts.append(
                [bk.falsify(d[1:], x + error, NOISE, seed).falsified for x in (d[0], wrong(d[1:]))]
            )
        print(name, "false alarms, caught", np.mean(verdicts, axis=0))


def instruments():
    """A step halfway through a gauge's 36 readings, beside a survey of 200 values and three more gauges."""
    rng, months = np.random.default_rng(1), np.linspace(1, 2, 36)
    shapes = rng.normal(size=(40, 200)) * 0.7 ** np.arange(40)[:, None] ** 0.5
    names = np.repeat(["gauge", "survey", "b", "c", "d"], [36, 200, 36, 36, 36])
    print(
        "members, step in deviations: alone; with the survey, unnamed and named; with all; the gauge blamed"
    )
    for count, step in [(count, step) for count in (80, 200) for step in (0, 3, 5, 10)]:
        verdicts = []
        for seed in range(200 if step else 500):
            z = rng.normal(size=(count + 1, 45))
            gauge, survey = (
                np.exp(0.3 * z[:, :1]) * months + 0.1 * z[:, 1:2],
                np.tanh(z[:, 5:] @ shapes - 2) / 10,
            )
            d = np.c_[gauge, survey, np.kron(np.exp(0.3 * z[:, 2:5]), months)]
            d_obs = d[0] + NOISE * (rng.normal(size=344) - step * (np.arange(344) // 18 == 1))
            checks = [
                bk.falsify(d[1:, :p], d_obs[:p], NOISE, seed, instruments=given)
                for p, given in ((36, None), (236, None), (236, names[:236]), (344, names))
            ]
            verdicts.append([*(check.falsified for check in checks), "gauge" in checks[-1].failed])
        print(count, step, np.mean(verdicts, axis=0), flush=True)


def lasting():
    """Eight years of a pressure gauge: the coverage of its forecast for year 30, and false alarms."""

    def gauge(z, years):
        k, storage, thickness = 200 * np.exp(0.8 * z[:, :1]), np.exp(0.5 * z[:, 1:2]), np.exp(0.3 * z[:, 2:])
        return 60 / (k * thickness) * exp1(180 * storage / (k * years))

    for a_year in (12, 52):
        years = np.arange(1, 8 * a_year + 1) / a_year
        truly = {
            "independent": np.eye(len(years)),
            "a year's memory": np.exp(-abs(years[:, None] - years)),
            "half drift": (np.eye(len(years)) + np.outer(years, years) / np.mean(years**2)) / 2,
        }
        for error_years in (0, None):
            assumed, results = Noise.of_blocks([lasting_errors(years, NOISE, error_years)]), []
            for seed in range(12):
                rng = np.random.default_rng(seed)
                prior, truths = rng.normal(size=(200, 3)), rng.normal(size=(100, 3))
                d = inputs.members(gauge(prior, years), "d")
                model = bk.TunedForecast(noise=assumed, lower=0).fit(d, gauge(prior, 30))
                for covariance in truly.values():
                    errors = NOISE * Noise.of_blocks([covariance]).draw(rng, 100)
                    seen = inputs.within_reach(gauge(truths, years) + errors, d, assumed)
                    alarms = [bk.falsify(d, each, assumed, seed).falsified for each in seen[:40]]
                    results.append(
                        [coverage(model.sample(seen, 100), gauge(truths, 30)).mean(), np.mean(alarms)]
                    )
            means = np.reshape(results, (-1, len(truly), 2)).mean(axis=0)
            cells = [
                f"{name} {held:.0%} ({alarms:.1%})" for name, (held, alarms) in zip(truly, means, strict=True)
            ]
            print(f"{a_year} a year, error_years {error_years}:", "; ".join(cells), flush=True)


def options():
    for method in METHODS[1:]:
        faults = {
            fault.__name__: rejected(50, values=40, fault=fault, method=method) for fault in (zigzag, shifted)
        }
        print(method, "true prior", rejected(400, values=40, method=method), faults)


def dgsa():
    rng, rows = np.random.default_rng(1), []
    for kind, draw in [
        ("normal", rng.standard_normal),
        ("log-normal", lambda size: rng.lognormal(0, 2, size)),
    ]:
        for seed in range(100):
            x = np.c_[rng.standard_normal((200, 3)), draw((200, 531))]
            table = bk.dgsa(x, x[:, :3] @ [1, 1, 1], seed)
            real, noise = table[:3], table[3:]
            rows.append(
                {
                    "noise": kind,
                    "real found": real.sensitive.sum(),
                    "noise flagged": noise.sensitive.sum(),
                    "false discovery rate": noise.sensitive.sum() / max(table.sensitive.sum(), 1),
                    "paper's rule": noise.paper_rule.sum(),
                    "any class above 1": (noise.largest > 1).sum(),
                    "p < 0.05": (noise.p_value < 0.05).mean(),
                }
            )
    print(pd.DataFrame(rows).groupby("noise").mean().round(3).to_string())
    for members in (200, 500, 2000):
        runs = []
        for seed in range(20):
            x = rng.uniform(-np.pi, np.pi, (members, 4))
            y = np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2
            runs.append(bk.dgsa(x, y, seed).sensitivity)
        print("Ishigami x1, x2, x3, dummy at", members, np.mean(runs, axis=0).round(2))


def posterior():
    model, rng = bk.DirectForecast(noise=NOISE, variance=0.999), np.random.default_rng(1)
    for name, fault, trials in [("true prior", np.asarray, 300), ("zigzag", zigzag, 50)]:
        count = 0
        for seed in range(trials):
            d = curves(rng, 201, 40, skew=0)
            d_obs = fault(d[0]) + NOISE * rng.standard_normal(40)
            count += bk.posterior_check(model, d[1:], d_obs, seed=seed).falsified
        print("posterior check,", name, count / trials)


def information():
    """Invest in h ~ N(mean, 1) or not, after seeing h through unit noise or seeing something else."""
    rng = np.random.default_rng(1)
    for mean in (0, 0.3):
        sd = np.sqrt(0.5)
        for useful, exact in [(1, sd * norm.pdf(mean / sd) - mean * norm.cdf(-mean / sd)), (0, 0)]:
            rows = []
            for seed in range(100):
                h, other = rng.normal(mean, 1, (2, 200))
                result = bk.cross_validate(bk.DirectForecast(noise=1), h if useful else other, h, seed=seed)
                worth = bk.value_of_information(result.samples * [0, 1], result.truths * [0, 1])
                rows.append([worth.value, worth.error, abs(worth.value - exact) <= 2 * worth.error])
            print(f"mean {mean}, exact {exact:.3f}: value, error, within two", np.mean(rows, axis=0).round(3))


if __name__ == "__main__":
    for study in (falsify, voids, instruments, lasting, options, dgsa, posterior, information):
        if study.__name__ in sys.argv or len(sys.argv) == 1:
            study()
