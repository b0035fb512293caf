"""The multifrontal Cholesky factorization of a sparse matrix, and its selected inverse."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from manifold_plm.arrays import Floats, Integers
from manifold_plm.compiled import compiled
from manifold_plm.solver.ordering import EliminationTree, Front


def invert_cholesky_factor(matrix: Floats) -> Floats:
    """Return L⁻¹, where L L' is `matrix`, of which only the upper triangle is read."""
    factor, status = lapack.dpotrf(matrix.T, lower=True)
    if status:
        raise np.linalg.LinAlgError(f"leading minor {status} is not positive definite")
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def permute_upper_triangle(matrix: Any, tree: EliminationTree) -> Any:
    """Return the upper triangle of the CSR matrix behind `tree`, in the elimination order."""
    upper = tree.upper_entries
    return sparse.csr_array((matrix.data[upper.data - 1], upper.indices, upper.indptr), upper.shape)


class SparseCholesky:
    """The factor L of A = S M S + I. Arguments and results are in the original order of M.

    Parameters
    ----------
    upper : csr_array
        M, from `permute_upper_triangle`.
    scales : ndarray
        The diagonal of S.
    tree : EliminationTree
    """

    def __init__(self, upper: Any, scales: Floats, tree: EliminationTree) -> None:
        self._upper, self._tree, scales = upper, tree, scales[tree.order]
        self._pivots = np.sqrt(upper.diagonal() * scales**2 + 1)[: tree.diagonal_count]
        self._blocks: list[tuple[Floats, Floats]] = []  # L₁₁⁻¹ and L₂₁' of each front
        updates: dict[int, Floats] = {}
        for number, front in enumerate(tree.fronts):
            indices, size = front.indices, front.size
            # The front's own rows, and the upper triangle of the rest.
            panel, update = np.zeros((size, len(indices))), np.zeros((len(indices) - size,) * 2)
            self._copy_entries(front, panel, upper.data, to_front=True)
            panel *= scales[indices]
            panel *= scales[front.columns, None]
            panel.flat[:: len(indices) + 1] += 1
            for child in front.children:
                positions = indices.searchsorted(tree.fronts[child].boundary)
                _extend_add(updates.pop(child), positions, panel, update)
            inverse = invert_cholesky_factor(panel[:, :size])
            coupling = inverse @ panel[:, size:]
            if len(update):
                update = blas.dsyrk(-1, coupling.T, 1, update.T, lower=True, overwrite_c=True).T
            updates[number] = update
            self._blocks.append((inverse, coupling))

    @property
    def log_determinant(self) -> float:
        of_fronts = sum(np.log(inverse.diagonal()).sum() for inverse, _ in self._blocks)
        return 2 * float(np.log(self._pivots).sum() - of_fronts)

    def solve_lower(self, columns: Floats) -> Floats:
        """Return L⁻¹ `columns`, in the elimination order."""
        result = columns[self._tree.order]
        result[: len(self._pivots)] /= self._pivots[:, None]
        for front, (inverse, coupling) in zip(self._tree.fronts, self._blocks, strict=True):
            result[front.columns] = solved = inverse @ result[front.columns]
            result[front.boundary] -= coupling.T @ solved
        return result

    def solve_upper(self, columns: Floats) -> Floats:
        """Return L⁻ᵀ `columns`, for `columns` in the elimination order."""
        solved, result = columns.copy(), np.empty_like(columns)
        solved[: len(self._pivots)] /= self._pivots[:, None]
        for front, block in zip(self._tree.fronts[::-1], self._blocks[::-1], strict=True):
            rest = solved[front.columns] - block[1] @ solved[front.boundary]
            solved[front.columns] = block[0].T @ rest
        result[self._tree.order] = solved
        return result

    @property
    def inverse_diagonal(self) -> Floats:
        diagonal = np.empty(len(self._tree.order))
        diagonal[self._tree.order] = self._selected_inverse.diagonal()
        diagonal[self._tree.order[: len(self._pivots)]] = self._pivots**-2  # M may lack the entry
        return diagonal

    def compute_quadratic_forms(self, rows: Any) -> Floats:
        """Return r A⁻¹ r' for each row r of a CSR matrix whose Gram matrix has the pattern of M."""
        inverse, forms = self._selected_inverse, np.zeros(rows.shape[0])
        positions = np.argsort(self._tree.order)[rows.indices]
        parts = inverse.indptr, inverse.indices, inverse.data, np.zeros(rows.shape[1])
        _sum_quadratic_forms(rows.indptr, positions, rows.data, *parts, forms)
        return forms

    @cached_property
    def _selected_inverse(self) -> Any:
        """A⁻¹ on the pattern of the upper triangle, by Takahashi's recurrence."""
        upper, fronts, count = self._upper, self._tree.fronts, len(self._pivots)
        data = np.empty(len(upper.data))
        data[: upper.indptr[count]] = self._pivots[upper.indices[: upper.indptr[count]]] ** -2
        trailing_blocks: dict[int, Floats] = {}
        for number in reversed(range(len(fronts))):
            front, (inverse, coupling) = fronts[number], self._blocks[number]
            trailing = trailing_blocks.pop(number, np.empty((0, 0)))
            panel = np.empty((front.size, front.size + len(trailing)))
            regression, mixed = -inverse.T @ coupling, panel[:, front.size :]
            np.matmul(regression, trailing, out=mixed)
            panel[:, : front.size] = inverse.T @ inverse + mixed @ regression.T
            self._copy_entries(front, panel, data, to_front=False)
            for child in front.children:
                positions = front.indices.searchsorted(fronts[child].boundary)
                trailing_blocks[child] = block = np.empty((len(positions),) * 2)
                _extract_block(panel, trailing, positions, block)
        return sparse.csr_array((data, upper.indices, upper.indptr), upper.shape)

    def _copy_entries(self, front: Front, panel: Floats, data: Floats, to_front: bool) -> None:
        positions = np.empty(len(self._tree.order), np.intp)
        positions[front.indices] = np.arange(panel.shape[1])
        indptr = self._upper.indptr[front.columns.start : front.columns.stop + 1]
        _copy_rows(indptr, self._upper.indices, data, positions, panel, to_front)


@compiled
def _copy_rows(
    indptr: Integers,
    indices: Integers,
    data: Floats,
    positions: Integers,
    panel: Floats,
    to_front: bool,
) -> None:
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            if to_front:
                panel[row, positions[indices[entry]]] = data[entry]
            else:
                data[entry] = panel[row, positions[indices[entry]]]


@compiled
def _extend_add(source: Floats, positions: Integers, panel: Floats, trailing: Floats) -> None:
    """Add the upper triangle of `source` at ascending `positions` of a front."""
    for i in range(len(positions)):
        offset = len(panel) * (positions[i] >= len(panel))
        row, values = trailing[positions[i] - offset] if offset else panel[positions[i]], source[i]
        for j in range(np.uint64(i), np.uint64(len(positions))):
            row[np.uint64(positions[j] - offset)] += values[j]


@compiled
def _extract_block(panel: Floats, trailing: Floats, positions: Integers, block: Floats) -> None:
    """Copy the rows and columns at ascending `positions` of a symmetric front."""
    leading_count = 0
    for i in range(len(positions)):
        offset = len(panel) * (positions[i] >= len(panel))
        row, values = trailing[positions[i] - offset] if offset else panel[positions[i]], block[i]
        first = leading_count if offset else 0
        leading_count += offset == 0
        for j in range(first):
            values[j] = block[j, i]
        for j in range(np.uint64(first), np.uint64(len(positions))):
            values[j] = row[np.uint64(positions[j] - offset)]


@compiled
def _sum_quadratic_forms(
    row_indptr: Integers,
    row_indices: Integers,
    row_data: Floats,
    indptr: Integers,
    indices: Integers,
    data: Floats,
    dense_row: Floats,
    forms: Floats,
) -> None:
    """Evaluate the forms of a symmetric matrix from its upper triangle."""
    for row in range(len(forms)):
        entries = range(row_indptr[row], row_indptr[row + 1])
        for entry in entries:
            dense_row[row_indices[entry]] = 2 * row_data[entry]
        for entry in entries:
            column, total = row_indices[entry], 0.0
            dense_row[column] = row_data[entry]
            for other in range(np.uint64(indptr[column]), np.uint64(indptr[column + 1])):
                total += data[other] * dense_row[np.uint64(indices[other])]
            dense_row[column] = 2 * row_data[entry]
            forms[row] += row_data[entry] * total
        for entry in entries:
            dense_row[row_indices[entry]] = 0.0
