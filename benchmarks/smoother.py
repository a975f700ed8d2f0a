"""Simulated ES-MDA and surveys as data, on unseen truths of a small synthetic site.

    python benchmarks/smoother.py wells|outlines|noise [TRUTHS]

wells and outlines give each method's coverage and CRPS, and the reliability of its outline's chances. They include
iterative_ensemble_smoother, driving the same simulator, if it is installed (see peers-forecast.txt).
noise gives the tuned forecast's coverage and the prior's false alarms when a map's errors are correlated.
"""

import sys
import tempfile
import warnings
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

import belkit as bk
from belkit.stats.scores import coverage, crps
from belkit.study.evidence.surveys import observed_survey_data
from belkit.study.smoother import Smoother

STEPS, CELL = 4, 250
MONITORING = {
    "wells": [
        {"quantity": "saturation", "every": 1, "until": 6, "noise": 0.01},
        {"quantity": "pressure", "every": 1, "until": 6, "noise": 0.01},
    ],
    "outlines": [{"quantity": "outline", "times": [3, 6], "error_length": 500, "noise": 60}],
    "noise": [{"quantity": "plume", "times": [6], "noise": 0.5}],
}


def site(folder, monitoring, members):
    """A bumpy slope of 4 x 5 km, with an uncertain top, porosity and permeability."""
    x, y = np.meshgrid(np.arange(16), np.arange(20))
    header = f"ncols 16\nnrows 20\nxllcorner 0\nyllcorner 0\ncellsize {CELL}"
    np.savetxt(folder / "top.asc", 1000 + 2 * y + 2 * np.sin(x / 2), header=header, comments="")
    polygon = [[0, 0], [4000, 0], [4000, 2750], [0, 2750]]
    aquifer = {"top": "top.asc", "thickness": 30, "porosity": 0.25, "permeability": 600, "refine": 1}
    fields = {
        "caprock": {"range": [-9, 9], "length": 1500},
        "permeability": {"range": [0.3, 3.3], "length": 2000},
    }
    document = {
        "members": members,
        "store": "store",
        "migration_years": 10,
        "surveys": 1,
        "aquifer": aquifer,
        "prior": fields | {"temperature": False, "pressure": False},
        "wells": [{"x": 2125, "y": 1625, "rate": 0.2, "years": 12}],
        "monitoring": monitoring,
        "forecasts": [
            {"quantity": "outline", "times": [12, 22]},
            {"quantity": "mass_outside", "polygon": polygon, "times": [12, 22]},
            {"quantity": "residual", "times": [22]},
            {"quantity": "peak_pressure", "times": [12]},
        ],
    }
    return bk.Study(document, folder / "study.toml").on(workers=1)


def quietly(runs):
    runs.build(progress=lambda *_: None)
    return runs.open(as_maps=False)


def ours(study, evidence, _):
    return [quietly(runs) for runs in Smoother(study, evidence, STEPS).steps][-1]


def peer(name, study, evidence, number):
    import iterative_ensemble_smoother as library

    unknowns, d = study.unknowns.gaussian, evidence.d
    x = np.hstack(list(unknowns.values())).T
    smoother = getattr(library, name)(evidence.noise**2, evidence.d_obs.to_numpy(), alpha=STEPS, seed=number)
    for step in range(STEPS):
        smoother.prepare_assimilation(Y=d.to_numpy().T)
        x = smoother.assimilate_batch(X=x)
        moved = [dict(zip(unknowns, np.split(member, len(unknowns)), strict=True)) for member in x.T]
        runs = quietly(replace(study.prior_runs, updated=moved.copy, origin=f"{name} {number} {step}"))
        d = study.plan.data(runs)
    return runs


def compare(folder, kind, count):
    study, rng = site(folder, MONITORING[kind], 80), np.random.default_rng(0)
    quietly(study.prior_runs)
    evidence, plan, methods = study.evidence(), study.plan, {"simulated ES-MDA": ours}
    if find_spec("iterative_ensemble_smoother"):
        methods |= {name: partial(peer, name) for name in ("ESMDA", "AdaptiveESMDA")}
    truths = quietly(replace(study.prior_runs, first=10_000, size=count))
    h, outlines = plan.predictions(truths).to_numpy(), plan.maps[0].values(truths)[:, -1]
    observed = plan.data(truths) + evidence.noise * rng.standard_normal((count, len(evidence.noise)))
    tuned = bk.TunedForecast(noise=evidence.noise, **evidence.limits).fit(evidence.d, evidence.h)
    samples = {"prior": [evidence.h.to_numpy()] * count, "tuned": tuned.sample(observed.to_numpy(), 200)}
    for name, method in methods.items():
        posteriors = [method(study, evidence.observing(observed.iloc[k]), k) for k in range(count)]
        samples[name] = [plan.predictions(runs).to_numpy() for runs in posteriors]
        chances = np.array([plan.maps[0].values(runs)[:, -1].mean(axis=0) for runs in posteriors])
        cells = pd.DataFrame({"chance": chances.ravel(), "frequency": outlines.ravel()})
        bins = cells.groupby(np.digitize(cells["chance"], [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98]))
        print(name, bins.mean().assign(cells=bins.size()).round(3), sep="\n", flush=True)
    print("tuned", study.map_reliability().round(3), sep="\n")
    unit = crps(np.array(samples["prior"]), h).mean(axis=0)
    for name, each in samples.items():
        held, error = coverage(np.array(each), h).mean(axis=1), (crps(np.array(each), h) / unit).mean(axis=1)
        print(
            f"{name}: coverage {held.mean():.0%} ± {held.std() / np.sqrt(count):.0%}, "
            f"CRPS {error.mean():.2f} ± {error.std() / np.sqrt(count):.2f} of the prior's"
        )


def correlated_noise(folder, count):
    """Errors of 0.5 m, whose correlation falls to 5% at `true`, read with several error lengths."""
    for true, stated in (1, 1), (750, 1), (750, None), (1500, None), (1500, 1500):
        entry = MONITORING["noise"][0] | ({"error_length": stated} if stated else {})
        study, rng = site(folder, [entry], 200), np.random.default_rng(0)
        quietly(study.prior_runs)
        evidence, (survey,) = study.evidence(), study.plan.instruments
        truths = quietly(replace(study.prior_runs, first=10_000, size=count))
        errors = gaussian_filter(rng.standard_normal((count, 60, 60)), true / CELL / np.sqrt(12), axes=(1, 2))
        maps = survey.values(truths) + 0.5 * errors[:, 20:40, 20:36].reshape(count, 1, -1) / errors.std()
        observed = np.array([observed_survey_data(replace(survey, observed=each)) for each in maps])
        tuned = bk.TunedForecast(noise=evidence.noise, **evidence.limits).fit(evidence.d, evidence.h)
        held = coverage(np.asarray(tuned.sample(observed, 200)), study.plan.predictions(truths).to_numpy())
        alarms = [
            bk.falsify(evidence.d, each, evidence.noise, k).falsified for k, each in enumerate(observed)
        ]
        print(
            f"errors reach {true} m, error_length {stated}: coverage {held.mean():.0%}, alarms {np.mean(alarms):.0%}"
        )


if __name__ == "__main__":
    warnings.filterwarnings(
        "ignore", module="iterative_ensemble_smoother"
    )  # of data that no member varies in
    kind, counts = sys.argv[1], list(map(int, sys.argv[2:]))
    with tempfile.TemporaryDirectory() as folder:
        if kind == "noise":
            correlated_noise(Path(folder), *counts or [150])
        else:
            compare(Path(folder), kind, *counts or [20])
