"""The variance-component score test that one term of a sum is constant.

It never uses the term's own smoothness, so choosing that from the data cannot distort its level.
The other terms keep their fitted priors, and so count as correlated noise.
"""

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.constancy import N_DRAWS, ConstantTest
from manifold_plm.inference.score_noise import LinearizedFit, get_linearized_fit
from manifold_plm.solver.priors import MaternPrior
from manifold_plm.terms.basis import Basis
from manifold_plm.terms.fixed_edf import FixedEdfBasis
from manifold_plm.terms.local import ControlBasis, LocalBasis, PeakBasis

# The alternatives are spectra that fall off beyond these squared frequencies.
_SQUARED_FREQUENCIES = np.array([[1.0], [6.0], [40.0], [1000.0]])
_DRAWS_AT_ONCE = 111
# Drawing stops once this many draws exceed the statistic, which gives p to a tenth of itself (Besag
# and Clifford, 1991); or once the statistic is this multiple of the largest, which no further draw
# would reach.
_MAX_EXCEEDANCE_COUNT, _DECISIVE_MULTIPLE = 100, 3.0
# A score with less variance than this, relative to the largest, is mostly error of approximation.
_MIN_VARIANCE_RATIO = 1e-4


def compute_term_test(fit: Analysis, index: int) -> ConstantTest:
    """Test the term at `index`. Its level means or mean coefficient stay in the null model."""
    linearized = get_linearized_fit(fit)
    design, gram, variances = linearized.design, linearized.gram, linearized.factor.variances
    is_tested = np.zeros(design.size, bool)
    for part in design.components[index]:
        is_tested[part.columns] = ~design.is_unpenalized[part.columns]
    if not is_tested.any():
        return ConstantTest(0.0, 1.0)
    null_structure, unit = linearized.estimate_null_structure(index), linearized.system.unit
    null_factor = linearized.build_factor(null_structure.variances)
    stds, rng = np.sqrt(null_structure.variances), np.random.default_rng(0)
    imbalances, slope_root = _split_slope_error(fit, linearized)

    def compute_squares(scores: Floats) -> Floats:
        scores = scores / unit
        return (scores - gram @ null_factor.solve(scores))[is_tested] ** 2

    def draw_squares() -> Floats:
        noise = rng.standard_normal((linearized.source_count, _DRAWS_AT_ONCE))
        noise[: design.size] *= linearized.observed_noise_ratio
        # The variance of the noise is itself an estimate.
        noise /= np.sqrt(rng.chisquare(linearized.noise_df, _DRAWS_AT_ONCE) / linearized.noise_df)
        effects = stds[:, None] * rng.standard_normal((design.size, _DRAWS_AT_ONCE))
        scores = linearized.transform_noise(noise, null_structure) + gram @ effects
        slopes = slope_root @ rng.standard_normal((len(slope_root), _DRAWS_AT_ONCE))
        slopes += imbalances.T @ effects
        return compute_squares(scores - linearized.covariate_scores @ slopes)

    weights = _build_alternatives(linearized, index)[:, is_tested]
    if linearized.has_random_terms:
        # Random terms hide some functions far more than others, which would then count for little.
        ratios = draw_squares().mean(axis=1) / np.maximum(gram.diagonal[is_tested], 1e-100)
        weights /= np.maximum(ratios / (ratios.max() + 1e-300), _MIN_VARIANCE_RATIO)
    coefficients = unit * linearized.system.solution.coefficients
    observed = compute_squares(gram @ coefficients + coefficients / variances[:, None])
    roots = np.sqrt(weights @ observed)
    for _ in range(N_DRAWS // _DRAWS_AT_ONCE):
        roots = np.hstack([roots, np.sqrt(weights @ draw_squares())])
        means, stds_of_roots = roots[:, 1:].mean(axis=1), roots[:, 1:].std(axis=1)
        maxima = ((roots.T - means) / np.maximum(stds_of_roots, 1e-100)).max(axis=1)
        if maxima[0] > _DECISIVE_MULTIPLE * maxima[1:].max():
            return ConstantTest(float(maxima[0]), 1 / (N_DRAWS + 1))
        if np.sum(maxima >= maxima[0]) > _MAX_EXCEEDANCE_COUNT:
            break
    return ConstantTest(float(maxima[0]), float(np.mean(maxima >= maxima[0])))


def _split_slope_error(fit: Analysis, linearized: LinearizedFit) -> tuple[Floats, Floats]:
    """Return the derivative of β̂ by the true coefficients of g, and a root of its other error.

    The covariance of β̂ itself would include the tested term, which the null model lacks.
    """
    assert fit.estimate.smoothing_error is not None
    loadings, matrix = fit.estimate.smoothing_error.loadings, fit.covariance().matrix
    loadings, scales = loadings[: linearized.design.size], np.sqrt(matrix.diagonal()) + 1e-300
    sizes, axes = np.linalg.eigh((matrix - loadings.T @ loadings) / scales / scales[:, None])
    stds = np.sqrt(linearized.fitted_variances)[:, None] + 1e-300
    return loadings / stds, scales[:, None] * axes * np.sqrt(np.maximum(sizes, 0))


def _build_alternatives(linearized: LinearizedFit, index: int) -> Floats:
    """Return a row of weights on the squared scores for each alternative."""
    design = linearized.design
    weights = np.zeros((len(_SQUARED_FREQUENCIES), design.size))
    for part in design.components[index]:
        if isinstance(part.basis, LocalBasis | PeakBasis | ControlBasis):
            continue  # these were chosen from the residuals
        own = weights[:, part.columns]
        own[:] = (1 + _get_squared_frequencies(part.basis) / _SQUARED_FREQUENCIES) ** -3
        if design.terms[index].embedding is None:  # levels count alike, however many rows they have
            own /= np.maximum(linearized.gram.diagonal[part.columns], 1e-6)
    return weights * ~design.is_unpenalized


def _get_squared_frequencies(basis: Basis) -> Floats:
    """Return that of each function; one, the least, for those that have none."""
    if isinstance(basis, FixedEdfBasis):
        return basis.squared_frequencies
    return np.concatenate(
        [
            own.squared_frequencies.sum(axis=1)
            if isinstance(own, MaternPrior)
            else np.ones(own.size)
            for own in basis.priors
        ]
    )
