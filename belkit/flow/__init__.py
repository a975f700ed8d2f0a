"""Two-phase flow under a caprock. Knows no statistics."""

# The rms errors of the pressure in a bore, and at a gauge within a cell or two of one, as shares of its peak.
# docs/simulator.md says how they were measured.
WELL_MODEL_ERROR, NEAR_WELL_ERROR = 0.05, 0.02

GRAVITY = 9.80665
INVENTORY = {
    "injected": "CO2 injected",
    "stored": "CO2 in the aquifer",
    "free": "CO2 that is neither residual nor dissolved",
    "structural": "free CO2 inside traps",
    "movable": "free CO2 outside traps",
    "residual": "CO2 held in the pores behind the plume",
    "dissolved": "CO2 dissolved in brine",
    "leaked": "CO2 that has crossed the open boundary",
    "well_leaked": "CO2 that has gone up legacy wells",
}
