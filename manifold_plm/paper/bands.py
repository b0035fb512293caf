"""The bias and the sampling error of a kernel estimate, given its final weights.

A bandwidth that predicts well flattens peaks by several standard errors. So the band is centred on
ĝ plus repeated smooths of its residuals (Tukey's twicing), and is as wide as the variance of that
sum requires; given the robustness weights it is linear in the errors.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from manifold_plm.arrays import Floats, Integers

# The errors come from this many independent sources. More rows or blocks are merged at random.
SOURCE_COUNT = 512
DRAW_COUNT = 1000
_TWICING_STEP_COUNT = 6
_COLUMNS_PER_BLOCK = 64
# BLAS multiplies at least this many entries in the time that a sparse product needs for one.
_DENSE_SPEEDUP = 8


@dataclass(frozen=True, eq=False)
class NodeSmoother:
    """The smoother at the sample's rows, each of which takes the smooth at its nearest node.

    Attributes
    ----------
    weights : sparse matrix of shape (nodes, n)
    nearest : ndarray of shape (n,)
        The index of each row's node.
    """

    weights: Any
    nearest: Integers

    def apply_twicing(self, columns: Floats) -> Floats:
        """Return Σₖ (I - S)ᵏ `columns`, whose smooth adds up the smooths of repeated residuals."""
        return self._sum_residuals(columns, densify_if_faster(self.weights), _TWICING_STEP_COUNT)

    def correct_errors(self, errors: Floats) -> Floats:
        """Return columns whose smooth is what the `errors` add to the bias-corrected estimate."""
        weights = densify_if_faster(self.weights)
        blocks = np.array_split(errors, -(-errors.shape[1] // _COLUMNS_PER_BLOCK), axis=1)
        return np.hstack([self._sum_residuals(b, weights, _TWICING_STEP_COUNT + 1) for b in blocks])

    def compute_mean_weights(self, fractions: Floats) -> Floats:
        """Return each row's weight in the mean of the smooth, where rows count by `fractions`."""
        return np.bincount(self.nearest, fractions, self.weights.shape[0]) @ self.weights

    def _sum_residuals(self, columns: Floats, weights: Any, term_count: int) -> Floats:
        total, residuals = columns.copy(), columns.copy()
        for _ in range(term_count - 1):
            residuals -= (weights @ residuals)[self.nearest]
            total += residuals
        return total


def densify_if_faster(matrix: Any) -> Any:
    """Return a sparse matrix in single precision, in the form that multiplies faster."""
    matrix = matrix.astype(np.float32)
    is_dense = matrix.shape[0] * matrix.shape[1] <= _DENSE_SPEEDUP * matrix.nnz
    return matrix.toarray() if is_dense else matrix


def drop_empty_columns(matrix: Any) -> tuple[Integers, Any]:
    """Return the indices of a sparse matrix's nonempty columns, and the matrix of those."""
    matrix = matrix.tocsr()
    is_used = np.bincount(matrix.indices, minlength=1) > 0
    columns, indices = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[matrix.indices]
    shape = matrix.shape[0], len(columns)
    return columns, sparse.csr_array((matrix.data, indices, matrix.indptr), shape)


def compute_norms(errors: Floats) -> Floats:
    """Return the standard deviation at each point, from a row of `errors` by source."""
    return np.maximum(np.sqrt(np.vecdot(errors, errors)), 1e-15)


def estimate_block_df(standardized: Floats) -> Floats:
    """Return Satterthwaite's df. The fourth powers of k normals of unit norm sum to 3 / (k + 2)."""
    squares = np.square(standardized)
    fourth_powers = np.maximum(np.vecdot(squares, squares), 1e-15)
    return np.clip(3 / fourth_powers - 2, 1, squares.shape[1] - 1)


def draw_maxima(standardized: Floats) -> Floats:
    """Return the largest absolute error over the points, in each of `DRAW_COUNT` fixed draws."""
    draws = standardized @ _get_normals()[: standardized.shape[1]]
    return np.abs(draws, out=draws).max(axis=0)


@cache
def _get_normals() -> Floats:
    return np.random.default_rng(0).standard_normal((SOURCE_COUNT, DRAW_COUNT), np.float32)
