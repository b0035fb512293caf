"""Laws on points that Hypothesis chooses, for every registered name, products and rescalings."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from manifold_zoo import ZOO

import manifold_plm as mp
from manifold_plm.geometry.capabilities import working_form

quick = settings(max_examples=12, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**32)
# The second point is pulled toward the first by this share, to make equal and close pairs.
shares = st.sampled_from([None, 0.0, 1e-12, 1e-9, 1e-6, 1e-4])
registered = st.sampled_from([ZOO[name] for name in mp.available_manifolds()])
combined = st.recursive(
    registered,
    lambda parts: (
        st.builds(mp.product, parts, parts) | st.builds(mp.scaled, parts, st.floats(1e-3, 1e3))
    ),
    max_leaves=3,
)


def assert_laws(manifold, seed, share):
    rng = np.random.default_rng(seed)
    a, b, c = (manifold.sample(20, rng) for _ in range(3))
    if share is not None:
        is_label = (a % 1 == 0).all(axis=0)  # the edge of a network
        b = manifold.check_points(a + share * (b - a) * ~is_label)
    ab, ac, bc = manifold.distance(a, b), manifold.distance(a, c), manifold.distance(b, c)
    close = {"rtol": 1e-11, "atol": 1e-12 * ac.max()}
    if error := getattr(manifold, "distance_tolerance", 0):
        close = {"rtol": 2 * error, "atol": 1e-4 * ac.max()}
    assert (ab >= 0).all()
    assert (np.abs(ac - bc) <= ab + close["atol"] + error * (ac + bc)).all()
    np.testing.assert_allclose(manifold.distance(b, a), ab, **close)
    np.testing.assert_allclose(manifold.distance(a, a), 0, **close)
    np.testing.assert_allclose(manifold.volume_density(a, a), 1, rtol=1e-12)
    np.testing.assert_allclose(
        manifold.volume_density(a, b), manifold.volume_density(b, a), rtol=1e-9, atol=1e-12
    )
    if hasattr(manifold, "normal_coordinates"):
        logs = manifold.normal_coordinates(a, b)
        np.testing.assert_allclose(np.linalg.norm(logs, axis=1), ab, **close)
    if hasattr(manifold, "embed"):
        chords = np.linalg.norm(manifold.embed(a) - manifold.embed(b), axis=1)
        assert (chords <= ab + close["atol"]).all()
    for twin in pickle.loads(pickle.dumps(manifold)), copy.deepcopy(manifold):
        np.testing.assert_array_equal(twin.distance(a, b), ab)


@pytest.mark.parametrize("name", ZOO)
@quick
@given(seeds, shares)
def test_laws_on_each_manifold(name, seed, share):
    assert_laws(ZOO[name], seed, share)


@settings(quick, max_examples=100)
@given(combined, seeds, shares)
def test_laws_on_products_and_rescalings(manifold, seed, share):
    assert_laws(manifold, seed, share)


@pytest.mark.parametrize(
    ("name", "options", "centre"),
    [
        ("kendall", {"k": 30}, np.sin(np.arange(60.0) ** 2)),
        ("hyperbolic", {}, [np.cosh(8), 0.6 * np.sinh(8), 0.8 * np.sinh(8)]),
        ("spd", {}, [1e6, 500, 500, 1]),
    ],
)
def test_an_adapted_embedding_is_tight_near_the_data_and_safe_elsewhere(name, options, centre):
    manifold, rng = mp.scaled(mp.get_manifold(name, **options), 3), np.random.default_rng(0)
    cloud = centre * (1 + 1e-5 * rng.standard_normal((200, len(centre))))
    working, cloud = working_form(manifold, manifold.check_points(cloud))
    embed = pickle.loads(pickle.dumps(working.embedding_for(cloud)))
    anywhere = manifold.sample(200, rng)
    beside = manifold.check_points(anywhere + 1e-3 * (anywhere[::-1] - anywhere))
    elsewhere = [working_form(manifold, ends)[1] for ends in (anywhere, beside)]
    for a, b, least in [(cloud, cloud[::-1], 0.99), (*elsewhere, 0)]:
        ratio = np.linalg.norm(embed(a) - embed(b), axis=1) / working.distance(a, b)
        assert least <= ratio.min() <= ratio.max() <= 1 + 1e-6


@settings(quick, max_examples=100)
@given(st.floats(1e-3, 1e6), st.floats(-1, 1.5), st.floats(-1, 1.5))
def test_circle_distance_is_the_shortest_of_the_unrolled_ones(period, a, b):
    distance = mp.get_manifold("circle", period=period).distance([a * period], [b * period])
    assert distance / period == pytest.approx(min(abs(a - b + k) for k in range(-3, 4)), abs=1e-14)
