"""Code such as ``x / x.max()``, which would mean something else on new rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.data.table import Table
from manifold_plm.errors import InputError
from manifold_plm.formula.frames import plain_columns
from manifold_plm.formula.language import uses_only_language
from manifold_plm.formula.parse import Expression

type Run = Callable[[str, dict[str, pd.Series], dict[str, Any]], Any]


@dataclass(frozen=True)
class WholeColumns:
    """Code whose value in one row depends on the others, and the columns that it was fitted to."""

    code: str
    columns: pd.DataFrame

    def require_same_rows(self, data: Table) -> None:
        names = list(self.columns.columns)
        if all(name in data for name in names) and not _values(data, names).equals(self.columns):
            raise InputError(
                f"{self.code!r} computes with a whole column, so on new rows it would not mean "
                "what it did in the fit. Write the number itself, or use center() or scale(), "
                "which remember theirs."
            )


def may_read_other_rows(part: Expression) -> bool:
    """Whether code goes beyond the functions that are known to work row by row."""
    return not uses_only_language(part)


def whole_columns(parts: list[Expression], data: Table, run: Run) -> list[WholeColumns]:
    """Find such code, by running it on single rows."""
    found = []
    for part in filter(may_read_other_rows, parts if len(data) else []):
        names, state = [name for name in part.names() if name in data], dict[str, Any]()
        whole = np.asarray(run(part.text, plain_columns(data, names), state))
        ends = [data.select(names).take(np.array([k])) for k in (0, -1)]
        try:
            alone = [run(part.text, plain_columns(row, names), state) for row in ends]
        except InputError:  # then it fails on new rows too, or is right
            continue
        if whole.ndim and not _agree(whole[[0, -1]], np.concatenate(list(map(np.asarray, alone)))):
            found.append(WholeColumns(part.text, _values(data, names)))
    return found


def _values(data: Table, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame(plain_columns(data, names))


def _agree(a: Any, b: Any) -> bool:
    numeric = a.shape == b.shape and a.dtype.kind == b.dtype.kind == "f"
    return np.allclose(a, b, atol=0, equal_nan=True) if numeric else np.array_equal(a, b)
