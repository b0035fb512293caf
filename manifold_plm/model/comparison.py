"""A fit beside its robust or classical twin and a fit without g, on the same rows and folds."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from manifold_plm.data.identify import require_spread
from manifold_plm.data.responses import LOG
from manifold_plm.data.sample import Sample
from manifold_plm.data.smooths import Line, Smooth
from manifold_plm.fitting.estimator import estimate_mm
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.losses import choose_loss, compute_losses
from manifold_plm.inference.resample import (
    check_fold_count,
    find_hardest_blocks,
    held_out_errors,
    on_scale_of_y,
)
from manifold_plm.progress import progress
from manifold_plm.robust.location import median


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Fits of the same rows, as columns.

    These are "robust", "least squares" and "without g"; with a log link "robust", "classical" and
    "without g"; and for a probability or a quantile "with g" and "without g".

    Attributes
    ----------
    table : pandas.DataFrame
        Held-out errors, weighted by the prior weights, and the degrees of freedom of g.
    params, bse : pandas.DataFrame
        β̂ and its standard errors, all of the sandwich form.
    errors : pandas.DataFrame
        y less its held-out prediction, for each row.
    folds : pandas.Series
        The fold of each row.
    """

    table: pd.DataFrame
    params: pd.DataFrame
    bse: pd.DataFrame
    errors: pd.DataFrame
    folds: pd.Series

    def __repr__(self) -> str:
        return self._shown().to_string()

    def _repr_html_(self) -> str:
        return self._shown().to_html(border=0, classes="tex2jax_ignore mathjax_ignore")

    def _shown(self) -> pd.DataFrame:
        slopes = self.params.map("{:.4g}".format) + self.bse.map(" ({:.2g})".format)
        return pd.concat([slopes, self.table.map("{:.4g}".format)])


def compare(fit: Analysis, n_folds: int) -> Comparison:
    """See `Result.compare`."""
    sample, n_folds = fit.sample, check_fold_count(n_folds)
    if sample.additive:
        require_spread(sample, robust=True)
    blocks, own_errors = find_hardest_blocks(sample, fit.estimate, fit.refit, n_folds)
    folds, loss = blocks % n_folds, choose_loss([sample])
    cov_type = "sandwich" if fit.dependence.independent else fit.dependence.kind
    table, params, bse, errors = {}, {}, {}, {}
    for name, variant in progress(_list_variants(fit).items(), label="Comparing"):
        other, working_errors = fit, own_errors
        if variant is not None:
            estimate = estimate_mm(variant, None)
            other = Analysis(estimate.imputed_sample or variant, estimate, estimate_mm)
            working_errors = held_out_errors(other.sample, estimate, estimate_mm, folds)
        params[name] = other.estimate.beta
        bse[name] = np.sqrt(np.diag(other.covariance(cov_type).matrix))
        errors[name] = on_scale_of_y(other.sample, other.estimate, working_errors)
        sizes, weights = np.abs(errors[name]), sample.weights
        losses = compute_losses(sample, errors[name], loss)
        table[name] = {
            **(
                {} if sample.additive else {f"held-out {loss} loss": weights @ losses / len(losses)}
            ),
            "held-out mean absolute error": np.average(sizes, weights=weights),
            "held-out median absolute error": median(sizes, weights),
            "held-out root mean squared error": np.average(sizes**2, weights=weights) ** 0.5,
            "degrees of freedom of g": other.estimate.hat_values.sum(),
        }
    names = list(sample.x_names)
    return Comparison(
        pd.DataFrame(table),
        pd.DataFrame(params, names),
        pd.DataFrame(bse, names),
        pd.DataFrame(errors, sample.index),
        pd.Series(folds, sample.index, name="fold"),
    )


def _list_variants(fit: Analysis) -> dict[str, Sample | None]:
    """Return the sample behind each column, or None for `fit` itself."""
    sample = fit.sample
    variants: dict[str, Sample | None] = {"with g": None}
    is_robust = fit.estimate.robust if sample.additive else sample.robust
    if sample.additive:
        robust, classical = (
            replace(sample, family=family, robust=True) for family in ("robust", "gaussian")
        )
        sample, name = robust if is_robust else classical, "least squares"
    else:
        robust, classical, name = (
            replace(sample, robust=True),
            replace(sample, robust=False),
            "classical",
        )
    if (original := sample.original) is not None:  # a classical fit imputes nothing
        classical = replace(original, family=classical.family, robust=classical.robust)
    if sample.additive or sample.link is LOG:
        variants = (
            {"robust": None, name: classical} if is_robust else {"robust": robust, name: None}
        )
    # The same family on a single point of t estimates the same kind of value, with a constant g.
    t, smooths = np.zeros((len(sample.y), 1)), (Smooth("g", Line(), (0,)),)
    constant = replace(sample, t=t, manifold=Line(), t_names=("",), smooths=smooths)
    return variants | {"without g": constant}
