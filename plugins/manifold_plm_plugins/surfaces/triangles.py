"""Arrays of triangles: their edges, pieces and areas, and how they are joined and cut finer."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from manifold_plm import Floats
from manifold_plm_plugins.common import norm

type Integers = NDArray[np.int64]
type Mask = NDArray[np.bool_]

# Vertices within this share of the mesh's size are one: files round to single precision.
_SAME_PLACE = 2e-7


def edges_of(faces: Integers) -> tuple[Integers, Integers]:
    """The distinct edges, and for each face the numbers of those that start at its corners."""
    ends, count = np.roll(faces, -1, axis=1), faces.max() + 1
    keys = np.minimum(faces, ends) * count + np.maximum(faces, ends)
    distinct, of_face = np.unique(keys, return_inverse=True)
    return np.column_stack(np.divmod(distinct, count)), of_face.reshape(faces.shape)


def in_space(points: Floats) -> Floats:
    """Rows of x, y and z, with z = 0 for those in the plane."""
    return np.pad(points, [(0, 0), (0, 3 - points.shape[1])])


def areas_of(vertices: Floats, faces: Integers) -> Floats:
    a, b, c = in_space(vertices)[faces.T]
    return norm(np.cross(b - a, c - a)) / 2


def longest_side(vertices: Floats, faces: Integers) -> float:
    return float(norm(vertices[faces] - vertices[np.roll(faces, 1, axis=1)]).max())


def size_of(vertices: Floats) -> float:
    """The diagonal of the box around them."""
    return float(norm(np.ptp(vertices, axis=0)))


def groups(links: Integers, count: int) -> Integers:
    """Number the groups that pairs of `links` make of `count` things."""
    matrix = coo_array((np.ones(len(links), bool), links.T), shape=(count, count))
    return connected_components(matrix, directed=False)[1].astype(np.int64)


def welded(vertices: Floats, faces: Integers) -> tuple[Floats, Integers, Integers]:
    """Join vertices that coincide, and drop unused ones and faces that collapse or repeat.

    The last array has the old numbers of the faces that are left.
    """
    used = np.unique(faces)
    places, place = np.unique(vertices[used], axis=0, return_inverse=True)
    close = KDTree(places).query_pairs(_SAME_PLACE * size_of(places), output_type="ndarray")
    group = groups(close, len(places))
    first = np.unique(group, return_index=True)[1]
    faces = first[group[place.ravel()]][np.searchsorted(used, faces)]
    kept = np.sort(np.unique(np.sort(faces, axis=1), axis=0, return_index=True)[1])
    kept = kept[(faces[kept] != np.roll(faces[kept], 1, axis=1)).all(axis=1)]
    used, renumbered = np.unique(faces[kept], return_inverse=True)
    return places[used], renumbered.reshape(-1, 3), kept


def refined(
    vertices: Floats,
    faces: Integers,
    longest: float,
    most_faces: int,
    to_cartesian: Callable[[Floats], Floats],
) -> tuple[Floats, Integers]:
    """Halve edges, long ones first, until none exceeds `longest` or there are `most_faces`.

    Lengths are measured between the images of the vertices under `to_cartesian`.
    """
    while len(faces) < most_faces:
        edges, of_face = edges_of(faces)
        lengths = norm(np.subtract(*to_cartesian(vertices)[edges.T]))
        long = lengths > max(longest, 0.7 * float(lengths.max()))
        if not long.any():
            break
        # For each side of each face, its new middle vertex or -1.
        middles = np.where(long, len(vertices) + np.cumsum(long) - 1, -1)[of_face]
        vertices = np.vstack([vertices, vertices[edges[long]].mean(axis=1)])
        positions = to_cartesian(vertices)
        while (cut := (middles >= 0).any(axis=1)).any():
            sides = norm(positions[faces[cut]] - positions[np.roll(faces[cut], -1, axis=1)])
            turn = ((sides * (middles[cut] >= 0)).argmax(axis=1)[:, None] + np.arange(3)) % 3
            a, b, c = np.take_along_axis(faces[cut], turn, axis=1).T
            ab, bc, ca = np.take_along_axis(middles[cut], turn, axis=1).T
            none = np.full(len(a), -1)
            faces = np.vstack([faces[~cut], np.c_[a, ab, c], np.c_[ab, b, c]])
            middles = np.vstack([middles[~cut], np.c_[none, none, ca], np.c_[none, bc, none]])
    return vertices, faces
