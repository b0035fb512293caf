"""Subspaces of a given dimension, where the distance is √2 times that of the principal angles."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from manifold_plm import Floats, require_count
from manifold_plm_plugins.common import (
    MAX_EMBEDDING_WIDTH,
    ROUNDING,
    TINY,
    Converted,
    as_matrices,
    as_rows,
    entry_names,
    finite,
    norm,
    require,
    side_of,
    sinc,
    sphere_volume,
    triangle,
)
from manifold_plm_plugins.geomstats_import import geomstats_space


@dataclass(frozen=True)
class Grassmannian(Converted):
    """Subspaces of dimension `k`, each as its n × n orthogonal projector flattened by rows."""

    n: int = 3
    k: int = 1

    def __post_init__(self) -> None:
        require_count("k", self.k)
        require_count("n", self.n, least=self.k + 1)
        _ = self.space

    @staticmethod
    def infer_options(n_coords: int) -> dict[str, Any]:
        return {"n": side_of(n_coords)}

    @property
    def space(self) -> Any:
        return geomstats_space("grassmannian.Grassmannian", int(self.n), int(self.k))

    @property
    def n_coords(self) -> int:
        return self.n**2

    @property
    def coordinate_names(self) -> tuple[str, ...]:
        return entry_names("p", self.n)

    @cached_property
    def working_manifold(self) -> Any:
        return SplitBases(self.n, min(self.k, self.n - self.k))

    def to_working(self, points: Floats) -> Floats:
        # A subspace and its complement have the same geometry, so the smaller one comes first.
        bases = np.linalg.eigh(as_matrices(points, self.n)).eigenvectors
        return as_rows(bases[..., ::-1] if 2 * self.k <= self.n else bases)

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        bases = np.linalg.qr(rng.standard_normal((n, self.n, self.k))).Q
        return as_rows(bases @ bases.mT)

    def check_points(self, points: Floats) -> Floats:
        points = finite(points)
        exact = as_rows(self.space.projection(as_matrices(points, self.n)))
        require(
            np.abs(points - exact).max(axis=1) <= ROUNDING,
            lambda row: (
                f"this matrix is not an orthogonal projector of rank k={self.k} (its trace is "
                f"{points[row, :: self.n + 1].sum():.3g}). Pass the subspaces' dimension as k=, "
                "and give Q @ Q.T for an orthonormal basis Q"
            ),
        )
        return exact


@dataclass(frozen=True)
class SplitBases:
    """Subspaces as orthogonal matrices whose first p ≤ n/2 columns span them."""

    n: int
    p: int

    injectivity_radius = math.pi / math.sqrt(2)

    dim = property(lambda self: self.p * (self.n - self.p))
    n_coords = property(lambda self: self.n**2)
    ricci_lower_bound = property(lambda self: (self.n - 2) / 2)
    diameter = property(lambda self: math.pi * math.sqrt(self.p / 2))

    @property
    def volume(self) -> float:
        ratios = (sphere_volume(self.n - 1 - i) / sphere_volume(i) for i in range(self.p))
        return 2 ** (self.dim / 2) * math.prod(ratios)

    def distance(self, a: Floats, b: Floats) -> Floats:
        return math.sqrt(2) * norm(self._principal_angles(a, b)[0])

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        angles = self._principal_angles(t, s)[0]
        first, second = (angles[..., index] for index in np.triu_indices(self.p, 1))
        between = (sinc(first - second) * sinc(first + second)).prod(axis=-1)
        return between * sinc(angles).prod(axis=-1) ** (self.n - 2 * self.p)

    def normal_coordinates(self, base: Floats, points: Floats) -> Floats:
        angles, towards, within = self._principal_angles(base, points)
        return math.sqrt(2) * as_rows(towards * angles[..., None, :] @ within.mT)

    def embed(self, points: Floats) -> Floats:
        span = as_matrices(points, self.n)[..., : self.p]
        rows, columns, weights = triangle(self.n, MAX_EMBEDDING_WIDTH)
        return (span @ span.mT)[..., rows, columns] * weights

    def _principal_angles(self, a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the angles, and for each the unit vectors outside and within `a` that span it."""
        seen = as_matrices(a, self.n).mT @ as_matrices(b, self.n)[..., : self.p]
        within, cosines, right = np.linalg.svd(seen[..., : self.p, :])
        outside = seen[..., self.p :, :] @ right.mT
        sines = norm(outside.mT)
        return np.arctan2(sines, cosines), outside / np.maximum(sines, TINY)[..., None, :], within
