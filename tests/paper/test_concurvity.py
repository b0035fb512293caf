"""Covariates that are smooth functions of t are refused, and all others are not."""

import numpy as np
import pytest

import manifold_plm as mp
from manifold_plm.data.concurvity import require_own_variation
from manifold_plm.data.inputs import build_sample


def check(x, t, manifold, **options):
    require_own_variation(
        build_sample(np.arange(len(x)), x, t, mp.get_manifold(manifold, **options))
    )


def wind(n):
    rng = np.random.default_rng(n)
    angle, speed = rng.uniform(0, 2 * np.pi, n), 5 * rng.weibull(2, n)
    return angle, speed, rng.normal(size=n)


@pytest.mark.parametrize("n", [200, 5000])
@pytest.mark.parametrize(
    "function",
    [
        lambda angle, speed: np.cos(angle),
        lambda angle, speed: 1e6 + np.sin(3 * angle),
        lambda angle, speed: speed * np.cos(angle),
        lambda angle, speed: np.log1p(speed),
    ],
)
def test_smooth_functions_are_refused_in_any_unit(n, function):
    angle, speed, noise = wind(n)
    x = np.column_stack([noise, function(angle, speed)])
    speed[3] = 1048
    for t, period in (([angle, speed], 2 * np.pi), ([np.degrees(angle) - 137, 3.6 * speed], 360)):
        with pytest.raises(mp.InputError, match="Not identifiable: 'x2' is a smooth function"):
            check(x, np.column_stack(t), "cylinder", period=period)


def test_a_combination_is_named():
    angle, speed, noise = wind(200)
    with pytest.raises(mp.InputError, match="combination of 'x1'[^2]+'x3' is"):
        check(np.column_stack([noise, speed, 100 * (noise + np.cos(angle))]), angle, "circle")


def test_a_polar_length_a_compass_and_a_sphere():
    angle, speed, _ = wind(300)
    compass = np.round(angle * 8 / np.pi) * np.pi / 8
    points = mp.get_manifold("sphere").sample(300, np.random.default_rng(0))
    for case in [
        (speed, np.column_stack([angle, speed]), "polar"),
        (np.cos(compass), compass, "circle"),
        (np.exp(points[:, 0] * points[:, 2]), points, "sphere"),
    ]:
        with pytest.raises(mp.InputError, match="smooth function"):
            check(*case)


@pytest.mark.parametrize("n", [20, 200, 5000])
def test_a_little_variation_of_its_own_is_enough(n):
    angle, speed, noise = wind(n)
    t, site, first = np.column_stack([angle, speed]), np.arange(n) % 10, np.arange(n) == 0
    for x, points in [
        (np.cos(angle) + 0.01 * noise, t),
        (np.column_stack([noise, first, np.roll(first, 1)]), t),
        (np.column_stack([noise, noise + first]), t),
        (noise + 1e9 * first, t),
        (noise[site], t[site]),
    ]:
        check(x, points, "cylinder")
    with pytest.raises(mp.InputError, match="smooth function"):
        check(np.cos(angle), angle, "circle")
