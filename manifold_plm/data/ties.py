"""Rows that share a point, and responses that share a value."""

import numpy as np
import pandas as pd

from manifold_plm.arrays import Floats, Integers

_FIRST_ROWS = 4096  # as a rule, these already show that values are not nested


def ranks(values: Floats | Integers) -> Integers:
    """Number the distinct values in ascending order. Only those are sorted, and not every row."""
    return pd.factorize(values, sort=True)[0]


def a_row_of_each(codes: Integers) -> Integers:
    """For each code, one of the rows that have it."""
    row = np.zeros(codes.max() + 1, np.intp)
    row[codes] = np.arange(len(codes))
    return row


def is_nested(values: Floats | Integers, codes: Integers) -> bool:
    """Whether rows with one code share their values."""
    if len(codes) > _FIRST_ROWS and not is_nested(values[:_FIRST_ROWS], codes[:_FIRST_ROWS]):
        return False
    return bool((values[a_row_of_each(codes)][codes] == values).all())


def tie_widths(y: Floats) -> Floats | float:
    """For each row, how far its value may be from what was rounded or cut off to give it.

    That is half the way to the values that lie as many rows beyond the tie as half of it holds:
    half a step for rounded values, and more for a heap, such as one at zero.
    """
    ordered = np.sort(y)
    if (rises := ordered[1:] != ordered[:-1]).all():
        return 0.0
    starts = np.flatnonzero(np.append(True, rises))
    values, counts = ordered[starts], np.diff(starts, append=len(y))
    below = values - ordered[np.maximum(starts - (counts + 1) // 2, 0)]
    above = ordered[np.minimum(starts + counts - 1 + (counts + 1) // 2, len(y) - 1)] - values
    # The nearer side counts, for the other may hold a code for missing values.
    nearer = np.minimum(np.where(below > 0, below, above), np.where(above > 0, above, below))
    return (nearer / 2 * (counts > 1))[ranks(y)]
