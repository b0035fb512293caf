"""What a dense set of points reveals of distances that are too rough to differentiate."""

from typing import Any

import numpy as np

from manifold_plm.arrays import Floats

CROWD = 1500
# Approximate methods work from one source at a time, so there are few.
_CENTRES, _PATCHES = 48, 9
# A ball of this many points is small beside the space, and large beside its sampling error.
_BALL = 32


class Crowd:
    """Distinct points in random order, and their distances from the first few."""

    def __init__(self, manifold: Any, points: Floats) -> None:
        self._manifold, self._points = manifold, points
        self._table = manifold.distance(points[:_CENTRES, None], points[None])
        radii = np.sort(self._table, axis=1)
        # A ball around a point of a small piece would reach across the gap to other pieces.
        is_joined = radii[:, : _BALL + 1].max(axis=1) < getattr(manifold, "piece_gap", np.inf)
        self._radii = radii[is_joined | ~is_joined.any()].mean(axis=0)
        #: The usual distance from a point to its nearest neighbour.
        self.spacing = float(self._radii[1])

    @property
    def is_dense(self) -> bool:
        """Whether a ball is small enough to be nearly flat, and mostly clear of a boundary."""
        return len(self._radii) > 4 * _BALL and self._radii[_BALL] < np.median(self._radii) / 2

    def dimension(self) -> float:
        """The power of its radius with which the number of points in a ball grows."""
        return float(np.log(4) / np.log(self._radii[_BALL] / self._radii[_BALL // 4]))

    def distortion(self) -> float:
        """The usual relative error of the distances in a ball, laid flat in `dim` dimensions."""
        errors = []
        for row in self._table[:_PATCHES]:
            ball = self._points[np.argsort(row)[:_BALL:2]]
            distances = self._manifold.distance(ball[:, None], ball[None])
            squares, centring = (
                (distances**2 + distances.T**2) / 2,
                np.eye(len(ball)) - 1 / len(ball),
            )
            sizes, axes = np.linalg.eigh(-centring @ squares @ centring / 2)
            flat = (axes * np.sqrt(np.maximum(sizes, 0)))[:, -self._manifold.dim :]
            laid_out = np.linalg.norm(flat[:, None] - flat, axis=-1)
            errors.append(np.linalg.norm(laid_out - np.sqrt(squares)) / np.sqrt(squares.sum()))
        return float(np.median(errors))

    def detour(self) -> tuple[float, float]:
        """The usual distance of far pairs, and the least that a stop near the middle adds to it."""
        among = self._table[:, :_CENTRES]
        among = among * (among < getattr(self._manifold, "piece_gap", np.inf))  # a path joins these
        partner, direct = among.argmax(axis=1), among.max(axis=1, keepdims=True)
        first, second = self._table, self._table[partner]
        through = np.where(np.abs(first - second) < direct / 3, first + second, np.inf).min(axis=1)
        return float(np.median(direct)), float(np.median(through - direct[:, 0]))
