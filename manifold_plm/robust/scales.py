"""Robust scales, each equal to the standard deviation on normal data, and robust distances."""

import math

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.robust.location import NORMAL_QUARTILE, median
from manifold_plm.robust.scores import Bisquare

# The bisquare whose M-scale is consistent for normal data at a breakdown point of one half.
HALF_BREAKDOWN = Bisquare(1.5476449809)


def normalised_mad(values: Floats, weights: Floats | None = None) -> float:
    """The median absolute deviation from the median, over Φ⁻¹(3/4)."""
    return median(np.abs(values - median(values, weights)), weights) / NORMAL_QUARTILE


def tau_scale(values: Floats, weights: Floats | None = None) -> float:
    """The τ-scale of Maronna and Zamar, with the constants 4.5 and 3 of robustbase's scaleTau2."""
    centred = values - median(values, weights)
    mad = median(np.abs(centred), weights)
    if mad == 0:
        return 0.0
    u = centred / mad
    kept = Bisquare(4.5).weight(u) * (1.0 if weights is None else weights)
    capped = np.minimum(np.abs(u - kept @ u / kept.sum()), 3.0) ** 2
    mean = capped.mean() if weights is None else weights @ capped / weights.sum()
    return mad * math.sqrt(mean / _capped_variance(3.0 * NORMAL_QUARTILE))


def _capped_variance(cap: float) -> float:
    """E min(Z², cap²) for a standard normal Z."""
    tails = math.erfc(cap / math.sqrt(2))
    density = math.exp(-cap * cap / 2) / math.sqrt(2 * math.pi)
    return 1 - tails - 2 * cap * density + cap * cap * tails


def m_scale_step(resid: Floats, weights: Floats, scale: float) -> float:
    """Move `scale` toward the M-scale, at which the bisquare ρ averages half of its ceiling."""
    inside = 1 - np.minimum(np.abs(resid) / (HALF_BREAKDOWN.c * scale), 1.0) ** 2
    return scale * math.sqrt(2 * (weights @ (1 - inside * inside * inside)) / weights.sum())


def squared_robust_distances(points: Floats, weights: Floats | None = None) -> Floats:
    """Squared distance of each row from the centre, about χ² for normal rows.

    With one column this is ((value - median) / normalised MAD)². With several, the standardised
    rows are first turned to the principal axes of their directions, which no remote row can sway.
    """
    standard = _standardise(points, weights)
    if points.shape[1] > 1:
        lengths = np.linalg.norm(standard, axis=1, keepdims=True)
        directions = standard / np.where(lengths > 0, lengths, 1.0)
        weighted = directions.T if weights is None else directions.T * weights
        standard = _standardise(standard @ np.linalg.eigh(weighted @ directions)[1], weights)
    return np.einsum("ij,ij->i", standard, standard)


def _standardise(points: Floats, weights: Floats | None) -> Floats:
    """Centre and scale each column. One without a scale marks no row as remote."""
    centres = [median(column, weights) for column in points.T]
    scales = [normalised_mad(column, weights) or np.inf for column in points.T]
    return (points - centres) / scales


def compute_nonzero_mad(centred: Floats) -> float:
    """A normalised MAD that leaves out zeros, so that a mostly-zero column has a scale too."""
    sizes = centred[centred != 0]
    return median(np.abs(sizes, out=sizes), reorder=True) / NORMAL_QUARTILE if len(sizes) else 1.0
