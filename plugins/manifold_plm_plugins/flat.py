"""Manifolds without curvature, where the volume density is one."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manifold_plm import (
    Axis,
    Chart,
    Floats,
    InputError,
    ManifoldPLMWarning,
    Product,
    require_count,
    require_positive,
)
from manifold_plm_plugins.common import Converted, batch_shape, finite, norm, require

TURN = 2 * math.pi


@dataclass(frozen=True)
class Euclidean:
    """Ordinary space, with one unit for all `dim` coordinates."""

    dim: int = 1

    injectivity_radius = diameter = volume = math.inf
    ricci_lower_bound = 0.0
    distance_unit = "units of {0}"

    def __post_init__(self) -> None:
        require_count("dim", self.dim)

    @staticmethod
    def infer_options(n_coords: int) -> dict[str, Any]:
        return {"dim": n_coords}

    @property
    def n_coords(self) -> int:
        return self.dim

    @property
    def coordinate_names(self) -> tuple[str, ...]:
        return tuple(f"t{i + 1}" for i in range(self.dim))

    def distance(self, a: Floats, b: Floats) -> Floats:
        return norm(self.normal_coordinates(a, b))

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        return np.ones(batch_shape(t, s))

    def normal_coordinates(self, base: Floats, points: Floats) -> Floats:
        return np.subtract(points, base, dtype=float)

    def embed(self, points: Floats) -> Floats:
        return np.array(points, dtype=float)

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.random((n, self.dim))

    def check_points(self, points: Floats) -> Floats:
        return finite(points)

    @property
    def chart(self) -> Chart | None:
        if self.dim > 2:
            return None
        axes = tuple(Axis(name, column=i) for i, name in enumerate(self.coordinate_names))
        return Chart("curve" if self.dim == 1 else "plane", axes, np.asarray, np.asarray)


@dataclass(frozen=True)
class Circle:
    """An angle, a time of day or a season; distances are in the unit of `period`."""

    period: float = TURN

    dim = n_coords = 1
    ricci_lower_bound = 0.0
    coordinate_names = ("angle",)
    distance_unit = "units of {0}"

    def __post_init__(self) -> None:
        require_positive("period", self.period)

    @property
    def injectivity_radius(self) -> float:
        return self.period / 2

    diameter = injectivity_radius

    @property
    def volume(self) -> float:
        return self.period

    def distance(self, a: Floats, b: Floats) -> Floats:
        return np.abs(self.normal_coordinates(a, b)[..., 0])

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        return np.ones(batch_shape(t, s))

    def normal_coordinates(self, base: Floats, points: Floats) -> Floats:
        step = np.subtract(points, base, dtype=float)
        step -= self.period * np.rint(step * (1 / self.period))
        return step

    def embed(self, points: Floats) -> Floats:
        radius = self.period / TURN
        # NumPy has vector instructions for the tangent, but not for the sine and the cosine.
        half = np.tan(np.divide(points, 2 * radius))
        chord = 2 * radius / (1 + half**2)
        return np.concatenate([chord - radius, chord * half], axis=-1)

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.uniform(0, self.period, (n, 1))

    def check_points(self, points: Floats) -> Floats:
        points = finite(points)
        angle, low, high = points[:, 0], -self.period, 1.5 * self.period
        advice = (
            "The period is 2π, for radians: pass period=360 for degrees or period=24 for hours "
            "(periods= on a torus)"
            if self.period == TURN
            else f"Check that period={self.period:g} is one full turn in this column's unit"
        )
        require(
            (angle >= low) & (angle <= high),
            lambda row: (
                f"the angle {angle[row]:g} is outside {low:g} to {high:g}. {advice}. "
                "If it is a code for a missing value, replace it with NaN"
            ),
            coordinate=0,
        )
        return points

    def check_sample(self, points: Floats, names: Sequence[str]) -> None:
        if len(points) == 0 or (low := points.min()) == (high := points.max()):
            return
        if max(-low, high) < self.period / 12:
            doubt = (
                f"covers only a sliver of a circle with period={self.period:g}. If it is in "
                "radians, leave period out; otherwise pass one full turn in its own unit"
            )
        elif self.period == TURN and (points == np.rint(points)).all():
            doubt = "holds only whole numbers, but is read as radians. Pass period= in its own unit"
        else:
            return
        message = f"{names[0]!r} ({low:.3g} to {high:.3g}) {doubt}"
        warnings.warn(message, ManifoldPLMWarning, stacklevel=2)

    @property
    def chart(self) -> Chart:
        axis = Axis("angle", 0.0, self.period, periodic=True, column=0)
        return Chart("curve", (axis,), lambda points: np.mod(points, self.period), np.asarray)


class Cylinder(Product):
    """An angle and a height, such as wind direction and speed; each gets its own bandwidth."""

    def __init__(self, period: float = TURN) -> None:
        super().__init__(Circle(period), Euclidean(1))
        self.period = period
        self.coordinate_names = ("angle", "height")

    def __repr__(self) -> str:
        return f"Cylinder(period={self.period!r})"

    @property
    def chart(self) -> Chart:
        plane: Any = super().chart
        # Any other period is no direction, but a time such as the week of the year.
        kind = "compass" if np.isclose(self.period, [360, TURN], rtol=1e-3).any() else "plane"
        return replace(plane, kind=kind, axes=(plane.axes[0], Axis("height", column=1)))


class Torus(Product):
    """One angle for each of `periods`, such as hour of day and day of year."""

    def __init__(self, periods: Sequence[float] = (TURN, TURN)) -> None:
        if np.ndim(periods) != 1 or len(periods) == 0:
            raise InputError(
                f"periods needs one entry for each angle, as in (24, 365.25), not {periods!r}"
            )
        super().__init__(*map(Circle, periods))
        self.periods = tuple(periods)
        self.coordinate_names = tuple(f"angle{i + 1}" for i in range(self.dim))

    def __repr__(self) -> str:
        return f"Torus(periods={self.periods!r})"

    @staticmethod
    def infer_options(n_coords: int) -> dict[str, Any]:
        return {"periods": (TURN,) * n_coords}


@dataclass(frozen=True)
class Polar(Converted):
    """A direction and a length, as a point of the plane: every calm wind is the same point."""

    period: float = TURN

    n_coords = 2
    coordinate_names = ("direction", "length")
    distance_unit = "units of {1}"
    working_manifold = Euclidean(2)

    def __post_init__(self) -> None:
        require_positive("period", self.period)

    def to_working(self, points: Floats) -> Floats:
        angle, length = points[..., 0] * (TURN / self.period), points[..., 1]
        return np.stack([length * np.cos(angle), length * np.sin(angle)], axis=-1)

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        return np.column_stack([rng.uniform(0, self.period, n), np.sqrt(rng.random(n))])

    def fill_gaps(self, points: Floats) -> Floats:
        filled = np.array(points, dtype=float)
        filled[(filled[:, 1] == 0) & ~np.isinf(filled[:, 0]), 0] = 0.0
        return filled

    def check_points(self, points: Floats) -> Floats:
        points = finite(self.fill_gaps(points))
        Circle(self.period).check_points(points[:, :1])
        require(
            points[:, 1] >= 0,
            lambda row: (
                f"the length {points[row, 1]:g} is negative. Give the direction first and "
                "the length second, and replace codes for missing values with NaN"
            ),
            coordinate=1,
        )
        return points

    def check_sample(self, points: Floats, names: Sequence[str]) -> None:
        Circle(self.period).check_sample(points[points[:, 1] > 0, :1], names[:1])

    @property
    def chart(self) -> Chart:
        axes = (
            Axis("direction", 0.0, self.period, periodic=True, column=0),
            Axis("length", low=0.0, column=1),
        )
        return Chart("compass", axes, lambda p: np.mod(p, [self.period, np.inf]), np.asarray)
