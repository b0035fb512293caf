"""The views of a surface in space: each large piece from two opposite sides, with titles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from manifold_plm.arrays import Floats, Integers

# A piece with this fraction of the area has its own views, so that it hides no other.
_MIN_AREA_FRACTION = 0.2
_HEMISPHERE_NAMES = ("left", "right")


@dataclass(frozen=True)
class MeshView:
    """One `group` of faces, seen from the positive (`side` 1) or the negative end of an axis."""

    group: int
    side: int
    centre: Floats
    rotation: Floats
    position: Floats

    def project(self, points: Floats) -> Floats:
        """Return the horizontal and vertical coordinates on the page, and the depth."""
        return (points - self.centre) @ self.rotation + np.append(self.position, 0)


class ViewLayout:
    """A grid of views. `is_brain` says that group 0 is a left hemisphere, and 1 a right one."""

    def __init__(self, corners: Floats, normals: Floats, groups: Integers, is_brain: bool) -> None:
        # View along the axis that shows the most area; among near equals, with z up.
        areas = np.abs(normals).sum(axis=0) * [1, 1.1, 1]
        is_inflated = areas[0] > areas.max() / 2  # as opposed to a flat map
        self._axis = 0 if is_brain and is_inflated else int(areas.argmax())
        page_axes = [axis for axis in range(3) if axis != self._axis]
        labels = np.unique(groups).tolist()
        points = [corners[groups == label].reshape(-1, 3) for label in labels]
        size = np.max([np.ptp(each, axis=0)[page_axes] for each in points], axis=0)
        self.cell_size: Floats = size + size.max() * np.array([0.08, 0.11])
        self._is_brain, self._has_groups = is_brain, len(labels) > 1
        self._title_height = size[1] / 2 + 0.01 * size.max()
        is_stacked = self._has_groups or self.cell_size[0] > 1.8 * self.cell_size[1]
        self.views: list[MeshView] = []
        for column, (label, own) in enumerate(zip(labels, points, strict=True)):
            # With z up, the page's first axis runs to the right in a view from this side.
            front = -1 if self._axis == 1 else 1
            first = 2 * label - 1 if is_brain and self._axis == 0 else front  # lateral first
            for index, side in enumerate([first, -first]):
                rotation = np.eye(3)[:, [*page_axes, self._axis]] * [side * front, 1, side]
                cell = [column, -index] if is_stacked else [index, 0]
                centre = (own.min(axis=0) + own.max(axis=0)) / 2
                self.views.append(MeshView(label, side, centre, rotation, self.cell_size * cell))
        width, height = self.cell_size * ([len(labels), 2] if is_stacked else [2, 1])
        self.height_ratio = float(height / width)

    def describe(self, view: MeshView, axis_names: Sequence[str]) -> tuple[str, Floats]:
        """Return the title of `view`, and its position on the page."""
        title = f"seen from {'+' if view.side > 0 else '−'}{axis_names[self._axis]}"
        if self._is_brain:
            aspect = "lateral" if view.side == 2 * view.group - 1 else "medial"
            title = _HEMISPHERE_NAMES[view.group] + (f", {title}" if self._axis else f" {aspect}")
        elif self._has_groups:
            title = f"piece {view.group + 1}, {title}"
        return title, view.position + [0, self._title_height]


def group_faces(vertices: Floats, faces: Integers, hemispheres: Integers | None) -> Integers:
    """Return each face's group: its hemisphere, or else the nearest large connected piece."""
    if hemispheres is not None:
        return (hemispheres[faces[:, 0]] > 0).astype(np.intp)
    links = faces[:, :2].ravel(), faces[:, 1:].ravel()
    adjacency = coo_array((np.ones(len(links[0]), bool), links), shape=(len(vertices),) * 2)
    pieces = connected_components(adjacency, directed=False)[1][faces[:, 0]]
    a, b, c = np.pad(vertices, [(0, 0), (0, 3 - vertices.shape[1])])[faces.T]
    areas = np.bincount(pieces, np.linalg.norm(np.cross(b - a, c - a), axis=1))
    is_large = (areas >= _MIN_AREA_FRACTION * areas.sum())[pieces]
    if not is_large.any():
        return np.zeros(len(faces), np.intp)
    pieces[~is_large] = pieces[is_large][KDTree(a[is_large]).query(a[~is_large])[1]]
    return np.unique(pieces, return_inverse=True)[1]


def get_axis_names(column_names: Sequence[str]) -> Sequence[str]:
    """Return the user's column names, or x, y and z for generated ones such as t1 or vertex[0]."""
    is_generated = all(re.fullmatch(r"t\d+|.*\[\d+\]", name) for name in column_names)
    return "xyz" if is_generated else column_names
