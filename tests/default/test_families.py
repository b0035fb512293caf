"""Counts, proportions, means and quantiles, against statsmodels, closed forms and the truth."""

import json
import pickle

import families
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit, ndtri
from studies import TURN, dropped, notes

import manifold_plm as mp
from manifold_plm.cli import main

FORMULA = "y ~ x + circle(a)"
GLMS = {
    "poisson": sm.families.Poisson(),
    "negative_binomial": sm.families.NegativeBinomial(alpha=0.5),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "binomial": sm.families.Binomial(),
    "gaussian": sm.families.Gaussian(),
}
RESPONSES = {
    "poisson": lambda eta, rng: rng.poisson(np.exp(eta)),
    "negative_binomial": lambda eta, rng: families.overdispersed(np.exp(eta), rng),
    "gamma": lambda eta, rng: np.exp(eta) * rng.gamma(2, 0.5, len(eta)),
    "binomial": lambda eta, rng: 1 * (rng.random(len(eta)) < expit(eta - 1)),
    "gaussian": lambda eta, rng: eta + rng.exponential(size=len(eta)),
}
LOGGED = ["poisson", "negative_binomial", "gamma"]


def draw(family, n=3000, seed=0, level=1.0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.uniform(0, TURN, n), "area": rng.uniform(1, 4, n)})
    data["x"] = 0.5 * np.cos(data.a) + rng.normal(size=n)
    data["eta"] = level + 0.4 * data.x + np.sin(data.a)
    return data.assign(y=RESPONSES[family](data.eta, rng))


@pytest.mark.parametrize("family", GLMS)
def test_a_family_agrees_with_the_glm_that_knows_the_form_of_g(family):
    data = draw(family)
    result = mp.fit_formula(FORMULA, data, family=family)
    glm = smf.glm("y ~ x + np.sin(a) + np.cos(a)", data, family=GLMS[family]).fit(cov_type="HC0")
    assert abs(result.params.x - glm.params.x) < 0.4 * glm.bse.x
    assert result.bse.x == pytest.approx(glm.bse.x, rel=0.06)
    assert result.fittedvalues.sum() == pytest.approx(glm.fittedvalues.sum(), rel=0.01)
    assert_allclose(result.predict(data), result.fittedvalues, rtol=1e-4)
    assert_allclose(result.resid, data.y - result.fittedvalues, atol=1e-5)
    assert_allclose(GLMS[family].link(result.predict()), result.predict(link=True), atol=1e-9)
    ours, theirs = result.predict_mean_interval(data[:200]), glm.get_prediction(data[:200])
    widths = (ours.upper - ours.lower) / np.diff(theirs.conf_int()).ravel()
    assert 1 < widths.median() < 2.2
    assert result.constant_test().pvalue < 0.01


@pytest.mark.parametrize("family", LOGGED)
def test_wild_responses_and_a_code_in_x_are_set_aside(family):
    data = draw(family)
    clean = mp.fit_formula(FORMULA, data, family=family)
    data.loc[:59, "y"], data.loc[60:119, "x"] = 9999, -999
    result = mp.fit_formula(FORMULA, data, family=family)
    assert abs(result.params.x - clean.params.x) < clean.bse.x
    assert np.abs(result.g() - clean.g()).max() < 0.1
    assert result.outliers().response.loc[:59].sum() == 60
    assert list(np.flatnonzero(dropped(result))) == list(range(60, 120))


@pytest.mark.parametrize("code", [9, -999])
@pytest.mark.parametrize(("family", "level"), [("binomial", 1), ("binomial", -2), ("poisson", -2)])
def test_a_code_in_x_shows_in_events_though_no_one_row_is_wild(family, level, code):
    data = draw(family, level=level)
    assert not dropped(mp.fit_formula(FORMULA, data, family=family)).any()
    data.loc[:149, "x"] = code
    result = mp.fit_formula(FORMULA, data, family=family)
    assert list(np.flatnonzero(dropped(result))) == list(range(150))


def test_a_mild_code_among_overdispersed_counts_does_not_pass_for_dispersion():
    data = draw("negative_binomial")
    data.loc[::50, "y"] = 99
    result = mp.fit_formula(FORMULA, data, family="negative_binomial")
    assert np.sqrt(np.mean((result.predict(link=True) - data.eta) ** 2)) < 0.1


@pytest.mark.parametrize("unit", [1e-4, 1.0, 1e4])
def test_amounts_that_are_mostly_zero_keep_their_total_in_any_unit(unit):
    data = draw("gamma")
    data["y"] *= unit * (np.random.default_rng(1).random(len(data)) < 0.2)
    result = mp.fit_formula(FORMULA, data, family="poisson")
    assert result.fittedvalues.sum() == pytest.approx(data.y.sum(), rel=0.01)
    assert abs(result.params.x - 0.4) < 3 * result.bse.x < 0.25


@pytest.mark.parametrize("options", [{"family": "poisson"}, {"quantile": 0.9}])
def test_a_covariate_of_stations_loses_none_of_them(options):
    data, rng = draw("poisson"), np.random.default_rng(1)
    station = rng.integers(30, size=len(data))
    data = data.assign(a=rng.uniform(0, TURN, 30)[station], x=rng.normal(size=30)[station])
    data["y"] = RESPONSES[options.get("family", "gaussian")](1 + 0.4 * data.x + np.sin(data.a), rng)
    result = mp.fit_formula(FORMULA, data, **options)
    assert not dropped(result).any()
    assert abs(result.params.x - 0.4) < 3 * result.bse.x < 0.25


def test_intervals_for_a_far_quantile_of_few_rows_cover():
    def covers(seed):
        data = draw("gaussian", 500, seed)
        data["y"] = data.eta + np.random.default_rng([1, seed]).normal(size=500)
        low, high = mp.fit_formula(FORMULA, data, quantile=0.98).conf_int().iloc[0]
        return low < 0.4 < high

    assert np.mean([covers(seed) for seed in range(100)]) >= 0.89


def test_poisson_keeps_the_total_and_widens_its_errors_on_overdispersed_counts():
    data = draw("negative_binomial", level=3.0)
    result = mp.fit_formula(FORMULA, data, family="poisson")
    glm = smf.glm("y ~ x + np.sin(a) + np.cos(a)", data, family=GLMS["poisson"])
    assert result.fittedvalues.sum() == pytest.approx(data.y.sum(), rel=0.01)
    assert result.bse.x == pytest.approx(glm.fit(cov_type="HC0").bse.x, rel=0.1)
    assert result.estimate.distribution.dispersion == pytest.approx(0.5, rel=0.12)


@pytest.mark.parametrize("family", LOGGED)
def test_prediction_limits_cover_new_responses(family):
    new = draw(family, seed=1, level=3.0)
    result = mp.fit_formula(FORMULA, draw(family, level=3.0), family=family)
    limits = result.predict_interval(new, alpha=0.1)
    assert 0.88 < new.y.between(limits.lower, limits.upper).mean() < 0.95


@pytest.mark.parametrize("options", [{}, {"method": "ls"}, {"quantile": 0.8}])
def test_an_offset_is_taken_from_y_and_added_to_predictions(options):
    data = draw("gaussian", 500)
    plain = mp.fit_formula(FORMULA, data, **options)
    data = data.assign(y=data.y + 10 * data.area)
    result = mp.fit_formula(FORMULA + " + offset(10 * area)", data, **options)
    assert_allclose(result.params, plain.params, atol=1e-6)
    assert_allclose(result.predict(data), plain.predict(data) + 10 * data.area, atol=1e-5)
    assert result.predict(data.assign(area=np.nan)).isna().all()


def test_an_offset_multiplies_a_rate():
    data = draw("poisson")
    data["y"] = np.random.default_rng(1).poisson(data.area * np.exp(data.eta))
    result = mp.fit_formula(FORMULA + " + offset(log(area))", data, family="poisson")
    assert np.abs(result.g() - 1 - np.sin(data.a)).max() < 0.1
    assert_allclose(result.predict(data.assign(area=2 * data.area)), 2 * result.predict(data))


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_normalising_averages_predictions_on_the_scale_of_y(family):
    data = draw(family, 400)
    result = mp.fit_formula(FORMULA + " + x:area + offset(log(area))", data, family=family)
    for over in ("a", "x"):
        pairs = data[:20].drop(columns=over).merge(data[[over]], how="cross")
        expected = result.predict(pairs).to_numpy().reshape(20, -1).mean(axis=1)
        assert_allclose(result.normalised([over])[:20], expected, rtol=0.08)


def test_count_limits_at_a_new_site_allow_for_its_effect():
    def with_sites(seed):
        data, rng = draw("poisson", seed=seed, level=3.0), np.random.default_rng([1, seed])
        effects = 0.7 * rng.normal(size=300)[data.index % 300]
        return data.assign(
            site=300 * seed + data.index % 300, y=rng.poisson(np.exp(data.eta + effects))
        )

    result = mp.fit_formula(FORMULA + " + random(site)", with_sites(0), family="poisson")
    new = with_sites(1)
    limits = result.predict_interval(new)
    assert 0.9 < new.y.between(limits.lower, limits.upper).mean() < 0.99


def test_a_code_in_a_multiplier_is_left_out_of_counts():
    data = draw("poisson")
    data.loc[:19, "x"] = -999
    result = mp.fit_formula("y ~ circle(a) + circle(a, by=x)", data, family="poisson")
    assert np.abs(result.predict(link=True) - data.eta)[20:].mean() < 0.05


def test_proportions_with_trials_are_their_single_trials():
    data = draw("binomial", 300)
    data["trials"] = np.random.default_rng(1).integers(1, 20, 300)
    single = data.loc[data.index.repeat(data.trials)]
    single = single.assign(y=RESPONSES["binomial"](single.eta, np.random.default_rng(2)))
    data["y"] = single.groupby(level=0).y.mean()
    result = mp.fit_formula(FORMULA, data, family="binomial", weights="trials")
    glm = smf.glm("y ~ x + np.sin(a) + np.cos(a)", single, family=GLMS["binomial"]).fit()
    assert abs(result.params.x - glm.params.x) < 0.5 * glm.bse.x
    assert result.bse.x == pytest.approx(glm.bse.x, rel=0.2)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_level_without_events_gets_a_finite_effect_and_a_note(family):
    data = draw(family, 1000).assign(shut=lambda d: d.index < 60)
    data.loc[data.shut, "y"] = 0
    result = mp.fit_formula(FORMULA + " + shut", data, family=family)
    assert -9 < result.params.iloc[1] < -3
    assert 0.7 < result.bse.iloc[1] < 3
    assert "Separation" in notes(result)
    assert "Separation" not in notes(mp.fit_formula(FORMULA, data, family=family))


@pytest.mark.parametrize("rule", ["x > 0", "a > 3"])
def test_complete_separation_ends_with_finite_values(rule):
    data = draw("binomial", 400)
    result = mp.fit_formula(f"I({rule}) ~ x + circle(a)", data, family="binomial")
    assert np.isfinite(result.bse.x)
    assert np.mean((result.fittedvalues > 0.5) == data.eval(rule)) > 0.97
    # The prior keeps g finite, so only a separation by x leaves a slope undetermined.
    assert "Separation" in notes(result) or abs(result.params.x) < 3 * result.bse.x
    assert "Separation" in notes(result) or "x" not in rule


def test_a_quantile_agrees_with_linear_quantile_regression():
    data = draw("gaussian")
    result = mp.fit_formula(FORMULA, data, quantile=0.9)
    linear = smf.quantreg("y ~ x + np.sin(a) + np.cos(a)", data).fit(0.9)
    assert abs(result.params.x - linear.params.x) < linear.bse.x
    assert result.bse.x == pytest.approx((0.09 / 3000) ** 0.5 / 0.1, rel=0.3)  # the normal limit


def test_quantiles_follow_a_varying_spread_and_never_cross():
    data, levels = draw("gaussian", 10_000), [0.1, 0.5, 0.9, 0.901]
    spread = np.exp(np.cos(data.a))
    data["y"] = data.eta + spread * np.random.default_rng(1).normal(size=len(data))
    found = mp.fit_formula(FORMULA, data, quantile=levels[::-1])
    assert list(found.params) == levels
    assert (found.fittedvalues.diff(axis=1).iloc[:, 1:] >= 0).all().all()
    for level in levels:
        errors = (found.predict(data)[level] - data.eta) / spread - ndtri(level)
        assert np.sqrt(np.mean(errors**2)) < 0.1
    assert "0.901 quantile" in str(found.summary())


@pytest.mark.parametrize(
    "options", [{"family": "poisson"}, {"family": "binomial"}, {"quantile": 0.8}]
)
def test_the_bootstrap_and_the_reports_suit_the_family(options):
    data = draw(options.get("family", "gaussian"), 800)
    result = pickle.loads(pickle.dumps(mp.fit_formula(FORMULA, data, **options)))
    assert result.bootstrap(60).bse.x == pytest.approx(result.bse.x, rel=0.3)
    for plot in (result.plot, result.plot_diagnostics, result.plot_partial_residuals):
        plt.close(np.ravel(plot())[0].figure)
    if "family" in options:
        assert result.summary().coefficients.iloc[0, -3] == pytest.approx(np.exp(result.params.x))
    if options != {"family": "poisson"}:
        with pytest.raises(mp.InputError, match="predict_mean_interval"):
            result.predict_interval()


def test_clustered_errors_of_counts_agree_with_the_glm():
    data = draw("poisson").assign(site=lambda d: d.index // 30)
    rng = np.random.default_rng(1)
    data["x"] += rng.normal(size=100)[data.site]
    data["y"] = rng.poisson(np.exp(1 + 0.2 * data.x + 0.4 * rng.normal(size=100)[data.site]))
    result = mp.fit_formula(FORMULA, data, family="poisson", groups="site")
    glm = smf.glm("y ~ x + np.sin(a) + np.cos(a)", data, family=GLMS["poisson"])
    clustered = glm.fit(cov_type="cluster", cov_kwds={"groups": data.site})
    assert result.bse.x == pytest.approx(clustered.bse.x, rel=0.15)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (-1, {"family": "poisson"}, "Row 7.*cannot be negative"),
        (0, {"family": "gamma"}, "Row 7.*is positive"),
        (1.5, {"family": "binomial"}, "Row 7.*between 0 and 1"),
        (1, {"family": "logistic"}, "family must be one of"),
        (1, {"quantile": 0.99}, "at least 300 rows"),
        (1, {"quantile": 90}, "between 0 and 1"),
        (1, {"quantile": 0.9, "family": "gamma"}, "needs no family"),
        (1, {"family": "gamma", "method": "gm"}, "as published"),
    ],
)
def test_what_cannot_be_fitted_is_named(y, options, message):
    data = draw("gamma", 100).assign(y=lambda d: d.y / (1 + d.y))
    data.loc[7, "y"] = y
    with pytest.raises(mp.InputError, match=f"(?i){message}"):
        mp.fit_formula(FORMULA, data, **options)


def test_the_default_family_names_the_one_to_use():
    with pytest.raises(mp.InputError, match='family="binomial"'):
        mp.fit_formula(FORMULA, draw("binomial", 300))
    with pytest.raises(mp.InputError, match='family="poisson"'):
        mp.fit_formula(FORMULA, draw("poisson", 300, level=-1.5))
    assert "negative_binomial" in notes(mp.fit_formula(FORMULA, draw("negative_binomial", level=2)))
    even = draw("gaussian").assign(y=lambda d: (100 + 10 * d.eta + 10 * np.cos(d.index)).round())
    assert "negative_binomial" not in notes(mp.fit_formula(FORMULA, even))


def test_the_classifier_is_the_binomial_fit():
    data = draw("binomial", 500)
    model = mp.PartlyLinearClassifier("circle").fit(
        data[["x", "a"]], data.y.map({0: "no", 1: "yes"})
    )
    expected = mp.fit_formula(FORMULA, data, family="binomial").fittedvalues
    assert_allclose(model.predict_proba(data[["x", "a"]])[:, 1], expected, atol=1e-5)
    assert list(model.predict(data[["x", "a"]])) == list(np.where(expected > 0.5, "yes", "no"))


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--family", "poisson"], {"family": "poisson"}),
        (["--quantile", "0.9"], {"quantile": 0.9}),
        (["--quantile", "0.5,0.9"], {"quantile": [0.5, 0.9]}),
    ],
)
def test_the_command_and_the_regressor_take_families(tmp_path, monkeypatch, flags, options):
    monkeypatch.chdir(tmp_path)
    data = draw("poisson", 400, level=3.0)
    data.to_csv("d.csv", index=False)
    files = ["--json", "j", "--fitted", "f", "--predict", "d.csv", "--predictions", "p"]
    assert main(["fit", "d.csv", FORMULA, *flags, *files]) == 0
    expected = pd.DataFrame(mp.fit_formula(FORMULA, data, **options).fittedvalues)
    model = mp.PartlyLinearRegressor("circle", **options).fit(data[["x", "a"]], data.y)
    assert_allclose(pd.DataFrame(model.predict(data[["x", "a"]])), expected, atol=1e-3)
    for name in "fp":
        assert_allclose(pd.read_csv(name).iloc[:, 1 : 1 + expected.shape[1]], expected, atol=1e-3)
    record = np.ravel(json.loads((tmp_path / "j").read_text()))[-1]
    assert record["quantile"] == (0.9 if "quantile" in options else None)


def test_a_quantile_of_rain_is_right_in_the_wet_rows_and_in_the_dry():
    rng, n = np.random.default_rng(0), 6000
    humid, a = rng.random(n) < 0.3, rng.uniform(0, 2 * np.pi, n)
    rain = (rng.random(n) < 0.05 + 0.6 * humid) * rng.gamma(0.7, 5, n)
    result = mp.fit(rain, humid, a, "circle", quantile=0.9)
    fitted, wet = result.fittedvalues.to_numpy(), np.quantile(rain[humid], 0.9)
    assert fitted[humid].mean() == pytest.approx(wet, rel=0.1)
    assert abs(fitted[~humid].mean()) < 0.005 * wet
    assert result.converged and result.bse.iloc[0] > 8 / n**0.5


def test_a_median_of_rain_stays_at_zero():
    rng = np.random.default_rng(0)
    a = rng.uniform(0, 2 * np.pi, 3000)
    rain = (rng.random(3000) < 0.25 + 0.2 * np.sin(a)) * rng.gamma(0.7, 5, 3000)
    assert np.abs(mp.fit(rain, None, a, "circle", quantile=0.5).fittedvalues).max() < 0.15
