"""What every estimator hands to inference and to the result."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from manifold_plm.arrays import Floats, Mask
from manifold_plm.data.sample import Sample
from manifold_plm.families.distribution import Distribution
from manifold_plm.fitting.correlation import ErrorCorrelation
from manifold_plm.fitting.local_scale import LocalScale
from manifold_plm.solver.reml import Solution
from manifold_plm.terms.design import DesignMatrix
from manifold_plm.terms.function import FittedFunction


@dataclass(frozen=True)
class TermSummary:
    """A smooth term's effective degrees of freedom, without the constant, and its bandwidth."""

    edf: float
    bandwidth: Any


@dataclass(frozen=True)
class SmoothingError:
    """The error of β̂ that comes from the part of g that the instruments do not remove.

    Attributes
    ----------
    loadings : ndarray of shape (sources, p)
        The effect on β̂ of one prior standard deviation of each coefficient of g, and then any
        biases that undersmoothing suggests and did not remove.
    df : ndarray of shape (sources,)
        The degrees of freedom with which each of those standard deviations is known.
    """

    loadings: Floats
    df: Floats


@dataclass(frozen=True)
class FittedSystem:
    """The last iteration's mixed-model equations, on the rows with positive `design_weights`.

    `unit` converts their response to the user's, in which `unresolved_std` is the size of the
    detail of g that was left in the residuals.
    """

    design: DesignMatrix
    solution: Solution
    weights: Floats
    unit: float
    correlation: ErrorCorrelation | None
    unresolved_std: float


@dataclass(frozen=True)
class Estimate:
    """The outcome of the three steps. Arrays follow the sample's row order.

    β solves ``sum(precision * design_weights * weights * resid * eta) = 0``, to first order.

    Attributes
    ----------
    beta : ndarray of shape (p,)
    g : ndarray of shape (n,)
        ĝ at the sample's points.
    resid : ndarray of shape (n,)
        y - x'β - ĝ; or, with a link or for a quantile, the working residuals.
    eta : ndarray of shape (n, p)
        x cleared of t: the columns on which least squares responds to the errors as β does.
    scale : float
        Robust scale of the residuals (their standard deviation, for least squares).
    weights, slopes : ndarray of shape (n,)
        ψ(u)/u and ψ'(u) at the standardised residuals u.
    design_weights : ndarray of shape (n,)
        Prior weights times the weights that guard against leverage in x.
    hat_values : ndarray of shape (n,)
        The share of each row's own response in its smooth. The sum is the degrees of freedom of g.
    isolated : ndarray of shape (n,)
        Rows with no other row nearby.
    g_hat : FittedFunction
    bandwidth : float, tuple of float or None
        None for nearest-neighbour weights. For a sum, a dict with each term's.
    is_bandwidth_given : bool
    curve : pandas.DataFrame or None
        The search of "gm" or "ls", a row for each candidate. Its columns are ``bandwidth`` (for a
        product ``bandwidth_0``, ``bandwidth_1``, …; or ``neighbors``) and ``criterion``.
    converged : bool
    robust : bool
        Whether the estimator resists outliers, so that tests should too.
    neighbors : int or None
        The k of nearest-neighbour weights.
    precision : ndarray of shape (n,), or 1.0
        A further weight, lower where the noise is larger.
    inflation : ndarray of shape (n,), or 1.0
        The size of a left-out residual over that of the noise: the other rows' fit errs too.
    noise : LocalScale or None
        The model of the noise behind the weights, if the estimator has one.
    distribution : Distribution or None
        Of a count or an amount about its mean.
    separated : bool
        Whether some coefficient's residuals all vanish, and so say nothing of its error.
    terms : dict or None
        For the default estimator, each smooth term's summary by name.
    smoothing_error, system
        Those of the default estimator, and else None.
    notes, notes_on_x : tuple of str
        What the estimator has to tell the reader of the summary: of the fit, and of wrong x.
    wrong_x : dict
        By the name of a column of x or of a multiplier, the rows in which it was imputed.
    imputed_sample : Sample or None
        If there are such rows, the sample that this estimate describes.
    n_jobs : int or None
        The threads that the fit was given, and that its bands may use.
    """

    beta: Floats
    g: Floats
    resid: Floats
    eta: Floats
    scale: float
    weights: Floats
    slopes: Floats
    design_weights: Floats
    hat_values: Floats
    isolated: Mask
    g_hat: FittedFunction
    bandwidth: Any
    is_bandwidth_given: bool
    converged: bool
    curve: pd.DataFrame | None = None
    robust: bool = True
    neighbors: int | None = None
    precision: Floats | float = 1.0
    inflation: Floats | float = 1.0
    noise: LocalScale | None = None
    distribution: Distribution | None = None
    separated: bool = False
    terms: dict[str, TermSummary] | None = None
    smoothing_error: SmoothingError | None = None
    system: FittedSystem | None = None
    notes: tuple[str, ...] = ()
    notes_on_x: tuple[str, ...] = ()
    wrong_x: dict[str, Mask] = field(default_factory=dict)
    imputed_sample: Sample | None = None
    n_jobs: int | None = 1
