"""Regions in longitude and latitude, against pyproj's geodesics on the same sphere."""

import json

import numpy as np
import pandas as pd
import pyogrio.raw
import pyproj
import pytest
import shapely

import manifold_plm as mp

SPHERE = pyproj.Geod(a=6371.0088, f=0)
LAKE = shapely.box(10, 59, 14, 61)


def make_region(**options):
    return mp.get_manifold("region", **options)


def compute_box_area(width, south, north):
    return SPHERE.a**2 * np.radians(width) * np.diff(np.sin(np.radians([south, north])))[0]


def write_layer(path, crs, **options):
    geometries = shapely.to_wkb([LAKE])
    pyogrio.raw.write(path, geometries, [], [], geometry_type="Polygon", crs=crs, **options)


@pytest.mark.parametrize(
    ("boundary", "box", "a", "b"),
    [
        (LAKE, (4, 59, 61), (10.5, 59.5), (13.5, 60.5)),
        (shapely.box(178, 59, 182, 61), (4, 59, 61), (178.5, 59.5), (-178.5, 60.5)),
        ([(178, 59), (-178, 59), (-178, 61), (178, 61)], (4, 59, 61), (179, 60), (-179, 60)),
        (
            shapely.box(178, 59, 180, 61) | shapely.box(-180, 59, -178, 61),
            (4, 59, 61),
            (179, 60),
            (181, 60),
        ),
        (shapely.box(-180, -10, 180, 10), (360, -10, 10), (170, 3), (-160, -2)),
        (shapely.box(-180, -90, 180, -70), (360, -90, -70), (0, -80), (170, -75)),
        ([(east, 80) for east in range(5, 360, 30)], (360, 80, 90), (-90, 85), (100, 82)),
    ],
    ids=["lake", "beyond_180", "unsplit", "split", "belt", "polar_box", "polar_ring"],
)
def test_area_and_distance_are_those_on_the_globe(boundary, box, a, b):
    region = make_region(boundary=boundary, geographic=True)
    assert "pieces=1" in repr(region)
    assert region.volume == pytest.approx(compute_box_area(*box), rel=0.005)
    assert region.distance(*region.check_points([a, b])) == pytest.approx(
        SPHERE.inv(*a, *b)[2], 0.01
    )
    points = region.sample(20, np.random.default_rng(0))
    rebuilt = make_region(**region.stored_options)
    np.testing.assert_array_equal(rebuilt.to_working(points), region.to_working(points))


def test_sides_of_the_antimeridian_join_although_their_vertices_differ():
    ring = [(-180, -3), (0, -3), (180, -5), (180, 4), (0, 3), (-180, 6), (-180, 1.234)]
    region = make_region(boundary=ring, geographic=True)
    a, b = (np.c_[np.full(8, east), np.linspace(-2, 3, 8)] for east in (179, -179))
    np.testing.assert_allclose(region.distance(a, b), SPHERE.inv(*a.T, *b.T)[2], 0.02)


@pytest.mark.parametrize("suffix", ["geojson", "shp", "gpkg"])
@pytest.mark.parametrize(("crs", "is_geographic"), [("EPSG:4326", True), ("EPSG:32633", False)])
def test_coordinate_reference_system_decides(suffix, crs, is_geographic, tmp_path):
    write_layer(path := tmp_path / f"lake.{suffix}", crs)
    expected_area = compute_box_area(4, 59, 61) if is_geographic else 8
    assert make_region(path=path).volume == pytest.approx(expected_area, rel=1e-3)
    assert make_region(path=path, geographic=False).volume == pytest.approx(8)


def test_file_with_several_layers_needs_layer(tmp_path):
    for layer in "lakes", "towns":
        write_layer(path := tmp_path / "map.gpkg", "EPSG:32633", layer=layer)
    with pytest.raises(mp.InputError, match="layers lakes, towns; choose one with layer="):
        make_region(path=path)
    assert make_region(path=path, layer="lakes").volume == pytest.approx(8)


def test_nested_collection_outside_the_range_of_degrees_is_planar():
    inner = shapely.GeometryCollection([shapely.MultiPolygon([shapely.box(3000, 0, 4000, 1000)])])
    outer = shapely.GeometryCollection([shapely.box(0, 0, 1000, 1000), inner])
    region = make_region(boundary=json.loads(shapely.to_geojson(outer)))
    assert repr(region) == "Region(area=2e+06, pieces=2)"


@pytest.mark.parametrize(
    ("columns", "options", "expected_unit"),
    [
        ("lon, lat", "", "km"),
        ("x, y", "", "units of x"),
        ("lon, lat", ", geographic=False", "units of lon"),
    ],
)
def test_column_names_decide_for_plain_coordinates(columns, options, expected_unit):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform([10, 59], [14, 61], (100, 2)), columns=columns.split(", "))
    data["depth"] = np.sin(data.iloc[:, 0]) + 0.1 * rng.normal(size=100)
    result = mp.fit_formula(f"depth ~ region({columns}, boundary='{LAKE.wkt}'{options})", data)
    assert expected_unit in repr(result.summary())


def test_ambiguous_or_invalid_geographic_input_is_rejected():
    region, no_points = make_region(boundary=LAKE.__geo_interface__), np.empty((0, 2))
    with pytest.raises(mp.InputError, match="longitude and then latitude.*Swap them"):
        region.for_sample(no_points, ["lat", "lon"])
    with pytest.raises(mp.InputError, match="unit of tolerance or longest_edge is ambiguous"):
        make_region(boundary=LAKE, tolerance=0.01).for_sample(no_points, ["lon", "lat"])
    with pytest.raises(mp.PointError, match="120 is not a latitude"):
        region.check_points([[12, 120]])
    with pytest.raises(mp.PointError, match="is 111 km outside the region"):
        region.check_points([[12, 62]])
    with pytest.raises(mp.InputError, match="geographic=True needs longitude"):
        make_region(boundary=shapely.box(0, 0, 900, 900), geographic=True)
