"""Functions of one coordinate, as lines with their bands."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.ticker import MultipleLocator

from manifold_plm.geometry.chart import Axis
from manifold_plm.plots.canvas import (
    LEAST_IN_BIN,
    Range,
    binned,
    cloud,
    jittered,
    shade,
    tame_range,
)
from manifold_plm.plots.drawing import Drawing, Rows
from manifold_plm.plots.frame import Frame, turn
from manifold_plm.plots.view import View

# A curve that fills less of the axis than this looks flat.
_MIN_CURVE_FRACTION = 0.2
_MIN_BINNED_ROWS = 5 * LEAST_IN_BIN  # fewer means would not trace a curve
EIGHTHS = ["0", "π/4", "π/2", "3π/4", "π", "5π/4", "3π/2", "7π/4", "2π"]


def draw_curves(
    ax: Any,
    drawings: dict[str, Drawing],
    frame: Frame,
    data: bool,
    alpha: float | None,
    colours: list[Any],
) -> None:
    """Draw a line for each name, over the partial residuals of the one that has rows to show."""
    several, span = len(drawings) > 1, frame.ranges[0]
    with_rows = [each.rows for each in drawings.values() if each.rows and len(each.rows.t)]
    views = [View(drawing, frame) for drawing in drawings.values()]
    # The clouds of several would hide each other.
    if data and len(with_rows) == 1 and with_rows[0].has_residuals:
        shown = np.concatenate([view.shown[np.isfinite(view.shown)] for view in views])
        _draw_rows(ax, with_rows[0], frame, float(np.ptp(shown)) if len(shown) else np.inf)
    limits = None if ax.get_autoscaley_on() else ax.get_ylim()
    for colour, (name, drawing), view in zip(colours, drawings.items(), views, strict=True):
        grid, g = view.nodes[0], view.shown
        ax.plot(grid, g, color=colour, lw=1.7, label=name if several else None, zorder=3)
        if drawing.band and alpha is not None:
            band = view.of(partial(_band, drawing, alpha), np.isfinite(g))
            # The bands of several overlap, and so are fainter.
            style = {"alpha": 0.18} if several else {"alpha": 0.35, "label": _named(alpha)}
            shade(ax, grid, g, *band, color=colour, zorder=2, **style)
        if limits and np.isfinite(g).any():
            limits = min(limits[0], np.nanmin(g)), max(limits[1], np.nanmax(g))
            ax.set_ylim(limits)
    ax.set_xlim(span)
    tick_turn(ax.xaxis, frame.chart.axes[0], span)


def tick_turn(ticks: Any, axis: Axis, span: Range) -> None:
    """Mark the quarters of a whole turn, if they have short names: 6 o'clock, 90° or π/2."""
    full = turn(axis)
    if not axis.periodic or not np.isclose(np.ptp(span), full):
        return
    if full % 4 == 0:
        ticks.set_major_locator(MultipleLocator(full / 4))
        ticks.set_minor_locator(MultipleLocator(full / (24 if full == 24 else 12)))
    elif np.isclose(full, 2 * np.pi) and span[0] in (0, -np.pi):
        names = EIGHTHS[::2] if span[0] == 0 else ["−π", "−π/2", "0", "π/2", "π"]
        ticks.set_ticks(np.linspace(*span, 5), names)


def _draw_rows(ax: Any, rows: Rows, frame: Frame, curve_range: float) -> None:
    """Draw the partial residuals, or their means if they would flatten the curve."""
    (low, high), places = frame.ranges[0], frame.places(rows.t)[:, 0]
    inside = (places >= low) & (places <= high)
    if frame.ranges != frame.natural:  # the rows beyond a closer look are not wild
        rows, places, inside = rows.take(inside), places[inside], inside[inside]
    if not len(places):
        return
    if rows.binned:
        binned(ax, places, rows.partial)
        return
    is_flattened = curve_range < _MIN_CURVE_FRACTION * np.ptp(tame_range(rows.partial))
    if is_flattened and np.count_nonzero(is_inlier := inside & ~rows.flagged) >= _MIN_BINNED_ROWS:
        binned(ax, places[is_inlier], rows.partial[is_inlier])
        return
    shaken = frame.wrapped(jittered(places, frame.steps[0])[:, None])[:, 0]
    places = np.where(inside, np.clip(shaken, low, high), places)
    cloud(ax, places, rows.partial, rows.flagged, (low, high))


def _band(drawing: Drawing, alpha: float, points: Any) -> Any:
    assert drawing.band is not None
    return drawing.band(points, alpha)


def _named(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}% band"
