"""The laws of the six required members."""

import math
from collections.abc import Callable
from numbers import Integral

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.geometry.covering import log_model_density, model_curvature, model_diameter
from manifold_plm.geometry.protocol import factors_of
from manifold_plm.testing import probes
from manifold_plm.testing.trial import Skip, Trial, expect

# Finite differences are trusted to this relative error.
NUMERICAL = 2e-3


def constants(trial: Trial) -> None:
    """The four numbers are possible, and agree with Myers' theorem."""
    m = trial.manifold
    counts = isinstance(m.dim, Integral) and isinstance(m.n_coords, Integral)
    claim = "dim and n_coords must be integers with 1 <= dim <= n_coords"
    expect(counts and 1 <= m.dim <= m.n_coords, claim, dim=m.dim, n_coords=m.n_coords)
    stated = {"injectivity_radius": m.injectivity_radius, "ricci_lower_bound": m.ricci_lower_bound}
    expect(m.injectivity_radius > 0, "the injectivity radius must be positive", **stated)
    expect(m.ricci_lower_bound < math.inf, "the Ricci bound must be a number or -inf", **stated)
    expect(m.dim > 1 or m.ricci_lower_bound <= 0, "a curve has no Ricci curvature", **stated)
    expect(
        m.injectivity_radius <= model_diameter(model_curvature(m)) * (1 + trial.tolerance),
        "the injectivity radius or the Ricci bound is too high: by Myers' theorem the radius is "
        "at most π √((dim - 1) / ricci_lower_bound)",
        **stated,
    )


def broadcasting(trial: Trial) -> None:
    """Batches of any shape and layout give what single pairs give."""
    expect_broadcasting(trial, "distance", trial.manifold.distance, (), trial.slack())
    if not trial.missing_density_reason:
        expect_broadcasting(trial, "volume_density", trial.compute_density, (), trial.tolerance)


def expect_broadcasting(
    trial: Trial,
    name: str,
    method: Callable[[Floats, Floats], Floats],
    tail: tuple[int, ...],
    slack: Floats | float,
) -> None:
    """Compare a method of two points on batches with the same method in a loop."""
    a, b = trial.points[:3], trial.points[3:6]
    table = np.array([[method(p.copy(), q.copy()) for q in b] for p in a])
    expect(
        table.shape[2:] == tail, f"{name} of one pair must have shape {tail}", got=table.shape[2:]
    )
    matched = table[range(3), range(3)]
    for first, second, looped in [
        (a, b, matched),
        (np.asfortranarray(a), np.asfortranarray(b), matched),
        (a[:1], b[:1], matched[:1]),
        (a[:0], b[:0], matched[:0]),
        (a[0], b, table[0]),
        (a, b[:1], table[:, 0]),
        (a[:, None], b[None, :2], table[:, :2]),
        (a[:, None], b[None], table),
    ]:
        call = f"{name} on shapes {first.shape} and {second.shape}"
        arguments = first.copy(order="K"), second.copy(order="K")
        result = np.asarray(method(*arguments))
        expect(result.shape == looped.shape, f"{call} must give {looped.shape}", got=result.shape)
        expect(result.dtype == np.float64, f"{call} must give float64", got=str(result.dtype))
        same = np.allclose(result, looped, rtol=trial.tolerance, atol=slack, equal_nan=True)
        expect(same, f"{call} must equal a loop", a=first, b=second, batch=result, loop=looped)
        untouched = np.array_equal(arguments[0], first) and np.array_equal(arguments[1], second)
        expect(untouched, f"{call} must leave its arguments unchanged")


def distance_is_finite(trial: Trial) -> None:
    """Every distance is a number of at least zero, for close and opposite points too."""
    (a, b), distance = trial.pairs, trial.distances
    holds = np.isfinite(distance) & (distance >= 0)
    expect(holds, "a distance must be finite and not negative", a=a, b=b, distance=distance)


def distance_identity(trial: Trial) -> None:
    """A point is at distance zero from itself."""
    distance = trial.manifold.distance(trial.points, trial.points)
    expect(distance <= trial.slack(), "d(a, a) must be 0", a=trial.points, distance=distance)


def distance_symmetry(trial: Trial) -> None:
    """The way back is as long as the way there."""
    (a, b), there = trial.pairs, trial.distances
    back = trial.manifold.distance(b, a)
    holds = np.abs(there - back) <= trial.slack(there)
    expect(holds, "d(a, b) must equal d(b, a)", a=a, b=b, there=there, back=back)


def triangle_inequality(trial: Trial) -> None:
    """No detour is a short cut, through a random point or through one next to an end."""
    a, b = trial.pairs
    thirds = [np.resize(trial.points, a.shape), np.roll(b, len(b) // 7, axis=0)]
    try:
        beside = trial.close_to(a, 1e-3)
        thirds.append(np.where(np.isfinite(trial.surface.distance(beside, b))[:, None], beside, a))
    except Skip:
        pass
    for c in thirds:
        sides = np.column_stack(
            [trial.distances, trial.manifold.distance(b, c), trial.manifold.distance(c, a)]
        )
        longest = sides.max(axis=1)
        holds = 2 * longest <= sides.sum(axis=1) + 3 * trial.slack(longest)
        expect(holds, "no side may exceed the sum of the others", a=a, b=b, c=c, sides=sides)


def angles_wrap(trial: Trial) -> None:
    """Where geodesics close up, the distance neither leaps at a seam nor grows without end."""
    m = trial.manifold
    if m.injectivity_radius == math.inf:
        raise Skip("the injectivity radius is infinite, so nothing wraps")
    surface, walks = trial.surface, trial.walks

    low, high = probes.seam_pairs(surface, walks)
    leap = surface.distance(low, high)
    # At a boundary too the distance may leap, but to or from somewhere far from every point.
    nearest = surface.distance(np.stack([low, high])[:, :, None], trial.points[:100]).min(axis=2)
    seam = (leap > trial.stride) & (nearest.max(axis=0) < trial.typical_distance)
    expect(~seam, "the distance must not leap at a seam", a=low, b=high, leap=leap)

    if m.n_coords == m.dim and (moved := np.isfinite(walks.distance[:, 1])).any():
        start, step = walks.places[moved, 0], walks.places[moved, 1] - walks.places[moved, 0]
        reach = 1e3 * m.injectivity_radius
        far = start + step * (reach / walks.distance[moved, 1:2])
        distance = surface.distance(start, far)
        expect(
            not np.allclose(distance, reach, rtol=1e-3),
            "the injectivity radius is finite, yet the distance grows without end in every "
            "direction; wrap the angles, or declare math.inf if the space is Euclidean",
            a=start[0],
            b=far[0],
            distance=distance[0],
        )


def injectivity_radius(trial: Trial) -> None:
    """No cut point is nearer than the stated radius. A radius that is too small is safe."""
    if trial.has_corners:
        raise Skip("the manifold claims no radius")
    (a, b), radius = trial.cut_pairs, trial.manifold.injectivity_radius
    distance = trial.surface.distance(a, b)
    claim = f"the injectivity radius {radius:g} is too high: shortest paths from a meet at b"
    expect(distance >= 0.99 * radius, claim, a=a, b=b, distance=distance)
    if radius < math.inf and not (trial.walks.distance >= 0.9 * radius).any():
        raise Skip("no path from the points reached the stated radius")


def density_on_diagonal(trial: Trial) -> None:
    """θ_t(t) = 1."""
    density = trial.compute_density(trial.points, trial.points)
    holds = np.abs(density - 1) <= 10 * trial.tolerance
    expect(holds, "volume_density(t, t) must be 1", t=trial.points, density=density)


def density_symmetry(trial: Trial) -> None:
    """Within the injectivity radius θ is positive, and θ_t(s) = θ_s(t)."""
    t, s, _ = trial.near_pairs
    there, back = trial.compute_density(t, s), trial.compute_density(s, t)
    holds = np.isfinite(there) & (there > 0)
    expect(holds, "volume_density must be positive and finite", t=t, s=s, density=there)
    holds = np.abs(there - back) <= 10 * trial.tolerance * np.maximum(there, 1)
    expect(holds, "volume_density must be symmetric", t=t, s=s, there=there, back=back)


def density_value(trial: Trial) -> None:
    """θ is the van Vleck determinant, which needs nothing but distances."""
    if trial.distance_tolerance:
        _check_density_of_approximate_distances(trial)
        return
    found = trial.derivatives
    stated = trial.compute_density(found.t, found.s)
    expect(
        np.abs(stated / found.density - 1) <= NUMERICAL,
        "volume_density must be the θ that the distance implies",
        t=found.t,
        s=found.s,
        stated=stated,
        implied=found.density,
    )


def _check_density_of_approximate_distances(trial: Trial) -> None:
    """Approximate distances imply no θ. It is known only by convention, or from exact factors."""
    t, s, _ = trial.near_pairs
    if len(factors := factors_of(trial.manifold)) > 1:  # the law `factors` checks their product
        for factor, columns in factors:
            points = None if trial.has_own_points else trial.points[:, columns]
            density_value(Trial(factor, points, trial.seed, trial.tolerance))
    elif not (trial.has_corners and (trial.compute_density(t, s) == 1).all()):
        raise Skip(
            "the distances are approximate, so volume_density is taken on trust. Give exact "
            "distances, or declare a space with corners, whose density is 1 by definition"
        )


def ricci_bound(trial: Trial) -> None:
    """Bishop's inequality: θ is at most that of the model space with the stated curvature."""
    m, (t, s, distance) = trial.manifold, trial.near_pairs
    if m.ricci_lower_bound == -math.inf:
        raise Skip("the manifold claims no bound")
    if not (distance > 0.1 * trial.size).any():
        raise Skip("no two distinct points are within the injectivity radius")
    density = trial.compute_density(t, s)
    # The bound is monotone, and the true distance may lie on either side of an approximate one.
    either = distance * (1 + trial.distance_tolerance * np.array([[-2], [2]]))
    bound = np.exp(np.fmax(*log_model_density(m.dim, model_curvature(m), either)))
    expect(
        density <= bound * (1 + 10 * trial.tolerance) + 1e-12,
        f"the Ricci bound {m.ricci_lower_bound:g} is too high for this volume_density, which "
        "exceeds Bishop's bound",
        t=t,
        s=s,
        density=density,
        bound=bound,
    )


LAWS = (
    constants,
    broadcasting,
    distance_is_finite,
    distance_identity,
    distance_symmetry,
    triangle_inequality,
    angles_wrap,
    injectivity_radius,
    density_on_diagonal,
    density_symmetry,
    density_value,
    ricci_bound,
)
