"""A k-d tree whose axes can be rescaled for each query, with its points ordered by place.

SciPy's trees fix the scale when they are built, while a bandwidth search changes it every time.
"""

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.compiled import compiled
from manifold_plm.parallel import FEWEST_ROWS, map_rows
from manifold_plm.rowwise import gather

_LEAF_SIZE = 32
_PLACE_BITS = 48
_TIE_BITS = 14
# All that lies further out is squeezed into this share of the box, and so keeps its order.
_RIM = 1 / 16


class Tree:
    """Points sorted along a space-filling (Morton) curve, in nested boxes.

    Parameters
    ----------
    points : ndarray of shape (n, axes)
    axis_group : ndarray of shape (axes,)
        Axes with the same number share a unit.

    Attributes
    ----------
    order : ndarray
        The rows, sorted by place. Shuffling the rows changes nothing but the order of duplicates.
    points : ndarray
        The points in that order. Queries return positions in it.
    """

    def __init__(self, points: Floats, axis_group: Integers) -> None:
        points = np.require(points, float, ["C", "W"])
        keys = np.empty(len(points), np.int64)
        corner, self._sides = _bulk_box(points, axis_group)

        def fill(first: int) -> None:
            own = slice(first, first + FEWEST_ROWS)
            _morton_keys(points[own], corner, self._sides, np.zeros(256, np.int64), keys[own])

        map_rows(fill, range(0, len(keys), FEWEST_ROWS), len(keys))
        self.order: Integers = np.argsort(keys)
        self._grow(gather(points, self.order), gather(keys, self.order))

    def count_bound(self, centres: Floats, radii: Floats) -> Integers:
        """Bound from above the number of points in each ellipsoid."""
        start = self._query(centres, radii, np.empty(0, np.int32))
        return start[1:] - start[:-1]

    def within(self, centres: Floats, radii: Floats, bound: int) -> tuple[Integers, Integers]:
        """Find the points in each ellipsoid, of which there are at most `bound` in all.

        Those of centre i are ``positions[start[i]:start[i + 1]]``, in rising order.
        """
        positions = np.empty(bound + 1, np.int32)
        start = self._query(centres, radii, positions)
        return start, positions[: start[-1]]

    def _grow(self, points: Floats, keys: Integers) -> None:
        self.points, self._keys = points, keys
        self._nodes = self._split(_LEAF_SIZE)
        self._boxes = np.empty((len(self._nodes), 2, points.shape[1]))
        _fill_boxes(self.points, self._nodes, self._boxes)

    def _split(self, size: int) -> Integers:
        nodes = np.empty((2 * len(self._keys), 3), np.int64)  # only what is used takes memory
        return nodes[: _split_runs(self._keys, size, nodes)].copy()

    def _query(self, centres: Floats, radii: Floats, positions: Integers) -> Integers:
        start = np.zeros(len(centres) + 1, np.int64)
        centres, scales = np.ascontiguousarray(centres), np.ascontiguousarray(1 / radii)
        stack = np.empty(_PLACE_BITS + _TIE_BITS + 2, np.int64)
        _search(self.points, self._nodes, self._boxes, centres, scales, stack, start, positions)
        return start


def _bulk_box(points: Floats, axis_group: Integers) -> tuple[Floats, Floats]:
    """Corner and sides of a box around the bulk of the points, which a wild one cannot stretch."""
    axes, tail = points.T.copy(), len(points) // 50
    axes.partition(tail)  # one end at a time, which NumPy does several times faster
    low = axes[:, tail].copy()
    axes.partition(-1 - tail)
    high = axes[:, -1 - tail]
    same_group = axis_group[:, None] == axis_group
    sides = 2 * (same_group * (high - low)).max(axis=1)
    # The odd offset keeps rounded data off the faces of the cells.
    return (low + high) / 2 - 0.5007 * sides, np.where(sides > 0, sides, 1.0)


@compiled
def _morton_keys(
    points: Floats, corner: Floats, sides: Floats, spread: Integers, keys: Integers
) -> None:
    axes = points.shape[1]
    bits = max(1, _PLACE_BITS // max(axes, 2))
    # spread[b] is the byte b with axes - 1 zeros put between its bits.
    for byte in range(1, 256):
        spread[byte] = (spread[byte >> 1] << min(axes, _PLACE_BITS)) | (byte & 1)
    for i in range(len(points)):
        key, fingerprint = 0, 0
        for axis in range(axes):
            place = (points[i, axis] - corner[axis]) / sides[axis]
            # Distinct points in one smallest cell still need an order that is not the rows'.
            fingerprint = fingerprint * 31 + int(min(max(place, -1e6), 1e6) * 2.0**40) % 1_000_003
            if axis < _PLACE_BITS:
                outward = abs(place - 0.5)
                squeezed = 0.5 - _RIM * _RIM / max(outward - 0.5 + 2 * _RIM, _RIM)
                share = 0.5 + np.copysign(min(outward, squeezed), place - 0.5)
                level = int(min(max(share, 0.0), 1 - 1e-12) * (1 << bits))
                for shift in range(0, bits, 8):
                    key |= spread[(level >> shift) & 255] << (shift * axes + axis)
        keys[i] = (key << _TIE_BITS) | (fingerprint & ((1 << _TIE_BITS) - 1))


@compiled
def _split_runs(keys: Integers, size: int, nodes: Integers) -> int:
    """Fill rows of (first, end, left child or 0), and return their number."""
    nodes[0, 0], nodes[0, 1] = 0, len(keys)
    count, node = 1, 0
    while node < count:
        first, end = nodes[node, 0], nodes[node, 1]
        nodes[node, 2] = 0
        if end - first > size and keys[first] != keys[end - 1]:
            left, right = first, end - 1
            while right - left > 1:  # find where the highest differing bit turns on
                middle = (left + right) // 2
                if keys[middle] ^ keys[first] < keys[middle] ^ keys[end - 1]:
                    left = middle
                else:
                    right = middle
            nodes[node, 2] = count
            nodes[count, 0], nodes[count, 1] = first, right
            nodes[count + 1, 0], nodes[count + 1, 1] = right, end
            count += 2
        node += 1
    return count


@compiled
def _fill_boxes(points: Floats, nodes: Integers, boxes: Floats) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[node, 2]
        for axis in range(points.shape[1]):
            low, high = np.inf, -np.inf
            if child:
                low = min(boxes[child, 0, axis], boxes[child + 1, 0, axis])
                high = max(boxes[child, 1, axis], boxes[child + 1, 1, axis])
            else:
                for i in range(nodes[node, 0], nodes[node, 1]):
                    low, high = min(low, points[i, axis]), max(high, points[i, axis])
            boxes[node, 0, axis], boxes[node, 1, axis] = low, high


@compiled
def _search(
    points: Floats,
    nodes: Integers,
    boxes: Floats,
    centres: Floats,
    scales: Floats,
    stack: Integers,
    start: Integers,
    positions: Integers,
) -> None:
    """List the points in each ellipsoid; with no room in `positions`, count whole leaves."""
    found = 0
    for c in range(len(centres)):
        stack[0], depth = 0, 1
        while depth:
            depth -= 1
            node = stack[depth]
            nearest, farthest = 0.0, 0.0
            for axis in range(points.shape[1]):
                below = (boxes[node, 0, axis] - centres[c, axis]) * scales[c, axis]
                above = (centres[c, axis] - boxes[node, 1, axis]) * scales[c, axis]
                nearest += max(max(below, above), 0.0) ** 2
                farthest += min(below, above) ** 2
            first, end, child = nodes[node, 0], nodes[node, 1], nodes[node, 2]
            if nearest > 1:
                continue
            if child and farthest > 1:
                stack[depth], stack[depth + 1] = child + 1, child
                depth += 2
            elif len(positions) == 0:
                found += end - first
            else:
                for i in range(first, end):
                    square = 0.0
                    if farthest > 1:
                        for axis in range(points.shape[1]):
                            square += ((points[i, axis] - centres[c, axis]) * scales[c, axis]) ** 2
                    positions[found] = i
                    found += square <= 1
        start[c + 1] = found
