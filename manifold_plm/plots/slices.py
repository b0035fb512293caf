"""A product of too many dimensions to draw, cut into slices that can be drawn."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from manifold_plm.arrays import Floats, Mask
from manifold_plm.data.columns import Columns, quote
from manifold_plm.data.points import checked_points
from manifold_plm.errors import InputError
from manifold_plm.geometry.chart import Chart, HasChart, HasSegments, HasTriangles
from manifold_plm.geometry.combine import product
from manifold_plm.geometry.nets import farthest_first
from manifold_plm.geometry.protocol import Manifold, factors_of
from manifold_plm.plots.canvas import shown_rows
from manifold_plm.plots.drawing import Drawing, short
from manifold_plm.plots.frame import step_of, turn

SLICES = 8  # every third hour, or each point of the compass; half as many beside other panels
MOST_SLICES = 48  # that can be asked for; more would be too small to read


class _Cut(NamedTuple):
    """A factor, held at each of some points in turn."""

    factor: Manifold
    columns: slice
    points: Floats
    exact: bool  # whether all its rows lie on a few points


def chart_of(manifold: Manifold) -> Chart | None:
    return manifold.chart if isinstance(manifold, HasChart) else None


def _can_show(manifold: Manifold) -> bool:
    return isinstance(manifold, HasSegments | HasTriangles) or chart_of(manifold) is not None


class Slicer:
    """Chooses the factors to show and the points at which to hold the others.

    Parameters
    ----------
    drawings : sequence of Drawing
        On one manifold. All are cut alike.
    at : mapping
        The values at which to hold some coordinates. Other names are ignored.
    """

    def __init__(self, drawings: Sequence[Drawing], at: Mapping[str, Any]) -> None:
        manifold, self._names = drawings[0].manifold, list(drawings[0].t_names)
        self._cuts: list[_Cut] = []
        factors = factors_of(manifold)
        named = [each for each in factors if set(self._names[each[1]]) & set(at)]
        if not named and (chart_of(manifold) or len(factors) == 1):
            return
        points = np.vstack([each.outline for each in drawings])
        points = points[shown_rows(len(points))]
        distinct = {own.start: np.unique(points[:, own], axis=0) for _, own in factors}
        few = {start for start, each in distinct.items() if len(each) <= SLICES}
        free = [each for each in factors if each not in named and _can_show(each[0])]
        if named and not free:
            raise InputError(f"at leaves nothing to draw of {quote(self._names)}. Name fewer.")
        if not named and len(free) < len(factors):  # a slice at a matrix would have no short name
            return
        shown = _shown(manifold, [each for each in free if each[1].start not in few] or free)
        self._manifold, self._columns = shown
        held = [each for each in factors if each[1].start not in self._columns]
        alone = len(held) == len(drawings) == 1
        for k, (factor, own) in enumerate(held):
            # A page has room for rows and columns, and any more factors are held still.
            count = SLICES if alone else [SLICES // 2, 3, 1][min(k, 2)]
            if (factor, own) in named:
                chosen = _given(factor, self._names[own], at)
            elif len(distinct[own.start]) <= count:
                chosen = distinct[own.start]
            else:
                chosen = _spaced(factor, points[:, own], count)
            self._cuts.append(_Cut(factor, own, chosen, own.start in few))
        if (count := int(np.prod([len(cut.points) for cut in self._cuts]))) > MOST_SLICES and named:
            raise InputError(f"at asks for {count} slices, and the limit is {MOST_SLICES}.")

    def __call__(self, drawing: Drawing) -> dict[tuple[str, ...], Drawing]:
        """The slices, each under a label for every factor that is held."""
        if not self._cuts:
            return {(): drawing}
        cuts = self._cuts[::-1]  # the one with most slices runs across the page
        slices = {}
        for held in itertools.product(*(cut.points for cut in cuts)):
            pairs = list(zip(cuts, held, strict=True))
            labels = tuple(self._label(cut, point) for cut, point in pairs)
            slices[labels] = self._slice(drawing, pairs)
        return slices

    def _label(self, cut: _Cut, point: Floats) -> str:
        pairs = zip(self._names[cut.columns], point.tolist(), strict=True)
        return ", ".join(f"{name} = {short(value)}" for name, value in pairs)

    def _slice(self, drawing: Drawing, held: list[tuple[_Cut, Floats]]) -> Drawing:
        def whole(points: Floats) -> Floats:
            t = np.empty((len(points), len(self._names)))
            t[:, self._columns] = points
            for cut, point in held:
                t[:, cut.columns] = point
            return t

        def near(t: Floats) -> Mask:
            """The rows that show where the slice has data: about its share of them."""
            kept = np.ones(len(t), bool)
            for cut, point in held:
                gaps = cut.factor.distance(point[None], t[:, cut.columns])
                share = 0 if cut.exact else max(1 / SLICES, 1 / max(len(cut.points), 3))
                kept &= gaps <= np.quantile(gaps, share)
            return kept

        rows, band = drawing.rows, drawing.band
        if rows:
            rows = rows.take(near(rows.t))
        return Drawing(
            drawing.title,
            self._manifold,
            [self._names[j] for j in self._columns],
            drawing.outline[near(drawing.outline)][:, self._columns],
            lambda points: drawing.evaluate(whole(points)),
            rows and replace(rows, t=rows.t[:, self._columns]),
            None if band is None else lambda points, alpha: band(whole(points), alpha),
        )


def _shown(manifold: Manifold, free: list[tuple[Manifold, slice]]) -> tuple[Manifold, list[int]]:
    """The first surface among the free factors, such as a compass; or else the first two lines."""
    open_columns = [j for _, own in free for j in range(own.start, own.stop)]
    first = 0
    for part in getattr(manifold, "factors", ()):
        columns = list(range(first, first := first + part.n_coords))
        if part.dim == 2 and _can_show(part) and set(columns) <= set(open_columns):
            return part, columns
    networks = [each for each in free if isinstance(each[0], HasSegments)]
    chosen = networks[:1] or [each for each in free if each[0].dim == 1][:2] or free[:1]
    columns = [j for _, own in chosen for j in range(own.start, own.stop)]
    return product(*(factor for factor, _ in chosen)), columns


def _given(factor: Manifold, names: list[str], at: Mapping[str, Any]) -> Floats:
    try:
        values = np.column_stack(np.broadcast_arrays(*(np.ravel(at[name]) for name in names)))
        values = values.astype(float)
    except KeyError, ValueError:
        values = np.empty(0)
    if not values.size or not np.isfinite(values).all():
        raise InputError(f"at must give numbers for {quote(names)}, as many for each.")
    return checked_points(Columns(values, tuple(names)), factor)


def _spaced(factor: Manifold, points: Floats, count: int) -> Floats:
    """About `count` points that span the data, and have short names."""
    chart = chart_of(factor)
    if chart is None or chart.kind != "curve":
        bulk = np.random.default_rng(0).permutation(points)[: 5 * count]  # free of rare extremes
        far_apart = itertools.islice(farthest_first(factor, bulk), count)
        return np.unique(bulk[[row for row, _ in far_apart]], axis=0)
    axis, places = chart.axes[0], chart.to_chart(points)[:, 0]
    chosen = np.quantile(places, (np.arange(count) + 0.5) / count, method="lower")
    if axis.periodic and count > 1:
        width = turn(axis) / count
        if len(np.unique(np.round(places / width) % count)) == count:  # the data go all round
            chosen = (axis.low or 0.0) + width * np.arange(count)
    if step_of(places) or len(np.unique(places)) <= SLICES:
        chosen = places[np.abs(places[:, None] - chosen).argmin(axis=0)]
    else:
        chosen = chosen.round(1 - int(np.floor(np.log10(places.std()))))
    return chart.from_chart(np.unique(chosen)[:, None])
