"""Restricted maximum likelihood for the variance parameters of a mixed model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.solver.cholesky import Cholesky
from manifold_plm.solver.gram import Gram
from manifold_plm.solver.multifrontal import invert_cholesky_factor
from manifold_plm.solver.priors import Prior

# The surrogate is cautious where columns overlap, so its step is lengthened by up to this multiple,
# as far as this change in any parameter. Beyond that it would leave the curved ridge of a spectrum.
_MAX_MULTIPLE, _MAX_EXTRAPOLATION = 2.5, 0.7
_MIN_EDF = 1e-13  # the rounding error of one less a diagonal entry of H⁻¹
_MAX_ITERATIONS = 40
# This is zero in effect, and its reciprocal is still finite.
MIN_VARIANCE = 1e-130


@dataclass(frozen=True)
class NormalEquations:
    """Sums over rows for q responses, as residuals r from the coefficients `origin`.

    Working on residuals keeps full precision when the noise is far smaller than the signal.

    Attributes
    ----------
    gram : Gram
    origin, scores : ndarray of shape (k, q)
        The coefficients, and B'Wr.
    squares : ndarray of shape (q, q)
        r'Wr.
    residual_df : float
        The rows, less the unpenalized coefficients.
    min_squares : ndarray of shape (q, q), or float
        A lower bound on the diagonal of the residual sum of squares of any fit.
    dispersion_factor : float
        The variance of B'Wr over what the weights imply, if they are not inverse variances.
    known_dispersion : float or None
    design_effects : ndarray of shape (k,), or 1.0
        The factor by which correlated errors inflate the variance of each entry of B'Wr.
    """

    gram: Gram
    origin: Floats
    scores: Floats
    squares: Floats
    residual_df: float
    min_squares: float = 1e-200
    dispersion_factor: float = 1.0
    known_dispersion: float | None = None
    design_effects: Floats | float = 1.0


class Solution:
    """The penalized fit at one value of θ.

    Attributes
    ----------
    parameters : ndarray
    factor : Cholesky
        With each prior variance divided by its design effect.
    coefficients : ndarray of shape (k, q)
    dispersion : ndarray of shape (q, q)
        The covariance of the errors at unit weight.
    """

    def __init__(
        self,
        equations: NormalEquations,
        prior: Prior,
        parameters: Floats,
        factor: Cholesky | None = None,
    ) -> None:
        self.equations, self.prior, self.parameters = equations, prior, parameters
        log_variances, self._jacobian = prior.compute_log_variances(parameters)
        variances = np.maximum(np.exp(log_variances) / equations.design_effects, MIN_VARIANCE)
        self.factor = factor = factor or Cholesky(equations.gram, variances)
        self._is_free, self._log_variances = factor.variances >= variances, log_variances
        # An origin far outside its prior would be cancelled only to rounding, so it is dropped.
        dropped = equations.origin * (factor.edf < 0.5)[:, None]
        right_side = equations.scores + equations.gram @ dropped
        right_side -= (equations.origin - dropped) / factor.variances[:, None]
        step = factor.solve(right_side)
        self.coefficients = equations.origin - dropped + step
        step -= dropped
        explained = step.T @ (2 * equations.scores - equations.gram @ step)
        squares = equations.squares - (explained + explained.T) / 2
        diagonal = np.maximum(squares.diagonal(), equations.min_squares)
        squares.flat[:: len(squares) + 1] = diagonal
        scales = np.sqrt(factor.variances * equations.design_effects)
        self._effects = self.coefficients / scales[:, None]
        squares = equations.dispersion_factor * squares + self._effects.T @ self._effects
        self.dispersion = squares / equations.residual_df
        if equations.known_dispersion is not None:
            self.dispersion = np.full((1, 1), equations.known_dispersion)

    @property
    def variances(self) -> Floats:
        """The prior variances of the coefficients, over the dispersion."""
        return self.factor.variances * self.equations.design_effects

    @property
    def criterion(self) -> float:
        """Minus the restricted log likelihood and the log hyperprior, up to a constant."""
        equations, (means, stds, _) = self.equations, self.prior.hyperprior
        log_determinant = len(self.dispersion) * self.factor.log_determinant
        if equations.known_dispersion is None:
            misfit = equations.residual_df * np.linalg.slogdet(self.dispersion)[1]
        else:
            misfit = -np.sum(
                self.coefficients * (equations.scores + equations.gram @ equations.origin)
            )
            misfit /= equations.known_dispersion
        return float(misfit + log_determinant + np.sum(((self.parameters - means) / stds) ** 2)) / 2

    @cached_property
    def gradient(self) -> Floats:
        """Of minus `criterion`."""
        means, stds, _ = self.prior.hyperprior
        slopes = (self.squared_effects - len(self.dispersion) * self.factor.edf) * self._is_free
        return slopes @ self._jacobian / 2 - (self.parameters - means) / stds**2

    def propose_parameters(self) -> tuple[Floats, float]:
        """Return a better θ, and about what it gains, from a surrogate that needs no factorization.

        It has the gradient of REML. Each coefficient's variance acts alone in the determinant,
        which is Hadamard's bound; in the fit, it saturates as if correlated ones moved with it.
        """
        edf = self.factor.edf.clip(_MIN_EDF, 1 - _MIN_EDF)
        saturations = (self.factor.influence_squares / edf).clip(edf, 1 - _MIN_EDF)
        sites = np.array([self._log_variances, edf, self.squared_effects, saturations])
        sites[1:3] *= self._is_free
        return self.prior.propose_parameters(self.parameters, sites, len(self.dispersion))

    def compute_log_variance_errors(self) -> Floats:
        """Return the variance of the estimate of each coefficient's log prior variance."""
        jacobian, weights = self._jacobian, self.factor.influence_squares * self._is_free / 2
        information = (jacobian.T * weights) @ jacobian + np.diag(self.prior.hyperprior[1] ** -2)
        return np.abs(np.einsum("ij,ji->i", jacobian, np.linalg.solve(information, jacobian.T)))

    @cached_property
    def squared_effects(self) -> Floats:
        """Each coefficient's square over its prior variance. Its mean is the coefficient's edf."""
        effects = self._effects @ invert_cholesky_factor(self.dispersion).T
        return np.einsum("ij,ij->i", effects, effects)


def maximize_reml(
    equations: NormalEquations,
    prior: Prior,
    parameters: Floats,
    tolerance: float,
    factor: Cholesky | None = None,
) -> Solution:
    """Maximize surrogates in turn, from `parameters`, until one would gain less than `tolerance`.

    `factor` is that at `parameters`, if it is at hand. With design effects the equations for θ are
    not the gradient of any criterion, so the steps are scaled from slopes alone.
    """
    solution, multiple = Solution(equations, prior, parameters, factor), 1.0
    for _ in range(_MAX_ITERATIONS):
        proposal, gain = solution.propose_parameters()
        if gain * max(multiple, 1) < tolerance:
            break
        step = proposal - solution.parameters
        step *= min(multiple, max(_MAX_EXTRAPOLATION / np.abs(step).max(), 1))
        previous, solution = solution, Solution(equations, prior, solution.parameters + step)
        # A secant gives the multiple of the step at which the slope would have vanished.
        before, after = float(step @ previous.gradient), float(step @ solution.gradient)
        if before > 0:
            multiple = float(
                np.clip(multiple * before / max(before - after, 1e-300), 0.3, _MAX_MULTIPLE)
            )
    return solution
