"""Two-phase flow under a caprock. Knows no statistics."""

# The rms error of pressures in and near a bore, as a share of their peak. docs/simulator.md has its measurement.
WELL_MODEL_ERROR = 0.03
