import math
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from manifold_zoo import (
    APPROXIMATE,
    BROKEN,
    CORRECT,
    GRAPHS,
    ZOO,
    Altered,
    BareQuantiles,
    BareSimplex,
    BareSphere,
    BareStar,
    chord,
    draw,
)

import manifold_plm as mp
from manifold_plm.cli import main
from manifold_plm.geometry import registry
from manifold_plm.testing import LAWS, NotVerifiedWarning, check_manifold, law_tests

SHAPE = {"dimension", "distance_is_riemannian", "distance_is_geodesic"}
NEED_NUDGES = SHAPE | {"injectivity_radius", "density_value", "ricci_bound"}
SPHERE, POLAR = ZOO["sphere"], ZOO["polar"]

test_each_law_is_a_case = law_tests(mp.product("polar", "circle"))


@pytest.mark.parametrize("name", ZOO)
def test_every_manifold_conforms(name):
    report = check_manifold(ZOO[name])
    bounded = name.startswith(("fisher_rao", "triangles"))  # no path is as long as the radius
    needed = NEED_NUDGES - {"injectivity_radius"} if bounded else NEED_NUDGES
    has_corners = ZOO[name].ricci_lower_bound == -math.inf
    assert (SHAPE | {"density_value"} if has_corners else needed) <= {*report.passed}
    assert sorted([*report.passed, *report.skipped]) == sorted(LAWS)


@pytest.mark.parametrize("name", CORRECT)
def test_six_members_are_enough_to_be_checked(name):
    manifold, home = CORRECT[name]
    for seed in range(3 if manifold.dim < 10 else 1):
        report = check_manifold(manifold, home and draw(home, seed), seed=seed, strict=True)
        # A boundary, or the range of few points in many dimensions, ends paths short of the radius.
        far = {"injectivity_radius"} if home in (None, "sphere40") else set()
        assert (NEED_NUDGES - far).issubset(report.passed)
        assert "embedding" in report.skipped


def test_probes_stay_inside_a_boundary():
    def shares_only(shares):
        assert (shares >= 0).all()
        return shares

    assert check_manifold(BareSimplex(4, shares_only)).verified


@pytest.mark.parametrize("name", APPROXIMATE)
def test_approximate_distances_pass_only_when_declared(name):
    manifold, home = APPROXIMATE[name]
    with pytest.warns(NotVerifiedWarning, match="taken on trust"):
        report = check_manifold(manifold, draw(home, 0))
    assert SHAPE.issubset(report.passed)
    assert report.unverified == ("density_value",)
    for understated in [Altered(manifold), Altered(manifold, distance_tolerance=0.002)]:
        with pytest.raises(AssertionError, match="- distance_symmetry: "):
            check_manifold(understated, draw(home, 0))


@pytest.mark.parametrize("name", GRAPHS)
def test_metric_graph_with_six_members_is_verified(name):
    assert check_manifold(GRAPHS[name][0]).verified


@pytest.mark.parametrize("manifold", [BareQuantiles(19), BareStar(40)], ids=["cone", "graph"])
def test_incorrect_geometry_fails_in_a_cone_and_on_a_graph(manifold):
    members = [name for name in ("sample", "check_points") if hasattr(manifold, name)]
    density = {"volume_density": lambda t, s: 1 + manifold.distance(t, s) ** 2}
    with pytest.raises(AssertionError, match="- density_value: "):
        check_manifold(Altered(manifold, members, **density))
    with pytest.raises(AssertionError, match="- distance_is_geodesic: "):
        check_manifold(
            Altered(manifold, members, distance=lambda a, b: np.tanh(manifold.distance(a, b)))
        )


def test_density_of_approximate_distances_is_verified_only_by_convention_or_by_factor():
    mesh = Altered(ZOO["mesh"], ["sample", "distance_tolerance"])
    incorrect = Altered(mesh, vars(mesh), volume_density=lambda t, s: 1 + chord(t, s) ** 2)
    with pytest.warns(NotVerifiedWarning, match="taken on trust"):
        assert check_manifold(incorrect).unverified == ("density_value",)
    law_tests(mp.product(mesh, SPHERE), strict=True)("density_value")
    flat_sphere = Altered(SPHERE, ["sample"], volume_density=POLAR.volume_density)
    with pytest.raises(AssertionError, match="θ that the distance implies"):
        law_tests(mp.product(mesh, flat_sphere))("density_value")


@pytest.mark.parametrize("member", ["compute_laplacian_eigenpairs", "build_interpolation_matrix"])
def test_incorrectly_scaled_laplacian_fails(member):
    network = mp.get_manifold("network", edges=[(0, 1)], lengths=[2])
    graph = network.working_manifold
    members = {
        "compute_laplacian_eigenpairs": graph.compute_laplacian_eigenpairs,
        "build_interpolation_matrix": graph.build_interpolation_matrix,
    }
    law_tests(Altered(network, ["sample", "volume"], **members))("laplacian")
    members[member] = {
        "compute_laplacian_eigenpairs": lambda k: [
            2 * a for a in graph.compute_laplacian_eigenpairs(k)
        ],
        "build_interpolation_matrix": lambda points: 2 * graph.build_interpolation_matrix(points),
    }[member]
    with pytest.raises(AssertionError, match="laplacian: "):
        law_tests(Altered(network, ["sample", "volume"], **members))("laplacian")


def test_many_small_pieces_do_not_change_the_verdict():
    islands = [shapely.box(2 + k, 0, 2.1 + k, 0.1) for k in range(12)]
    assert check_manifold(
        mp.get_manifold("region", boundary=shapely.union_all([shapely.box(0, 0, 1, 1), *islands]))
    ).verified
    lines = [[(k, 0), (k + 0.5, 1), (k, 2)] for k in range(8)]
    assert check_manifold(mp.get_manifold("network", lines=lines)).verified


def test_a_tolerance_carries_over_and_has_limits():
    rough, points = APPROXIMATE["rough_sphere"][0], draw("sphere", 0)
    assert mp.scaled(mp.product("circle", rough), 2).distance_tolerance == 0.02
    with pytest.warns(NotVerifiedWarning, match="can hide any fault"):
        check_manifold(Altered(rough, distance_tolerance=0.4), points)
    with pytest.warns(NotVerifiedWarning, match="too far apart"):
        check_manifold(rough, points[:100])
    with pytest.raises(mp.InputError, match="distance_tolerance must be"):
        check_manifold(Altered(rough, distance_tolerance=5), points)


@pytest.mark.parametrize("name", BROKEN)
def test_broken_geometry_fails_with_a_counterexample(name):
    manifold, home, law = BROKEN[name]
    with pytest.raises(AssertionError, match=f"\n- {law}: .*counterexample"):
        check_manifold(manifold, draw(home, 0))


def refuse_everything(*arguments):
    raise mp.PointError("no", 0)


def global_sample(n, rng):
    np.random.random()  # noqa: NPY002
    return SPHERE.sample(n, rng)


def lossy(a, b):
    return np.where(np.sum(a * b, axis=-1) < -1 + 1e-14, np.nan, SPHERE.distance(a, b))


FAULTS = [
    ("constants", {"injectivity_radius": 2 * math.pi}),
    ("constants", {"dim": 2.0}),
    ("broadcasting", {"distance": lambda a, b: np.atleast_1d(SPHERE.distance(a, b))}),
    ("broadcasting", {"volume_density": lambda t, s: 1.0}),
    ("distance_is_finite", {"distance": lossy, "keep": ["check_points"]}),
    ("distance_identity", {"distance": lambda a, b: SPHERE.distance(a, b) + 0.01}),
    ("distance_symmetry", {"distance": lambda a, b: SPHERE.distance(a, b) * (2 + a[..., 0])}),
    ("triangle_inequality", {"distance": lambda a, b: SPHERE.distance(a, b) ** 2}),
    ("density_on_diagonal", {"volume_density": lambda t, s: 0.9 * SPHERE.volume_density(t, s)}),
    ("density_symmetry", {"volume_density": lambda t, s: 2 + t[..., 0] + 0 * s[..., 0]}),
    ("normal_coordinates_length", {"normal_coordinates": lambda a, b: (b - a)[..., :2]}),
    (
        "normal_coordinates_direction",
        {"normal_coordinates": lambda a, b: np.abs(SPHERE.normal_coordinates(a, b))},
    ),
    ("embedding", {"embed": lambda points: points - points.mean(axis=0)}),
    (
        "adapted_embedding",
        {"embedding_for": lambda near: partial(SPHERE.normal_coordinates, near[0])},
    ),
    ("diameter", {"diameter": 3.0}),
    ("volume", {"volume": 1.15 * SPHERE.volume, "keep": ["sample"]}),
    ("sampling", {"sample": global_sample}),
    ("sampling", {"sample": lambda n, rng: SPHERE.sample(n, np.random.default_rng(0))}),
    ("point_checks", {"check_points": lambda points: points}),
    ("gap_filling", {"fill_gaps": np.nan_to_num}),
    ("sample_checks", {"check_sample": refuse_everything}),
    ("coordinate_names", {"coordinate_names": ("x", "y")}),
    ("factors", {"factors": (ZOO["circle"], POLAR)}),
    ("working_form", {"to_working": np.asarray, "working_manifold": ZOO["projective"]}),
    ("chart", {"chart": POLAR.chart}),
]


@pytest.mark.parametrize(("law", "changes"), FAULTS, ids=[law for law, _ in FAULTS])
def test_each_law_can_fail(law, changes):
    state = np.random.get_state()  # noqa: NPY002
    with pytest.raises(AssertionError, match=f"\n- {law}: "):
        check_manifold(Altered(SPHERE, **changes), draw("sphere", 0))
    np.random.set_state(state)  # noqa: NPY002


class Forgetful(BareSphere):
    def __reduce__(self):
        return mp.get_manifold, ("projective",)


def test_a_copy_that_differs_fails():
    with pytest.raises(AssertionError, match="- pickling: "):
        check_manifold(Forgetful(), draw("sphere", 0))


@pytest.mark.parametrize(
    ("points", "reason"),
    [
        (draw("sphere", 0, n=12), "distinct points"),
        (np.pad(draw("sphere1", 0), ((0, 0), (0, 1))), "spread in every direction"),
    ],
    ids=["few", "equator"],
)
def test_what_cannot_be_checked_is_not_verified(points, reason):
    with pytest.warns(NotVerifiedWarning, match=reason):
        report = check_manifold(BareSphere(), points)
    assert not report.verified
    assert reason in report.skipped["density_value"]
    assert str(report).startswith("not verified (density_value, dimension")
    with pytest.raises(AssertionError, match=f"(?s)is not verified.*{reason}"):
        check_manifold(BareSphere(), points, strict=True)
    with pytest.raises(AssertionError, match="is not verified"):
        law_tests(BareSphere(), points, strict=True)("dimension")
    with pytest.warns(NotVerifiedWarning), pytest.raises(pytest.skip.Exception):
        law_tests(BareSphere(), points)("dimension")


def test_the_command_has_a_status_for_each_verdict(capsys, monkeypatch):
    monkeypatch.setattr(
        registry, "_registered", {"thin": lambda: Altered(SPHERE, ["sample"], dim=1)}
    )
    assert main(["check", "sphere"]) == 0
    assert capsys.readouterr().out.startswith("verified")
    assert main(["check", "euclidean", "dim=130"]) == 3
    assert capsys.readouterr().out.startswith("not verified")
    assert main(["check", "thin"]) == 1


def test_a_manifold_need_not_pickle():
    unpicklable = Altered(SPHERE, distance=lambda a, b: SPHERE.distance(a, b))
    assert "pickling" in check_manifold(unpicklable, draw("sphere", 0)).skipped


def test_points_in_a_small_cap_are_enough():
    cap = SPHERE.embed(draw("sphere", 0)) * 0.1 + [0, 0, 1]
    cap /= np.linalg.norm(cap, axis=1, keepdims=True)
    assert "density_value" in check_manifold(BareSphere(), cap).passed


@pytest.mark.parametrize(
    ("manifold", "points", "message"),
    [
        (BareSphere(), None, "pass points="),
        (BareSphere(), np.ones((10, 2)), r"shape \(n, 3\)"),
        (BareSphere(), np.full((10, 3), np.nan), "finite"),
        (SimpleNamespace(dim=2), None, "lacks n_coords"),
    ],
)
def test_unusable_arguments(manifold, points, message):
    with pytest.raises(mp.InputError, match=message):
        check_manifold(manifold, points)
