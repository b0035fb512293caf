"""A metric graph whose points are an edge and a fraction: the working form of a network."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from manifold_plm import Floats
from manifold_plm_plugins.common import batch_shape
from manifold_plm_plugins.networks.elements import Elements
from manifold_plm_plugins.surfaces.triangles import Integers, groups

# The number of path lengths that are held at once. A graph whose all pairs fit keeps them.
_MAX_TABLE_SIZE = 4_000_000


class MetricGraph:
    """Intervals of given `lengths`, joined at the nodes that `edges` lists for their ends.

    Points of two components are `gap` apart, which exceeds every path within a component.
    """

    dim, n_coords = 1, 2
    # Shortest paths split at every junction, so neither constant is claimed.
    injectivity_radius, ricci_lower_bound = math.inf, -math.inf

    def __init__(self, edges: Integers, lengths: Floats) -> None:
        self.edges, self.lengths, self.volume = edges, lengths, float(lengths.sum())
        node_count = int(edges.max()) + 1
        # Of parallel edges, only the shortest is part of a path between nodes.
        order = np.argsort(lengths, kind="stable")
        ends, first = np.unique(np.sort(edges[order], axis=1), axis=0, return_index=True)
        self._adjacency = csr_array((lengths[order[first]], ends.T), (node_count,) * 2)
        components = groups(edges, node_count)
        roots = np.unique(components, return_index=True)[1]
        depth = dijkstra(self._adjacency, False, roots, min_only=True).max()
        self.component_count = len(roots)
        self.gap = 2 * float(2 * depth + lengths.max())

    def distance(self, a: Floats, b: Floats) -> Floats:
        shape = batch_shape(a, b)
        (edge_a, offsets_a), (edge_b, offsets_b) = self._split(a, shape), self._split(b, shape)
        paths = self._look_up_paths(self.edges[edge_a], self.edges[edge_b])
        through_nodes = (paths + (offsets_a[:, :, None] + offsets_b[:, None])).min(axis=(1, 2))
        direct = np.where(edge_a == edge_b, np.abs(offsets_a - offsets_b)[:, 0], self.gap)
        return np.minimum(through_nodes, direct).reshape(shape)

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        return np.ones(batch_shape(t, s))

    def embed(self, points: Floats) -> Floats:
        embedded = self.build_interpolation_matrix(points.reshape(-1, 2)) @ self._node_embedding
        return embedded.reshape(*points.shape[:-1], embedded.shape[1])

    def compute_laplacian_eigenpairs(self, count: int) -> tuple[Floats, Floats]:
        return self.elements.compute_eigenpairs(count)

    def build_interpolation_matrix(self, points: Floats) -> Any:
        return self.elements.build_interpolation_matrix(points)

    @cached_property
    def elements(self) -> Elements:
        return Elements(self.edges, self.lengths)

    @cached_property
    def _node_embedding(self) -> Floats:
        return self.elements.compute_embedding(self.gap)

    @cached_property
    def _all_paths(self) -> Floats:
        return dijkstra(self._adjacency, False)

    def _split(self, points: Floats, shape: tuple[int, ...]) -> tuple[Integers, Floats]:
        """Return each point's edge, and its distances along it from the two ends."""
        edges, fractions = np.broadcast_to(points, (*shape, 2)).reshape(-1, 2).T
        indices = edges.astype(np.int64)
        return indices, np.c_[fractions, 1 - fractions] * self.lengths[indices, None]

    def _look_up_paths(self, starts: Integers, ends: Integers) -> Floats:
        """Return the path lengths, of shape (n, 2, 2), between two pairs of nodes in each row."""
        node_count = self._adjacency.shape[0]
        if node_count**2 <= _MAX_TABLE_SIZE:
            return self._all_paths[starts[:, :, None], ends[:, None]]
        sources, indices = np.unique(starts.ravel(), return_inverse=True)
        if len(np.unique(ends)) < len(sources):  # each source costs one search
            return self._look_up_paths(ends, starts).mT
        paths, block_size = np.empty((starts.size, 2)), max(_MAX_TABLE_SIZE // node_count, 1)
        for first in range(0, len(sources), block_size):
            table = dijkstra(self._adjacency, False, sources[first : first + block_size])
            rows = np.flatnonzero((indices >= first) & (indices < first + block_size))
            paths[rows] = table[indices[rows, None] - first, ends[rows // 2]]
        return paths.reshape(-1, 2, 2)


def merge_chains(edges: Integers, lengths: Floats) -> tuple[MetricGraph, Integers, Floats]:
    """Join the edges at each node of degree two, as most of a digitized line's nodes are.

    Returns the graph, each given edge's index in it, and the fractions there of its two ends.
    """
    # Half-edge 2k is the start of edge k, and 2k + 1 its end.
    nodes = edges.ravel()
    order = np.argsort(nodes, kind="stable")
    first, second = order[np.bincount(nodes)[nodes[order]] == 2].reshape(-1, 2).T
    partners = np.full(len(nodes), -1)
    partners[first], partners[second] = second, first
    chains, offsets = np.full(len(edges), -1), np.empty(len(nodes))
    chain_ends: list[tuple[int, int]] = []
    totals: list[float] = []
    # Chains start at junctions and leaves; the edges that remain form cycles.
    for start in np.argsort(partners >= 0, kind="stable").tolist():
        half_edge, total, last = start, 0.0, start
        while half_edge >= 0 and chains[half_edge // 2] < 0:
            last, chains[half_edge // 2], offsets[half_edge] = half_edge ^ 1, len(totals), total
            offsets[last] = total = total + lengths[half_edge // 2]
            half_edge = partners[last]
        if last != start:
            chain_ends.append((nodes[start], nodes[last]))
            totals.append(total)
    renumbered = np.unique(chain_ends, return_inverse=True)[1].reshape(-1, 2)
    graph = MetricGraph(renumbered, np.array(totals))
    return graph, chains, offsets.reshape(-1, 2) / graph.lengths[chains, None]
