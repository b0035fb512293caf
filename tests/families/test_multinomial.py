"""The multinomial logit, against statsmodels, the binomial fit and the truth."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import softmax

import manifold_plm as mp

CLASSES = ["gull", "skua", "tern"]


def simulate_sample(row_count=1000, seed=0):
    """Return the rows, and their true probabilities."""
    rng = np.random.default_rng(seed)
    a, z = rng.uniform(0, 2 * np.pi, row_count), 1.0 * (rng.random(row_count) < 0.4)
    x = np.cos(a) / 2 + rng.normal(size=row_count)
    linear = np.column_stack([0 * x, 0.8 * x - z / 2 + np.sin(a), z - 0.6 * x + 1.5 * np.cos(a)])
    y = np.take(CLASSES, (linear + rng.gumbel(size=linear.shape)).argmax(axis=1))
    return pd.DataFrame({"a": a, "x": x, "z": z, "y": y}), softmax(linear, axis=1)


def fit_classes(data, formula="y ~ x + z + circle(a)", **options):
    return mp.fit_formula(formula, data, family="multinomial", **options)


def fit_reference(data, **options):
    columns = np.column_stack([data.x, data.z, np.ones(len(data)), np.sin(data.a), np.cos(data.a)])
    return sm.MNLogit(pd.factorize(data.y, sort=True)[0], columns).fit(disp=0, **options)


def test_coefficients_match_the_mnlogit_that_knows_g():
    data, _ = simulate_sample(3000)
    result, reference = fit_classes(data), fit_reference(data)
    assert np.all(np.abs(result.params - reference.params[:2]) < 0.3 * reference.bse[:2])
    expected = reference.cov_params()[np.ix_([0, 1, 5, 6], [0, 1, 5, 6])]
    assert_allclose(result.cov_params(), expected, rtol=0.05, atol=1e-4)
    assert_allclose(result.fittedvalues.sum(axis=1), 1)
    assert_allclose(result.fittedvalues.sum(), data.y.value_counts()[CLASSES], rtol=0.005)
    table = result.summary().coefficients
    assert table.loc["tern: z", "P>|t|"] == pytest.approx(result.pvalues.loc["z", "tern"])
    assert table.loc["skua: x", "[0.025"] == result.conf_int().loc[("skua", "x"), "lower"]


def test_intervals_of_probabilities_cover():
    coverages = []
    for seed in range(10):
        data, expected = simulate_sample(600, seed)
        band = fit_classes(data).predict_mean_interval()
        coverages.append(np.mean((band.lower < expected) & (expected < band.upper)))
    assert 0.91 < np.mean(coverages) < 0.99


def test_two_classes_match_the_binomial_fit():
    data = simulate_sample()[0].assign(y=lambda rows: rows.y == "skua")
    result = fit_classes(data)
    expected = mp.fit_formula("y ~ x + z + circle(a)", data, family="binomial")
    assert_allclose(result.params[True], expected.params, atol=0.02)
    errors = result.predict_mean_interval().se[True] / expected.predict_mean_interval().se
    assert errors.mean() == pytest.approx(1, abs=0.15)


def test_order_of_classes_changes_only_the_reference():
    data, _ = simulate_sample()
    result = fit_classes(data)
    reordered = fit_classes(data.assign(y=pd.Categorical(data.y, CLASSES[::-1])))
    assert reordered.classes == tuple(CLASSES[::-1])
    assert_allclose(reordered.fittedvalues[CLASSES], result.fittedvalues, atol=1e-3)
    assert_allclose(reordered.params["gull"], -result.params["tern"], atol=1e-3)


def test_repeated_rows_in_groups_do_not_shrink_the_errors():
    data, _ = simulate_sample(500)
    repeated = data.loc[data.index.repeat(4)].reset_index()
    assert_allclose(fit_classes(repeated, groups="index").bse, fit_classes(data).bse, rtol=0.2)


def test_rows_sorted_by_class_are_not_taken_as_a_series():
    assert fit_classes(simulate_sample()[0].sort_values("y")).cov_type == "sandwich"


def test_sentinel_in_x_is_left_out_unless_robust_is_false():
    data, _ = simulate_sample(2000)
    clean = fit_classes(data)
    data.loc[::20, "x"] = -999
    result = fit_classes(data)
    assert np.all(np.abs(result.params - clean.params) < clean.bse)
    assert "-999" in result.summary().notes[0]
    assert fit_classes(data, robust=False).params.loc["x"].abs().max() < 0.01


def test_skewed_x_of_ordered_classes_is_not_taken_as_wrong():
    data, _ = simulate_sample(2000, 1)
    data["x"] = np.exp(data.x)
    noise = 0.3 * np.random.default_rng(0).logistic(size=2000)
    result = fit_classes(data.assign(y=np.digitize(data.x + noise, [0.5, 1, 2, 4])))
    assert result.nobs == 2000 and result.params.loc["x"].is_monotonic_increasing


def test_class_that_is_absent_from_a_level_gets_a_finite_effect():
    data, _ = simulate_sample()
    data.loc[(data.z == 1) & (data.y == "skua"), "y"] = "tern"
    result = fit_classes(data)
    assert result.converged and -9 < result.params.loc["z", "skua"] < -4
    assert "Separation" in result.summary().notes[0]


def test_saved_model_predicts_as_the_fit(tmp_path):
    data = simulate_sample(400)[0].assign(site=np.arange(400) % 8)
    data.loc[0, "y"] = None
    result = fit_classes(data, "y ~ x + circle(a) + random(site)")
    new = data[:5].drop(columns="y").assign(site=[0, 1, 99, 2, 3], x=[0, 1, 1, np.nan, 2])
    expected = result.predict_mean_interval(new)
    assert result.nobs == 399 and expected.isna().all(axis=1).tolist() == [0, 0, 0, 1, 0]
    result.save(tmp_path / "first.plm")
    mp.load(tmp_path / "first.plm").save(tmp_path / "second.plm")
    for model in (mp.load(tmp_path / "second.plm"), pickle.loads(pickle.dumps(result))):
        pd.testing.assert_frame_equal(model.predict_mean_interval(new), expected)
        assert str(model.summary()) == str(result.summary())


def test_classifier_is_the_multinomial_fit():
    data, _ = simulate_sample(400)
    columns, expected = data[["x", "z", "a"]], fit_classes(data)
    labels = data.y.astype(pd.CategoricalDtype(CLASSES[::-1]))
    model = mp.PartlyLinearClassifier("circle").fit(columns, labels)
    assert_allclose(model.predict_proba(columns), expected.fittedvalues, atol=1e-6)
    assert list(model.predict(columns)) == list(expected.fittedvalues.idxmax(axis=1))
    assert_allclose(model.coef_[1:, :2], expected.params.T, atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("x ~ circle(a)", {}, "at most 50 classes"),
        ("constant ~ circle(a)", {}, "one class"),
        ("I(z > 0) ~ circle(a)", {}, "name of one column"),
        ("y ~ circle(a) + offset(x)", {}, "Remove offset"),
        ("y ~ circle(a)", {"quantile": 0.5}, "needs no family"),
        ("y ~ circle(a)", {"method": "ls"}, "no family"),
    ],
)
def test_invalid_multinomial_input_is_rejected(formula, options, message):
    with pytest.raises(mp.InputError, match=message):
        fit_classes(simulate_sample(100)[0].assign(constant="gull"), formula, **options)


def test_aic_and_deviance_match_the_mnlogit_of_a_linear_trend():
    data = simulate_sample()[0]
    result = fit_classes(data, "y ~ z + euclidean(x, edf=1)")
    codes, columns = pd.factorize(data.y, sort=True)[0], sm.add_constant(data[["x", "z"]])
    reference = sm.MNLogit(codes, columns).fit(disp=0)
    assert result.aic == pytest.approx(reference.aic, abs=0.5)
    assert result.deviance_explained == pytest.approx(reference.prsquared, abs=1e-3)


def test_excluded_terms_need_no_columns(tmp_path):
    data = simulate_sample(400)[0].assign(site=np.arange(400) % 8)
    result = fit_classes(data, "y ~ x + circle(a) + random(site)")
    result.save(tmp_path / "model.plm")
    expected = result.predict(data.assign(x=0.0, site=99), link=True).mean()
    for model in (result, mp.load(tmp_path / "model.plm")):
        exclude = ["x", "random(site)"]
        band = model.predict_mean_interval(data[["a"]], exclude=exclude)
        assert_allclose(band["predicted"], result.predict(exclude=exclude))
        log_odds = model.predict({"x": [0.0]}, link=True, exclude=["circle(a)", "random(site)"])
        assert_allclose(log_odds.iloc[0], expected, atol=1e-6)


def test_missing_members_name_the_remedy():
    result = fit_classes(simulate_sample(200)[0])
    assert not hasattr(result, "plot")
    with pytest.raises(mp.InputError, match=r"no predict_total.*binomial"):
        result.predict_total()
    with pytest.raises(mp.InputError, match=r"multinomial.*aic"):
        mp.compare_models([result, result])
