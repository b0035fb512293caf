"""β is right when x follows t, in any dimension."""

import numpy as np
import pytest
from crossings import BETA, Crossing
from default_samples import SixMembers, sphere_points
from scipy.spatial.transform import Rotation
from studies import TURN, assert_covers

import manifold_plm as mp


def test_x_follows_a_rough_g():
    def fit(rng, n=500):
        t = sphere_points(n, rng)
        g = 1.6 * np.sin(4 * t[:, 0]) * np.cos(3 * t[:, 1])
        return mp.fit(g + rng.normal(size=n), g + 0.3 * rng.normal(size=n), t, "sphere")

    assert_covers(fit, 0, samples=50, most_bias=0.06)


def test_slope_is_unbiased_when_x_follows_high_frequency_g():
    rng, n = np.random.default_rng(0), 20_000
    t = rng.uniform(0, TURN, n)
    g = np.sin(500 * t)
    result = mp.fit(g + rng.normal(size=n), g + 0.3 * rng.normal(size=n), t, "circle")
    assert abs(result.params.iloc[0]) < 3 * result.bse.iloc[0] < 0.1


def test_a_skewed_x_is_cleared_of_t_in_its_tail_too():
    def fit(rng, n=1500):
        t = rng.uniform(0, TURN, n)
        x = np.exp(np.sin(9 * t) + rng.normal(size=n))
        return mp.fit(0.3 * np.sin(9 * t) + rng.normal(size=n), x, t, "circle")

    assert_covers(fit, 0, samples=20, most_bias=0.006)


def angles(count):
    def draw(rng):
        t = rng.uniform(0, TURN, (400, count))
        return t, np.cos(t[:, 0]) + np.sin(t[:, 1]), "torus"

    return draw


def joints(rng):
    turns = [Rotation.random(400, rng) for _ in range(3)]
    t = np.hstack([each.as_quat() for each in turns])
    return t, turns[0].as_matrix()[:, 2, 2], mp.product(*["rotations"] * 3)


def covariances(rng):
    s = 0.1 * rng.normal(size=(400, 8, 8)) * np.exp(0.3 * rng.normal(size=(400, 1, 1)))
    values, vectors = np.linalg.eigh(s + s.swapaxes(1, 2))
    t = (vectors * np.exp(values)[:, None]) @ vectors.swapaxes(1, 2)
    return t.reshape(400, -1), np.linalg.norm(values, axis=1), "spd"


@pytest.mark.parametrize("draw", [angles(4), angles(7), joints, covariances])
def test_high_dimensions(draw):
    def fit(rng):
        t, z, manifold = draw(rng)
        z = (z - z.mean()) / z.std()
        x = z + rng.normal(size=400)
        return mp.fit(x + 2 * z + rng.normal(size=400), x, t, manifold)

    assert_covers(fit, 1, samples=10, least=0.7, most_bias=0.08)


@pytest.fixture(scope="module")
def ninth_sphere():
    rng, manifold = np.random.default_rng(1), mp.get_manifold("sphere", dim=9)
    t, x = manifold.sample(300, rng), rng.normal(size=300)
    g = 3 * t[:, 0] + 6 * t[:, 1] * t[:, 2]
    y = x + g + 0.5 * rng.normal(size=300)
    return y, x, t, g, manifold, mp.fit(y, x, t, manifold)


def test_high_dimensional_fit_needs_only_required_manifold_members(ninth_sphere):
    y, x, t, g, manifold, result = ninth_sphere
    bare = mp.fit(y, x, t, SixMembers(manifold))
    assert np.mean((bare.g() - g) ** 2) < 1.5 * np.mean((result.g() - g) ** 2) < 0.3


def test_high_dimensional_fit_gives_predictions_and_bands(ninth_sphere):
    y, x, t, g, manifold, result = ninth_sphere
    np.testing.assert_allclose(result.predict(x, t), result.fittedvalues, atol=1e-8)
    band = result.g_band()
    assert np.mean((band["lower"] < g) & (g < band["upper"])) > 0.85
    refitted = mp.fit(y, x, t, manifold, bandwidth=result.bandwidth)
    assert refitted.edf == pytest.approx(result.edf, rel=0.1)


def test_remote_point_in_high_dimension_is_unsupported():
    rng = np.random.default_rng(2)
    t = rng.normal(size=(200, 8))
    result = mp.fit(t[:, 0] + 0.1 * rng.normal(size=200), None, t, "euclidean")
    with pytest.warns(mp.ExtrapolationWarning, match="1 of 2"):
        values = result.g([[0] * 8, [100] + [0] * 7])
    np.testing.assert_allclose(values, [0, 100], rtol=0.1, atol=0.2)


@pytest.mark.xfail(strict=True, reason="In many dimensions g can take over the effects of groups")
def test_group_effects_do_not_increase_edf_in_high_dimension():
    rng, groups = np.random.default_rng(3), np.arange(400) // 10
    t = rng.normal(size=(40, 8))[groups] + 0.05 * rng.normal(size=(400, 8))
    y = rng.normal(size=40)[groups] + 0.3 * rng.normal(size=400)
    assert (
        2 * mp.fit(y, None, t, "euclidean", groups=groups).edf < mp.fit(y, None, t, "euclidean").edf
    )


@pytest.mark.parametrize("is_rough", [False, True])
def test_additive_g_is_recovered_in_four_dimensions(is_rough):
    rng = np.random.default_rng(4)
    t = rng.uniform(0, TURN, (800, 4))
    g = np.sin(4 * t[:, 0]) + np.cos(t[:, 0]) if is_rough else np.cos(t).sum(axis=1)
    result = mp.fit(g + 0.3 * rng.normal(size=800), None, t, "torus")
    assert np.mean((result.g() - g) ** 2) < 0.05


@pytest.mark.parametrize("radius", [0.02, 0.15])
def test_small_injectivity_radius_still_gives_accurate_slope(radius):
    rng, manifold = np.random.default_rng(5), SixMembers(mp.get_manifold("sphere"))
    t, x, manifold.injectivity_radius = sphere_points(300, rng), rng.normal(size=300), radius
    result = mp.fit(2 * x + t[:, 0] + rng.normal(size=300), x, t, manifold)
    assert abs(result.params.iloc[0] - 2) < 3 * result.bse.iloc[0] < 1


def test_a_rare_baseline_level_is_known_as_well_as_any_rare_level():
    rng = np.random.default_rng(6)
    t = rng.uniform(0, TURN, 3000)
    level = np.r_[0, 0, 0, 1 + rng.binomial(2, 0.5 + 0.4 * np.sin(3 * t[3:]))]
    result = mp.fit(np.sin(t) + rng.normal(size=3000), np.eye(4)[level, 1:], t, "circle")
    assert result.cov_params("theorem").iloc[0, 0] == pytest.approx(1 / 3, rel=0.2)


def starved(number, samples):
    """β̂ - β and its errors, for 200 rotations and waves with too few rows on each."""
    crossing = Crossing.numbered(number)
    assert (crossing.space, crossing.layout, crossing.n) == ("rotations", "even", 200)
    fits = [crossing.fit(*crossing.draw(k)) for k in range(samples)]
    return np.array([[each.params.iloc[0] - BETA, each.bse.iloc[0]] for each in fits]).T


def test_x_follows_a_starved_g_too_faintly_for_its_own_search():
    misses, errors = starved(104, 40)
    assert abs(misses.mean()) < errors.mean()


@pytest.mark.xfail(strict=True, reason="With two or three rows per edf, the bias is one error")
def test_a_starved_trend_of_x_is_undersmoothed_but_not_interpolated():
    misses, errors = starved(10, 60)
    assert abs(misses.mean()) < 0.6 * np.median(errors) and np.quantile(errors, 0.9) < 0.3


def test_rough_x_gives_small_bias_with_few_rows_per_edf():
    assert Crossing.numbered(10).run(samples=30, nudged=1)["bias/sd"] < 1.1
