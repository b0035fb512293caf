"""From the user's `bandwidth` and `neighbors` to the window of the paper's estimators."""

import math
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.options import check_bandwidth
from manifold_plm.data.sample import Sample
from manifold_plm.data.stretches import blockings
from manifold_plm.errors import InputError
from manifold_plm.geometry.protocol import factors_of
from manifold_plm.paper.crossval import (
    Regress,
    criterion,
    hold_out,
    neighbor_ladder,
    radius_ladder,
)
from manifold_plm.paper.limits import overrun, require_time, window_overrun
from manifold_plm.paper.local import KernelSmoother
from manifold_plm.paper.settings import Search
from manifold_plm.paper.windows import Spacing, Window, evenly_spaced
from manifold_plm.progress import progress

# The automatic search predicts this many rows at most, each from the whole of the data.
MOST_SCORED_ROWS = 4096

type Size = float | tuple[float, ...]  # a number of neighbours, a radius, or one for each factor


def choose_window(
    sample: Sample,
    smoother: KernelSmoother,
    regress: Regress,
    columns: Floats,
    bandwidth: Any,
    neighbors: Any,
) -> tuple[Window, Size | None, pd.DataFrame | None]:
    """Return the window, the bandwidth to report, and the curve of any search."""
    if bandwidth is not None and neighbors is not None:
        raise InputError("Give bandwidth or neighbors, not both.")
    by_count = neighbors is not None
    given = neighbors if by_count else Search() if bandwidth is None else bandwidth
    listed = given.candidates if isinstance(given, Search) else (given,)
    sizes = [_checked_size(size, sample, by_count) for size in listed or ()]
    n, factors = len(columns), len(factors_of(sample.manifold))
    if not sizes:
        require_time(overrun(n ** (5 / 3), columns.shape[1]))
    if by_count or not sizes:
        order = _by_place(sample)
        spacing = Spacing(smoother.index.manifold, smoother.points, order)
    least = (spacing.least_radius(),) * factors if by_count else ()

    def window_of(size: Any) -> Window:
        if by_count:
            return Window(least, size)
        return Window(size if isinstance(size, tuple) else (size,) * factors)

    if not isinstance(given, Search):
        return window_of(sizes[0]), None if by_count else sizes[0], None

    ways = blockings(sample) or [np.arange(n)]
    rows = np.arange(n) if sizes else evenly_spaced(order, MOST_SCORED_ROWS)
    # With a quarter of the residuals at zero the scale is already far too small.
    most_lonely = 0.5 if sizes else 0.25
    trials: dict[Size, float] = {}

    def score(size: Size) -> float:
        window = window_of(size)
        if size not in trials:
            if window_overrun(smoother, window, columns.shape[1], n) > 1:
                return math.inf
            # Rows that depend on each other across folds can only flatter a window.
            helds = (hold_out(smoother, columns, window, rows, folds) for folds in ways)
            robust = smoother.score is not None
            trials[size] = max(criterion(held, regress, robust, most_lonely) for held in helds)
        return trials[size]

    if sizes:
        require_time(
            sum(window_overrun(smoother, window_of(s), columns.shape[1], n) for s in sizes)
        )
        scores: Iterable[Any] = map(score, sizes)
    elif by_count:
        scores = neighbor_ladder(n).search(lambda counts: score(round(counts[0])))
    else:
        ladder = radius_ladder(smoother.index.manifold, spacing, n)
        scores = ladder.search(lambda radii: score(_as_size(radii)))
    list(progress(scores, len(sizes) or None, "Cross-validating"))
    best = _best(trials, "neighbors" if by_count else "bandwidth")
    return window_of(best), None if by_count else best, _curve(trials, by_count, window_of)


def _checked_size(size: Any, sample: Sample, by_count: bool) -> Size:
    if not by_count:
        radii = check_bandwidth(size, sample.manifold)
        if radii is None:
            raise InputError("The candidates of a Search must be bandwidths, not None.")
        return radii
    if not isinstance(size, Integral) or not 2 <= int(size) <= len(sample.y):
        raise InputError(
            f"neighbors must be a whole number from 2 to the {len(sample.y)} rows, or a Search "
            f"such as Search([20, 40]), not {size!r}."
        )
    return int(size)


def _as_size(radii: Floats) -> Size:
    return float(radii[0]) if len(radii) == 1 else tuple(radii.tolist())


def _by_place(sample: Sample) -> Integers:
    """An order of the rows that depends neither on how they came nor on any unit."""
    return np.lexsort([sample.y, *sample.x.T, *sample.t.T])


def _best(trials: dict[Size, float], name: str) -> Size:
    scores = {size: value for size, value in trials.items() if value < math.inf}
    if not scores:
        raise InputError(
            f"Every candidate for {name} leaves too many rows without neighbours, or with one that "
            'holds most of the weight. Search over larger values, or use the default method, "mm".'
        )
    return min(scores, key=scores.__getitem__)


def _curve(
    trials: dict[Size, float], by_count: bool, window_of: Callable[[Size], Window]
) -> pd.DataFrame:
    sizes = sorted(trials, key=lambda size: size if by_count else window_of(size).radii)
    table: dict[str, Any] = {"neighbors" if by_count else "bandwidth": sizes}
    if any(isinstance(size, tuple) for size in sizes):
        radii = np.array([window_of(size).radii for size in sizes])
        table = {f"bandwidth_{f}": column for f, column in enumerate(radii.T)}
    table["criterion"] = [trials[size] for size in sizes]
    return pd.DataFrame(table)
