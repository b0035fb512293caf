"""The outline of a region: validation, union and triangulation of its polygons."""

import math
from typing import Any

import numpy as np

from manifold_plm import Floats, InputError
from manifold_plm_plugins.surfaces import antimeridian
from manifold_plm_plugins.surfaces.options import table
from manifold_plm_plugins.surfaces.triangles import Integers, welded
from manifold_plm_plugins.vector_data import (
    VectorData,
    import_shapely,
    is_geometry,
    parse_geometries,
)

# A grid prevents thin triangles. Its step is this fraction of the root of the area, unless the
# boundary would then be more than this number of steps long.
_STEP_FRACTION, _MAX_STEP_COUNT = 1 / 20, 2000


def select_polygons(name: str, source: Any) -> VectorData:
    """Return the polygons of the option `name`, which is a ring of corners or any geometry."""
    if is_geometry(source):
        return parse_geometries(name, source).select(name, "Polygon", "polygon")
    shapely, ring = import_shapely(), table(name, source, 2, "the x and y of a corner")
    if len(np.unique(ring, axis=0)) < 3:
        raise InputError(f"{name} needs at least three distinct corners")
    return VectorData([shapely.Polygon(ring)], None)


def read_holes(holes: Any) -> list[VectorData]:
    """Return the polygons of each hole."""
    if holes is None:
        return []
    if is_geometry(holes):
        holes = [holes]
    if not np.iterable(holes):
        raise InputError(f"holes must be a list of rings, not {holes!r}")
    return [select_polygons(f"holes[{index}]", hole) for index, hole in enumerate(holes)]


def join_polygons(name: str, outline: VectorData, holes: list[VectorData], geographic: bool) -> Any:
    """Return `outline` less `holes`, in a vertex order that depends on the shape alone."""
    shape = _compute_union(name, outline, geographic)
    cuts = [_compute_union(f"holes[{k}]", hole, geographic) for k, hole in enumerate(holes)]
    for index, cut in enumerate(cuts):
        if cut.disjoint(shape):
            raise InputError(f"holes[{index}] lies outside the boundary; correct or remove it")
    shape = shape.difference(import_shapely().union_all(cuts)) if cuts else shape
    if shape.is_empty:
        raise InputError("the holes cover the whole region")
    return (antimeridian.join_across_antimeridian(shape) if geographic else shape).normalize()


def triangulate_outline(shape: Any, geographic: bool) -> tuple[Floats, Integers]:
    """Cut `shape` along a grid, and each cell into triangles."""
    shapely = import_shapely()
    # A degree of longitude is shorter than one of latitude, so measure in a plane with equal units.
    scale = np.array([math.cos(math.radians(shape.centroid.y)) if geographic else 1.0, 1.0])
    shape = shapely.transform(shape, lambda corners: corners * scale)
    step = max(_STEP_FRACTION * math.sqrt(shape.area), shape.length / _MAX_STEP_COUNT)
    # The odd offset keeps the grid off round coordinates, where it would leave slivers.
    origin, lines = np.subtract(shape.bounds[:2], 0.618 * step), [shape.boundary]
    for near in shapely.get_parts(shape.simplify(step / 4).buffer(step, quad_segs=1)):
        low, high = np.reshape(near.bounds, (2, 2))
        first, last = (low - origin) // step, (high - origin) // step + 1
        xs, ys = (origin[k] + step * np.arange(first[k], last[k] + 1) for k in range(2))
        grid = [[(x, ys[0]), (x, ys[-1])] for x in xs] + [[(xs[0], y), (xs[-1], y)] for y in ys]
        lines.extend(shapely.intersection(shapely.linestrings(grid), near))
    cells = shapely.get_parts(shapely.polygonize([shapely.union_all(lines)]))
    shapely.prepare(shape)
    cells = cells[shapely.contains(shape, shapely.point_on_surface(cells))]
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(cells))
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3].reshape(-1, 2)
    return welded(corners / scale, np.arange(len(corners)).reshape(-1, 3))[:2]


def _compute_union(name: str, data: VectorData, geographic: bool) -> Any:
    shapely = import_shapely()

    def fill_ring(ring: Any) -> Any:
        return antimeridian.fold_longitudes(_require_valid(name, antimeridian.unwrap_ring(ring)))

    if not geographic:
        return shapely.union_all([_require_valid(name, polygon) for polygon in data.parts])
    polygons = [
        fill_ring(polygon.exterior).difference(
            shapely.union_all(list(map(fill_ring, polygon.interiors)))
        )
        for polygon in data.parts
    ]
    return shapely.union_all(polygons)


def _require_valid(name: str, polygon: Any) -> Any:
    if not polygon.is_valid:
        raise InputError(
            f"{name} is not a valid polygon: {import_shapely().is_valid_reason(polygon)}. List the "
            "corners in their order along the ring, or repair it with shapely.make_valid. If it "
            "crosses the antimeridian, pass geographic=True"
        )
    return polygon
