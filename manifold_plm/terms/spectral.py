"""The spectral basis, which carries the broad shape of a smooth term."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from manifold_plm.arrays import Floats, Integers
from manifold_plm.compiled import compiled
from manifold_plm.solver.priors import MaternPrior, Prior
from manifold_plm.terms.basis import Basis
from manifold_plm.terms.embedding import FactorEmbedding, Points, TermEmbedding
from manifold_plm.terms.kernel import evaluate_kernel, sample_farthest_points, snap_to_lattice

# In radii of the data. The kernel then resembles a Matérn kernel whose range is that radius.
KERNEL_SUPPORT = 4.0
# With that range, true squared frequencies are about this many times those from the eigenvalues.
FREQUENCY_SCALE = 8.0
# The leading eigenfunctions hardly depend on the landmarks if there are this many for each.
_LANDMARKS_PER_FUNCTION = 1.4
# Smaller eigenvalues, relative to the largest, have eigenvectors dominated by rounding.
_MIN_EIGENVALUE = 1e-11
# A product keeps functions of one factor up to this multiple of the others' squared frequency,
# since main effects have finer detail than interactions as a rule.
_MAIN_EFFECT_RANGE = 4.0
_MIN_FACTOR_SIZE = 12  # in many dimensions, where main effects fill most of the basis


def choose_basis_size(dimension: int, row_count: int) -> int:
    """Return the number of spectral functions, which never falls as `row_count` grows.

    It grows at the rate n^(d / (2s + d)) of the edf of a function with s = 4 derivatives. The cap
    bounds the cubic cost; local functions supply any further detail.
    """
    at_reference, cap = {1: (24, 40), 2: (60, 160), 3: (130, 300)}.get(dimension, (200, 400))
    return int(min(at_reference * max(row_count / 200, 1) ** (dimension / (8 + dimension)), cap))


@dataclass(frozen=True, eq=False)
class NystromFunctions:
    """Eigenfunctions of a centred kernel on one factor: ``weights @ kernel - offsets``.

    Attributes
    ----------
    axes : tuple of int
        The start and the stop of the factor's rows of `Points.coordinates`.
    landmarks : ndarray of shape (axes, m)
    weights : ndarray of shape (functions, m)
    offsets : ndarray of shape (functions,)
    """

    axes: tuple[int, int]
    landmarks: Floats
    weights: Floats
    offsets: Floats

    def evaluate(self, points: Points, combinations: Floats | None = None) -> Floats:
        """Return the functions in rows; or, if given, their `combinations` in rows."""
        weights, offsets = self.weights, self.offsets
        if combinations is not None:
            weights, offsets = combinations @ weights, combinations @ offsets
        coordinates = points.coordinates[slice(*self.axes)]
        values = weights @ evaluate_kernel(self.landmarks, coordinates, KERNEL_SUPPORT)
        return np.subtract(values, offsets[:, None], out=values)


@dataclass(frozen=True, eq=False)
class NodalFunctions:
    """Eigenfunctions of a factor's Laplacian, by their `values` of shape (nodes, functions).

    `axes` has the start and the stop of the factor's rows of `Points.located`.
    """

    axes: tuple[int, int]
    factor: FactorEmbedding
    values: Floats

    def evaluate(self, points: Points, combinations: Floats | None = None) -> Floats:
        """As `NystromFunctions.evaluate`."""
        space: Any = self.factor.space
        matrix = space.build_interpolation_matrix(points.located[slice(*self.axes)].T)
        values = (matrix @ self.values).T
        return np.ascontiguousarray(values) if combinations is None else combinations @ values


@dataclass(frozen=True, eq=False)
class SpectralBasis(Basis):
    """Products of one function of each factor, under a Matérn spectrum.

    Attributes
    ----------
    factors : tuple
    indices : ndarray of shape (factors, size)
        Each product's function of each factor; -1 for the constant.
    squared_frequencies : ndarray of shape (size, factors)
        In units of the reciprocal radius of each factor's data.
    dimension : int
    fixed_log_kappa : ndarray or None
        From the user's bandwidth.
    """

    factors: tuple[NystromFunctions | NodalFunctions, ...]
    indices: Integers
    squared_frequencies: Floats
    dimension: int
    fixed_log_kappa: Floats | None = None
    locations = None

    @property
    def size(self) -> int:
        return len(self.squared_frequencies)

    @cached_property
    def priors(self) -> Sequence[Prior]:
        return [MaternPrior(self.squared_frequencies, self.dimension, self.fixed_log_kappa)]

    def evaluate(self, points: Points) -> Floats:
        values = np.ones((self.size, len(points)))
        for factor, indices in zip(self.factors, self.indices, strict=True):
            _multiply_rows(factor.evaluate(points), indices, values)
        if len(outside := _find_outside(points)):
            values[:, outside] *= self._compute_damping(points.take(outside)).T
        return values.T

    def combine(self, points: Points, coefficients: Floats) -> Floats:
        if len(self.factors) > 2:
            return super().combine(points, coefficients)
        # With two factors this is a bilinear form, whose last row and column are the constant's.
        table: Floats = np.zeros(self.indices.max(axis=1) + 2)
        table[tuple(self.indices)] = coefficients
        table = table.reshape(len(table), -1)
        values = self.factors[0].evaluate(points, table[:-1].T) + table[-1][:, None]
        total = values[-1]
        if len(self.factors) == 2:
            total += np.einsum("ij,ij->j", values[:-1], self.factors[1].evaluate(points))
        if len(outside := _find_outside(points)):
            total[outside] = super().combine(points.take(outside), coefficients)
        return total

    def compute_omitted_variance(self, points: Points, variances: Floats) -> Any:
        omitted, outside = np.zeros(len(points)), _find_outside(points)
        if len(outside):
            omitted[outside] = (1 - self._compute_damping(points.take(outside)) ** 2) @ variances
        return omitted

    def _compute_damping(self, points: Points) -> Floats:
        """Return a factor for each point beyond the data, and each function.

        There the functions are only an analytic continuation, which grows the faster the higher its
        frequency ω is. So each gives way to its prior over a distance of about 1 / ω.
        """
        assert points.gaps is not None
        # The eigenfunctions of a Laplacian hold on all of the manifold.
        scales = [FREQUENCY_SCALE * isinstance(own, NystromFunctions) for own in self.factors]
        return np.exp(np.outer(points.gaps**2, self.squared_frequencies @ scales / -2))


def _find_outside(points: Points) -> Integers:
    return np.empty(0, np.intp) if points.gaps is None else points.gaps.nonzero()[0]


def build_spectral_basis(
    embedding: TermEmbedding, points: Points, row_count: int, excluded: Sequence[set[int]] = ()
) -> SpectralBasis:
    """Build the basis on some `points` that cover the data.

    Products that vary only with the factors in one of the `excluded` sets are left out, because
    another term has them.
    """
    dimension = sum(factor.space.dim for factor in embedding.factors)
    size, located_count = choose_basis_size(dimension, row_count), 0
    functions: list[Any] = []
    indices, frequencies = np.empty((1, 0), np.intp), np.empty((1, 0))
    for factor, axes in zip(embedding.factors, embedding.axes, strict=True):
        count = choose_basis_size(factor.space.dim, row_count)
        if len(embedding.factors) > 1:  # a product of this size uses no more
            share = _MAIN_EFFECT_RANGE**0.5 * size ** (factor.space.dim / dimension)
            count = min(count, max(round(share), _MIN_FACTOR_SIZE))
        own: Any
        if factor.has_laplacian:
            own, squares = _compute_nodal_functions(factor, located_count, count)
            located_count = own.axes[1]
        else:
            own, squares = _compute_nystrom_functions(points, axes, factor.space.dim, count)
        functions.append(own)
        old, new = np.divmod(np.arange(len(indices) * (len(squares) + 1)), len(squares) + 1)
        indices = np.column_stack([indices[old], new - 1])
        frequencies = np.column_stack([frequencies[old], np.append(0, squares)[new]])
        is_main_effect = np.count_nonzero(indices >= 0, axis=1) == 1
        ranks = frequencies.sum(axis=1) / np.where(is_main_effect, _MAIN_EFFECT_RANGE, 1)
        if len(functions) == len(embedding.factors):
            for subset in [set[int](), *excluded]:
                others = [index for index in range(len(functions)) if index not in subset]
                ranks[(indices[:, others] < 0).all(axis=1)] = np.inf
        kept = np.argsort(ranks.astype(np.float32), kind="stable")
        kept = kept[: min(size + (len(functions) < len(embedding.factors)), np.sum(ranks < np.inf))]
        indices, frequencies = indices[kept], frequencies[kept]
    counts = indices.max(axis=0, initial=-1) + 1
    factors = tuple(map(_truncate_functions, functions, counts, strict=True))
    return SpectralBasis(factors, np.ascontiguousarray(indices.T), frequencies, dimension)


def _truncate_functions(functions: Any, count: int) -> NystromFunctions | NodalFunctions:
    if isinstance(functions, NodalFunctions):
        values = np.ascontiguousarray(functions.values[:, :count])
        return NodalFunctions(functions.axes, functions.factor, values)
    weights, offsets = functions.weights[:count], functions.offsets[:count]
    return NystromFunctions(functions.axes, functions.landmarks, weights, offsets)


def _compute_nystrom_functions(
    points: Points, axes: slice, dimension: int, count: int
) -> tuple[NystromFunctions, Floats]:
    """Return up to `count` functions and their squared frequencies."""
    coordinates, landmark_count = points.coordinates[axes], round(_LANDMARKS_PER_FUNCTION * count)
    # Closer landmarks than an even spread would have give eigenfunctions that are tame within
    # clusters of points, and huge between them.
    separation = landmark_count ** (-1 / min(dimension, 3)) / 2
    net = sample_farthest_points(coordinates, landmark_count, separation)
    landmarks = snap_to_lattice(coordinates[:, net.indices], separation / 2)
    kernel = evaluate_kernel(landmarks, landmarks, KERNEL_SUPPORT)
    means = kernel.mean(axis=0)
    kernel -= means + (means[:, None] - means.mean())
    eigenvalues, vectors = linalg.eigh(kernel, overwrite_a=True, check_finite=False, driver="evd")
    count = min(count, int(np.sum(eigenvalues > _MIN_EIGENVALUE * len(kernel))))
    eigenvalues, vectors = eigenvalues[::-1][:count], vectors[:, ::-1][:, :count]
    weights = np.ascontiguousarray((vectors * (np.sqrt(len(kernel)) / eigenvalues)).T)
    weights -= weights.mean(axis=1, keepdims=True)
    # The kernel's spectrum decays like ω^-(5 + d).
    squares = (eigenvalues / eigenvalues[:1]) ** (-2 / (5 + dimension))
    return NystromFunctions((axes.start, axes.stop), landmarks, weights, weights @ means), squares


def _compute_nodal_functions(
    factor: FactorEmbedding, start: int, count: int
) -> tuple[NodalFunctions, Floats]:
    space: Any = factor.space
    eigenvalues, values = space.compute_laplacian_eigenpairs(count + 1)
    values = values - values.mean(axis=0)
    varies = values.std(axis=0) > 0.01  # all but the constant
    functions = NodalFunctions((start, start + space.n_coords), factor, values[:, varies])
    return functions, eigenvalues[varies] * factor.radius**2


@compiled
def _multiply_rows(source: Floats, indices: Integers, values: Floats) -> None:
    for row in range(len(indices)):
        if indices[row] >= 0:
            factors = source[indices[row]]
            for column in range(len(factors)):
                values[row, column] *= factors[column]
