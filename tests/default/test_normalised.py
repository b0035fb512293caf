"""The normalised series: a wrong x stays out of it, and a held column may be continuous."""

import numpy as np
import pandas as pd
import pytest

import manifold_plm as mp


@pytest.mark.parametrize("code", [-999, 1e20])
def test_a_wrong_x_gives_nan_unless_it_is_averaged_over(code):
    rng, n = np.random.default_rng(0), 600
    x, w, a, z = *rng.normal(size=(2, n)), rng.uniform(0, 2 * np.pi, n), rng.uniform(size=n)
    y = x + w + np.sin(a) + np.cos(5 * z) + 0.3 * rng.normal(size=n)
    wrong = np.arange(n) < 30
    data = pd.DataFrame({"y": y, "x": np.where(wrong, code, x), "w": w, "a": a, "z": z})
    result = mp.fit_formula("y ~ x + w + circle(a) + euclidean(z)", data)
    for over in (["z"], ["w"]):
        np.testing.assert_array_equal(result.normalised(over).isna(), wrong)
    expected = x.mean() + w + np.sin(a) + np.cos(5 * z).mean()
    np.testing.assert_allclose(result.normalised(["x", "z"]), expected, atol=0.25)


def test_a_wrong_x_of_a_whole_site_gives_nan():
    rng, site = np.random.default_rng(1), np.arange(600) % 60
    height, a = rng.normal(size=60)[site], rng.uniform(0, 2 * np.pi, 600)
    y = 2 * height + np.sin(a) + 0.3 * rng.normal(size=60)[site] + 0.3 * rng.normal(size=600)
    data = pd.DataFrame({"y": y, "height": np.where(site < 3, -999, height), "a": a, "site": site})
    result = mp.fit_formula("y ~ height + circle(a) + random(site)", data)
    np.testing.assert_array_equal(result.normalised(["a"]).isna(), site < 3)


def test_a_wrong_multiplier_gives_nan_unless_it_is_averaged_over():
    rng, wrong = np.random.default_rng(2), np.arange(600) < 12
    v, a = rng.normal(size=600), rng.uniform(0, 2 * np.pi, 600)
    y = np.sin(a) + v * (2 + np.cos(a)) + 0.3 * rng.normal(size=600)
    data = pd.DataFrame({"y": y, "v": np.where(wrong, -999, v), "a": a})
    result = mp.fit_formula("y ~ circle(a) + circle(a, by=v)", data)
    np.testing.assert_array_equal(result.normalised(["a"]).isna(), wrong)
    np.testing.assert_allclose(result.normalised(["v"]), np.sin(a), atol=0.6)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ cylinder(dir, speed, by=kind)", "robust"),
        ("y ~ cylinder(dir, speed)", "poisson"),
        ("y ~ dir:I(1.0 * (speed > 1)) + circle(a)", "robust"),
    ],
)
def test_each_row_gets_the_mean_of_its_predictions_over_the_draws(formula, family):
    rng, n = np.random.default_rng(0), 1500
    data = pd.DataFrame(rng.uniform(0, 6, (n, 2)), columns=["dir", "a"])
    data = data.assign(speed=rng.lognormal(0, 0.5, n), kind=rng.choice(["a", "b"], n))
    data["y"] = rng.poisson(3 + np.sin(data.dir) * np.sin(3 * data.speed) + (data.speed > 1))
    result = mp.fit_formula(formula, data, family=family)
    found, weights = result.normalised(["dir"]), result.estimate.design_weights
    drawn = np.random.default_rng(0).choice(n, 400, p=weights / weights.sum())
    # Those beside the jump, and some others.
    rows = [*np.argsort(np.abs(data.speed - 1))[:12], *range(20)]
    new = data.loc[np.repeat(rows, 400)].assign(dir=np.tile(data.dir[drawn], len(rows)))
    expected = result.predict(new).to_numpy().reshape(-1, 400).mean(axis=1)
    np.testing.assert_allclose(found[rows], expected, atol=0.005 * found.std())
