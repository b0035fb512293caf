"""The joint covariance of all coefficients, and the bands that follow from it without any row."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from manifold_plm.arrays import Floats
from manifold_plm.data.new_data import NewData
from manifold_plm.data.ties import is_nested
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.levels import check_alpha, critical_values
from manifold_plm.inference.omitted import FEATURE_COUNT, compute_omitted_loadings
from manifold_plm.inference.score_noise import get_linearized_fit
from manifold_plm.inference.variance_components import compute_mean_squares
from manifold_plm.parallel import map_rows
from manifold_plm.terms.function import AdditiveFunction, iterate_blocks

# With more coefficients, the covariance is held as this many joint draws. Standard errors are then
# good to about 4%, and memory is linear in the coefficients.
MAX_EXACT_SIZE, DRAW_COUNT = 600, 256
BLOCK_SIZE = 4096  # rows whose loadings are held at once
_SIMULTANEOUS_DRAW_COUNT, _DRAWS_AT_ONCE = 1000, 64
# The number of rows on which the typical variance of a fitted value is averaged.
_TYPICAL_ROW_COUNT = 1000
# The prior spreads the smoothing bias evenly, but a simultaneous band must hold at the sharpest
# peak. The bias of smoothing ĝ again shows where that is, at about half the size: ĝ is smoother.
_BIAS_MULTIPLE = 2.0


@dataclass(frozen=True, eq=False)
class Posterior:
    """The error of the coefficients of g is ``root @ normals - covariate_coefficients @ (β̂ - β)``.

    The two parts are uncorrelated, and the first includes the smoothing bias as a random error.

    Attributes
    ----------
    root : ndarray of shape (k, sources)
    covariate_coefficients : ndarray of shape (k, p)
        The smooth of each column of x under the prior of g.
    prior_variances : ndarray of shape (k,)
    shrinkage : ndarray of shape (k,)
        What the fit would take from the coefficients if they were the true ones.
    basis_means : ndarray of shape (k,)
        The mean of each function over the rows, if its term is centred, and else zero.
    df, level_df : float
        The degrees of freedom of `root`, and of the variance of an unseen level's effect.
    typical_variance : float
        The variance of a prediction that the held-out residuals already include.
    """

    root: Floats
    covariate_coefficients: Floats
    prior_variances: Floats
    shrinkage: Floats
    basis_means: Floats
    df: float
    level_df: float
    typical_variance: float = 0.0

    def compute_band(
        self,
        function: AdditiveFunction,
        covariance: Any,
        t: Floats,
        alpha: float,
        simultaneous: bool = False,
        x: Floats | None = None,
    ) -> dict[str, Any]:
        """Return the columns of `Result.g_band`; with `x`, as wide as x'β + g(t) needs.

        `function` is ĝ, or one of its terms, which is then centred. `covariance` has the `matrix`
        and the `df` of β̂.
        """
        alpha, (values, remoteness) = check_alpha(alpha), function.evaluate(t)
        centring = self._get_centring(function)
        if not function.has_constant:
            values -= centring @ function.coefficients
        variances, df, maxima = self._compute_variances(function, covariance, t, x, simultaneous)
        biases: Floats | float = 0.0
        if simultaneous and len(t):
            biases = function.multiply_basis(t, self.shrinkage[:, None])[:, 0]
            biases = _BIAS_MULTIPLE * (biases - centring @ self.shrinkage)
            # The pointwise level at which the whole band holds.
            joint = 2 * float(special.ndtr(-np.quantile(maxima, 1 - alpha)))
            alpha = float(np.clip(joint, alpha / len(t), alpha))
        errors = np.sqrt(variances)
        half_widths = critical_values(alpha, df) * np.hypot(errors, biases)
        return {
            "g": values,
            "se": errors,
            "bias": np.zeros(len(t)),
            "lower": values - half_widths,
            "upper": values + half_widths,
            "remoteness": remoteness,
            "supported": remoteness < 1,
        }

    def compute_excess_half_width(
        self, function: AdditiveFunction, covariance: Any, t: Floats, x: Floats, alpha: float
    ) -> Floats:
        """Return what gaps and unseen levels add, in quadrature, to a prediction's limits."""
        variances, df, _ = self._compute_variances(function, covariance, t, x, False)
        return critical_values(alpha, df) * np.sqrt(
            np.maximum(variances - self.typical_variance, 0)
        )

    def _get_centring(self, function: AdditiveFunction) -> Floats:
        """Return what to subtract from B(t). Terms that a sum excludes stay at their means."""
        centring = -self.basis_means if function.has_constant else np.zeros(len(self.basis_means))
        centring[0] = 0
        for part in (part for term in function.terms for part in term.components):
            centring[part.columns] += self.basis_means[part.columns]
        return centring

    def _compute_variances(
        self,
        function: AdditiveFunction,
        covariance: Any,
        t: Floats,
        x: Floats | None,
        simultaneous: bool,
    ) -> tuple[Floats, Floats, Floats]:
        """Return the variances, their df, and draws of the largest standardized error."""
        errors = JointErrors(self, covariance)

        def compute_block(rows: slice) -> tuple[Floats, Floats, Floats]:
            loadings = errors.multiply_basis(function, t[rows], None if x is None else x[rows])
            omitted = function.compute_omitted_variance(t[rows], self.prior_variances)
            loadings = np.column_stack([loadings, np.sqrt(omitted)])
            variances, df = errors.compute_variances(loadings)
            maxima = np.zeros(_SIMULTANEOUS_DRAW_COUNT)
            if simultaneous:
                loadings[:, errors.slope_columns] @= errors.slope_root
                loadings /= np.sqrt(variances)[:, None]
                draws = loadings.astype(np.float32) @ _get_normals(loadings.shape[1])
                maxima = np.abs(draws, out=draws).max(axis=0)
            return variances, df, maxima

        if not len(t):
            return np.empty(0), np.empty(0), np.empty(0)
        blocks = map_rows(compute_block, list(iterate_blocks(len(t), BLOCK_SIZE)), len(t))
        variances, df, maxima = zip(*blocks, strict=True)
        return np.concatenate(variances), np.concatenate(df), np.max(maxima, axis=0)


class JointErrors:
    """The error of any linear function of x'β̂ + ĝ(t), as its *loadings* times shared sources.

    The sources are the standard normal values of `Posterior.root`, then β̂ - β, and then those of
    `inference.omitted`. Loadings add and subtract as the predictions do, so every interval follows
    from `compute_variances`.

    Parameters
    ----------
    posterior : Posterior
    covariance : object
        With the `matrix` and the `df` of β̂.
    """

    def __init__(self, posterior: Posterior, covariance: Any) -> None:
        self._posterior, self._covariance = posterior, covariance
        self._matrix = np.hstack([posterior.root, -posterior.covariate_coefficients])
        self.slope_root = _compute_root(covariance.matrix)
        self.slope_columns = slice(posterior.root.shape[1], self._matrix.shape[1])
        self.source_count = self._matrix.shape[1] + 2 * FEATURE_COUNT

    def compute_loadings(
        self, function: AdditiveFunction, rows: NewData, pool: Any = None
    ) -> Floats:
        """Return the loadings of each of `rows`, or of the weighted sums `pool` @ `rows`."""
        omitted = self.compute_omitted_loadings(function, rows)
        fitted = self.multiply_basis(function, rows.t, rows.x, pool)
        return np.hstack([fitted, omitted if pool is None else pool @ omitted])

    def compute_omitted_loadings(self, function: AdditiveFunction, rows: NewData) -> Floats:
        """Return the last columns of `compute_loadings`, which the bases do not represent."""
        variances = self._posterior.prior_variances
        return compute_omitted_loadings(function, rows.t, variances, rows.level_keys)

    def multiply_basis(
        self, function: AdditiveFunction, t: Floats, x: Floats | None, pool: Any = None
    ) -> Floats:
        """Return the other columns of `compute_loadings`."""
        loadings = function.multiply_basis(t, self._matrix, pool)
        centring = self._posterior._get_centring(function)
        if len(centred := np.flatnonzero(centring)):
            weights = np.ones(len(t)) if pool is None else pool.sum(axis=1)
            loadings -= np.outer(weights, centring[centred] @ self._matrix[centred])
        if x is not None:
            loadings[:, self.slope_columns] += x if pool is None else pool @ x
        return loadings

    def compute_variances(self, loadings: Floats) -> tuple[Floats, Floats]:
        """Return the variance for each row of `loadings`, and its df by Satterthwaite's rule."""
        own, slopes, omitted = np.hsplit(
            loadings, [self.slope_columns.start, self.slope_columns.stop]
        )
        parts = np.array([np.vecdot(e, e) for e in (own, slopes @ self.slope_root, omitted)])
        total = np.maximum(parts.sum(axis=0), 1e-300)
        squares = (parts / total) ** 2
        inverse_df = squares[0] / self._posterior.df + squares[2] / self._posterior.level_df
        inverse_df += squares[1] / compute_contrast_df(self._covariance, slopes)
        return total, 1 / np.clip(inverse_df, 1e-9, 1)

    def draw_sources(self, draw_count: int, rng: np.random.Generator) -> Floats:
        """Return draws in columns. Each kind of source is multivariate t, with its own df."""
        sources = rng.standard_normal((self.source_count, draw_count))
        sources[self.slope_columns] = self.slope_root @ sources[self.slope_columns]
        slope_df = np.median(self._covariance.df) if len(self._covariance.df) else 1.0
        parts = np.split(sources, [self.slope_columns.start, self.slope_columns.stop])
        all_df = self._posterior.df, slope_df, self._posterior.level_df
        for part, df in zip(parts, all_df, strict=True):
            part *= np.sqrt(df / rng.chisquare(df, draw_count))
        return sources


def compute_contrast_df(covariance: Any, contrasts: Floats) -> Floats:
    """Return the df of `contrasts` @ β̂: the harmonic mean of those of β̂, weighted by variance."""
    weights = contrasts**2 * covariance.matrix.diagonal()
    return (weights.sum(axis=1) + 1e-300) / (weights @ (1 / covariance.df) + 1e-300)


def get_posterior(fit: Analysis) -> Posterior:
    """Return the posterior of a default fit, which keeps it for the next call."""
    if "posterior" not in fit.memo:
        fit.memo["posterior"] = _build_posterior(fit)
    return fit.memo["posterior"]


def compute_basis_means(fit: Analysis) -> Floats:
    """Return `Posterior.basis_means`. Random effects and varying coefficients are not centred."""
    assert fit.estimate.system is not None
    design, weights = fit.estimate.system.design, fit.estimate.design_weights
    weights = weights[weights > 0]
    means = design.compute_column_means(weights / weights.sum())
    for term, components in zip(design.terms, design.components, strict=True):
        for part in components * (term.smooth.is_random or term.smooth.varies):
            means[part.columns] = 0
    return means


def _build_posterior(fit: Analysis) -> Posterior:
    linearized, rng = get_linearized_fit(fit), np.random.default_rng(0)
    factor, size, count = linearized.factor, linearized.design.size, linearized.source_count
    # The estimate is shrunk by V⁻¹ a, where a is a draw of the true coefficients.
    bias_scales = (np.sqrt(linearized.plausible_variances) / factor.variances)[:, None]
    if size <= MAX_EXACT_SIZE:
        sources = np.hstack([linearized.transform_noise(np.eye(count)), np.diag(bias_scales[:, 0])])
        root = np.linalg.qr(factor.solve(sources).T, mode="r").T
    else:
        root = np.empty((size, DRAW_COUNT), np.float32 if _fits_single(fit) else float)
        for columns in iterate_blocks(DRAW_COUNT, _DRAWS_AT_ONCE):
            sources = linearized.transform_noise(rng.standard_normal((count, _DRAWS_AT_ONCE)))
            sources += bias_scales * rng.standard_normal(sources.shape)
            root[:, columns] = factor.solve(sources) / DRAW_COUNT**0.5
    root = np.column_stack([root, np.zeros(size, root.dtype)])
    root[0, -1] = linearized.system.unresolved_std
    function: Any = fit.estimate.g_hat
    level_df, held_out_variance = _summarize_random_terms(fit, linearized.prior_variances)
    posterior = Posterior(
        root,
        factor.solve(linearized.covariate_scores),
        linearized.prior_variances,
        factor.solve((function.coefficients / factor.variances)[:, None])[:, 0],
        compute_basis_means(fit),
        max(linearized.df, 1.0),
        level_df,
    )
    rows = np.flatnonzero(linearized.rows)
    rows = rows[np.argsort(fit.cells.ranks[rows])[:_TYPICAL_ROW_COUNT]]
    arguments = function, fit.covariance(), fit.sample.t[rows], fit.sample.x[rows], False
    typical = float(np.median(posterior._compute_variances(*arguments)[0]))
    return replace(posterior, typical_variance=typical + held_out_variance)


def _fits_single(fit: Analysis) -> bool:
    """Whether single precision has the range for errors in the unit of y."""
    return bool(1e-20 < fit.estimate.scale < 1e20)


def _summarize_random_terms(fit: Analysis, variances: Floats) -> tuple[float, float]:
    """Return the least df of a random term, and the variance of those held out by block."""
    system, sample = fit.estimate.system, fit.sample
    assert system is not None
    df, held_out = fit.df_resid, 0.0
    design, edf = system.design, system.solution.factor.edf
    for index, term in enumerate(design.terms):
        if term.smooth.is_random:
            codes = sample.t[:, term.smooth.by].astype(np.intp)
            own_df = min(float(edf[design.term_columns[index]].sum()), int(codes.max()))
            df = min(df, max(own_df, 2.0))
            if not fit.dependence.independent and is_nested(fit.dependence.blocks, codes):
                square = 1.0 if term.multipliers is None else np.median(term.multipliers**2)
                held_out += float(compute_mean_squares(design, index) @ variances * square)
    return df, held_out


def _compute_root(matrix: Floats) -> Floats:
    scales = np.sqrt(matrix.diagonal()) + 1e-300
    sizes, axes = np.linalg.eigh(matrix / scales / scales[:, None])
    return scales[:, None] * axes * np.sqrt(np.maximum(sizes, 0))


@cache
def _get_normals(count: int) -> Floats:
    return np.random.default_rng(0).standard_normal((count, _SIMULTANEOUS_DRAW_COUNT), np.float32)
