"""The rows that stand out, and why."""

from numbers import Real

import numpy as np
import pandas as pd

from manifold_plm.errors import InputError
from manifold_plm.families.noise import OUTLIER_THRESHOLD
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.remote_x import remote_in_x

_REJECTED = 0.01


def outlier_table(fit: Analysis, threshold: float) -> pd.DataFrame:
    if not isinstance(threshold, Real) or not 0 < threshold < np.inf:
        raise InputError(f"threshold must be a positive number of scales, not {threshold!r}.")
    sample, estimate = fit.sample, fit.estimate
    if sample.quantile is not None:
        raise InputError(
            "A quantile asks only on which side of it a row lies, so no row is an outlier to it. "
            "For outliers, fit again without the quantile."
        )
    z, guard = fit.standardised, estimate.design_weights / sample.weights
    # Among heavy tails the score rejects rows sooner, and the usual list must hold those too.
    rejected = (estimate.weights < _REJECTED) & (guard > 0)
    beyond = (np.abs(z) > threshold) | (rejected & (threshold <= OUTLIER_THRESHOLD))
    is_imputed = np.less(sample.imputation_weights, 1)
    flags = {
        "response": beyond & (np.abs(fit.resid) > fit.rounding),
        "leverage": (guard < 0.5) | is_imputed | remote_in_x(sample, estimate, threshold),
        "isolated": estimate.isolated,
    }
    rows = np.flatnonzero(np.any(list(flags.values()), axis=0))
    reasons = [", ".join(name for name in flags if flags[name][row]) for row in rows]
    columns = {"resid": fit.resid, "z": z, "weight": estimate.weights * guard, **flags}
    return pd.DataFrame(
        {
            "reason": pd.array(reasons, dtype=str),
            **{name: values[rows] for name, values in columns.items()},
            "row": rows,
        },
        index=sample.index[rows],
    )
