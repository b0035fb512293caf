"""The binned `DesignMatrix` against the explicit matrix B."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import manifold_plm as mp
from manifold_plm.fitting.correlation import Dependence, ErrorCorrelation
from manifold_plm.solver.cholesky import Cholesky
from manifold_plm.terms.design import DesignMatrix
from manifold_plm.terms.local import build_local_basis
from manifold_plm.terms.term import build_term

ROW_COUNT = 900
# The terms of a formula, and the octaves of the local levels that each smooth gets.
CASES = [
    ("circle(a)", ()),
    ("circle(hour, period=24)", (3,)),
    ("euclidean(u, v)", (2, 4)),
    ("circle(a, by=z)", (3, 6)),
    ("circle(a, by=kind) + euclidean(u)", (5,)),
    ("circle(a, by=region) + random(kind)", ()),
    ("circle(a) + circle(a, by=z) + euclidean(u, v) + random(site)", (4,)),
    ("random(site) + random(region)", ()),
]


def convert_to_dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def build_explicit_matrix(design, is_binned):
    """Evaluate every basis at each row's own point, or at the centroid of its bin."""
    matrix = np.ones((design.row_count, design.size))
    for term, components in zip(design.terms, design.components, strict=True):
        points = term.binning.points.take(term.binning.codes) if is_binned else term.points
        multipliers = 1 if term.multipliers is None else term.multipliers[:, None]
        for component in components:
            values = convert_to_dense(component.basis.evaluate(points))
            matrix[:, component.columns] = multipliers * values
    return matrix


@pytest.fixture(scope="module", params=CASES, ids=lambda case: case[0])
def case(request):
    (formula, octaves), rng = request.param, np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(0, 2 * np.pi, (ROW_COUNT, 5)), columns=[*"auvzy"])
    data["z"] -= 2
    data["hour"] = rng.integers(24, size=ROW_COUNT)
    for name, level_count in {"kind": 3, "region": 16, "site": 120}.items():
        data[name] = rng.integers(level_count, size=ROW_COUNT).astype(str)
    sample, terms = mp.fit_formula(f"y ~ {formula}", data, time=False).sample, []
    for smooth in sample.smooths:
        term = build_term(sample, smooth, None)
        if term.partition is not None:
            levels = [
                build_local_basis(term.points, term.partition, octave, smooth.manifold.dim)
                for octave in octaves
            ]
            term = term.extend(levels, 0)
        terms.append(term)
    design = DesignMatrix(terms)
    return SimpleNamespace(
        design=design,
        matrix=build_explicit_matrix(design, is_binned=True),
        weights=rng.uniform(0.2, 2, ROW_COUNT) * (rng.random(ROW_COUNT) < 0.8),
        coefficients=rng.normal(size=(design.size, 2)),
    )


def test_product_matches_explicit_matrix(case):
    expected = case.matrix @ case.coefficients
    assert_allclose(case.design.multiply(case.coefficients).T, expected, atol=1e-6)


def test_exact_evaluation_matches_unbinned_matrix(case):
    coefficients = case.coefficients[:, 0]
    expected = build_explicit_matrix(case.design, is_binned=False) @ coefficients
    assert_allclose(case.design.evaluate_exactly(coefficients), expected, atol=1e-6)


def test_transposed_product_matches_explicit_matrix(case):
    columns = np.random.default_rng(1).normal(size=(3, ROW_COUNT))
    expected = case.matrix.T @ (columns * case.weights).T
    assert_allclose(case.design.multiply_transposed(columns, case.weights), expected, atol=1e-6)


def test_gram_matches_explicit_matrix(case):
    actual = case.design.compute_gram(case.weights) @ np.eye(case.design.size)
    assert_allclose(actual, (case.matrix.T * case.weights) @ case.matrix, atol=1e-5)


def test_group_sums_match_explicit_matrix(case):
    pool = sparse.random_array((12, ROW_COUNT), density=0.1, rng=1)
    actual = np.hstack([convert_to_dense(block) for block in case.design.sum_by_group(pool)])
    assert_allclose(actual, pool @ case.matrix, atol=1e-6)


def test_row_variances_match_dense_inverse_even_at_zero_weight(case):
    variances = np.random.default_rng(1).lognormal(-2, 1, case.design.size)
    factor = Cholesky(case.design.compute_gram(case.weights), variances)
    precision = (case.matrix.T * case.weights) @ case.matrix + np.diag(1 / variances)
    expected = np.vecdot(case.matrix @ np.linalg.inv(precision), case.matrix)
    assert_allclose(case.design.compute_variances(factor), expected, rtol=1e-6)


@pytest.mark.parametrize(("group_fraction", "period_fraction"), [(0.4, 0), (0, 0.9), (0.2, 0.5)])
def test_design_effects_match_dense_covariance(case, group_fraction, period_fraction):
    rng, weights = np.random.default_rng(2), case.weights + 0.1
    groups, periods = rng.integers(15, size=ROW_COUNT), rng.integers(200, size=ROW_COUNT)
    times = np.cumsum(rng.choice([1.0, 1.0, 2.5, 9.0], 200))
    correlation = group_fraction * (groups[:, None] == groups)
    correlation = correlation + period_fraction * 0.8 ** abs(times[periods, None] - times[periods])
    np.fill_diagonal(correlation, 1)
    scaled = case.matrix * np.sqrt(weights)[:, None]
    squares = np.sum(scaled**2, axis=0)
    expected = np.sum(scaled * (correlation @ scaled), axis=0) / squares
    for term, components in zip(case.design.terms, case.design.components, strict=True):
        if term.embedding is None:
            expected[components[0].columns] = 1
    dependence = Dependence(groups, periods, times)
    model = ErrorCorrelation(dependence, group_fraction, period_fraction, 0.8)
    actual = model.compute_design_effects(case.design, weights, squares)
    assert_allclose(actual, expected, rtol=1e-6)
