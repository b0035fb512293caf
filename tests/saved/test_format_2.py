"""The sample files in ``format_2/`` keep their predictions, limits and bands.

This pins the constants that give a stored function its meaning: the kernel and its support, the
coverage of local levels, the spacing of levels and the clipping of coordinates. No test here fits a
model. `write_format_2_samples.py` writes the samples.
"""

import pandas as pd
import pytest
from format_1_inputs import PLUGINS
from write_format_2_samples import (
    FORMULAS,
    SAMPLE_DIRECTORY,
    SPACE_NAMES,
    evaluate_array_sample,
    evaluate_formula_sample,
)

import manifold_plm as mp
from manifold_plm.geometry import registry
from manifold_plm.storage.archive import unpack_archive
from manifold_plm.storage.objects import TYPES


@pytest.fixture(autouse=True)
def register_plugins(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    for name, plugin in PLUGINS.items():
        mp.register_manifold(name, plugin)


def assert_formula_sample_matches(name):
    rows = pd.read_csv(SAMPLE_DIRECTORY / "new.csv", parse_dates=["stamp"], dtype={"site": str})
    actual = evaluate_formula_sample(mp.load(SAMPLE_DIRECTORY / f"{name}.plm"), rows)
    expected = pd.read_csv(SAMPLE_DIRECTORY / f"{name}.csv", dtype=float)
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", FORMULAS)
def test_formula_sample_gives_expected_output(name):
    assert_formula_sample_matches(name)


@pytest.mark.parametrize("name", SPACE_NAMES)
def test_array_sample_gives_expected_output(name):
    table = pd.read_csv(SAMPLE_DIRECTORY / f"on_{name}.csv", dtype=float)
    actual = evaluate_array_sample(mp.load(SAMPLE_DIRECTORY / f"on_{name}.plm"), table)
    pd.testing.assert_frame_equal(actual, table.loc[:, "predicted":], rtol=1e-5, atol=1e-5)


def test_samples_hold_every_type_of_object():
    records = [
        record
        for path in SAMPLE_DIRECTORY.glob("*.plm")
        for record in unpack_archive(path, path)[0]["models"]
    ]
    entries = [entry for record in records for entry in record["objects"]]
    assert {entry["type"] for entry in entries if isinstance(entry, dict)} == TYPES.keys()


@pytest.mark.parametrize(
    ("constant", "factor", "name"),
    [
        ("spectral.KERNEL_SUPPORT", 1.01, "sum"),
        ("spectral.FREQUENCY_SCALE", 1.1, "varying"),
        ("local._MIN_COVERAGE", 1.1, "refined"),
        ("embedding._LEVEL_SPACING", 1.01, "refined_by_level"),
        ("embedding._MAX_LINEAR_COORDINATE", 1.01, "refined"),
    ],
)
def test_samples_detect_a_changed_constant(monkeypatch, constant, factor, name):
    module_name, attribute = constant.split(".")
    module = getattr(mp.terms, module_name)
    monkeypatch.setattr(module, attribute, factor * getattr(module, attribute))
    with pytest.raises((AssertionError, mp.PluginError)):
        assert_formula_sample_matches(name)


def test_stored_support_is_independent_of_the_default(monkeypatch):
    monkeypatch.setattr(mp.terms.local, "_SUPPORTS_IN_SIDES", dict.fromkeys((1, 2, 3), (5, 5)))
    assert_formula_sample_matches("refined")
