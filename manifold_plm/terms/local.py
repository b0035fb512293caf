"""Compactly supported functions, which add the detail that the spectral basis lacks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.compiled import compiled
from manifold_plm.solver.priors import IndependentPrior, Prior
from manifold_plm.terms.basis import Basis
from manifold_plm.terms.embedding import Points
from manifold_plm.terms.function import map_points
from manifold_plm.terms.kernel import evaluate_kernel, evaluate_sparse_kernel, snap_to_lattice
from manifold_plm.terms.partition import Partition, get_cell_side

# In sides of a cell, by dimension: the widest and the narrowest support. More overlap leaves less
# imprint of an irregular net on g, and its cost grows with the power of twice the dimension. So the
# support narrows between these numbers of rows.
_SUPPORTS_IN_SIDES = {1: (2.7, 2.2), 2: (2.6, 1.8), 3: (2.1, 1.7)}
_ROW_COUNTS = 4000, 40_000
# Centroids of cells that clip the data are merged below this distance, and then displaced by at
# most this distance; both in sides of a cell.
_MIN_SEPARATION, _MAX_DISPLACEMENT = 0.7, 0.15
# Where the squares of a level's functions add up to less than this, the level is incomplete. Amid
# the data the sum stays above it.
_MIN_COVERAGE = 0.6
# A larger level is sparse. Up to the second size, visiting every centre beats a tree search.
_MAX_DENSE_LEVEL_SIZE, _MAX_SCANNED_SIZE = 64, 1500
# The functions of a peak, as their supports and heights over those of its matched filter. With the
# concentric ones it can have a cusp or long tails, and with the ring it can be lopsided or oblong.
_CONCENTRIC = (1.0, 1.0), (3.0, 0.2), (1.7, 0.5), (0.5, 0.7), (0.25, 0.7), (0.1, 0.5)
_RINGS, _RING_RADIUS = ((1.3, 0.12), (0.6, 0.3), (0.3, 0.3)), 0.3
# Heights are in units of the matched height, which clipped residuals understate about twofold. Its
# own coefficients would often put the variance too low for the bands to cover a cusp.
_PEAK_HYPERPRIOR = 1.5, 1.0
_HEXAGON = np.exp(1j * np.pi * np.arange(6) / 3)
_RING_DIRECTIONS = {
    1: np.array([[1.0], [-1.0]]),
    2: np.column_stack([_HEXAGON.real, _HEXAGON.imag]),
    3: np.vstack([np.eye(3), -np.eye(3)]),
}


@dataclass(frozen=True, eq=False)
class LocalBasis(Basis):
    """One level: triweight functions on a net, whose coefficients share a variance.

    Attributes
    ----------
    centres : ndarray of shape (axes, size)
        In the coordinates of `Points.separated`.
    octave : int
        That of the cells on which it is built.
    support : float
    height : float
        Makes the squares of the functions add up to about one.
    """

    centres: Floats
    octave: int
    support: float
    height: float

    @property
    def size(self) -> int:
        return self.centres.shape[1]

    @cached_property
    def priors(self) -> Sequence[Prior]:
        return [IndependentPrior(self.size)]

    @property
    def locations(self) -> Floats | None:
        return None if self.size <= _MAX_DENSE_LEVEL_SIZE else self.centres.T

    def evaluate(self, points: Points) -> Any:
        if self.locations is None:
            return self.height * self._evaluate_densely(points).T
        return self.height * evaluate_sparse_kernel(self._tree, points.separated, self.support)

    def combine(self, points: Points, coefficients: Floats) -> Floats:
        if self.size > _MAX_SCANNED_SIZE:
            return super().combine(points, coefficients)

        def combine_block(block: Points) -> Floats:
            return coefficients @ self._evaluate_densely(block)

        return self.height * map_points(combine_block, points)

    def compute_omitted_variance(self, points: Points, variances: Floats) -> Any:
        coverage = (self.evaluate(points) ** 2).sum(axis=1)
        return variances.mean() * np.maximum(1 - coverage / _MIN_COVERAGE, 0)

    def _evaluate_densely(self, points: Points) -> Floats:
        return evaluate_kernel(self.centres, points.separated, self.support, is_triweight=True)

    @cached_property
    def _tree(self) -> Any:
        return _build_tree(self.centres)


@dataclass(frozen=True, eq=False)
class PeakBasis(Basis):
    """Wendland functions about one peak. Their coefficients share a variance of their own.

    The first is the peak's matched filter. The others are lower, and correct its position, its
    width and its shape, so that the bands allow for errors in those. They are round in the
    coordinates `transform` @ `Points.separated`.
    """

    centres: Floats
    supports: Floats
    heights: Floats
    transform: Floats
    locations = None

    @property
    def size(self) -> int:
        return len(self.supports)

    @cached_property
    def priors(self) -> Sequence[Prior]:
        return [IndependentPrior(self.size, *_PEAK_HYPERPRIOR, start=_PEAK_HYPERPRIOR[0])]

    def evaluate(self, points: Points) -> Floats:
        return (
            evaluate_kernel(self.centres, self.transform @ points.separated, self.supports).T
            * self.heights
        )


@dataclass(frozen=True, eq=False)
class ControlBasis(Basis):
    """One fixed combination of the functions of a `level`, of about unit mean square."""

    level: LocalBasis
    weights: Floats
    size, locations = 1, None

    @cached_property
    def priors(self) -> Sequence[Prior]:
        return [IndependentPrior(1, start=2.0)]

    def evaluate(self, points: Points) -> Floats:
        return self.level.combine(points, self.weights)[:, None]

    def compute_omitted_variance(self, points: Points, variances: Floats) -> Any:
        return self.level.compute_omitted_variance(points, variances)


def build_peak_basis(
    centre: Floats, support: float, height: float, tangents: Floats, transform: Floats
) -> PeakBasis:
    """Return the functions of a peak, at which the manifold has the unit rows `tangents`."""
    directions = _RING_DIRECTIONS[len(tangents)] @ tangents
    supports, heights = np.vstack([_CONCENTRIC, np.repeat(_RINGS, len(directions), axis=0)]).T
    offsets = np.vstack([np.zeros((len(_CONCENTRIC), len(centre))), *[directions] * len(_RINGS)])
    supports = support * supports
    return PeakBasis(
        centre[:, None] + _RING_RADIUS * supports * offsets.T, supports, height * heights, transform
    )


def build_local_basis(
    points: Points, partition: Partition, octave: int, dimension: int
) -> LocalBasis:
    """Return the level with about one function for each occupied cell of that octave."""
    side = get_cell_side(octave)
    centroids = points.average(*partition.get_cells(octave * partition.axis_count))
    tree = _build_tree(centroids.separated)
    pairs = tree.query_pairs(_MIN_SEPARATION * side, output_type="ndarray")
    is_kept = np.ones(len(centroids), bool)
    _thin_points(pairs[np.argsort(pairs[:, 0])], is_kept)
    centres = snap_to_lattice(centroids.separated[:, is_kept], _MAX_DISPLACEMENT * side)
    support = np.interp(np.log(len(points)), np.log(_ROW_COUNTS), _SUPPORTS_IN_SIDES[dimension])
    unscaled = LocalBasis(centres, octave, float(support * side), 1.0)
    probes = centroids.take(slice(None, None, 1 + len(centroids) // 1000))
    coverage = (unscaled.evaluate(probes) ** 2).sum(axis=1).mean()
    return replace(unscaled, height=float(coverage**-0.5))


def _build_tree(coordinates: Floats) -> Any:
    from scipy.spatial import cKDTree  # here, because it is slow to import and few fits need it

    return cKDTree(coordinates.T)


@compiled
def _thin_points(pairs: Integers, is_kept: Mask) -> None:
    """Drop the second point of each pair whose first is kept. Pairs ascend by their first."""
    for index in range(len(pairs)):
        if is_kept[pairs[index, 0]]:
            is_kept[pairs[index, 1]] = False
