"""Linear finite elements on a metric graph, and the functions that are computed at their nodes."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from manifold_plm import Floats
from manifold_plm_plugins.surfaces.laplacian import solve_eigenproblem
from manifold_plm_plugins.surfaces.triangles import Integers, groups

# Three elements make a loop, or one of several parallel edges, part of a simple graph.
_MIN_ELEMENT_COUNT, _MIN_ELEMENTS_PER_EDGE = 2000, 3
# The embedding starts from the distances to far-apart nodes, and to random sets of nodes.
_PIVOT_COUNT, _SUBSET_COUNT = 16, 16
# It keeps few axes, because a fit resolves less detail the more axes there are.
_PRINCIPAL_AXIS_COUNT, _RANDOM_AXIS_COUNT = 3, 3


class Elements:
    """A subdivision of every edge into equal elements.

    Attributes
    ----------
    counts : ndarray of shape (edges,)
        The number of elements of each edge. They are numbered edge by edge.
    nodes : ndarray of shape (elements, 2)
    lengths : ndarray of shape (elements,)
    """

    def __init__(self, edges: Integers, lengths: Floats) -> None:
        step = lengths.sum() / max(_MIN_ELEMENT_COUNT, _MIN_ELEMENTS_PER_EDGE * len(edges))
        self.counts = np.maximum(np.round(lengths / step), _MIN_ELEMENTS_PER_EDGE).astype(np.int64)
        self._starts = np.cumsum(self.counts) - self.counts
        self.lengths = np.repeat(lengths / self.counts, self.counts)
        edge_indices = np.repeat(np.arange(len(edges)), self.counts)
        inner = edges.max() + np.arange(len(edge_indices)) - edge_indices
        self.nodes = np.c_[inner, inner + 1]
        self.nodes[self._starts, 0], self.nodes[self._starts + self.counts - 1, 1] = edges.T
        self._node_count = int(self.nodes.max()) + 1
        self._components = groups(self.nodes, self._node_count)
        self._eigenpairs: dict[int, tuple[Floats, Floats]] = {}

    def build_interpolation_matrix(self, points: Floats) -> Any:
        """Return the CSR matrix that interpolates nodal values at rows of edge and fraction."""
        edges = points[:, 0].astype(np.int64)
        positions = points[:, 1] * self.counts[edges]
        offsets = np.clip(positions.astype(np.int64), 0, self.counts[edges] - 1)
        weights, nodes = positions - offsets, self.nodes[self._starts[edges] + offsets]
        parts = np.c_[1 - weights, weights].ravel(), nodes.ravel(), np.arange(0, nodes.size + 1, 2)
        return sparse.csr_array(parts, (len(points), self._node_count))

    def compute_eigenpairs(self, count: int) -> tuple[Floats, Floats]:
        """Return the least eigenpairs of the Laplacian under Kirchhoff's conditions.

        Every component has an eigenvalue of zero. Those of short fragments could fill the basis,
        so the functions are zero on all but the ``count // 4`` longest components.
        """
        if count not in self._eigenpairs:
            signs = np.tile([1.0, -1.0], len(self.nodes))
            parts = signs, self.nodes.ravel(), np.arange(0, self.nodes.size + 1, 2)
            incidence = sparse.csr_array(parts, (len(self.nodes), self._node_count))
            stiffness = incidence.T @ sparse.diags_array(1 / self.lengths) @ incidence
            masses = np.bincount(self.nodes.ravel(), self.lengths.repeat(2) / 2)
            longest = np.argsort(-np.bincount(self._components, masses), kind="stable")
            masses *= np.isin(self._components, longest[: max(count // 4, 1)])
            # In this unit of length the solver's shift is below the first positive eigenvalue.
            unit = masses.sum()
            eigenvalues, values = solve_eigenproblem(stiffness * unit, masses / unit, count)
            scale = math.sqrt(self.lengths.sum() / unit)
            self._eigenpairs[count] = eigenvalues / unit**2, values * scale
        return self._eigenpairs[count]

    def compute_embedding(self, gap: float) -> Floats:
        """Return coordinates of the nodes that stretch no distance, with components `gap` apart.

        The distance from any set of nodes has slope one along the edges. Single nodes give the
        broad shape. Sets of rising density separate neighbouring branches, which are equally far
        from all distant nodes (Bourgain's embedding).
        """
        adjacency = sparse.csr_array((self.lengths, self.nodes.T), (self._node_count,) * 2)
        rng, components = np.random.default_rng(0), self._components
        roots = np.unique(components, return_index=True)[1]
        last_indices = np.cumsum(np.bincount(components)) - 1
        gaps, axes = dijkstra(adjacency, False, roots, min_only=True), []
        for index in range(_PIVOT_COUNT):
            # In each component, the farthest node. Rounding breaks ties alike on every machine.
            pivots = np.lexsort((np.round(gaps / gap, 9), components))[last_indices]
            axes.append(dijkstra(adjacency, False, pivots, min_only=True))
            gaps = np.minimum(gaps, axes[-1]) if index else axes[-1]
        for size in np.geomspace(2, max(len(self.counts) / 2, 4), _SUBSET_COUNT):
            subset = (rng.random(round(size)) * self._node_count).astype(np.int64)
            distances = dijkstra(adjacency, False, subset, min_only=True)
            axes.append(np.where(np.isfinite(distances), distances, gaps))
        embedding = np.column_stack(axes) / math.sqrt(len(axes))
        if len(roots) > 1:
            directions = rng.random((len(roots), len(axes))) - 0.5
            embedding += (directions * gap / 4 / np.linalg.norm(directions, axis=1)[:, None])[
                components
            ]
        return _reduce_axes(embedding, rng)


def _reduce_axes(embedding: Floats, rng: np.random.Generator) -> Floats:
    """Project onto the principal axes, and onto random ones that keep some of the local detail."""
    centred = embedding - embedding.mean(axis=0)
    principal = np.linalg.eigh(centred.T @ centred).eigenvectors[:, -_PRINCIPAL_AXIS_COUNT:]
    random = rng.random((len(principal), _RANDOM_AXIS_COUNT)) - 0.5
    principal *= np.sign(random[:, 0] @ principal)  # LAPACK does not fix the signs
    detail = np.linalg.qr(random - principal @ (principal.T @ random)).Q
    # Halving the principal axes offsets part of the detail that the projection loses.
    return centred @ np.hstack([principal / 2, detail])
