"""Polygons in longitude and latitude that cross the antimeridian or enclose a pole."""

import math
from typing import Any

import numpy as np

from manifold_plm import Floats
from manifold_plm_plugins.vector_data import import_shapely

# Files round the longitude of the antimeridian; closer coordinates, in degrees, are equal.
_TOLERANCE = 1e-6


def unwrap_ring(ring: Any) -> Any:
    """Return the polygon within a ring, each edge of which takes the shorter way in longitude."""
    shapely = import_shapely()
    corners = shapely.get_coordinates(shapely.remove_repeated_points(ring))
    steps = np.diff(corners[:, 0])
    # An edge from -180 to 180 spans the globe if it follows a meridian, as in a bounding box.
    is_meridian = np.abs(steps) < _TOLERANCE
    is_full_turn = np.abs(np.abs(steps) - 360) < _TOLERANCE
    spans_globe = is_full_turn & (np.roll(is_meridian, 1) | np.roll(is_meridian, -1))
    turns = np.where(spans_globe, 0, np.round(steps / 360))
    corners[1:, 0] -= 360 * np.cumsum(turns)
    if turns.sum():  # the ring encloses the nearer pole
        pole = math.copysign(90, corners[:, 1].mean())
        # Start at the corner nearest to it, so that the meridian from there crosses no edge.
        first = int((pole * corners[:, 1]).argmax())
        corners = np.vstack([corners[first:-1], corners[: first + 1] - [360 * turns.sum(), 0]])
        corners = np.vstack([corners, [corners[-1, 0], pole], [corners[0, 0], pole]])
    return shapely.Polygon(corners)


def fold_longitudes(shape: Any, west: float = -180.0) -> Any:
    """Return `shape` with its parts shifted by whole turns to between `west` and `west` + 360."""
    shapely, (low, _, high, _) = import_shapely(), shape.bounds
    first = math.floor((low - west + _TOLERANCE) / 360)
    last = math.floor((high - west - _TOLERANCE) / 360)
    if first == last == 0:
        return shape
    parts = []
    for turn in range(first, last + 1):
        window = shapely.box(west + 360 * turn, -91, west + 360 * (turn + 1), 91)
        clipped = shapely.affinity.translate(shape.intersection(window), -360 * turn)
        parts += [part for part in shapely.get_parts(clipped) if part.area > 0]
    # The grid closes the gaps that rounding leaves between shifted parts.
    return shapely.union_all(parts, grid_size=_TOLERANCE / 100)


def join_across_antimeridian(shape: Any) -> Any:
    """Move the cut of a folded `shape` to the widest range of longitudes that it leaves free."""
    shapely = import_shapely()
    shape = shapely.transform(shape, _snap_to_antimeridian)
    bounds = shapely.bounds(shapely.get_parts(shape))
    starts, stops = np.sort(bounds[:, 0]), np.sort(bounds[:, 2])
    gaps = np.append(starts[1:], starts[0] + 360) - stops
    if gaps.max() <= 0:
        return _match_cut_vertices(shape)
    widest = int(gaps.argmax())
    return (
        shape
        if widest == len(gaps) - 1
        else fold_longitudes(shape, stops[widest] + gaps[widest] / 2)
    )


def _snap_to_antimeridian(corners: Floats) -> Floats:
    is_on_cut = np.abs(np.abs(corners[:, 0]) - 180) < _TOLERANCE
    return np.c_[np.where(is_on_cut, np.copysign(180, corners[:, 0]), corners[:, 0]), corners[:, 1]]


def _match_cut_vertices(shape: Any) -> Any:
    """Give both sides of the antimeridian the same vertices, so that their triangles weld."""
    shapely = import_shapely()
    corners = shapely.get_coordinates(shape)
    opposite = corners[np.abs(corners[:, 0]) == 180] * [-1, 1]
    return shapely.snap(shape, shapely.multipoints(opposite), _TOLERANCE)
