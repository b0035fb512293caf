"""Shifts of the coefficients that keep totals right on the scale of y.

The inverse link of a shrunken predictor is not the mean of the response: with random effects in
levels of five rows, a gamma's fitted total would be a tenth low.
"""

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.data.responses import LOG
from manifold_plm.families.binomial import Binomial
from manifold_plm.fitting.irls import MixedModel


def compute_retransformation_shifts(model: MixedModel) -> Floats:
    """Return what to add to the coefficients of g in the converged `model`."""
    design, factor, family = model.design, model.solution.factor, model.family
    shifts, predictor = np.zeros(design.size), model.linear_predictor
    if model.data.sample.link is LOG:
        # Smoothing ĝ again shows what shrinkage took. Under Poisson weights its mean is zero.
        losses = design.multiply(factor.solve((model.coefficients / factor.variances)[:, None]))[0]
        weights = model.case_weights * model.working.robustness
        weights *= LOG.inverse(predictor + model.data.sample.offset)
        shifts[0] = weights @ losses / weights.sum()
    elif isinstance(family, Binomial):
        # Each random intercept moves until its rows' probabilities are their posterior means.
        for term, components in zip(design.terms, design.components, strict=True):
            if term.embedding is None and term.multipliers is None:
                codes, columns = term.binning.codes, components[0].columns
                arguments = model.linear_predictor, predictor, codes, components[0].basis.size
                shifts[columns] = family.match_level_means(*arguments)
                predictor = predictor + shifts[columns][codes]
    return shifts
