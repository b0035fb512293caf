"""Gross errors in a level of a few rows do not affect the fit at the other rows."""

import numpy as np
import pandas as pd
import pytest

import manifold_plm as mp

RANDOM_LEVELS = "y ~ x + circle(a) + euclidean(z) + random(site)"
BY_LEVELS = "y ~ x + circle(a, by=site) + euclidean(z)"
FIXED_LEVELS = "y ~ x + site + circle(a) + euclidean(z)"
ONE_TERM = "I(y - np.cos(5 * z)) ~ x + site + circle(a)"


def draw_data(seed, level_size, label="rare", row_count=600):
    """Return rows of which the first `level_size` form the level `label`."""
    rng = np.random.default_rng(seed)
    x, a = rng.normal(size=row_count), rng.uniform(0, 2 * np.pi, row_count)
    z, site = rng.uniform(size=row_count), rng.choice(["b", "c", "d"], row_count)
    site = np.where(np.arange(row_count) < level_size, label, site)
    y = rng.normal(x + np.sin(a) + np.cos(5 * z), 0.5)
    return pd.DataFrame({"y": y, "x": x, "a": a, "z": z, "site": site})


def assert_other_rows_unaffected(formula, data, error_count, value, **options):
    """Replace the first `error_count` responses by `value`, and compare with the clean fit."""
    contaminated = data.assign(y=data.y.mask(data.index < error_count, value))
    clean, result = (mp.fit_formula(formula, rows, **options) for rows in (data, contaminated))
    assert result.params["x"] == pytest.approx(clean.params["x"], abs=clean.bse["x"])
    assert result.bse["x"] == pytest.approx(clean.bse["x"], rel=0.25)
    assert np.isfinite(result.bse).all()
    changes = (result.fittedvalues - clean.fittedvalues)[data.site != data.site[0]]
    assert np.sqrt(np.mean(changes**2)) < 0.5 / 5  # a fifth of the noise's standard deviation


@pytest.mark.parametrize("formula", [RANDOM_LEVELS, BY_LEVELS, FIXED_LEVELS, ONE_TERM])
@pytest.mark.parametrize(("level_size", "error_count"), [(2, 1), (2, 2), (3, 2), (6, 3)])
def test_gross_errors_in_tiny_level_do_not_affect_other_rows(formula, level_size, error_count):
    for seed, value in enumerate([1e4, 1e6, -100]):
        assert_other_rows_unaffected(formula, draw_data(seed, level_size), error_count, value)


@pytest.mark.parametrize("value", [1e6, 1e9])
def test_gross_error_in_tiny_baseline_level_does_not_affect_other_rows(value):
    for seed in range(3):
        assert_other_rows_unaffected(ONE_TERM, draw_data(seed, 2, label="a"), 1, value)


def test_gross_error_in_tiny_level_does_not_affect_quantile_of_other_rows():
    for seed in range(3):
        assert_other_rows_unaffected(FIXED_LEVELS, draw_data(seed, 2), 1, 1e6, quantile=0.75)


def test_large_effect_shared_by_all_rows_of_small_level_is_fitted():
    for seed in range(4):
        data = draw_data(seed, 6)
        data.loc[:5, "y"] += 100
        assert abs(mp.fit_formula(RANDOM_LEVELS, data).resid[:6].mean()) < 1


@pytest.mark.parametrize("disagreement", [0, 30, 1e4])
def test_coefficient_of_two_disagreeing_rows_stays_within_range_of_y(disagreement):
    for rng in map(np.random.default_rng, range(10)):
        x, t = rng.normal(size=(20, 4)), rng.normal(size=(20, 3))
        x[:, 0], x[:, 1] = np.arange(20) < 2, rng.standard_cauchy(20)
        y = x.sum(axis=1) + rng.standard_cauchy(20)
        y[:2] += disagreement, -disagreement
        result = mp.fit(y, x, t, "euclidean")
        assert result.converged and abs(result.params["x1"]) < np.ptp(y)
        assert np.isfinite(result.bse).all()
