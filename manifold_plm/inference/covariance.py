"""The covariance of β̂, and the degrees of freedom with which it is known."""

from functools import cached_property

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.data.sample import Sample
from manifold_plm.errors import InputError
from manifold_plm.inference.dependence import Dependence
from manifold_plm.inference.influence import Influence
from manifold_plm.inference.levels import confidence_limits
from manifold_plm.inference.variances import (
    Cluster,
    Sandwich,
    Serial,
    Theorem,
    TwoWay,
    Variance,
    concentration,
)
from manifold_plm.robust.regression import invert

COV_TYPES: dict[str, type[Sandwich]] = {
    "sandwich": Sandwich,
    "cluster": Cluster,
    "serial": Serial,
    "two-way": TwoWay,
    "theorem": Theorem,
}
# A contrast on fewer blocks than this would set the degrees of freedom of a whole joint test.
THIN_BLOCKS = 10
# It is judged apart only if it rests on under this share of the blocks of the best contrast. Those
# that share the same few blocks have errors that are far from independent.
THIN_SHARE = 1 / 3


class Covariance:
    """One of the `COV_TYPES`."""

    def __init__(self, sample: Sample, influence: Influence, kind: str) -> None:
        if not isinstance(kind, str) or kind not in COV_TYPES:
            raise InputError(f"cov_type must be one of {', '.join(COV_TYPES)}; got {kind!r}.")
        self.influence, self.kind = influence, kind
        self.dependence = Dependence(sample, influence.estimate, kind)
        self._rule = COV_TYPES[kind](influence, self.dependence)

    @cached_property
    def matrix(self) -> Floats:
        """Each coefficient's own variance, with the correlations found for all together."""
        if not len(self.influence.estimate.beta):
            return np.empty((0, 0))
        together = self._rule.matrix(self.influence.loadings)
        if (error := self.influence.estimate.smoothing_error) is not None:
            together = together + error.loadings.T @ error.loadings
        if not self._rule.tailored:
            return together
        errors = np.sqrt([each.matrix[0, 0] for each in self._each])
        ratios = errors / np.sqrt(np.where(np.diag(together) > 0, np.diag(together), 1))
        matrix = together * np.outer(ratios, ratios)
        np.fill_diagonal(matrix, errors**2)
        return matrix

    @cached_property
    def df(self) -> Floats:
        """Degrees of freedom of each coefficient's t distribution."""
        return np.array([each.df for each in self._each])

    def intervals(self, alpha: float) -> Floats:
        return confidence_limits(self.influence.estimate.beta, self.matrix, self.df, alpha)

    def of(self, rows: Floats) -> Variance:
        """The covariance of ``rows @ β``, in windows that suit those combinations."""
        variance = self._rule.variance(self.influence.loadings @ rows.T)
        error = self.influence.estimate.smoothing_error
        return (
            variance if error is None else _add_error(variance, error.loadings @ rows.T, error.df)
        )

    def split(self, rows: Floats) -> tuple[Floats, Floats]:
        """Combinations of `rows`: those that rest on many blocks, and those that rest on few."""
        if len(rows) == 1 or self.kind == "theorem":
            return np.eye(len(rows)), np.empty((0, len(rows)))
        loadings = self.influence.loadings @ rows.T
        unit, triangle = self._rule.basis(loadings)
        blocks, axes = concentration(self._rule.pool(loadings), unit)
        thin = blocks < min(THIN_BLOCKS, THIN_SHARE * float(blocks.max()))
        combinations = np.linalg.solve(triangle, axes).T
        return combinations[~thin], combinations[thin]

    @cached_property
    def _each(self) -> list[Variance]:
        variances = [self._rule.variance(column[:, None]) for column in self.influence.loadings.T]
        if (error := self.influence.estimate.smoothing_error) is None:
            return variances
        pairs = zip(variances, error.loadings.T, strict=True)
        return [_add_error(variance, column[:, None], error.df) for variance, column in pairs]


def _add_error(variance: Variance, loadings: Floats, df: Floats) -> Variance:
    """Add the error from the prior of g, with Satterthwaite's degrees of freedom for the sum."""
    total = variance.matrix + loadings.T @ loadings
    fractions = np.einsum("ij,ij->i", loadings @ invert(total), loadings) / len(total)
    fraction = fractions.sum()
    inverse_df = (1 - fraction) ** 2 / variance.df + fraction * (fractions @ (1 / df))
    return Variance(total, float(np.clip(1 / inverse_df, 1, max(variance.df, float(df.max())))))
