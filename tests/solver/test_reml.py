"""REML against the marginal likelihood, finite differences and statsmodels' mixed models."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize
from solver_cases import build_gram, build_indicators

from manifold_plm.solver.priors import FlatPrior, IndependentPrior, JointPrior, MaternPrior
from manifold_plm.solver.reml import NormalEquations, Solution, maximize_reml

FIXED_COUNT = 2


def build_equations(matrix, y, weights, dense_count, origin=None):
    origin = np.zeros((matrix.shape[1], y.shape[1])) if origin is None else origin
    residuals = y - matrix @ origin
    weighted = weights[:, None] * residuals
    gram = build_gram(matrix, weights, dense_count)
    sums = matrix.T @ weighted, residuals.T @ weighted
    return NormalEquations(gram, origin, *sums, len(y) - FIXED_COUNT)


def estimate_derivatives(function, parameters, step_size=1e-4):
    steps = step_size * np.eye(len(parameters))
    differences = [function(parameters + step) - function(parameters - step) for step in steps]
    return np.transpose(differences) / (2 * step_size)


@pytest.fixture(
    scope="module",
    params=[(1, None, False), (1, None, True), (3, None, True), (1, 0.7, False), (1, 0.7, True)],
    ids=["dense", "sparse", "three responses", "known dispersion", "sparse, known dispersion"],
)
def case(request):
    """Two fixed effects, twelve Fourier modes under a Matérn prior, and 30 random levels."""
    response_count, dispersion, is_sparse = request.param
    rng, row_count, frequencies = np.random.default_rng(0), 150, np.arange(1, 7)
    phases = np.outer(rng.uniform(0, 2 * np.pi, row_count), frequencies)
    levels = build_indicators(rng.integers(30, size=row_count), 30).toarray()
    fixed = np.c_[np.ones(row_count), rng.normal(size=row_count)]
    matrix = np.hstack([fixed, np.cos(phases), np.sin(phases), levels])
    matern = MaternPrior(np.tile(frequencies**2.0, 2)[:, None], 1)
    prior = JointPrior([FlatPrior(FIXED_COUNT), matern, IndependentPrior(30)])
    stds = np.r_[1, 1, np.tile(frequencies**-1.5, 2), np.full(30, 0.7)]
    weights = rng.uniform(0.5, 2, row_count)
    y = matrix @ (stds[:, None] * rng.normal(size=(len(stds), response_count)))
    y += rng.normal(size=y.shape) / np.sqrt(weights)[:, None]
    origin = rng.normal(size=(len(stds), response_count))
    equations = build_equations(matrix, y, weights, 14 if is_sparse else len(stds), origin)
    equations = replace(equations, known_dispersion=dispersion)
    return SimpleNamespace(
        matrix=matrix,
        y=y,
        weights=weights,
        prior=prior,
        equations=equations,
        parameter_sets=rng.normal(size=(4, 4)),
        solve=lambda parameters: Solution(equations, prior, parameters),
    )


def compute_marginal_criterion(case, parameters):
    """Minus the restricted log likelihood and the log hyperprior, from the covariance of y."""
    fixed, random = np.hsplit(case.matrix, [FIXED_COUNT])
    variances = np.exp(case.prior.compute_log_variances(parameters)[0][FIXED_COUNT:])
    covariance = np.diag(1 / case.weights) + (random * variances) @ random.T
    whitened = np.linalg.solve(covariance, fixed)
    information = fixed.T @ whitened
    projection = np.linalg.inv(covariance) - whitened @ np.linalg.solve(information, whitened.T)
    squares = case.y.T @ projection @ case.y
    if case.equations.known_dispersion is None:
        misfit = (len(case.y) - FIXED_COUNT) * np.linalg.slogdet(squares)[1]
    else:
        misfit = squares.item() / case.equations.known_dispersion
    log_determinant = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
    means, stds, _ = case.prior.hyperprior
    penalty = np.sum(((parameters - means) / stds) ** 2)
    return (misfit + len(squares) * log_determinant + penalty) / 2


def test_criterion_matches_marginal_likelihood_up_to_a_constant(case):
    actual = np.array([case.solve(parameters).criterion for parameters in case.parameter_sets])
    expected = np.array([compute_marginal_criterion(case, p) for p in case.parameter_sets])
    assert_allclose(actual[1:] - actual[0], expected[1:] - expected[0], atol=1e-6)


def test_gradient_matches_finite_differences(case):
    for parameters in case.parameter_sets:
        expected = -estimate_derivatives(lambda values: case.solve(values).criterion, parameters)
        assert_allclose(case.solve(parameters).gradient, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("has_design_effects", [False, True])
def test_coefficients_match_ridge_regression(case, has_design_effects):
    effects = np.linspace(0.5, 20, case.prior.size) if has_design_effects else 1.0
    parameters, weighted = case.parameter_sets[0], case.matrix.T * case.weights
    penalty = np.diag(effects * np.exp(-case.prior.compute_log_variances(parameters)[0]))
    expected = np.linalg.solve(weighted @ case.matrix + penalty, weighted @ case.y)
    solution = Solution(replace(case.equations, design_effects=effects), case.prior, parameters)
    assert_allclose(solution.coefficients, expected, atol=1e-7)


def test_newton_iteration_reaches_optimum_of_marginal_likelihood(case):
    start = case.prior.hyperprior[2]
    expected = optimize.minimize(lambda values: compute_marginal_criterion(case, values), start)
    for parameters in [start, *(3 * case.parameter_sets)]:
        solution = maximize_reml(case.equations, case.prior, parameters, 1e-6)
        assert compute_marginal_criterion(case, solution.parameters) < expected.fun + 1e-3


def test_matern_prior_matches_its_spectrum_and_jacobian():
    rng = np.random.default_rng(0)
    squares, parameters = rng.exponential(20, (30, 2)), rng.normal(size=4)
    prior = MaternPrior(squares, 3)
    total, *kappas, smoothness = np.exp(parameters)
    spectrum = (1 + np.sum(squares / kappas, axis=1) / smoothness) ** -(smoothness + 3 / 2)
    log_variances, jacobian = prior.compute_log_variances(parameters)
    assert_allclose(np.exp(log_variances), total * spectrum / spectrum.sum())
    expected = estimate_derivatives(
        lambda values: prior.compute_log_variances(values)[0], parameters
    )
    assert_allclose(jacobian, expected, atol=1e-6)


@pytest.mark.parametrize("layout", ["one factor", "nested", "crossed"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_variance_components_slopes_and_errors_match_statsmodels(layout, is_sparse):
    rng, row_count = np.random.default_rng(0), 400
    data = pd.DataFrame({"a": rng.integers(20, size=row_count), "constant": 0})
    data["b"] = rng.integers(3, size=row_count) + 3 * data.a
    if layout == "crossed":
        data["b"] = rng.integers(15, size=row_count)
    names = ["a"] if layout == "one factor" else ["a", "b"]
    blocks = [pd.get_dummies(data[name]).to_numpy(float) for name in names]
    data["x"] = rng.normal(size=row_count) + rng.normal(size=20)[data.a]
    effects = sum(block @ rng.normal(size=block.shape[1]) for block in blocks)
    data["y"] = 1 + 2 * data.x + effects + 0.8 * rng.normal(size=row_count)
    components = {name: f"0 + C({name})" for name in names}
    model = smf.mixedlm("y ~ x", data, groups="constant", re_formula="0", vc_formula=components)
    expected = model.fit()

    matrix = np.column_stack([np.ones(row_count), data.x, *blocks])
    dense_count = FIXED_COUNT if is_sparse else matrix.shape[1]
    equations = build_equations(matrix, data[["y"]].to_numpy(), np.ones(row_count), dense_count)
    priors = [IndependentPrior(block.shape[1], std=1e4) for block in blocks]
    prior = JointPrior([FlatPrior(FIXED_COUNT), *priors])
    solution = maximize_reml(equations, prior, prior.hyperprior[2], 1e-9)
    dispersion = solution.dispersion.item()
    variances = dispersion * solution.factor.solve(np.eye(prior.size)).diagonal()
    assert dispersion == pytest.approx(expected.scale, rel=1e-3)
    assert_allclose(dispersion * np.exp(solution.parameters), expected.vcomp, rtol=5e-3)
    assert_allclose(solution.coefficients[:FIXED_COUNT, 0], expected.fe_params, atol=1e-3)
    # statsmodels inverts the joint Hessian of the slopes and the variance components.
    assert_allclose(np.sqrt(variances[:FIXED_COUNT]), expected.bse_fe, rtol=0.02)
