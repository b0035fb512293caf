"""The limits that `predict` writes, and the options --exclude and --no-robust."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import manifold_plm as mp
from manifold_plm.cli import main


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, site = np.random.default_rng(0), np.arange(300) % 10
    data = pd.DataFrame({"a": rng.uniform(0, 6.28, 300), "site": site})
    data["y"] = np.sin(data.a) + rng.normal(size=10)[site] + rng.normal(size=300)
    data.assign(event=(data.y > 0).astype(int)).to_csv("data.csv", index=False)
    data[["a"]].to_csv("new.csv", index=False)
    return data


def score_without_site(response, *options):
    formula = f"{response} ~ circle(a) + random(site)"
    assert main(["fit", "data.csv", formula, "--save", "model.plm", "--no-time", *options]) == 0
    arguments = ["predict", "model.plm", "new.csv", "--output", "out.csv"]
    assert main(arguments) == 2
    assert main([*arguments, "--exclude", "random(site)"]) == 0
    return mp.load("model.plm"), pd.read_csv("out.csv")


@pytest.mark.parametrize(
    ("arguments", "method"),
    [
        (["y"], "predict_interval"),
        (["y", "--quantile", "0.9"], "predict_mean_interval"),
        (["event", "--family", "binomial"], "predict_mean_interval"),
    ],
)
def test_predict_writes_limits_without_an_excluded_column(data, arguments, method):
    model, table = score_without_site(*arguments)
    expected = getattr(model, method)(data, exclude="random(site)")
    columns = ["predicted", "lower", "upper"]
    assert_allclose(table[columns], expected[columns], equal_nan=False)


def test_predict_writes_limits_for_each_quantile(data):
    model, table = score_without_site("y", "--quantile", "0.1,0.9")
    for level in (0.1, 0.9):
        expected = model[level].predict_mean_interval(data, exclude="random(site)")
        actual = table[[f"{level}", f"{level} lower", f"{level} upper"]]
        assert_allclose(actual, expected[["predicted", "lower", "upper"]])


def test_no_robust_gives_least_squares(data):
    model, _ = score_without_site("y", "--no-robust")
    expected = mp.fit_formula("y ~ circle(a) + random(site)", data, family="gaussian", time=False)
    assert_allclose(model.predict(data), expected.fittedvalues, atol=1e-6)


def test_multinomial_model_writes_probabilities_with_limits(data):
    data = data.assign(kind=pd.qcut(data.y, 3, ["=low", "mid", "top"]).astype(str))
    data.to_csv("data.csv", index=False)
    options = ["--family", "multinomial", "--save", "model.plm", "--fitted", "fitted.csv"]
    assert main(["fit", "data.csv", "kind ~ circle(a)", *options]) == 0
    assert main(["predict", "model.plm", "new.csv", "--output", "out.csv"]) == 0
    expected = mp.fit_formula(
        "kind ~ circle(a)", data, family="multinomial"
    ).predict_mean_interval()
    table = pd.read_csv("out.csv", index_col="line")
    assert_allclose(table, expected[["predicted", "lower", "upper"]], atol=1e-5)
    assert list(pd.read_csv("fitted.csv")) == ["line", "'=low", "mid", "top"]
    assert main(["fit", "data.csv", "kind ~ circle(a)", *options, "--plot", "fit.png"]) == 2


def test_multinomial_model_takes_json_and_exclude(data):
    data.assign(kind=pd.qcut(data.y, 3, labels=False), x=data.index % 7).to_csv("data.csv")
    options = "--family", "multinomial", "--json", "fit.json"
    model, table = score_without_site("kind", *options)
    assert_allclose(table[["0", "1", "2"]], model.predict(data, exclude="random(site)"))
    assert main(["fit", "data.csv", "kind ~ x + circle(a)", "--save", "model.plm", *options]) == 0
    model, record = mp.load("model.plm"), json.loads(Path("fit.json").read_text())
    assert (record["classes"], record["aic"]) == ([0, 1, 2], model.aic)
    assert record["coefficients"]["2"]["x"]["upper"] == model.conf_int().loc[(2, "x"), "upper"]
