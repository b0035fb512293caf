"""The nearest point of a mesh, found in a tree of boxes around its faces."""

import numpy as np

from manifold_plm import Floats, compiled_loop
from manifold_plm_plugins.common import dot
from manifold_plm_plugins.surfaces.triangles import Integers, areas_of


class Locator:
    """Node k of the tree has the children 2k and 2k + 1, and each leaf is one face."""

    def __init__(self, vertices: Floats, faces: Integers) -> None:
        corners = vertices[faces]
        sides = corners - np.roll(corners, 1, axis=1)
        # A face with no width has no plane for directions to lie in; its neighbours cover it.
        self.wide = areas_of(vertices, faces) > 1e-7 * dot(sides, sides).max(axis=1)
        wide = np.flatnonzero(self.wide)
        depth = (len(wide) - 1).bit_length()
        leaves, centres = wide[np.arange(1 << depth) * len(wide) >> depth], corners.mean(axis=1).T
        for level in range(depth - 1):
            nodes = leaves.reshape(1 << level, -1)
            places = centres[:, nodes]
            widest = places[np.ptp(places, axis=2).argmax(axis=0), np.arange(len(nodes))]
            leaves = np.take_along_axis(nodes, widest.argsort(kind="stable"), axis=1).ravel()
        self._faces, self._corners = leaves, corners[leaves]
        # Upper bounds are negated, so that one minimum joins two boxes.
        levels = [np.hstack([self._corners.min(axis=1), -self._corners.max(axis=1)])]
        while len(levels[0]) > 1:
            levels.insert(0, np.minimum(levels[0][::2], levels[0][1::2]))
        self._boxes = np.vstack([levels[0], *levels])

    def __call__(self, points: Floats) -> Floats:
        """Rows of a face and the x, y and z in it that are nearest to each point."""
        found, stack = np.zeros((len(points), 4)), np.empty(64, np.int64)
        points = np.require(points, float, ["C", "W"])
        _search(self._boxes, self._corners, self._faces, points, stack, found)
        return found


@compiled_loop
def _search(
    boxes: Floats, corners: Floats, faces: Integers, points: Floats, stack: Integers, found: Floats
) -> None:
    for row in range(len(points)):
        point, least, stack[0], depth = points[row], np.inf, 1, 1
        found[row, 1] = found[row, 2] = found[row, 3] = np.nan
        while depth and abs(point[0]) + abs(point[1]) + abs(point[2]) < np.inf:
            depth -= 1
            node = stack[depth]
            if _to_box(boxes[node], point) >= least:
                continue
            if node < len(faces):
                nearer = _to_box(boxes[2 * node + 1], point) < _to_box(boxes[2 * node], point)
                stack[depth], stack[depth + 1] = 2 * node + 1 - nearer, 2 * node + nearer
                depth += 2
                continue
            face = corners[node - len(faces)]
            square, s, t = _to_face(face, point)
            if square < least:
                least, found[row, 0] = square, faces[node - len(faces)]
                for axis in range(3):
                    a, b, c = face[0, axis], face[1, axis], face[2, axis]
                    found[row, 1 + axis] = a + s * (b - a) + t * (c - a)


@compiled_loop
def _to_box(box: Floats, point: Floats) -> float:
    square = 0.0
    for axis in range(3):
        square += max(box[axis] - point[axis], point[axis] + box[3 + axis], 0.0) ** 2
    return square


@compiled_loop
def _to_face(face: Floats, point: Floats) -> tuple[float, float, float]:
    """The least squared distance, and the shares of the sides u and v that lead there."""
    uu = uv = vv = up = vp = 0.0
    for axis in range(3):
        a = face[0, axis]
        u, v, p = face[1, axis] - a, face[2, axis] - a, point[axis] - a
        uu, uv, vv, up, vp = uu + u * u, uv + u * v, vv + v * v, up + u * p, vp + v * p
    inner_t = (vp - uv * up / uu) / (vv - uv * uv / uu)
    far = _share((vp - up + uu - uv) / (uu - 2 * uv + vv))
    best = (np.inf, 0.0, 0.0)
    for s, t in (
        ((up - inner_t * uv) / uu, inner_t),
        (_share(up / uu), 0.0),
        (0.0, _share(vp / vv)),
        (1 - far, far),
    ):
        square = 0.0
        for axis in range(3):
            a = face[0, axis]
            square += (a + s * (face[1, axis] - a) + t * (face[2, axis] - a) - point[axis]) ** 2
        if s >= 0 and t >= 0 and s + t <= 1 + 1e-15 and square < best[0]:
            best = (square, s, t)
    return best


@compiled_loop
def _share(value: float) -> float:
    return min(max(value, 0.0), 1.0)
