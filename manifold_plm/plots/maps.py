"""What makes a heat map in longitude and latitude a map."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from manifold_plm.arrays import Floats
from manifold_plm.plots.canvas import Range, tame_range

WORLD = [(-180.0, 180.0), (-90.0, 90.0)]
WIDEST_REGION = 240  # degrees of longitude; more would save too little to give up the usual map
MARGIN = 0.06  # of the region's longer side, so that the coasts around it show
LEAST_SHAPE = 0.4  # the shorter side of a region against the longer, so a transect is no sliver
SMALLEST_ISLAND = 0.004  # of the map's width; a smaller one would be taken for a row


def map_ranges(places: Floats) -> list[Range]:
    """The region around some longitudes and latitudes. It may run east past 180°."""
    longitudes = np.sort(places[:, 0])
    west = longitudes[np.diff(longitudes, prepend=longitudes[-1] - 360).argmax()]
    spans = np.array([_span(west + (longitudes - west) % 360), _span(places[:, 1])])
    if np.ptp(spans[0]) > WIDEST_REGION:
        room = MARGIN * np.ptp(places[:, 1])
        south, north = float(places[:, 1].min() - room), float(places[:, 1].max() + room)
        polar = south > 0 or north < 0
        return [WORLD[0], (max(south, -90), min(north, 90))] if polar else list(WORLD)
    shrink = np.array([np.cos(np.radians(spans[1].mean())), 1])
    sides = np.ptp(spans, axis=1) * shrink
    halves = (np.maximum(sides, LEAST_SHAPE * sides.max()) / 2 + MARGIN * sides.max()) / shrink
    (west, south), (east, north) = spans.mean(axis=1) + np.outer([-1, 1], np.minimum(halves, 180))
    return [(west, east), (max(south, -90), min(north, 90))]


def map_aspect(ranges: list[Range]) -> float:
    """How much longer a degree of latitude is drawn: true to scale mid-way up a region."""
    across, up = np.ptp(ranges, axis=1)
    if across > WIDEST_REGION:  # no scale is true all round, and a polar cap must be legible
        return float(max(1, LEAST_SHAPE * across / up))
    return float(1 / np.cos(np.radians(np.mean(ranges[1]))))


def dress_map(ax: Any, ranges: list[Range], on_earth: bool, ticks: int) -> None:
    """Set the shape and the ticks, and on the earth draw the coasts."""
    ax.set_aspect(map_aspect(ranges))
    for axis, span in zip((ax.xaxis, ax.yaxis), ranges, strict=True):
        steps = [1, 3, 6, 9, 10] if np.ptp(span) > 90 else [1, 2, 5, 10]
        axis.set_major_locator(MaxNLocator(ticks, steps=steps))
    if not on_earth:
        return
    _format_degrees(ax)
    runs, low, high = _coasts()
    start, end = np.transpose(ranges)
    large = (high - low).max(axis=1) > SMALLEST_ISLAND * np.ptp(ranges[0])
    seen = [
        runs[k] + shift
        for shift in np.outer([-1, 0, 1], [360, 0])
        for k in np.flatnonzero(large & ((high + shift > start) & (low + shift < end)).all(axis=1))
    ]
    ax.add_collection(LineCollection(seen, colors="0.2", linewidths=0.5, zorder=2.2), autolim=False)


def format_extent(ax: Any, extent: list[Range], geographic: bool) -> None:
    """Set the limits and the aspect of a region or a network, as a map if it is `geographic`."""
    ax.set(xlim=extent[0], ylim=extent[1], aspect=map_aspect(extent) if geographic else "equal")
    if geographic:
        _format_degrees(ax)


def compute_extent(points: Floats, limits: Sequence[Range | None] | None) -> list[Range]:
    """Return the user's `limits`, or else the range of planar `points` with a margin."""
    margin = 0.02 * np.ptp(points, axis=0).max()
    ranges = zip(points.min(axis=0) - margin, points.max(axis=0) + margin, strict=True)
    return [given or whole for given, whole in zip(limits or (None, None), ranges, strict=True)]


def compute_height_ratio(extent: list[Range], geographic: bool) -> float:
    """Return the height of the axes that `format_extent` gives, over their width."""
    width, height = np.ptp(extent, axis=1)
    return float(height / width * (map_aspect(extent) if geographic else 1))


def _format_degrees(ax: Any) -> None:
    ax.xaxis.set_major_formatter(lambda value, _: _degrees((value + 180) % 360 - 180, "WE"))
    ax.yaxis.set_major_formatter(lambda value, _: _degrees(value, "SN"))


def _span(values: Floats) -> Range:
    """The range of the bulk, and of all rows that can be reached by doubling it again and again.

    Stations thin out toward a frontier and belong on the map; one coded as (0, 0) does not.
    """
    low, high = tame_range(values)
    while True:
        near = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
        if low <= near.min() and near.max() <= high:
            return low, high
        low, high = min(low, float(near.min())), max(high, float(near.max()))


def _degrees(value: float, sides: str) -> str:
    value = round(float(value), 6)
    return f"{abs(value):.9g}°{sides[value > 0] if value % 180 else ''}"


@cache
def _coasts() -> tuple[list[Floats], Floats, Floats]:
    """Natural Earth's coasts as runs of longitude and latitude, with the corners of each."""
    with np.load(Path(__file__).with_name("coastlines.npz")) as stored:
        points, starts = stored["steps"].cumsum(axis=1).T / stored["per_degree"], stored["starts"]
    low, high = (each.reduceat(points, np.append(0, starts)) for each in (np.minimum, np.maximum))
    return np.split(points, starts), low, high
