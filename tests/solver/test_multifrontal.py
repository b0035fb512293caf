"""The sparse Cholesky factor and its selected inverse against dense linear algebra."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from solver_cases import PATTERNS

from manifold_plm.solver.multifrontal import (
    SparseCholesky,
    invert_cholesky_factor,
    permute_upper_triangle,
)
from manifold_plm.solver.ordering import build_elimination_tree


@pytest.fixture(scope="module", params=PATTERNS)
def case(request):
    rng = np.random.default_rng(0)
    rows, locations = request.param(rng)
    gram, scales = (rows.T @ rows).tocsr(), rng.lognormal(size=rows.shape[1])
    tree = build_elimination_tree(gram, locations)
    factor = SparseCholesky(permute_upper_triangle(gram, tree), scales, tree)
    matrix = gram.toarray() * np.outer(scales, scales) + np.eye(len(scales))
    return SimpleNamespace(rows=rows, tree=tree, factor=factor, matrix=matrix)


def test_elimination_order_is_a_permutation_covered_by_fronts(case):
    tree, size = case.tree, len(case.matrix)
    assert sorted(tree.order) == list(range(size))
    assert tree.diagonal_count + sum(front.size for front in tree.fronts) == size


def test_lower_solve_inverts_dense_cholesky_factor(case):
    order = case.tree.order
    lower = np.linalg.cholesky(case.matrix[np.ix_(order, order)])
    columns = np.random.default_rng(1).normal(size=(len(order), 3))
    assert_allclose(lower @ case.factor.solve_lower(columns), columns[order], atol=1e-9)


def test_triangular_solves_match_dense_solve_and_preserve_input(case):
    columns = np.random.default_rng(1).normal(size=(len(case.matrix), 3))
    actual = case.factor.solve_upper(case.factor.solve_lower(columns))
    assert_allclose(actual, np.linalg.solve(case.matrix, columns), atol=1e-9)


def test_log_determinant_matches_dense(case):
    assert case.factor.log_determinant == pytest.approx(np.linalg.slogdet(case.matrix)[1], 1e-10)


def test_inverse_diagonal_matches_dense(case):
    assert_allclose(case.factor.inverse_diagonal, np.linalg.inv(case.matrix).diagonal(), 1e-8)


def test_quadratic_forms_match_dense(case):
    rows = case.rows.toarray()
    expected = np.vecdot(rows @ np.linalg.inv(case.matrix), rows)
    assert_allclose(case.factor.compute_quadratic_forms(case.rows), expected, 1e-8)


def test_largest_front_of_grid_is_proportional_to_its_side():
    side = 60
    path = sparse.diags_array([1.0, 4.0, 1.0], offsets=[-1, 0, 1], shape=(side, side))
    nodes = np.indices((side, side)).reshape(2, -1).T.astype(float)
    tree = build_elimination_tree(sparse.kron(path, path, "csr"), nodes)
    assert tree.max_front_size <= 3 * side


def test_indefinite_matrix_raises():
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        invert_cholesky_factor(np.array([[1.0, 2.0], [2.0, 1.0]]))
