"""The design matrix B of all terms. It is stored by bins, and never formed at the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from manifold_plm.arrays import Floats, Integers
from manifold_plm.compiled import compiled
from manifold_plm.errors import InputError
from manifold_plm.parallel import map_rows
from manifold_plm.solver.cholesky import Cholesky
from manifold_plm.solver.gram import Gram
from manifold_plm.solver.ordering import EliminationTree, build_elimination_tree
from manifold_plm.solver.priors import FlatPrior, JointPrior
from manifold_plm.terms.basis import Basis
from manifold_plm.terms.function import Component, evaluate_expansion, iterate_blocks, map_points
from manifold_plm.terms.local import LocalBasis
from manifold_plm.terms.term import Term

# The largest dense block that the solver may form: 0.8 GB, and a minute for each factorization.
MAX_FRONT_SIZE = 10_000
_PROBE_COUNT = 400
_UNIT = np.empty(0)  # stands for multipliers of one


@dataclass(frozen=True, eq=False)
class _Block:
    """Some columns of B: row i is ``multipliers[i] * matrix[codes[i]]``."""

    codes: Integers
    multipliers: Floats
    matrix: Any
    columns: slice

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.matrix, np.ndarray)

    def scale(self, values: Floats) -> Floats:
        return values * self.multipliers if len(self.multipliers) else values

    def weigh_transpose(self, weights: Floats) -> Any:
        """Return the transpose of a sparse `matrix`, times a weight for each bin."""
        own = self._transpose
        return sparse.csr_array(
            (own.data * weights[own.indices], own.indices, own.indptr), own.shape
        )

    @cached_property
    def _transpose(self) -> Any:
        return self.matrix.T.tocsr()

    def take_rows(self, rows: slice) -> Any:
        matrix = self.matrix[self.codes[rows]]
        if len(self.multipliers):
            return sparse.diags_array(self.multipliers[rows]) @ matrix
        return matrix


class DesignMatrix:
    """B, with the constant first, then the dense bases, and then the sparse ones.

    Parameters
    ----------
    terms : sequence of Term
    previous : DesignMatrix, optional
        One whose evaluated bases are reused where the bins are the same.

    Attributes
    ----------
    terms : sequence of Term
    components : list of list of Component
        For each term.
    prior : JointPrior
    is_unpenalized, is_smooth : ndarray of bool
        The second marks the coefficients of terms on manifolds.
    """

    def __init__(self, terms: Sequence[Term], previous: DesignMatrix | None = None) -> None:
        self.terms, self.row_count = terms, len(terms[0].points)
        self.components: list[list[Component]] = [[] for _ in terms]
        self._tree: tuple[Integers, EliminationTree] | None = None
        self._matrices: dict[tuple[Basis, Any], Any] = {}
        self._blocks: list[_Block] = []
        reusable = previous._matrices if previous else {}
        # The constant joins the first term's dense block, unless that has multipliers.
        host = next((term for term in terms if term.multipliers is None), None)
        ordered = sorted(range(len(terms)), key=lambda index: terms[index] is not host)
        if host is None:
            codes = np.zeros(self.row_count, np.intp)
            self._blocks.append(_Block(codes, _UNIT, np.ones((1, 1)), slice(0, 1)))
        priors, locations, self.size = [FlatPrior(1)], [], 1
        for is_sparse, index in ((kind, index) for kind in (False, True) for index in ordered):
            term, start = terms[index], self.size
            matrices: list[Any] = []
            if term is host and not is_sparse:
                matrices, start = [np.ones((len(term.binning.points), 1))], 0
            for basis in term.bases:
                if (basis.locations is not None) != is_sparse:
                    continue
                key = basis, term.binning
                self._matrices[key] = reusable[key] if key in reusable else _evaluate_basis(*key)
                matrices.append(self._matrices[key])
                self.components[index].append(Component(basis, self.size))
                self.size += basis.size
                priors += basis.priors  # type: ignore[arg-type]
                locations += [(index, basis.locations)] * is_sparse
            if matrices:
                matrix = sparse.hstack(matrices, "csr") if is_sparse else np.hstack(matrices)
                matrix = matrix if is_sparse else np.ascontiguousarray(matrix)
                multipliers = _UNIT if term.multipliers is None else term.multipliers
                columns = slice(start, self.size)
                self._blocks.append(_Block(term.binning.codes, multipliers, matrix, columns))
        self.prior, self._locations = JointPrior(priors), _stack_locations(locations)
        self.is_unpenalized = np.repeat(
            [isinstance(prior, FlatPrior) for prior in priors], [prior.size for prior in priors]
        )
        self.is_smooth = np.zeros(self.size, bool)
        for term, parts in zip(terms, self.components, strict=True):
            for part in parts:
                self.is_smooth[part.columns] = term.embedding is not None
        self._dense_size = self.size - len(self._locations)

    @property
    def is_exact(self) -> bool:
        """Whether the bins lose nothing."""
        return all(term.binning.is_exact for term in self.terms)

    @cached_property
    def term_columns(self) -> list[Integers]:
        """The indices of each term's coefficients."""
        return [
            np.r_[tuple(part.columns for part in parts) or (slice(0),)] for parts in self.components
        ]

    def multiply(self, coefficients: Floats) -> Floats:
        """Return B a at the bins' centroids, of shape (q, n), for `coefficients` of (k, q)."""
        values = np.zeros((coefficients.shape[1], self.row_count))
        for block in self._blocks:
            by_bin = np.ascontiguousarray((block.matrix @ coefficients[block.columns]).T)
            _gather_bins(block.codes, block.multipliers, by_bin, values)
        return values

    def evaluate_exactly(self, coefficients: Floats) -> Floats:
        """Return B a at the rows' own points, for one vector of `coefficients`."""
        binned, values = coefficients.copy(), np.zeros(self.row_count)
        for term, components in zip(self.terms, self.components, strict=True):
            for part in components * (not term.binning.is_exact):
                own = evaluate_expansion(part.basis, term.points, coefficients[part.columns])
                values += own if term.multipliers is None else own * term.multipliers
                binned[part.columns] = 0
        return values + self.multiply(binned[:, None])[0]

    def estimate_binning_error(self, coefficients: Floats) -> float:
        """Return about the mean square of `evaluate_exactly` less `multiply`."""
        total = 0.0
        for term, components in zip(self.terms, self.components, strict=True):
            if term.partition is None or term.binning.is_exact:
                continue
            rows = term.partition.order[:: 1 + self.row_count // _PROBE_COUNT]
            points, errors = term.points.take(rows), np.zeros(len(rows))
            for part in components:
                own = coefficients[part.columns]
                binned = self._matrices[part.basis, term.binning] @ own
                errors += part.basis.combine(points, own) - binned[term.binning.codes[rows]]
            errors *= 1.0 if term.multipliers is None else term.multipliers[rows].clip(-3, 3)
            total += float(errors @ errors) / len(rows)
        return total

    def evaluate_term(self, index: int, coefficients: Floats) -> Floats:
        """Return one term at the bins' centroids of the rows, without any multiplier."""
        binning = self.terms[index].binning
        values = np.zeros(len(binning.points))
        for part in self.components[index]:
            values += self._matrices[part.basis, binning] @ coefficients[part.columns]
        return values[binning.codes]

    def transfer_coefficients(self, other: DesignMatrix, coefficients: Floats) -> Floats:
        """Return the `coefficients` of a design with fewer bases, with zeros for the rest."""
        values = np.append(coefficients[0], np.zeros(self.size - 1))
        known = {part.basis: part.columns for parts in other.components for part in parts}
        for part in (part for parts in self.components for part in parts if part.basis in known):
            values[part.columns] = coefficients[known[part.basis]]
        return values

    def transfer_parameters(self, other: DesignMatrix, parameters: Floats) -> Floats:
        """Return starting values from the θ of a design with fewer bases.

        A new level starts with at least the variance of the level above it.
        """
        values = self.prior.transfer_parameters(other.prior, parameters)
        indices = dict(zip(self.prior.parts, self.prior.parameters, strict=True))
        for term in self.terms:
            levels = [basis.priors[0] for basis in term.bases if isinstance(basis, LocalBasis)]
            for above, level in pairwise(levels):
                if level not in other.prior.parts:
                    values[indices[level]] = values[
                        [indices[level].start, indices[above].start]
                    ].max()
        return values

    def multiply_transposed(self, columns: Floats, weights: Floats) -> Floats:
        """Return B'Wz, of shape (k, q), for `columns` z of shape (q, n)."""
        product = np.empty((self.size, len(columns)))
        for block in self._blocks:
            sums = np.zeros((len(columns), block.matrix.shape[0]))
            _sum_by_bin(block.codes, block.scale(weights), columns, sums)
            product[block.columns] = block.matrix.T @ sums.T
        return product

    def compute_column_means(self, weights: Floats) -> Floats:
        """Return B'w at the rows' own points, for `weights` that add up to one."""
        means = self.multiply_transposed(np.ones((1, self.row_count)), weights)[:, 0]
        for term, components in zip(self.terms, self.components, strict=True):
            for part in components * (not term.binning.is_exact and term.multipliers is None):
                means[part.columns] = sum(
                    weights[rows] @ part.basis.evaluate(term.points.take(rows))
                    for rows in iterate_blocks(self.row_count, 1 << 12)
                )
        return means

    def sum_by_group(self, pool: Any) -> Any:
        """Return `pool` @ B for a sparse `pool` of shape (groups, n), as a list of blocks."""
        pool, sums = pool.tocoo(), []
        for block in self._blocks:
            values = (
                pool.data * block.multipliers[pool.col] if len(block.multipliers) else pool.data
            )
            shape = pool.shape[0], block.matrix.shape[0]
            table = sparse.csr_array((values, (pool.row, block.codes[pool.col])), shape)
            sums.append(table @ block.matrix)
        return sums

    def compute_gram(self, weights: Floats) -> Gram:
        """Return B'WB."""
        dense = self._dense_size
        corner, border = np.empty((dense, dense)), np.empty((self.size - dense, dense))
        sparse_blocks: dict[tuple[int, int], Any] = {}
        pairs = list(combinations_with_replacement(self._blocks, 2))
        products = map_rows(lambda pair: _cross_multiply(*pair, weights), pairs, self.row_count)
        for (a, b), product in zip(pairs, products, strict=True):
            if a.is_sparse:
                sparse_blocks[b.columns.start, a.columns.start] = product.T
                sparse_blocks[a.columns.start, b.columns.start] = product
            elif b.is_sparse:
                border[b.columns.start - dense : b.columns.stop - dense, a.columns] = product.T
            else:
                corner[a.columns, b.columns], corner[b.columns, a.columns] = product, product.T
        if not sparse_blocks:
            return Gram(corner)
        starts = [block.columns.start for block in self._blocks if block.is_sparse]
        grid = [[sparse_blocks[row, column].tocsr() for column in starts] for row in starts]
        matrix = grid[0][0] if len(starts) == 1 else sparse.block_array(grid, format="csr")
        return Gram(corner, border, matrix, self._analyze_pattern(matrix))

    def compute_variances(self, factor: Cholesky) -> Floats:
        """Return b (B'WB + V⁻¹)⁻¹ b' for each row b. Times its weight, that is its leverage."""
        blocks, root = self._blocks, factor.leading_root
        count, shared = self.row_count, blocks[0].codes
        if is_binned := all(b.codes is shared and not len(b.multipliers) for b in blocks):
            count = blocks[0].matrix.shape[0]
            blocks = [_Block(np.arange(count), _UNIT, b.matrix, b.columns) for b in blocks]
        tables = [np.ascontiguousarray(block.matrix @ root[block.columns]) for block in blocks]

        def compute_block(rows: slice) -> Floats:
            forms = np.concatenate([sum_tables(own) for own in _split_rows(rows, count, 256)])
            if parts := [block.take_rows(rows) for block in blocks if block.is_sparse]:
                forms += factor.compute_trailing_forms(sparse.hstack(parts, "csr"))
            return forms

        def sum_tables(rows: slice) -> Floats:
            total = np.zeros((rows.stop - rows.start, root.shape[1]))
            for block, table in zip(blocks, tables, strict=True):
                _gather_rows(block.codes[rows], block.multipliers[rows], table, total)
            return np.vecdot(total, total)

        forms = np.concatenate(map_rows(compute_block, list(iterate_blocks(count, 1 << 15)), count))
        return forms[shared] if is_binned else forms

    def _analyze_pattern(self, matrix: Any) -> EliminationTree:
        if self._tree is None or not np.array_equal(self._tree[0], matrix.indices):
            tree = build_elimination_tree(matrix, self._locations)
            if tree.max_front_size > MAX_FRONT_SIZE:
                raise InputError(
                    f"The terms couple {tree.max_front_size:,} coefficients in one dense block, "
                    f"and the limit is {MAX_FRONT_SIZE:,}. Use fewer levels in all but the largest "
                    "of the crossed random or by= terms."
                )
            self._tree = matrix.indices, tree
        return self._tree[1]


def _split_rows(rows: slice, count: int, size: int) -> list[slice]:
    stop = min(rows.stop, count)
    return [slice(start, min(start + size, stop)) for start in range(rows.start, stop, size)]


def _evaluate_basis(basis: Basis, binning: Any) -> Any:
    if basis.locations is not None:
        return basis.evaluate(binning.points)
    return map_points(basis.evaluate, binning.points)


def _stack_locations(locations: list[tuple[int, Any]]) -> Floats:
    """Join the locations of the sparse bases, with a last axis that separates the terms."""
    width = max((own.shape[1] for _, own in locations), default=0)
    stacked = np.zeros((sum(len(own) for _, own in locations), width + 1))
    start = 0
    for index, own in locations:
        rows = slice(start, start := start + len(own))
        stacked[rows, : own.shape[1]], stacked[rows, -1] = own, 1e6 * index
    return stacked


def _cross_multiply(a: _Block, b: _Block, weights: Floats) -> Any:
    """Return A'WB for two blocks, of which `a` is sparse only if `b` is."""
    weights = a.scale(b.scale(weights))
    if a.is_sparse:  # SciPy drops zeros, and the pattern must hold the rows without weight too
        weights = weights + 1e-100
    if a.codes is b.codes:
        totals = np.bincount(a.codes, weights, a.matrix.shape[0])
        if a.is_sparse:
            return a.weigh_transpose(totals) @ b.matrix
        if a is b:
            scaled = a.matrix * np.sqrt(totals)[:, None]
            return scaled.T @ scaled
        if b.is_sparse:
            return (b.weigh_transpose(totals) @ a.matrix).T
        return (a.matrix.T * totals) @ b.matrix
    if a.is_sparse:
        shape = a.matrix.shape[0], b.matrix.shape[0]
        return a.matrix.T @ sparse.csr_array((weights, (a.codes, b.codes)), shape) @ b.matrix
    # The narrower dense block is summed over the bins of the other.
    if is_swapped := not b.is_sparse and b.matrix.shape[1] < a.matrix.shape[1]:
        a, b = b, a
    sums = np.zeros((b.matrix.shape[0], a.matrix.shape[1]))
    _scatter_rows(a.codes, b.codes, weights, a.matrix, sums)
    product = b.matrix.T @ sums
    return product if is_swapped else product.T


@compiled
def _gather_bins(codes: Integers, multipliers: Floats, by_bin: Floats, values: Floats) -> None:
    for column in range(len(values)):
        for row in range(len(codes)):
            value = by_bin[column, np.uint64(codes[row])]
            values[column, row] += value * multipliers[row] if len(multipliers) else value


@compiled
def _sum_by_bin(codes: Integers, weights: Floats, columns: Floats, sums: Floats) -> None:
    for column in range(len(columns)):
        for row in range(len(codes)):
            sums[column, np.uint64(codes[row])] += weights[row] * columns[column, row]


@compiled
def _gather_rows(codes: Integers, multipliers: Floats, table: Floats, total: Floats) -> None:
    for row in range(len(codes)):
        source, factor = table[codes[row]], multipliers[row] if len(multipliers) else 1.0
        for column in range(len(source)):
            total[row, column] += factor * source[column]


@compiled
def _scatter_rows(
    source_codes: Integers, target_codes: Integers, weights: Floats, table: Floats, sums: Floats
) -> None:
    for row in range(len(weights)):
        source, target, weight = table[source_codes[row]], sums[target_codes[row]], weights[row]
        for column in range(len(source)):
            target[column] += weight * source[column]
