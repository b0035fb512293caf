"""The Tweedie distribution with a power between 1 and 2: a Poisson sum of gamma amounts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammainc, gammaln, logsumexp
lazy from scipy import optimize

from manifold_plm.arrays import Floats
from manifold_plm.families.distribution import Distribution, OutlierRule

# Nearer 1 the density is a comb with a likelihood of many maxima; at 2 there are no zeros.
_POWER_BOUNDS = (1.05, 1.99)
_MAX_ROWS, _MAX_ITERATIONS = 5000, 20  # the power is then known to about 0.01
_QUANTILE_GRID_STEP = 0.01  # in the logarithm of the event rate


@dataclass(frozen=True)
class Tweedie(Distribution):
    """The variance is dispersion·μ^power."""

    dispersion: float = 1.0
    power: float = 1.5

    grain = 0.0

    def compute_variance(self, mean: Floats) -> Floats:
        return self.dispersion * mean**self.power

    def compute_event_size(self, mean: Floats) -> Floats:
        return self.dispersion * (2 - self.power) * mean ** (self.power - 1)

    def compute_deviance(self, y: Floats, mean: Floats) -> Floats:
        return 2 * (self._compute_kernel(y, y + (y == 0)) * (y > 0) - self._compute_kernel(y, mean))

    def compute_log_density(self, y: Floats, mean: Floats) -> Floats:
        """Sum the series over the number of events (Dunn and Smyth, 2005)."""
        positive, shape, power = y[y > 0], self._event_shape, self.power
        modes = self._compute_event_rate(positive)
        counts, strides = _build_count_grid(modes, 0.75 * np.sqrt(modes / (1 + shape)), 14)
        logs = (1 + shape) * np.log(modes) + shape * np.log((2 - power) / (power - 1))
        terms = counts * logs[:, None] - gammaln(counts + 1) - gammaln(counts * shape)
        density = self._compute_kernel(y, mean)
        density[y > 0] += logsumexp(terms, axis=1) + np.log(strides / positive)
        return density

    def compute_quantiles(self, mean: Floats, level: float) -> Floats:
        """y / μ depends on μ only through the event rate, so it is interpolated on a grid."""
        positions = np.log(self._compute_event_rate(mean)) / _QUANTILE_GRID_STEP
        grid = np.union1d(np.floor(positions), np.floor(positions) + 1)
        rates = np.exp(grid * _QUANTILE_GRID_STEP)
        counts, strides = _build_count_grid(rates, np.sqrt(rates) / 8, 100)
        masses = np.exp(counts * np.log(rates)[:, None] - rates[:, None] - gammaln(counts + 1))
        shapes, sizes = counts * self._event_shape, (rates * self._event_shape)[:, None]
        # Bisect log(y / μ), up to Markov's bound.
        lower, upper = np.full(len(grid), -50.0), np.full(len(grid), -np.log1p(-level))
        for _ in range(30):
            middle = (lower + upper) / 2
            below = strides * np.vecdot(masses, gammainc(shapes, sizes * np.exp(middle)[:, None]))
            is_low = np.exp(-rates) + below < level
            lower, upper = np.where(is_low, middle, lower), np.where(is_low, upper, middle)
        ratios = np.interp(positions, grid, np.exp(upper)) if len(mean) else mean
        return mean * ratios * (np.exp(-self._compute_event_rate(mean)) < level)

    def fit_dispersion(self, y: Floats, mean: Floats, rule: OutlierRule) -> Tweedie:
        """Maximize the weighted likelihood, from a start that outliers cannot inflate."""
        y, mean = (values[:: 1 + len(values) // _MAX_ROWS] for values in (y, mean))
        # Relative to the typical mean, the dispersion is nearly orthogonal to the power.
        unit = float(np.exp(np.log(mean).mean()))
        y, mean = np.minimum(y / unit, 1e50), mean / unit
        deviances = Tweedie(1.0, self.power).compute_deviance(y, mean)
        dispersion = np.median(deviances[y > 0]) if y.any() else 1.0
        parameters: Any = np.array([np.log(max(float(dispersion), 1e-8)), self.power])

        def build_distribution(parameters: Floats) -> Tweedie:
            return Tweedie(float(np.exp(parameters[0])), float(parameters[1]))

        def compute_loss(parameters: Floats, weights: Floats) -> float:
            densities = build_distribution(parameters).compute_log_density(y, mean)
            return -float(weights @ densities) / len(y)

        weights: Floats = np.zeros(len(y))
        for _ in range(_MAX_ITERATIONS):
            previous = weights
            weights = rule.compute_weights(build_distribution(parameters), y, mean)
            if np.abs(weights - previous).max() < 0.1:
                break
            parameters = optimize.minimize(
                compute_loss,
                parameters,
                args=(weights,),
                bounds=[(-18, 18), _POWER_BOUNDS],
                options={"gtol": 1e-3, "eps": 1e-6},
            ).x
        fitted = build_distribution(parameters)
        return Tweedie(fitted.dispersion * unit ** (2 - fitted.power), fitted.power)

    def format_variance(self) -> str:
        return f"{self.dispersion:.4g} * mean^{self.power:.3f}"

    @property
    def _event_shape(self) -> float:
        return (2 - self.power) / (self.power - 1)

    def _compute_event_rate(self, mean: Floats) -> Floats:
        return mean ** (2 - self.power) / (self.dispersion * (2 - self.power))

    def _compute_kernel(self, y: Floats, mean: Floats) -> Floats:
        """Return the part of the log density that depends on `mean`."""
        return -self._compute_event_rate(mean) * (1 + self._event_shape * y / mean)


def _build_count_grid(modes: Floats, stds: Floats, half_count: int) -> tuple[Floats, Floats]:
    """Return positive event counts around each mode, and their strides.

    A series whose terms vary smoothly over `stds` counts is summed exactly enough at that stride.
    """
    strides = np.maximum(np.floor(stds), 1)
    starts = np.maximum(np.rint(modes) - half_count * strides, 1)
    return starts[:, None] + strides[:, None] * np.arange(2 * half_count + 1), strides
