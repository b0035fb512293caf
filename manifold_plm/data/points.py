"""Coordinates checked against their manifold, with the user's labels in any message."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from manifold_plm.arrays import Floats, Mask
from manifold_plm.data.cells import entry_names, source_names
from manifold_plm.data.columns import (
    LARGEST,
    Columns,
    default_names,
    quote,
    require_finite,
    row_name,
)
from manifold_plm.errors import InputError, PointError
from manifold_plm.geometry.protocol import HasCoordinateNames, Manifold, factors_of
from manifold_plm.rowwise import each_row


class LabelledPointError(PointError):
    """A `PointError` whose problem already names the row and column as the user does."""

    def __str__(self) -> str:
        return self.problem


def require_coordinates(count: int, manifold: Manifold, source: str) -> None:
    """Refuse a number of columns that cannot spell a point."""
    if count != manifold.n_coords:
        names = manifold.coordinate_names if isinstance(manifold, HasCoordinateNames) else ()
        listed = f" ({quote(names)})" if names else ""
        raise InputError(
            f"A point of this manifold has {manifold.n_coords} coordinate"
            f"{'' if manifold.n_coords == 1 else 's'}{listed}, but {source} has {count}. "
            "Give a column for each, or choose another manifold from `manifold-plm list`."
        )


def fill_points(t: Columns, manifold: Manifold) -> Columns:
    """Fill in missing coordinates that make no difference, such as the direction of a calm."""
    if hasattr(manifold, "fill_gaps") and np.isnan(t.values).any():
        return replace(t, values=manifold.fill_gaps(t.values))
    return t


def adapt_to(t: Columns, manifold: Manifold) -> Manifold:
    """Return the manifold with any options that follow from the points of a fit."""
    if not hasattr(manifold, "for_sample"):
        return manifold
    return manifold.for_sample(_complete(t)[1], t.names)


def from_matrices(t: Columns, manifold: Manifold) -> Columns:
    """Let a manifold turn matrices, or a number of columns other than its own, into its points."""
    is_plain = t.shape is None and len(t.names) == manifold.n_coords
    if is_plain or not hasattr(manifold, "from_matrices"):
        return t
    rows, matrices = _complete(t)
    with _labelling(t.take(rows)):
        points = manifold.from_matrices(matrices)
    values = np.full((len(t), count := points.shape[1]), np.nan)
    values[rows] = points
    if count == len(t.names):
        return Columns(values, t.names, t.index)
    source, *others = source_names(t.names)
    names = default_names("t", count) if others else tuple(entry_names(source, (count,)))
    return Columns(values, names, t.index)


def checked_points(t: Columns, manifold: Manifold) -> Floats:
    """Return the points with rounding errors removed, or name the first row that is not one."""
    require_coordinates(len(t.names), manifold, "t")
    t = fill_points(t, manifold)
    require_finite(t)
    if len(t) and hasattr(manifold, "check_points"):
        with _labelling(t):
            t = replace(t, values=np.require(manifold.check_points(t.values), float, ["C", "W"]))
    for factor, own in factors_of(manifold):
        if len(t) and not hasattr(factor, "check_points"):
            _require_distances(t, own, ~np.isfinite(_distances(factor, t.values[:, own])))
    return t.values


def require_distances(t: Columns, manifold: Manifold) -> None:
    """Name a row whose distance from the others is no number, although it passed as a point."""
    for factor, own in factors_of(manifold) if len(t) else ():
        try:
            bad = np.isnan(_distances(factor, t.values[:, own], t.values[:1, own]))
        except InputError:  # it may refuse pairs that are too far apart for any kernel to join
            continue
        # If most are, the first row is to blame.
        _require_distances(
            t, own, np.ones(1, bool) if 2 * np.count_nonzero(bad) > len(bad) else bad
        )


def _distances(factor: Manifold, points: Floats, origin: Floats | None = None) -> Floats:
    """The distance of each point from `origin`, or else from itself."""

    def of_block(block: Floats) -> Floats:
        return factor.distance(block.T if origin is None else origin, block.T)

    with np.errstate(all="ignore"):
        return each_row(of_block, points.T)


def _require_distances(t: Columns, own: slice, bad: Mask) -> None:
    if bad.any():
        place = f"{quote(t.names[own])}, {row_name(t.index, int(bad.argmax()))}"
        raise InputError(
            f"{place}: the manifold's distance to this point is not a number. Correct or drop the "
            "row, or check the manifold's distance()."
        )


def _complete(t: Columns) -> tuple[Mask, Floats]:
    """The rows of ordinary numbers, in the shape in which they were given."""
    rows = np.abs(t.values).max(axis=1, initial=0) < LARGEST
    return rows, t.values[rows].reshape(np.count_nonzero(rows), *(t.shape or [len(t.names)]))


@contextmanager
def _labelling(t: Columns) -> Iterator[None]:
    try:
        yield
    except PointError as error:
        problem = f"{t.place(error.row, error.coordinate)}: {error.problem.rstrip('.')}."
        raise LabelledPointError(problem, error.row, error.coordinate) from None
