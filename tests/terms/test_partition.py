"""The Z-order partition against a grid of boxes computed for each point."""

import numpy as np
import pytest

from manifold_plm.terms.embedding import Points
from manifold_plm.terms.partition import build_partition, get_cell_side


def make_points(coordinates, levels=None):
    return Points(coordinates, coordinates[:0], coordinates[:0], levels)


@pytest.mark.parametrize("axis_count", [1, 2, 3, 5, 9])
@pytest.mark.parametrize("has_levels", [False, True])
def test_cells_match_brute_force_boxes(axis_count, has_levels):
    rng = np.random.default_rng(0)
    # Points lie near the centres of 64 intervals on each axis, so no offset of the grid matters.
    indices = rng.integers(64, size=(axis_count, 300))[:, rng.integers(300, size=1000)]
    coordinates = (indices + rng.uniform(0.4, 0.6, indices.shape)) * get_cell_side(6) - 1
    levels = rng.integers(3, size=1000) if has_levels else None
    partition = build_partition(make_points(coordinates, levels))
    for depth in range(6 * axis_count + 1):
        bit_counts = depth // axis_count + (np.arange(axis_count) < depth % axis_count)
        boxes = indices >> (6 - bit_counts)[:, None]
        boxes = np.vstack([boxes, levels]) if has_levels else boxes
        expected_count = np.unique(boxes, axis=1).shape[1]
        codes, representatives = partition.get_cells(depth)
        assert len(representatives) == partition.cell_counts[depth] == expected_count
        np.testing.assert_array_equal(boxes[:, representatives[codes]], boxes)


def test_find_depth_returns_least_depth_with_enough_cells():
    partition = build_partition(make_points(np.random.default_rng(0).uniform(-1, 1, (2, 500))))
    for min_count in (2, 37, 500, 10_000):
        depth = partition.find_depth(min_count)
        coarser, chosen = (len(partition.get_cells(value)[1]) for value in (depth - 1, depth))
        assert coarser < min(min_count, 500) <= chosen


def test_tied_points_share_a_cell_at_every_depth():
    coordinates = np.tile([[-1.0, 0.0, 1e-4, 1.0]], 10)
    partition = build_partition(make_points(coordinates))
    codes, _ = partition.get_cells(partition.octave_count)
    np.testing.assert_array_equal(codes, np.tile(np.arange(4), 10))
