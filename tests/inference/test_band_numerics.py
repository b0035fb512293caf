"""Bands at many points and at extreme x, and those of "gm" and "ls" against dense algebra."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import manifold_plm as mp
from manifold_plm.inference.levels import critical_values

WIND = "cylinder(dir, speed)"


def simulate_rows(design, n=3000):
    rng = np.random.default_rng(0)
    angle, speed, a = rng.uniform(0, 6, (3, n))
    if design == "clustered":
        cluster = rng.integers(9, size=n)
        angle, speed, a = (np.abs(v[cluster] + rng.normal(0, 1e-3, n)) for v in (angle, speed, a))
    elif design == "uneven":
        angle, speed = rng.vonmises(3, 6, n), rng.lognormal(0, 1.5, n)
    data = pd.DataFrame({"dir": angle, "speed": speed, "a": a, "x": rng.normal(50, 1, n)})
    data = data.assign(site=rng.integers(300, size=n), kind=rng.choice(list("abc"), n))
    truth = np.cos(angle) * np.tanh(speed) + np.sin(a)
    return data.assign(y=data.x - 50 + truth + rng.normal(size=n), truth=truth)


@pytest.mark.parametrize("is_centred", [False, True])
def test_least_squares_kernel_band_matches_dense_twicing(is_centred):
    data = simulate_rows("uniform", 300)
    result = mp.fit_formula("y ~ circle(a)", data, method="ls", bandwidth=0.8)
    distances = np.abs(np.angle(np.exp(1j * np.subtract.outer(*[data.a.to_numpy()] * 2))))
    smoother = np.maximum(1 - (distances / 0.8) ** 2, 0) ** 2
    smoother /= smoother.sum(axis=1, keepdims=True)
    corrected = np.eye(300) - np.linalg.matrix_power(np.eye(300) - smoother, 7)
    if is_centred:
        smoother, corrected = (each - each.mean(axis=0) for each in (smoother, corrected))
    band = (result.terms[0] if is_centred else result).g_band()
    np.testing.assert_allclose(band.g, smoother @ data.y, atol=1e-8)
    np.testing.assert_allclose((band.lower + band.upper) / 2, corrected @ data.y, atol=1e-4)
    # The noise has one scale, so the standard errors are proportional to the weights' norms.
    scales = band.se / np.linalg.norm(smoother, axis=1)
    np.testing.assert_allclose(scales, result.resid.std(), rtol=0.05)
    errors = np.hypot(scales * np.linalg.norm(corrected, axis=1), band.bias / 2)
    expected = 2 * stats.t.isf(0.025, result.df_resid) * errors
    np.testing.assert_allclose(band.upper - band.lower, expected, rtol=1e-3)


def test_kernel_band_does_not_depend_on_the_other_points():
    data = simulate_rows("uneven")
    result = mp.fit_formula("y ~ x + circle(dir)", data, method="gm", bandwidth=0.3)
    together = result.predict_mean_interval(data)[::500]
    pd.testing.assert_frame_equal(together, result.predict_mean_interval(data[::500]), rtol=1e-3)


def test_an_interval_does_not_depend_on_the_other_points():
    data = simulate_rows("uneven")
    result = mp.fit_formula("y ~ x + circle(dir, by=kind) + random(site)", data)
    data.loc[::7, "site"] = 999
    for band in (result.predict_mean_interval, *(term.g_band for term in result.terms.values())):
        among, alone = band(data)[::500], band(data[::500])
        pd.testing.assert_frame_equal(among, alone, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("method", ["mm", "gm"])
def test_the_error_of_a_prediction_holds_for_any_size_of_x(method):
    data = simulate_rows("uniform", 300)
    usual, tiny = (
        mp.fit_formula("y ~ x + circle(a)", data.assign(x=unit * data.x), method=method)
        for unit in (1, 1e-60)
    )
    se = usual.predict_mean_interval()["se"]
    np.testing.assert_allclose(tiny.predict_mean_interval()["se"], se, rtol=1e-3)
    near, far = usual.predict_mean_interval({"x": [1e6, 1e40], "a": [1, 1]})["se"]
    assert far / near == pytest.approx(1e34, rel=1e-3)


def test_terms_that_share_their_clusters_leave_the_band_of_their_sum_narrow():
    data = simulate_rows("clustered").assign(x=lambda d: d.x - 50)
    result = mp.fit_formula(f"y ~ x + {WIND} + circle(a)", data, bandwidth=[(0.3, 0.3), 0.05])
    # Each of the nine clusters has its own mean.
    assert np.median(result.g_band()["se"]) == pytest.approx(np.sqrt(9 / len(data)), rel=0.5)


@pytest.mark.parametrize("alpha", [0.5, 0.05, 1e-6])
def test_the_table_of_critical_values_follows_students_t(alpha):
    df = np.geomspace(1, 1e4, 200)
    np.testing.assert_allclose(critical_values(alpha, df), stats.t.isf(alpha / 2, df), rtol=1e-3)
