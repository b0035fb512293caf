"""Henry and Rodriguez's three steps. Every estimator in the library is a choice of their parts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from manifold_plm.arrays import Floats


class _HasValues(Protocol):
    def values(self) -> Floats: ...


class _HasBeta(Protocol):
    @property
    def beta(self) -> Floats: ...


@dataclass(frozen=True)
class Steps[Smoothed: _HasValues, Regressed: _HasBeta]:
    """What the three steps leave.

    Attributes
    ----------
    smooths, regression
        Whatever steps 1 and 2 returned.
    left : ndarray of shape (1 + p, n)
        y and x, less their smooths.
    g : ndarray of shape (n,)
    """

    smooths: Smoothed
    regression: Regressed
    left: Floats
    g: Floats

    @property
    def eta(self) -> Floats:
        return self.left[1:]

    @property
    def resid(self) -> Floats:
        return less_linear(self.left, self.regression.beta)


def three_steps[Smoothed: _HasValues, Regressed: _HasBeta](
    columns: Floats,
    smooth: Callable[[Floats], Smoothed],
    regress: Callable[[Floats, Floats], Regressed],
) -> Steps[Smoothed, Regressed]:
    """Fit y = x'β + g(t) + ε. `columns`, of shape (1 + p, n), holds y and then each column of x."""
    # 1. Smooth y and x on t.
    smooths = smooth(columns)
    phi = smooths.values()

    # 2. Regress what is left of y on what is left of x.
    left = columns - phi
    regression = regress(left[0], left[1:])

    # 3. g = φ₀ - φ'β.
    return Steps(smooths, regression, left, less_linear(phi, regression.beta))


def less_linear(columns: Floats, beta: Floats) -> Floats:
    """The first of the columns, less the others times β."""
    return np.array([1, *(-beta).tolist()]) @ columns
