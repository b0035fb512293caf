"""The negative binomial distribution, with the gamma as its continuous limit."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaln, gammaln, xlogy
lazy from scipy import stats

from manifold_plm.arrays import Floats
from manifold_plm.families.distribution import Distribution, OutlierRule, compute_resistant_mean
from manifold_plm.robust.location import median

_MAX_ROWS, _MAX_ITERATIONS = 20_000, 40  # for the dispersion
_MIN_DISPERSION = 1e-8


@dataclass(frozen=True)
class NegativeBinomial(Distribution):
    """The variance is grain·μ + dispersion·μ². With a `grain` of zero this is the gamma.

    The grain is one for counts. For amounts it is the least of them, whatever their unit.
    """

    grain: float
    dispersion: float

    def compute_variance(self, mean: Floats) -> Floats:
        return mean * (self.grain + self.dispersion * mean)

    def compute_event_size(self, mean: Floats) -> float:
        return self.grain

    def compute_deviance(self, y: Floats, mean: Floats) -> Floats:
        size = 1 / self.dispersion
        if not self.grain:
            return 2 * size * (y / mean - 1 - np.log(y / mean))
        y, mean = y / self.grain, mean / self.grain
        return 2 * (xlogy(y, y / mean) - (y + size) * (np.log1p(y / size) - np.log1p(mean / size)))

    def compute_log_density(self, y: Floats, mean: Floats) -> Floats:
        size = 1 / self.dispersion
        if not self.grain:
            return size * (np.log(size * y / mean) - y / mean) - np.log(y) - gammaln(size)
        y, odds = y / self.grain, mean / self.grain / size
        return xlogy(y, odds) - (y + size) * np.log1p(odds) - betaln(size, y + 1) - np.log(y + size)

    def compute_quantiles(self, mean: Floats, level: float) -> Floats:
        size = 1 / self.dispersion
        if self.grain:
            return self.grain * stats.nbinom.ppf(level, size, size / (size + mean / self.grain))
        return stats.gamma.ppf(level, size) * mean / size

    def fit_dispersion(self, y: Floats, mean: Floats, rule: OutlierRule) -> NegativeBinomial:
        """Match Pearson's residuals. The dispersion grows from below, so outliers never count.

        The residuals are centred on the inliers. About a higher mean, the body of a long tail
        would look underdispersed, and the dispersion would never grow to hold the rest.
        """
        y, mean = (values[:: 1 + len(values) // _MAX_ROWS] for values in (y, mean))
        ratios, poisson_variances = np.minimum(y / mean, 1e50), self.grain / mean
        # Zeros beside large values show some dispersion, however few those values are.
        nonzero_fraction = max(int(np.count_nonzero(y)), 1) / len(y)
        from_zeros = 1 / nonzero_fraction - 1 - self.grain / (compute_resistant_mean(y) + 1e-100)
        dispersion = max(median((ratios - 1) ** 2 - poisson_variances), from_zeros, _MIN_DISPERSION)
        centre = 1.0
        for _ in range(_MAX_ITERATIONS):
            last_dispersion, last_centre = dispersion, centre
            variances = poisson_variances / centre + dispersion
            weights = rule.compute_weights(replace(self, dispersion=dispersion), y, centre * mean)
            weights /= variances
            centre = max(float(weights @ ratios / (weights.sum() + 1e-300)), 1e-50)
            weights /= variances
            excess = (ratios / centre - 1) ** 2 - poisson_variances / centre
            dispersion = max(float(weights @ excess / (weights.sum() + 1e-300)), _MIN_DISPERSION)
            if max(abs(dispersion / last_dispersion - 1), abs(centre / last_centre - 1)) <= 0.01:
                break
        return replace(self, dispersion=dispersion)

    def format_variance(self) -> str:
        linear = {0.0: "", 1.0: "mean + "}.get(self.grain, f"{self.grain:.2g} * mean + ")
        return f"{linear}{self.dispersion:.4f} * mean^2"
