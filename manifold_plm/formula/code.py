"""A formula's code, run on the columns of a data frame."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.data.columns import Columns, join_columns
from manifold_plm.data.table import Table
from manifold_plm.errors import InputError, ManifoldPLMError
from manifold_plm.formula.evaluation import Evaluator
from manifold_plm.formula.formulaic_internals import unwrap
from manifold_plm.formula.frames import Kind, plain_columns
from manifold_plm.formula.language import uses_only_language
from manifold_plm.formula.parse import Expression, columns_read, names_in, no_such_column


@dataclass
class Code:
    """Knows what the names in a formula stand for.

    Attributes
    ----------
    context : dict
        The user's own functions and constants.
    kinds : dict or None
        Once it is fitted: the columns that it read, and what each held.
    version : int
        As in `Evaluator`.
    """

    context: dict[str, Any]
    kinds: dict[str, Kind] | None = None
    version: int = 2

    def evaluate(
        self,
        expressions: list[Expression],
        data: Table,
        state: dict[str, Any],
        join: Callable[..., Columns] = join_columns,
    ) -> Columns:
        columns = []
        for part in expressions:
            if part.is_column and part.text in data:
                columns.append(data[part.text])
                continue
            value = self.run_on_table(part, data, state)
            if np.shape(value) != (len(data),):
                raise InputError(f"{part.text!r} must give one number for each row.")
            columns.append(pd.Series(value))
        return join(columns, tuple(part.text for part in expressions), data.index)

    def run_on_table(self, part: Expression, data: Table, state: dict[str, Any]) -> Any:
        return self.run(
            part.text, plain_columns(data, self.columns([part], data)), state, data.index
        )

    def run(
        self,
        code: str,
        columns: Mapping[str, Any],
        state: dict[str, Any],
        index: pd.Index | None = None,
    ) -> Any:
        return unwrap(self.run_with_metadata(code, columns, state, index))

    def run_with_metadata(
        self, code: str, columns: Any, state: dict[str, Any], index: pd.Index | None
    ) -> Any:
        """Return the value with formulaic's metadata, such as contrasts and column names."""
        with blaming(repr(code)):
            checks_costs = uses_only_language(Expression(code))
            evaluator = Evaluator(columns, self.context, state, index, checks_costs, self.version)
            return evaluator.evaluate(code)

    def columns(self, expressions: list[Expression], data: Table) -> list[str]:
        if self.kinds is None:
            names = columns_read(expressions, data, self.context)
        else:  # a name stands for what it did in the fit, and never for one of Python's own
            names = [name for name in names_in(expressions) if name in self.kinds]
            for name in (name for name in names if name not in data):
                raise InputError(no_such_column(name, data.columns))
        return names


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Run a formula's code. Values that it leaves undefined are reported later, by row."""
    try:
        with np.errstate(all="ignore"):
            yield
    except ManifoldPLMError, MemoryError:
        raise
    except Exception as error:  # the user's code can raise anything
        raise InputError(f"Cannot evaluate {culprit}: {error}") from error


def factor_source(part: Expression) -> Expression:
    """Return what ``C(...)`` is applied to, or the expression itself."""
    call = part.call()
    return call.arguments[0] if call and call.name == "C" and call.arguments else part


def require_defined(columns: Columns) -> None:
    undefined = np.isnan(columns.values)
    if undefined.any():
        row, column = map(int, np.argwhere(undefined)[0])
        raise InputError(
            f"{columns.place(row, column)}: the formula gives no number here. "
            "Change the transform or drop the row."
        )
