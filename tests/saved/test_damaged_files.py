"""A file that is cut, altered or newer gets a clear error, and none runs code."""

import contextlib
import copy
import io
import json
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from saved_models import new_rows

import manifold_plm as mp
from manifold_plm.formula.language import require_plain
from manifold_plm.formula.parse import Expression
from manifold_plm.storage import archive


@pytest.fixture
def content(saved):
    return archive.unpack_archive(saved, saved)[0]


def loaded(data, folder):
    (folder / "other.plm").write_bytes(data)
    return mp.load(folder / "other.plm")


def edited(saved, name, change):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(data := io.BytesIO(), "w") as new:
        for each in old.namelist():
            new.writestr(each, change(old.read(each)) if each == name else old.read(each))
    return data.getvalue()


def test_a_newer_format_asks_for_an_upgrade(saved, tmp_path):
    data = edited(saved, "model.json", lambda text: json.dumps(json.loads(text) | {"format": 3}))
    with pytest.raises(mp.ModelFileError, match="format 3.*Upgrade"):
        loaded(data, tmp_path)


@pytest.mark.parametrize("name", ["model.json", "0.npy"])
def test_an_edit_inside_the_archive_is_noticed(saved, tmp_path, name):
    with pytest.raises(mp.ModelFileError, match="checksum"):
        loaded(edited(saved, name, lambda data: data + b" "), tmp_path)


def test_an_archive_that_unpacks_too_far_is_refused(saved, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    with pytest.raises(mp.ModelFileError, match="unpacks to over"):
        mp.load(saved)


def test_cut_or_changed_bytes_give_an_error_or_the_same_model(saved, fitted, tmp_path):
    data, rng, new = saved.read_bytes(), np.random.default_rng(0), new_rows()[4:]
    for end in [0, len(data) - 1, *rng.integers(1, len(data), 30)]:
        with pytest.raises(mp.ModelFileError, match="cut, altered or no model"):
            loaded(data[:end], tmp_path)
    for place in rng.integers(0, len(data), 100):
        changed = data[:place] + bytes([data[place] ^ 1 << rng.integers(8)]) + data[place + 1 :]
        with contextlib.suppress(mp.ModelFileError):
            assert loaded(changed, tmp_path).predict(new).equals(fitted.predict(new))


def places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from places(value)


@pytest.mark.parametrize("sample", ["format_1/sum.plm", "format_2/sum.plm", "format_2/refined.plm"])
def test_any_changed_value_gives_a_result_or_a_clear_error(sample, tmp_path):
    content, file_format = archive.unpack_archive(path := Path(__file__).parent / sample, path)
    rng, new, refused = np.random.default_rng(0), new_rows(), 0
    for _ in range(300):
        changed = copy.deepcopy(content)
        node, key = (every := list(places(changed)))[rng.integers(len(every))]
        odd = [None, -1, 10**6, "text", [], {}, np.nan, np.zeros(0), np.ones((2, 3))]
        odd += [node[key][:-1], node[key].T] * 3 if isinstance(node[key], np.ndarray) else []
        node[key] = odd[rng.integers(len(odd))]
        try:
            with warnings.catch_warnings(action="ignore"):
                model = loaded(archive.pack_archive(changed, file_format), tmp_path)
                assert len(model.predict_interval(new)) == len(new) and repr(model.summary())
        except mp.ManifoldPLMError:
            refused += 1
    assert refused > 150


@pytest.mark.parametrize(
    ("type_name", "field", "change", "message"),
    [
        ("spectral_basis", "indices", lambda indices: indices + 1, "outside range"),
        ("spectral_basis", "indices", lambda indices: indices.astype(float), "dtype"),
        ("nystrom_functions", "landmarks", lambda landmarks: landmarks[1:], "shape"),
        ("factor_embedding", "median", lambda median: median[1:], "shape"),
        ("level_basis", "level_count", lambda count: count - 1, "levels"),
        ("component", "start", lambda start: start + 1000, "outside the coefficients"),
        ("posterior", "root", lambda root: root[1:], "shape"),
        ("posterior", "root", lambda root: root * np.nan, "NaN"),
        ("support", "type", lambda _: "os.system", "os.system"),
    ],
)
def test_inconsistent_object_is_refused(content, tmp_path, type_name, field, change, message):
    objects = content["models"][0]["objects"]
    entry = next(each for each in objects if isinstance(each, dict) and each["type"] == type_name)
    if isinstance(entry[field], dict):
        entry, field = objects, entry[field]["entry"]
    entry[field] = change(entry[field])
    with pytest.raises(mp.ModelFileError, match=message):
        loaded(archive.pack_archive(content), tmp_path)


@pytest.mark.parametrize(
    ("type_name", "field"), [("local_basis", "support"), ("peak_basis", "supports")]
)
def test_zero_support_is_refused(tmp_path, type_name, field):
    content, _ = archive.unpack_archive(
        path := Path(__file__).parent / "format_2/refined.plm", path
    )
    objects = content["models"][0]["objects"]
    entry = next(each for each in objects if isinstance(each, dict) and each["type"] == type_name)
    if isinstance(entry[field], dict):
        entry, field = objects, entry[field]["entry"]
    entry[field] = 0 * entry[field]
    with pytest.raises(mp.ModelFileError, match="support is not positive"):
        loaded(archive.pack_archive(content), tmp_path)


CODE = [
    "__import__('pathlib').Path('ran').touch()",
    "open('ran', 'w')",
    "np.save('ran', area)",
    "area.to_csv('ran')",
    "np.lib.npyio.save('ran', area)",
    "log(area, [open('ran', 'w') for _ in 'a'])",
    "(lambda: open('ran', 'w'))()",
    "I(f\"{open('ran', 'w')}\")",
    "I('`' + str(open('ran', 'w')) + '`')",
    'center(area, \'" + str(open("ran", "w")) #\')',
    "center(area, _state=area)",
    "area.dt.__class__",
    "C(area, exit)",
    "I(**area)",
]


@pytest.mark.parametrize("code", CODE)
@pytest.mark.parametrize("part", ["linear", "offset", "coordinate"])
def test_code_in_a_file_is_refused_on_loading(content, tmp_path, monkeypatch, code, part):
    monkeypatch.chdir(tmp_path)
    formula = content["models"][0]["formula"]
    lists = formula["linear"][0], formula["offsets"], formula["smooths"][0]["factors"][0]
    lists[["linear", "offset", "coordinate"].index(part)].append([code, "python"])
    with pytest.raises(mp.ModelFileError, match="is not a column, a number"):
        loaded(archive.pack_archive(content), tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kind", ["complex", None, np.zeros(0)])
def test_unknown_column_kind_is_refused(content, tmp_path, kind):
    content["models"][0]["formula"]["columns"]["x"] = kind
    with pytest.raises(mp.ModelFileError, match="kind of a column"):
        loaded(archive.pack_archive(content), tmp_path)


def test_a_file_cannot_make_a_plugin_read_another(content, tmp_path):
    manifold = content["models"][0]["terms"][0]["manifold"]
    manifold |= {"name": "mesh", "options": {"path": str(tmp_path / "absent.ply")}}
    with pytest.raises(mp.ModelFileError, match="names another file"):
        loaded(archive.pack_archive(content), tmp_path)


def test_a_name_of_pythons_own_cannot_pass_for_a_column(content, tmp_path):
    formula = content["models"][0]["formula"]
    formula["columns"]["exit"], formula["offsets"] = "number", [["I(exit)", "python"]]
    with pytest.raises(mp.InputError, match="no column 'exit'"):
        loaded(archive.pack_archive(content), tmp_path).predict(new_rows())


@pytest.mark.parametrize(
    "code",
    [
        "I(-x**2 / (1 + `a b`) >= 2 * np.pi)",
        "C(x, contr.treatment(\"St John's\"), levels=['a', 'b'])",
        "np.where((x > 0) & ~(x % 2 == 1), np.log1p(x), np.maximum(x, 0))",
        "bs(x.dt.day_of_year, df=4)",
        "x.dt.day_name()",
    ],
)
def test_the_language_holds_ordinary_formulas(code):
    require_plain([Expression(code)], ["x", "a b"], "")
    with pytest.raises(mp.InputError, match="'x' is not a column"):
        require_plain([Expression(code)], ["a b"], "")


def test_unbounded_constant_in_a_file_is_refused_on_loading(content, tmp_path):
    content["models"][0]["formula"]["offsets"] = [["I(area * 9**9**9)", "python"]]
    with pytest.raises(mp.ModelFileError, match="range of float64"):
        loaded(archive.pack_archive(content), tmp_path)
