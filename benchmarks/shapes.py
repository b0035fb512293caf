"""Surfaces and outlines whose true distances are known."""

import numpy as np
import shapely
from scipy.sparse.csgraph import shortest_path
from scipy.spatial import ConvexHull


def globe(count):
    """The unit sphere, on a Fibonacci lattice."""
    z = 1 - (2 * np.arange(count) + 1) / count
    angle = np.pi * (3 - 5**0.5) * np.arange(count)
    vertices = np.c_[np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z]
    return vertices, ConvexHull(vertices).simplices


def sheet(across, up):
    """The vertices (u, v) and the faces of a grid on the unit square."""
    u, v = np.meshgrid(np.linspace(0, 1, across), np.linspace(0, 1, up), indexing="ij")
    a = np.arange(across * up).reshape(across, up)[:-1, :-1].ravel()
    faces = np.vstack([np.c_[a, a + up, a + 1], np.c_[a + 1, a + up, a + up + 1]])
    return np.c_[u.ravel(), v.ravel()], faces


def pleat(uv, folds=4, gap=0.01):
    """Fold the unit square like a fan, to `gap` between creases, without stretching it."""
    u, v = uv.T
    depth = np.abs((u * folds + 1) % 2 - 1) * np.sqrt(folds**-2.0 - gap**2)
    return np.c_[u * folds * gap, v, depth]


def horseshoe(corners=40):
    """Ramsay's horseshoe as mgcv draws it: arms of width 0.8 and length 3, 0.2 apart."""
    turn = np.linspace(-np.pi / 2, np.pi / 2, corners)
    arc = np.c_[np.cos(turn), np.sin(turn)]
    ends = [0.4 * arc + [3, side] for side in (-0.5, 0.5)]
    return np.vstack([ends[0], 0.1 * arc * [-1, 1], ends[1], -0.9 * arc])


def horseshoe_function(t):
    """Ramsay's test function: the way along the middle line, plus the squared distance from it."""
    x, y = t.T
    on_arms = np.sign(y) * (np.pi / 4 + x) + (np.abs(y) - 0.5) ** 2
    return np.where(x >= 0, on_arms, np.arctan2(y, -x) / 2 + (np.hypot(x, y) - 0.5) ** 2)


def cortex(points):
    """Wrinkle points of the unit sphere into deep, narrow folds."""
    x, y, z = points.T
    ridges = np.abs(np.sin(7 * x + 2 * np.sin(4 * z)) + np.sin(6 * y + 3 * z)) / 2
    return points * (1 - 0.4 * np.exp(-((ridges / 0.12) ** 2)))[:, None] * [65, 85, 55]


def around(polygon, a, b):
    """Exact lengths of the paths inside a polygon from each of `a` to each of `b`."""
    corners, inside = shapely.get_coordinates(polygon), polygon.buffer(1e-9)
    shapely.prepare(inside)

    def in_sight(p, q):
        lines = shapely.linestrings(np.stack(np.broadcast_arrays(p[:, None], q[None]), axis=2))
        return np.where(shapely.covers(inside, lines), shapely.length(lines), np.inf)

    between = shortest_path(in_sight(corners, corners) + 1e-7)  # zero would mean no link
    to_corners = (in_sight(a, corners)[:, :, None] + between).min(axis=1)
    return np.minimum(in_sight(a, b), (to_corners[:, None] + in_sight(b, corners)).min(axis=2))


def archipelago(count=15):
    """The unit square less some islands."""
    x, y, size = np.random.default_rng(0).uniform(0.1, 0.9, (3, count))
    islands = shapely.buffer(shapely.points(x, y), 0.07 * size, quad_segs=2)
    return shapely.box(0, 0, 1, 1).difference(shapely.union_all(islands))


def maze():
    """The unit square, with thin walls from the top and the bottom in turn."""
    walls = [shapely.box(k / 10, k % 2 / 5, k / 10 + 0.002, 0.8 + k % 2 / 5) for k in range(1, 10)]
    return shapely.box(0, 0, 1, 1).difference(shapely.union_all(walls))


# What the manifolds that have no default are made from, where any example will do.
OPTIONS = {
    "mesh": dict(zip(["vertices", "faces"], globe(150), strict=True), longest_edge=1),
    "network": {
        "vertices": [(0, 0), (2, 0.5), (3, 2), (4, 0), (6, 1), (5, -2), (2.5, 3), (3.5, 3)],
        "edges": [(0, 1), (1, 2), (1, 3), (2, 3), (3, 4), (3, 5), (2, 6), (6, 7)],
    },
    "region": {"boundary": horseshoe(8)},
}
