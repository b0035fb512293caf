import ast
import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from manifold_zoo import BareSphere

import manifold_plm as mp
from manifold_plm.geometry import registry
from manifold_plm.testing import check_manifold

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def fresh_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    yield
    registry._installed.cache_clear()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay out a distribution's metadata as an installer would."""

    def install(package, *entries):
        folder = tmp_path / f"{package}-1.0.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\n")
        (folder / "entry_points.txt").write_text("\n".join([f"[{registry.GROUP}]", *entries]))
        monkeypatch.syspath_prepend(tmp_path)
        registry._installed.cache_clear()

    return install


def run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_unknown_names_and_options_list_the_valid_ones():
    with pytest.raises(mp.InputError, match="'spere'.*circle, correlation.*sphere"):
        mp.get_manifold("spere")
    with pytest.raises(mp.InputError, match="'size'.*options are: dim, radius"):
        mp.get_manifold("sphere", size=2)
    with pytest.raises(mp.InputError, match="options are: none"):
        mp.get_manifold("earth", radius=1)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("circle", {"period": 0}),
        ("cylinder", {"period": "360"}),
        ("polar", {"period": np.nan}),
        ("torus", {"periods": 360}),
        ("euclidean", {"dim": 1.5}),
        ("sphere", {"radius": -1}),
        ("rotations", {"scalar_first": "no"}),
        ("spd", {"metric": "bures"}),
        ("grassmannian", {"n": 2, "k": 2}),
        ("kendall", {"k": 2}),
        ("kendall", {"ambient_dim": 4}),
        ("poses", {"n": 4}),
        ("simplex", {"metric": "euclidean"}),
        ("spd", {"rank": 1}),
    ],
)
def test_impossible_options_are_named(name, options):
    with pytest.raises(mp.InputError, match=f"^{next(iter(options))} "):
        mp.get_manifold(name, **options)


@pytest.mark.parametrize(
    ("name", "n_coords", "dim"),
    [
        ("euclidean", 3, 3),
        ("torus", 3, 3),
        ("sphere", 4, 3),
        ("projective", 4, 3),
        ("hyperbolic", 5, 4),
        ("spd", 9, 6),
        ("special_orthogonal", 16, 6),
        ("grassmannian", 16, 3),
        ("kendall", 10, 6),
        ("kendall", 15, 8),
        ("spd", 6, 6),
        ("simplex", 4, 3),
        ("poses", 3, 3),
        ("poses", 7, 6),
    ],
)
def test_options_follow_from_the_number_of_coordinates(name, n_coords, dim):
    manifold = registry.resolve_manifold(name, n_coords)
    assert (manifold.n_coords, manifold.dim) == (n_coords, dim)


def test_given_options_win_over_inferred_ones():
    assert registry.resolve_manifold("sphere", 4, dim=5).dim == 5


def test_objects_are_checked_and_passed_through():
    sphere = BareSphere()
    assert registry.resolve_manifold(sphere) is sphere
    with pytest.raises(mp.InputError, match="an instance"):
        registry.resolve_manifold(BareSphere)
    with pytest.raises(mp.InputError, match="lacks dim.*one of: circle"):
        registry.resolve_manifold(None)
    with pytest.raises(mp.InputError, match="go with a name"):
        registry.resolve_manifold(sphere, 3, radius=2)


def test_a_factory_s_own_type_error_is_not_blamed_on_the_options():
    mp.register_manifold("faulty", lambda size: len(size))
    with pytest.raises(TypeError, match="has no len"):
        mp.get_manifold("faulty", size=1)


def test_registering():
    mp.register_manifold("ball", BareSphere)
    assert "ball" in mp.available_manifolds()
    assert isinstance(mp.get_manifold("ball"), BareSphere)
    with pytest.raises(mp.InputError, match="replace=True"):
        mp.register_manifold("sphere", BareSphere)
    mp.register_manifold("sphere", BareSphere, replace=True)
    assert isinstance(mp.get_manifold("sphere"), BareSphere)
    with pytest.raises(mp.InputError, match="identifier"):
        mp.register_manifold("my ball", BareSphere)
    with pytest.raises(mp.InputError, match="class or function"):
        mp.register_manifold("other", BareSphere())


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("absent_module:Thing", "package faulty.*No module named 'absent_module'"),
        ("math:Thing", "package faulty.*no attribute"),
        ("math:pi", "not a class or function"),
        ("argparse:Namespace", "lacks dim"),
    ],
)
def test_a_broken_plugin_spares_the_others(install, target, message):
    install("faulty", f"bad = {target}", "good = manifold_zoo:BareSphere")
    assert {"bad", "good"} <= set(mp.available_manifolds())
    with pytest.raises(mp.PluginError, match=message):
        mp.get_manifold("bad")
    assert mp.get_manifold("good").dim == mp.get_manifold("sphere").dim


def test_a_name_claimed_twice_names_both_packages(install):
    install("first", "twin = manifold_zoo:BareSphere")
    install("second", "twin = manifold_zoo:BareCircle")
    with pytest.raises(mp.PluginError, match="(?=.*package first)(?=.*package second)"):
        mp.get_manifold("twin")
    assert mp.get_manifold("circle").dim == 1
    mp.register_manifold("twin", BareSphere, replace=True)
    assert mp.get_manifold("twin").dim == 2


def test_the_example_plugin_conforms(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "plugins" / "example-plugin")
    gaussian = importlib.import_module("manifold_plm_gaussian").Gaussian()
    assert "density_value" in check_manifold(gaussian).passed


def test_a_backend_without_numpy_arrays_is_named():
    run("""
import os
import manifold_plm as mp

os.environ["GEOMSTATS_BACKEND"] = "pytorch"
try:
    mp.get_manifold("spd")
except mp.PluginError as error:
    assert "'pytorch'. Unset GEOMSTATS_BACKEND" in str(error)
else:
    raise SystemExit("it loaded")
""")


def test_geomstats_is_optional_and_leaves_no_trace():
    run("""
import logging, random, sys, warnings
import numpy as np
import manifold_plm as mp

assert "spd" in mp.available_manifolds()
assert not [name for name in sys.modules if name.startswith(("manifold_plm_plugins", "geomstats"))]

sys.modules["geomstats"] = None
mp.get_manifold("rotations")
for name in "hyperbolic spd special_orthogonal grassmannian kendall geomstats".split():
    try:
        mp.get_manifold(name)
    except mp.PluginError as error:
        assert "manifold-plm[geomstats]" in str(error)
    else:
        raise SystemExit(f"{name} loaded without geomstats")
del sys.modules["geomstats"]

def state():
    root, numpy = logging.getLogger(), np.random.get_state()
    return root.level, root.handlers[:], warnings.filters[:], random.getstate(), repr(numpy)

before = state()
assert type(mp.get_manifold("spd").space).__module__.startswith("geomstats.")
assert state() == before
assert not hasattr(np, "trapz")
assert not [finder for finder in sys.meta_path if "manifold_plm" in type(finder).__module__]
""")


@pytest.mark.parametrize("plain_import_first", [False, True])
def test_import_geomstats_enables_plain_imports(plain_import_first):
    """A plain import that failed earlier leaves some of geomstats' modules in `sys.modules`."""
    run(f"""
import contextlib, math
from manifold_plm_plugins.geomstats_import import import_geomstats

if {plain_import_first}:
    with contextlib.suppress(AttributeError, ImportError):
        import geomstats

import_geomstats()
import geomstats.backend as gs
from geomstats.geometry.hypersphere import Hypersphere

assert math.isclose(Hypersphere(2).metric.dist(*gs.eye(3)[:2]), math.pi / 2)
assert gs.trapz(gs.array([0.0, 1.0, 2.0])) == 2
""")


def imports(folder):
    """Yield the module and the name of everything imported by the files in a folder."""
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((alias.name, None) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((node.module or "", alias.name) for alias in node.names)


def test_the_core_imports_no_plugin():
    packages = {module.split(".")[0] for module, _ in imports("manifold_plm")}
    assert "numpy" in packages
    assert not packages & {"manifold_plm_plugins", "geomstats"}


def test_plugins_use_only_public_names():
    used = {pair for pair in imports("plugins") if pair[0].split(".")[0] == "manifold_plm"}
    public = {("manifold_plm", name) for name in [None, *mp.__all__]}
    assert used
    assert used <= public | {("manifold_plm.testing", "law_tests")}
