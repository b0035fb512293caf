"""Columns with a vector or a matrix in each cell."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.arrays import Floats, Mask

_ARRAYS = (np.ndarray, list, tuple, pd.DataFrame, pd.Series)


class CellError(ValueError):
    """The cell at a position is unlike the others."""

    def __init__(self, problem: str, row: int) -> None:
        super().__init__(problem, row)
        self.problem, self.row = problem, row


def holds_arrays(column: Any) -> bool:
    """Whether this is a pandas column whose first value is a vector or a matrix."""
    if not isinstance(column, pd.Series) or column.dtype.kind != "O":
        return False
    return isinstance(next((cell for cell in column if not _is_absent(cell)), None), _ARRAYS)


def stack_cells(column: pd.Series) -> Floats:
    """One array of shape (n, ...), with NaN throughout for an absent cell."""
    stacked: Any = None
    for row, cell in enumerate(column):
        if _is_absent(cell):
            continue
        nested = isinstance(cell, np.ndarray) and cell.dtype == object  # as Parquet gives it
        try:
            values = np.asarray(cell.tolist() if nested else cell)
            values = values.astype(
                float, casting="unsafe" if values.dtype == object else "same_kind"
            )
        except TypeError, ValueError:
            raise CellError("this is no vector or matrix of real numbers", row) from None
        if stacked is None:
            stacked = np.full((len(column), *values.shape), np.nan)
        if values.shape != stacked.shape[1:]:
            raise CellError(f"this has shape {values.shape}, after {stacked.shape[1:]}", row)
        stacked[row] = values
    return stacked


def absent_in(column: pd.Series) -> Mask:
    """Mark the missing values."""
    return np.asarray(column.array.isna())


def gaps_in(column: pd.Series) -> Mask:
    """Mark the missing values, and the vectors and matrices that hold one."""
    if not holds_arrays(column):
        return absent_in(column)
    return np.array([np.any(pd.isna(np.asarray(cell, object))) for cell in column])


def entry_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """Name each entry of a column's cells, as in cov[0,1]."""
    return [f"{name}[{','.join(map(str, at))}]" for at in np.ndindex(shape)]


def source_names(names: Iterable[str]) -> list[str]:
    """Undo `entry_names`."""
    return list(dict.fromkeys(re.sub(r"\[\d+(,\d+)*\]$", "", name) for name in names))


def _is_absent(cell: Any) -> bool:
    return cell is None or cell is pd.NA or (isinstance(cell, float) and math.isnan(cell))
