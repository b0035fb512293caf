"""The Bures-Wasserstein geometry of positive definite matrices, in their square roots."""

import math
from dataclasses import dataclass

import numpy as np

from manifold_plm import Floats
from manifold_plm_plugins.common import as_matrices, as_rows, norm, triangle


@dataclass(frozen=True)
class SquareRoots:
    """The Bures-Wasserstein metric, with each n × n matrix written as its symmetric square root.

    The space is a quotient of a flat one, so its curvature is not negative. It has a boundary, the
    singular matrices, and within it every geodesic is the only shortest path.
    """

    n: int

    injectivity_radius = diameter = volume = math.inf
    ricci_lower_bound = 0.0

    @property
    def dim(self) -> int:
        return self.n * (self.n + 1) // 2

    @property
    def n_coords(self) -> int:
        return self.n**2

    def distance(self, a: Floats, b: Floats) -> Floats:
        # The Procrustes residual. The formula in traces loses half the digits for close matrices.
        a, b = as_matrices(a, self.n), as_matrices(b, self.n)
        left, _, right = np.linalg.svd(b @ a)
        return norm(as_rows(a - b @ left @ right))

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        # With T the optimal transport map from A to B, the differential of exp is a Lyapunov
        # operator in AT, whose eigenvalues are the singular values of the product of the roots.
        a, b = as_matrices(t, self.n), as_matrices(s, self.n)
        at_a, at_b = (self._compute_log_determinant(np.linalg.eigvalsh(r) ** 2) for r in (a, b))
        return np.exp(self._compute_log_determinant(np.linalg.svdvals(a @ b)) - (at_a + at_b) / 2)

    def embed(self, points: Floats) -> Floats:
        # The Araki-Yamagami inequality: d(A, B) <= ‖√A - √B‖ <= √2 d(A, B).
        rows, columns, weights = triangle(self.n)
        return as_matrices(points, self.n)[..., rows, columns] * (weights / math.sqrt(2))

    def _compute_log_determinant(self, eigenvalues: Floats) -> Floats:
        """Return that of X ↦ XM + MᵀX on symmetric X, given the `eigenvalues` of M."""
        rows, columns, _ = triangle(self.n)
        return np.log(eigenvalues[..., rows] + eigenvalues[..., columns]).sum(axis=-1)
