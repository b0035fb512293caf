"""The sampling distribution of the mixed-model equations, from which bands and tests follow."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.subsets import take_rows
from manifold_plm.fitting.irls import MIN_MEAN_SLOPE
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.dependence import indicator
from manifold_plm.inference.level_curves import LevelCurves, build_level_curves
from manifold_plm.inference.random_structure import RandomStructure, estimate_random_structure
from manifold_plm.solver.cholesky import Cholesky
from manifold_plm.solver.priors import MaternPrior
from manifold_plm.solver.reml import MIN_VARIANCE

# Dependent errors are represented by this many draws, and by at most this many sums over blocks.
_SOURCE_COUNT, _DRAWS_AT_ONCE = 256, 16
# The working model of the correlation always supplies at least this fraction of its own variance,
# since a few blocks' residuals leave most directions without any.
_MIN_MODEL_FRACTION = 0.15
# Of the largest variance that would go undetected; the rest of the plausible range lies below it.
_HIDDEN_FRACTION = 0.7
# The sum of skewed squares is often far below its mean, and its standard error is then low too.
_BOUND_IN_ERRORS = 4.0
_PROBE_VARIANCE = 1e-6  # over the variance of a coefficient's own estimate


class LinearizedFit:
    """To first order, (B'WB + V⁻¹) â = B'WB a + noise. All is in the unit of the linear predictor.

    Attributes
    ----------
    system : FittedSystem
    rows : ndarray of bool
        The rows of the sample that are in `system`.
    factor : Cholesky
        Of that matrix. A residual moves an M-estimate by ψ' and not by its weight, so V is scaled.
    fitted_variances : ndarray of shape (k,)
        Of the true coefficients, as the fit took them; zero for the unpenalized ones.
    """

    def __init__(self, fit: Analysis) -> None:
        estimate = fit.estimate
        assert estimate.system is not None
        self._fit, self.system, self.rows = fit, estimate.system, estimate.design_weights > 0
        solution, self.design = self.system.solution, self.system.design
        self._case_weights = (estimate.design_weights * estimate.precision)[self.rows]
        self._case_weights /= estimate.design_weights[self.rows].mean()
        self._mean_weight = np.average(estimate.weights[self.rows], weights=self._case_weights)
        slope = np.average(estimate.slopes[self.rows], weights=self._case_weights).clip(
            MIN_MEAN_SLOPE
        )
        self._slope_ratio = float(slope / np.maximum(self._mean_weight, slope))
        self.gram = solution.equations.gram
        self.factor = Cholesky(self.gram, solution.factor.variances * self._slope_ratio)
        self.fitted_variances = solution.variances * solution.dispersion[0, 0] * self.system.unit**2
        self.fitted_variances[self.design.is_unpenalized] = 0
        self.has_random_terms = any(smooth.is_random for smooth in fit.sample.smooths)

    @cached_property
    def prior_variances(self) -> Floats:
        """`fitted_variances`, raised by what β took from the variance between random levels."""
        structure = estimate_random_structure(self._fit, []) if self._curves else self.structure
        return np.maximum(structure.variances, self.fitted_variances)

    @cached_property
    def structure(self) -> RandomStructure:
        """The priors and the levels' curves from which bands follow."""
        if self.has_random_terms:
            return self._discount_curves(estimate_random_structure(self._fit, self._curves))
        return RandomStructure(self.fitted_variances, 0.0, np.empty((self.design.size, 0)))

    def estimate_null_structure(self, index: int) -> RandomStructure:
        """Return `structure` as it would be if the term at `index` were constant.

        A term that fits the effects of levels by chance lowers their variance, and would then be
        judged against too little noise.
        """
        if self.has_random_terms:
            null = estimate_random_structure(self._fit, self._curves, index)
            # A `by` term or an interaction holds departures from its main effect, and must not grow
            # to take its place. Nor must a smooth grow rough to take that of random levels.
            tested = self.design.terms[index].smooth
            for term, columns in zip(self.design.terms, self.design.term_columns, strict=True):
                is_rival = tested.is_random or tested.name in term.smooth.contains
                if is_rival and not term.smooth.is_random:
                    null.variances[columns] = self.structure.variances[columns]
            if tested.is_random:
                self._keep_broad_shapes(null.variances, self.design.term_columns[index])
            return self._discount_curves(null)
        variances = self.fitted_variances.copy()
        variances[self.design.term_columns[index]] = 0
        return replace(self.structure, variances=variances)

    def _keep_broad_shapes(self, variances: Floats, levels: Integers) -> None:
        """In place, cut the `variances` of any smooth that all but interpolates these `levels`.

        It is then a random term by another name, and would leave their test nothing to find.
        """
        saturated = self.factor.variances.copy()
        saturated[levels] = np.inf
        shared = self.factor.edf - Cholesky(self.gram, saturated).edf
        for term, columns in zip(self.design.terms, self.design.term_columns, strict=True):
            if not term.smooth.is_random and shared[columns].sum() > len(levels) / 2:
                ranks = np.argsort(-(variances * self.gram.diagonal)[columns])
                variances[columns[ranks[len(levels) // 3 :]]] = 0

    def build_factor(self, variances: Floats) -> Cholesky:
        """Return `factor` for other `fitted_variances`."""
        is_free = self.design.is_unpenalized
        ratios = np.where(is_free, 1, variances / np.where(is_free, 1, self.fitted_variances))
        return Cholesky(self.gram, np.maximum(self.factor.variances * ratios, MIN_VARIANCE))

    @cached_property
    def plausible_variances(self) -> Floats:
        """`prior_variances` averaged over the uncertainty of θ.

        Where REML finds nothing, that average is cut at about what the noise could hide: m
        coefficients escape detection if each has 1 / √m of the variance of its own estimate.
        A random term's variance rests on its levels alone, and gains at least one standard error.
        """
        solution, design = self.system.solution, self.design
        factors = np.exp(np.minimum(solution.compute_log_variance_errors() / 2, 50))
        ranks = np.concatenate([np.arange(1, part.size + 1) for part in design.prior.parts])
        for part, columns in zip(design.prior.parts, design.prior.columns, strict=True):
            if isinstance(part, MaternPrior):
                # The spectrum keeps its shape. Its far tail is so uncertain that it would become
                # white noise, whose derivative has 2 to 6 times the error that is observed.
                factors[columns] = factors[columns].min()
            else:
                ranks[columns] = part.size
        noise = solution.dispersion[0, 0] * self.system.unit**2 * solution.equations.design_effects
        # A function with few rows is poorly known anyway, and counts as one of average weight.
        hidden = (
            _HIDDEN_FRACTION
            * noise
            / np.sqrt(ranks)
            / (self.gram.diagonal + self.gram.diagonal.mean() / 10)
        )
        variances = self.structure.variances if self._curves else self.prior_variances
        if self.has_random_terms:
            hidden *= self._compute_masking()
        bounded = np.clip(hidden, variances, variances * factors)
        return np.maximum(bounded, variances + self.structure.margins)

    @cached_property
    def observed_noise_ratio(self) -> float:
        """A bound on the size of the scores, over that from the family's variance function.

        An overdispersion that zeros or a narrow ridge of g have raised can overstate the variance
        of large counts several times. That widens a band, but leaves a test without any power.
        """
        fit = self._fit
        if fit.sample.additive:
            return 1.0
        scores = self._case_weights * fit.influence.restored_scores[self.rows] / self._slope_ratio
        squares = (scores * fit.influence.inflation / self.system.unit) ** 2
        bound = squares.sum() + _BOUND_IN_ERRORS * np.linalg.norm(squares)
        return float(min(np.sqrt(bound) / np.linalg.norm(self._score_stds), 1))

    @cached_property
    def covariate_scores(self) -> Floats:
        """B'Wx."""
        x = np.ascontiguousarray(self._fit.sample.x[self.rows].T)
        return self.design.multiply_transposed(x, self.system.weights)

    @property
    def df(self) -> float:
        """The degrees of freedom with which the variance of the noise is known."""
        return min(self.noise_df, self.structure.df)

    @property
    def noise_df(self) -> float:
        """The same without the levels' curves."""
        fit = self._fit
        if fit.dependence.independent:
            return fit.df_resid
        block_count = int(fit.dependence.blocks.max()) + 1
        # The working model's part of the variance is known from all rows.
        return min(max(block_count - 1, 1) / max(1 - self._sources[1], 0.05) ** 2, fit.df_resid)

    @property
    def source_count(self) -> int:
        """The number of rows that `transform_noise` takes."""
        return self.design.size + self._sources[2].shape[1] + self.structure.curve_scores.shape[1]

    def transform_noise(self, normals: Floats, null: RandomStructure | None = None) -> Floats:
        """Turn columns of independent standard normal values into draws of the noise.

        The levels' curves are those of `null`, if it is given.
        """
        independent, _, shared = self._sources
        own, rest, of_curves = np.split(normals, np.cumsum([self.design.size, shared.shape[1]]))
        independent *= self.structure.dispersion_ratio**0.5 * self.system.unit
        noise = independent * (self._meat.gram @ self._meat.apply_root(own)) + shared @ rest
        return noise + (null or self.structure).curve_scores @ of_curves

    def _discount_curves(self, structure: RandomStructure) -> RandomStructure:
        """Remove from the levels' curves the part that the dependent noise already includes."""
        if not self._curves or self._fit.dependence.independent:
            return structure
        shared, scores = self._sources[2], structure.curve_scores
        columns = self.design.is_smooth
        of_shared, of_curves = (np.vecdot(own, own)[columns] for own in (shared, scores))
        included = np.minimum(of_shared, of_curves).sum() / (of_curves.sum() + 1e-300)
        return replace(structure, curve_scores=scores * (1 - included) ** 0.5)

    def _compute_masking(self) -> Floats:
        """Return the factor by which the other terms raise the variance of each coefficient."""
        masking, diagonal = np.ones(self.design.size), np.maximum(self.gram.diagonal, 1e-100)
        for columns in self.design.term_columns:
            # A coefficient with a tiny prior variance has an edf of that times its information.
            variances = self.factor.variances.copy()
            variances[columns] = _PROBE_VARIANCE / diagonal[columns]
            edf = Cholesky(self.gram, variances).edf[columns]
            masking[columns] = _PROBE_VARIANCE / np.maximum(edf, 1e-6 * _PROBE_VARIANCE)
        return masking

    @cached_property
    def _curves(self) -> list[LevelCurves]:
        if not self.has_random_terms:
            return []
        return build_level_curves(take_rows(self._fit.sample, self.rows), self.design)

    @cached_property
    def _score_stds(self) -> Floats:
        """The standard deviation of each row's score, in the working unit."""
        fit, rows = self._fit, self.rows
        scales = fit.noise.scale[rows]
        variance = np.mean((fit.influence.restored_scores[rows] / scales) ** 2)
        # Counts that never leave zero have no residuals, although their mean is uncertain.
        variance = variance if fit.sample.additive else np.maximum(variance, 1.0)
        factor = np.sqrt(variance) * fit.influence.inflation / self._slope_ratio / self.system.unit
        return (
            factor * np.sqrt(self._case_weights * self.system.weights / self._mean_weight) * scales
        )

    @cached_property
    def _meat(self) -> Cholesky:
        """The factor of the noise's covariance for independent rows."""
        gram = self.design.compute_gram(self._score_stds**2)
        return Cholesky(gram, 1e10 / np.maximum(gram.diagonal, 1e-290), max_signal_to_noise=np.inf)

    @cached_property
    def _sources(self) -> tuple[float, float, Floats]:
        """The multiple of the independent noise, the working model's fraction, and other sources.

        Sums of residuals over blocks show any dependence, but lack what the fit absorbed. The
        working model of the correlation makes up that deficit.
        """
        fit, correlation, unit = self._fit, self.system.correlation, self.system.unit
        if fit.dependence.independent:
            return 1.0, 1.0, np.empty((self.design.size, 0))
        rng, pool = np.random.default_rng(0), sparse.csc_array(fit.dependence.pool)[:, self.rows]
        labels = np.arange(pool.shape[0])
        pool = (
            indicator(labels % _SOURCE_COUNT, rng.choice(np.array([-1.0, 1.0]), len(labels))) @ pool
        )
        scores = self._case_weights * fit.influence.restored_scores[self.rows] / self._slope_ratio
        blocks = self.design.sum_by_group(pool.multiply(scores))
        empirical = np.hstack([_to_dense(block) for block in blocks]).T

        fraction, modelled = 1.0, np.empty((self.design.size, 0))
        if correlation is not None:
            fraction = correlation.independent_fraction
            draws = (
                correlation.draw_shared_errors(_DRAWS_AT_ONCE, rng)
                for _ in range(_SOURCE_COUNT // _DRAWS_AT_ONCE)
            )
            sums = [self.design.multiply_transposed(draw, self._score_stds) for draw in draws]
            modelled = np.hstack(sums) * (unit / _SOURCE_COUNT**0.5)
        probes = self._meat.apply_root(rng.standard_normal((self.design.size, _SOURCE_COUNT // 4)))
        probes = self._meat.gram @ probes * (unit * (fraction / probes.shape[1]) ** 0.5)
        observed, expected = (
            float(np.sum(self.factor.whiten(columns) ** 2))
            for columns in (empirical, np.hstack([modelled, probes]))
        )
        deficit = max(1 - observed / max(expected, 1e-300), _MIN_MODEL_FRACTION)
        shared = np.hstack([empirical, deficit**0.5 * modelled])
        return (deficit * fraction) ** 0.5, deficit, shared


def get_linearized_fit(fit: Analysis) -> LinearizedFit:
    """Return the linearization of a default fit, which keeps it for the next call."""
    if "linearized" not in fit.memo:
        fit.memo["linearized"] = LinearizedFit(fit)
    return fit.memo["linearized"]


def _to_dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
