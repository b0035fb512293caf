"""A fill-reducing elimination order for a sparse symmetric matrix, by nested dissection."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.compiled import compiled

# Below this size a dense LAPACK call is cheaper than the Python overhead of another dissection.
MAX_LEAF_SIZE = 96


@dataclass(frozen=True)
class Front:
    """Columns that are eliminated together as one dense block.

    Attributes
    ----------
    columns : slice
        Their positions in the elimination order.
    boundary : ndarray
        The ascending later positions at which their columns of the factor are nonzero.
    children : tuple of int
        The fronts whose update matrices are added to this one.
    """

    columns: slice
    boundary: Integers
    children: tuple[int, ...]

    @property
    def size(self) -> int:
        return self.columns.stop - self.columns.start

    @cached_property
    def indices(self) -> Integers:
        return np.concatenate([np.arange(self.columns.start, self.columns.stop), self.boundary])


@dataclass(frozen=True)
class EliminationTree:
    """The symbolic factorization of a sparsity pattern.

    Attributes
    ----------
    order : ndarray
        The original index of each position.
    diagonal_count : int
        The number of leading positions that have no off-diagonal entry, and belong to no front.
    fronts : tuple of Front
        In postorder.
    upper_entries : csr_array
        The permuted upper triangle, whose values count the entries of the matrix from one.
    """

    order: Integers
    diagonal_count: int
    fronts: tuple[Front, ...]
    upper_entries: Any

    @property
    def max_front_size(self) -> int:
        return max((front.size + len(front.boundary) for front in self.fronts), default=0)


def build_elimination_tree(matrix: Any, locations: Floats) -> EliminationTree:
    """Order the columns of a symmetric CSR `matrix`.

    `locations` has a row of coordinates for each column. They guide the bisections, and affect
    only the fill of the factor.
    """
    is_coupled = np.diff(matrix.indptr) > (matrix.diagonal() != 0)
    groups: list[tuple[Integers, tuple[int, ...]]] = []

    def dissect(graph: Any, vertices: Integers) -> list[int]:
        """Append the fronts of a subgraph to `groups`, and return the numbers of its roots."""
        children: list[int] = []
        if len(vertices) > MAX_LEAF_SIZE:
            is_left, is_separator = _bisect_graph(graph, locations[vertices])
            for part in (is_left & ~is_separator, ~is_left & ~is_separator):
                children += dissect(graph[part][:, part], vertices[part])
            vertices = vertices[is_separator]
        if not len(vertices):
            return children
        groups.append((vertices, tuple(children)))
        return [len(groups) - 1]

    if is_coupled.any():
        dissect(matrix[is_coupled][:, is_coupled], np.flatnonzero(is_coupled))
    diagonal = np.flatnonzero(~is_coupled)
    order = np.concatenate([diagonal, *(vertices for vertices, _ in groups)])
    position, start = np.argsort(order), len(diagonal)
    fronts: list[Front] = []
    for vertices, children in groups:
        stop, is_adjacent = start + len(vertices), np.zeros(len(order), bool)
        is_adjacent[position[matrix[vertices].indices]] = True
        for child in children:
            is_adjacent[fronts[child].boundary] = True
        fronts.append(Front(slice(start, stop), stop + is_adjacent[stop:].nonzero()[0], children))
        start = stop
    numbers = np.arange(1, matrix.nnz + 1, dtype=matrix.indptr.dtype)
    entries = sparse.csr_array((numbers, position[matrix.indices], matrix.indptr), matrix.shape)
    return EliminationTree(
        order, len(diagonal), tuple(fronts), sparse.triu(entries[order], 0, "csr")
    )


def _bisect_graph(graph: Any, locations: Floats) -> tuple[Mask, Mask]:
    """Return a mask of one half of the vertices, and a vertex cover of the edges between halves."""
    is_separator = np.zeros(len(locations), bool)
    count, labels = connected_components(graph, connection="strong")
    keys = labels if count > 1 else locations[:, np.ptp(locations, axis=0).argmax()]
    if keys.min() == keys.max():
        keys = np.arange(len(keys))
    median = np.partition(keys, len(keys) // 2)[len(keys) // 2]
    is_left = keys < median if median > keys.min() else keys <= median
    cut_degrees = np.zeros(len(keys), np.int64)
    _count_cut_edges(graph.indptr, graph.indices, is_left, cut_degrees)
    by_degree = np.argsort(-cut_degrees, kind="stable")[: np.count_nonzero(cut_degrees)]
    _cover_cut_edges(graph.indptr, graph.indices, is_left, by_degree, is_separator)
    return is_left, is_separator


@compiled
def _count_cut_edges(indptr: Integers, indices: Integers, is_left: Mask, counts: Integers) -> None:
    for vertex in range(len(is_left)):
        for entry in range(indptr[vertex], indptr[vertex + 1]):
            counts[vertex] += is_left[indices[entry]] != is_left[vertex]


@compiled
def _cover_cut_edges(
    indptr: Integers, indices: Integers, is_left: Mask, vertices: Integers, is_separator: Mask
) -> None:
    """Take each of `vertices` in turn if one of its cut edges is still uncovered."""
    for vertex in vertices:
        for entry in range(indptr[vertex], indptr[vertex + 1]):
            other = indices[entry]
            if is_left[other] != is_left[vertex] and not is_separator[other]:
                is_separator[vertex] = True
                break
