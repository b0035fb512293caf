"""Points near given ones, which a model file can hold in place of the points of the data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.errors import PointError
from manifold_plm.geometry.protocol import ChecksPoints, Manifold, factors_of

# Grid steps, as fractions of each coordinate's interdecile range. A step is used if the manifold
# accepts the rounded points; a constraint such as unit length allows only the finer ones.
_STEP_FRACTIONS = (2.0**-6, 2.0**-8, 2.0**-10, 2.0**-12, 2.0**-14, 2.0**-16)
# The position of the rounded point in its cell. It is irrational, so as to miss gridded data.
_CELL_OFFSET = 2**0.5 / 3
# A step is abandoned after this many rejected points, each of which costs a call of `check_points`.
_MAX_REJECTION_COUNT = 20


def round_points(manifold: Manifold, points: Floats) -> Floats:
    """Round each of `points` to the coarsest grid on which `check_points` still accepts it.

    A point that no grid suits, as at a pole, is replaced by the nearest one that was rounded. A
    factor without `check_points` cannot confirm that a rounded point is valid, and is unchanged.
    """
    rounded = points.copy()
    for factor, columns in factors_of(manifold):
        if isinstance(factor, ChecksPoints):
            distinct, inverse = np.unique(points[:, columns], axis=0, return_inverse=True)
            rounded[:, columns] = _round_distinct_points(factor, distinct)[inverse]
    return rounded


def _round_distinct_points(factor: Any, points: Floats) -> Floats:
    rounded, is_pending = points.copy(), np.ones(len(points), bool)
    for candidates, steps in _iterate_grids(points):
        rows, accepted = _select_valid_points(factor, candidates, np.flatnonzero(is_pending))
        # A projection onto the manifold can restore the original point.
        has_moved = (np.abs(accepted - points[rows]) > 1e-6 * steps.max()).any(axis=1)
        rounded[rows[has_moved]], is_pending[rows[has_moved]] = accepted[has_moved], False
        if not is_pending.any():
            return rounded
    if len(substitutes := rounded[~is_pending]):
        for row in np.flatnonzero(is_pending):
            rounded[row] = substitutes[np.abs(substitutes - points[row]).max(axis=1).argmin()]
    return rounded


def _iterate_grids(points: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Yield `points` on ever finer grids, with each coordinate's step."""
    ranges = np.ptp(np.quantile(points, [0.1, 0.9], axis=0, method="nearest"), axis=0)
    ranges = np.where(ranges > 0, ranges, np.ptp(points, axis=0))
    is_constant = ranges == 0
    ranges[is_constant] = ranges.max() or np.abs(points).max() or 1.0
    # A constant coordinate may be a constraint, so it is rounded only if nothing else succeeds.
    masks: list[Any] = [is_constant, False] if is_constant.any() else [False]
    # An integer coordinate may be an index, as of a network's edge, which no grid suits.
    if (is_integer := (points == np.rint(points)).all(axis=0)).any():
        masks.append(is_integer)
    for is_fixed in masks:
        for fraction in _STEP_FRACTIONS:
            steps = fraction * ranges
            candidates = (np.floor(points / steps) + _CELL_OFFSET) * steps
            yield np.where(is_fixed, points, candidates), steps
            # At the upper end of a coordinate's domain, only the cell below is valid.
            yield np.where(is_fixed, points, candidates - steps * (candidates > points)), steps


def _select_valid_points(factor: Any, points: Floats, rows: Integers) -> tuple[Integers, Floats]:
    """Return those of `rows` that `check_points` accepts, and its output for them."""
    for _ in range(min(len(rows), _MAX_REJECTION_COUNT)):
        try:
            return rows, factor.check_points(points[rows])
        except PointError as error:
            rows = np.delete(rows, error.row)
    return rows[:0], points[:0]
