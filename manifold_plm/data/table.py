"""The columns of a data frame, as a formula reads them."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from manifold_plm.arrays import Integers, Mask
from manifold_plm.data.frames import convert_to_frame, normalize_dtype
from manifold_plm.errors import InputError


@dataclass(frozen=True, eq=False)
class Table:
    """Columns by name, under one index.

    A data frame builds a new Series at each look-up, and a new frame for each choice of columns,
    which in a small fit costs more than all the checks. A table takes each column out once.

    Attributes
    ----------
    columns : collection
        The names. A named level of the index can be read like a column too.
    index : pandas.Index
    """

    columns: Collection[Any]
    index: pd.Index
    _taken: dict[Any, pd.Series]
    _fetch: Callable[[Any], pd.Series]

    @classmethod
    def of(cls, data: Any, names: Collection[str] = ()) -> Table:
        """Wrap any table, of which only the columns in `names`, if given, will be read."""
        if isinstance(data, Table):
            return data
        data = convert_to_frame(data, names)
        return cls(data.columns, data.index.copy(), {}, partial(get_column, data))

    @classmethod
    def from_columns(cls, columns: dict[Any, pd.Series], index: pd.Index) -> Table:
        return cls(list(columns), index, columns, columns.__getitem__)

    def __len__(self) -> int:
        return len(self.index)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.columns)

    def __contains__(self, name: Any) -> bool:
        return name in self._taken or name in self.columns or name in self.index.names

    def __getitem__(self, name: Any) -> pd.Series:
        if name not in self._taken:
            self._taken[name] = self._fetch(name)
        return self._taken[name]

    def get(self, name: Any) -> pd.Series | None:
        return self[name] if name in self else None  # noqa: SIM401

    def assign(self, name: str, column: pd.Series) -> Table:
        """The table with this column added, or in place of the one of that name."""
        names = self.columns if name in self.columns else [*self.columns, name]
        return replace(self, columns=names, _taken=self._taken | {name: column})

    def select(self, names: Iterable[str]) -> Table:
        return Table.from_columns({name: self[name] for name in names}, self.index)

    def take(self, rows: Mask | Integers) -> Table:
        return self._of_arrays({name: self[name].array[rows] for name in self}, self.index[rows])

    def copy(self) -> Table:
        """A table that no change to the user's data can reach."""
        return self._of_arrays({name: self[name].array.copy() for name in self}, self.index)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({name: self[name] for name in self}, self.index, copy=False)

    def _of_arrays(self, arrays: dict[Any, Any], index: pd.Index) -> Table:
        # Without its dtype, pandas would infer another for a column of objects.
        typed = {name: (array, self[name].dtype) for name, array in arrays.items()}
        return Table(list(arrays), index, {}, partial(_labelled, typed, index))


def get_column(data: pd.DataFrame, name: Any) -> pd.Series:
    """Return a column, or else a level of the index. Identical duplicates are one column."""
    if name not in data.columns:
        return normalize_dtype(data.index.get_level_values(name).to_series(data.index))
    if isinstance(column := data[name], pd.Series):
        return normalize_dtype(column)
    first, *others = (normalize_dtype(each) for _, each in column.items())
    if not all(map(first.equals, others)):
        raise InputError(f"The data has several columns called {name!r} that differ. Rename them.")
    return first


def _labelled(typed: dict[Any, Any], index: pd.Index, name: Any) -> pd.Series:
    array, dtype = typed[name]
    return pd.Series(array, index, dtype, name, copy=False)
