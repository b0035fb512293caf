"""Readers for files of meshes, and of masks over their vertices."""

import gzip
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from manifold_plm import Floats, InputError
from manifold_plm_plugins.surfaces.cells import triangulate_cells
from manifold_plm_plugins.surfaces.options import file_at, optional
from manifold_plm_plugins.surfaces.triangles import Integers, Mask, in_space

LEFT, RIGHT = -1, 1  # the sign of x in each hemisphere

# Both libraries know these formats, and trimesh reads more of their dialects.
_SHARED_FORMATS = (".obj", ".off", ".ply", ".stl")
_GIFTI_SUFFIXES = (".gii", ".gii.gz")
# FreeSurfer's files have no suffix, and start with one of these.
_FREESURFER_MAGIC_NUMBERS = (b"\xff\xff\xfe", b"\xff\xff\xff", b"\xff\xff\xfd")
_HEMISPHERE_PATTERNS = {
    LEFT: r"CortexLeft|(?<![A-Za-z])(lh|left|hemi-L)(?![A-Za-z])|\.L\.",
    RIGHT: r"CortexRight|(?<![A-Za-z])(rh|right|hemi-R)(?![A-Za-z])|\.R\.",
}


@dataclass(frozen=True)
class MeshFile:
    """The triangles of a file, and its hemisphere: `LEFT`, `RIGHT`, or 0 if it is no known one."""

    vertices: Floats
    faces: Integers
    hemisphere: int = 0


def read_mesh(path: Any) -> MeshFile:
    """Read a GIFTI or FreeSurfer surface, or any format of trimesh or meshio."""
    file = file_at(path)
    if not file.is_file():
        raise InputError(f"there is no mesh file {str(file)!r}")
    try:
        mesh = _read_by_format(file)
    except InputError, Warning:
        raise
    except (Exception, SystemExit) as error:  # parsers raise anything, and meshio exits
        raise InputError(
            f"none of nibabel, trimesh and meshio reads {str(file)!r} ({error!r}); convert it to "
            "PLY, or give vertices= and faces="
        ) from error
    if not len(mesh.faces):
        raise InputError(f"{str(file)!r} holds no triangles; export the surface as a triangle mesh")
    return mesh


def read_mask(path: Any, vertex_count: int) -> Mask:
    """Read the vertices of a FreeSurfer label, or the nonzero values of a GIFTI file."""
    file = file_at(path)
    freesurfer = optional("nibabel.freesurfer", "a mask from a file")
    try:
        if file.name.lower().endswith(_GIFTI_SUFFIXES):
            (array,) = _load_gifti(file).darrays
            return np.nan_to_num(array.data) != 0
        mask = np.zeros(vertex_count, bool)
        mask[freesurfer.read_label(file)] = True
    except Exception as error:  # parsers raise anything
        raise InputError(
            f"cannot read {str(file)!r} as a mask of {vertex_count:,} vertices ({error!r}); give "
            "a FreeSurfer .label file or a GIFTI file with one array, for the same surface"
        ) from error
    return mask


def _read_by_format(file: Path) -> MeshFile:
    if file.name.lower().endswith(_GIFTI_SUFFIXES):
        return _read_gifti(file)
    with file.open("rb") as stream:
        is_freesurfer = stream.read(3) in _FREESURFER_MAGIC_NUMBERS
    if is_freesurfer:
        vertices, faces = optional("nibabel.freesurfer", "a FreeSurfer file").read_geometry(file)
        return MeshFile(vertices, faces.astype(np.int64), _identify_hemisphere(file.name))
    meshio, trimesh = (optional(name, "a mesh from a file") for name in ("meshio", "trimesh"))
    if file.name.lower().endswith(tuple(meshio.extension_to_filetypes.keys() - _SHARED_FORMATS)):
        return _convert_cells(file, meshio.read(file))
    if (polygon_mesh := _read_polygon_mesh(file, meshio)) is not None:
        return _convert_cells(file, polygon_mesh)
    # Vertex numbers are points, so the vertices must keep their order.
    options = {
        "process": False,
        "skip_materials": True,
        "maintain_order": True,
        "fix_texture": False,
    }
    mesh = trimesh.load_mesh(file, **options)
    return MeshFile(np.asarray(mesh.vertices), np.asarray(mesh.faces))


def _read_polygon_mesh(file: Path, meshio: Any) -> Any:
    """Return meshio's mesh if it has polygons: trimesh cuts concave ones into invalid fans."""
    reader = {".obj": meshio.obj, ".ply": meshio.ply}.get(file.suffix.lower())
    with suppress(Exception):  # trimesh reads the other dialects, or reports the error
        mesh = reader.read(file) if reader else None
        cells = [block.data for block in mesh.cells] if mesh else []
        # meshio misreads the relative, negative indices of OBJ.
        if any(c.shape[1] > 3 for c in cells) and all(c.min() >= 0 for c in cells):
            return mesh
    return None


def _convert_cells(file: Path, mesh: Any) -> MeshFile:
    vertices = in_space(mesh.points[:, :3])
    return MeshFile(vertices, triangulate_cells(repr(str(file)), vertices, mesh.cells))


def _load_gifti(file: Path) -> Any:
    gifti = optional("nibabel.gifti", "a GIFTI file")
    if file.suffix.lower() == ".gz":
        return gifti.GiftiImage.from_bytes(gzip.decompress(file.read_bytes()))
    return gifti.GiftiImage.from_filename(file)


def _read_gifti(file: Path) -> MeshFile:
    image = _load_gifti(file)
    points, triangles = (
        image.get_arrays_from_intent(intent) for intent in ("pointset", "triangle")
    )
    if len(points) != 1 or len(triangles) != 1:
        raise InputError(
            f"{str(file)!r} does not hold one surface; give a GIFTI file with one array of points "
            "and one of triangles, such as the pial or the white surface"
        )
    structure = (dict(image.meta) | dict(points[0].meta)).get("AnatomicalStructurePrimary", "")
    hemisphere = _identify_hemisphere(structure) or _identify_hemisphere(file.name)
    return MeshFile(points[0].data.astype(float), triangles[0].data.astype(np.int64), hemisphere)


def _identify_hemisphere(text: str) -> int:
    return sum(side for side, pattern in _HEMISPHERE_PATTERNS.items() if re.search(pattern, text))
