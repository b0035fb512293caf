"""What several families of manifolds share."""

import math
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manifold_plm import Floats, InputError, PointError

# Coordinates rounded to two decimals miss their constraint by less than this.
ROUNDING = 0.02
# Added to x, it turns 0/0 in sin(x)/x and its like into 1, and changes no other value.
TINY = 1e-150
# Embeddings are cut to this width, which loosens the search but keeps its memory linear.
MAX_EMBEDDING_WIDTH = 500


class Converted:
    """A manifold that is `working_manifold` with its points written another way."""

    @property
    def working_manifold(self) -> Any:
        raise NotImplementedError

    def to_working(self, points: Floats) -> Floats:
        raise NotImplementedError

    dim = property(lambda self: self.working_manifold.dim)
    injectivity_radius = property(lambda self: self.working_manifold.injectivity_radius)
    ricci_lower_bound = property(lambda self: self.working_manifold.ricci_lower_bound)
    diameter = property(lambda self: self.working_manifold.diameter)
    volume = property(lambda self: self.working_manifold.volume)

    def distance(self, a: Floats, b: Floats) -> Floats:
        return self.working_manifold.distance(*self._convert(a, b))

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        return self.working_manifold.volume_density(*self._convert(t, s))

    @property
    def normal_coordinates(self) -> Callable[[Floats, Floats], Floats]:
        """The logarithm map, which is absent if `working_manifold` has none."""
        logarithm = self.working_manifold.normal_coordinates
        return lambda base, points: logarithm(*self._convert(base, points))

    def embed(self, points: Floats) -> Floats:
        return self.working_manifold.embed(*self._convert(points))

    def _convert(self, *arguments: Floats) -> list[Floats]:
        return [self.to_working(np.asarray(points, dtype=float)) for points in arguments]


def dot(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """Inner product along the last axis."""
    return np.einsum("...i,...i->...", a, b)


def norm(vectors: Floats) -> Floats:
    """Length along the last axis."""
    return np.sqrt(dot(vectors, vectors))


def sinc(x: Floats) -> Floats:
    """sin(x) / x."""
    x = np.abs(x) + TINY
    return np.sin(x) / x


def sinhc(x: Floats) -> Floats:
    """sinh(x) / x."""
    x = np.abs(x) + TINY
    return np.sinh(x) / x


def helmert(values: NDArray[Any]) -> NDArray[Any]:
    """Orthonormal contrasts along the last axis: each value against the mean of those before."""
    before = np.arange(1, values.shape[-1])
    means = np.cumsum(values, axis=-1)[..., :-1] / before
    return (values[..., 1:] - means) * np.sqrt(before / (before + 1))


def sphere_volume(dim: int) -> float:
    """Volume of the unit sphere of dimension `dim`."""
    half = (dim + 1) / 2
    return 2 * math.exp(half * math.log(math.pi) - math.lgamma(half))


def as_matrices(points: Floats, n: int) -> Floats:
    """Fold the last axis into n × n matrices."""
    return np.reshape(points, (*np.shape(points)[:-1], n, n))


def as_rows(matrices: Floats) -> Floats:
    """Flatten the last two axes by rows."""
    return matrices.reshape(*matrices.shape[:-2], matrices.shape[-2] * matrices.shape[-1])


def apply_to_eigenvalues(function: Callable[[Floats], Floats], matrices: Floats) -> Floats:
    """Return a function of positive definite matrices, such as their logarithms."""
    values, vectors = np.linalg.eigh(matrices)
    return vectors * function(np.maximum(values, TINY))[..., None, :] @ vectors.mT


def side_of(n_coords: int) -> int:
    """Side of the smallest square matrix, from 2 × 2 up, with at least `n_coords` entries."""
    return max(math.isqrt(n_coords - 1) + 1, 2)


def entry_names(letter: str, n: int) -> tuple[str, ...]:
    """Names for the entries of an n × n matrix, by rows."""
    return tuple(f"{letter}{i + 1}_{j + 1}" for i in range(n) for j in range(n))


@cache
def triangle(n: int, limit: int | None = None) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
    """Rows, columns and weights that list a symmetric matrix as a vector of the same norm."""
    rows, columns = (index[:limit] for index in np.triu_indices(n))
    return rows, columns, np.where(rows == columns, 1.0, math.sqrt(2))


def embed_lines(vectors: NDArray[Any]) -> Floats:
    """Embed the real or complex lines through unit vectors; chords are sines of their angles."""
    rows, columns, weights = triangle(vectors.shape[-1], MAX_EMBEDDING_WIDTH)
    projector = vectors[..., rows] * vectors[..., columns].conj() * (weights / math.sqrt(2))
    if np.iscomplexobj(projector):
        return np.concatenate([projector.real, projector.imag[..., rows != columns]], axis=-1)
    return projector


def batch_shape(a: Floats, b: Floats) -> tuple[int, ...]:
    """Shape of a result that has one number for each pair of points."""
    return np.broadcast(a, b).shape[:-1]


def require(
    valid: NDArray[np.bool_],
    problem: Callable[[int], str],
    coordinate: int | NDArray[np.intp] | None = None,
) -> None:
    """Raise `PointError` for the first row that is not valid, as `problem(row)` describes it."""
    if not valid.all():
        row = int(valid.argmin())
        at = int(coordinate[row]) if isinstance(coordinate, np.ndarray) else coordinate
        raise PointError(problem(row), row, at)


def choose(option: str, given: str, spellings: dict[str, str]) -> str:
    """The value that `given` spells, in any case and with hyphens or underscores."""
    if value := spellings.get(str(given).lower().replace("-", "_")):
        return value
    valid = " or ".join(map(repr, dict.fromkeys(spellings.values())))
    raise InputError(f"{option} must be {valid}, not {given!r}")


def split_words(name: str) -> set[str]:
    """Return the lower-case words of a name such as ``pickup_lng`` or ``decimalLatitude``."""
    return {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))}


def finite(points: Floats) -> Floats:
    """Return the points as floats, refusing missing and infinite coordinates."""
    points = np.asarray(points, dtype=float)
    if not np.isfinite(points).all():
        row, coordinate = map(int, np.argwhere(~np.isfinite(points))[0])
        problem = f"{points[row, coordinate]} is not a coordinate; correct or drop the row"
        raise PointError(problem, row, coordinate)
    return points


def unit_vectors(points: Floats, noun: str, advice: str = "") -> Floats:
    """Normalise vectors whose length is one but for rounding, and refuse the rest."""
    points = finite(points)
    length = norm(points)
    require(
        np.abs(length - 1) <= ROUNDING,
        lambda row: (
            f"this {noun} has length {length[row]:.6g}, not 1; "
            f"divide each row by its length, and drop rows of zeros{advice}"
        ),
    )
    return points / length[:, None]
