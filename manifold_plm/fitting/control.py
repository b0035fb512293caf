"""Control functions, which keep a covariate from taking over a pattern of a smooth term.

Temperature can stand in for a season that a smooth of time lacks. Little of the season is then left
in the residuals, and REML would not pay for the many functions that it takes. But the residuals
then have one slope on temperature within the cells of time, and another between them (Mundlak,
1978). The smooth of temperature on time is a single function, which REML can afford.
"""

import numpy as np
from scipy import sparse
lazy from scipy.sparse.linalg import cg

from manifold_plm.arrays import Floats
from manifold_plm.fitting.scan import scan_cells, scan_products
from manifold_plm.terms.local import ControlBasis, LocalBasis, build_local_basis
from manifold_plm.terms.partition import Partition
from manifold_plm.terms.term import Term

# In standard deviations, for the largest of about ten octaves.
_THRESHOLD = 2.5
_MAX_COUNT = 3  # covariates that share a season have much the same smooth
# In smaller cells, the mean of a covariate would hold much of its own short-range variation.
_MIN_ROWS_PER_CELL = 10
# A season holds this fraction of a covariate's variance between the cells, beyond this multiple of
# the fraction that the errors have there. Otherwise the term would follow the weather.
_MIN_BETWEEN_FRACTION, _WEATHER_MULTIPLE = 0.3, 2.5
_RIDGE = 0.01  # of the mean diagonal, for functions with few rows


def add_control_function(
    term: Term, covariates: list[Floats], weights: Floats, scores: Floats, design_effects: Floats
) -> Term:
    """Return `term` with the smooth on it of one of the `covariates`, if Mundlak's test asks.

    `scores` are sorted, and have the variances `weights`. `design_effects` are by octave.
    """
    partition, manifold = term.partition, term.smooth.manifold
    assert partition is not None and manifold is not None
    count = sum(isinstance(basis, ControlBasis) for basis in term.bases)
    if not covariates or term.smooth.by is not None or count >= _MAX_COUNT:
        return term
    counts = partition.octave_cell_counts[: len(design_effects)]
    octave_count = max(int(counts.searchsorted(len(weights) / _MIN_ROWS_PER_CELL)), 1)
    covariates = [own - np.average(own, weights=weights) for own in covariates]
    arguments = weights[partition.order], scores, design_effects[:octave_count]
    table = np.array(
        [_test_slopes(partition, own[partition.order], *arguments) for own in covariates]
    )
    if table.max() < _THRESHOLD:
        return term
    index = int(table.max(axis=1).argmax())
    statistics, covariate = table[index], covariates[index]
    # Smooth functions resolve a pattern with fewer cells than steps do.
    octave = int(np.argmax(statistics >= 0.8 * statistics.max()))
    level = build_local_basis(term.points, partition, octave, manifold.dim)
    matrix = sparse.csr_array(level.evaluate(term.points))
    gram = matrix.T @ matrix.multiply(weights[:, None])
    gram += _RIDGE * gram.diagonal().mean() * sparse.eye_array(level.size)
    coefficients = cg(gram, matrix.T @ (weights * covariate))[0]
    coefficients /= np.sqrt(np.average((matrix @ coefficients) ** 2, weights=weights))
    depth = (octave + 1 + (manifold.dim == 1)) * partition.axis_count
    # The level itself holds what the pattern has beyond this shape, and widens the bands for that.
    is_finer = all(own.octave < octave for own in term.bases if isinstance(own, LocalBasis))
    return term.extend([ControlBasis(level, coefficients), *[level] * is_finer], depth)


def _test_slopes(
    partition: Partition, covariate: Floats, weights: Floats, scores: Floats, design_effects: Floats
) -> Floats:
    """Return |z| for the difference of the slopes between and within cells, by octave."""
    weighted, loadings, octave_count = weights * covariate, np.sqrt(weights), len(design_effects)
    scan, total = scan_cells(partition, weighted, loadings, octave_count), weighted @ covariate
    fractions = ((scan.squares - scan.null_means) / (total + 1e-300)).clip(0, 1)
    counts = partition.octave_cell_counts[:octave_count]
    excess = fractions - _WEATHER_MULTIPLE * design_effects * counts / len(scores)
    is_tested = (excess >= _MIN_BETWEEN_FRACTION) & (fractions < 1)
    if not is_tested.any():
        return np.zeros(octave_count)
    products = scan_products(partition, scores, weighted, loadings, octave_count)
    products -= fractions * (scores @ covariate)
    variances = total * fractions * (1 - fractions) * design_effects
    return is_tested * np.abs(products) / np.sqrt(variances + 1e-100)
