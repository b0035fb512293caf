"""Limits for a new response and for the prediction itself."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import manifold_plm as mp


def turbine(n, seed):
    rng = np.random.default_rng(seed)
    speed = 8 * rng.weibull(2.2, n)
    gusts = speed + 0.9 * rng.standard_t(4, n)
    return 100 / (1 + np.exp(8 - gusts)) + 0.3 * rng.normal(size=n), speed


def line(n=500, seed=0):
    rng = np.random.default_rng(seed)
    x, t = rng.uniform(20, 100, n), rng.uniform(0, 6, n)
    return 0.1 * x + np.sin(t) + rng.normal(size=n), x, t


def test_limits_follow_a_power_curve_to_its_ceiling():
    power, speed = turbine(20_000, 0)
    result = mp.fit(power, None, speed, "euclidean")
    power, speed = turbine(20_000, 1)
    limits = result.predict_interval(None, speed)
    misses = pd.DataFrame({"below": power < limits["lower"], "above": power > limits["upper"]})
    rates = misses.groupby(pd.qcut(speed, 10), observed=True).mean()
    assert rates.stack().between(0.008, 0.045).all() and limits["upper"].max() < 102


def test_a_floor_holds_in_a_small_sample_and_leaves_limits_apart():
    y, x, t = line(400)
    result = mp.fit(np.maximum(y - 4, 0), x, t, "circle", "ls", 1.0)
    limits = result.predict_interval(np.linspace(-50, 100, 400), t)
    assert limits["lower"].min() == 0 and (limits["upper"] > limits["lower"]).all()


def test_the_range_of_y_is_no_bound_unless_the_data_show_one():
    y, x, t = line()
    limits = mp.fit(y, x, t, "circle").predict_interval([170.0], [1.5]).iloc[0]
    assert limits["supported"] and limits["lower"] > y.max()


def test_a_sentinel_other_than_the_fitted_one_is_unsupported():
    y, x, t = line()
    x[:10] = -99
    result, new = mp.fit(y, x, t, "circle"), ([50.0, 110.0, -999.0], [1.0] * 3)
    with pytest.warns(mp.ExtrapolationWarning, match="1 of 3 rows") as caught:
        predicted = result.predict(*new)
    assert caught[0].filename == __file__
    assert predicted[2] == pytest.approx(predicted[0] - 1049 * result.params.iloc[0])
    for table in (result.predict_interval(*new), result.predict_mean_interval(*new)):
        assert table["supported"].tolist() == [True, True, False]
        np.testing.assert_allclose(table["predicted"], predicted)


def test_rows_with_a_code_in_x_do_not_widen_the_limits():
    y, x, t = line()
    x[:100] = -999
    limits = mp.fit(y, x, t, "circle").predict_interval([50.0], [1.0]).iloc[0]
    assert limits["upper"] - limits["lower"] == pytest.approx(2 * 1.96, rel=0.2)


def test_the_mean_interval_of_a_line_is_that_of_statsmodels():
    y, x, t = line()
    y, new = y - np.sin(t), np.array([20.0, 60.0, 150.0])
    found = mp.fit(y, x, t, "euclidean", "ls", 1e6).predict_mean_interval(new, [3.0] * 3)
    ols = sm.OLS(y, sm.add_constant(x)).fit().get_prediction(sm.add_constant(new))
    np.testing.assert_allclose(found["se"], ols.se_mean, rtol=0.1)
    np.testing.assert_allclose(found[["lower", "upper"]], ols.conf_int(), atol=0.05)


def test_mean_intervals_cover():
    _, x, t = line(50, seed=99)
    truth, covered = 0.1 * x + np.sin(t), []
    for seed in range(25):
        limits = mp.fit(*line(300, seed), "circle").predict_mean_interval(x, t)
        covered.append((limits["lower"] <= truth) & (truth <= limits["upper"]))
    assert 0.9 <= np.mean(covered) <= 0.995
