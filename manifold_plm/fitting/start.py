"""The first fit, which gross errors in y cannot carry away."""

import numpy as np

from manifold_plm.arrays import Floats, Mask
from manifold_plm.families.gaussian import Gaussian
from manifold_plm.families.noise import Noise, NoiseModel
from manifold_plm.families.robust import Robust
from manifold_plm.fitting.irls import MixedModel
from manifold_plm.robust.location import NORMAL_QUARTILE, median
from manifold_plm.robust.regression import invert
from manifold_plm.robust.scores import Huber
from manifold_plm.rowwise import products

# Each iteration shrinks the effect of an outlier by a factor, so this many suffice for 1e100.
_MAX_ITERATIONS = 200
_TOLERANCE = 0.15  # in scales of the residuals
# In scales of the start, which include all effects: what a bisquare rejects.
_GROSS = 5.0
# In the same unit. A level beyond this holds a fill value, which the solver's bound on prior
# variances would not let an effect reach.
_MAX_EFFECT = 1e5
# This many rows that are all far off show an effect. From the second number on, a level's own rows
# outvote its outliers.
_MIN_AGREEING_ROWS, _MIN_ROBUST_ROWS = 4, 12


def start_robustly(model: MixedModel) -> None:
    """Set `model` to a Huber regression of y on x, with a family of constant scale.

    Least squares comes first, so that adding c·x to y changes nothing that follows but β.
    """
    data, case_weights = model.data, model.case_weights
    columns = np.vstack([np.ones(len(data.y)), data.x])
    coefficients, weights, residuals = np.zeros(len(columns)), case_weights, data.y
    for iteration in range(_MAX_ITERATIONS):
        step = invert(products(columns, columns, weights)) @ (columns @ (weights * residuals))
        coefficients += step
        residuals = data.y - coefficients @ columns
        shift = median(residuals[model.is_included], reorder=True)
        coefficients[0], step[0] = coefficients[0] + shift, step[0] + shift
        residuals -= shift
        scale = estimate_scale(model, residuals)
        change = np.abs(step @ columns).max(where=model.is_included, initial=0)
        if iteration and change < _TOLERANCE * scale:
            break
        weights = case_weights * Huber(1.0).weight(residuals / scale)
    model.set_constant_fit(coefficients[1:], coefficients[0])
    set_constant_scale(model, scale)


def find_gross_rows(model: MixedModel) -> Mask:
    """Mark the rows of small random levels that the linear start misses by more than any effect.

    A soft fit would follow them, and they would then set the variance of all the effects.
    """
    sizes = np.abs(model.y - model.linear_predictor) / model.family.noise.model.base
    is_gross = sizes > _GROSS
    found = np.zeros(len(is_gross), bool)
    for term in model.design.terms:
        if term.smooth.is_random and is_gross.any():
            codes = term.smooth.codes(model.data.sample.t)
            counts = np.bincount(codes)
            agrees = (np.bincount(codes, is_gross) == counts) & (counts >= _MIN_AGREEING_ROWS)
            found |= is_gross & ((counts < _MIN_ROBUST_ROWS) & ~agrees)[codes]
            found |= sizes > _MAX_EFFECT
    return found & model.is_included


def estimate_scale(model: MixedModel, residuals: Floats) -> float:
    """Return the normalised median size of the included rows' residuals."""
    sizes = model.data.noise_fitter.compute_sizes(residuals)[model.is_included]
    return median(sizes, reorder=True) / NORMAL_QUARTILE


def set_constant_scale(model: MixedModel, scale: float) -> None:
    """Give `model` the soft family for a continuous response whose noise has that `scale`."""
    fitter, noise = model.data.noise_fitter, Noise(NoiseModel(scale, [], []), scale, 1.0)
    is_gaussian = model.data.sample.family == "gaussian"
    model.family = Gaussian(fitter, noise) if is_gaussian else Robust(fitter, noise, scale)
