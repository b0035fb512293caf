"""The probability behind 0/1 responses and proportions, by quasi-likelihood under a logit link."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import rel_entr

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.data.responses import LOGIT
from manifold_plm.families.family import (
    LINK_TRUST_RADIUS,
    LeaveOneOutFit,
    Working,
    compute_firth_steps,
    select_rows,
)
from manifold_plm.families.noise import Noise

# Gauss-Hermite quadrature, good to about 0.001 in a probability up to a variance of 4.
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
_MAX_ROWS, _GRID_SIZE = 20_000, 40  # for the correlation of the trials


@dataclass(frozen=True)
class Binomial:
    """A logit link.

    Attributes
    ----------
    prior_weights, trials : ndarray of shape (n,)
        They differ only where resampling repeats a row.
    leverages, mean_information
        As in `LogLink`.
    correlation : float
        Between the trials of a row. It limits the weight of a row with many (Williams, 1982).
    level_variances : ndarray of shape (n,), or 0.0
        The posterior variance of each row's random effects. Scores and weights are averaged over
        it, which is the Gaussian variational approximation. At the mode alone, as in penalized
        quasi-likelihood, small levels would shrink β and the variance of their effects.
    """

    noise: Noise
    offset: Floats | float
    prior_weights: Floats
    trials: Floats
    leverages: Floats | float
    mean_information: float = 0.25
    correlation: float = 0.0
    level_variances: Floats | float = 0.0

    def linearize(self, y: Floats, fitted: Floats) -> Working:
        mean, slope, curvature = self._compute_mean(fitted)
        ones, information = np.ones(len(y)), slope / self._design_effects
        step = (y - mean) / slope
        scores = self.leverages / 2 * curvature / slope
        step += compute_firth_steps(scores, information * self.prior_weights)
        precision, scale = information / self.mean_information, (information * self.trials) ** -0.5
        return Working(fitted + step, ones, ones, precision, scale, LINK_TRUST_RADIUS)

    def adapt(self, y: Floats, fit: LeaveOneOutFit) -> tuple[Binomial, Floats]:
        information = self._compute_mean(fit.in_sample)[1] / self._design_effects
        # The prior keeps a random effect finite, so it needs no part in Firth's correction.
        of_levels = self.level_variances * information * self.prior_weights
        family = replace(self, leverages=np.maximum(fit.compute_leverages() - of_levels, 0))
        return family.fit_correlation(y, fit.in_sample, fit.used, fit.inflation), fit.fitted

    def soften(self) -> Binomial:
        return self

    def fit_correlation(
        self, y: Floats, fitted: Floats, used: Mask, inflation: Floats | float = 1.0
    ) -> Binomial:
        """Return a copy whose variance function fits the rows `used`, by pseudo-likelihood."""
        (mean, slope, _), family = self._compute_mean(fitted), self
        if np.any((y > 0) & (y < 1)):  # else each row is one trial, perhaps repeated
            squares = ((y - mean) * inflation) ** 2 / (mean * (1 - mean))
            rows = np.flatnonzero(used)[:: 1 + len(y) // _MAX_ROWS]
            trials = self.trials[rows]
            grid = np.append(0, np.geomspace(0.05 / float(trials.max(initial=1)), 1, _GRID_SIZE))
            variances = (1 + (trials - 1) * grid[:, None]) / trials
            ratios = (squares[rows] / variances).mean(axis=1)
            # A common factor may explain the excess instead. It counts only if it fits better.
            factors = np.maximum(ratios, 1)
            losses = np.log(variances).mean(axis=1) + ratios / factors
            losses += np.log(factors) * (1 + 2 / len(rows))
            family = replace(self, correlation=float(grid[losses.argmin()]))
        information = (slope / family._design_effects)[used]
        weights = self.prior_weights[used]
        return replace(family, mean_information=float(np.average(information, weights=weights)))

    def match_level_means(
        self, fitted: Floats, start: Floats, codes: Integers, level_count: int
    ) -> Floats:
        """Return the shifts of `start`, by level, that give the expected successes at `fitted`."""
        weights, shifts = self.prior_weights / self._design_effects, np.zeros(level_count)
        expected = np.bincount(codes, weights * self._compute_mean(fitted)[0], level_count)
        for _ in range(6):  # Newton's method
            mean = _compute_probability(start + shifts[codes] + self.offset)
            slopes = np.bincount(codes, weights * mean * (1 - mean), level_count) + 1e-300
            shifts += ((expected - np.bincount(codes, weights * mean, level_count)) / slopes).clip(
                -1, 1
            )
        return shifts

    def compute_weight_slopes(self, fitted: Floats) -> Floats:
        """Return the derivative of the log working weight by the linear predictor."""
        _, slope, curvature = self._compute_mean(fitted)
        return curvature / slope

    def compute_deviance_residuals(self, y: Floats, fitted: Floats, rows: Integers) -> Floats:
        """Return them for the response and the linear predictor of some `rows`."""
        mean = _compute_probability(fitted + select_rows(self.offset, rows))
        trials = self.trials[rows] / select_rows(self._design_effects, rows)
        return compute_binomial_residuals(y, mean, trials)

    @property
    def _design_effects(self) -> Floats | float:
        return 1 + (self.trials - 1) * self.correlation if self.correlation else 1.0

    def _compute_mean(self, fitted: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the probability averaged over `level_variances`, and its first two derivatives."""
        stds, totals = np.sqrt(self.level_variances), np.zeros((3, len(fitted)))
        nodes = zip(_NODES, _NODE_WEIGHTS / _NODE_WEIGHTS.sum(), strict=True)
        for node, weight in nodes if np.ndim(stds) else [(0.0, 1.0)]:
            mean = _compute_probability(fitted + self.offset + node * stds)
            slope = weight * mean * (1 - mean)
            totals += weight * mean, slope, slope * (1 - 2 * mean)
        return totals[0], totals[1], totals[2]


def compute_binomial_residuals(y: Floats, mean: Floats, trials: Floats) -> Floats:
    """Return the deviance residuals of the proportions `y`."""
    mean = np.clip(mean, 1e-13, 1 - 1e-13)
    deviances = 2 * trials * (rel_entr(y, mean) + rel_entr(1 - y, 1 - mean))
    return np.sign(y - mean) * np.sqrt(np.maximum(deviances, 0))


def _compute_probability(linear: Floats) -> Floats:
    return LOGIT.inverse(np.minimum(np.maximum(linear, -30), 30))
