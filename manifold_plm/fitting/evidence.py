"""What the score tests are shown of a fit in progress."""

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.data.responses import IDENTITY
from manifold_plm.families.gaussian import Gaussian
from manifold_plm.families.robust import Robust
from manifold_plm.fitting.irls import MixedModel
from manifold_plm.fitting.peaks import bound_residuals
from manifold_plm.fitting.refinement import Residuals, TermFit
from manifold_plm.fitting.slopes import NOISE_FLOOR
from manifold_plm.terms.local import LocalBasis
from manifold_plm.terms.spectral import SpectralBasis

_SHARED_DRAW_COUNT, _NULL_DRAW_COUNT = 8, 3
# The broad shape of a term is this fraction of its spectral functions. The rest can hide a peak
# only if it has this edf.
_BROAD_FRACTION, _MIN_DETAIL_EDF = 0.2, 5.0
_MAX_AXIS_COUNT = 4  # of each term; bounds the cost in many dimensions
# A term with a lower edf for each function takes little from cells that are finer than its basis.
_MIN_SATURATION = 0.5


def summarize_term(model: MixedModel, index: int) -> TermFit:
    """Return what the tests see of the term at `index`."""
    levels = [part for part in model.design.components[index] if isinstance(part.basis, LocalBasis)]
    finest = max(levels, key=lambda part: part.basis.size, default=None)
    edf = float(model.solution.factor.edf[finest.columns].sum()) if finest else 0.0
    return TermFit(_compute_detail(model, index), _get_covariates(model, index), edf)


def _get_covariates(model: MixedModel, index: int) -> list[Floats]:
    """Return the columns whose effects may take over a pattern of the term at `index`.

    Only in a series do they share a season with it that is too fine for its spectral basis.
    """
    if model.dependence is None or model.dependence.periods is None:
        return []
    others = (term for k, term in enumerate(model.design.terms) if k != index)
    return [axis for term in others for axis in term.points.coordinates[:_MAX_AXIS_COUNT]]


def _compute_detail(model: MixedModel, index: int) -> Floats | None:
    """Return a term's fit without its broad shape and its peaks; None if little else is left."""
    if not isinstance(model.family, Robust | Gaussian):
        return None  # the detail follows single rows of a skewed noise, which nothing then bounds
    design, is_detail = model.design, np.zeros(model.design.size, bool)
    for part in design.components[index]:
        if isinstance(part.basis, SpectralBasis):
            ranks = part.basis.squared_frequencies.sum(axis=1).argsort().argsort()
            is_detail[part.columns] = ranks >= _BROAD_FRACTION * part.basis.size
        else:
            is_detail[part.columns] = isinstance(part.basis, LocalBasis)
    if model.solution.factor.edf @ is_detail < _MIN_DETAIL_EDF:
        return None
    multipliers = design.terms[index].multipliers
    values = design.evaluate_term(index, model.coefficients * is_detail)
    return values if multipliers is None else values * multipliers


def _simulate_null_scores(model: MixedModel) -> Floats | None:
    """Return `Residuals.null_scores`, if some term is saturated."""
    design, factor, weights = model.design, model.solution.factor, model.weights
    # Normal draws misstate the scores of counts near zero, and would ask for a function per row.
    if model.data.sample.link is not IDENTITY or not any(
        factor.edf[columns].sum() > _MIN_SATURATION * len(columns)
        for term, columns in zip(design.terms, design.term_columns, strict=True)
        if term.partition is not None
    ):
        return None
    rng, roots = np.random.default_rng(0), np.sqrt(weights)
    # The draws follow the bins, so that the order of the rows does not matter.
    normals = np.empty((_NULL_DRAW_COUNT, len(weights)))
    order = next(term.partition.order for term in design.terms if term.partition is not None)
    normals[:, order] = rng.standard_normal(normals.shape)
    sums = design.multiply_transposed(normals, roots)
    sums += rng.standard_normal(sums.shape) / factor.scales[:, None]
    return normals * roots - weights * design.multiply(factor.solve(sums))


def collect_residuals(model: MixedModel, scores: Floats) -> Residuals:
    """Update the correlation of the errors, and gather `scores` and the other residuals."""
    weights, is_included = model.weights, model.is_included.astype(float)
    working = model.family.linearize(model.y, model.linear_predictor)
    residuals = working.response - model.linear_predictor
    of_x = model.compute_covariate_residuals().clip(-1e20, 1e20)
    if model.dependence is not None:
        model.update_correlation(bound_residuals(residuals / working.scale, is_included))
    shared = None
    if (correlation := model.correlation) is not None:
        draws = correlation.draw_shared_errors(_SHARED_DRAW_COUNT, np.random.default_rng(0))
        shared = correlation.independent_fraction, draws
        if correlation.dependence.periods is not None:  # any series has patterns at all scales
            of_x = of_x[:0]
    dispersion, min_variance = model.solution.dispersion[0, 0], model.resolution
    scores = (scores - weights * (scores.sum() / weights.sum())) / dispersion**0.5
    floors = np.append(min_variance, np.full(len(of_x), NOISE_FLOOR / 3))
    scales = working.scale + float(min_variance * dispersion) ** 0.5
    is_robust = isinstance(model.family, Robust)
    all_scores = np.vstack([scores, of_x * weights])
    return Residuals(
        all_scores,
        floors,
        residuals,
        scales,
        is_robust,
        is_included,
        shared,
        model.edf,
        weights,
        _simulate_null_scores(model),
    )
