"""Random levels whose effects lie far outside those of the others.

Row weights cannot resist a level whose rows agree with each other. Under one normal prior it would
set the variance of all effects, and move each slope that compares levels. So it gets a prior of its
own, as in the variance-shift outlier model, and keeps its effect.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from manifold_plm.fitting.irls import MixedModel
from manifold_plm.robust.location import NORMAL_QUARTILE
from manifold_plm.terms.basis import LevelBasis, OutlyingLevelBasis
from manifold_plm.terms.function import Component
from manifold_plm.terms.term import Term

# The probability that a term with normal effects has any level that is taken as outlying.
_FALSE_ALARM_RATE = 0.01
# An extreme level displaces the others through β and g, by a fraction of its own effect. So those
# with less than this fraction of its square are judged in the next round.
_MIN_SQUARE_FRACTION = 0.1
# The efficiency of the median absolute deviation under normal errors.
MAD_EFFICIENCY = 0.3675


def separate_outlying_levels(model: MixedModel) -> bool:
    """Give any newly outlying levels a basis in `model`, and return whether there were some."""
    if not model.data.sample.resists_outliers:
        return False
    pairs = zip(model.design.terms, model.design.components, strict=True)
    terms = [_extend_term(model, term, parts) for term, parts in pairs]
    if is_changed := any(a is not b for a, b in zip(terms, model.design.terms, strict=True)):
        model.replace_terms(terms)
    return is_changed


def _extend_term(model: MixedModel, term: Term, parts: list[Component]) -> Term:
    part = next((p for p in parts if isinstance(p.basis, LevelBasis) and p.basis.is_random), None)
    if part is None:
        return term
    assert term.points.levels is not None
    information = model.solution.equations.gram.diagonal[part.columns]
    is_tested = np.bincount(term.points.levels, model.is_included, part.basis.size) > 0
    for basis in (own for own in term.bases if isinstance(own, OutlyingLevelBasis)):
        is_tested[basis.codes] = False
    if len(codes := np.flatnonzero(is_tested)) < 3:
        return term
    effects = model.coefficients[part.columns][codes] / model.solution.dispersion[0, 0] ** 0.5
    squares = (effects - np.median(effects)) ** 2
    variances = np.median(squares) / NORMAL_QUARTILE**2 + 1 / (information[codes] + 1e-100)
    critical = special.stdtrit(MAD_EFFICIENCY * len(codes), _FALSE_ALARM_RATE / 2 / len(codes))
    if not (is_outlying := squares > critical**2 * variances).any():
        return term
    is_outlying &= squares >= _MIN_SQUARE_FRACTION * squares[is_outlying].max()
    basis = OutlyingLevelBasis(codes[is_outlying], float(np.log(squares[is_outlying].max())))
    return replace(term, bases=(*term.bases, basis))
