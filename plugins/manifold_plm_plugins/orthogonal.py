"""Rotations in any dimension as matrices, where a turn by ω in one plane has length ω."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.linalg import schur

from manifold_plm import Floats, require_count
from manifold_plm_plugins.common import (
    TINY,
    Converted,
    as_matrices,
    as_rows,
    entry_names,
    finite,
    norm,
    side_of,
    sinc,
    sphere_volume,
)
from manifold_plm_plugins.flat import Circle
from manifold_plm_plugins.geomstats_import import geomstats_space
from manifold_plm_plugins.projective import Rotations
from manifold_plm_plugins.rotation_formats import require_rotations, to_quaternions


@dataclass(frozen=True)
class SpecialOrthogonal(Converted):
    """Rotation matrices of size n × n, flattened by rows."""

    n: int = 3

    def __post_init__(self) -> None:
        require_count("n", self.n, least=2)
        _ = self.space

    @staticmethod
    def infer_options(n_coords: int) -> dict[str, Any]:
        return {"n": side_of(n_coords)}

    @property
    def space(self) -> Any:
        return geomstats_space("special_orthogonal.SpecialOrthogonal", int(self.n))

    @property
    def n_coords(self) -> int:
        return self.n**2

    @property
    def coordinate_names(self) -> tuple[str, ...]:
        return entry_names("r", self.n)

    @cached_property
    def working_manifold(self) -> Any:
        return {2: Circle(), 3: Rotations()}.get(self.n, RotationMatrices(self.n))

    def to_working(self, points: Floats) -> Floats:
        if self.n == 2:
            return np.arctan2(points[..., 2:3], points[..., :1])
        return to_quaternions(points) if self.n == 3 else points

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        # geomstats' sampler leaves out these signs, and is not uniform.
        q, r = np.linalg.qr(rng.standard_normal((n, self.n, self.n)))
        q *= np.sign(np.diagonal(r, axis1=1, axis2=2))[:, None]
        q[:, 0] *= np.sign(np.linalg.det(q))[:, None]
        return as_rows(q)

    def check_points(self, points: Floats) -> Floats:
        matrices = as_matrices(finite(points), self.n)
        require_rotations(matrices)
        return as_rows(self.space.projection(matrices) if len(matrices) else matrices)


@dataclass(frozen=True)
class RotationMatrices:
    """The formulas for n ≥ 4, in the angles ω by which AᵀB turns its ⌊n/2⌋ planes."""

    n: int

    injectivity_radius = math.pi

    dim = property(lambda self: self.n * (self.n - 1) // 2)
    n_coords = property(lambda self: self.n**2)
    ricci_lower_bound = property(lambda self: (self.n - 2) / 2)
    diameter = property(lambda self: math.pi * math.sqrt(self.n // 2))
    volume = property(lambda self: math.prod(map(sphere_volume, range(1, self.n))))

    def distance(self, a: Floats, b: Floats) -> Floats:
        return norm(self._angles(a, b))

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        half = self._angles(t, s) / 2
        first, second = (half[..., index] for index in np.triu_indices(self.n // 2, 1))
        root = (sinc(first - second) * sinc(first + second)).prod(axis=-1)
        return (root * sinc(half).prod(axis=-1) if self.n % 2 else root) ** 2

    def normal_coordinates(self, base: Floats, points: Floats) -> Floats:
        turn = as_matrices(base, self.n).mT @ as_matrices(points, self.n)
        return rotation_log(turn)[..., *np.triu_indices(self.n, 1)]

    def embed(self, points: Floats) -> Floats:
        return points / math.sqrt(2)

    def _angles(self, a: Floats, b: Floats) -> Floats:
        a, b = as_matrices(a, self.n), as_matrices(b, self.n)
        sines, cosines = np.linalg.svdvals(a - b), np.linalg.svdvals(a + b)[..., ::-1]
        return 2 * np.arctan2(sines, cosines)[..., : self.n - 1 : 2]  # each appears twice


def rotation_log(turns: Floats) -> Floats:
    """The least skew matrices whose exponentials are these rotations."""
    # The symmetric part of a rotation holds the cosines, and the skew part the sines.
    cosines, axes = np.linalg.eigh((turns + turns.mT) / 2)
    swept = (turns - turns.mT) / 2 @ axes
    sines = norm(swept.mT)
    logs = swept * (np.arctan2(sines, cosines) / np.maximum(sines, TINY))[..., None, :] @ axes.mT
    for index in map(tuple, np.argwhere(cosines[..., 0] < -1 + 1e-5)):
        logs[index] = _log_near_half_turn(turns[index])
    return (logs - logs.mT) / 2


def _log_near_half_turn(turn: Floats) -> Floats:
    """The skew part vanishes here, so the planes are read off the Schur form."""
    form, axes = schur(turn)
    planes = np.flatnonzero(np.diagonal(form, -1))
    single = np.setdiff1d(np.flatnonzero(np.diagonal(form) < 0), [*planes, *(planes + 1)])
    log = np.zeros_like(form)
    log[planes + 1, planes] = np.arctan2(form[planes + 1, planes], form[planes, planes])
    log[single[::2], single[1::2]] = math.pi
    return axes @ (log - log.T) @ axes.T
