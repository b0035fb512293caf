"""What each row's error does to β̂."""

from functools import cached_property

import numpy as np
from scipy import linalg

from manifold_plm.arrays import Floats
from manifold_plm.fitting.estimate import Estimate
from manifold_plm.rowwise import each_row, products


def residual_df(estimate: Estimate) -> float:
    return max(
        np.count_nonzero(estimate.design_weights)
        - len(estimate.beta)
        - float(estimate.hat_values.sum()),
        1.0,
    )


def _kept(hat_values: Floats) -> Floats:
    return np.maximum(1 - hat_values, 0.5)


class Influence:
    """The fit to first order: β̂ - β is the sum over rows of ``loadings * ψ(ε)``."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate
        self.scores = estimate.weights * estimate.resid

    @cached_property
    def residual_df(self) -> float:
        return residual_df(self.estimate)

    @cached_property
    def loadings(self) -> Floats:
        """A⁻¹ η w₁ for each row, where A is the sum of ψ' w₁ η η'."""
        fit = self.estimate
        # With the rows along the last axis, NumPy's inner loops are long.
        eta = np.ascontiguousarray(fit.eta.T)
        weights = fit.design_weights * fit.precision
        if not fit.robust and fit.system is not None:
            # A quantile's density may vary with x, and the constant then responds by ψ' too.
            eta = eta - np.average(eta, axis=1, weights=weights * fit.slopes)[:, None]
        weighted = eta * weights
        if not len(fit.beta):
            return weighted.T
        slope = products(weighted, eta, fit.slopes)
        # A redescending ψ' can cancel over the few rows of a rare level, so A is kept above
        # part of the same sum with ψ(u)/u in place of ψ'. The floor on ψ(u)/u keeps that definite.
        size = products(weighted, eta, np.maximum(fit.weights, 1e-6))
        size += np.diag(size.diagonal() == 0)  # a coefficient that the rows have no say in
        size += np.diag(1e-14 * size.diagonal())  # a baseline may have next to no weight
        ratios, axes = linalg.eigh(slope, size)
        return ((axes / np.maximum(ratios, self.mean_slope / 3)) @ axes.T @ weighted).T

    @cached_property
    def mean_slope(self) -> float:
        """Mean ψ' over mean ψ(u)/u: how much less a row pulls on the fit than its weight says."""
        total_weight = max(float(self.estimate.weights.sum()), 1e-9)
        return max(float(self.estimate.slopes.sum() / total_weight), 0.1)

    @cached_property
    def inflation(self) -> float:
        """Huber's factor for small samples, 1 + (parameters / n) · var ψ' / (mean ψ')²."""
        fit = self.estimate
        slopes = fit.slopes[fit.design_weights > 0]
        unevenness = slopes.var() / max(float(slopes.mean()), 0.3) ** 2
        return float(1 + (1 - self.residual_df / len(slopes)) * unevenness)

    @cached_property
    def hat_values(self) -> Floats:
        """The share of each row's own response in its fitted value, through g and through β."""
        fit = self.estimate
        slope = self.mean_slope

        def hat_value(of_g: Floats, loadings: Floats, eta: Floats, weights: Floats) -> Floats:
            return (of_g + np.einsum("ij,ij->j", loadings, eta) * weights * slope).clip(0.0, 1.0)

        return each_row(hat_value, fit.hat_values, self.loadings.T, fit.eta.T, fit.weights)

    @cached_property
    def kept(self) -> Floats:
        """The share of each error's variance that its residual keeps, counted as at least half."""
        return _kept(self.hat_values)

    @property
    def restored_scores(self) -> Floats:
        """The scores, widened by what leverage took from their variance."""
        return self.scores / np.sqrt(self.kept)

    @cached_property
    def steadiness(self) -> float:
        """Degrees of freedom in one squared score: one if normal, and a little more if bounded."""
        standard = (self.scores / self.spreads)[self.estimate.design_weights > 0]
        squares = (standard / (np.abs(standard).max() or 1.0)) ** 2
        return float(np.clip(2 * squares.mean() ** 2 / max(squares.var(), 1e-300), 1, 1.25))

    @cached_property
    def pooled_variance(self) -> float:
        """Variance of ψ(ε), were it the same in every row."""
        return float(self.scores @ self.scores) / self.residual_df

    @cached_property
    def own_share(self) -> Floats:
        """How much of each row's `variances` its own residual supplies."""
        return (1 - self.hat_values) / self.kept

    @cached_property
    def variances(self) -> Floats:
        """The variance of each row's score.

        A hat value h shrinks a squared residual by 1 - h. Past one half, too little is left of it,
        and the other rows make up the rest.
        """
        if self.estimate.separated and self.estimate.noise is not None:
            return self.estimate.noise.scale**2
        standard = self.scores / self.spreads
        level = standard @ standard / self.residual_df

        def variance(scores: Floats, hat_values: Floats, spreads: Floats) -> Floats:
            kept = _kept(hat_values)
            return (scores**2 + (kept - (1 - hat_values)) * level * spreads**2) / kept

        return each_row(variance, self.scores, self.hat_values, self.spreads)

    @cached_property
    def spreads(self) -> Floats:
        """In proportion to the standard deviation that each row's score is expected to have."""
        noise = self.estimate.noise
        return np.ones(len(self.scores)) if noise is None else noise.scale / noise.scale.max()
