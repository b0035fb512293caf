"""geomstats spaces by name, against instances that are made directly."""

import numpy as np
import pytest
from scipy.linalg import eigvalsh

import manifold_plm as mp
from manifold_plm.testing import NotVerifiedWarning, check_manifold
from manifold_plm_plugins.geomstats_import import import_geomstats
from manifold_plm_plugins.geomstats_numerical import NumericalSpace

SPHERE = {"space": "Hypersphere", "space_options": {"dim": 2}}
CURVES = {"space": "DiscreteCurvesStartingAtOrigin", "space_options": {"k_sampling_points": 4}}


def make_space(space, metric=None, **space_options):
    return mp.get_manifold("geomstats", space=space, space_options=space_options, metric=metric)


def test_names_select_closed_forms():
    get = mp.get_manifold
    assert make_space("SPDMatrices", "SPDBuresWassersteinMetric", n=3) == get(
        "spd", n=3, metric="bures_wasserstein"
    )
    assert make_space("SpecialOrthogonal", n=4) == get("special_orthogonal", n=4)
    shapes = make_space("PreShapeSpace", "KendallShapeMetric", k_landmarks=5, ambient_dim=3)
    assert shapes == get("kendall", k=5, ambient_dim=3)
    assert make_space("ProductManifold", factors=[SPHERE, SPHERE]) == mp.product("sphere", "sphere")


def test_metric_options_reach_the_metric():
    module = import_geomstats("full_rank_correlation_matrices")
    space = module.FullRankCorrelationMatrices(4, equip=False)
    space.equip_with_metric(module.OffLogMetric, gamma=3.0)
    options = {"space_options": {"n": 4}, "metric": "OffLogMetric", "metric_options": {"gamma": 3}}
    manifold = mp.get_manifold("geomstats", space="FullRankCorrelationMatrices", **options)
    a, b = manifold.sample(2, np.random.default_rng(0))
    assert manifold.distance(a, b) == pytest.approx(
        space.metric.dist(a.reshape(4, 4), b.reshape(4, 4))
    )


def test_complex_entries_are_pairs_of_coordinates():
    manifold = make_space("HPDMatrices", n=2)
    a, b = np.array([[[2, 1j], [-1j, 3]], [[1, 0.2 - 0.5j], [0.2 + 0.5j, 1]]])
    points = manifold.check_points(np.array([a.ravel(), b.ravel()]).view(float))
    assert (manifold.dim, manifold.n_coords) == (4, 8)
    assert manifold.distance(*points) == pytest.approx(np.linalg.norm(np.log(eigvalsh(a, b))))


def test_constants_are_needed_only_by_the_kernel_methods(monkeypatch):
    manifold, rng = mp.get_manifold("geomstats", **CURVES), np.random.default_rng(0)
    t, x = manifold.sample(100, rng), rng.normal(size=100)
    y = 2 * x + np.cos(manifold.distance(t[0], t)) + 0.1 * rng.normal(size=100)
    with pytest.raises(mp.InputError, match="'gm' and 'ls' need. Pass injectivity_radius="):
        mp.fit(y, x, t, manifold, method="gm")
    with_radius = mp.get_manifold("geomstats", **CURVES, injectivity_radius=5)
    assert mp.fit(y, x, t, with_radius, "ls", 0.6).params.iloc[0] == pytest.approx(2, abs=0.1)
    monkeypatch.delattr(NumericalSpace, "_compute_jacobian")
    for space in manifold, with_radius:
        assert mp.fit(y, x, t, space).params.iloc[0] == pytest.approx(2, abs=0.05)


def test_kit_does_not_verify_a_space_without_density():
    with pytest.warns(NotVerifiedWarning, match="Pass injectivity_radius="):
        report = check_manifold(make_space("UnivariateNormalDistributions"))
    assert report.unverified == ("density_value",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": "Hypersfere"}, "not the name of a space class.*Hypersphere"),
        ({"space": "pathlib.Path"}, "not the name of a space class"),
        ({"space": "SymMatrixLog"}, "not the name of a space class"),  # a class of another kind
        ({"space": "CubicSpline"}, "not the name of a space class"),  # geomstats only imports it
        (SPHERE | {"metric": "Hypersphere"}, "not the name of a metric class"),
        (
            {"space": "Landmarks", "space_options": {"ambient_manifold": {"space": "dict"}}},
            "'dict'",
        ),
        ({"space": "Stiefel"}, "Its options are: n, p"),
        ({"space": "Stiefel", "space_options": [4, 2]}, "space_options must be a dict"),
        (CURVES | {"metric": "ElasticMetric"}, "Its options are: a, b"),
        ({"space": "Minkowski", "space_options": {"dim": 2}}, "indefinite"),
        ({"space": "FullRankCorrelationMatrices", "space_options": {"n": 3}}, "no working dist"),
    ],
)
def test_invalid_names_and_options_are_rejected(options, message):
    with pytest.raises(mp.InputError, match=message):
        mp.get_manifold("geomstats", **options)
