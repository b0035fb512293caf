"""Intervals at the edges of a family: no events, overdispersed proportions and point masses."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import manifold_plm as mp

HOUR = "circle(hour, period=24)"


def simulate_proportions(seed, precision):
    """Return beta-binomial proportions with lognormal numbers of trials."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"hour": rng.uniform(0, 24, 500), "x": rng.normal(size=500)})
    data["trials"] = np.ceil(rng.lognormal(3, 2, 500)).astype(int)
    mean = data["mean"] = special.expit(-2 + 0.5 * data.x + np.sin(data.hour * np.pi / 12))
    probabilities = rng.beta(precision * mean, precision * (1 - mean))
    return data.assign(y=rng.binomial(data.trials, probabilities) / data.trials)


def fit_proportions(data):
    return mp.fit_formula(f"y ~ x + {HOUR}", data, family="binomial", weights="trials")


@pytest.mark.parametrize("precision", [30, 1e9])
def test_band_of_proportions_covers_and_the_slope_is_efficient(precision):
    coverages, ratios = [], []
    for seed in range(10):
        result = fit_proportions(data := simulate_proportions(seed, precision))
        band, mean = result.predict_mean_interval(), data["mean"]
        coverages.append(mean.between(band.lower, band.upper).mean())
        weights = mean * (1 - mean) * data.trials / (1 + (data.trials - 1) / (precision + 1))
        variance = np.cov(data.x, aweights=weights, ddof=0)
        ratios.append(result.bse.x * np.sqrt(weights.sum() * variance))
    assert np.mean(coverages) > 0.92
    assert np.mean(ratios) == pytest.approx(1, abs=0.15)


def test_bootstrap_weights_do_not_count_as_trials():
    result = fit_proportions(simulate_proportions(0, 30))
    assert result.bootstrap(40, n_jobs=1).bse.x == pytest.approx(result.bse.x, rel=0.3)


@pytest.mark.parametrize("terms", [f"C(year) + {HOUR}", "circle(hour, period=24, by=C(year))"])
def test_level_without_events_gets_about_the_exact_interval(terms):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"year": np.tile([1, 2, 3], 200), "hour": rng.uniform(0, 24, 600)})
    data["y"] = rng.poisson(1.5 * (data.year != 2) * np.exp(np.cos(data.hour * np.pi / 12) / 2))
    result = mp.fit_formula(f"y ~ {terms}", data, family="poisson", time=False)
    row = result.predict_mean_interval({"year": [2], "hour": [6.0]}).iloc[0]
    exact_upper = -np.log(0.025) / 200
    assert row.lower <= 0.002 and exact_upper / 2 < row.upper < 5 * exact_upper


def test_band_of_counts_stays_near_the_data_where_all_are_zero():
    """Species migrate through a narrow range of latitudes, and are absent elsewhere."""
    axes = [range(4), range(4, 53, 4), range(10, 61, 5)]
    data = pd.MultiIndex.from_product(axes, names=["species", "week", "latitude"]).to_frame(False)
    centres = 35 - (15 + 2 * data.species) * np.cos((data.week - 2 * data.species) * np.pi / 26)
    mean = 15 * np.exp(-(((data.latitude - centres) / 5) ** 2) / 2)
    data["y"] = np.random.default_rng(0).poisson(mean)
    formula = "y ~ C(species) + cylinder(week, latitude, period=52, by=C(species))"
    band = mp.fit_formula(formula, data, family="poisson", time=False).predict_mean_interval()
    assert band.upper.max() < 4 * data.y.max()
    assert mean.between(band.lower, band.upper)[mean > 0.5].mean() > 0.85


def test_far_quantile_is_covered_where_the_shape_of_the_noise_varies():
    expected, errors, stds = stats.expon.ppf(0.97) - 1 - stats.norm.ppf(0.97), [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        is_skewed, angle = rng.random(3000) < 0.5, rng.uniform(0, 2 * np.pi, 3000)
        y = np.sin(angle) + np.where(
            is_skewed, rng.exponential(size=3000) - 1, rng.normal(size=3000)
        )
        result = mp.fit(y, is_skewed, angle, "circle", quantile=0.97)
        errors.append(result.params.iloc[0] - expected)
        stds.append(result.bse.iloc[0])
    densities = np.array([0.03, stats.norm.pdf(stats.norm.ppf(0.97))])
    expected_std = np.sqrt(0.97 * 0.03 / 1500 * np.sum(densities**-2))
    assert abs(np.mean(errors)) < expected_std / 2
    assert np.mean(stds) == pytest.approx(expected_std, rel=0.15)


def test_quantile_beside_a_point_mass_is_covered():
    expected, is_covered = stats.gamma.ppf(0.55 / 0.65, 0.7, scale=5), []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        is_humid, angle = rng.random(2000) < 0.3, rng.uniform(0, 2 * np.pi, 2000)
        rain = (rng.random(2000) < 0.05 + 0.6 * is_humid) * rng.gamma(0.7, 5, 2000)
        band = mp.fit(rain, is_humid, angle, "circle", quantile=0.9).predict_mean_interval()
        is_inside = (band.lower <= expected * is_humid) & (expected * is_humid <= band.upper)
        is_covered.append([is_inside[is_humid].mean(), is_inside[~is_humid].mean()])
    assert np.mean(is_covered, axis=0).min() > 0.8


def test_median_that_leaves_a_point_mass_smoothly_converges():
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 2 * np.pi, 6000)
    probability = special.expit(-2 + 3 * np.sin(angle))
    rain = (rng.random(6000) < probability) * rng.gamma(0.7, 5, 6000)
    expected = stats.gamma.ppf(np.maximum(1 - 0.5 / probability, 0), 0.7, scale=5)
    result = mp.fit(rain, None, angle, "circle", quantile=0.5)
    assert result.converged
    assert np.sqrt(np.mean((result.fittedvalues - expected) ** 2)) < 0.15
