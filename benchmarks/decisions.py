"""How often a choice under a binding limit differs from the exact one, and whether it was then called close.

python benchmarks/decisions.py [TRUTHS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import belkit as bk
from belkit.study.alternatives import Alternatives

RATES, LIMIT, CAP, NOISE, PRIORS = [1.0, 0.6, 1.4, 1.8], 3.0, 0.1, 0.05, 4
MODEL = """
import numpy as np, xarray as xr
from scipy.special import exp1

def rise(k, storage, rate, years):
    return rate * 100 / k * exp1(90 * storage / (k * years))

def run(m):
    years = np.array([1.0, 2, 3, 25])
    rates = np.where(years > 3, m["rate"], 1)
    series = {"rise": rise(m["k"], m["storage"], rates, years) * np.where(years > 3, m["far"], 1), "pay": rates}
    return xr.Dataset({name: ("time", values) for name, values in series.items()}, {"time": years})
"""
LAWS = {"k": (200, 0.5), "storage": (1, 0.5), "far": (1, 0.15)}


def trials(folder: Path, seed: int, truths: int) -> list[dict]:
    model, rng = {}, np.random.default_rng([seed, 1])
    exec(MODEL, model)
    (folder / "model.py").write_text(MODEL)
    document = {
        "simulator": "model.py:run",
        "members": 200,
        "seed": seed,
        "store": "store",
        "parameters": {name: {"lognormal": list(law)} for name, law in LAWS.items()} | {"rate": RATES[0]},
        "monitoring": [{"quantity": "rise", "times": [1, 2, 3], "noise": NOISE}],
        "forecasts": [{"quantity": "rise", "name": "late", "times": [25]}],
        "decision": {
            "value": "pay",
            "limits": {"late": LIMIT},
            "alternatives": [{"parameters": {"rate": rate}} for rate in RATES[1:]],
        },
    }
    study = bk.Study(document, folder / "study.toml")
    alternatives, rows = Alternatives.simulate(study), []
    k, storage, far = (median * rng.lognormal(0, spread, (400_000, 1)) for median, spread in LAWS.values())
    data = model["rise"](k, storage, 1, np.array([1.0, 2, 3]))
    breaks = model["rise"](k, storage, np.array(RATES), 25) * far > LIMIT
    for truth in range(truths):
        seen = data[truth] + NOISE * rng.standard_normal(3)
        weights = np.exp(-0.5 * (((data - seen) / NOISE) ** 2).sum(axis=1))
        allowed = weights @ breaks / weights.sum() <= CAP
        exact = np.argmax(np.where(allowed, RATES, 0)) if allowed.any() else np.argmin(RATES)
        decision = alternatives.choose(
            study.settings.decision, alternatives.posterior(study.evidence().observing(seen))
        )
        close = bool(decision.rivals or decision.close_to_cap)
        rows.append(
            {
                "differs": decision.index != exact,
                "called close": close,
                "bolder": RATES[decision.index] > RATES[exact],
            }
        )
    return rows


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 200
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        table = pd.DataFrame(
            [row for seed in range(PRIORS) for row in trials(Path(scratch), seed, count // PRIORS)]
        )
    print(table.value_counts().sort_index())
