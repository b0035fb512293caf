"""With a window far wider than the data, "ls" is ordinary least squares, as in statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter

import manifold_plm as mp


def linear_fit(y, x, **options):
    return mp.fit(y, x, np.linspace(0, 1, len(y)), "euclidean", "ls", 1e6, **options)


def autoregression(rng, n, rho=0.8):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=n + 100))[100:]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    return x @ [1.0, -2.0, 0.1] + np.exp(x["a"] / 2) * rng.normal(size=300), x


def test_theorem_is_the_classical_covariance(data):
    y, x = data
    result, ols = linear_fit(y, x), sm.OLS(y, sm.add_constant(x)).fit()
    assert (result.edf, result.df_resid) == pytest.approx((1, ols.df_resid))
    np.testing.assert_allclose(
        result.cov_params("theorem"), ols.cov_params().iloc[1:, 1:], rtol=1e-6
    )
    np.testing.assert_allclose(result.conf_int(0.1, "theorem"), ols.conf_int(0.1)[1:], rtol=1e-6)
    table = result.summary(cov_type="theorem").coefficients
    np.testing.assert_allclose(table["P>|t|"], ols.pvalues[1:], rtol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
def test_sandwich_is_hc2(data, weighted):
    y, x = data
    weights = np.random.default_rng(2).uniform(0.2, 3, len(y)) if weighted else np.ones(len(y))
    wls = sm.WLS(y, sm.add_constant(x), weights).fit(cov_type="HC2")
    found = linear_fit(y, x, weights=weights).cov_params("sandwich")
    np.testing.assert_allclose(found, wls.cov_params().iloc[1:, 1:], rtol=1e-5)


def test_clustered_errors_are_those_of_statsmodels_but_for_leverage():
    rng = np.random.default_rng(3)
    groups = rng.integers(100, size=1000)
    x, y = rng.normal(size=(2, 100))[:, groups] + rng.normal(size=(2, 1000))
    result = linear_fit(y, x, groups=groups)
    ols = sm.OLS(y, sm.add_constant(x)).fit(cov_type="cluster", cov_kwds={"groups": groups})
    assert result.cov_type == "cluster"
    assert result.bse.iloc[0] == pytest.approx(ols.bse[1], rel=0.02)
    assert result.bse.iloc[0] > 1.5 * np.sqrt(result.cov_params("sandwich").iloc[0, 0])


@pytest.mark.parametrize("kept", [1.0, 0.5])
def test_serial_variance_matches_the_closed_form_across_gaps(kept):
    rng, ratios = np.random.default_rng(4), []
    for _ in range(25):
        time = np.flatnonzero(rng.uniform(size=600) < kept)
        x, y = (autoregression(rng, 600)[time] for _ in range(2))
        eta = x - x.mean()
        truth = eta @ 0.8 ** np.abs(time[:, None] - time) @ eta / (eta @ eta) ** 2
        ratios.append(linear_fit(y, x, time=time).cov_params().iloc[0, 0] / truth)
    assert np.mean(ratios) == pytest.approx(1, abs=0.15)


def test_lags_come_from_the_stamps_in_any_unit_and_order():
    rng = np.random.default_rng(5)
    x, y, order = autoregression(rng, 400), autoregression(rng, 400), rng.permutation(400)
    dates = pd.date_range("2020-01-01", periods=400, freq="h")
    expected = linear_fit(y, x, time=np.arange(400)).bse
    np.testing.assert_allclose(
        linear_fit(y[order], x[order], time=dates[order]).bse, expected, 1e-6
    )
    assert linear_fit(y, x, time=order).bse.iloc[0] < 0.7 * expected.iloc[0]


def test_a_level_with_one_row_is_as_uncertain_as_that_row():
    y, x = np.random.default_rng(6).normal(size=200), np.eye(200)[0]
    result = linear_fit(y, x)
    np.testing.assert_allclose(result.conf_int(), result.conf_int(cov_type="theorem"), rtol=0.02)


def test_a_level_within_one_cluster_is_not_called_exact():
    y, groups = np.random.default_rng(7).normal(size=200), np.arange(200) // 10
    result = linear_fit(y, groups == 0, groups=groups)
    assert result.bse.iloc[0] ** 2 >= 0.999 * result.cov_params("sandwich").iloc[0, 0]
    assert np.ptp(result.conf_int().iloc[0]) > 8 * result.bse.iloc[0]


def test_wald_tests_agree_with_statsmodels(data):
    y, x = data
    result = linear_fit(y, x)
    expected = sm.OLS(y, sm.add_constant(x)).fit().f_test("b = -2, a = 10 * c")
    for test in (
        result.wald_test("b = -2, a = 10 * c", cov_type="theorem"),
        result.wald_test([[0, 1, 0], [1, 0, -10]], [-2, 0], "theorem"),
    ):
        assert (test.statistic, test.pvalue) == pytest.approx((expected.fvalue, expected.pvalue))
    assert result.wald_test("c").pvalue == pytest.approx(result.pvalues["c"])
    lower = result.conf_int(cov_type="sandwich").loc["a", "lower"]
    assert result.wald_test("a", lower, "sandwich").pvalue == pytest.approx(0.05)


def test_a_factor_is_tested_whole_whatever_its_baseline():
    rng = np.random.default_rng(8)
    data = pd.DataFrame({"site": rng.choice(list("pqrs"), 200), "t": rng.uniform(size=200)})
    data["y"] = 0.5 * (data["site"] == "r") + rng.normal(size=200)
    first, second = (
        mp.fit_formula("y ~ site + euclidean(t)", frame, method="ls", bandwidth=0.5)
        for frame in (data, data.replace({"site": {"p": "z"}}))
    )
    tests = first.term_tests("sandwich")
    pd.testing.assert_frame_equal(tests, second.term_tests("sandwich"))
    assert tests.loc["site", "df_num"] == 3
    assert first.wald_test("site", cov_type="sandwich").pvalue == tests.loc["site", "pvalue"]
    assert "Test of site" in str(first.summary())


def test_joint_tests_keep_their_level_with_few_clusters():
    rng, groups = np.random.default_rng(9), np.arange(96) // 6
    pvalues = []
    for _ in range(200):
        columns = rng.normal(size=(16, 5))[groups] + rng.normal(size=(96, 5))
        result = linear_fit(columns[:, 0], columns[:, 1:], groups=groups)
        pvalues.append(result.wald_test(np.eye(4)).pvalue)
    assert 0.01 <= np.mean(np.less(pvalues, 0.05)) <= 0.09


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.cov_params("robust"), "sandwich, cluster"),
        (lambda r: r.cov_params("cluster"), "groups="),
        (lambda r: r.conf_int(cov_type="serial"), "time="),
        (lambda r: r.conf_int(0.95), "0.05 for 95%"),
        (lambda r: r.wald_test("d = 0"), "Cannot read"),
        (lambda r: r.wald_test("a * b = 0"), "Cannot read"),
        (lambda r: r.wald_test([1, 0]), "Cannot read"),
        (lambda r: r.wald_test("a", np.nan), "Cannot read"),
        (lambda r: r.wald_test("a = 0, 2 * a = 1"), "follow from"),
    ],
)
def test_bad_requests_name_the_remedy(data, call, message):
    with pytest.raises(mp.InputError, match=message):
        call(linear_fit(*data))


def test_more_restrictions_than_clusters_are_refused(data):
    with pytest.raises(mp.InputError, match="too few independent blocks"):
        linear_fit(*data, groups=np.arange(300) % 3).wald_test(np.eye(3))
