"""What the order of the rows says about time."""

from dataclasses import replace

import numpy as np
import pandas as pd
lazy from scipy.spatial import KDTree

from manifold_plm.arrays import Floats
from manifold_plm.data.sample import Sample
from manifold_plm.data.stretches import elapsed
from manifold_plm.fitting.estimate import Estimate
from manifold_plm.inference.places import Places

# How many earlier rows each residual is compared with. The longer windows find weak, slow noise,
# and series whose rows are interleaved.
WINDOW_LENGTHS = (1, 8, 64)
# A window must fit this often into the rows, or its statistic is too skewed to be read as normal.
_MIN_WINDOW_COUNT = 30
# In standard deviations. Independent rows pass it about once in 300 samples.
_CRITICAL_VALUE = 3.0
# Rows sorted by y within groups of eight or more step back at most this often. Smaller groups
# lie within one window, whose sum does not depend on their order.
_MAX_RESET_FRACTION = 1 / 8
# A series that mostly stands still, such as rainfall, rarely steps back, but as rarely forward.
_STEPS_PER_RESET = 3
# The fraction of the time between neighbours in t. It is 1/4 if t is unrelated to time.
_MAX_NEIGHBOUR_LAG = 0.06
# The neighbours of a pixel are among this many nearest points, and those in other lines of its
# raster are more than this many rows away.
_NEIGHBOUR_COUNT = 8
_MAX_ASPECT_RATIO = 3.0  # of a pixel
_MAX_PROBE_COUNT = 1000


def with_rows_as_time(sample: Sample, estimate: Estimate) -> Sample | None:
    """The sample with its row order as time, if nothing was declared and the residuals ask it."""
    if (
        not sample.undeclared
        or not correlated_in_order(estimate)
        or sorted_by_y(sample, estimate)
        or _is_raster(estimate)
    ):
        return None
    return replace(sample, time=np.arange(len(sample.y), dtype=float), time_source="rows")


def correlated_in_order(estimate: Estimate) -> bool:
    """Whether residuals resemble those just before them more than chance allows."""
    scores = estimate.weights * estimate.resid
    size = max(scores.max(), -scores.min())
    scores -= scores.mean()
    scores /= size or 1.0
    totals = np.zeros(len(scores) + 1)
    np.cumsum(scores, out=totals[1:])
    return any(
        evidence(scores[length:] * (totals[length:-1] - totals[: -length - 1])) > _CRITICAL_VALUE
        for length in WINDOW_LENGTHS
        if length == 1 or length * _MIN_WINDOW_COUNT <= len(scores)
    )


def evidence(products: Floats) -> float:
    """The sum of uncorrelated `products` in its standard deviations, however uneven their sizes."""
    return float(products.sum() / (np.linalg.norm(products) or 1.0))


def _is_raster(estimate: Estimate) -> bool:
    """Whether the rows scan the grid of a term line by line.

    Correlation along the lines is then detail of g that is finer than its basis. Unlike the points
    of a track, each has neighbours as close in other lines.
    """
    for term in estimate.system.design.terms if estimate.system else ():
        if term.smooth.manifold is not None and term.smooth.manifold.dim > 1:
            points = term.points.separated.T
            rows = np.arange(1, len(points), 1 + len(points) // _MAX_PROBE_COUNT)
            distances, nearest = KDTree(points).query(points[rows], _NEIGHBOUR_COUNT + 1)
            distances[np.abs(nearest - rows[:, None]) <= _NEIGHBOUR_COUNT] = np.inf
            across = np.median(distances.min(axis=1))
            along = np.median(np.linalg.norm(points[rows] - points[rows - 1], axis=1))
            if max(along, across) < _MAX_ASPECT_RATIO * min(along, across):
                return True
    return False


def sorted_by_y(sample: Sample, estimate: Estimate) -> bool:
    """Whether y rises or falls, throughout or within groups, without x or t taking it along."""
    step_count = len(sample.y) - 1
    resets, forward = _count_steps(sample.y)
    fitted = sample.x @ estimate.beta + estimate.g
    is_driven = _count_steps(fitted)[1] >= (1 - _MAX_RESET_FRACTION) * step_count
    max_resets = min(_MAX_RESET_FRACTION * step_count, forward / _STEPS_PER_RESET)
    return resets <= max_resets and not is_driven


def _count_steps(values: Floats) -> list[int]:
    """How often `values` move in the rarer direction, and in the commoner."""
    steps = np.diff(values)
    return sorted([int(np.sum(steps < 0)), int(np.sum(steps > 0))])


def runs_with_t(sample: Sample, cells: Places) -> bool:
    """Whether rows that are close in t are close in time, or in order if there is no time."""
    when = elapsed(np.arange(len(sample.y), dtype=float) if sample.time is None else sample.time)
    typical = pd.Series(when).groupby(cells.codes).median().reindex(range(len(cells))).to_numpy()
    # A row is set against the next cell, since its own may hold no other row.
    apart = np.where(np.isnan(typical) | np.eye(len(cells), dtype=bool), np.inf, cells.gaps)
    return bool(
        np.median(np.abs(when - typical[apart.argmin(axis=1)][cells.codes])) < _MAX_NEIGHBOUR_LAG
    )
