"""fit --save, predict, and the summary's exports."""

import contextlib
import csv
import io

import numpy as np
import pandas as pd
import pytest
from saved_models import HOUR, MODELS, new_rows

import manifold_plm as mp
from manifold_plm.cli import layout, main, models, text_files


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status, errors = main(list(map(str, arguments))), capsys.readouterr().err
        if status:
            assert errors.count("\n") == 1
            raise mp.InputError(errors)

    return run


@pytest.fixture
def tiny_chunks(monkeypatch):
    monkeypatch.setattr(models, "CHUNK_CELLS", 50)
    monkeypatch.setattr(text_files, "BLOCK_CHARACTERS", 100)
    monkeypatch.setattr(layout, "MAX_HEADER_LINE", 4)


@pytest.mark.parametrize("name", ["transforms", "counts", "binomial"])
def test_predict_writes_what_fit_does(run, rows, name):
    rows.to_csv("old.csv"), new_rows().to_csv("new.csv")
    formula, options = MODELS[name]
    flags = [f"--{key}={value}" for key, value in options.items()]
    run("fit", "old.csv", formula, *flags, "--save=m.plm", "--predict=new.csv", "--predictions=a")
    run("predict", "m.plm", "new.csv", "--output", "b.csv.gz")
    direct, later = pd.read_csv("a"), pd.read_csv("b.csv.gz")
    pd.testing.assert_frame_equal(later, direct)
    predicted_rows = later.dropna(subset="predicted")
    assert len(predicted_rows) == len(later) - 1  # one row lacks x
    assert predicted_rows[["lower", "upper"]].notna().all(axis=None)


@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_chunks_change_nothing(run, rows, tiny_chunks, name):
    """The first chunks hold only labels that look like numbers, and some no date at all."""
    formula = "y ~ x + site + wet + circle(stamp.dt.hour, period=24) + random(unit)"
    result = mp.fit_formula(formula, rows.assign(wet=rows.z > 0))
    result.save("m.plm")
    new = new_rows().assign(wet=lambda d: d.z > 0).sort_values("site", ignore_index=True)
    new.loc[8:16, "stamp"] = pd.NaT
    getattr(new, f"to_{name[4:]}")(name, index=False)
    run("predict", "m.plm", name, "--output=out.csv", "--keep=wet")
    found = pd.read_csv("out.csv", index_col="line")
    expected = result.predict_interval(new).set_index(new.index + 2).rename_axis("line")
    pd.testing.assert_frame_equal(found.drop(columns="wet"), expected, check_index_type=False)


def test_kept_columns_stay_as_written_and_stay_text(run, saved, tiny_chunks, tmp_path):
    notes = ["007", "NA", "=1+1", "-1.50", "two\nlines", "@here", "-", 'a, "b"', "-x", ""] * 4
    new = new_rows().assign(note=notes)
    text = new.to_csv(index=False, lineterminator="\n")
    (tmp_path / "new.csv").write_text(f"{text}\nCodes\n" + "007 is the airport\n" * 20)
    run("predict", saved, "new.csv", "--output=out.csv", "--keep=note", "--keep=site")
    found = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    marked = {"=1+1": "'=1+1", "@here": "'@here", "-x": "'-x"}
    assert list(found.note) == [marked.get(note, note) for note in notes]
    assert list(found.site) == list(new.site)
    starts = [text.split("\n")[int(line) - 1].partition(",")[0] for line in found.line]
    assert starts[1:] == list(map(str, new.x[1:]))


def test_a_mistake_in_a_late_chunk_leaves_the_old_output(run, saved, tiny_chunks, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    new_rows().assign(site=["east"] * 39 + ["south"]).to_csv("new.csv")
    with pytest.raises(mp.InputError, match="line 41: the fit never saw the level 'south'"):
        run("predict", saved, "new.csv", "--output=out.csv")
    assert (tmp_path / "out.csv").read_text() == "old"


def test_mistakes_name_their_cause(run, saved, rows):
    rows.assign(lower=1).to_csv("new.csv")
    mp.fit(rows.y, rows.x, rows.speed, "euclidean").save("arrays.plm")
    predict = ["predict", saved, "new.csv"]
    for cause, arguments in {
        "no model file": ["predict", "new.csv", "new.csv", "--output=o"],
        "would overwrite": [*predict, f"--output={saved}"],
        "tables are CSV": [*predict, "--output=o.xlsx"],
        "no column 'nite'": [*predict, "--output=o", "--keep=nite"],
        "Cannot keep 'lower'": [*predict, "--output=o", "--keep=lower"],
        "fitted to arrays": ["predict", "arrays.plm", "new.csv", "--output=o"],
        "--save needs": ["fit", "new.csv", f"y ~ {HOUR}", "--method=gm", "--save=o"],
        "--summary takes": ["fit", "new.csv", f"y ~ {HOUR}", "--summary=o.doc"],
    }.items():
        with pytest.raises(mp.InputError, match=cause):
            run(*arguments)


def test_new_rows_without_a_column_are_refused_before_the_fit(run, rows, tmp_path):
    rows.to_csv("old.csv"), rows.drop(columns="hour").to_csv("new.csv")
    with pytest.raises(mp.InputError, match="new.csv has no header line with the columns 'hour'"):
        run("fit", "old.csv", f"y ~ {HOUR}", "--save=m", "--predict=new.csv", "--predictions=out")
    assert not (tmp_path / "m").exists()


def test_cut_and_altered_tables_end_in_a_result_or_one_line(run, saved, tiny_chunks, tmp_path):
    text, rng = new_rows().to_csv(index=False).encode(), np.random.default_rng(0)
    pieces, scored = [b"", b'"', b"\n", b"\n\n", b",", b",,,", b"\0", b"\xff", b"e999", b"-"], 0
    for _ in range(60):
        start, length = rng.integers(len(text)), rng.choice([0, 1, 30, len(text)])
        changed = text[:start] + pieces[rng.integers(len(pieces))] + text[start + length :]
        (tmp_path / "new.csv").write_bytes(changed)
        with contextlib.suppress(mp.InputError):
            run("predict", saved, "new.csv", "--output=out.csv")
            scored += 1
    assert 10 < scored < 60


@pytest.mark.parametrize(
    "formula",
    [
        f"y ~ I(x + 0 * open('ran', 'w').write('')) + {HOUR}",
        f"I(y + open('ran', 'w').write('')) ~ {HOUR}",
        "y ~ circle(hour, period=24 + open('ran', 'w').write(''))",
    ],
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # the open file
def test_the_command_runs_code_only_when_told_to(run, rows, tmp_path, formula):
    rows.to_csv("old.csv")
    with pytest.raises(mp.InputError, match="--allow-code"):
        run("fit", "old.csv", formula)
    assert not (tmp_path / "ran").exists()
    run("fit", "old.csv", formula, "--allow-code")
    assert (tmp_path / "ran").exists()


@pytest.fixture(scope="module")
def awkward(rows):
    names = {"x": "=a_b|c%", "z": "a very long name for a column, of the kind that loggers write"}
    formula = f"y ~ `{names['x']}` + `{names['z']}` + {HOUR} + earth(lat, lon)"
    return mp.fit_formula(formula, rows.rename(columns=names)).summary()


def test_the_summary_keeps_its_width_and_gives_units(awkward, rows):
    assert max(map(len, repr(awkward).splitlines())) <= 88
    assert list(awkward.terms.unit) == ["units of hour", "km"]
    facts = mp.fit_formula(
        "y ~ cylinder(dir, speed, period=360)", rows, bandwidth=(90, 4)
    ).summary()
    assert facts.facts["Bandwidth"].startswith("90.00 units of dir; 4.000 units of speed")


def test_exports_hold_the_figures_and_keep_names_as_text(awkward):
    row = next(row for row in csv.reader(io.StringIO(awkward.as_csv())) if "'=a_b|c%" in row)
    assert list(map(float, row[1:])) == list(awkward.coefficients.iloc[0])
    slope = f"{awkward.coefficients.coef.iloc[0]:#.4g}"
    assert f"| =a\\_b\\|c% | {slope} |" in awkward.as_markdown()
    assert f"=a\\_b$|$c\\% & {slope} &" in awkward.as_latex()
    assert "{[}0.025" in awkward.as_latex()


def test_the_command_exports_the_summaries_of_several_quantiles(run, rows, tmp_path):
    rows.to_csv("old.csv")
    run("fit", "old.csv", f"y ~ x + {HOUR}", "--quantile=0.2,0.8", "--summary=s.md", "--save=m")
    assert (tmp_path / "s.md").read_text("utf-8") == mp.load("m").summary().as_markdown()
