import numpy as np
import pandas as pd
import pytest
from manifold_zoo import ZOO, draw

import manifold_plm as mp
from manifold_plm_plugins.geomstats_import import geomstats_space


def contaminated(manifold, n, seed=0):
    """y = 2x + g(t) + ε, with a tenth of y shifted and a twenty-fifth of x replaced."""
    landmarks = manifold.sample(100, np.random.default_rng(0))
    width = np.median(manifold.distance(landmarks[0], landmarks))
    rng = np.random.default_rng([n, seed])
    t = manifold.sample(n, rng)
    g, mean_x = 3 * np.exp(-2 * (manifold.distance(landmarks[:2, None], t) / width) ** 2)
    x = mean_x / 2 + rng.normal(size=n)
    y = 2 * x + g + 0.5 * rng.normal(size=n)
    y[::10] += 10
    x[1::25] = 10
    return y, x, t, g


def errors(manifold, n, seed=0, **settings):
    """The error of β̂, and the median error of ĝ."""
    y, x, t, g = contaminated(manifold, n, seed)
    result = mp.fit(y, x, t, manifold=manifold, **settings)
    slope = result.params.iloc[0]
    return abs(slope - 2), np.median(np.abs(result.fittedvalues - slope * x - g))


@pytest.mark.parametrize("method", ["mm", "gm"])
@pytest.mark.parametrize("name", [*mp.available_manifolds(), "spd3", "sphere_by_circle"])
def test_beta_is_recovered_and_g_improves(name, method):
    (_, few), (slope, many) = (
        np.mean([errors(ZOO[name], n, seed, method=method) for seed in range(samples)], axis=0)
        for n, samples in [(80, 5), (800, 2)]
    )
    assert slope < 0.2  # least squares misses by about 1.4
    assert many < few


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sphere", {"dim": 20}),
        ("spd", {"n": 6}),
        ("kendall", {"k": 40}),
        ("euclidean", {"dim": 50}),
    ],
)
def test_many_dimensions_do_not_stop_a_fit(name, options):
    manifold = mp.get_manifold(name, **options)
    slope, g = np.median([errors(manifold, 200, seed) for seed in range(3)], axis=0)
    assert slope < 0.2
    assert g < 0.5


def test_a_fit_with_a_numerical_density():
    space = geomstats_space("stiefel.Stiefel", 4, 2)
    slope, _ = errors(mp.get_manifold("geomstats", space=space, ricci_lower_bound=0), 100)
    assert slope < 0.25


def test_a_formula_infers_the_options():
    y, x, t, _ = contaminated(ZOO["spd"], 200)
    data = pd.DataFrame(t, columns=list("abcd")).assign(x=x, y=y)
    by_formula = mp.fit_formula("y ~ x + spd(a, b, c, d)", data)
    np.testing.assert_allclose(by_formula.params, mp.fit(y, x, t, manifold="spd").params)
    data.loc[17, list("abcd")] = 1.0
    with pytest.raises(mp.InputError, match="17.*singular"):
        mp.fit_formula("y ~ x + spd(a, b, c, d)", data)


def test_the_sign_of_a_quaternion_changes_no_fit():
    y, x, t, _ = contaminated(ZOO["rotations"], 300)
    flipped = t * np.sign(draw("sphere", 0, n=300)[:, :1])
    first, second = (mp.fit(y, x, q, manifold="rotations") for q in (t, flipped))
    np.testing.assert_allclose(first.fittedvalues, second.fittedvalues, atol=1e-5)


def test_the_units_of_a_covariance_change_no_fit():
    y, x, t, _ = contaminated(ZOO["spd"], 300)
    first, second = (mp.fit(y, x, s, manifold="spd") for s in (t, t * [1e6, 1e3, 1e3, 1]))
    np.testing.assert_allclose(first.fittedvalues, second.fittedvalues, atol=1e-5)


def test_outlier_at_far_x_is_rejected_when_basis_is_as_large_as_sample():
    sphere = mp.get_manifold("sphere", dim=5)
    for seed in range(10):
        y, x, t, _ = contaminated(sphere, 100, seed)
        assert not mp.fit(y, x, t, sphere).weights[::10].any()
