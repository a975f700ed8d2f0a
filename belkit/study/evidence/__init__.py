"""The data, the forecasts, and the observations with their errors: from runs or from tables."""
