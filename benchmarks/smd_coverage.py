"""DF-SMD on unseen truths, each with its own re-simulated posterior, on the real Utsira maps.

Each of three priors of 200 members meets 30 truths of its own, on the same cells. A posterior has 40 members.

    python smd_coverage.py [PRIORS TRUTHS MEMBERS]
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sites import utsira, without_maps
from threadpoolctl import threadpool_limits

from belkit.stats import scores

PRIORS, TRUTHS, MEMBERS = map(int, sys.argv[1:] or (3, 30, 200))
POSTERIOR = 40


def trials(seed, store):
    """For each truth: its leakage (2,), the posterior's (POSTERIOR, 2), and the prior's (MEMBERS, 2)."""
    study, rng = (
        utsira(seed=seed, members=MEMBERS).replace(**{"aquifer.refine": 1}),
        np.random.default_rng(seed),
    )
    evidence = study.evidence()
    model, at = study.update("DF-SMD").model, evidence.reported
    quick = replace(without_maps(study), root=store)
    unseen = replace(quick, first=MEMBERS, size=TRUTHS).open()
    for k in range(TRUTHS):
        d_obs = rng.normal(unseen["well_saturation"][k].values.ravel(), evidence.noise)
        moved = model.sample(d_obs)
        members = [{name: values[i] for name, values in moved.items()} for i in range(POSTERIOR)]
        runs = replace(quick, size=POSTERIOR, updated=members.copy, origin=f"truth {k}")
        runs.build(progress=lambda *_: None)
        yield (
            unseen["leaked"].values[k, at],
            runs.open()["leaked"].values[:, at],
            evidence.h.to_numpy()[:, at],
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        results = [trial for seed in range(PRIORS) for trial in trials(seed, Path(folder))]
    truth, posterior, prior = map(np.array, zip(*results, strict=True))
    low, high = np.percentile(posterior, [10, 90], axis=1)
    inside = scores.covered(scores.ranks(posterior, truth), 0.8)
    table = {
        "coverage, by rank": inside.mean(axis=0),
        "its error": scores.standard_error(inside),
        "between the 40 members' P10 and P90": ((low <= truth) & (truth <= high)).mean(axis=0),
        "CRPS": scores.crps(posterior, truth).mean(axis=0),
        "prior's CRPS": scores.crps(prior, truth).mean(axis=0),
        "mean UR": (np.ptp(np.percentile(prior, [10, 90], axis=1), axis=0) - (high - low)).mean(axis=0),
    }
    print(f"{len(truth)} truths\n", pd.DataFrame(table, ["year 40", "year 3,040"]).T.round(3))
