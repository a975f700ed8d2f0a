"""Direct forecasting: Gaussian regression between canonical variates."""

from dataclasses import dataclass

import numpy as np

from belkit.stats.canonical import CanonicalForecast
from belkit.stats.cca import covariance
from belkit.stats.transforms import Scale, normal_scores


@dataclass(kw_only=True, eq=False)
class DirectForecast(CanonicalForecast):
    """The paper's DF: FPCA, CCA, normal scores and Gaussian regression.

    The noise enters the fit, and the spread is that of the chain's out-of-fold errors. `as_published=True`
    leaves out these repairs, and is overconfident.

    >>> d = np.random.default_rng(0).normal(size=(200, 1))
    >>> samples = DirectForecast(noise=0.1).fit(d, 10 + 2 * d).sample([1.0])
    >>> samples.shape, round(samples.mean()), round(float(samples.std()), 1)
    ((1000, 1), 12, 0.2)
    """

    def _gain(self, dc: np.ndarray, hc: np.ndarray, c_e: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        g, c_t, c_h = _likelihood(dc, hc)
        return _kalman(c_h, g, c_t + c_e)

    def _published(self, dc_obs: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        scale = Scale.of(self.forecast_canonical_, normal_scores(self.forecast_canonical_))
        g, c_t, c_h = _likelihood(self.data_canonical_, scale.scores)
        mean, c_post = gaussian_posterior(dc_obs, scale.scores.mean(axis=0), c_h, g, c_t + self._c_e)
        errors = rng.multivariate_normal(np.zeros(len(g)), c_post, n, check_valid="ignore")
        return scale.values(mean[:, None] + errors)


def gaussian_posterior(
    dc_obs: np.ndarray, h0: np.ndarray, c_h: np.ndarray, g: np.ndarray, c_error: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Mean and covariance of hc ~ N(h0, C_h), given dc_obs = G hc + e, e ~ N(0, C_e + C_T): eqs. 6 and 7."""
    gain = _kalman(c_h, g, c_error)
    return h0 + (dc_obs - g @ h0) @ gain, c_h - gain.T @ g @ c_h


def _likelihood(dc: np.ndarray, hc: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """G and C_T of dc = G hc + e by least squares (eq. 4), and C_h."""
    c_h, c_hd = covariance(hc, hc), covariance(hc, dc)
    g = np.linalg.solve(c_h + 1e-12 * np.eye(hc.shape[-1]), c_hd).mT
    return g, covariance(dc, dc) - g @ c_hd, c_h


def _kalman(c_h: np.ndarray, g: np.ndarray, c_error: np.ndarray) -> np.ndarray:
    """The transpose of C_h G' (G C_h G' + C_e + C_T)^-1."""
    return np.linalg.solve(g @ c_h @ g.mT + c_error, g @ c_h)
