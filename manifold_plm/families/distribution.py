"""The interface of a distribution for non-negative responses, and the weights of its outliers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from manifold_plm.arrays import Floats
from manifold_plm.families.family import select_rows
from manifold_plm.robust.scores import Bisquare

# The skewness of a tail is taken as this much less than its quantiles suggest, and less again by
# this over √n, about its standard error. A light tail then seldom moves a rule.
_SKEWNESS_MARGIN, _SKEWNESS_ERROR = 0.1, 3.0
# Discrete residuals tie, so the spacing of their quantiles counts as at least this.
_MIN_SPACING = 0.5


class Distribution(ABC):
    """The distribution of a count or an amount about its mean.

    Attributes
    ----------
    grain : float
        The spacing of the possible values; zero if they are continuous.
    """

    grain: float

    @abstractmethod
    def compute_variance(self, mean: Floats) -> Floats:
        """Return the variance function at `mean`, dispersion included."""

    @abstractmethod
    def compute_event_size(self, mean: Floats) -> Floats | float:
        """Return what one event adds to y; zero if y cannot be zero."""

    @abstractmethod
    def compute_deviance(self, y: Floats, mean: Floats) -> Floats:
        """Return twice the log likelihood ratio of the mean `y` to `mean`, for each row."""

    @abstractmethod
    def compute_log_density(self, y: Floats, mean: Floats) -> Floats:
        """Return the log likelihood of each row."""

    @abstractmethod
    def compute_quantiles(self, mean: Floats, level: float) -> Floats:
        """Return the quantile at `level` for each `mean`."""

    @abstractmethod
    def fit_dispersion(self, y: Floats, mean: Floats, rule: OutlierRule) -> Self:
        """Return a copy whose parameters fit the rows that `rule` does not reject."""

    @abstractmethod
    def format_variance(self) -> str:
        """Return the variance function as the summary shows it."""

    def compute_deviance_residuals(self, y: Floats, mean: Floats) -> Floats:
        """Return the signed roots of the deviances."""
        return np.sign(y - mean) * np.sqrt(np.maximum(self.compute_deviance(y, mean), 0))


@dataclass(frozen=True)
class OutlierRule:
    """A weight that falls from one to zero between the deviance residuals `lower` and `upper`.

    Only the upper tail can move a mean without bound, and zeros are often in excess.
    """

    lower: float
    upper: float

    def widen(self, skewness: float) -> OutlierRule:
        """Return the rule for a tail that follows Tukey's g distribution from a residual of 2."""
        if not skewness:
            return self
        limits = np.expm1(skewness * (np.array([self.lower, self.upper]) - 2))
        return OutlierRule(*(2 - limits / np.expm1(-skewness)).tolist())

    def compute_weights(
        self, distribution: Distribution, y: Floats, mean: Floats, inflation: Floats | float = 1.0
    ) -> Floats:
        """Return the robustness weights, with each residual divided by its `inflation`."""
        weights = np.ones(len(y))
        # In the upper tail Pearson's residual is the larger one, and far cheaper.
        limits = self.lower * np.sqrt(distribution.compute_variance(mean))
        if len(rows := np.flatnonzero(y - mean > limits)):
            residuals = distribution.compute_deviance_residuals(y[rows], mean[rows])
            excess = np.maximum(residuals / select_rows(inflation, rows) - self.lower, 0)
            weights[rows] = Bisquare(self.upper - self.lower).weight(excess)
        return weights


# One clean row in 20,000 loses any weight by this rule, which costs a total about a thousandth.
MEAN_RULE = OutlierRule(4.0, 6.5)
# A dispersion squares its residuals, so outliers would raise it until they passed for inliers.
DISPERSION_RULE = OutlierRule(2.5, 5.0)
NO_REJECTION = OutlierRule(np.inf, np.inf)


def estimate_tail_skewness(residuals: Floats) -> float:
    """Return Tukey's g of the upper half of the deviance `residuals`; zero if it is light.

    A heavy tail shows already in the inliers' quantiles at the normal scores 0, 1 and 2, and gross
    errors do not.
    """
    if not len(inliers := residuals[residuals < MEAN_RULE.lower]):
        return 0.0
    first, second = np.maximum(np.diff(np.quantile(inliers, ndtr([0, 1, 2]))), _MIN_SPACING)
    margin = _SKEWNESS_MARGIN + _SKEWNESS_ERROR / len(inliers) ** 0.5
    return max(float(np.log(second / first) - margin), 0.0)


def compute_resistant_mean(y: Floats) -> float:
    """Return the mean with each positive value replaced by their lower quartile."""
    positive = np.sort(y[y > 0])
    return float(positive[(len(positive) - 1) // 4]) * len(positive) / len(y) if y.any() else 0.0
