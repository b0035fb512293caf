"""The mean of counts and amounts, by quasi-likelihood under a log link.

A row loses weight only where its fitted distribution makes it all but impossible.
"""

from dataclasses import dataclass, replace

import numpy as np

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.data.responses import LOG
from manifold_plm.families.distribution import (
    DISPERSION_RULE,
    MEAN_RULE,
    NO_REJECTION,
    Distribution,
    OutlierRule,
    estimate_tail_skewness,
)
from manifold_plm.families.family import (
    LINK_TRUST_RADIUS,
    LeaveOneOutFit,
    Working,
    compute_firth_steps,
    select_rows,
)
from manifold_plm.families.noise import Noise


@dataclass(frozen=True)
class LogLink:
    """A log link, for any `Distribution`.

    Attributes
    ----------
    has_poisson_weights : bool
        Whether the weights are the means, so that `distribution` serves only to find outliers.
    leverages : ndarray of shape (n,), or float
        Each adds half of itself to the row's events (Firth), so that a region of zeros gets a
        finite fit. His term for a negative binomial grows with the mean, and could diverge.
    mean_information : float
        What the weights are divided by, since the priors assume a mean weight of one.
    max_residuals : ndarray of shape (n,), or float
        Unless it `rejects`, the bound on y - μ in the score. If that grew with the fit, an outlier
        could draw the fit all the way to itself.
    inflation : ndarray of shape (n,), or 1.0
        That of `LeaveOneOutFit`. A row that the others cannot predict is no outlier for that.
    """

    noise: Noise
    offset: Floats | float
    prior_weights: Floats
    distribution: Distribution
    rule: OutlierRule
    has_poisson_weights: bool
    leverages: Floats | float
    mean_information: float = 1.0
    rejects: bool = True
    max_residuals: Floats | float = np.inf
    inflation: Floats | float = 1.0

    def linearize(self, y: Floats, fitted: Floats) -> Working:
        mean, distribution = LOG.inverse(fitted + self.offset), self.distribution
        if self.rejects:
            weights = self.rule.compute_weights(distribution, y, mean, self.inflation)
        else:
            weights = 1 / np.maximum((y - mean) / self.max_residuals, 1)
        information = self._compute_information(mean)
        scores = self.leverages / 2 * distribution.compute_event_size(mean) / mean * information
        step = y / mean - 1 + compute_firth_steps(scores, information * self.prior_weights)
        return Working(
            fitted + step,
            weights,
            weights,
            information / self.mean_information,
            np.sqrt(distribution.compute_variance(mean)) / mean,
            LINK_TRUST_RADIUS,
            overshoots=True,
        )

    def adapt(self, y: Floats, fit: LeaveOneOutFit) -> tuple[LogLink, Floats]:
        family = self.fit_dispersion(y, fit.fitted, fit.used)
        # The prior keeps a random effect finite, so it needs no part in Firth's correction.
        mean = LOG.inverse(fit.in_sample + self.offset)
        information = (
            self.prior_weights * mean / (family.distribution.compute_variance(mean) / mean)
        )
        leverages = np.maximum(
            fit.compute_leverages() - fit.compute_level_variances() * information, 0
        )
        family = replace(family, leverages=leverages, rejects=True, inflation=fit.inflation)
        return family, fit.fitted

    def soften(self) -> LogLink:
        return replace(self, rejects=False)

    def fit_dispersion(self, y: Floats, fitted: Floats, used: Mask) -> LogLink:
        """Return a copy with the distribution of the rows `used` about the predictor `fitted`."""
        mean = LOG.inverse(fitted + self.offset)
        y, used_mean = y[used], mean[used]
        if (rule := self.rule) == NO_REJECTION:
            distribution = self.distribution.fit_dispersion(y, used_mean, rule)
        else:
            distribution = self.distribution.fit_dispersion(y, used_mean, DISPERSION_RULE)
            residuals = distribution.compute_deviance_residuals(y[y > 0], used_mean[y > 0])
            rule = MEAN_RULE.widen(skewness := estimate_tail_skewness(residuals))
            if skewness:
                wider = DISPERSION_RULE.widen(skewness)
                distribution = distribution.fit_dispersion(y, used_mean, wider)
        family = replace(self, distribution=distribution, rule=rule)
        return replace(
            family,
            max_residuals=rule.lower * np.sqrt(distribution.compute_variance(mean)),
            mean_information=float(family._compute_information(mean[used]).mean()),
        )

    def compute_deviance_residuals(self, y: Floats, fitted: Floats, rows: Integers) -> Floats:
        """Return them for the response and the linear predictor of some `rows`."""
        mean = LOG.inverse(fitted + select_rows(self.offset, rows))
        return self.distribution.compute_deviance_residuals(y, mean)

    def _compute_information(self, mean: Floats) -> Floats:
        if self.has_poisson_weights:
            return mean
        return mean / (self.distribution.compute_variance(mean) / mean)
