"""Plots of the standard error, of weak trends, and of cylinders whose angle is a time."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import manifold_plm as mp


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"week": rng.uniform(0, 52, 1500), "u": rng.random(1500) ** 2})
    data["site"], data["noise"] = np.arange(1500) % 8, rng.normal(size=1500)
    yield data.assign(y=rng.poisson(np.exp(1 + data.u + data.site / 8)))
    plt.close("all")


def test_curve_of_errors_is_on_the_scale_that_is_drawn(data):
    result = mp.fit_formula("y ~ euclidean(u)", data, family="poisson", time=False)
    for link, column in [(False, "se_response"), (True, "se")]:
        ax = result.plot(what="se", link=link)
        u, errors = ax.lines[0].get_xydata()[20:-20].T
        assert_allclose(errors, result.predict_mean_interval({"u": u})[column])
        assert ax.get_ylabel().startswith("standard error") and not ax.collections


def test_loaded_sum_maps_the_errors_of_each_term(data, tmp_path):
    formula = "y ~ cylinder(week, u, period=52) + random(site)"
    mp.fit_formula(formula, data, family="poisson", time=False).save(tmp_path / "model.plm")
    model = mp.load(tmp_path / "model.plm")
    surface, effects = model.plot(what="se")
    errors = model.terms[0].g_band(data)["se"]
    low, high = surface.figure.axes[-1].get_ylim()
    assert surface.name == "rectilinear"
    assert 0.5 * errors.min() < low < errors.median() < high < 2 * errors.max()
    expected = model.terms[1].g_band(range(8))["se"]
    assert_allclose(np.sort(effects.lines[0].get_ydata()), np.sort(expected))
    with pytest.raises(mp.InputError, match='"estimate" or "se"'):
        model.plot(what="sd")


@pytest.mark.parametrize(("slope", "is_binned"), [(0.6, True), (4, False)])
def test_weak_trend_is_not_flattened_by_its_residuals(data, slope, is_binned):
    ax = mp.fit(slope * data.u + data.noise, None, data.u, "euclidean", time=False).plot()
    curve = ax.lines[0].get_ydata()
    assert np.nanmax(curve) - np.nanmin(curve) > 0.25 * np.ptp(ax.get_ylim())
    assert ("means of rows" in ax.get_legend_handles_labels()[1]) == is_binned


def test_axis_of_dates_is_labelled_with_dates(data, tmp_path):
    data["date"] = pd.date_range("2020-01-01", periods=len(data))
    result = mp.fit_formula("noise ~ euclidean(date) + euclidean(u)", data, time=False)
    result.save(tmp_path / "model.plm")
    for model in (result, mp.load(tmp_path / "model.plm")):
        of_date, of_u = ([tick.get_text() for tick in ax.get_xticklabels()] for ax in model.plot())
        assert {"2021", "2022"} <= set(of_date) and "0.4" in of_u
    with pytest.raises(mp.InputError, match=r"not a linear term.*\.plot\(\)"):
        result.plot_partial_residuals("euclidean(u)")
