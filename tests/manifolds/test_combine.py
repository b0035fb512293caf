import math
import pickle

import numpy as np
import pytest
from manifold_zoo import BareSphere

import manifold_plm as mp
from manifold_plm.geometry.protocol import HasEmbedding, factors_of

NEED_EVERY_PART = [
    "normal_coordinates",
    "embed",
    "sample",
    "diameter",
    "volume",
    "coordinate_names",
]


@pytest.mark.parametrize("name", NEED_EVERY_PART)
def test_capabilities_are_those_of_the_parts(name):
    full = mp.scaled(mp.product("sphere", "circle"), 2)
    bare = mp.scaled(mp.product(BareSphere(), "circle"), 2)
    for copy in (
        (lambda manifold: manifold),
        (lambda manifold: pickle.loads(pickle.dumps(manifold))),
    ):
        assert hasattr(copy(full), name)
        assert not hasattr(copy(bare), name)
    assert isinstance(full, HasEmbedding)
    assert not isinstance(bare, HasEmbedding)


def test_checks_apply_to_the_parts_that_have_them():
    assert not hasattr(mp.product(BareSphere(), BareSphere()), "check_points")
    assert not hasattr(mp.scaled("sphere", 2), "factors")
    manifold = mp.product(BareSphere(), "earth", "polar")
    points = np.tile([0, 0, 1, 10, 20, np.nan, 0], (4, 1))
    assert np.isfinite(manifold.fill_gaps(points)).all()
    points[3, 3], points[2, 6] = 100, -1
    points[2, 5] = 1
    with pytest.raises(mp.PointError, match="row 2, coordinate 6: the length"):
        manifold.check_points(points)
    with pytest.raises(mp.InputError, match="'lon', 'lat'"):
        manifold.check_sample(points, ["x", "y", "z", "lon", "lat", "angle", "speed"])


def test_constants():
    manifold = mp.product(mp.scaled("sphere", 2), mp.get_manifold("sphere", dim=3))
    assert (manifold.dim, manifold.n_coords) == (5, 7)
    assert manifold.injectivity_radius == math.pi
    assert manifold.ricci_lower_bound == 0.25
    assert manifold.diameter == pytest.approx(math.pi * math.sqrt(5))
    assert manifold.volume == pytest.approx(16 * math.pi * 2 * math.pi**2)


def test_a_rescaled_product_keeps_a_bandwidth_for_each_factor():
    parts = factors_of(mp.scaled(mp.product("cylinder", "sphere"), 3))
    assert [part.injectivity_radius for part, _ in parts] == [3 * math.pi, math.inf, 3 * math.pi]


def test_equality_follows_the_geometry():
    assert mp.product("circle", "euclidean") == mp.get_manifold("cylinder")
    assert mp.get_manifold("cylinder", period=360) != mp.get_manifold("cylinder")
    assert len({mp.scaled("torus", 2), mp.scaled("torus", 2), mp.scaled("torus", 3)}) == 2


def test_charts():
    kinds = {"circle": "curve", "cylinder": "compass", "torus": "plane", "earth": "map"}
    assert {name: mp.scaled(name, 2).chart.kind for name in kinds} == kinds
    assert [axis.column for axis in mp.product("euclidean", "circle").chart.axes] == [0, 1]
    assert mp.product("circle", "sphere").chart is None


def test_bad_arguments():
    with pytest.raises(mp.InputError, match="at least one"):
        mp.product()
    with pytest.raises(mp.InputError, match="factor must be"):
        mp.scaled("sphere", 0)
