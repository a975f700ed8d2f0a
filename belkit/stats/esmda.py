"""Direct forecasting with the ensemble smoother with multiple data assimilation."""

from dataclasses import dataclass

import numpy as np

from belkit.stats.canonical import CanonicalForecast
from belkit.stats.cca import covariance
from belkit.stats.forecast import evenly, require_count

_ENERGY = 0.999


@dataclass(kw_only=True, eq=False)
class EsmdaForecast(CanonicalForecast):
    """The paper's DF-ES-MDA: `iterations` smoother updates of y = [dc; hc], each with a_k = `iterations`.

    The smoother gives the posterior's centre, and its out-of-fold errors give the spread. With
    `as_published=True` the samples are the updated members themselves, which are overconfident.
    """

    iterations: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("iterations", self.iterations, 1, 1000)

    def _gain(self, dc: np.ndarray, hc: np.ndarray, c_e: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return assimilate(dc, hc, c_e, self.iterations, rng)[0]

    def _published(self, dc_obs: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        gain, hc = assimilate(self.data_canonical_, self.forecast_canonical_, self._c_e, self.iterations, rng)
        return (dc_obs @ gain)[:, None] + hc[evenly(len(hc), n, rng)]


def assimilate(
    dc: np.ndarray, hc: np.ndarray, c_e: np.ndarray, iterations: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """ES-MDA (eqs. 8 to 13) on members dc and hc (..., N, k), for every observation at once.

    No gain depends on the observation, so the members' hc end at dc_obs @ response + rest.
    Returns response (..., k, k) and rest (..., N, k).
    """
    k = dc.shape[-1]
    y = np.concatenate([dc, hc], axis=-1)
    response = np.zeros((*dc.shape[:-2], k, 2 * k))
    variances, axes = np.linalg.eigh(iterations * c_e)
    root = (axes * np.sqrt(np.maximum(variances, 0))[..., None, :]) @ axes.mT
    for _ in range(iterations):
        c_dy = covariance(y[..., :k], y)
        gain = _truncated_inverse(c_dy[..., :k] + iterations * c_e) @ c_dy
        z = rng.standard_normal(dc.shape[-2:])
        y += ((z - z.mean(axis=0)) @ root - y[..., :k]) @ gain
        response += (np.eye(k) - response[..., :k]) @ gain
    return response[..., k:], y[..., k:]


def _truncated_inverse(c: np.ndarray) -> np.ndarray:
    """The inverse over 99.9% of the energy, after scaling, so that precise data are not the ones dropped."""
    sd = np.sqrt(np.diagonal(c, axis1=-2, axis2=-1))[..., None]
    values, vectors = np.linalg.eigh(c / sd / sd.mT)
    kept = np.cumsum(values, axis=-1) > (1 - _ENERGY) * c.shape[-1]
    vectors = vectors / sd
    return (vectors / np.where(kept, values, np.inf)[..., None, :]) @ vectors.mT
