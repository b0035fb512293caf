"""Which rows have remote covariates."""

import numpy as np
from scipy import special

from manifold_plm.arrays import Mask
from manifold_plm.data.sample import Sample
from manifold_plm.fitting.estimate import Estimate
from manifold_plm.robust.scales import squared_robust_distances


def remote_in_x(sample: Sample, estimate: Estimate, threshold: float) -> Mask:
    """Rows whose η is as unlikely as a normal value beyond `threshold`."""
    x = sample.x
    # A rare level or a mostly-zero column has no scale of its own, and is not leverage.
    tied = np.mean(x == np.median(x, axis=0), axis=0) >= 0.5
    two_valued = np.all((x == x.min(axis=0)) | (x == x.max(axis=0)), axis=0)
    eta = estimate.eta[:, ~(tied | two_valued)]
    if not eta.size:
        return np.zeros(len(x), dtype=bool)
    limit = special.chdtri(eta.shape[1], 2 * special.ndtr(-threshold))
    return squared_robust_distances(eta) > limit
