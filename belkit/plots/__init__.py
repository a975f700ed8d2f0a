"""Results in, Figure out. `ax` takes your own axes: one for each panel of the figure."""

from belkit.plots.curves import conformance, data, inventory, over_time, posterior, prior_forecasts
from belkit.plots.diagnostics import (
    calibration,
    co2_density,
    cross_plots,
    distributions,
    falsification,
    learning_curve,
    misfits,
    pairs,
    rank_histograms,
    reliability,
    shifted_scores,
)
from belkit.plots.places import (
    chances,
    field_update,
    map_forecast,
    maps,
    observations,
    reach,
    site,
    survey,
    traps,
)
from belkit.plots.risks import alternatives, arrival, exceedance, outcomes, plans, ranges, sweep
from belkit.plots.sensitivity import cumulative_variance, interactions, pareto
