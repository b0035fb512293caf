"""Binning saves time, and at a given smoothness changes a fit by a fraction of its error."""

import numpy as np
import pandas as pd
import pytest

import manifold_plm as mp
from manifold_plm.solver import priors
from manifold_plm.terms import term

ROW_COUNT = 8000
CYLINDER = "cylinder(a, u)", "(cos(a) + sin(a) - u) ** 2"
SKEWED = "euclidean(skewed)", "3 * sin(skewed)"
VARYING = "circle(a, by=kind) + euclidean(u, by=z)", "sin(a + kind) + z * cos(3 * u)"


def compare_fits(monkeypatch, terms, expression, noise):
    """Check β and the predictions. Return the binned fit, the unbinned fit and the true mean."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(ROW_COUNT, 2)), columns=["x", "z"]).assign(
        a=rng.uniform(0, 2 * np.pi, ROW_COUNT),
        u=rng.random(ROW_COUNT),
        skewed=rng.lognormal(0, 0.6, ROW_COUNT),
        kind=rng.integers(2, size=ROW_COUNT),
    )
    g = data.eval(expression)
    data["x"] += g / 2
    data["y"] = data.x + g + noise * rng.standard_t(4, ROW_COUNT)
    binned = mp.fit_formula(f"y ~ x + {terms}", data, time=False)
    monkeypatch.setattr(term, "_MIN_ROWS_PER_BIN", np.inf)
    exact = mp.fit_formula(f"y ~ x + {terms}", data, time=False)
    assert exact.estimate.system.design.is_exact and not binned.estimate.system.design.is_exact

    assert abs(binned.params["x"] - exact.params["x"]) < exact.bse["x"] / 3
    assert binned.bse["x"] == pytest.approx(exact.bse["x"], rel=0.1)
    np.testing.assert_allclose(binned.predict(data), binned.fittedvalues, atol=1e-6)
    return binned, exact, data.x + g


def assert_same_g(binned, exact):
    sampling_variance = exact.scale**2 * exact.edf / ROW_COUNT
    assert np.mean((binned.g() - exact.g()) ** 2) < sampling_variance / 2


@pytest.mark.parametrize(
    ("terms", "expression", "noise"),
    [(*CYLINDER, 1.0), (*SKEWED, 1.0), (*VARYING, 1.0), (*SKEWED, 0.02), (*VARYING, 0.02)],
)
def test_binned_fit_matches_unbinned_fit(monkeypatch, terms, expression, noise):
    binned, exact, _ = compare_fits(monkeypatch, terms, expression, noise)
    assert_same_g(binned, exact)


def test_low_noise_cylinder_fits_match_at_fixed_smoothness(monkeypatch):
    monkeypatch.setattr(priors, "_LOG_SMOOTHNESS_STD", 1e-3)
    monkeypatch.setattr(priors, "_START_LOG_SMOOTHNESS", priors._LOG_SMOOTHNESS_MEAN)
    binned, exact, _ = compare_fits(monkeypatch, *CYLINDER, 0.02)
    assert_same_g(binned, exact)


def test_low_noise_cylinder_fit_has_bounded_error_at_estimated_smoothness(monkeypatch):
    """REML can select a different Matérn smoothness for each fit, so compare both to the truth."""
    *fits, mean = compare_fits(monkeypatch, *CYLINDER, 0.02)
    binned_mse, exact_mse = (np.mean((fit.fittedvalues - mean) ** 2) for fit in fits)
    assert binned_mse < 2.5 * exact_mse


def test_tied_points_give_fit_of_unbinned_rows(monkeypatch):
    rng = np.random.default_rng(0)
    hour, x = rng.integers(24, size=3000), rng.normal(size=3000)
    arguments = x + np.sin(hour / 2) + rng.standard_t(3, 3000), x, hour * np.pi / 12, "circle"
    binned = mp.fit(*arguments)
    monkeypatch.setattr(term, "_MIN_ROWS_PER_BIN", np.inf)
    np.testing.assert_allclose(binned.fittedvalues, mp.fit(*arguments).fittedvalues, atol=0.02)


def test_binning_error_does_not_add_local_levels():
    rng = np.random.default_rng(0)
    t, x = rng.uniform(0, 2 * np.pi, (200_000, 2)), rng.normal(size=200_000)
    g = np.sin(t[:, 0]) + np.cos(t[:, 1]) + np.sin(t).prod(axis=1)
    assert mp.fit(rng.normal(x + g), x, t, "torus").estimate.system.design.size < 200
