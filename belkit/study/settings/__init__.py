"""The study file: its sections, distributions and dates."""
