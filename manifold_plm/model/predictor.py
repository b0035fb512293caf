"""x'β̂ + ĝ(t) at new rows, without any terms that a call excludes."""

import contextlib
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.columns import quote
from manifold_plm.data.new_data import Design, NewData, XRange, impute_sentinels, new_rows
from manifold_plm.data.responses import LINKS, Link
from manifold_plm.data.sample import Schema
from manifold_plm.data.table import Table
from manifold_plm.errors import ExtrapolationWarning, InputError
from manifold_plm.terms.function import AdditiveFunction, iterate_blocks

# Rows of a table that are evaluated at once: enough to hide the fixed cost of a formula.
_CHUNK_SIZE = 1 << 15
# A warning skips the frames of this package, and those of decorators such as `serial_blas`.
_INTERNAL_PREFIXES = f"{Path(__file__).parents[1]}{os.sep}", contextlib.__file__.removesuffix(".py")


@dataclass(frozen=True, eq=False)
class Predictor:
    """The fields of a `Model` that predict.

    Attributes
    ----------
    function : FittedFunction
        ĝ, in which each excluded smooth term is replaced by its mean over the rows of the fit.
    excluded, unseen : frozenset of str
        The terms that are left out, and the random terms that are taken at an unseen level.
    """

    schema: Schema
    beta: Floats
    function: Any
    design: Design | None
    x_range: XRange | None
    typical: Mapping[str, Any]
    excluded: frozenset[str] = field(default=frozenset(), kw_only=True)
    unseen: frozenset[str] = field(default=frozenset(), kw_only=True)

    @property
    def link(self) -> Link:
        return LINKS[self.schema.family]

    def exclude_terms(
        self, exclude: Any, smooth_means: Mapping[str, float], keeps_random: bool = False
    ) -> Predictor:
        """Leave out the terms that `exclude` names; if `keeps_random`, those are `unseen`."""
        known = [*self._list_linear_terms(), *smooth_means]
        keys = (
            exclude if isinstance(exclude, Iterable) and not isinstance(exclude, str) else [exclude]
        )
        names = {find_term(key, known) for key in keys}
        random = {smooth.name for smooth in self.schema.smooths if smooth.is_random}
        unseen = frozenset(names & random if keeps_random else ())
        means = {name: mean for name, mean in smooth_means.items() if name in names - unseen}
        if means and not isinstance(self.function, AdditiveFunction):
            raise InputError(
                f'Excluding {quote(list(means))} needs the default method, "mm", and no file of '
                "format 1. Fit the model again."
            )
        function = self.function.exclude_terms(means) if means else self.function
        return replace(self, function=function, excluded=frozenset(names - unseen), unseen=unseen)

    def read_rows(self, x: Any, t: Any = None) -> NewData:
        """Check the arguments of `Model.predict`. The columns of x of excluded terms are zero."""
        if self.design is not None and t is None and (self.excluded or self.unseen):
            rows = self.design.read_without(x, self.excluded, self.unseen, self.typical)
        else:
            rows = new_rows(self.schema, self.design, x, t)
        return self.zero_excluded_columns(impute_sentinels(self.schema, rows, self.excluded))

    def zero_excluded_columns(self, rows: NewData) -> NewData:
        """Return `rows` with zero in the columns of x of the excluded terms."""
        return replace(rows, x=np.where(self._is_included, rows.x, 0.0)) if self.excluded else rows

    def read_table(self, data: Any, other_names: Iterable[str] = ()) -> Table:
        """Wrap a table, of which `other_names` are read too; after `fit`, also a pair (x, t)."""
        if self.design is not None:
            return Table.of(data, [*self.list_columns(), *other_names])
        if isinstance(data, tuple) and len(data) == 2:
            rows = new_rows(self.schema, None, *data)
            return Table.of(build_frame(self.schema, rows.x, rows.t, rows.index))
        if isinstance(data, np.ndarray | list | tuple):
            raise InputError("After fit, give the rows as a pair (x, t), or as one data frame.")
        return Table.of(data)

    def list_columns(self) -> list[str]:
        """List the columns of a table that a prediction reads."""
        if self.design is None:
            return list(dict.fromkeys(self.schema.x_names + self.schema.t_names))
        return self.design.list_columns(self.excluded, self.unseen)

    def split_table(self, row_count: int) -> Iterator[Integers]:
        """Yield the positions of the chunks of a table, for `read_chunk`."""
        # Code that computes with a whole column must get all of it.
        size = _CHUNK_SIZE if self.design is None or self.design.row_by_row else max(row_count, 1)
        return (np.arange(*rows.indices(row_count)) for rows in iterate_blocks(row_count, size))

    def read_chunk(self, table: Table, positions: Integers) -> NewData:
        """Evaluate the rows of `table` at `positions`."""
        chunk = table.select(name for name in self.list_columns() if name in table)
        if len(chunk.columns) < len(self.list_columns()):
            chunk = table  # whose error for the absent column can suggest another
        chunk = chunk.take(positions)
        if self.design is not None:
            return self.read_rows(chunk)
        frame = chunk.to_frame()
        return self.read_rows(frame if self.schema.x_names else None, frame)

    def evaluate(self, rows: NewData) -> tuple[Floats, Floats, Floats]:
        """Return the linear predictor with its offset, and the remoteness in t and in x."""
        g, remoteness = self.function.evaluate(rows.t) if len(rows.t) else np.empty((2, 0))
        return rows.x @ self.beta + g + rows.offset, remoteness, self.compute_x_remoteness(rows)

    def compute_x_remoteness(self, rows: NewData) -> Floats:
        """Return how far each row's covariates lie outside their fitted ranges."""
        if self.x_range is None:
            return np.maximum(np.zeros(len(rows.x)), rows.beyond)
        x = np.where(self._is_included, rows.x, self.x_range.low) if self.excluded else rows.x
        return np.maximum(self.x_range.remoteness(x), rows.beyond)

    @property
    def _is_included(self) -> Any:
        """Mark the columns of x whose terms are not excluded."""
        terms = self._list_linear_terms()
        excluded = [column for name in self.excluded for column in terms.get(name, ())]
        return ~np.isin(np.arange(len(self.beta)), excluded)

    def _list_linear_terms(self) -> dict[str, tuple[int, ...]]:
        if self.design is not None:
            return self.design.list_terms(self.typical)
        return {name: (column,) for column, name in enumerate(self.schema.x_names)}


def find_term(key: Any, names: list[str]) -> str:
    """Return the name that `key` stands for: spaces, a manifold's options and by= may differ."""

    def normalize(name: str) -> str:
        return re.sub(r",(?!by=)\w+=(?:[(\[].*?[)\]]|[^,()]*)", "", "".join(name.split()))

    expected = normalize(str(key))
    matches = [name for name in names if "".join(name.split()) == "".join(str(key).split())]
    matches = matches or [name for name in names if normalize(name) == expected]
    matches = matches or [n for n in names if normalize(n).startswith(f"{expected[:-1]},by=")]
    if len(matches) != 1:
        raise InputError(f"There is no single term {key!r}. Choose from {quote(names, 30)}.")
    return matches[0]


def build_frame(schema: Schema, x: Floats, t: Floats, index: Any) -> pd.DataFrame:
    """Return the arrays of a fit without a formula as one data frame."""
    frame = pd.DataFrame(np.hstack([x, t]), index, schema.x_names + schema.t_names)
    return frame.loc[:, ~frame.columns.duplicated()]


def warn_of_extrapolation(t_remoteness: Floats, x_remoteness: Floats) -> None:
    """Warn if any rows are unsupported, at the user's own line of code."""
    messages = (
        "rows have a covariate far outside the fitted range, and are extrapolated. Look for a "
        "code for missing values; predict_interval marks these rows as unsupported.",
        "points are far from all of the data, where g is extrapolated. g_band and "
        "predict_interval mark them as unsupported.",
    )
    for message, remoteness in zip(messages, (x_remoteness, t_remoteness), strict=True):
        if count := np.count_nonzero(remoteness >= 1):
            warnings.warn(
                f"{count:,} of {len(remoteness):,} {message}",
                ExtrapolationWarning,
                skip_file_prefixes=_INTERNAL_PREFIXES,
            )
