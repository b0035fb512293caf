"""The one model of the noise, which the weights, the outliers and the intervals share.

The logarithm of its scale is a sum of smooth effects of the prior weight, each covariate, t and the
fitted value. The last is the combination of x and g that best predicts the size of the errors;
x'β + g itself would let a multiple of x, added to y, change the weights.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy.special import bdtrc

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.families.effects import Bins
from manifold_plm.robust.location import NORMAL_QUARTILE, median
from manifold_plm.robust.regression import invert
from manifold_plm.rowwise import each_row, over_rows, thin_product, totals

# A residual of this many scales is an outlier's, unless those of its group are as large.
OUTLIER_THRESHOLD = 3.5
# Sizes are clipped to this range of scales, so that neither outliers nor zeros count for much. The
# mean of their logarithm then follows that of the scale of normal errors with this slope.
_MIN_SIZE, _MAX_SIZE, _SLOPE = 0.3, 3.0, 0.63
# Backfitting ends when no scale changes by this fraction.
_TOLERANCE, _MAX_ITERATIONS = 0.05, 12
# The chance that outliers alone make some site look noisy.
_FALSE_ALARM_RATE = 0.05
# Groups are judged against at most this many typical scales. Ordinary noise is seldom larger, but
# an effect that follows a few gross errors can grow without bound.
_MAX_RELATIVE_SCALE = 10.0


class Cells(Protocol):
    """A partition of a smooth term's manifold."""

    @property
    def gaps(self) -> Floats:
        """The distances between the cells, in units of their median."""

    def locate(self, t: Floats) -> Integers:
        """Return the cell of each row of `t`, which has the columns of all terms."""


@dataclass(frozen=True)
class NoiseModel:
    """The scale at any row of average prior weight.

    Attributes
    ----------
    curves : list
        Each holds a combination of the columns of x and of g, its knots, and the effect there.
    places : list
        For each smooth term, its cells and the effect in each.
    """

    base: float
    curves: list[tuple[Floats, Floats, Floats]]
    places: list[tuple[Cells, Floats]]

    def predict(self, x: Floats, g: Floats, cells: Sequence[Integers | None]) -> Any:
        """The scale for x of shape (p, n), g, and the rows' cells where those matter."""
        total: Any = 0.0
        for combination, knots, values in self.curves:
            total = total + np.interp(_combine(combination, x, g), knots, values)
        for (_, values), codes in zip(self.places, cells, strict=True):
            total = total + values[codes] if values.any() else total
        return self.base * np.exp(total) if np.ndim(total) else self.base


@dataclass(frozen=True)
class Noise:
    """The noise of a sample: a standard deviation, where it is normal.

    Attributes
    ----------
    scale : ndarray of shape (n,), or float
    relative : ndarray of shape (n,), or 1.0
        The scale over the typical one, without the parts of the prior weights and `disagreement`.
    disagreement : ndarray of shape (n,), or 1.0
        The factor in the scale that comes from the rows of a level or a site differing grossly.
    """

    model: NoiseModel
    scale: Floats | float
    relative: Floats | float
    disagreement: Floats | float = 1.0


class NoiseFitter:
    """What the noise of a sample may depend on.

    Parameters
    ----------
    x : ndarray of shape (p, n)
    terms : sequence
        The positions in `x` of each term's columns.
    prior : ndarray of shape (n,)
    places : callable
        Gives each smooth term's cells, and the cell of each row.
    sites : sequence of ndarray
        For some terms, codes of the rows at which the term is all but constant.
    factors : sequence of ndarray
        The levels of each factor that has a smooth for each level.
    min_sizes : ndarray of shape (n,), or float
        The size below which a residual says nothing, because its response is tied or exact.
    blockings : sequence of ndarray
        Each marks rows that depend on each other.
    """

    def __init__(
        self,
        x: Floats,
        terms: Sequence[Sequence[int]],
        prior: Floats,
        places: Callable[[], Sequence[tuple[Cells, Integers]]],
        sites: Sequence[Integers],
        factors: Sequence[Floats],
        min_sizes: Floats | float,
        blockings: Sequence[Integers],
    ) -> None:
        self._x, self._sites, self.min_sizes, self._blockings = x, sites, min_sizes, blockings
        self._prior_weights, self.covariate_count = prior, len(x)
        self._terms, self._factors, self._indexes = terms, factors, places

    @cached_property
    def _bins(self) -> tuple[list[Bins], list[tuple[Floats, Bins]], list[tuple[Cells, Bins]]]:
        """For the prior weights, the covariates and the places. Most families never ask."""
        prior = self._prior_weights
        self._levels = [Bins.from_levels(codes) for codes in self._factors]
        curves = [curve for columns in self._terms for curve in self._build_curves(list(columns))]
        places = [(cells, Bins.from_cells(codes, cells.gaps)) for cells, codes in self._indexes()]
        del self._indexes  # which are large
        return [Bins.from_numbers(prior)] if prior.min() < prior.max() else [], curves, places

    def fit(self, residuals: Floats, g: Floats, used: Mask) -> Noise:
        """Fit the scale of the residuals of the rows `used`, and give it for all rows."""
        on_prior, by_column, by_cell = self._bins
        backfitter = _Backfitter(self.compute_sizes(residuals[used], used), used, self._blockings)
        on_x = [bins for _, bins in by_column]
        on_cells = [bins for _, bins in by_cell]
        for bins in [*on_prior, *on_x]:
            backfitter.update(bins)
        combination = backfitter.find_best_combination(self._x, g)
        on_fit = Bins.from_numbers(_combine(combination, self._x, g))
        all_bins = [on_fit, *on_cells, *on_prior, *on_x]
        for iteration in range(_MAX_ITERATIONS):
            for bins in all_bins if iteration else [on_fit, *on_cells]:
                backfitter.update(bins, len(self._x) if bins is on_fit else 0)
            if backfitter.has_converged():
                break

        curves = [
            (direction, np.asarray(bins.knots), backfitter.get_effects(bins))
            for direction, bins in [*by_column, (combination, on_fit)]
            if backfitter.get_effects(bins).any()
        ]
        places = [(cells, backfitter.get_effects(bins)) for cells, bins in by_cell]
        relative = NoiseModel(1.0, curves, places).predict(self._x, g, [b.codes for b in on_cells])
        shape = relative
        for bins in on_prior:
            effect = np.interp(
                self._prior_weights, np.asarray(bins.knots), backfitter.get_effects(bins)
            )
            shape = shape * np.exp(effect)
        del backfitter
        base = median((self.compute_sizes(residuals) / shape)[used], reorder=True) / NORMAL_QUARTILE
        widening, disagreement = self._widen_noisy_groups(residuals, base * shape, relative, used)
        model = NoiseModel(base, curves, places)
        return Noise(
            model, base * shape * widening, relative * widening / disagreement, disagreement
        )

    def compute_sizes(self, residuals: Floats, rows: Mask | slice = slice(None)) -> Floats:
        """The absolute residuals of some rows, but no less than `min_sizes`."""
        sizes = np.abs(residuals)
        min_sizes = (
            self.min_sizes[rows] if isinstance(self.min_sizes, np.ndarray) else self.min_sizes
        )
        return np.maximum(sizes, min_sizes, out=sizes)

    def _build_curves(self, columns: list[int]) -> list[tuple[Floats, Bins]]:
        """Bins for a factor as a whole, or else for each of a term's columns."""
        x, unit = self._x[columns], np.eye(1, len(self._x) + 1)[0]
        low, high = x.min(axis=1, keepdims=True), x.max(axis=1, keepdims=True)
        marked = x == high
        if (marked | (x == low)).all() and marked.sum(axis=0).max() == 1:
            combination = np.zeros(len(unit))
            combination[columns] = np.arange(1, len(x) + 1) / np.maximum(high - low, 1e-100)[:, 0]
            self._levels.append(Bins.from_levels(combination[columns] @ x))
            return [(combination, self._levels[-1])]
        if len(columns) > 1:
            return [curve for j in columns for curve in self._build_curves([j])]
        return [(np.eye(1, len(unit), columns[0])[0], Bins.from_numbers(x[0]))]

    def _widen_noisy_groups(
        self, residuals: Floats, scale: Floats | float, relative: Floats | float, used: Mask
    ) -> tuple[Floats | float, Floats | float]:
        """Widen the scale of a level or a site in which the outliers are no minority.

        Also return the part of that which is their disagreement. The rest is a residual that they
        share, and which the fit may yet follow.
        """
        if not self._sites and not self._levels:
            return 1.0, 1.0
        excess = np.maximum(relative / _MAX_RELATIVE_SCALE, 1)
        unit = scale / excess
        size = self.compute_sizes(residuals) / unit
        is_outlier = used & (size > OUTLIER_THRESHOLD)
        widening, disagreement = np.ones((2, len(residuals)))
        for index, codes in enumerate([*self._sites, *(bins.codes for bins in self._levels)]):
            counts = np.bincount(codes, used).astype(int)
            outlier_counts = np.bincount(codes[is_outlier], minlength=len(counts))
            noisy = (2 * outlier_counts >= counts) & (outlier_counts > 0)
            if index < len(self._sites):  # a site keeps the common scale unless that is improbable
                chance = bdtrc(
                    outlier_counts[noisy] - 1, counts[noisy], outlier_counts.sum() / counts.sum()
                )
                noisy[noisy] = len(counts) * chance < _FALSE_ALARM_RATE
            for rows in (codes == code for code in np.flatnonzero(noisy)):
                median_size = np.quantile(size[rows & used], 0.5, method="higher")
                widening[rows] = np.maximum(widening[rows], median_size / NORMAL_QUARTILE)
                # A row that is not used now may come back under this scale, so it counts too.
                disagreement[rows] = np.maximum(disagreement[rows], (residuals / unit)[rows].std())
        if widening.max() == 1:
            return 1.0, 1.0
        return np.maximum(widening / excess, 1), np.minimum(disagreement, widening)


class _Backfitter:
    """Scoring steps for the effects, one at a time."""

    def __init__(self, size: Floats, used: Mask, blockings: Sequence[Integers]) -> None:
        self._rows: Any = slice(None) if used.all() else used
        self._mask = used
        self._size, self._blockings = size, [b[self._rows] for b in blockings]
        self._values: dict[int, Floats] = {}
        self._binned: dict[int, tuple[Integers, Floats]] = {}
        self._max_change = 0.0
        self._rescore()

    def get_effects(self, bins: Bins) -> Floats:
        return self._values.get(id(bins), np.zeros(len(bins.covariance)))

    def update(self, bins: Bins, parameter_count: int = 0) -> None:
        before = self.get_effects(bins)
        if id(bins) not in self._binned:
            codes = bins.codes[self._rows]
            self._binned[id(bins)] = codes, totals(codes, len(before))
        codes, counts = self._binned[id(bins)]
        sums = totals(codes, len(before), self._scores) + counts * before
        self._values[id(bins)] = after = bins.fit(counts, sums, self._variance, parameter_count)
        if (after != before).any():
            self._max_change = max(self._max_change, float(np.abs(after - before).max()))
            self._size *= np.exp(before - after)[codes]
            self._rescore()

    def has_converged(self) -> bool:
        change, self._max_change = self._max_change, 0.0
        return change < _TOLERANCE

    def find_best_combination(self, x: Floats, g: Floats) -> Floats:
        """The combination of x and g that best predicts the sizes that are left."""
        used, scores = self._mask, np.zeros(len(g))
        scores[self._rows] = self._scores
        low, high = g.min(where=used, initial=np.inf), g.max(where=used, initial=-np.inf)
        varies = high - low > 1e-6 * max(high, -low)
        sums = over_rows(lambda x, g, used: np.append(x @ used, g @ used), x, g, used)
        means = sums / len(self._scores)

        def products(x: Floats, g: Floats, scores: Floats, used: Mask) -> Floats:
            columns = np.vstack([x, g, scores])
            columns[:-1] -= means[:, None]
            columns[-2] *= varies  # a flat g holds only rounding errors
            return thin_product(columns * used, columns)

        sums = over_rows(products, x, g, scores, used)
        return invert(sums[:-1, :-1]) @ sums[:-1, -1]

    def _rescore(self) -> None:
        unit = median(self._size) / NORMAL_QUARTILE
        scores = each_row(lambda s: np.log((s / unit).clip(0.0, _MAX_SIZE) + _MIN_SIZE), self._size)
        scores -= scores.mean()
        self._scores = np.divide(scores, _SLOPE, out=scores)
        # Rows that depend on each other tell less, by as much as their sums vary more.
        sums = [scores, *(np.bincount(blocks, scores) for blocks in self._blockings)]
        self._variance = max(
            max(float(values @ values) for values in sums) / len(scores), _MIN_SIZE
        )


def _combine(combination: Floats, x: Floats, g: Floats) -> Floats:
    involved = np.flatnonzero(combination[:-1])
    return each_row(lambda x, g: combination[involved] @ x[involved] + combination[-1] * g, x, g)
