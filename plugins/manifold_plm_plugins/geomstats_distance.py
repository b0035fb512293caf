"""A geomstats space of which only the distance is used, as the default estimator requires."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import numpy as np

from manifold_plm import Floats, InputError
from manifold_plm_plugins.common import ROUNDING, batch_shape, finite, norm, require
from manifold_plm_plugins.geomstats_import import import_geomstats

# The number of pairs in one call of geomstats.
_BLOCK_SIZE = 512
# Counting the tangent directions takes memory of the order of n_coords³.
_MAX_COUNTED_COORDS = 128

_global_state_lock = threading.RLock()


class DistanceSpace:
    """An equipped geomstats space with unknown constants, and so without a volume density.

    A complex entry is two coordinates: its real part and then its imaginary part.
    """

    injectivity_radius, ricci_lower_bound = math.inf, -math.inf

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        # pickle calls this before it restores `space`, whose plain import fails in a new process.
        import_geomstats()
        return super().__new__(cls)

    def __init__(self, space: Any) -> None:
        self.space: Any = space
        with self._require_maps("random_point"):
            self._is_complex = np.iscomplexobj(space.random_point(2))
            self.n_coords: int = int(math.prod(space.shape)) * (2 if self._is_complex else 1)
            self._examples = self.sample(2, np.random.default_rng(0))
        self.dim: int = self._count_dimensions()
        self._check_distance()

    def __repr__(self) -> str:
        return f"geomstats({type(self.space).__name__}, {type(self.space.metric).__name__})"

    def distance(self, a: Floats, b: Floats) -> Floats:
        return self._map_pairs(self._compute_distance, a, b, (), diagonal_value=0.0)

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        raise InputError(
            f"{self!r} has no volume density, which the methods 'gm' and 'ls' need. Pass "
            "injectivity_radius= (any lower bound) to have it computed numerically, or use the "
            "default method"
        )

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        with isolate_random_state(seed=int(rng.integers(2**32))):
            points = self.space.random_point(max(n, 2))
        return self._to_coordinates(points).reshape(max(n, 2), self.n_coords)[:n]

    def check_points(self, points: Floats) -> Floats:
        points = finite(points).copy()
        if len(points) == 0 or (belongs := self._test_membership(points)).all():
            return points
        rows = np.flatnonzero(~belongs)
        if not self.space.intrinsic:
            with suppress(AttributeError, NotImplementedError), np.errstate(all="ignore"):
                nearest = self._to_coordinates(self._call(self.space.projection, points[rows]))
                nearest = nearest.reshape(len(rows), self.n_coords)
                is_rounded = norm(nearest - points[rows]) <= ROUNDING * norm(nearest)
                points[rows[is_rounded]] = nearest[is_rounded]
        name = type(self.space).__name__
        require(self._test_membership(points), lambda row: f"this point does not belong to {name}")
        return points

    def _check_distance(self) -> None:
        with self._require_maps("dist"):
            distances = self._compute_distance(self._examples, self._examples[::-1])
            if not (distances.reshape(2) > 0).all():
                raise ValueError(f"two random points are at the distance {distances.min()}")

    def _count_dimensions(self) -> int:
        """Return the rank of the metric: `space.dim` of a quotient is that of the total space."""
        stated = int(min(self.space.dim * (2 if self._is_complex else 1), self.n_coords))
        squares: Any = np.ones(stated)
        if self.n_coords <= _MAX_COUNTED_COORDS:
            # The distance may work without an inner product.
            with suppress(InputError), self._require_maps("inner_product"):
                squares = self._compute_directions(self._examples[:1])[0][0]
        if squares[-1] < -1e-8 * squares[0]:
            raise InputError(f"{self!r} has an indefinite metric; a Riemannian one is needed")
        return min(stated, int((squares > 1e-10 * squares[0]).sum())) or stated

    @contextmanager
    def _require_maps(self, maps: str) -> Iterator[None]:
        """Try some maps once, so that a space without them is rejected before any fit."""
        try:
            with isolate_random_state(), np.errstate(all="ignore"):
                yield
        except Exception as error:  # geomstats has no single error type for a missing map
            raise InputError(
                f"{self!r} has no working {maps} ({type(error).__name__}: {error}). Choose "
                "another metric, or equip the space with solvers for exp and log"
            ) from error

    def _test_membership(self, points: Floats) -> Any:
        with np.errstate(all="ignore"):
            return self._call(self.space.belongs, points).reshape(len(points)).astype(bool)

    def _compute_distance(self, a: Floats, b: Floats) -> Floats:
        return self._call(self.space.metric.dist, a, b).real.astype(float)

    def _compute_directions(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the squared lengths of orthogonal tangent vectors, longest first, and those."""
        # Unequal, oblique axes keep eigenvalues apart, so that rounding cannot rotate a frame.
        n = self.n_coords
        oblique = np.linalg.qr(np.random.default_rng(0).standard_normal((n, n))).Q
        axes: Floats = np.linspace(1, 2, n)[:, None] * oblique
        axes = self._map_vectors(self.space.to_tangent, axes, points[:, None])
        squares, mixtures = np.linalg.eigh(self._compute_gram_matrices(axes, points))
        mixtures *= np.copysign(1.0, mixtures[:, :1])
        return squares[:, ::-1], mixtures.mT[:, ::-1] @ axes

    def _compute_gram_matrices(self, vectors: Floats, base: Floats) -> Floats:
        return self._compute_products(vectors[:, :, None], vectors[:, None], base[:, None, None])

    def _compute_products(self, u: Floats, v: Floats, base: Floats) -> Floats:
        products = self._call(self.space.metric.inner_product, u, v, base)
        return products.real.astype(float).reshape(batch_shape(u, v))

    def _map_vectors(self, function: Callable[..., Any], first: Floats, base: Floats) -> Floats:
        vectors = self._to_coordinates(self._call(function, first, base))
        return vectors.reshape(np.broadcast(first, base).shape)

    def _to_coordinates(self, entries: Any) -> Floats:
        if self._is_complex:
            return np.array(entries, dtype=complex, order="C").view(float)
        return np.array(np.real(entries), dtype=float)

    def _call(self, function: Callable[..., Any], *arguments: Floats) -> Any:
        """Call geomstats on flat batches of equal size, the one layout that every space accepts."""
        dtype = complex if self._is_complex else float
        batches = (
            np.array(array, dtype=float, order="C").view(dtype).reshape(-1, *self.space.shape)
            for array in np.broadcast_arrays(*arguments)
        )
        return np.asarray(function(*batches))

    def _map_pairs(
        self,
        function: Callable[[Floats, Floats], Floats],
        a: Floats,
        b: Floats,
        value_shape: tuple[int, ...],
        diagonal_value: float,
    ) -> Floats:
        shape = batch_shape(a, b)
        a, b = (x.reshape(-1, self.n_coords) for x in np.broadcast_arrays(a, b))
        result = np.full((len(a), *value_shape), diagonal_value)
        distinct = np.flatnonzero((a != b).any(axis=1))
        with isolate_random_state():
            for first in range(0, len(distinct), _BLOCK_SIZE):
                rows = distinct[first : first + _BLOCK_SIZE]
                try:
                    result[rows] = function(a[rows], b[rows]).reshape(len(rows), *value_shape)
                except (ValueError, NotImplementedError) as error:
                    raise InputError(
                        f"{self!r} failed between two of the points ({error!r}). If distant "
                        "points are the cause, drop them, or use 'gm' with a small bandwidth"
                    ) from error
        return result.reshape((*shape, *value_shape))


@contextmanager
def isolate_random_state(seed: int = 0) -> Iterator[None]:
    """Seed NumPy's global generator, which geomstats draws from, and restore it on exit."""
    with _global_state_lock:
        state = np.random.get_state()  # noqa: NPY002
        np.random.seed(seed)  # noqa: NPY002
        try:
            yield
        finally:
            np.random.set_state(state)  # noqa: NPY002
