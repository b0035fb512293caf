"""A smooth term at the rows of a sample: its bases, and the bins at which they are evaluated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.sample import Sample
from manifold_plm.data.smooths import Smooth
from manifold_plm.errors import InputError
from manifold_plm.geometry.protocol import factors_of
from manifold_plm.terms.basis import Basis, ByLevelBasis, ConstantBasis, LevelBasis, LinearBasis
from manifold_plm.terms.embedding import Points, TermEmbedding, fit_embedding
from manifold_plm.terms.fixed_edf import build_fixed_edf_basis
from manifold_plm.terms.function import get_levels, make_level_points
from manifold_plm.terms.local import build_local_basis
from manifold_plm.terms.partition import Partition, build_partition
from manifold_plm.terms.random_curves import RandomCurveBasis
from manifold_plm.terms.spectral import SpectralBasis, build_spectral_basis, choose_basis_size

# Bins only need to resolve the basis, because the fit corrects for the variation within them.
_BINS_PER_FUNCTION = 6
# Local functions overlap too much in more dimensions, and cells no longer resolve a basis.
MAX_LOCAL_DIMENSION = 3
# Bounds the stored basis of a term in more dimensions to 1.7 GB.
MAX_BIN_COUNT = 1 << 19
# With fewer rows in a bin on average, binning saves less than the correction costs.
_MIN_ROWS_PER_BIN = 2.0
# A random curve has a function for each row of an average level, but at least this many. A level's
# rows cannot tell any further ones from noise.
_MIN_CURVE_SIZE = 12
# Under `edf=`, the finest basis has this many functions for each degree of freedom if it can, so
# that the prior and not the truncation sets the smoothness.
_FUNCTIONS_PER_EDF = 1.6
# The basis of such a term is dense, and has up to six times this many columns.
_MAX_FIXED_EDF = 500


@dataclass(frozen=True, eq=False)
class Binning:
    """The bin of each row, and the bins' centroids. If `is_exact`, those are the rows' points."""

    codes: Integers
    points: Points
    is_exact: bool


@dataclass(frozen=True, eq=False)
class Term:
    """One term of the model.

    Attributes
    ----------
    smooth : Smooth
    points : Points
        At the rows.
    multipliers : ndarray of shape (n,), or None
        A numeric `by`, over `multiplier_unit`.
    embedding, partition
        None for random effects.
    bases : tuple of Basis
    binning : Binning
    bin_depths : ndarray or int
        The depth of the bins in `partition`, along its order.
    """

    smooth: Smooth
    points: Points
    multipliers: Floats | None
    multiplier_unit: float
    embedding: TermEmbedding | None
    partition: Partition | None
    bases: tuple[Basis, ...]
    binning: Binning
    bin_depths: Integers | int = 0

    def extend(self, bases: Sequence[Basis], min_depths: Integers | int) -> Term:
        """Return the term with further `bases`, and with bins that are at least so deep."""
        assert self.partition is not None
        depths = np.maximum(self.bin_depths, min_depths)
        is_unchanged = self.binning.is_exact or np.all(depths == self.bin_depths)
        binning = self.binning if is_unchanged else _bin_points(self.points, self.partition, depths)
        return replace(self, bases=(*self.bases, *bases), binning=binning, bin_depths=depths)


def build_term(sample: Sample, smooth: Smooth, bandwidth: Any) -> Term:
    """Lay out a term before any refinement. `bandwidth` may be a dict by the codes of levels."""
    levels, level_count = get_levels(smooth, sample.t), len(smooth.levels or (None,))
    multipliers, unit = _scale_multipliers(sample, smooth)
    if smooth.manifold is None:
        assert levels is not None
        binning = Binning(levels, make_level_points(np.arange(level_count)), True)
        points, basis = make_level_points(levels), LevelBasis(level_count, is_random=True)
        return Term(smooth, points, multipliers, unit, None, None, (basis,), binning)

    embedding, points = fit_embedding(smooth.manifold, smooth.points(sample.t), levels)
    partition, row_count = build_partition(points), len(points) // level_count
    if smooth.edf is not None:  # the size of the basis follows its edf, as it otherwise does rows
        row_count = _find_row_count(smooth.manifold.dim, smooth.edf / level_count)
    bin_count = _BINS_PER_FUNCTION * level_count * choose_basis_size(smooth.manifold.dim, row_count)
    if smooth.manifold.dim > MAX_LOCAL_DIMENSION:
        bin_count = MAX_BIN_COUNT // 2
    depth = partition.find_depth(bin_count)
    binning = _bin_points(points, partition, depth)

    excluded = _find_shared_factors(sample, smooth)
    spectral = build_spectral_basis(embedding, binning.points, row_count, excluded)
    linear = LinearBasis(_get_linear_axes(embedding, smooth, excluded))
    if smooth.has_random_curves:
        if isinstance(bandwidth, dict):
            raise InputError(f"The curves of {smooth.name} share one bandwidth. Give no dict.")
        spectral = _truncate_basis(spectral, max(row_count + row_count % 2, _MIN_CURVE_SIZE))
        shared = replace(spectral, fixed_log_kappa=_to_log_kappa(bandwidth, embedding))
        bases: list[Basis] = [RandomCurveBasis((own,) * level_count) for own in (shared, linear)]
    else:
        copies = tuple(
            replace(spectral, fixed_log_kappa=_to_log_kappa(own, embedding))
            for own in _split_bandwidth(bandwidth, level_count)
        )
        bases = [copies[0], linear]
        if levels is not None:
            bases = [ByLevelBasis(copies), ByLevelBasis(tuple(replace(linear) for _ in copies))]
    means: list[Basis] = []
    if smooth.has_means and smooth.by is not None and (smooth.varies or level_count > 1):
        means = [ConstantBasis() if smooth.varies else LevelBasis(level_count, smooth.is_random)]
    bases = [basis for basis in bases if basis.size]
    term = Term(
        smooth, points, multipliers, unit, embedding, partition, tuple(bases), binning, depth
    )
    if smooth.edf is not None:
        if bandwidth is not None:
            raise InputError(f"{smooth.name} has both edf= and a bandwidth. Give one of them.")
        term = _fix_edf(term, sum(basis.size for basis in means))
    return replace(term, bases=(*term.bases, *means))


def to_bandwidth(log_kappa: Floats, embedding: TermEmbedding) -> float | tuple[float, ...]:
    """Return each factor's length scale, in its unit of distance."""
    radii = np.array([factor.radius for factor in embedding.factors])
    scales = (radii * np.exp(-log_kappa / 2)).tolist()
    return scales[0] if len(scales) == 1 else tuple(scales)


def _to_log_kappa(bandwidth: Any, embedding: TermEmbedding) -> Floats | None:
    if bandwidth is None:
        return None
    radii = np.array([factor.radius for factor in embedding.factors])
    return (2 * np.log(radii / bandwidth)).clip(-60, 60)


def _scale_multipliers(sample: Sample, smooth: Smooth) -> tuple[Floats | None, float]:
    """Return the `multipliers` and the `multiplier_unit` of a `Term`."""
    if smooth.multiplier_column is None:
        return None, 1.0
    multipliers = smooth.multiplier(sample.t)
    sizes = np.abs(multipliers[multipliers != 0])
    unit = float(np.quantile(sizes, 0.7)) if len(sizes) else 1.0
    return (multipliers / unit).clip(-1e50, 1e50), unit


def _truncate_basis(basis: SpectralBasis, size: int) -> SpectralBasis:
    indices = np.ascontiguousarray(basis.indices[:, :size])
    return replace(basis, indices=indices, squared_frequencies=basis.squared_frequencies[:size])


def _find_row_count(dimension: int, edf: float) -> int:
    """Return a `row_count` whose spectral basis suffices for `edf`, or else is the largest."""
    counts = (1 << power for power in range(30))
    size = _FUNCTIONS_PER_EDF * edf
    return next((n for n in counts if choose_basis_size(dimension, n) >= size), 1 << 30)


def _fix_edf(term: Term, unpenalized_count: int) -> Term:
    """Add the local levels that the term's `edf` needs, and join its bases under one prior."""
    smooth, partition = term.smooth, term.partition
    assert smooth.edf is not None and smooth.manifold is not None and partition is not None
    dimension, size = smooth.manifold.dim, term.bases[0].size if term.bases else 0
    levels, depth, counts = [], 0, partition.octave_cell_counts
    required = min(_FUNCTIONS_PER_EDF * min(smooth.edf, _MAX_FIXED_EDF), counts[-1] - 1)
    for octave, count in enumerate(counts if dimension <= MAX_LOCAL_DIMENSION else ()):
        if size < required and count > size:
            level = build_local_basis(term.points, partition, octave, dimension)
            if level.size > size:
                levels.append(level)
                size, depth = level.size, (octave + 2) * partition.axis_count
    # The constant takes one degree of freedom, and the edf reaches the rank only in the limit.
    low, high = unpenalized_count + 1, min(size + unpenalized_count, counts[-1] - 2, _MAX_FIXED_EDF)
    if not low <= smooth.edf <= high:
        raise InputError(
            f"In {smooth.name}, edf must be from {low} to {high} for these points, not "
            f"{smooth.edf:g}. Change it, or leave it out to estimate the smoothness."
        )
    basis = build_fixed_edf_basis(term.bases, levels, dimension, smooth.edf - unpenalized_count)
    return replace(term.extend([], depth), bases=(basis,))


def _split_bandwidth(bandwidth: Any, level_count: int) -> list[Any]:
    if isinstance(bandwidth, dict):
        return [bandwidth.get(code) for code in range(level_count)]
    return [bandwidth] * level_count


def _bin_points(points: Points, partition: Partition, depths: Integers | int) -> Binning:
    codes, representatives = partition.get_cells(depths)
    if _MIN_ROWS_PER_BIN * len(representatives) > len(points) <= MAX_BIN_COUNT:
        codes[partition.order] = np.arange(len(points))
        return Binning(codes, points.take(partition.order), True)
    bins = points.take(representatives)
    # Tied points need no correction, which only saves time.
    is_finest = len(bins) == partition.cell_counts[-1]
    if is_finest and np.array_equal(bins.coordinates.take(codes, axis=1), points.coordinates):
        return Binning(codes, bins, np.array_equal(bins.linear.take(codes, 1), points.linear))
    return Binning(codes, points.average(codes, representatives), False)


def _find_shared_factors(sample: Sample, smooth: Smooth) -> list[set[int]]:
    """For each main effect of an interaction, the factors that it has too."""
    assert smooth.manifold is not None

    def get_names(columns: Sequence[int]) -> set[str]:
        return {sample.t_names[column] for column in columns}

    factors = [get_names(smooth.columns[own]) for _, own in factors_of(smooth.manifold)]
    return [
        {index for index, names in enumerate(factors) if names <= get_names(other.columns)}
        for other in sample.smooths
        if other.name in smooth.contains and (other.by is None) == (smooth.by is None)
    ]


def _get_linear_axes(
    embedding: TermEmbedding, smooth: Smooth, excluded: Sequence[set[int]]
) -> tuple[int, ...]:
    owners = [
        index
        for index, factor in enumerate(embedding.factors)
        for _ in range(len(factor.median) * factor.has_trend)
    ]
    shared = set[int]().union(*excluded)
    return tuple(axis for axis, owner in enumerate(owners) if owner not in shared)
