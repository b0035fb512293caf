"""Run outside the checkout, where the wheel is installed with the extra `geomstats`."""

from importlib.metadata import version

import numpy as np

import manifold_plm as mp

assert "site-packages" in mp.__file__

rng, row_count = np.random.default_rng(0), 500
observations = rng.normal(size=(row_count, 10, 2))
covariances = observations.mT @ observations / 10
x, g = rng.normal(size=row_count), np.linalg.slogdet(covariances).logabsdet
y = 2 * x + g + 0.1 * rng.standard_t(2, row_count)

result = mp.fit(y, x, covariances, "spd")
beta, g_error = result.params["x1"], np.median(np.abs(result.g(covariances) - g))
print(f"spd, geomstats {version('geomstats')}: beta = {beta:.3f}; error of g = {g_error:.3f}")
assert abs(beta - 2) < 0.05
assert g_error < 0.05
