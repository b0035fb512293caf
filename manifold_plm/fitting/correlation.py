"""A working model of dependent errors: an effect for each group, and an AR(1) process in time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from manifold_plm.arrays import Floats, Integers
from manifold_plm.compiled import compiled
from manifold_plm.data.sample import Sample
from manifold_plm.terms.design import DesignMatrix

# Consecutive time stamps are merged down to this many periods, which bounds the sums by period.
_MAX_PERIOD_COUNT = 1 << 14
# Periods up to this many median gaps apart are adjacent.
_MAX_ADJACENT_GAP = 1.5
# Correlation that alternates fast along a column could make it look all but free of noise. A little
# independent noise, which AR(1) lacks, would undo that.
_MIN_DESIGN_EFFECT = 0.25
_MAX_CORRELATION = 0.999
_MIN_RETAINED = 0.1  # of the groups' degrees of freedom


@dataclass(frozen=True)
class Dependence:
    """Each row's group and period, if it has them, and each period's time in median gaps."""

    groups: Integers | None
    periods: Integers | None
    times: Floats

    @classmethod
    def from_sample(cls, sample: Sample) -> Dependence | None:
        if sample.time is None:
            return None if sample.groups is None else cls(sample.groups, None, np.empty(0))
        stamps, periods = np.unique(sample.time, return_inverse=True)
        step = 1 + (len(stamps) - 1) // _MAX_PERIOD_COUNT
        times = stamps[::step] - stamps[0]
        gap = np.median(np.diff(times)) if len(times) > 1 else 1.0
        return cls(sample.groups, periods // step, times / gap)


@dataclass(frozen=True)
class ErrorCorrelation:
    """The fractions of the errors' variance that a group and a period share.

    Attributes
    ----------
    dependence : Dependence
    group_fraction, period_fraction : float
    autocorrelation : float
        Of the periods' effects, one median gap apart.
    """

    dependence: Dependence
    group_fraction: float
    period_fraction: float
    autocorrelation: float

    @property
    def independent_fraction(self) -> float:
        return max(1 - self.group_fraction - self.period_fraction, 0.0)

    def draw_shared_errors(self, count: int, rng: np.random.Generator) -> Floats:
        """Return `count` rows of draws of the shared part of errors with unit variance."""
        groups, periods = self.dependence.groups, self.dependence.periods
        total: Any = 0.0
        if groups is not None:
            effects = rng.standard_normal((count, groups.max() + 1))
            total = (self.group_fraction**0.5 * effects).take(groups, axis=1)
        if periods is not None:
            effects = rng.standard_normal((count, len(self.dependence.times)))
            _filter_innovations(self._decays, effects)
            total = total + (self.period_fraction**0.5 * effects).take(periods, axis=1)
        return total

    def compute_design_effects(
        self, design: DesignMatrix, weights: Floats, squares: Floats
    ) -> Floats:
        """Return var(b'We) over its value for independent errors, for each column b of `design`.

        `squares` is the diagonal of B'WB. The variance of each error is taken as 1 / weight.
        """
        variances, rows = self.independent_fraction * squares, np.arange(len(weights))
        decays = np.zeros(0 if self.dependence.groups is None else self.dependence.groups.max() + 1)
        for codes, fraction, own_decays in (
            (self.dependence.groups, self.group_fraction, decays),
            (self.dependence.periods, self.period_fraction, self._decays),
        ):
            if codes is None or not fraction:
                continue
            pool = sparse.coo_array((np.sqrt(weights), (codes, rows)))
            forms = [_compute_forms(sums, own_decays) for sums in design.sum_by_group(pool)]
            variances = variances + fraction * np.concatenate(forms)
        effects = np.maximum(variances / np.maximum(squares, 1e-300), _MIN_DESIGN_EFFECT)
        # A random term describes the very effects that its levels share.
        for term, columns in zip(design.terms, design.term_columns, strict=True):
            if term.smooth.is_random:
                effects[columns] = 1.0
        return effects

    @property
    def _decays(self) -> Floats:
        """The correlation of each period with the one before it."""
        return self.autocorrelation ** np.diff(self.dependence.times, prepend=-np.inf)


def estimate_correlation(dependence: Dependence, scores: Floats, edf: float) -> ErrorCorrelation:
    """Match moments of bounded `scores`, of shape (q, n). The fit has `edf` between groups."""
    is_used = (scores != 0).any(axis=0).astype(float)
    scores = scores / np.maximum(np.sqrt(np.mean(scores**2, axis=1, keepdims=True)), 1e-300)
    scores *= np.sqrt(is_used.mean())
    group_fraction = period_fraction = autocorrelation = 0.0
    if (groups := dependence.groups) is not None:
        sums, counts = _sum_by_code(groups, scores), np.bincount(groups, is_used)
        # The fit has taken up to `edf` degrees of freedom from the groups' sums.
        retained = max(1 - edf / len(counts), _MIN_RETAINED)
        excess = np.mean(np.sum(sums**2, axis=1)) / retained - counts.sum()
        fraction = excess / max(counts @ (counts - 1), counts.sum())
        group_fraction = float(np.clip(fraction, 0, _MAX_CORRELATION))
        shrunk = sums * group_fraction / (1 + (counts - 1) * group_fraction)
        scores = scores - shrunk.take(groups, axis=1) * is_used
    if (periods := dependence.periods) is not None and len(dependence.times) > 1:
        sums, counts = _sum_by_code(periods, scores), np.bincount(periods, is_used)
        is_adjacent = np.diff(dependence.times) <= _MAX_ADJACENT_GAP
        variance = np.sum(scores**2) / len(scores) / max(counts.sum(), 1)
        squares = float(np.mean(np.sum(sums**2, axis=1)))
        # Covariances of two rows: in adjacent periods, in one period, and in one with repetition.
        pair_count = max(float((counts[1:] * counts[:-1]) @ is_adjacent), 1)
        lagged = max(float(np.mean((sums[:, 1:] * sums[:, :-1]) @ is_adjacent)) / pair_count, 0)
        pooled, pair_count = squares / max(float(counts @ counts), 1), float(counts @ (counts - 1))
        tied = max(squares - variance * counts.sum(), 0) / max(pair_count, 1)
        # Series that share no noise have `tied` near zero, and their own memory shows in the sums.
        shared = tied + (pooled - tied) * min(2 * lagged / max(pooled, 1e-300), 1)
        period_fraction = float(np.clip(shared, 0, 1 - group_fraction))
        autocorrelation = min(lagged / max(period_fraction, 1e-300), _MAX_CORRELATION)
        # Fast noise lowers the first lag and says nothing of the memory, so the correlation is also
        # matched at the lag of one memory.
        lag = min(round(1 / (1 - autocorrelation)), len(counts) // 4)
        if lag > 1:
            products = np.mean(np.sum(sums[:, lag:] * sums[:, :-lag], axis=1))
            distant = (
                max(products, 0) / max(float(counts[lag:] @ counts[:-lag]), 1) / period_fraction
            )
            autocorrelation = min(max(autocorrelation, distant ** (1 / lag)), _MAX_CORRELATION)
    return ErrorCorrelation(dependence, group_fraction, period_fraction, autocorrelation)


def _sum_by_code(codes: Integers, columns: Floats) -> Floats:
    return np.array([np.bincount(codes, column) for column in columns])


def _compute_forms(sums: Any, decays: Floats) -> Floats:
    """Return s'Cs for each column s, where C is the correlation of a Markov chain."""
    sums = sparse.csc_array(sums)
    sums.sort_indices()
    forms, log_decays = np.zeros(sums.shape[1]), np.log(np.maximum(decays, 1e-30)).cumsum()
    _sum_markov_forms(sums.indptr, sums.indices, sums.data, decays, log_decays, forms)
    return forms


@compiled
def _sum_markov_forms(
    indptr: Integers,
    indices: Integers,
    data: Floats,
    decays: Floats,
    log_decays: Floats,
    forms: Floats,
) -> None:
    for column in range(len(forms)):
        state, previous = 0.0, 0
        for entry in range(indptr[column], indptr[column + 1]):
            index = indices[entry]
            if index == previous + 1:
                state *= decays[index]
            else:
                state *= np.exp(log_decays[index] - log_decays[previous])
            forms[column] += data[entry] * (data[entry] + 2 * state)
            state, previous = state + data[entry], index


@compiled
def _filter_innovations(decays: Floats, series: Floats) -> None:
    for row in range(len(series)):
        for index in range(1, len(decays)):
            innovation = np.sqrt(1 - decays[index] ** 2) * series[row, index]
            series[row, index] = decays[index] * series[row, index - 1] + innovation
