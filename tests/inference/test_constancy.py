import numpy as np
import pytest

import manifold_plm as mp


def sphere_data(n, seed):
    rng = np.random.default_rng(seed)
    t = rng.normal(size=(n, 3))
    t /= np.linalg.norm(t, axis=1, keepdims=True)
    x = t[:, 0] + 0.5 * rng.normal(size=n)
    return 2 * x + rng.standard_t(3, n), x, t


@pytest.mark.parametrize(
    "g",
    [lambda t: 0.5 * t[:, 2], lambda t: 8 * (t[:, 1] > 0.95), lambda t: np.sin(7 * t[:, 2])],
    ids=["broad", "spike", "ripples"],
)
def test_patterns_of_any_scale_are_found(g):
    y, x, t = sphere_data(800, 0)
    assert mp.fit(y + g(t), x, t, "sphere").constant_test().pvalue <= 0.01


def test_bandwidth_row_order_and_units_do_not_matter():
    y, x, t = sphere_data(400, 1)
    expected = mp.fit(y, x, t, "sphere", "ls", 0.5).constant_test()
    found = mp.fit(1e3 * y[::-1] + 7, x[::-1] / 50, t[::-1], "sphere", "ls", 2.0).constant_test()
    assert found.pvalue == expected.pvalue > 0.01
    assert found.statistic == pytest.approx(expected.statistic)


def test_the_unit_of_a_factor_does_not_matter():
    y, x, t = sphere_data(400, 2)
    first, second = (
        mp.fit(y, x, np.c_[3 + 3 * t[:, 1], unit * t[:, 2]], "cylinder", "ls", (2, unit))
        for unit in (1, 1000)
    )
    assert first.constant_test().pvalue == second.constant_test().pvalue


def test_cluster_effects_are_not_taken_for_g():
    groups, plain, clustered = np.arange(400) // 10, [], []
    for seed in range(20):
        y, x, t = sphere_data(400, seed)
        y, t = y + np.random.default_rng(seed).normal(size=40)[groups], t[10 * groups]
        for found, labels in ((plain, None), (clustered, groups)):
            result = mp.fit(y, x, t, "sphere", "ls", 2.0, groups=labels, time=False)
            found.append(result.constant_test().pvalue <= 0.05)
    assert sum(plain) >= 15 and sum(clustered) <= 3


def test_an_exact_line_has_a_constant_g():
    _, x, t = sphere_data(100, 3)
    assert mp.fit(2 * x + 3, x, t, "sphere").constant_test().pvalue > 0.05
