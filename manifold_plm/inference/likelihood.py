"""The likelihood of a fit for independent rows, and the AIC and the deviance from it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special
lazy from scipy import optimize

from manifold_plm.arrays import Floats
from manifold_plm.data.responses import IDENTITY
from manifold_plm.families.binomial import compute_binomial_residuals
from manifold_plm.families.negative_binomial import NegativeBinomial
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.losses import compute_pinball_loss

# Rows on which the parameters of the noise are fitted. Their error costs all rows' log likelihood
# about the same in any model of those rows.
_MAX_FITTED_ROWS = 100_000
_POISSON_DISPERSION = 1e-9
# Student's t ranges from the Cauchy distribution to one that is normal in effect.
_LOG_DF_BOUNDS = 0.0, 8.0


class FitStatistics(NamedTuple):
    """As in `Result`."""

    aic: float
    deviance_explained: float


class _Likelihood(NamedTuple):
    """At the fit, with the parameters of the noise; `compute_deviances` takes any other means."""

    log_densities: Floats
    parameter_count: int
    compute_deviances: Callable[[Floats], Floats]


def compute_fit_statistics(fit: Analysis) -> FitStatistics:
    """Rows without weight count as average ones, so that models of one table compare."""
    sample, rows = fit.sample, fit.estimate.design_weights > 0
    y, means, weights = sample.y[rows], fit.fitted[rows], sample.weights[rows]
    likelihood = _build_likelihood(fit, y, means, weights)
    size = fit.estimate.hat_values.sum() + len(fit.estimate.beta) + likelihood.parameter_count
    aic = 2 * size - 2 * len(sample.y) * likelihood.log_densities.mean()

    offset, values = np.broadcast_to(sample.offset, len(rows))[rows], fit.values[rows]
    centre, scale = np.median(values), np.ptp(values) + fit.estimate.scale + 1e-300

    def compute_null_deviance(position: float) -> float:
        constant = centre + scale * position
        return float(likelihood.compute_deviances(sample.link.inverse(constant + offset)).sum())

    null = optimize.minimize_scalar(compute_null_deviance, bracket=(-0.01, 0.01)).fun
    deviance = likelihood.compute_deviances(means).sum()
    return FitStatistics(float(aic), float(1 - deviance / null) if null > 0 else 0.0)


def _build_likelihood(fit: Analysis, y: Floats, means: Floats, weights: Floats) -> _Likelihood:
    sample, residuals = fit.sample, y - means
    if (level := sample.quantile) is not None:  # the asymmetric Laplace distribution
        losses = weights * compute_pinball_loss(residuals, level)
        scale = max(losses.mean(), fit.rounding)
        densities = np.log(level * (1 - level) * weights / scale) - losses / scale
        return _Likelihood(densities, 1, lambda m: weights * compute_pinball_loss(y - m, level))
    if sample.link is IDENTITY:
        return _build_student(y, means, weights, fit.rounding, fit.estimate.robust)
    if (distribution := fit.estimate.distribution) is None:
        return _build_binomial(y, means, weights * sample.mean_weight)
    count = 2  # Tweedie's dispersion and power, which the fit has estimated by likelihood
    if isinstance(start := distribution, NegativeBinomial):
        count, rows = int(sample.family != "poisson"), _thin_rows(len(y))

        def compute_loss(log_dispersion: float) -> float:
            trial = replace(start, dispersion=np.exp(log_dispersion))
            return -float(weights[rows] @ trial.compute_log_density(y[rows], means[rows]))

        dispersion = _POISSON_DISPERSION
        if count:
            bounds = np.log([_POISSON_DISPERSION, 1e4])
            dispersion = np.exp(optimize.minimize_scalar(compute_loss, bounds=bounds).x)
        distribution = replace(start, dispersion=dispersion)
    densities = weights * distribution.compute_log_density(y, means)
    return _Likelihood(densities, count, lambda m: weights * distribution.compute_deviance(y, m))


def _build_binomial(y: Floats, means: Floats, trials: Floats) -> _Likelihood:
    def compute_deviances(means: Floats) -> Floats:
        return compute_binomial_residuals(y, means, trials) ** 2

    saturated = -np.log1p(trials) - special.betaln(trials * y + 1, trials * (1 - y) + 1)
    saturated -= trials * (special.entr(y) + special.entr(1 - y))
    return _Likelihood(saturated - compute_deviances(means) / 2, 0, compute_deviances)


def _build_student(
    y: Floats, means: Floats, weights: Floats, min_scale: float, is_robust: bool
) -> _Likelihood:
    """Return Student's t with the scale and df that fit best if `is_robust`, or else the normal."""
    squares = weights * (y - means) ** 2
    if not is_robust:
        variance = max(squares.mean(), min_scale**2)
        densities = (np.log(weights / (2 * np.pi * variance)) - squares / variance) / 2
        return _Likelihood(densities, 1, lambda m: weights * (y - m) ** 2)
    unit = max(float(np.median(squares)), min_scale**2)

    def compute_densities(parameters: Floats, squares: Floats) -> Floats:
        variance, df = np.exp(parameters) * [unit, 1]
        constant = special.betaln(0.5, df / 2) + np.log(df * variance) / 2
        return -constant - (df + 1) / 2 * np.log1p(squares / (df * variance))

    some = squares[_thin_rows(len(y))]
    best = optimize.minimize(
        lambda parameters: -compute_densities(parameters, some).sum(),
        [0.5, 2.0],
        bounds=[(-10, 10), _LOG_DF_BOUNDS],
    ).x
    saturated = compute_densities(best, np.zeros(1))
    densities = compute_densities(best, squares) + np.log(weights) / 2
    return _Likelihood(
        densities, 2, lambda m: saturated - compute_densities(best, weights * (y - m) ** 2)
    )


def _thin_rows(count: int) -> slice:
    return slice(None, None, 1 + count // _MAX_FITTED_ROWS)
