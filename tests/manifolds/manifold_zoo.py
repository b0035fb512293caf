"""The manifolds that the geometry tests share: every registered name, and awkward variants."""

import importlib
import math
from functools import partial

import numpy as np
from shapes import OPTIONS

import manifold_plm as mp
from manifold_plm.geometry.protocol import factors_of
from manifold_plm.geometry.registry import REQUIRED_MEMBERS
from manifold_plm_plugins.geomstats_import import geomstats_space, import_geomstats

get = mp.get_manifold


def registered(name):
    """A registered manifold with its default options, or else with a space or a shape."""
    if name == "geomstats":
        return get(name, space=geomstats_space("poincare_ball.PoincareBall", 2))
    return get(name, **OPTIONS.get(name, {}))


TWO_LAKES = "MULTIPOLYGON (((0 0, 2 0, 2 1, 0 1, 0 0)), ((0 1.1, 1 1.1, 1 2, 0 1.1)))"
DATE_LINE_LAKE = [
    (178, 60),
    (-177, 60),
    (-177, 62),
    (178, 62),
    (178, 61.2),
    (-179, 61),
    (178, 60.8),
]
# A junction, parallel edges, a loop and a second component.
GRAPH_EDGES = [(0, 1), (1, 2), (1, 3), (3, 4), (3, 4), (2, 2), (5, 6)]
ZOO = {name: registered(name) for name in mp.available_manifolds()} | {
    "two_lakes": get("region", boundary=TWO_LAKES),
    "geographic_region": get("region", boundary=DATE_LINE_LAKE, geographic=True),
    "metric_graph": get("network", edges=GRAPH_EDGES, lengths=[4, 3, 1, 2, 5, 2.5, 1.5]),
    "bures_wasserstein": get("spd", metric="bures_wasserstein"),
    "bures_wasserstein3": get("spd", n=3, metric="bures_wasserstein"),
    "correlation3": get("correlation", n=3),
    "correlation_triangle": get("correlation", n=4, metric="euclidean_cholesky", triangle=True),
    "hours": get("circle", period=24),
    "euclidean3": get("euclidean", dim=3),
    "wind": get("cylinder", period=360),
    "uneven_torus": get("torus", periods=(1, 2.5, 7)),
    "sphere1": get("sphere", dim=1),
    "sphere5": get("sphere", dim=5, radius=2.5),
    "projective1": get("projective", dim=1),
    "hyperbolic4": get("hyperbolic", dim=4),
    "spd1": get("spd", n=1),
    "spd3": get("spd", n=3),
    "log_euclidean3": get("spd", n=3, metric="log_euclidean"),
    "so2": get("special_orthogonal", n=2),
    "so4": get("special_orthogonal", n=4),
    "gr42": get("grassmannian", n=4, k=2),
    "gr32": get("grassmannian", n=3, k=2),
    "kendall5": get("kendall", k=5),
    "triangles_in_space": get("kendall", ambient_dim=3),
    "tetrahedra": get("kendall", k=4, ambient_dim=3),
    "kendall5_in_space": get("kendall", k=5, ambient_dim=3),
    "spd_triangle": get("spd", n=3, triangle=True),
    "spd_singular": get("spd", n=3, rank=2, axes=[[1, 0, 1], [-1, 1, 1], [0, -1, 1]]),
    "simplex2": get("simplex", parts=2),
    "fisher_rao": get("simplex", metric="fisher_rao"),
    "fisher_rao5": get("simplex", parts=5, metric="Fisher-Rao"),
    "planar_poses": get("poses", n=2, period=360),
    "half_space": get(
        "geomstats", space=geomstats_space("poincare_half_space.PoincareHalfSpace", 2)
    ),
    "rotation_vectors": get(
        "geomstats",
        space=geomstats_space("special_orthogonal.SpecialOrthogonal", 3, "vector"),
    ),
    "sphere_by_circle": mp.product("sphere", "circle"),
    "hours_by_earth": mp.product(get("circle", period=24), "earth"),
    "sphere_by_hyperbolic": mp.product(mp.scaled("sphere", 2), get("hyperbolic")),
    "small_rotations": mp.scaled("rotations", 1e-3),
    "large_nested": mp.scaled(mp.product("cylinder", "polar"), 1e4),
}


class BareSphere:
    """The unit sphere with only the six members, by the formulas that one would write first."""

    dim, n_coords, injectivity_radius, ricci_lower_bound = 2, 3, math.pi, 1.0

    def distance(self, a, b):
        return np.arccos(np.clip(np.sum(a * b, axis=-1), -1, 1))

    def volume_density(self, t, s):
        return np.sinc(BareSphere.distance(self, t, s) / np.pi)


class BareCircle:
    dim, n_coords, injectivity_radius, ricci_lower_bound = 1, 1, math.pi, 0.0

    def distance(self, a, b):
        return np.abs((a - b + np.pi) % (2 * np.pi) - np.pi)[..., 0]

    def volume_density(self, t, s):
        return np.ones(np.broadcast(t, s).shape[:-1])


class BareDisk:
    """The Poincaré disk, whose formulas make no sense outside it."""

    dim, n_coords, injectivity_radius, ricci_lower_bound = 2, 2, math.inf, -1.0

    def distance(self, a, b):
        room = (1 - np.sum(a * a, axis=-1)) * (1 - np.sum(b * b, axis=-1))
        return np.arccosh(np.maximum(1 + 2 * np.sum((a - b) ** 2, axis=-1) / room, 1))

    def volume_density(self, t, s):
        rho = BareDisk.distance(self, t, s) + 1e-100
        return np.sinh(rho) / rho


class BareSimplex:
    """Fisher–Rao shares. `repair` is what its formula does to the negative ones outside."""

    def __init__(self, parts, repair=np.asarray):
        self.dim, self.n_coords, self.repair = parts - 1, parts, repair
        self.injectivity_radius, self.ricci_lower_bound = math.pi / 2, parts - 2.0
        self.volume = get("sphere", dim=self.dim).volume / 2**parts

    def distance(self, a, b):
        return np.arccos(np.minimum(np.sqrt(self.repair(a) * self.repair(b)).sum(axis=-1), 1))

    def volume_density(self, t, s):
        return np.sinc(self.distance(t, s) / np.pi) ** (self.dim - 1)

    def sample(self, n, rng):
        return rng.dirichlet(np.full(self.n_coords, 0.5), n)


class BareQuantiles:
    """Ascending quantiles with the 2-Wasserstein distance: a narrow, flat, convex cone."""

    injectivity_radius, ricci_lower_bound = math.inf, 0.0

    def __init__(self, count):
        self.dim = self.n_coords = count

    def distance(self, a, b):
        return np.sqrt(np.mean((a - b) ** 2, axis=-1))

    def volume_density(self, t, s):
        return unit_density(t, s)

    def check_points(self, points):
        if len(rows := np.flatnonzero((np.diff(points, axis=1) < 0).any(axis=1))):
            raise mp.PointError("quantiles must ascend", rows[0])
        return points

    def sample(self, n, rng):
        quantiles = np.sort(rng.normal(size=(n, self.dim)), axis=1)
        return quantiles * rng.lognormal(0, 0.3, (n, 1)) + rng.normal(size=(n, 1))


class BareStar:
    """Rays from one junction; a point is the number of a ray and the distance along it."""

    dim, n_coords, injectivity_radius, ricci_lower_bound = 1, 2, math.inf, -math.inf

    def __init__(self, ray_count):
        self.ray_count = ray_count

    def distance(self, a, b):
        return np.abs(a[..., 1] + np.where(a[..., 0] == b[..., 0], -1, 1) * b[..., 1])

    def volume_density(self, t, s):
        return unit_density(t, s)

    def sample(self, n, rng):
        return np.c_[rng.integers(self.ray_count, size=n), rng.random(n)]


class Altered:
    """Some of a manifold's members, a few of them replaced."""

    def __init__(self, manifold, keep=(), **changes):
        vars(self).update(
            {name: getattr(manifold, name) for name in [*REQUIRED_MEMBERS, *keep]} | changes
        )


# Too large for the tests that run on the whole zoo.
LARGE = {"sphere40": get("sphere", dim=40)}


def draw(name, seed, n=400):
    return (ZOO | LARGE)[name].sample(n, np.random.default_rng(seed))


def unit_density(t, s):
    return np.ones(np.broadcast(t, s).shape[:-1])


def chord(a, b):
    return np.linalg.norm(a - b, axis=-1)


def _bare(name, **changes):
    return Altered((ZOO | LARGE)[name], **changes), name


def _rough(name, distance=None, **changes):
    """Distances that are off by up to 2%, erratically, and say so."""

    def rough(a, b):
        jitter = np.sin(1e4 * (a.sum(axis=-1) + 2 * b.sum(axis=-1)))
        return (distance or ZOO[name].distance)(a, b) * (1 + 0.02 * jitter)

    return _bare(name, distance=rough, distance_tolerance=0.02, **changes)


def _joined(name, join):
    """A product's distance, with its factors' distances joined in the wrong way."""
    parts = factors_of(ZOO[name])
    return lambda a, b: join([part.distance(a[..., own], b[..., own]) for part, own in parts], 0)


def _informational(path, *arguments, **constants):
    import_geomstats()
    module, name = f"geomstats.information_geometry.{path}".rsplit(".", 1)
    space = getattr(importlib.import_module(module), name)(*arguments)
    return get("geomstats", space=space, **constants), None


def _power_of_density(name, power):
    return _bare(name, volume_density=lambda t, s: ZOO[name].volume_density(t, s) ** power)


def _doubled_radius(name):
    return _bare(name, injectivity_radius=2 * ZOO[name].injectivity_radius, ricci_lower_bound=0.0)


def _raised_ricci(name):
    bound = ZOO[name].ricci_lower_bound
    return _bare(name, ricci_lower_bound=bound + 0.1 * (abs(bound) or 1))


# Each is a manifold and, unless it has a sampler, the name of one that has the same points.
CORRECT = {
    "bare_sphere": (BareSphere(), "sphere"),
    "bare_circle": (BareCircle(), "circle"),
    "bare_disk": (BareDisk(), "geomstats"),
    "bare_earth": _bare("earth"),
    "bare_polar": _bare("polar"),
    "bare_spd": _bare("spd"),
    "bare_hyperboloid": _bare("hyperbolic"),
    "bare_kendall": _bare("kendall"),
    "modest_sphere": _bare("sphere", injectivity_radius=1.0, ricci_lower_bound=-1.0),
    "modest_circle": _bare("circle", injectivity_radius=0.1),
    "bare_sphere40": _bare("sphere40"),
    "bare_simplex": (BareSimplex(3), None),
    "clipped_simplex": (BareSimplex(3, partial(np.maximum, 0)), None),
    "mirrored_simplex": (BareSimplex(5, np.abs), None),
    "quantile_cone": (BareQuantiles(19), None),
    "normal": _informational(
        "normal.UnivariateNormalDistributions", injectivity_radius=math.inf, ricci_lower_bound=-0.5
    ),
    "multinomial": _informational(
        "multinomial.MultinomialDistributions", 2, 1, injectivity_radius=3, ricci_lower_bound=0.25
    ),
}
GRAPHS = {f"star{count}": (BareStar(count), None) for count in (2, 3, 40)}
APPROXIMATE = {f"rough_{name}": _rough(name) for name in ["sphere", "circle", "torus", "polar"]}

# The same, followed by a law that must fail.
BROKEN = {
    **{
        f"unit_density_{name}": (*_bare(name, volume_density=unit_density), "density_value")
        for name in ["sphere", "earth", "rotations", "hyperbolic", "geomstats", "spd"]
    },
    **{
        f"wrong_exponent_{name}": (*_power_of_density(name, power), "density_value")
        for name, power in [("sphere", 2), ("sphere5", 5 / 4), ("hyperbolic4", 2 / 3)]
    },
    "chord_sphere": (*_bare("sphere", distance=chord), "distance_is_geodesic"),
    "chord_sphere40": (*_bare("sphere40", distance=chord), "distance_is_geodesic"),
    "rough_chord": (*_rough("sphere", chord), "distance_is_geodesic"),
    **{
        f"dim_{dim}_{name}": (*_bare(name, dim=dim, ricci_lower_bound=0.0), "dimension")
        for name, dim in [
            ("sphere", 1),
            ("torus", 1),
            ("sphere5", 4),
            ("sphere40", 39),
            ("special_orthogonal", 4),
            ("kendall", 3),
        ]
    },
    "dim_3_sphere": (Altered(BareSphere(), dim=3), "sphere", "dimension"),
    **{
        f"rough_dim_{dim}": (*_rough("sphere", dim=dim, ricci_lower_bound=0.0), "dimension")
        for dim in [1, 3]
    },
    **{
        f"{join.__name__}_{name}": (
            *_bare(name, distance=_joined(name, join)),
            "distance_is_riemannian",
        )
        for name in ["torus", "sphere_by_circle", "hours_by_earth"]
        for join in [np.sum, np.max]
    },
    "rough_sum": (*_rough("torus", _joined("torus", np.sum)), "distance_is_riemannian"),
    "chord_circle": (
        *_bare("circle", distance=lambda a, b: 2 * np.abs(np.sin((a - b)[..., 0] / 2))),
        "distance_is_geodesic",
    ),
    "unwrapped_circle": (*_bare("circle", distance=chord), "angles_wrap"),
    "unwrapped_cylinder": (*_bare("cylinder", distance=chord), "angles_wrap"),
    "reduced_but_unwrapped": (
        *_bare("hours", distance=lambda a, b: chord(a % 24, b % 24)),
        "angles_wrap",
    ),
    **{
        f"doubled_radius_{name}": (*_doubled_radius(name), "injectivity_radius")
        for name in ["circle", "cylinder", "uneven_torus", "sphere", "earth", "rotations", "gr42"]
    },
    "endless_circle": (*_bare("circle", injectivity_radius=math.inf), "injectivity_radius"),
    **{
        f"raised_ricci_{name}": (*_raised_ricci(name), "ricci_bound")
        for name in ["sphere", "torus", "hyperbolic", "spd3", "kendall5", "sphere_by_circle"]
    },
    "embedding_with_a_seam": (*_bare("circle", embed=lambda p: p % (2 * np.pi)), "embedding"),
    "embedding_ignores_sign": (*_bare("projective", embed=lambda p: p), "embedding"),
    "embedding_stretches": (*_bare("sphere", embed=lambda p: 1.01 * p), "embedding"),
    "raw_hyperboloid_embedding": (*_bare("hyperbolic", embed=lambda p: p), "embedding"),
}
