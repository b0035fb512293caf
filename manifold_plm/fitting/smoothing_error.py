"""The error of β̂ that comes from the part of g that the instruments do not remove."""

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.data.columns import quote
from manifold_plm.fitting.estimate import SmoothingError
from manifold_plm.fitting.irls import MixedModel
from manifold_plm.robust.regression import invert
from manifold_plm.rowwise import products


def compute_smoothing_error(model: MixedModel) -> tuple[SmoothingError, tuple[str, ...]]:
    """Return that error, and a note on any slopes whose variance is mostly due to it."""
    solution, units = model.solution, model.data.units
    stds = np.sqrt(solution.variances * solution.dispersion[0, 0]) * ~model.design.is_unpenalized
    z, edf = model.instruments, solution.factor.edf
    loadings = stds[:, None] * z.imbalances
    # A variance is known from as many coefficients as the data determine, less those that β took.
    of_rows = model.compute_loadings()
    of_noise = solution.dispersion[0, 0] * products(of_rows, of_rows, model.weights)
    inverse = invert(of_noise + loadings.T @ loadings)
    absorbed, df = np.einsum("ij,ij->i", loadings @ inverse, loadings), np.ones(len(edf))
    is_random = np.zeros(len(edf), bool)
    for term, columns in zip(model.design.terms, model.design.term_columns, strict=True):
        is_random[columns] = term.smooth.is_random
        total, taken = edf[columns].sum(), absorbed[columns].sum()
        df[columns] = max(total - taken, 2.0)
        if term.smooth.is_random:  # θ was chosen as if β were known, which hides that many levels
            loadings[columns] *= np.sqrt(1 + taken / max(total - taken, 1))
    biases = np.vstack([*_compute_unresolved_biases(model), model.possible_biases.T])
    of_smooths = np.sum(loadings[~is_random] ** 2, axis=0) + np.sum(biases**2, axis=0)
    of_rest = of_noise.diagonal() * np.ravel(solution.equations.design_effects)[0]
    of_rest = of_rest + np.sum(loadings[is_random] ** 2, axis=0)
    names = [
        name
        for name, flag in zip(model.data.sample.x_names, of_smooths > of_rest, strict=True)
        if flag
    ]
    loadings = np.vstack([loadings, biases]) * units[0] / units[1:]
    error = SmoothingError(loadings, np.append(df, np.full(len(biases), len(model.y))))
    if not names:
        return error, ()
    note = (
        f"The slope of {quote(names)} depends mainly on the assumed smoothness of g, since the "
        "rows can hardly tell the two apart. The standard error allows for that."
    )
    return error, (note,)


def _compute_unresolved_biases(model: MixedModel) -> list[Floats]:
    """Return, in rows, plausible biases of β̂ from a g that follows x where the rows cannot tell.

    Under its prior g is independent of x, so what the instruments leave of it averages out. With
    few rows for each degree of freedom they leave much of the smooth of x too, and a g that follows
    it does not average out. The edf for each row stands for the correlation of the two.
    """
    if model.covariate_model is None:
        return []
    design, of_g, of_x = model.design, model.solution, model.covariate_model.solution
    diagonal, biases = of_g.equations.gram.diagonal, []
    for term, indices in zip(design.terms, design.term_columns, strict=True):
        columns = indices[~design.is_unpenalized[indices]]
        if term.smooth.is_random or not len(columns):
            continue
        variance, others = (
            own.variances[columns] @ diagonal[columns] * own.dispersion.diagonal()
            for own in (of_g, of_x)
        )
        slopes = np.sqrt(variance / (others + 1e-300))
        remainders = of_x.coefficients[columns].T @ model.instruments.imbalances[columns]
        correlation = of_g.factor.edf[columns].sum() / design.row_count
        biases.append(correlation * slopes[:, None] * remainders)
    return biases
