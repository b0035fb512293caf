"""REML on the last working model of a fit, with β integrated out and perhaps with further terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from manifold_plm.arrays import Floats, Mask
from manifold_plm.data.smooths import Line, Smooth
from manifold_plm.inference.analysis import Analysis
from manifold_plm.solver.priors import FlatPrior, Prior
from manifold_plm.solver.reml import Solution, maximize_reml
from manifold_plm.terms.basis import LinearBasis
from manifold_plm.terms.design import DesignMatrix
from manifold_plm.terms.embedding import Points
from manifold_plm.terms.term import Binning, Term

# In log likelihood. A fit may stop a third of a standard error short of the maximum, on the side of
# its start, which is harmless for g and would bias a variance.
_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class _CovariateBasis(LinearBasis):
    """The columns of x, unpenalized."""

    @cached_property
    def priors(self) -> Sequence[Prior]:
        return [FlatPrior(self.size)]


def refit_variances(
    fit: Analysis,
    extra_terms: Sequence[Term] = (),
    is_used: Mask | None = None,
    null_index: int | None = None,
) -> tuple[DesignMatrix, Solution]:
    """Return a design with the fit's terms, `extra_terms` and x, and its REML solution.

    The fit chooses θ for y - x'β̂ as if β were known, which understates the variance between levels
    by the degrees of freedom that x takes there. `is_used` selects some rows of the fit's system.
    The term at `null_index` keeps only its unpenalized bases.
    """
    system, rows = fit.estimate.system, fit.estimate.design_weights > 0
    assert system is not None
    old, fitted, x = system.design, system.solution, fit.sample.x[rows]
    terms = [*old.terms, *extra_terms, *([_build_covariate_term(x)] if x.shape[1] else [])]
    if null_index is not None:
        bases = (b for b in terms[null_index].bases if isinstance(b.priors[0], FlatPrior))
        terms[null_index] = replace(terms[null_index], bases=tuple(bases))
    design, equations = DesignMatrix(terms, old), fitted.equations
    design.prior.offsets = design.transfer_coefficients(old, old.prior.offsets)
    weights = system.weights if is_used is None else system.weights * is_used
    residuals = (fit.estimate.resid[rows] / system.unit).clip(-1e100, 1e100)
    origin = design.transfer_coefficients(old, fitted.coefficients[:, 0])
    removed = fitted.coefficients - old.transfer_coefficients(design, origin)[:, None]
    residuals += old.multiply(removed)[0]
    fraction = 1.0 if is_used is None else float(is_used.mean())
    excess_effects = np.broadcast_to(equations.design_effects, old.size) - 1
    equations = replace(
        equations,
        gram=design.compute_gram(weights),
        origin=origin[:, None],
        scores=design.multiply_transposed(residuals[None], weights),
        squares=np.full((1, 1), weights @ residuals**2),
        residual_df=max(fraction * equations.residual_df, 1),
        design_effects=1 + design.transfer_coefficients(old, excess_effects),
    )
    start = design.prior.transfer_parameters(old.prior, fitted.parameters)
    return design, maximize_reml(equations, design.prior, start, _TOLERANCE)


def _build_covariate_term(x: Floats) -> Term:
    columns = (x - np.median(x, axis=0)).T
    columns /= np.abs(columns).max(axis=1, keepdims=True) + 1e-300
    points = Points(columns[:0], columns, columns[:0], None)
    binning, basis = (
        Binning(np.arange(len(x)), points, True),
        _CovariateBasis(tuple(range(len(columns)))),
    )
    return Term(Smooth("x", Line(), ()), points, None, 1.0, None, None, (basis,), binning)
