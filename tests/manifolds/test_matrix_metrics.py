"""The Bures-Wasserstein and correlation metrics, against geomstats and against SciPy."""

import numpy as np
import pytest
from scipy.linalg import sqrtm

import manifold_plm as mp
from manifold_plm_plugins.geomstats_import import import_geomstats
from manifold_plm_plugins.geomstats_numerical import NumericalSpace


def sample_pairs(manifold, count=6):
    return manifold.sample(2 * count, np.random.default_rng(0)).reshape(2, count, -1)


@pytest.mark.parametrize("n", [2, 4])
def test_bures_wasserstein_agrees_with_geomstats(n):
    module = import_geomstats("spd_matrices")
    space = module.SPDMatrices(n, equip=False).equip_with_metric(module.SPDBuresWassersteinMetric)
    reference = NumericalSpace(space, 1.0, 0.0)
    manifold = mp.get_manifold("spd", n=n, metric="bures_wasserstein")
    a, b = sample_pairs(manifold)
    np.testing.assert_allclose(manifold.distance(a, b), reference.distance(a, b), 1e-10)
    np.testing.assert_allclose(manifold.volume_density(a, b), reference.volume_density(a, b), 1e-6)


def test_bures_wasserstein_of_singular_matrices_follows_the_trace_formula():
    factors = np.random.default_rng(0).normal(size=(50, 3, 8))
    factors -= factors.mean(axis=1, keepdims=True)
    matrices = factors @ factors.mT
    manifold = mp.get_manifold("spd", n=3, metric="bures_wasserstein")
    manifold = manifold.for_sample(matrices, "abcdefghi")
    a, b = matrices[:2] + 1e-12 * np.eye(3)
    expected = np.trace(a + b - 2 * sqrtm(sqrtm(a) @ b @ sqrtm(a))).real ** 0.5
    assert manifold.rank == 2
    assert manifold.distance(a.ravel(), b.ravel()) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("metric", "class_name", "options"),
    [
        ("off_log", "OffLogMetric", {"alpha": 1.0, "beta": 0.0, "gamma": 0.0}),
        ("euclidean_cholesky", "EuclideanCholeskyMetric", {}),
    ],
)
def test_correlation_agrees_with_geomstats(metric, class_name, options):
    module = import_geomstats("full_rank_correlation_matrices")
    space = module.FullRankCorrelationMatrices(5, equip=False)
    space.equip_with_metric(getattr(module, class_name), **options)
    manifold = mp.get_manifold("correlation", n=5, metric=metric)
    a, b = sample_pairs(manifold)
    expected = space.metric.dist(a.reshape(-1, 5, 5), b.reshape(-1, 5, 5))
    np.testing.assert_allclose(manifold.distance(a, b), expected, 1e-10)


def test_correlation_of_two_variables_is_fisher_z():
    distance = mp.get_manifold("correlation", triangle=True).distance([0.9], [-0.2])
    assert distance == pytest.approx(2**0.5 * (np.arctanh(0.9) - np.arctanh(-0.2)))


@pytest.mark.parametrize("n", [3, 6, 9])  # 6 × 6 and the triangle of 9 × 9 both have 36 entries
def test_correlation_matrices_and_triangles_give_the_same_fit(n):
    rng = np.random.default_rng(0)
    rows = mp.get_manifold("correlation", n=n).sample(80, rng)
    matrices, y = rows.reshape(-1, n, n), 3 * rows[:, 1] + 0.1 * rng.normal(size=80)
    reference = mp.fit(y, None, matrices, "correlation")
    for t in rows, matrices[:, *np.triu_indices(n, 1)]:
        result = mp.fit(y, None, t, "correlation")
        assert result.sample.manifold.n == n
        np.testing.assert_allclose(result.g(matrices), reference.g(matrices), atol=1e-4)


@pytest.mark.parametrize(
    ("point", "message"),
    [
        ([4, 1, 1, 1], "4 on its diagonal.*'spd'"),
        ([0, 0.5, 0.5, 0], "set the diagonal to 1"),
        ([1, 0.5, 0, 1], "not symmetric"),
        ([1, 1, 1, 1], "not positive definite"),
    ],
)
def test_invalid_correlation_matrix_is_rejected(point, message):
    with pytest.raises(mp.PointError, match=f"row 1: .*{message}"):
        mp.get_manifold("correlation").check_points(np.array([[1, 0, 0, 1], point]))
