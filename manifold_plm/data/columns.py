"""Whatever holds a user's numbers, turned into labelled float arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from manifold_plm.arrays import Floats, Mask
from manifold_plm.data.cells import CellError, entry_names, holds_arrays, source_names, stack_cells
from manifold_plm.data.frames import convert_foreign, is_foreign, normalize_dtype
from manifold_plm.errors import InputError

# Sums of squares and products of larger values would overflow.
LARGEST = 1e100
TEMPORAL_TYPES = ("datetime64", "datetime", "date", "period", "timedelta64", "timedelta")


@dataclass(frozen=True)
class Columns:
    """Numbers of shape (n, k), with NaN for missing values, and the labels that the user gave.

    If each row was given as one matrix, `shape` is that of the matrices.
    """

    values: Floats
    names: tuple[str, ...]
    index: pd.Index | None = None
    shape: tuple[int, ...] | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Mask) -> Columns:
        """Keep the marked rows under their present labels."""
        index = pd.RangeIndex(len(self)) if self.index is None else self.index
        return replace(self, values=self.values[rows], index=index[rows])

    def place(self, row: int, column: int | None = None) -> str:
        """Name a row, and one or all of its columns, for a message."""
        names = self.names if column is None else self.names[column : column + 1]
        return f"{quote(names)}, {row_name(self.index, row)}"


def quote(names: Sequence[Any], most: int = 12) -> str:
    """List names for a message."""
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def listed(names: Sequence[str], most: int = 24) -> str:
    """List the columns of a smooth term for its title."""
    names = source_names(names)
    return ", ".join(names if len(names) <= most else [names[0], "…", names[-1]])


def row_name(index: pd.Index | None, row: int) -> str:
    """Name the row at a position by the user's label."""
    if index is None:
        return f"row {row}"
    return f"{index.name if isinstance(index.name, str) else 'row'} {index[row]}"


def default_names(role: str, count: int) -> tuple[str, ...]:
    """Name unlabelled columns as statsmodels does: x1, x2, …."""
    if count == 1 and role != "x":
        return (role,)
    return tuple(f"{role}{j}" for j in range(1, count + 1))


def read_columns(data: Any, role: str) -> Columns:
    """Copy an array, list, Series or DataFrame into floats; `role` names it in messages.

    A result computes lazily, so it must not share memory that the user may change.
    """
    if isinstance(data, Columns):
        return data
    if is_foreign(data):
        return replace(read_columns(convert_foreign(data), role), index=None)
    join = join_coordinates if role == "t" else join_columns
    if isinstance(data, pd.Series):
        name = default_names(role, 1)[0] if data.name is None else str(data.name)
        return join([normalize_dtype(data)], (name,), data.index)
    if isinstance(data, dict) or (isinstance(data, np.ndarray) and data.dtype.names):
        raise InputError(f"{role} has named fields. Pass pandas.DataFrame({role}) instead.")
    if isinstance(data, pd.DataFrame):
        unnamed = isinstance(data.columns, pd.RangeIndex)
        names = default_names(role, data.shape[1]) if unnamed else tuple(map(str, data.columns))
        return join([normalize_dtype(column) for _, column in data.items()], names, data.index)
    array = _as_table(data, role)
    shape = array.shape[1:] if array.ndim == 3 and min(array.shape[1:]) > 1 else None
    array = array.reshape(len(array), math.prod(array.shape[1:]))  # a matrix is flattened by rows
    if array.dtype.kind in "biuf" or not array.size:
        values = np.array(array, dtype=float, order="C")
    else:
        names = default_names(role, array.shape[1])
        joined = join([pd.Series(column) for column in array.T], names, None)
        values, shape = joined.values, shape or joined.shape
    return Columns(values, default_names(role, values.shape[1]), None, shape)


def join_coordinates(
    columns: Sequence[pd.Series], names: tuple[str, ...], index: pd.Index | None
) -> Columns:
    """Like `join_columns`, but a column of vectors or matrices gives all of their entries."""
    if not any(map(holds_arrays, columns)):
        return join_columns(columns, names, index)
    blocks, labels = [], []
    for column, name in zip(columns, names, strict=True):
        try:
            block = stack_cells(column) if holds_arrays(column) else as_numbers(column, name, index)
        except CellError as error:
            place = f"{name!r}, {row_name(index, error.row)}"
            raise InputError(f"{place}: {error.problem}. Correct it or drop the row.") from None
        blocks.append(block.reshape(len(block), -1))
        labels += entry_names(name, block.shape[1:]) if block.ndim > 1 else [name]
    shape = block.shape[1:] if len(blocks) == 1 and block.ndim == 3 else None
    return Columns(np.hstack(blocks), tuple(labels), index, shape)


def join_columns(
    columns: Sequence[pd.Series], names: tuple[str, ...], index: pd.Index | None
) -> Columns:
    """Copy pandas columns of any numeric kind into one float array."""
    values = np.empty((len(columns[0]) if index is None else len(index), len(columns)))
    for j, (column, name) in enumerate(zip(columns, names, strict=True)):
        values[:, j] = as_numbers(column, name, index)
    return Columns(values, names, index)


def inferred(column: pd.Series) -> pd.Series:
    """The column in a dtype of its own, if it holds Python objects that are all of one kind."""
    return column.infer_objects() if column.dtype == object else column


def is_temporal(column: pd.Series) -> bool:
    """Whether a column holds dates, periods or durations, in their own dtype or as objects."""
    return column.dtype.kind in "mMO" and pd.api.types.infer_dtype(column) in TEMPORAL_TYPES


def as_numbers(column: pd.Series, name: str, index: pd.Index | None) -> Floats:
    """Return the floats that a column holds, or name the first value that is not a number."""
    if is_temporal(column):
        raise DateError(
            f"{name!r} holds dates or durations. Make it a coordinate of euclidean, or turn it "
            "into numbers, such as days since the start or the day of the year."
        )
    if holds_arrays(column):
        raise InputError(
            f"{name!r} holds vectors or matrices, which only the points of a manifold can be. "
            "Give each entry a column of its own."
        )
    if column.dtype.kind not in "biufc":
        held = column.astype(object)
        column = pd.to_numeric(held, errors="coerce")
        unread = (column.isna() & held.notna()).to_numpy()
        if unread.any():
            row = int(unread.argmax())
            refuse_text(name, row_name(index, row), held.iloc[row])
    if column.dtype.kind == "c":
        raise InputError(f"{name!r} holds complex numbers. Give each part a column of its own.")
    return column.to_numpy(dtype=float, na_value=np.nan)


class DateError(InputError):
    """A column that should hold numbers holds dates or durations."""


class TextError(InputError):
    """A column that should hold numbers holds text. `cause` is the message without its remedy."""

    cause: str
    value: Any


def refuse_text(name: str, row: str, value: Any) -> NoReturn:
    """Say which value keeps a column from being numeric."""
    cause = f"{name!r}, {row}: {value!r} is not a number."
    error = TextError(
        f"{cause} Correct it, or read the file with pandas' na_values= or decimal=. "
        f"For a factor, write C({name}) in fit_formula."
    )
    error.cause, error.value = cause, value
    raise error


def require_finite(columns: Columns) -> None:
    """Refuse missing, infinite and overflowing values."""
    values = columns.values
    if values.size == 0 or (values.min() > -LARGEST and values.max() < LARGEST):
        return
    row, column = divmod(int(np.argmin(np.abs(values) < LARGEST)), values.shape[1])
    value = values[row, column]
    if np.isnan(value):
        problem = "the value is missing (NaN). Drop the row, or let fit_formula drop it"
    elif np.isinf(value):
        problem = "the value is infinite. Correct it or drop the row"
    else:
        problem = f"{value:g} is too large to compute with. Rescale the column or drop the row"
    raise InputError(f"{columns.place(row, column)}: {problem}.")


def shared_index(**parts: Any) -> pd.Index | None:
    """Return the row labels of the parts, which must agree in length and in any labels."""
    given = {role: part for role, part in parts.items() if part is not None}
    if len({len(part) for part in given.values()}) > 1:
        counts = ", ".join(f"{role} has {len(part)}" for role, part in given.items())
        raise InputError(
            f"The numbers of rows differ: {counts}. Each needs a row for every case, with its "
            "columns side by side."
        )
    labelled = [
        (role, part.index)
        for role, part in given.items()
        if isinstance(getattr(part, "index", None), pd.Index)
    ]
    if not labelled:
        return None
    first, index = labelled[0]
    for role, other in labelled[1:]:
        if not index.equals(other):
            pairs = enumerate(zip(index, other, strict=True))
            row = next((i for i, (a, b) in pairs if a != b), 0)
            raise InputError(
                f"The indexes of {first} and {role} disagree, first at position {row} "
                f"({index[row]} and {other[row]}). Align them, or pass .to_numpy() to match rows "
                "by position."
            )
    return index


def _as_table(data: Any, role: str) -> np.ndarray:
    if hasattr(data, "toarray"):
        raise InputError(f"{role} is sparse. Pass {role}.toarray() instead.")
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(data.mask, np.nan, data.data)
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError(
            f"The rows of {role} differ in length. Pass a rectangular array."
        ) from None
    if array.ndim == 0 and array.dtype.kind not in "biuf":
        raise InputError(
            f"{role} must be an array of numbers, not {data!r}. To name columns, use fit_formula."
        )
    return np.atleast_1d(array)
