"""One group of forecast values: its regression, scale and spread, as cross-validation finds them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from belkit.stats.folds import evenly, stratified
from belkit.stats.scores import coverage, crps, prior_crps, standard_error
from belkit.stats.steps import Pca
from belkit.stats.steps.scales import linear_scale, log_scale, log_tailed_scale
from belkit.stats.steps.spread import Spread
from belkit.stats.tuned.analogues import Analogues, Neighbourhood, Scaled, neighbourhoods, rank
from belkit.stats.tuned.kernels import sphered
from belkit.stats.tuned.regressions import Training, best_regression
from belkit.stats.tuned.signals import features, uncensored

_MOST_FORECAST_SCORES = 100
_NONLINEAR_SCORES = 8
_TRIAL_COLUMNS = 8
_TRIAL_SAMPLES = 40
_STRETCHES = (0.75, 1.0, 1.2, 1.45)
# The shares of the cases, from low data to high, at which they are parted for calibration.
_PARTS = np.array([0.15, 0.5, 0.85])
_CALIBRATED_COLUMNS, _MOST_CURVE_VALUES = 16, 200


class Group:
    """The forecast of `h` (N, q), which lies between `lower` and `upper` (q,), from the data in `training`."""

    def __init__(
        self,
        training: Training,
        h: np.ndarray,
        lower: np.ndarray,
        upper: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.h, self._lower, self._upper = h, lower, upper
        self._originals, self._kept = training.first, training.x.shape[1]
        predictors, used = features(training.x, training.check[0], h)
        u = stratified(len(h), rng)
        latent = uncensored(h, lower, predictors, used, u)
        latent = -uncensored(-latent, -upper, predictors, used, u)
        self._measured = used.sum(axis=1) > 0
        self._scaled = _on_each_scale(h, latent, self._measured)
        self._regress(training, rng)
        trial, cases, columns = self._choose(rng)
        # Data may move a value, or only widen and narrow it, or help in a way that the gain alone shows.
        self.informative = bool(
            self._measured.any()
            or features(training.x, training.check[0], np.abs(h - np.median(h, axis=0)))[1].any()
            or _beyond_chance(self._gain(trial, cases, columns), self._originals[cases % len(h)])
        )
        if self.informative:
            self._calibrate(trial, cases, columns)

    def draw(self, x: np.ndarray, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Samples (m, n, q) for observed scores `x` (m, r), and the cases (m, n) whose errors they follow."""
        if not self.informative:
            members = np.tile(evenly(len(self.h), n, rng), (len(x), 1))
            return self.h[members], members
        predicted, extrapolated = self._predict(x[:, : self._kept])
        keys = self._keys(x, predicted)
        stretch = np.interp(keys["data"][:, 0], *self._factors)[:, None, None] * self._stretch
        # No case shows the error of extrapolating, so there the band widens, up to threefold.
        stretch = stretch * np.minimum(1 + extrapolated[:, None, None], 3)
        analogues = self._analogues(predicted, keys)
        scales, cases = analogues.mix(self._weights, n, rng)
        return analogues.samples(scales, cases, stretch), cases

    def scores(self, samples: np.ndarray) -> np.ndarray:
        """The components (n, k) of `samples` (n, q), on the forecast's own scale."""
        plain = self._scaled[0]
        mean, above = plain.scale.table.T
        return plain.pca.transform((samples - mean) / np.where(above > mean, above - mean, np.inf))

    def errors(self, cases: np.ndarray) -> np.ndarray:
        """The errors (n, k) in those components of `cases` (n,)."""
        return self._errors[cases]

    def _regress(self, training: Training, rng: np.random.Generator) -> None:
        """Fit the mean on every scale, and keep each case's out-of-fold prediction, keys and error size."""
        scores = [each.pca.transform(each.scale.scores) for each in self._scaled]
        lead = np.concatenate([np.arange(len(each.pca.variances)) < each.lead for each in self._scaled])
        self._regression = best_regression(training, np.hstack(scores), lead, rng)
        self._held_out = self._regression.held_out.reshape(-1, len(lead))
        plain = self._held_out[:, self._scaled[0].part]
        self._errors = np.resize(scores[0], plain.shape) - plain
        self._range = np.quantile(training.check, [0, 1], axis=(0, 1))
        self._metric = sphered(training.x, 0.3)
        self._cases = self._keys(training.check.reshape(-1, self._kept), self._held_out)
        self._cases["forecast"] = _blurred(self._cases["forecast"], scores[1], rng)
        keys, members = _spread_keys(self._cases), len(training.x)
        self._spreads = [Spread.fit(keys, each.error_sizes(self._held_out), members) for each in self._scaled]

    def _predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The regression (m, K), and how much of it (m,) is extrapolated, in the prior's deviations.

        A kernel swings wildly beyond the members' data, so its chord over half of their range is carried on.
        On a bent scale that flattens, or the values would grow exponentially.
        """
        edge = x.clip(*self._range)
        predicted = self._regression.predict(edge)
        beyond = 2 * (abs(x - edge) / np.ptp(self._range, axis=0)).max(axis=1, keepdims=True)
        far, plain, added = np.flatnonzero(beyond), self._scaled[0], np.zeros_like(predicted)
        chord = predicted[far] - self._regression.predict(edge[far] - (x - edge)[far] / beyond[far])
        straight = np.concatenate([[each.scale.is_linear] * len(each.pca.variances) for each in self._scaled])
        added[far] = chord * np.where(straight, beyond[far], np.log1p(beyond[far]))
        return predicted + added, np.sqrt((added[:, plain.part] ** 2).sum(axis=1) / plain.pca.total)

    def _keys(self, x: np.ndarray, predicted: np.ndarray) -> dict[str, np.ndarray]:
        """Two senses of likeness. That of the data finds humps that leave the mean where it was."""
        forecast = predicted[:, self._scaled[1].part][:, : self._scaled[1].lead]
        return {"forecast": forecast, "data": x[:, : len(self._metric)] @ self._metric}

    def _choose(self, rng: np.random.Generator) -> tuple[Analogues, np.ndarray, np.ndarray]:
        """Weigh the neighbourhoods, by forecasting some cases from the other members'.

        Returns that trial, its cases, and the columns that it was scored on.
        """
        count, family = len(self.h), np.resize(self._originals, len(self._held_out))
        cases = rng.permutation(count)[:1000] if count > 400 else np.arange(min(len(self._held_out), 400))
        keys = {name: values[cases] for name, values in self._cases.items()}
        trial = self._analogues(self._held_out[cases], keys, barred=family[cases, None] == family)
        columns = _trial_columns(self._scaled[0], self._held_out, self._measured)
        narrow, (loss, _) = _only(trial, columns), self._loss(cases, columns)
        # A CRPS needs fewer samples than a coverage does.
        n = _TRIAL_SAMPLES // 2
        u = (np.arange(n) + rng.random((len(cases), n))) / n
        losses = {
            near: loss(narrow.follow(near.scale, narrow.pick(near, u))).mean()
            for near in neighbourhoods(len(self._scaled), count)
        }
        self._weights = _weights(losses, min(count, len(cases)))
        return trial, cases, columns

    def _loss(
        self, cases: np.ndarray, columns: np.ndarray
    ) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
        """A function that gives the CRPS (c,) of the cases' samples as a share of the prior's mean, and the prior's."""
        h, members = self.h[:, columns], cases % len(self.h)
        prior = prior_crps(h)[members]
        weights = 1 / np.where(prior.any(axis=0), prior.mean(axis=0), np.inf) / len(columns)
        return lambda samples: crps(self._bounded(samples, columns), h[members]) @ weights, prior @ weights

    def _gain(self, trial: Analogues, cases: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Each case's gain in CRPS over the prior."""
        loss, prior = self._loss(cases, columns)
        mixed = trial.mix(self._weights, 2 * _TRIAL_SAMPLES, np.random.default_rng(0))
        return prior - loss(_only(trial, columns).samples(*mixed))

    def _bounded(self, samples: np.ndarray, columns: np.ndarray) -> np.ndarray:
        lower, upper = self._lower[columns], self._upper[columns]
        return samples if np.isinf([lower, upper]).all() else samples.clip(lower, upper, out=samples)

    def _calibrate(self, trial: Analogues, cases: np.ndarray, columns: np.ndarray) -> None:
        """Find the stretch at which P10-P90 holds 80%: along a curve's values, and for low and high data."""
        h = self.h
        every = np.arange(h.shape[1])
        curves = len(every) <= _MOST_CURVE_VALUES
        if curves:
            columns = np.unique(np.linspace(0, every[-1], _CALIBRATED_COLUMNS).round().astype(int))
        trial, truth = _only(trial, columns), h[:, columns][cases % len(h)]
        mixed = trial.mix(self._weights, _TRIAL_SAMPLES, np.random.default_rng(0))
        covered = np.array(
            [coverage(self._bounded(trial.samples(*mixed, s), columns), truth) for s in _STRETCHES]
        )
        # The trial's members also chose the regression, which flatters it by about this much.
        target = 0.8 + min(1 / len(h), 0.02)
        by_value = covered.mean(axis=1) if curves else covered.mean(axis=(1, 2))[:, None]
        found = [_stretch_for(target, each) for each in by_value.T]
        self._stretch = np.interp(every, columns[: len(found)], found)
        # Too wide a band for some data must not make up for too narrow a one for others.
        key = self._cases["data"][cases, 0]
        parts = np.split(key.argsort(), (_PARTS * len(key)).astype(int))
        own = np.array([_stretch_for(target, covered[:, part].mean(axis=(1, 2))) for part in parts])
        factors = own / _stretch_for(target, covered.mean(axis=(1, 2)))
        # A part is few members, and to narrow a band by chance is worse than to widen it.
        self._factors = [np.median(key[part]) for part in parts], np.maximum(factors, factors**0.3)

    def _analogues(
        self, predicted: np.ndarray, keys: dict[str, np.ndarray], barred: np.ndarray | None = None
    ) -> Analogues:
        ranked = {name: rank(keys[name], self._cases[name], barred) for name in keys}
        growth = [(spread(_spread_keys(keys)), spread(_spread_keys(self._cases))) for spread in self._spreads]
        return Analogues(self._scaled, self._held_out, predicted, ranked, growth)

    def describe(self) -> str:
        """What was chosen, in a sentence."""
        if not self.informative:
            return "The prior itself, because no regression on these data beat it by more than chance."
        index = np.bincount([near.scale for near in self._weights], list(self._weights.values())).argmax()
        main = max(self._weights, key=lambda near: (near.scale == index, self._weights[near]))
        scaled, shares = self._scaled[index], self._regression.shares
        regression = max(shares, key=lambda name: shares[name][scaled.part] @ scaled.pca.variances)
        whose = f"the {main.share:.0%} of members with the most similar {main.likeness}"
        return (
            f"Mainly {regression} on {scaled.name}, with the spread from the "
            f"out-of-fold errors of {'all members' if main.share == 1 else whose}."
        )


def _only(analogues: Analogues, columns: np.ndarray) -> Analogues:
    return replace(analogues, scaled=[each.columns(columns) for each in analogues.scaled])


def _on_each_scale(h: np.ndarray, latent: np.ndarray, measured: np.ndarray) -> list[Scaled]:
    """The forecast on each scale. `latent` is `h` with the members that sit on a bound spread out beyond it."""
    logs = log_scale(latent)
    scales = {
        "the forecast's own scale": linear_scale(latent),
        "a logarithmic scale": logs,
        "normal scores": log_tailed_scale(latent, logs.scores),
    }
    if not np.array_equal(h, latent):
        # A gauge that sees the leak itself says nothing of how near the others came, so they are spread far less.
        scales["the forecast's own scale, close to its bound"] = linear_scale(h + 0.07 * (latent - h))
    scaled, start = [], 0
    for name, scale in scales.items():
        pca, lead = _components(scale.scores, measured)
        scaled.append(Scaled(name, scale, pca, slice(start, start + len(pca.variances)), lead))
        start += len(pca.variances)
    return scaled


def _components(y: np.ndarray, measured: np.ndarray) -> tuple[Pca, int]:
    """The principal components of `y` (N, q), and how many lead.

    If the leading ones would miss a `measured` column, the measured columns get components of their own.
    """
    pca = Pca.fit(y, 1 - 1e-8).leading(_MOST_FORECAST_SCORES)
    lead = pca.leading(_NONLINEAR_SCORES)
    if measured.all() or (lead.variances @ lead.components**2 >= 0.8 * y.var(axis=0))[measured].all():
        return pca, len(lead.variances)
    own, rest = (Pca.fit(y * mask, 1 - 1e-8).leading(_MOST_FORECAST_SCORES) for mask in (measured, ~measured))
    components, variances = np.vstack([own.components, rest.components]), np.r_[own.variances, rest.variances]
    return Pca(pca.mean, components, variances, pca.total), min(len(own.variances), _NONLINEAR_SCORES)


def _stretch_for(target: float, covered: np.ndarray) -> float:
    """The stretch that reaches the `target`, from the coverage at each of those tried."""
    # A value that is nearly always on its bound holds 80% at any stretch, so it says nothing.
    if np.ptp(covered) < 0.05:
        return 1.0
    return float(np.interp(target, np.maximum.accumulate(covered), _STRETCHES))


def _spread_keys(keys: dict[str, np.ndarray]) -> np.ndarray:
    return np.hstack([keys["forecast"][:, :2], keys["data"][:, :1]])


def _blurred(keys: np.ndarray, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The cases' predicted `keys` (c, j) of `scores` (N, K), blurred by the uncertainty of a mean.

    A flat regression's leave-one-out predictions differ only by the member left out, and would give it away.
    """
    errors = np.resize(scores[:, : keys.shape[1]], keys.shape) - keys
    return keys + 1.5 * errors.std(axis=0) / np.sqrt(len(scores)) * rng.normal(size=keys.shape)


def _trial_columns(scaled: Scaled, held_out: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """A few columns to stand for all, favouring those that many members vary in and that can be predicted."""
    scores = scaled.scale.scores
    explained = 1 - (scaled.errors(held_out, np.arange(len(scores))) ** 2).mean(axis=0)
    weight = np.cumsum(
        np.abs(scores).mean(axis=0) * np.clip(explained, 0.02, 0.2) * np.where(measured, 1, 0.01) + 1e-12
    )
    return np.unique(np.searchsorted(weight, weight[-1] * (np.arange(_TRIAL_COLUMNS) + 0.5) / _TRIAL_COLUMNS))


def _weights(losses: dict[Neighbourhood, float], members: int) -> dict[Neighbourhood, float]:
    """Soft weights. Neighbourhoods that the trial cannot tell apart do better mixed than the winner does alone."""
    # Each scale is fitted more closely to the members than the one before, which flatters its loss.
    loss = np.array([max(value, 1e-12) * (1 + near.scale / members) for near, value in losses.items()])
    weights = (loss.min() / loss) ** (members / 10)
    kept = weights > 0.1
    return {
        near: w / weights[kept].sum() for near, w, keep in zip(losses, weights, kept, strict=True) if keep
    }


def _beyond_chance(gain: np.ndarray, family: np.ndarray) -> bool:
    """Whether the cases' gain in CRPS, as a share of the prior's, is more than tuning on noise would find."""
    member = np.unique(family, return_inverse=True)[1]
    gain = np.bincount(member, gain) / np.bincount(member)
    # Where one extreme member makes the standard error, a large gain is evidence all the same.
    return bool(gain.mean() > 1.5 * min(standard_error(gain), 1 / np.sqrt(len(gain))))
