"""Limits for the response of a new row. Once made, they need none of the rows of the fit."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from manifold_plm.arrays import Floats
from manifold_plm.data.new_data import NewData
from manifold_plm.data.responses import LOG
from manifold_plm.families.distribution import Distribution
from manifold_plm.fitting.local_scale import LocalScale
from manifold_plm.inference.analysis import Analysis

# The residuals beyond each limit in a bin. The share that they cut off is then good to a third.
TAIL_ROWS = 10
# More bins than this would add noise and no detail.
MOST_BINS = 40
# Where y is free to go on, about one row is expected beyond its most extreme value.
ROWS_HELD_BACK = 10
# Quantiles are kept for these levels. They lie so close in normal scores that a line joins them.
ALPHAS = (0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 1e-4, 1e-5, 1e-6, 1e-7)


@dataclass(frozen=True)
class Tails:
    """At some fitted values, the `below` and `above` quantiles of the standardised residuals."""

    alpha: float
    knots: Floats
    below: Floats
    above: Floats

    def at(self, fitted: Floats) -> Floats:
        return np.array([np.interp(fitted, self.knots, side) for side in (self.below, self.above)])


@dataclass(frozen=True)
class ResidualLimits:
    """Quantiles of the standardised held-out residuals, stretched by the local scale.

    The quantiles come from rows with like fitted values. They carry the skew and the tails of the
    errors there, and the error of the fit itself.

    Attributes
    ----------
    tails : tuple of Tails
        By falling alpha.
    bounds, fitted_range : (float, float)
        The floor and the ceiling of y, which may be infinite; the ends of the fitted values.
    """

    noise: LocalScale
    tails: tuple[Tails, ...]
    bounds: tuple[float, float]
    fitted_range: tuple[float, float]

    def around(
        self, predicted: Floats, scale: Floats, excess: Floats, far: Floats, alpha: float
    ) -> Floats:
        # A bound holds where the data do. A row far outside them in x may be beyond it.
        floor = np.where(far < 1, self.bounds[0], -np.inf)
        ceiling = np.where(far < 1, self.bounds[1], np.inf)
        # Far past a bound both limits would meet at it, so such a row gets those of the last data.
        least, most = self.fitted_range
        centre = np.clip(predicted, np.minimum(floor, least), np.maximum(ceiling, most))
        below, above = scale * self._quantiles(centre, alpha)
        half = (above - below) / 2
        wider = np.hypot(half, excess) - half
        return np.clip([centre + below - wider, centre + above + wider], floor, ceiling)

    def _quantiles(self, fitted: Floats, alpha: float) -> Floats:
        scores = -ndtri(np.array([each.alpha for each in self.tails]) / 2)
        number, share = divmod(np.interp(-ndtri(alpha / 2), scores, np.arange(len(scores))), 1)
        near = self.tails[int(number)].at(fitted)
        return near + share * (self.tails[int(number) + 1].at(fitted) - near) if share else near


@dataclass(frozen=True)
class ResponseLimits:
    """The spread of a response about its prediction."""

    spread: ResidualLimits | Distribution

    def exclude_terms(self, names: Collection[str]) -> ResponseLimits:
        """Return the limits with a local scale that does not read the points of these terms."""
        if not names or not isinstance(self.spread, ResidualLimits):
            return self
        noise = self.spread.noise
        places: list[Any] = noise.model.places
        places = [pair for pair in places if pair[0].smooth.name not in names]
        noise = replace(noise, model=replace(noise.model, places=places))
        return replace(self, spread=replace(self.spread, noise=noise))

    def around(
        self,
        predicted: Floats,
        linear: Floats,
        rows: NewData,
        far: Floats,
        excess: Floats,
        alpha: float,
    ) -> Floats:
        """The lower and the upper limits. `linear` is x'β + g, and `far` the remoteness in x.

        `excess` is the half-width that the error of an unusual row's prediction adds.
        """
        excess = np.hypot(excess, ndtri(alpha / 2) * np.sqrt(rows.imputation_variance))
        if isinstance(self.spread, ResidualLimits):
            scale = self.spread.noise.predict(linear, rows.x, rows.t)
            return self.spread.around(predicted, scale, excess, far, alpha)
        limits = np.array(
            [self.spread.compute_quantiles(predicted, p) for p in (alpha / 2, 1 - alpha / 2)]
        )
        # The two half-widths add as squares, on the scale of the link.
        own = np.log(np.maximum((limits + self.spread.grain / 2) / predicted, 1e-100))
        limits *= LOG.inverse((np.hypot(own, excess) - np.abs(own)) * [[-1], [1]])
        grain = self.spread.grain
        return grain * np.rint(limits / grain) if grain else limits


def response_limits(fit: Analysis) -> ResponseLimits | None:
    """None for a probability or a quantile, which gives no range for a new response."""
    if not (fit.sample.additive or fit.sample.link is LOG):
        return None
    return ResponseLimits(fit.estimate.distribution or _residual_limits(fit))


def _residual_limits(fit: Analysis) -> ResidualLimits:
    """New rows resemble all but those whose x was imputed."""
    sample, fitted = fit.sample, fit.fitted
    kept = np.flatnonzero((fit.estimate.design_weights > 0) & (sample.imputation_weights == 1))
    kept = kept[np.argsort(fitted[kept])]
    # Their scale is found just as for new rows, unless prior weights have a part in it.
    weighted = np.ptp(sample.weights) > 0
    scale = fit.noise.scale if weighted else fit.noise.predict(fit.values, sample.x, sample.t)
    y, fitted, scale, resid = (part[kept] for part in (sample.y, fitted, scale, fit.held_out_resid))
    standard = resid / scale
    floor, ceiling = (s * _ceiling(s * y, s * fitted, scale, s * standard) for s in (-1, 1))
    return ResidualLimits(
        replace(fit.noise, scale=np.empty(0)),
        tuple(_tails(fitted, standard)),
        (floor, ceiling),
        (float(fitted[0]), float(fitted[-1])),
    )


def _tails(fitted: Floats, standard: Floats) -> list[Tails]:
    """Cut rising fitted values into as many bins as each level allows."""
    alphas, found = np.array(ALPHAS), []
    counts = np.clip(len(fitted) * (alphas / 2) / TAIL_ROWS, 1, MOST_BINS).astype(int)
    for count in np.unique(counts)[::-1]:
        # Rows with one fitted value stay together, and no bin is left under half its size.
        own, size, cuts = alphas[counts == count], len(fitted) / count, [0]
        for cut in np.searchsorted(fitted, fitted[(size * np.arange(1, count)).astype(int)]):
            if cut - cuts[-1] >= size / 2:
                cuts.append(int(cut))
        starts, ends = np.array(cuts), np.array([*cuts[1:], len(fitted)])
        knots = (fitted[(starts + ends - 1) // 2] + fitted[(starts + ends) // 2]) / 2
        # The k-th least of n residuals has k / (n + 1) of new ones below it: Weibull's positions.
        levels = np.array([own / 2, 1 - own / 2])
        bins = [np.sort(part) for part in np.split(standard, cuts[1:])]
        sides = np.array([np.interp(levels * (len(b) + 1) - 1, np.arange(len(b)), b) for b in bins])
        found += [Tails(float(alpha), knots, *sides[..., k].T) for k, alpha in enumerate(own)]
    return found


def _ceiling(y: Floats, fitted: Floats, scale: Floats, standard: Floats) -> float:
    """The greatest y, if errors of one shape throughout would often have passed it."""
    last = float(y.max())
    beyond = len(y) - np.searchsorted(np.sort(standard), (last - fitted) / scale, side="right")
    return last if beyond.mean() >= ROWS_HELD_BACK else np.inf
