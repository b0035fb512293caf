"""The conditional means that replace wrong values of x, in the fitted rows and in new rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.robust.regression import invert
from manifold_plm.terms.function import AdditiveFunction


@dataclass(frozen=True, eq=False)
class Sentinel:
    """A value that marks a missing x.

    Attributes
    ----------
    column : int
        Its index in ``hstack([x, t])``.
    value : float
    missing_indices : ndarray of int
        The indices in `Imputation.columns` of that column and of those computed from it.
    effect : float
        The coefficient of its indicator, on the scale of the link.
    """

    column: int
    value: float
    missing_indices: Integers
    effect: float


@dataclass(frozen=True, eq=False)
class Imputation:
    """A multivariate regression of the q columns that have missing values on t and the others.

    Attributes
    ----------
    columns : ndarray of shape (q,)
        Indices in ``hstack([x, t])``. Those of t are numeric `by` columns.
    functions : tuple of AdditiveFunction
        The smooth part of each regression.
    slopes : ndarray of shape (p, q)
        The linear parts, which are zero for the imputed columns of x.
    covariance : ndarray of shape (q, q)
        Of the regressions' residuals.
    effects : ndarray of shape (q,)
        The typical derivative of the linear predictor by each column.
    sentinels : tuple of Sentinel
    """

    columns: Integers
    functions: tuple[AdditiveFunction, ...]
    slopes: Floats
    covariance: Floats
    effects: Floats
    sentinels: tuple[Sentinel, ...] = ()

    def exclude_terms(self, names: Collection[str]) -> Imputation:
        """Return the imputation that reads no column of the smooth terms in `names`."""
        terms, width = self.functions[0].terms, len(self.slopes)
        unread = {width + j for t in terms if t.smooth.name in names for j in t.smooth.reads}
        prior_means = dict.fromkeys(names, 0.0)
        return replace(
            self,
            functions=tuple(each.exclude_terms(prior_means) for each in self.functions),
            sentinels=tuple(each for each in self.sentinels if each.column not in unread),
        )

    def replace_sentinels(self, x: Floats, t: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return x, t and the variances of `impute_values`, and then the sentinels' effects."""
        values, effects = np.hstack([x, t]), np.zeros(len(x))
        is_missing = np.zeros((len(x), len(self.columns)), bool)
        for sentinel in self.sentinels:
            rows = values[:, sentinel.column] == sentinel.value
            is_missing[np.ix_(rows, sentinel.missing_indices)] = True
            effects[rows] += sentinel.effect
        return *self.impute_values(x, t, is_missing), effects

    def impute_values(
        self, x: Floats, t: Floats, is_missing: Mask
    ) -> tuple[Floats, Floats, Floats]:
        """Return x and t with conditional means where `is_missing`, of shape (n, q), is set.

        Also returns the variance that the unknown values add to each row's linear predictor.
        """
        values, variances = np.hstack([x, t]), np.zeros(len(x))
        incomplete = np.flatnonzero(is_missing.any(axis=1))
        patterns, codes = np.unique(is_missing[incomplete], axis=0, return_inverse=True)
        for code, pattern in enumerate(patterns):
            rows, covariance = incomplete[codes == code], self.covariance
            means = np.column_stack([each.evaluate(t[rows])[0] for each in self.functions])
            means += x[rows] @ self.slopes
            cross = covariance[np.ix_(~pattern, pattern)]
            gains = invert(covariance[np.ix_(~pattern, ~pattern)]) @ cross
            residuals = values[np.ix_(rows, self.columns[~pattern])] - means[:, ~pattern]
            values[np.ix_(rows, self.columns[pattern])] = means[:, pattern] + residuals @ gains
            remaining = covariance[np.ix_(pattern, pattern)] - cross.T @ gains
            variances[rows] = abs(self.effects[pattern] @ remaining @ self.effects[pattern])
        return values[:, : x.shape[1]].copy(), values[:, x.shape[1] :].copy(), variances
