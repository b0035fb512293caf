"""The scikit-learn front end."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted

import manifold_plm as mp

CYLINDER = mp.get_manifold("cylinder", period=360)
WIND = ["dir", "speed"]
far_points_allowed = pytest.mark.filterwarnings("ignore::manifold_plm.ExtrapolationWarning")


@far_points_allowed
@parametrize_with_checks([mp.PartlyLinearRegressor(), mp.PartlyLinearClassifier()])
def test_scikit_learn_check(estimator, check):
    check(estimator)


def test_columns_by_name_position_or_default(wind):
    expected = mp.fit(wind.y, wind[["x", "z"]], wind[WIND], CYLINDER).fittedvalues
    mixed, last = wind[["speed", "x", "dir", "z"]], wind[["x", "z", *WIND]]
    for X, columns in [(mixed, WIND), (mixed.to_numpy(), [-2, 0]), (last, None)]:
        model = mp.PartlyLinearRegressor(CYLINDER, columns).fit(X, wind.y)
        assert_allclose(model.predict(X), expected, atol=1e-6)


def test_frames_whose_columns_are_numbered(wind):
    X = pd.DataFrame(wind[[*WIND, "x"]].to_numpy(), wind.index)
    model = mp.PartlyLinearRegressor(CYLINDER, [0, 1]).fit(X, wind.y)
    assert_allclose(model.predict(X), model.predict(X.to_numpy()))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["direction", "speed"], "names 'direction', but X has the columns 'x'"),
        ([1, 5], "column 5, but X has 3"),
        ([1, 1], "repeats"),
        ("dir", "2 coordinates"),
    ],
)
def test_wrong_manifold_columns(wind, columns, message):
    with pytest.raises(mp.InputError, match=message):
        mp.PartlyLinearRegressor(CYLINDER, columns).fit(wind[["x", *WIND]], wind.y)


def test_a_pipeline_gives_the_fit_of_the_formula(wind):
    prepare = make_column_transformer(
        (StandardScaler(), ["x", "z"]),
        (OneHotEncoder(drop="first", sparse_output=False), ["site"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    X = wind.drop(columns="y")
    pipeline = make_pipeline(prepare, mp.PartlyLinearRegressor(CYLINDER, WIND)).fit(X, wind.y)
    expected = mp.fit_formula("y ~ x + z + site + cylinder(dir, speed, period=360)", wind)
    assert_allclose(pipeline.predict(X), expected.fittedvalues, atol=1e-5)


@far_points_allowed
def test_model_selection_and_inspection(wind):
    X, model = wind[["x", "z", *WIND]], mp.PartlyLinearRegressor(CYLINDER, WIND)
    assert cross_val_score(model, X, wind.y, cv=3).min() > 0.95

    grid = {"bandwidth": [(25, 1.5), (120, 10)]}
    search = GridSearchCV(model, grid, cv=3, scoring="neg_median_absolute_error")
    search.fit(X, wind.y, weights=wind.speed)
    assert search.best_estimator_.bandwidth_ == (120, 10)
    assert np.ptp(search.best_estimator_.result_.sample.weights) > 0

    importance = permutation_importance(search.best_estimator_, X, wind.y, random_state=0)
    assert list(np.argsort(-importance.importances_mean)) == [0, 1, 2, 3]


def test_rows_are_matched_by_position(wind):
    X, model = wind[["x", *WIND]], mp.PartlyLinearRegressor(CYLINDER, WIND)
    expected = model.fit(X, wind.y, weights=wind.speed).coef_
    y, weights = wind.y.set_axis(wind.index[::-1]), wind.speed.reset_index(drop=True)
    assert_allclose(model.fit(X, y, weights=weights).coef_, expected)


@pytest.mark.parametrize("estimator", [mp.PartlyLinearRegressor, mp.PartlyLinearClassifier])
def test_failed_fit_leaves_the_estimator_unfitted(wind, estimator):
    X, y = wind[["x", *WIND]], wind.z % 2 if estimator is mp.PartlyLinearClassifier else wind.y
    for model in (estimator(CYLINDER, WIND), estimator(CYLINDER, WIND).fit(X, y)):
        with pytest.raises(mp.InputError, match="never varies"):
            model.fit(X.assign(x=1.0), y)
        with pytest.raises(NotFittedError):
            check_is_fitted(model)
