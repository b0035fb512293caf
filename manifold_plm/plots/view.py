"""A function on a grid over a frame."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage

from manifold_plm.arrays import Floats
from manifold_plm.plots.canvas import shown_rows
from manifold_plm.plots.drawing import Drawing
from manifold_plm.plots.frame import Frame, grid_of, turn
from manifold_plm.plots.region import Region

CELLS = {"curve": (360,), "plane": (144, 120), "compass": (180, 60), "map": (200, 140)}
WORLD_CELLS = (450, 225)  # three to the margin about a lone row
BLUR = 1.3  # cells; enough to round the steps of an edge
# If g is unsupported this often half-way between rounded values, it is known only at the values.
MOST_UNSUPPORTED = 0.02


class View:
    """A drawing, evaluated near its data.

    Attributes
    ----------
    nodes : list of ndarray
        Along each axis.
    cover : ndarray
        Over a half where the function is to be shown, and smooth. The first axis runs fastest.
    g : ndarray
        The function there and a little beyond; else NaN.
    """

    def __init__(self, drawing: Drawing, frame: Frame) -> None:
        kind, self._frame = frame.chart.kind, frame
        shape = WORLD_CELLS if kind == "map" and np.ptp(frame.ranges[0]) > 120 else CELLS[kind]
        self.nodes: list[Floats] = [
            np.linspace(*r, n + 1) for r, n in zip(frame.ranges, shape, strict=True)
        ]
        size = [len(each) for each in self.nodes[::-1]]
        self.cover: Floats = np.zeros(size)
        self.g: Floats = np.full(size, np.nan)
        self._knots = list(self.nodes)
        if not len(drawing.outline):
            return
        places = frame.places(drawing.outline)
        self._knots = [self._knots_along(j, drawing, places) for j in range(len(shape))]
        inside, at_data = Region(frame, places).covers(grid_of(self.nodes))
        inside, at_data = inside.reshape(size), at_data.reshape(size)
        if kind == "curve" and not frame.chart.axes[0].periodic:  # a line ends with its data
            half = np.ptp(frame.ranges[0]) / shape[0] / 2
            within = (self.nodes[0] >= places.min() - half) & (self.nodes[0] <= places.max() + half)
            inside, at_data = inside & within, at_data & within
        self.g, remoteness = self.of(drawing.evaluate, self._blurred(inside) > 0.01)
        self.cover = self._blurred((inside & (remoteness < 1)) | at_data)

    @property
    def shown(self) -> Floats:
        """The function where it is shown, and else NaN."""
        return np.where(self.cover > 0.5, self.g, np.nan)

    def of(self, function: Callable[[Floats], tuple[Floats, Floats]], where: Any) -> Floats:
        """Both outputs of a function of points, at the nodes that `where` marks."""
        exact = all(a is b for a, b in zip(self._knots, self.nodes, strict=True))
        grid = grid_of(self._knots)
        needed = where.ravel() if exact else np.full(len(grid), where.any())
        values = np.full((2, len(grid)), np.nan)
        if needed.any():
            values[:, needed] = function(self._frame.points(grid[needed]))
        values = values.reshape(2, *(len(each) for each in self._knots[::-1]))
        for j, (knots, nodes) in enumerate(zip(self._knots, self.nodes, strict=True)):
            if knots is not nodes:
                axis = self._frame.chart.axes[j]
                period = turn(axis) if axis.periodic else None
                shares = [np.interp(nodes, knots, one, period=period) for one in np.eye(len(knots))]
                values = (values.swapaxes(-1, -1 - j) @ np.array(shares)).swapaxes(-1, -1 - j)
        return np.where(where, values, np.nan)

    def _knots_along(self, j: int, drawing: Drawing, places: Floats) -> Floats:
        """Where to evaluate: at the nodes, or at rounded values, which straight lines then join."""
        nodes, step = self.nodes[j], self._frame.steps[j]
        if not step:
            return nodes
        values = np.unique(places[:, j])
        between = places[shown_rows(len(places))]
        between = between[np.isin(between[:, j], values[:-1][np.diff(values) < 1.5 * step])]
        between[:, j] += step / 2
        if not len(between):
            return nodes
        if np.mean(drawing.evaluate(self._frame.points(between))[1] >= 1) <= MOST_UNSUPPORTED:
            return nodes
        gaps = np.abs(nodes[:, None] - values)
        if (axis := self._frame.chart.axes[j]).periodic:
            gaps = np.minimum(gaps, np.abs(turn(axis) - gaps))
        return np.union1d(values, nodes[gaps.min(axis=1) > 0.75 * step])

    def _blurred(self, mask: Any) -> Floats:
        frame = self._frame
        closed = [
            axis.periodic and np.isclose(np.ptp(span), turn(axis))
            for axis, span in zip(frame.chart.axes, frame.ranges, strict=True)
        ]
        modes = ["wrap" if each else "nearest" for each in closed[::-1]]
        # The last node of a whole turn is the first again, and must match it or leave a notch.
        once = mask[tuple(slice(-1 if each else None) for each in closed[::-1])]
        blurred = ndimage.gaussian_filter(once.astype(float), BLUR, mode=modes)
        return np.pad(blurred, [(0, int(each)) for each in closed[::-1]], "wrap")
