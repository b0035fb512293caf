"""Distances to a few centres, in units that owe nothing to a bandwidth."""

from functools import cached_property

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.compiled import compiled
from manifold_plm.geometry.neighbours import Embedding
from manifold_plm.geometry.protocol import Manifold
from manifold_plm.parallel import FEWEST_ROWS, map_rows


class Ruler:
    """Some centres, with each factor's distances in units of their median between the centres.

    Points are in working form.
    """

    def __init__(self, manifold: Manifold, centres: Floats) -> None:
        self.centres, self._embedding = centres, (embedding := Embedding(manifold, centres))
        embedded, self._axis_factor = embedding(centres)
        self._origin = middles(embedded)
        apart = [
            compute_squared_distances(*[(embedded - self._origin)[:, self._axis_factor == f]] * 2)
            for f in range(len(embedding.factors))
        ]
        self.units = np.array([typical_size(squares) for squares in apart]) ** 0.5
        self._embedded = self._in_units(embedded)

    def __len__(self) -> int:
        return len(self.centres)

    @cached_property
    def gaps(self) -> Floats:
        """Distances between the centres in the embedding, on which kernels are definite."""
        return np.sqrt(compute_squared_distances(self._embedded, self._embedded) / len(self.units))

    def locate(self, points: Floats) -> Integers:
        """The centre nearest to each point in the embedding: its Voronoi cell."""
        count = len(points)
        cells, apart = np.empty(count, np.intp), self.gaps**2 * len(self.units)
        near, centres = np.argsort(apart, axis=1), self._embedded.T
        apart = np.take_along_axis(apart, near, axis=1)

        def fill(first: int) -> None:
            rows = slice(first, first + FEWEST_ROWS)
            embedded = self._in_units(self._embedding(points[rows])[0])
            _find_nearest(embedded.T, centres, near, apart, cells[rows])

        map_rows(fill, range(0, count, FEWEST_ROWS), count)
        return cells

    def _in_units(self, embedded: Floats) -> Floats:
        # Along a few axes NumPy's inner loops would be short, and five times slower.
        centred = np.subtract(embedded, self._origin, order="F")
        return np.divide(centred, self.units[self._axis_factor], out=centred)


def middles(values: Floats) -> Floats:
    """Medians along the first axis, without the checks that make NumPy's slow on few values."""
    ordered = np.sort(values, axis=0)
    return (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def compute_squared_distances(a: Floats, b: Floats) -> Floats:
    """Return the squared Euclidean distance from each row of `a` to each row of `b`."""
    sizes = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b)
    squares = sizes - 2 * a @ b.T
    return np.where(squares > 1e-13 * sizes, squares, 0.0)


def typical_size(sizes: Floats) -> float:
    """The median of those that are not zero, or else one."""
    return float(middles(sizes[sizes > 0])) if sizes.any() else 1.0


@compiled
def _find_nearest(
    points: Floats, centres: Floats, near: Integers, apart: Floats, cells: Integers
) -> None:
    """Start at the last row's centre. None that is over twice as far from it can be nearer."""
    best = 0
    for i in range(len(cells)):
        start, least, bound = best, np.inf, np.inf
        for rank in range(len(near)):
            if apart[start, rank] > bound:
                break
            k, square = near[start, rank], 0.0
            for axis in range(len(points)):
                square += (centres[axis, k] - points[axis, i]) ** 2
            if k == start:
                bound = 4.001 * square + 1e-9
            # Rounding must not break a tie.
            if square < least * (1 - 1e-9) or (square <= least * (1 + 1e-9) and k < best):
                best, least = k, square
        cells[i] = best
