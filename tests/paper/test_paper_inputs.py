"""The methods "gm" and "ls" on awkward data and on large data."""

import pickle
import tracemalloc

import numpy as np
import pytest
from paper_samples import on_cylinder, on_sphere

import manifold_plm as mp

BOTH = pytest.mark.parametrize("method", ["gm", "ls"])
DISCRETE = {
    "fair coin": lambda rng, t: rng.permutation(len(t)) % 2,
    "rare": lambda rng, t: rng.random(len(t)) < 0.03,
    "count": lambda rng, t: rng.poisson(0.5, len(t)),
    "rain": lambda rng, t: rng.exponential(size=len(t)) * (rng.random(len(t)) < 0.4),
    "a third zero": lambda rng, t: rng.exponential(size=len(t)) * (rng.random(len(t)) < 0.67),
    "zero at night": lambda rng, t: rng.exponential(size=len(t)) * (t[:, 0] > 1.3),
    "level set by place": lambda rng, t: t[:, 0] // 1.05 + (rng.random(len(t)) < 0.1),
}


@pytest.mark.parametrize("kind", DISCRETE)
@pytest.mark.parametrize("window", [{}, {"bandwidth": 1.0}, {"neighbors": 30}])
def test_discrete_covariates_stop_gm_but_not_ls(kind, window):
    y, x, t, _ = on_cylinder(400, spoilt=0)
    z = DISCRETE[kind](np.random.default_rng(1), t)
    data = y + 2 * z, np.column_stack([x, z]), t, "cylinder"
    with pytest.raises(mp.InputError, match=r"'x2' is discrete.*scale is zero.*default method"):
        mp.fit(*data, "gm", **window)
    result = mp.fit(*data, "ls", **window)
    assert (np.abs(result.params - 2) < 4 * result.bse).all()


def test_rounded_covariates_are_not_discrete():
    y, x, t, _ = on_cylinder(400)
    rounded = mp.fit(y.round(1), x.round(1), t, "cylinder", "gm", 0.5)
    exact = mp.fit(y, x, t, "cylinder", "gm", 0.5)
    assert abs(rounded.params - exact.params).iloc[0] < exact.bse.iloc[0] / 2


def test_a_tied_response_stops_gm_but_not_ls():
    y, x, t, _ = on_cylinder(400)
    y[t[:, 0] < 2] = 0
    with pytest.raises(mp.InputError, match=r'tied.*method="ls"'):
        mp.fit(y, x, t, "cylinder", "gm")
    assert mp.fit(y > 3, x, t, "cylinder", "ls").tvalues.iloc[0] > 3


@pytest.mark.parametrize("regression", ["gm", "m", "mm"])
def test_exact_line_with_one_wild_response(regression):
    _, x, t, _ = on_cylinder(200)
    y = 2 * x + 3
    y[7] = 1000
    result = mp.fit(y, x, t, "cylinder", "gm", settings=mp.Settings(regression=regression))
    assert result.params.iloc[0] == pytest.approx(2, abs=0.01)
    assert np.median(np.abs(result.g() - 3)) < 0.02
    assert result.weights.iloc[7] < 1e-3
    assert result.converged


@BOTH
def test_exact_line(method):
    _, x, t, _ = on_cylinder()
    result = mp.fit(2 * x + 3, x, t, "cylinder", method)
    assert result.params.iloc[0] == pytest.approx(2, abs=1e-8)
    assert result.g().to_numpy() == pytest.approx(3, abs=1e-8)
    assert result.converged


@BOTH
@pytest.mark.parametrize("window", [{}, {"neighbors": 10}])
def test_compass_points_are_joined(method, window):
    rng = np.random.default_rng(0)
    direction, x = np.repeat(np.arange(16) * 22.5, 50), rng.normal(size=800)
    y = 2 * x + 5 * np.sin(np.radians(direction)) + 0.3 * rng.normal(size=800)
    result = mp.fit(y, x, direction, mp.get_manifold("circle", period=360), method, **window)
    assert result.params.iloc[0] == pytest.approx(2, abs=0.1)
    before, between, after = result.g([0, 11.25, 22.5])
    assert between == pytest.approx((before + after) / 2, abs=0.3)


@BOTH
def test_a_coordinate_that_never_varies(method):
    y, x, t, _ = on_cylinder()
    flat = mp.fit(y, x, np.column_stack([t[:, 0], np.full(len(y), 3.0)]), "cylinder", method)
    same = mp.fit(y, x, t[:, 0], "circle", method, flat.bandwidth[0])
    assert flat.g().to_numpy() == pytest.approx(same.g().to_numpy())


@BOTH
def test_one_wild_coordinate_is_isolated(method):
    y, x, t, _ = on_cylinder(400)
    clean = mp.fit(y, x, t, "cylinder", method)
    t[5, 1] = 1048
    result = mp.fit(y, x, t, "cylinder", method)
    assert np.flatnonzero(result.estimate.isolated).tolist() == [5]
    assert result.bandwidth == pytest.approx(clean.bandwidth, rel=0.5)
    assert abs(result.params - clean.params).iloc[0] < clean.bse.iloc[0] / 2


@BOTH
@pytest.mark.parametrize("window", [{"bandwidth": 1.0}, {"neighbors": 20}])
def test_far_points_get_the_value_at_the_nearest_row(method, window):
    y, x, t, _ = on_cylinder()
    result = mp.fit(y, x, t, "cylinder", method, **window)
    top = t[:, 1].argmax()
    with pytest.warns(mp.ExtrapolationWarning, match="1 of 2"):
        g = result.g([[t[top, 0], 1e4], t[0]])
    assert g == pytest.approx(result.g().to_numpy()[[top, 0]])


@pytest.mark.parametrize("window", [{"bandwidth": 3.0}, {"neighbors": 100}])
def test_a_kernel_that_ends_early_leaves_no_gap(window):
    y, x, t, _ = on_cylinder()
    short = mp.Settings(kernel=lambda u: np.maximum(1 - 3 * u, 0))
    result = mp.fit(y, x, t, "cylinder", "gm", settings=short, **window)
    assert result.g().min() < result.g([[1, 2.5]])[0] < result.g().max()


@BOTH
def test_antipodes_and_duplicates(method):
    y, x, t, _ = on_sphere(200)
    t[100:150], t[150:] = -t[:50], t[50:100]
    result = mp.fit(y, x, t, "sphere", method, np.pi - 1e-9)
    assert np.isfinite(result.fittedvalues).all()


def test_several_covariates_with_bad_leverage_points():
    rng = np.random.default_rng(0)
    _, _, t, g = on_sphere(600)
    x = rng.normal(size=(600, 3)) + 3 * rng.normal(size=(600, 1))
    y = x @ [1, 2, 3] + g + rng.normal(size=600)
    x[:30] = [6, -6, 0]  # ordinary in each column, but far from their joint pattern
    result = mp.fit(y, x, t, "sphere", "gm", 0.7)
    assert np.median(result.estimate.design_weights[:30]) < 0.2
    assert np.median(result.estimate.design_weights[30:]) == 1


@BOTH
def test_threads_and_pickling_change_nothing(method):
    y, x, t, _ = on_cylinder(2500)
    one, two = (mp.fit(y, x, t, "cylinder", method, 0.3, n_jobs=jobs) for jobs in (1, 2))
    assert one.fittedvalues.equals(two.fittedvalues)
    assert pickle.loads(pickle.dumps(one)).g(t[-5:]) == pytest.approx(one.g().to_numpy()[-5:])


def test_memory_stays_far_below_a_matrix_of_all_pairs():
    y, x, t, _ = on_cylinder(3000)
    mp.fit(y[:100], x[:100], t[:100], "cylinder", "gm", 1.0)  # compile first
    tracemalloc.start()
    mp.fit(y, x, t, "cylinder", "gm", 3.0, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 10


@BOTH
@pytest.mark.parametrize(
    "window", [{"bandwidth": 3.0}, {"bandwidth": mp.Search([3.0])}, {"neighbors": 200_000}]
)
def test_endless_work_is_refused_at_once(method, window):
    y, x, t, _ = on_cylinder(300_000)
    with pytest.raises(mp.InputError, match=r"half an hour.*default method"):
        mp.fit(y, x, t, "cylinder", method, **window)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "gaussian"}, "quadratic, epanechnikov"),
        ({"kernel": lambda u: -u}, "none negative"),
        ({"regression": "lts"}, "gm, m, mm"),
        ({"score": 1.6}, "Huber"),
        ({"local_score": mp.Huber(0)}, "above 0"),
        ({"score": mp.Bisquare(np.nan)}, "finite"),
        ({"leverage_weight": 3}, "must be a function"),
        ({"regression": "m", "leverage_weight": np.ones_like}, "leave it out"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(mp.InputError, match=message):
        mp.Settings(**settings)


def test_an_unfinished_iteration_is_reported(monkeypatch):
    monkeypatch.setattr("manifold_plm.robust.regression._MAX_ITERATIONS", 1)
    y, x, t, _ = on_cylinder()
    with pytest.warns(mp.ConvergenceWarning):
        assert not mp.fit(y, x, t, "cylinder", "gm", 1.0).converged


def test_ls_takes_only_the_kernel():
    y, x, t, _ = on_cylinder()
    with pytest.raises(mp.InputError, match="only the kernel"):
        mp.fit(y, x, t, "cylinder", "ls", settings=mp.Settings(score=mp.Huber(2)))


@pytest.mark.parametrize("candidates", [[], 1.5])
def test_a_search_needs_a_list(candidates):
    with pytest.raises(mp.InputError, match="needs a list"):
        mp.Search(candidates)
