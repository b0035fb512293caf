"""The state of a fit, and the iteration that improves it: the paper's three steps, reweighted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from manifold_plm.arrays import Floats, Mask
from manifold_plm.data.responses import LOG
from manifold_plm.families.binomial import Binomial
from manifold_plm.families.family import Family, LeaveOneOutFit, Working
from manifold_plm.families.robust import Robust
from manifold_plm.fitting.correlation import Dependence, ErrorCorrelation, estimate_correlation
from manifold_plm.fitting.level_variances import (
    compute_incidental_variances,
    compute_level_variances,
)
from manifold_plm.fitting.slopes import (
    CovariateModel,
    Instruments,
    build_instruments,
    choose_blend,
    compute_undersmoothing_factor,
    fit_covariate_model,
    preserve_prior_shape,
)
from manifold_plm.fitting.working import WorkingData
from manifold_plm.robust.location import median
from manifold_plm.robust.regression import invert
from manifold_plm.rowwise import each_row, over_rows, products
from manifold_plm.solver.cholesky import Cholesky
from manifold_plm.solver.gram import Gram
from manifold_plm.solver.reml import MIN_VARIANCE, NormalEquations, Solution, maximize_reml
from manifold_plm.terms.design import DesignMatrix
from manifold_plm.terms.term import Term

# The mean of ψ' can fall to zero when a fit is far off, and the dispersion is divided by it.
MIN_MEAN_SLOPE = 0.2
# A row with a leverage above one less this is fitted exactly, and says nothing of the noise.
MIN_RESIDUAL_FRACTION = 0.01
# A few rows whose noise is far above what their weight implies are fitted exactly as a rule, so
# they count for at most this many typical rows in the variance of the scores.
_MAX_VARIANCE_RATIO = 30.0
# Even without noise, detail with less than this fraction of the variance of g is not resolved. The
# fraction rises between these numbers of rows, as further levels grow costly.
_MIN_DETAIL_FRACTIONS, _DETAIL_ROW_COUNTS = (1e-8, 1e-6), (10_000, 100_000)
_NEGLIGIBLE_VARIANCE = 0.05  # of a fitted value, over that of the noise
_MAX_SLOPE_SHIFT = 0.25  # in standard errors
_MAX_OVERSHOOT = 2.0  # on the scale of a log link
# In log likelihood: θ is then within about a third of a standard error of its maximum.
REML_TOLERANCE = 0.05
# The error of g is about its edf in the same unit, so the tolerance grows by itself with each of
# these many, and θ costs g a fixed small fraction of its error.
_TOLERANCE_EDF = 100.0


class Step(NamedTuple):
    """The size of an iteration's step, and the multiple of it that Newton's method would take.

    `size` is a mean square in standard errors: that of the whole fit or of β, whichever is larger.
    """

    size: float
    newton_multiple: float
    is_limited: bool


class MixedModel:
    """A fit in progress, in the units of `WorkingData`.

    Attributes
    ----------
    data : WorkingData
    design : DesignMatrix
    family : Family
    y : ndarray of shape (n,)
        The response of `family`.
    is_included : ndarray of shape (n,)
        The other rows have no weight.
    beta, coefficients : ndarray of shapes (p,) and (k,)
    g, linear_predictor : ndarray of shape (n,)
    expansion_point : ndarray of shape (n,)
        The linear predictor at which the next working response and weights are computed.
    weights, working, solution, instruments
        Those of the last iteration.
    """

    family: Family
    weights: Floats
    working: Working
    solution: Solution
    instruments: Instruments

    def __init__(self, data: WorkingData, terms: Sequence[Term]) -> None:
        self.data, self.y, self.design = data, data.y, DesignMatrix(terms)
        self.is_included: Mask = np.ones(len(data.y), bool)
        self.beta: Floats = np.zeros(len(data.x))
        self.coefficients: Floats = np.zeros(self.design.size)
        self.parameters = self.covariate_parameters = self.design.prior.hyperprior[2]
        self.g: Floats = np.zeros(len(data.y))
        self.linear_predictor: Floats = self.g
        self.expansion_point: Floats = self.g
        self.covariate_model: CovariateModel | None = None
        self.known_dispersion, self.possible_biases = False, np.zeros((len(data.x), 0))
        self.dependence = Dependence.from_sample(data.sample)
        self.correlation: ErrorCorrelation | None = None
        self._binning_error: Floats | float = 0.0
        self._design_effects: Floats | None = None
        self._left_out_variances: Floats | None = None
        self.signal_ratio, self._edf_fraction = 1.0, 0.0

    @property
    def case_weights(self) -> Floats:
        return self.data.sample.weights * self.is_included

    @property
    def edf(self) -> float:
        return float(self.solution.factor.edf.sum())

    @property
    def resolution(self) -> float:
        """The variance of the least detail of g that is resolved, over the dispersion."""
        fraction = np.interp(len(self.y), _DETAIL_ROW_COUNTS, _MIN_DETAIL_FRACTIONS)
        return float(fraction * self.signal_ratio)

    def set_constant_fit(self, beta: Floats, constant: float) -> None:
        """Start from a linear fit."""
        self.beta, self.coefficients = beta, np.zeros(self.design.size)
        self.coefficients[0], self._binning_error = constant, 0.0
        self._update_rows()

    def include_rows(self, is_included: Mask) -> None:
        """Give weight to these rows from now on."""
        if self.data.sample.link is LOG:
            # From far above its response, Newton's method would lower a log mean by one at a time.
            ceilings = np.where(self.is_included, np.inf, self.data.y + _MAX_OVERSHOOT)
            self.expansion_point = np.minimum(self.expansion_point, ceilings)
        self.is_included = is_included

    def iterate(self, tolerance: float = REML_TOLERANCE, refits_covariates: bool = False) -> Step:
        """Reweight the rows, and run the three steps with θ chosen to that `tolerance`."""
        design, x, case_weights = self.design, self.data.x, self.case_weights
        self.working = working = self.family.linearize(self.y, self.expansion_point)
        residuals = (working.response - self.linear_predictor).clip(-1e100, 1e100)
        arrays = case_weights, working.precision, working.robustness, working.scale
        self.weights = weights = each_row(_compute_weights, residuals, *arrays)
        columns = np.vstack([residuals, x])
        gram, scores = design.compute_gram(weights), design.multiply_transposed(columns, weights)
        squares = products(columns, columns, weights)
        row_count = int(np.count_nonzero(self.is_included))
        of_x = NormalEquations(gram, scores[:, 1:], scores[:, 1:], squares[1:, 1:], row_count - 1)
        self._covariate_scores = of_x.scores
        if len(x) and (refits_covariates or self.covariate_model is None):
            self.fit_covariates(of_x)
        design_effects = self._get_design_effects(gram)

        variances = np.exp(design.prior.compute_log_variances(self.parameters)[0]) / design_effects
        factor = Cholesky(gram, np.maximum(variances, MIN_VARIANCE))

        # 1. Smooth x on t, under the prior of g and under a rougher one.
        # 2. Regress y on x, with the residuals of x as instruments.
        of_y = replace(of_x, origin=self.coefficients[:, None], scores=scores[:, :1])
        beta_step = self._update_instruments(factor, of_x, of_y, squares[0, 1:])

        # 3. Smooth y - x'β, and choose its smoothness by REML.
        variances = case_weights * working.precision * np.minimum(working.scale, 1e100) ** 2
        if (left_out := self._left_out_variances) is None:
            left_out = np.full(len(weights), 1 / row_count)
        elif isinstance(self.family, Robust):  # whose scale includes the error of the fit
            variances /= 1 + case_weights * working.precision * left_out
        sampled = variances[self.is_included]
        variances = np.minimum(variances, _MAX_VARIANCE_RATIO * median(sampled, reorder=True))
        if working.trust_radius is not None:  # the linear predictor may have left the trust region
            residuals = (working.response - self.expansion_point).clip(-1e100, 1e100)
        sums = over_rows(
            _sum_score_moments, residuals, working.slopes, *arrays[:-1], variances, left_out
        )
        mean_slope = max(sums[1] / sums[0], MIN_MEAN_SLOPE)
        combination = np.append(1, -beta_step)
        # The variance of the scores, over that which least squares with these weights would assume.
        dispersion_factor = sums[4] / sums[6] / (sums[5] / row_count) / mean_slope
        dispersion_factor *= (sums[3] + 1e-200) / (weights @ residuals**2 + 1e-200)
        # Rejected rows would count as fitted exactly, and REML could gain without bound by
        # interpolating the others.
        active_count = max(int(np.count_nonzero(case_weights * working.robustness)), 1)
        dispersion_factor *= active_count / row_count
        equations = NormalEquations(
            gram,
            self.coefficients[:, None],
            scores @ combination[:, None],
            np.full((1, 1), combination @ squares @ combination),
            max(active_count - len(x) - int(design.is_unpenalized.sum()), 1),
            row_count * self.data.min_scale**2 / dispersion_factor,
            dispersion_factor,
            sums[4] / sums[6] if self.known_dispersion else None,
            design_effects,
        )
        tolerance *= 1 + float(factor.edf.sum()) / _TOLERANCE_EDF
        self.solution = maximize_reml(equations, design.prior, self.parameters, tolerance, factor)
        self.parameters, dispersion = self.solution.parameters, self.solution.dispersion[0, 0]

        coefficients, previous = self.solution.coefficients[:, 0], self.expansion_point
        self.beta, self.coefficients = self.beta + beta_step, coefficients
        self._update_rows()
        if isinstance(self.family, Binomial):
            self.family = replace(self.family, level_variances=self._compute_level_variances())
        moments = (gram @ coefficients[:, None])[:, 0]
        variance = (coefficients @ moments - moments[0] ** 2 / gram.diagonal[0]) / gram.diagonal[0]
        self.signal_ratio = 1 + max(variance, 0) / dispersion
        self._edf_fraction = float(self.solution.factor.edf @ design.is_smooth) / row_count
        if self._left_out_variances is not None and isinstance(self.family, Robust):
            # A flexible fit would else move toward an outlier until it passed for ordinary.
            shifts = (self.y - self.linear_predictor) * weights * self._left_out_variances
            self.expansion_point = self.linear_predictor - shifts
        step = self.expansion_point - previous
        size = weights @ step.clip(-1e100, 1e100) ** 2 / (self.edf + len(x))
        size = max(
            size,
            np.max(
                beta_step**2 / np.abs(self.instruments.covariate_loadings.diagonal()), initial=0
            ),
        )
        is_limited = working.trust_radius is not None and self._limit_step(
            previous, step, working.trust_radius, working.overshoots
        )
        # Without noise, standard errors are far below the resolution.
        dispersion *= 1 + self.resolution * row_count / (self.edf + len(x))
        return Step(float(size / dispersion), float(sums[2] / sums[0] / mean_slope), is_limited)

    def fit_covariates(self, equations: NormalEquations) -> None:
        """Choose the prior of x, from the `equations` of its columns."""
        self.covariate_model = fit_covariate_model(
            self.design, equations, self.covariate_parameters
        )
        self.covariate_parameters = self.covariate_model.solution.parameters

    def compute_covariate_residuals(self) -> Floats:
        """Return the standardized combinations of x less their own smooths, of shape (q, n)."""
        if (model := self.covariate_model) is None:
            return self.data.x[:0]
        # These axes set apart a combination that t all but determines.
        axes = np.linalg.eigh(model.solution.dispersion)[1]
        smooths = self.design.multiply(model.solution.coefficients @ axes)
        return (model.directions @ axes).T @ self.data.x - smooths

    def update_correlation(self, scores: Floats) -> None:
        """Estimate how the errors depend on each other, from bounded `scores`."""
        if self.dependence is not None:
            edf = 1.0
            if (effects := self._design_effects) is not None and effects[0] > 1:
                # A column varies between groups as far as its design effect is the constant's.
                edf = self.solution.factor.edf @ ((effects - 1) / (effects[0] - 1)).clip(0, 1)
            self.correlation = estimate_correlation(self.dependence, scores[None], edf)
            self._design_effects = None

    def update_family(self) -> None:
        """Adapt the family to the leave-one-out residuals, from which the next weights follow.

        Judged by its own residuals, a rough fit would get a smaller scale, and grow rougher still.
        """
        working, weights = self.working, self.weights
        variances = self.design.compute_variances(self.solution.factor)
        retained = np.maximum(1 - variances * weights, MIN_RESIDUAL_FRACTION)
        is_used = self.is_included & (retained > MIN_RESIDUAL_FRACTION)
        variances /= retained
        self._left_out_variances = variances.copy()
        if not self.is_included.all():  # the included rows may say little about a far x
            rows = ~self.is_included
            variances[rows] += self._compute_slope_variances(rows)
        inflation = np.sqrt(1 + variances * self.data.sample.weights * working.precision)
        shifts = (working.response - self.linear_predictor) * (1 / retained - 1)
        if working.trust_radius is not None:
            shifts = shifts.clip(-working.trust_radius, working.trust_radius)

        def compute_leverages() -> Floats:
            loadings = self.compute_loadings()
            inverse = invert(products(loadings, loadings, weights))
            linear = np.abs(np.einsum("ij,ij->j", inverse @ loadings, loadings)) * weights
            return np.clip(1 - retained + linear, 0, 1)

        if self.data.sample.link is LOG:  # the noise of an imputed x is no part of the dispersion
            is_used &= self.data.sample.imputation_weights == 1
            inflation /= self.data.sample.imputation_weights**0.5
        is_used = is_used if is_used.any() else self.is_included
        point = self.linear_predictor if isinstance(self.family, Robust) else self.expansion_point
        # A row's own pull on g would pass for noise that grows with g. A slight pull stays, since
        # removing it would sort the rows at a tied point by their residuals.
        fractions = ((inflation**2 - 1) / _NEGLIGIBLE_VARIANCE - 1).clip(0, 1)
        fit = LeaveOneOutFit(
            point - shifts,
            self.g - fractions * shifts,
            inflation,
            is_used,
            compute_leverages,
            point,
            self._compute_level_variances,
        )
        self.family, self.expansion_point = self.family.adapt(self.y, fit)

    def estimate_binning_error(self) -> float:
        """Return about what `correct_binning` would, from a few hundred rows of each term."""
        error = self.design.estimate_binning_error(self.coefficients)
        return error / self.solution.dispersion[0, 0] / (1 + self.resolution)

    def correct_binning(self) -> float:
        """Evaluate g at the rows' own points, and treat its difference from the bins' as an offset.

        Returns the mean square of the change over the dispersion; or infinity, if the change would
        move β by a noticeable part of its standard error.
        """
        if self.design.is_exact:
            return 0.0
        change = self.design.evaluate_exactly(self.coefficients) - self.g
        self._binning_error = self._binning_error + change
        self.g, self.linear_predictor = self.g + change, self.linear_predictor + change
        self.expansion_point = self.expansion_point + change
        mean_square = self.weights @ change**2 / np.count_nonzero(self.is_included)
        dispersion, z = self.solution.dispersion[0, 0] * (1 + self.resolution), self.instruments
        scores = self.design.multiply_transposed(change[None], self.weights)[:, 0]
        shifts = (
            self.data.x @ (self.weights * change) @ z.covariate_loadings - scores @ z.basis_loadings
        )
        if np.any(shifts**2 > _MAX_SLOPE_SHIFT**2 * dispersion * z.covariate_loadings.diagonal()):
            return np.inf
        return float(mean_square / dispersion)

    def replace_terms(self, terms: Sequence[Term]) -> None:
        """Continue with terms that have the present bases and further ones."""
        old, new = self.design, DesignMatrix(terms, self.design)
        self.coefficients = new.transfer_coefficients(old, self.coefficients)
        new.prior.offsets = new.transfer_coefficients(old, old.prior.offsets)
        self.parameters = new.transfer_parameters(old, self.parameters)
        self.covariate_parameters = new.prior.transfer_parameters(
            old.prior, self.covariate_parameters
        )
        self.design, self.covariate_model, self._design_effects = new, None, None
        if any(a.binning is not b.binning for a, b in zip(old.terms, terms, strict=True)):
            self._binning_error = 0.0
            self.g = new.multiply(self.coefficients[:, None])[0]
            change = self.g + self.beta @ self.data.x - self.linear_predictor
            self.linear_predictor = self.linear_predictor + change
            self.expansion_point = self.expansion_point + change

    def _update_instruments(
        self, factor: Cholesky, of_x: NormalEquations, of_y: NormalEquations, cross_products: Floats
    ) -> Floats:
        """Set `instruments` and `possible_biases`, and return the step in β."""
        efficient = self.instruments = build_instruments(factor, of_x)
        step = efficient.compute_step(of_y, cross_products)
        if self.covariate_model is None:
            return step
        added = self.covariate_model.compute_added_variances(self.design, self.signal_ratio)
        added = preserve_prior_shape(self.design, factor, added)
        added += (compute_undersmoothing_factor(self._edf_fraction) - 1) * factor.variances
        for term, columns in zip(self.design.terms, self.design.term_columns, strict=True):
            added[columns] *= term.smooth.edf is None  # the user chose how much it may absorb
        rougher = Cholesky(factor.gram, factor.variances + added)
        undersmoothed = self.instruments = build_instruments(rougher, of_x)
        difference = undersmoothed.compute_step(of_y, cross_products) - step
        if not hasattr(self, "solution"):  # σ is not known yet
            return step + difference
        if isinstance(self.family, Binomial) and np.ndim(self.family.level_variances):
            scores = self.weights * self.family.compute_weight_slopes(self.expansion_point)
            scores *= compute_incidental_variances(self.design, factor, rougher)
            difference += self.solution.dispersion[0, 0] * self.compute_loadings() @ scores
        std, added = self.solution.dispersion[0, 0] ** 0.5, rougher.variances - factor.variances
        if self._design_effects is not None:  # the difference is slow in t, as the constant is
            std *= max(self._design_effects[0], 1) ** 0.5
        fractions, biases = choose_blend(efficient, undersmoothed, added, difference / std)
        self.instruments, self.possible_biases = (
            efficient.blend(undersmoothed, fractions),
            std * biases,
        )
        return step + fractions @ difference

    def compute_loadings(self) -> Floats:
        """Return L' of the instruments, of shape (p, n)."""
        z = self.instruments
        return z.covariate_loadings.T @ self.data.x - self.design.multiply(z.basis_loadings)

    def _update_rows(self) -> None:
        self.g = self.design.multiply(self.coefficients[:, None])[0] + self._binning_error
        self.linear_predictor = self.expansion_point = self.g + self.beta @ self.data.x

    def _limit_step(self, previous: Floats, step: Floats, radius: float, is_uniform: bool) -> bool:
        """Keep the expansion point within the trust region of the linearization."""
        # Deep in a tail of the logistic curve, a longer step changes as little.
        radii = radius if is_uniform else radius + np.abs(previous) / 2
        excess = np.max(np.abs(step) / radii, where=self.is_included, initial=0)
        if excess > 1:
            self.expansion_point = previous + (step / (excess if is_uniform else 1)).clip(
                -radii, radii
            )
        return bool(excess > 1)

    def _compute_level_variances(self) -> Floats | float:
        dispersion = self.solution.dispersion[0, 0]
        return compute_level_variances(self.design, self.solution.factor, dispersion)

    def _compute_slope_variances(self, rows: Mask) -> Floats:
        """Return the variance that β̂ adds to the fit at `rows`, over the dispersion."""
        loadings = self.compute_loadings()
        smooths = self.design.multiply(self.solution.factor.solve(self._covariate_scores))
        residuals = (self.data.x - smooths)[:, rows].clip(-1e100, 1e100)
        covariance = products(loadings, loadings, self.weights)
        return np.abs(np.einsum("ij,ij->j", covariance @ residuals, residuals))

    def _get_design_effects(self, gram: Gram) -> Floats | float:
        if self.correlation is None:
            return 1.0
        if self._design_effects is None:
            arguments = self.design, self.weights, gram.diagonal
            self._design_effects = self.correlation.compute_design_effects(*arguments)
        return self._design_effects


def _compute_weights(
    residuals: Floats, case_weights: Floats, precision: Floats, robustness: Floats, scale: Floats
) -> Floats:
    # The small addition keeps a level's coefficient defined when all of its rows are rejected.
    floor = 1e-7 / (1 + (residuals / scale).clip(-1e150, 1e150) ** 2)
    return case_weights * precision * (robustness + floor)


def _sum_score_moments(
    residuals: Floats,
    slopes: Floats,
    case_weights: Floats,
    precision: Floats,
    robustness: Floats,
    variances: Floats,
    left_out_variances: Floats,
) -> Floats:
    """Return Σp, Σpψ', Σpw, Σp(wr)², Σhpσ², Σpσ² and Σh, with w = ψ(u)/u and p the other weights.

    h is the leverage under p: the part of the edf, and so of the choice of θ, that a row has.
    """
    weights = case_weights * precision
    sums = weights @ slopes, weights @ robustness, weights @ (robustness * residuals) ** 2
    hats = weights * left_out_variances / (1 + weights * left_out_variances)
    return np.array([weights.sum(), *sums, hats @ variances, variances.sum(), hats.sum()])
