"""How much of the noise in long windows the fit itself has absorbed.

Residuals are orthogonal to the covariates and to g. Where those change slowly, as a trend, a step
or a season does, the sums of residuals over windows are much smaller than those of the errors, and
tied to each other. Both effects are worked out for errors without memory at the windows' scale, as
Bell and McCaffrey do for clusters.
"""

from typing import Any

import numpy as np
from scipy import sparse

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.sample import Sample
from manifold_plm.inference.dependence import indicator
from manifold_plm.inference.influence import Influence
from manifold_plm.inference.places import Places
from manifold_plm.inference.resample import shuffled_ranks

ROUNDING = 1e-10  # the size below which a direction of the basis repeats the others


class Absorption:
    """What the fit takes out of the errors. A level for each of some cells stands for g."""

    def __init__(self, sample: Sample, influence: Influence) -> None:
        fit, self._spreads = influence.estimate, influence.spreads
        cells = Places(sample, shuffled_ranks(sample))
        weights = fit.design_weights * fit.precision * self._spreads
        levels = indicator(_merged(cells, round(fit.hat_values.sum())), weights / weights.max())
        lengths = np.sqrt(levels.power(2).sum(axis=1))
        self._levels = (
            sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ levels
        ).T.tocsr()
        slopes = np.linalg.qr(influence.loadings * self._spreads[:, None])[0]
        slopes -= self._levels @ (self._levels.T @ slopes)
        sizes, axes = np.linalg.eigh(slopes.T @ slopes)
        self._slopes = slopes @ (axes[:, sizes > ROUNDING] / np.sqrt(sizes[sizes > ROUNDING]))
        self._left = 1 - self._levels.power(2).sum(axis=1) - np.sum(self._slopes**2, axis=1)

    def of(self, pool: Any, loading: Floats) -> tuple[float, float]:
        """Return the share of its variance that ``pool @ (loading * residuals)`` keeps, and its
        degrees of freedom. The share is beyond what each row loses by its own leverage.
        """
        loading = loading * self._spreads
        loading = loading / np.linalg.norm(loading)
        sums = pool.multiply(loading).tocsr()
        # The sums have the covariance `whole - taken @ taken.T`, which is never formed.
        whole = sums @ sums.T
        taken = np.hstack([(sums @ self._levels).toarray(), sums @ self._slopes])
        trace = max(1 - np.sum(taken**2), 0.0)
        squares = whole.power(2).sum() - 2 * np.sum(taken * (whole @ taken))
        squares += np.sum((taken.T @ taken) ** 2)
        kept = trace / max(loading**2 @ self._left, ROUNDING)
        return float(kept), float(trace**2 / max(squares, ROUNDING))


def _merged(cells: Places, count: int) -> Integers:
    """Each row's cell, after merging the cells about `count` centres that lie far apart."""
    centres, reach = [0], cells.gaps[0]
    while len(centres) < min(count, len(cells)):
        centres.append(int(reach.argmax()))
        reach = np.minimum(reach, cells.gaps[centres[-1]])
    return cells.gaps[centres].argmin(axis=0)[cells.codes]
