"""Formulas, checked against the same columns built by hand."""

import os
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manifold_plm as mp

G = "cylinder(dir, speed, period=360)"


@pytest.fixture
def interaction_fits(wind):
    """One model, fitted from a formula and from arrays that are coded without the library."""
    result = mp.fit_formula(f"exp(y / 9) ~ site + np.sqrt(z) + x + x:site + {G}", wind)
    north, west = wind.site == "north", wind.site == "west"
    x = np.column_stack([north, west, np.sqrt(wind.z), wind.x, wind.x * north, wind.x * west])
    space = mp.get_manifold("cylinder", period=360)
    return result, mp.fit(np.exp(wind.y / 9), x, wind[["dir", "speed"]], space)


def test_factors_transforms_and_interactions(interaction_fits):
    result, expected = interaction_fits
    for name in ("y", "x", "t"):
        assert_array_equal(getattr(result.sample, name), getattr(expected.sample, name))
    assert list(result.params.index[:3]) == ["site[T.north]", "site[T.west]", "np.sqrt(z)"]
    assert result.sample.terms == {"site": (0, 1), "np.sqrt(z)": (2,), "x": (3,), "x:site": (4, 5)}


def test_interaction_columns_of_an_array_give_the_fit_of_the_formula(interaction_fits):
    """The zeros of an interaction's column must not be taken for a missing-value code."""
    result, from_arrays = interaction_fits
    assert "taken as missing" not in " ".join(from_arrays.summary().notes)
    # Only a formula groups columns into terms, so the pilot fits leave out different rows.
    differences = from_arrays.params.to_numpy() - result.params.to_numpy()
    assert_allclose(differences / result.bse.to_numpy(), 0, atol=0.5)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + z + site + circle(dir, period=360):euclidean(speed)",
        f"y ~ {G} + x + z + site - 1",
        f"y ~ . + {G}",
        "y ~ I(x) + Q('z') + C(site) + cylinder(`dir`, 1 * `speed`, period=TURN / 2)",
        f"y ~ same(x) + z + site + {G}",
    ],
)
def test_other_spellings_of_one_model(wind, formula):
    result = mp.fit_formula(formula, wind, context={"TURN": 720, "same": np.positive})
    assert_allclose(result.params, mp.fit_formula(f"y ~ x + z + site + {G}", wind).params)
    assert_allclose(result.predict(wind), result.fittedvalues, atol=1e-6)


def test_awkward_column_names(wind):
    names = {"y": "pm 2.5", "x": "scale", "z": "circle", "dir": "dir (°)", "site": "C"}
    formula = "`pm 2.5` ~ scale + I(circle) + C + cylinder(`dir (°)`, speed, period=360)"
    result = mp.fit_formula(formula, wind.rename(columns=names))
    assert_array_equal(result.params, mp.fit_formula(f"y ~ x + z + site + {G}", wind).params)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x", "no manifold term.*cylinder"),
        ("y ~ x + cilinder(dir, speed)", "no manifold term.*cylinder"),
        (f"x + {G}", "one response"),
        (f"y + z ~ x + {G}", "one response"),
        (f"y ~ x | {G}", "one right-hand side"),
        (f"y ~ (x + {G}", "Cannot read the formula"),
        (f"y ~ log(x +) + {G}", "Cannot read the formula"),
        (f"y ~ x:{G}", "multiplies a manifold by a covariate"),
        ("y ~ s(speed)", r"euclidean\(speed\)"),
        (f"y ~ Site + {G}", "no column 'Site'. Did you mean 'site'"),
        (f"y ~ log(height) + {G}", "no column 'height'"),
        (f"y ~ sqroot(z) + {G}", "Cannot evaluate.*sqroot"),
        ("y ~ cylinder(dir, period=360)", "2 coordinates.*cylinder.* has 1"),
        ("y ~ circle(dir, 360)", "period="),
        ("y ~ circle(dir, turn=360)", "options are: period"),
        (f"y ~ log(x - 9) + {G}", r"'log\(x - 9\)', row 2: the formula gives no number"),
        (f"log(z) ~ x + {G}", r"'log\(z\)', row \d+: the value is infinite"),
        (f"site ~ x + {G}", "'site', row 2: .* is not a number"),
        (f"y ~ C(x) + {G}", r"Too few rows.*'C\(x\)' has 1\d\d levels"),
        (f"y ~ C(z * 0) + {G}", "single level"),
        (f"y ~ C(site, levels=['east', 'west']) + {G}", "north"),
        ("y ~ cylinder(*[dir, speed])", "list the columns"),
        (f"y ~ x.dt.hour + {G}", "'x' holds numbers. Store it as dates"),
        (f"y ~ y + x + {G}", "'y' is on both sides"),
    ],
)
def test_a_mistake_names_its_cause(wind, formula, message):
    with pytest.raises(mp.InputError, match=message):
        mp.fit_formula(formula, wind)


@pytest.mark.parametrize("term", ["random({})", "euclidean(z, by=C({}))"])
def test_code_that_leaves_a_row_without_a_level(wind, term):
    with pytest.raises(mp.InputError, match="the formula gives no level here"):
        mp.fit_formula(f"y ~ {G} + {term.format('np.round(np.log(x))')}", wind)


def test_code_that_reads_a_whole_column_without_rows(wind):
    with pytest.raises(mp.InputError, match="Too few rows: 0"):
        mp.fit_formula(f"y ~ I(x / x.max()) + {G}", wind[:0])


def test_mistakes_in_the_arguments(wind):
    formula = f"y ~ x + {G}"
    for arguments, keywords, message in [
        ((wind, formula), {}, "formula comes first"),
        ((formula, wind.to_numpy()), {}, "data frame or a dict"),
        ((formula, wind.head(0)), {}, "Too few rows: 0"),
        ((formula, wind.assign(x=np.nan)), {}, "0 of 120 are complete .*120 in 'x'"),
        ((formula, wind.rename(columns={"z": "x"})), {}, "several columns called 'x'"),
        ((formula, wind.assign(x=wind.x.astype(str))), {}, "numbers as text"),
        ((formula, wind.assign(x=pd.date_range("2020", periods=120))), {}, "dates"),
        ((formula, wind.assign(x=["a", "b", "B "] * 40)), {}, "row 4: 'B ' .* spelling of 'b'"),
        ((formula, wind.assign(x=["n/a", *"0" * 110, *"1" * 9])), {}, "'n/a' is not a number"),
        ((formula, wind), {"groups": "place"}, "no column 'place'"),
        ((formula, wind), {"groups": wind.site[::-1]}, "disagree"),
    ]:
        with pytest.raises(mp.InputError, match=message):
            mp.fit_formula(*arguments, **keywords)


@pytest.mark.parametrize("dtype", ["string", object, "category", "unused level"])
def test_any_kind_of_text_column_is_the_same_factor(wind, dtype):
    if dtype == "unused level":
        dtype = pd.CategoricalDtype(["central", "east", "north", "south", "west"])
    formula, other = f"y ~ x + z + site + {G}", wind.astype({"site": dtype})
    result, expected = mp.fit_formula(formula, other), mp.fit_formula(formula, wind)
    pd.testing.assert_series_equal(result.params, expected.params)
    assert_array_equal(result.predict(wind), expected.predict(other))


def test_declared_order_and_contrasts_choose_the_baseline(wind):
    declared = wind.astype({"site": pd.CategoricalDtype(["west", "east", "north"])})
    one = mp.fit_formula(f"y ~ x + z + site + {G}", declared).params
    other = mp.fit_formula(f"y ~ x + z + C(site, contr.treatment('west')) + {G}", wind).params
    assert list(one.index[2:]) == ["site[T.east]", "site[T.north]"]
    assert_allclose(one, other)


def test_a_level_whose_rows_have_no_weight_is_dropped(wind):
    formula, kept = f"y ~ x + z + site + {G}", wind.site != "east"
    result = mp.fit_formula(formula, wind, weights=kept)
    assert_allclose(result.params, mp.fit_formula(formula, wind[kept]).params)
    assert result.sample.missing == {"zero weight": (~kept).sum()}


def test_small_integers_do_not_overflow_in_a_transform(wind):
    formula = f"y ~ x + I(100 * z) + {G}"
    small = mp.fit_formula(formula, wind.astype({"z": "int8"}))
    assert_array_equal(small.params, mp.fit_formula(formula, wind).params)


def test_incomplete_rows_are_dropped_counted_and_aligned(wind):
    data = wind.assign(week=wind.index // 7, unused=np.nan).convert_dtypes()
    data.loc[[3, 4], "x"] = data.loc[4, "site"] = data.loc[5, "dir"] = data.loc[6, "week"] = None
    data.index = data.index // 2
    formula = f"y ~ center(x) + z + site + {G}"
    result = mp.fit_formula(formula, data, groups="week")
    complete = data.drop(columns="unused").dropna()
    assert_array_equal(result.bse, mp.fit_formula(formula, complete, groups=complete.week).bse)
    assert result.sample.n_dropped == 4
    assert result.sample.missing == {"x": 2, "site": 1, "dir": 1, "week": 1}
    assert result.resid.index.equals(complete.index)

    predicted = result.predict(data.drop(columns="y"))
    assert predicted.index.equals(data.index)
    assert list(np.flatnonzero(predicted.isna())) == [1, 2, 3]
    assert_allclose(predicted.iloc[5:], result.fittedvalues.iloc[1:], atol=1e-6)
    assert list(np.flatnonzero(result.g(data[["speed", "dir"]]).isna())) == [3]
    assert result.predict(data.iloc[1:3]).isna().all()


def test_only_a_calm_may_lack_its_direction(wind):
    wind.loc[[5, 6], "dir"], wind.loc[5, "speed"] = np.nan, 0.0
    result = mp.fit_formula("y ~ x + polar(np.radians(dir), speed)", wind)
    assert result.sample.missing == {"dir": 1}
    assert list(result.predict(wind).loc[[5, 6]].isna()) == [False, True]


def test_new_rows_use_the_levels_and_centres_of_the_fit(wind):
    formula = "y ~ scale(x) + C(z) + site + cylinder(dir, center(speed), period=360)"
    result = mp.fit_formula(formula, wind)
    row = wind.iloc[7]
    for new in [wind.iloc[[7]], wind.iloc[[7]].astype({"z": float}), row, row.to_dict()]:
        assert_allclose(result.predict(new), result.fittedvalues.iloc[7], atol=1e-6)
        assert_allclose(result.g(new), result.g().iloc[7], atol=1e-6)


@pytest.mark.parametrize(
    ("term", "column", "value", "message"),
    [
        ("site", "site", "south", "'site', row 9: the fit never saw the level 'south'"),
        ("C(z)", "z", 40, "'z', row 9: the fit never saw the level 40"),
        ("C(z // 3)", "z", 40, "'z // 3', row 9: the fit never saw the level 13"),
        ("site.str.upper()", "site", "south", "SOUTH"),
        ("z", "z", "many", "'z', row 9: 'many' is not a number"),
    ],
)
def test_a_value_that_the_fit_never_saw(wind, term, column, value, message):
    result = mp.fit_formula(f"y ~ x + {term} + {G}", wind)
    new = wind.assign(**{column: [value if i == 9 else v for i, v in wind[column].items()]})
    with pytest.raises(mp.InputError, match=message):
        result.predict(new)


def test_a_pickled_fit_predicts_the_same_in_a_new_process(wind):
    result = mp.fit_formula(f"y ~ center(x) + bs(z, df=3) + site + {G}", wind)
    script = (
        "import pickle, sys; fit, new = pickle.load(sys.stdin.buffer); "
        "pickle.dump(fit.predict(new), sys.stdout.buffer)"
    )
    run = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps((result, wind.head())),
        env=os.environ | {"PYTHONHASHSEED": "1"},
        capture_output=True,
        check=True,
    )
    pd.testing.assert_series_equal(pickle.loads(run.stdout), result.predict(wind.head()))


@pytest.mark.parametrize("code", ["I(x / x.max())", "I(x - np.mean(x))", "I(x.rank())"])
def test_code_that_reads_a_whole_column_predicts_only_the_fitted_rows(wind, code):
    result = mp.fit_formula(f"y ~ {code} + I(z.clip(1, 7)) + circle(dir, period=360)", wind)
    np.testing.assert_allclose(result.predict(wind), result.fittedvalues, atol=1e-6)
    assert len(result.g(wind[:5])) == 5
    with pytest.raises(mp.InputError, match=f"{re.escape(code)}' computes with a whole column"):
        result.predict(wind[:5])


def test_cbind_is_a_proportion_weighted_by_its_trials(wind):
    rng = np.random.default_rng(0)
    trials = rng.integers(0, 20, len(wind))
    wind = wind.assign(trials=trials, hits=rng.binomial(trials, 1 / (1 + np.exp(-wind.x))))
    wind.loc[5, "hits"] = np.nan
    actual = mp.fit_formula(f"cbind(hits, trials - hits) ~ x + {G}", wind)
    rows = wind[wind.trials > 0]
    expected = mp.fit_formula(
        f"I(hits / trials) ~ x + {G}", rows, family="binomial", weights="trials"
    )
    assert_allclose([actual.params, actual.bse], [expected.params, expected.bse])
    assert actual.sample.missing == {"hits": 1, "zero weight": (trials == 0).sum()}


@pytest.mark.parametrize(
    ("response", "options", "message"),
    [
        ("cbind(z, x)", {}, r"'x', row \d+: .* is negative"),
        ("cbind(z)", {}, "two columns"),
        ("cbind(z, dir)", {}, "'dir' is on both sides"),
        ("cbind(z, 9 - z)", {"family": "poisson"}, "binomial response"),
    ],
)
def test_wrong_cbind_names_its_cause(wind, response, options, message):
    with pytest.raises(mp.InputError, match=message):
        mp.fit_formula(f"{response} ~ {G}", wind, **options)


@pytest.mark.parametrize("name", ["ground-speed", "x-height", "pm-10", "ground speed", "mass/kg"])
def test_unquoted_name_gets_the_advice_of_backticks(wind, name):
    with pytest.raises(mp.InputError, match="backticks"):
        mp.fit_formula(f"y ~ {name} + {G}", wind.assign(**{name: wind.z}))


def test_many_spline_columns_are_not_collinear():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["x", "t", "y"]).assign(day=range(2000))
    result = mp.fit_formula("I(y + x) ~ x + cr(day, df=70) + euclidean(t)", data)
    assert result.params["x"] == pytest.approx(1, abs=0.1)
    with pytest.raises(mp.InputError, match="'x', 'I.2 . x.' are collinear"):
        mp.fit_formula("y ~ x + I(2 * x) + cr(day, df=70) + euclidean(t)", data)
