"""Compositions, poses and shapes in space, against geomstats and against their invariances."""

import importlib
import math

import numpy as np
import pytest
from manifold_zoo import ZOO, draw
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import manifold_plm as mp
from manifold_plm_plugins.geomstats_import import geomstats_space, import_geomstats
from manifold_plm_plugins.geomstats_numerical import NumericalSpace

get = mp.get_manifold


def test_aitchison_distance_is_that_of_all_pairwise_log_ratios():
    space = get("simplex", parts=5)
    a, b = np.random.default_rng(0).gamma(2, size=(2, 20, 5))
    change = np.log(a / b)
    expected = np.sqrt(((change[:, None] - change[..., None]) ** 2).sum(axis=(1, 2)) / 10)
    assert_allclose(space.distance(space.check_points(100 * a), space.check_points(b)), expected)


def test_fisher_rao_agrees_with_geomstats():
    import_geomstats()
    module = importlib.import_module("geomstats.information_geometry.multinomial")
    theirs, ours = NumericalSpace(module.MultinomialDistributions(4, 1), 1, 0), ZOO["fisher_rao5"]
    a, b = draw("fisher_rao5", 0, 6), draw("fisher_rao5", 1, 6)
    assert_allclose(ours.distance(a, b), theirs.distance(a, b))
    assert_allclose(ours.volume_density(a, b), theirs.volume_density(a, b), 1e-6)


def test_the_rule_for_zeros():
    amounts = np.array([[5.0, 3, 2], [30, 0, 10], [0, 7, 0]])
    with pytest.raises(mp.PointError, match="row 1, coordinate 1: .*fisher_rao.*zero="):
        get("simplex").check_points(amounts)
    assert_allclose(
        get("simplex", zero=0.04).check_points(amounts),
        [[0.5, 0.3, 0.2], [0.72, 0.04, 0.24], [0.04, 0.92, 0.04]],
    )
    space = ZOO["fisher_rao"]
    assert space.distance(*space.check_points(amounts)[1:]) == pytest.approx(math.pi)
    for row, message in [([1, -9, 1], "coordinate 1: .*negative"), ([0, 0, 0], "every part")]:
        with pytest.raises(mp.PointError, match=message):
            space.check_points(np.array([row], float))
    with pytest.raises(mp.InputError, match="share below 1/3"):
        get("simplex", zero=0.5)


@pytest.mark.parametrize("n", [2, 3])
def test_poses_agree_with_geomstats(n):
    group, space = geomstats_space("special_euclidean.SpecialEuclidean", n), get("poses", n=n)
    theirs = NumericalSpace(group, 1, 0)
    a, b = theirs.sample(8, np.random.default_rng(0)).reshape(2, 4, -1)
    moving, turning = space.factors
    alike = mp.product(moving, mp.scaled(turning, math.sqrt(2)))  # its turns count √2 times
    ours = space.from_matrices(a), space.from_matrices(b)
    assert_allclose(alike.distance(*ours), theirs.distance(a, b))
    assert_allclose(space.volume_density(*ours), theirs.volume_density(a, b), 1e-5)


@pytest.mark.parametrize("name", ["triangles_in_space", "tetrahedra", "kendall5_in_space"])
def test_shapes_in_space_agree_with_geomstats(name):
    ours, a = ZOO[name], draw(name, 0, 4)
    b = ours.check_points(a + 0.3 * draw(name, 1, 4))
    preshapes = geomstats_space.__wrapped__("pre_shape.PreShapeSpace", ours.k, 3)
    preshapes.equip_with_group_action("rotations")
    theirs = NumericalSpace(preshapes.equip_with_quotient(), 1, 0)
    assert ours.dim == theirs.dim
    assert_allclose(ours.distance(a, b), theirs.distance(a, b))
    assert_allclose(ours.volume_density(a, b), theirs.volume_density(a, b), 1e-5)


def test_shapes_in_space_ignore_a_turn_but_not_a_mirror():
    space, shapes = ZOO["kendall5_in_space"], draw("kendall5_in_space", 0, 50)
    turns = Rotation.from_quat(draw("rotations", 0, 50)).as_matrix()
    moved = space.check_points((40 * shapes.reshape(-1, 5, 3) @ turns + [9, 8, 7]).reshape(50, -1))
    assert space.distance(shapes, moved).max() < 1e-13
    assert_allclose(space.embed(moved), space.embed(shapes), atol=1e-13)
    working = space.to_working(shapes), space.to_working(-shapes)
    embed = space.working_manifold.embedding_for(working[0][:1])
    chord = np.linalg.norm(embed(working[0][:1]) - embed(working[1][:1]))
    assert chord > 0.4 * space.distance(shapes[0], -shapes[0]) > 0.01


def test_the_injectivity_radius_is_the_distance_to_the_nearest_cut_point():
    corners = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1.0]])
    needle = corners * [1, 0.2, 0.1]
    space = get("kendall").for_sample(corners[None, :3], "abcdefghi")
    assert space.injectivity_radius == math.pi / 2
    space = get("kendall", k=4).for_sample(np.stack([corners, needle]), "abcdefghijkl")
    # Either half turn about the long axis aligns these two equally well.
    near, cut = space.check_points(np.stack([needle, corners * [1, 1e-4, -2e-4]]).reshape(2, -1))
    assert space.volume_density(near, cut) == pytest.approx(0, abs=1e-9)
    assert space.distance(near, cut) == pytest.approx(space.injectivity_radius, 1e-5)
    with pytest.raises(mp.PointError, match="on a line"):
        space.check_points((corners * [1, 0, 0]).reshape(1, -1))


def test_one_thin_shape_does_not_spoil_a_fit():
    """It shrinks the injectivity radius, and with it the patches, to less than the gaps."""
    rng = np.random.default_rng(0)
    t, x = rng.normal(size=(300, 4, 3)), rng.normal(size=300)
    t[0] *= [1, 0.01, 0.01]
    shapes = ZOO["tetrahedra"].check_points(t.reshape(300, -1))
    g = 3 * ZOO["tetrahedra"].distance(shapes[1], shapes) ** 2
    result = mp.fit(2 * x + g + 0.3 * rng.normal(size=300), x, t, "kendall")
    assert np.mean((result.fittedvalues - 2 * x - g) ** 2) < 0.1 * g.var()
