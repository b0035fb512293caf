"""The Cholesky factorization of the mixed-model equations, B'WB + V⁻¹."""

from functools import cached_property
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.solver.gram import Gram
from manifold_plm.solver.multifrontal import SparseCholesky, invert_cholesky_factor

# The bound on the diagonal of H. Rounding errors then stay far below its least eigenvalue of one.
MAX_SIGNAL_TO_NOISE = 1e11
# Keeps the prior variance of an unpenalized column finite when no row has weight in it.
_MIN_COLUMN_WEIGHT = 1e-6


class Cholesky:
    """The factor of H = S B'WB S + I, where S² = V holds the prior variances over the noise's.

    The sparse block is eliminated first, and then the Schur complement of the dense corner.

    Parameters
    ----------
    gram : Gram
    variances : ndarray
        The diagonal of V. Infinity stands for an unpenalized coefficient.
    max_signal_to_noise : float

    Attributes
    ----------
    variances : ndarray
        As given, but bounded so that no diagonal entry of H exceeds `max_signal_to_noise`.
    """

    def __init__(
        self, gram: Gram, variances: Floats, max_signal_to_noise: float = MAX_SIGNAL_TO_NOISE
    ) -> None:
        bounds = max_signal_to_noise / np.maximum(gram.diagonal, _MIN_COLUMN_WEIGHT)
        self.gram, self.variances = gram, np.minimum(variances, bounds)
        self.scales, self._dense_count = np.sqrt(self.variances), len(gram.corner)
        head, tail = self.scales[: self._dense_count], self.scales[self._dense_count :]
        corner = gram.corner * head
        corner *= head[:, None]
        corner.flat[:: len(corner) + 1] += 1
        self._sparse = None
        if gram.tree is not None:
            self._sparse = SparseCholesky(gram.permuted_upper, tail, gram.tree)
            self._coupling = self._sparse.solve_lower(gram.border * head * tail[:, None])
            corner -= self._coupling.T @ self._coupling
        self._corner_inverse = invert_cholesky_factor(corner)

    @property
    def log_determinant(self) -> float:
        """log |H|."""
        of_corner = -2 * float(np.log(self._corner_inverse.diagonal()).sum())
        return of_corner + (self._sparse.log_determinant if self._sparse else 0.0)

    def solve(self, columns: Floats) -> Floats:
        """Return (B'WB + V⁻¹)⁻¹ `columns`, for a matrix of columns."""
        return self.apply_root(self.whiten(columns))

    def whiten(self, columns: Floats) -> Floats:
        """Return R' `columns`, where R R' = (B'WB + V⁻¹)⁻¹."""
        scaled = columns * self.scales[:, None]
        if self._sparse is None:
            return self._corner_inverse @ scaled
        tail = self._sparse.solve_lower(scaled[self._dense_count :])
        head = scaled[: self._dense_count] - self._coupling.T @ tail
        return np.concatenate([self._corner_inverse @ head, tail])

    def apply_root(self, columns: Floats) -> Floats:
        """Return R `columns`, which turns standard normal columns into posterior errors."""
        solved = self._corner_inverse.T @ columns[: self._dense_count]
        if self._sparse is not None:
            tail = columns[self._dense_count :] - self._coupling @ solved
            solved = np.concatenate([solved, self._sparse.solve_upper(tail)])
        return solved * self.scales[:, None]

    @cached_property
    def influence_squares(self) -> Floats:
        """The sum of squares of each row of I - H⁻¹.

        It lies between edf² and edf. In the sparse block their geometric mean stands for it.
        """
        influence = self._corner_inverse.T @ self._corner_inverse
        influence.flat[:: len(influence) + 1] -= 1
        return np.append(np.vecdot(influence, influence), self.edf[self._dense_count :] ** 1.5)

    @cached_property
    def edf(self) -> Floats:
        """The diagonal of I - H⁻¹: each coefficient's effective degrees of freedom."""
        edf = 1 - np.einsum("ij,ij->j", self._corner_inverse, self._corner_inverse)
        if self._sparse is not None:
            shared = np.einsum("ij,ij->i", self._sparse_root, self._sparse_root)
            edf = np.append(edf, 1 - self._sparse.inverse_diagonal - shared)
        return np.maximum(edf, 0)

    @property
    def leading_root(self) -> Floats:
        """The columns of R that belong to the dense corner."""
        root = self._corner_inverse.T
        if self._sparse is not None:
            root = np.concatenate([root, self._sparse_root])
        return root * self.scales[:, None]

    def compute_trailing_forms(self, rows: Any) -> Floats:
        """Return |b R|² over the other columns of R, for the sparse part of some rows b of B."""
        assert self._sparse is not None
        scaled = rows.copy()
        scaled.data *= self.scales[self._dense_count :][rows.indices]
        return self._sparse.compute_quadratic_forms(scaled)

    @cached_property
    def _sparse_root(self) -> Floats:
        assert self._sparse is not None
        return -self._sparse.solve_upper(self._coupling @ self._corner_inverse.T)
