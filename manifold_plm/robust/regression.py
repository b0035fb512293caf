"""Linear regression through the origin: least squares, and M-, GM- and MM-estimates."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dgesv, dposv
from scipy.special import chdtri

from manifold_plm.arrays import Floats
from manifold_plm.robust.location import NORMAL_QUARTILE, median
from manifold_plm.robust.scales import (
    HALF_BREAKDOWN,
    m_scale_step,
    normalised_mad,
    squared_robust_distances,
)
from manifold_plm.robust.scores import Huber, Score

_MAX_ITERATIONS = 1000
_SUBSETS, _FINALISTS, _SCREENING_ROWS = 200, 4, 1000


@dataclass(frozen=True)
class Regression:
    """A solution of ``sum(design_weights * weights * resid * x) = 0``.

    Attributes
    ----------
    beta : ndarray of shape (p,)
    scale : float
    weights, slopes : ndarray of shape (n,)
        ψ(u)/u and ψ'(u) at the standardised residuals.
    design_weights : ndarray of shape (n,)
        The prior weights, times the leverage weights of a GM-estimate.
    converged : bool
    """

    beta: Floats
    scale: float
    weights: Floats
    slopes: Floats
    design_weights: Floats
    converged: bool


def least_squares(y: Floats, x: Floats, prior: Floats) -> Regression:
    """Weighted least squares. The scale is the root mean square of the residuals."""
    beta = _solve(y, x, prior)
    beta = beta + _solve(y - x @ beta, x, prior)
    scale = float(np.sqrt(prior @ (y - x @ beta) ** 2 / prior.sum()))
    return Regression(beta, scale, np.ones(len(y)), np.ones(len(y)), prior, True)


def m_estimate(y: Floats, x: Floats, prior: Floats, score: Score) -> Regression:
    """The M-estimate, solved jointly with the normalised MAD of its residuals."""
    return _solve_with_mad(y, x, prior, prior, score)


def gm_estimate(
    y: Floats,
    x: Floats,
    prior: Floats,
    score: Score,
    leverage_weight: Callable[[Floats], Floats] | None = None,
) -> Regression:
    """Mallows' GM-estimate, solved jointly with the normalised MAD of its residuals.

    `leverage_weight` maps the squared robust distances D² of the rows of `x` to weights. The
    default is min(1, χ²(p, 0.975) / D²).
    """
    if x.shape[1] == 0:
        return m_estimate(y, x, prior, score)
    weigh = leverage_weight or Huber(float(chdtri(x.shape[1], 0.025))).weight
    return _solve_with_mad(y, x, prior, prior * weigh(squared_robust_distances(x, prior)), score)


def mm_estimate(y: Floats, x: Floats, prior: Floats, score: Score) -> Regression:
    """Yohai's MM-estimate: an M-estimate that starts at the S-estimate and holds its scale."""
    start = _s_estimate(y, x, prior)
    return _reweight(y, x, prior, score, start.beta, lambda *_: start.scale)


def _solve_with_mad(
    y: Floats, x: Floats, prior: Floats, design_weights: Floats, score: Score
) -> Regression:
    def scale_of(resid: Floats, _: float) -> float:
        return normalised_mad(resid, prior)

    # Least squares would start arbitrarily far off after one wild response.
    size = np.abs(y)
    typical = median(size, prior)
    start = _solve(y, x, design_weights * (Huber(3 * typical).weight(size) if typical else 1.0))
    if not isinstance(score, Huber):  # a redescending score has several roots
        start = _reweight(y, x, design_weights, Huber(), start, scale_of).beta
    return _reweight(y, x, design_weights, score, start, scale_of)


def _s_estimate(y: Floats, x: Floats, prior: Floats) -> Regression:
    """Minimise the M-scale of the residuals, from exact fits to random subsets and a GM fit."""
    n, p = x.shape
    starts = [gm_estimate(y, x, prior, Huber()).beta]
    if p:
        # Sorted rows and a fixed seed make the draw repeatable and blind to the order of the data.
        rng = np.random.default_rng(0)
        rows = np.argsort(np.abs(y))[rng.permutation(n)[:_SCREENING_ROWS]]
        subsets = rows[rng.random((_SUBSETS, len(rows))).argsort(axis=1)[:, :p]]
        units = np.abs(x).mean(axis=0)
        units[units == 0] = 1.0
        exact = (np.linalg.pinv(x[subsets] / units) @ y[subsets][..., None])[..., 0] / units
        misfit = np.median(np.abs(y[rows] - exact @ x[rows].T), axis=1)
        starts.extend(exact[np.argsort(misfit)[:_FINALISTS]])
    fits = [
        _reweight(y, x, prior, HALF_BREAKDOWN, start, lambda r, s: m_scale_step(r, prior, s))
        for start in starts
    ]
    return min(fits, key=lambda fit: fit.scale)


def _reweight(
    y: Floats,
    x: Floats,
    design_weights: Floats,
    score: Score,
    beta: Floats,
    scale_of: Callable[[Floats, float], float],
) -> Regression:
    """Iterate weighted least squares until the fitted values settle.

    `scale_of` maps the residuals and the last scale to the next.
    """
    resid = y - x @ beta
    # Below this the residuals are rounding errors: most rows are fitted exactly.
    least_scale = max(1e-13 * median(np.abs(y)), 1e-150)
    rough = max(median(np.abs(resid)) / NORMAL_QUARTILE, least_scale)
    scale, converged = max(scale_of(resid, rough), least_scale), False
    for iteration in range(_MAX_ITERATIONS):
        weights = design_weights * score.weight(resid / scale)
        step = _solve(resid, x, weights)
        beta, change = beta + step, x @ step
        resid = y - x @ beta
        wanted = max(scale_of(resid, scale), least_scale)
        moved = math.sqrt(weights * change @ change / len(y)) + abs(wanted - scale)
        converged = bool(moved <= 1e-9 * scale + least_scale)
        # The MAD has corners, about which the iteration can cycle; shorter steps end that.
        scale += (wanted - scale) / (1 + iteration // 100)
        if converged:
            break
    u = resid / scale
    return Regression(beta, scale, score.weight(u), score.slope(u), design_weights, converged)


def invert(gram: Floats) -> Floats:
    """Invert a Gram matrix whose columns may differ greatly in size, or be all but dependent."""
    sizes = np.sqrt(np.abs(gram.diagonal())) + 1e-100
    outer = sizes[:, None] * sizes
    if len(gram) < 2:  # LAPACK takes no empty matrix
        return 1 / (gram + 1e-14 * outer)
    identity = np.eye(len(gram))
    return dgesv(gram / outer + 1e-14 * identity, identity)[2] / outer


def _solve(y: Floats, x: Floats, weights: Floats) -> Floats:
    """Weighted least squares, to be repeated on the residuals.

    Repeating recovers the digits that the normal equations lose, and undoes the slight ridge that
    keeps them solvable.
    """
    if x.shape[1] == 0:
        return np.empty(0)
    weighted = x.T * weights
    gram = weighted @ x
    gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-13) + 1e-300
    return dposv(gram, weighted @ y)[1]
