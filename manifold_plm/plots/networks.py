"""A function on a network, as coloured lines."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from manifold_plm.arrays import Floats
from manifold_plm.plots.canvas import Range, label
from manifold_plm.plots.drawing import Drawing
from manifold_plm.plots.frame import check_limits
from manifold_plm.plots.maps import compute_extent, compute_height_ratio, format_extent
from manifold_plm.plots.surfaces import MOST_DOTS, Colours

UNSUPPORTED_COLOUR = (0.8, 0.8, 0.8, 1.0)


class Lines:
    """The segments of a manifold, and their positions on the page."""

    is_flat = True

    def __init__(self, manifold: Any, limits: Sequence[Range | None] | None) -> None:
        check_limits(limits, 2)
        segments, self._geographic = manifold.segments, getattr(manifold, "geographic", False)
        ends = segments.reshape(-1, manifold.n_coords)
        self._compute_layout = manifold.compute_layout
        positions = self._compute_layout(ends)
        self._midpoints, self._lines = segments.mean(axis=1), positions.reshape(-1, 2, 2)
        self._has_coordinates = self._geographic or np.array_equal(positions, ends)
        self._extent = compute_extent(positions, limits)
        self.shape = compute_height_ratio(self._extent, self._geographic)

    def values(self, drawing: Drawing) -> Floats:
        """Return the function on each segment that the data support, and else NaN."""
        values, remoteness = drawing.evaluate(self._midpoints)
        return np.where(remoteness < 1, values, np.nan)

    def draw(self, ax: Any, drawing: Drawing, g: Floats, colours: Colours, data: bool) -> None:
        """Draw the values `g` of the segments, and the rows if `data` is true."""
        paint = colours.cmap(colours.norm(np.nan_to_num(g)))
        paint[np.isnan(g)] = UNSUPPORTED_COLOUR
        # Thin enough for the lines to cover a small fraction of the axes.
        steps = (self._lines[:, 1] - self._lines[:, 0]) / np.ptp(self._extent, axis=1)
        width = float(np.clip(60 / np.linalg.norm(steps, axis=1).sum(), 0.6, 5))
        style: Any = {"colors": paint, "lw": width, "capstyle": "round"}
        ax.add_collection(LineCollection(list(self._lines), **style))
        if data and drawing.rows and len(dots := np.unique(drawing.rows.t, axis=0)) <= MOST_DOTS:
            positions = self._compute_layout(dots)
            ax.scatter(
                *positions.T, s=max(width / 3, 1) ** 2, color="black", alpha=0.6, lw=0, zorder=3
            )
        format_extent(ax, self._extent, self._geographic)
        if self._has_coordinates:
            label(ax, *drawing.t_names)
        else:
            ax.set(frame_on=False, xticks=[], yticks=[])
