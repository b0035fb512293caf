"""How well REML determines the prior variances, allowing for terms that mimic each other."""

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.solver.priors import LOG_VARIANCE_STD
from manifold_plm.solver.reml import Solution
from manifold_plm.terms.design import DesignMatrix

# The hyperprior on a random term's variance keeps the estimate off zero, but is no evidence that it
# is small. This fraction of its precision remains, so that the information is never singular.
_HYPERPRIOR_FRACTION = 1e-6


class Information:
    """The average information (Gilmour, Thompson and Cullis, 1995) on θ and on log σ².

    With u the coefficients in prior standard deviations, A = I - H⁻¹, and Dᵢ the derivative of the
    log variances by θᵢ, it is u'Dᵢ A Dⱼu / 2, which takes one solve for each parameter.
    """

    def __init__(self, solution: Solution, design: DesignMatrix) -> None:
        self.solution, equations = solution, solution.equations
        self._effects = solution.coefficients[:, 0] * ~design.is_unpenalized
        self._effects /= np.sqrt(solution.variances * solution.dispersion[0, 0])
        for term, columns in zip(design.terms, design.term_columns, strict=True):
            if term.smooth.is_random:
                self._restore_effects(columns[~design.is_unpenalized[columns]])
        self._jacobian = design.prior.compute_log_variances(solution.parameters)[1]
        stds = design.prior.hyperprior[1]
        precisions = stds**-2
        for term, columns in zip(design.terms, design.term_columns, strict=True):
            is_own = self._jacobian[columns].any(axis=0) & (stds == LOG_VARIANCE_STD)
            precisions[is_own] *= _HYPERPRIOR_FRACTION if term.smooth.is_random else 1
        scaled = self._jacobian * self._effects[:, None]
        matrix = scaled.T @ self._apply_influence(scaled) / 2 + np.diag(precisions)
        mixed = scaled.T @ self._effects / 2
        self._dispersion_error, self._regression = 0.0, 0 * mixed
        if equations.known_dispersion is None:  # σ² is eliminated, by a Schur complement
            self._dispersion_error = 2 / max(
                equations.residual_df, self._effects @ self._effects + 1
            )
            self._regression = mixed * self._dispersion_error
            matrix -= np.outer(mixed, self._regression)
        scales = np.sqrt(np.abs(matrix.diagonal()))
        sizes, axes = np.linalg.eigh(matrix / scales / scales[:, None])
        self._root = axes / scales[:, None] / np.sqrt(np.maximum(sizes, 1e-12))

    def compute_log_variance_error(self, parts: Floats) -> float:
        """Return the variance of log Σ `parts`, where each is a multiple of a prior variance."""
        gradient = parts @ self._jacobian / parts.sum() - self._regression
        return float(np.sum((gradient @ self._root) ** 2) + self._dispersion_error)

    def compute_reliability(self, parts: Floats) -> float:
        """Return signal over signal and noise in the coefficients, weighted by `parts`."""
        effects = np.sqrt(parts / parts.max()) * self._effects
        explained = effects @ self._apply_influence(effects[:, None])[:, 0]
        return float(np.clip(explained / max(effects @ effects, 1e-300), 1e-12, 1))

    def _restore_effects(self, columns: Integers) -> None:
        """Scale a random term's u up until u'u is its edf, as it is where the likelihood peaks.

        Where the levels agree better than noise allows, the hyperprior sets the variance and u is
        near zero. The average information would then vanish, although the expected one does not.
        """
        squares = self._effects[columns] @ self._effects[columns] + 1e-300
        self._effects[columns] *= np.sqrt(max(self.solution.factor.edf[columns].sum() / squares, 1))

    def _apply_influence(self, columns: Floats) -> Floats:
        """Return A `columns`, with A as H⁻¹ S B'WB S, which keeps its digits where it is small."""
        factor = self.solution.factor
        scales = factor.scales[:, None]
        return factor.solve(factor.gram @ (scales * columns)) / scales
