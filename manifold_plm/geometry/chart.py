"""How a manifold of one or two dimensions is laid out on a page."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

from manifold_plm.arrays import Floats, Integers


@dataclass(frozen=True)
class Axis:
    """One coordinate of a chart.

    Attributes
    ----------
    label : str
        What the axis shows.
    low, high : float or None
        Its limits; None leaves a limit to the data.
    periodic : bool
        Whether `low` and `high` are the same place.
    column : int or None
        The coordinate of a point that the axis shows, if there is just one, so that a plot can
        use the name of the user's column.
    """

    label: str
    low: float | None = None
    high: float | None = None
    periodic: bool = False
    column: int | None = None


@dataclass(frozen=True)
class Chart:
    """Coordinates for plotting.

    Attributes
    ----------
    kind : {"curve", "plane", "compass", "map"}
        A curve has one axis, and a plane a horizontal and a vertical one. A compass has an angle,
        whose limits span one turn, and a radius. A map has longitude and latitude in degrees.
    axes : tuple of Axis
    to_chart, from_chart : callable
        From points (..., n_coords) to chart coordinates (..., len(axes)) within the limits, and
        back.
    coastlines : bool
        Whether a map is one of the earth.
    """

    kind: Literal["curve", "plane", "compass", "map"]
    axes: tuple[Axis, ...]
    to_chart: Callable[[Floats], Floats]
    from_chart: Callable[[Floats], Floats]
    coastlines: bool = False


@runtime_checkable
class HasChart(Protocol):
    """Can be drawn."""

    @property
    def chart(self) -> Chart | None:
        """The layout, or None if there are too many dimensions to draw."""


@runtime_checkable
class HasTriangles(Protocol):
    """Is a surface that is drawn as it is, in the plane or in space."""

    @property
    def triangulation(self) -> tuple[Floats, Integers]:
        """Points of two or three coordinates, and the three of them in each triangle."""


@runtime_checkable
class HasSegments(Protocol):
    """Is a network, which is drawn as coloured lines."""

    @property
    def segments(self) -> Floats:
        """The two ends of each short piece of the lines, of shape (pieces, 2, n_coords)."""

    def compute_layout(self, points: Floats) -> Floats:
        """Return the positions of `points` on the page, of shape (len(points), 2)."""
