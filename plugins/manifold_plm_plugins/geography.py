"""Longitude and latitude in degrees, as the coordinates of regions and networks on the globe."""

from collections.abc import Sequence

import numpy as np

from manifold_plm import Floats, InputError
from manifold_plm_plugins.common import require
from manifold_plm_plugins.sphere import (
    EARTH_RADIUS_KM,
    convert_to_degrees,
    convert_to_vectors,
    identify_coordinate,
)

COORDINATE_NAMES: tuple[str, ...] = ("longitude", "latitude")
# Longitudes run from -180, from 0, or past either end in a shape that crosses the antimeridian.
_LIMITS = np.array([540.0, 90.0]) + 1e-6


def to_cartesian(points: Floats) -> Floats:
    """Return x, y and z in km for rows of longitude and latitude."""
    return EARTH_RADIUS_KM * convert_to_vectors(points[..., ::-1])


def to_degrees(positions: Floats) -> Floats:
    """Return longitude and latitude for rows of x, y and z."""
    return convert_to_degrees(positions)[..., ::-1]


def find_central_longitude(vertices: Floats) -> float:
    """Return the middle longitude of `vertices`, which may lie across the antimeridian."""
    given, shifted = vertices[:, 0], vertices[:, 0] % 360
    # Vertices all around the globe leave only small gaps, which do not justify a shift.
    longitudes = shifted if np.ptp(shifted) < np.ptp(given) - 90 else given
    return float(longitudes.min() + longitudes.max()) / 2


def wrap_longitudes(points: Floats, centre: float) -> Floats:
    """Shift each longitude by whole turns to within 180° of `centre`."""
    return points - np.round((points[..., :1] - centre) / 360) * [360, 0]


def check_coordinates(points: Floats) -> None:
    """Raise `PointError` for the first row that is not a longitude and a latitude."""
    is_invalid = np.abs(points) > _LIMITS
    columns = is_invalid.argmax(axis=1)
    require(
        ~is_invalid.any(axis=1),
        lambda row: (
            f"{points[row, columns[row]]:g} is not a {COORDINATE_NAMES[columns[row]]}. Give "
            "longitude and then latitude, in degrees, or pass geographic=False for the plane"
        ),
        columns,
    )


def resolve_geographic(option: bool | None, declared: bool | None, vertices: Floats) -> bool | None:
    """Return whether `vertices` are geographic, or None if column names may still decide.

    `option` is the user's, and `declared` is what the source of the coordinates says.
    """
    if option not in (None, True, False):
        raise InputError(f"geographic must be True, False or None, not {option!r}")
    is_invalid = (np.abs(vertices) > _LIMITS).any(axis=1)
    if not is_invalid.any():
        return declared if option is None else bool(option)
    if option:
        raise InputError(
            f"geographic=True needs longitude and then latitude, in degrees, but the shape has the "
            f"point {tuple(vertices[is_invalid.argmax()].tolist())}"
        )
    return False


def check_column_names(manifold_name: str, names: Sequence[str]) -> bool:
    """Return whether `names` are longitude and latitude; raise `InputError` if they are swapped."""
    coordinates = tuple(map(identify_coordinate, names))
    if coordinates == COORDINATE_NAMES[::-1]:
        raise InputError(
            f"{manifold_name} takes longitude and then latitude, in its shape too, but the columns "
            f"are {names[0]!r}, {names[1]!r}. Swap them, or pass geographic=False to measure in "
            "the plane"
        )
    return coordinates == COORDINATE_NAMES


def describe_unknown_unit(options: str, names: Sequence[str]) -> str:
    """Return the message for lengths that were given before the names showed degrees."""
    return (
        f"The columns {names[0]!r}, {names[1]!r} are longitude and latitude, so the unit of "
        f"{options} is ambiguous. Pass geographic=True for km, or geographic=False for degrees"
    )
