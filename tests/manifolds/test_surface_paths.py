"""Paths on meshes and in regions, against closed forms and a graph of lines of sight."""

import numpy as np
import pytest
import shapely
import trimesh
from manifold_zoo import ZOO, Altered, draw
from scipy.linalg import orthogonal_procrustes
from shapes import archipelago, around, cortex, globe, horseshoe, maze, pleat, sheet

import manifold_plm as mp
from manifold_plm.testing import check_manifold

SPHERE = mp.get_manifold("sphere")


def mesh_of(vertices, faces, **options):
    return mp.get_manifold("mesh", vertices=vertices, faces=faces, **options)


@pytest.mark.parametrize("polygon", [shapely.Polygon(horseshoe(12)), archipelago(8), maze()])
def test_paths_go_around_land(polygon):
    region, rng = mp.get_manifold("region", boundary=polygon), np.random.default_rng(0)
    a, b = region.sample(30, rng), region.sample(150, rng)
    errors = np.abs(region.distance(a[:, None], b) / around(polygon, a, b) - 1)
    assert errors.mean() < 0.002 and errors.max() < region.distance_tolerance
    assert region.volume == pytest.approx(polygon.area)


def test_a_narrow_channel_joins_two_basins_on_a_map_grid():
    basins = [shapely.box(0, 0, 1e4, 1e4), shapely.box(1.01e4, 0, 2e4, 1e4)]
    polygon = shapely.union_all([*basins, shapely.box(9e3, 9e3, 1.1e4, 9e3 + 0.5)])
    corner, ends = np.array([500_000, 6_000_000]), np.array([[1e4, 0], [1.01e4, 0]])
    region = mp.get_manifold("region", boundary=shapely.transform(polygon, lambda p: p + corner))
    assert region.distance(*(ends + corner)) == pytest.approx(18_100, rel=2e-3)


@pytest.mark.parametrize("grid", [(9, 9), (101, 2)], ids=["coarse", "slivers"])
def test_a_folded_sheet_has_the_distances_and_directions_of_the_flat_one(grid):
    (uv, faces), rng = sheet(*grid), np.random.default_rng(0)
    faces[::3] = faces[::3, ::-1]  # the order of the corners does not matter
    mesh, points = mesh_of(pleat(uv), faces), rng.random((100, 2))
    for base in [*points, uv[0], uv[len(uv) // 2], [0.25, 0.3]]:  # vertices and a crease too
        logs = mesh.normal_coordinates(pleat(np.array([base])), pleat(points))
        turn = orthogonal_procrustes(logs, points - base)[0]
        np.testing.assert_allclose(logs @ turn, points - base, atol=0.015)


def test_a_meshed_sphere_has_the_logarithm_of_the_sphere():
    mesh, (base, *points) = mesh_of(*globe(2000)), draw("sphere", 0)
    points = np.array(points)[SPHERE.distance(base, np.array(points)) < 2]
    logs, exact = (space.normal_coordinates(base, points) for space in (mesh, SPHERE))
    assert np.std(logs @ orthogonal_procrustes(logs, exact)[0] - exact) < 0.015


def test_a_cube_of_twelve_faces_is_cut_finely_enough():
    cube, corner = trimesh.creation.box(), np.full(3, 0.5)
    for options, error in [({}, 0.02), ({"longest_edge": 0.03}, 0.005)]:
        distance = mesh_of(cube.vertices, cube.faces, **options).distance(corner, -corner)
        assert distance == pytest.approx(5**0.5, rel=error)


def test_long_edges_among_short_ones_are_cut():
    vertices, faces = globe(5000)
    cut, uncut = (mesh_of(cortex(vertices), faces, longest_edge=edge) for edge in (None, 1e3))
    points = cut.sample(12, np.random.default_rng(0))
    tables = [mesh.distance(points[:, None], points[None]) for mesh in (cut, uncut)]
    assert np.abs(tables[0] - tables[0].T).mean() < 0.7 * np.abs(tables[1] - tables[1].T).mean()


def test_faces_without_area_are_crossed():
    vertices = [[0, 0, 0], [2, 0, 0], [1, 0, 0], [1, 1, 0], [1, -1, 0]]
    mesh = mesh_of(vertices, [[0, 2, 3], [2, 1, 3], [0, 1, 2], [0, 1, 4]])
    a, b = np.array([[0.7, 0.3, 0], [1.1, -0.5, 0]])
    assert mesh.distance(a, b) == pytest.approx(np.linalg.norm(a - b), rel=1e-3)


def test_pieces_are_farther_apart_than_any_two_points_of_one():
    lakes, points = ZOO["two_lakes"], draw("two_lakes", 0, n=60)
    table, north = lakes.distance(points[:, None], points[None]), points[:, 1] > 1
    same = north[:, None] == north
    assert table[same].max() < lakes.piece_gap < table[~same].min()
    assert check_manifold(mp.scaled(lakes, 0.01), strict=True).verified


@pytest.mark.parametrize("name", ["mesh", "region"])
def test_a_distance_does_not_depend_on_the_other_pairs(name):
    manifold, points = ZOO[name], draw(name, 0, n=40)
    table = manifold.distance(points[:, None], points[None])
    np.testing.assert_array_equal(
        manifold.distance(points, points[::-1]), table[:, ::-1].diagonal()
    )
    np.testing.assert_array_equal(manifold.distance(points, points[0]), table[0])


def test_points_move_to_the_nearest_place():
    mesh = mesh_of(*globe(60), tolerance=10)
    points = np.random.default_rng(0).normal(size=(30, 3))
    vertices, faces = globe(60)
    pairs = np.tile(vertices[faces], (30, 1, 1)), points.repeat(len(faces), axis=0)
    gaps = np.linalg.norm(trimesh.triangles.closest_point(*pairs) - pairs[1], axis=1)
    moved = np.linalg.norm(mesh.check_points(points) - points, axis=1)
    np.testing.assert_allclose(moved, gaps.reshape(30, -1).min(axis=1), atol=1e-12)


def test_the_nearest_of_many_points_is_found_among_those_of_one_face():
    space, points = ZOO["mesh"].working_manifold, ZOO["mesh"].to_working(draw("mesh", 0, n=2000))
    distances, rows = space.nearest(points[:50], points)
    assert not distances.any() and list(rows) == list(range(50))


def test_the_kit_checks_a_search():
    region, space = ZOO["region"], ZOO["region"].working_manifold
    kept = ["normal_coordinates", "coordinates_within", "nearest"]
    for fault in [
        {"nearest": lambda a, b: (space.nearest(a, b)[0], np.zeros(len(a), int))},
        {"coordinates_within": lambda a, b, radius: space.coordinates_within(a, b, radius / 2)},
    ]:
        working = Altered(space, kept, **fault)
        broken = Altered(region, ["to_working", "distance_tolerance"], working_manifold=working)
        with pytest.raises(AssertionError, match="- outward_search: "):
            check_manifold(broken, draw("region", 0))


def test_no_covering_bound_is_claimed():
    with pytest.raises(mp.InputError, match="no Ricci bound"):
        mp.covering_number_bound(ZOO["region"], 0.5, 10)
