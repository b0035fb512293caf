"""Neighbour search on any manifold: a tree proposes, and geodesic distance decides.

A bandwidth has one radius h_f for each factor, and the scaled distance is sqrt(Σ (d_f / h_f)²).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

import numpy as np
lazy from scipy.spatial import KDTree

from manifold_plm.arrays import Floats, Integers
from manifold_plm.geometry.nets import farthest_first
from manifold_plm.geometry.protocol import Manifold, SearchesOutward, factors_of
from manifold_plm.geometry.tree import Tree
from manifold_plm.parallel import FEWEST_ROWS, map_blocks, map_rows, split_by_cost

# Pairs handled at once: few enough for NumPy's temporaries to stay in the cache.
_BLOCK_PAIRS = 1 << 15
# Room for distances that are only good to seven digits, as arc cosines are.
_SLACK = 1 + 1e-6


@dataclass(frozen=True)
class Pairs:
    """Some centres, each with its neighbours.

    Attributes
    ----------
    centres : slice
        Which of the query's centres these are.
    start : ndarray
        The pairs of the i-th of them are ``start[i]:start[i + 1]``.
    row : ndarray
        The neighbour in each pair.
    distance : ndarray
        Its scaled distance from the centre.
    """

    centres: slice
    start: Integers
    row: Integers
    distance: Floats


@dataclass(frozen=True)
class Candidates:
    """Ellipsoids in the embedding, each holding at most `bounds` points."""

    tree: Tree
    centres: Floats
    radii: Floats
    bounds: Integers

    def map[Outcome](
        self, function: Callable[[slice, Integers, Integers], Outcome], n_jobs: int | None
    ) -> list[Outcome]:
        """Call ``function(block of centres, start, positions)``, as `Tree.within` gives them."""

        def run(block: slice) -> Outcome:
            bound = int(self.bounds[block].sum())
            return function(block, *self.tree.within(self.centres[block], self.radii[block], bound))

        return map_blocks(run, split_by_cost(self.bounds, _BLOCK_PAIRS), n_jobs)


class Embedding:
    """Euclidean coordinates that never stretch a distance, for each factor of a manifold.

    A factor with no embedding of its own is described by its distances from a few of the `points`.
    """

    def __init__(self, manifold: Manifold, points: Floats) -> None:
        self.factors = factors_of(manifold)
        self._maps = [_embedding_map(factor, points[:, own]) for factor, own in self.factors]

    def __call__(self, points: Floats) -> tuple[Floats, Integers]:
        """Return the coordinates, and the factor that each of their axes belongs to."""
        parts = [
            embed(points[:, own]) for embed, (_, own) in zip(self._maps, self.factors, strict=True)
        ]
        joined = np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]
        return joined, np.array([f for f, part in enumerate(parts) for _ in range(part.shape[1])])


def _embedding_map(factor: Manifold, points: Floats) -> Callable[[Floats], Floats]:
    if hasattr(factor, "embedding_for"):
        return factor.embedding_for(points)
    if hasattr(factor, "embed"):
        return factor.embed
    far_apart = islice(farthest_first(factor, points), min(2 * factor.dim + 2, 24))
    return partial(_distances_from, factor, points[[row for row, _ in far_apart]])


def _distances_from(factor: Manifold, pivots: Floats, points: Floats) -> Floats:
    distances = [factor.distance(pivot[None], points) for pivot in pivots]
    return np.column_stack(distances) / np.sqrt(len(pivots))


def scaled_distance(
    manifold: Manifold, a: Floats, b: Floats, bandwidth: Floats, near_only: bool = False
) -> Floats:
    """Distance in units of `bandwidth`, whose last axis has a radius for each factor.

    With `near_only`, a distance of one or more may be given as infinite.
    """

    def distance(factor: Manifold, a: Floats, b: Floats, radius: Floats) -> Floats:
        if near_only and hasattr(factor, "coordinates_within"):
            return np.linalg.norm(factor.coordinates_within(a, b, radius), axis=-1) / radius
        return factor.distance(a, b) / radius

    squares = [
        distance(factor, a[..., columns], b[..., columns], bandwidth[..., f]) ** 2
        for f, (factor, columns) in enumerate(factors_of(manifold))
    ]
    return np.sqrt(sum(squares))


def repeat_rows(rows: Floats, counts: Integers) -> Floats:
    """Repeat each row, laid out coordinate by coordinate, which is fastest for formulas."""
    return rows.T.repeat(counts, axis=1).T


class NeighbourIndex:
    """Points of a manifold, arranged for finding those near given centres.

    Parameters
    ----------
    manifold : Manifold
    points : ndarray of shape (n, n_coords)
        At least one.
    embedding : Embedding, optional
        Reuse that of another index.

    Attributes
    ----------
    tree : Tree
        The embedded points. ``tree.order`` sorts the rows by place.
    """

    def __init__(
        self, manifold: Manifold, points: Floats, embedding: Embedding | None = None
    ) -> None:
        self.manifold, self.points = manifold, points
        self.embedding = embedding or Embedding(manifold, points)
        blocks = [
            points[first : first + FEWEST_ROWS] for first in range(0, len(points), FEWEST_ROWS)
        ]
        parts, factors = zip(*map_rows(self.embedding, blocks, len(points)), strict=True)
        embedded, self.axis_factor = np.concatenate(parts), factors[0]
        del parts
        self.tree = Tree(embedded, self.axis_factor)

    def __len__(self) -> int:
        return len(self.tree.order)

    def at(self, positions: Integers | slice) -> Floats:
        """The points at `positions` in the order by place."""
        rows = self.tree.order[positions]
        return self.points.take(rows, 0) if self.points.flags.c_contiguous else self.points[rows]

    def in_pairs(self, positions: Integers) -> Floats:
        """`at`, for points that come up many times. It keeps a copy, by coordinate and by place."""
        return self._coordinates.take(positions, axis=1).T

    @cached_property
    def _coordinates(self) -> Floats:
        return np.ascontiguousarray(self.at(slice(None)).T)

    def candidates(self, centres: Floats, bandwidth: Floats) -> Candidates:
        """Prepare to list supersets of the neighbours of the centres."""
        embedded = self.embedding(centres)[0]
        radii = _SLACK * bandwidth[..., self.axis_factor] + 1e-14 * np.abs(embedded)
        return Candidates(self.tree, embedded, radii, self.tree.count_bound(embedded, radii))

    def count_bound(self, centres: Floats, bandwidth: Floats) -> Integers:
        """Bound from above, cheaply, the number of neighbours of each centre."""
        return self.candidates(centres, bandwidth).bounds

    def map_within[Outcome](
        self,
        function: Callable[[Pairs], Outcome],
        centres: Floats,
        bandwidth: Floats,
        n_jobs: int | None = 1,
    ) -> list[Outcome]:
        """Call `function` on the pairs at scaled distance below one, a block of centres at a time.

        `bandwidth` has shape (factors,) or (centres, factors). Rows keep their given numbers.
        """
        radii = np.broadcast_to(bandwidth, (len(centres), len(self.embedding.factors)))

        def run(block: slice, start: Integers, positions: Integers) -> Outcome:
            counts = np.diff(start)
            own, own_radii = repeat_rows(centres[block], counts), repeat_rows(radii[block], counts)
            distance = scaled_distance(
                self.manifold, own, self.in_pairs(positions), own_radii, True
            )
            inside = np.flatnonzero(distance < 1)
            rows = self.tree.order[positions[inside]]
            return function(Pairs(block, np.searchsorted(inside, start), rows, distance[inside]))

        return self.candidates(centres, radii).map(run, n_jobs)

    def nearest(
        self, centres: Floats, bandwidth: Floats, k: int = 1, n_jobs: int | None = 1
    ) -> tuple[Floats, Integers]:
        """Return the scaled distance to each centre's k-th nearest point, and that point's row."""
        if k == 1 and isinstance(self.manifold, SearchesOutward):
            lengths, found_at = self.manifold.nearest(centres, self._coordinates.T)
            return lengths / bandwidth[0], self.tree.order[found_at]

        # The k nearest in the embedding bound the answer; the ball that they span contains it.
        units = bandwidth[self.axis_factor]
        tree, embedded = KDTree(self.tree.points / units), self.embedding(centres)[0] / units
        reach = np.empty(len(centres))
        for block in split_by_cost(np.full(len(centres), k), _BLOCK_PAIRS):
            positions = np.reshape(tree.query(embedded[block], k)[1], -1)
            own = np.repeat(centres[block], k, axis=0)
            distance = scaled_distance(self.manifold, own, self.in_pairs(positions), bandwidth)
            reach[block] = distance.reshape(-1, k).max(axis=1)
        reach = reach * _SLACK + 1e-7

        def kth(pairs: Pairs) -> tuple[Floats, Integers]:
            centre = np.repeat(np.arange(len(pairs.start) - 1), np.diff(pairs.start))
            chosen = np.lexsort((pairs.distance, centre))[pairs.start[:-1] + k - 1]
            return pairs.distance[chosen], pairs.row[chosen]

        found = self.map_within(kth, centres, reach[:, None] * bandwidth, n_jobs)
        distances, rows = zip(*found, strict=True)
        return np.concatenate(distances) * reach, np.concatenate(rows)
