"""A loaded model says what the fitted one did."""

import pickle
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from format_1_inputs import MinimalHalfLine
from saved_models import HOUR, MODELS, answers, compute_bands, fit, new_rows, stations

import manifold_plm as mp
from manifold_plm.geometry import registry
from manifold_plm.inference import posterior
from manifold_plm.storage.archive import unpack_archive

ANSWER = """
import sys, pathlib, manifold_plm as mp, saved_models as s
for path in pathlib.Path(sys.argv[1]).glob("*.plm"):
    s.answers(mp.load(path), s.new_rows()).to_pickle(path.with_suffix(".pkl"))
"""


def reloaded(result, folder):
    result.save(folder / "model.plm")
    return mp.load(folder / "model.plm")


def test_every_kind_of_model_predicts_bit_for_bit_in_a_new_process(rows, tmp_path):
    results = {name: fit(name, rows) for name in MODELS}
    for name, result in results.items():
        result.save(tmp_path / f"{name}.plm")
        assert repr(mp.load(tmp_path / f"{name}.plm").summary(0.1)) == repr(result.summary(0.1))
    subprocess.run([sys.executable, "-c", ANSWER, tmp_path], cwd=Path(__file__).parent, check=True)
    for name, result in results.items():
        found, expected = pd.read_pickle(tmp_path / f"{name}.pkl"), answers(result, new_rows())
        assert expected.iloc[4:].notna().all(axis=None)
        pd.testing.assert_frame_equal(found, expected, check_exact=True, obj=name)


def test_the_coefficients_and_terms_are_kept(fitted, saved):
    model = mp.load(saved)
    for name in ("params", "bse", "tvalues", "pvalues"):
        assert getattr(model, name).equals(getattr(fitted, name))
    assert model.cov_params().equals(fitted.cov_params())
    assert model.conf_int(0.2).equals(fitted.conf_int(0.2))
    for name in ("nobs", "edf", "df_resid", "scale", "converged", "bandwidth", "cov_type"):
        assert getattr(model, name) == getattr(fitted, name)
    assert model.constant_test() == fitted.constant_test()
    assert repr(model.terms) == repr(fitted.terms)
    assert np.array_equal(model.terms[0].g([1.5, 7]), fitted.terms[0].g([1.5, 7]))


@pytest.mark.parametrize("name", MODELS)
def test_loaded_bands_equal_those_of_the_fit(rows, tmp_path, name):
    result = fit(name, rows)
    actual, expected = (compute_bands(m, new_rows()) for m in (reloaded(result, tmp_path), result))
    assert expected.iloc[4:].notna().all(axis=None)
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_a_term_whose_points_never_vary_is_restored(rows, tmp_path):
    data = rows.assign(speed=4.0)
    with warnings.catch_warnings(action="ignore", category=mp.ManifoldPLMWarning):
        result = mp.fit_formula("y ~ x + euclidean(speed)", data)
    assert compute_bands(reloaded(result, tmp_path), data).equals(compute_bands(result, data))


def test_a_large_model_stores_a_fixed_number_of_draws(tmp_path):
    data = stations(3000, 0).assign(unit=np.arange(3000) % 1000)
    result = mp.fit_formula(f"y ~ x + {HOUR} + random(unit)", data)
    model, size = reloaded(result, tmp_path), len(result.g_hat.coefficients)
    assert size > posterior.MAX_EXACT_SIZE
    assert (tmp_path / "model.plm").stat().st_size < 4.4 * size * posterior.DRAW_COUNT
    assert compute_bands(model, new_rows()).equals(compute_bands(result, new_rows()))


def test_shared_bases_and_embeddings_are_stored_once(tmp_path):
    data = stations(1500, 0)
    data["y"] += 5 * (data.lat > 45) * np.random.default_rng(1).normal(size=1500)
    formula = "y ~ x + circle(hour, period=24, by=site) + earth(lat, lon)"
    mp.fit_formula(formula, data).save(path := tmp_path / "model.plm")
    (record,) = unpack_archive(path, path)[0]["models"]
    types = [entry["type"] for entry in record["objects"] if isinstance(entry, dict)]
    assert types.count("spectral_basis") == 4 and types.count("nystrom_functions") == 2
    assert types.count("cells") > 0 and types.count("embedding") == 2


def test_a_loaded_model_draws_the_same_curve_and_bands(fitted, saved):
    for actual, expected in zip(mp.load(saved).plot(), fitted.plot(data=False), strict=True):
        np.testing.assert_allclose(actual.lines[0].get_xydata(), expected.lines[0].get_xydata())
        actual_band, expected_band = (
            np.vstack([path.vertices for each in ax.collections for path in each.get_paths()])
            for ax in (actual, expected)
        )
        np.testing.assert_allclose(actual_band, expected_band)
    plt.close("all")


def test_a_loaded_model_can_be_pickled_and_saved_again(saved, tmp_path):
    pickle.loads(pickle.dumps(mp.load(saved))).save(tmp_path / "again.plm")
    assert (tmp_path / "again.plm").read_bytes() == saved.read_bytes()


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.g_band(),
        lambda model: model.outliers(),
        lambda model: model.resid,
        lambda model: model.sample,
        lambda model: model.predict(),
        lambda model: model.g(),
        lambda model: model.cov_params("theorem"),
        lambda model: model.terms[0].g(),
        lambda model: model.terms[0].g_band(),
    ],
)
def test_calls_that_need_the_rows_say_so(saved, call):
    with pytest.raises(mp.RowsNeededError, match="needs the rows of the fit"):
        call(mp.load(saved))


def test_a_file_has_a_bounded_size_and_holds_none_of_x_or_y(tmp_path):
    data = stations(30_000, 0).assign(x=lambda d: d.x + d.y / 1e4)
    formula = f"y ~ x + {HOUR} + polar(dir, speed, period=360) + earth(lat, lon)"
    mp.fit_formula(formula, data).save(tmp_path / "model.plm")
    assert (tmp_path / "model.plm").stat().st_size < 2_000_000  # the covariance of 600 coefficients
    with zipfile.ZipFile(tmp_path / "model.plm") as archive:
        arrays = [np.load(archive.open(name)) for name in archive.namelist() if ".npy" in name]
    stored = np.concatenate([array.ravel() for array in arrays])
    assert np.isin(data[["x", "y"]], stored).sum() <= 2  # the ends of the range of x


LEVELS = {
    "dates": lambda codes: (
        pd.Timestamp("2024-03-01", tz="Europe/Oslo") + pd.to_timedelta(codes, "D")
    ),
    "days": lambda codes: (pd.Timestamp("2024-03-01") + pd.to_timedelta(codes, "D")).dt.date,
    "months": lambda codes: pd.PeriodIndex([pd.Period("2024-01") + code for code in codes]),
    "bins": lambda codes: pd.cut(codes, [-1, 0, 1, 2]),
    "durations": lambda codes: pd.to_timedelta(codes, "h"),
    "truths": lambda codes: codes > 0,
    "declared": lambda codes: pd.Categorical.from_codes(codes, ["low", "it's", "$"]),
}


@pytest.mark.parametrize("kind", LEVELS)
def test_levels_of_any_kind_are_kept(rows, tmp_path, kind):
    data = rows.assign(level=LEVELS[kind](rows.unit % 3))
    result = mp.fit_formula("y ~ x:C(level) + circle(hour, period=24, by=C(level))", data)
    assert reloaded(result, tmp_path).predict(data[:2]).equals(result.predict(data[:2]))


@pytest.fixture
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


MANIFOLDS = {
    "by class": lambda: MinimalHalfLine(0.5),
    "by function": lambda: mp.get_manifold("root", degree=3),
    "pickled": lambda: pickle.loads(pickle.dumps(mp.get_manifold("root", degree=3))),
    "combined": lambda: mp.scaled(mp.product(MinimalHalfLine(), mp.get_manifold("torus")), 2.0),
    "hyperbolic": lambda: mp.get_manifold("hyperbolic"),
    "spd": lambda: mp.get_manifold("spd", n=2),
    "large spd": lambda: mp.get_manifold("spd", n=4),
    "kendall": lambda: mp.get_manifold("kendall", k=12),
    "rotations": lambda: mp.get_manifold("rotations"),
}


@pytest.mark.parametrize("name", MANIFOLDS)
def test_manifolds_are_stored_by_name_and_options(own_registry, monkeypatch, tmp_path, name):
    monkeypatch.setattr(
        MinimalHalfLine, "sample", lambda _, n, rng: rng.random((n, 1)), raising=False
    )
    mp.register_manifold("arc", MinimalHalfLine)
    mp.register_manifold("root", lambda degree: MinimalHalfLine(1 / degree))
    manifold, rng = MANIFOLDS[name](), np.random.default_rng(0)
    t, x = manifold.sample(150, rng), rng.normal(size=150)
    result = mp.fit(x + manifold.distance(t[:1], t) + rng.normal(size=150) / 9, x, t, manifold)
    new = manifold.sample(150, rng)
    assert (
        reloaded(result, tmp_path).predict_interval(x, new).equals(result.predict_interval(x, new))
    )


def test_a_missing_or_changed_plugin_is_named(own_registry, rows, tmp_path):
    mp.register_manifold("arc", MinimalHalfLine)
    mp.fit_formula("y ~ x + arc(hour)", rows).save(tmp_path / "model.plm")
    mp.register_manifold("arc", lambda: MinimalHalfLine(2.0), replace=True)
    with pytest.raises(mp.PluginError, match="does not give the g that was fitted"):
        mp.load(tmp_path / "model.plm")
    registry._registered.clear()
    with pytest.raises(mp.PluginError, match="'arc', which is not installed. Call register"):
        mp.load(tmp_path / "model.plm")


def test_a_manifold_is_never_stored_as_a_path(own_registry, rows, tmp_path):
    mp.register_manifold("arc", lambda path: MinimalHalfLine())
    with pytest.raises(mp.InputError, match="stored_options"):
        mp.fit_formula("y ~ x + arc(hour, path='arc.txt')", rows).save(tmp_path / "model.plm")


def test_what_cannot_be_saved_is_refused_and_leaves_no_file(rows, tmp_path):
    formula = f"y ~ x + {HOUR}"
    refused = {
        'default method, "mm"': mp.fit_formula(formula, rows, method="gm", bandwidth=3),
        "family=": mp.fit_formula(formula, rows, method="ls", bandwidth=3),
        "register_manifold": mp.fit(rows.y, rows.x, rows.hour, MinimalHalfLine()),
        "'f', a function from": mp.fit_formula(f"{formula} + f(z)", rows, context={"f": np.exp}),
        "'log', a function": mp.fit_formula(f"{formula} + log(z)", rows, context={"log": np.exp}),
        "'z.rank' is not": mp.fit_formula(f"{formula} + I(z.rank())", rows),
    }
    for remedy, result in refused.items():
        with pytest.raises(mp.InputError, match=remedy):
            result.save(tmp_path / "model.plm")
    assert not list(tmp_path.iterdir())


def test_constants_from_the_context_are_kept(rows, tmp_path):
    context = {"at": np.array([-0.5, 0.5]), "day": 24, "unused": print}
    result = mp.fit_formula("y ~ bs(x, knots=at) + circle(hour, period=day)", rows, context=context)
    assert reloaded(result, tmp_path).predict(rows[:9]).equals(result.predict(rows[:9]))
