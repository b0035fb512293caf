"""Standardized Euclidean coordinates for the points of a term, on which all bases are built."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.geometry.capabilities import working_form, working_manifold
from manifold_plm.geometry.nets import farthest_first
from manifold_plm.geometry.protocol import Manifold, factors_of
from manifold_plm.geometry.rounding import round_points

# Reference points of an embedding that depends on the data, and candidates for pivots.
_REFERENCE_COUNT, _PIVOT_CANDIDATE_COUNT = 96, 2000
_SORTED_COLUMN_COUNT = 6  # enough to tell points apart
# Multidimensional scaling keeps the axes with this fraction of the largest eigenvalue or more.
_MIN_EIGENVALUE_FRACTION = 0.02
# Beyond this multiple of this quantile of the distances from the median, distances are compressed,
# so that a sentinel value in t costs the other rows under half of their resolution.
_INLIER_MULTIPLE, _INLIER_QUANTILE = 1.25, 0.98
# A linear trend continues this many radii, which also bounds the leverage of a sentinel value.
_MAX_LINEAR_COORDINATE = 30.0
_MAX_LINEAR_AXES = 500  # bounds the cubic cost; the spectral basis holds the leading trends anyway
# Between consecutive levels of `by`: more than the support of any local function.
_LEVEL_SPACING = 16.0


@dataclass(frozen=True)
class Points:
    """Points of a term. Arrays have one point in each column.

    Attributes
    ----------
    coordinates : ndarray of shape (axes, n)
        Those of each factor lie in the unit ball at the rows of the fit.
    linear : ndarray of shape (linear axes, n)
        The uncompressed coordinates of the factors that have a linear trend.
    located : ndarray of shape (columns, n)
        The working form of the points of factors that have a Laplacian.
    levels : ndarray of shape (n,), or None
        Codes of a factor; -1 for a level that the fit never saw.
    gaps : ndarray of shape (n,), or None
        For new points, their distances beyond the data.
    """

    coordinates: Floats
    linear: Floats
    located: Floats
    levels: Integers | None
    gaps: Floats | None = None

    def __len__(self) -> int:
        return self.coordinates.shape[1]

    def take(self, indices: Integers | slice) -> Points:
        arrays = (array[:, indices] for array in (self.coordinates, self.linear, self.located))
        coordinates, linear, located = arrays
        levels = None if self.levels is None else self.levels[indices]
        gaps = None if self.gaps is None else self.gaps[indices]
        return Points(coordinates, linear, located, levels, gaps)

    def average(self, codes: Integers, representatives: Integers) -> Points:
        """Return the centroid of each bin. `representatives` has one point's index for each."""
        counts = np.bincount(codes)
        coordinates, linear = (
            np.array([np.bincount(codes, axis) / counts for axis in array]).reshape(-1, len(counts))
            for array in (self.coordinates, self.linear)
        )
        return replace(self.take(representatives), coordinates=coordinates, linear=linear)

    @property
    def separated(self) -> Floats:
        """`coordinates`, with one more axis that separates the levels."""
        if self.levels is None:
            return self.coordinates
        return np.vstack([self.coordinates, _LEVEL_SPACING * self.levels])


@dataclass(frozen=True, eq=False)
class FactorEmbedding:
    """The map from one factor of a manifold to standardized coordinates.

    Attributes
    ----------
    manifold : Manifold
    references : ndarray of shape (m, n_coords), or None
        The argument of `embedding_for`; or the pivots, if the manifold has no embedding.
    projection : ndarray of shape (axes, m), or None
        From squared chords to the pivots to coordinates.
    median : ndarray of shape (axes,)
    inlier_radius : float
        Distances from `median` beyond this are compressed to less than 1.5 times this.
    centre : ndarray of shape (axes,)
    radius : float
        The compressed points lie within `radius` of ``median + centre``, in the manifold's unit.
    """

    manifold: Manifold
    references: Floats | None
    projection: Floats | None
    median: Floats
    inlier_radius: float
    centre: Floats
    radius: float

    @cached_property
    def space(self) -> Manifold:
        return working_manifold(self.manifold)

    @property
    def has_trend(self) -> bool:
        """Whether g gets a part that is linear in the embedding.

        A Euclidean space does, which is any with no cut locus and no negative curvature, so that a
        trend continues past the data. So do many dimensions, where little more can be estimated,
        and so does a Laplacian's basis, whose functions have no slope at a boundary.
        """
        space = self.space
        is_flat = np.isinf(space.injectivity_radius) and space.ricci_lower_bound >= 0
        return (
            bool(is_flat or space.dim > 3 or self.has_laplacian)
            and len(self.median) <= _MAX_LINEAR_AXES
        )

    @property
    def has_laplacian(self) -> bool:
        return hasattr(self.space, "compute_laplacian_eigenpairs")

    def standardize(self, embedded: Floats) -> tuple[Floats, Floats]:
        """Return the coordinates and the linear coordinates of the output of `embed`."""
        centred = embedded - self.median[:, None]
        linear = centred[:0]
        if self.has_trend:
            linear = (centred - self.centre[:, None]) / self.radius
            linear.clip(-_MAX_LINEAR_COORDINATE, _MAX_LINEAR_COORDINATE, out=linear)
        _compress_outliers(centred, _compute_norms(centred), self.inlier_radius)
        centred -= self.centre[:, None]
        return np.divide(centred, self.radius, out=centred), linear

    def embed(self, working: Floats) -> Floats:
        """Return the embedding of points in working form, of shape (axes, n)."""
        return np.ascontiguousarray(self._embedding(working).T)

    @cached_property
    def _embedding(self) -> Callable[[Floats], Floats]:
        if self.references is None:
            return self.space.embed  # type: ignore[attr-defined]
        if self.projection is None:
            return self.space.embedding_for(self._working_references)  # type: ignore[attr-defined]
        return self._project_chords

    @cached_property
    def _working_references(self) -> Floats:
        assert self.references is not None
        return working_form(self.manifold, self.references)[1]

    def _project_chords(self, working: Floats) -> Floats:
        assert self.projection is not None
        total = np.zeros((len(working), len(self.projection)))
        for pivot, weights in zip(self._working_references, self.projection.T, strict=True):
            total += np.outer(_compute_squared_chords(self.space, pivot[None], working), weights)
        return total


@dataclass(frozen=True, eq=False)
class TermEmbedding:
    """The embeddings of the factors of a term's manifold."""

    factors: tuple[FactorEmbedding, ...]

    @cached_property
    def axes(self) -> list[slice]:
        """Each factor's rows of `Points.coordinates`."""
        stops = np.cumsum([len(factor.median) for factor in self.factors]).tolist()
        return [slice(start, stop) for start, stop in zip([0, *stops], stops, strict=False)]

    def transform(self, points: Floats, levels: Integers | None = None) -> Points:
        """Embed `points`, which have the columns of the term's manifold."""
        parts = np.split(points, np.cumsum([f.manifold.n_coords for f in self.factors])[:-1], 1)
        working = [working_form(f.manifold, p)[1] for f, p in zip(self.factors, parts, strict=True)]
        embedded = [f.embed(own) for f, own in zip(self.factors, working, strict=True)]
        return _assemble_points(self.factors, working, embedded, levels)


def fit_embedding(
    manifold: Manifold, points: Floats, levels: Integers | None = None
) -> tuple[TermEmbedding, Points]:
    """Standardize the embedding of each factor on `points`, and return those embedded too."""
    factors, working, embedded = [], [], []
    for factor, columns in factors_of(manifold):
        references, projection = _choose_references(factor, points[:, columns])
        unscaled = FactorEmbedding(factor, references, projection, np.empty(0), 0, np.empty(0), 1)
        working.append(working_form(factor, points[:, columns])[1])
        embedded.append(unscaled.embed(working[-1]))
        factors.append(_fit_scale(unscaled, embedded[-1]))
    return TermEmbedding(tuple(factors)), _assemble_points(factors, working, embedded, levels)


def _assemble_points(
    factors: Sequence[FactorEmbedding],
    working: list[Floats],
    embedded: list[Floats],
    levels: Integers | None,
) -> Points:
    pairs = [factor.standardize(own) for factor, own in zip(factors, embedded, strict=True)]
    coordinates, linear = (np.concatenate(arrays) for arrays in zip(*pairs, strict=True))
    located = [own.T for factor, own in zip(factors, working, strict=True) if factor.has_laplacian]
    return Points(coordinates, linear, np.concatenate([coordinates[:0], *located]), levels)


def _fit_scale(factor: FactorEmbedding, embedded: Floats) -> FactorEmbedding:
    lower, upper = (embedded.shape[1] - 1) // 2, embedded.shape[1] // 2
    ordered = np.sort(embedded, axis=1)
    median = (ordered[:, lower] + ordered[:, upper]) / 2
    centred = np.subtract(embedded, median[:, None], out=ordered)
    norms = _compute_norms(centred)
    # A sentinel value counts once, however many rows have it.
    distinct = np.sort(norms)
    distinct = distinct[np.diff(distinct, prepend=0) > 0]
    if not len(distinct):
        return replace(factor, median=median, inlier_radius=np.inf, centre=0 * median, radius=1.0)
    # The median can be a point of the data, which a model file must not hold.
    displacement = 0.01 * distinct[: len(distinct) // 2 + 1].mean() / np.sqrt(len(median))
    median += displacement
    norms = _compute_norms(np.subtract(centred, displacement, out=centred))
    inlier_radius = _INLIER_MULTIPLE * float(distinct[int(_INLIER_QUANTILE * (len(distinct) - 1))])
    _compress_outliers(centred, norms, inlier_radius)
    centre = (centred.min(axis=1) + centred.max(axis=1)) / 2
    centred -= centre[:, None]
    radius = float(_compute_norms(centred).max())
    # The margin gives the nearest extrapolation the uncompressed coordinates.
    if norms.max() <= inlier_radius:
        inlier_radius *= 2
    return replace(factor, median=median, inlier_radius=inlier_radius, centre=centre, radius=radius)


def _compute_norms(columns: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))


def _compress_outliers(centred: Floats, norms: Floats, inlier_radius: float) -> None:
    """In place, map each norm r beyond R = `inlier_radius` to R (3 - R² / r²) / 2, smoothly."""
    if len(outside := np.flatnonzero(norms > inlier_radius)):
        ratios = inlier_radius / norms[outside]
        centred[:, outside] *= ratios * (3 - ratios**2) / 2


def _choose_references(manifold: Manifold, points: Floats) -> tuple[Floats | None, Floats | None]:
    """Return the `references` and the `projection` of a `FactorEmbedding`."""
    space = working_manifold(manifold)
    if hasattr(space, "embedding_for"):
        return round_points(manifold, _take_evenly(points, _REFERENCE_COUNT)), None
    if hasattr(space, "embed"):
        return None, None
    candidates = round_points(manifold, _take_evenly(points, _PIVOT_CANDIDATE_COUNT))
    working = working_form(manifold, candidates)[1]
    steps = islice(farthest_first(space, working), _REFERENCE_COUNT)
    rows = [row for row, distance in steps if distance > 0]
    # Landmark multidimensional scaling (de Silva and Tenenbaum).
    squares = _compute_squared_chords(space, working[rows, None], working[rows])
    squares = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    eigenvalues, vectors = np.linalg.eigh(-squares / 2)
    count = max(np.sum(eigenvalues > _MIN_EIGENVALUE_FRACTION * eigenvalues[-1]), space.dim)
    eigenvalues, vectors = eigenvalues[-count:], vectors[:, -count:]
    is_resolved = eigenvalues > 1e-12 * eigenvalues[-1]
    projection = vectors * is_resolved / (-2 * np.sqrt(np.where(is_resolved, eigenvalues, 1)))
    return candidates[rows], projection.T


def _take_evenly(points: Floats, count: int) -> Floats:
    """Return up to `count` points, which do not depend on the order of the rows."""
    order = np.lexsort(points.T[:_SORTED_COLUMN_COUNT])
    count = min(count, len(points))
    return points[order[(2 * np.arange(count) + 1) * len(points) // (2 * count)]]


def _compute_squared_chords(space: Manifold, a: Floats, b: Floats) -> Floats:
    """Return a function of the distance that is smooth at the cut locus: a sphere's chord²."""
    distances, radius = space.distance(a, b), space.injectivity_radius
    if np.isinf(radius):
        return distances**2
    return (2 * radius / np.pi * np.sin(np.pi / 2 * np.minimum(distances / radius, 1))) ** 2
