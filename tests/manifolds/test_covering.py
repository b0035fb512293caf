import math

import numpy as np
import pytest
from manifold_zoo import ZOO, BareSphere, draw

import manifold_plm as mp


@pytest.mark.parametrize(
    ("dim", "curvature", "radius", "volume"),
    [
        (1, 0, 2, 4),
        (3, 0, 2, 32 * math.pi / 3),
        (2, 1, 1, 2 * math.pi * (1 - math.cos(1))),
        (2, 0.25, 100, 16 * math.pi),
        (5, 1, math.pi, math.pi**3),
        (2, -1, 1e-8, math.pi * 1e-16),
        (3, -1, 2, math.pi * (math.sinh(4) - 4)),
        (2, -1, 300, 2 * math.pi * (math.cosh(300) - 1)),
        (100, 0, 1, math.pi**50 / math.factorial(50)),
        (3, -1, 1e4, math.inf),
        (3, 1, 0, 0),
    ],
)
def test_model_ball_volume(dim, curvature, radius, volume):
    assert mp.model_ball_volume(dim, curvature, radius) == pytest.approx(volume, rel=1e-11, abs=0)


def test_closed_forms():
    assert mp.covering_number_bound("circle", 1) == pytest.approx(2 * math.pi)
    assert mp.covering_number_bound("sphere", 0.5) == pytest.approx(2 / (1 - math.cos(0.25)))
    assert mp.covering_number_bound(ZOO["euclidean3"], 0.5, diameter=2) == pytest.approx(8**3)
    assert mp.covering_number_bound("sphere", 100) == 1


def test_positive_curvature_bounds_the_diameter():
    assert mp.covering_number_bound(BareSphere(), 0.3) == mp.covering_number_bound("sphere", 0.3)


@pytest.mark.parametrize("name", [name for name in ZOO if ZOO[name].ricci_lower_bound > -math.inf])
def test_nets_never_exceed_the_bound(name):
    manifold, points = ZOO[name], draw(name, 0, n=80)
    extent = manifold.distance(points[:, None], points[None]).max()
    bounded = getattr(manifold, "diameter", math.inf) < math.inf
    for delta in extent * np.array([0.25, 0.5, 0.99, 3]):
        bound = mp.covering_number_bound(manifold, delta, None if bounded else extent + delta / 2)
        assert len(mp.delta_net(manifold, points, delta)) <= bound


def test_the_bound_is_attained_on_the_circle():
    net = mp.delta_net(ZOO["hours"], np.arange(24.0), 3)
    assert len(net) == 8 <= mp.covering_number_bound(ZOO["hours"], 3) < 8.001


def test_entropy():
    assert mp.entropy_bound("circle", 0.5) == pytest.approx(math.log(17 * 13 ** (8 * math.pi)))
    assert mp.entropy_bound("sphere", 0.005) / mp.entropy_bound("sphere", 0.01) == pytest.approx(
        4, rel=1e-3
    )


def test_bad_arguments():
    with pytest.raises(mp.InputError, match="pass diameter="):
        mp.covering_number_bound("cylinder", 0.5)
    with pytest.raises(mp.InputError, match="delta must be"):
        mp.entropy_bound("sphere", 0)
