"""Run outside the checkout, where only the wheel and the example plugin are installed."""

import pydoc
from importlib.metadata import distribution, version
from importlib.util import find_spec

import numpy as np

import manifold_plm as mp
from manifold_plm.testing import check_manifold

print("NumPy", version("numpy"))
assert "site-packages" in mp.__file__
for absent in ["geomstats", "sklearn", "matplotlib", "plugins", "tests"]:
    assert find_spec(absent) is None, absent
assert "fit_formula" in pydoc.render_doc(mp)  # help() must not resolve an optional import

built_in = distribution("manifold-plm").entry_points.select(group="manifold_plm.manifolds").names
(example,) = set(mp.available_manifolds()) - built_in
rng = np.random.default_rng(0)
for name in ["sphere", example]:
    manifold = mp.get_manifold(name)
    t, x = manifold.sample(500, rng), rng.normal(size=500)
    y = 2 * x + np.cos(manifold.distance(t[0], t)) + 0.1 * rng.standard_t(2, 500)
    beta = mp.fit(y, x, t, name).params["x1"]
    print(f"{name}: beta = {beta:.3f}; {check_manifold(name)}")
    assert abs(beta - 2) < 0.05

try:
    mp.get_manifold("hyperbolic")
except mp.PluginError as error:
    assert "pip install" in str(error), error
else:
    raise AssertionError("hyperbolic loaded without geomstats")
