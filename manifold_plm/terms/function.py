"""The fitted g, which needs none of the rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.smooths import Smooth
from manifold_plm.parallel import map_rows
from manifold_plm.terms.basis import Basis
from manifold_plm.terms.embedding import Points, TermEmbedding
from manifold_plm.terms.support import Support

# A kernel matrix on this many points stays in the cache. A sparse basis builds a tree for each
# block of points, and so needs larger ones.
_DENSE_BLOCK_SIZE, _SPARSE_BLOCK_SIZE = 512, 1 << 15


class FittedFunction(Protocol):
    """ĝ of any estimator."""

    def evaluate(self, t: Floats) -> tuple[Floats, Floats]:
        """Return ĝ at the points `t`, and each point's remoteness.

        Remoteness grows with the distance to the data. From one up, a point is unsupported.
        """

    def select_term(self, name: str) -> FittedFunction:
        """Return one smooth term before it is centred. It reads only its own columns of t."""


@dataclass(frozen=True, eq=False)
class Component:
    """A basis, and the indices of its coefficients among the model's."""

    basis: Basis
    start: int

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.basis.size)


@dataclass(frozen=True, eq=False)
class TermFunction:
    """The bases of one term.

    Attributes
    ----------
    smooth : Smooth
    embedding, support
        None for random effects.
    multiplier_unit : float
        What a numeric `by` is divided by.
    components : tuple of Component
    """

    smooth: Smooth
    embedding: TermEmbedding | None
    support: Support | None
    multiplier_unit: float
    components: tuple[Component, ...]

    def locate(self, t: Floats) -> tuple[Points, Floats | float]:
        """Return the term's points in rows of `t`, with their gaps, and its multipliers."""
        levels = get_levels(self.smooth, t)
        multipliers: Floats | float = 1.0
        if self.smooth.multiplier_column is not None:
            multipliers = self.smooth.multiplier(t) / self.multiplier_unit
        if self.embedding is None or self.support is None:
            return make_level_points(np.asarray(levels)), multipliers
        points = self.embedding.transform(self.smooth.points(t), levels)
        gaps = self.support.compute_gaps(pool_random_levels(self.smooth, points))
        return replace(points, gaps=gaps), multipliers


@dataclass(frozen=True, eq=False)
class AdditiveFunction:
    """A sum of basis expansions, in the unit of the linear predictor.

    Attributes
    ----------
    terms : tuple of TermFunction
    coefficients : ndarray
        The first is the constant.
    has_constant : bool
    """

    terms: tuple[TermFunction, ...]
    coefficients: Floats
    has_constant: bool = True

    def evaluate(self, t: Floats) -> tuple[Floats, Floats]:
        values, remoteness = np.zeros((2, len(t)))
        for term in self.terms:
            points, multipliers = term.locate(t)
            for part in term.components:
                values += multipliers * evaluate_expansion(
                    part.basis, points, self.coefficients[part.columns]
                )
            if term.support is not None and points.gaps is not None:
                np.maximum(remoteness, points.gaps / term.support.margin, out=remoteness)
        return values + self.has_constant * self.coefficients[0], remoteness

    def select_term(self, name: str) -> AdditiveFunction:
        terms = tuple(term for term in self.terms if term.smooth.name == name)
        return replace(self, terms=terms, has_constant=False)

    def exclude_terms(self, means: Mapping[str, float]) -> AdditiveFunction:
        """Return the sum with each term that `means` names replaced by that constant."""
        coefficients = self.coefficients.copy()
        coefficients[0] += sum(means.values())
        terms = tuple(term for term in self.terms if term.smooth.name not in means)
        return replace(self, terms=terms, coefficients=coefficients)

    def multiply_basis(self, t: Floats, matrix: Floats, pool: Any = None) -> Floats:
        """Return B(t) @ `matrix`, which has a row for each coefficient.

        With a sparse `pool` of shape (sums, n), return `pool` @ B(t) @ `matrix`, from the left.
        """
        pool = sparse.eye_array(len(t), format="csr") if pool is None else pool
        product = np.outer(pool.sum(axis=1) * self.has_constant, matrix[0])
        for term in self.terms:
            points, multipliers = term.locate(t)
            weights = sparse.csr_array(pool * multipliers)
            for part in term.components:
                product += weights @ part.basis.evaluate(points) @ matrix[part.columns]
        return product

    def compute_omitted_variance(self, t: Floats, variances: Floats) -> Floats:
        """Return the prior variance that the bases lack in gaps, and at unseen levels."""
        total = np.zeros(len(t))
        for term in self.terms:
            points, multipliers = term.locate(t)
            for part in term.components:
                own = part.basis.compute_omitted_variance(points, variances[part.columns])
                total += multipliers**2 * own
        return total


def evaluate_expansion(basis: Basis, points: Points, coefficients: Floats) -> Floats:
    """Return `Basis.combine`, computed in blocks of points on threads."""
    is_dense = basis.locations is None and basis.size > 4
    size = _DENSE_BLOCK_SIZE if is_dense else _SPARSE_BLOCK_SIZE
    return map_points(lambda block: basis.combine(block, coefficients), points, size)


def map_points(
    function: Callable[[Points], Any], points: Points, block_size: int = _DENSE_BLOCK_SIZE
) -> Floats:
    """Apply a function that returns a row for each point, block by block."""
    if len(points) <= block_size:
        return function(points)
    blocks = list(iterate_blocks(len(points), block_size))
    return np.concatenate(map_rows(lambda rows: function(points.take(rows)), blocks, len(points)))


def iterate_blocks(count: int, size: int) -> Iterator[slice]:
    """Yield consecutive slices of at most `size` indices that cover ``range(count)``."""
    return (slice(start, start + size) for start in range(0, count, size))


def get_levels(smooth: Smooth, t: Floats) -> Integers | None:
    """Return the codes of a term's factor in the rows of `t`, if it has one."""
    return None if smooth.levels is None else t[:, smooth.by].astype(np.intp)


def pool_random_levels(smooth: Smooth, points: Points) -> Points:
    """Return `points` as `Support` needs them. A random curve is supported by any level's rows."""
    return replace(points, levels=None) if smooth.is_random else points


def make_level_points(levels: Integers) -> Points:
    """Return points that have only a level."""
    empty = np.empty((0, len(levels)))
    return Points(empty, empty, empty, levels)
