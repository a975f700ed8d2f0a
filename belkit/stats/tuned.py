"""The forecaster to recommend: it finds its regression, scale and spread by cross-validation."""

from dataclasses import dataclass

import numpy as np

from belkit.stats import regressions
from belkit.stats.analogues import Mean, nearest, places
from belkit.stats.forecast import Forecaster, evenly
from belkit.stats.reduction import Pca
from belkit.stats.regressions import Lesson, Regression
from belkit.stats.scores import coverage, crps, prior_crps
from belkit.stats.transforms import Scale, log_scores, normal_scores, standardised

_SCALES = {"as they are": standardised, "logarithms": log_scores, "normal scores": normal_scores}
_NONLINEAR_SCORES = 8
CFG = dict(tau=1.0, S=40, shares=(0.6, 0.25, 0.1), keys=("forecast","data"), cal=True, z=2.0)


@dataclass(kw_only=True, eq=False)
class TunedForecast(Forecaster):
    """Choose everything by cross-validated CRPS."""

    def _learn(self, x, h, rng):
        N = len(x)
        x = x[:, : max(1, int((self._data.variances > 1e-3).sum()))][:, :500]
        self._r = x.shape[1]
        lesson = Lesson.of(x, self._originals, rng)
        scales = [Scale.of(h, f(h)) for f in _SCALES.values()]
        pcas = [Pca.fit(s.scores, 0.9999).leading(200) for s in scales]
        scores = [p.transform(s.scores) for p, s in zip(pcas, scales)]
        lead = np.hstack([s[:, :_NONLINEAR_SCORES] for s in scores])
        cands = [regressions.linear(lesson, lead), *regressions.kernels(lesson, lead, rng),
                 regressions.supervised(lesson, lead, scores[1][:, :_NONLINEAR_SCORES], rng)]
        w = regressions.stack(cands, lead)
        self._w=w
        top = Regression("", [(f, c * wk) for k, wk in zip(cands, w) if wk.any() for f, c in k.terms],
                         sum(k.held_out * wk for k, wk in zip(cands, w)))
        rest = regressions.linear(lesson, np.hstack([s[:, _NONLINEAR_SCORES:] for s in scores]))
        self._regs = top, rest
        a = np.cumsum([s[:, :_NONLINEAR_SCORES].shape[1] for s in scores])[:-1]
        b = np.cumsum([s[:, _NONLINEAR_SCORES:].shape[1] for s in scores])[:-1]
        self._split = lambda t, r: [np.hstack(p) for p in zip(np.split(t, a, 1), np.split(r, b, 1))]
        C = len(lesson.check) * N
        held = self._split(top.held_out.reshape(C, -1), rest.held_out.reshape(C, rest.held_out.shape[-1]))
        self._means = [Mean(*m) for m in zip(_SCALES, scales, pcas, held)]
        metric = regressions._metric(x, 0.3)
        self._key = lambda xs, mus: {"forecast": mus[1][:, :8], "data": xs[:, : len(metric)] @ metric}
        self._keys = self._key(lesson.check.reshape(C, -1), held)
        E = np.arange(min(C, max(400, min(N, 1000))))
        size = np.abs(scales[0].scores).mean(axis=0) + 1e-12
        cols = np.unique(np.searchsorted(np.cumsum(size) / size.sum(), (np.arange(8) + 0.5) / 8))
        truth = h[:, cols][E % N]
        prior = prior_crps(h[:, cols])[E % N]
        unit = prior.mean(axis=0) + 1e-300
        fam = self._originals[np.arange(C) % N]
        own = fam[E][:, None] == fam
        count = C - own.sum(1).max()
        u = (np.arange(CFG["S"]) + rng.random((len(E), CFG["S"]))) / CFG["S"]
        opts, loss, sets = [], [], []
        for key in CFG["keys"]:
            order = nearest(self._keys[key][E], self._keys[key], own)
            for share in ((1.0,) if key == "forecast" else ()) + CFG["shares"] + ((0.03,) if N >= 600 else ())+ ((0.01,) if N >= 2000 else ()):
                cases = np.take_along_axis(order, places(u, count, share), axis=1)
                for i, mean in enumerate(self._means):
                    s = np.clip(mean.columns(cols).sample(mean.held_out[E], cases), self._limits.lower[cols], self._limits.upper[cols])
                    opts.append((i, key, share)); sets.append(cases)
                    loss.append((crps(s, truth) / unit).mean(axis=1))
        loss = np.array(loss); c = loss.mean(1) + 1e-300
        wt = (c.min() / c) ** (min(N,len(E)) / CFG["tau"]); wt[wt < 0.1] = 0; wt /= wt.sum()
        self._opts, self._wt, self._c = opts, wt, c
        gain = (prior / unit).mean(1) - wt @ loss
        per = np.bincount(fam[E], gain)[np.unique(fam[E])] / np.bincount(fam[E])[np.unique(fam[E])]
        self._z = per.mean() / (per.std() / np.sqrt(len(per)) + 1e-300)
        self._prior = self._z < CFG["z"]
        self._stretch = 1.0
        if CFG["cal"]:
            pick = rng.choice(len(wt), CFG["S"], p=wt)
            cov = []
            grid = [0.85, 1.0, 1.15, 1.35]
            for f in grid:
                s = np.concatenate([self._means[opts[o][0]].columns(cols).sample(self._means[opts[o][0]].held_out[E], sets[o][:, pick == o], f) for o in np.unique(pick)], axis=1)
                cov.append(coverage(np.clip(s, self._limits.lower[cols], self._limits.upper[cols]), truth).mean())
            self._stretch = np.interp(0.8, np.maximum.accumulate(cov), grid)
        self.choice_ = "The prior." if self._prior else "A mixture of regressions."

    def _draw(self, x, n, rng):
        h = self._h.values
        if self._prior:
            return np.broadcast_to(h[evenly(len(h), n, rng)], (len(x), n, h.shape[1]))
        x = x[:, : self._r]
        mus = self._split(*(r.predict(x) for r in self._regs))
        keys = self._key(x, mus)
        orders = {k: nearest(keys[k], self._keys[k]) for k in keys}
        pick = np.searchsorted(np.cumsum(self._wt), (rng.permutation(n) + 0.5) / n)
        out = np.empty((len(x), n, h.shape[1]))
        for o in np.unique(pick):
            i, key, share = self._opts[o]
            k = (pick == o).sum()
            cases = orders[key][:, places((rng.permutation(k) + rng.random(k)) / k, orders[key].shape[1], share)]
            out[:, pick == o] = self._means[i].sample(mus[i], cases, self._stretch)
        return self._within_limits(out)
