"""Where t is thin, but has rows enough to show g, the fit follows it."""

import numpy as np
import pandas as pd
import pytest

import manifold_plm as mp
from manifold_plm.geometry.tree import Tree


def fit_confounded(g, t, manifold, noise, rng):
    x = 2 * g + rng.normal(size=len(g))
    result = mp.fit(x + g + noise * rng.standard_t(5, len(g)), x, t, manifold)
    return result.g() - g, (result.params.iloc[0] - 1) / result.bse.iloc[0]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("noise", [0.1, 1])
def test_waves_are_followed_against_the_prevailing_wind(noise, seed):
    rng = np.random.default_rng(seed)
    t = rng.vonmises(0, 2, 40_000)
    errors, z = fit_confounded(np.sin(15 * t), t, "circle", noise, rng)
    assert np.sqrt(np.mean(errors[np.abs(t) > 2.5] ** 2)) < 0.4 * noise and abs(z) < 3


@pytest.mark.parametrize("seed", range(2))
def test_a_peak_in_a_tail_is_followed(seed):
    rng = np.random.default_rng(seed)
    t = rng.normal(size=40_000)
    errors, _ = fit_confounded(2 * np.exp(-50 * (t - 2.6) ** 2), t, "euclidean", 0.1, rng)
    assert np.abs(errors[np.abs(t - 2.6) < 0.3]).max() < 0.2


def test_a_search_does_not_thread_wide_sites_and_miss_the_rows_between():
    rng = np.random.default_rng(3)
    t = rng.laplace(size=(40_000, 2))
    g, plane = np.sin(2 * t[:, 0]) * np.cos(2 * t[:, 1]), mp.get_manifold("euclidean", dim=2)
    errors, z = fit_confounded(g, t, plane, 0.1, rng)
    assert np.mean(errors**2) < 0.002 and abs(z) < 3


def skewed_sample(seed, n):
    """The tail has too few rows for the waves, and so some of them are rejected."""
    rng = np.random.default_rng(seed)
    t, x = rng.lognormal(size=n), rng.normal(size=n)
    return pd.DataFrame({"t": t, "x": x, "y": x + np.sin(t) + 0.01 * rng.normal(size=n)})


@pytest.mark.parametrize("terms", ["euclidean(t)", "euclidean(t) + random(site)"])
def test_g_does_not_run_wild_at_the_rejected_rows_of_a_tail(terms):
    for data in (skewed_sample(seed, 1000).assign(site=np.arange(1000) % 5) for seed in range(20)):
        result = mp.fit_formula(f"y ~ x + {terms}", data)
        assert np.abs(result.g()).max() < 3  # a trend continues past the last good row
        np.testing.assert_allclose(result.predict(data), result.fittedvalues, atol=1e-4)
        np.testing.assert_allclose(result.resid, data.y - result.fittedvalues, atol=1e-9)


def test_points_far_beyond_the_bulk_keep_their_order_by_place():
    t = np.random.default_rng(0).standard_t(2, size=(20_000, 1))
    steps = np.diff(Tree(t, np.zeros(1, int)).points[:, 0])
    assert steps.min() > -1e-3
