"""The paper's smoothers: a kernel-weighted mean or M-estimate, computed afresh at each point."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.errors import InputError
from manifold_plm.geometry.neighbours import NeighbourIndex, Pairs, repeat_rows
from manifold_plm.paper.kernels import Kernel
from manifold_plm.paper.windows import Window, evenly_spaced
from manifold_plm.progress import progress
from manifold_plm.robust.location import local_locations
from manifold_plm.robust.scores import Score

_CHUNK = 2048  # centres between two updates of the progress bar
_PAIRS_WORTH_THREADS = 1_000_000
# Just past the k-th row, so that it and every row tied with it count.
_PAST_TIES = 1 + 1e-7


class KernelSmooths(NamedTuple):
    """The smooth at some centres.

    Attributes
    ----------
    location : ndarray of shape (centres, columns)
        NaN at a centre without neighbours.
    tied : ndarray of shape (centres, columns)
        Where the local scale is zero although no one row holds half of the weight.
    alone : ndarray of shape (centres,)
        Where one row decides the smooth: the only one for a mean, or one with over half of the
        weight for an M-estimate. Held-out rows count here.
    size : ndarray of shape (centres,)
        The number of neighbours.
    scale, mass : ndarray of shape (centres,)
        For the first column, the local scale and the sum of its final weights.
    converged : ndarray of shape (centres,)
    """

    location: Floats
    tied: Mask
    alone: Mask
    size: Integers
    scale: Floats
    mass: Floats
    converged: Mask

    def values(self) -> Floats:
        """The smooth of each column, in a row of its own."""
        return self.location.T


@dataclass(frozen=True)
class KernelSmoother:
    """Smooths columns with the weights prior · K(d(t, tᵢ) / h) / θ_t(tᵢ).

    Attributes
    ----------
    index : NeighbourIndex
    points : ndarray of shape (n, n_coords)
    prior : ndarray of shape (n,)
    kernel : callable
    score : Huber, Bisquare or None
        None for the weighted mean.
    n_jobs : int or None
    """

    index: NeighbourIndex
    points: Floats
    prior: Floats
    kernel: Kernel
    score: Score | None
    n_jobs: int | None

    def smooth(
        self,
        columns: Floats,
        centres: Floats,
        window: Window,
        folds: tuple[Integers, Integers] | None = None,
    ) -> KernelSmooths:
        """Smooth `columns`, of shape (n, columns), onto `centres`.

        With `folds`, a code for each centre and one for each row, a centre does not see the rows
        that share its code. Its window is then found as if it were itself a row.
        """
        columns = np.require(columns, float, ["C" if self.score is None else "F", "W"])

        def fit(which: slice, weights: Any) -> KernelSmooths:
            alone = self._alone(weights)
            if folds is not None:
                own = np.repeat(folds[0][which], np.diff(weights.indptr))
                weights.data[own == folds[1][weights.indices]] = 0.0
                weights.eliminate_zeros()
            return self._locate(columns, weights, alone)

        radii = self.radii(centres, window, extra=folds is not None)
        return KernelSmooths(
            *map(np.concatenate, zip(*self._map(fit, centres, radii), strict=True))
        )

    def matrix(self, column: Floats, centres: Floats, window: Window) -> Any:
        """The sparse matrix of final weights, whose product with `column` is its smooth."""

        def rows(_: slice, weights: Any) -> Any:
            fits = self._locate(column[:, None], weights, self._alone(weights))
            each = partial(np.repeat, repeats=fits.size)
            deviations = column[weights.indices] - each(fits.location[:, 0])
            weights.data *= self._robustness(deviations, each(fits.scale)) / each(fits.mass)
            return weights

        return vstack(self._map(rows, centres, self.radii(centres, window)), format="csr")

    def own_shares(self, column: Floats, fits: KernelSmooths) -> Floats:
        """The diagonal of `matrix` at the rows themselves, from the `fits` there."""
        robustness = self._robustness(column - fits.location[:, 0], fits.scale)
        return self.prior * self.kernel(np.zeros(1)) * robustness / fits.mass

    def radii(self, centres: Floats, window: Window, extra: int = 0) -> Floats:
        """The radius of each factor at each centre."""
        radii = np.tile(window.radii, (len(centres), 1))
        if window.neighbors is None:
            return radii
        k = min(window.neighbors + extra, len(self.points))
        reach = self.index.nearest(centres, radii[0], k, self.n_jobs)[0] * _PAST_TIES
        widest = self.index.manifold.injectivity_radius * (1 - 1e-6)
        return np.minimum(np.maximum(reach, 1.0)[:, None] * radii, widest)

    def mean_count(self, centres: Floats, window: Window) -> float:
        """Estimate, quickly, how many neighbours a centre has."""
        few = centres[evenly_spaced(np.arange(len(centres)), 1000)]
        bound = self.index.count_bound(few, np.tile(window.radii, (len(few), 1)))
        return max(float(bound.mean()), window.neighbors or 0)

    def _map[Outcome](
        self, function: Callable[[slice, Any], Outcome], centres: Floats, radii: Floats
    ) -> list[Outcome]:
        """Call `function` on blocks of centres and their sparse matrices of kernel weights."""

        def run(first: int, pairs: Pairs) -> Outcome:
            which = slice(first + pairs.centres.start, first + pairs.centres.stop)
            return function(which, self._weights(centres[which], pairs))

        outcomes = []
        n_jobs = self.n_jobs if len(centres) * len(self.points) > _PAIRS_WORTH_THREADS else 1
        for first in progress(range(0, len(centres), _CHUNK), label="Smoothing"):
            chunk = slice(first, first + _CHUNK)
            outcomes += self.index.map_within(
                partial(run, first), centres[chunk], radii[chunk], n_jobs
            )
        return outcomes

    def _weights(self, centres: Floats, pairs: Pairs) -> Any:
        density = self.index.manifold.volume_density(
            repeat_rows(centres, np.diff(pairs.start)), self.points.take(pairs.row, axis=0)
        )
        if not np.all(density > 0):
            raise InputError(
                "The manifold's volume density is not positive within the bandwidth. Give a "
                "smaller bandwidth, and test the manifold with testing.check_manifold."
            )
        # The floor gives every point within reach a smooth, even if the user's kernel ends early.
        data = np.maximum(self.kernel(pairs.distance) * self.prior[pairs.row] / density, 1e-150)
        return csr_array((data, pairs.row, pairs.start), shape=(len(centres), len(self.points)))

    def _locate(self, columns: Floats, weights: Any, alone: Mask) -> KernelSmooths:
        count = np.diff(weights.indptr)
        if self.score is None:
            mass = _by_centre(np.add, weights)
            location = weights @ columns / np.where(count > 0, mass, np.nan)[:, None]
            tied, scale, converged = np.zeros(location.shape, bool), np.ones(len(count)), True
        else:
            starts, members = (np.asarray(a, np.intp) for a in (weights.indptr, weights.indices))
            found = [
                local_locations(c, starts, members, weights.data, self.score) for c in columns.T
            ]
            locations, scales, masses, settled = zip(*found, strict=True)
            location, tied = (
                np.column_stack(locations),
                (np.column_stack(scales) == 0) & ~alone[:, None],
            )
            scale, mass, converged = scales[0], masses[0], all(settled)
        return KernelSmooths(
            location, tied, alone, count, scale, mass, np.full(len(count), converged)
        )

    def _alone(self, weights: Any) -> Mask:
        if self.score is None:
            return np.diff(weights.indptr) < 2
        return 2 * _by_centre(np.maximum, weights) > _by_centre(np.add, weights)

    def _robustness(self, deviations: Floats, scale: Floats) -> Floats:
        if self.score is None:
            return np.ones(len(deviations))
        u = deviations / np.where(scale > 0, scale, 1.0)
        return np.where(scale > 0, self.score.weight(u), deviations == 0)


def _by_centre(operation: np.ufunc, weights: Any) -> Floats:
    """Reduce the weights of each centre; zero where it has none."""
    reduced = operation.reduceat(np.append(weights.data, 0.0), weights.indptr[:-1])
    return np.where(np.diff(weights.indptr) > 0, reduced, 0.0)
