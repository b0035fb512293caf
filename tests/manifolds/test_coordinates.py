"""Coordinates as they arrive: rounded, recoded, swapped, or in the wrong unit."""

import math

import numpy as np
import pytest
from manifold_zoo import ZOO, draw
from scipy.linalg import eigvalsh, expm, logm
from scipy.spatial.transform import Rotation

import manifold_plm as mp

get = mp.get_manifold


@pytest.mark.parametrize(
    ("name", "row", "coordinate", "message"),
    [
        ("circle", [23], 0, "period=24"),
        ("cylinder", [270, 5], 0, "period=360"),
        ("polar", [270, 5], 0, "period=360"),
        ("torus", [1, 270], 1, "periods="),
        ("wind", [990, 5], 0, "code for a missing value"),
        ("wind", [-9999, 5], 0, "code for a missing value"),
        ("polar", [1, -2], 1, "negative"),
        ("polar", [np.nan, 2], 0, "nan is not a coordinate"),
        ("polar", [np.inf, 0], 0, "inf is not a coordinate"),
        ("earth", [-105, 40], 0, "latitude first"),
        ("earth", [40, 999], 1, "longitude 999"),
        ("sphere", [0, 0, 0], None, "length 0"),
        ("projective", [0, 2, 0], None, "length 2"),
        ("rotations", [1, 1, 1, 1], None, "quaternion has length 2"),
        ("hyperbolic", [-1, 0, 0], 0, "hyperboloid"),
        ("hyperbolic", [1e20, 1e20, 0], None, "from the origin"),
        ("spd", [1, 1, 1, 1], None, "singular"),
        ("spd", [0.1, 0.3, 0.3, 0.9], None, "singular"),
        ("spd", [0, 0, 0, 1], None, "singular"),
        ("spd", [-1, 0, 0, -1], None, "negative eigenvalue"),
        ("spd", [1, 0.5, 0, 1], None, "not symmetric"),
        ("so2", [1, 0, 0, -1], None, "reflection"),
        ("so2", [1, 1, 0, 1], None, "not orthonormal"),
        ("grassmannian", np.diag([1, 1, 0]).ravel(), None, "k=1 .*trace is 2"),
        ("kendall", [3, 4] * 3, None, "coincide"),
        ("geomstats", [1, 0], None, "unit ball"),
        ("half_space", [0, -1], None, "half-space"),
        ("rotation_vectors", [90, 0, 0], None, "radians"),
    ],
)
def test_a_bad_row_is_named(name, row, coordinate, message):
    points = draw(name, 0, n=9)
    points[[4, 7]] = row
    with pytest.raises(mp.PointError, match=message) as caught:
        ZOO[name].check_points(points)
    assert (caught.value.row, caught.value.coordinate) == (4, coordinate)


@pytest.mark.parametrize("name", ZOO)
def test_rounding_is_removed_and_gaps_are_refused(name):
    manifold, points = ZOO[name], draw(name, 0, n=50)
    checked = manifold.check_points(points.round(5))
    scale = manifold.distance(points[0], points).max()
    assert manifold.distance(points, checked).max() < 1e-3 * scale
    np.testing.assert_allclose(manifold.check_points(checked), checked, atol=1e-13)
    assert manifold.check_points(points[:0]).shape == points[:0].shape
    assert manifold.check_points(points[:1]).shape == points[:1].shape
    points[3, -1] = np.nan
    with pytest.raises(mp.PointError, match="row 3"):
        manifold.check_points(points)


def test_any_convention_for_angles_is_accepted():
    wind = get("cylinder", period=360)
    points = wind.check_points(np.array([[-360, 1], [0, 1], [360, 1], [-180, 1], [540, 1]]))
    np.testing.assert_array_equal(wind.distance(points[0], points), [0, 0, 0, 180, 180])


def test_the_direction_of_a_calm_is_anything():
    polar = get("polar", period=360)
    points = np.array([[np.nan, 0], [990, 0], [45, 0], [np.nan, 3], [90, np.nan]])
    filled = polar.fill_gaps(points)
    np.testing.assert_array_equal(filled[:3], 0)
    np.testing.assert_array_equal(filled[3:], points[3:])
    np.testing.assert_array_equal(polar.check_points(points[:3]), 0)
    assert polar.distance([0, 3], [90, 4]) == pytest.approx(5)


@pytest.mark.parametrize("name", ["circle", "cylinder", "polar"])
def test_radians_in_a_circle_of_degrees_draw_a_warning(name):
    degrees, points = get(name, period=360), draw(name, 0)
    degrees.check_points(points)
    with pytest.warns(mp.ManifoldPLMWarning, match="'wd'.* sliver"):
        degrees.check_sample(points, ["wd", "ws"])
    points[:, 0] = 1
    degrees.check_sample(points, ["wd", "ws"])


def test_weekdays_read_as_radians_draw_a_warning():
    with pytest.warns(mp.ManifoldPLMWarning, match="whole numbers.*period="):
        ZOO["circle"].check_sample(np.arange(7.0)[:, None], ["day"])


def test_earth_reads_the_names_of_its_columns():
    earth, points = ZOO["earth"], np.array([[10.0, 20.0]])
    for names in ["lon lat", "LONGITUDE LATITUDE", "pickup_lng y", "x decimalLatitude"]:
        with pytest.raises(mp.InputError, match="latitude and then longitude"):
            earth.check_sample(points, names.split())
    for names in ["lat lon", "lat_lon_0 lat_lon_1", "along plate"]:
        earth.check_sample(points, names.split())


def test_earth_distances():
    earth = ZOO["earth"]
    assert earth.distance([60, 0], [60, 90]) / 6371.0088 == pytest.approx(0.72273, abs=1e-5)
    assert earth.distance([90, 10], [90, -170]) == pytest.approx(0, abs=1e-9)
    assert earth.distance([0, 179.5], [0, -179.5]) == pytest.approx(111.195, abs=1e-3)


@pytest.mark.parametrize("scalar_first", [True, False])
def test_rotations_agree_with_scipy_whatever_the_sign(scalar_first):
    a, b = draw("rotations", 0), draw("rotations", 1)
    order = [1, 2, 3, 0] if scalar_first else [0, 1, 2, 3]
    first, second = Rotation.from_quat(a[:, order]), Rotation.from_quat(b[:, order])
    angle = (first.inv() * second).magnitude()
    for sign in (1, -1):
        distance = get("rotations", scalar_first=scalar_first).distance(a, sign * b)
        np.testing.assert_allclose(distance, angle)
    matrices = (turn.as_matrix().reshape(-1, 9) for turn in (first, second))
    np.testing.assert_allclose(ZOO["special_orthogonal"].distance(*matrices), angle)


@pytest.mark.parametrize(
    ("name", "a", "b", "distance"),
    [
        ("sphere", [0, 0, 1], [0, 0, -1], math.pi),
        ("projective", [1, 0, 0], [0, 1, 0], math.pi / 2),
        ("rotations", [1, 0, 0, 0], [0, 0, 1, 0], math.pi),
        ("so4", np.eye(4), np.diag([1, 1, -1, -1]), math.pi),
        ("so4", np.eye(4), -np.eye(4), math.pi * math.sqrt(2)),
        ("gr42", np.diag([1, 1, 0, 0]), np.diag([0, 0, 1, 1]), math.pi),
        ("kendall", [1, 0, -1, 0, 0, 0], [1, 0, 1, 0, -2, 0], math.pi / 2),
    ],
)
def test_opposite_points(name, a, b, distance):
    manifold, a, b = ZOO[name], np.ravel(a).astype(float), np.ravel(b).astype(float)
    assert manifold.distance(a, b) == pytest.approx(distance, rel=1e-14)
    assert np.linalg.norm(manifold.normal_coordinates(a, b)) == pytest.approx(distance, rel=1e-14)
    assert 0 <= manifold.volume_density(a, b) < 1


@pytest.mark.parametrize(
    "angles", [(np.pi, 1), (np.pi, np.pi), (np.pi - 1e-9, np.pi - 3e-9), (2, 0)]
)
def test_the_logarithm_of_a_half_turn_is_one(angles):
    space, rng = get("special_orthogonal", n=5), np.random.default_rng(0)
    axes, generator = space.sample(1, rng).reshape(5, 5), np.zeros((5, 5))
    generator[[0, 2], [1, 3]] = angles
    turn = axes @ expm(generator - generator.T) @ axes.T
    generator[np.triu_indices(5, 1)] = space.normal_coordinates(np.eye(5).ravel(), turn.ravel())
    np.testing.assert_allclose(expm(generator - generator.T), turn, atol=1e-12)


def test_shapes_ignore_position_size_and_orientation():
    shapes, turn = ZOO["kendall5"], np.array([[0.6, 0.8], [-0.8, 0.6]])
    points = draw("kendall5", 0)
    moved = (250 * points.reshape(-1, 5, 2) @ turn + [1000, -3]).reshape(-1, 10)
    assert shapes.distance(points, shapes.check_points(moved)).max() < 1e-13


@pytest.mark.parametrize("n", [2, 3, 8])
def test_covariances_against_lapack_in_any_units(n):
    affine, flat = get("spd", n=n), get("spd", n=n, metric="log-Euclidean")
    a, b = (affine.sample(300, np.random.default_rng(seed)) for seed in (0, 1))
    pairs = list(zip(a.reshape(-1, n, n), b.reshape(-1, n, n), strict=True))
    expected = [np.linalg.norm(np.log(eigvalsh(p, q))) for p, q in pairs]
    units = np.outer(*[np.logspace(-8, 8, n)] * 2).ravel()
    for scale in (1, units):
        distance = affine.distance(affine.check_points(a * scale), affine.check_points(b * scale))
        np.testing.assert_allclose(distance, expected, rtol=1e-11)
    first, second = pairs[0]
    assert flat.distance(a[0], b[0]) == pytest.approx(np.linalg.norm(logm(first) - logm(second)))


def test_hyperbolic_distances_survive_far_from_the_origin():
    a, b = ([math.cosh(r), 0.6 * math.sinh(r), 0.8 * math.sinh(r)] for r in (20, 20.1))
    assert ZOO["hyperbolic"].distance(a, b) == pytest.approx(0.1, abs=1e-6)
