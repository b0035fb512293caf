"""Nested cells of a term's points, from their order along a Z-order (Morton) curve."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.compiled import compiled
from manifold_plm.terms.embedding import Points

_KEY_BITS, _MAX_OCTAVES = 62, 26


@dataclass(frozen=True)
class Partition:
    """A binary tree of boxes. Each depth halves one axis, and each octave halves all of them.

    Attributes
    ----------
    order : ndarray of shape (n,)
        The rows along the curve, level by level if the points have levels.
    split_depths : ndarray of shape (n,)
        The least depth at which each row of `order` starts a cell.
    axis_count, octave_count : int
    """

    order: Integers
    split_depths: Integers
    axis_count: int
    octave_count: int

    @cached_property
    def cell_counts(self) -> Integers:
        """The number of occupied cells at each depth."""
        depth_count = self.axis_count * self.octave_count + 1
        return np.bincount(self.split_depths, minlength=depth_count).cumsum()[:depth_count]

    @property
    def octave_cell_counts(self) -> Integers:
        """The number of occupied cells at each octave."""
        return self.cell_counts[:: self.axis_count]

    def find_depth(self, min_cell_count: float) -> int:
        """Return the least depth with `min_cell_count` cells, or else with all that there are."""
        return int(self.cell_counts.searchsorted(min(min_cell_count, self.cell_counts[-1])))

    def get_cells(self, depths: Integers | int) -> tuple[Integers, Integers]:
        """Return each row's cell, and one row of each cell. `depths` may vary along `order`."""
        is_start = self.split_depths <= depths
        codes = np.empty(len(self.order), np.intp)
        codes[self.order] = is_start.cumsum() - 1
        bounds = np.append(is_start.nonzero()[0], len(codes))
        return codes, self.order[(bounds[:-1] + bounds[1:]) // 2]


def get_cell_side(octave: int) -> float:
    """Return the side of a cell, in standardized coordinates."""
    return 2.0 ** (1 - octave)


def build_partition(points: Points) -> Partition:
    """Sort `points`, whose coordinates lie in [-1, 1]."""
    coordinates = np.ascontiguousarray(points.coordinates[:_KEY_BITS])
    octave_count = min(_KEY_BITS // len(coordinates), _MAX_OCTAVES)
    keys = np.zeros(len(points), np.int64)
    _interleave_bits(coordinates, octave_count, _build_spreading_table(len(coordinates)), keys)
    order = np.argsort(keys)
    if points.levels is not None:
        order = order[np.argsort(points.levels[order], kind="stable")]
    keys, split_depths = keys[order], np.zeros(len(keys), np.int8)
    differences = keys[1:] ^ keys[:-1]
    differences &= ~(differences >> 1)  # so that conversion to float cannot round up a power
    split_depths[1:] = octave_count * len(coordinates) + 1 - np.frexp(differences)[1]
    if points.levels is not None:
        split_depths[1:] *= np.diff(points.levels[order]) == 0
    return Partition(order, split_depths, len(coordinates), octave_count)


def _build_spreading_table(axis_count: int) -> Integers:
    """For each byte, its bits `axis_count` positions apart."""
    bits = np.arange(min(8, _KEY_BITS // axis_count))
    return ((np.arange(256)[:, None] >> bits) & 1) @ (1 << bits * axis_count)


@compiled
def _interleave_bits(
    coordinates: Floats, octave_count: int, table: Integers, keys: Integers
) -> None:
    axis_count, cell_count = len(coordinates), 1 << octave_count
    for axis in range(axis_count):
        for row in range(len(keys)):
            # The offset keeps round values, such as the median itself, off the cells' boundaries.
            position = (coordinates[axis, row] * 0.9987 + 1.00071) / 2
            cell = min(max(int(position * cell_count), 0), cell_count - 1)
            for shift in range(0, octave_count, 8):
                spread = table[(cell >> shift) & 255]
                keys[row] |= spread << (shift * axis_count + axis_count - 1 - axis)
