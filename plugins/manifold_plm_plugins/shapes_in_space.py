"""Kendall's shapes in three dimensions: unit matrices of 3 × m contrasts, up to a rotation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from manifold_plm import Floats
from manifold_plm_plugins.common import TINY, as_rows, dot, norm, sinc

# Row i of each is the cross product of an axis with the i-th unit vector.
_SPINS = np.cross(np.eye(3)[:, None], np.eye(3))


@dataclass(frozen=True)
class ShapesInSpace:
    """The shapes that are at least `injectivity_radius` from every collinear one.

    Collinear shapes are singular, and a shape's nearest cut point is as far off as they are.
    """

    m: int
    injectivity_radius: float

    diameter = math.pi / 2

    dim = property(lambda self: 3 * self.m - 4)
    n_coords = property(lambda self: 3 * self.m)
    # A quotient of the unit sphere is at least as curved.
    ricci_lower_bound = property(lambda self: self.dim - 1.0)

    def distance(self, a: Floats, b: Floats) -> Floats:
        return _angle(a, _aligned(a, b)[0])

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        """The sphere's θ, times the cosine between the two orbits of the rotations."""
        aligned, shared = _aligned(t, s)
        orbits = np.sqrt(_orbit(_spreads(t) ** 2) * _orbit(_spreads(s) ** 2))
        return sinc(_angle(t, aligned)) ** (self.dim - 1) * _orbit(shared) / orbits

    def normal_coordinates(self, base: Floats, points: Floats) -> Floats:
        aligned = _aligned(base, points)[0]
        # Mirrors take the base and its three spins to the first axes; the others are the frame.
        spins = as_rows(_SPINS @ _fold(base)[..., None, :, :])
        idle, step = np.concatenate([base[..., None, :], spins], axis=-2), aligned - base
        for _ in range(4):
            mirror, idle = idle[..., 0, :].copy(), idle[..., 1:, :]
            mirror[..., 0] += np.copysign(norm(mirror) + TINY, mirror[..., 0])
            mirror *= (math.sqrt(2) / norm(mirror))[..., None]
            step = (step - dot(step, mirror)[..., None] * mirror)[..., 1:]
            idle = (idle - (idle @ mirror[..., None]) * mirror[..., None, :])[..., 1:]
        return step * (_angle(base, aligned) / np.maximum(norm(step), TINY))[..., None]

    def embed(self, points: Floats) -> Floats:
        return _embed_along(np.eye(self.m)[:3], points)

    def embedding_for(self, points: Floats) -> Callable[[Floats], Floats]:
        contrasts = points.reshape(-1, self.m)
        return partial(_embed_along, np.linalg.eigh(contrasts.T @ contrasts)[1].T[-3:])


def clearance(points: Floats) -> Floats:
    """The distance to the nearest collinear shape."""
    spreads = _spreads(points)
    return np.arctan2(norm(spreads[..., 1:]), spreads[..., 0])


def _fold(points: Floats) -> Floats:
    return points.reshape(*points.shape[:-1], 3, points.shape[-1] // 3)


def _spreads(points: Floats) -> Floats:
    return np.linalg.svdvals(_fold(points))


def _aligned(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """`b` turned to be nearest to `a`, and the signed singular values of their inner products."""
    left, values, right = np.linalg.svd(_fold(a) @ _fold(b).mT)
    sign = np.sign(np.linalg.det(left @ right))  # a mirror image is no rotation
    left[..., 2] *= sign[..., None]
    values[..., 2] *= sign
    return as_rows(left @ right @ _fold(b)), values


def _angle(a: Floats, b: Floats) -> Floats:
    return 2 * np.arctan2(norm(a - b), norm(a + b))


def _orbit(values: Floats) -> Floats:
    """The determinant of the inner products of two shapes' spins about the three axes."""
    return (values + np.roll(values, 1, axis=-1)).prod(axis=-1)


def _embed_along(axes: Floats, points: Floats) -> Floats:
    """√(ZᵀZ) along three `axes`, and the handedness that it lacks; each stretches by √2 at most."""
    left, values, right = np.linalg.svd(_fold(points), full_matrices=False)
    along = right @ axes.T
    root = as_rows(right.mT @ (values[..., None] * along))
    handedness = values[..., 2] * np.linalg.det(left @ along)
    return np.concatenate([root, handedness[..., None]], axis=-1) / 2
