"""Intervals and notes for slopes that the rows can hardly tell from g."""

import numpy as np
import pytest

import manifold_plm as mp


def fit_confounded(seed, row_count, dimension, frequency):
    """Fit y = x + g + noise on a torus, where x is g plus noise."""
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 2 * np.pi, (row_count, dimension))
    distances = np.linalg.norm(angles - np.pi, axis=1)
    g = np.cos(frequency * distances)
    g = (g - g.mean()) / g.std()
    x = g + rng.normal(size=row_count)
    return mp.fit(x + g + rng.normal(size=row_count), x, angles, "torus", time=False)


def is_noted(result):
    return any("assumed smoothness" in note for note in result.summary().notes)


def test_resolved_g_leaves_the_error_of_least_squares_and_no_note():
    result = fit_confounded(0, 2000, 2, 1.5)
    assert result.bse["x1"] == pytest.approx(2000**-0.5, rel=0.15)
    assert not is_noted(result)


def test_points_that_are_all_far_apart_widen_the_interval_and_are_noted():
    covered, noted = [], []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        points = rng.normal(size=(80, 300))
        points[:, 0] *= 4
        g = points[:, 0] / 4
        x = g + rng.normal(size=80)
        result = mp.fit(x + g + 0.5 * rng.normal(size=80), x, points, "euclidean", time=False)
        lower, upper = result.conf_int().iloc[0]
        covered.append(lower < 1 < upper)
        noted.append(is_noted(result))
    assert np.mean(covered) > 0.6
    assert np.mean(noted) > 0.5
