"""The default estimator finds β and g in data that are contaminated, clumped or awkward."""

import re

import numpy as np
import pandas as pd
import pytest
from default_samples import SixMembers, cylinder_sample, error_of_g, sphere_points

import manifold_plm as mp
from manifold_plm.fitting import estimator, schedule


def assert_recovers(result, beta):
    assert np.all(np.abs(result.params - beta) < 3.5 * result.bse)


@pytest.mark.parametrize(("share", "shift"), [(0.1, 5), (0.25, 7), (0.1, 1e12), (0.35, 1e6)])
def test_one_sided_outliers(share, shift):
    y, x, t, g = cylinder_sample(1000)
    y[: int(1000 * share)] += shift
    result = mp.fit(y, x, t, "cylinder")
    assert_recovers(result, [2, -1])
    assert result.bse.iloc[0] < 0.06 and error_of_g(result, t, g) < 0.1


@pytest.mark.parametrize(("share", "value"), [(0.05, 5), (0.2, 5), (0.2, -9999), (0.01, 1e12)])
@pytest.mark.parametrize("n", [200, 4000])
def test_wrong_values_in_x(n, share, value):
    y, x, t, _ = cylinder_sample(n)
    x[: int(n * share), 0] = value
    result = mp.fit(y, x, t, "cylinder")
    assert_recovers(result, [2, -1])
    assert result.bse.iloc[0] < 2 / np.sqrt(n)


def test_a_code_cannot_decide_in_silence_a_slope_that_the_other_rows_barely_know():
    _, x, t, g = cylinder_sample(200)
    rng = np.random.default_rng(1)
    x = rng.normal(0, 0.03, 200)
    y = 2 * x + g + rng.normal(size=200)
    x[:10] = 5
    result = mp.fit(y, x, t, "cylinder")
    (note,) = result.estimate.notes_on_x
    assert "5% of `x1` is 5" in note
    assert "the other reading" in note or abs(result.params.iloc[0] - 2) < 3 * result.bse.iloc[0]
    x[:10] = 999
    result = mp.fit(y, x, t, "cylinder")
    assert result.estimate.wrong_x["x1"][:10].all() and result.bse.iloc[0] > 1


COVARIATES = {
    "skewed": lambda rng, n: rng.lognormal(size=(n, 2)),
    "rare ones": lambda rng, n: rng.uniform(size=(n, 1)) < 0.03,
    "mostly zero count": lambda rng, n: rng.poisson(0.15, (n, 1)),
    "rainfall": lambda rng, n: rng.exponential(5, (n, 1)) * (rng.uniform(size=(n, 1)) < 0.2),
    "two doses": lambda rng, n: (rng.uniform(size=(n, 1)) < 0.3) + rng.normal(0, 1e-3, (n, 1)),
    "thirty levels": lambda rng, n: np.eye(30)[rng.integers(30, size=n), 1:],
}


@pytest.mark.parametrize("kind", COVARIATES)
def test_awkward_covariates_keep_the_precision_of_least_squares(kind):
    _, _, t, g = cylinder_sample(1200)
    rng = np.random.default_rng(2)
    x = COVARIATES[kind](rng, 1200).astype(float)
    result = mp.fit(2 * x.sum(axis=1) + g + rng.normal(size=1200), x, t, "cylinder")
    assert_recovers(result, 2)
    least_squares = np.sqrt(np.linalg.inv(1200 * np.atleast_2d(np.cov(x.T))).diagonal())
    assert np.median(result.bse / least_squares) < 1.4
    assert np.mean(result.weights < 0.1) < 0.01


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("law", ["normal", "lognormal"])
def test_a_spline_among_the_linear_terms_keeps_the_rows_at_its_ends(law, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"z": getattr(rng, law)(size=300), "a": rng.uniform(0, 2 * np.pi, 300)})
    truth = np.arcsinh(data.z) + np.cos(data.a)
    data["y"] = truth + 0.3 * rng.normal(size=300)
    result = mp.fit_formula("y ~ bs(z, df=5) + circle(a)", data)
    assert np.abs(result.fittedvalues - truth).max() < 1


def test_an_exact_fit_with_one_gross_error():
    _, x, t, _ = cylinder_sample(200)
    y = 2 * x[:, 0] + 3
    y[7] = 1000
    result = mp.fit(y, x[:, 0], t, "cylinder")
    np.testing.assert_allclose([*result.params, *result.g(t[:9])], [2] + 9 * [3], atol=1e-7)
    assert list(result.outliers().query("response").index) == [7]


@pytest.mark.parametrize("noise", [0, 0.01])
def test_precise_data_are_not_mistaken_for_outliers(noise):
    y, x, t, g = cylinder_sample(1000, noise=noise)
    assert error_of_g(mp.fit(y, x, t, "cylinder"), t, g) < 0.3 * 0.01**2


@pytest.mark.parametrize(
    "shape", [lambda a: np.sin(20 * a), lambda a: 10 * np.exp(-(((a - 3) / 0.03) ** 2))]
)
def test_fine_detail_is_found_without_a_linear_part(shape):
    rng = np.random.default_rng(4)
    t = rng.uniform(0, 2 * np.pi, 5000)
    result = mp.fit(shape(t) + 0.3 * rng.standard_t(3, 5000), None, t, "circle")
    assert error_of_g(result, t, shape(t)) < 0.02


def test_a_noisy_region_is_not_rejected():
    y, x, t, _ = cylinder_sample(3000, noise=0)
    loud = t[:, 0] < 1.5
    y += np.where(loud, 6, 1) * np.random.default_rng(5).normal(size=3000)
    assert np.mean(mp.fit(y, x, t, "cylinder").weights[loud] < 0.1) < 0.12


def test_rougher_factor_gets_shorter_bandwidth():
    rng = np.random.default_rng(6)
    t = rng.uniform(0, 2 * np.pi, (3000, 2))
    result = mp.fit(np.sin(6 * t[:, 0]) + 0.5 * rng.normal(size=3000), None, t, "torus")
    assert 3 * result.bandwidth[0] < result.bandwidth[1]


def test_six_members_do_as_well_as_the_built_in_sphere():
    sphere, errors = mp.get_manifold("sphere"), []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        t, x = sphere_points(1500, rng), rng.normal(size=1500)
        g = np.sin(3 * t[:, 0]) + 2 * t[:, 1] * t[:, 2]
        y = 2 * x + g + rng.standard_t(3, 1500)
        errors.append([error_of_g(mp.fit(y, x, t, m), t, g) for m in (sphere, SixMembers(sphere))])
    built_in, bare = np.mean(errors, axis=0)
    assert bare < 1.3 * built_in < 0.07


def test_compass_points_are_joined():
    rng = np.random.default_rng(7)
    t, x = np.repeat(np.arange(16) * 22.5, 50), rng.normal(size=800)
    y = 2 * x + np.sin(np.radians(t)) + rng.normal(size=800)
    result = mp.fit(y, x, t, mp.get_manifold("circle", period=360))
    between = np.arange(16) * 22.5 + 11
    assert result.bandwidth > 22.5
    assert error_of_g(result, between, np.sin(np.radians(between))) < 0.02


def test_a_coordinate_that_never_varies_is_ignored():
    y, x, t, _ = cylinder_sample()
    t[:, 1] = 4
    both, alone = mp.fit(y, x, t, "cylinder"), mp.fit(y, x, t[:, 0], "circle")
    assert np.all(np.abs(both.params - alone.params) < alone.bse / 5)
    assert np.abs(both.fittedvalues - alone.fittedvalues).max() < 0.3


@pytest.mark.parametrize("n", [400, 4000])
def test_one_wild_speed_barely_matters(n):
    y, x, t, _ = cylinder_sample(n)
    t[:, 1] *= 45
    clean = mp.fit(y, x, t, "cylinder")
    t[3, 1] = 1048
    contaminated = mp.fit(y, x, t, "cylinder")
    changes = np.delete(contaminated.fittedvalues - clean.fittedvalues, 3)
    assert np.mean(changes**2) < clean.scale**2 * clean.edf / n / 2  # half the sampling variance
    assert np.all(np.abs(contaminated.params - clean.params) < clean.bse / 4)
    assert list(np.flatnonzero(contaminated.estimate.isolated)) == [3]


def test_resolution_adapts_to_dense_cluster_and_sparse_background():
    rng = np.random.default_rng(8)
    t = np.r_[rng.normal([36, -120], 1, (1500, 2)), mp.get_manifold("earth").sample(150, rng)]
    g = np.r_[np.sin(2 * t[:1500, 0]), 3 * np.sin(np.radians(t[1500:, 0]))]
    squares = (mp.fit(g + 0.3 * rng.normal(size=1650), None, t, "earth").fittedvalues - g) ** 2
    assert squares[:1500].mean() < 0.02 and squares[1500:].mean() < 0.2


def test_extrapolation_is_finite_warns_once_and_widens_band():
    y, x, t, _ = cylinder_sample()
    result, points = mp.fit(y, x, t, "cylinder"), [[1.0, 0.5], [1.0, 50], [1.0, 1e9]]
    with pytest.warns(mp.ExtrapolationWarning, match="2 of 3") as caught:
        assert np.isfinite(result.g(points)).all()
    errors = result.g_band(points)["se"]
    assert len(caught) == 1 and errors[1:].min() > 5 * errors[0]


@pytest.mark.parametrize("option", ["groups", "time"])
def test_declared_dependence_keeps_correlated_noise_out_of_g(option):
    rng = np.random.default_rng(9)
    t = np.linspace(0, 2 * np.pi, 3000, endpoint=False)
    block = np.arange(3000) // 30
    y = np.sin(t) + rng.normal(size=100)[block] + 0.2 * rng.normal(size=3000)
    aware = mp.fit(y, None, t, "circle", **{option: block})
    naive = mp.fit(y, None, t, "circle", time=False)
    assert error_of_g(aware, t, np.sin(t)) < 0.2 < error_of_g(naive, t, np.sin(t))


@pytest.mark.parametrize("bandwidth", [1e-300, 0.05, 3.1])
def test_any_allowed_bandwidth_gives_a_fit(bandwidth):
    y, x, t, _ = cylinder_sample(3000)
    result = mp.fit(y, x, t, "cylinder", bandwidth=bandwidth)
    assert_recovers(result, [2, -1])
    assert result.bandwidth == bandwidth


def test_iteration_limit_gives_convergence_warning(monkeypatch):
    monkeypatch.setattr(schedule, "MAX_ITERATIONS", 1)
    y, x, t, _ = cylinder_sample()
    y[::5] += 4
    with pytest.warns(mp.ConvergenceWarning):
        assert not mp.fit(y, x, t, "cylinder").estimate.converged


def test_memory_limit_error_names_a_row_count_that_fits(monkeypatch):
    monkeypatch.setattr(estimator, "MAX_BYTES", 200_000)
    y, x, t, _ = cylinder_sample()
    with pytest.raises(mp.InputError, match="random sample of at most") as caught:
        mp.fit(y, x, t, "cylinder")
    count = int(re.search(r"at most (\d+) rows", str(caught.value))[1])
    assert mp.fit(y[:count], x[:count], t[:count], "cylinder").nobs == count
    with pytest.raises(mp.InputError, match="random sample"):
        mp.fit(y[: count + 1], x[: count + 1], t[: count + 1], "cylinder")


def test_dense_cluster_leaves_sparse_background_supported():
    rng, earth = np.random.default_rng(10), mp.get_manifold("earth")
    t = np.r_[rng.normal([36, -120], 0.2, (1000, 2)), earth.sample(800, rng)]
    g = np.r_[np.sin(12 * t[:1000, 0]), 3 * np.sin(np.radians(t[1000:, 0]))]
    result = mp.fit(g + 0.3 * rng.normal(size=1800), None, t, earth)
    assert error_of_g(result, t[:1000], g[:1000]) < 0.05 and result.estimate.isolated.mean() < 0.15
    new = earth.sample(200, rng)
    assert error_of_g(result, new, 3 * np.sin(np.radians(new[:, 0]))) < 0.2  # and no warning


def test_a_bend_in_the_effect_of_rainfall_does_not_cost_the_wet_days():
    _, _, t, g = cylinder_sample(8000)
    rng = np.random.default_rng(11)
    rain = (rng.exponential(4, 8000) * (rng.uniform(size=8000) < 0.55)).round(1)
    result = mp.fit(g - np.sqrt(rain) + rng.normal(size=8000), rain, t, "cylinder")
    assert np.mean(result.weights < 0.1) < 0.01 and np.abs(result.resid).mean() < 0.95


def test_wrong_values_that_nearly_fit_leave_no_bias():
    errors = []
    for seed in range(8):
        y, x, t, _ = cylinder_sample(2000, seed)
        y -= 1.3 * x[:, 0]
        x[:300, 0] = 4 * x[:, 0].std()
        errors.append(mp.fit(y, x, t, "cylinder").params.iloc[0] - 0.7)
    assert abs(np.mean(errors)) < 0.03


def test_quiet_regions_count_for_more_and_the_standard_error_knows_it():
    slopes, errors = [], []
    for seed in range(120):
        y, x, t, _ = cylinder_sample(600, seed, noise=0)
        y += np.exp(1.5 * np.cos(t[:, 0])) * np.random.default_rng([1, seed]).normal(size=600)
        result = mp.fit(y, x, t, "cylinder", bandwidth=(2.0, 1.5))
        slopes.append(result.params.iloc[0])
        errors.append(result.bse.iloc[0])
    least_squares = np.sqrt(np.i0(3) / 600)
    assert np.std(slopes) < 0.8 * least_squares
    assert 0.85 < np.mean(errors) / np.std(slopes) < 1.15
