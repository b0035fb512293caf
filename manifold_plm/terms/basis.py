"""What the estimator asks of a basis, and the bases that need no geometry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from manifold_plm.arrays import Floats, Integers
from manifold_plm.solver.priors import FlatPrior, IndependentPrior, Prior
from manifold_plm.terms.embedding import Points

# Up to this many columns, dense BLAS is faster than the sparse solver's overhead.
MAX_DENSE_SIZE = 300
# Indicators are orthogonal, so the sparse solver treats them as a diagonal, and pays sooner.
_MAX_DENSE_LEVELS = 64
# A linear trend is all but unpenalized: it takes many flat dimensions without one to pull its log
# variance ratio far below this mean.
_LINEAR_HYPERPRIOR = 4.0, 3.0


class Basis(Protocol):
    """Some functions of a term's points, with a prior on their coefficients."""

    @property
    def size(self) -> int:
        """The number of functions."""

    @property
    def priors(self) -> Sequence[Prior]:
        """The priors of consecutive runs of coefficients."""

    @property
    def locations(self) -> Floats | None:
        """None for a dense basis. Else coordinates for each function, which guide the solver."""

    def evaluate(self, points: Points) -> Any:
        """Return the matrix of shape (points, size): an array, or a CSR matrix if sparse."""

    def combine(self, points: Points, coefficients: Floats) -> Floats:
        """Return ``evaluate(points) @ coefficients``."""
        return self.evaluate(points) @ coefficients

    def compute_omitted_variance(self, points: Points, variances: Floats) -> Any:
        """Return the prior variance of what these functions cannot represent at new points.

        `variances` are those of the coefficients.
        """
        return 0.0


@dataclass(frozen=True, eq=False)
class ConstantBasis(Basis):
    """The unpenalized constant."""

    size, locations = 1, None

    @cached_property
    def priors(self) -> Sequence[Prior]:
        return [FlatPrior(1)]

    def evaluate(self, points: Points) -> Floats:
        return np.ones((len(points), 1))


@dataclass(frozen=True, eq=False)
class LinearBasis(Basis):
    """Some of the linear coordinates, with the indices `axes`."""

    axes: tuple[int, ...]
    locations = None

    @property
    def size(self) -> int:
        return len(self.axes)

    @cached_property
    def priors(self) -> Sequence[Prior]:
        return [IndependentPrior(self.size, *_LINEAR_HYPERPRIOR, start=0.0)]

    def evaluate(self, points: Points) -> Floats:
        return points.linear[list(self.axes)].T


@dataclass(frozen=True, eq=False)
class LevelBasis(Basis):
    """Indicators of levels: random effects, or else unpenalized differences from the first."""

    level_count: int
    is_random: bool

    @property
    def size(self) -> int:
        return self.level_count - (not self.is_random)

    @cached_property
    def priors(self) -> Sequence[Prior]:
        return [IndependentPrior(self.size) if self.is_random else FlatPrior(self.size)]

    @property
    def locations(self) -> Floats | None:
        return None if self.size <= _MAX_DENSE_LEVELS else np.zeros((self.size, 1))

    def evaluate(self, points: Points) -> Any:
        assert points.levels is not None
        columns = points.levels - (not self.is_random)
        if self.size <= _MAX_DENSE_LEVELS:
            return (columns[:, None] == np.arange(self.size)).astype(float)
        indptr = np.append(0, np.cumsum(columns >= 0))
        parts = np.ones(indptr[-1]), columns[columns >= 0], indptr
        return sparse.csr_array(parts, (len(points), self.size))

    def compute_omitted_variance(self, points: Points, variances: Floats) -> Any:
        assert points.levels is not None
        return variances.max() * (points.levels < 0) if self.is_random else 0.0


@dataclass(frozen=True, eq=False)
class OutlyingLevelBasis(Basis):
    """Indicators of the levels with the ascending `codes`, with about that `log_variance`."""

    codes: Integers
    log_variance: float

    @property
    def size(self) -> int:
        return len(self.codes)

    @cached_property
    def priors(self) -> Sequence[Prior]:
        return [IndependentPrior(self.size, self.log_variance, start=self.log_variance)]

    @property
    def locations(self) -> Floats | None:
        return LevelBasis(self.size, is_random=True).locations

    def evaluate(self, points: Points) -> Any:
        assert points.levels is not None
        indices = self.codes.searchsorted(points.levels).clip(max=self.size - 1)
        levels = np.where(self.codes[indices] == points.levels, indices, -1)
        return LevelBasis(self.size, is_random=True).evaluate(replace(points, levels=levels))


@dataclass(frozen=True, eq=False)
class ByLevelBasis(Basis):
    """A copy of a dense basis for each level of a factor, with that level's entry of `copies`.

    The copies differ only in their priors, so all levels share one centring.
    """

    copies: tuple[Basis, ...]

    @property
    def size(self) -> int:
        return len(self.copies) * self.copies[0].size

    @cached_property
    def priors(self) -> Sequence[Prior]:
        return [prior for copy in self.copies for prior in copy.priors]

    @property
    def locations(self) -> Floats | None:
        if self.size <= MAX_DENSE_SIZE:
            return None
        return np.linspace(0, 1, len(self.copies)).repeat(self.copies[0].size)[:, None]

    def evaluate(self, points: Points) -> Any:
        assert points.levels is not None
        values = self.copies[0].evaluate(points) * (points.levels >= 0)[:, None]
        parts = values[:, None], np.maximum(points.levels, 0), np.arange(len(points) + 1)
        matrix = sparse.bsr_array(parts, (len(points), self.size))
        return matrix.toarray() if self.size <= MAX_DENSE_SIZE else matrix.tocsr()

    def combine(self, points: Points, coefficients: Floats) -> Floats:
        assert points.levels is not None
        by_row = coefficients.reshape(len(self.copies), -1)[points.levels]
        return np.vecdot(self.copies[0].evaluate(points), by_row) * (points.levels >= 0)

    def compute_omitted_variance(self, points: Points, variances: Floats) -> Any:
        assert points.levels is not None
        omitted, by_level = np.zeros(len(points)), variances.reshape(len(self.copies), -1)
        for level in np.unique(points.levels[points.levels >= 0]):
            rows = np.flatnonzero(points.levels == level)
            arguments = points.take(rows), by_level[level]
            omitted[rows] = self.copies[level].compute_omitted_variance(*arguments)
        return omitted
