import numpy as np

import manifold_plm as mp
from manifold_plm.testing import law_tests

test_laws = law_tests("gaussian")


def test_fit_by_name():
    rng = np.random.default_rng(0)
    t = mp.get_manifold("gaussian").sample(500, rng)
    x = t[:, 0] + rng.normal(size=500)
    y = 2 * x + np.sin(t[:, 0]) + np.log(t[:, 1]) + 0.3 * rng.normal(size=500)
    y[:25] += 20
    assert abs(mp.fit(y, x, t, manifold="gaussian").params.iloc[0] - 2) < 0.1
