"""Any surface that is given as triangles."""

from collections.abc import Sequence
from itertools import combinations
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from manifold_plm import Floats, InputError
from manifold_plm_plugins.common import norm, require
from manifold_plm_plugins.surfaces.locating import Locator
from manifold_plm_plugins.surfaces.mesh_files import LEFT, RIGHT, MeshFile, read_mask, read_mesh
from manifold_plm_plugins.surfaces.options import checked_faces, checked_triangles, table
from manifold_plm_plugins.surfaces.surface import Surface
from manifold_plm_plugins.surfaces.triangles import Integers, Mask, longest_side, size_of

type FilePath = str | PathLike[str]

# Two files coincide if this fraction of about this number of face centres is on both.
_MAX_SHARED_FRACTION, _PROBE_COUNT = 0.05, 200


class Mesh(Surface):
    """A triangle mesh, open or closed. A point is x, y, z, and paths run along the surface.

    In a fit or a prediction a point may also be one vertex number, counted from zero.

    Parameters
    ----------
    vertices : array_like of shape (v, 3)
        Those that coincide are joined.
    faces : array_like of shape (f, 3)
        The vertices of each triangle, counted from zero, in either order.
    path : str or path, or a sequence of them
        GIFTI or FreeSurfer files, or any that trimesh or meshio reads, in place of the arrays.
        Several files are one surface, whose vertex numbers continue from file to file.
    tolerance : float, optional
        How far from the surface a point may be; by default 1% of the diagonal of its box.
    longest_edge : float, optional
        Longer edges are cut, for more exact distances at more cost.
    mask : array_like of shape (v,), str or path, optional
        True for the vertices to keep; a face is kept if all of its vertices are. A file is a
        FreeSurfer label or a GIFTI array. A list has one mask for each file of `path`.
    vertex_map : array_like of int, optional
        For each vertex number in the data, its row of `vertices`, or -1 if it has none.
    hemispheres : array_like of shape (v,), optional
        -1 for each vertex of the left hemisphere of a brain and 1 for the right, for the titles of
        plots. GIFTI and FreeSurfer files supply it.
    """

    _OFF = "from the mesh"
    _NEAR = 0.01  # a smooth surface bulges over its triangles

    def __init__(
        self,
        vertices: ArrayLike | None = None,
        faces: ArrayLike | None = None,
        path: FilePath | Sequence[FilePath] | None = None,
        tolerance: float | None = None,
        longest_edge: float | None = None,
        mask: Any = None,
        vertex_map: ArrayLike | None = None,
        hemispheres: ArrayLike | None = None,
    ) -> None:
        paths = list(path) if isinstance(path, list | tuple) else [] if path is None else [path]
        if not (vertices is None) == (faces is None) == bool(paths):
            raise InputError('a mesh needs either vertices= and faces=, or path="a file"')
        files = [read_mesh(each) for each in paths]
        counts = [len(file.vertices) for file in files]
        if files:
            vertices, faces = _concatenate_meshes(files, paths)
        if hemispheres is None and files and all(file.hemisphere for file in files):
            hemispheres = np.repeat([file.hemisphere for file in files], counts)
        positions = table("vertices", vertices, 3, "x, y and z")
        corners = checked_faces(faces, len(positions))
        is_kept = _resolve_mask(mask, counts or [len(positions)], bool(files))
        if mask is not None and not len(corners := corners[is_kept[corners].all(axis=1)]):
            raise InputError("mask keeps no face; it must be True for the vertices to keep")
        super().__init__(*checked_triangles(positions, corners, 3), tolerance, longest_edge)

        self.distance_unit = "units of the mesh"

        # Welding and refinement renumber the vertices. One whose faces are all masked is an edge
        # away from the surface.
        offsets, nearest = KDTree(self.triangulation[0]).query(positions)
        is_kept &= offsets <= max(self.tolerance, longest_side(positions, corners))
        self.vertex_map = np.where(is_kept, nearest, -1)
        if vertex_map is not None:
            rows = _check_integers("vertex_map", vertex_map, range(-1, len(positions)))
            self.vertex_map = np.append(self.vertex_map, -1)[rows]
        self.hemispheres: Integers | None = None
        if hemispheres is not None:
            sides = _check_integers("hemispheres", hemispheres, (LEFT, RIGHT), len(positions))
            sources = KDTree(positions[is_kept]).query(self.triangulation[0])[1]
            self.hemispheres = sides[is_kept][sources]

    @property
    def stored_options(self) -> dict[str, Any]:
        labels = {"vertex_map": self.vertex_map, "hemispheres": self.hemispheres}
        return super().stored_options | labels

    def from_matrices(self, matrices: Floats) -> Floats:
        if matrices.ndim == 3:
            if matrices.shape[1:] not in [(1, 3), (3, 1)]:
                raise InputError("a point of a mesh is x, y, z or a vertex number, not a matrix")
            return matrices.reshape(-1, 3)
        numbers, count = matrices[:, 0], len(self.vertex_map)
        is_valid = (numbers >= 0) & (numbers < count) & (numbers % 1 == 0)
        if matrices.shape[1] != 1 or (len(numbers) == 3 and (numbers % 1).any()):
            return matrices  # a column of three fractional values is the x, y and z of one point
        require(
            is_valid,
            lambda row: (
                f"{numbers[row]:.10g} is not a vertex number; they run from 0 to {count - 1}. "
                "Subtract 1 if yours start at 1, or give x, y and z"
            ),
        )
        indices = self.vertex_map[numbers.astype(np.int64)]
        require(
            indices >= 0,
            lambda row: (
                f"vertex {numbers[row]:.0f} is masked out or in no face. Such rows: "
                f"{np.sum(indices < 0):,} of {len(indices):,}. Drop them"
            ),
        )
        return self.triangulation[0][indices]


def _concatenate_meshes(files: list[MeshFile], paths: list[Any]) -> tuple[Floats, Integers]:
    for first, second in combinations(range(len(files)), 2):
        if _compute_shared_fraction(files[first], files[second]) > _MAX_SHARED_FRACTION:
            raise InputError(
                f"{str(paths[first])!r} and {str(paths[second])!r} coincide in space, as spheres "
                "and flat maps of two hemispheres do. Give the pial or the white surfaces"
            )
    starts = np.cumsum([0, *(len(file.vertices) for file in files[:-1])])
    faces = [file.faces + start for file, start in zip(files, starts, strict=True)]
    return np.vstack([file.vertices for file in files]), np.vstack(faces)


def _compute_shared_fraction(first: MeshFile, second: MeshFile) -> float:
    """Return the fraction of the faces of the smaller mesh whose centres lie on the larger."""
    smaller, larger = sorted([first, second], key=lambda file: len(file.faces))
    probes = smaller.faces[:: 1 + len(smaller.faces) // _PROBE_COUNT]
    centres = smaller.vertices[probes].mean(axis=1)
    offsets = norm(Locator(larger.vertices, larger.faces)(centres)[:, 1:] - centres)
    return float(np.mean(offsets < 1e-6 * size_of(larger.vertices)))


def _resolve_mask(mask: Any, counts: list[int], allows_files: bool) -> Mask:
    """Return one flag for each vertex, given the number of vertices in each file."""
    total = sum(counts)
    if mask is None:
        return np.ones(total, bool)
    if isinstance(mask, list | tuple) and len(mask) == len(counts):
        pairs = zip(mask, counts, strict=True)
        return np.concatenate([_resolve_mask(each, [count], allows_files) for each, count in pairs])
    if isinstance(mask, str | PathLike):
        if not allows_files:  # a model file has arrays, and must not open other files
            raise InputError("a mask from a file needs path=; with vertices=, give an array")
        if len(counts) > 1:
            raise InputError(f"mask must list one file for each of the {len(counts)} files of path")
        mask = read_mask(mask, total)
    return _check_integers("mask", mask, (False, True), total).astype(bool)


def _check_integers(
    name: str, values: Any, valid: Sequence[int], length: int | None = None
) -> Integers:
    choices = f"{valid[0]} {'or' if len(valid) == 2 else 'to'} {valid[-1]}"
    try:
        array = np.asarray(values, dtype=float)
    except TypeError, ValueError:
        raise InputError(f"{name} must be an array of {choices}") from None
    if array.ndim != 1 or length not in (None, len(array)) or not np.isin(array, valid).all():
        count = "each vertex" if length is None else f"each of the {length:,} vertices"
        raise InputError(f"{name} must have {choices} for {count}; its shape is {array.shape}")
    return array.astype(np.int64)
