"""Unit vectors whose sign means nothing: axes, and rotations as quaternions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from manifold_plm import Floats, InputError, require_count
from manifold_plm_plugins.common import as_matrices, as_rows, dot, embed_lines, unit_vectors
from manifold_plm_plugins.rotation_formats import (
    convert_rotation_vectors,
    require_radians,
    require_rotation_vector_names,
    require_rotations,
    to_quaternions,
)
from manifold_plm_plugins.sphere import Sphere


class _UpToSign:
    """The sphere `cover` with opposite points identified."""

    @property
    def cover(self) -> Sphere:
        raise NotImplementedError

    n_coords = property(lambda self: self.cover.n_coords)
    injectivity_radius = diameter = property(lambda self: math.pi * self.cover.radius / 2)
    ricci_lower_bound = property(lambda self: self.cover.ricci_lower_bound)
    volume = property(lambda self: self.cover.volume / 2)

    def distance(self, a: Floats, b: Floats) -> Floats:
        return self.cover.distance(a, _on_side_of(a, b))

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        return self.cover.volume_density(t, _on_side_of(t, s))

    def normal_coordinates(self, base: Floats, points: Floats) -> Floats:
        return self.cover.normal_coordinates(base, _on_side_of(base, points))

    def embed(self, points: Floats) -> Floats:
        return self.cover.radius * embed_lines(np.asarray(points, dtype=float))

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        return self.cover.sample(n, rng)


@dataclass(frozen=True)
class Projective(_UpToSign):
    """Axes: unit vectors with ``dim + 1`` entries, where u and -u are one point."""

    dim: int = 2

    def __post_init__(self) -> None:
        require_count("dim", self.dim)

    @staticmethod
    def infer_options(n_coords: int) -> dict[str, Any]:
        return {"dim": max(n_coords - 1, 1)}

    @cached_property
    def cover(self) -> Sphere:
        return Sphere(self.dim)

    @property
    def coordinate_names(self) -> tuple[str, ...]:
        return self.cover.coordinate_names

    def check_points(self, points: Floats) -> Floats:
        return unit_vectors(points, "vector")


@dataclass(frozen=True)
class Rotations(_UpToSign):
    """Rotations in space as unit quaternions; the distance is the angle from one to the other.

    A fit also takes 3 × 3 matrices and rotation vectors (axis times angle in radians), and converts
    them to quaternions in the order that `scalar_first` gives.
    """

    scalar_first: bool = True

    dim = 3
    cover = Sphere(3, radius=2.0)

    def __post_init__(self) -> None:
        if self.scalar_first not in (True, False):
            raise InputError(f"scalar_first must be True or False, not {self.scalar_first!r}")

    @property
    def coordinate_names(self) -> tuple[str, ...]:
        return tuple("wxyz" if self.scalar_first else "xyzw")

    def check_points(self, points: Floats) -> Floats:
        return unit_vectors(points, "quaternion")

    def for_sample(self, points: Floats, names: Sequence[str]) -> Rotations:
        if len(names) == 3:
            require_rotation_vector_names(names)
        return self

    def from_matrices(self, matrices: Floats) -> Floats:
        match matrices.shape[1:]:
            case (3,):
                require_radians(matrices)
                quaternions = convert_rotation_vectors(matrices)
            case (9,) | (3, 3):
                rows = matrices.reshape(len(matrices), 9)
                require_rotations(as_matrices(rows, 3))
                quaternions = to_quaternions(rows)
            case (_,):
                return matrices
            case (1, 4) | (4, 1):
                return as_rows(matrices)
            case shape:
                raise InputError(
                    "rotations takes quaternions, rotation vectors or 3 × 3 matrices, not matrices "
                    f"of shape {shape}. For other sizes use 'special_orthogonal'"
                )
        return np.roll(quaternions, 0 if self.scalar_first else -1, axis=1)


def _on_side_of(base: Floats, points: Floats) -> Floats:
    """Whichever of ±points is nearer to `base`."""
    return np.copysign(1.0, dot(base, points))[..., None] * points
