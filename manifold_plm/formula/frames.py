"""Columns as the code of a formula receives them."""

from typing import Literal

import pandas as pd

from manifold_plm.data.columns import as_numbers, inferred
from manifold_plm.data.table import Table

type Kind = Literal["number", "text", "date", "duration"]
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("string", "mixed", "mixed-integer", "bytes"), "text"),
    **dict.fromkeys(("datetime64", "datetime", "date", "period"), "date"),
    **dict.fromkeys(("timedelta64", "timedelta"), "duration"),
}


def plain_columns(data: Table, names: list[str]) -> dict[str, pd.Series]:
    """Return columns to compute with: no row labels, and no integers that could overflow."""
    return {name: _plain(inferred(data[name]), name, data.index) for name in names}


def _plain(column: pd.Series, name: str, index: pd.Index) -> pd.Series:
    if column.dtype.kind == "b" and not column.hasnans:
        column = column.astype(bool)
    elif column.dtype.kind in "biuf" or pd.api.types.infer_dtype(column) == "decimal":
        return pd.Series(as_numbers(column, name, index))
    elif isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object)
    return column.reset_index(drop=True)


def kind_of(column: pd.Series) -> Kind:
    """What a column holds, so that a code such as 007 can be read alike in another file."""
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return _KINDS.get(pd.api.types.infer_dtype(values), "number")
