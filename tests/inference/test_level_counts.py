"""Tests and bands count random levels, and not rows, where the levels carry the information."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import manifold_plm as mp
from manifold_plm.inference import level_curves


def simulate_curves(points, subject_count, seed, jitter=0.0, is_factor=False, amplitude=0.0):
    """Subjects with smooth noise of their own, and `z`, whose effect is `amplitude` times p."""
    rng, subject = np.random.default_rng(seed), np.arange(subject_count).repeat(len(points))
    root = np.linalg.cholesky(np.exp((points @ points.T - 1) / 0.3) + 1e-4 * np.eye(len(points)))
    data = pd.DataFrame(np.tile(points, (subject_count, 1)), columns=list("pqr"))
    z = rng.uniform(-2, 2, subject_count)[subject] + jitter * rng.normal(size=len(data))
    data = data.assign(subject=subject, z=subject % 2 if is_factor else z)
    noise = (rng.normal(size=(subject_count, len(points))) @ root.T).ravel()
    noise += 0.5 * rng.normal(size=len(data))
    return data.assign(y=np.sin(3 * data.p) + amplitude * data.z * data.p + noise)


def fit_circle(seed, subject_count=12, is_sorted=False, **options):
    angles = np.arange(20) * np.pi / 10
    angles = angles if is_sorted else np.random.default_rng(0).permutation(angles)
    points = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    data = simulate_curves(points, subject_count, seed, **options)
    data["a"] = np.tile(angles, subject_count)
    formula = "y ~ z + circle(a) + circle(a, by=z) + random(subject)"
    return mp.fit_formula(formula, data, family="gaussian").terms[1]


def test_coefficient_of_subjects_on_a_sphere_is_not_rejected():
    points = mp.get_manifold("sphere").sample(162, np.random.default_rng(0))
    formula = "y ~ z + sphere(p, q, r) + sphere(p, q, r, by=z) + random(subject)"
    results = (mp.fit_formula(formula, simulate_curves(points, 20, seed)) for seed in range(2))
    assert min(result.terms[1].constant_test().pvalue for result in results) > 0.01


@pytest.mark.parametrize(
    "options",
    [{"jitter": 0.05}, {"is_factor": True}, {"subject_count": 6}, {"is_sorted": True}],
    ids=str,
)
def test_level_and_coverage_hold(options):
    terms = [fit_circle(seed, **options) for seed in range(12)]
    assert sum(term.constant_test().pvalue < 0.05 for term in terms) <= stats.binom.ppf(
        0.99, 12, 0.05
    )
    if "is_factor" not in options:
        bands = pd.concat(term.g_band(np.arange(6.0)) for term in terms)
        assert np.mean(bands.lower * bands.upper < 0) > 0.85


@pytest.mark.parametrize("is_sorted", [False, True])
def test_real_effect_is_detected(is_sorted):
    terms = (fit_circle(seed, 20, is_sorted, amplitude=0.6) for seed in range(6))
    assert sum(term.constant_test().pvalue < 0.05 for term in terms) >= 4


def test_levels_that_share_curves_give_the_same_band(monkeypatch):
    expected = fit_circle(0, 120).g_band(np.arange(6.0)).se.mean()
    monkeypatch.setattr(level_curves, "_MAX_COEFFICIENT_COUNT", 24 * 40)
    assert fit_circle(0, 120).g_band(np.arange(6.0)).se.mean() == pytest.approx(expected, rel=0.15)


def test_rows_sorted_by_subject_show_the_effect_of_subjects():
    rng, (subject, days) = np.random.default_rng(0), np.divmod(np.arange(180), 10)
    y = 25 * rng.normal(size=18)[subject] + (10 + 6 * rng.normal(size=18)[subject]) * days
    data = pd.DataFrame({"subject": subject, "days": days, "y": y + 25 * rng.normal(size=180)})
    for terms in ("random(subject)", "random(subject) + random(subject, by=days)"):
        result = mp.fit_formula(f"y ~ days + {terms}", data)
        assert result.terms[-1].constant_test().pvalue < 0.01
        assert "order of t" not in " ".join(result.summary().notes)


def fit_stations(seed, amplitude, station_std):
    """Return the fit, and the true smooth and effects at 30 stations."""
    rng, station = np.random.default_rng(seed), np.arange(30).repeat(10)
    data = pd.DataFrame(rng.random((30, 2))[station], columns=["u", "v"]).assign(station=station)
    smooth = amplitude * (np.sin(5 * data.u + seed) + np.cos(5 * data.v))
    effects = station_std * rng.normal(size=30)[station]
    data["y"] = smooth + effects + rng.normal(size=300)
    result = mp.fit_formula("y ~ euclidean(u, v) + random(station)", data)
    return result, smooth - smooth.mean(), effects


def test_bands_cover_a_smooth_of_stations_and_their_effects():
    coverages = []
    for seed in range(40):
        result, *truths = fit_stations(seed, 1.0, 0.35)
        bands = (term.g_band() for term in result.terms.values())
        pairs = zip(bands, truths, strict=True)
        coverages.append([np.mean((b.lower < truth) & (truth < b.upper)) for b, truth in pairs])
    assert np.mean(coverages, axis=0) == pytest.approx([0.955, 0.955], abs=0.035)


def test_effects_of_stations_do_not_pass_for_a_smooth():
    pvalues = [
        fit_stations(seed, 0.0, 1.0)[0].terms[0].constant_test().pvalue for seed in range(40)
    ]
    assert np.sum(np.less(pvalues, 0.05)) <= stats.binom.ppf(0.99, 40, 0.05)
