"""Any table as a pandas one, with its types, its nulls and the order of its categories."""

import sys
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
lazy import narwhals as nw
lazy import pyarrow as pa

from manifold_plm.errors import InputError


def is_xarray(data: Any, class_name: str) -> bool:
    """Whether `data` is of this class of xarray, which need not be installed."""
    return isinstance(data, getattr(sys.modules.get("xarray"), class_name, ()))


def is_foreign(data: Any) -> bool:
    """Whether `data` is a table or a column of another library than pandas."""
    if isinstance(data, pd.DataFrame | pd.Series) or is_xarray(data, "DataArray"):
        return False
    return is_xarray(data, "Dataset") or hasattr(data, "__arrow_c_stream__")


def convert_foreign(data: Any, names: Collection[str] = ()) -> Any:
    """Return a DataFrame or a Series; of a dataset, only any variables that are in `names`."""
    if is_xarray(
        data, "Dataset"
    ):  # any other variable would repeat the rows along its own dimensions
        data = data[[name for name in {**data.sizes, **data.variables} if name in names] or [*data]]
        widest = max(data.variables.values(), key=lambda variable: variable.ndim)
        return data.to_dataframe(list(dict.fromkeys([*widest.dims, *data.dims])))
    native: Any = None
    if not type(data).__module__.startswith("pyarrow"):  # polars needs no pyarrow
        native = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(native, nw.Series):
        return _convert_narwhals(native)
    if isinstance(native, nw.DataFrame):
        return pd.DataFrame({name: _convert_narwhals(native[name]) for name in native.columns})
    if isinstance(data, pa.ChunkedArray):
        return normalize_dtype(pd.Series(pd.arrays.ArrowExtensionArray(data)))
    table = pa.table(data)
    for index, field in enumerate(table.schema):
        if b"_PL_CATEGORICAL2" in (field.metadata or {}):  # polars orders these as text
            table = table.set_column(index, field.name, table[index].cast(pa.large_string()))
    return table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)


def convert_to_frame(data: Any, names: Collection[str] = ()) -> pd.DataFrame:
    """Return a data frame from any table, from a dict of columns, or from a single row."""
    data = convert_foreign(data, names) if is_foreign(data) else data
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame().T.infer_objects()
    if not isinstance(data, Mapping):
        raise InputError(
            f"A formula needs a data frame or a dict of columns, not {type(data).__name__}."
        )
    shapes = {name: _get_shape(value) for name, value in data.items()}
    if all(not shape or shape == (shape[0],) * 2 for shape in shapes.values()):
        return pd.DataFrame({name: [value] for name, value in data.items()})
    cells = {k: list(np.asarray(v)) if shapes[k][1:] else v for k, v in data.items()}  # matrices
    try:
        return pd.DataFrame(cells)
    except ValueError as error:
        raise InputError(f"Cannot make a data frame of the data: {error}.") from None


def normalize_dtype(column: pd.Series) -> pd.Series:
    """Replace an Arrow dtype by its counterpart in pandas."""
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    array = pa.array(column.array)
    if pa.types.is_integer(array.type) and array.null_count:
        return column.convert_dtypes(dtype_backend="numpy_nullable")
    return array.to_pandas().set_axis(column.index).rename(column.name)


def _convert_narwhals(series: Any) -> pd.Series:
    if series.dtype == nw.Enum:
        values = pd.Categorical(series.to_list(), series.dtype.categories, ordered=True)
    elif series.dtype.is_integer() and series.null_count():
        values = pd.array(series.to_list())
    else:
        values = series.to_numpy() if series.dtype.is_numeric() else series.to_list()
    return pd.Series(values, name=series.name or None)


def _get_shape(value: Any) -> tuple[int, ...]:
    try:
        return np.shape(value)
    except ValueError:  # a list of matrices, some of them absent
        return (len(value),)
