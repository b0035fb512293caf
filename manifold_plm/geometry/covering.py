"""How many balls cover a manifold, from its dimension, Ricci bound and diameter.

All of it rests on the Bishop–Gromov theorem: if Ric ≥ (d - 1)κ, balls grow no faster than in the
model space, the simply connected space of constant curvature κ.
"""

import math
from functools import cache

import numpy as np
from scipy.special import logsumexp

from manifold_plm.arrays import Floats
from manifold_plm.errors import InputError
from manifold_plm.geometry.options import require_count, require_positive
from manifold_plm.geometry.protocol import Manifold
from manifold_plm.geometry.registry import resolve_manifold


def model_ball_volume(dim: int, curvature: float, radius: float) -> float:
    """Volume of a ball in the sphere, Euclidean space or hyperbolic space of a given curvature.

    Parameters
    ----------
    dim : int
    curvature : float
        The sectional curvature κ.
    radius : float
        On a sphere, any radius from π/√κ up gives the whole volume.
    """
    require_count("dim", dim)
    if not math.isfinite(curvature):
        raise InputError(f"curvature must be finite, not {curvature!r}")
    if radius == 0:
        return 0.0
    require_positive("radius", radius)
    return _exp(_log_ball_volume(dim, curvature, radius))


def covering_number_bound(
    manifold: str | Manifold, delta: float, diameter: float | None = None
) -> float:
    """Bound the number of balls of radius `delta` that it takes to cover a manifold.

    Points at least δ apart are the centres of disjoint balls of radius δ/2, and a largest set of
    them covers with radius δ. So V_κ(diameter) / V_κ(δ/2) bounds both the covering number and the
    size of every δ-net, where V_κ is `model_ball_volume`.

    Parameters
    ----------
    manifold : str or Manifold
    delta : float
        The radius, in the manifold's distance.
    diameter : float, optional
        That of a convex region to cover, such as a band of a cylinder; required if the manifold
        is unbounded. For a set that is not convex, add ``delta / 2`` to its diameter.

    Returns
    -------
    float
        At least one, and infinite if it overflows.
    """
    manifold = resolve_manifold(manifold)
    require_positive("delta", delta)
    curvature = model_curvature(manifold)
    if curvature == -math.inf:
        raise InputError(f"{manifold!r} has no Ricci bound; count the points of delta_net instead")
    extent = min(getattr(manifold, "diameter", math.inf), model_diameter(curvature))
    if diameter is not None:
        require_positive("diameter", diameter)
        extent = min(extent, diameter)
    if extent == math.inf:
        raise InputError(
            f"{manifold!r} has no known finite diameter; pass diameter= for the region to cover"
        )
    return model_covering_number(manifold.dim, curvature, delta, extent)


def model_covering_number(dim: int, curvature: float, delta: float, diameter: float) -> float:
    """V_κ(diameter) / V_κ(δ/2), and at least one."""
    whole, ball = (_log_ball_volume(dim, curvature, r) for r in (diameter, delta / 2))
    return max(1.0, _exp(whole - ball))


def entropy_bound(manifold: str | Manifold, delta: float, diameter: float | None = None) -> float:
    """Bound the entropy of the functions with |ξ| ≤ 1 and |∇ξ| ≤ 1 (the paper's Lemma A.1).

    Round such a function to multiples of δ/2 at the centres of a δ/2-cover. The first centre has
    at most 4⌊2/δ⌋ + 1 possible values, and each later one 13, given a centre whose ball it meets.

    Parameters
    ----------
    manifold, diameter
        As in `covering_number_bound`.
    delta : float
        The accuracy, in the supremum norm.

    Returns
    -------
    float
        A bound on the logarithm of the number of functions needed; it grows like δ^-dim.
    """
    require_positive("delta", delta)
    centres = covering_number_bound(manifold, delta / 2, diameter)
    return math.log(4 * (2 // delta) + 1) + centres * math.log(13)


def model_curvature(manifold: Manifold) -> float:
    """The paper's κ, for which Ric ≥ (dim - 1)κ; zero for a curve."""
    return manifold.ricci_lower_bound / (manifold.dim - 1) if manifold.dim > 1 else 0.0


def model_diameter(curvature: float) -> float:
    """The diameter of the model space, which by Myers' theorem bounds the manifold's."""
    return math.pi / math.sqrt(curvature) if curvature > 0 else math.inf


def log_model_density(dim: int, curvature: float, distance: Floats) -> Floats:
    """Logarithm of the model space's volume density, which by Bishop's theorem bounds θ."""
    x = math.sqrt(abs(curvature)) * distance + 1e-150
    if curvature > 0:
        return (dim - 1) * np.log(np.sin(np.minimum(x, math.pi)) / x)
    return (dim - 1) * (x + np.log(-np.expm1(-2 * x) / (2 * x)))


def _log_ball_volume(dim: int, curvature: float, radius: float) -> float:
    radius = width = min(radius, model_diameter(curvature))
    if curvature < 0 and dim > 1:
        # The shells grow exponentially, so those farther in add less than a rounding error.
        width = min(radius, 40 / ((dim - 1) * math.sqrt(-curvature)))
    nodes, weights = _quadrature()
    radii = radius - width * (1 + nodes) / 2
    shells = (dim - 1) * np.log(radii) + log_model_density(dim, curvature, radii)
    unit_sphere = math.log(2) + dim / 2 * math.log(math.pi) - math.lgamma(dim / 2)
    return unit_sphere + math.log(width / 2) + float(logsumexp(shells, b=weights))


@cache
def _quadrature() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(128)


def _exp(x: float) -> float:
    return math.exp(x) if x < 709 else math.inf
