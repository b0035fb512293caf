"""Peaks, edges and fine fields, which need more than one smoothness."""

import numpy as np
import pytest
from scipy import ndimage

import manifold_plm as mp
from manifold_plm.fitting import irls, schedule
from manifold_plm.fitting.peaks import add_peaks
from manifold_plm.terms.local import PeakBasis

PLANE = mp.get_manifold("euclidean", dim=2)


def count_peaks(result):
    bases = result.estimate.system.design.terms[0].bases
    return sum(isinstance(basis, PeakBasis) for basis in bases)


def draw_peaks(seed, widths):
    """Return points, a smooth g with three cusps of these `widths`, y, and the cusps' rows."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(-1, 1, (3000, 2))
    distances = np.linalg.norm((points - 0.7 * points[:3, None]) / widths, axis=2)
    g = np.sin(2 * points[:, 0]) + points[:, 1] ** 2 + 4 * np.exp(-distances).sum(axis=0)
    return points, g, g + 0.5 * rng.normal(size=3000), distances.min(axis=0) < 1


@pytest.mark.parametrize("widths", [(0.07, 0.07), (0.13, 0.04)], ids=["round", "oblong"])
def test_peaks_halve_the_error_of_one_smoothness_and_are_covered(widths, monkeypatch):
    samples, errors, coverages = [draw_peaks(seed, widths) for seed in range(6)], [], []
    for points, g, y, is_peak in samples:
        band = mp.fit(y, None, points, PLANE).g_band()
        errors.append(np.mean((band.g - g) ** 2))
        coverages.append(np.mean(((band.lower <= g) & (g <= band.upper))[is_peak]))
    monkeypatch.setattr(schedule, "refine_term", lambda term, *_: term)
    plain = [np.mean((mp.fit(y, None, t, PLANE).fittedvalues - g) ** 2) for t, g, y, _ in samples]
    assert np.mean(errors) < 0.5 * np.mean(plain)
    assert np.mean(coverages) > 0.85


def test_peak_in_a_product_is_fitted_for_counts():
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 2 * np.pi, (4000, 2))
    squares = np.sum(((points - 3) / 0.15) ** 2, axis=1)
    mean = np.exp(2 + 0.4 * np.sin(points[:, 0]) + 1.5 * np.exp(-squares / 2))
    result = mp.fit(rng.poisson(mean), None, points, "torus", family="poisson")
    assert result.fittedvalues[squares < 1].mean() == pytest.approx(mean[squares < 1].mean(), 0.15)


def test_smooth_functions_get_no_peaks():
    counts = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        points = rng.uniform(-1, 1, (1000, 2))
        y = 2 * np.sin(4 * points[:, 0]) * np.cos(3 * points[:, 1]) + rng.normal(size=1000)
        counts.append(count_peaks(mp.fit(y, None, points, PLANE)))
    assert np.count_nonzero(counts) <= 1


def test_local_variances_lower_the_error_beside_an_edge(monkeypatch):
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (6000, 2))
    g = 3 * np.tanh(20 * (points[:, 0] + points[:, 1] ** 2 / 4))
    y = g + 0.5 * rng.normal(size=len(g))
    adaptive = np.mean((mp.fit(y, None, points, PLANE).fittedvalues - g) ** 2)
    monkeypatch.setattr(
        schedule, "estimate_log_multipliers", lambda design, _: design.prior.offsets
    )
    assert adaptive < 0.9 * np.mean((mp.fit(y, None, points, PLANE).fittedvalues - g) ** 2)


def test_rough_field_is_predicted_about_as_well_as_by_kriging():
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 1, (1800, 2))
    distances = np.linalg.norm(points - points[:, None], axis=2) / 0.04
    covariance = (1 + distances) * np.exp(-distances) + 0.01 * np.eye(1800)
    y = np.linalg.cholesky(covariance) @ rng.normal(size=1800)
    kriged = covariance[1000:, :1000] @ np.linalg.solve(covariance[:1000, :1000], y[:1000])
    limits = mp.fit(y[:1000], None, points[:1000], PLANE).predict_interval(None, points[1000:])
    assert np.std(limits.predicted - y[1000:]) < 1.1 * np.std(kriged - y[1000:])
    assert np.mean((limits.lower <= y[1000:]) & (y[1000:] <= limits.upper)) > 0.92


def test_gap_in_a_raster_gets_wider_limits_that_cover():
    rng = np.random.default_rng(0)
    y = 10 * ndimage.gaussian_filter(rng.normal(size=(42, 42)), 2).ravel()
    y += 0.1 * rng.normal(size=len(y))
    points = np.indices((42, 42)).reshape(2, -1).T
    is_gap = np.all(points % 14 >= 7, axis=1)
    limits = mp.fit(y[~is_gap], None, points[~is_gap], PLANE).predict_interval(None, points)
    widths = limits.upper - limits.lower
    assert widths[is_gap].median() > 2 * widths[~is_gap].median()
    assert np.mean(((limits.lower <= y) & (y <= limits.upper))[is_gap]) > 0.88


def test_grid_without_noise_takes_few_iterations_and_is_covered(monkeypatch):
    iterate, calls = irls.MixedModel.iterate, []

    def record_call(*arguments, **options):
        calls.append(None)
        return iterate(*arguments, **options)

    monkeypatch.setattr(irls.MixedModel, "iterate", record_call)
    points = np.indices((330, 330)).reshape(2, -1).T / 330
    g = np.sin(6 * points[:, 0]) * np.cos(4 * points[:, 1])
    band = mp.fit(g, None, points, PLANE).g_band(points[::97])
    assert len(calls) < 15
    assert np.std(band.g - g[::97]) < 1e-3 * g.std()
    assert np.mean((band.lower <= g[::97]) & (g[::97] <= band.upper)) > 0.88


@pytest.mark.parametrize(("row_count", "is_peak"), [(2, False), (4, True)])
def test_two_adjacent_scores_are_no_peak_however_large(row_count, is_peak):
    rng = np.random.default_rng(0)
    angles = np.append(np.ones(row_count), rng.uniform(1.2, 7, 300))
    term = mp.fit(
        rng.normal(size=len(angles)), None, angles, "circle"
    ).estimate.system.design.terms[0]
    scores = np.append(np.full(row_count, 6.0), rng.normal(size=300))[term.partition.order]
    refined = add_peaks(term, [scores], np.ones(len(angles)), np.ones(10), edf=1.0)
    assert (refined is not term) == is_peak
