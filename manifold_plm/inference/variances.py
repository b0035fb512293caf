"""The variance of ``loadings.T @ ψ(ε)`` under each kind of dependence.

The q columns of `loadings` belong to some coefficients, or combinations of them.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.inference.absorption import Absorption
from manifold_plm.inference.dependence import Dependence, indicator, redundancy, windows
from manifold_plm.inference.influence import Influence
from manifold_plm.rowwise import products

# With fewer degrees of freedom, the blocks' residuals may sum to zero whatever their variance.
FEWEST_BLOCKS = 5
# Windows whose sums keep less of their variance than this say little about the rest of it.
LEAST_KEPT = 0.25
# A covariate that sums to zero in each group needs some error of the rows' own to have a variance.
MOST_SHARED = 0.99


class Variance(NamedTuple):
    """A covariance matrix, and the degrees of freedom of the Wishart matrix that varies as much.

    For one column those are Satterthwaite's.
    """

    matrix: Floats
    df: float


class Sandwich:
    """Independent rows."""

    # Whether `variance` gives a column alone another value than `matrix` gives it among others.
    tailored = False

    def __init__(self, influence: Influence, dependence: Dependence) -> None:
        self.influence, self.dependence = influence, dependence

    def variance(self, loadings: Floats) -> Variance:
        influence, q = self.influence, loadings.shape[1]
        shares = np.sum(self.basis(loadings)[0] ** 2, axis=1)
        spread = 2 * np.sum((shares * influence.own_share) ** 2 / influence.kept)
        df = influence.steadiness * q * (q + 1) / max(spread, 1e-12)
        return Variance(self.matrix(loadings), self._bounded(df))

    def matrix(self, loadings: Floats) -> Floats:
        """The matrix without its degrees of freedom, which are costly for many columns."""
        influence = self.influence
        return products(loadings.T, loadings.T, influence.variances) * influence.inflation**2

    def pool(self, loadings: Floats) -> Any:
        """The blocks on which the variance rests."""
        return indicator(np.arange(len(loadings)))

    def basis(self, loadings: Floats) -> tuple[Floats, Floats]:
        """Orthonormal columns and a triangle, whose product is each row's expected pull."""
        return np.linalg.qr(loadings * self.influence.spreads[:, None])

    def _bounded(self, df: float) -> float:
        return float(min(max(df, 1), self.influence.residual_df))


class Theorem(Sandwich):
    """Independent rows of equal variance."""

    def variance(self, loadings: Floats) -> Variance:
        return Variance(self.matrix(loadings), self.influence.residual_df)

    def matrix(self, loadings: Floats) -> Floats:
        return self.influence.pooled_variance * (loadings.T @ loadings)


class _Pooled(Sandwich):
    """Sums of scores over blocks."""

    tailored = True

    def _sums(self, pool: Any, loadings: Floats) -> Floats:
        return pool @ (loadings * self._scores[:, None])

    def _block_df(self, pool: Any, unit: Floats) -> float:
        """The effective number of blocks, less one."""
        q, pool = unit.shape[1], pool.power(2)
        spread = np.sum((pool @ np.sum(unit**2, axis=1)) ** 2)
        spread += sum(np.sum((pool @ (unit * column[:, None])) ** 2) for column in unit.T)
        return float(q * (q + 1) / spread - 1)

    def _floored(self, pooled: Floats, df: float, loadings: Floats) -> Variance:
        """Never let a few blocks claim more than independent rows could."""
        if df < FEWEST_BLOCKS:
            pooled = pooled + self._excess(Sandwich.matrix(self, loadings), pooled, loadings)
        return Variance(pooled, self._bounded(df))

    def _excess(self, matrix: Floats, other: Floats, loadings: Floats) -> Floats:
        """The positive part of ``matrix - other``, which does not depend on a factor's baseline."""
        triangle = self.basis(loadings)[1]
        inverse = np.linalg.inv(triangle)
        sizes, axes = np.linalg.eigh(inverse.T @ (matrix - other) @ inverse)
        root = triangle.T @ (axes * np.sqrt(np.maximum(sizes, 0)))
        return root @ root.T

    @cached_property
    def _scores(self) -> Floats:
        return self.influence.restored_scores * self.influence.inflation


class Cluster(_Pooled):
    """Any correlation within a group."""

    def variance(self, loadings: Floats) -> Variance:
        unit, triangle = self.basis(loadings)
        # Leverage is taken in the orthonormal basis, so that a factor's baseline does not matter.
        pulls = self._sums(self._groups, loadings) @ np.linalg.inv(triangle)
        shares = self._groups @ np.sum(unit**2, axis=1)
        on_constant = np.sum((self._groups @ unit) ** 2, axis=1) / np.maximum(shares, 1e-300)
        leverage = shares / unit.shape[1] + on_constant / len(unit)
        sums = pulls / np.sqrt(1 - np.minimum(leverage, 0.5))[:, None] @ triangle
        return self._floored(sums.T @ sums, self._group_df(unit), loadings)

    def _group_df(self, unit: Floats) -> float:
        """The effective number of groups, for errors that share as much as the residuals do.

        The more they share, the more a group counts by its total, as in Imbens and Kolesár.
        """
        sizes = self._groups.sum(axis=1)
        companions = max(sizes @ sizes / len(unit) - 1, 1)
        shared = min((redundancy(self._groups, self._scores) - 1) / companions, MOST_SHARED)
        parts = np.vstack([(1 - shared) ** 0.5 * unit, shared**0.5 * (self._groups @ unit)])
        owners = np.append(np.asarray(self.dependence.sample.groups), np.arange(len(sizes)))
        return self._block_df(indicator(owners), np.linalg.qr(parts)[0])

    def matrix(self, loadings: Floats) -> Floats:
        sums = self._sums(self._groups, loadings)
        return sums.T @ sums

    def pool(self, loadings: Floats) -> Any:
        return self._groups

    @cached_property
    def _groups(self) -> Any:
        return indicator(np.asarray(self.dependence.sample.groups))


class Serial(_Pooled):
    """Correlation between rows that are close in time."""

    def variance(self, loadings: Floats) -> Variance:
        return self._in_windows(loadings)[0]

    def matrix(self, loadings: Floats) -> Floats:
        sums = self._sums(self.pool(loadings), loadings)
        return sums.T @ sums

    def pool(self, loadings: Floats) -> Any:
        return self._windows(self._stretches(self.basis(loadings)[0]))

    def _in_windows(self, loadings: Floats) -> tuple[Variance, float]:
        """The variance, and the number of stretches behind it."""
        unit, most = self.basis(loadings)[0], self.dependence.memory.most
        count, q = self._stretches(unit), unit.shape[1]
        while True:
            pool = self._windows(count)
            kept, df = self._worth(pool, unit)
            # Shorten the windows if the fit has absorbed them, or a joint test needs more.
            enough = kept >= LEAST_KEPT and (q == 1 or df >= q + 1)
            if enough or count >= most or self.dependence.sample.time_block:
                break
            count = min(count * 2**0.5, most)
        sums = self._sums(pool, loadings)
        return self._floored(sums.T @ sums / max(kept, LEAST_KEPT), df, loadings), count

    def _worth(self, pool: Any, unit: Floats) -> tuple[float, float]:
        """The share of their variance that the sums keep, and their degrees of freedom."""
        # These axes depend on the span of `unit` alone, and so not on a factor's baseline.
        axes = (unit @ concentration(pool, unit)[1]).T
        kept, df = np.transpose(
            [self._absorption.of(pool, axis / self.influence.spreads) for axis in axes]
        )
        counted = np.array([max(self._block_df(pool, axis[:, None]), 1) for axis in axes])
        return float(kept.mean()), self._block_df(pool, unit) * min(np.mean(df / counted), 1)

    def _stretches(self, unit: Floats) -> float:
        return self.dependence.memory.stretches(unit / self.influence.spreads[:, None])

    def _windows(self, count: float) -> Any:
        return windows(self.dependence.clock(count))

    @cached_property
    def _absorption(self) -> Absorption:
        return Absorption(self.dependence.sample, self.influence)


class TwoWay(Serial):
    """The sum of both kinds, less the pairs of rows that both count, and at least either."""

    def variance(self, loadings: Floats) -> Variance:
        by_time, count = self._in_windows(loadings)
        by_group = self._cluster.variance(loadings)
        within = windows(self.dependence.clock(count), self.dependence.sample.groups)
        sums = self._sums(within, loadings)
        total = by_time.matrix + self._excess(by_group.matrix, sums.T @ sums, loadings)
        total += self._excess(by_group.matrix, total, loadings)
        parts = by_time, by_group
        # Satterthwaite's rule, on each part's share of the total.
        inverse = np.linalg.pinv(self.basis(loadings)[1])
        whole = np.linalg.pinv(inverse.T @ total @ inverse)
        shares = [np.linalg.eigvals(whole @ inverse.T @ p.matrix @ inverse).real for p in parts]
        spread = sum(np.mean(share**2) / p.df for share, p in zip(shares, parts, strict=True))
        least, most = sorted(part.df for part in parts)
        return Variance(total, float(np.clip(1 / max(spread, 1e-12), least, most)))

    def matrix(self, loadings: Floats) -> Floats:
        return super().matrix(loadings) + self._cluster.matrix(loadings)

    @cached_property
    def _cluster(self) -> Cluster:
        return Cluster(self.influence, self.dependence)


def concentration(pool: Any, unit: Floats) -> tuple[Floats, Floats]:
    """Return axes in the span of `unit`, after the effective number of blocks under each."""
    pool = pool.power(2)
    parts = (pool @ (unit * column[:, None]) for column in unit.T)
    sizes, axes = np.linalg.eigh(sum(part.T @ part for part in parts))
    return 1 / sizes, axes
