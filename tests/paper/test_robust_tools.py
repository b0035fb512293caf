"""Medians, scales and the regressions of step 2, against plain code and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
import transcription as paper
from scipy import optimize, stats
from statsmodels.robust import norms, scale

from manifold_plm.robust import regression, scales
from manifold_plm.robust.location import cell_medians, median
from manifold_plm.robust.scores import Bisquare, Huber


def linear_sample(n=150, p=3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    return x @ np.arange(1.0, p + 1) + rng.standard_t(2, n), x, np.ones(n)


def test_weighted_median():
    rng = np.random.default_rng(0)
    for n in rng.integers(1, 40, 300):
        values, times = rng.integers(0, 12, n).astype(float), rng.integers(1, 4, n)
        assert median(values, 0.1 * times) == np.median(np.repeat(values, times))
        assert median(values) == np.median(values)
        weights = rng.lognormal(0, 3, n)
        assert median(values, weights) == paper.weighted_median(values, weights)


def test_cell_medians_skip_rows_without_weight():
    column, weights = np.array([5.0, 9, 2, 1, 3, 7, 1]), np.array([1.0, 3, 0, 1, 1, 0, 1])
    found = cell_medians(column, np.array([0, 3, 0, 0, 3, 2, 3], np.int32), 4, weights)
    np.testing.assert_array_equal(found, [3, 0, 0, 9])


def test_scales_agree_with_statsmodels():
    values = linear_sample()[0]
    assert scales.normalised_mad(values) == pytest.approx(scale.mad(values))
    assert scales.tau_scale(values) == pytest.approx(scale.scale_tau(values)[1])
    assert scales.tau_scale(np.array([1, 2, 3, 4, 5, 6, 7, 1000.0])) == pytest.approx(
        2.94291554004125
    )


def test_weights_of_a_scale_repeat_values():
    values, times = linear_sample()[0], np.arange(150) % 3 + 1
    for function in (scales.normalised_mad, scales.tau_scale):
        assert function(values, times / 2) == pytest.approx(function(np.repeat(values, times)))


@pytest.mark.parametrize("p", [1, 2, 6])
def test_distances_of_correlated_normal_rows_are_chi_square(p):
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(20_000, p)) + 2 * rng.normal(size=(20_000, 1))) * 10.0 ** np.arange(
        p
    )
    remote = scales.squared_robust_distances(points) > stats.chi2.ppf(0.975, p)
    assert remote.mean() == pytest.approx(0.025, abs=0.006)


def test_least_squares_agrees_with_statsmodels_on_nearly_collinear_columns():
    y, x, _ = linear_sample()
    x[:, 2] = x[:, 1] + 1e-4 * x[:, 2]
    prior = np.linspace(0.2, 2, len(y))
    expected = sm.WLS(y, x, prior).fit().params
    assert regression.least_squares(y, x, prior).beta == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("score", "norm"), [(Huber(1.6), norms.HuberT(1.6)), (Bisquare(), norms.TukeyBiweight())]
)
def test_m_estimate_agrees_with_statsmodels(score, norm):
    y, x, prior = linear_sample()
    expected = sm.RLM(y, x, norm).fit(
        scale_est=lambda _, resid: scale.mad(resid), conv="coefs", tol=1e-12, maxiter=500
    )
    found = regression.m_estimate(y, x, prior, score)
    assert found.beta == pytest.approx(expected.params, abs=1e-7)
    assert found.scale == pytest.approx(expected.scale)
    assert found.weights == pytest.approx(expected.weights, abs=1e-7)
    flat = regression.gm_estimate(y, x, prior, score, np.ones_like)
    assert flat.beta == pytest.approx(expected.params, abs=1e-7)


def test_mm_estimate_holds_the_least_m_scale():
    y, x, prior = linear_sample(p=1)
    y[:40], x[:40] = 0, 6  # a tight group of bad leverage points
    rho = norms.TukeyBiweight(1.547645).rho

    def m_scale(beta):
        return optimize.brentq(
            lambda s: rho((y - beta * x[:, 0]) / s).mean() - rho(9) / 2, 0.01, 99
        )

    best = optimize.brute(m_scale, [(-1, 3)], Ns=100, finish=None)
    best = optimize.minimize_scalar(m_scale, bounds=(best - 0.05, best + 0.05)).x
    expected = sm.RLM(y, x, norms.TukeyBiweight()).fit(
        start_params=[best], start_scale=m_scale(best), update_scale=False, conv="coefs", tol=1e-12
    )
    found = regression.mm_estimate(y, x, prior, Bisquare())
    assert found.scale == pytest.approx(m_scale(best), rel=1e-6)
    assert found.beta == pytest.approx(expected.params, abs=1e-6)


def test_mm_estimate_resists_a_third_of_bad_rows_in_any_order():
    y, x, prior = linear_sample(600)
    y[:200], x[:200] = -50, x[:200] + 10
    found = regression.mm_estimate(y, x, prior, Bisquare())
    assert found.beta == pytest.approx([1, 2, 3], abs=0.3)
    assert regression.mm_estimate(y[::-1], x[::-1], prior, Bisquare()).beta == pytest.approx(
        found.beta
    )


def test_gm_estimate_solves_its_equation_on_small_samples():
    for seed in range(200):
        y, x, prior = linear_sample(8 + seed % 20, 1 + seed % 3, seed)
        found = regression.gm_estimate(y, x, prior, Huber())
        resid = y - x @ found.beta
        assert found.converged
        assert (found.design_weights * paper.huber(resid / paper.mad(resid))) @ x == pytest.approx(
            0, abs=1e-5
        )
