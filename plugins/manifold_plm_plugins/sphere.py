"""Round spheres, as unit vectors or as latitude and longitude."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from manifold_plm import Axis, Chart, Floats, InputError, require_count, require_positive
from manifold_plm_plugins.common import (
    TINY,
    Converted,
    dot,
    finite,
    norm,
    require,
    sphere_volume,
    split_words,
    unit_vectors,
)

EARTH_RADIUS_KM = 6371.0088  # the mean radius of the WGS 84 ellipsoid


@dataclass(frozen=True)
class Sphere:
    """Unit vectors with ``dim + 1`` entries; `radius` scales the distances, not the vectors."""

    dim: int = 2
    radius: float = 1.0

    def __post_init__(self) -> None:
        require_count("dim", self.dim)
        require_positive("radius", self.radius)

    @staticmethod
    def infer_options(n_coords: int) -> dict[str, Any]:
        # Two columns are far more often latitude and longitude than points of a circle.
        return {"dim": n_coords - 1} if n_coords > 2 else {}

    @property
    def n_coords(self) -> int:
        return self.dim + 1

    @property
    def distance_unit(self) -> str:
        return "radians" if self.radius == 1 else "units of the radius"

    @property
    def coordinate_names(self) -> tuple[str, ...]:
        return tuple("xyz") if self.dim == 2 else tuple(f"u{i}" for i in range(self.n_coords))

    @property
    def injectivity_radius(self) -> float:
        return math.pi * self.radius

    diameter = injectivity_radius

    @property
    def ricci_lower_bound(self) -> float:
        return (self.dim - 1) / self.radius**2

    @property
    def volume(self) -> float:
        return sphere_volume(self.dim) * self.radius**self.dim

    def distance(self, a: Floats, b: Floats) -> Floats:
        # An arc cosine would lose half the digits for close and for opposite points.
        return 2 * self.radius * np.arctan2(norm(np.subtract(a, b)), norm(np.add(a, b)))

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        # The half angle inherits the rounding of its cosine, but so does its sine: they cancel.
        cosine = np.minimum(0.5 * norm(np.add(t, s)), 1 - 2**-53)
        return (cosine * np.sqrt((1 - cosine) * (1 + cosine)) / np.arccos(cosine)) ** (self.dim - 1)

    def normal_coordinates(self, base: Floats, points: Floats) -> Floats:
        # The frame is the mirror image of the first axes, in the mirror that takes the last axis
        # to whichever of ±base is farther from it.
        step, base = np.subtract(points, base, dtype=float), np.asarray(base)
        drop, last = dot(base, step), base[..., -1]
        side = np.copysign(1.0, last + 0.0)
        mirrored = (drop + side * step[..., -1]) / (1 + side * last)
        tangent = step[..., :-1]
        tangent -= mirrored[..., None] * base[..., :-1]
        tangent[..., 0] += TINY * drop  # gives the antipode a direction
        sine = norm(tangent)
        tangent *= (self.radius * np.arctan2(sine, 1 + drop) / np.maximum(sine, TINY))[..., None]
        return tangent

    def embed(self, points: Floats) -> Floats:
        return np.multiply(points, self.radius, dtype=float)

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        points = rng.standard_normal((n, self.n_coords))
        return points / norm(points)[:, None]

    def check_points(self, points: Floats) -> Floats:
        return unit_vectors(points, "vector", ". For latitude and longitude use 'earth'")

    @property
    def chart(self) -> Chart | None:
        if self.dim == 1:
            return Chart(
                "curve",
                (Axis("angle", -math.pi, math.pi, periodic=True),),
                lambda points: np.arctan2(points[..., 1:], points[..., :1]),
                lambda angle: np.concatenate([np.cos(angle), np.sin(angle)], axis=-1),
            )
        if self.dim == 2:
            return Chart(
                "map",
                (Axis("longitude", -180.0, 180.0, periodic=True), Axis("latitude", -90.0, 90.0)),
                lambda points: convert_to_degrees(points)[..., ::-1],
                lambda places: convert_to_vectors(places[..., ::-1]),
            )
        return None


@dataclass(frozen=True)
class Earth(Converted):
    """Latitude and longitude in degrees, in that order; distances are great circles in km."""

    n_coords = 2
    coordinate_names = ("latitude", "longitude")
    distance_unit = "km"
    working_manifold = Sphere(2, EARTH_RADIUS_KM)

    def to_working(self, points: Floats) -> Floats:
        return convert_to_vectors(points)

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        return convert_to_degrees(self.working_manifold.sample(n, rng))

    def check_points(self, points: Floats) -> Floats:
        points = finite(points)
        latitude, longitude = points.T
        require(
            np.abs(latitude) <= 90 + 1e-9,
            lambda row: (
                f"the latitude {latitude[row]:g} is outside -90 to 90. "
                "Give latitude first and longitude second, both in degrees"
            ),
            coordinate=0,
        )
        require(
            (longitude >= -360) & (longitude <= 540),
            lambda row: (
                f"the longitude {longitude[row]:g} is outside -360 to 540. "
                "Give degrees, and replace codes for missing values with NaN"
            ),
            coordinate=1,
        )
        return points

    def check_sample(self, points: Floats, names: Sequence[str]) -> None:
        first, second = map(identify_coordinate, names)
        if first == "longitude" or second == "latitude":
            raise InputError(
                f"earth takes latitude and then longitude, but the columns are {names[0]!r}, "
                f"{names[1]!r}. Swap them, or rename them if the order is right"
            )

    @property
    def chart(self) -> Chart:
        axes = (
            Axis("longitude", -180.0, 180.0, periodic=True, column=1),
            Axis("latitude", -90.0, 90.0, column=0),
        )
        return Chart(
            "map",
            axes,
            lambda points: np.stack([(points[..., 1] + 180) % 360 - 180, points[..., 0]], axis=-1),
            lambda places: places[..., ::-1],
            coastlines=True,
        )


def convert_to_vectors(degrees: Floats) -> Floats:
    """Return the unit vectors at rows of latitude and longitude."""
    latitude, longitude = np.radians(degrees[..., 0]), np.radians(degrees[..., 1])
    ring = np.cos(latitude)
    return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], axis=-1)


def convert_to_degrees(vectors: Floats) -> Floats:
    """Return the latitude and longitude of each vector."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.degrees(np.stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)], axis=-1))


def identify_coordinate(name: str) -> str | None:
    """Return "latitude" or "longitude" for a column name such as ``pickup_lng``, or else None."""
    words = split_words(name)
    latitude = bool(words & {"lat", "lats", "latitude"})
    longitude = bool(words & {"lon", "lons", "long", "lng", "longitude"})
    return None if latitude == longitude else "latitude" if latitude else "longitude"
