"""Hard inputs get the same answer, or the same error, through all four front ends."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manifold_plm as mp

EARTH = {"manifold": "earth", "options": {}}
QUATERNION = {"manifold": "rotations", "points": list("abcd"), "options": {}}


def plain_fit(data):
    x, t = data[["x", "z"]].to_numpy(float), data[["dir", "speed"]].to_numpy(float)
    space = mp.get_manifold("cylinder", period=360)
    return mp.fit(data.y.to_numpy(float), x, t, space).params.to_numpy()


def with_value(data, column, value, row=9):
    data = data.astype({column: object if isinstance(value, str) else float})
    data.loc[row, column] = value
    return data


def with_quaternions(data):
    q = np.random.default_rng(1).normal(size=(len(data), 4))
    return data.assign(**dict(zip("abcd", q.T / np.linalg.norm(q, axis=1), strict=True)))


def test_front_ends_agree(front, wind):
    assert_allclose(front(wind), plain_fit(wind), rtol=1e-12)
    assert_allclose(front(wind), [2, -0.5], atol=0.1)


def test_shuffled_rows_and_other_units(front, wind):
    other = wind.assign(x=wind.x * 1000, y=wind.y * 60).sample(frac=1, random_state=0)
    assert_allclose(front(other), front(wind) * [60 / 1000, 60], rtol=1e-6)


def test_a_response_near_a_billion(front, wind):
    assert_allclose(front(wind.assign(y=wind.y + 1e9)), front(wind), atol=1e-4)


def test_an_exact_fit_with_one_outlier(front, wind):
    exact = with_value(wind.assign(y=2 * wind.x + 3), "y", 1000)
    assert_allclose(front(exact, ["x"]), [2], atol=1e-8)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.assign(dir=(data.dir + 137) % 360, speed=3.6 * data.speed),
        lambda data: data.assign(dir=22.5 * (data.dir / 22.5).round()),
        lambda data: data.assign(speed=5.0),
        lambda data: with_value(data, "speed", 1048),
    ],
    ids=["turned", "compass points", "constant speed", "wild speed"],
)
def test_awkward_coordinates_still_give_the_slopes(front, wind, change):
    assert_allclose(front(change(wind)), [2, -0.5], atol=0.12)  # about three standard errors


def test_a_rare_level_is_not_a_leverage_point(front, wind):
    rare = (wind.index % 30 == 0).astype(int)
    data = wind.assign(rare=rare, y=wind.y + 5 * rare)
    assert front(data, ["x", "z", "rare"])[2] == pytest.approx(5, abs=0.5)


def test_column_names_with_dots(front, wind):
    dotted = wind.rename(columns={"x": "pm2.5", "dir": "wind.dir"})
    assert_allclose(front(dotted, ["pm2.5", "z"], points=["wind.dir", "speed"]), plain_fit(wind))


def test_degrees_on_the_default_period_suggest_period(front, wind):
    with pytest.raises(mp.InputError, match="'dir', row 2: .*period=360"):
        front(wind, options={})


def test_hours_on_the_default_period_suggest_period(front, wind):
    with pytest.raises(mp.InputError, match="'dir', row .*period=24"):
        front(wind.assign(dir=wind.dir % 24), manifold="circle", points=["dir"], options={})


def test_radians_on_a_period_of_360_warn(front, wind):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        front(wind.assign(dir=np.radians(wind.dir)))
    said = front.errors.splitlines() if front.name == "command" else [w.message for w in caught]
    assert len(said) == 1 and "sliver" in str(said[0])


@pytest.mark.parametrize("code", [990, 999, -9999])
def test_codes_among_directions_are_never_wrapped(front, wind, code):
    with pytest.raises(mp.InputError, match=f"'dir', row 9: the angle {code} "):
        front(with_value(wind, "dir", code))


def test_angles_from_minus_one_turn_to_one_and_a_half_are_accepted(front, wind):
    turns = np.where(wind.dir < 180, 360, -360)
    assert_allclose(front(wind.assign(dir=wind.dir + turns)), front(wind), atol=5e-3)


@pytest.mark.parametrize("direction", [0, np.nan])
def test_the_direction_of_a_calm_changes_nothing(front, wind, direction):
    wind.loc[10:20, "speed"] = 0.0
    recoded = wind.assign(dir=wind.dir.mask(wind.speed == 0, direction))
    assert_array_equal(front(recoded, manifold="polar"), front(wind, manifold="polar"))


def test_a_longitude_in_place_of_a_latitude(front, wind):
    with pytest.raises(mp.InputError, match="'dir', row 9: the latitude -105"):
        front(with_value(wind.assign(dir=wind.dir / 5), "dir", -105), **EARTH)


def test_columns_named_longitude_and_then_latitude(front, wind):
    with pytest.raises(mp.InputError, match="'lon', 'lat'. Swap"):
        front(wind.assign(lon=wind.dir / 5, lat=wind.speed), points=["lon", "lat"], **EARTH)


def test_rounded_quaternions_of_either_sign(front, wind):
    data = with_quaternions(wind)
    signs = np.where(wind.index % 2, 1, -1)
    rounded = data.assign(**{name: (signs * data[name]).round(5) for name in "abcd"})
    # IRLS stops within a twentieth of a standard error.
    assert_allclose(front(rounded, **QUATERNION), front(data, **QUATERNION), atol=5e-3)


@pytest.mark.parametrize("length", [0, 2])
def test_a_quaternion_of_the_wrong_length(front, wind, length):
    data = with_quaternions(wind)
    data.loc[9, list("abcd")] *= length
    with pytest.raises(mp.InputError, match="'a', 'b', 'c', 'd', row 9: .*length"):
        front(data, **QUATERNION)


def test_a_singular_matrix(front, wind):
    data = wind.assign(a=wind.speed, b=0.1, c=0.1, d=1.0)
    data.loc[9, list("abcd")] = 1.0
    with pytest.raises(mp.InputError, match="row 9: .*(singular|definite)"):
        front(data, manifold="spd", points=list("abcd"), options={"n": 2})


def test_a_discrete_covariate_sends_gm_to_the_default(front, wind):
    with pytest.raises(mp.InputError, match="scale.*zero.*(default|mm)"):
        front(wind.assign(z=(wind.z == 0).astype(int)), method="gm")


def test_collinear_columns_are_named(front, wind):
    data = wind.assign(twice=2 * wind.x + 1)
    with pytest.raises(mp.InputError, match="Not identifiable: 'x', 'twice' are collinear"):
        front(data, linear=["x", "z", "twice"])


def test_a_constant_column_is_named(front, wind):
    with pytest.raises(mp.InputError, match="Not identifiable: 'z' never varies"):
        front(wind.assign(z=7))


def test_a_smooth_function_of_t_is_named(front, wind):
    with pytest.raises(mp.InputError, match="'z'"):
        front(wind.assign(z=np.cos(np.radians(wind.dir))))


def test_no_linear_part(front, wind):
    assert front(wind, linear=[]).shape == (0,)


def test_over_half_of_y_tied_points_to_least_squares(front, wind):
    capped = wind.assign(y=np.minimum(wind.y, np.sort(wind.y)[36]))
    with pytest.raises(mp.InputError, match="70% of 'y' .*method=\"ls\" .--method ls"):
        front(capped)
    assert front(capped, method="ls")[0] > 0.1


@pytest.mark.parametrize("dtype", ["float32", "int16", "uint8", "bool", "Int64", "Float32", object])
def test_any_numeric_dtype_gives_the_fit_of_float64(front, wind, dtype):
    wind["z"] = wind.z % 2
    assert_allclose(front(wind.astype({"z": dtype})), plain_fit(wind), rtol=1e-12)


def test_nullable_columns_and_a_repeated_index(front, wind):
    assert_allclose(front(wind.convert_dtypes().set_axis(wind.z)), plain_fit(wind), rtol=1e-12)


@pytest.mark.parametrize("column", ["y", "x", "dir"])
def test_missing_values_are_dropped_by_formulas_and_refused_by_arrays(front, wind, column):
    gappy = with_value(wind, column, np.nan)
    if front.name in ("formula", "command"):
        assert_allclose(front(gappy), plain_fit(wind.drop(9)), rtol=1e-12)
    else:
        with pytest.raises(mp.InputError, match=f"'{column}', row 9: the value is missing"):
            front(gappy)


@pytest.mark.parametrize("column", ["y", "x", "speed"])
def test_infinity_is_always_an_error(front, wind, column):
    with pytest.raises(mp.InputError, match=f"'{column}', row 9: the value is infinite"):
        front(with_value(wind, column, -np.inf))


@pytest.mark.parametrize("column", ["y", "x", "z", "dir"])
@pytest.mark.parametrize("text", ["n.a.", "1,5"])
def test_one_piece_of_text_among_numbers_is_shown(front, wind, column, text):
    data = with_value(wind, column, text).astype({column: str})
    with pytest.raises(mp.InputError, match=f"'{column}', row 9: '{text}' is not a number"):
        front(data)


def test_too_few_rows_are_counted(front, wind):
    with pytest.raises(mp.InputError, match="Too few rows: 4, .* 2 linear .* at least 7"):
        front(wind.head(4))


def test_injectivity_radius_limits_only_kernel_bandwidths(front, wind):
    with pytest.raises(mp.InputError, match="180 is not below the injectivity radius"):
        front(wind, bandwidth=180, method="gm")
    assert_allclose(front(wind, bandwidth=180), [2, -0.5], atol=0.2)


def test_a_repeated_call_gives_the_same_and_leaves_the_data_alone(front, wind):
    before, state = wind.copy(), np.random.get_state()[1].copy()  # noqa: NPY002
    assert_array_equal(front(wind), front(wind))
    pd.testing.assert_frame_equal(wind, before)
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002
