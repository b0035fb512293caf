"""The affine-invariant geometry of positive definite matrices, in their Cholesky factors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from manifold_plm import Floats, compiled_loop
from manifold_plm_plugins.common import TINY, batch_shape, sinhc, triangle

_BLOCK = 256
_MAX_SWEEPS = 50


@dataclass(frozen=True)
class CholeskyFactors:
    """The affine-invariant metric, with the matrix L Lᵀ written as its lower triangular L."""

    n: int

    injectivity_radius = diameter = volume = math.inf

    @property
    def dim(self) -> int:
        return self.n * (self.n + 1) // 2

    @property
    def n_coords(self) -> int:
        return self.n**2

    @property
    def ricci_lower_bound(self) -> float:
        return -self.n / 4 if self.n > 1 else 0.0

    def distance(self, a: Floats, b: Floats) -> Floats:
        logs = np.log(self._relative_spectrum(a, b)[0])
        return np.sqrt(np.einsum("jp,jp->p", logs, logs)).reshape(batch_shape(a, b))

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        halves = 0.5 * np.log(self._relative_spectrum(t, s)[0])
        density = np.ones(halves.shape[1])
        for i in range(1, self.n):
            density *= sinhc(halves[:i] - halves[i]).prod(axis=0)
        return density.reshape(batch_shape(t, s))

    def normal_coordinates(self, base: Floats, points: Floats) -> Floats:
        values, vectors = self._relative_spectrum(base, points)
        weighted = vectors * (np.log(values) / values)
        log = np.empty((self.dim, values.shape[1]))
        for entry, row, column, weight in zip(log, *triangle(self.n), strict=True):
            np.multiply(weight, np.einsum("jp,jp->p", weighted[row], vectors[column]), out=entry)
        return log.T.reshape(*batch_shape(base, points), self.dim)

    def embed(self, points: Floats) -> Floats:
        # Under negative curvature the logarithm map never stretches.
        return self.normal_coordinates(np.eye(self.n).ravel(), points)

    def embedding_for(self, points: Floats) -> Callable[[Floats], Floats]:
        # The median of Cholesky factors is one too, and follows any change of units.
        return partial(self.normal_coordinates, np.median(points, axis=0))

    def _relative_spectrum(self, a: Floats, b: Floats) -> tuple[Floats, Floats]:
        """Diagonalise M Mᵀ for M = a⁻¹b, with the pairs along the last axis.

        Returns the eigenvalues, and the eigenvectors as columns whose squared lengths they are.
        """
        n = self.n
        a, b = (x.reshape(-1, n * n).T.reshape(n, n, -1) for x in np.broadcast_arrays(a, b))
        ratio = np.empty(a.shape)
        for i in range(n):
            ratio[i] = (b[i] - np.einsum("kp,kjp->jp", a[i, :i], ratio[:i])) / a[i, i]
        _orthogonalise_columns(ratio, np.empty((3, _BLOCK)))
        return np.einsum("ijp,ijp->jp", ratio, ratio), ratio


@compiled_loop
def _orthogonalise_columns(matrices: Floats, scratch: Floats) -> None:
    """One-sided Jacobi rotations, in place, on matrices stacked along the last axis.

    The innermost loops run across a block of matrices, which lets them use vector instructions.
    Small singular values keep their relative accuracy.
    """
    n, _, count = matrices.shape
    for first in range(0, count, _BLOCK):
        last = min(first + _BLOCK, count)
        for _ in range(_MAX_SWEEPS):
            turned = False
            for j in range(1, n):
                for k in range(j):
                    turned |= _turn_columns(matrices, j, k, first, last, scratch)
            if not turned:
                break


@compiled_loop
def _turn_columns(matrices: Floats, j: int, k: int, first: int, last: int, scratch: Floats) -> bool:
    """Rotate columns `j` and `k` to a right angle, and tell whether any needed it."""
    n, size = len(matrices), last - first
    uu, vv, uv = scratch[0], scratch[1], scratch[2]
    for p in range(size):
        uu[p] = vv[p] = uv[p] = 0.0
    for i in range(n):
        u, v = matrices[i, j, first:last], matrices[i, k, first:last]
        for p in range(size):
            uu[p] += u[p] * u[p]
            vv[p] += v[p] * v[p]
            uv[p] += u[p] * v[p]
    oblique = 0
    for p in range(size):
        oblique += uv[p] * uv[p] > 1e-29 * uu[p] * vv[p]
    if oblique == 0:
        return False
    cosine, sine = uu, vv  # reusing their memory
    for p in range(size):
        gap = 0.5 * (vv[p] - uu[p])
        tangent = uv[p] / (gap + math.copysign(math.sqrt(gap * gap + uv[p] * uv[p]) + TINY, gap))
        cosine[p] = 1 / math.sqrt(1 + tangent * tangent)
        sine[p] = tangent * cosine[p]
    for i in range(n):
        u, v = matrices[i, j, first:last], matrices[i, k, first:last]
        for p in range(size):
            u[p], v[p] = cosine[p] * u[p] - sine[p] * v[p], sine[p] * u[p] + cosine[p] * v[p]
    return True
