"""A function on a manifold's own triangles: as contours in a region, or on a surface in space."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.tri import Triangulation
from mpl_toolkits.mplot3d.art3d import Poly3DCollection
from scipy.spatial import KDTree

from manifold_plm.arrays import Floats, Integers
from manifold_plm.errors import InputError
from manifold_plm.geometry.capabilities import working_form
from manifold_plm.geometry.neighbours import NeighbourIndex
from manifold_plm.plots.canvas import Range, label
from manifold_plm.plots.drawing import Drawing
from manifold_plm.plots.frame import check_limits
from manifold_plm.plots.maps import compute_extent, compute_height_ratio, format_extent
from manifold_plm.plots.mesh_views import ViewLayout, get_axis_names, group_faces
from manifold_plm.plots.surfaces import MOST_DOTS, Colours

LEAST_FACES = 10_000  # with fewer, the eye sees them
LEAST_REACH = 0.1  # how far colour always spreads from a row, as a share of the root of the area
BLANK = (0.9, 0.9, 0.9, 1.0)
_DOT = np.column_stack([f(np.arange(6) * np.pi / 3) for f in (np.cos, np.sin)])


class Tiles:
    """The triangles of a manifold, cut fine enough to paint, and how they lie on the page."""

    def __init__(self, manifold: Any, limits: Sequence[Range | None] | None) -> None:
        self.vertices, self.faces = manifold.triangulation
        self.is_flat, self._geographic = (
            self.vertices.shape[1] == 2,
            getattr(manifold, "geographic", False),
        )
        if limits is not None and not self.is_flat:
            raise InputError("A surface in space is drawn whole. Give 3-D axes to look closer.")
        check_limits(limits, 2)
        hemispheres = getattr(manifold, "hemispheres", None)
        self._groups = group_faces(self.vertices, self.faces, hemispheres)
        while len(self.faces) < LEAST_FACES:
            self.vertices, self.faces = _quartered(self.vertices, self.faces)
            self._groups = np.append(self._groups.repeat(3), self._groups)
        corners = np.pad(self.vertices, [(0, 0), (0, int(self.is_flat))])[self.faces]
        self._normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        # In the manifold's own unit, which is not that of the vertices on the globe.
        self._area = getattr(manifold, "volume", np.linalg.norm(self._normals, axis=1).sum() / 2)
        if self.is_flat:
            self._extent = compute_extent(self.vertices, limits)
            self.shape = compute_height_ratio(self._extent, self._geographic)
        else:
            self._layout = ViewLayout(corners, self._normals, self._groups, hemispheres is not None)
            self.shape = self._layout.height_ratio

    def values(self, drawing: Drawing) -> Floats:
        """The function at each vertex that is near data, and else NaN."""
        g, count = np.full(len(self.vertices), np.nan), len(np.unique(drawing.outline, axis=0))
        if count:
            points = working_form(drawing.manifold, self.vertices)[1]
            index = NeighbourIndex(*working_form(drawing.manifold, drawing.outline))
            # A little over the widest gap that as many uniform points would leave.
            reach = max(LEAST_REACH, np.sqrt(np.log(count + 2) / count))
            reach *= np.sqrt(self._area)
            near = index.nearest(points, np.array([reach]))[0] < 1
            values, remoteness = drawing.evaluate(self.vertices[near])
            g[near] = np.where(remoteness < 1, values, np.nan)
        return g

    def draw(self, ax: Any, drawing: Drawing, g: Floats, colours: Colours, data: bool) -> None:
        dots = np.unique(drawing.rows.t, axis=0) if data and drawing.rows else self.vertices[:0]
        dots = dots if len(dots) <= MOST_DOTS else dots[:0]
        if self.is_flat:
            self._draw_region(ax, g, colours, dots)
            label(ax, *drawing.t_names)
            return
        middles = g[self.faces].mean(axis=1)
        paint = colours.cmap(colours.norm(np.nan_to_num(middles)))
        paint[np.isnan(middles)] = BLANK
        names = get_axis_names(drawing.t_names)
        if ax.name == "3d":
            self._draw_in_space(ax, paint, names)
        else:
            self._draw_views(ax, paint, dots, names)

    def _draw_region(self, ax: Any, g: Floats, colours: Colours, dots: Floats) -> None:
        blank = np.isnan(g[self.faces]).any(axis=1)
        grey = PolyCollection(
            self.vertices[self.faces[blank]], color=BLANK, lw=0.3, rasterized=True
        )
        ax.add_collection(grey)
        if not blank.all():
            across, up = self.vertices.T
            grid = Triangulation(across, up, self.faces, blank), np.nan_to_num(g)
            levels = colours.norm.boundaries
            ax.tricontourf(*grid, levels, norm=colours.norm, cmap=colours.cmap, extend="both")
            ax.tricontour(
                *grid, levels, colors="white", linewidths=0.35, alpha=0.55, linestyles="solid"
            )
        edges, of_face = _edges(self.faces)
        shore = self.vertices[edges[np.bincount(of_face.ravel()) == 1]]
        ax.add_collection(LineCollection(shore, color="0.2", lw=0.7, capstyle="round"))
        size = np.clip(80 / max(len(dots), 1) ** 0.5, 1.5, 8)
        ax.scatter(*dots.T, s=size, color="black", alpha=0.45, lw=0)
        format_extent(ax, self._extent, self._geographic)

    def _draw_views(self, ax: Any, paint: Floats, dots: Floats, names: Sequence[str]) -> None:
        """Paint from back to front. A dot is one more polygon, so that folds hide it too."""
        corners = self.vertices[self.faces.repeat(2, axis=1)]
        lift = np.median(np.linalg.norm(corners[:, 0] - corners[:, 2], axis=1))
        radius = 0.004 * self._layout.cell_size.max()
        dot_groups = self._groups[KDTree(corners.mean(axis=1)).query(dots)[1]]
        for view in self._layout.views:
            is_shown = self._groups == view.group
            faces, spots = (
                view.project(corners[is_shown]),
                view.project(dots[dot_groups == view.group]),
            )
            shapes: Any = np.vstack([faces[..., :2], spots[:, None, :2] + radius * _DOT])
            dot_fills = np.tile([0.15, 0.15, 0.15, 1], (len(spots), 1))
            fills = np.vstack([self._lit(paint, view.rotation)[is_shown], dot_fills])
            order = np.argsort(np.append(faces[..., 2].mean(axis=1), spots[:, 2] + lift))
            # Soft edges would let the far side shine through.
            looks: Any = {"color": fills[order], "lw": 0.3, "antialiased": False}
            ax.add_collection(PolyCollection(shapes[order], rasterized=True, **looks))
            title, position = self._layout.describe(view, names)
            ax.text(*position, title, ha="center", va="bottom", size="small", parse_math=False)
        ax.set(aspect="equal", frame_on=False, xticks=[], yticks=[])
        ax.margins(0.01, 0.08)
        ax.autoscale_view()

    def _draw_in_space(self, ax: Any, paint: Floats, names: Sequence[str]) -> None:
        fills = self._lit(paint, np.eye(3))
        ax.add_collection3d(Poly3DCollection(self.vertices[self.faces], color=fills, lw=0.3))
        ax.auto_scale_xyz(*self.vertices.T)
        ax.set_aspect("equal")
        label(ax, *names[:2])
        ax.set_zlabel(names[2], parse_math=False)

    def _lit(self, paint: Floats, turn: Floats) -> Floats:
        """Shade enough to show the shape, and little enough for the colours to be read."""
        lengths = np.linalg.norm(self._normals, axis=1) + 1e-300
        light = 0.65 + 0.35 * np.abs(self._normals @ turn @ [-0.3, 0.3, 0.9]) / lengths
        return np.column_stack([paint[:, :3] * light[:, None], paint[:, 3]])


def _edges(faces: Integers) -> tuple[Integers, Integers]:
    ends = np.sort(np.stack([faces, np.roll(faces, -1, axis=1)], axis=2)).reshape(-1, 2)
    _, first, of_face = np.unique(ends @ [faces.max() + 1, 1], True, True)
    return ends[first], of_face.reshape(faces.shape)


def _quartered(vertices: Floats, faces: Integers) -> tuple[Floats, Integers]:
    edges, of_face = _edges(faces)
    middles = len(vertices) + of_face
    corners = np.stack([faces, middles, np.roll(middles, 1, axis=1)], axis=2).reshape(-1, 3)
    return np.vstack([vertices, vertices[edges].mean(axis=1)]), np.vstack([corners, middles])
