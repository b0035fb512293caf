"""Shortest paths over triangles, by a front that marches outward from a source.

Two distances at the ends of an edge place the source in the plane of the next triangle, which gives
the distance and the direction of its third corner (Melvær and Reimers' geodesic polar coordinates).
That is exact on a flat mesh. A path that bends at a boundary or a saddle starts afresh there.
"""

import math
from typing import NamedTuple

import numpy as np

from manifold_plm import Floats, compiled_loop
from manifold_plm_plugins.common import norm
from manifold_plm_plugins.surfaces.triangles import Integers, Mask, edges_of

# The columns of a path: its length, that up to its last bend, its logarithm, and its source.
LENGTH, BEND, LOG_X, LOG_Y, SOURCE = range(5)
type Path = tuple[float, float, float, float, float]
# A vertex passes a shorter path on only if it gains this share; less is not worth the work.
_LEAST_GAIN = 1e-5
# Beside a source, paths of one length may set out in any direction, so a turn counts as a gain too.
_WORTH_OF_TURN = 0.002
# A source moves this share of the way into its face, since on a vertex or an edge rounding would
# decide the directions.
_INWARD = 3e-4


class Graph(NamedTuple):
    """A mesh as the front reads it.

    Attributes
    ----------
    sides, inner
        For side k of each face, from corner k to the next: its length, and whether a face lies
        beyond it.
    start, fans
        Vertex v is a corner of the faces ``fans[start[v]:start[v + 1]]``, given as 4·face + corner.
    bends
        Whether a shortest path can turn at each vertex.
    patience
        How far the front may pass a vertex and still shorten its path, as obtuse triangles do. A
        fixed limit makes the answer the same wherever the march stops.
    """

    vertices: Floats
    faces: Integers
    sides: Floats
    inner: Mask
    start: Integers
    fans: Integers
    bends: Mask
    patience: Floats


class Front(NamedTuple):
    """The room that a march works in.

    Attributes
    ----------
    paths
        The shortest one yet to each vertex.
    heap, slot
        The vertices that wait their turn, and the place of each vertex in the heap, or -1.
    reached, counts
        The vertices that have a path; and the sizes of the heap and of that list.
    wanted
        Marks the vertices that the march is for.
    """

    paths: Floats
    heap: Integers
    slot: Integers
    reached: Integers
    counts: Integers
    wanted: Integers


def graph_of(vertices: Floats, faces: Integers) -> Graph:
    edges, of_face = edges_of(faces)
    lengths, uses = norm(np.subtract(*vertices[edges.T])), np.bincount(of_face.ravel())
    corners = np.argsort(faces.ravel(), kind="stable")
    start = np.searchsorted(faces.ravel()[corners], np.arange(len(vertices) + 1))
    a, opposite, b = (np.roll(lengths[of_face], -k, axis=1).ravel()[corners] for k in range(3))
    angles = np.arccos(np.clip((a * a + b * b - opposite**2) / (2 * a * b), -1, 1))
    bends = np.add.reduceat(angles, start[:-1]) > 2 * np.pi + 1e-6
    bends[edges[uses == 1]] = True
    patience = np.maximum.reduceat(np.maximum(a, b), start[:-1])
    sides, inner, fans = lengths[of_face], uses[of_face] > 1, corners + corners // 3
    return Graph(vertices, faces, sides, inner, start, fans, bends, patience)


def new_front(graph: Graph) -> Front:
    count = len(graph.vertices)
    heap, reached, wanted = np.zeros((3, count), np.int64)
    paths, slot = np.full((count, 5), np.inf), np.full(count, -1)
    return Front(paths, heap, slot, reached, np.zeros(2, np.int64), wanted)


@compiled_loop
def find_logs(
    graph: Graph, front: Front, bases: Floats, points: Floats, radii: Floats, found: Floats
) -> None:
    """Fill in the length and the logarithm of the path for each pair, in the piece of its base.

    Rows begin with a face, x, y and z. Pairs with one base come together, and share a march, which
    ends soon after their largest radius.
    """
    first = 0
    while first < len(bases):
        base, end, waiting, limit = bases[first], first, 0, 0.0
        while end < len(bases) and bases[end, 0] == base[0] and _apart(bases[end], base[1:]) == 0:
            if points[end, 0] != base[0]:
                for vertex in graph.faces[int(points[end, 0])]:
                    waiting += 1 - front.wanted[vertex]
                    front.wanted[vertex] = 1
                    # A corner is at most an edge, which is its patience, farther than the point.
                    limit = max(limit, radii[end] + 2 * graph.patience[vertex])
            end += 1
        if waiting:
            _set_out(graph, front, base, 0.0)
            _march(graph, front, waiting, limit)
        for pair in range(first, end):
            point = points[pair]
            if point[0] == base[0]:
                x, y = _in_frame(graph, int(base[0]), *_step(base[1:], point[1:]))
                path = (math.hypot(x, y), 0.0, x, y, 0.0)
            else:
                path = _arrive(graph, front.paths, point)
            found[pair, 0], found[pair, 1], found[pair, 2] = path[0], path[2], path[3]
            for vertex in graph.faces[int(point[0])]:
                front.wanted[vertex] = 0
        for vertex in front.reached[: front.counts[1]]:
            front.paths[vertex, LENGTH], front.slot[vertex] = np.inf, -1
        front.counts[0], front.counts[1], first = 0, 0, end


@compiled_loop
def flood(graph: Graph, front: Front, sources: Floats) -> None:
    """Find the path to every vertex from the nearest of the `sources`."""
    for number in range(len(sources)):
        _set_out(graph, front, sources[number], float(number))
    _march(graph, front, 1, np.inf)


@compiled_loop
def read_off(graph: Graph, paths: Floats, points: Floats, found: Floats) -> None:
    """Fill in the length and the source of the path to each point, after a `flood`."""
    for row in range(len(points)):
        path = _arrive(graph, paths, points[row])
        found[row, 0], found[row, 1] = path[0], path[4]


@compiled_loop
def _set_out(graph: Graph, front: Front, source: Floats, number: float) -> None:
    face, vertices = int(source[0]), graph.vertices
    a, b, c = graph.faces[face]
    for vertex in (a, b, c):
        x, y = _in_frame(graph, face, *_step(source[1:], vertices[vertex]))
        for corner in (a, b, c):
            u, v = _in_frame(graph, face, *_step(source[1:], vertices[corner]))
            x, y = x - _INWARD / 3 * u, y - _INWARD / 3 * v
        if math.hypot(x, y) < front.paths[vertex, LENGTH]:
            _offer(front, vertex, (math.hypot(x, y), 0.0, x, y, number), 0.0)


@compiled_loop
def _march(graph: Graph, front: Front, waiting: int, limit: float) -> None:
    """Go on until the `waiting` wanted vertices have their final paths, or up to the `limit`."""
    paths, passed, needed = front.paths, 0.0, 0.0
    while front.counts[0]:
        v = _pop(front)
        length = paths[v, LENGTH]
        passed = max(passed, length)
        if passed > limit or (waiting == 0 and passed > needed):
            return
        if front.wanted[v] == 1:
            front.wanted[v], waiting, needed = (
                2,
                waiting - 1,
                max(needed, length + graph.patience[v]),
            )
        for fan in graph.fans[graph.start[v] : graph.start[v + 1]]:
            face, own = fan >> 2, fan & 3
            after, before = own + 1 if own < 2 else 0, own - 1 if own else 2
            # The goal's corner, the third one, the side to cross, and that from v to the goal.
            for ahead, third, edge, side in (
                (before, after, own, before),
                (after, before, before, own),
            ):
                goal, w = graph.faces[face, ahead], graph.faces[face, third]
                best, direct = paths[goal, LENGTH], graph.sides[face, side]
                if best + graph.patience[goal] < passed:
                    continue
                # Until w has had its turn, the crossing can wait for it.
                if graph.inner[face, edge] and front.slot[w] < 0 and paths[w, LENGTH] < np.inf:
                    from_w = graph.sides[face, after]
                    path = _across(paths, v, w, graph.sides[face, edge], direct, from_w, best)
                    if path[0] < best:
                        _offer(front, goal, path, _LEAST_GAIN * min(length, paths[w, LENGTH]))
                        continue
                if length + direct < best:
                    _offer(front, goal, _along(graph, paths, v, direct), _LEAST_GAIN * length)


@compiled_loop
def _arrive(graph: Graph, paths: Floats, point: Floats) -> Path:
    """The shortest path to a point, by way of a corner or a side of its face."""
    best, face = (np.inf, 0.0, 0.0, 0.0, 0.0), int(point[0])
    for k in range(3):
        v, w = graph.faces[face, k], graph.faces[face, (k + 1) % 3]
        from_v, from_w = _apart(point, graph.vertices[v]), _apart(point, graph.vertices[w])
        if paths[v, LENGTH] + from_v < best[0]:
            best = _along(graph, paths, v, from_v)
        if graph.inner[face, k] and paths[v, LENGTH] + paths[w, LENGTH] < np.inf:
            path = _across(paths, v, w, graph.sides[face, k], from_v, from_w, best[0])
            best = path if path[0] < best[0] else best
    return best


@compiled_loop
def _along(graph: Graph, paths: Floats, v: int, step: float) -> Path:
    """The path to the vertex v, continued by a step."""
    length = paths[v, LENGTH]
    bend, growth = length if graph.bends[v] else paths[v, BEND], 1 + step / length
    return length + step, bend, growth * paths[v, LOG_X], growth * paths[v, LOG_Y], paths[v, SOURCE]


@compiled_loop
def _across(
    paths: Floats, v: int, w: int, edge: float, from_v: float, from_w: float, best: float
) -> Path:
    """The straight path over the edge from v to w to a goal beyond, if it beats the `best`."""
    bend = min(paths[v, BEND], paths[w, BEND])
    to_v, to_w = paths[v, LENGTH] - bend, paths[w, LENGTH] - bend
    # The edge lies on the x axis from v, with the source below it and the goal above.
    half = 0.5 / edge
    source_x = edge / 2 + (to_v - to_w) * (to_v + to_w) * half
    goal_x = edge / 2 + (from_v - from_w) * (from_v + from_w) * half
    below = math.sqrt(max(to_v * to_v - source_x * source_x, 0.0))
    above = math.sqrt(max(from_v * from_v - goal_x * goal_x, 0.0))
    length = bend + math.sqrt((goal_x - source_x) ** 2 + (below + above) ** 2)
    if length < best and paths[v, SOURCE] == paths[w, SOURCE]:
        share = (source_x * above + goal_x * below) / ((below + above) * edge)
        if 0 <= share <= 1:
            x = paths[v, LOG_X] + share * (paths[w, LOG_X] - paths[v, LOG_X])
            y = paths[v, LOG_Y] + share * (paths[w, LOG_Y] - paths[v, LOG_Y])
            growth = length / math.sqrt(x * x + y * y + 1e-300)
            bend = paths[v, BEND] + share * (paths[w, BEND] - paths[v, BEND])
            return length, bend, growth * x, growth * y, paths[v, SOURCE]
    return np.inf, 0.0, 0.0, 0.0, 0.0


@compiled_loop
def _offer(front: Front, vertex: int, path: Path, least_gain: float) -> None:
    """Give a vertex a shorter path, and a turn to pass it on."""
    paths, heap, slot = front.paths, front.heap, front.slot
    gain, place = paths[vertex, LENGTH] - path[0], slot[vertex]
    turn = abs(paths[vertex, LOG_X] - path[2]) + abs(paths[vertex, LOG_Y] - path[3])
    paths[vertex, LENGTH], paths[vertex, BEND], paths[vertex, LOG_X] = path[:3]
    paths[vertex, LOG_Y], paths[vertex, SOURCE] = path[3:]
    if gain == np.inf:
        front.reached[front.counts[1]] = vertex
        front.counts[1] += 1
    if place < 0:
        if gain + _WORTH_OF_TURN * turn <= least_gain:
            return
        place = front.counts[0]
        front.counts[0] += 1
    while place and paths[heap[(place - 1) >> 1], LENGTH] > path[0]:
        heap[place] = heap[(place - 1) >> 1]
        slot[heap[place]], place = place, (place - 1) >> 1
    heap[place], slot[vertex] = vertex, place


@compiled_loop
def _pop(front: Front) -> int:
    paths, heap, slot = front.paths, front.heap, front.slot
    front.counts[0] -= 1
    count, nearest, place = front.counts[0], heap[0], 0
    last = heap[count]
    while 2 * place + 1 < count:
        child = 2 * place + 1
        child += paths[heap[child + 1], LENGTH] < paths[heap[child], LENGTH]
        if paths[heap[child], LENGTH] >= paths[last, LENGTH]:
            break
        heap[place] = heap[child]
        slot[heap[place]], place = place, child
    heap[place], slot[last] = last, place
    slot[nearest] = -1
    return nearest


@compiled_loop
def _in_frame(graph: Graph, face: int, x: float, y: float, z: float) -> tuple[float, float]:
    """A vector in the plane of a face, along its first side and square to it."""
    a, b, c = graph.faces[face]
    ux, uy, uz = _step(graph.vertices[a], graph.vertices[b])
    vx, vy, vz = _step(graph.vertices[a], graph.vertices[c])
    square = ux * ux + uy * uy + uz * uz
    share = (ux * vx + uy * vy + uz * vz) / square
    vx, vy, vz = vx - share * ux, vy - share * uy, vz - share * uz
    height = math.sqrt(vx * vx + vy * vy + vz * vz)
    return (x * ux + y * uy + z * uz) / math.sqrt(square), (x * vx + y * vy + z * vz) / height


@compiled_loop
def _step(start: Floats, end: Floats) -> tuple[float, float, float]:
    return end[0] - start[0], end[1] - start[1], end[2] - start[2]


@compiled_loop
def _apart(point: Floats, place: Floats) -> float:
    x, y, z = _step(point[1:], place)
    return math.sqrt(x * x + y * y + z * z)
