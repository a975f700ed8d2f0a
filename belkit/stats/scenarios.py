"""The chance of each scenario, given the observations."""

import warnings

import numpy as np

from belkit.stats.steps import Pca

_CASES, _FOLDS = 800, 4
_WEAKNESSES = np.logspace(-4, 2, 7)


def scenario_chances(d: np.ndarray, scenarios: np.ndarray, d_obs: np.ndarray, seed: int = 0) -> np.ndarray:
    """The chances (k,) of the scenarios 0 to k - 1, one of which each member has in `scenarios` (N,).

    `d` (N, p) and `d_obs` (p,) are in units of the noise. A logistic regression on noisy copies of the members'
    leading scores, and their squares, gives the chances. Its penalty is the best on members that it left out.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    rng, pca, copies = np.random.default_rng(seed), Pca.fit(d), max(1, _CASES // len(d))
    pca = pca.leading(int(np.clip((pca.variances > 0.5).sum(), 1, min(len(d) // 10, 30))))
    noisy = np.tile(pca.transform(d), (copies, 1)) + rng.standard_normal(
        (copies * len(d), len(pca.variances))
    )
    scores = np.vstack([pca.transform(d_obs), noisy]) / noisy.std(axis=0)
    # The squares tell scenarios that differ in spread. They count for less, since most differ in level.
    observed, features = np.vsplit(np.hstack([scores, 0.3 * scores**2]), [1])
    present, classes = np.unique(np.tile(scenarios, copies), return_inverse=True)
    split = PredefinedSplit(np.tile(scenarios.argsort(kind="stable").argsort() % _FOLDS, copies))

    def loss(weakness: float) -> float:
        held_out = cross_val_predict(
            LogisticRegression(C=weakness), features, classes, cv=split, method="predict_proba"
        )
        return -np.log(held_out[np.arange(len(classes)), classes] + 1e-6).mean()

    counts = np.bincount(scenarios)
    chances = counts / len(d)
    if len(present) > 1 and counts.max() > 1:
        with warnings.catch_warnings(action="ignore"):  # A fold may lack a rare scenario.
            weakness = min(_WEAKNESSES, key=loss) if np.count_nonzero(counts > 1) > 1 else 1.0
            chances[present] = (
                LogisticRegression(C=weakness).fit(features, classes).predict_proba(observed)[0]
            )
    return chances
