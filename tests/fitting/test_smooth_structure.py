"""Slopes and predictions under collinear, rough, rounded and high-dimensional smooth terms."""

import numpy as np
import pandas as pd
import pytest

import manifold_plm as mp


def test_slope_is_unbiased_beside_nearly_collinear_smooths():
    slopes = []
    for rng in map(np.random.default_rng, range(30)):
        u, difference = rng.normal(0, [1, 0.1], (1000, 2)).T
        x = rng.normal(np.sin(2 * u) + 5 * difference, 0.5)
        y = rng.normal(x + np.sin(2 * u) + 3 * difference, 0.5)
        slopes.append(mp.fit(y, x, [u, u + difference], ["euclidean"] * 2).params.item())
    assert np.mean(slopes) == pytest.approx(1, abs=0.025)


def test_slope_stays_precise_when_only_x_is_rough_in_t():
    errors = []
    for rng in map(np.random.default_rng, range(12)):
        t = rng.random((800, 2))
        x = rng.normal(np.sin(17 * t[:, 0]) * np.cos(13 * t[:, 1]), 0.02)
        y = rng.normal(x + np.sin(3 * t[:, 0]), 0.5)
        errors.append(mp.fit(y, x, t, "euclidean").params.item() - 1)
    assert np.sqrt(np.mean(np.square(errors))) < 0.3


def test_rounding_t_in_some_levels_does_not_move_their_coefficients():
    formula = "catch ~ C(year) + euclidean(log(depth))"
    for rng in map(np.random.default_rng, range(8)):
        data = pd.DataFrame({"year": np.arange(2160) % 9, "depth": rng.lognormal(5.15, 0.45, 2160)})
        suitability = np.exp(-4.6 * (np.log(data.depth) - 4.9) ** 2)
        presence = 0.1 + 0.65 * suitability
        amounts = rng.lognormal(3.3, 1.4, len(data)) * suitability / presence
        data["catch"] = amounts * rng.binomial(1, presence)
        rounded = data.assign(depth=data.depth.round().where(data.year < 7, data.depth.round(1)))
        expected, actual = (
            mp.fit_formula(formula, rows, family="poisson", time=False) for rows in (data, rounded)
        )
        np.testing.assert_allclose(actual.params, expected.params, atol=0.1)


def test_linear_trend_continues_past_the_data_and_is_flagged():
    years, future = np.linspace(0, 6, 2000), np.array([8.0, 11.0])
    for rng in map(np.random.default_rng, range(4)):
        result = mp.fit(rng.normal(3 * years), None, years, "euclidean", time=False)
        interval = result.predict_interval(None, future)
        np.testing.assert_allclose(interval["predicted"], 3 * future, rtol=0.05)
        assert ((interval["lower"] < 3 * future) & (3 * future < interval["upper"])).all()
        assert not interval["supported"].any()


@pytest.mark.filterwarnings("ignore::manifold_plm.ExtrapolationWarning")
@pytest.mark.parametrize("dimension", [2, 8])
def test_refit_with_reported_bandwidth_reproduces_fit(dimension):
    rng = np.random.default_rng(0)
    t, new_t = rng.normal(size=(2, 1000, dimension))
    g, new_g = (np.sin(points[:, 0]) + points[:, 0] * points[:, 1] / 2 for points in (t, new_t))
    x = rng.normal(size=1000)
    y = rng.normal(x + g, 0.3)
    first = mp.fit(y, x, t, "euclidean")
    second = mp.fit(y, x, t, "euclidean", bandwidth=float(first.bandwidth))
    assert second.edf == pytest.approx(first.edf, rel=0.1)
    assert np.var(second.g(new_t) - new_g) < 1.5 * np.var(first.g(new_t) - new_g)


@pytest.mark.filterwarnings("ignore::manifold_plm.ExtrapolationWarning")
def test_predictions_at_heavy_tailed_training_points_equal_fitted_values():
    for rng in map(np.random.default_rng, range(3)):
        t = rng.standard_t(4, (1000, 8))
        result = mp.fit(rng.normal(t[:, 0], 0.2), None, t, "euclidean")
        np.testing.assert_allclose(result.predict(None, t), result.fittedvalues, atol=1e-6)


def test_rough_g_does_not_turn_gaussian_errors_into_outliers():
    sphere = mp.get_manifold("sphere")
    for rng in map(np.random.default_rng, range(2)):
        t, wave_vectors = sphere.sample(2000, rng), 25 * sphere.sample(60, rng)
        g = np.sin(t @ wave_vectors.T + rng.uniform(0, 2 * np.pi, 60)) @ np.full(60, 30**-0.5)
        assert mp.fit(rng.normal(g, 0.1), None, t, sphere).outliers()["response"].sum() <= 25
