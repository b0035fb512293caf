"""Errors under slow noise, and with groups and time at once."""

import numpy as np
import pandas as pd
import pytest
from dependence import ar, panel, run

import manifold_plm as mp


def linear_fit(y, x, **options):
    return mp.fit(y, x, np.linspace(0, 1, len(y)), "euclidean", "ls", 1e6, **options)


@pytest.mark.parametrize(
    "scenario",
    ["rows in order, no time", "trend, hourly", "late step", "drifting slope", "sites and weather"],
)
def test_intervals_cover(scenario):
    found = run(scenario, 20)
    assert found["Coverage (%)"] >= 75 and found["Error / plain error"] > 2


def test_only_the_coefficient_that_gathers_slow_noise_pays_for_it():
    rng, n, ratios = np.random.default_rng(0), 4000, []
    lags = np.arange(1 - n, n)
    covariance = 0.1 * 0.985 ** np.abs(lags) + 0.9 * (lags == 0)
    for _ in range(12):
        x = np.c_[np.linspace(-1, 1, n), rng.normal(size=n)]
        y = np.sqrt(0.1) * ar(rng, n, 0.985) + np.sqrt(0.9) * rng.normal(size=n)
        result = mp.fit(y, x, rng.uniform(0, 6, n), "circle", time=range(n))
        truth = [np.correlate(c, c, "full") @ covariance / (c @ c) ** 2 for c in x.T]
        ratios.append(result.bse**2 / truth)
        reach = (result.conf_int()["upper"] - result.params) / result.bse
        assert reach["x1"] > 2.5 and result.wald_test("x1").pvalue == pytest.approx(
            result.pvalues["x1"]
        )
    assert np.mean(ratios, axis=0) == pytest.approx([1, 1], abs=0.35)
    assert np.linalg.eigvalsh(result.cov_params()).min() > 0


def test_variance_and_degrees_of_freedom_allow_for_what_a_step_absorbs():
    """For normal errors the variance is a quadratic form, whose moments dense algebra gives."""
    n, length = 240, 30
    x, y = 1.0 * (np.arange(n) >= 150), np.random.default_rng(1).normal(size=n)
    result = linear_fit(y, x, time=range(n), time_block=length)
    design = np.c_[np.ones(n), x]
    rest = np.eye(n) - design @ np.linalg.pinv(design)
    offsets = np.arange(n) / length - np.arange(n // length + 1)[:, None]
    sums = np.cos(np.pi / 2 * np.clip(offsets, -1, 1)) * np.linalg.pinv(design)[1] @ rest
    gram, plain = sums @ sums.T, np.linalg.inv(design.T @ design)[1, 1]
    expected = np.sum((sums @ y) ** 2) * plain / np.trace(gram)
    assert result.bse.iloc[0] ** 2 == pytest.approx(expected, rel=0.01)
    df = result.wald_test("x1").df_denom
    assert df == pytest.approx(np.trace(gram) ** 2 / np.sum(gram**2), rel=0.01)


def test_a_seasonal_g_takes_degrees_of_freedom_from_a_trend():
    rng, day = np.random.default_rng(2), np.arange(730)
    found = []
    for t in (day % 365 / 58.1, rng.uniform(0, 2 * np.pi, 730)):
        y = np.sin(t) + rng.normal(size=730)
        result = mp.fit(y, day >= 365, t, "circle", "ls", 0.3, time=day, time_block=45)
        found.append(result.wald_test("x1").df_denom)
    assert found[0] < 0.7 * found[1]


def test_two_way_errors_match_the_closed_form():
    ratios, lags = [], np.abs(np.subtract.outer(range(150), range(150)))
    for seed in range(40):
        data = panel(np.random.default_rng(seed), sites=20, steps=150)
        x = data["x"] - data["x"].mean()
        result = mp.fit(**data)
        by_time, by_site = (np.bincount(data[role], x) for role in ("time", "groups"))
        truth = by_time @ 0.8**lags @ by_time + 0.36 * by_site @ by_site + 0.25 * x @ x
        ratios.append(result.bse.iloc[0] ** 2 * (x @ x) ** 2 / truth)
    assert result.cov_type == "two-way" and np.mean(ratios) == pytest.approx(1, abs=0.3)


def test_weather_that_sites_share_cancels_from_their_differences():
    data = panel(np.random.default_rng(8), weather=3, own=0, sites=2, steps=400)
    y, site = data["y"] - np.sin(data["t"]), data["groups"]
    result = linear_fit(y, site, groups=site, time=data["time"])
    assert result.cov_params("serial").iloc[0, 0] == pytest.approx(0.5 / 400, rel=0.7)
    assert result.bse.iloc[0] ** 2 <= 1.01 * result.cov_params("sandwich").iloc[0, 0]


def test_groups_that_share_their_errors_count_by_their_totals():
    rng, groups = np.random.default_rng(9), np.arange(1200) // 40
    x = rng.normal(size=30)[groups] + 2 * rng.normal(size=1200)
    y = rng.normal(size=30)[groups] + 0.3 * rng.normal(size=1200)
    totals = np.bincount(groups, x - x.mean()) ** 2
    df = linear_fit(y, x, groups=groups).wald_test("x1").df_denom
    assert df == pytest.approx(totals.sum() ** 2 / np.sum(totals**2) - 1, rel=0.3)


def test_bands_and_the_bootstrap_see_the_weather_that_sites_share():
    data = panel(np.random.default_rng(3), own=0, sites=8, steps=150)
    both, sites = mp.fit(**data), mp.fit(**data | {"time": None})
    assert both.bse.iloc[0] > 2 * sites.bse.iloc[0]
    assert both.g_band([1.0])["se"].iloc[0] > 1.5 * sites.g_band([1.0])["se"].iloc[0]
    for kind in ("wild", "cluster"):
        assert both.bootstrap(30, kind).bse.iloc[0] == pytest.approx(both.bse.iloc[0], rel=0.5)


@pytest.mark.parametrize("shared", ["groups", "time"])
def test_folds_and_the_papers_search_follow_whichever_kind_leaks(shared):
    rng = np.random.default_rng(4)
    labels = {"groups": np.repeat(np.arange(20), 20), "time": np.tile(np.arange(20), 20)}
    t = rng.uniform(0, 6, 20)[labels[shared]] + 0.01 * rng.random(400)
    y = rng.normal(size=20)[labels[shared]] + 0.1 * rng.normal(size=400)
    both = mp.fit(y, None, t, "circle", "ls", **labels)
    assert both.bandwidth > 5 * mp.fit(y, None, t, "circle", "ls", time=False).bandwidth
    folds = mp.fit(y, None, t, "circle", "ls", 0.5, **labels).compare().folds
    assert (folds.groupby(labels[shared]).nunique() == 1).all()


@pytest.mark.parametrize("role", ["time", "groups"])
@pytest.mark.parametrize("name", ["a storm", "storm"])  # as the baseline, and not
def test_a_level_with_one_row_does_not_ruin_its_factors_test(role, name):
    rng, n = np.random.default_rng(5), 1500
    data = pd.DataFrame({"sky": rng.choice(["b", "c", "d"], n), "t": rng.uniform(0, 6, n)})
    data = data.assign(y=0.5 * (data.sky == "c") + rng.normal(size=n), block=np.arange(n) // 10)
    data.loc[700, "sky"] = name
    whole, rest = (
        mp.fit_formula("y ~ sky + circle(t)", rows, **{role: "block"}).term_tests().loc["sky"]
        for rows in (data, data.drop(700))
    )
    assert whole.df_num == 3 and whole.df_denom > 0.8 * rest.df_denom and whole.pvalue < 0.001


def test_a_factor_with_many_levels_can_be_tested_under_slow_noise():
    rng, n = np.random.default_rng(6), 1460
    data = pd.DataFrame({"month": np.arange(n) // 61 % 12, "t": rng.uniform(0, 6, n)})
    data["y"] = ar(rng, n, 0.9)
    test = mp.fit_formula("y ~ C(month) + circle(t)", data, time=range(n)).wald_test("C(month)")
    assert test.pvalue > 0.01


@pytest.mark.parametrize("method", ["gm", "ls"])
def test_the_papers_methods_have_right_errors_under_precision_weights(method):
    rng, n = np.random.default_rng(7), 1000
    weights, x = np.exp(1.2 * rng.normal(size=n)), rng.normal(size=n)
    y, t = rng.normal(size=n) / np.sqrt(weights), rng.uniform(0, 6, n)
    result = mp.fit(y, x, t, "circle", method, 3.0, weights=weights)
    assert result.bse.iloc[0] == pytest.approx((weights @ x**2) ** -0.5, rel=0.3)
