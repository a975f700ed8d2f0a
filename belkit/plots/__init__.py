"""Results in, Figure out."""

from belkit.plots.curves import data, inventory, over_time, posterior, prior_forecasts
from belkit.plots.decisions import exceedance, gains, plans, recommendation
from belkit.plots.diagnostics import (
    calibration,
    co2_density,
    cross_plots,
    distributions,
    falsification,
    learning_curve,
    rank_histograms,
    shifted_scores,
    sweep,
)
from belkit.plots.places import field_update, maps, site, traps
from belkit.plots.sensitivity import class_cdfs, cumulative_variance, interactions, pareto
