"""Where a sample's time comes from, and the length of stretch that a user may set."""

from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.arrays import Floats
from manifold_plm.errors import InputError

# Fewer dates label batches, not a series, and would leave the errors almost no degrees of freedom.
FEWEST_DATES = 16
# The residuals of one stretch sum to zero, and those of two mirror each other.
FEWEST_STRETCHES = 3
TIME_BLOCK = "time_block= (or --time-block)"


def declares_none(time: Any) -> bool:
    """Whether `time` is False, by which the user says that order does not matter."""
    if not isinstance(time, bool | np.bool_):
        return False
    if time:
        raise InputError(
            "time=True does not say when each row was observed. Give the time stamps, or "
            "range(n) for rows that are in order."
        )
    return True


def date_index(index: pd.Index | None) -> pd.Index | None:
    """The dates that label the rows, alone or as one level among others, if they can be time."""
    if index is None:
        return None
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    kinds = ("datetime64", "datetime", "date", "period", "timedelta64")
    dated = [level for level in levels if level.inferred_type in kinds]
    if len(dated) != 1 or dated[0].hasnans or dated[0].nunique() < FEWEST_DATES:
        return None
    return dated[0]


def block_length(time_block: Any, time: Any, stamps: Floats | None) -> float | None:
    """Return `time_block` in the unit of `stamps`, which are the user's `time` as numbers."""
    if time_block is None:
        return None
    if stamps is None:
        raise InputError(f"{TIME_BLOCK} needs time stamps. Give them with time= (or --time).")
    length = _as_number(time_block)
    if time.dtype.kind in "biuf":
        wanted = "a positive number in the unit of time, which holds numbers"
    else:
        wanted = "a positive duration such as '90D' or '12h', as time holds dates"
        length = _as_seconds(time_block) if np.isnan(length) else np.nan
    if not 0 < length < np.inf:
        raise InputError(f"{TIME_BLOCK} must be {wanted}; got {time_block!r}.")
    if len(np.unique((stamps - stamps.min()) // length)) < FEWEST_STRETCHES:
        raise InputError(
            f"{TIME_BLOCK} of {time_block} cuts the data into fewer than {FEWEST_STRETCHES} "
            "stretches. Give a shorter one, or leave it out."
        )
    return length


def _as_number(value: Any) -> float:
    if isinstance(value, bool | np.timedelta64) or not isinstance(value, Real | str):
        return np.nan
    try:
        return float(value)
    except ValueError:
        return np.nan


def _as_seconds(value: Any) -> float:
    if not isinstance(value, str | timedelta | np.timedelta64):
        return np.nan
    try:
        return float(pd.Timedelta(value).total_seconds())
    except ValueError, OverflowError:
        return np.nan
