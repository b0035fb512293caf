"""The search for narrow peaks, which get functions and a variance of their own."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from manifold_plm.arrays import Floats, Integers
from manifold_plm.fitting.scan import scan_cells
from manifold_plm.terms.basis import Basis
from manifold_plm.terms.kernel import evaluate_kernel, snap_to_lattice
from manifold_plm.terms.local import PeakBasis, build_peak_basis
from manifold_plm.terms.partition import Partition, get_cell_side
from manifold_plm.terms.term import Term

# A peak needs z² over 2 log(cells) plus this, which noise gives about once in a hundred terms.
_MARGIN = 6.0
# A peak lowers the summed squared error of g by z², which must be this fraction of all of it: the
# edf plus the pattern in the cells. Where the whole term is rough, a level serves better.
_MIN_GAIN = 0.05
_MAX_PEAKS = 12  # bounds the dense corner of the equations; a level serves any further ones
# A cell captures only part of a peak, so it needs only this fraction of the threshold.
_MIN_CELL_FRACTION = 0.75
# A fit that lacks a peak rings about it. So a peak with under this fraction of the z² of another
# waits until that one is fitted.
_SIDE_LOBE_FRACTION = 0.1
_DUPLICATE_DISTANCE = 0.4  # in supports: as far as a peak's rings reach
# The supports that are tried for a peak, in sides of the cell in which it was found.
_SUPPORTS = 2.0 ** np.arange(2.5, -2.5, -0.5)
_MATCH_ITERATIONS = 6  # each halves the error of the centre and of the shape
_ROUND_MOMENT = 0.03  # of a matched peak along each axis, in squared supports
# Bins of this fraction of a peak's support resolve its functions.
_BIN_FRACTION = 1 / 32
# Residuals are clipped at this many scales. With up to a third of outliers, their sums then have
# tails no heavier than normal ones.
_CLIP = 3.0
# A scale is at most this multiple of the median in a run of neighbouring rows.
_MAX_SCALE_RATIO, _MIN_NEIGHBOURHOOD_SIZE, _MAX_NEIGHBOURHOOD_COUNT = 1.5, 48, 16


def add_peaks(
    term: Term, series: list[Floats], loadings: Floats, inflation: Floats, edf: float
) -> Term:
    """Place peaks by matching pursuit on the first of the `series` of sorted scores that has any.

    `inflation` is the variance of a cell's standardized sum, by octave, and `edf` that of the fit.
    """
    capacity = _MAX_PEAKS - sum(isinstance(basis, PeakBasis) for basis in term.bases)
    for scores in series:
        peaks, depths = _pursue_peaks(term, scores, loadings, inflation, edf, capacity)
        if peaks:
            return term.extend(peaks, depths)
    return term


def _pursue_peaks(
    term: Term, scores: Floats, loadings: Floats, inflation: Floats, edf: float, capacity: int
) -> tuple[list[PeakBasis], Integers]:
    """Return up to `capacity` peaks, and the depths of the bins that they need at sorted rows."""
    partition, manifold = term.partition, term.smooth.manifold
    assert partition is not None and manifold is not None
    counts = partition.octave_cell_counts[: len(inflation)]
    scan = scan_cells(partition, scores, loadings, len(inflation))
    # Where the other cells show a pattern too, a peak must stand out from that. Their mean size,
    # unlike their mean square, is little raised by other peaks.
    others = (scan.sizes - scan.max_squares**0.5) / np.maximum(counts - 1, 1)
    excess = np.maximum(np.pi / 2 * others**2 - inflation, 0)
    pattern = np.max(scan.squares / inflation - counts - _MARGIN * np.sqrt(counts))
    threshold = 2 * np.log(counts.sum()) + _MARGIN
    is_unresolved = counts >= (term.bases[0].size if term.bases else 0)  # by the spectral basis
    peaks: list[PeakBasis] = []
    coordinates, depths, gains = None, np.zeros(len(scores), np.int8), list[float]()
    while len(gains) < capacity:
        # A pattern adds to z² in proportion to the rows in the cell.
        sizes = np.maximum((scan.stops - scan.starts) * counts / len(scores), 1)
        variances = inflation + excess * sizes
        ratios = scan.max_squares / variances * is_unresolved
        octave = int(np.argmax(ratios))
        if ratios[octave] < _MIN_CELL_FRACTION * threshold:
            break
        if coordinates is None:
            coordinates = term.points.separated[:, partition.order]
        side, rows = get_cell_side(octave), slice(int(scan.starts[octave]), int(scan.stops[octave]))
        centre = np.average(coordinates[:, rows], 1, loadings[rows] ** 2)
        distances = np.linalg.norm(coordinates - centre[:, None], axis=0)
        near = np.flatnonzero(distances < (1 + _SUPPORTS[0]) * side)
        arguments = coordinates[:, near], scores[near], loadings[near]
        square, values, peak = _match_peak(centre, side, manifold.dim, *arguments)
        gain = square / inflation[octave]
        min_gain = max(
            _MIN_GAIN * (edf + max(pattern, 0)), _SIDE_LOBE_FRACTION * max(gains, default=0)
        )
        # The detail of a fit follows outliers a little, and would carry two of them over the clip.
        clipped = values @ scores[near].clip(-_CLIP, _CLIP) / (values @ scores[near] or 1.0)
        if square < threshold * variances[octave] or gain < min_gain:
            break
        if square * clipped**2 < threshold * inflation[octave]:
            break
        if not any(_is_duplicate(peak, basis) for basis in term.bases):
            peaks.append(peak)
            depth = np.ceil(1 - np.log2(_BIN_FRACTION * peak.supports[0])) * partition.axis_count
            inside = near[values > 0]
            depths[inside] = np.maximum(depths[inside], np.clip(depth, 1, 63))
        gains.append(gain)
        scores[near[values > 0.01]] = 0
        scan = scan_cells(partition, scores, loadings, len(inflation))
    return peaks, depths


def _is_duplicate(peak: PeakBasis, basis: Basis) -> bool:
    """Whether `basis` spans that peak already, so that the fit has declined it."""
    if not isinstance(basis, PeakBasis):
        return False
    centre = basis.transform @ np.linalg.solve(peak.transform, peak.centres[:, 0])
    distance, ratio = (
        np.linalg.norm(centre - basis.centres[:, 0]),
        peak.supports[0] / basis.supports[0],
    )
    return bool(distance < _DUPLICATE_DISTANCE * basis.supports[0] and 1 / 3 < ratio < 3)


def bound_residuals(standardized: Floats, is_included: Floats) -> Floats:
    """Clip and centre residuals, so that their variance is at most one but none is rejected."""
    bounded, count = standardized.clip(-_CLIP, _CLIP), is_included.sum()
    bounded = (bounded - bounded @ is_included / count) * is_included
    return bounded / max(np.sqrt(bounded @ bounded / count), 1)


def cap_at_normal_scores(standardized: Floats) -> Floats:
    """Lower each residual above one to the normal score of its rank, if that is less.

    Clipping alone leaves skewed residuals so many at the bound that a few adjacent outliers would
    pass for a peak.
    """
    rows = np.flatnonzero(standardized > 1)
    rows, capped = rows[np.argsort(-standardized[rows])], standardized.copy()
    scores = -ndtri((np.arange(len(rows)) + 0.5) / len(standardized))
    capped[rows] = np.minimum(capped[rows], np.maximum(scores, 1))
    return capped


def smooth_scales(partition: Partition, scales: Floats | float) -> Floats | float:
    """Bound each scale by those around it, since the noise model takes a missed peak for noise."""
    if isinstance(scales, float):
        return scales
    count = max(min(len(scales) // _MIN_NEIGHBOURHOOD_SIZE, _MAX_NEIGHBOURHOOD_COUNT), 1)
    samples = np.linspace(0, len(scales) - 1, count * _MIN_NEIGHBOURHOOD_SIZE).astype(int)
    medians = np.sort(scales[partition.order[samples]].reshape(count, -1))[
        :, _MIN_NEIGHBOURHOOD_SIZE // 2
    ]
    bounds = np.empty(len(scales))
    bounds[partition.order] = medians[np.arange(len(scales)) * count // len(scales)]
    return np.minimum(scales, _MAX_SCALE_RATIO * bounds)


def _match_peak(
    centre: Floats,
    side: float,
    dimension: int,
    coordinates: Floats,
    scores: Floats,
    loadings: Floats,
) -> tuple[float, Floats, PeakBasis]:
    """Return the z² and the values of the function that best matches `scores`, and its basis.

    Its centre moves by mean shift, and its elliptical shape follows adaptive second moments.
    """
    supports, transform = side * _SUPPORTS, np.eye(len(centre))
    best: Any = (-np.inf,)
    for _ in range(_MATCH_ITERATIONS):
        offsets = transform @ (coordinates - centre[:, None])
        values = evaluate_kernel(np.zeros((len(centre), len(supports))), offsets, supports)
        totals = values @ scores
        squares = totals**2 / (values**2 @ loadings**2 + 1e-3 * np.max(loadings**2))
        index = int(np.argmax(squares >= 0.99 * squares.max()))
        window, support = values[index], float(supports[index])
        tangents = np.linalg.eigh(offsets * window**0.5 @ offsets.T)[1].T[-dimension:]
        if squares[index] > best[0]:
            height = squares[index] / abs(totals[index] or 1.0)
            best = float(squares[index]), window, centre, support, height, tangents, transform
        weights = window * np.maximum(scores * np.sign(totals[index]), 0)
        if not weights.any():
            break
        centre = coordinates @ weights / weights.sum()
        offsets = tangents @ transform @ (coordinates - centre[:, None]) / support
        # One row's worth of a round shape steadies the moments of a few rows.
        moments = offsets * weights @ offsets.T + _ROUND_MOMENT * weights.max() * np.eye(dimension)
        sizes, axes = np.linalg.eigh(moments)
        stretches, axes = (np.exp(np.log(sizes).mean()) / sizes) ** 0.5 - 1, axes.T @ tangents
        transform = transform + axes.T * stretches @ axes @ transform
    square, window, centre, support, height, tangents, transform = best
    centre = transform @ snap_to_lattice(centre, support / 100)
    return square, window, build_peak_basis(centre, support, height, tangents, transform)
