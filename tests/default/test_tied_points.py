"""Hours, months, compass points and stations are resolved down to one value each."""

import numpy as np
import pandas as pd
import pytest
from studies import TURN, assert_covers, dropped, notes, study

import manifold_plm as mp

HOURS = mp.get_manifold("circle", period=24)


def test_whole_hours():
    def fit(rng, n=3000):
        hour = rng.integers(0, 24, n)
        x = (np.abs(hour - 8) < 2) + 0.4 * rng.normal(size=n)
        y = 0.5 * x + 3 * np.exp(-(((hour - 8) / 1.5) ** 2)) + 0.5 * rng.normal(size=n)
        return mp.fit(y, x, hour, HOURS)

    assert_covers(fit, 0.5, most_bias=0.02)


@pytest.mark.parametrize("period", [7, 8, 12, 16])
def test_weekdays_months_and_compass_points_get_their_own_means(period):
    rng = np.random.default_rng(period)
    t = rng.integers(0, period, 8000)
    y = rng.normal(0, 2, period)[t] + rng.normal(size=8000)
    result = mp.fit(y, None, t, mp.get_manifold("circle", period=period))
    np.testing.assert_allclose(
        result.g(np.arange(period)), pd.Series(y).groupby(t).mean(), atol=0.04
    )


@pytest.mark.parametrize("days", [6, 60])
def test_one_busy_hour_is_no_outlier(days):
    hour = np.tile(np.arange(24), days)
    y = 15 * (hour == 8) + np.random.default_rng(0).normal(size=len(hour))
    assert mp.fit(y, None, hour, HOURS).g([8])[0] == pytest.approx(y[hour == 8].mean(), abs=0.5)


def test_a_rush_hour_with_noise_to_match():
    rng, hour = np.random.default_rng(1), np.tile(np.arange(24), 250)
    level = 10 + 340 * np.exp(-((hour - 8) ** 2) / 1.5) + 150 * (hour > 9)
    result = mp.fit(level * rng.gamma(10, 0.1, len(hour)), None, hour, HOURS)
    assert result.g([8])[0] == pytest.approx(350, rel=0.07)


@pytest.mark.parametrize("grouped", [False, True])
def test_repeated_stations_do_not_confound_x(grouped):
    def fit(rng, n=1500):
        station = rng.integers(0, 40, n)
        t = np.c_[rng.uniform(-50, 60, 40), rng.uniform(-180, 180, 40)][station]
        level, groups = rng.normal(size=40)[station], station if grouped else None
        y, x = 2 * level + rng.normal(size=n), level + rng.normal(size=n)
        return mp.fit(y, x, t, "earth", groups=groups)

    assert_covers(fit, 0, samples=20, most_bias=0.04)


def stations(rng, n=1200, count=60, odds=None):
    lat, lon = rng.uniform(45, 55, count), rng.uniform(0, 15, count)
    km, own = 0.2 + rng.exponential(0.5, count), 0.5 * rng.normal(size=count)
    at = rng.choice(count, n, p=odds)
    data = pd.DataFrame({"lat": lat, "lon": lon, "km": km, "own": own}).iloc[at].reset_index()
    data["wet"] = rng.normal(size=n) + rng.normal(size=count)[at]
    return data.assign(y=-6 * data.km - 0.5 * data.lat + data.own + data.wet + rng.normal(size=n))


FORMULA = "y ~ km + wet + earth(lat, lon)"


def test_the_error_of_an_elevation_counts_stations():
    slopes, errors, lower, upper = study(lambda rng: mp.fit_formula(FORMULA, stations(rng)), 30)
    assert np.mean((lower < -6) & (upper > -6)) >= 0.85
    # The stations' own errors, over the spread of their elevations, over the root of their number.
    assert errors.mean() == pytest.approx(0.55 / 0.5 / 60**0.5, rel=0.25)
    assert slopes.mean() == pytest.approx(-6, abs=0.1)


def test_inference_counts_stations_for_station_level_covariate():
    data = stations(np.random.default_rng(2))
    result = mp.fit_formula(FORMULA, data)
    np.testing.assert_allclose(result.predict(data), result.fittedvalues, atol=1e-5)
    assert result.params["wet"] == pytest.approx(1, abs=0.1) and result.bse["wet"] < 0.04
    assert result.wald_test("km = -6").df_denom < 90 < result.wald_test("wet = 1").df_denom
    assert (result.bootstrap(25).bse / result.bse).between(0.7, 2).all()
    top = data.nlargest(1, "km")
    assert result.g_band(top)["se"].iloc[0] > 0.8 * top.km.iloc[0] * result.bse["km"]


def test_unequal_row_counts_do_not_inflate_error_of_station_level_covariate():
    probabilities = np.geomspace(1, 200, 60) / np.geomspace(1, 200, 60).sum()

    def fit(rng):
        return mp.fit_formula(FORMULA, stations(rng, 3000, odds=probabilities))

    slopes, errors, _, _ = study(fit, 12)
    # Weighting stations by their rows would leave about 22 effective stations of the 60.
    assert np.median(errors) < 0.55 / 0.5 / 22**0.5
    assert np.sqrt(np.mean(((slopes + 6) / errors) ** 2)) < 1.6


def test_stations_with_a_code_for_their_elevation_are_left_out():
    data = stations(np.random.default_rng(4))
    data.loc[data["index"] < 8, "km"] = -9999
    result = mp.fit_formula(FORMULA, data)
    assert np.array_equal(dropped(result), data["index"] < 8) and "-9999" in notes(result)
    assert abs(result.params["km"] + 6) < 3 * result.bse["km"] < 1


def test_two_stations_cannot_tell_elevation_from_place():
    with pytest.raises(mp.InputError, match="'km' at each of the 2 points"):
        mp.fit_formula(FORMULA, stations(np.random.default_rng(5), count=2))


def test_the_weekend_beside_the_season():
    def fit(rng):
        day = np.repeat(np.arange(365), 4)
        y = 2 * (day % 7 >= 5) + np.cos(day * TURN / 365) + rng.normal(size=len(day))
        return mp.fit(y, day % 7 >= 5, day, mp.get_manifold("circle", period=365))

    assert_covers(fit, 2, samples=15, most_bias=0.05)


def test_a_fill_value_in_t_does_not_flatten_g():
    rng, n = np.random.default_rng(6), 1000
    angle, speed = rng.uniform(0, TURN, n), rng.uniform(0, 10, n)
    x = rng.normal(size=n) + np.sin(speed)
    y = 2 * x + 3 * np.sin(speed) + rng.normal(size=n)
    speed[:3] = 1e20
    assert mp.fit(y, x, np.c_[angle, speed], "cylinder").params.iloc[0] == pytest.approx(
        2, abs=0.12
    )


def test_close_stations_do_not_decide_a_station_level_slope():
    slopes = [
        mp.fit_formula(FORMULA, stations(np.random.default_rng(k))).params.km for k in range(30)
    ]
    # Least squares on the stations' means, with the true trend, has about this error.
    assert np.sqrt(np.mean(np.add(slopes, 6) ** 2)) < 1.3 * 0.55 / 0.5 / 60**0.5
