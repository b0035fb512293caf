"""Files and columns as weather services and loggers publish them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import RFE

import manifold_plm as mp
from manifold_plm.cli import main, models
from manifold_plm.data.angles import COMPASS

FORMULA = "y ~ x + z + site + cylinder(dir, speed, period=360)"


@pytest.fixture
def wind(wind):
    return wind.reset_index(drop=True)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Fit a file, a table or a text, and return the summary, or else the one line of error."""
    monkeypatch.chdir(tmp_path)

    def run(source, *options, formula=FORMULA):
        if not isinstance(source, Path):
            text = source if isinstance(source, str) else source.to_csv(index=False)
            (source := Path("data.csv")).write_text(text, encoding="utf-8")
        status = main(["fit", str(source), formula, *options])
        output, errors = capsys.readouterr()
        assert status == 0 or errors.count("\n") == 1
        return errors if status else output

    return run


def csv(data, **options):
    return data.to_csv(index=False, lineterminator="\n", **options)


def under_header(text, rows):
    return text.replace("\n", f"\n{rows}\n", 1)


@pytest.mark.parametrize(
    ("write", "skipped"),
    [
        (lambda d: csv(d, sep=" ").replace(" ", "   "), ""),
        (lambda d: "y x z site dir speed at the pier\n# " + csv(d), ""),
        (lambda d: csv(pd.DataFrame({"Station\nname": "a", **d})), ""),
        (
            lambda d: under_header("#" + csv(d, sep=" "), "#m degC"),
            "1 row of units under the header",
        ),
        (
            lambda d: under_header(csv(d), "m/s,%,,,,\nAvg,Avg,,,,"),
            "2 rows of units under the header",
        ),
        (
            lambda d: csv(d) + '\nKey:\n"a, b,c,d,e,f,g,h\n\n-9,missing\n',
            "3 rows after a blank line at the end",
        ),
    ],
)
def test_a_layout_gives_the_fit_of_the_plain_table(run, wind, write, skipped):
    assert run(write(wind)) == run(wind) + (skipped and f"\nNote: Skipped {skipped}.\n")


@pytest.mark.parametrize("name", ["d.csv.gz", "d.csv.xz", "d.parquet", "d.xlsx"])
def test_other_kinds_of_file_are_read_and_cut_ones_refused(run, wind, name):
    path, wind = Path(name), wind.round(6)
    {".parquet": wind.to_parquet, ".xlsx": wind.to_excel}.get(path.suffix, wind.to_csv)(
        path, index=False
    )
    assert run(path) == run(wind)
    path.write_bytes(path.read_bytes()[:-200])
    assert "is not a whole" in run(path)


def test_standard_input_is_read(run, wind):
    code = "from manifold_plm.cli import main; main()"
    command = [sys.executable, "-c", code, "fit", "-", FORMULA]
    assert subprocess.check_output(command, input=csv(wind), text=True) == run(wind)


def test_a_short_row_among_spaces_is_refused_and_nan_is_missing(run, wind):
    wind.loc[3, "x"] = np.nan
    assert "line 5: there are fewer fields" in run(csv(wind, sep=" ").replace('""', ""))
    assert run(csv(wind, sep=" ", na_rep="NAN")) == run(wind)


def test_lines_are_counted_past_a_break_in_a_value(run, wind):
    wind = wind.assign(remark="ok").astype({"x": object})
    wind.loc[1, "remark"], wind.loc[5, "x"] = "two\nlines", "?"
    assert "line 8" in run(wind)


def test_labels_that_are_equal_as_numbers_stay_apart(run, wind):
    wind["code"] = np.resize(["1.1", "1.10", "01", "1"], len(wind))
    output = run(wind, "--groups=code", formula=FORMULA + " + C(code)")
    assert "4 groups" in output and output.count("C(code)[T.") == 3
    wind["code"] = np.resize([10, 2, 1], len(wind))
    assert "C(code)[T.2]" in run(wind, formula=FORMULA + " + C(code)")


@pytest.mark.parametrize(
    ("form", "options"), [("%Y%m%d", []), ("%Y%m%d%H", []), ("%m%d%Y", ["--time-format=%m%d%Y"])]
)
def test_stamps_in_digits_are_dates(run, wind, form, options):
    days, common = (
        pd.date_range("2013-01-01", periods=len(wind)),
        ["--time=day", "--time-block=20D"],
    )
    assert run(wind.assign(day=days.strftime(form)), *common, *options) == run(
        wind.assign(day=days), *common
    )


def test_the_end_of_a_day_is_the_next_midnight_and_date_parts_work(run, wind):
    stamps = pd.Series(pd.date_range("2024-03-01 01:00", periods=len(wind), freq="h"))
    before = stamps - pd.Timedelta("1h")
    written = before.dt.strftime("%Y-%m-%d ") + (before.dt.hour + 1).map("{:02}:00+01:00".format)
    formula = "y ~ x + circle(stamp.dt.hour, period=24)"
    run(wind.assign(stamp=written), "--time=stamp", "--json=j", formula=formula)
    expected = mp.fit_formula(formula, wind.assign(stamp=stamps), time="stamp")
    found = json.loads(Path("j").read_text())["coefficients"]["x"]
    assert (found["estimate"], found["se"]) == pytest.approx((expected.params.x, expected.bse.x))


@pytest.mark.parametrize(
    ("odd", "message"), [("now", "not a date"), ("2024-01-04 00:00Z", "offset")]
)
def test_a_doubtful_stamp_is_refused(wind, odd, message):
    stamps = pd.Series(pd.date_range("2024", periods=len(wind)).strftime("%Y-%m-%d %H:%M"))
    stamps[3] = odd
    with pytest.raises(mp.InputError, match=f"row 3.*{message}"):
        mp.fit_formula(FORMULA, wind, time=stamps)


def test_compass_words_and_clocks_are_angles(run, wind):
    sector, minutes = (wind.dir // 22.5).astype(int) % 16, 30 * (wind.index % 49)
    numbers = wind.assign(dir=22.5 * sector, clock=minutes / 60)
    words = wind.assign(
        dir=[COMPASS[k].lower() for k in sector],
        clock=[f"{m // 60:02}:{m % 60:02}" for m in minutes],
    )
    numbers.loc[:1, "dir"], words.loc[:1, "dir"] = np.nan, ["calm", "VRB"]
    formula = FORMULA + " + circle(clock, period=24)"
    assert run(words, formula=formula) == run(numbers, formula=formula)
    result = mp.fit_formula(formula, words)
    assert_allclose(result.predict(words), result.predict(numbers))
    compass = mp.get_manifold("circle", period=360)
    by_words, by_numbers = (mp.fit(d.y[2:], None, d.dir[2:], compass) for d in (words, numbers))
    assert_allclose(by_words.g(words.dir[2:]), by_numbers.g(), atol=1e-5)
    with pytest.raises(mp.InputError, match="is not a number"):
        mp.fit_formula("y ~ circle(clock, period=365)", words)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_polars_and_arrow_tables_are_matched_by_name(wind, convert):
    table = convert(wind.astype({"site": "category"}))
    assert_allclose(
        mp.fit_formula(FORMULA, table).predict(table), mp.fit_formula(FORMULA, wind).predict(wind)
    )
    result = mp.fit(
        table["y"], convert(wind[["x", "z"]]), table["speed"], "euclidean", groups=table["site"]
    )
    assert_allclose(
        result.predict(convert(wind[["z", "x"]]), table["speed"]), result.fittedvalues, atol=1e-5
    )


def test_time_may_name_the_index(wind):
    wind["day"] = np.arange(len(wind))
    by_index, by_column = (
        mp.fit_formula(FORMULA, d, time="day") for d in (wind.set_index("day"), wind)
    )
    assert_allclose(by_index.bse, by_column.bse)


def test_hypotheses_take_exponents_and_interactions(wind):
    result = mp.fit_formula(FORMULA + " + x:site", wind)
    name = result.params.index[-1]
    assert result.wald_test(f"{name} = 0").pvalue == pytest.approx(result.pvalues[name])
    assert result.wald_test("z = 1e-05").statistic == result.wald_test("z", 0.00001).statistic


@pytest.mark.parametrize("names", ["x1 y1 y2 x2 x3 y3", "x1 x2 x3 y1 y2 y3"])
def test_landmarks_in_another_order_are_refused(names):
    rng = np.random.default_rng(0)
    t = pd.DataFrame(rng.normal(size=(50, 6)), columns=names.split())
    with pytest.raises(mp.InputError, match="in the order x1, y1"):
        mp.fit(rng.normal(size=50), None, t, "kendall")


@pytest.mark.parametrize("row", [0, 7])
@pytest.mark.parametrize("has_lax_check", [False, True])
def test_a_distance_that_is_no_number_names_its_row(row, has_lax_check):
    class Logarithmic:
        dim, n_coords, injectivity_radius, ricci_lower_bound = 1, 1, np.inf, 0.0

        def distance(self, a, b):
            return np.abs(np.log(a) - np.log(b))[..., 0]

        def volume_density(self, t, s):
            return np.ones_like(self.distance(t, s))

    y, t = np.random.default_rng(0).random((2, 50))
    result = mp.fit(y, None, t, Logarithmic())
    t[row] = -1
    if has_lax_check:
        Logarithmic.check_points = staticmethod(np.asarray)
    else:
        with pytest.raises(mp.InputError, match=f"row {row}: the manifold's distance"):
            result.g(t)
    with pytest.raises(mp.InputError, match=f"row {row}: the manifold's distance"):
        mp.fit(y, None, t, Logarithmic())


def test_a_failed_write_leaves_the_old_file_whole(run, wind, monkeypatch, tmp_path):
    def fill_the_disk(self, file, header):
        file.write("line,fit")
        raise OSError("No space left on device")

    text = csv(wind)
    Path("f.csv").write_text("old")
    monkeypatch.setattr(pd.DataFrame, "to_csv", fill_the_disk)
    assert "No space" in run(text, "--fitted=f.csv")
    assert Path("f.csv").read_text() == "old" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("error", [MemoryError, ImportError])
def test_a_lack_of_memory_or_of_a_package_is_one_line(run, wind, monkeypatch, error):
    def fail(*_, **__):
        raise error("install zstandard")

    monkeypatch.setattr(models, "fit_formula", fail)
    assert run(wind).startswith("Error")


def test_cut_and_altered_files_end_in_a_fit_or_one_line(run, wind):
    text, rng = csv(wind[:40].round(2)), np.random.default_rng(0)
    for _ in range(60):
        first, length = rng.integers(len(text)), rng.choice([0, 1, 30, 3000])
        insert = "".join(rng.choice(list('",;\n\0 #a.-'), rng.integers(3)))
        assert run(text[:first] + insert + text[first + length :]).startswith(
            ("Robust", "Error", "Warn")
        )


def test_a_selector_drops_the_idle_column_wherever_the_manifold_is():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = np.sin(X[:, 0]) + 2 * X[:, 1] + 0.1 * rng.normal(size=300)
    selector = RFE(
        mp.PartlyLinearRegressor("euclidean", [0]),
        n_features_to_select=2,
        importance_getter=lambda model: np.nan_to_num(model.coef_, nan=1e100),
    ).fit(X, y)
    assert list(selector.support_) == [True, True, False]
