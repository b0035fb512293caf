"""A typed table gives the same fit from every container and from every file format."""

import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import manifold_plm as mp
from manifold_plm.cli import main, models

# The binary wheel of netCDF4 gives this warning on import; NumPy itself filters it out.
pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")

CIRCLE = "circle(angle, period=360)"
FORMULA = f"y ~ x + label + grade + C(code) + flag + stamp.dt.hour + {CIRCLE} + euclidean(day)"
LABEL_SETS = [["AS", "EU", "NA"], ["01", "02", "10"], ["None", "nan", "null"], ["é", "a,b", "true"]]


def generate_table(seed, row_count=150):
    """Return random columns of each type, with nulls, and `grade` in an order of its own."""
    rng = np.random.default_rng(seed)
    grades = list(rng.permutation(["low", "medium", "high"]))
    data = pd.DataFrame(
        {
            "x": rng.normal(size=row_count).astype(rng.choice(["float32", "float64"])),
            "angle": rng.integers(0, 360, row_count).astype(rng.choice(["int16", "uint64"])),
            "label": rng.choice(LABEL_SETS[seed % len(LABEL_SETS)], row_count),
            "grade": pd.Categorical(rng.choice(grades, row_count), grades, ordered=True),
            "code": pd.array(rng.choice([2, 10, 33], row_count), rng.choice(["UInt8", "Int64"])),
            "flag": pd.array(rng.random(row_count) < 0.5, "boolean"),
            "stamp": pd.Timestamp("1999")
            + pd.to_timedelta(rng.integers(10**6, size=row_count), "min"),
            "day": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(400, size=row_count), "D"),
        }
    )
    signal = data.x + data.grade.cat.codes + np.sin(np.radians(data.angle.astype(float)))
    data["y"] = signal + np.sin(data.day.dt.day_of_year / 60) + 0.2 * rng.normal(size=row_count)
    for name in data.columns.drop("angle"):
        data[name] = data[name].mask(rng.random(row_count) < 0.01)
    return data


def fit_reference(data):
    """Fit plain float arrays that are coded without the library, and return the result."""
    rows = data.dropna()
    columns = {"x": rows.x, "flag": rows.flag, "stamp.dt.hour": rows.stamp.dt.hour}
    for term, column in {"label": rows.label, "grade": rows.grade, "C(code)": rows.code}.items():
        levels = column.drop_duplicates().sort_values()
        columns |= {f"{term}[T.{level}]": column == level for level in levels[1:]}
    days = (rows.day - pd.Timestamp("1970")).dt.days
    x = pd.DataFrame(columns).astype(float)
    manifolds = [mp.get_manifold("circle", period=360), "euclidean"]
    return mp.fit(rows.y, x, [rows.angle.astype(float), days], manifolds, time=False)


def convert_to_polars(data):
    return (
        pl.from_pandas(data)
        .cast({"grade": pl.Enum(list(data.grade.cat.categories))})
        .with_columns(pl.col("label").cast(pl.Categorical), pl.col("day").cast(pl.Date))
    )


def convert_to_arrow_dtypes(data):
    return (
        convert_to_polars(data)
        .cast({"label": pl.String})
        .to_arrow()
        .to_pandas(types_mapper=pd.ArrowDtype)
    )


CONTAINERS = {
    "pandas": lambda data: data,
    "nullable": lambda data: data.convert_dtypes(),
    "objects": lambda data: data.astype(dict.fromkeys(data.columns.drop("grade"), object)),
    "arrow dtypes": convert_to_arrow_dtypes,
    "index levels": lambda data: data.set_index(["label", "grade", "angle", "code"]),
    "duplicates": lambda data: pd.concat([data, data[["label", "x"]]], axis=1),
    "iso text": lambda data: data.astype({"stamp": "string", "day": "string"}),
    "time zone": lambda data: data.assign(stamp=data.stamp.dt.tz_localize("Asia/Tokyo")),
    "polars": convert_to_polars,
    "arrow table": pa.Table.from_pandas,
    "arrow batch": pa.RecordBatch.from_pandas,
    "arrow chunks": lambda data: pa.Table.from_batches(pa.table(data).to_batches(40)),
    "arrow from polars": lambda data: convert_to_polars(data).to_arrow(),
    "xarray": lambda data: data.to_xarray().assign(
        bounds=(("index", "side"), np.ones((len(data), 2)))
    ),
}


def write_netcdf(data, path):
    """netCDF has no null for text, and holds integers with nulls as floats."""
    data = data.dropna(subset=["label", "grade"])
    data.astype(
        {"label": object, "grade": object, "code": float, "flag": float}
    ).to_xarray().to_netcdf(path)


WRITERS = {
    "pandas.parquet": lambda data, path: data.to_parquet(path, row_group_size=40),
    "index.parquet": lambda data, path: data.set_index(["stamp", "label"]).to_parquet(path),
    "polars.parquet": lambda data, path: convert_to_polars(data).write_parquet(
        path, row_group_size=40
    ),
    "sheet.xlsx": lambda data, path: data.astype({"x": float, "flag": object}).to_excel(
        path, startrow=2
    ),
    "grid.nc": write_netcdf,
}


@pytest.fixture(scope="module", params=range(4))
def table(request):
    data = generate_table(request.param)
    return data, mp.fit_formula(FORMULA, data, time=False)


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Run the command in an empty directory, and raise its error message."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        if main(arguments):
            raise mp.InputError(capsys.readouterr().err)
        return capsys.readouterr().out

    return run_command


def fit_file(run_command, name, formula, *options):
    run_command("fit", name, formula, "--json=fit.json", "--no-time", *options)
    coefficients = json.loads(Path("fit.json").read_text())["coefficients"]
    return pd.Series({name: row["estimate"] for name, row in coefficients.items()})


def assert_same_coefficients(actual, expected):
    pd.testing.assert_series_equal(actual.sort_index(), expected.sort_index(), rtol=0, atol=1e-8)


def test_formula_matches_the_array_fit(table):
    data, result = table
    expected = fit_reference(data)
    assert sorted(result.params.index) == sorted(expected.params.index)
    columns = expected.params.index.get_indexer(result.params.index)
    assert_array_equal(result.sample.x, expected.sample.x[:, columns])
    assert_array_equal(result.sample.t, expected.sample.t)
    assert_array_equal(result.sample.y, expected.sample.y)
    # Only a formula groups indicators into factors. The grouping enters the noise model, and the
    # number of terms sets the threshold beyond which the pilot fit leaves a row out.
    assert_allclose((result.params - expected.params) / expected.bse, 0, atol=0.1)


@pytest.mark.filterwarnings("ignore::manifold_plm.ExtrapolationWarning")
@pytest.mark.parametrize("container", CONTAINERS)
def test_container_gives_the_reference_fit(table, container):
    data, expected = table
    result = mp.fit_formula(FORMULA, converted := CONTAINERS[container](data), time=False)
    assert_same_coefficients(result.params, expected.params)
    assert result.nobs == len(data.dropna())
    assert_array_equal(result.predict(converted), result.predict(data))


@pytest.mark.filterwarnings("ignore::manifold_plm.ExtrapolationWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_file_gives_the_reference_fit(table, name, run_command, monkeypatch):
    data, expected = table
    if not name.endswith(".parquet"):  # these formats have no order of categories
        data = data.astype({"grade": "str"})
        expected = mp.fit_formula(FORMULA, data, time=False)
    WRITERS[name](data, name)
    actual = fit_file(run_command, name, FORMULA, "--save=model.plm")
    assert_same_coefficients(actual, expected.params)
    monkeypatch.setattr(models, "CHUNK_CELLS", 300)
    run_command("predict", "model.plm", name, "--output=out.csv")
    predicted = mp.load("model.plm").predict(data)
    assert_allclose(pd.read_csv("out.csv").predicted.dropna(), predicted.dropna())


@pytest.fixture
def data():
    return generate_table(0).dropna().reset_index(drop=True)


@pytest.mark.parametrize(
    ("time_format", "is_given"),
    [("%Y-%m-%dT%H:%M%z", False), ("%d/%m/%Y %H:%M %z", True), ("%a %b %d %H:%M %z %Y", True)],
)
def test_changing_offsets_give_the_local_hour_and_the_instant(
    data, run_command, time_format, is_given
):
    stamps = data.stamp.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo")
    formula, options = "y ~ x + stamp.dt.hour + euclidean(stamp)", ["--time-format", time_format]
    data.assign(stamp=stamps.dt.strftime(time_format)).to_csv("data.csv")
    actual = fit_file(run_command, "data.csv", formula, "--save=m", *options * is_given)
    x = pd.DataFrame({"x": data.x, "stamp.dt.hour": stamps.dt.hour})
    days = stamps.map(lambda stamp: stamp.timestamp() / 86400)
    expected = mp.fit(data.y, x, days, "euclidean", time=False)
    assert_same_coefficients(actual, expected.params)
    run_command("predict", "m", "data.csv", "--output=out.csv", *options * is_given)
    assert_allclose(pd.read_csv("out.csv").predicted, expected.fittedvalues, atol=1e-4)


@pytest.mark.parametrize("time_format", ["%d.%m.%Y", "%Y%m%d"])
def test_date_coordinate_follows_the_time_format(data, run_command, time_format):
    formula, option = "y ~ x + euclidean(day) + euclidean(angle)", f"--time-format={time_format}"
    data.assign(day=data.day.dt.strftime(time_format)).to_csv("data.csv")
    actual = fit_file(run_command, "data.csv", formula, option)
    assert_same_coefficients(actual, mp.fit_formula(formula, data, time=False).params)


def test_dates_are_days_for_arrays_too(data):
    days = (data.day - pd.Timestamp("1970")).dt.days
    expected = mp.fit(data.y, data.x, days, "euclidean")
    for t in [
        data.day,
        data[["day"]],
        data.day.to_numpy(),
        data.day.dt.date,
        pl.Series(data.day),
        data.day.to_xarray(),
    ]:
        result = mp.fit(data.y, data.x, t, "euclidean")
        assert_array_equal(result.sample.t[:, 0], days)
        assert_allclose(result.g(t), expected.g(days))
    with pytest.raises(mp.InputError, match="'day' holds dates"):
        mp.fit_formula("y ~ circle(day, period=365)", data)
    with pytest.raises(mp.InputError, match="'day' holds dates"):
        mp.fit_formula("y ~ euclidean(day)", data.assign(day=days)).predict(data)


def test_decimals_are_numbers_in_code(data):
    decimals = pa.table(data.assign(x=[Decimal(f"{x:.3f}") for x in data.x]))
    actual = mp.fit_formula(f"y ~ I(x * 0.5) + {CIRCLE}", decimals).sample.x[:, 0]
    assert_allclose(actual, data.x.astype(float).round(3) / 2)


@pytest.fixture
def grid():
    rng = np.random.default_rng(0)
    coordinates = {"lat": np.arange(-60.0, 61, 10), "lon": np.arange(-180.0, 180, 30)}
    variables = {name: (("lat", "lon"), rng.normal(size=(13, 12))) for name in ("u", "v")}
    return xr.Dataset(variables | {"lat_bounds": (("lat", "side"), np.ones((13, 2)))}, coordinates)


def test_unused_variable_does_not_repeat_the_rows_of_a_grid(grid):
    result = mp.fit_formula("u ~ v + v:lat + earth(lat, lon)", grid, time=False)
    assert_array_equal(result.sample.y, grid.u.values.ravel())
    assert result.predict(grid).to_xarray().dims == ("lat", "lon")
    assert len(result.normalised(["v"])) == grid.u.size


def test_characters_of_classic_netcdf_are_text(data, run_command):
    characters = data.label.to_numpy(str).astype("S")
    data[["y", "angle"]].to_xarray().assign(label=("index", characters)).to_netcdf(
        "data.nc", format="NETCDF3_CLASSIC"
    )
    assert "label[T.NA]" in run_command("fit", "data.nc", f"y ~ label + {CIRCLE}")


def test_output_for_netcdf_has_the_dimensions(grid, run_command, monkeypatch):
    grid.to_netcdf("grid.nc")
    run_command("fit", "grid.nc", "u ~ v + earth(lat, lon)", "--save=m", "--fitted=fitted.csv")
    monkeypatch.setattr(models, "CHUNK_CELLS", 50)
    run_command("predict", "m", "grid.nc", "--output=out.csv")
    fitted, output = (
        pd.read_csv(name, index_col=["lat", "lon"]) for name in ("fitted.csv", "out.csv")
    )
    assert_allclose((fitted.fitted + fitted.resid).to_xarray(), grid.u)
    assert output.index.equals(fitted.index) and list(output.line) == list(fitted.line)
    assert_allclose(output.predicted, fitted.fitted, atol=1e-5)


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(7, 1007, 2), pd.Index([f"{k:03}" for k in range(500)])]
)
def test_named_index_of_parquet_is_kept_in_every_chunk(data, run_command, monkeypatch, index):
    mp.fit_formula(f"y ~ x + {CIRCLE}", data).save("m")
    data.set_axis(keys := index[: len(data)].rename("key")).to_parquet("new.parquet")
    monkeypatch.setattr(models, "CHUNK_CELLS", 50)
    run_command("predict", "m", "new.parquet", "--output=out.csv", "--keep=key")
    assert list(pd.read_csv("out.csv", dtype=str).key) == list(keys.astype(str))


def test_integer_categories_and_periods_of_parquet_are_factors(data, run_command):
    data = data.assign(code=data.code.astype("category"), year=data.day.dt.to_period("Y"))
    data.to_parquet("data.parquet")
    formula = f"y ~ code + C(year) + {CIRCLE}"
    # In a new process, pandas has not yet registered its Arrow types.
    script = "from manifold_plm.cli import main; main()"
    command = [sys.executable, "-c", script, "fit", "data.parquet", formula]
    assert (
        subprocess.check_output(command, text=True)
        == f"{mp.fit_formula(formula, data).summary()}\n"
    )


@pytest.mark.parametrize(("fitted_dtype", "new_dtype"), [(str, int), (int, str)])
def test_codes_are_predicted_with_the_type_of_the_fit(data, run_command, fitted_dtype, new_dtype):
    result = mp.fit_formula(f"y ~ C(code) + {CIRCLE}", data.astype({"code": fitted_dtype}))
    result.save("m")
    data.astype({"code": new_dtype}).to_parquet("new.parquet")
    run_command("predict", "m", "new.parquet", "--output=out.csv")
    assert_allclose(pd.read_csv("out.csv").predicted, result.fittedvalues, atol=1e-5)


def test_sheet_may_have_units_a_legend_and_text_among_numbers(data, run_command):
    formula, data = (
        f"y ~ x + label + {CIRCLE}",
        data[["x", "angle", "label", "y"]].astype({"x": float}),
    )
    body = data.astype(object).to_numpy().tolist()
    body[0][0], body[1][0] = "NA", f" {body[1][0]} "
    rows = [["Station 4"], list(data), ["m", "deg"], *body, [], ["NA is North America"]]
    pd.DataFrame(map(pd.Series, rows)).to_excel("data.xlsx", header=False, index=False)
    expected = mp.fit_formula(formula, data[1:], time=False).params
    assert_same_coefficients(fit_file(run_command, "data.xlsx", formula), expected)
    output = run_command("fit", "data.xlsx", formula)
    assert "1 row of units under the header and 1 row after a blank line" in output


def test_integers_stored_as_text_in_a_sheet_are_ambiguous_as_a_linear_term(data, run_command):
    data.astype({"code": str, "angle": str, "flag": bool}).to_excel("data.xlsx")
    with pytest.raises(mp.InputError, match=r"'code' holds numbers as text.*C\(code\)"):
        run_command("fit", "data.xlsx", f"y ~ code + {CIRCLE}")
    assert "C(code)[T.33]" in run_command("fit", "data.xlsx", f"y ~ C(code) + {CIRCLE}")


def test_missing_value_codes_apply_to_typed_files(data, run_command):
    data = data.astype({"x": "float32"})
    data.loc[0, "x"] = -999.9
    data.to_parquet("data.parquet")
    arguments = "fit", "data.parquet", f"y ~ x + label + {CIRCLE}", "--na=-999.9", "--na=label=NA"
    assert f"(x: 1, label: {(data.label == 'NA').sum()})" in run_command(*arguments)


def test_identical_columns_of_a_text_file_are_one_column(data, run_command):
    data.to_csv("data.csv"), data[["x", "angle", "y", "x"]].to_csv("twice.csv")
    formula = f"y ~ x + {CIRCLE}"
    assert run_command("fit", "twice.csv", formula) == run_command("fit", "data.csv", formula)


def test_date_levels_are_json_keys_and_match_a_text_file(data, run_command):
    data["stamp"] = pd.date_range("2024-01-01", periods=len(data), freq="20min")
    data.assign(day=data.stamp.dt.date).to_csv("data.csv")
    fit_file(run_command, "data.csv", "y ~ x + circle(angle, period=360, by=C(stamp.dt.date))")
    (bandwidths,) = json.loads(Path("fit.json").read_text())["bandwidth"].values()
    assert list(bandwidths) == ["2024-01-01", "2024-01-02"]
    result = mp.fit_formula(f"y ~ C(day) + {CIRCLE}", data.assign(day=data.stamp.dt.date))
    result.save("m")
    run_command("predict", "m", "data.csv", "--output=out.csv")
    assert_allclose(pd.read_csv("out.csv").predicted, result.fittedvalues, atol=1e-5)


def test_command_fits_cbind_and_refuses_a_tower_of_powers(data, run_command):
    data = data.assign(hits=data.grade.cat.codes + 1, misses=data.code)
    data.to_csv("data.csv")
    formula = f"cbind(hits, misses) ~ x + {CIRCLE}"
    expected = mp.fit_formula(formula, data, time=False).params
    assert_same_coefficients(fit_file(run_command, "data.csv", formula), expected)
    for formula in (f"y ~ I(x * 9**9**9) + {CIRCLE}", f"center(9**9**9 * y) ~ {CIRCLE}"):
        with pytest.raises(mp.InputError, match="range of float64"):
            run_command("fit", "data.csv", formula)
