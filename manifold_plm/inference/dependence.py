"""Which errors may be correlated, as a matrix that pools rows into nearly independent blocks.

For scores ``s``, one for each row, the variance of their sum is estimated by ``|pool @ s|²``.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.sample import Sample
from manifold_plm.data.stretches import elapsed, stretches
from manifold_plm.errors import InputError
from manifold_plm.fitting.estimate import Estimate
from manifold_plm.inference.memory import Memory

NEEDS = {"cluster": ("groups",), "serial": ("time",), "two-way": ("groups", "time")}
# Bands, the bootstrap and the test of constant g give each stretch a random sign. With fewer than
# this, the signs have too few patterns to reach a p-value of 0.001.
FEWEST_SIGNS = 16


class Layer(NamedTuple):
    """One way in which rows depend: disjoint `blocks`, their `pool`, and how much it counts."""

    blocks: Integers
    pool: Any
    weight: float = 1.0


class Dependence:
    """Rows pooled by group (``"cluster"``), time (``"serial"``), both (``"two-way"``) or not.

    Stretches of time suit sums of the residuals times `loadings`; by default, their plain sum.
    `drifting` is as in `Memory.stretches`.
    """

    def __init__(
        self,
        sample: Sample,
        estimate: Estimate,
        kind: str | None = None,
        loadings: Floats | None = None,
        drifting: bool = True,
    ) -> None:
        self.sample, self.estimate = sample, estimate
        self._loadings, self._drifting = loadings, drifting
        self.kind = kind or default_kind(sample) or "independent"
        for option in NEEDS.get(self.kind, ()):
            if getattr(sample, option) is None:
                raise InputError(f"cov_type={self.kind!r} needs {option}=; fit again with it.")
        self.independent = self.kind not in NEEDS

    def for_contrasts(self, columns: Floats, drifting: bool = True) -> Dependence:
        """The same for the effects of `columns`, which noise that moves all rows alike spares."""
        centred = columns - columns.mean(axis=0)
        lengths = np.linalg.norm(centred, axis=0)
        loadings = centred / np.where(lengths > 0, lengths, 1)
        return Dependence(self.sample, self.estimate, self.kind, loadings, drifting)

    @property
    def blocks(self) -> Integers:
        """Codes of disjoint blocks: the rows, or groups or stretches, whichever matter more."""
        return self.layers[0].blocks

    @cached_property
    def pool(self) -> Any:
        """Sparse matrix of shape (blocks, n). Its columns have length one, or more if two-way."""
        first, *others = self.layers
        if not others:
            return first.pool
        return sparse.vstack([layer.weight * layer.pool for layer in self.layers], format="csc")

    @cached_property
    def layers(self) -> list[Layer]:
        """The kinds of dependence that matter, the stronger first."""
        sample = self.sample
        if self.independent or self.kind == "cluster":
            codes = np.arange(len(sample.y)) if self.independent else np.asarray(sample.groups)
            return [Layer(codes, indicator(codes))]
        by_time = Layer(stretches(self._pooling_clock), windows(self._pooling_clock))
        if self.kind == "serial":
            return [by_time]
        groups, scores = np.asarray(sample.groups), robust_scores(self.estimate)
        both = [Layer(groups, indicator(groups)), by_time]
        weaker, stronger = sorted(both, key=lambda layer: redundancy(layer.pool, scores))
        # Pairs of rows that share a group and a window are already counted by the stronger.
        twice = redundancy(windows(self._pooling_clock, groups), scores)
        rest = 1 - twice / redundancy(weaker.pool, scores)
        return [stronger, weaker._replace(weight=rest**0.5)] if rest > 0 else [stronger]

    @cached_property
    def memory(self) -> Memory:
        return Memory(self._elapsed, robust_scores(self.estimate))

    def clock(self, count: float) -> Floats:
        """Time in stretches: `count` of them, unless the user gave their length."""
        time, length = np.asarray(self.sample.time), self.sample.time_block
        return self._elapsed * round(count) if length is None else (time - time.min()) / length

    @cached_property
    def _pooling_clock(self) -> Floats:
        """Time in the stretches of `blocks` and `pool`."""
        plain = np.ones((len(self.sample.y), 1))
        loadings = plain if self._loadings is None else self._loadings
        return self.clock(self.memory.stretches(loadings, FEWEST_SIGNS, self._drifting))

    @cached_property
    def _elapsed(self) -> Floats:
        return elapsed(np.asarray(self.sample.time))


def default_kind(sample: Sample) -> str | None:
    """The kind of dependence that was declared or assumed; None for independent rows."""
    if sample.groups is None:
        return None if sample.time is None else "serial"
    return "cluster" if sample.time is None else "two-way"


def indicator(codes: Integers, values: Floats | None = None, count: int = 0) -> Any:
    """Sparse matrix that sums rows, times their `values`, by their codes, of at least `count`."""
    shape = max(count, int(codes.max()) + 1), len(codes)
    index_type = np.int32 if max(shape) < 2**31 else np.int64
    entries = np.ones(len(codes)) * (1.0 if values is None else values)
    column_starts = np.arange(len(codes) + 1, dtype=index_type)
    return sparse.csc_array((entries, codes.astype(index_type), column_starts), shape)


def windows(clock: Floats, groups: Integers | None = None) -> Any:
    """Welch's sine windows, two stretches long, as a pool; with `groups`, each has its own.

    Every row lies in two windows, and sin² + cos² = 1.
    """
    first, phase = np.divmod(clock, 1)
    codes = stretches(np.stack([first, first + 1], axis=1).ravel())
    if groups is not None:
        codes = np.unique(codes + np.repeat(groups, 2) * (codes.max() + 1), return_inverse=True)[1]
    taper = np.stack([np.cos(np.pi / 2 * phase), np.sin(np.pi / 2 * phase)], axis=1)
    return sparse.csc_array((taper.ravel(), codes, np.arange(0, len(codes) + 1, 2)))


def robust_scores(estimate: Estimate) -> Floats:
    """ψ at each residual, in the units of y."""
    return estimate.weights * estimate.resid


def redundancy(pool: Any, values: Floats) -> float:
    """The variance of the sum of `values` by the blocks of `pool`, over that by rows."""
    if not np.ptp(values):
        return 1.0
    centred = (values - values.mean()) / np.ptp(values)
    return max(float(np.sum((pool @ centred) ** 2) / (centred @ centred)), 1.0)
