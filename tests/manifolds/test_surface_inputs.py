"""What meshes and regions are made from, and what they refuse."""

import json
import sys

import meshio
import numpy as np
import pytest
import shapely
import trimesh
from manifold_zoo import ZOO, draw
from shapes import globe, sheet

import manifold_plm as mp

V, F = globe(100)
SQUARE, HOLE = [(0, 0), (4, 0), (4, 4), (0, 4)], [(1, 1), (3, 1), (3, 3), (1, 3)]
POND = shapely.Polygon(SQUARE, [HOLE])


def assert_is_the_globe(mesh):
    whole, points = mp.get_manifold("mesh", vertices=V, faces=F), V[::9]
    assert mesh.volume == pytest.approx(whole.volume, rel=1e-5)
    np.testing.assert_allclose(mesh.distance(V[1], points), whole.distance(V[1], points), rtol=0.02)


@pytest.mark.parametrize("suffix", ["stl", "ply", "obj", "off", "glb", "vtk", "vtu"])
def test_mesh_files(suffix, tmp_path):
    path = tmp_path / f"globe.{suffix}"
    if suffix.startswith("vt"):
        meshio.write_points_cells(path, V, [("line", F[:5, :2]), ("triangle", F)])
    else:
        trimesh.Trimesh(V, F).export(path)
    assert_is_the_globe(mp.get_manifold("mesh", path=str(path)))


def test_quadrilaterals_in_the_plane(tmp_path):
    meshio.write_points_cells(tmp_path / "a.mesh", np.array(SQUARE, float), [("quad", [range(4)])])
    assert mp.get_manifold("mesh", path=tmp_path / "a.mesh").volume == pytest.approx(16)


def test_loose_repeated_and_collapsed_faces_are_mended():
    corners = V[np.vstack([F, F[:3, ::-1], [[0, 0, 1]]])].reshape(-1, 3)
    corners += 1e-8 * np.random.default_rng(0).normal(size=corners.shape)
    faces, unused = np.arange(len(corners)).reshape(-1, 3), [[9e9, 0, 0]]
    assert_is_the_globe(mp.get_manifold("mesh", vertices=np.vstack([corners, unused]), faces=faces))


@pytest.mark.parametrize(
    "options",
    [
        {"boundary": SQUARE, "holes": [HOLE]},
        {"boundary": np.array([*SQUARE, SQUARE[0]])[::-1], "holes": np.array([HOLE])},
        {"boundary": shapely.Polygon(SQUARE), "holes": shapely.Polygon(HOLE)},
        {"boundary": shapely.force_3d(POND)},
        {"boundary": POND.wkt},
        {"boundary": {"type": "Feature", "geometry": POND.__geo_interface__}, "geographic": False},
    ],
)
def test_every_way_to_write_a_region(options):
    distance = mp.get_manifold("region", **options).distance([0, 2], [4, 2])
    assert distance == pytest.approx(2 + 2 * 2**0.5, rel=0.01)


def test_region_files_and_neighbouring_features(tmp_path):
    halves = [POND.intersection(shapely.box(x, 0, x + 2, 4)) for x in (0, 2)]
    shapes = [each.__geo_interface__ for each in [*halves, shapely.Point(9, 9)]]
    features = [{"type": "Feature", "geometry": each} for each in [*shapes, None]]
    (tmp_path / "a.json").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    (tmp_path / "a.wkt").write_text(POND.wkt)
    for name in "a.json", "a.wkt":
        region = mp.get_manifold("region", path=tmp_path / name, geographic=False)
        assert repr(region) == "Region(area=12, pieces=1)"


def test_a_region_from_triangles():
    vertices, faces = sheet(3, 3)
    region = mp.get_manifold("region", vertices=vertices, faces=faces)
    assert region.distance([0, 0.25], [1, 1]) == pytest.approx(1.25, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("mesh", {}, "needs either vertices= and faces=, or path="),
        ("mesh", {"vertices": V, "faces": F, "path": "a.ply"}, "needs either"),
        ("mesh", {"vertices": V[:, :2], "faces": F}, r"x, y and z in each row.*\(100, 2\)"),
        ("mesh", {"vertices": V, "faces": F + 1}, "numbered 0 to 99; subtract 1"),
        ("mesh", {"vertices": V, "faces": [*F, [0, -1, 2]]}, r"face 196 is \(0, -1, 2\)"),
        ("mesh", {"vertices": V, "faces": [[0, 1.5, 2]]}, "face 0 is"),
        ("mesh", {"vertices": V, "faces": [[0, 1, 2], [3, 4]]}, "faces must be a table"),
        ("mesh", {"vertices": [*V, [0, np.nan, 0]], "faces": F}, "row 100 of vertices"),
        ("mesh", {"vertices": [*V, V[0] * 2], "faces": [*F, [*F[0, :2], 100]]}, "0, .*196 share"),
        ("mesh", {"vertices": V * [1, 0, 0], "faces": F}, "no area"),
        ("mesh", {"vertices": V * 0, "faces": F}, "no area"),
        ("mesh", {"vertices": V, "faces": F, "tolerance": 0}, "tolerance must be"),
        ("mesh", {"vertices": V, "faces": F, "longest_edge": 1e-5}, "longest_edge=1e-05 needs"),
        ("mesh", {"path": "absent.ply"}, "no mesh file 'absent.ply'"),
        ("mesh", {"path": 3}, "path must be"),
        ("region", {}, "needs one of"),
        ("region", {"boundary": [(0, 0), (2, 2), (2, 0), (0, 2)]}, r"Self-intersection\[1 1\]"),
        ("region", {"boundary": [(0, 0), (1, 1), (0, 0)]}, "three distinct corners"),
        ("region", {"boundary": np.transpose(SQUARE)}, r"x and y of a corner.*\(2, 4\)"),
        ("region", {"boundary": "lake.geojson"}, "a file's name goes in path="),
        ("region", {"boundary": shapely.LineString(SQUARE)}, "but holds LineString"),
        ("region", {"boundary": SQUARE, "holes": HOLE}, r"holes\[0\] must have"),
        ("region", {"boundary": SQUARE, "holes": [np.add(HOLE, 9)]}, r"holes\[0\] lies outside"),
        ("region", {"boundary": HOLE, "holes": [SQUARE]}, "cover the whole"),
        ("region", {"path": "absent.wkt"}, "cannot read 'absent.wkt'"),
    ],
)
def test_a_broken_shape_is_named(name, options, message):
    with pytest.raises(mp.InputError, match=message):
        mp.get_manifold(name, **options)


@pytest.mark.parametrize("suffix", ["ply", "stl", "vtk", "txt"])
def test_a_file_that_is_no_mesh(suffix, tmp_path):
    (path := tmp_path / f"notes.{suffix}").write_text("some notes")
    with pytest.raises(mp.InputError, match=f"notes.{suffix}"):
        mp.get_manifold("mesh", path=path)


def test_points_on_and_just_outside_a_boundary_are_kept_and_others_are_named():
    region = mp.get_manifold("region", boundary=POND)
    points = np.array([[0, 0], [4, 2], [4.005, 2], [2, 1.005], [2, 1.4], [np.nan, 1]])
    assert list(region.contains(points)) == [True] * 4 + [False] * 2
    np.testing.assert_allclose(region.check_points(points[:4]), [[0, 0], [4, 2], [4, 2], [2, 1]])
    with pytest.raises(mp.PointError, match=r"row 4.* 0.4 outside .* \(2, 1\).* 1 of 5"):
        region.check_points(points[:5])
    assert mp.get_manifold("region", boundary=POND, tolerance=0.5).contains(points[4])
    with pytest.raises(mp.PointError, match="row 0.* from the mesh"):
        ZOO["mesh"].check_points(1e200 * V)


@pytest.mark.parametrize("name", ["mesh", "region"])
def test_stored_options_rebuild_it_exactly_and_need_no_other_package(name, monkeypatch):
    first, points = ZOO[name], draw(name, 0, n=30)
    for package in "shapely", "trimesh", "meshio":
        monkeypatch.setitem(sys.modules, package, None)
    second = mp.get_manifold(name, **first.stored_options)
    np.testing.assert_array_equal(first.to_working(points), second.to_working(points))
    np.testing.assert_array_equal(*(each.distance(points[0], points) for each in (first, second)))
    with pytest.raises(mp.InputError, match="needs .*: pip install"):
        mp.get_manifold(name, path=__file__)
