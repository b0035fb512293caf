"""The sample files in ``format_1/`` cover every branch of the reader, and keep their predictions.

Never write these samples again. Each ``NAME.csv`` holds the expected output of ``NAME.plm``. For a
model with a formula the input is ``new.csv``; otherwise it is the columns x0, … and t0, … of
``NAME.csv``.
"""

import datetime as dt
import pickle
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from format_1_inputs import PLUGINS, add_derived_columns
from saved_models import answers

import manifold_plm as mp
from manifold_plm.geometry import registry
from manifold_plm.storage import format_1
from manifold_plm.storage.archive import unpack_archive

SAMPLE_DIRECTORY = Path(__file__).with_name("format_1")
SAMPLE_NAMES = sorted(path.stem for path in SAMPLE_DIRECTORY.glob("*.plm"))
ARRAY_SAMPLES = ["scaled_product", *(name for name in SAMPLE_NAMES if name.startswith("on_"))]
FORMULA_SAMPLES = [name for name in SAMPLE_NAMES if name not in ARRAY_SAMPLES]


@pytest.fixture(autouse=True)
def register_plugins(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    for name, plugin in PLUGINS.items():
        mp.register_manifold(name, plugin)


def read_content(name):
    path = SAMPLE_DIRECTORY / f"{name}.plm"
    return unpack_archive(path, path)[0]


def read_new_rows():
    rows = pd.read_csv(SAMPLE_DIRECTORY / "new.csv", parse_dates=["stamp"], dtype={"site": str})
    return add_derived_columns(rows)


def read_record(name):
    (record,) = read_content(name)["models"]
    return record


def list_functions(name, kind):
    """Return the stored functions of one `kind`, including the pieces of a sum."""
    g = read_record(name)["g"]
    functions = [piece["function"] for piece in g["pieces"]] if g["kind"] == "sum" else [g]
    return [function for function in functions if function["kind"] == kind]


@pytest.mark.parametrize("name", FORMULA_SAMPLES)
def test_formula_sample_gives_expected_predictions_and_limits(name):
    model = mp.load(SAMPLE_DIRECTORY / f"{name}.plm")
    expected = pd.read_csv(SAMPLE_DIRECTORY / f"{name}.csv")
    actual = answers(model, read_new_rows())
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-5, atol=1e-5)
    assert "Degrees of freedom" in repr(model.summary())


@pytest.mark.parametrize("name", ARRAY_SAMPLES)
def test_array_sample_gives_expected_predictions_and_limits(name):
    model = mp.load(SAMPLE_DIRECTORY / f"{name}.plm")
    table = pd.read_csv(SAMPLE_DIRECTORY / f"{name}.csv")
    x, t = (table.filter(regex=rf"^{prefix}\d+$").to_numpy() for prefix in "xt")
    actual = model.predict_interval(x if x.size else None, t).astype(float)
    pd.testing.assert_frame_equal(actual, table.loc[:, "predicted":], rtol=1e-5, atol=1e-5)
    assert model.edf > 2


@pytest.mark.parametrize("name", ["sum", "landmarks_sum"])
def test_predictions_do_not_depend_on_the_block_size(name, monkeypatch):
    model, rows = mp.load(SAMPLE_DIRECTORY / f"{name}.plm"), read_new_rows()
    expected = answers(model, rows)
    for cls in (format_1._Patches, format_1._Landmarks, format_1._Levels):
        monkeypatch.setattr(cls, "block_size", 3)
    pd.testing.assert_frame_equal(answers(model, rows), expected, rtol=1e-10)


@pytest.mark.parametrize("name", ["sum", "quantiles", "landmarks", "pivot_frames_sum"])
def test_sample_can_be_pickled_and_saved_again(name, tmp_path):
    model, rows = mp.load(SAMPLE_DIRECTORY / f"{name}.plm"), read_new_rows()
    expected = answers(model, rows)
    pickle.loads(pickle.dumps(model)).save(path := tmp_path / "again.plm")
    assert unpack_archive(path, path)[1] == 1
    assert answers(mp.load(path), rows).equals(expected)


def test_bands_need_the_rows():
    model, rows = mp.load(SAMPLE_DIRECTORY / "sum.plm"), read_new_rows()
    for method in (model.g_band, model.predict_mean_interval, model.terms[0].g_band):
        with pytest.raises(mp.RowsNeededError, match="format 1"):
            method(rows)


def test_curve_is_drawn_without_a_band():
    model = mp.load(SAMPLE_DIRECTORY / "gaussian.plm")
    ax = model.plot(at=0)
    hours, values = ax.lines[0].get_data()
    np.testing.assert_allclose(values, model.g(hours))
    assert not ax.collections
    plt.close("all")


@pytest.mark.parametrize("name", ["sum", "varying", "interaction", "landmarks", "on_mesh"])
def test_each_term_is_drawn(name):
    model = mp.load(SAMPLE_DIRECTORY / f"{name}.plm")
    axes = np.ravel(model.plot())
    assert len(axes) == len(model.terms) and all(ax.has_data() or ax.child_axes for ax in axes)
    plt.close("all")


def test_kernel_width_is_a_plain_float():
    assert type(mp.load(SAMPLE_DIRECTORY / "landmarks.plm").bandwidth) is float


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pivot_frames", [[True]]),
        ("pivot_frames_degenerate", [[True]]),
        ("pivot_frames_product", [[False, True]]),
        ("pivot_frames_sum", [[False], [True], [True], [True]]),
        ("scaled_product", [[True, False]]),
    ],
)
def test_sample_has_pivot_frames_for_each_minimal_factor(name, expected):
    functions = list_functions(name, "patches")
    assert [[frame is not None for frame in each["frames"]] for each in functions] == expected
    assert all(function["degree"] > 0 for function in functions)  # constants need no frames


def test_only_the_sample_on_a_great_circle_has_degenerate_frames():
    for name, expected in [("pivot_frames", False), ("pivot_frames_degenerate", True)]:
        (function,) = list_functions(name, "patches")
        assert np.isinf(function["frames"][0]["triangles"]).any() == expected


@pytest.mark.parametrize(
    ("name", "term_indices"), [("noise_by_location", [0]), ("noise_by_location_sum", [1, 2])]
)
def test_sample_has_noise_that_varies_with_location(name, term_indices):
    location_effects = read_record(name)["limits"]["noise"]["places"]
    assert [index for index, _, _ in location_effects] == term_indices
    assert all(np.ptp(log_scales) > 1 for _, _, log_scales in location_effects)
    expected = pd.read_csv(SAMPLE_DIRECTORY / f"{name}.csv").query("supported == 1")
    widths = expected.upper - expected.lower
    assert widths.max() > 2 * widths.min()


def test_sample_has_noise_that_omits_a_column_of_x():
    record = read_record("noise_column_subset")
    assert record["names"]["x"] == ["z", "x"]
    assert record["limits"]["noise"]["columns"].tolist() == [1]
    assert record["limits"]["noise"]["curves"]


def test_sample_has_limits_clipped_to_both_bounds():
    assert read_record("bounded_response")["limits"]["bounds"] == [-1, 1]
    expected = pd.read_csv(SAMPLE_DIRECTORY / "bounded_response.csv")
    assert (expected.lower == -1).any() and (expected.upper == 1).any()


def test_sample_has_levels_of_every_type():
    record = read_record("level_types")
    level_types = {type(levels[0]) for _, levels in record["formula"]["levels"]}
    assert level_types >= {pd.Timestamp, dt.date, dt.time, pd.Timedelta, pd.Period, bool, str}
    assert isinstance(record["terms"][0]["levels"][0], pd.Interval)


def test_sample_has_constants_a_literal_factor_and_a_duration_column():
    formula = read_record("formula_constants")["formula"]
    constant_types = {name: type(value) for name, value in formula["constants"].items()}
    assert constant_types == {"knots": np.ndarray, "factor": float, "units": tuple}
    assert any(["2", "literal"] in term for term in formula["linear"])
    assert formula["columns"]["elapsed"] == "duration"


def test_sample_drops_a_spline_column_as_well_as_the_intercept():
    formula = read_record("dropped_columns")["formula"]
    assert len(formula["kept"]) == len(formula["coded"]) - 2


def test_sample_has_landmarks_inside_a_sum():
    assert len(list_functions("landmarks_sum", "landmarks")) == 1
    assert len(list_functions("landmarks_sum", "patches")) == 1


def test_sample_reads_all_coordinates_from_one_column():
    record = read_record("matrix_column")
    assert record["formula"]["smooths"][0]["factors"] == [[["covariance", "lookup"]]]
    assert len(record["names"]["t"]) == 4
    assert record["terms"][0]["manifold"]["options"]["metric"] == "log_euclidean"


def test_sample_has_scaled_manifolds():
    factors = read_record("scaled_product")["terms"][0]["manifold"]["product"]
    assert [factor["factor"] for factor in factors] == [2.0, 1.5]
    assert factors[0]["scaled"]["options"] == {"power": 0.5}


def test_sample_has_a_single_quantile():
    assert not read_content("single_quantile")["several"]
    assert read_record("single_quantile")["quantile"] == 0.9


def test_sample_has_no_manifold():
    assert [term["manifold"] for term in read_record("random_only")["terms"]] == [None]


def test_sample_has_a_two_way_covariance():
    assert read_record("two_way_covariance")["covariance"]["kind"] == "two-way"


def test_sample_has_deprecated_date_parts():
    formula_text = repr(read_record("deprecated_date_parts")["formula"])
    assert all(f".dt.{part}" in formula_text for part in ["weekday", "dayofweek", "dayofyear"])


def test_sample_keeps_its_arithmetic_when_it_is_saved_again(tmp_path):
    """Its columns hold x¹⁰ for exp10, an int32 overflow, and a logical or for a sum of booleans."""
    model = mp.load(SAMPLE_DIRECTORY / "native_arithmetic.plm")
    model.save(tmp_path / "copy.plm")
    rows = pd.read_csv(SAMPLE_DIRECTORY / "new.csv", parse_dates=["stamp"]).dropna()
    x = mp.load(tmp_path / "copy.plm").design.rows(rows, linear=True).x
    days = rows.stamp.dt.day_of_year.astype("int32")
    expected = [(rows.area / 2) ** 10, days**4 / 1e9, (rows.z > 0) | (rows.lat > 45)]
    np.testing.assert_allclose(x[:, 1:4], np.column_stack(expected))
    assert (x[:, 2] < 0).any()
