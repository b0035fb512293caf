"""Conversion of digitized lines to the vertices and edges of a graph."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from manifold_plm import Floats, InputError
from manifold_plm_plugins.networks.segments import Segments
from manifold_plm_plugins.surfaces.options import table
from manifold_plm_plugins.surfaces.triangles import Integers, groups, size_of
from manifold_plm_plugins.vector_data import (
    VectorData,
    import_shapely,
    is_geometry,
    parse_geometries,
)

# Vertices within this fraction of the size of the network differ only by rounding.
_ROUNDING = 2e-7


def select_lines(name: str, source: Any) -> VectorData:
    """Return the lines of the option `name`: any geometry, or a list of lines or of arrays."""
    if is_geometry(source):
        return parse_geometries(name, source).select(name, "LineString", "line")
    if not np.iterable(source):
        raise InputError(f"{name} must be a geometry or a list of lines, not {source!r}")
    parts = []
    for index, line in enumerate(source):
        label = f"{name}[{index}]"
        if is_geometry(line):
            parts += select_lines(label, line).parts
        elif len(points := table(label, line, 2, "the x and y of a vertex")) > 1:
            parts.append(import_shapely().LineString(points))
        else:
            raise InputError(f"{label} needs at least two vertices")
    return VectorData(parts, None).select(name, "LineString", "line")


def connect_lines(
    lines: VectorData, geographic: bool, join_distance: float | None
) -> tuple[Floats, Integers]:
    """Return the vertices and the edges of `lines`.

    Lines join where they share a vertex, and where one ends within `join_distance` of another.
    Lines that only cross do not join, as at a bridge.
    """
    vertices, line_indices = import_shapely().get_coordinates(lines.parts, return_index=True)
    starts = np.flatnonzero((np.diff(line_indices) == 0) & np.diff(vertices, axis=0).any(axis=1))
    if not len(starts):
        raise InputError("the lines have no length; give lines with distinct vertices")
    edges = np.c_[starts, starts + 1]
    segments = Segments(vertices[edges], geographic)
    positions = segments.to_cartesian(vertices)
    rounding = _ROUNDING * size_of(positions)
    equal_pairs = KDTree(positions).query_pairs(rounding, output_type="ndarray")
    edges = _merge_vertices(edges, equal_pairs, len(vertices))

    leaves = np.flatnonzero(np.bincount(edges.ravel()) == 1)
    radius, edge_lines = max(join_distance or 0, rounding), line_indices[starts]
    rows, targets, fractions = _find_junctions(
        segments, vertices[leaves], line_indices[leaves], edge_lines, radius
    )
    leaves = leaves[rows]
    # Split each target edge at its junctions, which are appended to the vertices.
    junctions = len(vertices) + np.arange(len(leaves))
    vertices = np.vstack([vertices, segments.interpolate(targets, fractions)])
    owners = np.r_[np.arange(len(edges)).repeat(2), targets]
    order = np.lexsort((np.r_[np.tile([-1, 2], len(edges)), fractions], owners))
    path = np.r_[edges.ravel(), junctions][order]
    edges = np.c_[path[:-1], path[1:]][np.diff(owners[order]) == 0]

    tree = KDTree(segments.to_cartesian(vertices))
    equal_pairs = tree.query_pairs(rounding, output_type="ndarray")
    # A junction keeps its position, and the end of the joining line moves to it.
    order = np.r_[np.setdiff1d(np.arange(len(vertices)), leaves), leaves]
    ranks = np.argsort(order)
    pairs = np.vstack([equal_pairs, np.c_[leaves, junctions]])
    edges = order[_merge_vertices(ranks[edges], ranks[pairs], len(vertices))]
    edges = np.unique(np.sort(edges[edges[:, 0] != edges[:, 1]], axis=1), axis=0)
    used, edges = np.unique(edges, return_inverse=True)
    return vertices[used], edges.reshape(-1, 2)


def _merge_vertices(edges: Integers, pairs: Integers, vertex_count: int) -> Integers:
    """Replace each vertex in `edges` with the first one that `pairs` connects it to."""
    labels = groups(pairs, vertex_count)
    return np.unique(labels, return_index=True)[1][labels][edges]


def _find_junctions(
    segments: Segments, points: Floats, point_lines: Integers, edge_lines: Integers, radius: float
) -> tuple[Integers, Integers, Floats]:
    """Return the rows of `points` within `radius` of another line, its edge, and the fraction."""
    rows, targets, fractions, distances = segments.find_within(points, radius)
    matches = np.flatnonzero(edge_lines[targets] != point_lines[rows])
    matches = matches[np.argsort(distances[matches], kind="stable")]
    nearest = matches[np.unique(rows[matches], return_index=True)[1]]
    return rows[nearest], targets[nearest], fractions[nearest]
