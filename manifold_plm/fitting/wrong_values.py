"""From a verdict on some rows to the sample's wrong values, and to the summary's note on them."""

from dataclasses import dataclass

import numpy as np

from manifold_plm.arrays import Floats, Mask
from manifold_plm.data.sample import Sample
from manifold_plm.fitting.candidates import keep_identified
from manifold_plm.fitting.contamination import Verdict

# A value is a sentinel if it fills over this fraction of the wrong rows, as -999 and 999 both may.
_MIN_SENTINEL_FRACTION = 0.25


@dataclass(frozen=True, eq=False)
class WrongValues:
    """The `rows` in which a `column` of ``hstack([x, t])`` is wrong, and their `sentinel` value."""

    name: str
    column: int
    rows: Mask
    sentinel: float | None


def get_column(sample: Sample, column: int) -> Floats:
    """Return a column of ``hstack([x, t])``."""
    width = sample.x.shape[1]
    return sample.x[:, column] if column < width else sample.t[:, column - width]


def get_multiplier_columns(sample: Sample) -> dict[int, int]:
    """Return the index in ``hstack([x, t])`` of each numeric `by`, by the index of its term."""
    return {
        index: sample.x.shape[1] + term.multiplier_column
        for index, term in enumerate(sample.smooths)
        if term.multiplier_column is not None
    }


def list_wrong_values(sample: Sample, is_examined: Mask, verdict: Verdict) -> list[WrongValues]:
    """Split by sentinel a `verdict` on the rows of `sample` that `is_examined` marks."""
    name, column = verdict.candidates.name, verdict.candidates.column
    if column is None:
        column = get_multiplier_columns(sample)[verdict.candidates.term_indices[0]]
    values, rows = get_column(sample, column), is_examined.copy()
    rows[is_examined] = verdict.rows
    sentinels = [  # but not a value that a level of a factor always has
        value
        for value in _find_sentinels(verdict)
        if np.array_equal(keep_identified(sample.x.T, values == value), values == value)
    ]
    parts = [WrongValues(name, column, values == value, value) for value in sentinels]
    parts.append(WrongValues(name, column, rows & ~np.isin(values, sentinels), None))
    return [part for part in parts if part.rows.any()]


def _find_sentinels(verdict: Verdict) -> list[float]:
    """Return the frequent values in the verdict's rows, unless most of their rows lie outside."""
    column = verdict.candidates.values
    values, counts = np.unique(column[verdict.rows], return_counts=True)
    is_frequent = counts > _MIN_SENTINEL_FRACTION * counts.sum()
    return [
        float(value) + 0.0  # never -0
        for value, count in zip(values[is_frequent], counts[is_frequent], strict=True)
        if 2 * count > np.count_nonzero(column == value)
    ]


def describe_verdict(verdict: Verdict, y_unit: float, row_count: int) -> str | None:
    """Return the summary's note on imputed values, or on a hypothesis that nearly won."""
    if not verdict.is_wrong and verdict.rival is None:
        return None
    name, column = verdict.candidates.name, verdict.candidates.values
    count, sentinels = np.count_nonzero(verdict.rows), _find_sentinels(verdict)
    rows = f"{count:,} row{'s' * int(count > 1)}"
    if (repeats := np.count_nonzero(np.isin(column, sentinels))) > max(count / 2, len(sentinels)):
        percent, listed = 100 * repeats / row_count, " or ".join(f"{v:g}" for v in sentinels)
        note = f"{percent:.{0 if percent >= 1 else 2}f}% of `{name}` is {listed}, "
        note += "taken as missing" if verdict.is_wrong else "taken as true"
    else:
        note = f"`{name}` is far from its usual values in {rows}, "
        note += "taken as wrong" if verdict.is_wrong else "taken as true"
    note += f": y does not follow it. The fit imputes it in {rows}." if verdict.is_wrong else "."
    if verdict.rival is None:
        return note
    slope, error = np.array(verdict.rival) * y_unit / verdict.candidates.unit
    return (
        f"{note} The data support the other reading almost as well: "
        f"{'with' if verdict.is_wrong else 'without'} those values the slope is {slope:.3g} "
        f"(standard error {error:.2g}). Check the values."
    )
