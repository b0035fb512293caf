"""The arguments of `predict` and `g`, held to the same rules as the fitted data."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.data.cells import holds_arrays, source_names
from manifold_plm.data.columns import (
    Columns,
    default_names,
    quote,
    read_columns,
    require_finite,
    shared_index,
)
from manifold_plm.data.coordinates import convert_coordinates
from manifold_plm.data.frames import convert_foreign, is_foreign
from manifold_plm.data.points import checked_points, from_matrices, require_coordinates
from manifold_plm.data.sample import Schema
from manifold_plm.data.table import Table
from manifold_plm.data.term_inputs import join_terms
from manifold_plm.errors import InputError
from manifold_plm.geometry.capabilities import ReadsMatrices
from manifold_plm.geometry.protocol import Manifold

# A row with less weight than this for its x, such as one coded -999, taught the fit nothing.
LEAST_WEIGHT = 0.01


@dataclass(frozen=True)
class XRange:
    """The least and the greatest value of each covariate that the fit relied on."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, x: Floats, weights: Floats) -> XRange:
        """Find the range, given each row's weight against leverage."""
        ends = np.empty((2, x.shape[1]))
        relied_on = weights >= LEAST_WEIGHT
        for j, column in enumerate(x.T):
            values = column[relied_on]
            low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
            ends[:, j] = (low, high) if low < high else (column.min(), column.max())
        return cls(*ends)

    def remoteness(self, x: Floats) -> Floats:
        """How far each row lies outside the range, in widths of it, in its worst column."""
        outside = np.maximum(self.low - x, x - self.high)
        return (outside / (self.high - self.low)).max(axis=1, initial=0.0)


@dataclass(frozen=True)
class NewData:
    """New data. `x` and `t` hold the complete rows only; `x` has no columns if g alone is wanted.

    Attributes
    ----------
    index : pandas.Index or None
        The labels of all the rows given, or None for plain arrays.
    complete : ndarray or None
        Which of all the rows are complete, or None if missing values are not allowed.
    beyond : ndarray or False
        The complete rows with a value outside the range of a spline among the linear terms.
    level_keys : dict
        For each term with levels that the fit never saw, a hash of each complete row's label.
    imputation_variance : ndarray or 0.0
        What an unknown x, marked by a sentinel value, adds to the variance of a linear predictor.
    """

    x: Floats
    t: Floats
    index: pd.Index | None
    complete: Mask | None = None
    beyond: Mask | bool = False
    offset: Floats | float = 0.0
    level_keys: Mapping[str, Any] = field(default_factory=dict)
    imputation_variance: Floats | float = 0.0

    def take(self, rows: slice | Integers) -> NewData:
        """Return some of the complete rows, without labels."""
        beyond, offset, variance = (
            np.broadcast_to(values, len(self.t))[rows]
            for values in (self.beyond, self.offset, self.imputation_variance)
        )
        keys = {name: values[rows] for name, values in self.level_keys.items()}
        return NewData(self.x[rows], self.t[rows], None, None, beyond, offset, keys, variance)

    def labelled(self, values: Floats) -> Any:
        """One value for each complete row, as a Series if the rows have labels."""
        values = self._padded(values)
        return values if self.index is None else pd.Series(values, self.index)

    def table(self, columns: dict[str, Any]) -> pd.DataFrame:
        """Columns with one value for each complete row, as a data frame."""
        return pd.DataFrame({name: self._padded(at) for name, at in columns.items()}, self.index)

    def _padded(self, values: Any) -> Any:
        if self.complete is None:
            return values
        padded = np.full(len(self.complete), False if values.dtype == bool else np.nan)
        padded[self.complete] = values
        return padded


class Design(Protocol):
    """Turns a data frame into x and t, as the formula did when it was fitted."""

    @property
    def row_by_row(self) -> bool:
        """Whether a row's linear terms and offsets are known to depend on that row alone."""

    def rows(self, data: Any, linear: bool) -> NewData:
        """Evaluate the manifold term on `data`, and the linear terms if `linear`."""

    def with_angles(self, data: Table) -> Table:
        """Read compass words and clocks in the columns that are angles."""

    def list_terms(self, typical: Any) -> dict[str, tuple[int, ...]]:
        """Return the columns of x of each linear term by name, and each offset with none."""

    def list_columns(self, excluded: Collection[str], unseen: Collection[str]) -> list[str]:
        """List the columns of the data that `read_without` needs."""

    def list_discrete_columns(self, excluded: Collection[str] = ()) -> list[str]:
        """List those of `list_columns` that are read as factors or as parts of dates."""

    def list_date_columns(self) -> list[str]:
        """List the columns that held dates in the fit."""

    def read_without(
        self, data: Any, excluded: Collection[str], unseen: Collection[str], typical: Any
    ) -> NewData:
        """Evaluate `rows` without needing the columns that only the `excluded` terms read.

        Their columns of t are zero, and those of x are arbitrary. The random terms in `unseen` get
        a level that the fit never saw. `typical` is as in `Model`.
        """

    def term_rows(self, data: Any, number: int) -> NewData:
        """Evaluate one smooth term's columns, and no others."""

    def reads(self, columns: Collection[str]) -> tuple[list[set[str]], list[set[str]]]:
        """Which of the `columns` each column of x, and each smooth term, is made from."""

    def linear_columns(self, data: Table) -> list[str]:
        """The columns that the linear terms and the offsets read."""

    def covariates(self, data: Table) -> Columns:
        """Evaluate the linear terms on complete rows."""

    def offset(self, data: Table) -> Floats | float:
        """Add up the offsets on complete rows."""


def new_rows(schema: Schema, design: Design | None, x: Any, t: Any) -> NewData:
    """Check the arguments of `predict`: x and t after `fit`, one data frame after `fit_formula`."""
    if design is not None:
        if t is not None:
            raise InputError("After fit_formula, give one data frame, as in predict(data).")
        return design.rows(x, linear=True)
    if t is None or (x is None and schema.x_names):
        both = "x and t, as in predict(x, t)" if schema.x_names else "t, as in predict(t=t)"
        raise InputError(f"After fit, give {both}.")
    points = _read_points(t, schema)
    none = Columns(np.empty((len(points), 0)), ())
    covariates = none if x is None else _read_like(x, "x", schema.x_names)
    if len(covariates.names) != len(schema.x_names):
        raise InputError(
            f"x has {len(covariates.names)} columns, but the model was fitted with "
            f"{len(schema.x_names)}: {quote(schema.x_names)}."
        )
    index = shared_index(x=covariates, t=points)
    require_finite(replace(covariates, index=index))
    return NewData(
        covariates.values, checked_points(replace(points, index=index), schema.manifold), index
    )


def impute_sentinels(schema: Schema, rows: NewData, excluded: Collection[str]) -> NewData:
    """Replace the values that the fit took as missing by their conditional means."""
    if schema.imputation is None:
        return rows
    imputation = schema.imputation.exclude_terms(excluded)
    x, t, variances, shifts = imputation.replace_sentinels(rows.x, rows.t)
    return replace(rows, x=x, t=t, offset=rows.offset + shifts, imputation_variance=variances)


def new_points(schema: Schema, design: Design | None, t: Any) -> NewData:
    """Check the argument of `g`: coordinates, or after `fit_formula` a data frame too."""
    is_row = isinstance(t, pd.Series) and t.index.inferred_type == "string" and t.dtype == object
    is_table = isinstance(t, Mapping | pd.DataFrame) or (is_foreign(t) and hasattr(t, "columns"))
    if design is not None and (is_row or is_table):
        return design.rows(t, linear=False)
    points = _read_points(t, schema)
    return NewData(
        np.empty((len(points), 0)), checked_points(points, schema.manifold), points.index
    )


def _read_points(t: Any, schema: Schema) -> Columns:
    """Read all coordinates at once, or for a sum a list with those of each term."""
    smooths = schema.smooths
    if len(smooths) < 2 or not isinstance(t, list | tuple):
        return _read_like(t, "t", schema.t_names, schema.manifold)
    if len(t) != len(smooths):
        raise InputError(f"t must be a list with the points of each of the {len(smooths)} terms.")
    names = ([schema.t_names[j] for j in term.reads] for term in smooths)
    parts = [
        _read_like(each, "t", tuple(own), term.space)
        for each, own, term in zip(t, names, smooths, strict=True)
    ]
    for part, term in zip(parts, smooths, strict=True):
        require_coordinates(len(part.names), term.space, f"t for {term.name}")
    return join_terms(parts)


def _read_like(
    data: Any, role: str, names: tuple[str, ...], manifold: Manifold | None = None
) -> Columns:
    """Read columns by name where both the fit and `data` have names, and else by position."""
    if is_foreign(data):
        return replace(
            _read_like(convert_foreign(data, source_names(names)), role, names, manifold),
            index=None,
        )
    sources = source_names(names)
    named = not all(re.fullmatch(rf"{role}\d*", name) for name in names)
    if (
        isinstance(data, pd.Series)
        and len(names) > 1
        and (sources[0] in data or not (holds_arrays(data) or sources == [data.name]))
        and (len(data) == len(names) or names[0] in data or sources[0] in data)
    ):
        data = data.to_frame().T  # one row of a data frame
    if isinstance(data, pd.DataFrame) and not isinstance(data.columns, pd.RangeIndex):
        data = data.rename(columns=str)
        in_cells = any(holds_arrays(data.get(name)) for name in sources)
        # The fit may have expanded one column to several coordinates, as for a vertex number.
        is_expanded = len(sources) == 1 and names[0] not in data and sources[0] in data
        wanted = sources if in_cells or is_expanded else list(names)
        absent = [name for name in wanted if name not in data]
        if absent and named:
            raise InputError(
                f"{role} lacks {quote(absent)}, which the model was fitted with. Rename its "
                "columns, or pass .to_numpy() to match them by position."
            )
        data = data if absent else data[wanted]
    columns = read_columns(data if manifold is None else convert_coordinates(data, manifold), role)
    is_one_point = columns.index is None and columns.values.shape == (len(sources), 1) != (1, 1)
    if isinstance(manifold, ReadsMatrices) and not is_one_point:
        columns = from_matrices(_as_one_matrix(columns, manifold), manifold)
    values = columns.values
    if columns.index is None and values.size == len(names) != values.shape[1]:
        values = values.reshape(1, -1)  # a single point, given as a vector or a matrix
    if values.shape[1] == len(names):
        return Columns(values, names, columns.index)
    return columns


def _as_one_matrix(t: Columns, manifold: Any) -> Columns:
    """Take a plain table as a single point, if the manifold reads matrices of its shape."""
    if t.index is None and t.shape is None and len(t.names) not in (1, manifold.n_coords):
        with suppress(InputError):
            # If its rows could be points too, as rotation vectors are, the values must decide.
            is_ambiguous = manifold.from_matrices(t.values[:0]).shape[1] == manifold.n_coords
            manifold.from_matrices(t.values[None][: int(is_ambiguous)])
            names = default_names("t", t.values.size)
            return Columns(t.values.reshape(1, -1), names, None, t.values.shape)
    return t
