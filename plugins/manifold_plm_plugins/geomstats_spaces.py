"""Any equipped geomstats space: by closed forms where it is known, and numerically otherwise."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from manifold_plm import Floats, InputError, Manifold, Product, scaled
from manifold_plm_plugins.common import Converted, dot, finite, require
from manifold_plm_plugins.flat import Euclidean
from manifold_plm_plugins.geomstats_distance import DistanceSpace
from manifold_plm_plugins.geomstats_import import import_geomstats
from manifold_plm_plugins.geomstats_names import build_space
from manifold_plm_plugins.geomstats_numerical import NumericalSpace
from manifold_plm_plugins.grassmannian import Grassmannian
from manifold_plm_plugins.hyperbolic import MAX_RADIUS, Hyperbolic
from manifold_plm_plugins.kendall import Kendall
from manifold_plm_plugins.orthogonal import SpecialOrthogonal
from manifold_plm_plugins.projective import Rotations
from manifold_plm_plugins.rotation_formats import convert_rotation_vectors, require_radians
from manifold_plm_plugins.spd import SPD
from manifold_plm_plugins.sphere import Sphere
from manifold_plm_plugins.stiefel import INJECTIVITY_RADIUS, Stiefel


def from_geomstats(
    space: Any = None,
    injectivity_radius: float | None = None,
    ricci_lower_bound: float | None = None,
    *,
    space_options: Mapping[str, Any] | None = None,
    metric: str | None = None,
    metric_options: Mapping[str, Any] | None = None,
) -> Manifold:
    """A geomstats space, in its own coordinates with matrices flattened by rows.

    Parameters
    ----------
    space : str or geomstats space
        The name of one of geomstats' classes, such as ``"Stiefel"``, or an equipped instance.
    injectivity_radius : float, optional
        A lower bound. Without a closed form here, the methods "gm" and "ls" need it.
    ricci_lower_bound : float, optional
        Without a closed form here, the covering bounds need it.
    space_options : dict, optional
        The arguments of the named space. A space among them is a dict of `space`,
        `space_options`, `metric` and `metric_options`.
    metric : str, optional
        The name of one of geomstats' metric classes, in place of the default metric of the space.
    metric_options : dict, optional
        The arguments of the metric.
    """
    import_geomstats()
    if isinstance(space, str):
        space = build_space(space, space_options, metric, metric_options)
    elif not all(hasattr(space, name) for name in ("metric", "shape", "dim")):
        raise InputError(
            "pass space=, the name of a geomstats class as in space='Stiefel', "
            f"space_options={{'n': 4, 'p': 2}}, or an equipped instance; not {space!r}"
        )
    elif (space_options, metric, metric_options) != (None, None, None):
        raise InputError("space_options, metric and metric_options need the name of a space")
    if known := _closed_form(space, space.metric):
        return known
    is_stiefel = _kind(space.metric) == "StiefelCanonicalMetric" and space.p < space.n
    if is_stiefel and injectivity_radius is None:
        injectivity_radius = INJECTIVITY_RADIUS
    if injectivity_radius is None:
        if ricci_lower_bound is not None:
            raise InputError("pass injectivity_radius= with ricci_lower_bound=, or omit both")
        return DistanceSpace(space)
    ricci_bound = -math.inf if ricci_lower_bound is None else ricci_lower_bound
    return (Stiefel if is_stiefel else NumericalSpace)(space, injectivity_radius, ricci_bound)


def _kind(item: Any) -> str:
    """Name of a class of geomstats' own. A user's subclass may have other formulas."""
    return type(item).__name__ if type(item).__module__.startswith("geomstats.") else ""


def _closed_form(space: Any, metric: Any) -> Any:
    """The built-in manifold that has this geometry in these coordinates, or None."""
    if _kind(metric) == "ScalarProductMetric":
        base = _closed_form(space, metric.underlying_metric)
        return base and scaled(base, math.sqrt(metric.scale))
    match _kind(space), _kind(metric):
        case "Euclidean", "CanonicalEuclideanMetric":
            return Euclidean(space.dim)
        case "Hypersphere" | "_Hypersphere", "HypersphereMetric":
            if space.intrinsic:
                raise InputError(
                    "geomstats measures wrong distances on Hypersphere(intrinsic=True); "
                    "use 'circle' or 'earth' for angles, or 'sphere' for unit vectors"
                )
            return Sphere(space.dim)
        case "Hyperboloid", "HyperboloidMetric":
            return Hyperbolic(space.dim)
        case "PoincareBall", "PoincareBallMetric":
            return PoincareBall(space.dim)
        case "PoincareHalfSpace", "PoincareHalfSpaceMetric":
            return PoincareHalfSpace(space.dim)
        case "SPDMatrices", "SPDAffineMetric":
            return SPD(space.n)
        case "SPDMatrices", "SPDLogEuclideanMetric" if _is_plain(metric.image_space.metric):
            return SPD(space.n, "log_euclidean")
        case "SPDMatrices", "SPDBuresWassersteinMetric":
            return SPD(space.n, "bures_wasserstein")
        case "_SpecialOrthogonalMatrices", "BiInvariantMetric":
            return SpecialOrthogonal(space.n)
        case "_SpecialOrthogonal3Vectors", "BiInvariantMetric":
            return RotationVectors()
        case "Grassmannian", "GrassmannianCanonicalMetric":
            return Grassmannian(space.n, space.p)
        case "PreShapeSpace", "KendallShapeMetric" if space.ambient_dim in (2, 3):
            return Kendall(space.k_landmarks, space.ambient_dim)
        case "ProductManifold", "ProductRiemannianMetric":
            parts = [_closed_form(factor, factor.metric) for factor in space.factors]
            return Product(*parts) if all(parts) else None
        case "NFoldManifold", "NFoldMetric":
            base = _closed_form(space.base_manifold, space.base_manifold.metric)
            if base and metric.scales is not None:
                return Product(*(scaled(base, math.sqrt(scale)) for scale in metric.scales))
            return base and Product(*[base] * space.n_copies)
    return None


def _is_plain(metric: Any) -> bool:
    return _kind(metric) == "MatricesMetric"


@dataclass(frozen=True)
class RotationVectors(Converted):
    """Rotations in space as axis times angle."""

    n_coords = 3
    working_manifold = Rotations()

    @property
    def stored_options(self) -> dict[str, Any]:
        return {"space": "SpecialOrthogonal", "space_options": {"n": 3, "point_type": "vector"}}

    def to_working(self, points: Floats) -> Floats:
        return convert_rotation_vectors(points)

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        return self.working_manifold.normal_coordinates(
            np.eye(4)[-1], self.working_manifold.sample(n, rng)
        )

    def check_points(self, points: Floats) -> Floats:
        points = finite(points)
        require_radians(points)
        return points


@dataclass(frozen=True)
class _HyperbolicModel(Converted):
    """Hyperbolic space on an open set of Euclidean space."""

    n_coords: int

    domain = ""

    @property
    def stored_options(self) -> dict[str, Any]:
        return {"space": type(self).__name__, "space_options": {"dim": self.n_coords}}

    @cached_property
    def working_manifold(self) -> Any:
        return Hyperbolic(self.n_coords)

    def check_points(self, points: Floats) -> Floats:
        points = finite(points)
        with np.errstate(all="ignore"):
            height = self.to_working(points)[:, 0]
        require(
            (height > 0) & (height <= math.cosh(MAX_RADIUS)),
            lambda row: f"this point is not inside {self.domain}, or is too near its edge to place",
        )
        return points


class PoincareBall(_HyperbolicModel):
    """Hyperbolic space as the open unit ball."""

    domain = "the unit ball"

    def to_working(self, points: Floats) -> Floats:
        square = dot(points, points)[..., None]
        return np.concatenate([1 + square, 2 * points], axis=-1) / (1 - square)

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        points = self.working_manifold.sample(n, rng)
        return points[:, 1:] / (1 + points[:, :1])


class PoincareHalfSpace(_HyperbolicModel):
    """Hyperbolic space as the points whose last coordinate is positive."""

    domain = "the half-space where the last coordinate is positive"

    def to_working(self, points: Floats) -> Floats:
        square = dot(points, points)[..., None]
        parts = [(square + 1) / 2, points[..., :-1], (square - 1) / 2]
        return np.concatenate(parts, axis=-1) / points[..., -1:]

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        points = rng.uniform(-1, 1, (n, self.n_coords))
        points[:, -1] = np.exp(points[:, -1])
        return points
