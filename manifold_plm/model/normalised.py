"""The fit with the effect of some columns, such as the weather, averaged out."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.data.columns import quote
from manifold_plm.data.new_data import Design, NewData
from manifold_plm.data.responses import IDENTITY
from manifold_plm.data.table import Table
from manifold_plm.errors import InputError
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.derived import (
    INTERVAL_COLUMNS,
    compute_intervals,
    compute_link_slopes,
)
from manifold_plm.inference.parts import Part, parts_of
from manifold_plm.inference.posterior import JointErrors
from manifold_plm.model.predictor import build_frame
from manifold_plm.terms.function import AdditiveFunction

# A term that reads other columns too, or any under a link, is averaged over this many rows, which
# leaves a twentieth of its spread as error.
_DRAWS = 400
_BLOCK_ROWS = 200_000
_KNOTS_WITH_LOADINGS = 20  # in a block, since each has `_DRAWS` rows of loadings
# Along a held column with many values, the term is found at knots. A few of the draws place those,
# so that lines between them miss by this share of the term's spread, far less than the draws do.
_FIRST_KNOTS, _TRIAL_DRAWS, _TOLERANCE = 128, 16, 1e-3
_NO_TERMS = AdditiveFunction((), np.zeros(1), has_constant=False)


class _Piece(NamedTuple):
    """A term that reads some columns to average over; `held` are its others.

    `function` has that term of g, centred, or no term; `read` gives its x and t from a table.
    """

    values: Floats
    held: set[str]
    function: Any
    read: Callable[[pd.DataFrame], NewData]
    evaluate: Callable[[NewData], Floats]


class _Block(NamedTuple):
    """Some `rows`, each a `fraction` of the way from knot `left` to the next of those in `table`.

    `table` has each knot's held columns beside each drawn row, and `linear` each row's linear
    predictor for each drawn row.
    """

    rows: Integers
    left: Integers
    fraction: Floats
    table: pd.DataFrame
    linear: Floats


class Normalisation:
    """Each row's fit, averaged over the columns `over` as they occur together in the rows.

    A row whose x was imputed has no such fit, unless that x is averaged over.
    """

    def __init__(
        self,
        fit: Analysis,
        design: Design | None,
        data: pd.DataFrame | None,
        over: Sequence[str],
        seed: int,
    ) -> None:
        sample, estimate = fit.sample, fit.estimate
        if design is None or data is None:
            data = build_frame(sample.schema, sample.x, sample.t, None)
            of_x = [{name} for name in sample.x_names]
            of_smooths = [{sample.t_names[j] for j in each.reads} for each in sample.smooths]
        else:
            of_x, of_smooths = design.reads(data.columns)
        known = set().union(*of_x, *of_smooths)
        chosen = {over} if isinstance(over, str) else set(over)
        if not chosen or not chosen <= known:
            raise InputError(
                f"over must list some of the columns {quote(sorted(known))}, not {over!r}."
            )
        self._fit, self._design, self._data = fit, design, data
        # A row with a wrong x has no weather to lend.
        weights = estimate.design_weights * ~np.any(list(estimate.wrong_x.values()), axis=0)
        self._shares = weights / weights.sum()
        self._drawn = np.random.default_rng(seed).choice(len(data), _DRAWS, p=self._shares)
        self._is_unknown = _find_wrong_rows(fit, of_x, of_smooths, chosen)

        # Nothing is added only to be taken out again, for a code such as 1e20 leaves no digits.
        self._is_held = np.array([not own & chosen for own in of_x], bool)
        self._rest = estimate.g + sample.x @ (estimate.beta * self._is_held)
        # `sample.offset` also holds the effect of a sentinel, which is averaged out with its x.
        self._rest += 0.0 if design is None else design.offset(Table.of(data))
        self._pieces, self._term_names = list[_Piece](), list[str]()
        for reads in dict.fromkeys(frozenset(own) for own in of_x if own & chosen):
            columns = np.array([own == reads for own in of_x])
            self._add_linear_piece(columns, set(reads) - chosen)
        for part, own in zip(parts_of(fit), of_smooths, strict=True):
            if own & chosen:
                self._add_smooth_piece(part, own - chosen)

    def compute_values(self) -> Floats:
        """Return the average for each row, on the scale of y."""
        link, total = self._fit.sample.link, self._rest
        # Under a link, the terms do not add up on the scale of y.
        for pieces in [[piece] for piece in self._pieces] if link is IDENTITY else [self._pieces]:
            if link is IDENTITY and not pieces[0].held:
                total = total + self._shares @ pieces[0].values
                continue
            blocks, total = self._iterate_blocks(pieces, total, _BLOCK_ROWS // _DRAWS), total.copy()
            for block in blocks:
                total[block.rows] = link.inverse(block.linear).mean(axis=1)
        return np.where(self._is_unknown, np.nan, total)

    def compute_intervals(self, errors: JointErrors, alpha: float) -> pd.DataFrame:
        """Return the averages with confidence intervals, given the distribution of `over`."""
        sample, values = self._fit.sample, self.compute_values()
        g_hat: Any = self._fit.estimate.g_hat
        rest = g_hat.exclude_terms(dict.fromkeys(self._term_names, 0.0))
        intervals, table = np.empty((len(values), len(INTERVAL_COLUMNS))), None
        for block in self._iterate_blocks(self._pieces, self._rest, _KNOTS_WITH_LOADINGS):
            if block.table is not table:
                table = block.table
                parts = (errors.compute_loadings(p.function, p.read(table)) for p in self._pieces)
                by_knot = np.reshape(sum(parts), (-1, _DRAWS, errors.source_count))
            weights = compute_link_slopes(sample.link, sample.link.inverse(block.linear)) / _DRAWS
            x = np.where(
                self._is_held & ~self._is_unknown[block.rows, None], sample.x[block.rows], 0
            )
            loadings = errors.compute_loadings(rest, NewData(x, sample.t[block.rows], None))
            loadings *= weights.sum(axis=1, keepdims=True)
            for knot, own in enumerate(by_knot):
                nearness = 1 - np.abs(block.left + block.fraction - knot)
                near = np.flatnonzero(nearness > 0)
                loadings[near] += nearness[near, None] * weights[near] @ own
            arguments = errors, values[block.rows], loadings, alpha, sample.link
            intervals[block.rows] = compute_intervals(*arguments)
        intervals[self._is_unknown] = np.nan
        return pd.DataFrame(intervals, sample.index, INTERVAL_COLUMNS)

    def _add_linear_piece(self, columns: Mask, held: set[str]) -> None:
        sample, beta = self._fit.sample, self._fit.estimate.beta

        def read(rows: pd.DataFrame) -> NewData:
            design, names = self._design, list(sample.x_names)
            x = (
                rows[names].to_numpy()
                if design is None
                else design.covariates(Table.of(rows)).values
            )
            return NewData(np.where(columns, x, 0), np.empty((len(x), 0)), None)

        values = sample.x[:, columns] @ beta[columns]
        self._pieces.append(_Piece(values, held, _NO_TERMS, read, lambda rows: rows.x @ beta))

    def _add_smooth_piece(self, part: Part, held: set[str]) -> None:
        sample, smooth = self._fit.sample, part.smooth

        def read(rows: pd.DataFrame) -> NewData:
            t = np.zeros((len(rows), sample.t.shape[1]))
            if self._design is None:
                t[:, smooth.reads] = rows[[sample.t_names[j] for j in smooth.reads]]
            else:
                t[:, smooth.reads] = self._design.term_rows(rows, sample.smooths.index(smooth)).t
            return NewData(np.broadcast_to(0.0, (len(t), len(sample.x_names))), t, None)

        function = self._fit.estimate.g_hat.select_term(smooth.name)
        self._rest -= part.values
        self._term_names.append(smooth.name)
        self._pieces.append(
            _Piece(part.values, held, function, read, lambda rows: part.evaluate(rows.t)[0])
        )

    def _iterate_blocks(self, pieces: list[_Piece], rest: Floats, step: int) -> Iterator[_Block]:
        """Yield all rows, with `rest` added to the sum of `pieces`, for `step` knots at a time."""
        data, drawn = self._data, self._drawn
        held = sorted(set().union(*(piece.held for piece in pieces)))
        held.sort(key=lambda name: data[name].nunique() * _is_ordered(data[name]))
        codes = _codes(data, held)
        distinct = data[held].iloc[np.unique(codes, return_index=True)[1]]

        def build_table(chosen: Integers, drawn: Integers) -> tuple[pd.DataFrame, Floats]:
            rows = data.iloc[np.tile(drawn, len(chosen))].reset_index(drop=True)
            rows[held] = distinct.iloc[chosen.repeat(len(drawn))].reset_index(drop=True)
            total = np.zeros((len(chosen), len(drawn)))
            for piece in pieces:
                own = piece.evaluate(piece.read(rows)) if piece.held else piece.values[drawn]
                total += own.reshape(-1, len(drawn))
            return rows, total

        knots: Integers = np.arange(len(distinct))
        places = knots.astype(float)
        if held and _is_ordered(distinct[held[-1]]):
            places = pd.to_numeric(distinct[held[-1]]).to_numpy(float, na_value=np.nan)
            tolerance = _TOLERANCE * float(np.std(sum(p.values[drawn] for p in pieces if p.held)))
            runs, trial = _codes(distinct, held[:-1]), drawn[:_TRIAL_DRAWS]
            knots = _knots(places, runs, lambda chosen: build_table(chosen, trial)[1], tolerance)
        before = np.searchsorted(knots, codes, side="right") - 1
        order = np.argsort(before)
        bounds = np.searchsorted(before[order], np.arange(0, len(knots) + step, step))
        for first, members in zip(count(0, step), np.split(order, bounds[1:-1])):
            ends = knots[first : first + step + 1]
            table, at_knots = build_table(ends, drawn)
            for own in np.array_split(members, 1 + len(members) * _DRAWS // _BLOCK_ROWS):
                left, fraction = before[own] - first, np.zeros(len(own))
                linear = at_knots[left]
                if (between := codes[own] != ends[left]).any():
                    start = left[between]
                    share = _share(places, codes[own[between]], ends[start], ends[start + 1])
                    linear[between] += share * (at_knots[start + 1] - at_knots[start])
                    fraction[between] = share[:, 0]
                yield _Block(own, left, fraction, table, linear + rest[own, None])


def _find_wrong_rows(
    fit: Analysis, of_x: list[set[str]], of_smooths: list[set[str]], chosen: set[str]
) -> Mask:
    """Mark the rows with a wrong x that is not among the `chosen` columns."""
    sample, is_wrong = fit.sample, np.zeros(len(fit.sample.y), bool)
    sources = list(zip(sample.x_names, of_x, strict=True))
    for term, own in zip(sample.smooths, of_smooths, strict=True):
        if term.multiplier_column is not None:
            name = sample.t_names[term.multiplier_column]
            sources.append((name, own & {name} or own))  # an expression may read any of them
    for name, own in sources:
        if name in fit.estimate.wrong_x and not own <= chosen:
            is_wrong |= fit.estimate.wrong_x[name]
    return is_wrong


def _knots(
    places: Floats, runs: Integers, at: Callable[[Integers], Floats], tolerance: float
) -> Integers:
    """Enough of some `places`, which rise within each of the `runs`, for lines to join `at` them.

    Gaps are halved until their middles lie on the line, which also pins down any jump.
    """
    sizes = np.bincount(runs)
    rank = np.arange(len(runs)) - (np.cumsum(sizes) - sizes)[runs]
    chosen = (rank % (1 + sizes // _FIRST_KNOTS)[runs] == 0) | (rank == sizes[runs] - 1)
    knots = np.flatnonzero(chosen)
    gaps = np.array([knots[:-1], knots[1:]])
    while (gaps := gaps[:, gaps[1] - gaps[0] > 1]).size:
        tried, gaps = np.split(gaps, [_BLOCK_ROWS // (3 * _TRIAL_DRAWS)], axis=1)
        left, right, middle = tried[0], tried[1], tried.sum(axis=0) // 2
        low, high, found = np.split(at(np.concatenate([left, right, middle])), 3)
        misses = low + _share(places, middle, left, right) * (high - low) - found
        bent = ~(np.abs(misses).mean(axis=1) <= tolerance)
        chosen[middle[bent]] = True
        gaps = np.hstack([gaps, [left[bent], middle[bent]], [middle[bent], right[bent]]])
    return np.flatnonzero(chosen)


def _share(places: Floats, middle: Integers, left: Integers, right: Integers) -> Floats:
    """How far each middle place is on the way from the left to the right, as a column."""
    return ((places[middle] - places[left]) / (places[right] - places[left]))[:, None]


def _codes(data: pd.DataFrame, names: list[str]) -> Integers:
    """Number the combinations of some columns, in rising order."""
    data = data.reset_index(drop=True)  # a column may also be a level of the index
    groups = data.groupby(names or np.zeros(len(data)), dropna=False, observed=True)
    return groups.ngroup().to_numpy()


def _is_ordered(column: Any) -> bool:
    return column.dtype.kind in "fiumM"
