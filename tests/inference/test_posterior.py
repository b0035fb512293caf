"""Bands from the coefficient covariance against the dense posterior of the mixed model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import manifold_plm as mp
from manifold_plm.inference import posterior
from manifold_plm.inference.score_noise import get_linearized_fit

FORMULAS = ["circle(a)", "circle(a, by=kind) + euclidean(u)", "circle(a) + random(site)"]


def draw_data(seed, row_count=600):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.uniform(0, 2 * np.pi, row_count), "u": rng.random(row_count)})
    data = data.assign(site=rng.integers(80, size=row_count), kind=rng.integers(2, size=row_count))
    data["x"] = 2 + np.cos(data.a) + rng.normal(size=row_count)
    data["g"] = np.sin(2 * data.a) + np.cos(data.a)
    return data.assign(y=data.g + 0.5 * rng.normal(size=row_count))


def fit_terms(terms):
    data = draw_data(0)
    if "random" in terms:
        data["y"] += 0.5 * np.random.default_rng(1).normal(size=80)[data.site]
    if "x" in terms.split():
        data["y"] += data.x
    return data, mp.fit_formula(f"y ~ {terms}", data, family="gaussian", time=False)


def compute_dense_posterior(result):
    """Return B, and the covariance of the errors of the coefficients of C = [B, x].

    It is σ²(C'WC + V⁻¹)⁻¹, plus the shrinkage of what the uncertainty of θ adds to the prior.
    """
    system, x = result.estimate.system, result.sample.x
    basis = result.g_hat.multiply_basis(result.sample.t, np.eye(system.design.size))
    matrix, padding = np.hstack([basis, x]), np.zeros(x.shape[1])
    penalties = np.append(1 / system.solution.variances, padding)
    inverse = np.linalg.inv((matrix.T * system.weights) @ matrix + np.diag(penalties))
    linearized = get_linearized_fit(result._analysis)
    added = np.append(linearized.plausible_variances - linearized.prior_variances, padding)
    assert (added >= 0).all()
    shrinkage, dispersion = inverse * penalties, system.solution.dispersion.item() * system.unit**2
    return basis, dispersion * inverse + (shrinkage * added) @ shrinkage.T


def compute_standard_errors(matrix, covariance):
    return np.sqrt(np.vecdot(matrix @ covariance, matrix))


@pytest.mark.parametrize("terms", FORMULAS)
def test_band_errors_match_dense_posterior(terms):
    data, result = fit_terms(terms)
    basis, covariance = compute_dense_posterior(result)
    assert_allclose(result.g_band(data)["se"], compute_standard_errors(basis, covariance), 0.05)


def test_errors_with_covariate_match_joint_dense_posterior():
    data, result = fit_terms("x + circle(a)")
    basis, covariance = compute_dense_posterior(result)
    for table, x in [(result.g_band(data), 0 * data.x), (result.predict_mean_interval(), data.x)]:
        assert_allclose(table["se"], compute_standard_errors(np.c_[basis, x], covariance), 0.1)


def test_term_band_errors_match_centred_dense_posterior():
    data, result = fit_terms("circle(a) + random(site)")
    _, covariance = compute_dense_posterior(result)
    term = result.terms["circle(a)"]
    function = result.g_hat.select_term(term.name)
    basis = function.multiply_basis(result.sample.t, np.eye(len(covariance)))
    expected = compute_standard_errors(basis - basis.mean(axis=0), covariance)
    assert_allclose(term.g_band(data)["se"], expected, 0.05)


@pytest.mark.parametrize("terms", FORMULAS)
def test_errors_from_draws_match_exact_errors(monkeypatch, terms):
    exact = fit_terms(terms)[1].g_band()["se"]
    monkeypatch.setattr(posterior, "MAX_EXACT_SIZE", 0)
    ratios = fit_terms(terms)[1].g_band()["se"] / exact
    monte_carlo_error = (2 * posterior.DRAW_COUNT) ** -0.5
    assert 0.1 * monte_carlo_error < np.sqrt(np.mean((ratios - 1) ** 2)) < 2 * monte_carlo_error


def test_band_at_a_point_does_not_depend_on_other_points():
    data, result = fit_terms("x + circle(a) + random(site)")
    for compute_band in [result.predict_mean_interval, *(t.g_band for t in result.terms.values())]:
        pd.testing.assert_frame_equal(compute_band(data[:5]), compute_band(data)[:5], atol=1e-6)


def test_pointwise_and_simultaneous_bands_cover_g():
    pointwise, simultaneous = [], []
    for data in map(draw_data, range(40)):
        result = mp.fit_formula("y ~ circle(a)", data, time=False)
        narrow, wide = result.g_band(), result.g_band(simultaneous=True)
        pointwise.append(data.g.between(narrow["lower"], narrow["upper"]).mean())
        simultaneous.append(data.g.between(wide["lower"], wide["upper"]).all())
    assert 0.91 < np.mean(pointwise) < 0.995 and np.mean(simultaneous) >= 0.85


def test_band_widens_in_a_gap_and_beyond_the_data():
    rng = np.random.default_rng(0)
    t = np.append(rng.uniform(0, 1, 300), rng.uniform(2, 3, 300))
    result = mp.fit(np.sin(6 * t) + 0.2 * rng.normal(size=600), None, t, "euclidean", time=False)
    inside, in_gap, near, far = result.g_band([0.5, 1.5, 3.3, 6.0])["se"]
    assert 3 * inside < min(in_gap, near) and near < far
