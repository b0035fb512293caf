"""Slopes and intervals depend continuously on the data: no rule needs exactly tied points."""

import numpy as np
import pandas as pd
import pytest

import manifold_plm as mp

SLOPE = 0.5
SPATIAL_FORMULA = "y ~ x + earth(lat, lon) + random(site)"


def draw_sites(seed, jitter=0.0, extent=10.0, effect_std=0.5, noise_std=0.5, counts=(30,) * 30):
    """Return `counts` rows for each site, at which x is constant. `jitter` is in degrees."""
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(len(counts)), counts)
    x, effects = rng.normal(size=(2, len(counts)))[:, site]
    positions = rng.uniform(0, extent, (2, len(counts)))[:, site]
    north, east = positions + jitter * rng.normal(size=positions.shape)
    errors = effect_std * effects + noise_std * rng.normal(size=len(site))
    y = SLOPE * x + np.sin(5 * north / extent) + errors
    hour = rng.uniform(0, 24, len(site))
    columns = {"site": site, "lat": 40 + north, "lon": east, "hour": hour, "x": x, "y": y}
    return pd.DataFrame(columns)


def assert_slopes_are_accurate(results, max_error):
    errors = np.array([result.params["x"] - SLOPE for result in results])
    assert np.abs(errors).max() < max_error
    assert np.sqrt(np.mean((errors / [result.bse["x"] for result in results]) ** 2)) < 2


def test_cluster_randomized_treatment_is_estimated_with_scattered_households():
    results = []
    for seed in range(5):
        data = draw_sites(seed, jitter=0.003, extent=2, effect_std=0.3, noise_std=1)
        treatment = data.site % 2
        data = data.assign(x=treatment, y=data.y + SLOPE * (treatment - data.x))
        results.append(mp.fit_formula(SPATIAL_FORMULA, data))
    assert_slopes_are_accurate(results, max_error=0.6)


def test_covariate_constant_in_tight_clusters_of_time_is_estimated():
    results = []
    for seed in range(5):
        rng, month = np.random.default_rng(seed), np.arange(960) // 40
        day, x = 30 * month + rng.random(len(month)), rng.normal(size=24)[month]
        y = SLOPE * x + np.sin(day / 200) + rng.normal(0, 0.5, len(month))
        results.append(mp.fit_formula("y ~ x + euclidean(day)", {"y": y, "x": x, "day": day}))
    assert_slopes_are_accurate(results, max_error=0.4)


@pytest.mark.parametrize(
    ("formula", "column", "change"),
    [(SPATIAL_FORMULA, "lat", 1e-4), ("y ~ x + circle(hour, period=24) + random(site)", "x", 0.01)],
)
def test_breaking_one_tie_changes_neither_slope_nor_standard_error(formula, column, change):
    results = []
    for data in map(draw_sites, range(4)):
        tied = mp.fit_formula(formula, data, time=False)
        data.loc[0, column] += change
        results.append(untied := mp.fit_formula(formula, data, time=False))
        assert abs(untied.params["x"] - tied.params["x"]) < tied.bse["x"] / 2
        assert untied.bse["x"] == pytest.approx(tied.bse["x"], rel=0.2)
        assert untied.bse["x"] > 0.05  # the 30 site effects alone give about 0.5 / √30
    assert_slopes_are_accurate(results, max_error=0.5)


def test_prediction_intervals_cover_at_new_sites_despite_jitter():
    coverages = []
    for seed in range(6):
        data = draw_sites(seed, jitter=3e-5, effect_std=0.7, counts=[30] * 40 + [1] * 200)
        training, held_out = data[data.site < 40], data[data.site >= 40]
        limits = mp.fit_formula(SPATIAL_FORMULA, training, time=False).predict_interval(held_out)
        coverages.append(held_out.y.between(limits["lower"], limits["upper"]).mean())
    assert 0.88 < np.mean(coverages) < 0.995


def test_site_effects_are_detected_when_a_spatial_term_could_also_explain_them():
    for seed in range(4):
        data = draw_sites(seed, counts=[100] * 12)
        rng = np.random.default_rng([1, seed])
        data["y"] = rng.normal(size=12)[data.site] + rng.normal(size=len(data))
        result = mp.fit_formula("y ~ earth(lat, lon) + random(site)", data, time=False)
        assert min(term.constant_test().pvalue for term in result.terms.values()) < 0.05


@pytest.mark.parametrize("midday_fraction", [0.0, 0.5])
def test_factor_beside_its_by_smooth_keeps_the_level_of_its_test(midday_fraction):
    pvalues = []
    for rng in map(np.random.default_rng, range(20)):
        data = pd.DataFrame({"site": rng.choice(["a", "b"], 600), "hour": rng.uniform(0, 24, 600)})
        is_midday = (data.site == "b") & (rng.random(600) < midday_fraction)
        data.loc[is_midday, "hour"] = 9 + data.hour / 4
        data["y"] = rng.normal(-3 * np.cos(data.hour * np.pi / 12), 0.5)
        result = mp.fit_formula("y ~ site + circle(hour, period=24, by=site)", data, time=False)
        pvalues.append(result.pvalues.item())
    assert np.sum(np.array(pvalues) < 0.05) <= 5


def test_hierarchical_gamma_model_fits_sparse_seasonal_abundances():
    """Eight taxa whose peaks span orders of magnitude above a detection limit, sampled unevenly."""
    formula = "density ~ taxon + circle(day, period=365, by=taxon) + random(taxon_year)"
    for rng in map(np.random.default_rng, range(3)):
        taxon, year = rng.integers(8, size=1700), rng.binomial(18, 0.5, 1700)
        day = rng.normal(190, 85, 1700).round() % 365
        peak, amplitude, level = rng.uniform([100, 0.5, -1], [280, 3, 2], (8, 3))[taxon].T
        log_mean = level + amplitude * np.cos((day - peak) * 2 * np.pi / 365)
        log_mean += rng.normal(0, 0.7, (8, 19))[taxon, year]
        density = 0.1 + rng.gamma(0.7, np.exp(log_mean) / 0.7).round(1)
        columns = {"taxon": taxon.astype(str), "taxon_year": 19 * taxon + year, "day": day}
        result = mp.fit_formula(formula, columns | {"density": density}, family="gamma")
        assert result.converged and np.isfinite(result.summary().coefficients).all(axis=None)
        assert np.std(np.log(result.fittedvalues / (0.1 + np.exp(log_mean)))) < 0.6


@pytest.mark.parametrize("jitter", [1e-4, 3e-3])
def test_covariate_of_tight_clusters_is_not_refused_as_a_smooth_function(jitter):
    rng, cluster = np.random.default_rng(0), np.arange(500) % 30
    points = rng.normal(size=(30, 4))[cluster] + jitter * rng.normal(size=(500, 4))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    x = rng.lognormal(size=30)[cluster]
    result = mp.fit(0.5 * x + rng.normal(size=500), x, points, "rotations", time=False)
    assert result.params["x1"] == pytest.approx(0.5, abs=0.2)
