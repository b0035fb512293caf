"""The evidence on which the laws are judged: points, and pairs chosen to be awkward."""

import contextlib
import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.data.columns import default_names
from manifold_plm.errors import InputError
from manifold_plm.geometry.capabilities import adapted
from manifold_plm.geometry.options import require_positive
from manifold_plm.geometry.protocol import Manifold
from manifold_plm.geometry.registry import resolve_manifold
from manifold_plm.testing import probes
from manifold_plm.testing.crowd import CROWD, Crowd
from manifold_plm.testing.surface import MAX_MIXED_COORDS, Surface, points_needed

_RANDOM_PAIRS = 200
_PATHS = 24
_STEPS_PER_SIZE = 20
_SMALL_STEPS = np.array([1e-4, 1e-5])  # as fractions of the size
# A derivative takes distances of the order of n_coords², each of which reads n_coords numbers.
_MAX_COORDS = 128
_FEW_PATHS = 8  # above MAX_MIXED_COORDS, for the same reason
_MAX_CLIMBED_DIM = 3  # a climb along one axis at a time is too slow in more
# Chords on a sphere fall short by up to 36%, which two errors of this size would hide.
_MAX_DISTANCE_TOLERANCE = 0.15


class Skip(Exception):
    """A law cannot be checked, for the reason given."""


def expect(holds: Mask | np.bool_ | bool, claim: str, **evidence: Any) -> None:
    """Fail with the `claim` and the first counterexample; `evidence` has one row for each case."""
    if np.all(holds):
        return
    if np.ndim(holds):
        case = np.argwhere(~np.asarray(holds))[0, 0]
        evidence = {name: v[case] if np.ndim(v) else v for name, v in evidence.items()}
    shown = ", ".join(f"{name}={np.asarray(value).tolist()}" for name, value in evidence.items())
    raise AssertionError(f"{claim}; counterexample: {shown}" if shown else claim)


class Trial:
    """A manifold under test. Evidence is gathered on first use, the same whichever law asks."""

    def __init__(
        self, manifold: str | Manifold, points: ArrayLike | None, seed: int, tolerance: float
    ) -> None:
        require_positive("tolerance", tolerance)
        self.manifold: Any = resolve_manifold(manifold)
        self.seed, self.tolerance = seed, tolerance
        self.distance_tolerance: float = getattr(self.manifold, "distance_tolerance", None) or 0.0
        if not (
            isinstance(self.distance_tolerance, int | float) and 0 <= self.distance_tolerance < 1
        ):
            raise InputError(
                "distance_tolerance must be a relative error from 0 to 1, such as 0.02, not "
                f"{self.distance_tolerance!r}"
            )
        self.has_own_points = points is None
        self._given = None if points is None else np.array(points, dtype=float)
        n_coords = self.manifold.n_coords
        if self._given is None:
            if not hasattr(self.manifold, "sample"):
                raise InputError("pass points=, since this manifold has no sample(n, rng) method")
            return
        if self._given.ndim == 1 and n_coords == 1:
            self._given = self._given[:, None]
        if self._given.shape[1:] != (n_coords,) or len(self._given) < 6:
            raise InputError(
                f"points must have shape (n, {n_coords}) with n at least 6, not {self._given.shape}"
            )
        if not np.isfinite(self._given).all():
            raise InputError("points must be finite")
        self.manifold = adapted(self.manifold, self._given, default_names("t", n_coords))

    def rng(self, purpose: int) -> np.random.Generator:
        """A generator that does not depend on what was drawn for other purposes."""
        return np.random.default_rng([self.seed, purpose])

    def capability(self, name: str) -> Any:
        """An optional member of the manifold; without it the law is skipped."""
        if getattr(self.manifold, name, None) is None:
            raise Skip(f"the manifold has no {name}")
        return getattr(self.manifold, name)

    def slack(self, distance: Floats | float = 0.0) -> Floats:
        """The error allowed between two distances, each of which may be approximate."""
        share = self.tolerance + 2 * self.distance_tolerance / (1 - self.distance_tolerance)
        return share * np.maximum(distance, self.typical_distance)

    @cached_property
    def points(self) -> Floats:
        if self._given is None:
            n_coords = min(self.manifold.n_coords, MAX_MIXED_COORDS)
            count = max(_RANDOM_PAIRS, 2 * points_needed(n_coords, mixed=True))
            return np.asarray(self.manifold.sample(count, self.rng(0)))
        points = self.rng(0).permutation(self._given)
        return getattr(self.manifold, "check_points", np.asarray)(points)

    @cached_property
    def typical_distance(self) -> float:
        distances = self.manifold.distance(*self._random_pairs)
        distances = distances[distances > 0]
        expect(len(distances) > 0, "some of the points must be a positive distance apart")
        joined = distances[distances < getattr(self.manifold, "piece_gap", math.inf)]
        return float(np.median(joined if len(joined) else distances))

    @cached_property
    def size(self) -> float:
        """How far to explore: to the injectivity radius, unless the points are tiny beside it."""
        radius = self.manifold.injectivity_radius
        return radius if radius < 5 * self.typical_distance else 2 * self.typical_distance

    @property
    def stride(self) -> float:
        """The length of a step of the walks."""
        return self.size / _STEPS_PER_SIZE

    @property
    def has_corners(self) -> bool:
        """Whether the manifold claims neither an injectivity radius nor a curvature bound."""
        m = self.manifold
        return bool(m.injectivity_radius == math.inf and m.ricci_lower_bound == -math.inf)

    @cached_property
    def missing_density_reason(self) -> str | None:
        """The message of the `InputError` with which a manifold says that it has no density."""
        try:
            self.manifold.volume_density(self.points[:1], self.points[:1])
        except InputError as error:
            return str(error)
        return None

    def compute_density(self, t: Floats, s: Floats) -> Floats:
        """Return the manifold's θ_t(s); if it has none, the law is skipped."""
        if self.missing_density_reason:
            raise Skip(self.missing_density_reason)
        return self.manifold.volume_density(t, s)

    def require_exact(self) -> None:
        """Skip a law that cannot be judged from approximate distances."""
        if self.distance_tolerance:
            raise Skip("the distances are approximate, so this is taken on trust")

    @cached_property
    def crowd(self) -> Crowd:
        """What stands in for derivatives when distances are approximate."""
        if self.distance_tolerance > _MAX_DISTANCE_TOLERANCE:
            raise Skip(f"a distance_tolerance above {_MAX_DISTANCE_TOLERANCE} can hide any fault")
        points = self.manifold.sample(CROWD, self.rng(7)) if self.has_own_points else self.points
        crowd = Crowd(self.manifold, self.rng(8).permutation(np.unique(points, axis=0))[:CROWD])
        if not crowd.is_dense:
            raise Skip("the points are too far apart to show the shape of approximate distances")
        return crowd

    @cached_property
    def surface(self) -> Surface:
        self.require_exact()
        n_coords, distinct = self.manifold.n_coords, len(np.unique(self.points, axis=0))
        if n_coords > _MAX_COORDS:
            raise Skip(f"points of over {_MAX_COORDS} coordinates are not nudged")
        if n_coords > self.manifold.dim and distinct < (needed := points_needed(n_coords, False)):
            raise Skip(f"it takes {needed} distinct points to learn how to nudge one")
        mixed = n_coords <= MAX_MIXED_COORDS and distinct >= points_needed(n_coords, True)
        return Surface(self.manifold, self.points, mixed, float(self.slack()))

    @cached_property
    def starts(self) -> Floats:
        """The points that are nudged, clear of the ends of each coordinate's range if possible."""
        n_coords, surface = self.manifold.n_coords, self.surface
        margin = np.minimum(self.points - surface.low, surface.high - self.points) / surface.spread
        order = np.argsort(margin.min(axis=1) < 0.01, kind="stable")
        count = _PATHS if n_coords <= MAX_MIXED_COORDS else _FEW_PATHS
        return np.resize(self.points[order], (count, n_coords))

    @cached_property
    def directions(self) -> tuple[Integers, Floats]:
        return self.surface.directions(self.starts)

    @cached_property
    def nudges_are_points(self) -> bool:
        """Whether the equations leave no direction over, or the manifold itself checks nudges."""
        m = self.manifold
        free_count = m.n_coords - self.surface.codim - int(self.surface.is_label.sum())
        return free_count <= m.dim or hasattr(m, "check_points")

    def cannot_nudge(self) -> Skip:
        """The reason to give when nudges do not move in `dim` directions."""
        return Skip(
            f"no way was found to nudge the points in exactly {self.manifold.dim} directions. "
            "Check dim, and give more points, exact and spread in every direction, or a "
            "check_points that moves nearby rows onto the manifold"
        )

    @cached_property
    def walks(self) -> probes.Walks:
        if not (self.nudges_are_points or self.surface.mixed):
            raise self.cannot_nudge()
        return self.walks_in(self.manifold.dim)

    def walks_in(self, dim: int) -> probes.Walks:
        """Paths from the starts: half in random directions, half along coordinates."""
        usable = self.directions[0] == dim
        if not usable.any():
            raise self.cannot_nudge()
        starts, frames, rng = self.starts[usable], self.directions[1][usable, -dim:], self.rng(1)
        # In proportion to the coordinates' spread, or a narrow range would end every path.
        along, changes = np.linalg.pinv(frames), rng.standard_normal(starts.shape)
        headings = np.einsum("pc,pcd->pd", changes * self.surface.spread, along)
        for path in range(0, len(starts), 2):
            axis = along[path, path // 2 % self.manifold.n_coords]
            headings[path] = axis if axis.any() else headings[path]
        headings *= self.stride / np.linalg.norm(headings, axis=1, keepdims=True)
        steps = np.einsum("pd,pdc->pc", headings, frames)
        # Inward, a path has more room before it leaves the range.
        outward = (steps * (starts - self.surface.centre) / self.surface.spread**2).sum(axis=1) > 0
        steps[outward] *= -1
        count = round(_STEPS_PER_SIZE * (2 if self.manifold.injectivity_radius < math.inf else 1.5))
        return probes.walk(self.surface, starts, steps, self.stride, count)

    @cached_property
    def cut_pairs(self) -> tuple[Floats, Floats]:
        """Pairs on each other's cut locus."""
        surface, starts = self.surface, self.walks.points[:_FEW_PATHS, 0]
        creases = probes.creases(surface, self.walks, self.stride)
        if self.manifold.dim > _MAX_CLIMBED_DIM:
            return creases
        farthest = self.points[surface.distance(starts[:, None], self.points).argmax(axis=1)]
        a, b = np.concatenate([creases, probes.summits(surface, starts, farthest, self.stride)], 1)
        return a, b

    @cached_property
    def derivatives(self) -> probes.Derivatives:
        with contextlib.suppress(Skip):
            return self.derivatives_along(self.walks, self.manifold.dim)
        # Boundaries and junctions may end every walk at once, as in a narrow cone or on a graph.
        # The points themselves are interior, at a sufficiently small step.
        t, s = self._random_pairs
        distance = self.manifold.distance(t, s)
        rows = np.flatnonzero((distance > 0.1 * self.size) & (distance < 0.85 * self.size))
        rows = rows[: len(self.walks.points)]
        for step in self.size * _SMALL_STEPS if len(rows) else ():
            found = probes.differentiate(self.surface, t[rows], s[rows], self.manifold.dim, step)
            if 2 * len(found.t) >= len(rows):
                return found
        raise Skip("finite differences of the distance did not converge")

    def derivatives_along(self, walks: probes.Walks, dim: int) -> probes.Derivatives:
        """Finite differences at one pair from each walk, well within the injectivity radius."""
        targets = np.linspace(0.85, 0.2, len(walks.points))[:, None] * self.size
        step = np.nan_to_num(np.abs(walks.distance - targets), nan=np.inf).argmin(axis=1)
        path = np.flatnonzero(step > 0)
        if len(path):
            t, s = walks.points[path, 0], walks.points[path, step[path]]
            found = probes.differentiate(self.surface, t, s, dim, 1e-3 * self.size)
            if len(found.t):
                return found
        raise Skip("finite differences of the distance did not settle")

    @cached_property
    def pairs(self) -> tuple[Floats, Floats]:
        """Random, equal and seam-crossing pairs, and whatever nudging adds to them."""
        points = self.points
        extremes = points[points.argmin(axis=0)], points[points.argmax(axis=0)]
        found = [self._random_pairs, (points[:20], points[:20]), extremes]
        with contextlib.suppress(Skip):
            found += self._constructed_pairs()
        a, b = (np.concatenate(side) for side in zip(*found, strict=True))
        usable = np.isfinite(a + b).all(axis=1)
        return a[usable], b[usable]

    @cached_property
    def distances(self) -> Floats:
        return np.asarray(self.manifold.distance(*self.pairs))

    @cached_property
    def near_pairs(self) -> tuple[Floats, Floats, Floats]:
        """The pairs that a kernel can join, and their distances."""
        reach = min(0.95 * self.manifold.injectivity_radius, 3 * self.typical_distance)
        near = self.distances < reach
        return self.pairs[0][near], self.pairs[1][near], self.distances[near]

    def close_to(self, points: Floats, share: float) -> Floats:
        """Points that differ from these by about a `share` of the coordinates' spread."""
        noise = self.rng(2).standard_normal(points.shape)
        return self.surface.settle(points + share * self.surface.spread * noise)

    @cached_property
    def _random_pairs(self) -> tuple[Floats, Floats]:
        first, shift = self.rng(3).integers(1, len(self.points), (2, _RANDOM_PAIRS))
        return self.points[first], self.points[first - shift]

    def _constructed_pairs(self) -> list[tuple[Floats, Floats]]:
        """Pairs along the walks, close ones, ones on the cut locus, and round numbers."""
        starts, along = self.walks.points[:, 0], self.walks.points[:, 1::3]
        found = [(starts, ends) for ends in along.swapaxes(0, 1)]
        found += [(starts, self.close_to(starts, share)) for share in (1e-9, 1e-6, 1e-3)]
        found.append(self.cut_pairs)
        # Only check_points can tell whether these are on the same sheet as the others.
        if hasattr(self.manifold, "check_points"):
            rounded = np.unique(np.round(self.points[:_RANDOM_PAIRS]), axis=0)
            rounded = self._if_interior(rounded)
            rounded = rounded[np.isfinite(rounded).all(axis=1)][:40]
            found += [(rounded, np.roll(rounded, shift, axis=0)) for shift in (1, 3)]
            found += [(some, self._if_interior(-some)) for some in (starts, rounded)]
        return found

    def if_points(self, places: Floats) -> Floats:
        """Keep the rows that are points as they stand, and turn the others to NaN."""
        moved = np.abs(self.surface.project(places) - places).max(axis=1, keepdims=True)
        return self.surface.vouch(np.where(moved < 1e-9, places, np.nan))

    def _if_interior(self, places: Floats) -> Floats:
        """Keep the points that have points on both sides, as those on a boundary do not."""
        surface, points = self.surface, self.if_points(places)
        step = 1e-3 * surface.spread * self.rng(9).standard_normal(points.shape)
        beside = surface.project(np.stack([points + step, points - step]))
        unmoved = np.abs(surface.vouch(beside) - beside) <= 1e-6 * surface.spread
        inside = unmoved.all(axis=2) & surface.is_placed(beside)
        return np.where(inside.all(axis=0)[:, None], points, np.nan)
