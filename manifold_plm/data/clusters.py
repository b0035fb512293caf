"""Group labels and time stamps, as users hold them, turned into numbers."""

from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.columns import Columns, require_finite, row_name
from manifold_plm.data.frames import convert_foreign, is_foreign, normalize_dtype
from manifold_plm.errors import InputError


def one_column(data: Any, role: str) -> Any:
    """Return `data` as a Series, or as a one-dimensional array if it has no row labels."""
    if is_foreign(data):
        return one_column(convert_foreign(data), role).array
    if isinstance(data, pd.DataFrame) and data.shape[1] == 1:
        data = data.iloc[:, 0]
    if isinstance(data, pd.Series):
        return normalize_dtype(data)
    if isinstance(data, pd.MultiIndex):
        return data.to_flat_index().array
    if np.ndim(data) != 1:
        raise InputError(f"{role} must be one column, with a value for each row.")
    return pd.Series(data).array


def cluster_codes(groups: Any, index: pd.Index | None) -> Integers:
    """Number the clusters in the sorted order of their labels."""
    codes, labels = pd.factorize(pd.Series(groups), sort=True)
    if codes.min() < 0:
        raise InputError(
            f"groups, {row_name(index, int(codes.argmin()))}: the label is missing. Drop the row."
        )
    if len(labels) < 2:
        raise InputError("groups puts every row in one cluster. Give several, or leave it out.")
    return codes


def time_stamps(stamps: Any, index: pd.Index | None) -> Floats:
    """Return numbers as they are, and dates and durations as seconds."""
    if stamps.dtype.kind == "M":
        stamps = pd.to_datetime(stamps, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    if stamps.dtype.kind == "m":
        stamps = stamps / pd.Timedelta(seconds=1)
    seconds = stamps.to_numpy(dtype=float, na_value=np.nan, copy=True)
    require_finite(Columns(seconds[:, None], ("time",), index))
    if seconds.min() == seconds.max():
        raise InputError("time is the same in every row. Give each row's own, or leave it out.")
    return seconds
