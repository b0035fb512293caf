"""The linear terms of a formula, coded by formulaic."""

import copy
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula

from manifold_plm.arrays import Floats, Mask
from manifold_plm.data.columns import Columns, as_numbers, quote
from manifold_plm.data.identify import require_rows
from manifold_plm.data.table import Table
from manifold_plm.errors import InputError
from manifold_plm.formula.code import Code, blaming, factor_source, require_defined
from manifold_plm.formula.costs import MAX_DESIGN_VALUES
from manifold_plm.formula.factors import as_factor, is_text, recode
from manifold_plm.formula.formulaic_internals import (
    coded_levels,
    model_matrix,
    spec_of,
    spline_ranges,
    unwrap,
)
from manifold_plm.formula.frames import plain_columns
from manifold_plm.formula.parse import Expression, ParsedFormula, parts_of

SPLINES = ("bs", "cc", "cr", "cs")
INTERCEPT = Formula("1")[0]


@dataclass
class LinearTerms:
    """Turns a data frame into x. Fitting fills in the fields after `code`.

    Attributes
    ----------
    coded, kept : list
        The names of the columns of formulaic's matrix, and which of them are in x.
    levels : dict
        The levels of each factor.
    spec : formulaic.ModelSpec
        The contrasts, and what transforms such as ``center`` learnt.
    term_indices : dict
        The positions in `coded` of each term's columns. A
        loaded model sets them when it predicts.
    """

    parsed: ParsedFormula
    code: Code
    coded: list[str] = field(default_factory=list)
    kept: list[int] = field(default_factory=list)
    levels: dict[Expression, pd.Index] = field(default_factory=dict)
    spec: Any = None
    term_indices: dict[str, list[int]] = field(default_factory=dict)

    def covariates(self, data: Table) -> Columns:
        """Evaluate the linear terms on complete rows, with factors coded against a baseline."""
        if not self.parsed.linear or (self.spec is not None and not len(data)):
            names = tuple(self.coded[j] for j in self.kept)
            return Columns(np.empty((len(data), len(names))), names, data.index)
        frame = self._with_factors(data)
        spec = self.spec or spec_of([INTERCEPT, *self.parsed.linear], {}, {})
        factors = {
            part.text: self.code.run_with_metadata(
                part.text, frame, spec.transform_state, data.index
            )
            for part in self.parsed.covariates
            if not part.is_column
        }
        self._require_room(len(data), factors)
        with blaming("the linear terms"):
            matrix = model_matrix(spec, frame, self.code.context, factors)
            values = np.asarray(unwrap(matrix), dtype=float)
        if self.spec is None:
            self._keep(matrix.model_spec, data, values)
        elif list(matrix.model_spec.column_names) != self.coded:
            raise InputError(
                f"The linear terms give {quote(matrix.model_spec.column_names)} here, but gave "
                f"{quote(self.coded)} in the fit. Give each column the type that it had then."
            )
        _, *pairs = matrix.model_spec.term_indices.items()
        self.term_indices = {str(term): indices for term, indices in pairs}
        names = tuple(self.coded[j] for j in self.kept)
        columns = Columns(values.take(self.kept, axis=1), names, data.index)
        require_defined(columns)
        return columns

    def terms(self) -> dict[str, tuple[int, ...]]:
        """Return the positions in x of each term's columns."""
        pairs = self.term_indices.items()
        position = {j: k for k, j in enumerate(self.kept)}
        return {name: tuple(position[j] for j in own if j in position) for name, own in pairs}

    def beyond_splines(self, data: Table) -> Mask | bool:
        beyond: Mask | bool = False
        for code, (low, high) in spline_ranges(self.spec).items() if self.spec else ():
            call = next((p.call() for p in self.parsed.covariates if p.text == code), None)
            if call and call.arguments:
                state = copy.deepcopy(self.spec.transform_state)
                values = self.code.evaluate([call.arguments[0]], data, state).values[:, 0]
                beyond = beyond | (values < low) | (values > high)
        return beyond

    def _keep(self, spec: Any, data: Table, values: Floats) -> None:
        """Keep formulaic's coding and its levels, for it would code any other as the baseline."""
        self.spec, self.coded, coded = spec, list(spec.column_names), coded_levels(spec)
        for term, own in list(spec.term_indices.items())[1:]:
            # The columns of cr() and cc() add up to the constant, which belongs to g.
            is_spline = any((call := p.call()) and call.name in SPLINES for p in parts_of(term))
            whole = is_spline and len(own) > 1 and np.allclose(values[:, own].sum(axis=1), 1)
            self.kept += own[1:] if whole else own
        for part in self.parsed.covariates:
            if part.text in coded and set(coded[part.text]) != set(self.levels.get(part, ())):
                self.levels[part] = pd.Index(coded[part.text])
                self._with_factors(data)  # C(..., levels=) may have left some out

    def _with_factors(self, data: Table) -> Table:
        """Return the columns of the linear terms as plain numbers, text and checked factors."""
        frame = plain_columns(data, self.code.columns(self.parsed.covariates, data))
        state = copy.deepcopy(self.spec.transform_state) if self.spec else {}
        for part in self.parsed.covariates:
            source = factor_source(part)
            if source.is_column and source.text in data:
                column = data[source.text]
            elif source != part or part in self.levels:
                column = pd.Series(self.code.run(source.text, frame, state, data.index))
            else:
                continue
            if self.spec is None and (source != part or _is_factor(column)):
                factor = as_factor(column)
                self.levels[part] = factor.categories
            elif part in self.levels:
                factor = recode(column, self.levels[part], source.text, data.index)
            else:
                if source.text not in frame or frame[source.text].dtype != float:
                    frame[source.text] = pd.Series(as_numbers(column, source.text, data.index))
                continue
            if source.is_column and self._only_a_factor(source, column):
                frame[source.text] = pd.Series(factor)
        return Table.from_columns(frame, pd.RangeIndex(len(data)))

    def _only_a_factor(self, source: Expression, column: pd.Series) -> bool:
        """Tell whether a column can be handed on as a factor: no term computes with it."""
        readers = [part for part in self.parsed.covariates if source.text in part.names()]
        return all(
            factor_source(part) == source and (part != source or _is_factor(column))
            for part in readers
        )

    def _require_room(self, n: int, values: dict[str, Any]) -> None:
        """Refuse terms that cannot be fitted, before the `values` of their code are expanded."""
        for part, levels in self.levels.items() if self.spec is None else ():
            if len(levels) == 1:
                raise InputError(
                    f"Not identifiable: {part.text!r} has the single level {str(levels[0])!r}, "
                    "and the constant belongs to g. Remove it from the formula."
                )
        widths = {part: len(levels) - 1 for part, levels in self.levels.items()}
        parts = [Expression(code) for code in values if Expression(code) not in widths]
        counts = widths | {part: _count_columns(values[part.text]) for part in parts}
        p = sum(
            math.prod(counts.get(part, 1) for part in parts_of(term)) for term in self.parsed.linear
        )
        if self.spec is not None:
            if p > len(self.coded):
                raise InputError(
                    f"The linear terms give {p:,} columns here, but gave {len(self.kept):,} in the "
                    "fit. Give each column the type that it had then."
                )
            return
        try:
            require_rows(n, p)
            if n * p > MAX_DESIGN_VALUES:
                raise InputError(
                    f"{n:,} rows by {p} covariates is over the limit of {MAX_DESIGN_VALUES:,} "
                    "values. Use fewer rows, or merge levels."
                )
        except InputError as error:
            if not widths:
                raise
            widest = max(widths, key=widths.__getitem__)
            note = f"The factor {widest.text!r} has {widths[widest] + 1} levels."
            raise InputError(f"{error} {note}") from None


def _count_columns(value: Any) -> int:
    """Return a lower bound on the number of columns that formulaic makes of a factor's value."""
    value = unwrap(value)
    if isinstance(value, dict):  # of a spline, one of whose columns may be dropped
        return max(len(value) - 1, 1)
    if isinstance(value, pd.Series) and value.dtype.kind == "O":
        return max(value.nunique() - 1, 1)
    return math.prod(np.shape(value)[1:])


def _is_factor(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) or is_text(column)
