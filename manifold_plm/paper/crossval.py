"""Leave-one-out cross-validation of the paper's smoothers, and the search for a window."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.descent import Rungs, descend
from manifold_plm.geometry.protocol import Manifold, factors_of
from manifold_plm.paper.local import KernelSmoother
from manifold_plm.paper.windows import Spacing, Window
from manifold_plm.robust.location import median
from manifold_plm.robust.regression import Regression
from manifold_plm.robust.scales import tau_scale

type Regress = Callable[[Floats, Floats, Floats], Regression]

_MOST_STRANDED = 0.05
_WIDEST_SPREADS = 8.0
_WIDEST_SHARE = 0.99  # of the injectivity radius


@dataclass(frozen=True)
class HeldOut:
    """Residuals of y and x from smooths that left out each row, or its whole fold.

    Attributes
    ----------
    resid : ndarray of shape (rows, 1 + p)
    prior, reached : ndarray of shape (rows,)
        The prior weights, and whether a row had a neighbour.
    lonely : float
        The share of rows that had none, or whose smooth one row would decide in the final fit.
    """

    resid: Floats
    prior: Floats
    reached: Mask
    lonely: float


def hold_out(
    smoother: KernelSmoother, columns: Floats, window: Window, rows: Integers, folds: Integers
) -> HeldOut:
    """Smooth `columns`, which are centred, onto `rows` without the rows of the same fold."""
    fits = smoother.smooth(columns, smoother.points[rows], window, (folds[rows], folds))
    reached = fits.size > 0
    # A row out of reach is charged as if one arbitrary row had predicted it, which doubles its
    # variance about the centre. Leaving hard rows without neighbours then gains nothing.
    resid = np.where(reached[:, None], columns[rows] - fits.location, math.sqrt(2) * columns[rows])
    return HeldOut(resid, smoother.prior[rows], reached, float(np.mean(fits.alone | ~reached)))


def criterion(held: HeldOut, regress: Regress, robust: bool, most_lonely: float = 0.5) -> float:
    """Return median² + τ² of the held-out errors, or else their mean square.

    A window scores infinity if it leaves over `most_lonely` of the rows lonely, or more than a
    few out of reach: τ caps their errors, so no charge would make it care for them.
    """
    r, eta = held.resid[:, 0], held.resid[:, 1:]
    if held.lonely > most_lonely or np.count_nonzero(~held.reached) > max(
        2, _MOST_STRANDED * len(r)
    ):
        return math.inf
    beta = regress(r[held.reached], eta[held.reached], held.prior[held.reached]).beta
    errors = r - eta @ beta
    if robust:
        return median(errors, held.prior) ** 2 + tau_scale(errors, held.prior) ** 2
    return float(held.prior @ errors**2 / held.prior.sum())


@dataclass(frozen=True)
class Ladder:
    """Sizes ``start * step**rung``, one for each axis, kept between `low` and `high`."""

    start: Floats
    low: Floats
    high: Floats
    step: float

    def sizes(self, rungs: Floats) -> Floats:
        return np.clip(self.start * self.step**rungs, self.low, self.high)

    def search(self, score: Callable[[Floats], float]) -> Iterator[Rungs]:
        """Call `score` along all axes together, then along each, yielding to show progress."""
        lowest = np.floor(np.log(self.low / self.start) / np.log(self.step))
        highest = np.ceil(np.log(self.high / self.start) / np.log(self.step))
        axes = len(self.start)
        # The criterion is rough, so short moves get a second chance.
        moves = [((1.0,) * axes, 2), *((tuple(2 * axis), 1) for axis in np.eye(axes) if axes > 1)]
        return descend(
            lambda rungs, _: score(self.sizes(np.array(rungs))),
            (0.0,) * axes,
            moves,
            lambda _, rungs: tuple(np.clip(rungs, lowest, highest)),
            1e-9,
        )


def radius_ladder(manifold: Manifold, spacing: Spacing, n: int) -> Ladder:
    """Radii in proportion to each factor's spread, from one that holds about n^(2/3) rows."""
    limits = _WIDEST_SHARE * np.array([part.injectivity_radius for part, _ in factors_of(manifold)])
    spreads = spacing.spreads()
    varies = spreads > 0
    units = np.where(varies, spreads, np.minimum(1.0, limits))
    high = np.where(varies, np.minimum(_WIDEST_SPREADS * spreads, limits), units)
    low = np.where(varies, np.minimum(spacing.joining_radii(), high), units)
    start = np.clip(spacing.radius_holding(n ** (-1 / 3), units) * units, low, high)
    # In two dimensions or more, a step doubles the number of neighbours.
    return Ladder(start, low, high, max(2 ** (1 / max(manifold.dim, 2)), 1.1))


def neighbor_ladder(n: int) -> Ladder:
    """Numbers of neighbours, from about n^(2/3) and up to half of the rows."""
    return Ladder(np.array([n ** (2 / 3)]), np.array([2.0]), np.array([n / 2]), 1.5)
