"""The spectral basis against the known eigenfunctions and eigenvalues of the Laplacian."""

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose
from scipy import linalg, special

import manifold_plm as mp
from manifold_plm.geometry.capabilities import working_manifold
from manifold_plm.terms.embedding import fit_embedding
from manifold_plm.terms.spectral import build_spectral_basis, choose_basis_size

RECTANGLE = [(0, 0), (2, 0), (2, 1.3), (0, 1.3)]


def build_basis(manifold, t, row_count=2000):
    embedding, points = fit_embedding(manifold, t)
    return build_spectral_basis(embedding, points, row_count), points


def compute_unexplained_fraction(functions, targets):
    """Return the largest fraction of the variance of a combination of `targets` off the span."""
    angles = linalg.subspace_angles(functions - functions.mean(0), targets - targets.mean(0))
    return np.sin(angles.max()) ** 2


def evaluate_harmonics(degree, points):
    polar, azimuth = np.arccos(points[:, 2].clip(-1, 1)), np.arctan2(points[:, 1], points[:, 0])
    values = special.sph_harm_y(degree, np.arange(degree + 1), polar[:, None], azimuth[:, None])
    return np.hstack([values.real, values.imag[:, 1:]])


def build_sphere_mesh():
    sphere = trimesh.creation.icosphere(3)
    return mp.get_manifold("mesh", vertices=sphere.vertices, faces=sphere.faces)


def test_circle_functions_are_fourier_modes_in_order_of_frequency():
    t = np.random.default_rng(0).uniform(0, 2 * np.pi, (2000, 1))
    basis, points = build_basis(mp.get_manifold("circle"), t)
    values, squares = basis.evaluate(points), basis.squared_frequencies[:, 0]
    for frequency in range(1, 7):
        modes = np.hstack([np.cos(frequency * t), np.sin(frequency * t)])
        pair = slice(2 * frequency - 2, 2 * frequency)
        assert compute_unexplained_fraction(values[:, pair], modes) < 0.1
        assert compute_unexplained_fraction(values, modes) < 1e-4
        assert squares[pair][0] == pytest.approx(squares[pair][1], rel=0.25)
    # The kernel's spectrum follows a power law only above its lowest frequencies.
    assert np.sqrt(squares[14:16].mean() / squares[6:8].mean()) == pytest.approx(2, rel=0.2)


@pytest.mark.parametrize("is_mesh", [False, True])
def test_sphere_functions_are_harmonics_in_order_of_degree(is_mesh):
    manifold = build_sphere_mesh() if is_mesh else mp.get_manifold("sphere")
    t = manifold.sample(2000, np.random.default_rng(0))
    basis, points = build_basis(manifold, t)
    values, directions = basis.evaluate(points), t / np.linalg.norm(t, axis=1, keepdims=True)
    for degree in range(1, 5):
        functions = values[:, degree**2 - 1 : (degree + 1) ** 2 - 1]
        harmonics = evaluate_harmonics(degree, directions)
        assert compute_unexplained_fraction(functions, harmonics) < 0.05
        assert_allclose(functions.std(axis=0), 1, rtol=0.2)


def test_torus_functions_span_products_of_fourier_modes():
    t = np.random.default_rng(0).uniform(0, 2 * np.pi, (2000, 2))
    basis, points = build_basis(mp.product("circle", "circle"), t)
    phases = t @ np.transpose([(1, 0), (0, 4), (1, 1), (2, -1), (2, 3)])
    modes = np.hstack([np.cos(phases), np.sin(phases)])
    assert compute_unexplained_fraction(basis.evaluate(points), modes) < 0.02


def test_mesh_laplacian_has_eigenvalues_of_sphere():
    eigenvalues, _ = working_manifold(build_sphere_mesh()).compute_laplacian_eigenpairs(60)
    degrees = np.repeat(np.arange(5), 2 * np.arange(5) + 1)
    assert_allclose(eigenvalues[:25], degrees * (degrees + 1), rtol=0.04, atol=1e-6)


def test_region_laplacian_has_neumann_eigenvalues_of_rectangle():
    space = working_manifold(mp.get_manifold("region", boundary=RECTANGLE))
    across, along = np.indices((8, 8)).reshape(2, -1)
    expected = np.sort(np.pi**2 * ((along / 2) ** 2 + (across / 1.3) ** 2))[:16]
    # Subspace iteration converges only for the leading part of the requested eigenpairs.
    assert_allclose(space.compute_laplacian_eigenpairs(60)[0][:16], expected, rtol=0.04, atol=1e-6)


@pytest.mark.parametrize("factor_count", [1, 2, 3])
def test_combine_matches_matrix_product(factor_count):
    rng = np.random.default_rng(0)
    factors = ["circle", "sphere", "circle"][:factor_count]
    manifold = mp.product(*factors) if factor_count > 1 else mp.get_manifold("circle")
    basis, points = build_basis(manifold, manifold.sample(300, rng))
    coefficients = rng.normal(size=basis.size)
    expected = basis.evaluate(points) @ coefficients
    assert_allclose(basis.combine(points, coefficients), expected, atol=1e-6)


@pytest.mark.parametrize("dimension", [1, 2, 3, 4, 13, 36])
def test_basis_size_never_decreases_with_row_count(dimension):
    sizes = [choose_basis_size(dimension, int(count)) for count in np.geomspace(10, 1e9, 200)]
    assert sizes == sorted(sizes) and sizes[0] < sizes[-1]


@pytest.mark.parametrize("dimension", [1, 2, 9])
def test_built_basis_never_shrinks_with_row_count(dimension):
    manifold = mp.get_manifold("sphere", dim=dimension)
    t = manifold.sample(1500, np.random.default_rng(0))
    sizes = [build_basis(manifold, t, count)[0].size for count in (100, 1000, 10**5, 10**7)]
    assert sizes == sorted(sizes) and sizes[0] < sizes[-1]
