"""Score tests for patterns that the bases lack, and the local functions that they call for."""

from dataclasses import dataclass

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.fitting.control import add_control_function
from manifold_plm.fitting.peaks import (
    add_peaks,
    bound_residuals,
    cap_at_normal_scores,
    smooth_scales,
)
from manifold_plm.fitting.scan import Scan, scan_cells, scan_products
from manifold_plm.terms.local import LocalBasis, PeakBasis, build_local_basis
from manifold_plm.terms.partition import Partition
from manifold_plm.terms.term import MAX_LOCAL_DIMENSION, Term

# In null standard deviations. A needless level costs only time, since REML shrinks it away, so the
# threshold rises with the logarithm of the level's size.
_LEVEL_THRESHOLD, _THRESHOLD_PER_DOUBLING = 2.0, 0.25
# In standard deviations. A level that only x asks for costs β̂ precision, so y must share the
# pattern.
_CONFOUNDING_THRESHOLD = 3.0
# If the pattern is more than this fraction of what is left of x, β̂ rests on it and hides it fully.
_DOMINANT_FRACTION = 0.5
# A level on a net is worth building only if it has this many times the functions of the last.
_MIN_GROWTH = 1.9
# A nugget level has at most this many times the functions of the level above, and is at most this
# many octaves finer, so that a rounded coordinate still finds its cluster.
_MAX_NUGGET_GROWTH, _MAX_NUGGET_OCTAVES = 1.4, 4
# For each dimension. The largest dense block of the factorization then has a few thousand columns.
_MAX_LEVEL_SIZES = {1: 150_000, 2: 150_000, 3: 6_000}
# A level with fewer rows for each function only moves detail from the noise to g, at eight times
# the cost of the level above. It is built if its factorization takes about a second at most.
_MIN_ROWS_PER_FUNCTION, _CHEAP_LEVEL_SIZE = 2.5, 20_000
# As a level's edf for each row nears this, the residuals no longer show a finer pattern, and the
# next level needs less and less evidence.
_INTERPOLATING_FRACTION = 0.1
# Real noise has a longer memory than AR(1), and once g follows some of it the residuals understate
# the rest. So the variance that dependence adds to a cell's sum counts this many times.
_DEPENDENCE_MARGIN = 3.0


@dataclass(frozen=True)
class Residuals:
    """What the tests see of the rows.

    Attributes
    ----------
    scores : ndarray of shape (q, n)
        Weighted residuals of y, and then of some combinations of x.
    floors : ndarray of shape (q,)
        For each of them, the variance of a pattern that is too small to resolve.
    residuals, scales : ndarray of shape (n,)
        The working residuals of y, and their expected sizes.
    has_fitted_scales : bool
        Whether `scales` come from the residuals themselves, and not from a variance function.
    is_included : ndarray of shape (n,)
        One for the rows that have weight, and else zero.
    shared_errors : (float, ndarray of shape (draws, n)), or None for independent rows
        The errors' independent fraction, and draws of the rest.
    edf : float
        Of the fit.
    weights : ndarray of shape (n,)
    null_scores : ndarray of shape (draws, n), or None
        Scores of fits to simulated data that need no further function. A rich basis takes so much
        from the cells' sums that they would look too small for any pattern.
    """

    scores: Floats
    floors: Floats
    residuals: Floats
    scales: Floats | float
    has_fitted_scales: bool
    is_included: Floats
    shared_errors: tuple[float, Floats] | None
    edf: float
    weights: Floats
    null_scores: Floats | None


@dataclass(frozen=True)
class TermFit:
    """What the tests see of one term.

    Attributes
    ----------
    detail : ndarray of shape (n,), or None
        The fine-scale part of its fit, which may hide a peak from the residuals.
    covariates : list of ndarray
        Columns whose effects may have taken over a pattern of it.
    finest_edf : float
        That of its finest level, if it has any.
    """

    detail: Floats | None
    covariates: list[Floats]
    finest_edf: float


def refine_term(term: Term, residuals: Residuals, fit: TermFit) -> Term:
    """Return `term` with peaks, levels or a control function, if the residuals ask for them."""
    partition, manifold = term.partition, term.smooth.manifold
    if partition is None or manifold is None or manifold.dim > MAX_LOCAL_DIMENSION:
        return term
    if term.smooth.edf is not None:
        return term
    counts = partition.octave_cell_counts
    # Octaves end where few rows share a cell, or where the cells no longer divide.
    octave_count = 1 + int(np.argmax(counts >= min(counts[-1], 0.8 * len(term.points))))
    multipliers = 1.0 if term.multipliers is None else term.multipliers
    loadings = (residuals.is_included * multipliers)[partition.order]
    weights = residuals.is_included * multipliers**2

    def sort_scores(scores: Floats) -> Floats:
        return _centre_scores(term, scores * multipliers, weights)

    design_effects: Floats = np.ones(octave_count)
    if residuals.shared_errors is not None:
        fraction, draws = residuals.shared_errors
        sorted_draws = draws[:, partition.order] * loadings
        ratios = _compute_null_ratios(partition, sorted_draws, loadings, octave_count)
        design_effects += (1 - fraction) * np.maximum(ratios - 1, 0)
    inflation = 1 + _DEPENDENCE_MARGIN * (design_effects - 1)

    series = [sort_scores(own) for own in _get_peak_series(partition, residuals, fit.detail)]
    had_peaks = any(isinstance(basis, PeakBasis) for basis in term.bases)
    original, term = term, add_peaks(term, series, loadings, inflation, residuals.edf)
    if term is not original and not had_peaks:
        return term  # the first peaks may be all of the pattern, and would pass for a rough level
    scores = [sort_scores(own) for own in residuals.scores]
    arguments = fit.covariates, residuals.weights, scores[0], design_effects
    if (refined := add_control_function(term, *arguments)) is not term:
        return refined

    scans = [scan_cells(partition, own, loadings, octave_count) for own in scores]
    null_means = [sums.null_means for sums in scans]
    if residuals.null_scores is not None:
        draws = np.array([sort_scores(own) for own in residuals.null_scores])
        ratios = _compute_null_ratios(partition, draws, loadings, octave_count)
        null_means[0] = null_means[0] * np.minimum(ratios, 1)
    thresholds = _LEVEL_THRESHOLD + _THRESHOLD_PER_DOUBLING * np.log2(counts[:octave_count])
    evidence, *of_x = (
        (sums.squares / inflation - means - floor * residuals.is_included.sum())
        / (np.sqrt(sums.null_variances + 1e-100) * thresholds)
        for sums, means, floor in zip(scans, null_means, residuals.floors, strict=True)
    )
    # β̂ can hide a pattern of g that x shares. It then shows in the covariance of their cells' sums.
    for own, sums, own_evidence in zip(scores[1:], scans[1:], of_x, strict=True):
        if own_evidence.max() > 1:
            products = scan_products(partition, scores[0], own, loadings, octave_count)
            variance = scans[0].null_means / counts[:octave_count] * sums.squares
            statistic = np.abs(products) / np.sqrt(variance + 1e-100)
            between = (sums.squares - sums.null_means) / (own @ own - sums.null_means + 1e-100)
            matters = (statistic > _CONFOUNDING_THRESHOLD) | (between > _DOMINANT_FRACTION)
            # β̂ needs x resolved to a fraction of its noise, which takes one more octave.
            finer = np.minimum(np.arange(octave_count) + 1, octave_count - 1)
            np.maximum.at(evidence, finer, own_evidence * matters)
    odds = fit.finest_edf / (_INTERPOLATING_FRACTION * len(term.points))
    return _add_levels(term, partition, counts, evidence, odds, manifold.dim)


def _get_peak_series(
    partition: Partition, residuals: Residuals, detail: Floats | None
) -> list[Floats]:
    """Return the bounded residuals, first with any `detail` put back and then without it."""
    if residuals.has_fitted_scales:
        scales = smooth_scales(partition, residuals.scales)
        standardized = residuals.residuals / scales
    else:
        scales = residuals.scales
        standardized = cap_at_normal_scores(residuals.residuals / scales)
    bounded = bound_residuals(standardized, residuals.is_included)
    if detail is None:
        return [bounded]
    return [bounded + detail / scales * residuals.is_included, bounded]


def _add_levels(
    term: Term,
    partition: Partition,
    counts: Integers,
    evidence: Floats,
    odds: float,
    dimension: int,
) -> Term:
    levels = [basis for basis in term.bases if isinstance(basis, LocalBasis)]
    if levels:
        first = 1 + levels[-1].octave
    else:
        first = int(
            counts.searchsorted(max((basis.size for basis in term.bases), default=0), "right")
        )
    max_size = max(len(term.points) / _MIN_ROWS_PER_FUNCTION, _CHEAP_LEVEL_SIZE)
    stop = min(len(evidence), int(counts.searchsorted(min(max_size, _MAX_LEVEL_SIZES[dimension]))))
    ratios = evidence[first:stop]
    if odds and len(ratios) and counts[first] < _CHEAP_LEVEL_SIZE / 4:
        ratios[0] = max(ratios[0], 0) + odds
    if ratios.max(initial=0) < 1:
        return term
    # A pattern shows in all finer cells too, but most clearly at its own scale.
    last = first + int(np.argmax(ratios >= 0.9 * ratios.max()))
    octaves = [last]
    for octave in range(last - 1, first - 1, -1):
        if _MIN_GROWTH * counts[octave] <= counts[octaves[0]]:
            octaves.insert(0, octave)
    # Where finer cells are hardly more, the rows lie in clusters. A level of such cells is a nugget
    # effect, without which two clusters that lie close by chance would have to agree.
    limit = min(_MAX_NUGGET_GROWTH * counts[last], len(term.points) / 2)
    finest = int(counts[:-2][: last + _MAX_NUGGET_OCTAVES + 1].searchsorted(limit, "right")) - 1
    if finest > last:
        octaves.append(last := finest)
    bases = [build_local_basis(term.points, partition, octave, dimension) for octave in octaves]
    return term.extend(bases, (last + 1 + (dimension == 1)) * partition.axis_count)


def _centre_scores(term: Term, scores: Floats, weights: Floats) -> Floats:
    """Remove the mean of each level of `by`, which is no pattern in t, and sort along the curve."""
    assert term.partition is not None
    if (levels := term.points.levels) is not None:
        means = np.bincount(levels, scores) / np.maximum(np.bincount(levels, weights), 1e-300)
        scores = scores - weights * means[levels]
    return scores[term.partition.order]


def _compute_null_ratios(
    partition: Partition, draws: Floats, loadings: Floats, octave_count: int
) -> Floats:
    """Return the variance of the cells' sums of sorted `draws`, over that for random signs."""
    total = Scan(*np.sum([scan_cells(partition, own, loadings, octave_count) for own in draws], 0))
    return total.squares / (total.null_means + 1e-100)
