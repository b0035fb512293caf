"""The outer loops: adapt the noise and the bases until they are stable, and then converge."""

from itertools import count

import numpy as np

from manifold_plm.data.responses import IDENTITY
from manifold_plm.families.registry import start_family
from manifold_plm.fitting.correlation import ErrorCorrelation
from manifold_plm.fitting.evidence import collect_residuals, summarize_term
from manifold_plm.fitting.irls import MIN_MEAN_SLOPE, MixedModel
from manifold_plm.fitting.local_variances import estimate_log_multipliers
from manifold_plm.fitting.outlying_levels import separate_outlying_levels
from manifold_plm.fitting.peaks import bound_residuals
from manifold_plm.fitting.refinement import refine_term
from manifold_plm.fitting.start import estimate_scale, set_constant_scale
from manifold_plm.progress import progress

MAX_ITERATIONS = 200
_MAX_ROUNDS = 30
# While the scale falls below this fraction in a round, the residuals are more misfit than noise.
_MIN_SCALE_RATIO = 0.75
# In log likelihood, for a fit that only gives the next weights.
_ROUGH_REML_TOLERANCE = 1.0
# The step that may be left undone, in standard errors.
_TOLERANCE = 0.05
# Steps are expected to go on shrinking as they have, but to no less than this fraction.
_MIN_CONTRACTION = 0.3
# Reweighting covers only mean ψ' / mean weight of the remaining way, so it is over-relaxed, by up
# to this factor. Above two, a row with high leverage would diverge.
_MAX_RELAXATION = 1.5
# Binning may add this fraction to the variance of the noise.
_MAX_BINNING_ERROR = 0.02
# From about this sum of squares, in variances of the noise, the score tests would take the error of
# binning for detail in g, unless it is both corrected and refitted.
_DETECTABLE_SQUARES = 400.0


def fit_pilot(model: MixedModel) -> None:
    """From a linear start, fit the family under which wrong values of x are judged."""
    if model.dependence is not None:
        standardized = (model.y - model.linear_predictor) / model.family.noise.model.base
        model.update_correlation(bound_residuals(standardized, 1.0 * model.is_included))
    if model.data.sample.family != "binomial":
        model.iterate(_ROUGH_REML_TOLERANCE)
        set_constant_scale(model, estimate_scale(model, model.y - model.linear_predictor))
    if model.data.sample.link is not IDENTITY:
        adopt_family(model)
    adapt_model(model)


def adopt_family(model: MixedModel) -> None:
    """Replace the robust family by the sample's own, and iterate until its working model holds."""
    sample, noise = model.data.sample, model.family.noise
    arguments = sample, model.y, noise, model.linear_predictor, model.is_included
    family, model.y, start = start_family(*arguments, model.edf if sample.quantile else 0.0)
    if sample.family == "binomial":
        model.set_constant_fit(0 * model.beta, float(start[0]))
        # The variance of a 0 or a 1 follows from its mean.
        model.known_dispersion = bool(np.all((model.y == 0) | (model.y == 1)))
    model.family, model.expansion_point = family.soften(), start
    approach_solution(model)


def approach_solution(model: MixedModel) -> None:
    """Iterate until the steps are within about a standard error."""
    _iterate_until(model, 1.0, _ROUGH_REML_TOLERANCE)


def adapt_model(model: MixedModel) -> None:
    """Alternate a fit with updates of the noise, the correlation and the bases.

    No row is rejected while the scale falls or the bases grow, so that a peak gets a function of
    its own and not a weight of zero.
    """
    earlier_scale = model.family.noise.model.base
    detectable = _DETECTABLE_SQUARES / len(model.y)
    for _ in progress(iter(range(_MAX_ROUNDS)), label="Refining"):
        model.iterate(_ROUGH_REML_TOLERANCE / 4, refits_covariates=True)
        if (error := model.estimate_binning_error()) > min(_MAX_BINNING_ERROR / 2, detectable):
            model.correct_binning()
            if error > detectable:
                model.iterate(_ROUGH_REML_TOLERANCE / 4)
        residuals = model.working.response - model.linear_predictor
        scores, earlier_correlation = model.weights * residuals, model.correlation
        model.update_family()
        scale = model.family.noise.model.base
        if separate_outlying_levels(model):
            model.family = model.family.soften()
            continue
        evidence = collect_residuals(model, scores)
        terms = [
            refine_term(term, evidence, summarize_term(model, index))
            for index, term in enumerate(model.design.terms)
        ]
        model.design.prior.offsets = estimate_log_multipliers(model.design, model.solution)
        if any(a is not b for a, b in zip(terms, model.design.terms, strict=True)):
            model.replace_terms(terms)
        elif scale >= _MIN_SCALE_RATIO * earlier_scale and _is_stable(earlier_correlation, model):
            break
        model.family, earlier_scale = model.family.soften(), scale
    else:
        model.iterate()
        model.update_family()


def iterate_to_solution(model: MixedModel) -> bool:
    """Iterate to the solution, with g evaluated at the rows. Return whether it converged."""
    for _ in range(_MAX_ROUNDS):
        if not _iterate_until(model, _TOLERANCE, None):
            break
        if model.correct_binning() <= _MAX_BINNING_ERROR and not separate_outlying_levels(model):
            return True
    model.correct_binning()
    return False


def _iterate_until(model: MixedModel, tolerance: float, reml_tolerance: float | None) -> bool:
    last_size, damping = np.inf, 1.0
    for iteration in progress(count(1), label="Reweighting"):
        previous = model.expansion_point
        step = model.iterate() if reml_tolerance is None else model.iterate(reml_tolerance)
        contraction = np.clip(step.size / last_size, _MIN_CONTRACTION**2, 1) if iteration > 1 else 1
        if step.size * contraction <= tolerance**2 and not step.is_limited:
            return True
        if iteration == MAX_ITERATIONS:
            break
        if (
            step.size > last_size and not step.is_limited
        ):  # the iterates oscillate about the solution
            damping = max(damping / _MAX_RELAXATION, MIN_MEAN_SLOPE)
            reml_tolerance = 2 * (reml_tolerance or 0.05)
        relaxation = damping * min(max(step.newton_multiple, 1), _MAX_RELAXATION)
        if relaxation != 1:
            model.expansion_point = previous + relaxation * (model.expansion_point - previous)
        last_size = step.size
    return False


def _is_stable(earlier: ErrorCorrelation | None, model: MixedModel) -> bool:
    """Whether the variance of a long sum of errors has changed little in the last round."""
    if earlier is None or model.correlation is None:
        return earlier is model.correlation
    variances = [
        1
        + 10 * c.group_fraction
        + 2 * c.period_fraction * c.autocorrelation / (1 - c.autocorrelation)
        for c in (earlier, model.correlation)
    ]
    return bool(min(variances) >= _MIN_SCALE_RATIO * max(variances))
