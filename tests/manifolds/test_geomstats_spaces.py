"""The adapter against geomstats' own distances, and its numerical density against closed forms."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pytest

import manifold_plm as mp
from manifold_plm.testing import check_manifold
from manifold_plm_plugins.geomstats_import import geomstats_space, import_geomstats
from manifold_plm_plugins.geomstats_numerical import NumericalSpace


def new(path, *arguments):
    return geomstats_space.__wrapped__(path, *arguments)


def adapt(space, **constants):
    return mp.get_manifold("geomstats", space=space, **constants)


def spd(metric):
    space = new("spd_matrices.SPDMatrices", 2, False)
    space.equip_with_metric(getattr(import_geomstats("spd_matrices"), metric))
    return space


def shapes(k, ambient_dim):
    preshapes = new("pre_shape.PreShapeSpace", k, ambient_dim)
    preshapes.equip_with_group_action("rotations")
    return preshapes.equip_with_quotient()


def quarter_metric():
    space = new("hypersphere.Hypersphere", 2)
    space.metric = new("scalar_product_metric.ScalarProductMetric", space, 0.25)
    return space


def weighted_copies():
    space = new("nfold_manifold.NFoldManifold", SPHERE, 2, False)
    space.equip_with_metric(import_geomstats("nfold_manifold").NFoldMetric, scales=[1.0, 4.0])
    return space


SPHERE = new("hypersphere.Hypersphere", 2)
KNOWN = {
    "euclidean": new("euclidean.Euclidean", 3),
    "sphere": SPHERE,
    "hyperboloid": new("hyperboloid.Hyperboloid", 3),
    "ball": new("poincare_ball.PoincareBall", 2),
    "half_space": new("poincare_half_space.PoincareHalfSpace", 3),
    "affine": spd("SPDAffineMetric"),
    "log_euclidean": spd("SPDLogEuclideanMetric"),
    "so3": new("special_orthogonal.SpecialOrthogonal", 3),
    "so4": new("special_orthogonal.SpecialOrthogonal", 4),
    "so3_vectors": new("special_orthogonal.SpecialOrthogonal", 3, "vector"),
    "grassmannian": new("grassmannian.Grassmannian", 4, 2),
    "kendall": shapes(4, 2),
    "scaled": quarter_metric(),
    "product": new("product_manifold.ProductManifold", [SPHERE, new("euclidean.Euclidean", 1)]),
    "copies": new("nfold_manifold.NFoldManifold", SPHERE, 2),
    "weighted_copies": weighted_copies(),
}


def some_pairs(manifold, n=4):
    rng = np.random.default_rng(0)
    return manifold.sample(n, rng), manifold.sample(n, rng)


@pytest.mark.parametrize("name", KNOWN)
def test_known_spaces_get_closed_forms_that_agree_with_geomstats(name):
    space, manifold = KNOWN[name], adapt(KNOWN[name])
    numerical, (a, b) = NumericalSpace(space, 1.0, -10.0), some_pairs(manifold)
    assert not isinstance(manifold, NumericalSpace)
    assert manifold.dim == numerical.dim
    assert space.belongs(a.reshape(-1, *space.shape), 1e-9).all()
    np.testing.assert_allclose(manifold.distance(a, b), numerical.distance(a, b), atol=1e-7)
    np.testing.assert_allclose(manifold.volume_density(a, b), numerical.volume_density(a, b), 1e-5)


def test_wrong_constants_are_not_inherited():
    assert adapt(KNOWN["so4"]).injectivity_radius == math.pi
    assert adapt(KNOWN["scaled"]).injectivity_radius == math.pi / 2


def test_invalid_constants_are_rejected():
    with pytest.raises(mp.InputError, match="pass injectivity_radius= with ricci_lower_bound="):
        adapt(spd("SPDEuclideanMetric"), ricci_lower_bound=0)
    with pytest.raises(mp.InputError, match="injectivity_radius must be"):
        adapt(spd("SPDEuclideanMetric"), injectivity_radius=-1, ricci_lower_bound=0)


def test_unusable_spaces():
    with pytest.raises(mp.InputError, match="pass space="):
        mp.get_manifold("geomstats")
    with pytest.raises(mp.InputError, match="equipped"):
        adapt(new("spd_matrices.SPDMatrices", 2, False))
    constants = {"injectivity_radius": 1, "ricci_lower_bound": 0}
    with pytest.raises(mp.InputError, match="indefinite"):
        adapt(new("minkowski.Minkowski", 2), **constants)
    with pytest.raises(mp.InputError, match="intrinsic=True"):
        adapt(new("hypersphere.Hypersphere", 2, True))


def test_a_space_without_the_needed_maps_is_refused_at_once():
    class OnlyInnerProducts(import_geomstats("riemannian_metric").RiemannianMetric):
        def metric_matrix(self, base_point):
            return np.broadcast_to(np.eye(2), (*base_point.shape[:-1], 2, 2))

    plane = new("euclidean.Euclidean", 2, False)
    plane.equip_with_metric(OnlyInnerProducts)
    for space, lacking in [
        (plane, "exp"),
        (new("special_orthogonal.SpecialOrthogonal", 2, "vector"), "to_tangent and inner_product"),
        (new("full_rank_correlation_matrices.FullRankCorrelationMatrices", 3), "log and dist"),
    ]:
        with pytest.raises(mp.InputError, match=f"has no working {lacking} "):
            adapt(space, injectivity_radius=1, ricci_lower_bound=0)


def test_a_subclass_is_not_mistaken_for_its_parent():
    class HypersphereMetric(type(SPHERE.metric)):
        pass

    space = new("hypersphere.Hypersphere", 2)
    space.equip_with_metric(HypersphereMetric)
    assert isinstance(adapt(space, injectivity_radius=1, ricci_lower_bound=0), NumericalSpace)


def test_a_numerical_space_conforms():
    preshapes = adapt(
        new("pre_shape.PreShapeSpace", 3, 2), injectivity_radius=math.pi, ricci_lower_bound=2
    )
    assert "density_value" in check_manifold(preshapes).passed


def test_coordinates_may_jump():
    """These geodesics end on the seams of a flat Klein bottle."""
    bottle = adapt(new("klein_bottle.KleinBottle"), injectivity_radius=0.5, ricci_lower_bound=0)
    t, s = np.array([[0.2, 0.3], [0.5, 0.9]]), np.array([[0.0, 0.3], [0.5, 0.0]])
    np.testing.assert_allclose(bottle.volume_density(t, s), 1, rtol=1e-8)


def test_stiefel_frames_in_space_are_rotations():
    """Two orthonormal columns fix the third, and the canonical metric is the angle."""
    frames, rotations = (
        adapt(new("stiefel.Stiefel", 3, 2), ricci_lower_bound=0),
        adapt(KNOWN["so3"]),
    )
    a, b = some_pairs(rotations, n=12)
    near = rotations.distance(a, b) < frames.injectivity_radius
    a, b = a[near], b[near]
    t, s = (x.reshape(-1, 3, 3)[..., :2].reshape(-1, 6) for x in (a, b))
    np.testing.assert_allclose(frames.distance(t, s), rotations.distance(a, b), 1e-7)
    np.testing.assert_allclose(frames.volume_density(t, s), rotations.volume_density(a, b), 1e-6)


@pytest.mark.parametrize(("n", "p"), [(4, 1), (4, 2), (5, 3), (7, 2)])
def test_the_stiefel_distance_undoes_geomstats_exp(n, p):
    space, rng = new("stiefel.Stiefel", n, p), np.random.default_rng(0)
    frames, lengths = adapt(space, ricci_lower_bound=0), np.geomspace(1e-9, 0.88 * math.pi, 40)
    base = frames.sample(40, rng).reshape(-1, n, p)
    vectors = space.to_tangent(rng.standard_normal(base.shape), base)
    vectors *= (lengths / space.metric.norm(vectors, base))[:, None, None]
    ends = space.metric.exp(vectors, base)
    distance = frames.distance(base.reshape(40, -1), ends.reshape(40, -1))
    np.testing.assert_allclose(distance, lengths, atol=1e-13)


def test_an_adapted_space_unpickles_in_a_new_process():
    manifold = adapt(new("stiefel.Stiefel", 4, 2), ricci_lower_bound=0)
    t, s = manifold.sample(2, np.random.default_rng(0))
    script = (
        "import pickle, sys; manifold, t, s = pickle.load(sys.stdin.buffer); "
        "print(manifold.volume_density(t, s))"
    )
    payload = pickle.dumps((manifold, t, s))
    output = subprocess.check_output([sys.executable, "-c", script], input=payload)
    assert float(output) == pytest.approx(manifold.volume_density(t, s))


def test_stiefel():
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    frames = pickle.loads(pickle.dumps(adapt(new("stiefel.Stiefel", 4, 2), ricci_lower_bound=0)))
    assert {"density_value", "injectivity_radius"} <= set(check_manifold(frames).passed)
    t, _ = some_pairs(frames, n=3)
    np.testing.assert_allclose(frames.check_points(t.round(5)), t, atol=1e-5)
    with pytest.raises(mp.PointError, match="row 1: .*Stiefel"):
        frames.check_points(t * [[1], [2], [1]])
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002
