"""The manifold-plm command."""

import json
import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import manifold_plm as mp
from manifold_plm.cli import main
from manifold_plm.geometry import registry

FORMULA = "y ~ x + z + site + cylinder(dir, speed, period=360)"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, wind):
    """Run the command beside data.csv, and return its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    wind.to_csv("data.csv", index=False)

    def run(*arguments):
        status = main(arguments)
        return status, *capsys.readouterr()

    return run


def rewrite(change, encoding="utf-8"):
    with open("data.csv", encoding="utf-8") as file:
        text = change(file.read())
    with open("other.csv", "w", encoding=encoding, newline="") as file:
        file.write(text)


def european(text):
    return text.replace(",", ";").replace(".", ",")


def on_line(number, change):
    def edit(text):
        lines = text.split("\n")
        lines[number - 1] = change(lines[number - 1])
        return "\n".join(lines)

    return edit


def test_fit_prints_the_summary(run, wind):
    assert run("fit", "data.csv", FORMULA) == (
        0,
        f"{mp.fit_formula(FORMULA, wind).summary()}\n",
        "",
    )


def test_demo_fits_the_bundled_data(run):
    status, output, _ = run("demo")
    assert status == 0 and "1,092 used" in output and "humidity " in output


@pytest.mark.parametrize(
    ("change", "encoding", "options"),
    [
        (lambda text: text.replace(",", ";"), "utf-8", []),
        (lambda text: text.replace(",", "\t"), "utf-8", []),
        (lambda text: text.replace(",", "  ,  "), "utf-8", []),
        (lambda text: text.replace("\n", "\r\n"), "utf-8-sig", []),
        (lambda text: text.replace("\n", "\n\n,,,,,\n  \n"), "utf-8", []),
        (lambda text: text.replace("\n", ",\n"), "utf-8", []),
        (lambda text: f'Wind speed, dir; "2024\n\nspeed,m/s\n{text}', "utf-8", []),
        (on_line(1, str.upper), "utf-8", []),
        (lambda text: text.replace("-", "−"), "utf-8", []),
        (european, "utf-8", ["--decimal", ","]),
        (lambda text: f"Météo\n{text}", "cp1252", ["--encoding", "cp1252"]),
        (str, "utf-16", ["--encoding", "utf-16"]),
    ],
)
def test_other_ways_to_save_a_file_give_the_same_fit(run, change, encoding, options):
    rewrite(change, encoding)
    assert run("fit", "other.csv", FORMULA, *options) == run("fit", "data.csv", FORMULA)


@pytest.mark.parametrize(
    ("change", "encoding", "message"),
    [
        (european, "utf-8", "--decimal"),
        (lambda text: f"Météo\n{text}", "cp1252", "--encoding"),
        (str, "utf-16", "--encoding"),
        (on_line(9, lambda line: "?" + line[line.index(",") :]), "utf-8", "--na '?'"),
        (on_line(2, lambda line: line.replace(".", ",")), "utf-8", "line 2: there are more fields"),
        (on_line(9, lambda line: line.replace(".", ",")), "utf-8", "line 9: there are more fields"),
        (on_line(9, lambda line: f"{line},5"), "utf-8", "line 9: there are more fields"),
        (on_line(9, lambda line: f'"{line}'), "utf-8", "quotation mark"),
        (on_line(1, lambda line: line.replace("speed", "sped")), "utf-8", "Did you mean 'sped'"),
        (on_line(1, lambda line: f"{line},y"), "utf-8", "several columns called 'y' that differ"),
        (lambda text: f"{text}Total,1,,1,1,1\n", "utf-8", "row of totals"),
        (lambda text: text.partition("\n")[0], "utf-8", "no rows"),
        (on_line(2, lambda line: f"{line}\n,%,,,,"), "utf-8", "'z', line 3: '%' is not"),
        (lambda text: "", "utf-8", "no header"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(run, change, encoding, message):
    rewrite(change, encoding)
    status, _, errors = run("fit", "other.csv", FORMULA)
    assert status == 2 and message in errors and errors.count("\n") == 1


def test_both_encodings_of_an_accent_are_one_level(run):
    rewrite(lambda text: text.replace("west", "we\u0301st", 3).replace("west", "w\u00e9st"))
    assert run("fit", "other.csv", FORMULA)[1].count("site[T.") == 2


def test_thousands_marks_are_read_only_on_request(run, wind):
    wind.assign(z=wind.z * 1250).to_csv("data.csv", index=False)
    grouped = wind.assign(z=[f"{1250 * z:,}".replace(",", ".") for z in wind.z])
    grouped.to_csv("other.csv", index=False, sep=";", decimal=",")
    assert "--thousands" in run("fit", "other.csv", FORMULA, "--decimal=,")[2]
    read = run("fit", "other.csv", FORMULA, "--decimal=,", "--thousands=.")
    assert read == run("fit", "data.csv", FORMULA)


def test_dates_in_another_form_are_read_only_on_request(run, wind):
    days = pd.date_range("2024", periods=len(wind))
    wind.assign(day=days).to_csv("data.csv", index=False)
    wind.assign(day=days.strftime("%d/%m/%Y")).to_csv("other.csv", index=False)
    other = ["fit", "other.csv", FORMULA, "--time=day"]
    assert "--time-format" in run(*other)[2]
    assert "line 14: '13/01/2024'" in run(*other, "--time-format=%m/%d/%Y")[2]
    assert run(*other, "--time-format=%d/%m/%Y") == run("fit", "data.csv", FORMULA, "--time=day")


def test_a_code_for_missing_values_may_belong_to_one_column(run, wind):
    wind.loc[9, "dir"] = wind.loc[10, "z"] = 990
    wind.to_csv("data.csv", index=False)
    assert "--na" in run("fit", "data.csv", FORMULA)[2]
    assert "1 dropped (dir: 1)" in run("fit", "data.csv", FORMULA, "--na", "dir=990")[1]
    assert "2 dropped" in run("fit", "data.csv", FORMULA, "--na", "990")[1]


def test_the_files_hold_what_the_library_gives(run, wind):
    wind.loc[9, "y"], wind.loc[11, "x"] = 100, np.nan
    wind.assign(week=wind.index // 7).to_csv("data.csv", index=False)
    wind.drop(columns="y").head(12).to_csv("new.csv", index=False, sep=";")
    outputs = "--json fit.json --fitted fitted.csv --plot g.png --predictions out.csv"
    options = "--predict new.csv --groups week --bandwidth 120,8"
    assert run("fit", "data.csv", FORMULA, *outputs.split(), *options.split())[0] == 0

    result = mp.fit_formula(FORMULA, wind, bandwidth=(120, 8), groups=wind.index // 7)
    with open("fit.json", encoding="utf-8") as file:
        assert json.load(file)["coefficients"]["x"]["se"] == pytest.approx(result.bse["x"])
    fitted = pd.read_csv("fitted.csv", index_col="line")
    assert_allclose(fitted.fitted, result.fittedvalues.reindex(wind.index))
    assert fitted.outlier[9] and not fitted.outlier[10]
    assert_allclose(pd.read_csv("out.csv").predicted, result.predict(wind.head(12)))
    with open("g.png", "rb") as file:
        assert file.read(4) == b"\x89PNG"


def test_several_quantiles_share_the_plot(run, wind):
    wind.to_csv("data.csv", index=False)
    assert run("fit", "data.csv", FORMULA, "--quantile", "0.25,0.75", "--plot", "g.svg")[0] == 0
    with open("g.svg", encoding="utf-8") as file:
        assert file.read().count("quantile = 0.") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--fitted", "./data.csv"], "would overwrite data.csv"),
        (["--json", "link.csv"], "would overwrite data.csv"),
        (["--json", "out", "--fitted", "out"], "would overwrite out"),
        (["--json", "nowhere/out"], "folder does not exist"),
        (["--plot", "g.doc"], ".png"),
        (["--predict", "data.csv"], "--predictions"),
        (["--predict", "absent.csv"], "does not exist"),
        (["--bandwidth", "wide"], "--bandwidth"),
        (["--encoding", "english"], "--encoding"),
        (["--groups", "week"], "no column 'week'"),
        (["--robust"], "--robust"),
    ],
)
def test_a_mistake_prints_one_line_and_writes_nothing(run, tmp_path, arguments, message):
    os.link("data.csv", "link.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, output, errors = run("fit", "data.csv", FORMULA, *arguments)
    assert (status, output, errors.count("\n")) == (2, "", 1) and message in errors
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_remote_prediction_is_finite_and_unsupported(run, wind):
    wind.head(2).assign(x=0, z=0, speed=[5, 5000]).to_csv("new.csv", index=False)
    assert run("fit", "data.csv", FORMULA, "--predict=new.csv", "--predictions=out.csv")[0] == 0
    predictions = pd.read_csv("out.csv")
    assert list(predictions.supported) == [True, False] and np.isfinite(predictions.predicted).all()


def test_serial_correlation_is_answered_with_the_commands_options(run, wind):
    wind.assign(y=wind.y + 2 * np.sin(wind.index / 6)).to_csv("data.csv", index=False)
    output = run("fit", "data.csv", FORMULA)[1]
    assert "serially correlated" in output and "--groups" in output and "--time" in output


def test_list_describes_every_manifold(run):
    status, output, _ = run("list")
    names = [line.split()[0] for line in output.splitlines() if not line.startswith(" ")]
    assert status == 0 and names == mp.available_manifolds()
    assert "earth  (from manifold-plm)" in output and "coordinates: latitude, longitude" in output
    assert "options: dim=2, radius=1.0" in output


def test_list_says_why_a_manifold_is_unavailable(run, monkeypatch):
    def needy():
        raise mp.PluginError("install something")

    monkeypatch.setitem(registry._registered, "needy", needy)
    status, output, _ = run("list")
    assert status == 0 and "unavailable: install something" in output and "torus" in output


def test_check_tells_the_result_by_its_status(run, monkeypatch):
    class Unwrapped(type(mp.get_manifold("circle"))):
        def distance(self, a, b):
            return np.abs(a - b)[..., 0]

    monkeypatch.setitem(registry._registered, "unwrapped", Unwrapped)
    assert run("check", "circle", "period=360")[0] == 0
    assert run("check", "unwrapped")[0] == 1
    assert run("check", "circel")[0] == run("check", "circle", "360")[0] == 2
