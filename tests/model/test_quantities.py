"""Totals, differences, derivatives, contrasts and draws, against closed forms and each other."""

import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import manifold_plm as mp
from manifold_plm.inference import derived
from manifold_plm.model import predictor, quantities

pytestmark = pytest.mark.filterwarnings("ignore::manifold_plm.ExtrapolationWarning")
FAMILIES = ["gaussian", "poisson", "binomial"]
FORMULA = "y ~ x + kind + circle(hour, period=24) + euclidean(log(depth)) + random(site)"


def draw_data(family, row_count=600):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=row_count), "hour": rng.uniform(0, 24, row_count)})
    data["depth"], data["area"] = rng.uniform(1, 9, (2, row_count))
    data["kind"], data["site"] = rng.choice(["a", "b"], row_count), np.arange(row_count) % 30
    linear = data.x / 2 + np.sin(data.hour * np.pi / 12) - (np.log(data.depth) - 1.2) ** 2
    linear += 0.7 * rng.normal(size=30)[data.site]
    data["y"] = {
        "gaussian": linear + rng.normal(size=row_count) / 2,
        "poisson": rng.poisson(3 * np.exp(linear)),
        "binomial": rng.random(row_count) < 1 / (1 + np.exp(-linear)),
    }[family]
    return data


@cache
def fit_family(family):
    data = draw_data(family)
    return data, mp.fit_formula(FORMULA, data, family=family, time=False)


@pytest.mark.parametrize("family", FAMILIES)
def test_total_of_one_row_equals_its_mean_interval(family):
    data, result = fit_family(family)
    rows = data[:6].assign(depth=[2, 3, 5, 8, 15, 30], site=[0, 1, 2, 99, 3, 99])
    totals, expected = (
        result.predict_total(rows, by=np.arange(6)),
        result.predict_mean_interval(rows),
    )
    assert_allclose(totals["estimate"], expected["predicted"])
    assert_allclose(totals["se"], expected.get("se_response", expected["se"]))
    assert_allclose(totals[["lower", "upper"]], expected[["lower", "upper"]], rtol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_total_matches_weighted_sum_of_predictions_and_of_draws(family):
    data, result = fit_family(family)
    totals = result.predict_total(data, by="kind", weights="area")
    draws = result.draw_predictions(data, 4000).mul(data.area, axis=0).groupby(data.kind).sum()
    assert_allclose(totals["estimate"], (result.predict() * data.area).groupby(data.kind).sum())
    assert_allclose(totals["se"], draws.std(axis=1), rtol=0.08)
    assert totals.index.name == "kind" and list(totals.index) == ["a", "b"]


def test_error_of_a_poisson_total_is_its_square_root():
    data, result = fit_family("poisson")
    assert result.predict_total()["se"].item() == pytest.approx(data.y.sum() ** 0.5, rel=0.1)


def test_total_does_not_depend_on_row_order_or_blocks(monkeypatch):
    data, result = fit_family("poisson")
    rows = data.assign(site=data.site + 10)
    expected = result.predict_total(rows, ["kind", "site"], "area")
    monkeypatch.setattr(quantities, "BLOCK_SIZE", 37)
    monkeypatch.setattr(predictor, "_CHUNK_SIZE", 250)
    assert_frame_equal(result.predict_total(rows[::-1], ["kind", "site"], "area"), expected)


def test_unseen_levels_share_an_error_only_within_a_level():
    data, result = fit_family("gaussian")
    rows = data.loc[[0] * 100].reset_index(drop=True)
    fixed = result.predict_mean_interval(rows[:1], exclude="random(site)")["se"].item() ** 2
    level = result.predict_mean_interval(rows[:1].assign(site=99))["se"].item() ** 2 - fixed
    for sites, count in [(99, 1), (100 + np.arange(100) % 4, 4), (100 + np.arange(100), 100)]:
        mean = result.predict_total(rows.assign(site=sites), weights=0.01)
        assert mean["se"].item() ** 2 - fixed == pytest.approx(level / count, rel=0.25)
    first = rows[:1].assign(site=99)
    errors = result.predict_difference(first, rows[:2].assign(site=[99.0, 98.0]))["se"]
    assert_allclose(errors**2, [0, 2 * level], rtol=0.25, atol=1e-20)


def test_total_over_many_unseen_levels_reaches_the_lognormal_mean():
    data, result = fit_family("poisson")
    rows = data.assign(site=100 + np.arange(len(data)))
    estimate, _, _, upper = result.predict_total(rows).iloc[0]
    typical = result.predict_total(rows, exclude="random(site)").iloc[0]
    factor = np.exp(result.terms["random(site)"].g_band([99])["se"].item() ** 2 / 2)
    assert estimate == pytest.approx(typical["estimate"]) and factor > 1.15
    assert upper / typical["upper"] == pytest.approx(factor, rel=0.07)


@pytest.mark.parametrize("family", FAMILIES)
def test_difference_and_derivative_in_a_covariate_equal_its_confidence_interval(family):
    data, result = fit_family(family)
    rows = data[:3].assign(site=[0, 1, 99], depth=[2, 40, 3])
    expected = [result.params["x"], result.bse["x"], *result.conf_int().loc["x"]]
    for table in (
        result.predict_difference(rows.assign(x=rows.x + 1), rows, link=True),
        result.predict_derivative(rows, "x", link=True),
        result.estimate_contrast("x").drop(columns="pvalue"),
    ):
        assert_allclose(table, np.tile(expected, (len(table), 1)), rtol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_difference_matches_draws(family):
    data, result = fit_family(family)
    rows = data[:5].assign(hour=[2, 6, 10, 14, 18])
    table = result.predict_difference(rows[1:], rows[:1])
    predicted, draws = result.predict(rows), result.draw_predictions(rows, 4000)
    assert_allclose(table["estimate"], predicted[1:] - predicted[0])
    assert_allclose(table["se"], (draws[1:] - draws.loc[0]).std(axis=1), rtol=0.12)


@pytest.mark.parametrize("column", ["hour", "depth"])
def test_derivative_matches_central_difference(column):
    data, result = fit_family("poisson")
    rows, step = data[:20].assign(hour=np.linspace(0, 24, 20)), 1e-3
    shifted = (rows.assign(**{column: rows[column] + sign * step}) for sign in (1, -1))
    expected = result.predict_difference(*shifted) / (2 * step)
    assert_allclose(result.predict_derivative(rows, column), expected, rtol=1e-3, atol=1e-4)


def test_derivative_in_a_date_is_per_day_and_ignores_a_step():
    rng, dates = np.random.default_rng(0), pd.date_range("2020-01-01", periods=300)
    after = dates >= "2020-08-01"
    data = pd.DataFrame(
        {"date": dates, "y": np.arange(300) / 10 + 5 * after + rng.normal(size=300)}
    )
    result = mp.fit_formula('y ~ I(date >= "2020-08-01") + euclidean(date)', data, time=False)
    assert_allclose(result.predict_derivative(data, "date")["estimate"], 0.1, atol=0.02)


def test_derivative_exists_on_the_boundary_of_a_manifold():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"lat": rng.uniform(-90, 90, 400), "lon": rng.uniform(-180, 180, 400)})
    data["y"] = np.cos(np.radians(data.lat)) * np.cos(np.radians(data.lon))
    result = mp.fit_formula("y ~ earth(lat, lon)", data.assign(y=data.y + rng.normal(0, 0.01, 400)))
    table = result.predict_derivative({"lat": [-90, 90], "lon": [0, 0]}, "lat")
    assert_allclose(table["estimate"], np.radians([1, -1]), rtol=0.1)


def test_contrast_matches_wald_test_in_every_notation():
    _, result = fit_family("gaussian")
    table = result.estimate_contrast("2 * x - kind[T.b] - 1")
    assert table["estimate"].item() == pytest.approx(result.params @ [2, -1] - 1)
    assert table["pvalue"].item() == pytest.approx(
        result.wald_test("2 * x - kind[T.b] = 1").pvalue, rel=0.02
    )
    expected = result.estimate_contrast(["2 * x - kind[T.b]"])
    for contrast in ([2, -1], {"kind[T.b]": -1, "x": 2}):
        assert_allclose(result.estimate_contrast(contrast), expected)


def test_draws_are_joint_across_calls_and_have_the_quantiles_of_the_interval():
    data, result = fit_family("binomial")
    rows = data[:8].assign(site=[0, 1, 2, 3, 98, 99, 98, 4], depth=[2, 3, 4, 5, 6, 7, 8, 20])
    draws = result.draw_predictions(rows, 10_000, link=True)
    assert_allclose(result.draw_predictions(rows[6:], 10_000, link=True), draws[6:], atol=1e-9)
    table = result.predict_mean_interval(rows, link=True)
    errors = draws.quantile([0.025, 0.975], axis=1).to_numpy().T - table[["lower", "upper"]]
    assert (errors.abs().max(axis=1) < 0.2 * table["se"]).all()


@pytest.mark.parametrize("options", [{"groups": "site"}, {"time": np.arange(600)}])
def test_loaded_model_gives_the_same_quantities(options, tmp_path):
    data = draw_data("poisson")
    result = mp.fit_formula(FORMULA, data, family="poisson", **options)
    result.save(tmp_path / "model.plm")
    loaded, rows = mp.load(tmp_path / "model.plm"), data[:20].drop(columns="site")
    for name, *arguments in [
        ("predict_total", "kind"),
        ("predict_difference", rows[::-1]),
        ("predict_derivative", "depth"),
        ("draw_predictions", 5),
        ("predict_mean_interval",),
        ("predict_interval",),
    ]:
        tables = (
            getattr(m, name)(rows, *arguments, exclude="random(site)") for m in (loaded, result)
        )
        assert_frame_equal(*tables, rtol=1e-4)
    assert_frame_equal(*(model.estimate_contrast("x + kind[T.b]") for model in (loaded, result)))


def test_array_fit_takes_a_pair_or_a_frame():
    data = draw_data("gaussian")
    x, t = data[["x"]], data[["depth"]]
    result = mp.fit(data.y, x, t, "euclidean")
    expected = mp.fit_formula("y ~ x + euclidean(depth)", data).predict_derivative(data, "depth")
    for rows in (data, (x.to_numpy(), t.to_numpy())):
        assert_allclose(result.predict_derivative(rows, "depth"), expected, rtol=1e-3, atol=1e-4)
    assert_allclose(result.predict(x, t, exclude="x"), result.g())


def test_incomplete_rows_give_nan_unless_a_total_needs_them():
    data, result = fit_family("gaussian")
    rows = data[:4].assign(x=[0, np.nan, 1, 2])
    other = rows.assign(x=0, hour=[1, 2, np.nan, 4])
    assert list(result.predict_difference(rows, other)["se"].isna()) == [False, True, True, False]
    assert list(result.draw_predictions(rows, 2)[0].isna()) == [False, True, False, False]
    with pytest.raises(mp.InputError, match="Row 1 has a missing value"):
        result.predict_total(rows)
    total = result.predict_total(rows, weights=[1, 0, 1, 1])["estimate"].item()
    assert total == pytest.approx(result.predict(rows).sum())


def test_memory_of_a_total_does_not_grow_with_the_basis():
    data, result = fit_family("gaussian")
    grid, peaks = data.loc[np.arange(140_000) % len(data)], []
    for rows in (grid[:70_000], grid):
        tracemalloc.start()
        result.predict_total(rows, by="kind")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[1] - peaks[0]) / 70_000 < 100  # bytes for each row; its loadings take 1,700


def test_extrapolation_warns_at_the_call():
    data, result = fit_family("gaussian")
    with pytest.warns(mp.ExtrapolationWarning, match="1 of 2 points") as caught:
        result.predict_total(data[:2].assign(depth=[3, 500]))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("predict_total", {"by": "knd"}, "Did you mean 'kind'"),
        ("predict_total", {"weights": "x"}, "not negative"),
        ("predict_total", {"weights": [1, 2]}, "each of 600 rows"),
        ("predict_total", {"alpha": 0.95}, "alpha"),
        ("predict_difference", {"rows_b": draw_data("gaussian")[:2]}, "equally many"),
        ("predict_derivative", {"column": "area"}, "column must be one of"),
        ("predict_derivative", {"column": "site"}, "as a factor"),
        ("predict_derivative", {"column": "kind"}, "as a factor"),
        ("draw_predictions", {"n_draws": 0}, "positive integer"),
        ("draw_predictions", {"n_draws": 10**8}, "parts of the rows"),
        ("predict", {"exclude": ["site"]}, "Choose from .*random"),
    ],
)
def test_invalid_arguments_raise(name, arguments, message):
    data, result = fit_family("gaussian")
    with pytest.raises(mp.InputError, match=message):
        getattr(result, name)(data, **arguments)


@pytest.mark.parametrize("contrast", ["x + z", "x * x", "", [], [1, 2, 3], {"z": 1}, None])
def test_invalid_contrast_raises(contrast):
    with pytest.raises(mp.InputError, match="Cannot read the contrast"):
        fit_family("gaussian")[1].estimate_contrast(contrast)


def test_paper_method_has_no_joint_intervals():
    data = draw_data("gaussian", 100)
    result = mp.fit_formula("y ~ x + euclidean(depth)", data, "ls", 2.0)
    with pytest.raises(mp.InputError, match='default method, "mm"'):
        result.predict_total(data)


def test_exclude_subtracts_centred_terms_and_needs_none_of_their_columns():
    data = draw_data("poisson")
    result = mp.fit_formula(f"{FORMULA} + offset(log(area))", data, family="poisson", time=False)
    full, terms = result.predict(link=True), result.terms
    for name, column, effect in [
        ("random(site)", "site", terms["random(site)"].g()),
        ("circle(hour, period=24)", "hour", terms["circle(hour)"].g()),
        ("kind", "kind", result.params["kind[T.b]"] * (data.kind == "b")),
        ("offset(log(area))", "area", np.log(data.area)),
    ]:
        for rows in (None, data.drop(columns=column), data.assign(**{column: np.nan})):
            assert_allclose(result.predict(rows, link=True, exclude=name), full - effect, atol=1e-8)


def test_excluded_smooth_has_the_error_of_its_mean_over_the_rows():
    data, result = fit_family("gaussian")
    mean = result.predict_total(
        data[:1].loc[[0] * 600].assign(hour=data.hour.values), weights=1 / 600
    )
    table = result.predict_mean_interval(data[:1], exclude="circle(hour)")
    assert_allclose(table[["predicted", "se", "lower", "upper"]], mean, rtol=1e-4)


def test_response_limits_keep_the_variance_of_an_excluded_random_term():
    data, result = fit_family("gaussian")
    table = result.predict_interval(data.drop(columns="site"), exclude="random(site)")
    assert_frame_equal(table, result.predict_interval(data.assign(site=99)))
    assert 0.92 < data.y.between(table["lower"], table["upper"]).mean() < 0.99


def test_all_smooth_terms_can_be_excluded():
    data, result = fit_family("gaussian")
    table = result.predict_interval(data[["x", "kind"]], exclude=list(result.terms))
    assert_allclose(
        table["predicted"], result.sample.x @ result.beta + result.g().mean(), atol=0.01
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "terms", ["x + circle(hour, period=24)", "x + cylinder(hour, depth, period=24)"]
)
def test_normalised_interval_matches_total_over_the_rows(family, terms):
    data = draw_data(family, 300)
    result = mp.fit_formula(f"y ~ kind + {terms}", data, family=family, time=False)
    table = result.normalised(["x", "hour"], interval=True)
    assert_allclose(table["estimate"], result.normalised(["x", "hour"]))
    drawn = data.loc[np.random.default_rng(0).choice(300, 400, p=np.full(300, 1 / 300))]
    rows = data[["kind", "depth"]][:8].reset_index().merge(drawn[["x", "hour"]], "cross")
    expected = result.predict_total(rows, by="index", weights=1 / 400)
    assert_allclose(table["se"][:8], expected["se"], rtol=0.02)
    assert_allclose(
        table["upper"][:8] - table["estimate"][:8],
        expected["upper"] - expected["estimate"],
        rtol=0.02,
    )


def test_error_of_a_derivative_matches_its_sampling_error():
    errors, stds, grid = [], [], {"t": np.linspace(0, 6, 20)}
    for rng in map(np.random.default_rng, range(20)):
        t = rng.uniform(0, 2 * np.pi, 400)
        data = {"t": t, "y": np.sin(t) + rng.normal(size=400)}
        table = mp.fit_formula("y ~ circle(t)", data, time=False).predict_derivative(grid, "t")
        errors.append(table["estimate"] - np.cos(grid["t"]))
        stds.append(table["se"])
    assert 0.8 < np.linalg.norm(stds) / np.linalg.norm(errors) < 1.5


def test_derivative_leaves_out_the_nugget_of_tied_points(monkeypatch):
    rng, day = np.random.default_rng(0), np.arange(1200) % 80
    data = {"day": day, "y": day / 10 + rng.normal(size=80)[day] + rng.normal(size=1200) / 3}
    result = mp.fit_formula("y ~ euclidean(day)", data, time=False)
    rows = {"day": np.linspace(20, 60, 200)}
    smooth = result.predict_derivative(rows, "day")["se"].max()
    monkeypatch.setattr(derived, "remove_nuggets", lambda function: function)
    assert result.predict_derivative(rows, "day")["se"].max() > 3 * smooth


def test_sentinel_stays_out_of_the_normalised_interval():
    data = draw_data("gaussian")
    clean, coded = (
        mp.fit_formula("y ~ x + circle(hour, period=24)", rows, time=False).normalised(
            "x", interval=True
        )
        for rows in (data, data.assign(x=data.x.where(data.index >= 60, -999)))
    )
    assert_allclose(coded["se"], clean["se"], rtol=0.15)


@pytest.mark.parametrize("sentinel", [-999, 1e20])
def test_derivative_at_a_sentinel_value_is_nan(sentinel):
    data = draw_data("poisson")
    data.loc[::12, "x"] = sentinel
    result = mp.fit_formula(FORMULA, data, family="poisson", time=False)
    slopes = result.predict_derivative(data[:3], "x").estimate
    assert_allclose(slopes, result.params["x"] * result.predict(data[:3]) * [np.nan, 1, 1], 1e-4)
    assert result.predict_derivative(data[:3], "hour").notna().all(axis=None)
    circle = mp.get_manifold("circle", period=24)
    result = mp.fit(data.y, data[["x"]], data.hour, circle, family="poisson")
    assert result.predict_derivative(data[:2], "x").estimate.isna().tolist() == [True, False]


def test_derivative_of_excluded_terms_names_the_cause():
    data, result = fit_family("gaussian")
    with pytest.raises(mp.InputError, match="exclude lists every term that reads 'hour'"):
        result.predict_derivative(data, "hour", exclude="circle(hour)")
