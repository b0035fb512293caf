"""The methods "gm" and "ls" compute what the paper defines."""

from functools import partial

import numpy as np
import pytest
import transcription as paper
from paper_samples import on_cylinder, on_sphere
from scipy import stats

import manifold_plm as mp

CLASSICAL = {"local": paper.local_mean, "regress": paper.least_squares}
METHODS = [("gm", {}), ("ls", CLASSICAL)]


def gap(result, beta, g):
    return max(abs(result.params.iloc[0] - beta), np.abs(result.g() - g).max())


@pytest.mark.parametrize(("method", "options"), METHODS)
@pytest.mark.parametrize("h", [0.35, 1.0, 3.1])
def test_cylinder(method, options, h):
    y, x, t, _ = on_cylinder()
    result = mp.fit(y, x, t, "cylinder", method, h)
    assert gap(result, *paper.fit(y, x, t, paper.cylinder, h=h, **options)) < 1e-7
    assert result.converged


@pytest.mark.parametrize(("method", "options"), METHODS)
def test_sphere_needs_the_volume_density(method, options):
    y, x, t, _ = on_sphere()
    result = mp.fit(y, x, t, "sphere", method, 1.5)
    assert gap(result, *paper.fit(y, x, t, paper.sphere, h=1.5, **options)) < 1e-7
    assert gap(result, *paper.fit(y, x, t, paper.sphere_without_density, h=1.5, **options)) > 1e-2


@pytest.mark.parametrize(("method", "options"), METHODS)
def test_new_points_are_smoothed_afresh(method, options):
    y, x, t, _ = on_sphere()
    at = on_sphere(30, seed=1)[2]
    expected = paper.fit(y, x, t, paper.sphere, at=at, h=1.0, **options)[1]
    assert mp.fit(y, x, t, "sphere", method, 1.0).g(at) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(("method", "options"), METHODS)
def test_nearest_neighbour_weights(method, options):
    y, x, t, _ = on_sphere()
    result = mp.fit(y, x, t, "sphere", method, neighbors=20)
    assert gap(result, *paper.fit(y, x, t, paper.sphere, k=20, **options)) < 1e-5
    at = on_sphere(30, seed=1)[2]
    expected = paper.fit(y, x, t, paper.sphere, at=at, k=20, **options)[1]
    assert result.g(at) == pytest.approx(expected, abs=1e-5)


def test_a_radius_for_each_factor_is_a_rescaling():
    y, x, t, _ = on_cylinder()
    expected = paper.fit(y, x, t * [1, 3], paper.cylinder, h=1.2)
    assert gap(mp.fit(y, x, t, "cylinder", "gm", (1.2, 0.4)), *expected) < 1e-7


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({"kernel": "epanechnikov"}, {"kernel": lambda u: 1 - u**2}),
        ({"kernel": "triweight"}, {"kernel": lambda u: (1 - u**2) ** 3}),
        ({"kernel": "tricube"}, {"kernel": lambda u: (1 - u**3) ** 3}),
        ({"kernel": "triangular"}, {"kernel": lambda u: 1 - u}),
        ({"kernel": "uniform"}, {"kernel": np.ones_like}),
        ({"kernel": np.cos}, {"kernel": np.cos}),
        (
            {"local_score": mp.Huber(1.345)},
            {"local": partial(paper.local_m, psi=partial(paper.huber, c=1.345))},
        ),
        (
            {"local_score": mp.Bisquare(3)},
            {"local": partial(paper.local_m, psi=partial(paper.bisquare, c=3))},
        ),
        (
            {"score": mp.Huber(1.7)},
            {"regress": partial(paper.gm, psi=partial(paper.huber, c=1.7))},
        ),
        ({"regression": "m"}, {"regress": partial(paper.gm, weigh=np.ones_like)}),
        (
            {"leverage_weight": lambda squared: squared < 2},
            {
                "regress": partial(
                    paper.gm, weigh=lambda e: np.abs(e - np.median(e)) < 2**0.5 * paper.mad(e)
                )
            },
        ),
    ],
)
def test_settings(settings, options):
    y, x, t, _ = on_cylinder(80)
    result = mp.fit(y, x, t, "cylinder", "gm", 1.0, settings=mp.Settings(**settings))
    assert gap(result, *paper.fit(y, x, t, paper.cylinder, h=1.0, **options)) < 1e-7


@pytest.mark.parametrize(("method", "regression"), [("ls", "gm"), ("gm", "gm"), ("gm", "mm")])
def test_whole_prior_weights_repeat_rows(method, regression):
    y, x, t, _ = on_cylinder()
    times = np.random.default_rng(0).integers(1, 4, len(y))
    options = {"method": method, "bandwidth": 1.5, "settings": mp.Settings(regression=regression)}
    weighted = mp.fit(y, x, t, "cylinder", weights=times, **options)
    repeated = mp.fit(
        *(np.repeat(part, times, axis=0) for part in (y, x, t)), "cylinder", **options
    )
    assert gap(weighted, repeated.params.iloc[0], repeated.g(t)) < 1e-6


@pytest.mark.parametrize(("method", "options"), METHODS)
def test_covariance_is_the_theorems(method, options):
    y, x, t, _ = on_cylinder()
    n, columns = len(y), np.column_stack([y, x])
    local = options.get("local", paper.local_m)
    r, eta = (columns - paper.smooth(columns, t, t, paper.cylinder, h=1.0, local=local)).T
    beta = options.get("regress", paper.gm)(r, eta)
    resid = r - beta * eta
    if method == "gm":
        scale, w = paper.mad(resid), paper.leverage_weights(eta)
        psi, slope = paper.huber(resid / scale), np.abs(resid / scale) <= 1.6
    else:
        scale, w, psi, slope = 1, 1, resid, 1
    result = mp.fit(y, x, t, "cylinder", method, 1.0)
    a, sigma = np.mean(slope * w * eta**2), psi @ psi / result.df_resid * np.mean((w * eta) ** 2)
    error = np.sqrt(scale**2 * sigma / a**2 / n)
    law = stats.t(result.df_resid)

    assert result.cov_params("theorem").iloc[0, 0] == pytest.approx(error**2, rel=1e-6)
    assert result.conf_int(cov_type="theorem").iloc[0].tolist() == pytest.approx(
        beta + error * law.ppf([0.025, 0.975])
    )
    assert result.wald_test("x1 = 1.7", cov_type="theorem").pvalue == pytest.approx(
        2 * law.sf(abs(beta - 1.7) / error)
    )


@pytest.mark.parametrize("method", ["gm", "ls"])
def test_intervals_cover(method):
    covered = 0
    for seed in range(300):
        y, x, t, _ = on_cylinder(200, seed)
        lower, upper = mp.fit(y, x, t, "cylinder", method, (0.8, 0.4)).conf_int(0.2).iloc[0]
        covered += lower < 2 < upper
    assert 0.73 < covered / 300 < 0.87  # three standard errors about 0.8


@pytest.mark.parametrize("method", ["gm", "ls"])
@pytest.mark.parametrize("window", [{"bandwidth": 0.4}, {"neighbors": 15}])
def test_linearisation_reproduces_the_smooth_and_its_diagonal(method, window):
    y, _, t, _ = on_cylinder()
    prior = np.random.default_rng(0).uniform(0.5, 2, len(y))
    estimate = mp.fit(y, None, t, "cylinder", method, weights=prior, **window).estimate
    matrix = estimate.g_hat.blending(t).toarray()
    assert matrix @ y == pytest.approx(estimate.g, abs=1e-8)
    assert matrix.sum(axis=1) == pytest.approx(1)
    assert np.diag(matrix) == pytest.approx(estimate.hat_values)
