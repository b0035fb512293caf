"""Put a finished fit back into the user's units."""

from dataclasses import replace
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats, Mask
from manifold_plm.data.columns import quote
from manifold_plm.data.responses import IDENTITY
from manifold_plm.data.sample import Sample
from manifold_plm.families.log_link import LogLink
from manifold_plm.families.noise import NoiseModel
from manifold_plm.fitting.estimate import Estimate, FittedSystem, TermSummary
from manifold_plm.fitting.irls import MIN_RESIDUAL_FRACTION, MixedModel
from manifold_plm.fitting.local_scale import LocalScale
from manifold_plm.fitting.retransformation import compute_retransformation_shifts
from manifold_plm.fitting.smoothing_error import compute_smoothing_error
from manifold_plm.robust.location import NORMAL_QUARTILE, median
from manifold_plm.robust.regression import invert
from manifold_plm.rowwise import products
from manifold_plm.solver.priors import MaternPrior
from manifold_plm.terms.function import AdditiveFunction, TermFunction, pool_random_levels
from manifold_plm.terms.support import build_support
from manifold_plm.terms.term import to_bandwidth

# The scale is corrected for the degrees of freedom of the fit, but by no more than this fraction.
_MIN_RESIDUAL_DF_FRACTION = 0.1
# Rows that show less than this fraction of the variance that their fit expects are separated.
_SEPARATION_THRESHOLD = 0.1


def build_estimate(model: MixedModel, converged: bool, user_bandwidth: Any) -> Estimate:
    """Assemble the estimate."""
    data, sample, family = model.data, model.data.sample, model.family
    y_unit, x_units = data.units[0], data.units[1:]
    beta = model.beta * y_unit / x_units
    constant = data.centres[0] - data.centres[1:] @ beta
    shifts = compute_retransformation_shifts(model)
    coefficients = y_unit * (model.coefficients + shifts)
    coefficients[0] += constant
    functions, is_isolated = _build_term_functions(model)

    working = family.linearize(model.y, model.expansion_point)
    residuals = working.response - model.linear_predictor
    variances = model.design.compute_variances(model.solution.factor)
    leverages = np.minimum(variances * model.weights, 1)
    variances /= np.maximum(1 - leverages, MIN_RESIDUAL_FRACTION)
    fraction = max(1 - (model.edf + len(beta)) / len(residuals), _MIN_RESIDUAL_DF_FRACTION)
    scale = (
        median(data.noise_fitter.compute_sizes(residuals), reorder=True)
        / NORMAL_QUARTILE
        / fraction**0.5
    )
    noise = family.noise
    if not sample.additive:
        noise_model = noise.model if sample.link is IDENTITY else NoiseModel(scale, [], [])
        noise = replace(noise, model=noise_model, scale=working.scale)
    summaries = _summarize_terms(model, user_bandwidth)
    bandwidths = {name: term.bandwidth for name, term in summaries.items()}
    # Residuals far below the resolution are no noise, but the error of the basis.
    unresolved_std = float(
        y_unit * model.solution.dispersion[0, 0] ** 0.5 / (1 + 1 / model.resolution)
    )
    smoothing_error, notes = compute_smoothing_error(model)
    estimate = Estimate(
        beta=beta,
        g=constant + y_unit * (model.g + model.design.multiply(shifts[:, None])[0]),
        resid=y_unit * residuals,
        eta=(_compute_regressors(model) * x_units[:, None]).T,
        scale=float(y_unit * scale),
        weights=working.robustness,
        slopes=working.slopes,
        design_weights=sample.weights,
        hat_values=leverages,
        isolated=is_isolated,
        g_hat=AdditiveFunction(functions, coefficients),
        bandwidth=bandwidths if sample.is_sum else bandwidths[sample.smooths[0].name],
        is_bandwidth_given=user_bandwidth is not None,
        converged=converged,
        precision=working.precision,
        inflation=np.sqrt(1 + variances * sample.weights * working.precision),
        noise=LocalScale.of(data, noise, beta),
        robust=sample.family == "robust" and sample.additive,
        distribution=family.distribution if isinstance(family, LogLink) else None,
        terms=summaries,
        smoothing_error=smoothing_error,
        notes=notes,
        system=FittedSystem(
            model.design, model.solution, model.weights, y_unit, model.correlation, unresolved_std
        ),
    )
    return estimate if sample.link is IDENTITY else _mark_separation(sample, estimate)


def _build_term_functions(model: MixedModel) -> tuple[tuple[TermFunction, ...], Mask]:
    """Also mark the rows that are far from all others in some term."""
    functions, is_isolated = [], np.zeros(len(model.y), bool)
    for term, components in zip(model.design.terms, model.design.components, strict=True):
        support, bins = None, term.binning
        if term.embedding is not None:
            rows, centroids = (
                pool_random_levels(term.smooth, p) for p in (term.points, bins.points)
            )
            support, is_alone = build_support(rows, centroids, bins.codes)
            is_isolated |= is_alone
        arguments = term.smooth, term.embedding, support, term.multiplier_unit
        functions.append(TermFunction(*arguments, tuple(components)))
    return tuple(functions), is_isolated


def _summarize_terms(model: MixedModel, user_bandwidth: Any) -> dict[str, TermSummary]:
    design, summaries = model.design, {}
    parameters = dict(zip(design.prior.parts, design.prior.parameters, strict=True))
    for term, components in zip(design.terms, design.components, strict=True):
        smooth, edf = term.smooth, model.solution.factor.edf
        bandwidths = [
            to_bandwidth(model.parameters[parameters[prior]][1:-1], term.embedding)
            for part in components
            for prior in part.basis.priors
            if isinstance(prior, MaternPrior) and term.embedding is not None
        ]
        is_by_level = smooth.levels and not smooth.is_random
        bandwidth: Any = (
            dict(enumerate(bandwidths)) if is_by_level else next(iter(bandwidths), None)
        )
        given = (
            (user_bandwidth or {}).get(smooth.name) if model.data.sample.is_sum else user_bandwidth
        )
        if given is not None and isinstance(bandwidth, dict):
            own = given if isinstance(given, dict) else dict.fromkeys(bandwidth, given)
            given = bandwidth | {code: value for code, value in own.items() if value is not None}
        total = float(sum(edf[part.columns].sum() for part in components))
        summaries[smooth.name] = TermSummary(total, given or bandwidth or None)
    return summaries


def _compute_regressors(model: MixedModel) -> Floats:
    """Return columns on which weighted least squares would respond to the errors as β̂ does."""
    if not len(model.beta):
        return model.data.x
    loadings = model.compute_loadings()
    return invert(products(loadings, loadings, model.weights)) @ loadings


def _mark_separation(sample: Sample, fit: Estimate) -> Estimate:
    """Find the coefficients that rest on rows whose response never leaves its bound."""
    assert fit.noise is not None
    weights = fit.design_weights * fit.precision * fit.weights
    influence = ((fit.eta * weights[:, None]) @ invert((fit.eta.T * weights) @ fit.eta)) ** 2
    is_at_bound = (sample.y == 0) | (sample.y == 1) & (sample.family == "binomial")
    observed = np.where(is_at_bound, fit.resid, fit.noise.scale) ** 2 @ influence
    is_separated = observed < _SEPARATION_THRESHOLD * (fit.noise.scale**2 @ influence)
    if not is_separated.any():
        return fit
    note = (
        f"Separation: the response never varies in the rows that decide "
        f"{quote(np.array(sample.x_names)[is_separated].tolist())}. The effect may be any size "
        "beyond the one shown, which is finite only by Firth's correction."
    )
    return replace(fit, separated=True, notes=(note, *fit.notes))
