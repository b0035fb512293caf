"""Into how many stretches time can be cut, so that each outlasts the memory of some scores.

A little slow noise hardly shows from one row to the next, yet can make most of the variance of a
sum. So scores are summed over ever longer blocks, and the blocks compared with their neighbours.
"""

from functools import cached_property

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.inference.row_order import evidence

# Fewer stretches leave a trend less than three degrees of freedom.
FEWEST_STRETCHES = 8
# In standard deviations. Lower than for a test, as needlessly long stretches cost only width.
NOTICEABLE = 2.0
# Where neighbouring blocks have correlation ρ, a stretch spans this many times √ρ / (1 - ρ) blocks.
# With 4.4 the variance of an AR(1) series would fall 5% short; the rest allows for the fit having
# taken some of the correlation out of the residuals.
SPAN = 6.0
# A smaller correlation between blocks takes under a tenth from a standard error.
MATERIAL = 0.1
# Loadings are slow, as those of a trend, a step or a season, if their means over sixteenths of the
# time hold this share of their variance. The record has too few such stretches to rule out noise
# that is as slow, so errors with any memory at all get the longest windows.
SLOW = 0.5


class Memory:
    """The memory of a fit's residual `scores`, on the clock of `stretches.elapsed`.

    Attributes
    ----------
    most : float
        The number of stretches for scores with no memory.
    """

    def __init__(self, clock: Floats, scores: Floats) -> None:
        stamps = len(np.unique(clock))
        # Stretches of 2.5 T^⅓ stamps grow at the rate that suits a test.
        self.most = max(stamps ** (2 / 3) / 2.5, min(FEWEST_STRETCHES, stamps))
        # Memory much shorter than the shortest stretch needs no look.
        self._finest = 2 ** int(np.log2(min(8 * self.most, stamps)))
        self._codes = (clock * self._finest).astype(np.intp)
        self._sizes = np.bincount(self._codes, minlength=self._finest)
        self._scores = scores / (np.abs(scores).max() or 1.0)

    def stretches(
        self, loadings: Floats, fewest: int = FEWEST_STRETCHES, drifting: bool = True
    ) -> float:
        """The number of stretches for the sums of ``loadings * scores``, with q columns.

        Unless `drifting`, the effects that they measure are taken to be the same at all times.
        """
        scores = loadings * self._scores[:, None]
        owns, loads = self._ladder(scores - scores.mean(axis=0)), self._ladder(loadings)
        count = self.most
        for own, load, noise in zip(owns, loads, self._noise_covariances, strict=True):
            products = _neighbours(own)
            lagged = products.sum() if drifting and evidence(products) > NOTICEABLE else 0.0
            # A step or a season rests on too little of the time for its own scores to show slow
            # noise. All the residuals show it, and the loadings say how much of it gets through.
            lagged = max(lagged, noise * _neighbours(load).sum())
            rho = min(lagged / (np.sum(own**2) or 1.0), 1.0)
            if rho > MATERIAL:
                count = min(count, len(own) * (1 - rho) / (SPAN * np.sqrt(rho)))
        if any(self._noise_covariances) and _is_slow(loads, loadings):
            count = fewest
        return float(max(count, min(fewest, self.most)))

    @cached_property
    def _noise_covariances(self) -> list[float]:
        """For each size of block, the covariance of rows in neighbouring blocks, if noticeable."""
        scores = (self._scores - self._scores.mean())[:, None]
        ladders = map(self._ladder, (scores, np.ones_like(scores)))
        pairs = [
            (_neighbours(sums), _neighbours(sizes)) for sums, sizes in zip(*ladders, strict=True)
        ]
        return [
            float(p.sum() / count.sum()) if evidence(p) > NOTICEABLE else 0.0 for p, count in pairs
        ]

    def _ladder(self, columns: Floats) -> list[Floats]:
        """The sums of `columns` over the blocks that hold rows, as the blocks double in length."""
        sums: Floats = np.column_stack(
            [np.bincount(self._codes, c, self._finest) for c in columns.T]
        )
        sizes, ladder = self._sizes, []
        while len(sums) >= FEWEST_STRETCHES:
            ladder.append(sums[sizes > 0])
            sums, sizes = sums[::2] + sums[1::2], sizes[::2] + sizes[1::2]
        return ladder


def _is_slow(ladder: list[Floats], loadings: Floats) -> bool:
    """Whether `loadings` change so slowly that they gather noise too slow to be noticed."""
    sums = ladder[-min(2, len(ladder))]
    return bool(np.sum(sums**2) * len(sums) / len(loadings) > SLOW * np.sum(loadings**2))


def _neighbours(sums: Floats) -> Floats:
    """The inner product of each row with the next."""
    return np.einsum("ij,ij->i", sums[:-1], sums[1:])
