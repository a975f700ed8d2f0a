"""How the errors in one gauge's readings go together."""

from dataclasses import dataclass

import numpy as np

from belkit.flow import NEAR_WELL_ERROR, WELL_MODEL_ERROR
from belkit.stats.noise import lasting_errors
from belkit.study.quantities.outputs import Output
from belkit.study.settings.sections import Monitor

# Readings that are at least about a year apart count as independent, unless the study says otherwise.
_YEARLY = 0.9
# The well model sets a gauge's pressure within this many cells of a well.
_NEAR_A_WELL = 2


@dataclass(frozen=True)
class Gauge:
    """`error_years`, `drift` and `offset` are as in `lasting_errors`. `model_error` is a share of the readings."""

    error_years: float | None
    drift: float
    offset: float
    model_error: float

    @classmethod
    def of(cls, instrument: Output, real: bool) -> "Gauge | None":
        """None if the instrument's errors are independent. Only `real` readings differ from the well model."""
        entry = instrument.entry
        assert isinstance(entry, Monitor)
        frequent = len(instrument.times) > 1 and np.diff(instrument.times).min() < _YEARLY
        error_years = entry.error_years if frequent or entry.error_years is not None else 0
        model_error = _well_model_error(instrument) if real else 0
        gauge = cls(error_years, entry.drift or 0, entry.offset or 0, model_error)
        return None if instrument.is_map or gauge == cls(0, 0, 0, 0) else gauge

    def covariance(self, years: np.ndarray, deviations: np.ndarray, readings: np.ndarray) -> np.ndarray:
        """(p, p). The well model errs by a factor on all readings, and by as much again from time to time."""
        covariance = lasting_errors(years, deviations, self.error_years, self.drift, self.offset)
        if self.model_error:
            covariance += self.model_error**2 * np.outer(readings, readings)
            covariance += lasting_errors(years, self.model_error * abs(readings).max())
        return covariance


def _well_model_error(instrument: Output) -> float:
    if "well_pressure" not in instrument.quantity.needs or "well_pressure" not in instrument.model.offers:
        return 0
    if instrument.point is None:
        return WELL_MODEL_ERROR
    (x, y), grid = instrument.point, instrument.grid
    near = any(np.hypot(well.x - x, well.y - y) < _NEAR_A_WELL * grid.cell_size for well in grid.wells)
    return NEAR_WELL_ERROR if near else 0
