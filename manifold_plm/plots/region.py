"""Where a plot has colour: at the data and in the gaps between them, and no further.

A wide bandwidth supports g across large empty regions, so support alone cannot decide. Here a ball
is rolled around the data, and what it cannot reach is coloured, with a thin margin. A lone row then
gets a dot and a cloud is filled. Lengths are those on the page, in widths of the view.
"""

import numpy as np
from scipy.spatial import KDTree

from manifold_plm.arrays import Floats, Mask
from manifold_plm.plots.frame import Frame, grid_of, turn

MARGIN, LARGEST_BALL = 0.025, 0.3
# A large ball smooths the ragged fringe of a cloud. On a map an empty region is a fact to be shown.
LEAST_BALL = {"curve": 0.12, "plane": 0.1, "compass": 0.25, "map": 0.07}
# Among uniform points the largest gap has a radius of three or four times the usual spacing.
BALL_IN_SPACINGS = 5
# On a wider map the margin and the least ball stop growing: on the earth, at 250 and 700 km.
WIDEST_VIEW = np.pi / 2
_BALL_NODES = 160  # along each axis, where the ball's centre is tried


class Region:
    """The surroundings of some places in a frame."""

    def __init__(self, frame: Frame, places: Floats) -> None:
        self._frame, axes = frame, frame.chart.axes
        # A closer look at a map is a map of its own. Other charts must keep their turns whole.
        spans = frame.ranges if frame.chart.kind == "map" else frame.natural
        self._sides = np.ptp(spans, axis=1)
        flat = frame.chart.kind in ("curve", "plane")
        self._box = [float(axis.periodic) for axis in axes] if flat else None
        self._width = 1.0
        if frame.chart.kind == "map":
            shrink = np.cos(np.radians(np.mean(spans[1])))
            self._width = min(np.radians(self._sides * [shrink, 1]).max(), WIDEST_VIEW)

        places = self._thinned(places)
        own = self._tree(places)
        spacing = np.median(own.query(own.data, [2])[0])
        # A region of the globe is seen whole, so its ball may be as large as on any other page.
        largest = LARGEST_BALL * (np.pi if self._width == WIDEST_VIEW else 1)
        self._ball = float(
            np.clip(BALL_IN_SPACINGS * spacing, LEAST_BALL[frame.chart.kind], largest)
        )
        for j, step in enumerate(frame.steps):  # a rounded value stands for its whole interval
            count = int(step / self._sides[j] / MARGIN) + 1
            shifts = np.outer((np.arange(count) + 0.5) / count - 0.5, step * np.eye(len(axes))[j])
            places = (places + shifts[:, None]).reshape(-1, len(axes))
        self._data = self._tree(places)

    def covers(self, places: Floats) -> tuple[Mask, Mask]:
        """Which places are in the region, and which of them are right at the data."""
        page, ball = self._page(places), self._ball
        gap = self._data.query(page, distance_upper_bound=ball)[0]
        inside, unsure = gap < ball, (gap > MARGIN) & (gap < ball)
        centres = self._ball_centres()
        room = self._data.query(self._page(centres), distance_upper_bound=1.5 * ball)[0]
        free = (room >= ball) & np.isfinite(room)
        if free.any() and unsure.any():
            reach, nearest = self._tree(centres[free]).query(page[unsure], min(4, free.sum()))
            # The ball at each centre may swell until it touches the data.
            depth = np.reshape(reach - room[free][nearest], (len(reach), -1)).min(axis=1)
            inside[unsure] = depth > -MARGIN
        return inside, gap < MARGIN / 2

    def _ball_centres(self) -> Floats:
        """A grid that reaches past the view, for the ball comes from outside it too."""
        frame, nodes = self._frame, []
        for axis, (low, high), side in zip(
            frame.chart.axes, frame.ranges, self._sides, strict=True
        ):
            pad = 1.5 * self._ball * side * (2 if frame.chart.kind == "compass" else 1)
            if frame.chart.kind == "map":
                pad = 1.5 * self._ball * min(self._sides.max(), np.degrees(WIDEST_VIEW))
                pad *= 2 if axis.periodic else 1  # a degree of longitude is the shorter
            low, high = low - pad, high + pad
            nodes.append(
                np.linspace(
                    low, min(high, low + turn(axis)) if axis.periodic else high, _BALL_NODES
                )
            )
        return grid_of(nodes)

    def _thinned(self, places: Floats) -> Floats:
        """One place from each small cell, so that a dense cluster does not set the spacing."""
        cells = np.floor(self._page(places) / (MARGIN / 3))
        return places[np.unique(cells @ np.pi ** -np.arange(cells.shape[1]), return_index=True)[1]]

    def _tree(self, places: Floats) -> KDTree:
        return KDTree(self._page(places), boxsize=self._box)

    def _page(self, places: Floats) -> Floats:
        chart = self._frame.chart
        if chart.kind == "map":
            east, north = np.radians(places.T)
            ring = np.cos(north)
            globe = np.column_stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)])
            return globe / self._width
        shares = (places - np.transpose(self._frame.natural)[0]) / self._sides
        if chart.kind == "compass":
            angle, radius = 2 * np.pi * shares[:, 0], np.maximum(shares[:, 1], 0) / 2
            return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
        # Twice, as a tiny negative number leaves a remainder of one.
        return np.where([axis.periodic for axis in chart.axes], shares % 1 % 1, shares)
