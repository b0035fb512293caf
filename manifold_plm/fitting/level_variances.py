"""The uncertainty of random effects in small levels, which a logit link turns into bias."""

from manifold_plm.arrays import Floats
from manifold_plm.solver.cholesky import Cholesky
from manifold_plm.terms.design import DesignMatrix


def compute_level_variances(
    design: DesignMatrix, factor: Cholesky, multiples: Floats | float
) -> Floats | float:
    """Return the posterior variance of each row's random effects, given the other coefficients.

    It is in units of the dispersion, and each coefficient's part is multiplied by `multiples`.
    """
    variances = multiples / (factor.gram.diagonal + 1 / factor.variances)
    total: Floats | float = 0.0
    for index, term in enumerate(design.terms):
        if term.embedding is None:
            squares = 1.0 if term.multipliers is None else term.multipliers**2
            total = total + squares * design.evaluate_term(index, variances)
    return total


def compute_incidental_variances(
    design: DesignMatrix, factor: Cholesky, rougher: Cholesky
) -> Floats | float:
    """Return the part of those variances that biases β̂ when x is smoothed under `rougher`.

    The weights in a level depend on its fitted effect, and so does their mean of x. By Stein's
    lemma, the score of a row then lacks this variance times the derivative of its weight.
    """
    diagonal = factor.gram.diagonal
    fractions = 1 - (1 + diagonal * factor.variances) / (1 + diagonal * rougher.variances)
    return compute_level_variances(design, factor, fractions)
