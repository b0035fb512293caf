"""Refits on parts of the sample."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy import linalg

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.identify import SPARE_ROWS
from manifold_plm.data.sample import Sample
from manifold_plm.data.stretches import blockings
from manifold_plm.data.subsets import take_columns, take_rows
from manifold_plm.errors import InputError
from manifold_plm.fitting.estimate import Estimate

type Refit = Callable[[Sample, Any], Estimate]


def identified_columns(x: Floats) -> Integers:
    """The columns that remain when those that are constant or collinear are dropped."""
    varying = np.flatnonzero(np.ptp(x, axis=0) > 0)
    if len(varying) < 2:
        return varying
    centred = x[:, varying] - x[:, varying].mean(axis=0)
    triangle, order = linalg.qr(centred / np.linalg.norm(centred, axis=0), mode="r", pivoting=True)
    return np.sort(varying[order[: np.count_nonzero(np.abs(np.diag(triangle)) > 1e-10)]])


def shuffled_ranks(sample: Sample) -> Integers:
    """A seeded random rank for each row, which does not depend on the order of the rows."""
    first = np.ascontiguousarray(sample.t[:, 0])
    order, ranks = np.argsort(first), np.empty(len(first), dtype=np.intp)
    # Only rows that tie need the far slower sort by two keys.
    same = np.diff(first[order]) == 0
    tied = np.append(same, False) | np.append(False, same)
    rows = np.sort(order[tied])
    order[tied] = rows[np.lexsort((sample.y[rows], first[rows]))]
    ranks[order] = np.random.default_rng(0).permutation(len(ranks))
    return ranks


def check_fold_count(n_folds: Any) -> int:
    """Return `n_folds` if it is valid."""
    if not isinstance(n_folds, Integral) or n_folds < 2:
        raise InputError(f"n_folds must be a whole number of at least 2, not {n_folds!r}.")
    return int(n_folds)


def find_hardest_blocks(
    sample: Sample, estimate: Estimate, refit: Refit, n_folds: int
) -> tuple[Integers, Floats]:
    """Return each row's block, and the held-out errors in the folds ``blocks % n_folds``.

    Blocks are single rows, groups or stretches of time; with both, whichever are harder to predict.
    Rows that depend on each other across folds can only make the errors look smaller.
    """
    ways = blockings(sample) or [shuffled_ranks(sample)]
    tried = [(own, held_out_errors(sample, estimate, refit, own % n_folds)) for own in ways]
    return max(tried, key=lambda pair: np.median(np.abs(pair[1])))


def working_response(sample: Sample, estimate: Estimate) -> Floats:
    """What the linear predictor, without any offset, was fitted to."""
    if sample.additive:
        return sample.y - sample.offset
    return sample.x @ estimate.beta + estimate.g + estimate.resid


def on_scale_of_y(sample: Sample, estimate: Estimate, errors: Floats) -> Floats:
    """Turn errors of the working response into y less its prediction."""
    if sample.additive:
        return errors
    return sample.y - sample.link.inverse(
        working_response(sample, estimate) - errors + sample.offset
    )


def held_out_errors(sample: Sample, estimate: Estimate, refit: Refit, folds: Integers) -> Floats:
    """The working response less its prediction from the other folds, at one bandwidth."""
    errors, response = np.empty(len(sample.y)), working_response(sample, estimate)
    for fold in np.flatnonzero(np.bincount(folds)):
        out = folds == fold
        if np.count_nonzero(~out) < len(sample.x_names) + SPARE_ROWS:
            raise InputError(
                "Too few rows remain to refit when a fold is held out. "
                "This needs more rows, or smaller groups."
            )
        # A rare level may lie wholly in the fold. Its coefficient then stays as it was on all rows.
        kept = np.isin(np.arange(len(estimate.beta)), identified_columns(sample.x[~out]))
        known = sample.x[:, ~kept] @ estimate.beta[~kept]
        whole = replace(take_columns(sample, kept), offset=sample.offset + known)
        part = refit(take_rows(whole, ~out), estimate.bandwidth)
        g = part.g_hat.evaluate(whole.t[out])[0]
        errors[out] = response[out] - known[out] - whole.x[out] @ part.beta - g
    return errors
