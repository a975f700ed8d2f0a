"""A study, from its file to its decision. Each folder uses only those before it:

settings, prior, forward, quantities, evidence, forecasts, alternatives. `study.py` joins them.
"""

from belkit import upgrade  # noqa: F401  Old notebooks import from here.
