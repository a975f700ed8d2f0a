"""Do the default study's bands hold truths from much finer cells?

python grid_coverage.py utsira|anticline REFINE TRUTHS

Each truth is a new member, simulated on cells REFINE times finer. Its data, with the study's noise, are given to
the default study as real observations, and to one that has `refine = 1` and so leaves the grid's error out.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sites import utsira

import belkit as bk
from belkit.io.export import write_csv
from belkit.stats.scores import crps
from belkit.study.forecasts import tuned

NOISE_DRAWS = 5


def scores(study, data, truths, folder):
    write_csv(data.iloc[0].rename("value").reset_index(), folder / "observed.csv")
    evidence = study.replace(observations=str(folder / "observed.csv")).evidence()
    model, at = tuned(evidence).model, evidence.reported
    clean = np.repeat(data[evidence.d.columns].to_numpy(), NOISE_DRAWS, axis=0)
    observed = clean + evidence.errors.draw(np.random.default_rng(0), len(clean))
    samples = np.asarray(model.sample(observed, 400))[..., at]
    true = np.repeat(truths.to_numpy()[:, at], NOISE_DRAWS, axis=0)
    low, high = np.percentile(samples, [10, 90], axis=1)
    alarms = [evidence.observing(each).falsified for each in observed[::NOISE_DRAWS]]
    table = {
        "coverage": ((low <= true) & (true <= high)).mean(axis=0),
        "CRPS": crps(samples, true).mean(axis=0),
        "band": (high - low).mean(axis=0),
        "falsified": np.mean(alarms),
    }
    return pd.DataFrame(table, evidence.h.columns[at])


if __name__ == "__main__":
    site, refine, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    study = utsira() if site == "utsira" else bk.Study.load(Path(bk.__file__).parent / "examples" / site)
    if study.has("capacity"):  # On such fine cells, its several runs a member would take hours.
        study = study.replace(
            forecasts=[each for each in study.document["forecasts"] if each["quantity"] != "capacity"]
        )
    coarse, fine = (
        replace(study.runs(study.plan, refine=k), first=100_000, size=count).open(as_maps=False)
        for k in (study.grid_check.refine, refine)
    )
    data, truths = study.plan.data(fine), study.plan.predictions(fine)
    errors = (study.plan.predictions(coarse) - truths).iloc[:, study.evidence().reported]
    print(
        "Members' error:\n",
        pd.DataFrame({"mean": errors.mean(), "rms": np.sqrt((errors**2).mean())}).round(3),
    )
    for title, variant in ("Default", study), ("Unchecked", study.replace(**{"aquifer.refine": 1})):
        with tempfile.TemporaryDirectory() as folder:
            print(title, "\n", scores(variant, data, truths, Path(folder)).round(3))
