"""What meshes and regions share: points as the user writes them, on a triangulated surface."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from manifold_plm import Floats, InputError, require_positive
from manifold_plm_plugins import geography
from manifold_plm_plugins.common import Converted, finite, norm, require
from manifold_plm_plugins.surfaces.located import LocatedSurface
from manifold_plm_plugins.surfaces.options import spell
from manifold_plm_plugins.surfaces.triangles import (
    Integers,
    areas_of,
    in_space,
    longest_side,
    refined,
    size_of,
    welded,
)

# A path errs by a part of each long edge that it crosses. So by default edges are cut to this share
# of the root of the area, and to so many times the root of a face's mean area.
_OF_WHOLE, _OF_FACE = 0.083, 4.0
# Slivers would multiply without end, so the cutting stops once it has added so many faces.
_MOST_NEW_FACES, _MOST_ON_REQUEST = 50_000, 2_000_000
# A chord of this length is shorter than its arc by 0.03%.
_MAX_CHORD_KM = 500.0


class Surface(Converted):
    """Triangles with two or three coordinates, and how far from them a point may lie.

    If `geographic`, the coordinates are longitude and latitude, and the triangles lie on the globe.
    """

    distance_tolerance = LocatedSurface.distance_tolerance
    _OFF: str  # how a message says that a point is not on the surface
    _NEAR: float  # the default tolerance, as a share of the size

    def __init__(
        self,
        vertices: Floats,
        faces: Integers,
        tolerance: float | None,
        longest_edge: float | None,
        geographic: bool = False,
    ) -> None:
        for name, value in ("tolerance", tolerance), ("longest_edge", longest_edge):
            if value is not None:
                require_positive(name, value)
        self.geographic, self.n_coords = geographic, vertices.shape[1]
        self.coordinate_names = (
            geography.COORDINATE_NAMES if geographic else tuple("xyz")[: self.n_coords]
        )
        self.distance_unit = "km" if geographic else "units of {0}"
        self.tolerance = float(tolerance or self._NEAR * size_of(self._to_cartesian(vertices)))
        # Welding sorts the vertices, so that these triangles would come out as they go in.
        vertices, faces, _ = welded(*self._refine(vertices, faces, longest_edge))
        self.triangulation, positions = (vertices, faces), self._to_cartesian(vertices)
        if geographic:  # join the two sides of the antimeridian, and the vertices at each pole
            positions, faces, _ = welded(positions, faces)
            self._central_longitude = geography.find_central_longitude(vertices)
        self._cartesian_triangulation = positions, faces
        # Map grids have large offsets, which would cost precision.
        self._origin = (positions.min(axis=0) + positions.max(axis=0)) / 2
        self._working = LocatedSurface(in_space(positions - self._origin), faces)
        if self._working.pieces > 1:
            self.piece_gap = self._working.gap

    def __repr__(self) -> str:
        details = f"area={self.volume:.6g}, pieces={self._working.pieces}"
        return f"{type(self).__name__}({details}{', geographic=True' * self.geographic})"

    @property
    def stored_options(self) -> dict[str, Any]:
        vertices, faces = self.triangulation
        uncut = 2 * longest_side(self._to_cartesian(vertices), faces)
        return dict(vertices=vertices, faces=faces, tolerance=self.tolerance, longest_edge=uncut)

    @property
    def working_manifold(self) -> LocatedSurface:
        return self._working

    @property
    def volume(self) -> float:
        return float(self._working.areas.sum())

    def to_working(self, points: Floats) -> Floats:
        positions = self._to_cartesian(np.reshape(points, (-1, self.n_coords))) - self._origin
        return self._working.locate(in_space(positions)).reshape(*np.shape(points)[:-1], 4)

    def distance(self, a: Floats, b: Floats) -> Floats:
        # Each distinct first point costs a march.
        return super().distance(*((b, a) if np.size(b) < np.size(a) else (a, b)))

    def contains(self, points: ArrayLike) -> NDArray[np.bool_]:
        """Say which points are within `tolerance`, and so are accepted in fits and predictions."""
        points = np.asarray(points, dtype=float)
        if points.shape[-1:] != (self.n_coords,):
            raise InputError(f"points must have {self.n_coords} columns, not shape {points.shape}")
        return self._project(points)[1] <= self.tolerance

    def check_points(self, points: Floats) -> Floats:
        points = finite(points)
        if self.geographic:
            geography.check_coordinates(points)
            points = geography.wrap_longitudes(points, self._central_longitude)
        moved, offsets = self._project(points)
        near, unit = offsets <= self.tolerance, " km" * self.geographic
        require(
            near,
            lambda row: (
                f"{spell(points[row])} is {offsets[row]:.3g}{unit} {self._OFF}, whose nearest "
                f"point is {spell(moved[row])}. Rows beyond the tolerance of "
                f"{self.tolerance:.3g}{unit}: {np.sum(~near):,} of {len(near):,}. Check the units "
                "and the order of the columns, drop such rows, or give a larger tolerance="
            ),
        )
        if self.geographic:  # projection onto flat triangles is not idempotent on a sphere
            return points
        # Rounding must not part the rows that share a point, nor move one twice.
        return np.where(offsets[:, None] > 1e-12 * size_of(self.triangulation[0]), moved, points)

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        (vertices, faces), areas = self._cartesian_triangulation, self._working.areas
        corners = vertices[faces[rng.choice(len(faces), n, p=areas / areas.sum())]]
        return self._from_cartesian(np.einsum("nk,nkc->nc", rng.dirichlet(np.ones(3), n), corners))

    def _refine(
        self, vertices: Floats, faces: Integers, longest_edge: float | None
    ) -> tuple[Floats, Integers]:
        width = math.sqrt(areas_of(self._to_cartesian(vertices), faces).sum())
        longest = longest_edge or width * min(_OF_WHOLE, _OF_FACE / math.sqrt(len(faces)))
        if self.geographic and not longest_edge:
            longest = min(longest, _MAX_CHORD_KM)
        most = len(faces) + (_MOST_ON_REQUEST if longest_edge else _MOST_NEW_FACES)
        # No triangle with such edges is larger than half their square.
        if 2 * (width / longest) ** 2 < most:
            vertices, faces = refined(vertices, faces, longest, most, self._to_cartesian)
        if longest_edge and longest_side(self._to_cartesian(vertices), faces) > longest_edge:
            raise InputError(f"longest_edge={longest_edge:g} needs over {most:,} faces; raise it")
        return vertices, faces

    def _project(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the nearest points of the surface, and the distances to them."""
        positions = self.to_working(points)[..., 1 : 1 + len(self._origin)] + self._origin
        nearest = self._from_cartesian(positions)
        return nearest, norm(self._to_cartesian(nearest) - self._to_cartesian(points))

    def _to_cartesian(self, points: Floats) -> Floats:
        return geography.to_cartesian(points) if self.geographic else points

    def _from_cartesian(self, positions: Floats) -> Floats:
        if not self.geographic:
            return positions
        return geography.wrap_longitudes(geography.to_degrees(positions), self._central_longitude)
