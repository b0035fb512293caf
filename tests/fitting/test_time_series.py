"""Default fits of series: seasons, steps, trends, real extremes, and the order of the rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import manifold_plm as mp

TURN = 2 * np.pi
SEASONAL_FORMULA = "y ~ x + euclidean(day) + euclidean(temperature)"


def draw_autoregression(rng, count, rho):
    """Return a stationary AR(1) series of unit variance."""
    start = [rho * rng.normal()]
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=count), zi=start)[0]


def draw_seasonal_days(seed):
    """Return ten years in which x and the temperature follow a `season` that peaks in winter."""
    rng, day = np.random.default_rng(seed), np.arange(3650)
    season = np.cos(TURN * day / 365)
    temperature = -1.4 * season + 0.5 * draw_autoregression(rng, len(day), 0.7)
    x = 0.3 * temperature - 0.5 * season + draw_autoregression(rng, len(day), 0.5)
    return rng, pd.DataFrame({"day": day, "season": season, "temperature": temperature, "x": x})


@pytest.mark.parametrize("family", ["robust", "poisson"])
def test_temperature_does_not_take_over_a_season_under_a_smooth_of_time(family):
    effects, rejection_count = [], 0
    for seed in range(6):
        rng, days = draw_seasonal_days(seed)
        signal = 0.7 * days.season + 0.5 * np.maximum(days.temperature, 0)
        unit = 0.1 if family == "poisson" else 1.0
        days["y"] = signal + draw_autoregression(rng, len(days), 0.5)
        if family == "poisson":
            days["y"] = rng.poisson(100 * np.exp(unit * signal))
        result = mp.fit_formula(SEASONAL_FORMULA, days, family=family, time="day")
        cold, hot = result.terms["euclidean(temperature)"].g({"temperature": [-1.5, 1.5]})
        effects.append((hot - cold) / unit)
        rejection_count += result.pvalues["x"] < 0.05
    # Confounded with the season, the effect is about -0.4.
    assert np.mean(effects) == pytest.approx(0.75, abs=0.25)
    assert rejection_count <= 2


def test_saved_model_keeps_its_control_function(tmp_path):
    rng, days = draw_seasonal_days(0)
    days["y"] = 0.7 * days.season + rng.normal(size=len(days))
    result = mp.fit_formula(SEASONAL_FORMULA, days, time="day")
    result.save(tmp_path / "model.plm")
    loaded, rows = mp.load(tmp_path / "model.plm"), days[::50]
    assert np.corrcoef(result.terms["euclidean(day)"].g(rows), rows.season)[0, 1] > 0.9
    pd.testing.assert_frame_equal(
        loaded.predict_mean_interval(rows), result.predict_mean_interval(rows)
    )


def test_step_beside_a_trend_has_an_interval_near_that_of_gls():
    day, rho = np.arange(730), 0.5
    design = np.column_stack([day >= 365, day, np.ones(730)])
    information = design.T @ np.linalg.solve(rho ** np.abs(day - day[:, None]), design)
    days, limits = pd.DataFrame({"day": day, "after": 1 * (day >= 365)}), []
    for seed in range(30):
        noise = draw_autoregression(np.random.default_rng(seed), 730, rho)
        days["y"] = 10 - day / 500 - 2 * days.after + noise
        limits.append(mp.fit_formula("y ~ after + euclidean(day)", days, time="day").conf_int())
    lower, upper = np.vstack(limits).T
    assert np.mean((lower < -2) & (upper > -2)) >= 0.85
    assert np.median(upper - lower) / 2 < 3.5 * 1.96 * np.linalg.inv(information)[0, 0] ** 0.5


def test_band_of_a_trend_is_near_that_of_the_series_mean_and_covers():
    hour, rho, coverages, half_widths = np.arange(8760), 0.9, [], []
    hours = pd.DataFrame({"hour": hour, "trend": np.sin(hour / 3000)})
    for seed in range(8):
        hours["y"] = hours.trend + draw_autoregression(np.random.default_rng(seed), 8760, rho)
        band = mp.fit_formula("y ~ euclidean(hour)", hours, time="hour").g_band(hours[::200])
        coverages.append(hours.trend[::200].between(band.lower, band.upper).mean())
        half_widths.append(np.median(band.upper - band.lower) / 2)
    assert np.mean(coverages) > 0.88
    assert np.median(half_widths) < 3.5 * 1.96 * np.sqrt((1 + rho) / (1 - rho) / 8760)


def test_heat_wave_is_fitted_and_not_rejected():
    rng = np.random.default_rng(0)
    days = pd.DataFrame({"ozone": rng.normal(size=4000), "heat": rng.normal(size=4000)})
    mean = 110 * np.exp(0.03 * days.heat.to_numpy())
    days.iloc[:5], mean[:5] = rng.normal(3.6, 0.15, (5, 2)), 300
    days["deaths"] = rng.poisson(mean)
    result = mp.fit_formula("deaths ~ euclidean(ozone):euclidean(heat)", days, family="poisson")
    assert result.fittedvalues[:5].min() > 200


def test_annual_peak_of_one_day_is_fitted():
    rng, day = np.random.default_rng(0), np.tile(np.arange(365), 10)
    mean = np.exp(2 + 0.3 * np.sin(TURN * day / 365) + 2.5 * (day == 185))
    days = pd.DataFrame({"day": day, "y": rng.poisson(mean * rng.gamma(5, 0.2, len(day)))})
    result = mp.fit_formula("y ~ circle(day, period=365)", days, family="negative_binomial")
    assert result.fittedvalues[184:187].to_numpy() == pytest.approx(mean[184:187], rel=0.4)


@pytest.mark.parametrize("jitter", [0, 0.1])
def test_scan_lines_of_a_raster_are_not_taken_for_time(jitter):
    rng = np.random.default_rng(0)
    points = np.indices((40, 40)).reshape(2, -1).T + jitter * rng.normal(size=(1600, 2))
    y = np.sin(points[:, 0] / 8) + draw_autoregression(rng, 1600, 0.3)
    assert mp.fit(y, None, points, mp.get_manifold("euclidean", dim=2)).cov_type == "sandwich"


def test_order_of_hours_on_a_grid_of_days_is_taken_for_time():
    points = np.indices((200, 24)).reshape(2, -1).T * [TURN / 200, TURN / 24]
    y = np.sin(points[:, 1]) + draw_autoregression(np.random.default_rng(0), len(points), 0.3)
    assert mp.fit(y, None, points, "torus").cov_type == "serial"
