"""A part of the plane or the globe, such as a lake, whose shortest paths stay inside it."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from numpy.typing import ArrayLike

from manifold_plm import Floats, InputError
from manifold_plm_plugins import geography
from manifold_plm_plugins.surfaces.options import checked_triangles
from manifold_plm_plugins.surfaces.outlines import (
    join_polygons,
    read_holes,
    select_polygons,
    triangulate_outline,
)
from manifold_plm_plugins.surfaces.surface import Surface
from manifold_plm_plugins.vector_data import import_shapely, read_vector_file


class Region(Surface):
    """A polygon with holes, or several. A point is x, y, and paths go around land and holes.

    Parameters
    ----------
    boundary : array_like of shape (corners, 2), or a geometry
        The outer ring. Or a polygon or multipolygon: from shapely or geopandas, as a GeoJSON
        mapping, or as WKT.
    holes : sequence of array_like or geometries
        Parts to leave out.
    path : str or path
        A GeoJSON, WKT, shapefile or GeoPackage file, in place of `boundary`.
    tolerance : float, optional
        How far outside a point may be; by default 0.2% of the diagonal of the region's box.
    longest_edge : float, optional
        Longer edges are cut, for more exact distances at more cost.
    vertices, faces : array_like of shapes (v, 2) and (f, 3)
        Triangles that tile the region, in place of its outline.
    geographic : bool, optional
        Whether x and y are longitude and latitude in degrees. All lengths are then in km on the
        globe. By default the source decides (GeoJSON, or a coordinate reference system), and
        otherwise the column names in a fit.
    layer : str, optional
        The layer to read from a file that has several.
    """

    _OFF = "outside the region"
    _NEAR = 0.002  # room for rounding, but not for a peninsula

    def __init__(
        self,
        boundary: Any = None,
        holes: Sequence[ArrayLike] | None = None,
        path: str | PathLike[str] | None = None,
        tolerance: float | None = None,
        longest_edge: float | None = None,
        vertices: ArrayLike | None = None,
        faces: ArrayLike | None = None,
        geographic: bool | None = None,
        layer: str | None = None,
    ) -> None:
        tiled = vertices is not None or faces is not None
        if (boundary is not None) + (path is not None) + tiled != 1 or (
            tiled and holes is not None
        ):
            raise InputError(
                'a region needs one of: boundary=, path="a file of polygons", or vertices= and '
                "faces= without holes="
            )
        if layer is not None and path is None:
            raise InputError("layer names a layer of a file, and so needs path=")
        arguments: dict[str, Any]
        if tiled:
            triangles = checked_triangles(vertices, faces, 2)
            geographic = geography.resolve_geographic(geographic, None, triangles[0])
            arguments = {"vertices": triangles[0], "faces": triangles[1]}
        else:
            name = "boundary" if path is None else repr(str(path))
            source = boundary if path is None else read_vector_file(path, layer)
            outline, cuts = select_polygons(name, source), read_holes(holes)
            corners = import_shapely().get_coordinates(outline.parts)
            geographic = geography.resolve_geographic(geographic, outline.geographic, corners)
            shape = join_polygons(name, outline, cuts, bool(geographic))
            triangles = triangulate_outline(shape, bool(geographic))
            arguments = {"boundary": outline, "holes": cuts}
        super().__init__(*triangles, tolerance, longest_edge, bool(geographic))
        arguments |= {"tolerance": tolerance, "longest_edge": longest_edge}
        # Kept only while the column names of a fit may still make the region geographic.
        self._arguments = arguments if geographic is None else None

    @property
    def stored_options(self) -> dict[str, Any]:
        return super().stored_options | {"geographic": self.geographic}

    def for_sample(self, points: Floats, names: Sequence[str]) -> Region:
        if self.geographic:
            geography.check_column_names("region", names)
        elif self._arguments and geography.check_column_names("region", names):
            if self._arguments["tolerance"] or self._arguments["longest_edge"]:
                raise InputError(
                    geography.describe_unknown_unit("tolerance or longest_edge", names)
                )
            return Region(**self._arguments, geographic=True)
        return self
