"""Hyperbolic space of curvature -1."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from manifold_plm import Floats, require_count
from manifold_plm_plugins.common import ROUNDING, TINY, dot, finite, norm, require, sinhc
from manifold_plm_plugins.geomstats_import import geomstats_space

# At this distance from the origin, rounding a coordinate moves a point by about 1e-5.
MAX_RADIUS = 25.0


@dataclass(frozen=True)
class Hyperbolic:
    """Points of the hyperboloid x0² - x1² - … = 1, with the positive x0 first.

    The formulas work in the Poincaré ball, because Minkowski products lose every digit for close
    points, and for points far from the origin.
    """

    dim: int = 2

    injectivity_radius = diameter = volume = math.inf

    def __post_init__(self) -> None:
        require_count("dim", self.dim)
        _ = self.space

    @staticmethod
    def infer_options(n_coords: int) -> dict[str, Any]:
        return {"dim": n_coords - 1} if n_coords > 2 else {}

    @property
    def space(self) -> Any:
        return geomstats_space("hyperboloid.Hyperboloid", int(self.dim))

    @property
    def n_coords(self) -> int:
        return self.dim + 1

    @property
    def coordinate_names(self) -> tuple[str, ...]:
        return tuple(f"x{i}" for i in range(self.n_coords))

    @property
    def ricci_lower_bound(self) -> float:
        return 1.0 - self.dim

    def distance(self, a: Floats, b: Floats) -> Floats:
        (x, x_room), (y, y_room) = _in_ball(a), _in_ball(b)
        return 2 * np.arcsinh(norm(y - x) / np.sqrt(x_room * y_room))

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        return sinhc(self.distance(t, s)) ** (self.dim - 1)

    def normal_coordinates(self, base: Floats, points: Floats) -> Floats:
        (x, x_room), (y, y_room) = _in_ball(base), _in_ball(points)
        step = y - x
        square = dot(step, step)
        # The direction of y after the Möbius map that takes x to the centre.
        tangent = x_room[..., None] * step - square[..., None] * x
        length = 2 * np.arcsinh(np.sqrt(square / (x_room * y_room)))
        tangent *= (length / np.maximum(norm(tangent), TINY))[..., None]
        return tangent

    def embed(self, points: Floats) -> Floats:
        # Under negative curvature the logarithm map never stretches.
        return self.normal_coordinates(np.eye(self.n_coords)[0], points)

    def embedding_for(self, points: Floats) -> Callable[[Floats], Floats]:
        centre = np.median(points[:, 1:], axis=0)
        return partial(self.normal_coordinates, np.array([math.hypot(1, *centre), *centre]))

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        return self.space.intrinsic_to_extrinsic_coords(rng.uniform(-1.5, 1.5, (n, self.dim)))

    def check_points(self, points: Floats) -> Floats:
        points = finite(points)
        require(
            np.abs(points).max(axis=1) <= math.cosh(MAX_RADIUS),
            lambda row: (
                f"this point is over {MAX_RADIUS:g} from the origin, where its coordinates "
                "have too few digits to place it; move the centre of the data to the origin"
            ),
        )
        exact = self.space.intrinsic_to_extrinsic_coords(points[:, 1:])
        require(
            np.abs(points[:, 0] / exact[:, 0] - 1) <= ROUNDING,
            lambda row: (
                f"the first coordinate is {points[row, 0]:g}, but on the hyperboloid it is "
                f"sqrt(1 + the sum of the others' squares) = {exact[row, 0]:g}"
            ),
            coordinate=0,
        )
        return exact


def _in_ball(points: Floats) -> tuple[Floats, Floats]:
    """Return the point x of the Poincaré ball, and 1 - |x|² free of cancellation."""
    points = np.asarray(points)
    shrink = 1 / (1 + points[..., 0])
    return points[..., 1:] * shrink[..., None], 2 * shrink
