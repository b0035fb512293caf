"""The prior variances and the shared noise from which a model with random terms is judged."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.information import Information
from manifold_plm.inference.level_curves import LevelCurves
from manifold_plm.inference.restricted import refit_variances
from manifold_plm.inference.variance_components import compute_mean_squares
from manifold_plm.solver.reml import Solution
from manifold_plm.terms.design import DesignMatrix

# As many draws represent the noise as hold a large posterior.
_DRAW_COUNT, _DRAWS_AT_ONCE = 256, 16


@dataclass(frozen=True)
class RandomStructure:
    """The outcome of REML, for the coefficients of the fit and in the unit of its linear predictor.

    Attributes
    ----------
    variances : ndarray of shape (k,)
        Zero for the unpenalized coefficients.
    margins : ndarray of shape (k,), or 0.0
        For the random terms, the standard error of the estimate of `variances`.
    curve_scores : ndarray of shape (k, sources)
        A root of the covariance that the levels' curves give to B'Wy.
    dispersion_ratio : float
        The variance of the noise besides those curves, over that in the fit.
    df : float
        With which the variance of the curves is known.
    """

    variances: Floats
    margins: Floats | float
    curve_scores: Floats
    dispersion_ratio: float = 1.0
    df: float = np.inf


def estimate_random_structure(
    fit: Analysis, curves: Sequence[LevelCurves], null_index: int | None = None
) -> RandomStructure:
    """Refit θ with the `curves`, and without the penalized part of the term at `null_index`."""
    system = fit.estimate.system
    assert system is not None
    is_used = np.all([own.is_original for own in curves], axis=0) if curves else None
    design, solution = refit_variances(fit, [own.term for own in curves], is_used, null_index)
    dispersion, count = float(solution.dispersion[0, 0]), len(system.design.terms)
    variances = solution.variances * dispersion * system.unit**2 * ~design.is_unpenalized
    scores = np.zeros((system.design.size, _DRAW_COUNT if curves else 0))
    rng = np.random.default_rng(0)
    for own in curves:
        alone = DesignMatrix([own.term], design)
        stds = np.sqrt(alone.transfer_coefficients(design, variances) / _DRAW_COUNT)
        for start in range(0, _DRAW_COUNT, _DRAWS_AT_ONCE):
            values = alone.multiply(
                stds[:, None] * rng.standard_normal((alone.size, _DRAWS_AT_ONCE))
            )
            # Random signs make the levels that share a curve uncorrelated.
            values *= rng.choice([-1.0, 1.0], (_DRAWS_AT_ONCE, own.codes.max() + 1))[:, own.codes]
            sums = system.design.multiply_transposed(values, system.weights)
            scores[:, start : start + _DRAWS_AT_ONCE] += sums
    information, margins = Information(solution, design), 0 * variances
    for index, term in enumerate(design.terms[:count]):
        if term.smooth.is_random and term.bases:
            parts = compute_mean_squares(design, index) * variances
            margins += (
                variances * (parts > 0) * information.compute_log_variance_error(parts) ** 0.5
            )
    pair = (system.design.transfer_coefficients(design, own) for own in (variances, margins))
    own_variances, margins = pair
    if not curves:
        return RandomStructure(own_variances, margins, scores)
    columns = np.concatenate(design.term_columns[count : count + len(curves)])
    ratio = min(dispersion / system.solution.dispersion[0, 0], 1.0)
    return RandomStructure(own_variances, margins, scores, ratio, _count_df(solution, columns))


def _count_df(solution: Solution, columns: Integers) -> float:
    """Return Satterthwaite's df for the sum of the coefficients' prior and sampling variances."""
    variances, edf = solution.variances[columns], solution.factor.edf[columns]
    return max(float((variances @ edf) ** 2 / np.sum(variances**2 * edf + 1e-300)), 2.0)
