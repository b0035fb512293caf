"""Optional capabilities that concern how points are written down, and where the data lie.

The capabilities that concern the geometry itself are in `protocol`.
"""

from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

from manifold_plm.arrays import Floats
from manifold_plm.geometry.protocol import Manifold


@runtime_checkable
class FillsGaps(Protocol):
    """Knows which missing coordinates do not matter, such as the direction of a calm."""

    def fill_gaps(self, points: Floats) -> Floats:
        """Return `points`, of shape (n, n_coords), with each harmless NaN replaced.

        It is called before missing values are dropped or refused, and never raises.
        """


@runtime_checkable
class ChecksSample(Protocol):
    """Notices mistakes that show only in a whole data set, or in its column names."""

    def check_sample(self, points: Floats, names: Sequence[str]) -> None:
        """Warn, or raise `InputError`, about the checked points of a fit; never of a prediction."""


@runtime_checkable
class AdaptsToSample(Protocol):
    """Has options that follow from the data of a fit, such as the range of singular matrices."""

    def for_sample(self, points: Floats, names: Sequence[str]) -> Manifold:
        """Return the manifold that the fit and its predictions use, or this one.

        `points` are finite but unchecked, of shape (n, columns) or (n, rows, columns), and need not
        have `n_coords` entries. `names` has one for each entry.
        """


@runtime_checkable
class ReadsMatrices(Protocol):
    """Does more with a matrix than flatten it by rows."""

    def from_matrices(self, matrices: Floats) -> Floats:
        """Turn finite (n, rows, columns) into (n, n_coords), or raise `InputError`.

        It also gets (n, columns) when there are not `n_coords` of them, and returns those as they
        are unless they spell matrices.
        """


@runtime_checkable
class HasWorkingForm(Protocol):
    """Is another manifold in coordinates that are costly to compute with.

    Converting each row once spares converting it again for every pair that it is in.
    """

    @property
    def working_manifold(self) -> Manifold:
        """The same space, with the same distances, in cheaper coordinates."""

    def to_working(self, points: Floats) -> Floats:
        """The same points as points of `working_manifold`."""


@runtime_checkable
class AdaptsEmbedding(Protocol):
    """Has embeddings that are tight only near a centre, as every negatively curved space does."""

    def embedding_for(self, points: Floats) -> Callable[[Floats], Floats]:
        """Return a picklable stand-in for `embed` that is tightest around these points.

        It must not stretch anywhere, nor depend on the order of the rows. A product's factors are
        asked one by one.
        """


def adapted(manifold: Manifold, points: Floats, names: Sequence[str]) -> Manifold:
    """Return the manifold with any options that follow from these points."""
    return manifold.for_sample(points, names) if isinstance(manifold, AdaptsToSample) else manifold


def working_manifold(manifold: Manifold) -> Manifold:
    """Return the same space in the coordinates that are cheapest to compute with."""
    return getattr(manifold, "working_manifold", manifold)


def working_form(manifold: Manifold, points: Floats) -> tuple[Manifold, Floats]:
    """Return the manifold and the points in the coordinates that are cheapest to compute with."""
    if hasattr(manifold, "to_working"):
        return working_manifold(manifold), manifold.to_working(points)
    return manifold, points


def distance_unit(manifold: Manifold, names: Sequence[str]) -> str:
    """A manifold's optional `distance_unit`, in which {0}, {1}, … stand for the columns' names."""
    unit = getattr(manifold, "distance_unit", None)
    return unit.format(*names) if unit else "units of geodesic distance"
