"""A formula evaluated on a data frame: first to fit, and then alike on new rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.arrays import Floats, Mask
from manifold_plm.data.angles import periods_of, read_angles
from manifold_plm.data.cells import absent_in, gaps_in, holds_arrays
from manifold_plm.data.columns import Columns, default_names, join_coordinates, require_finite
from manifold_plm.data.coordinates import convert_to_days, holds_dates, is_euclidean
from manifold_plm.data.new_data import NewData
from manifold_plm.data.points import (
    adapt_to,
    checked_points,
    fill_points,
    from_matrices,
    require_coordinates,
)
from manifold_plm.data.smooths import Smooth, joint_space, side_by_side
from manifold_plm.data.table import Table
from manifold_plm.errors import InputError
from manifold_plm.formula.code import Code, factor_source, require_defined
from manifold_plm.formula.costs import require_bounded_sizes
from manifold_plm.formula.evaluation import DURATION_PARTS
from manifold_plm.formula.factors import (
    check_edf,
    check_slope,
    check_text,
    factor_of,
    is_text,
    recode,
)
from manifold_plm.formula.frames import Kind, kind_of
from manifold_plm.formula.linear import LinearTerms
from manifold_plm.formula.parse import Call, Expression, ParsedFormula, names_in, parts_of
from manifold_plm.formula.whole_columns import WholeColumns, may_read_other_rows, whole_columns
from manifold_plm.geometry.capabilities import FillsGaps
from manifold_plm.geometry.combine import Product, product
from manifold_plm.geometry.protocol import Manifold
from manifold_plm.geometry.registry import resolve_manifold


@dataclass
class FormulaDesign:
    """Turns a data frame into y, x and t. Fitting fills in the fields after `linear`.

    Attributes
    ----------
    manifolds, smooths
        For each smooth term.
    state : dict
        What transforms such as ``center`` learnt outside the linear terms.
    whole : list
        The code that cannot be repeated on other rows.
    """

    parsed: ParsedFormula
    code: Code
    linear: LinearTerms
    manifolds: list[Manifold | None] = field(default_factory=list)
    smooths: tuple[Smooth, ...] = ()
    state: dict[str, Any] = field(default_factory=dict)
    whole: list[WholeColumns] = field(default_factory=list)

    @classmethod
    def of(cls, parsed: ParsedFormula, context: dict[str, Any]) -> FormulaDesign:
        code = Code(context)
        return cls(parsed, code, LinearTerms(parsed, code))

    @property
    def row_by_row(self) -> bool:
        """Whether a row's linear terms and offsets are known to depend on that row alone."""
        return not any(map(may_read_other_rows, [*self.parsed.covariates, *self.parsed.offsets]))

    def covariates(self, data: Table) -> Columns:
        """Evaluate the linear terms on complete rows."""
        return self.linear.covariates(data)

    def choose_manifolds(self, data: Table) -> None:
        """Make each smooth term's manifold, with the options that follow from the data."""
        for smooth in self.parsed.smooths:
            factors = [self._manifold(call, data) for call in smooth.factors]
            self.manifolds.append(product(*factors) if factors else None)

    def rows(self, data: Any, linear: bool) -> NewData:
        """Evaluate the smooth terms on new data, and the linear terms if `linear`."""
        parts = self.parsed.predictors if linear else self.parsed.coordinates
        return self._rows(Table.of(data, names_in(parts)), linear, range(len(self.smooths)))

    def list_terms(self, typical: Any) -> dict[str, tuple[int, ...]]:
        """Return the columns of x of each linear term by name, and each offset with none."""
        if self.parsed.linear and not self.linear.term_indices:
            self.covariates(Table.of(pd.DataFrame([typical])))
        return self.linear.terms() | dict.fromkeys(map(_name_offset, self.parsed.offsets), ())

    def list_columns(self, excluded: Collection[str], unseen: Collection[str]) -> list[str]:
        """List the columns of the data that `read_without` needs."""
        parts = self._list_parts([*excluded, *unseen])
        for call, smooth in zip(self.parsed.smooths, self.smooths, strict=True):
            if call.by and smooth.name in unseen:
                parts += call.coordinates if factor_source(call.by).is_column else call.reads
        return [name for name in names_in(parts) if name in (self.code.kinds or ())]

    def list_discrete_columns(self, excluded: Collection[str] = ()) -> list[str]:
        """List those of `list_columns` that are read as factors or as parts of dates."""
        pairs = zip(self.parsed.smooths, self.smooths, strict=True)
        factors = [call.by for call, term in pairs if term.levels and term.name not in excluded]
        parts = self._list_parts(excluded)
        dates = [name for part in parts for name, _ in part.list_date_parts()]
        return dates + names_in([p for p in parts if p in self.linear.levels or p in factors])

    def list_date_columns(self) -> list[str]:
        """List the columns that held dates in the fit."""
        return [name for name, kind in (self.code.kinds or {}).items() if kind == "date"]

    def read_without(
        self, data: Any, excluded: Collection[str], unseen: Collection[str], typical: Any
    ) -> NewData:
        """Evaluate `rows` without needing the columns that only the `excluded` terms read."""
        required = self.list_columns(excluded, unseen)
        numbers = [k for k, smooth in enumerate(self.smooths) if smooth.name not in excluded]
        defaults = dict(typical)
        for call, smooth in zip(self.parsed.smooths, self.smooths, strict=True):
            if call.by and smooth.levels and smooth.name in unseen:
                factor = factor_source(call.by)
                defaults |= {factor.text: smooth.levels[0]} if factor.is_column else {}
        data = Table.of(data, required)
        for name in defaults.keys() - required:
            data = data.assign(name, pd.Series(defaults[name], data.index))
        offsets = tuple(part for part in self.parsed.offsets if _name_offset(part) not in excluded)
        whole = [each for each in self.whole if set(each.columns) & set(required)]
        design = replace(self, parsed=replace(self.parsed, offsets=offsets), whole=whole)
        rows = design._rows(data, True, numbers)
        t = np.zeros((len(rows.t), sum(len(smooth.reads) for smooth in self.smooths)))
        t[:, [j for number in numbers for j in self.smooths[number].reads]] = rows.t
        t[:, [smooth.reads[-1] for smooth in self.smooths if smooth.name in unseen]] = -1
        return replace(rows, t=t)

    def term_rows(self, data: Any, number: int) -> NewData:
        """Evaluate one smooth term's columns. A multiplier that is absent is left out."""
        smooth = self.parsed.smooths[number]
        data, by = Table.of(data, names_in(smooth.reads)), smooth.by
        if smooth.slope and not any(name in data for name in smooth.slope.names()):
            calls, terms = list(self.parsed.smooths), list(self.smooths)
            calls[number] = replace(smooth, slope=None)
            terms[number] = replace(terms[number], columns=())
            parsed = replace(self.parsed, smooths=tuple(calls))
            return replace(self, parsed=parsed, smooths=tuple(terms)).term_rows(data, number)
        if by and self.smooths[number].varies and not any(name in data for name in by.names()):
            return self._rows(data, False, [number], with_by=False)
        return self._rows(data, False, [number])

    def reads(self, columns: Collection[str]) -> tuple[list[set[str]], list[set[str]]]:
        """Which of the `columns` each column of x, and each smooth term, is made from."""
        of_term = {str(term): set(names_in(parts_of(term))) for term in self.parsed.linear}
        of_x = [of_term[name] for name, own in self.linear.terms().items() for _ in own]
        of_smooths = [set(names_in(smooth.reads)) for smooth in self.parsed.smooths]
        return [own & set(columns) for own in of_x], [own & set(columns) for own in of_smooths]

    def linear_columns(self, data: Table) -> list[str]:
        """The columns that the linear terms and the offsets read."""
        return self.code.columns([*self.parsed.covariates, *self.parsed.offsets], data)

    def points(self, data: Table) -> Columns:
        """Evaluate the smooth terms on the complete rows of the fit, and learn their levels."""
        found, factors = [], {}
        for call, manifold in zip(self.parsed.smooths, self.manifolds, strict=True):
            levels = None
            if call.by is not None:
                factor = factor_of(self._by(call.by, data), call.by, call.name, call.is_random)
                if factor is not None:
                    factors[call.by], levels = factor, tuple(factor.categories.tolist())
            if call.slope is not None:
                check_slope(self._by(call.slope, data), call.slope, call.name)
            columns = tuple(range(manifold.n_coords if manifold else len(call.coordinates)))
            smooth = Smooth(call.name, manifold, columns, None if call.by is None else 0, levels)
            edf = check_edf(call.edf and self.code.run(call.edf, {}, {}), call.name)
            found.append(replace(smooth, has_random_curves=call.has_random_curves, edf=edf))
        self.smooths = side_by_side(found)
        return self._points(data, range(len(found)), factors)

    def with_angles(self, data: Table) -> Table:
        """Read compass words and clocks in the columns that are angles."""
        factors = (each for number in range(len(self.manifolds)) for each in self._factors(number))
        for call, manifold in factors:
            for j, part in enumerate(call.arguments):
                column = data.get(part.text) if part.is_column else None
                if isinstance(column, pd.Series) and column.dtype.kind == "O":
                    period = periods_of(manifold).get(j, 0)
                    data = data.assign(part.text, read_angles(column, period))
        return data

    def find_gaps(
        self, data: Table, others: list[Expression], numbers: Iterable[int] | None = None
    ) -> dict[str, Mask]:
        """Mark the missing values in each column that some smooth terms, or `others`, read."""
        gaps = {name: absent_in(data[name]) for name in self.code.columns(others, data)}
        for number in range(len(self.manifolds)) if numbers is None else numbers:
            coordinates, manifold = self.parsed.smooths[number].coordinates, self.manifolds[number]
            own = {name: gaps_in(data[name]) for name in self.code.columns(coordinates, data)}
            gappy = any(gap.any() for gap in own.values())
            if gappy and isinstance(manifold, FillsGaps):
                trial = self._coordinates(number, data, {})
                unfilled = np.isnan(fill_points(trial, manifold).values).any(axis=1)
                own = {name: gap & unfilled for name, gap in own.items()}
            gaps |= {name: gap | gaps.get(name, False) for name, gap in own.items()}
        return gaps

    def check_text(self, data: Table) -> None:
        """Check the text columns that the linear terms, or by=, would turn into factors."""
        by = [each.by for each in self.parsed.smooths if each.by and not each.is_random]
        for part in self.parsed.covariates + by:
            if part.is_column and part.text in data and is_text(data[part.text]):
                check_text(data[part.text], part.text)

    def numbers(self, expressions: list[Expression], data: Table) -> Columns:
        """Evaluate the response, a multiplier or offsets on complete rows."""
        columns = self.code.evaluate(expressions, data, self.state)
        require_defined(columns)
        return columns

    def count_trials(self, data: Table) -> Floats:
        """Add up the two columns of a ``cbind`` response. A missing count gives NaN."""
        counts = self.code.evaluate(self.parsed.responses, data, {})
        for row, column in np.argwhere(counts.values < 0):
            raise InputError(
                f"{counts.place(row, column)}: {counts.values[row, column]:g} is negative. "
                "cbind() takes the numbers of successes and of failures."
            )
        return counts.values.sum(axis=1)

    def evaluate_response(self, data: Table) -> Columns:
        """Evaluate the response on complete rows; for ``cbind``, the proportion of successes."""
        y = self.numbers(self.parsed.responses, data)
        if len(y.names) == 1:
            return y
        require_finite(y)
        proportions = y.values[:, :1] / y.values.sum(axis=1, keepdims=True)
        return Columns(proportions, (self.parsed.response.text,), y.index)

    def offset(self, data: Table) -> Floats | float:
        """Add up the offsets on complete rows."""
        if not self.parsed.offsets:
            return 0.0
        columns = self.numbers(list(self.parsed.offsets), data)
        require_finite(columns)
        return columns.values.sum(axis=1)

    def remember(self, data: Table) -> None:
        """Note what the columns of the fit hold, and which code depends on all of their rows."""
        self.code.kinds = {name: kind_of(data[name]) for name in data}
        dates = find_date_kinds(self.parsed)
        for name in list_euclidean_columns(self.parsed):
            dates |= {name: "date"} if name in data and holds_dates(data[name]) else {}
        self.code.kinds |= {k: v for k, v in dates.items() if self.code.kinds.get(k) == "text"}
        self.whole = whole_columns(self.parsed.predictors, data, self.code.run)

    def _list_parts(self, excluded: Collection[str]) -> list[Expression]:
        """List the expressions in all terms but those `excluded`."""
        terms = {str(term): parts_of(term) for term in self.parsed.linear}
        terms |= {_name_offset(part): [part] for part in self.parsed.offsets}
        pairs = zip(self.smooths, self.parsed.smooths, strict=True)
        terms |= {smooth.name: call.reads for smooth, call in pairs}
        return [part for name, parts in terms.items() if name not in excluded for part in parts]

    def _manifold(self, call: Call, data: Table) -> Manifold:
        options = {key: self.code.run(code, {}, {}) for key, code in call.options.items()}
        entries = partial(self.code.evaluate, list(call.arguments), data, {}, join_coordinates)
        whole = any(holds_arrays(data.get(part.text)) for part in call.arguments)
        count = len(entries().names if whole else call.arguments)
        require_bounded_sizes(call.name, options, count)
        manifold = resolve_manifold(call.name, count, **options)
        if hasattr(manifold, "for_sample"):
            manifold = adapt_to(entries(), manifold)
        if not hasattr(manifold, "from_matrices"):
            require_coordinates(count, manifold, f"the term {call.name}(...)")
        return manifold

    def _factors(self, number: int) -> list[tuple[Call, Manifold]]:
        """Each call of a smooth term, with its manifold."""
        calls, manifold = self.parsed.smooths[number].factors, self.manifolds[number]
        factors = manifold.factors if isinstance(manifold, Product) and calls[1:] else [manifold]
        return [(call, each) for call, each in zip(calls, factors, strict=False) if each]

    def _coordinates(self, number: int, data: Table, state: dict[str, Any]) -> Columns:
        """Evaluate the points of a smooth term, whose columns may hold whole matrices."""
        values: list[Floats] = [np.empty((len(data), 0))]
        names: list[str] = []
        for call, manifold in self._factors(number):
            if not len(data):  # no cell shows how many entries a column has
                count = manifold.n_coords
                part = Columns(np.empty((0, count)), default_names("t", count))
            else:
                join = self._join_with_days if is_euclidean(manifold) else join_coordinates
                part = self.code.evaluate(list(call.arguments), data, state, join)
                part = from_matrices(part, manifold)
            require_coordinates(len(part.names), manifold, f"the term {call.name}(...)")
            values.append(part.values)
            names += part.names
        return Columns(np.hstack(values), tuple(names), data.index)

    def _join_with_days(
        self, columns: list[pd.Series], names: tuple[str, ...], index: pd.Index
    ) -> Columns:
        """Convert dates to days, except in a column that held numbers in the fit."""
        kinds = self.code.kinds or {}
        days = [
            column if kinds.get(name) == "number" else convert_to_days(column, name, index)
            for column, name in zip(columns, names, strict=True)
        ]
        return join_coordinates(days, names, index)

    def _rows(
        self, data: Table, linear: bool, numbers: Sequence[int], with_by: bool = True
    ) -> NewData:
        data, smooths = self.with_angles(data), [self.smooths[number] for number in numbers]
        by = [by for number in numbers if with_by and (by := self.parsed.smooths[number].by)]
        others = [*self.parsed.covariates, *self.parsed.offsets] if linear else []
        gaps = self.find_gaps(data, by + others, numbers)
        complete = ~np.any(list(gaps.values()) or [np.zeros(len(data), bool)], axis=0)
        kept = data.select(gaps) if complete.all() else data.select(gaps).take(complete)
        for each in self.whole:
            each.require_same_rows(kept)
        space = joint_space(smooths if with_by else [replace(each, by=None) for each in smooths])
        t: Floats = np.empty((len(kept), 0))
        if smooths:
            t = checked_points(self._points(kept, numbers, {}, with_by), space)
        x = self.covariates(kept) if linear else Columns(np.empty((len(t), 0)), ())
        require_finite(x)
        beyond, offset = (
            (self.linear.beyond_splines(kept), self.offset(kept)) if linear else (False, 0.0)
        )
        keys = self._hash_unseen_levels(kept, t, numbers) if with_by else {}
        return NewData(x.values, t, data.index, complete, beyond, offset, keys)

    def _hash_unseen_levels(self, data: Table, t: Floats, numbers: Sequence[int]) -> dict[str, Any]:
        """Return `NewData.level_keys`, since all unseen levels share the code -1 in `t`."""
        keys = {}
        smooths = side_by_side([self.smooths[number] for number in numbers])
        for number, smooth in zip(numbers, smooths, strict=True):
            by = self.parsed.smooths[number].by
            if by and smooth.levels and (t[:, smooth.by] < 0).any():
                codes, labels = pd.factorize(self._by(by, data))
                # A number is one level whether its column holds integers or floats.
                texts = [str(each).removesuffix(".0") for each in labels]
                keys[smooth.name] = pd.util.hash_array(np.array(texts, object)).view(np.int64)[
                    codes
                ]
        return keys

    def _points(
        self,
        data: Table,
        numbers: Iterable[int],
        factors: Mapping[Expression, pd.Categorical],
        with_by: bool = True,
    ) -> Columns:
        """Evaluate some smooth terms, with any of their `factors` that are already coded."""
        parts = []
        for number in numbers:
            call, smooth = self.parsed.smooths[number], self.smooths[number]
            points = self._coordinates(number, data, self.state)
            parts.append(self.numbers([call.slope], data) if call.slope else points)
            if smooth.manifold is not None:
                require_defined(fill_points(points, smooth.manifold))
            if call.by is None or not with_by:
                continue
            if smooth.levels is None:
                parts.append(self.numbers([call.by], data))
                continue
            if (factor := factors.get(call.by)) is None:
                column = self._by(call.by, data)
                levels = pd.Index(smooth.levels, tupleize_cols=False)
                # A random effect of a level that the fit never saw is zero.
                factor = recode(column, levels, call.by.text, data.index, smooth.is_random)
            parts.append(Columns(factor.codes[:, None].astype(float), (call.by.text,)))
        names = tuple(name for part in parts for name in part.names)
        return Columns(np.hstack([part.values for part in parts]), names, data.index)

    def _by(self, by: Expression, data: Table) -> pd.Series:
        source = factor_source(by)
        if source.is_column and source.text in data:
            return data[source.text]
        value = self.code.run_on_table(source, data, self.state)
        if np.shape(value) != (len(data),):
            raise InputError(f"{by.text!r} must give one value for each row.")
        return pd.Series(np.asarray(value), data.index)


def _name_offset(part: Expression) -> str:
    return f"offset({part.text})"


def find_date_kinds(parsed: ParsedFormula) -> dict[str, Kind]:
    """Return whether each column before a ``.dt.`` holds dates or durations."""
    pairs = (
        pair for part in [parsed.response, *parsed.predictors] for pair in part.list_date_parts()
    )
    return {name: "duration" if part in DURATION_PARTS else "date" for name, part in pairs}


def list_euclidean_columns(parsed: ParsedFormula) -> list[str]:
    """List the columns that are coordinates of ``euclidean``, and so may hold dates."""
    calls = (
        call for smooth in parsed.smooths for call in smooth.factors if call.name == "euclidean"
    )
    return [part.text for call in calls for part in call.arguments if part.is_column]
