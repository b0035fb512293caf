"""Functions of two coordinates, as filled contours; and of more, as coloured dots."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, Colormap
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from manifold_plm.arrays import Floats
from manifold_plm.errors import InputError
from manifold_plm.geometry.chart import Axis
from manifold_plm.geometry.neighbours import scaled_distance
from manifold_plm.geometry.protocol import factors_of
from manifold_plm.inference.outline import spreads
from manifold_plm.plots.canvas import dot_style, label, shown_rows, tame_range
from manifold_plm.plots.curves import EIGHTHS, tick_turn
from manifold_plm.plots.drawing import Drawing
from manifold_plm.plots.frame import Frame, turn
from manifold_plm.plots.maps import dress_map
from manifold_plm.plots.view import View

MOST_DOTS = 2500  # more would hide the colours, whose edge shows where the data end anyway
MOST_CONTOURS = 200
_DOT_CELLS = 200  # along each axis; the rows in one share a dot


@dataclass(frozen=True)
class Colours:
    """Steps of colour, which all the panels of a term share."""

    norm: BoundaryNorm
    cmap: Colormap

    @classmethod
    def of(cls, values: Floats, contours: int | Sequence[float], cmap: Colormap) -> Colours:
        """Round levels across all but the wildest values, which get an arrow on the bar."""
        values = values[np.isfinite(values)]
        values = values if len(values) else np.zeros(1)
        if isinstance(contours, int | np.integer):
            valid: Any = 1 <= contours <= MOST_CONTOURS
            locator = MaxNLocator(max(contours, 1), steps=[1, 2, 5, 10])
            ends = np.quantile(values, [0.002, 0.998])
            levels = np.array(locator.tick_values(*tame_range(np.clip(values, *ends))))
        else:
            levels = np.asarray(contours)
            valid = levels.ndim == 1 and levels.dtype.kind in "iuf" and np.isfinite(levels).all()
            valid = valid and 2 <= len(levels) <= MOST_CONTOURS and (np.diff(levels) > 0).all()
        if not valid:
            raise InputError(
                f"contours is a count up to {MOST_CONTOURS}, or rising levels; not {contours!r}."
            )
        below, above = bool(values.min() < levels[0]), bool(values.max() > levels[-1])
        extend: Any = ["neither", "min", "max", "both"][below + 2 * above]
        cmap = cmap.resampled(max(cmap.N, 256))  # a short list would run out of colours
        return cls(BoundaryNorm(levels, cmap.N, extend=extend), cmap)

    def bar(self, ax: Any, title: str, **place: Any) -> None:
        levels = self.norm.boundaries
        every = next(k for k in (1, 2, 5, 10, 20) if len(levels) <= 11 * k)
        zero = -round(levels[0] / (levels[1] - levels[0]))  # counted from there, ticks are round
        scale = ScalarMappable(self.norm, self.cmap)
        bar = ax.figure.colorbar(scale, ax=ax, ticks=levels[zero % every :: every], **place)
        bar.set_label(title, parse_math=False)
        bar.minorticks_off()
        bar.outline.set_linewidth(0.5)


def draw_surface(
    ax: Any, view: View, frame: Frame, colours: Colours, dots: Floats | None, small: bool
) -> None:
    """Fill the contours near the data. The axes of a compass are polar."""
    chart, unit = frame.chart, np.ones(2)
    if chart.kind == "compass":
        unit[0] = 2 * np.pi / turn(chart.axes[0])
    grid = unit[0] * view.nodes[0], view.nodes[1]
    if (view.cover > 0.5).any():
        cover = ax.contourf(*grid, view.cover, [0.5, 2])
        edge = cover.get_paths()[0]
        cover.remove()
        levels, g = colours.norm.boundaries, view.g
        paint = {"norm": colours.norm, "cmap": colours.cmap, "extend": "both"}
        filled = ax.contourf(*grid, g, levels, **paint)
        lines = ax.contour(*grid, g, levels, colors="white", linewidths=0.35, linestyles="solid")
        lines.set_alpha(0.55)
        for each in (filled, lines):
            each.set_clip_path(edge, ax.transData)
    if dots is not None and len(dots):
        size = np.clip(80 / len(dots) ** 0.5, 1.5, 8) / (2 if small else 1)
        ax.scatter(*(dots * unit).T, s=size, color="black", alpha=0.45, lw=0, zorder=2.3)
    ax.set_ylim(frame.ranges[1])
    ax.set_xlim(unit[0] * np.array(frame.ranges[0]))
    if chart.kind == "compass":
        _dress_compass(ax, chart.axes[0], view, small)
    elif chart.kind == "map":
        dress_map(ax, frame.ranges, chart.coastlines, 4 if small else 7)
    else:
        for ticks, axis, span in zip((ax.xaxis, ax.yaxis), chart.axes, frame.ranges, strict=True):
            tick_turn(ticks, axis, span)


def scattered(drawing: Drawing) -> tuple[Floats, Floats]:
    """Some of the points that have neighbours, and the function there."""
    points, rows = drawing.outline, drawing.rows
    if rows and not rows.isolated.all():
        points = rows.t[~rows.isolated]
    points = points[shown_rows(len(points))]
    return points, drawing.evaluate(points)[0]


def draw_by_distance(
    ax: Any, drawing: Drawing, points: Floats, g: Floats, colours: Colours
) -> None:
    """Place points by their distances from the two where the function is highest and lowest."""
    several = len(factors_of(drawing.manifold)) > 1
    units = spreads(drawing.manifold, points) if several else np.ones(1)
    ends = points[[g.argmax(), g.argmin()]]
    across, up = (scaled_distance(drawing.manifold, end[None], points, units) for end in ends)
    style = dot_style(len(g)) | {"alpha": 0.9}
    ax.scatter(across, up, c=g, norm=colours.norm, cmap=colours.cmap, **style)
    ax.set(xlim=tame_range(across, 0.04), ylim=tame_range(up, 0.04))
    unit = "scaled distance" if several else "distance"
    label(ax, f"{unit} from the highest point", f"{unit} from the lowest point")


def dots_of(drawings: Sequence[Drawing], frame: Frame) -> Sequence[Floats | None]:
    """The places of the rows in each panel; or in none, if any would be crowded."""
    dots = [_dots(frame, frame.places(each.rows.t)) for each in drawings if each.rows]
    room = len(dots) == len(drawings) and max(map(len, dots)) * len(dots) <= MOST_DOTS
    return dots if room else [None] * len(drawings)


def _dots(frame: Frame, places: Floats) -> Floats:
    low, high = np.transpose(frame.ranges)
    places = places[((places >= low) & (places <= high)).all(axis=1)]
    cells = ((places - low) / (high - low) * _DOT_CELLS).astype(int)
    return places[np.unique(cells @ [_DOT_CELLS + 1, 1], return_index=True)[1]]


def _dress_compass(ax: Any, angle: Axis, view: View, small: bool) -> None:
    full, every, limits = turn(angle), 2 if small else 1, ax.get_xlim()
    shares = np.arange(8) / 8
    names = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"]
    if full != 360:
        names = EIGHTHS[:8] if np.isclose(full, 2 * np.pi) else [f"{v:.3g}" for v in full * shares]
    ax.set_theta_zero_location("N")
    ax.set_theta_direction(-1)
    ax.set_xticks(2 * np.pi * shares[::every], names[::every])
    ax.set_xlim(limits)
    ax.tick_params(axis="x", pad=-3 if small else 2)
    rings = MaxNLocator(3 if small else 5, steps=[1, 2, 5, 10]).tick_values(*ax.get_ylim())
    low, high = ax.get_ylim()
    ax.set_yticks([ring for ring in rings if low < ring < high - 0.04 * (high - low)])
    # The rings are named between two spokes, where they hide least.
    between = (np.arange(8) + 0.5) / 8
    hidden = view.cover.sum(axis=0)[(between * (view.cover.shape[1] - 1)).astype(int)]
    ax.set_rlabel_position(360 * between[hidden.round().argmin()])
    ax.grid(color="0.5", alpha=0.5, lw=0.5)
    ax.spines["polar"].set(color="0.5", lw=0.6)
    halo = [withStroke(linewidth=2, foreground="white")]
    for text in ax.get_yticklabels():
        text.set(size="x-small" if small else "small", ha="center", va="center", path_effects=halo)
