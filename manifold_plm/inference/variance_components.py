"""The standard deviations of the random terms and of the residual, with confidence intervals."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from manifold_plm.arrays import Floats
from manifold_plm.fitting.outlying_levels import MAD_EFFICIENCY
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.information import Information
from manifold_plm.inference.levels import check_alpha
from manifold_plm.inference.restricted import refit_variances
from manifold_plm.robust.location import NORMAL_QUARTILE
from manifold_plm.terms.basis import OutlyingLevelBasis
from manifold_plm.terms.design import DesignMatrix

COLUMNS = ["sd", "lower", "upper"]
# A variance that the residual or another term can replace has about no degrees of freedom. Below
# this, the lower 95% limit from χ² would rise again, and the upper one exceeds 1e30 estimates.
_MIN_DF = 0.1


def compute_variance_components(fit: Analysis, alpha: float = 0.05) -> pd.DataFrame:
    """Return a row for each random term, and one named "residual" if the errors are additive.

    A term's `sd` is on the scale of the link: that of its intercepts, of its slopes per unit of
    `by`, or of its curves at a point, with their level means.
    """
    probabilities = np.array([1 - check_alpha(alpha) / 2, alpha / 2])
    system, rows = fit.estimate.system, dict[str, Any]()
    if system is not None and any(term.smooth.is_random for term in system.design.terms):
        design, solution = refit_variances(fit)
        information = Information(solution, design)
        for index, term in enumerate(system.design.terms):
            if term.smooth.is_random:
                weights = compute_mean_squares(design, index)
                variances = _estimate_variance(information, weights, probabilities)
                rows[term.smooth.name] = np.sqrt(variances) * system.unit / term.multiplier_unit
    if fit.sample.additive:
        rows["residual"] = _estimate_residual_std(fit, probabilities)
    return pd.DataFrame(np.reshape(list(rows.values()), (-1, 3)), list(rows), COLUMNS)


def list_outlying_levels(fit: Analysis) -> dict[str, list[Any]]:
    """Return the labels of the levels that each random term's `sd` leaves out, if there are any."""
    system = fit.estimate.system
    labels: dict[str, list[Any]] = {}
    for term in system.design.terms if system else ():
        for basis in (own for own in term.bases if isinstance(own, OutlyingLevelBasis)):
            assert term.smooth.levels is not None
            labels.setdefault(term.smooth.name, []).extend(
                term.smooth.levels[k] for k in basis.codes
            )
    return labels


def compute_mean_squares(design: DesignMatrix, index: int) -> Floats:
    """Return the mean square of each function of one term over its points.

    It is zero for those of other terms and of outlying levels.
    """
    term, squares = design.terms[index], np.zeros(design.size)
    counts = np.bincount(term.binning.codes, minlength=len(term.binning.points))
    for part in design.components[index]:
        if not isinstance(part.basis, OutlyingLevelBasis):
            squares[part.columns] = counts @ part.basis.evaluate(term.binning.points) ** 2
    return squares / counts.sum()


def _estimate_variance(information: Information, weights: Floats, probabilities: Floats) -> Floats:
    """Return the sum of `weights` times the prior variances, and its limits.

    The estimate plus the variance of the noise in a level's effect is taken as a multiple of χ²,
    with Satterthwaite's degrees of freedom. For balanced levels that is their mean square.
    """
    solution = information.solution
    parts = weights * solution.variances * solution.dispersion[0, 0]
    variance = parts.sum()
    total = variance / information.compute_reliability(parts)
    df = 2 * (total / variance) ** 2 / information.compute_log_variance_error(parts)
    if df < _MIN_DF:
        return np.array([variance, 0, np.inf])
    limits = total * df / special.chdtri(df, 1 - probabilities) - (total - variance)
    return np.append(variance, np.maximum(limits, 0))


def _estimate_residual_std(fit: Analysis, probabilities: Floats) -> Floats:
    """Return the standard deviation and its limits; for a robust fit, from the median size."""
    estimate, df = fit.estimate, fit.df_resid
    if estimate.robust:
        # A robust fit draws near to most rows, whose own residuals would understate the noise.
        sizes = np.abs(fit.left_out_resid) / estimate.inflation * np.sqrt(estimate.design_weights)
        std = float(np.median(sizes[estimate.design_weights > 0])) / NORMAL_QUARTILE
        df *= MAD_EFFICIENCY
    else:
        squares = estimate.design_weights * estimate.resid**2
        std = float(np.sqrt(squares.sum() / df))
        # Heavy tails make a variance less certain than χ² has it (Box, 1953).
        squares = squares[estimate.design_weights > 0] / max(squares.max(), 1e-300)
        df /= max(squares.var() / (2 * squares.mean() ** 2 + 1e-300), 1)
    return std * np.append(1, np.sqrt(df / special.chdtri(df, 1 - probabilities)))
