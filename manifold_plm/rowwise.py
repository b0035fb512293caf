"""Evaluate row-by-row formulas a block at a time.

At millions of rows NumPy's temporaries leave the cache, and fresh memory for each one makes a
formula five times slower. Rows lie along the last axis; a float stands for the same in every row.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manifold_plm.arrays import Floats, Integers
from manifold_plm.parallel import FEWEST_ROWS, map_rows

_BLOCK_ROWS = FEWEST_ROWS
# With up to so many columns, BLAS takes longer to arrange two matrices than to multiply them.
_THIN = 8


def each_row(formula: Callable[..., Any], *columns: Any, dtype: type = float) -> Any:
    """Return ``formula(*columns)``, one value for each row."""
    if (n := columns[0].shape[-1]) <= _BLOCK_ROWS:
        return formula(*columns)
    values = np.empty(n, dtype)

    def fill(first: int) -> None:
        values[first : first + _BLOCK_ROWS] = _in_block(formula, columns, first)

    map_rows(fill, range(0, n, _BLOCK_ROWS), n, light=True)
    return values


def over_rows(formula: Callable[..., Any], *columns: Any) -> Any:
    """Return ``formula(*columns)``, for a formula that sums over rows."""
    if (n := columns[0].shape[-1]) <= _BLOCK_ROWS:
        return formula(*columns)
    return sum(
        map_rows(partial(_in_block, formula, columns), range(0, n, _BLOCK_ROWS), n, light=True)
    )


def gather(values: NDArray[Any], rows: Integers) -> NDArray[Any]:
    """``values[rows]``. Far apart in memory, each row is a wait that threads can share."""
    found = np.empty((len(rows), *values.shape[1:]), values.dtype)

    def fill(first: int) -> None:
        block = slice(first, first + _BLOCK_ROWS)
        values.take(rows[block], 0, found[block], "clip")  # any other mode fills a buffer first

    map_rows(fill, range(0, len(rows), _BLOCK_ROWS), len(rows), light=True)
    return found


def totals(codes: Integers, count: int, values: Floats | None = None) -> Floats:
    """The sum of `values`, or else the number of rows, for each of a few codes."""
    columns = [codes] if values is None else [codes, values]
    return over_rows(partial(np.bincount, minlength=count), *columns).astype(float)


def products(a: Floats, b: Floats, weights: Floats) -> Floats:
    """Σ w a b' over the rows, for `a` of shape (p, n) and `b` of shape (q, n)."""
    return over_rows(lambda a, b, weights: thin_product(a * weights, b), a, b, weights)


def thin_product(a: Floats, b: Floats) -> Floats:
    """``a @ b.T``, for many more rows than columns."""
    return a @ b.T if len(b) > _THIN else np.vecdot(a[:, None], b)


def _in_block(formula: Callable[..., Any], columns: tuple[Any, ...], first: int) -> Any:
    block = slice(first, first + _BLOCK_ROWS)
    return formula(*(each if isinstance(each, float) else each[..., block] for each in columns))
