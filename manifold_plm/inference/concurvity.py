"""How much of each fitted term the other terms could reproduce."""

import numpy as np
import pandas as pd

from manifold_plm.arrays import Floats, Mask
from manifold_plm.fitting.estimate import FittedSystem
from manifold_plm.inference.analysis import Analysis
from manifold_plm.solver.cholesky import Cholesky
from manifold_plm.solver.reml import MIN_VARIANCE
from manifold_plm.terms.local import LocalBasis, PeakBasis

# A ridge this far below a column's sum of squares leaves a projection, and keeps it well posed.
_SIGNAL_TO_NOISE = 1e6


def compute_concurvity(fit: Analysis) -> pd.Series:
    """Return the adjusted R² of each term's fitted values on the columns of all other terms.

    This is mgcv's "observed" measure, less what so many columns explain by chance. Local functions
    are left out of those columns, since they can interpolate anything.
    """
    sample, system = fit.sample, fit.estimate.system
    assert system is not None
    design, x = system.design, sample.x[fit.estimate.design_weights > 0].T
    is_broad = np.ones(design.size, bool)
    for part in (part for parts in design.components for part in parts):
        is_broad[part.columns] = not isinstance(part.basis, LocalBasis | PeakBasis)
    values = {}
    linear_terms = sample.terms or {name: (j,) for j, name in enumerate(sample.x_names)}
    for name, columns in linear_terms.items():
        effect = fit.estimate.beta[list(columns)] @ x[list(columns)]
        values[name] = _compute_r_squared(system, effect, np.delete(x, columns, axis=0), is_broad)
    for term, indices in zip(design.terms, design.term_columns, strict=True):
        is_own = np.isin(np.arange(design.size), indices)
        effect = design.multiply(system.solution.coefficients * is_own[:, None])[0]
        values[term.smooth.name] = _compute_r_squared(system, effect, x, is_broad & ~is_own)
    return pd.Series(values, name="concurvity")


def _compute_r_squared(system: FittedSystem, effect: Floats, x: Floats, is_used: Mask) -> float:
    """Regress `effect` on the rows of `x` and the columns of B that `is_used` marks."""
    design, weights = system.design, system.weights
    columns = np.vstack([effect, x])
    columns -= (columns @ weights / weights.sum())[:, None]
    if not (sizes := np.sqrt(columns**2 @ weights))[0] > 0:
        return 0.0
    columns /= np.maximum(sizes, 1e-300)[:, None]
    variances = np.where(is_used, np.inf, MIN_VARIANCE)
    factor = Cholesky(system.solution.equations.gram, variances, _SIGNAL_TO_NOISE)
    columns -= design.multiply(factor.solve(design.multiply_transposed(columns, weights)))
    columns *= np.sqrt(weights)
    residuals = columns[0] - np.linalg.lstsq(columns[1:].T, columns[0])[0] @ columns[1:]
    row_count = np.count_nonzero(weights)
    residual_df = row_count - factor.edf.sum() - len(x)
    if residual_df < 1:  # the other terms can interpolate the rows
        return 1.0
    return float(np.clip(1 - residuals @ residuals * (row_count - 1) / residual_df, 0, 1))
