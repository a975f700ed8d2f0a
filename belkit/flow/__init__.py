"""Two-phase flow under a caprock. Knows no statistics."""

# The rms errors of the pressure in a bore, and at a gauge within a cell or two of one, as shares of its peak.
# docs/simulator.md says how they were measured.
WELL_MODEL_ERROR, NEAR_WELL_ERROR = 0.05, 0.02
