"""Totals, differences and contrasts with their intervals, by the delta method on `JointErrors`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse, special
lazy from scipy import spatial

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.new_data import NewData
from manifold_plm.data.responses import IDENTITY, LOG, LOGIT, Link
from manifold_plm.inference.levels import critical_value, critical_values
from manifold_plm.inference.posterior import JointErrors, compute_contrast_df
from manifold_plm.terms.basis import Basis
from manifold_plm.terms.function import AdditiveFunction
from manifold_plm.terms.local import LocalBasis

INTERVAL_COLUMNS = ("estimate", "se", "lower", "upper")
# Pairs of draws of opposite sign, whose median gives the shift of a total to about a tenth of it.
_SHIFT_PAIR_COUNT = 32
# For each link: the link function, and the derivative of its inverse in terms of the mean.
_LINK_FUNCTIONS: dict[Link, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]] = {
    IDENTITY: (np.asarray, np.ones_like),
    LOG: (lambda mean: np.log(np.maximum(mean, 1e-300)), np.asarray),
    LOGIT: (lambda mean: special.logit(mean.clip(1e-300, 1 - 1e-16)), lambda p: p * (1 - p)),
}


def apply_link(link: Link, mean: Floats) -> Floats:
    """Return the linear predictor at which the mean is `mean`."""
    return _LINK_FUNCTIONS[link][0](mean)


def compute_link_slopes(link: Link, mean: Floats) -> Floats:
    """Return the derivative of the mean with respect to the linear predictor."""
    return _LINK_FUNCTIONS[link][1](mean)


def compute_intervals(
    errors: JointErrors, estimates: Floats, loadings: Floats, alpha: float, link: Link = IDENTITY
) -> Floats:
    """Return the `INTERVAL_COLUMNS`, with limits that are symmetric on the scale of `link`."""
    variances, df = errors.compute_variances(loadings)
    stds, centres = np.sqrt(variances), apply_link(link, estimates)
    slopes = np.maximum(compute_link_slopes(link, estimates), 1e-300)
    half_widths = critical_values(alpha, df) * stds / slopes
    limits = link.inverse(centres - half_widths), link.inverse(centres + half_widths)
    return np.column_stack([estimates, stds, *limits])


def sum_predictions(
    errors: JointErrors,
    function: AdditiveFunction,
    link: Link,
    rows: NewData,
    linear: Floats,
    weights: Floats,
    codes: Integers,
) -> Floats:
    """Return what `compute_total_intervals` needs of each of the groups ``range(codes[-1] + 1)``.

    `linear` is the linear predictor of `rows`, and `codes` are sorted. The results of several
    blocks of one group add up.
    """
    pool = sparse.csr_array((weights, (codes, np.arange(len(codes)))))
    means = link.inverse(linear)
    slopes = sparse.csr_array(pool * compute_link_slopes(link, means))
    omitted = errors.compute_omitted_loadings(function, rows)
    changes = np.zeros((pool.shape[0], 2 * _SHIFT_PAIR_COUNT))
    if link is not IDENTITY and len(unknown := np.flatnonzero(omitted.any(axis=1))):
        normals = np.random.default_rng(0).standard_normal((omitted.shape[1], _SHIFT_PAIR_COUNT))
        drawn = linear[unknown, None] + omitted[unknown] @ np.hstack([normals, -normals])
        changes = pool[:, unknown] @ (link.inverse(drawn) - means[unknown, None])
    fitted = errors.multiply_basis(function, rows.t, rows.x, slopes)
    return np.column_stack([pool.sum(axis=1), pool @ means, changes, fitted, slopes @ omitted])


def compute_total_intervals(errors: JointErrors, link: Link, sums: Floats, alpha: float) -> Floats:
    """Return the `INTERVAL_COLUMNS` for each row of `sum_predictions`.

    The limits are those of the weighted mean on the scale of the link, so they stay in range. Under
    a link, errors in gaps and at unseen levels do not average out of a sum, as E exp(ε) > 1. So the
    limits extend to hold the interval about the median of the total under those errors too.
    """
    weights, sums = sums[:, :1], sums[:, 1:] / np.maximum(sums[:, :1], 1e-300)
    means, changes, loadings = np.hsplit(sums, [1, 1 + 2 * _SHIFT_PAIR_COUNT])
    table = compute_intervals(errors, means[:, 0], loadings, alpha, link)
    medians = np.median(apply_link(link, means + changes), axis=1)
    shifts = (medians - apply_link(link, means[:, 0]))[:, None]
    extensions = np.hstack([np.minimum(shifts, 0), np.maximum(shifts, 0)])
    table[:, 2:] = link.inverse(apply_link(link, table[:, 2:]) + extensions)
    return table * weights


def remove_nuggets(function: AdditiveFunction) -> AdditiveFunction:
    """Return `function` without the local levels whose functions do not overlap.

    Such a level is an independent effect for each cluster of points. It has no derivative, but only
    the steep sides of its functions.
    """

    def is_nugget(basis: Basis) -> bool:
        if not isinstance(basis, LocalBasis):
            return False
        distances = spatial.KDTree(basis.centres.T).query(basis.centres.T, [2])[0]
        return bool(np.median(distances) > basis.support)

    terms = (
        replace(term, components=tuple(c for c in term.components if not is_nugget(c.basis)))
        for term in function.terms
    )
    return replace(function, terms=tuple(terms))


def compute_contrasts(
    beta: Floats, covariance: Any, contrasts: Floats, constants: Floats, alpha: float
) -> dict[str, Floats]:
    """Return the `INTERVAL_COLUMNS` of ``contrasts @ β + constants``, and the p-values for zero."""
    estimates, df = contrasts @ beta + constants, compute_contrast_df(covariance, contrasts)
    stds = np.sqrt(np.maximum(np.vecdot(contrasts @ covariance.matrix, contrasts), 1e-300))
    half_widths = critical_value(alpha, df) * stds
    columns = estimates, stds, estimates - half_widths, estimates + half_widths
    pvalues = 2 * special.stdtr(df, -np.abs(estimates) / stds)
    return dict(zip(INTERVAL_COLUMNS, columns, strict=True)) | {"pvalue": pvalues}
