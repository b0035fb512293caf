"""Conversion of rotation matrices and rotation vectors to unit quaternions, scalar first."""

import math
from collections.abc import Sequence

import numpy as np

from manifold_plm import Floats, InputError
from manifold_plm_plugins.common import ROUNDING, norm, require, sinc, split_words

_EULER_WORDS = {"euler", "roll", "pitch", "yaw", "heading", "phi", "theta", "psi"}
_QUATERNION_WORDS = {"q", "qw", "qx", "qy", "qz", "quat", "quaternion"}
# Unwrapped angles exceed π, while angles in degrees exceed this.
_MAX_ANGLE = 3 * math.pi


def convert_rotation_vectors(vectors: Floats) -> Floats:
    """Return the quaternion of each axis times its angle in radians."""
    half = norm(vectors)[..., None] / 2
    return np.concatenate([np.cos(half), sinc(half) * vectors / 2], axis=-1)


def require_radians(vectors: Floats) -> None:
    """Raise `PointError` for the first rotation vector that is too long to be in radians."""
    angles = norm(vectors)
    require(
        angles <= _MAX_ANGLE,
        lambda row: f"this vector turns by {angles[row]:g}; give the angle in radians",
    )


def require_rotation_vector_names(names: Sequence[str]) -> None:
    """Raise `InputError` if three column names show that they are not a rotation vector."""
    words = [split_words(name) for name in names]
    columns = f"Three columns are read as a rotation vector, but {', '.join(names)}"
    if sum(bool(each & _EULER_WORDS) for each in words) >= 2:
        raise InputError(
            f"{columns} are named like Euler angles. Convert them with "
            "scipy.spatial.transform.Rotation.from_euler(order, angles).as_rotvec()"
        )
    if all(each & _QUATERNION_WORDS for each in words):
        raise InputError(f"{columns} are named like part of a quaternion. Give all four entries")


def require_rotations(matrices: Floats) -> None:
    """Raise `PointError` for the first matrix that is not a rotation but for rounding."""
    error = np.abs(matrices.mT @ matrices - np.eye(matrices.shape[1])).max(axis=(1, 2))
    skewed = "the columns of this matrix are not orthonormal; give all entries, row by row"
    mirror = "this matrix has determinant -1, so it is a reflection; reverse one of its axes"
    require(
        (error <= 2 * ROUNDING) & (np.linalg.det(matrices) > 0),
        lambda row: skewed if error[row] > 2 * ROUNDING else mirror,
    )


def to_quaternions(points: Floats) -> Floats:
    """Read 4 q qᵀ off the matrix, and take its longest row."""
    xx, xy, xz, yx, yy, yz, zx, zy, zz = np.moveaxis(points, -1, 0)
    outer = np.array(
        [
            [1 + xx + yy + zz, zy - yz, xz - zx, yx - xy],
            [zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx],
            [xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy],
            [yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz],
        ]
    )
    longest = np.einsum("ii...->i...", outer).argmax(axis=0)
    rows = np.moveaxis(np.take_along_axis(outer, longest[None, None], axis=0)[0], 0, -1)
    return rows / norm(rows)[..., None]
