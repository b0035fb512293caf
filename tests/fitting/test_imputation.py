"""A row with a wrong x loses that x and keeps its y, in the fit and in predictions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import manifold_plm as mp

FORMULA = "y ~ x + z + circle(a)"


def draw_rows(seed, slope=0.5, row_count=1200):
    """Return rows in which x, given a and z, has the mean `x_mean` and a variance of one."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.uniform(0, 2 * np.pi, row_count)})
    data["z"], data["site"] = rng.normal(size=row_count), rng.choice(list("pq"), row_count)
    data["x_mean"] = 5 + 0.7 * np.sin(data.a) + 0.5 * data.z
    data["x"] = rng.normal(data.x_mean)
    data["rest"] = 0.5 * data.z + np.cos(data.a) - 5 * slope
    data["eta"] = slope * data.x + data.rest
    return data.assign(y=rng.normal(data.eta)), rng


def mask_x(data, is_missing, sentinel=-999):
    return data.assign(x=data.x.mask(is_missing, sentinel))


def test_slopes_are_unbiased_and_their_errors_honest_with_most_x_missing():
    errors, complete_errors, standard_errors = [], [], []
    for seed in range(50):
        data, _ = draw_rows(seed, row_count=1000)
        result = mp.fit_formula(FORMULA, mask_x(data, data.index >= 200))
        errors.append(result.params - 0.5)
        standard_errors.append(result.bse)
        complete_errors.append(mp.fit_formula(FORMULA, data[:200]).params - 0.5)
    stds = np.std(errors, axis=0)
    assert (np.abs(np.mean(errors, axis=0)) < 3 * stds / 50**0.5).all()
    assert_allclose(np.mean(standard_errors, axis=0), stds, rtol=0.2)
    # The slope of x gains nothing from rows without x, but that of z does.
    ratios = stds / np.std(complete_errors, axis=0)
    assert 0.9 < ratios[0] < 1.1 and ratios[1] < 0.95


def test_level_that_mostly_lacks_x_keeps_the_error_of_its_complete_rows():
    data, _ = draw_rows(0)
    is_missing = (data.site == "q") & (data.index >= 40)
    result, complete = (
        mp.fit_formula(FORMULA + " + site", rows)
        for rows in (mask_x(data, is_missing), data[~is_missing])
    )
    assert result.bse["site[T.q]"] == pytest.approx(complete.bse["site[T.q]"], rel=0.25)


def test_g_is_learned_where_no_row_has_x():
    data, _ = draw_rows(0)
    data["y"] += (bump := 2 * np.exp(-(((data.a - 3) / 0.2) ** 2)))
    is_missing = data.a.between(2.4, 3.6) | (data.index < 100)
    result = mp.fit_formula(FORMULA, mask_x(data, is_missing))
    errors = result.fittedvalues - (0.5 * data.x_mean + data.rest + bump)
    assert errors[bump > 1].abs().mean() < 0.5


@pytest.mark.parametrize("sentinel", [-999, 0, 1e20])
def test_sentinel_predicts_the_conditional_mean_in_a_saved_model_too(sentinel, tmp_path):
    data, _ = draw_rows(0, 2.0)
    data = mask_x(data, data.index < 400, sentinel)
    result = mp.fit_formula(FORMULA, data)
    assert list(result.params.index) == ["x", "z"]
    assert_allclose(result.predict(data), result.fittedvalues, atol=1e-6)
    new = mask_x(draw_rows(1, 2.0)[0], np.ones(1200, bool), sentinel)
    limits = result.predict_interval(new)
    assert np.sqrt(np.mean((limits.predicted - 2 * new.x_mean - new.rest) ** 2)) < 0.3
    assert new.y.between(limits.lower, limits.upper).mean() == pytest.approx(0.95, abs=0.025)
    result.save(tmp_path / "model.plm")
    pd.testing.assert_frame_equal(mp.load(tmp_path / "model.plm").predict_interval(new), limits)


def test_sentinel_is_imputed_without_the_columns_of_an_excluded_term():
    data, rng = draw_rows(0, 2.0)
    data[["u", "v", "w"]] = mp.get_manifold("sphere").sample(1200, rng)
    data = mask_x(data, data.index < 400)
    result = mp.fit_formula(FORMULA + " + sphere(u, v, w)", data)
    predicted = result.predict(data.drop(columns=list("uvw")), exclude=["sphere(u, v, w)"])
    assert_allclose(predicted, result.fittedvalues, atol=0.5)


@pytest.mark.parametrize("sentinel", [0, -999])
def test_interaction_of_a_wrong_x_is_imputed_too(sentinel):
    for seed in range(6):
        data, _ = draw_rows(seed, 1.0)
        data["y"] += (data.x - 5) * (data.site == "q")
        rows = mask_x(data, data.index < 400, sentinel)
        result = mp.fit_formula("y ~ x * site + z + circle(a)", rows)
        names = ["x", "x:site[T.q]"]
        assert (np.abs(result.params[names] - 1) < 3.5 * result.bse[names]).all()
        assert result.fittedvalues.abs().max() < 15


def test_observed_column_informs_the_imputation_of_another():
    data, _ = draw_rows(0, 2.0, 3000)
    rows = mask_x(data, data.index < 800).assign(z=data.z.mask(data.index >= 2200, 99))
    result = mp.fit_formula(FORMULA, rows)
    errors = (result.fittedvalues - 2 * data.x_mean - data.rest)[:800]
    assert errors.std() < 0.25  # without z it would be one


def test_rows_whose_y_is_a_sentinel_too_do_not_move_the_fit():
    data, _ = draw_rows(0)
    rows = data.copy()
    rows.loc[:299, ["x", "y"]] = -999
    result, complete = (mp.fit_formula(FORMULA, each) for each in (rows, data[300:]))
    assert_allclose(result.params, complete.params, atol=0.5 * complete.bse.min())
    assert_allclose(result.g(data), complete.g(data), atol=0.15)


def test_stations_without_x_do_not_inflate_the_variance_between_stations():
    rng, station = np.random.default_rng(0), np.arange(1200) % 40
    x = rng.normal(size=40)[station]
    y = 3 * x + rng.normal(0, 0.2, 40)[station] + rng.normal(size=1200)
    data = pd.DataFrame({"y": y, "x": x, "station": station})
    result, complete = (
        mp.fit_formula("y ~ x + random(station)", rows)
        for rows in (mask_x(data, station < 8), data[station >= 8])
    )
    assert result.bse.x < 1.3 * complete.bse.x


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "binomial"])
def test_totals_hold_and_slopes_stay_precise_under_a_strong_effect(family):
    data, rng = draw_rows(0, 1.2)
    means = np.exp(1 + data.eta)
    data["y"] = rng.binomial(1, means / (3 + means)) if family == "binomial" else rng.poisson(means)
    result, complete = (
        mp.fit_formula(FORMULA, rows, family=family)
        for rows in (mask_x(data, data.index < 500), data[500:])
    )
    for rows in (slice(500), slice(500, None)):
        assert result.fittedvalues[rows].sum() == pytest.approx(data.y[rows].sum(), rel=0.02)
    assert (np.abs(result.params - complete.params) < 1.5 * complete.bse).all()


def test_true_zeros_with_a_typical_response_keep_the_total():
    for rng in map(np.random.default_rng, range(4)):
        a = rng.uniform(0, 2 * np.pi, 1000)
        x = (rng.random(1000) < 0.4) * rng.normal(20, 4, 1000)
        y = rng.poisson(np.exp(0.1 * (x - 20) * (x > 0) + 0.7 * np.sin(a)))
        result = mp.fit(y, x, a, "circle", family="poisson")
        assert result.fittedvalues.sum() == pytest.approx(y.sum(), rel=0.01)
        assert abs(result.params.item() - 0.1) < 3 * result.bse.item()


def test_few_sentinel_rows_cause_no_separation():
    data, rng = draw_rows(0, 1.0)
    data["y"] = (rng.logistic(data.eta) > 0) & (data.index >= 3)
    result = mp.fit_formula(FORMULA, mask_x(data, data.index < 3, 999), family="binomial")
    assert np.count_nonzero(result.estimate.wrong_x["x"]) >= 3 and not result.estimate.separated
    assert result.schema.imputation.sentinels[0].effect == 0


@pytest.mark.parametrize("sentinel", [1e20, 9.97e36])
def test_huge_sentinel_in_most_rows_is_imputed(sentinel):
    rng = np.random.default_rng(0)
    x, angles = rng.normal(size=1000), rng.uniform(0, 2 * np.pi, 1000)
    y = 0.5 * x + np.sin(angles) + 0.3 * rng.normal(size=1000)
    x[:600] = sentinel
    assert mp.fit(y, x, angles, "circle", time=False).params["x1"] == pytest.approx(0.5, abs=0.05)
