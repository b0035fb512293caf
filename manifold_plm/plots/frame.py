"""The part of a chart that a plot shows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.errors import InputError
from manifold_plm.geometry.chart import Axis, Chart
from manifold_plm.plots.canvas import Range, tame_range
from manifold_plm.plots.maps import map_ranges

MOST_TIES = 100  # distinct values along an axis; more lie too close to leave stripes


class Frame:
    """The limits of a chart's axes, which all the panels of a term share.

    Attributes
    ----------
    natural, ranges : list of (low, high)
        What the data call for, and what is shown.
    steps : list of float
        How far apart the values of each axis are if they are rounded, as whole hours are; else 0.
    """

    def __init__(self, chart: Chart, points: Floats, limits: Sequence[Range | None] | None) -> None:
        count = len(chart.axes)
        check_limits(limits, count)
        self.chart, places = chart, chart.to_chart(points)
        self.natural = map_ranges(places) if chart.kind == "map" else _ranges(chart, points, places)
        given = zip(limits or [None] * count, self.natural, strict=True)
        self.ranges = [old if new is None else (new[0], new[1]) for new, old in given]
        self.steps = [step_of(column) for column in places.T]

    def places(self, points: Floats) -> Floats:
        """Points of the manifold, in the coordinates of the axes."""
        return self.wrapped(self.chart.to_chart(points))

    def wrapped(self, places: Floats) -> Floats:
        """Move periodic coordinates into the turn that is shown."""
        return self._wrapped(places, [low for low, _ in self.ranges])

    def points(self, places: Floats) -> Floats:
        """The reverse of `places`."""
        return self.chart.from_chart(self._wrapped(places, [axis.low for axis in self.chart.axes]))

    def _wrapped(self, places: Floats, starts: Sequence[Any]) -> Floats:
        """Move each periodic coordinate into the turn that begins at its start."""
        places = np.array(places)
        for j, (axis, start) in enumerate(zip(self.chart.axes, starts, strict=True)):
            if axis.periodic:
                places[:, j] = start + (places[:, j] - start) % turn(axis)
        return places


def turn(axis: Axis) -> float:
    """Return the length of a periodic axis."""
    return (axis.high or 0.0) - (axis.low or 0.0)


def step_of(values: Floats) -> float:
    """The spacing of values that repeat, and mostly lie evenly; zero for any others."""
    gaps = np.diff(np.unique(values))
    if not 2 <= len(gaps) < min(MOST_TIES, len(values) / 2):
        return 0.0
    step = float(np.median(gaps))
    return step if np.mean(np.abs(gaps - step) < 0.15 * step) > 0.5 else 0.0


def grid_of(nodes: Sequence[Floats]) -> Floats:
    """Every combination of the nodes of the axes; the first runs fastest."""
    return np.column_stack([each.ravel() for each in np.meshgrid(*nodes)])


def check_limits(limits: Sequence[Range | None] | None, count: int) -> None:
    if limits is not None and (len(limits) != count or not all(map(_is_limit, limits))):
        raise InputError(f"limits is a list of {count}, each (low, high) or None.")


def _is_limit(limit: Any) -> bool:
    return limit is None or (np.shape(limit) == (2,) and -np.inf < limit[0] < limit[1] < np.inf)


def _ranges(chart: Chart, points: Floats, places: Floats) -> list[Range]:
    spans = [tame_range(column, 0 if chart.kind == "plane" else 0.02) for column in places.T]
    if chart.kind == "compass" and 0 <= places[:, 1].min() < spans[1][1] / 4:
        spans[1] = (0.0, spans[1][1])
    ranges = []
    for axis, (low, high) in zip(chart.axes, spans, strict=True):
        low, high = low if axis.low is None else axis.low, high if axis.high is None else axis.high
        given = 0 if axis.column is None else points[:, axis.column].min()
        signed = axis.periodic and chart.kind != "compass" and given < low == 0
        ranges.append((-high / 2, high / 2) if signed else (low, high))
    return ranges
