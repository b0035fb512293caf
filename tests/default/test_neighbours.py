"""The neighbour search and the nets against all pairs of distances."""

import numpy as np
import pytest
from default_samples import SixMembers

import manifold_plm as mp
from manifold_plm.data.stretches import held_out_blocks
from manifold_plm.geometry.neighbours import NeighbourIndex, scaled_distance
from manifold_plm.geometry.protocol import factors_of
from manifold_plm.geometry.voronoi import Ruler
from manifold_plm.parallel import split_by_cost

SPACES = [mp.get_manifold(name) for name in ("circle", "cylinder", "sphere", "rotations")]


@pytest.fixture(params=[*SPACES, *map(SixMembers, SPACES)], ids=lambda m: type(m).__name__)
def setting(request):
    manifold, rng = request.param, np.random.default_rng(0)
    points = manifold.distance.__self__.sample(900, rng)
    points[800:] = points[:100]  # duplicates
    bandwidth = rng.uniform(0.3, 0.9, len(factors_of(manifold)))
    centres = points[750:850]
    all_pairs = scaled_distance(manifold, centres[:, None], points[None], bandwidth)
    return NeighbourIndex(manifold, points), centres, bandwidth, all_pairs


def test_neighbours_are_those_of_brute_force(setting):
    index, centres, bandwidth, all_pairs = setting
    found = np.full(all_pairs.shape, np.inf)
    for pairs in index.map_within(lambda pairs: pairs, centres, bandwidth):
        centre = np.arange(len(centres))[pairs.centres].repeat(np.diff(pairs.start))
        found[centre, pairs.row] = pairs.distance
    np.testing.assert_allclose(found, np.where(all_pairs < 1, all_pairs, np.inf), atol=1e-12)


@pytest.mark.parametrize("k", [1, 7])
def test_the_kth_nearest_is_that_of_brute_force(setting, k):
    index, centres, bandwidth, all_pairs = setting
    distance, row = index.nearest(centres, bandwidth, k)
    np.testing.assert_allclose(distance, np.sort(all_pairs)[:, k - 1], atol=1e-9)
    np.testing.assert_allclose(all_pairs[np.arange(len(row)), row], distance, atol=1e-9)


@pytest.mark.parametrize("manifold", SPACES, ids=lambda m: type(m).__name__)
def test_a_net_is_separated_and_covers(manifold):
    points = manifold.sample(400, np.random.default_rng(1))
    net = points[mp.delta_net(manifold, points, 0.6)]
    assert manifold.distance(points[:, None], net[None]).min(axis=1).max() < 0.6
    assert manifold.distance(net[:, None], net[None])[np.triu_indices(len(net), 1)].min() >= 0.6


def test_blocks_partition_the_work_within_their_budget():
    costs = np.random.default_rng(2).integers(0, 40, 500)
    blocks = split_by_cost(costs, 100)
    assert np.array_equal(np.concatenate([costs[block] for block in blocks]), costs)
    assert max(costs[block].sum() for block in blocks) < 140


def test_stretches_of_time_are_unbroken_and_keep_ties_together():
    time = np.random.default_rng(3).integers(0, 365, 8000).astype(float)
    blocks = held_out_blocks(None, time)[np.argsort(time)]
    steps = np.diff(blocks)
    assert steps.min() == 0 and 40 < blocks.max() < 50
    assert np.all(np.diff(np.sort(time))[steps > 0] > 0)


@pytest.mark.parametrize("name", ["circle", "sphere"])
def test_voronoi_cell_is_that_of_nearest_centre(name):
    manifold = mp.get_manifold(name)
    points = manifold.sample(2000, np.random.default_rng(0))
    expected = manifold.distance(points[:, None], points[:50]).argmin(axis=1)
    assert np.array_equal(Ruler(manifold, points[:50]).locate(points), expected)
