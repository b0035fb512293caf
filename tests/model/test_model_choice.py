"""AIC, deviance, concurvity and held-out comparisons, and how the summary shows a fit."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit

import manifold_plm as mp

pytestmark = pytest.mark.filterwarnings("ignore::manifold_plm.ExtrapolationWarning")


def draw_data(row_count=400):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(0, 6.28, (row_count, 3)), columns=["a", "b", "x"])
    linear = np.sin(data.a) + np.cos(data.b) + data.x / 6
    return data.assign(
        y=linear + rng.standard_t(3, row_count) / 2,
        count=rng.poisson(np.exp(linear)),
        skewed=linear + rng.lognormal(size=row_count),
        share=rng.binomial(5, expit(linear)) / 5,
        site=np.arange(row_count) % 20,
    )


DATA = draw_data()


def fit_response(response, terms="circle(a) + circle(b)", data=DATA, **options):
    return mp.fit_formula(f"{response} ~ x + {terms}", data, **{"time": False} | options)


def test_default_family_has_the_aic_of_students_t():
    result = fit_response("y")
    df, _, scale = stats.t.fit(result.resid, floc=0)
    log_likelihood = stats.t.logpdf(result.resid, df, 0, scale).sum()
    assert result.aic == pytest.approx(2 * (result.edf + 3 - log_likelihood), abs=0.01)
    null = optimize.minimize_scalar(lambda m: -stats.t.logpdf(DATA.y, df, m, scale).sum()).fun
    saturated = len(DATA) * stats.t.logpdf(0, df, 0, scale)
    expected = 1 - (saturated - log_likelihood) / (saturated + null)
    assert result.deviance_explained == pytest.approx(expected, abs=1e-3)


def test_aic_of_proportions_counts_the_trials():
    result = fit_response("share", family="binomial", weights=np.full(len(DATA), 5))
    log_likelihood = stats.binom.logpmf(5 * DATA.share, 5, result.fittedvalues).sum()
    assert result.aic == pytest.approx(2 * (result.edf + 1 - log_likelihood))


def test_weighted_least_squares_has_the_normal_likelihood_and_r_squared():
    weights = DATA.x / DATA.x.mean()
    result = fit_response("y", family="gaussian", weights=weights)
    squares = weights @ result.resid**2
    log_likelihood = stats.norm.logpdf(result.resid, 0, np.sqrt(squares / 400 / weights)).sum()
    assert result.aic == pytest.approx(2 * (result.edf + 2 - log_likelihood))
    total = weights @ (DATA.y - np.average(DATA.y, weights=weights)) ** 2
    assert result.deviance_explained == pytest.approx(1 - squares / total)


def test_null_deviance_keeps_the_offset():
    result = fit_response("count", "circle(a) + offset(np.cos(b))", family="poisson")
    y, exposure = DATA["count"], np.exp(np.cos(DATA.b))
    saturated, fitted, null = (
        stats.poisson.logpmf(y, mean).sum()
        for mean in (y, result.fittedvalues, exposure * y.sum() / exposure.sum())
    )
    assert result.deviance_explained == pytest.approx((fitted - null) / (saturated - null), 1e-5)


def test_quantile_explains_a_fraction_of_the_pinball_loss(tmp_path):
    result = fit_response("y", quantile=0.8)
    errors = result.resid, DATA.y - DATA.y.quantile(0.8)
    fitted, null = (np.maximum(0.8 * e, -0.2 * e).sum() for e in errors)
    assert result.deviance_explained == pytest.approx(1 - fitted / null, abs=1e-3)
    result.save(tmp_path / "model.plm")
    loaded = mp.load(tmp_path / "model.plm")
    assert (loaded.aic, loaded.deviance_explained) == (result.aic, result.deviance_explained)


def test_concurvity_sees_a_nonlinear_dependence():
    data = DATA.assign(u=np.cos(2 * DATA.a) + DATA.b / 60)
    data["y"] += 3 * data.u
    concurvity = fit_response("y", "circle(a) + euclidean(u)", data).concurvity
    assert concurvity["euclidean(u)"] > 0.95 and concurvity["x"] < 0.1


@pytest.mark.parametrize(
    ("response", "options", "loss"),
    [
        ("y", {}, "absolute"),
        ("y", {"family": "gaussian"}, "squared"),
        ("y", {"quantile": 0.8}, "pinball"),
        ("count", {"family": "poisson"}, "deviance"),
        ("share", {"family": "binomial"}, "deviance"),
    ],
)
def test_a_needed_term_wins_in_every_family(response, options, loss):
    small, full = fit_response(response, "circle(a)", **options), fit_response(response, **options)
    table = mp.compare_models({"small": small, "full": full}, 3)
    assert list(table.index) == ["full", "small"] and table.attrs["loss"] == loss
    assert table["difference"]["small"] > 2 * table["se"]["small"] > 0
    assert table["aic"]["full"] < table["aic"]["small"]
    errors = full.compare(3).table.iloc[0]
    assert errors.iloc[0] < errors["without g"]


def test_losses_and_paired_errors_match_refits_without_whole_groups():
    options = {"family": "gaussian", "groups": "site"}
    models = {terms: fit_response("y", terms, **options) for terms in ("circle(a)", "circle(b)")}
    losses = pd.DataFrame(0.0, DATA.index, list(models))
    for (terms, model), fold in ((pair, fold) for pair in models.items() for fold in range(2)):
        out = DATA.site % 2 == fold
        part = fit_response("y", terms, DATA[~out], bandwidth=model.bandwidth, **options)
        losses.loc[out, terms] = (DATA.y[out] - part.predict(DATA[out])) ** 2
    table = mp.compare_models(models, 2)
    assert_allclose(table["loss"], losses.mean()[table.index])
    differences = (losses["circle(a)"] - losses["circle(b)"]).groupby(DATA.site).mean()
    assert_allclose(table["se"], [0, differences.sem()])


def test_a_mean_is_judged_against_a_mean():
    result = fit_response("skewed", family="gaussian")
    assert abs(result.compare(3).errors["without g"].mean()) < 0.05
    assert (
        f"a constant has {DATA.skewed.std(ddof=0):.4g}" in result.summary().facts["Held-out error"]
    )


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        ({"response": "skewed"}, {}, "differ in their responses"),
        ({"response": "y", "data": DATA[1:]}, {}, "different rows"),
        ({"response": "y", "quantile": 0.5}, {}, "different quantiles"),
        ({"response": "y"}, {"loss": "deviance"}, "one of absolute, squared"),
        ({"response": "y"}, {"n_folds": 1}, "at least 2"),
    ],
)
def test_incomparable_models_raise(other, options, message):
    models = [fit_response("y", "circle(a)"), fit_response(terms="circle(a)", **other)]
    with pytest.raises(mp.InputError, match=message):
        mp.compare_models(models, **options)


def test_scale_of_least_squares_is_the_standard_deviation():
    result = fit_response("y", family="gaussian")
    assert result.scale == pytest.approx(result.resid.std(), rel=0.03)


def test_summary_shows_a_ratio_near_one_with_its_limits():
    result = fit_response("count", data=DATA.assign(x=1000 * DATA.x), family="poisson")
    expected = np.exp([result.params["x"], *result.conf_int().loc["x"]])
    printed = str(result.summary()).partition("rate ratio")[2].splitlines()[1].split()[1:]
    assert_allclose(np.array(printed, float) - 1, expected - 1, rtol=0.01)


def test_mean_interval_names_the_scale_of_its_error():
    result = fit_response("count", family="poisson")
    table, linear = result.predict_mean_interval(), result.predict_mean_interval(link=True)
    assert "se on the link scale" in repr(table) and "link" not in repr(linear)
    assert_allclose(table["se_response"], linear["se"] * np.exp(linear["predicted"]))


def test_version_is_that_of_the_project():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    assert mp.__version__ == project["project"]["version"]


@pytest.mark.parametrize("family", ["robust", "gaussian"])
def test_comparison_shows_what_a_sentinel_does_to_least_squares(family):
    data = DATA.assign(y=DATA.y + DATA.x, x=DATA.x.where(DATA.index >= 40, -999))
    comparison = fit_response("y", data=data, family=family).compare(2)
    assert_allclose(comparison.params.loc["x"][:2], [7 / 6, 0], atol=0.1)
    assert comparison.errors["robust"].abs().max() < 20


def test_several_quantiles_ask_for_one_level():
    result = mp.fit_formula("y ~ circle(a)", draw_data(200), quantile=[0.5, 0.9])
    with pytest.raises(mp.InputError, match=r"result\[0\.9\]\.predict_total"):
        result.predict_total()
    with pytest.raises(mp.InputError, match="Select one"):
        mp.compare_models([result, result])
