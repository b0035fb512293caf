"""What a manifold must provide, and what it may.

A point is a row of ``n_coords`` floats; a matrix is flattened by rows. Methods broadcast over
leading axes, accept any memory layout, and leave their arguments unchanged. Inheriting from these
classes is not required. The optional `sample`, `diameter`, `volume` and `factors` are described in
the guide to plugins.
"""

from typing import Any, Protocol, runtime_checkable

from manifold_plm.arrays import Floats, Integers


@runtime_checkable
class Manifold(Protocol):
    """The six members that every estimator is written against."""

    @property
    def dim(self) -> int:
        """Intrinsic dimension."""

    @property
    def n_coords(self) -> int:
        """Number of floats that spell one point."""

    @property
    def injectivity_radius(self) -> float:
        """Length up to which every geodesic is the only shortest path; may be infinite."""

    @property
    def ricci_lower_bound(self) -> float:
        """Least Ricci curvature. The paper's κ is this over ``dim - 1``.

        Minus infinity declares a space with corners, of which neither constant promises anything.
        """

    def distance(self, a: Floats, b: Floats) -> Floats:
        """Geodesic distance between the points `a` and `b`."""

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        """θ_t(s), the Jacobian determinant of the exponential map at `t` where it reaches `s`."""


@runtime_checkable
class ChecksPoints(Protocol):
    """Tells points from mistakes."""

    def check_points(self, points: Floats) -> Floats:
        """Return `points`, of shape (n, n_coords), with rounding errors removed.

        Raises `PointError` for the first row that is not a point.
        """


@runtime_checkable
class HasCoordinateNames(Protocol):
    """Names its coordinates, for messages and listings."""

    @property
    def coordinate_names(self) -> tuple[str, ...]:
        """One name for each coordinate."""


@runtime_checkable
class HasNormalCoordinates(Protocol):
    """Provides the logarithm map, in which local polynomials are fitted."""

    def normal_coordinates(self, base: Floats, points: Floats) -> Floats:
        """Log of `points` at `base`, of shape (..., dim).

        The frame is orthonormal and depends on `base` alone. The length of the result is the
        geodesic distance, on the cut locus too.
        """


@runtime_checkable
class SearchesOutward(HasNormalCoordinates, Protocol):
    """Finds distances by a search from one source at a time, which costs what it covers."""

    def coordinates_within(self, base: Floats, points: Floats, radius: Floats) -> Floats:
        """The normal coordinates of the points nearer than `radius`, and infinity for the rest.

        Pairs with the same base come together. `radius` broadcasts against the pairs.
        """

    def nearest(self, centres: Floats, points: Floats) -> tuple[Floats, Integers]:
        """For each of the `centres`, the distance to the nearest of the `points`, and its row."""


@runtime_checkable
class HasEmbedding(Protocol):
    """Maps into a Euclidean space, where a k-d tree finds neighbours."""

    def embed(self, points: Floats) -> Floats:
        """Coordinates that never stretch: ``|embed(a) - embed(b)| <= distance(a, b)``.

        The nearer to equality for close points, the faster the search.
        """


@runtime_checkable
class HasLaplacian(Protocol):
    """Discretizes the Laplace-Beltrami operator on some nodes, such as the vertices of a mesh.

    Its eigenfunctions are smooth behind corners, where functions of the distance have kinks.
    """

    def compute_laplacian_eigenpairs(self, count: int) -> tuple[Floats, Floats]:
        """Up to `count` of the least eigenvalues, and the eigenfunctions' values at the nodes.

        The values have shape (nodes, count). Each function has mean square one over the manifold.
        """

    def build_interpolation_matrix(self, points: Floats) -> Any:
        """The sparse matrix, of shape (len(points), nodes), that interpolates nodal values."""


def factors_of(manifold: Manifold) -> list[tuple[Manifold, slice]]:
    """List the factors of a manifold, nested ones too, each with its columns of a point."""
    parts = getattr(manifold, "factors", None)
    if parts is None:
        return [(manifold, slice(0, manifold.n_coords))]
    found, first = [], 0
    for part in parts:
        for factor, _ in factors_of(part):
            found.append((factor, slice(first, first + factor.n_coords)))
            first += factor.n_coords
    return found
