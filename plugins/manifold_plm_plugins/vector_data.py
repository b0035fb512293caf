"""Polygons and lines from GIS files, GeoJSON, WKT, shapely and geopandas."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from manifold_plm import InputError
from manifold_plm_plugins.surfaces.options import file_at, optional

# GDAL reads any other file, and any directory.
_TEXT_SUFFIXES = ("", ".geojson", ".json", ".txt", ".wkt")
_TEXT_PREFIXES = (b"{", b"POLYGON", b"LINESTRING", b"MULTI", b"GEOMETRYCOLLECTION")
# shapely numbers the multi-part geometry types from here.
_FIRST_COLLECTION_TYPE = 4


@dataclass(frozen=True)
class VectorData:
    """Single-part shapely geometries in two dimensions.

    Attributes
    ----------
    parts : list
    geographic : bool or None
        Whether the source declares longitude and latitude; None if it declares nothing.
    """

    parts: list[Any]
    geographic: bool | None

    def select(self, name: str, geometry_type: str, noun: str) -> VectorData:
        """Return the parts of one `geometry_type`, or raise `InputError` if there are none."""
        parts = [part for part in self.parts if part.geom_type == geometry_type]
        if not parts:
            types = ", ".join(sorted({part.geom_type for part in self.parts}))
            raise InputError(f"{name} must hold a {noun}, but holds {types or 'nothing'}")
        return VectorData(parts, self.geographic)


def import_shapely() -> Any:
    """Import shapely, or raise `InputError` with the command that installs it."""
    return optional("shapely", "reading polygons or lines")


def is_geometry(source: Any) -> bool:
    """Return whether `parse_geometries` takes `source`, as opposed to an array of coordinates."""
    return isinstance(source, str | Mapping | VectorData) or hasattr(
        type(source), "__geo_interface__"
    )


def read_vector_file(path: Any, layer: str | None) -> VectorData:
    """Read GeoJSON, WKT, or a `layer` of a local file in any format of GDAL."""
    file = file_at(path)
    import_shapely()
    try:
        if file.is_dir() or not _is_text_geometry(file):
            return _read_with_gdal(file, layer)
        return parse_geometries(repr(str(path)), file.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {str(path)!r}: {error}") from None


def parse_geometries(name: str, source: Any) -> VectorData:
    """Read GeoJSON as text or as a mapping, WKT, or an object with ``__geo_interface__``."""
    if isinstance(source, VectorData):
        return source
    shapely = import_shapely()
    try:
        if isinstance(source, str) and not source.lstrip().startswith("{"):
            return VectorData(_split_parts([shapely.from_wkt(source)]), None)
        if isinstance(source, str | Mapping):
            document = json.loads(source) if isinstance(source, str) else source
            # RFC 7946 fixes longitude and latitude; older files may name another system.
            crs = (document.get("crs") or {}).get("properties", {}).get("name")
            geographic = True if crs is None else _is_geographic(crs)
        else:
            # Of a data frame, only the geometry: other columns need not be valid in GeoJSON.
            document = getattr(source, "geometry", source).__geo_interface__
            geographic = _is_geographic(getattr(source, "crs", None))
        geometries = [each.get("geometry", each) for each in document.get("features", [document])]
        shapes = [shapely.geometry.shape(geometry) for geometry in geometries if geometry]
    except InputError:
        raise
    except (
        shapely.errors.ShapelyError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
    ) as error:
        raise InputError(
            f"{name} is neither GeoJSON nor WKT ({error}); a file's name goes in path="
        ) from None
    return VectorData(_split_parts(shapes), geographic)


def _is_text_geometry(file: Path) -> bool:
    with file.open("rb") as stream:
        start = stream.read(256).removeprefix(b"\xef\xbb\xbf").lstrip().upper()
    return file.suffix.lower() in _TEXT_SUFFIXES or start.startswith(_TEXT_PREFIXES)


def _read_with_gdal(file: Path, layer: str | None) -> VectorData:
    pyogrio = optional("pyogrio", f"reading {str(file)!r}")
    try:
        layers = [name for name, geometry_type in pyogrio.list_layers(file) if geometry_type]
        if layer not in layers and (layer is not None or len(layers) != 1):
            raise InputError(
                f"{str(file)!r} has the layers {', '.join(layers) or '(none)'}; choose one with "
                "layer="
            )
        metadata, _, geometries, _ = pyogrio.raw.read(
            file, layer=layer or layers[0], columns=[], force_2d=True
        )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(
            f"cannot read {str(file)!r} as GeoJSON, WKT or a GIS file: {error}"
        ) from None
    parts = _split_parts(import_shapely().from_wkb(geometries))
    return VectorData(parts, _is_geographic(metadata["crs"]))


def _is_geographic(crs: Any) -> bool | None:
    if crs is None:
        return None
    pyproj = optional("pyproj", "reading a coordinate reference system")
    try:
        system = pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"unknown coordinate reference system ({error}); correct it") from None
    axis = system.axis_info[0]
    if system.is_geographic and not math.isclose(axis.unit_conversion_factor, math.pi / 180):
        raise InputError(f"{system.name} has angles in {axis.unit_name}; convert it to EPSG:4326")
    return bool(system.is_geographic)


def _split_parts(geometries: Any) -> list[Any]:
    """Flatten collections, however deeply they are nested, and drop empty geometries."""
    shapely = import_shapely()
    parts = shapely.get_parts(np.array(geometries, dtype=object))
    while (shapely.get_type_id(parts) >= _FIRST_COLLECTION_TYPE).any():
        parts = shapely.get_parts(parts)
    return list(shapely.force_2d(parts[~shapely.is_empty(parts)]))
