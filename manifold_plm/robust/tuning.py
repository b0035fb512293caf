"""Adapt the bisquare to the tails of the residuals."""

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.robust.scores import Bisquare

# From what suits Cauchy errors to what loses about 1% on normal ones.
_CONSTANTS = np.geomspace(2.5, 6.5, 14)
_QUANTILES = 1000  # stand for all of the residuals


def efficient_bisquare(u: Floats) -> Bisquare:
    """The bisquare with the least estimated variance, mean ψ² / (mean ψ')², for residuals `u`.

    The estimate is noisy in a small sample, so the choice is drawn toward the usual 4.685.
    """
    step = 1 + len(u) // _QUANTILES
    sizes = np.abs(u)
    sizes.sort()
    quantiles = sizes[step // 2 :: step]
    ratios, unit = quantiles / _CONSTANTS[:, None], Bisquare(1.0)
    slopes = np.maximum(unit.slope(ratios).mean(axis=1), 1e-6)
    variances = ((quantiles * unit.weight(ratios)) ** 2).mean(axis=1) / slopes**2
    caution = 1 + np.log(_CONSTANTS / Bisquare().c) ** 2 / np.sqrt(len(u))
    return Bisquare(float(_CONSTANTS[np.argmin(variances * caution)]))
