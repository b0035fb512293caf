"""Steps 1 and 2: residualize x under an undersmoothed prior, and regress on what is left.

Under the prior of g alone, β is confounded when x can explain g away. So x is smoothed under that
prior plus a bounded multiple of the prior that REML finds for x itself. Its residual z is the
instrument in β = (z'Wx)⁻¹ z'Wy. Where x is nearly a function of t that costs much precision, and β̂
moves from the efficient estimate to this one only as far as their difference calls for.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from manifold_plm.arrays import Floats
from manifold_plm.robust.regression import invert
from manifold_plm.solver.cholesky import Cholesky
from manifold_plm.solver.reml import NormalEquations, Solution, maximize_reml
from manifold_plm.terms.design import DesignMatrix

# g may follow the trend of x with a coefficient whose square is up to this many times σ² / var z,
# and up to this many times var(y - x'β) / var x. Larger multiples cost variance where x is nearly
# a function of t, and smaller ones leave bias where g follows x.
_MAX_NOISE_MULTIPLE, _MAX_SIGNAL_MULTIPLE = 30.0, 100.0
# Half of the move to the undersmoothed β̂ is made if it adds this multiple of the efficient
# variance, and half of the rest if Hausman's χ² statistic has this value.
_AFFORDABLE_COST, _CRITICAL_STATISTIC = 2.0, 6.0
# REML sees only this many combinations of x, those that depend most on t, which bounds its cost.
_MAX_DIRECTION_COUNT = 4
# This fraction of the variance of x is added as noise, so that a step or a covariate that is
# constant in clusters is not interpolated.
NOISE_FLOOR = 0.003
# In log likelihood. The prior of x is multiplied anyway, so it need only be roughly right.
_TOLERANCE = 0.5


# With few rows for each of its degrees of freedom, a smooth misses much of g, and x may follow that
# too faintly for its own REML to see. This scales the resulting multiple of the prior of g.
_UNDERSMOOTHING = 300.0


def compute_undersmoothing_factor(edf_fraction: float) -> float:
    """Return the multiple of the prior of g under which x is smoothed, from its edf per row."""
    return 1 + _UNDERSMOOTHING * edf_fraction**2


@dataclass(frozen=True)
class CovariateModel:
    """The smooth of some standardized combinations of x, whose `directions` are in columns."""

    directions: Floats
    solution: Solution

    def compute_added_variances(self, design: DesignMatrix, signal_ratio: float) -> Floats:
        """Return what x adds to the prior of g, where var(y - x'β) / σ² is `signal_ratio`."""
        count, solution = self.directions.shape[1], self.solution
        added = solution.factor.variances.copy()
        added[0], diagonal = 0, solution.equations.gram.diagonal
        for columns in design.term_columns:
            # The smooth of x has this variance over that of z. Unpenalized columns have no part.
            is_penalized = ~design.is_unpenalized[columns]
            ratio = (solution.variances * diagonal)[columns] @ is_penalized / diagonal[0]
            bound = _MAX_SIGNAL_MULTIPLE * signal_ratio / (1 + ratio)
            added[columns] *= count / (1 / _MAX_NOISE_MULTIPLE + 1 / bound)
        return added


def preserve_prior_shape(design: DesignMatrix, factor: Cholesky, added: Floats) -> Floats:
    """Raise `added` so that no variance in `factor` grows less than its term's typically do.

    If only the fine scales grew, as for an x that differs between stations, a strong trend of g
    would look small beside them, and stay in the residuals.
    """
    added, log_multiples = added.copy(), np.log1p(added / factor.variances)
    for for_term in design.term_columns:
        columns = for_term[~design.is_unpenalized[for_term]]
        weights = factor.edf[columns]
        multiple = np.expm1(weights @ log_multiples[columns] / (weights.sum() + 1))
        added[columns] = np.maximum(added[columns], multiple * factor.variances[columns])
    return added


def fit_covariate_model(
    design: DesignMatrix,
    equations: NormalEquations,
    parameters: Floats,
) -> CovariateModel:
    """Choose the prior of x by REML, from the `equations` of all its columns."""
    gram, scores, squares = equations.gram, equations.scores, equations.squares
    centred = squares - np.outer(scores[0], scores[0]) / gram.diagonal[0]
    scales = np.sqrt(np.maximum(centred.diagonal(), 1e-12 * squares.diagonal()) + 1e-200)
    sizes, axes = np.linalg.eigh(centred / np.outer(scales, scales))
    sizes = np.maximum(sizes, 1e-10)
    directions = axes * np.sqrt(gram.diagonal[0] / sizes) / scales[:, None]
    if len(sizes) > _MAX_DIRECTION_COUNT:
        # Under the starting prior, so that they do not depend on the path of the fit.
        variances = np.exp(design.prior.compute_log_variances(design.prior.hyperprior[2])[0])
        explained = Cholesky(gram, variances).whiten(scores @ directions)
        means = scores[0] @ directions
        explained = explained.T @ explained - np.outer(means, means) / gram.diagonal[0]
        directions = directions @ linalg.eigh(explained)[1][:, -_MAX_DIRECTION_COUNT:]
    count = directions.shape[1]
    floor = NOISE_FLOOR * gram.diagonal[0]
    own = NormalEquations(
        gram,
        np.zeros((design.size, count)),
        scores @ directions,
        directions.T @ squares @ directions + floor * np.eye(count),
        equations.residual_df,
        min_squares=floor,
    )
    return CovariateModel(directions, maximize_reml(own, design.prior, parameters, _TOLERANCE))


@dataclass(frozen=True)
class Instruments:
    """β̂ = L'Wy, with L = x `covariate_loadings` - B `basis_loadings`, so that L'Wx = I.

    Attributes
    ----------
    covariate_loadings : ndarray of shape (p, p)
        For z = x less a smooth it is (z'Wx)⁻¹, the covariance of β̂ under that smooth's prior.
    basis_loadings : ndarray of shape (k, p)
    imbalances : ndarray of shape (k, p)
        B'WL, through which g reaches β̂.
    """

    covariate_loadings: Floats
    basis_loadings: Floats
    imbalances: Floats

    def compute_step(self, equations: NormalEquations, cross_products: Floats) -> Floats:
        """Return L'W(r + Ba), from the `equations` of residuals r from a, and x'Wr."""
        of_basis = equations.origin.T @ self.imbalances - equations.scores.T @ self.basis_loadings
        return cross_products @ self.covariate_loadings + of_basis[0]

    def blend(self, other: Instruments, fractions: Floats) -> Instruments:
        """Return the instruments of β̂ + `fractions` @ (the other's β̂ - β̂)."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Instruments(*(own + (theirs - own) @ fractions.T for own, theirs in pairs))


def build_instruments(factor: Cholesky, equations: NormalEquations) -> Instruments:
    """Smooth x under the prior in `factor`, from the `equations` of its columns."""
    whitened, squares = factor.whiten(equations.scores), equations.squares
    products = squares - whitened.T @ whitened
    products.flat[:: len(products) + 1] += 1e-14 * squares.diagonal()  # the error of cancellation
    inverse = invert(products)
    loadings = factor.apply_root(whitened) @ inverse
    return Instruments(inverse, loadings, loadings / factor.variances[:, None])


def choose_blend(
    efficient: Instruments, undersmoothed: Instruments, added: Floats, difference: Floats
) -> tuple[Floats, Floats]:
    """Return how far to move from the efficient β̂ to the undersmoothed one, as a matrix.

    It moves all the way where that costs little variance, and else as far as Hausman's test shows a
    bias. `added` is the difference of the priors, and `difference` that of the estimates in units
    of σ. Also returns, in columns, the biases that may remain, in the same unit.
    """
    base = efficient.covariate_loadings
    excess = undersmoothed.covariate_loadings - base
    excess -= undersmoothed.imbalances.T @ (undersmoothed.imbalances * added[:, None])
    scales = np.sqrt(np.abs(base.diagonal()))
    sizes, axes = np.linalg.eigh(base / scales / scales[:, None])
    sizes = np.sqrt(np.maximum(sizes, 1e-14))
    whitening = (axes / sizes).T / scales
    costs, rotation = np.linalg.eigh(whitening @ excess @ whitening.T)
    whitening, colouring = rotation.T @ whitening, scales[:, None] * (axes * sizes) @ rotation
    costs, differences = np.maximum(costs, 1e-100), whitening @ difference
    statistics = np.maximum(differences**2 / costs, 1e-100)
    odds = (costs / _AFFORDABLE_COST) ** 2
    # A false alarm loses the more the higher the cost is, so it must be the rarer: by these odds.
    critical = _CRITICAL_STATISTIC + 2 * np.log1p(odds)
    evidence = 1 - 1 / (1 + np.minimum(statistics / critical, 1e10) ** 3)
    remaining = odds / (1 + odds) * (1 - evidence)
    return colouring * (1 - remaining) @ whitening, colouring * (
        remaining * differences * evidence**0.5
    )
