"""On the built-in spaces of up to three dimensions, no array of a file holds a training point."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from saved_models import SPACES
from scipy.spatial import KDTree

import manifold_plm as mp
from manifold_plm.geometry.capabilities import working_form
from manifold_plm.geometry.protocol import factors_of
from manifold_plm.geometry.rounding import round_points

ROW_COUNT = 201  # odd, so that a median is one of the values
# The index of each row's point among random ones.
DESIGNS = {
    "distinct": np.arange(ROW_COUNT),
    "tied": np.arange(ROW_COUNT) % 15,
    "point_mass": np.maximum(np.arange(ROW_COUNT) - 150, 0),
}


def save_and_read_arrays(result, directory):
    result.save(directory / "model.plm")
    with zipfile.ZipFile(directory / "model.plm") as archive:
        return [np.load(archive.open(name)) for name in archive.namelist() if ".npy" in name]


def count_stored_points(arrays, points):
    """Count the runs of stored values, along either axis of an array, that equal some point."""
    values = np.concatenate([a.ravel(order) for a in arrays if a.dtype == float for order in "CF"])
    windows = sliding_window_view(values[np.isfinite(values)], points.shape[1])
    tolerance = 1e-11 * np.abs(points).max()
    return int(np.sum(KDTree(points).query(windows, distance_upper_bound=tolerance)[0] < np.inf))


def test_every_built_in_space_is_covered():
    # The option of "geomstats" is an object, which a file cannot hold.
    assert set(mp.available_manifolds()) <= {"geomstats", *(name for name, _ in SPACES.values())}


@pytest.mark.filterwarnings("ignore::manifold_plm.ManifoldPLMWarning")
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("space", SPACES)
def test_file_holds_no_training_point(space, design, tmp_path):
    name, options = SPACES[space]
    manifold, rng = mp.get_manifold(name, **options), np.random.default_rng(0)
    t, x = manifold.sample(ROW_COUNT, rng)[DESIGNS[design]], rng.normal(size=ROW_COUNT)
    distances = manifold.distance(t[:1], t)
    is_near = distances < np.quantile(distances, 0.3)
    y = x + 3 * is_near + rng.normal(size=ROW_COUNT) * np.where(is_near, 0.5, 0.05)
    result = mp.fit(y, x, t, manifold)
    arrays, t = save_and_read_arrays(result, tmp_path), result.sample.t
    assert manifold.dim <= 3
    embedding = result.g_hat.terms[0].embedding
    for factor, (_, columns) in zip(embedding.factors, factors_of(manifold), strict=True):
        working = working_form(factor.manifold, t[:, columns])[1]
        for points in (t[:, columns], working, factor.embed(working).T):
            assert count_stored_points(arrays, points) == 0
    standardized = embedding.transform(t).coordinates.T
    # The ends of a line are at -1 and 1 by construction, and other arrays hold such numbers.
    standardized = standardized[~np.isin(standardized.round(9), [-1, 1]).all(axis=1)]
    assert count_stored_points(arrays, standardized) == 0


def test_counter_finds_points_in_rows_and_in_columns():
    points = np.random.default_rng(0).normal(size=(10, 3))
    assert count_stored_points([points[:4], points[4:6].T.copy()], points) == 6


def test_file_holds_no_training_latitude_or_longitude(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"lat": rng.uniform(51, 52, 300), "lon": rng.uniform(-1, 0, 300)})
    data["x"] = rng.normal(size=300)
    data["y"] = data.x + np.sin(6 * data.lat) + 0.2 * rng.normal(size=300)
    arrays = save_and_read_arrays(mp.fit_formula("y ~ x + earth(lat, lon)", data), tmp_path)
    assert count_stored_points(arrays, data[["lat", "lon"]].to_numpy().reshape(-1, 1)) == 0


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("euclidean", np.arange(161.0)[:, None]),  # the grid step is exactly 2
        ("earth", np.column_stack([np.linspace(-90, 90, 50), np.linspace(-180, 180, 50)])),
        ("earth", np.column_stack([np.full(50, 90.0), np.linspace(-180, 180, 50)])),
        ("polar", np.column_stack([np.linspace(0, 6, 50), np.arange(50) // 10])),
        ("sphere", np.vstack([np.eye(3), -np.eye(3)])),
    ],
)
def test_rounding_moves_points_on_grids_and_boundaries_slightly(name, points):
    manifold = mp.get_manifold(name)
    rounded = round_points(manifold, points)
    np.testing.assert_allclose(manifold.check_points(rounded), rounded)
    assert KDTree(points).query(rounded)[0].min() > 1e-7
    assert np.abs(rounded - points).max() < np.ptp(points, axis=0).max() / 50


def test_outline_retains_the_values_that_label_slices(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(0, 6, (300, 3)), columns=["a", "b", "y"])
    data["year"] = rng.integers(2020, 2024, 300)
    mp.fit_formula("y ~ torus(a, b):euclidean(year)", data).save(tmp_path / "model.plm")
    points = mp.load(tmp_path / "model.plm").outlines[0].points
    assert set(points[:, 2]) == {2020, 2021, 2022, 2023}
    assert not np.isin(points[:, :2], data[["a", "b"]]).any()
