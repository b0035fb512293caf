"""Score functions ψ of standardised residuals."""

from dataclasses import dataclass

import numpy as np

from manifold_plm.arrays import Floats


@dataclass(frozen=True)
class Huber:
    """Huber's score, ψ(u) = max(-c, min(u, c)).

    Parameters
    ----------
    c : float
        Where the score levels off, in units of the residual scale.
    """

    c: float = 1.6

    def weight(self, u: Floats) -> Floats:
        """ψ(u) / u."""
        return self.c / np.maximum(np.abs(u), self.c)

    def slope(self, u: Floats) -> Floats:
        """ψ'(u)."""
        return (np.abs(u) <= self.c).astype(float)


@dataclass(frozen=True)
class Bisquare:
    """Tukey's bisquare score, ψ(u) = u (1 - (u/c)²)² up to c and zero beyond.

    Parameters
    ----------
    c : float
        Where the score reaches zero. The default is 95% efficient for normal errors.
    """

    c: float = 4.685

    def weight(self, u: Floats) -> Floats:
        """ψ(u) / u."""
        return (1 - self._ratio(u)) ** 2

    def slope(self, u: Floats) -> Floats:
        """ψ'(u)."""
        ratio = self._ratio(u)
        return (1 - ratio) * (1 - 5 * ratio)

    def _ratio(self, u: Floats) -> Floats:
        return (u / self.c).clip(-1.0, 1.0) ** 2


@dataclass(frozen=True)
class Cauchy:
    """The score of a Cauchy likelihood, ψ(u) = u / (1 + (u/c)²), which never reaches zero.

    The default `c` is 95% efficient for normal errors.
    """

    c: float = 2.385

    def weight(self, u: Floats) -> Floats:
        """ψ(u) / u."""
        return 1 / (1 + (u / self.c).clip(-1e100, 1e100) ** 2)

    def slope(self, u: Floats) -> Floats:
        """ψ'(u)."""
        weight = self.weight(u)
        return weight * (2 * weight - 1)


type Score = Huber | Bisquare
