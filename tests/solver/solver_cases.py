"""Design matrices with the sparsity patterns that the solver meets, and their Gram matrices."""

import numpy as np
from scipy import sparse

from manifold_plm.solver.gram import Gram
from manifold_plm.solver.ordering import build_elimination_tree

ROW_COUNT = 700


def build_indicators(codes, level_count):
    rows = np.arange(len(codes))
    return sparse.csr_array((np.ones(len(codes)), (rows, codes)), (len(codes), level_count))


def draw_diagonal(rng):
    return build_indicators(np.arange(ROW_COUNT) % 150, 150), np.zeros((150, 1))


def draw_block_diagonal(rng):
    mask = np.kron(build_indicators(rng.integers(40, size=ROW_COUNT), 40).toarray(), np.ones(7))
    locations = np.repeat(np.arange(40.0), 7)[:, None]
    return sparse.csr_array(mask * rng.normal(size=mask.shape)), locations


def draw_grid(rng):
    nodes = np.indices((20, 20)).reshape(2, -1).T.astype(float)
    distances = np.linalg.norm(rng.uniform(0, 19, (ROW_COUNT, 1, 2)) - nodes, axis=2)
    return sparse.csr_array(np.maximum(1 - distances / 1.8, 0)), nodes


def draw_grid_with_uninformative_locations(rng):
    matrix, nodes = draw_grid(rng)
    return matrix, rng.permutation(nodes)


def draw_crossed_levels(rng):
    blocks = [build_indicators(rng.integers(count, size=ROW_COUNT), count) for count in (220, 70)]
    return sparse.hstack(blocks, "csr"), np.repeat([0.0, 1.0], [220, 70])[:, None]


def draw_nested_levels(rng):
    codes = rng.integers(240, size=ROW_COUNT)
    blocks = [build_indicators(codes, 240), build_indicators(codes // 8, 30)]
    return sparse.hstack(blocks, "csr"), np.repeat([0.0, 1.0], [240, 30])[:, None]


def draw_empty_columns(rng):
    matrix, nodes = draw_grid(rng)
    return sparse.csr_array(matrix.toarray() * (rng.random(len(nodes)) < 0.7)), nodes


def draw_clique(rng):
    return sparse.csr_array(rng.normal(size=(ROW_COUNT, 130))), rng.random((130, 2))


PATTERNS = [
    draw_diagonal,
    draw_block_diagonal,
    draw_grid,
    draw_grid_with_uninformative_locations,
    draw_crossed_levels,
    draw_nested_levels,
    draw_empty_columns,
    draw_clique,
]


def build_gram(matrix, weights, dense_count, locations=None):
    """Return the `Gram` of an explicit `matrix`, whose first `dense_count` columns are dense."""
    product = matrix.T @ (weights[:, None] * matrix)
    if dense_count == len(product):
        return Gram(product)
    head, tail = slice(dense_count), slice(dense_count, None)
    block = sparse.csr_array(product[tail, tail])
    locations = np.zeros((block.shape[0], 1)) if locations is None else locations
    tree = build_elimination_tree(block, locations)
    return Gram(product[head, head], product[tail, head], block, tree)
