"""Symmetric positive definite matrices, such as covariances and diffusion tensors."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from manifold_plm import Floats, InputError, PointError, require_count
from manifold_plm_plugins.bures_wasserstein import SquareRoots
from manifold_plm_plugins.cholesky import CholeskyFactors
from manifold_plm_plugins.common import (
    ROUNDING,
    Converted,
    apply_to_eigenvalues,
    as_matrices,
    as_rows,
    choose,
    entry_names,
    finite,
    require,
    side_of,
    triangle,
)
from manifold_plm_plugins.covariances import (
    LEAST_EIGENVALUE,
    common_range,
    is_symmetric,
    least_eigenvalue,
    require_upper_triangle,
    triangle_side,
)
from manifold_plm_plugins.flat import Euclidean
from manifold_plm_plugins.geomstats_import import geomstats_space

METRICS = {
    "affine": "affine",
    "affine_invariant": "affine",
    "log_euclidean": "log_euclidean",
    "bures_wasserstein": "bures_wasserstein",
}


@dataclass(frozen=True, repr=False)
class SPD(Converted):
    """Symmetric positive definite n × n matrices, or with `triangle` their upper halves, by rows.

    With ``metric="affine"`` the distance is ‖log(A^-½ B A^-½)‖, which no change of units or axes
    alters. With ``metric="log_euclidean"`` it is ‖log A - log B‖. With
    ``metric="bures_wasserstein"`` it is the 2-Wasserstein distance between centred Gaussians.

    Singular matrices with a common range are compared within it. A fit finds its `rank` and the
    n × n matrix of `axes`, whose last n - rank columns every matrix takes to zero.
    """

    n: int = 2
    metric: str = "affine"
    triangle: bool = False
    rank: int | None = None
    axes: Any = None

    def __post_init__(self) -> None:
        require_count("n", self.n)
        object.__setattr__(self, "metric", choose("metric", self.metric, METRICS))
        if self.rank is not None or self.axes is not None:
            if self.rank not in range(1, self.n) or np.shape(self.axes) != (self.n, self.n):
                raise InputError(
                    f"rank and axes go together, as a count below n={self.n} and an n × n matrix. "
                    "Leave both out, and a fit finds them"
                )
            # As tuples, they can be compared and hashed.
            object.__setattr__(self, "axes", tuple(map(tuple, self._axes.tolist())))
        _ = self.space

    def __repr__(self) -> str:
        extras = ", triangle=True" * self.triangle + (f", rank={self.rank}" if self.rank else "")
        return f"SPD(n={self.n}, metric={self.metric!r}{extras})"

    @staticmethod
    def infer_options(n_coords: int) -> dict[str, Any]:
        if math.isqrt(n_coords) ** 2 != n_coords and (n := triangle_side(n_coords)):
            return {"n": n, "triangle": True}
        return {"n": side_of(n_coords) if n_coords > 1 else 1}

    @property
    def stored_options(self) -> dict[str, Any]:
        reduced = {"rank": self.rank, "axes": self._axes} if self.rank else {}
        return {"n": self.n, "metric": self.metric, "triangle": self.triangle} | reduced

    @property
    def space(self) -> Any:
        return geomstats_space("spd_matrices.SPDMatrices", int(self._size), False)

    @property
    def n_coords(self) -> int:
        return self.n * (self.n + 1) // 2 if self.triangle else self.n**2

    @property
    def coordinate_names(self) -> tuple[str, ...]:
        return tuple(self._flatten(np.reshape(entry_names("s", self.n), (self.n, self.n))).tolist())

    @cached_property
    def working_manifold(self) -> Any:
        if self.metric == "bures_wasserstein":
            return SquareRoots(self._size)
        return CholeskyFactors(self._size) if self.metric == "affine" else Euclidean(self.space.dim)

    def to_working(self, points: Floats) -> Floats:
        matrices = self._turn(self._unfold(points))[..., : self._size, : self._size]
        if self.metric == "bures_wasserstein":
            return as_rows(apply_to_eigenvalues(np.sqrt, matrices))
        factors = as_rows(np.linalg.cholesky(matrices))
        return factors if self.metric == "affine" else CholeskyFactors(self._size).embed(factors)

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        entries = rng.uniform(-1, 1, (n, self._size, self._size))
        logs, axes = np.linalg.eigh(entries + entries.mT)
        root = axes * np.exp(logs / 4)[:, None]
        if self.rank:
            root = np.linalg.inv(self._axes).T[:, : self.rank] @ root
        return self._flatten(root @ root.mT)

    def check_points(self, points: Floats) -> Floats:
        given = self._unfold(finite(points))
        matrices = self.space.embedding_space.projection(given)
        turned, size = self._turn(matrices), self._size
        inside, outside = turned[:, :size, :size], np.abs(turned[:, size:, size:])
        symmetric, definite = is_symmetric(given), least_eigenvalue(inside) > LEAST_EIGENVALUE
        within = outside.sum(axis=(1, 2)) <= ROUNDING * np.einsum("nii->n", inside) / size

        def problem(row: int) -> str:
            if not symmetric[row]:
                return f"this matrix is not symmetric; give all {self.n_coords} entries, row by row"
            if definite[row]:
                return (
                    f"this matrix is not confined to the range of rank {size} that the others "
                    "share; give it the same reference and channels, or drop the row"
                )
            order = "check that the columns are the upper triangle, row by row; " * self.triangle
            return (
                "this matrix is singular or has a negative eigenvalue, so it is not positive "
                f"definite{' within the common range' * bool(self.rank)}; {order}drop the row, or "
                "add a small multiple of the identity to every matrix"
            )

        require(symmetric & definite & within, problem)
        return self._flatten(matrices)

    def from_matrices(self, matrices: Floats) -> Floats:
        if matrices.ndim == 2:
            other = replace(self, triangle=not self.triangle)
            if matrices.shape[1] != other.n_coords:
                return matrices
            matrices = other._unfold(matrices)
        if matrices.shape[1:] != (self.n, self.n):
            raise InputError(
                f"spd takes matrices of shape {self.n, self.n}, not {matrices.shape[1:]}"
            )
        if self.triangle:
            require(is_symmetric(matrices), lambda row: "this matrix is not symmetric")
        return self._flatten(matrices)

    def for_sample(self, points: Floats, names: Sequence[str]) -> SPD:
        rows, width = points.reshape(len(points), len(names)), len(names)
        found, side = self, triangle_side(width)
        if side == self.n or width == self.n**2:
            found = replace(self, triangle=width < self.n**2)
        if found.n_coords != width or not len(rows):
            return found
        # 36 numbers are a 6 × 6 matrix, or else the triangle of an 8 × 8 one.
        if side and points.ndim == 2 and not is_symmetric(found._unfold(rows)).any():
            other = SPD(side, self.metric, triangle=True).for_sample(rows, names)
            with suppress(PointError):
                other.check_points(rows[:1])
                return other
        if found.triangle:
            require_upper_triangle(names, found.n)
        if found.rank or not (shared := common_range(found._unfold(rows))):
            return found
        rank, axes = shared
        if self.metric != "affine":  # it depends on the axes, unless they are orthonormal
            axes = np.linalg.qr(axes[:, ::-1]).Q[:, ::-1]
        return replace(found, rank=rank, axes=axes)

    @property
    def _size(self) -> int:
        return self.rank or self.n

    @cached_property
    def _axes(self) -> Floats:
        return np.array(self.axes, dtype=float, order="C")

    def _turn(self, matrices: Floats) -> Floats:
        return self._axes.T @ matrices @ self._axes if self.rank else matrices

    def _flatten(self, matrices: Any) -> Any:
        return matrices[..., *triangle(self.n)[:2]] if self.triangle else as_rows(matrices)

    def _unfold(self, points: Floats) -> Floats:
        if not self.triangle:
            return as_matrices(points, self.n)
        rows, columns, _ = triangle(self.n)
        matrices = np.empty((*points.shape[:-1], self.n, self.n))
        matrices[..., rows, columns] = matrices[..., columns, rows] = points
        return matrices
