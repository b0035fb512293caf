"""Confidence levels and their critical values."""

from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from manifold_plm.arrays import Floats
from manifold_plm.errors import InputError

# The logarithm of a critical value is nearly linear in 1 / df.
_INVERSE_DF = np.linspace(1e-9, 1, 129)


def check_alpha(alpha: float) -> float:
    # A confidence level given by mistake would yield a plausible but far too narrow interval.
    if not isinstance(alpha, Real) or not 0 < alpha <= 0.5:
        raise InputError(
            f"alpha must be above 0 and at most 0.5, such as 0.05 for 95%; got {alpha!r}."
        )
    return float(alpha)


def critical_value(alpha: float, df: Any) -> Any:
    """The value that |t| exceeds with probability `alpha`."""
    return -special.stdtrit(df, check_alpha(alpha) / 2)


def critical_values(alpha: float, df: Floats) -> Floats:
    """The same for many `df` from one up, within 0.01% at usual levels, from a table."""
    return np.exp(np.interp(1 / df, _INVERSE_DF, _log_critical_values(alpha)))


@lru_cache(maxsize=8)
def _log_critical_values(alpha: float) -> Floats:
    return np.log(critical_value(alpha, 1 / _INVERSE_DF))


def confidence_limits(beta: Floats, matrix: Floats, df: Floats, alpha: float) -> Floats:
    """The lower and upper limits, in a row for each coefficient."""
    return beta[:, None] + np.outer(critical_value(alpha, df) * np.sqrt(np.diag(matrix)), [-1, 1])
