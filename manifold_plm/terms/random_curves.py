"""A curve for each level of a factor, all drawn from one Gaussian process."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.solver.priors import IndependentPrior, MaternPrior, Prior
from manifold_plm.terms.basis import ByLevelBasis
from manifold_plm.terms.embedding import Points


@dataclass(frozen=True, eq=False)
class TiledMaternPrior(MaternPrior):
    """`copy_count` repetitions of one spectrum, whose variances add up over all of them."""

    copy_count: int = 1

    @cached_property
    def hyperprior(self) -> Floats:  # type: ignore[override]
        table = super().hyperprior
        table[::2, 0] += np.log(self.copy_count)
        return table


@dataclass(frozen=True, eq=False)
class RandomCurveBasis(ByLevelBasis):
    """Identical `copies` of a basis with one prior, which also describes an unseen level."""

    @cached_property
    def priors(self) -> Sequence[Prior]:
        (prior,), count = self.copies[0].priors, len(self.copies)
        if not isinstance(prior, MaternPrior):
            return [IndependentPrior(self.size)]
        frequencies = np.tile(prior.squared_frequencies, (count, 1))
        return [TiledMaternPrior(frequencies, prior.dimension, prior.fixed_log_kappa, count)]

    def compute_omitted_variance(self, points: Points, variances: Floats) -> Any:
        assert points.levels is not None
        basis, variances = self.copies[0], variances.reshape(len(self.copies), -1).max(axis=0)
        of_unseen = basis.evaluate(points) ** 2 @ variances * (points.levels < 0)
        return basis.compute_omitted_variance(points, variances) + of_unseen
