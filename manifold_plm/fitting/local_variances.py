"""Variances of local functions that differ from place to place.

Each function's variance is that of its level, times a multiplier that is estimated from the
coefficients about it by the update of MacKay (1992). An edge or a ridge then gets large variances,
and flat ground small ones.
"""

import numpy as np
lazy from scipy.spatial import KDTree

from manifold_plm.arrays import Floats
from manifold_plm.solver.reml import Solution
from manifold_plm.terms.design import DesignMatrix
from manifold_plm.terms.local import LocalBasis

# The functions of all levels that share a multiplier. They hold about 10 edf in a rough field.
_NEIGHBOUR_COUNT = 60
# A multiplier is shrunk toward one as by this much edf, so that chance does not set it.
_PRIOR_EDF = 2.0


def estimate_log_multipliers(design: DesignMatrix, solution: Solution) -> Floats:
    """Return the next `JointPrior.offsets`, from a `solution` under the present ones."""
    offsets = design.prior.offsets.copy()
    for components in design.components:
        levels = [part for part in components if isinstance(part.basis, LocalBasis)]
        if sum(part.basis.size for part in levels) <= _NEIGHBOUR_COUNT:
            continue
        columns = np.r_[tuple(part.columns for part in levels)]
        centres = np.hstack([part.basis.centres for part in levels]).T  # type: ignore[attr-defined]
        distances, nearest = KDTree(centres).query(centres, _NEIGHBOUR_COUNT)
        weights = 1 - (distances / distances[:, -1:]) ** 2
        squares = solution.squared_effects[columns] * np.exp(offsets[columns])
        observed, expected = (
            np.vecdot(weights, own[nearest]) + _PRIOR_EDF
            for own in (squares, solution.factor.edf[columns])
        )
        offsets[columns] = np.log(observed / expected)
    return offsets
