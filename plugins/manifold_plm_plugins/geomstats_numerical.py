"""A geomstats space whose volume density is the numerical Jacobian of its exponential map."""

import math
from numbers import Real
from typing import Any

import numpy as np

from manifold_plm import Floats, InputError, require_positive
from manifold_plm_plugins.common import TINY, norm
from manifold_plm_plugins.geomstats_distance import DistanceSpace

# Central differences of exp with this step are good to about nine digits.
STEP = 1e-5


class NumericalSpace(DistanceSpace):
    """An equipped geomstats space, with the two constants that geomstats cannot give."""

    def __init__(self, space: Any, injectivity_radius: float, ricci_lower_bound: float) -> None:
        if injectivity_radius != math.inf:
            require_positive("injectivity_radius", injectivity_radius)
        if not (isinstance(ricci_lower_bound, Real) and ricci_lower_bound < math.inf):
            raise InputError(f"ricci_lower_bound must be a number, not {ricci_lower_bound!r}")
        self.injectivity_radius, self.ricci_lower_bound = injectivity_radius, ricci_lower_bound
        super().__init__(space)

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        return self._map_pairs(self._compute_jacobian, t, s, (), diagonal_value=1.0)

    def normal_coordinates(self, base: Floats, points: Floats) -> Floats:
        return self._map_pairs(self._compute_log_in_frame, base, points, (self.dim,), 0.0)

    def _check_distance(self) -> None:
        # The logarithm need only work within the injectivity radius, so use two close points.
        example = self._examples[:1]
        with self._require_maps("to_tangent and inner_product"):
            step = 0.01 * self._compute_frames(example)[:, 0]
        with self._require_maps("exp"):
            neighbour = self._map_vectors(self.space.metric.exp, step, example)
        with self._require_maps("log and dist"):
            self._compute_log_in_frame(example, neighbour)

    def _compute_log(self, points: Floats, base: Floats) -> Floats:
        return self._map_vectors(self.space.metric.log, points, base)

    def _compute_log_in_frame(self, base: Floats, points: Floats) -> Floats:
        log = self._compute_log(points, base)
        vector = self._compute_products(self._compute_frames(base), log[:, None], base[:, None])
        # On the cut locus geomstats' log may be zero, while its distance is right.
        vector[:, 0] += TINY
        return vector * (self._compute_distance(base, points).ravel() / norm(vector))[:, None]

    def _compute_jacobian(self, t: Floats, s: Floats) -> Floats:
        """Return √det of the Gram matrix of the derivatives of exp along an orthonormal frame."""
        exp, log = self.space.metric.exp, self.space.metric.log
        vector, steps = self._compute_log(s, t)[:, None], STEP * self._compute_frames(t)
        end = self._map_vectors(exp, vector, t[:, None])
        ahead = self._map_vectors(exp, vector + steps, t[:, None])
        behind = self._map_vectors(exp, vector - steps, t[:, None])
        # Where coordinates jump, as a wrapped angle does, compare tangent vectors instead.
        bend = norm(ahead + behind - 2 * end)
        jumps = (bend > 0.01 * norm(ahead - behind) + 1e-9 * norm(end)).any(axis=1)
        if jumps.any():
            ahead[jumps] = self._map_vectors(log, ahead[jumps], end[jumps])
            behind[jumps] = self._map_vectors(log, behind[jumps], end[jumps])
        gram = self._compute_gram_matrices((ahead - behind) / (2 * STEP), end[:, 0])
        return np.sqrt(np.maximum(np.linalg.det(gram), 0))

    def _compute_frames(self, points: Floats) -> Floats:
        """Return an orthonormal frame at each point, of shape (n, dim, n_coords)."""
        distinct, indices = np.unique(points, axis=0, return_inverse=True)
        squares, directions = self._compute_directions(distinct)
        frames = directions[:, : self.dim] / np.sqrt(squares[:, : self.dim, None])
        return frames[indices.ravel()]
