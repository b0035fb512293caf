"""The Laplace-Beltrami operator of a triangle mesh, by linear finite elements."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from manifold_plm import Floats
from manifold_plm_plugins.common import dot
from manifold_plm_plugins.surfaces.triangles import Integers, areas_of

# Subspace iteration reduces the error of eigenvector k by λ_k / λ_(count · oversampling) in each
# iteration. The leading functions converge; the last need only be smooth and orthogonal.
_OVERSAMPLING, _ITERATION_COUNT = 1.2, 3


def compute_eigenpairs(vertices: Floats, faces: Integers, count: int) -> tuple[Floats, Floats]:
    """Return the least eigenvalues under Neumann conditions, and the functions at the vertices."""
    areas, corners = areas_of(vertices, faces), vertices[faces]
    opposite = np.roll(corners, 1, axis=1) - np.roll(corners, -1, axis=1)
    entries = np.einsum("fic,fjc->fij", opposite, opposite) / (4 * areas[:, None, None])
    indices = faces.repeat(3, axis=1).ravel(), np.tile(faces, 3).ravel()
    stiffness = sparse.csc_array((entries.ravel(), indices), (len(vertices),) * 2)
    masses = np.bincount(faces.ravel(), areas.repeat(3) / 3, len(vertices))
    return solve_eigenproblem(stiffness, masses, count)


def solve_eigenproblem(stiffness: Any, masses: Floats, count: int) -> tuple[Floats, Floats]:
    """Return the least eigenpairs of a sparse `stiffness` matrix with lumped `masses`."""
    # The shift is below the first positive eigenvalue of all but the thinnest shapes. A vertex
    # that is in no face gets a unit diagonal, and a value of zero.
    shifted = stiffness + sparse.diags_array(masses / masses.sum() + (masses == 0))
    options = {"SymmetricMode": True}
    factor = splu(shifted.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
    width = min(round(_OVERSAMPLING * count), int(np.count_nonzero(masses)))
    functions = np.random.default_rng(0).standard_normal((len(masses), width))
    for _ in range(_ITERATION_COUNT):
        functions = factor.solve(functions * masses[:, None])
        weighted = functions * np.sqrt(masses / masses.sum())[:, None]
        sizes, axes = linalg.eigh(weighted.T @ weighted)
        is_resolved = sizes > 1e-15 * sizes[-1]
        functions = functions @ (axes[:, is_resolved] / np.sqrt(sizes[is_resolved]))
    eigenvalues, axes = linalg.eigh(functions.T @ (stiffness @ functions) / masses.sum())
    return np.maximum(eigenvalues[:count], 0), functions @ axes[:, :count]


def build_interpolation_matrix(vertices: Floats, faces: Integers, points: Floats) -> Any:
    """Return the barycentric coordinates of each point in its row of `faces`, as a CSR matrix."""
    a, b, c = vertices[faces.T] - points
    normals = np.cross(b - a, c - a)
    weights = np.column_stack([dot(np.cross(p, q), normals) for p, q in ((b, c), (c, a), (a, b))])
    weights /= dot(normals, normals)[:, None]
    indptr = np.arange(0, faces.size + 1, 3)
    return sparse.csr_array((weights.ravel(), faces.ravel(), indptr), (len(faces), len(vertices)))
