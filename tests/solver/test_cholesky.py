"""The bordered factor of B'WB + V⁻¹ against dense linear algebra."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from solver_cases import PATTERNS, ROW_COUNT, build_gram, build_indicators

from manifold_plm.solver.cholesky import Cholesky

DENSE_COUNT = 6


@pytest.fixture(scope="module", params=[None, *PATTERNS])
def case(request):
    rng, locations = np.random.default_rng(0), None
    matrix = np.c_[np.ones(ROW_COUNT), rng.normal(size=(ROW_COUNT, DENSE_COUNT - 1))]
    if request.param is not None:
        rows, locations = request.param(rng)
        matrix = np.hstack([matrix, rows.toarray()])
    weights = rng.uniform(0.2, 3, ROW_COUNT)
    variances = np.append(np.inf, rng.lognormal(-1, 1.5, matrix.shape[1] - 1))
    product = matrix.T @ (weights[:, None] * matrix)
    return SimpleNamespace(
        matrix=matrix,
        product=product,
        covariance=np.linalg.inv(product + np.diag(1 / variances)),
        factor=Cholesky(build_gram(matrix, weights, DENSE_COUNT, locations), variances),
        identity=np.eye(len(product)),
    )


def test_gram_product_and_diagonal_match_dense(case):
    assert_allclose(case.factor.gram @ case.identity, case.product, atol=1e-10)
    assert_allclose(case.factor.gram.diagonal, case.product.diagonal())


def test_solve_matches_dense_inverse(case):
    assert_allclose(case.factor.solve(case.identity), case.covariance, atol=1e-8)


def test_root_reproduces_covariance_and_whiten_is_its_transpose(case):
    root = case.factor.apply_root(case.identity)
    assert_allclose(root @ root.T, case.covariance, atol=1e-8)
    assert_allclose(case.factor.whiten(case.identity), root.T, atol=1e-10)


def test_log_determinant_matches_dense(case):
    scales = np.sqrt(case.factor.variances)
    expected = np.linalg.slogdet(case.product * np.outer(scales, scales) + case.identity)[1]
    assert case.factor.log_determinant == pytest.approx(expected, 1e-9)


def test_edf_is_diagonal_of_influence_matrix(case):
    assert_allclose(case.factor.edf, (case.covariance @ case.product).diagonal(), atol=1e-7)
    squares, edf = case.factor.influence_squares, case.factor.edf
    assert np.all((edf**2 - 1e-9 <= squares) & (squares <= edf + 1e-9))


def test_leading_root_and_trailing_forms_sum_to_row_variances(case):
    variances = np.sum((case.matrix @ case.factor.leading_root) ** 2, axis=1)
    if case.matrix.shape[1] > DENSE_COUNT:
        rows = sparse.csr_array(case.matrix[:, DENSE_COUNT:])
        variances += case.factor.compute_trailing_forms(rows)
    assert_allclose(variances, np.vecdot(case.matrix @ case.covariance, case.matrix), 1e-7)


@pytest.mark.parametrize("dense_count", [1, 22])
def test_collinear_and_empty_unpenalized_columns_give_least_squares_fit(dense_count):
    codes, y = np.arange(200) % 20, np.random.default_rng(0).normal(size=200)
    matrix = np.c_[np.ones(200), build_indicators(codes, 21).toarray()]
    factor = Cholesky(build_gram(matrix, np.ones(200), dense_count), np.full(22, np.inf))
    fitted = matrix @ factor.solve(matrix.T @ y[:, None])[:, 0]
    assert_allclose(fitted, np.bincount(codes, y)[codes] / 10, atol=1e-6)
