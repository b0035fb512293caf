"""Orthonormal frames under the canonical metric.

The density is numerical, from geomstats' exp. The logarithm is computed here for a whole batch at
once: geomstats' takes tens of milliseconds a pair, and can overflow when n < 2p.
"""

import math

import numpy as np

from manifold_plm import Floats
from manifold_plm_plugins.common import as_rows, norm
from manifold_plm_plugins.geomstats_numerical import NumericalSpace
from manifold_plm_plugins.orthogonal import rotation_log

# Rentmeesters' lower bound on the injectivity radius.
INJECTIVITY_RADIUS = 0.89 * math.pi
MAX_ITERATIONS = 300


class Stiefel(NumericalSpace):
    """Matrices with p < n orthonormal columns.

    Beyond the injectivity radius, the path found between two frames may not be the shortest.
    """

    def embed(self, points: Floats) -> Floats:
        return np.divide(points, math.sqrt(2))

    def _compute_distance(self, a: Floats, b: Floats) -> Floats:
        return norm(as_rows(self._shortest_turn(a, b)[1])) / math.sqrt(2)

    def _compute_log(self, points: Floats, base: Floats) -> Floats:
        axes, generator = self._shortest_turn(base, points)
        return as_rows(axes @ generator[..., : self.space.p])

    def _shortest_turn(self, a: Floats, b: Floats) -> tuple[Floats, Floats]:
        """Find the least rotation that takes `a` to `b`, by Zimmermann's iteration.

        Returns axes that start with `a` and span `b` too, and the rotation's logarithm in them.
        Such a rotation is free to spin the other axes, and is least when it does not.
        """
        p = self.space.p
        a, b = a.reshape(-1, *self.space.shape), b.reshape(-1, *self.space.shape)
        axes = np.concatenate([a, np.linalg.qr(np.concatenate([a, b], axis=2)).Q[..., p:]], axis=2)
        turn = _complete(axes.mT @ b)
        generator, active = np.empty_like(turn), np.arange(len(turn))
        for _ in range(MAX_ITERATIONS):
            generator[active] = rotation_log(turn[active])
            active = active[norm(as_rows(generator[active, p:, p:])) > 1e-11]
            if len(active) == 0:
                break
            turn[active, :, p:] @= _undo_spin(generator[active, p:, :p], generator[active, p:, p:])
        return axes, generator


def _complete(columns: Floats) -> Floats:
    """Add the columns that make a rotation as near to the identity as can be."""
    p = columns.shape[2]
    rest = np.linalg.qr(columns, mode="complete").Q[..., p:]
    left, _, right = np.linalg.svd(rest[:, p:])
    rest = rest @ right.mT
    rest[..., -1] *= np.linalg.det(np.concatenate([columns, rest @ left.mT], axis=2))[:, None]
    return np.concatenate([columns, rest @ left.mT], axis=2)


def _undo_spin(tilt: Floats, spin: Floats) -> Floats:
    """The rotation of the free axes that cancels `spin`, allowing for the `tilt` toward them."""
    squares, vectors = np.linalg.eigh(tilt @ tilt.mT)
    gain = np.maximum(1 - (squares[:, :, None] + squares[:, None]) / 12, 0.25)
    half = vectors @ (vectors.mT @ spin @ vectors / gain) @ vectors.mT / 2
    identity = np.eye(spin.shape[1])
    return np.linalg.solve(identity + half, identity - half)
