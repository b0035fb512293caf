"""Checks of what a mesh or a region is made from, with messages that say where it is wrong."""

from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from manifold_plm import Floats, InputError
from manifold_plm_plugins.surfaces.triangles import Integers, areas_of, edges_of, size_of, welded


def spell(point: Floats) -> str:
    """A point, for a message."""
    return f"({', '.join(f'{value:.8g}' for value in point)})"


def table(name: str, values: Any, width: int, rows: str) -> Floats:
    """An option as finite numbers in `width` columns, each row of which is one of the `rows`."""
    try:
        array = np.array(values, dtype=float)
    except TypeError, ValueError:
        raise InputError(f"{name} must be a table of numbers, with {rows} in each row") from None
    if array.ndim != 2 or array.shape[1] != width or not len(array):
        raise InputError(f"{name} must have {rows} in each row, but its shape is {array.shape}")
    if not np.isfinite(array).all():
        row = np.isfinite(array).all(axis=1).argmin()
        raise InputError(f"row {row} of {name} is {spell(array[row])}; correct or remove it")
    return array


def file_at(path: Any) -> Path:
    if not isinstance(path, str | PathLike):
        raise InputError(f"path must be the name of a file, not {path!r}")
    return Path(path).expanduser()


def optional(package: str, purpose: str) -> Any:
    """Import a package of the extra `surfaces`."""
    try:
        return import_module(package)
    except ModuleNotFoundError as error:
        name = package.partition(".")[0]
        raise InputError(f"{purpose} needs {name}: pip install {name}") from error


def checked_triangles(vertices: Any, faces: Any, width: int) -> tuple[Floats, Integers]:
    """Weld the triangles, and refuse them if they make no surface."""
    vertices = table("vertices", vertices, width, "x and y" if width == 2 else "x, y and z")
    vertices, faces, numbers = welded(vertices, checked_faces(faces, len(vertices)))
    if not areas_of(vertices, faces).sum() > 1e-7 * (size_of(vertices) ** 2 if len(faces) else 1):
        raise InputError("the mesh has no area: the corners of each face lie on a line")
    edges, of_face = edges_of(faces)
    crowded = np.flatnonzero(np.bincount(of_face.ravel()) > 2)
    if len(crowded):
        start, end = map(spell, vertices[edges[crowded[0]]])
        meeting = numbers[(of_face == crowded[0]).any(axis=1)]
        raise InputError(
            f"the mesh branches: faces {', '.join(map(str, meeting))} share the edge from {start} "
            f"to {end}. Such edges in all: {len(crowded):,}. Remove faces until no edge has more "
            "than two"
        )
    return vertices, faces


def checked_faces(faces: Any, count: int) -> Integers:
    """Return `faces` as indices, or raise `InputError` unless all are below `count`."""
    numbers = table("faces", faces, 3, "the numbers of a triangle's three vertices")
    wrong = ((numbers < 0) | (numbers >= count) | (numbers % 1 != 0)).any(axis=1)
    if wrong.any():
        from_one = numbers.min() == 1 and numbers.max() == count
        raise InputError(
            f"face {wrong.argmax()} is {spell(numbers[wrong.argmax()])}, but the vertices are "
            f"numbered 0 to {count - 1}; {'subtract 1 from faces' if from_one else 'correct it'}"
        )
    return numbers.astype(np.int64)
