"""Matrices as people hold them: in cells, stacked, as triangles, and singular by construction."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigvalsh, logm, null_space
from scipy.spatial.transform import Rotation

import manifold_plm as mp

pytestmark = pytest.mark.filterwarnings("ignore::manifold_plm.ExtrapolationWarning")
N = 80


def covariances(k, singular=False):
    """y, x and the covariances of mixed sources; `singular` ones have an average reference."""
    rng = np.random.default_rng(k)
    powers = rng.normal(0, 0.5, (N, k))
    signals = rng.normal(size=(k, k)) * np.exp(powers)[:, None] @ rng.normal(size=(N, k, 200))
    signals -= singular * signals.mean(axis=1, keepdims=True)
    x = rng.normal(size=N)
    return 2 * x + powers[:, 0] + 0.2 * rng.normal(size=N), x, signals @ signals.mT / 200


def upper(matrices):
    return matrices[:, *np.triu_indices(matrices.shape[1])]


def cells(matrices):
    return pd.Series(list(matrices), name="cov")


FORMS = {
    "list": list,
    "column": cells,
    "frame": lambda t: cells(t).to_frame(),
    "nested lists": lambda t: cells(t.tolist()),
    "polars": lambda t: pl.Series("cov", t),
    "triangle": upper,
    "column of triangles": lambda t: cells(upper(t)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_one_fit(form):
    (y, x, t), held = covariances(4), FORMS[form]
    expected = mp.fit(y, x, t, "spd")
    result = mp.fit(y, x, held(t), mp.get_manifold("spd", n=4))
    assert_allclose(result.fittedvalues, expected.fittedvalues)
    assert_allclose(mp.fit(y, x, held(t), "spd").params, expected.params)
    for count in (1, 10, 16):  # as many rows as a triangle, or a matrix, has entries
        for model, new in [(result, held(t[:count])), (result, t[:count])]:
            assert_allclose(model.predict(x[:count], new), expected.predict(x, t)[:count])
    assert_allclose(result.g(t[0]), expected.g(t[:1]))


def test_thirty_six_columns_are_whichever_they_can_be():
    for k, flatten in [(6, lambda t: t.reshape(N, -1)), (8, upper)]:
        y, x, t = covariances(k)
        assert_allclose(mp.fit(y, x, flatten(t), "spd").params, mp.fit(y, x, t, "spd").params)


def test_a_triangle_in_every_front_end(front):
    y, x, t = covariances(3)
    names = ["Dxx", "Dxy", "Dxz", "Dyy", "Dyz", "Dzz"]
    data = pd.DataFrame(upper(t), columns=names).assign(x=x, y=y)
    found = front(data, ["x"], "spd", names, options={"n": 3})
    assert_allclose(found, mp.fit(y, x, t, "spd").params)
    with pytest.raises(mp.InputError, match=f"Give the columns as {', '.join(names)}"):
        front(data, ["x"], "spd", [names[j] for j in (0, 3, 5, 1, 2, 4)], options={"n": 3})


def test_a_column_of_matrices_in_formulas(tmp_path):
    y, x, t = covariances(4, singular=True)
    data = pd.DataFrame({"y": y, "x": x, "cov": list(t)})
    result, expected = mp.fit_formula("y ~ x + spd(cov)", data), mp.fit(y, x, t, "spd")
    assert_allclose(result.predict(data), expected.predict(x, t))
    assert "g(cov) on SPD(n=4, metric='affine', rank=3)" in str(result.summary())
    stacked = mp.fit_formula("y ~ x + spd(cov)", {"y": y, "x": x, "cov": t})
    assert_array_equal(stacked.params, result.params)
    for row in (data.iloc[0], {"x": x[0], "cov": t[0]}):
        assert_allclose(result.predict(row), result.predict(data[:1]))
    result.save(tmp_path / "model.plm")
    assert_array_equal(mp.load(tmp_path / "model.plm").predict(data), result.predict(data))

    gaps = data.assign(cov=[None, np.full((4, 4), np.nan), *t[2:]])
    assert mp.fit_formula("y ~ x + spd(cov)", gaps).sample.missing == {"cov": 2}
    assert list(result.predict(gaps[:3]).isna()) == [True, True, False]
    assert result.predict(gaps[:2]).isna().all()


@pytest.mark.parametrize("joined", [" + ", ":"])
def test_matrices_beside_another_manifold(joined):
    y, x, t = covariances(3, singular=True)
    wind = np.resize([0, 90, 180, 270], N)
    data = pd.DataFrame({"y": y, "x": x, "cov": list(t), "wind": np.resize(list("NESW"), N)})
    result = mp.fit_formula(f"y ~ x + spd(cov){joined}circle(wind, period=360)", data)
    spaces = [mp.get_manifold("spd", n=3), mp.get_manifold("circle", period=360)]
    both = np.column_stack([t.reshape(N, -1), wind])
    points, space = (both, mp.product(*spaces)) if joined == ":" else ([t, wind], spaces)
    assert_allclose(result.predict(data), mp.fit(y, x, points, space).predict(x, points))


def test_matrices_in_the_regressor():
    y, x, t = covariances(4, singular=True)
    table = pd.DataFrame({"x": x, "cov": list(t)})
    for space, columns in [("spd", ["cov"]), (mp.get_manifold("spd", n=4), None)]:
        model = mp.PartlyLinearRegressor(space, columns).fit(table, y)
        assert_allclose(model.predict(table), mp.fit(y, x, t, "spd").predict(x, t))
    alone = mp.PartlyLinearRegressor("spd").fit(t, y)
    assert_allclose(alone.predict(t[:5]), mp.fit(y, None, t, "spd").g(t[:5]))


@pytest.mark.parametrize(
    ("cell", "message"),
    [(np.eye(2), r"shape \(2, 2\)"), ("eye", "no vector"), (1j * np.eye(3), "real"), (None, "NaN")],
)
def test_a_bad_cell_is_named(cell, message):
    y, x, t = covariances(3)
    with pytest.raises(mp.InputError, match=f"'cov.*row 5: .*{message}"):
        mp.fit(y, x, cells([*t[:5], cell, *t[6:]]), "spd")


@pytest.mark.parametrize("metric", ["affine", "log_euclidean"])
@pytest.mark.parametrize("stored", [float, np.float32, "6 digits"])
def test_singular_matrices_are_compared_in_their_common_range(metric, stored):
    y, x, t = covariances(6, singular=True)
    held = np.char.mod("%.6g", t).astype(float) if stored == "6 digits" else t.astype(stored)
    space = mp.fit(y, x, held, mp.get_manifold("spd", n=6, metric=metric)).sample.manifold
    basis = null_space(np.ones((1, 6)))
    a, b = basis.T @ t[:2] @ basis
    expected = np.log(eigvalsh(a, b)) if metric == "affine" else logm(a) - logm(b)
    assert space.dim == 15
    assert space.distance(*t[:2].reshape(2, -1)) == pytest.approx(np.linalg.norm(expected), 1e-4)
    assert mp.get_manifold("spd", **space.stored_options) == space


def test_the_common_range_owes_nothing_to_units_or_to_a_dead_channel():
    y, x, t = covariances(5, singular=True)
    units = np.logspace(-13, -5, 6)
    other = np.pad(t, ((0, 0), (0, 1), (0, 1))) * np.outer(units, units)
    samples = [mp.fit(y, x, each, "spd").sample for each in (t, other)]
    assert_allclose(*(each.manifold.distance(each.t[0], each.t[1:]) for each in samples))


def test_a_matrix_outside_the_common_range_is_named():
    y, x, t = covariances(4, singular=True)
    result = mp.fit(y, x, t, "spd")
    t[7] += np.ones((4, 4))
    for call in (lambda: result.predict(x, t), lambda: mp.fit(y, x, t, "spd")):
        with pytest.raises(mp.InputError, match="row 7: .*not confined to the range of rank 3"):
            call()


def test_a_small_variance_is_kept_and_ranges_that_differ_are_refused():
    y, x, t = covariances(4, singular=True)
    assert mp.fit(y, x, t + 1e-9 * np.eye(4), "spd").sample.manifold.dim == 10
    short = np.random.default_rng(0).normal(size=(N, 4, 3))
    with pytest.raises(mp.InputError, match="row 0: .*singular"):
        mp.fit(y, x, short @ short.mT, "spd")


@pytest.mark.parametrize("n", [2, 3])
def test_poses_as_matrices(n, tmp_path):
    (y, x, _), space = covariances(2), mp.get_manifold("poses", n=n, scalar_first=False)
    t = space.sample(N, np.random.default_rng(0))
    turns = Rotation.from_quat(t[:, 3:]) if n == 3 else Rotation.from_euler("z", t[:, 2:])
    matrices = np.tile(np.eye(n + 1), (N, 1, 1))
    matrices[:, :n, :n], matrices[:, :n, n] = turns.as_matrix()[:, :n, :n], t[:, :n]
    bandwidth = (1.5, 3.0)  # one for moving, one for turning
    expected = mp.fit(y, x, t, space, "ls", bandwidth).predict(x, t)
    for held in (matrices, matrices[:, :n], matrices[:, :n].reshape(N, -1), cells(matrices)):
        assert_allclose(mp.fit(y, x, held, space, "ls", bandwidth).predict(x, held), expected)
    data = {"y": y, "x": x, "pose": matrices}
    assert_allclose(
        mp.fit_formula("y ~ x + poses(pose)", data, "ls", bandwidth).predict(data), expected
    )
    mp.fit_formula("y ~ x + poses(pose)", data).save(tmp_path / "model.plm")
    assert np.isfinite(mp.load(tmp_path / "model.plm").predict(data)).all()
    with pytest.raises(mp.InputError, match="row 0: .*transpose"):
        mp.fit(y, x, matrices.mT, space)


def test_landmarks_are_read_as_their_names_or_their_shape_say(tmp_path):
    (y, x, _), rng = covariances(2), np.random.default_rng(0)
    t = rng.normal(size=(4, 3)) + 0.2 * rng.normal(size=(N, 4, 3))
    space = mp.get_manifold("kendall", k=4, ambient_dim=3)
    expected = mp.fit(y, x, t.reshape(N, -1), space)
    names = [f"{part}{axis}" for part in ["nose", "chin", "ear", "eye"] for axis in "XYZ"]
    data = pd.DataFrame(t.reshape(N, -1), columns=names).assign(x=x, y=y)
    for result in [
        mp.fit(y, x, t, "kendall"),
        mp.fit(y, x, data[names], "kendall"),
        mp.fit_formula(f"y ~ x + kendall({', '.join(names)})", data),
    ]:
        assert result.sample.manifold.dim == 5
        assert_allclose(result.fittedvalues, expected.fittedvalues)
    result.save(tmp_path / "model.plm")
    assert_array_equal(mp.load(tmp_path / "model.plm").predict(data), result.predict(data))
    with pytest.raises(mp.InputError, match="Transpose"):
        mp.fit(y, x, t.mT, "kendall")
    with pytest.raises(mp.InputError, match="a row of x, y, z for each of 4"):
        expected.g(t.mT)
    with pytest.raises(mp.InputError, match="in the order x1, y1, z1"):
        mp.fit(y, x, data[names[::3] + names[1::3] + names[2::3]], "kendall")
    with pytest.raises(mp.InputError, match="in 2 dimensions"):
        mp.fit(y, x, data[names], mp.get_manifold("kendall", k=6, ambient_dim=2))
