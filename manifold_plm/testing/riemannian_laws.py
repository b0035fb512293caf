"""The laws that tell the distance of a Riemannian manifold of `dim` dimensions from any other.

Exact distances are differentiated. Approximate ones are judged from a crowd of points.
"""

import numpy as np

from manifold_plm.testing.metric_laws import NUMERICAL
from manifold_plm.testing.trial import Skip, Trial, expect

# Curvature distorts a crowd's balls by less than this, and a sum of two distances by twice as much.
_CURVED = 0.04


def dimension(trial: Trial) -> None:
    """Around a point, the distance varies in exactly `dim` directions."""
    m = trial.manifold
    if trial.distance_tolerance:
        power = trial.crowd.dimension()
        claim = f"the number of points in a ball must grow as its radius to the power dim={m.dim}"
        expect(abs(power - m.dim) < 0.75, claim, power=power)
        if abs(power - m.dim) > 0.5:
            raise Skip(f"the points seem to fill {power:.1f} dimensions; give more of them")
        return

    counts, point = trial.directions[0], trial.starts[0]
    if m.n_coords == m.dim:
        lengths = trial.surface.unit_steps(trial.starts)[1]
        claim = f"with dim = n_coords = {m.dim}, every row next to a point must be a point"
        expect(np.isfinite(lengths).all(axis=(1, 2)).any(), claim, point=point)
    found = int(np.median(counts))
    if found < 0 or np.mean(counts == found) <= 0.5:
        raise trial.cannot_nudge()
    if found != m.dim and not _is_conclusive(trial, found):
        raise trial.cannot_nudge()
    doubt = (
        "the points do not spread in every direction"
        if found < m.dim
        else "the points obey an equation that check_points should enforce"
    )
    claim = f"the distance must vary in dim={m.dim} directions. Either dim is wrong, or {doubt}"
    expect(found == m.dim, claim, point=point, directions=found)


def _is_conclusive(trial: Trial, found: int) -> bool:
    """Whether `found` directions are the manifold's, and not those of poor points or nudges."""
    m = trial.manifold
    if found > m.dim:  # nudges that leave the manifold would give no geodesic distance
        return trial.nudges_are_points or bool(
            np.allclose(trial.derivatives_along(trial.walks_in(found), found).slope, 1, NUMERICAL)
        )
    if trial.has_own_points or m.n_coords == m.dim or found == 0:
        return True
    # Points on a mere slice of a curved manifold would imply another θ.
    within = trial.derivatives_along(trial.walks_in(found), found)
    return bool(
        np.allclose(trial.compute_density(within.t, within.s), within.density, NUMERICAL, 0)
    )


def distance_is_riemannian(trial: Trial) -> None:
    """Short distances come from an inner product, as a sum or a maximum of distances does not."""
    remedy = "; the distance in a product is the root of a sum of squares"
    if trial.distance_tolerance:
        error = trial.crowd.distortion()
        claim = f"short distances must be nearly those of a flat space{remedy}"
        expect(error <= _CURVED + trial.distance_tolerance, claim, relative_error=error)
        return

    surface, points = trial.surface, trial.starts
    if not trial.nudges_are_points:
        points = trial.walks.points[:, 0]
    steps, lengths = surface.unit_steps(points)
    # Each step counts alike, whatever its unit, and none grows beyond its first size.
    weights = np.where(lengths > 0, lengths, np.inf)
    steps = steps * np.nan_to_num(weights.min(axis=1, keepdims=True) / weights)
    u, v = trial.rng(10).standard_normal((2, len(points), 1, steps.shape[1])) @ steps
    squares = surface.span(points, np.concatenate([u + v, u - v, u, v], axis=1)) ** 2
    ratio = squares[:, :2].sum(axis=1) / (2 * squares[:, 2:].sum(axis=1))
    judged = np.isfinite(ratio)
    if not judged.any():
        raise trial.cannot_nudge()
    holds = np.abs(ratio[judged] - 1) <= NUMERICAL
    # A few points may lie on a crease, or so near a boundary that the steps are not short.
    if holds.mean() < 0.75:
        claim = f"short steps must have |u + v|² + |u - v|² = 2|u|² + 2|v|²{remedy}"
        expect(holds, claim, point=points[judged], ratio=ratio[judged])


def distance_is_geodesic(trial: Trial) -> None:
    """Distance is the length of a path, so it grows at rate one; a chord's grows more slowly."""
    if trial.distance_tolerance:
        distance, detour = trial.crowd.detour()
        claim = "far points must have a point midway between them, as they do not for a chord"
        holds = detour <= trial.crowd.spacing + trial.slack(distance)
        expect(holds, claim, distance=distance, least_detour=detour)
        return

    found = trial.derivatives
    claim = "the gradient of d(t, s) must have length 1, as it does not for a chord"
    expect(np.abs(found.slope - 1) <= NUMERICAL, claim, t=found.t, s=found.s, length=found.slope)


LAWS = (dimension, distance_is_riemannian, distance_is_geodesic)
