"""Networks, against path lengths from SciPy and shapely and against known spectra."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyogrio.raw
import pyproj
import pytest
import shapely
from scipy.sparse.csgraph import floyd_warshall

import manifold_plm as mp
from manifold_plm_plugins.networks import graph

# Two tributaries run side by side. The second ends on the first line, between its vertices.
RIVER = [[(0, 0), (0, 10)], [(0, 10), (0.2, 9.9), (0.2, 2)], [(-3, 8), (0, 5)]]


def make_network(**options):
    return mp.get_manifold("network", **options)


@pytest.mark.parametrize("max_table_size", [4_000_000, 40])
def test_distance_equals_shortest_path_in_subdivided_graph(max_table_size, monkeypatch):
    monkeypatch.setattr(graph, "_MAX_TABLE_SIZE", max_table_size)
    rng = np.random.default_rng(0)
    # Random edges include loops and parallel edges. The last three are a separate cycle.
    edges = np.vstack([rng.integers(14, size=(22, 2)), [(20, 21), (21, 22), (20, 22)]])
    lengths = rng.uniform(0.5, 3, 25)
    points = np.c_[np.arange(25).repeat(2), np.sort(rng.random((25, 2))).ravel()]
    weights = np.full((73, 73), np.inf)
    for index, (start, end) in enumerate(edges):
        nodes = [50 + start, 2 * index, 2 * index + 1, 50 + end]
        fractions = [0, *points[2 * index : 2 * index + 2, 1], 1]
        weights[nodes[:-1], nodes[1:]] = lengths[index] * np.diff(fractions)
    network = make_network(edges=edges, lengths=lengths)
    expected = np.minimum(floyd_warshall(weights, directed=False)[:50, :50], network.piece_gap)
    np.testing.assert_allclose(network.distance(points[:, None], points), expected, atol=1e-12)
    np.testing.assert_allclose(network.distance(points, points[7]), expected[7], atol=1e-12)


def test_nodes_may_have_any_labels():
    network = make_network(edges=[("spring", "fork"), ("mouth", "fork")], lengths=[4, 3])
    assert network.distance([0, 0.25], [1, 1 / 3]) == pytest.approx(5)


@pytest.mark.parametrize(
    ("edges", "lengths", "expected_frequencies"),
    [
        ([(0, 1), (1, 2)], [4e3, 3e3], np.arange(6) * np.pi / 7e3),
        ([(0, 0)], [1], np.array([0, 2, 2, 4, 4, 6]) * np.pi),
        ([(0, 1), (0, 2), (0, 3)], [1, 1, 1], np.array([0, 0.5, 0.5, 1, 1.5, 1.5]) * np.pi),
    ],
    ids=["interval", "circle", "star"],
)
def test_laplacian_has_the_analytic_spectrum(edges, lengths, expected_frequencies):
    space = make_network(edges=edges, lengths=lengths).working_manifold
    frequencies = np.sqrt(space.compute_laplacian_eigenpairs(25)[0][:6])
    np.testing.assert_allclose(frequencies, expected_frequencies, 1e-3, 1e-3 / sum(lengths))


def test_points_snap_to_the_nearest_line():
    rng = np.random.default_rng(0)
    lines = [np.cumsum(rng.standard_t(2, size=(30, 2)), axis=0) for _ in range(4)]
    points, shape = 10 * rng.normal(size=(300, 2)), shapely.MultiLineString(lines)
    expected = shapely.get_coordinates(shapely.shortest_line(shape, shapely.points(points)))[::2]
    snapped = make_network(lines=lines, tolerance=1e3).check_points(points)
    np.testing.assert_allclose(snapped, expected, atol=1e-9)


def test_lines_join_where_one_ends_but_not_where_they_cross():
    assert make_network(lines=RIVER).distance([-3, 8], [0, 0]) == pytest.approx(5 + 18**0.5)
    lines = [[(0, 0), (4, 0)], [(1, -1), (1, 1)], [(3, 0.01), (3, 2)]]
    assert repr(make_network(lines=lines)) == "Network(length=7.99, pieces=3)"
    joined = make_network(lines=lines, join_distance=0.02)
    assert repr(joined) == "Network(length=8, pieces=2)"
    assert joined.distance([0, 0], [3, 2]) == pytest.approx(5)


@pytest.mark.parametrize("suffix", ["geojson", "shp", "gpkg"])
def test_geographic_file_is_measured_on_the_globe_across_the_antimeridian(suffix, tmp_path):
    lines = [[(179, 60), (180, 60)], [(-180, 60), (-179, 60), (-179, 61)]]
    path, geometries = (
        tmp_path / f"river.{suffix}",
        shapely.to_wkb(list(map(shapely.LineString, lines))),
    )
    pyogrio.raw.write(path, geometries, [], [], geometry_type="LineString", crs="EPSG:4326")
    expected = pyproj.Geod(a=6371.0088, f=0).line_length([179, 180, -179, -179], [60, 60, 60, 61])
    assert make_network(path=path).distance([179, 60], [181, 61]) == pytest.approx(expected, 1e-4)


def test_column_names_make_a_network_geographic():
    network = make_network(lines=[[(10, 60), (11, 60)]])
    assert network.for_sample(np.empty((0, 2)), ["x", "y"]).volume == 1
    assert network.for_sample(np.empty((0, 2)), ["lon", "lat"]).volume == pytest.approx(55.6, 1e-3)


def test_fit_follows_the_river_and_plots_it():
    network, rng = make_network(lines=RIVER), np.random.default_rng(0)
    data = pd.DataFrame(network.sample(300, rng), columns=["east", "north"])
    data["y"] = network.distance([0, 0], data.to_numpy()) / 4 + 0.2 * rng.normal(size=300)
    result = mp.fit_formula(f"y ~ network(east, north, lines={RIVER})", data)
    np.testing.assert_allclose(
        result.g({"east": [0, 0.2], "north": [3, 3]}), [0.75, 4.28], atol=0.15
    )
    ax = result.plot(cmap="bwr", contours=[-9, 2.5, 9])
    middles, colours = np.mean(ax.collections[0].get_segments(), 1), ax.collections[0].get_colors()
    nearest = [np.hypot(*(middles - point).T).argmin() for point in [(0, 3), (0.2, 3)]]
    assert colours[nearest, :3].argmax(axis=1).tolist() == [2, 0]
    assert ax.get_xlabel() == "east"
    plt.close("all")


def test_fit_resolves_detail_beyond_the_laplacian_eigenfunctions():
    network = make_network(edges=[(0, 1), (1, 2), (1, 3)], lengths=[4, 3, 1])
    t, rng = network.sample(800, np.random.default_rng(0)), np.random.default_rng(1)
    g = np.sin(17 * network.distance([0, 0], t))
    assert np.mean((mp.fit(g + 0.3 * rng.normal(size=800), None, t, network).g(t) - g) ** 2) < 0.04


def test_layout_without_coordinates_keeps_edge_lengths():
    network = make_network(edges=[(0, 1), (1, 2), (1, 3)], lengths=[4, 3, 2])
    ends = network.compute_layout(network.segments.reshape(-1, 2)).reshape(-1, 2, 2)
    assert np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1).sum() == pytest.approx(9, rel=0.15)
    np.testing.assert_allclose(*network.compute_layout(np.array([[0, 1.0], [2, 0]])))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs one of"),
        ({"edges": [(0, 1)]}, "needs lengths="),
        ({"edges": [0, 1], "lengths": [1]}, "two nodes in each row"),
        ({"edges": [(0, None)], "lengths": [1]}, "edge 0 has a missing node"),
        ({"edges": [(0, 1)], "lengths": [1, 2]}, "each of the 1 edges"),
        ({"edges": [(0, 1), (1, 2)], "lengths": [1, 0]}, "edge 1 has the length 0"),
        ({"edges": [(0, 1)], "lengths": [1], "tolerance": 1}, "takes no tolerance"),
        ({"edges": [(1, 2)], "vertices": [(0, 0), (1, 1)]}, "numbered 0 to 1"),
        ({"lines": json.dumps(shapely.box(0, 0, 1, 1).__geo_interface__)}, "but holds Polygon"),
        ({"lines": [[(0, 0), (0, 0)]]}, "no length"),
        ({"path": "absent.shp"}, "cannot read 'absent.shp'"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(mp.InputError, match=message):
        make_network(**options)


@pytest.mark.parametrize(
    ("options", "point", "message"),
    [
        ({"edges": [(0, 1)], "lengths": [4]}, [1, 0.5], "not the index of an edge"),
        ({"edges": [(0, 1)], "lengths": [4]}, [0, 3], "fraction 3 is outside"),
        ({"lines": RIVER}, [2, 3], r"1.8 from the network, whose nearest point is \(0.2, 3\)"),
    ],
)
def test_invalid_points_are_rejected(options, point, message):
    network, points = make_network(**options), np.array([[0, 0.5], point])
    assert network.contains(points).tolist() == [True, False]
    with pytest.raises(mp.PointError, match=f"row 1.*{message}"):
        network.check_points(points)
