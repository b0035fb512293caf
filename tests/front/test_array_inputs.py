"""What `fit`, `predict` and `g` make of arrays."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import manifold_plm as mp
from manifold_plm.data.clusters import time_stamps
from manifold_plm.data.dates import as_time
from manifold_plm.data.identify import require_independent

CYLINDER = mp.get_manifold("cylinder", period=360)


@pytest.fixture
def given(wind):
    return {"y": wind.y, "x": wind[["x", "z"]], "t": wind[["dir", "speed"]], "manifold": CYLINDER}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.arange(50)}, "y has 50, x has 120, t has 120"),
        ({"y": np.ones((120, 2))}, "y must be one column, but has 2"),
        ({"y": np.ones(120), "method": "ls"}, "'y' is 1 in every row"),
        ({"y": "y"}, "use fit_formula"),
        ({"y": np.arange(120) * 1j}, "complex"),
        ({"y": np.arange(120) * 1e200}, "'y', row 3: 1e.200 is too large"),
        ({"y": np.ma.masked_equal(np.arange(120), 3)}, "'y', row 5: the value is missing"),
        ({"x": sparse.eye_array(120)}, "toarray"),
        ({"x": [[1, 2], [3]]}, "differ in length"),
        ({"x": {"a": [1]}}, "pandas.DataFrame"),
        ({"x": pd.date_range("2020", periods=120)}, "dates"),
        ({"x": ["a", "b"] * 60}, r"'a' is not a number.*C\(x1\)"),
        ({"t": np.ones((2, 120))}, "t has 2"),
        ({"t": np.ones((120, 3))}, "2 coordinates .*'angle', 'height'.*but t has 3"),
        ({"manifold": "cilinder"}, "cylinder"),
        ({"manifold": 3}, "not a manifold"),
        ({"method": "robust"}, "one of mm, gm, ls"),
        ({"neighbors": 10}, '"gm" and "ls"'),
        ({"bandwidth": 0}, "positive number"),
        ({"bandwidth": np.nan}, "positive number"),
        ({"bandwidth": "auto"}, "None to choose it"),
        ({"bandwidth": (1, 2, 3)}, "2 of them"),
        ({"bandwidth": 180, "method": "gm"}, "injectivity radius"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"weights": np.arange(120) - 1}, "'weights', row 2: .*negative"),
        ({"weights": np.zeros(120)}, "Every weight is zero"),
        ({"groups": [None, *range(119)]}, "groups, row 2: .*missing"),
        ({"groups": np.ones(120)}, "one cluster"),
        ({"groups": "site"}, "groups must be one column"),
        ({"time": ["01/02/2024"] * 120}, "time, row 2: '01/02/2024' is not a date"),
        ({"time": [pd.NaT, *pd.date_range("2020", periods=119)]}, "'time', row 2: .*missing"),
        ({"time": np.ones(120)}, "the same in every row"),
    ],
)
def test_a_mistake_names_its_cause(given, change, message):
    with pytest.raises(mp.InputError, match=message):
        mp.fit(**given | change)


@pytest.mark.parametrize("role", ["y", "weights", "groups", "time"])
def test_indexes_that_disagree_are_never_matched_by_position(given, wind, role):
    with pytest.raises(mp.InputError, match="indexes of .* disagree, first at position 0"):
        mp.fit(**given | {role: wind.speed[::-1]})


def test_a_bad_point_keeps_its_position_through_pickling(given):
    with pytest.raises(mp.PointError) as caught:
        mp.fit(**given | {"manifold": "cylinder"})
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.row, copy.coordinate, str(copy)) == (0, 0, str(caught.value))


def test_lists_and_read_only_arrays_give_the_same_fit(given):
    x = np.asfortranarray(given["x"])
    x.flags.writeable = False
    result = mp.fit(given["y"].tolist(), x, given["t"].to_numpy(object), CYLINDER)
    assert_array_equal(result.params, mp.fit(**given).params)
    assert list(result.params.index) == ["x1", "x2"]


def test_the_result_shares_no_memory_with_the_input(given):
    arrays = [np.array(given[role], dtype=float, order="C") for role in "yxt"]
    sample = mp.fit(*arrays, CYLINDER).sample
    assert not any(map(np.shares_memory, arrays, [sample.y, sample.x, sample.t], strict=True))


def test_a_radius_for_each_factor_is_held_to_its_own_limit(given):
    assert mp.fit(**given, bandwidth=np.array([120, 400])).bandwidth == (120, 400)


def test_rows_of_zero_weight_are_left_out_and_counted(given, wind):
    weights = wind.z * 10.0
    result = mp.fit(**given | {"y": wind.y.where(weights > 0)}, weights=weights, groups=wind.site)
    kept = wind[weights > 0]
    alone = mp.fit(kept.y, kept[["x", "z"]], kept[["dir", "speed"]], CYLINDER,
                   weights=kept.z, groups=kept.site)  # fmt: skip
    assert_allclose(result.bse, alone.bse)
    assert result.resid.index.equals(kept.index)
    assert result.sample.n_dropped == len(wind) - len(kept)


DAYS = pd.to_datetime(["2024-03-30", "2024-03-31", "2024-04-02"])


@pytest.mark.parametrize(
    "stamps",
    [
        DAYS,
        DAYS.as_unit("s").to_numpy(),
        DAYS.tz_localize("UTC").tz_convert("Europe/London"),
        DAYS.to_period("D"),
        DAYS - DAYS[0],
        DAYS.date,
        pd.Categorical(DAYS.astype(str)),
        pd.array(DAYS.astype(str), dtype="string"),
        ["2024-03-30T00:00Z", "2024-03-31 01:00:00+01:00", "2024-04-02 00:00Z"],
        [datetime.timedelta(days) for days in (0, 1, 3)],
        np.array([0, 86400, 259200], dtype=object),
    ],
)
def test_dates_become_seconds(stamps):
    assert_array_equal(np.diff(time_stamps(as_time(stamps, "time", None), None)), [86400, 172800])


def test_one_wild_row_does_not_make_columns_collinear():
    x = np.random.default_rng(0).normal(size=(5000, 3))
    x[7] = 1e12
    x[:, 2] = np.arange(5000) == 11
    require_independent(x, ("a", "b", "c"))
    with pytest.raises(mp.InputError, match="'a', 'b', 'sum'"):
        require_independent(np.c_[x, x[:, 0] + x[:, 1]], ("a", "b", "c", "sum"))


def test_collinearity_is_seen_through_float32_rounding():
    celsius = np.random.default_rng(0).normal(15, 5, 300)
    x = np.column_stack([celsius, 1.8 * celsius + 32]).astype("float32").astype(float)
    with pytest.raises(mp.InputError, match="collinear"):
        require_independent(x, ("celsius", "fahrenheit"))


def test_new_rows_are_matched_by_name_or_else_by_position(given, wind):
    result = mp.fit(**given)
    expected = result.fittedvalues
    pd.testing.assert_series_equal(result.predict(wind[["z", "x"]], wind), expected, atol=1e-6)
    x, t = given["x"].to_numpy(), given["t"].to_numpy()
    assert_allclose(result.predict(x, t), expected, atol=1e-6)
    assert_allclose(result.predict(x[0], t[0]), expected.iloc[:1], atol=1e-6)
    assert_allclose(result.g(given["t"].iloc[0][::-1]), result.g(t[0]))
    assert result.predict(x[:0], t[:0]).shape == (0,)


def test_new_rows_obey_the_rules_of_the_fit(given, wind):
    result = mp.fit(**given)
    for x, t, message in [
        (wind, None, r"predict\(x, t\)"),
        (wind[["x"]], wind, "x lacks 'z'"),
        (np.ones((120, 3)), wind, "x has 3 columns"),
        (wind, wind[::-1], "disagree"),
        (wind.head(3), wind, "x has 3, t has 120"),
        ([np.nan, 1], [0, 1], "'x', row 0: the value is missing"),
        ([1, 1], [999, 1], "'dir', row 0: the angle 999"),
    ]:
        with pytest.raises(mp.InputError, match=message):
            result.predict(x, t)


def test_without_covariates_and_on_one_coordinate(wind):
    result = mp.fit(
        np.cos(np.radians(wind.dir)) + wind.x / 20, None, np.radians(wind.dir), "circle"
    )
    assert_allclose(result.predict(t=[0, np.pi]), [1, -1], atol=0.1)
    assert_allclose(result.g(0), result.g(2 * np.pi))


def test_matrices_may_keep_their_shape(wind):
    t = np.eye(2) * wind[["speed"]].to_numpy()[:, None]
    result = mp.fit(wind.y, wind.x, t, "spd")
    assert_array_equal(result.g(t[0]), result.g(t[:1].reshape(1, 4)))
