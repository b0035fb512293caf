"""Checks that the data can identify the model at all."""

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.data.columns import LARGEST, quote
from manifold_plm.data.sample import Sample
from manifold_plm.errors import InputError
from manifold_plm.robust.location import median
from manifold_plm.rowwise import thin_product

SPARE_ROWS = 5  # beyond one for each coefficient, for g and the scale
MOST_COVARIATES = 1000
BLOCK_CELLS, BLOCK_ROWS = 2**18, 2**13  # a narrow block stays in the cache
COLLINEAR = 1e-12  # least eigenvalue of a correlation matrix; allows for rounding to float32


def require_rows(n: int, p: int) -> None:
    """Refuse a model with too many covariates for its rows, or for memory."""
    if n < p + SPARE_ROWS:
        raise InputError(
            f"Too few rows: {n}, where a model with {p} linear "
            f"covariate{'' if p == 1 else 's'} needs at least {p + SPARE_ROWS}. "
            "Add rows or remove covariates."
        )
    if p > MOST_COVARIATES:
        raise InputError(
            f"The model has {p} linear covariates, and the limit is {MOST_COVARIATES}. "
            "Remove some, or merge the levels of a factor."
        )


def require_independent(x: Floats, names: tuple[str, ...]) -> None:
    """Refuse columns that are constant, or collinear with each other and the constant in g."""
    constant = [
        name
        for name, column in zip(names, x.T, strict=True)
        if _is_constant(column.min(), column.max())
    ]
    if constant:
        raise InputError(
            f"Not identifiable: {quote(constant)} never varies, and the constant belongs to g. "
            "Remove it from the linear part."
        )
    if len(names) < 2:
        return
    # Rank does not depend on the scaling, but rounding does. The median deviation suits a column
    # with outliers, and the largest one a column that is tiny in most rows, as a spline's is.
    null_space = _find_null_space(_row_balanced_correlation(x, is_robust=True))
    if null_space.size:
        other = _find_null_space(_row_balanced_correlation(x, is_robust=False))
        null_space = min(null_space, other, key=np.size)
    if null_space.size:
        loadings = np.abs(null_space[1:]).max(axis=1)
        involved = [name for name, size in zip(names, loadings, strict=True) if size > 1e-4]
        raise InputError(
            f"Not identifiable: {quote(involved)} are collinear, counting the constant that "
            "belongs to g. Remove one of them."
        )


def require_spread(sample: Sample, robust: bool) -> None:
    """Refuse a response without spread: for a robust fit, one with over half at a single value."""
    y = sample.y
    low, high = float(y.min()), float(y.max())
    if _is_constant(low, high):
        raise InputError(f"{sample.y_name!r} is {y[0]:g} in every row, so there is nothing to fit.")
    _require_usable_units(sample, high - low)
    if not robust:
        return
    middle = np.partition(y, len(y) // 2)[len(y) // 2]  # a majority value is also the median
    share = np.count_nonzero(y == middle) / len(y)
    if high - low == 1 and np.isin(y, (0, 1)).all():
        raise InputError(
            f'{sample.y_name!r} is 0 or 1. Use family="binomial" (--family binomial) for its odds.'
        )
    if share > 0.5:
        family = "poisson" if middle == 0 == low else "gaussian"
        raise InputError(
            f"{share:.0%} of {sample.y_name!r} equals {middle:g}, so a robust fit would treat "
            f'every other value as an outlier. For the mean use family="{family}" (--family '
            f'{family}) or method="ls" (--method ls), or model the other rows alone.'
        )


def _require_usable_units(sample: Sample, y_range: float) -> None:
    """Refuse units in which the variance of y, of x or of a coefficient cannot be written down."""
    sizes = y_range, *(column.max() - column.min() for column in sample.x.T)
    for name, size in zip((sample.y_name, *sample.x_names), sizes, strict=True):
        if size < 1 / LARGEST or not 1e-140 < size / y_range < 1e140:
            raise InputError(
                f"{name!r} ranges over {size:.3g}, which is too extreme to compute with. Rescale "
                "y and x to more ordinary units."
            )


def _is_constant(low: float, high: float) -> bool:
    return bool(high - low <= 4 * np.finfo(float).eps * max(abs(low), abs(high)))


def _find_null_space(correlation: Floats) -> Floats:
    values, vectors = np.linalg.eigh(correlation)
    return vectors[:, values < COLLINEAR]


def _row_balanced_correlation(x: Floats, is_robust: bool) -> Floats:
    """Correlations of [1, x] with rows of unit length: same rank, but no wild row dominates."""
    n, p = x.shape
    few = x[:: max(1, n // 500)]
    centre = np.array([median(column) for column in few.T])
    spread = np.array([median(column) for column in np.abs(few - centre).T])
    for j in np.flatnonzero(spread == 0) if is_robust else range(p):
        spread[j] = np.abs(x[:, j] - centre[j]).max()
    gram = np.zeros((p + 1, p + 1))
    step = min(BLOCK_CELLS // p, BLOCK_ROWS)
    for first in range(0, n, step):
        rows = x[first : first + step]
        block = np.ones((p + 1, len(rows)))
        block[1:] = rows.T
        block[1:] -= centre[:, None]
        block[1:] /= spread[:, None]
        block /= np.abs(block).max(axis=0)
        gram += thin_product(block, block)
    lengths = np.sqrt(np.diag(gram))
    return gram / np.outer(lengths, lengths)


def require_tail(sample: Sample) -> None:
    """Refuse a quantile that too few rows lie beyond."""
    if (level := sample.quantile) is None:
        return
    needed = round((len(sample.x_names) + 2) / min(level, 1 - level))
    if len(sample.y) < needed:
        raise InputError(
            f"The {level:g} quantile needs at least {needed:,} rows, so that more lie beyond it "
            f"than it has coefficients; there are {len(sample.y):,}. Choose a level nearer 0.5."
        )
