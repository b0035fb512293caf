"""Moving about on a manifold that offers only distances and some of its points.

With as many coordinates as dimensions, any small change of a point is a point. With more, the
points obey equations, which for unit vectors, hyperboloids, rotations, projectors, symmetric
matrices and their products are quadratic and can be read off the points. A space may have a
boundary anywhere beyond the points, so no coordinate leaves their range. Throughout, a row of NaN
stands for a place that is not on the manifold.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats, Integers, Mask

# Finding every quadratic equation takes time of the order of n_coords⁶.
MAX_MIXED_COORDS = 40
# A squared length below this, among unit steps, is the error of the finite differences.
_FLAT = 1e-5


def points_needed(n_coords: int, mixed: bool) -> int:
    """How many points reveal the quadratic equations, with or without `mixed` products."""
    return len(_monomials(n_coords, mixed)[0]) + 10


def _monomials(n_coords: int, mixed: bool) -> tuple[Integers, Integers]:
    """Pairs of positions in a point with a 1 appended."""
    rows, columns = np.triu_indices(n_coords + 1)
    kept = mixed | (rows == columns) | (columns == n_coords)
    return rows[kept], columns[kept]


class Surface:
    """The set of coordinate rows that are points of `manifold`, inferred from `points`.

    Without `mixed`, it finds only sums of squares and linear terms, as on a sphere or a simplex.
    `slack` is the error allowed in a distance.
    """

    def __init__(self, manifold: Any, points: Floats, mixed: bool, slack: float) -> None:
        self.manifold, self.mixed, self._slack = manifold, mixed, slack
        self._known = points[0]
        self.centre, spread = points.mean(axis=0), points.std(axis=0)
        varies = spread > 1e-9 * np.abs(points).max()
        self.spread = np.where(varies, spread, 1.0)
        self.low = np.where(varies, points.min(axis=0), -np.inf)
        self.high = np.where(varies, points.max(axis=0), np.inf)
        # Whole numbers in a spare coordinate are labels, such as the edges of a graph.
        self.is_label = (points % 1 == 0).all(axis=0) & varies & (manifold.n_coords > manifold.dim)
        self.codim, self.free = 0, varies
        if manifold.n_coords > manifold.dim:
            self._equations = self._find_equations(points)
            slopes = self._linearise(points[:5])[1] * self.spread
            self.codim = int(np.linalg.matrix_rank(slopes, rtol=1e-6).max()) if slopes.size else 0
            self.free = varies & ~self.is_label & (np.abs(slopes) < 1e-6).all(axis=(0, 1))

    def project(self, places: Floats) -> Floats:
        """Move nearby places onto the surface by Newton's method."""
        places = np.where(self.is_label, np.round(places), places)
        return _where_defined(self._newton, places.shape[-1:], places) if self.codim else places

    def vouch(self, places: Floats) -> Floats:
        """Pass places through the manifold's own `check_points`, if it has one."""
        check = getattr(self.manifold, "check_points", None)
        return places if check is None else _where_defined(check, places.shape[-1:], places)

    def accept(self, places: Floats) -> Floats:
        """The points at those places that are in range, and where the distance makes sense."""
        inside = ((places >= self.low) & (places <= self.high)).all(axis=-1, keepdims=True)
        points = self.vouch(np.where(inside, places, np.nan))
        return np.where(self.is_placed(points)[..., None], points, np.nan)

    def is_placed(self, points: Floats) -> Mask:
        """Whether each is at no distance from itself, and at some from a known point."""
        itself, known = self.distance(points, points), self.distance(self._known, points)
        return (itself <= self._slack) & np.isfinite(known)

    def settle(self, places: Floats) -> Floats:
        """Turn nearby places into points."""
        return self.accept(self.project(places))

    def distance(self, a: Floats, b: Floats) -> Floats:
        """The manifold's distance, or NaN where either end is not a point."""
        return _where_defined(self.manifold.distance, (), a, b)

    def nudge(self, points: Floats, steps: Floats) -> Floats:
        """Move (n, n_coords) points both ways along (n, k, n_coords) steps: (n, 2, k, n_coords)."""
        return self.settle(points[:, None, None] + np.stack([steps, -steps], axis=1))

    def mixed_derivatives(self, first: Floats, second: Floats) -> Floats:
        """-∂²(ρ²/2)/∂x∂y from two results of `nudge`; from one of them twice, the metric."""
        squares = self.distance(first[:, :, None, :, None], second[:, None, :, None, :]) ** 2
        return (squares[:, 0, 1] + squares[:, 1, 0] - squares[:, 0, 0] - squares[:, 1, 1]) / 8

    def unit_steps(self, points: Floats) -> tuple[Floats, Floats]:
        """Short changes of coordinates that span the surface, with the length of each."""
        n = self.manifold.n_coords
        tangents: Floats = np.broadcast_to(np.eye(n), (len(points), n, n))
        if self.codim:
            tangents = self._split(self._linearise(points)[1])[1][..., : n - self.codim].mT
        steps = 1e-4 * tangents / np.linalg.norm(tangents / self.spread, axis=-1, keepdims=True)
        return steps, self.span(points, steps)[..., None]

    def span(self, points: Floats, steps: Floats) -> Floats:
        """The lengths of short steps, of shape (n, k, n_coords), from central differences."""
        return self.distance(*self.nudge(points, steps).swapaxes(0, 1)) / 2

    def directions(self, points: Floats) -> tuple[Integers, Floats]:
        """In how many directions the distance varies at each point, and unit steps along them.

        The count is -1 where it is unclear. Its steps come last, and are nearly orthogonal.
        """
        steps, lengths = self.unit_steps(points)
        nudged = self.nudge(points, steps)
        metric = self.mixed_derivatives(nudged, nudged)
        scales = np.where(lengths > 0, lengths, 1.0)
        squares, mixtures = np.linalg.eigh(np.nan_to_num(metric / scales / scales.mT, posinf=0))
        counts = (squares > _FLAT).sum(axis=1)
        weakest = np.where(squares > _FLAT, squares, np.inf).min(axis=1, initial=np.inf)
        error = np.where(squares > _FLAT, 0, np.abs(squares)).max(axis=1, initial=0)
        counts[(weakest < 1e3 * error) | ~np.isfinite(metric).all(axis=(1, 2))] = -1
        return counts, (mixtures / np.sqrt(np.maximum(squares, _FLAT))[:, None]).mT @ (
            steps / scales
        )

    def frames(self, points: Floats, dim: int) -> Floats:
        """Nearly orthonormal steps, (n, dim, n_coords); NaN unless there are `dim` directions."""
        counts, steps = self.directions(points)
        return np.where((counts == dim)[:, None, None], steps[:, -dim:], np.nan)

    def _find_equations(self, points: Floats) -> Floats:
        """Symmetric matrices Q with uᵀQu = 0, for u a standardised point with a 1 appended."""
        lifted = self._lift(points[: 2 * points_needed(points.shape[1], self.mixed)])
        rows, columns = _monomials(points.shape[1], self.mixed)
        is_used = ~np.append(self.is_label, False)[[rows, columns]].any(axis=0)
        rows, columns = rows[is_used], columns[is_used]
        _, sizes, mixtures = np.linalg.svd(lifted[:, rows] * lifted[:, columns], False)
        vanishing = mixtures[sizes < 1e-11 * sizes[0]]
        equations = np.zeros((len(vanishing), lifted.shape[1], lifted.shape[1]))
        equations[:, rows, columns] = vanishing
        return equations + equations.mT

    def _lift(self, points: Floats) -> Floats:
        return np.column_stack([(points - self.centre) / self.spread, np.ones(len(points))])

    def _linearise(self, points: Floats) -> tuple[Floats, Floats]:
        """The values of the equations, and their gradients."""
        lifted = self._lift(points)
        halves = np.tensordot(lifted, self._equations, axes=(1, 2))
        return halves @ lifted[..., None], 2 * halves[..., :-1] / self.spread

    @staticmethod
    def _split(slopes: Floats) -> tuple[Floats, Floats]:
        """Directions along the surface and then across it, with their squared slopes."""
        return np.linalg.eigh(slopes.mT @ slopes)

    def _newton(self, places: Floats) -> Floats:
        for _ in range(8):
            values, slopes = self._linearise(places)
            few = slopes.shape[1] < slopes.shape[2]  # the smaller Gram matrix gives the same step
            squares, axes = (
                p[..., -self.codim :] for p in self._split(slopes.mT if few else slopes)
            )
            inverse = axes / squares[:, None] @ axes.mT
            change = (slopes.mT @ (inverse @ values) if few else inverse @ (slopes.mT @ values))[
                ..., 0
            ]
            places = places - change
            moving = ~(np.abs(change) <= 1e-8 * (self.spread + np.abs(places))).all(axis=1)
            if not moving.any():
                break
        return np.where(moving[:, None], np.nan, places)


def _where_defined(
    function: Callable[..., Floats], tail: tuple[int, ...], *arguments: Floats
) -> Floats:
    """Apply a function to the rows that are finite and that it does not refuse."""
    arrays = np.broadcast_arrays(*arguments)
    flat = [array.reshape(-1, array.shape[-1]) for array in arrays]
    result = np.full((len(flat[0]), *tail), np.nan)
    batches = [np.flatnonzero(np.isfinite(sum(flat)).all(axis=1))]
    while batches:
        rows = batches.pop()
        with suppress(ValueError):
            if len(rows):
                result[rows] = function(*(array[rows] for array in flat))
            continue
        if len(rows) > 1:
            batches += np.array_split(rows, 2)
    return result.reshape((*arrays[0].shape[:-1], *tail))
