"""Conversion of the cells of a mesh file to triangles."""

import warnings
from collections import Counter
from typing import Any

import numpy as np

from manifold_plm import Floats, InputError, ManifoldPLMWarning
from manifold_plm_plugins.common import dot
from manifold_plm_plugins.surfaces.options import optional
from manifold_plm_plugins.surfaces.triangles import Integers

# The corners of each type of meshio's surface cells, in order. Higher orders list them first.
_CORNERS: dict[str, Any] = {
    "triangle": slice(3),
    "VTK_LAGRANGE_TRIANGLE": slice(3),
    "quad": slice(4),
    "VTK_LAGRANGE_QUADRILATERAL": slice(4),
    "pixel": [0, 1, 3, 2],
    "polygon": slice(None),
}


def triangulate_cells(name: str, vertices: Floats, blocks: list[Any]) -> Integers:
    """Return the triangles of meshio's cell `blocks`, and report the cells that are not used."""
    surfaces, others = [], []
    for block in blocks:
        corners = _CORNERS.get(block.type.rstrip("0123456789"))
        if corners is None:
            others.append(block)
        else:
            surfaces.append(np.asarray(block.data, np.int64)[:, corners])
    surface_vertices = np.concatenate([np.empty(0, np.int64), *map(np.ravel, surfaces)])
    unused: Counter[str] = Counter()
    for block in others:
        # Points and lines on the surface, as Gmsh writes for its boundary, are part of it.
        is_marker = block.type.startswith(("vertex", "line"))
        if not (is_marker and np.isin(block.data, surface_vertices).all()):
            unused[block.type] += len(block.data)
    listing = ", ".join(f"{count:,} {cell_type}" for cell_type, count in unused.items())
    if unused and not surfaces:
        raise InputError(f"{name} has no surface cells, only {listing}; export its surface")
    if unused:
        message = f"{name} has cells that are not part of a surface, which are ignored: {listing}."
        warnings.warn(message, ManifoldPLMWarning, stacklevel=2)
    triangles = [triangulate_polygons(vertices, polygons) for polygons in surfaces]
    return np.vstack([np.empty((0, 3), np.int64), *triangles])


def triangulate_polygons(vertices: Floats, polygons: Integers) -> Integers:
    """Return the triangles of `polygons`, which has one polygon's vertex indices in each row."""
    if polygons.shape[1] == 3:
        return polygons
    fan = [(0, corner, corner + 1) for corner in range(1, polygons.shape[1] - 1)]
    spokes = vertices[polygons[:, 1:]] - vertices[polygons[:, :1]]
    normals = np.cross(spokes[:, :-1], spokes[:, 1:])
    # A fan covers a polygon once only if all of its triangles have the same orientation.
    is_fan = (dot(normals, normals.sum(axis=1, keepdims=True)) >= 0).all(axis=1)
    concave = [_triangulate_concave(vertices, polygon) for polygon in polygons[~is_fan]]
    return np.vstack([*(polygons[is_fan][:, corners] for corners in fan), *concave])


def _triangulate_concave(vertices: Floats, polygon: Integers) -> Integers:
    shapely = optional("shapely", "a mesh with concave polygons")
    centred = vertices[polygon] - vertices[polygon].mean(axis=0)
    planar = centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T
    if not (shape := shapely.Polygon(planar)).is_valid:
        raise InputError(f"the polygon with vertices {polygon.tolist()} crosses itself; correct it")
    corners = shapely.get_coordinates(shapely.constrained_delaunay_triangles(shape))
    offsets = corners.reshape(-1, 4, 1, 2)[:, :3] - planar
    return polygon[dot(offsets, offsets).argmin(axis=2)]
