import numpy as np
import pandas as pd
import pytest

import manifold_plm as mp

SCALES = {
    "fitted value": lambda x, t: 1 + 0.5 * (3 * x[:, 0] + 2 * np.sin(t) + 2),
    "place": lambda x, t: np.exp(0.8 * np.cos(t)),
    "a covariate without effect": lambda x, t: 1 + 3 * x[:, 1],
}


def uneven_data(n, seed, scale):
    rng = np.random.default_rng(seed)
    x = np.c_[rng.uniform(0, 2, n), rng.integers(2, size=n)]
    t = rng.uniform(0, 2 * np.pi, n)
    return 3 * x[:, 0] + 2 * np.sin(t) + scale(x, t) * rng.normal(size=n), x, t


@pytest.mark.parametrize("driver", SCALES)
def test_the_local_scale_and_the_intervals_follow_the_errors(driver):
    y, x, t = uneven_data(3000, 0, SCALES[driver])
    result = mp.fit(y, x, t, "circle")
    assert np.abs(np.log(result.local_scale / SCALES[driver](x, t))).mean() < 0.1
    assert result.outliers()["response"].sum() <= 10

    y, x, t = uneven_data(8000, 1, SCALES[driver])
    interval = result.predict_interval(x, t, alpha=0.1)
    inside = (interval["lower"] <= y) & (y <= interval["upper"])
    quarters = pd.qcut(SCALES[driver](x, t), 4, duplicates="drop")
    assert inside.groupby(quarters, observed=True).mean().between(0.86, 0.94).all()


def test_errors_of_equal_variance_get_nearly_one_scale():
    scale = mp.fit(*uneven_data(1000, 2, lambda x, t: 2.0), "circle").local_scale
    assert scale.between(1.6, 2.4).all()


def test_intervals_take_the_skew_of_the_errors():
    y, x, t = uneven_data(3000, 3, lambda x, t: 0.0)
    result = mp.fit(y + np.random.default_rng(4).exponential(size=3000), x, t, "circle")
    interval = result.predict_interval(x, t, alpha=0.1)
    assert (interval["lower"] - y).mean() == pytest.approx(-np.log(0.95), abs=0.1)
    assert (interval["upper"] - y).mean() == pytest.approx(-np.log(0.05), abs=0.25)


def test_intervals_after_groups_hold_for_new_groups():
    def draw(seed):
        rng, groups = np.random.default_rng(seed), np.arange(1000) // 10
        t, effect = rng.uniform(0, 2 * np.pi, 100), rng.normal(size=100)
        return effect[groups] + 0.1 * rng.normal(size=1000), t[groups], groups

    y, t, groups = draw(5)
    result = mp.fit(y, None, t, "circle", "ls", 0.15, groups=groups)
    y, t, _ = map(np.concatenate, zip(*map(draw, range(6, 16)), strict=True))
    interval = result.predict_interval(t=t, alpha=0.1)
    assert 0.82 < np.mean((interval["lower"] <= y) & (y <= interval["upper"])) < 0.97


@pytest.mark.parametrize("method", ["mm", "gm", "ls"])
def test_each_outlier_is_listed_under_its_label_with_its_reason(method):
    rng = np.random.default_rng(6)
    data = pd.DataFrame(rng.uniform(0, 6, (400, 3)), range(1000, 1400), ["x", "angle", "speed"])
    data.loc[1007, "x"] = 40
    data["y"] = data["x"] + np.sin(data["angle"]) + rng.uniform(-1, 1, 400)
    data.loc[1003, "y"] += 15
    data.loc[1011, "speed"] = 1048
    table = mp.fit_formula("y ~ x + cylinder(angle, speed)", data, method=method).outliers()
    assert table.loc[1003, "reason"] == "response" and table.loc[1003, "z"] > 10
    assert table.loc[1007, "leverage"] and table.loc[1011, "isolated"]
    assert (table["row"] == table.index - 1000).all() and len(table) <= 6


def test_a_rare_level_is_not_leverage():
    y, x, t = uneven_data(400, 7, lambda x, t: 1.0)
    x[:, 1] = np.arange(400) < 12
    assert not mp.fit(y, x, t, "circle").outliers()["leverage"].any()


def test_an_exact_fit_has_one_outlier_and_finite_reports():
    _, x, t = uneven_data(200, 8, lambda x, t: 0.0)
    y = 2 * x[:, 0] + 3
    y[17] = 1000
    result = mp.fit(y, x[:, 0], t, "circle")
    assert result.outliers().index.tolist() == [17]
    assert "nan" not in str(result.summary())
    np.testing.assert_allclose(result.g_band(t, simultaneous=True)[["lower", "upper"]], 3, 1e-5)
