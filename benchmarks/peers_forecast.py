"""Score the peers' forecasts at each of their settings. Run it with the peers' own Python.

python benchmarks/peers_forecast.py peers.json [--utsira utsira.npz]   # adds to peers.json what it lacks
python benchmarks/peers_forecast.py --time [--utsira utsira.npz]
"""

import argparse
import json
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import problems
from iterative_ensemble_smoother import ESMDA
from pyemu.emulators import DSI
from skbel import BEL
from sklearn.cross_decomposition import CCA
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler

sys.path.append(str(Path(__file__).parents[1]))
from belkit.stats.scores import coverage, crps

SAMPLES = 200


def skbel(d, h, observed, noise, variance, mode):
    """skbel takes no noise in the data's units, so it trains on noisy data."""
    d = d + noise * np.random.default_rng(0).standard_normal(d.shape)
    kd = d.shape[1] if d.shape[1] < 2 else min(PCA(variance).fit(d).n_components_, 30)
    kh = h.shape[1] if h.shape[1] < 2 else PCA(0.999).fit(h).n_components_
    kd = min(max(kd, kh), d.shape[1])
    k = min(kd, kh)
    post = PowerTransformer if mode == "mvn" else StandardScaler
    model = BEL(
        mode=mode,
        X_pre_processing=make_pipeline(PCA(kd)),
        Y_pre_processing=make_pipeline(PCA(k)),
        X_post_processing=make_pipeline(post()),
        Y_post_processing=make_pipeline(post()),
        regression_model=CCA(k, max_iter=2000),
        n_comp_cca=k,
        random_state=1,
    )
    samples = model.fit(d, h).predict(observed, n_posts=SAMPLES).reshape(len(observed), SAMPLES, -1)
    # Yeo-Johnson's inverse is NaN out of range. Such values get the median, not a penalty.
    return np.where(np.isfinite(samples), samples, np.nanmedian(samples, axis=1, keepdims=True))


def smoother(d, h, observed, noise, iterations, truncation):
    """ES-MDA on the joined data and forecast."""
    p, samples = d.shape[1], []
    for seed, d_obs in enumerate(observed):
        esmda, y = ESMDA(np.full(p, noise**2), d_obs, alpha=iterations, seed=seed), np.hstack([d, h]).T
        for _ in range(iterations):
            esmda.prepare_assimilation(Y=y[:p], truncation=truncation)
            y = esmda.assimilate_batch(X=y)
        samples.append(y[p:].T)
    return np.array(samples)


def dsi(d, h, observed, noise, energy, iterations, together=50):
    """pyEMU's emulator with normal scores, conditioned by ES-MDA, `together` observations to a call."""
    varying = np.ptp(d, axis=0) > 0
    p, rng = varying.sum(), np.random.default_rng(0)
    table = pd.DataFrame(np.hstack([d[:, varying], h])).add_prefix("v")
    model = DSI(data=table, transforms=[{"type": "normal_score"}], energy_threshold=energy)
    model.fit()

    def emulate(z):
        return (
            model.predict(z.reshape(-1, z.shape[-1]))[table.columns].to_numpy(float).reshape(*z.shape[:2], -1)
        )

    samples = []
    for start in range(0, len(observed), together):
        block = observed[start : start + together, varying]
        smoothers = [ESMDA(np.full(p, noise**2), d_obs, alpha=iterations, seed=rng) for d_obs in block]
        z = rng.standard_normal((len(block), SAMPLES, model.pmat.shape[1]))
        for _ in range(iterations):
            for esmda, latent, y in zip(smoothers, z, emulate(z), strict=True):
                esmda.prepare_assimilation(Y=y[:, :p].T.copy())
                latent[:] = esmda.assimilate_batch(X=latent.T.copy()).T
        samples.append(emulate(z)[..., p:])
    return np.concatenate(samples)


SETTINGS = {
    "skbel": [
        *(partial(skbel, variance=variance, mode="mvn") for variance in (0.9, 0.99, 0.999)),
        partial(skbel, variance=0.99, mode="tm"),
    ],
    "iterative_ensemble_smoother": [
        partial(smoother, iterations=1, truncation=1.0),
        partial(smoother, iterations=4, truncation=0.99),
    ],
    "DSI": [partial(dsi, energy=energy, iterations=4) for energy in (0.99, 0.9999)],
}


def score(method, problem):
    results = []
    for seed in problems.SEEDS:
        d, h, observed, truth = problem.split(seed, truths=problems.COMPARED)
        samples = method(d, h, observed, problem.noise)
        results.append([crps(samples, truth).mean(), coverage(samples, truth).mean()])
    return np.mean(results, axis=0).tolist()


def score_all(path, chosen):
    scores = json.loads(path.read_text()) if path.exists() else {}
    for name, problem in chosen.items():
        for peer, methods in SETTINGS.items():
            known = scores.setdefault(name, {}).setdefault(peer, {})
            for method in methods:
                setting = str(method.keywords)
                # skbel's transport maps take minutes, so only the main problems get them.
                if setting in known or ("'tm'" in setting and not name.startswith(problems.MAIN)):
                    continue
                try:
                    known[setting] = score(method, problem)
                    print(name, peer, setting, np.round(known[setting], 3), flush=True)
                except (ValueError, IndexError, np.linalg.LinAlgError) as error:
                    print(name, peer, setting, "failed:", error, flush=True)
                path.write_text(json.dumps(scores, indent=1))


def time_all(problem):
    d, h, observed, _ = problem.split(0)
    methods = {peer: methods[1] for peer, methods in SETTINGS.items()}
    methods["DSI, one observation at a time"] = partial(methods["DSI"], together=1)
    for peer, method in methods.items():
        start = time.perf_counter()
        method(d, h, observed, problem.noise)
        print(f"{peer}: fit and 200 observations x {SAMPLES} samples: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, nargs="?", default=Path("peers.json"))
    parser.add_argument("--utsira")
    parser.add_argument("--time", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.time:
        time_all(problems.paper_sized(arguments.utsira))
    else:
        score_all(arguments.scores, problems.load(arguments.utsira))
