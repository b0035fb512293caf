"""Coordinates that are not given as numbers: dates, compass words and clocks."""

from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.data.angles import periods_of, read_angles
from manifold_plm.data.columns import is_temporal
from manifold_plm.data.dates import as_time
from manifold_plm.data.frames import normalize_dtype
from manifold_plm.geometry.protocol import Manifold, factors_of
from manifold_plm.geometry.registry import manifold_factory

# The start of a date in any order of fields, so that 31/01/2024 gets the error for dates.
DATE_PATTERN = r"\s*\d{1,4}([-/.])\w{1,3}\1\d{1,4}"


def is_euclidean(manifold: Manifold) -> bool:
    """Whether this is the manifold that is registered as ``euclidean``."""
    return type(manifold) is manifold_factory("euclidean")


def holds_dates(column: pd.Series) -> bool:
    """Whether a column is temporal, or is text whose first value has the form of a date."""
    if column.dtype.kind != "O" or is_temporal(column):
        return is_temporal(column)
    return bool(column.dropna()[:1].astype(str).str.match(DATE_PATTERN).any())


def convert_to_days(column: pd.Series, name: str, index: pd.Index | None) -> pd.Series:
    """Return dates as days since 1970-01-01 UTC, durations in days, and other columns unchanged."""
    if not holds_dates(column):
        return column
    if pd.api.types.infer_dtype(column) == "timedelta":
        column = pd.to_timedelta(column)
    values: Any = as_time(column, repr(name), index)
    if values.dtype.kind == "M":
        values = pd.to_datetime(values, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    return (values / np.timedelta64(1, "D")).set_axis(column.index).rename(column.name)


def convert_coordinates(t: Any, manifold: Manifold) -> Any:
    """Convert the angles and the dates among the columns of the argument `t` to numbers."""
    if manifold.n_coords == 1 and isinstance(t, pd.Series):
        return _convert_column(t, 0, manifold)
    if manifold.n_coords == 1 and not isinstance(t, list | tuple) and np.ndim(t) == 1:
        return _convert_column(pd.Series(np.asarray(t)), 0, manifold).to_numpy()
    if not isinstance(t, pd.DataFrame) or all(dtype.kind in "biuf" for dtype in t.dtypes):
        return t
    columns = [_convert_column(t.iloc[:, j], j, manifold) for j in range(t.shape[1])]
    return pd.concat(columns, axis=1).set_axis(t.columns, axis=1)


def _convert_column(column: pd.Series, position: int, manifold: Manifold) -> pd.Series:
    column = normalize_dtype(column)
    if column.dtype.kind in "biuf":
        return column
    for factor, positions in factors_of(manifold):
        if positions.start <= position < positions.stop and is_euclidean(factor):
            return convert_to_days(column, str(column.name or "t"), column.index)
    return read_angles(column, periods_of(manifold).get(position, 0))
