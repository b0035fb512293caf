"""Confidence bands for the g of "gm" and "ls", by the twicing of `paper.bands`.

Some bias survives the correction, mostly where much was removed, so the band widens with it.
"""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from scipy import special

from manifold_plm.arrays import Floats, Integers
from manifold_plm.errors import InputError
from manifold_plm.geometry.capabilities import working_form
from manifold_plm.geometry.neighbours import NeighbourIndex
from manifold_plm.geometry.tree import Tree
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.dependence import indicator
from manifold_plm.inference.levels import check_alpha, critical_values
from manifold_plm.paper.bands import (
    SOURCE_COUNT,
    NodeSmoother,
    compute_norms,
    densify_if_faster,
    draw_maxima,
    drop_empty_columns,
    estimate_block_df,
)
from manifold_plm.paper.estimator import KernelFunction
from manifold_plm.parallel import map_blocks

MAX_ROW_COUNT = 200_000  # keeps peak memory near 2.5 GB
_MIN_NODE_COUNT, _NODES_PER_EDF = 500, 20
_POINTS_PER_BLOCK = 1024
_MAX_ERROR = 1e12  # in typical scores; its square is finite in single precision


@dataclass(frozen=True, eq=False)
class _RowErrors:
    """Columns over the sample's rows, whose kernel smooths give the band at any point.

    Errors have a column for each independent source, and are in multiples of `unit`, a typical
    score, so that they fit single precision.

    Attributes
    ----------
    bias : ndarray of shape (n,)
    plain, corrected : ndarray of shape (n, sources)
        The error of ĝ before and after the bias correction.
    slopes : ndarray of shape (p, sources)
        The error of β̂.
    unit : float
    smoother : NodeSmoother
    """

    bias: Floats
    plain: Floats
    corrected: Floats
    slopes: Floats
    unit: float
    smoother: NodeSmoother


def can_compute_band(fit: Analysis) -> bool:
    """Return False if "gm" or "ls" was fitted to too many rows for a band."""
    return fit.estimate.system is not None or len(fit.sample.y) <= MAX_ROW_COUNT


def compute_kernel_band(
    fit: Analysis, t: Floats, alpha: float, simultaneous: bool, x: Floats | None, is_centred: bool
) -> dict[str, Any]:
    """Return the columns of `Result.g_band`; with `x`, as wide as x'β + g(t) needs.

    If `is_centred`, the band is for g less its mean over the rows of the fit.
    """
    alpha, errors = check_alpha(alpha), _get_row_errors(fit)
    function = cast(KernelFunction, fit.estimate.g_hat)
    fractions = fit.sample.weights * (fit.estimate.design_weights > 0)
    fractions = fractions / fractions.sum() * is_centred
    mean_weights = errors.smoother.compute_mean_weights(fractions).astype(np.float32)
    mean_plain, mean_corrected = mean_weights @ errors.plain, mean_weights @ errors.corrected
    g, remoteness, bias, se, corrected_se = np.empty((5, len(t)))
    df = np.full(len(t), float(min(fit.df_resid, SOURCE_COUNT)))
    is_independent = fit.dependence.independent

    def fill_block(rows: Integers) -> Floats | None:
        """Fill in the outputs at `rows`, and return draws of their largest standardized error."""
        g[rows], remoteness[rows] = function.evaluate(t[rows])
        columns, weights = drop_empty_columns(function.blending(t[rows]))
        bias[rows] = weights @ errors.bias[columns]
        weights = densify_if_faster(weights)
        plain = weights @ errors.plain[columns] - mean_plain
        corrected = weights @ errors.corrected[columns] - mean_corrected
        scales = np.ones(len(rows))
        if x is not None:  # rescale the rows whose x would overflow single precision
            of_slopes = x[rows] @ errors.slopes
            scales = np.maximum(np.abs(of_slopes).max(axis=1) / _MAX_ERROR, 1)
            plain, corrected = (
                ((each + of_slopes) / scales[:, None]).astype(np.float32)
                for each in (plain, corrected)
            )
        norms = compute_norms(corrected)
        se[rows], corrected_se[rows] = scales * compute_norms(plain), scales * norms
        corrected /= norms[:, None]
        if not is_independent:
            df[rows] = estimate_block_df(corrected)
        return draw_maxima(corrected) if simultaneous else None

    if len(t):
        # Close points have weight on the same rows, which makes a block's weights dense.
        order = Tree(t, np.arange(t.shape[1])).order
        blocks = np.array_split(order, -(-len(t) // _POINTS_PER_BLOCK))
        maxima: Any = map_blocks(fill_block, blocks, fit.estimate.n_jobs)
        if simultaneous:  # the pointwise level at which the whole band holds
            quantile = float(np.quantile(np.max(maxima, axis=0), 1 - alpha))
            alpha = min(alpha, 2 * float(special.ndtr(-quantile)))
    g -= fractions @ fit.estimate.g
    bias -= mean_weights @ errors.bias
    # A simultaneous band must hold at the worst point, and a pointwise one at a typical point.
    remaining_bias = bias if simultaneous else bias / 2
    half_widths = critical_values(alpha, df) * np.hypot(errors.unit * corrected_se, remaining_bias)
    return {
        "g": g,
        "se": errors.unit * se,
        "bias": bias,
        "lower": g - bias - half_widths,
        "upper": g - bias + half_widths,
        "remoteness": remoteness,
        "supported": remoteness < 1,
    }


def _get_row_errors(fit: Analysis) -> _RowErrors:
    if "kernel_errors" not in fit.memo:
        fit.memo["kernel_errors"] = _compute_row_errors(fit)
    return fit.memo["kernel_errors"]


def _compute_row_errors(fit: Analysis) -> _RowErrors:
    if not can_compute_band(fit):
        raise InputError(
            f'A band after "gm" or "ls" allows {MAX_ROW_COUNT:,} rows, and the fit has '
            f"{len(fit.sample.y):,}. Fit a random subsample, or use the default method."
        )
    smoother, sources = _build_node_smoother(fit), _build_source_matrix(fit)
    errors, scores = _estimate_error_sizes(fit)
    unit = float(np.abs(scores).mean()) or 1.0
    # A residual moves an M-estimate in proportion to ψ', which is less than its weight.
    bias = -smoother.apply_twicing(fit.estimate.resid / fit.influence.mean_slope)
    # ĝ = S (y - x β̂), so an error moves it directly, and through β̂.
    slopes = (sources @ (fit.influence.loadings * scores[:, None] / unit)).T
    errors = np.clip(errors / unit, -_MAX_ERROR, _MAX_ERROR)
    plain = sources.multiply(errors).T.astype(np.float32).toarray(order="C")
    for start in range(0, len(plain), _POINTS_PER_BLOCK):
        rows = slice(start, start + _POINTS_PER_BLOCK)
        plain[rows] -= fit.sample.x[rows] @ slopes
    return _RowErrors(bias, plain, smoother.correct_errors(plain), slopes, unit, smoother)


def _build_node_smoother(fit: Analysis) -> NodeSmoother:
    """Choose enough rows as nodes to trace any smooth."""
    sample, estimate = fit.sample, fit.estimate
    node_counts = _MIN_NODE_COUNT + _NODES_PER_EDF * len(sample.y) * estimate.hat_values
    nodes = np.flatnonzero(fit.cells.ranks < node_counts)
    nearest: Integers = nodes
    if len(nodes) < len(sample.y):
        manifold, points = working_form(sample.manifold, sample.t)
        radii = np.broadcast_to(estimate.bandwidth or 1.0, len(fit.cells.units))
        nearest = NeighbourIndex(manifold, points[nodes]).nearest(points, radii)[1]
    weights = cast(KernelFunction, estimate.g_hat).blending(sample.t[nodes])
    return NodeSmoother(weights.tocsr(), nearest)


def _build_source_matrix(fit: Analysis) -> Any:
    """Return the sparse matrix that sums rows into independent sources of error."""
    pool = fit.dependence.pool
    labels = fit.cells.ranks if fit.dependence.independent else np.arange(pool.shape[0])
    signs = np.random.default_rng(0).choice(np.array([-1.0, 1.0]), len(labels))[labels]
    return indicator(labels % SOURCE_COUNT, signs) @ pool


def _estimate_error_sizes(fit: Analysis) -> tuple[Floats, Floats]:
    """Return the size of each row's error, as the weighted smoother sees it, and of its score."""
    estimate, scale = fit.estimate, fit.noise.scale
    if not fit.dependence.independent:  # only the residuals carry the correlation
        resid = fit.held_out_resid
        return resid / fit.influence.mean_slope, estimate.weights * resid

    # Too few rows lie near a point for a sandwich, so rows of similar scale share their moments.
    is_used = estimate.design_weights > 0
    bin_count = int(np.clip(is_used.sum() // 200, 1, 10))
    bins = np.searchsorted(np.quantile(scale[is_used], np.arange(1, bin_count) / bin_count), scale)

    def average(values: Floats) -> Floats:
        counts = np.maximum(np.bincount(bins, is_used), 1)
        return (np.bincount(bins, values * is_used) / counts)[bins]

    scores = scale * np.sqrt(average((fit.influence.restored_scores / scale) ** 2))
    slope = np.maximum(average(estimate.slopes) / np.maximum(average(estimate.weights), 1e-3), 0.2)
    return scores / (slope * np.sqrt(np.maximum(average(estimate.weights**2), 1e-6))), scores
