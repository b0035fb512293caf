"""Full-rank correlation matrices, such as functional connectomes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from manifold_plm import Floats, InputError, require_count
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
)
from manifold_plm_plugins.covariances import LEAST_EIGENVALUE, is_symmetric, triangle_side
from manifold_plm_plugins.flat import Euclidean

METRICS = {name: name for name in ("off_log", "euclidean_cholesky")}


@dataclass(frozen=True)
class Correlation(Converted):
    """Positive definite n × n matrices with a unit diagonal, flattened by rows.

    Parameters
    ----------
    n : int, default 2
        The number of variables.
    metric : {"off_log", "euclidean_cholesky"}, default "off_log"
        Both are flat. The first is the Frobenius norm of the off-diagonal part of log A - log B,
        which does not depend on the order of the variables. The second is that of the difference
        of the Cholesky factors, with each row scaled to a unit diagonal.
    triangle : bool, default False
        Whether a point has only the entries above the diagonal, by rows.
    """

    n: int = 2
    metric: str = "off_log"
    triangle: bool = False

    def __post_init__(self) -> None:
        require_count("n", self.n, least=2)
        object.__setattr__(self, "metric", choose("metric", self.metric, METRICS))
        if self.triangle not in (True, False):
            raise InputError(f"triangle must be True or False, not {self.triangle!r}")

    @staticmethod
    def infer_options(n_coords: int) -> dict[str, Any]:
        if side_of(n_coords) ** 2 != n_coords and (side := triangle_side(n_coords)):
            return {"n": side + 1, "triangle": True}
        return {"n": side_of(n_coords)}

    @property
    def n_coords(self) -> int:
        return self.dim if self.triangle else self.n**2

    @property
    def coordinate_names(self) -> tuple[str, ...]:
        return tuple(self._flatten(np.reshape(entry_names("r", self.n), (self.n, self.n))).tolist())

    @cached_property
    def working_manifold(self) -> Euclidean:
        return Euclidean(self.n * (self.n - 1) // 2)

    def to_working(self, points: Floats) -> Floats:
        matrices, (rows, columns) = self._unflatten(points), np.triu_indices(self.n, 1)
        if self.metric == "off_log":
            return math.sqrt(2) * apply_to_eigenvalues(np.log, matrices)[..., rows, columns]
        factors = np.linalg.cholesky(matrices)
        return factors[..., columns, rows] / factors[..., columns, columns]

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        factors = rng.standard_normal((n, self.n, 2 * self.n + 2))
        factors /= np.linalg.norm(factors, axis=2, keepdims=True)
        return self.check_points(self._flatten(factors @ factors.mT))

    def check_points(self, points: Floats) -> Floats:
        given = self._unflatten(finite(points))
        matrices = np.where(np.eye(self.n, dtype=bool), 1.0, (given + given.mT) / 2)
        is_definite = np.linalg.eigvalsh(matrices)[:, 0] > LEAST_EIGENVALUE
        has_valid_entries = _has_correlation_entries(given)
        order = "check that the columns are the entries above the diagonal, by rows; "
        require(
            has_valid_entries & is_definite,
            lambda row: (
                f"this matrix is not positive definite; {order * self.triangle}drop the row, or "
                "shrink every matrix R to (1 - a) R + a I, with a small a"
                if has_valid_entries[row]
                else _describe_invalid_entries(given[row])
            ),
        )
        return self._flatten(matrices)

    def from_matrices(self, matrices: Floats) -> Floats:
        if matrices.ndim == 2:
            other = replace(self, triangle=not self.triangle)
            # One column of n_coords values is a single point.
            if matrices.shape[1] != other.n_coords or other.n_coords == 1:
                return matrices
            matrices = other._unflatten(matrices)
        if matrices.shape[1:] != (self.n, self.n):
            raise InputError(
                f"correlation takes matrices of shape {self.n, self.n}, not {matrices.shape[1:]}"
            )
        require(
            _has_correlation_entries(matrices), lambda row: _describe_invalid_entries(matrices[row])
        )
        return self._flatten(matrices)

    def for_sample(self, points: Floats, names: Sequence[str]) -> Correlation:
        width, side = len(names), triangle_side(len(names))
        if points.ndim == 3 or not side or not len(points):
            return self
        # 36 columns are a 6 × 6 matrix if they have its diagonal, and else a triangle of 9 × 9.
        if width == self.n**2 and not _has_correlation_entries(as_matrices(points, self.n)).any():
            return replace(self, n=side + 1, triangle=True)
        return replace(self, triangle=True) if side + 1 == self.n else self

    def _flatten(self, matrices: Any) -> Any:
        return matrices[..., *np.triu_indices(self.n, 1)] if self.triangle else as_rows(matrices)

    def _unflatten(self, points: Floats) -> Floats:
        if not self.triangle:
            return as_matrices(points, self.n)
        rows, columns = np.triu_indices(self.n, 1)
        matrices = np.ones((*points.shape[:-1], self.n, self.n))
        matrices[..., rows, columns] = matrices[..., columns, rows] = points
        return matrices


def _has_correlation_entries(matrices: Floats) -> Any:
    """Return whether each matrix is symmetric with a unit diagonal, but for rounding."""
    diagonals = np.diagonal(matrices, axis1=1, axis2=2)
    return is_symmetric(matrices) & (np.abs(diagonals - 1) <= ROUNDING).all(axis=1)


def _describe_invalid_entries(matrix: Floats) -> str:
    if not is_symmetric(matrix[None])[0]:
        return f"this matrix is not symmetric; give all {matrix.size} entries, row by row"
    entry = matrix.diagonal()[np.abs(matrix.diagonal() - 1).argmax()]
    remedy = "set the diagonal to 1" if entry == 0 else "use 'spd' for covariances"
    return f"this matrix has {entry:g} on its diagonal, not 1; {remedy}"
