"""Quantities that are derived from the predictions for a table, which is read in chunks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.columns import as_numbers, quote
from manifold_plm.data.coordinates import convert_to_days, holds_dates
from manifold_plm.data.dates import as_time
from manifold_plm.data.new_data import NewData
from manifold_plm.data.responses import IDENTITY, LOGIT, Link
from manifold_plm.data.table import Table
from manifold_plm.errors import InputError
from manifold_plm.fitting.estimator import MAX_BYTES
from manifold_plm.inference import derived
from manifold_plm.inference.levels import check_alpha
from manifold_plm.inference.posterior import BLOCK_SIZE, JointErrors
from manifold_plm.model.predictor import Predictor, warn_of_extrapolation
from manifold_plm.robust.scales import compute_nonzero_mad
from manifold_plm.terms.function import iterate_blocks
lazy from manifold_plm.formula.parse import no_such_column

# Of a column's scale. The truncation and the rounding error of a derivative are then both under
# a thousandth of its range, up to a hundred of cycles in the data.
_RELATIVE_STEP = 2e-6
# The rows of a block, and their linear predictor.
type _Block = tuple[NewData, Floats]


@dataclass(frozen=True)
class Quantities:
    """The calls of `Model` that have the same names, with its `predictor` and its `errors`."""

    predictor: Predictor
    errors: JointErrors

    def predict_total(self, rows: Any, by: Any, weights: Any, alpha: float) -> pd.DataFrame:
        alpha, predictor = check_alpha(alpha), self.predictor
        is_names = isinstance(by, list | tuple) and all(isinstance(key, str) for key in by)
        keys = [] if by is None else list(by) if is_names else [by]
        table = predictor.read_table(rows, [k for k in [*keys, weights] if isinstance(k, str)])
        weights = _read_weights(table, weights)
        codes, labels = _read_groups(table, keys)
        order = np.argsort(codes, kind="stable")
        order = order[weights[order] > 0]
        intervals = np.zeros((len(labels), len(derived.INTERVAL_COLUMNS)))
        last_code, last_sums = -1, 0.0
        for positions, ((block, linear),) in self._iterate([(table, order)], order, True):
            groups, own = np.unique(codes[positions], return_inverse=True)
            arguments = predictor.function, predictor.link, block, linear, weights[positions], own
            sums = derived.sum_predictions(self.errors, *arguments)
            sums[0] += last_sums * (groups[0] == last_code)  # a group may span several blocks
            last_code, last_sums = groups[-1], sums[-1]
            intervals[groups] = derived.compute_total_intervals(
                self.errors, predictor.link, sums, alpha
            )
        return pd.DataFrame(intervals, labels, derived.INTERVAL_COLUMNS)

    def predict_difference(
        self, rows_a: Any, rows_b: Any, link: bool, alpha: float
    ) -> pd.DataFrame:
        first, second = map(self.predictor.read_table, (rows_a, rows_b))
        if len(first) != len(second) and 1 not in (len(first), len(second)):
            raise InputError(
                f"rows_a has {len(first):,} rows and rows_b {len(second):,}. They are matched by "
                "position, so give equally many, or a single row for one of them."
            )
        index = (second if len(first) == 1 != len(second) else first).index
        table = self._subtract(first, second, index, link, alpha)
        return table.clip(-1, 1) if self.predictor.link is LOGIT and not link else table

    def predict_derivative(
        self, rows: Any, column: str, link: bool, alpha: float, get_scale: Callable[..., Any]
    ) -> pd.DataFrame:
        """`get_scale` gives a column's `compute_column_scale` in the fit, or None."""
        predictor, design = self.predictor, self.predictor.design
        if column not in (names := predictor.list_columns()):
            if column in replace(predictor, excluded=frozenset()).list_columns():
                raise InputError(
                    f"exclude lists every term that reads {column!r}, so the derivative is zero. "
                    "Keep one of those terms."
                )
            raise InputError(f"column must be one of {quote(names)}, not {column!r}.")
        is_discrete = design and column in design.list_discrete_columns(predictor.excluded)
        if is_discrete or (scale := get_scale(column)) is None:
            raise InputError(
                f"The prediction has no derivative in {column!r}, which a term reads as a factor, "
                "an array or a part of a date. Use predict_difference, or exclude that term."
            )
        table = predictor.read_table(rows)
        original = _get_column(table if design is None else design.with_angles(table), column)
        # Steps toward the centre stay inside a bounded domain. Neither end is the row's own value,
        # at which a term such as I(x >= 3) may jump.
        steps = (
            np.where(_convert_to_numbers(original) <= scale[0], 1, -1) * _RELATIVE_STEP * scale[1]
        )
        near, far = (_shift_column(original, multiple * steps) for multiple in (1, 2))
        if predictor.schema.imputation is not None:
            # The step turns a sentinel value into an ordinary one, so those rows take no step.
            variances = map(self._read_imputation_variances, (table, table.assign(column, far)))
            is_sentinel = np.not_equal(*variances)
            near, far = (_shift_column(original, k * steps * ~is_sentinel) for k in (1, 2))
        steps = _convert_to_numbers(far) - _convert_to_numbers(near)  # as they were rounded
        steps[steps == 0] = np.nan
        tables = table.assign(column, far), table.assign(column, near)
        predictor = replace(predictor, function=derived.remove_nuggets(predictor.function))
        return replace(self, predictor=predictor)._subtract(
            *tables, table.index, link, alpha, steps
        )

    def draw_predictions(self, rows: Any, n_draws: int, seed: Any, link: bool) -> pd.DataFrame:
        if not isinstance(n_draws, Integral) or n_draws < 1:
            raise InputError(f"n_draws must be a positive integer, not {n_draws!r}.")
        table, inverse = self.predictor.read_table(rows), self._get_link(link).inverse
        if 8 * len(table) * n_draws > MAX_BYTES:
            raise InputError(
                f"{n_draws:,} draws for {len(table):,} rows would exceed {MAX_BYTES / 1e9:.0f} GB. "
                "Call this on parts of the rows: one seed gives joint draws across calls."
            )
        sources = self.errors.draw_sources(n_draws, np.random.default_rng(seed))
        draws, order = np.full((len(table), n_draws), np.nan), np.arange(len(table))
        for positions, ((block, linear),) in self._iterate([(table, order)], order):
            loadings = self.errors.compute_loadings(self.predictor.function, block)
            draws[positions] = inverse(linear[:, None] + loadings @ sources)
        return pd.DataFrame(draws, table.index, pd.RangeIndex(n_draws, name="draw"), copy=False)

    def _read_imputation_variances(self, table: Table) -> Floats:
        """Return `NewData.imputation_variance` for each row, or zero if the row is incomplete."""
        variances = np.zeros(len(table))
        for chunk in self.predictor.split_table(len(table)):
            rows = self.predictor.read_chunk(table, chunk)
            positions = chunk if rows.complete is None else chunk[rows.complete]
            variances[positions] = rows.imputation_variance
        return variances

    def _get_link(self, is_linear: bool) -> Link:
        return IDENTITY if is_linear else self.predictor.link

    def _subtract(
        self,
        first: Table,
        second: Table,
        index: pd.Index,
        is_linear: bool,
        alpha: float,
        divisors: Floats | float = 1.0,
    ) -> pd.DataFrame:
        """Return the predictions for `first` less those for `second`, over `divisors`."""
        alpha, link, order = check_alpha(alpha), self._get_link(is_linear), np.arange(len(index))
        intervals = np.full((len(index), len(derived.INTERVAL_COLUMNS)), np.nan)
        sources = [(table, order % max(len(table), 1)) for table in (first, second)]
        for positions, blocks in self._iterate(sources, order):
            pair = []
            for block, linear in blocks:
                loadings = self.errors.compute_loadings(self.predictor.function, block)
                means = link.inverse(linear)
                loadings *= derived.compute_link_slopes(link, means)[:, None]
                pair.append(np.column_stack([means, loadings]))
            change = (pair[0] - pair[1]) / np.broadcast_to(divisors, len(index))[positions, None]
            intervals[positions] = derived.compute_intervals(
                self.errors, change[:, 0], change[:, 1:], alpha
            )
        return pd.DataFrame(intervals, index, derived.INTERVAL_COLUMNS)

    def _iterate(
        self, sources: Sequence[tuple[Table, Integers]], order: Integers, requires_all: bool = False
    ) -> Iterator[tuple[Integers, list[_Block]]]:
        """Yield a block of `order`, and the matching block of each table's listed rows.

        Rows that are incomplete in any table are skipped, or are an error if `requires_all`.
        """
        remoteness = np.zeros((2, len(order)))
        for chunk in self.predictor.split_table(len(order)):
            parts = [self.predictor.read_chunk(table, rows[chunk]) for table, rows in sources]
            masks = [np.ones(len(chunk), bool) if p.complete is None else p.complete for p in parts]
            complete = np.all(masks, axis=0)
            if requires_all and not complete.all():
                raise InputError(
                    f"Row {sources[0][0].index[order[chunk][~complete][0]]} has a missing value, "
                    "so the total is unknown. Fill it in, drop the row, or give it the weight 0."
                )
            parts = [p.take(np.flatnonzero(complete[m])) for p, m in zip(parts, masks, strict=True)]
            values = np.array([self.predictor.evaluate(part) for part in parts])
            chunk = chunk[complete]
            remoteness[:, chunk] = values[:, 1:].max(axis=0)
            for rows in iterate_blocks(len(chunk), BLOCK_SIZE):
                pairs = zip(parts, values[:, 0], strict=True)
                yield order[chunk[rows]], [(part.take(rows), own[rows]) for part, own in pairs]
        warn_of_extrapolation(*remoteness)


def compute_column_scale(column: pd.Series) -> tuple[float, float] | None:
    """Return the mean and a robust scale of a column of numbers or dates; else None."""
    if column.dtype.kind not in "iuf" and not holds_dates(column):
        return None
    values = _convert_to_numbers(column)
    values = values[np.isfinite(values)]
    return float(values.mean()), compute_nonzero_mad(values - np.median(values))


def _convert_to_numbers(column: pd.Series) -> Floats:
    """Return a column as numbers, which for dates are days."""
    name = str(column.name)
    return as_numbers(convert_to_days(column, name, column.index), name, column.index)


def _shift_column(column: pd.Series, steps: Floats) -> pd.Series:
    if not holds_dates(column):
        return pd.Series(_convert_to_numbers(column) + steps, column.index, name=column.name)
    stamps: Any = as_time(column, repr(column.name), column.index)
    microseconds = np.sign(steps) * np.ceil(np.abs(steps) * 86_400e6)
    return (stamps + microseconds.astype("m8[us]")).set_axis(column.index).rename(column.name)


def _get_column(table: Table, name: str) -> pd.Series:
    if name not in table:
        raise InputError(no_such_column(name, table.columns))
    return table[name]


def _read_column(table: Table, value: Any, role: str) -> pd.Series:
    """Return the column that `value` names, or `value` itself, which is matched by position."""
    if isinstance(value, str):
        return _get_column(table, value)
    if isinstance(value, pd.Series) and not value.index.equals(table.index):
        raise InputError(f"{role} has another index than the rows. Pass .to_numpy() to ignore it.")
    if np.shape(value) not in ((), (len(table),)):
        raise InputError(
            f"{role} must name a column, or have a value for each of {len(table):,} rows."
        )
    return value if isinstance(value, pd.Series) else pd.Series(value, table.index)


def _read_weights(table: Table, weights: Any) -> Floats:
    column = _read_column(table, 1.0 if weights is None else weights, "weights")
    values = as_numbers(column, "weights", table.index)
    for row in np.flatnonzero(~(np.isfinite(values) & (values >= 0)))[:1]:
        raise InputError(
            f"weights must be finite and not negative, but row {table.index[row]} has "
            f"{values[row]:g}. For a difference of totals, use draw_predictions."
        )
    return values


def _read_groups(table: Table, keys: list[Any]) -> tuple[Integers, pd.Index]:
    """Return each row's code, and the sorted labels of the groups."""
    if not keys:
        return np.zeros(len(table), np.intp), pd.Index(["total"])
    columns = [_read_column(table, key, "by").reset_index(drop=True) for key in keys]
    for row in np.flatnonzero(np.any([column.isna() for column in columns], axis=0))[:1]:
        raise InputError(f"by is missing in row {table.index[row]}. Fill it in, or drop the row.")
    groups = columns[0].groupby(columns, observed=True)
    return groups.ngroup().to_numpy(), groups.size().index
