"""One term on a page: a single view, or small multiples that share their axes and colours."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import matplotlib.dates
import numpy as np

from manifold_plm.errors import InputError
from manifold_plm.geometry.chart import HasSegments, HasTriangles
from manifold_plm.inference.levels import check_alpha
from manifold_plm.plots.canvas import SIZE, Range, label, legend
from manifold_plm.plots.curves import draw_curves
from manifold_plm.plots.drawing import Drawing
from manifold_plm.plots.frame import Frame
from manifold_plm.plots.maps import map_aspect
from manifold_plm.plots.networks import Lines
from manifold_plm.plots.slices import chart_of
from manifold_plm.plots.surfaces import Colours, dots_of, draw_by_distance, draw_surface, scattered
from manifold_plm.plots.triangles import Tiles
from manifold_plm.plots.view import View

type Labels = tuple[str, ...]
# In inches: the width that small multiples share, that of a colour bar, and its most length.
PAGE, BAR, LONGEST_BAR = 9.5, 1.2, 4.6


@dataclass(frozen=True)
class Style:
    """The options of `Model.plot` that concern the looks."""

    data: bool = True
    limits: Sequence[Range | None] | None = None
    alpha: float = 0.05
    band: bool = True
    cmap: Any = None
    contours: int | Sequence[float] = 20

    def __post_init__(self) -> None:
        check_alpha(self.alpha)
        if not isinstance(self.cmap, mpl.colors.Colormap | None) and (
            not isinstance(self.cmap, str) or self.cmap not in mpl.colormaps
        ):
            raise InputError(
                f"cmap takes a colour map of matplotlib, such as 'magma'; not {self.cmap!r}."
            )

    def line_colours(self, count: int, ordered: bool) -> list[Any]:
        """Colours for some lines: along the colour map if they have an order, or if it is given."""
        if count == 1 or not (ordered or self.cmap is not None):
            return [f"C{k}" for k in range(count)]
        shares = np.linspace(0, 0.85, count)  # most maps end too pale for a line
        return list(mpl.colormaps.get_cmap(self.cmap)(shares))


def _set_date_ticks(axis: Any) -> None:
    """Label days since 1970 as dates, unless matplotlib was given another epoch."""
    dates: Any = matplotlib.dates  # which has no type annotations
    if dates.date2num(np.datetime64("1970-01-01")) == 0:
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=8))
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))


class Panel:
    """Drawings on one manifold, each under its labels, such as a quantile and a level of ``by=``.

    Curves that differ in their first label share axes. All other labels make small multiples.
    """

    def __init__(
        self,
        drawings: dict[Labels, Drawing],
        style: Style,
        ordered: bool,
        date_names: Collection[str],
    ) -> None:
        self._date_names = date_names
        self._style, self._first = style, next(iter(drawings.values()))
        chart = chart_of(self._first.manifold)
        self.kind = chart.kind if chart else None
        points = np.vstack([each.outline for each in drawings.values()])
        self._frame = Frame(chart, points, style.limits) if chart else None
        space = self._first.manifold
        painter = Lines if isinstance(space, HasSegments) else Tiles
        has_shape = isinstance(space, HasSegments | HasTriangles)
        self._tiles = painter(space, style.limits) if has_shape else None
        self._cmap, self._ordered = mpl.colormaps.get_cmap(style.cmap), ordered
        self._facets: dict[Labels, dict[str, Drawing]] = {}
        shared = int(self.kind == "curve")
        for labels, drawing in drawings.items():
            self._facets.setdefault(labels[shared:], {})["".join(labels[:shared])] = drawing
        count, last = len(self._facets), len({labels[-1:] for labels in self._facets})
        most = 2 if self._shape < 0.6 and count < 9 else 4
        # A table of two labels has a column for each value of the last.
        down = count // last if 1 < last < count and last <= 5 else -(-count // most)
        self._down, self._across = down, -(-count // down)

    @property
    def is_divided(self) -> bool:
        return len(self._facets) > 1

    @property
    def projection(self) -> str | None:
        return "polar" if self.kind == "compass" and not self.is_divided else None

    @property
    def size(self) -> tuple[float, float]:
        """What it needs of a figure, in inches."""
        if self.is_divided:
            width = min(PAGE / self._across, 4.4 if self._shape < 0.6 else 3.4)
            height = (width - 0.4) * min(self._shape, 1.6) + 0.2 * self._title_lines + 0.3
            return self._across * width + BAR, self._down * height + 0.6
        if self.kind == "map" or self._tiles:
            width = min(7.2, 5.0 / self._shape)
            return width + BAR + 0.7, width * self._shape + 0.6
        if self.kind == "curve":  # a legend beside it takes about this for each letter
            return SIZE[0] - 0.4 + 0.07 * max(6, *map(len, self._facets[()])), SIZE[1]
        return (6.2, 5.2) if self.kind == "compass" else SIZE

    def draw(self, ax: Any) -> None:
        solid = self._tiles and not self._tiles.is_flat and not self.is_divided
        if ax.name not in ("rectilinear", "3d" if solid else self.projection):
            raise InputError(f"This term is drawn on ordinary axes, not on {ax.name} ones.")
        if self.kind == "curve":
            self._draw_curves(ax)
        else:
            self._draw_colours(ax)

    def _draw_curves(self, ax: Any) -> None:
        assert self._frame is not None
        style, canvases = self._style, self._canvases(ax)
        alpha, data = style.alpha if style.band else None, style.data and not self.is_divided
        for own, lines in zip(canvases, self._facets.values(), strict=True):
            colours = style.line_colours(len(lines), self._ordered)
            draw_curves(own, lines, self._frame, data, alpha, colours)
        ends = np.array([own.get_ylim() for own in canvases])
        for own in canvases:
            own.set_ylim(ends.min(), ends.max())
        several = len(next(iter(self._facets.values()))) > 1
        legend(canvases[self._across - 1], beside=several or self.is_divided)
        self._name_axes(ax, canvases, self._names[0], self._first.title)

    def _draw_colours(self, ax: Any) -> None:
        style, frame = self._style, self._frame
        drawings = [each[""] for each in self._facets.values()]
        if self._tiles:
            values = [self._tiles.values(each) for each in drawings]
            colours = Colours.of(np.array(values), style.contours, self._cmap)
            canvases = [ax] if ax.name == "3d" else self._canvases(ax)
            for own, drawing, g in zip(canvases, drawings, values, strict=True):
                self._tiles.draw(own, drawing, g, colours, style.data)
            names = [canvases[0].get_xlabel(), canvases[0].get_ylabel()]
        elif frame is None:
            dots = [scattered(each) for each in drawings]
            colours = Colours.of(np.concatenate([g for _, g in dots]), style.contours, self._cmap)
            canvases = self._canvases(ax)
            for own, drawing, (points, g) in zip(canvases, drawings, dots, strict=True):
                draw_by_distance(own, drawing, points, g, colours)
            names = [canvases[0].get_xlabel(), canvases[0].get_ylabel()]
        else:
            views = [View(each, frame) for each in drawings]
            colours = Colours.of(np.array([v.shown for v in views]), style.contours, self._cmap)
            canvases, names = self._canvases(ax), self._names
            places = dots_of(drawings, frame) if style.data else [None] * len(views)
            for own, view, rows in zip(canvases, views, places, strict=True):
                draw_surface(own, view, frame, colours, rows, self.is_divided)
        round_one = self.projection is not None
        shrink = 0.75 if round_one or self.is_divided else 0.9 if self.kind == "map" else 1.0
        shrink = min(shrink, LONGEST_BAR / self.size[1])
        pad = 0.14 if ax.name == "3d" else 0.06 if round_one else 0.025
        colours.bar(ax, self._first.title, pad=pad, shrink=shrink)
        if self.kind == "compass":
            label(ax, f"angle: {names[0]}     radius: {names[1]}")
        elif not (frame and frame.chart.coastlines):  # its ticks say what they are
            self._name_axes(ax, canvases, *names)

    def _canvases(self, ax: Any) -> list[Any]:
        """The axes to draw on: `ax` itself, or others that fill it."""
        projection = "polar" if self.kind == "compass" else None
        if not self.is_divided and ax.name == (projection or "rectilinear"):
            return [ax]
        ax.set(frame_on=False, xticks=[], yticks=[])
        if not self.is_divided:
            return [ax.inset_axes((0.05, 0.07, 0.9, 0.86), projection=projection)]
        # Room for each one's ticks and title, from inches to shares of the whole.
        inches = np.minimum(np.array(self.size) - [BAR, 0.6], ax.bbox.size / ax.figure.dpi)
        left, right, below = (0.22, 0.22, 0.2) if projection else (0.25, 0.1, 0.12)
        above = 0.2 * self._title_lines + (0.24 if projection else 0.08)
        cell = 1 / np.array([self._across, self._down])
        canvases = []
        for k, labels in enumerate(self._facets):
            corner = cell * [k % self._across, self._down - 1 - k // self._across]
            room = np.maximum(cell - np.array([left + right, below + above]) / inches, cell / 3)
            box = (*(corner + np.array([left, below]) / inches), *room)
            own = ax.inset_axes(box, projection=projection)
            own.set_title("\n".join(labels), size="medium", pad=4, parse_math=False)
            own.tick_params(labelsize="small")
            if (self._frame or self._tiles) and not projection:  # the scales are shared
                lowest = k + self._across >= len(self._facets)
                own.tick_params(labelbottom=lowest, labelleft=k % self._across == 0)
            canvases.append(own)
        return canvases

    def _name_axes(self, ax: Any, canvases: list[Any], x: str, y: str) -> None:
        label(ax, x, y)
        for own in canvases:
            for axis, name in ((own.xaxis, x), (own.yaxis, y)):
                if name in self._date_names:
                    _set_date_ticks(axis)
        if self.is_divided:
            ax.xaxis.labelpad, ax.yaxis.labelpad = 20, 20  # clear of the ticks of those inside
            for own in canvases:
                own.set(xlabel="", ylabel="")

    @property
    def _names(self) -> list[str]:
        assert self._frame is not None
        names = self._first.t_names
        return [a.label if a.column is None else names[a.column] for a in self._frame.chart.axes]

    @property
    def _title_lines(self) -> int:
        return len(next(iter(self._facets)))

    @property
    def _shape(self) -> float:
        """Height over width."""
        if self._tiles:
            return float(np.clip(self._tiles.shape, 0.35, 2))
        if self._frame is None or self.kind != "map":
            return 1.0 if self.kind == "compass" else 0.85
        across, up = np.ptp(self._frame.ranges, axis=1)
        return float(up / across * map_aspect(self._frame.ranges))
