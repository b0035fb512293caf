import dataclasses
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import manifold_plm as mp

FORMULA = "y ~ x + cylinder(direction, speed, period=360)"


def wind_data(n=400, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "direction": rng.uniform(0, 360, n),
            "speed": rng.uniform(0, 9, n),
        },
        index=[f"day {i}" for i in range(n)],
    )
    return data.assign(
        y=2 * data["x"] + 2 * np.sin(np.radians(data["direction"])) + rng.normal(size=n)
    )


@cache
def fitted(method="mm"):
    return mp.fit_formula(FORMULA, wind_data(), method=method)


def words(summary):
    return " ".join(str(summary).split())


@pytest.mark.parametrize("method", ["mm", "gm", "ls"])
def test_the_parts_add_up_under_the_users_labels(method):
    data, result = wind_data(), fitted(method)
    pd.testing.assert_series_equal(result.fittedvalues + result.resid, data["y"], check_names=False)
    pd.testing.assert_series_equal(result.predict(data), result.fittedvalues)
    pd.testing.assert_series_equal(
        result.g(data), result.predict() - result.params["x"] * data["x"]
    )
    assert result.weights.index.equals(data.index) and result.weights.between(0, 1).all()
    assert result.cov_type == "sandwich"
    assert "criterion" in result.bandwidth_curve and result.neighbors is None


def test_kernel_edf_is_the_trace_of_the_smoother():
    rng = np.random.default_rng(0)
    t, y = rng.uniform(0, 5, 200), rng.normal(size=200)
    kernel = np.maximum(1 - (np.subtract.outer(t, t) / 0.8) ** 2, 0) ** 2
    result = mp.fit(y, None, t, "euclidean", "ls", 0.8)
    assert result.edf == pytest.approx(np.sum(1 / kernel.sum(axis=1)), rel=1e-3)


def test_a_result_cannot_be_changed():
    result = fitted()
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.method = "ls"
    for values in (result.params, result.resid, result.g(), result.cov_params()):
        values.iloc[0] = 1e9
    for copy in (result, pickle.loads(pickle.dumps(result))):
        for values in (copy.estimate.beta, copy.estimate.resid, copy.sample.y, copy.sample.t):
            with pytest.raises(ValueError, match="read-only"):
                values[0] = 99
    assert max(result.params.max(), result.resid.max(), result.g().max(), result.bse.max()) < 10


def test_a_used_result_survives_pickling():
    result, data = fitted(), wind_data(5, seed=1)
    before = result.predict_interval(data)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).predict_interval(data), before)


def test_incomplete_rows_keep_their_place():
    data, result = wind_data(3, seed=1), fitted()
    data.iloc[1, 1] = np.nan
    assert result.predict(data).isna().tolist() == [False, True, False]
    for table in (result.g_band(data), result.predict_interval(data)):
        assert table.index.equals(data.index)
        assert table["supported"].tolist() == table["upper"].notna().tolist() == [True, False, True]
    for table in (result.g_band(data[1:2], simultaneous=True), result.predict_interval(data[1:2])):
        assert table["lower"].isna().all()


def test_remote_points_warn_once_and_are_unsupported():
    data, result = wind_data(4, seed=1).assign(speed=[3, 4, 5000, 9000]), fitted()
    with pytest.warns(mp.ExtrapolationWarning, match="2 of 4") as caught:
        assert np.isfinite(result.g(data)).all()
    assert [warning.filename for warning in caught] == [__file__]
    assert result.predict_interval(data)["supported"].tolist() == [True, True, False, False]


def test_summary_tells_what_was_fitted():
    data = wind_data()
    data.iloc[:3, 0] = np.nan
    data.iloc[3:13, 3] += 50
    result = mp.fit_formula(FORMULA, data, bandwidth=(90, 4))
    text = words(result.summary())
    assert "397 used, 3 dropped (x: 3)" in text
    assert "90.00 units of direction; 4.000 units of speed (given)" in text
    assert f"{(result.weights < 0.5).sum()} (" in text
    assert f"x {result.params['x']:#.4g} {result.bse['x']:#.4g}" in text
    assert "constant g p <= 0.001" in text and "Note" not in text


def test_summary_reports_a_fit_that_did_not_converge():
    stopped = dataclasses.replace(fitted().estimate, converged=False)
    assert "did not converge" in words(dataclasses.replace(fitted(), estimate=stopped).summary())


def test_summary_names_the_remedy_for_serial_correlation():
    data = wind_data()
    data["y"] += lfilter([1], [1, -0.8], np.random.default_rng(1).normal(size=len(data)))
    text = words(mp.fit_formula(FORMULA, data).summary())
    assert "serially correlated" in text and "time=" in text and "groups=" in text
    treated = mp.fit_formula(FORMULA, data.assign(day=range(len(data))), time="day")
    assert "Note" not in words(treated.summary())


def test_column_names_stay_text_in_html():
    data = wind_data().rename(columns={"x": "<b>x", "y": "<i>y", "speed": "<u>s"})
    manifold = mp.get_manifold("cylinder", period=360)
    result = mp.fit(data["<i>y"], data["<b>x"], data[["direction", "<u>s"]], manifold)
    page = result.summary()._repr_html_() + result.compare()._repr_html_()
    for name in ("b>x", "i>y", "u>s"):
        assert f"<{name}" not in page and f"&lt;{name[0]}&gt;{name[2]}" in page


def test_a_fit_without_covariates_has_every_report():
    result = mp.fit_formula("y ~ circle(direction, period=360)", wind_data())
    assert result.params.empty and result.conf_int().empty and result.term_tests().empty
    assert "coef" not in str(result.summary()) and "held-out" in repr(result.compare())
    assert np.isfinite(result.g_band()["upper"]).all() and len(result.outliers()) < 5
    assert np.isfinite(result.predict_interval()["upper"]).all()
