"""The interface between the estimator and a kind of response."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.families.noise import Noise

# Beyond this step on the scale of a link the weights are wrong sevenfold, and IRLS diverges.
LINK_TRUST_RADIUS = 2.0


@dataclass(frozen=True)
class Working:
    """The working model: the weighted linear problem of one IRLS iteration.

    Attributes
    ----------
    response : ndarray of shape (n,)
    robustness, slopes : ndarray of shape (n,)
        ψ(u)/u and ψ'(u) at the standardized residuals.
    precision : ndarray of shape (n,), or float
        The part of the weight that does not depend on the residual.
    scale : ndarray of shape (n,), or float
        The standard deviation of an inlier's working residual.
    trust_radius : float or None
        The largest step for which the linearization holds; None if there is no limit.
    overshoots : bool
        Whether a longer step can diverge, as under a log link. Under a logit it mostly moves rows
        further into a tail, where the probability hardly changes.
    """

    response: Floats
    robustness: Floats
    slopes: Floats
    precision: Floats | float
    scale: Floats | float
    trust_radius: float | None = None
    overshoots: bool = False


@dataclass(frozen=True)
class LeaveOneOutFit:
    """For each row, the fit with that row left out of g.

    Attributes
    ----------
    fitted, g : ndarray of shape (n,)
    inflation : ndarray of shape (n,)
        The standard deviation of its residuals over that of the noise.
    used : ndarray of bool
        The rows that may inform the noise model.
    compute_leverages : callable
        Returns each row's leverage, through g and through β.
    in_sample : ndarray of shape (n,)
        The linear predictor with no row left out.
    compute_level_variances : callable
        Returns the posterior variance of each row's random effects, given the other coefficients.
    """

    fitted: Floats
    g: Floats
    inflation: Floats
    used: Mask
    compute_leverages: Callable[[], Floats]
    in_sample: Floats
    compute_level_variances: Callable[[], Floats | float]


class Family(Protocol):
    """Turns a response and a linear predictor into a working model. It knows no geometry."""

    @property
    def noise(self) -> Noise:
        """The model of the noise."""

    def linearize(self, y: Floats, fitted: Floats) -> Working:
        """Return the working response and weights at the linear predictor `fitted`."""

    def adapt(self, y: Floats, fit: LeaveOneOutFit) -> tuple[Family, Floats]:
        """Return the family with its noise estimated from `fit`, and the next expansion point."""

    def soften(self) -> Family:
        """Return a copy that rejects no row, so that a feature missed so far can be found."""


def compute_firth_steps(scores: Floats | float, information: Floats) -> Floats:
    """Return the working residuals that add `scores` to the rows, and nothing to their total."""
    return scores / information - np.sum(scores) / information.sum()


def select_rows(values: Floats | float, rows: Integers | Mask) -> Floats | float:
    """Return `values` at `rows`, where a float stands for all rows."""
    return values if isinstance(values, float) else values[rows]
