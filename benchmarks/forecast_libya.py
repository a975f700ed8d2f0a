"""Plot the tuned forecast on the Libyan case against its authors' rejection sampling.

python benchmarks/forecast_libya.py libya.png

Member 11 plays the truth, as in their demonstration. The noise that they assumed is not recorded.
"""

import sys

import numpy as np
import problems
from matplotlib.figure import Figure
from scipy.io import loadmat

import belkit as bk

TRUTH, LEVELS, PERCENTILES = 11, (0.1, 1.0, 3.0), (10, 50, 90)


def band(axes, time, curves, name):
    low, middle, high = np.percentile(curves, PERCENTILES, axis=0)
    (line,) = axes.plot(time, middle, label=name)
    axes.fill_between(time, low, high, color=line.get_color(), alpha=0.25, linewidth=0)
    return f"| {name} | {(high - low).mean():.0f} | {low[-1]:.0f} / {middle[-1]:.0f} / {high[-1]:.0f} |"


if __name__ == "__main__":
    d, h = problems.libya()
    rejection = loadmat(problems.libya_folder() / "RJ.mat", simplify_cells=True)["RJStruct"]
    time, others = rejection["time"], np.arange(len(d)) != TRUTH
    figure, rows = Figure(figsize=(13, 4), layout="constrained"), []
    for axes, level in zip(figure.subplots(1, len(LEVELS), sharey=True), LEVELS, strict=True):
        model = bk.TunedForecast(noise=problems.Problem(d, h, level).noise).fit(d[others], h[others])
        rows.append(band(axes, time, h[others], "prior"))
        rows.append(band(axes, time, rejection["data"], "rejection sampling"))
        rows.append(band(axes, time, model.sample(d[TRUTH]), f"tuned, {level:.0%} noise"))
        axes.plot(time, h[TRUTH], "k--", label="truth")
        axes.set(xlabel="Time (days)", ylabel="Oil rate (stb/day), P10-P90")
        axes.legend()
    figure.savefig(sys.argv[1], dpi=120)
    print("| forecast | mean width of P10-P90 | final P10 / P50 / P90 |\n|---|---|---|")
    print(*dict.fromkeys(rows), f"\nThe truth ends at {h[TRUTH, -1]:.0f}.", sep="\n")
