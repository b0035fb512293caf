"""Radial kernels, and the farthest-point nets on which they are centred."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from manifold_plm.arrays import Floats, Integers
from manifold_plm.compiled import compiled, inner


class Net(NamedTuple):
    """The `indices` of some points, and for every point the `nearest` of them and its distance."""

    indices: Integers
    nearest: Integers
    distances: Floats


def sample_farthest_points(coordinates: Floats, max_count: int, min_separation: float) -> Net:
    """Choose columns of `coordinates`, each the farthest from those before it."""
    coordinates, count = np.ascontiguousarray(coordinates), coordinates.shape[1]
    indices, nearest = np.empty(min(max_count, count), np.int64), np.zeros(count, np.int64)
    squares = np.full((2, count), np.inf)
    indices[0] = (np.sqrt(np.arange(2, len(coordinates) + 2)) @ coordinates).argmin()
    size = _grow_net(coordinates, min_separation**2, indices, nearest, squares)
    return Net(indices[:size], nearest, np.sqrt(squares[0]))


def snap_to_lattice(coordinates: Floats, max_displacement: float) -> Floats:
    """Move points to the centres of a lattice's cells, so that none is a point of the data."""
    step = 2 * max_displacement / np.sqrt(len(coordinates))
    return (np.floor(coordinates / step + 0.37) + 0.13) * step


def evaluate_kernel(
    centres: Floats, coordinates: Floats, supports: Floats | float, is_triweight: bool = False
) -> Floats:
    """Return Wendland's or the triweight kernel of each centre (rows) at each point (columns)."""
    values = np.empty((centres.shape[1], coordinates.shape[1]))
    arrays = np.ascontiguousarray(centres), np.ascontiguousarray(coordinates)
    _fill_kernel(*arrays, np.full(len(values), 1 / supports), is_triweight, values)
    return values


def evaluate_sparse_kernel(tree: Any, coordinates: Floats, support: float) -> Any:
    """Return the triweight kernel as CSR, with a column for each centre in the KDTree `tree`."""
    points = type(tree)(coordinates.T, balanced_tree=False, compact_nodes=False)
    pairs = points.sparse_distance_matrix(tree, support, output_type="ndarray")
    values = pairs["v"] ** 2
    _apply_triweight(values, 1 / support)
    indices = pairs["i"].astype(np.int32), pairs["j"].astype(np.int32)
    return sparse.csr_array((values, indices), (points.n, tree.n))


@inner
def _compute_wendland(distance: float) -> float:
    """The C⁴ function, whose spectrum decays like that of a Matérn kernel of smoothness 5/2."""
    distance = min(distance, 1.0)
    cube = (1 - distance) * (1 - distance) * (1 - distance)
    return cube * cube * (1 + distance * (6 + 35 / 3 * distance))


@inner
def _fill_squared_distances(points: Floats, index: int, coordinates: Floats, out: Floats) -> None:
    out[:] = 0.0
    for axis in range(len(coordinates)):
        centre = points[axis, index]
        for column in range(len(out)):
            out[column] += (coordinates[axis, column] - centre) ** 2


@compiled
def _apply_triweight(squares: Floats, scale: float) -> None:
    """As wide as Wendland's function at 0.7 of its support, so it overlaps far fewer others."""
    for index in range(len(squares)):
        base = max(1 - squares[index] * scale * scale, 0.0)
        squares[index] = base * base * base


@compiled
def _fill_kernel(
    centres: Floats, coordinates: Floats, scales: Floats, is_triweight: bool, values: Floats
) -> None:
    for index in range(len(values)):
        row, scale = values[index], scales[index]
        _fill_squared_distances(centres, index, coordinates, row)
        if is_triweight:
            _apply_triweight(row, scale)
            continue
        for column in range(len(row)):
            row[column] = _compute_wendland(np.sqrt(row[column]) * scale)


@compiled
def _grow_net(
    coordinates: Floats, min_square: float, indices: Integers, nearest: Integers, squares: Floats
) -> int:
    least, latest = squares[0], squares[1]
    for size in range(1, len(indices) + 1):
        _fill_squared_distances(coordinates, indices[size - 1], coordinates, latest)
        for column in range(len(least)):
            nearest[column] = size - 1 if latest[column] < least[column] else nearest[column]
            least[column] = min(least[column], latest[column])
        farthest, threshold = -1, min_square
        for column in range(len(least)):
            if least[column] > threshold:  # rounding must not decide between points of a grid
                farthest, threshold = column, least[column] * (1 + 1e-9)
        if farthest < 0 or size == len(indices):
            return size
        indices[size] = farthest
    return 0
