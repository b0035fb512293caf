"""Gaussian fits with random terms against statsmodels' mixed models."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import manifold_plm as mp


def get_random_variance(result, name):
    """Return the variance of a random term, which is that of the effect of an unseen level."""
    return result.terms[f"random({name})"].g_band({name: [-1]})["se"].item() ** 2


@pytest.mark.parametrize("layout", ["balanced", "uneven", "crossed"])
def test_gaussian_fit_matches_statsmodels(layout):
    rng, row_count = np.random.default_rng(0), 1600
    data = pd.DataFrame({"a": np.arange(row_count) % 80, "b": rng.integers(25, size=row_count)})
    if layout == "uneven":
        data["a"] = rng.integers(80, size=row_count) * (rng.random(row_count) < 0.4)
    names = ["a", "b"] if layout == "crossed" else ["a"]
    data["x"], data["constant"] = rng.normal(size=row_count), 0
    effects = sum(rng.normal(0, 0.8, 80)[data[name]] for name in names)
    data["y"] = 3 + 2 * data.x + effects + rng.normal(size=row_count)
    components = {name: f"0 + C({name})" for name in names}
    model = smf.mixedlm("y ~ x", data, groups="constant", re_formula="0", vc_formula=components)
    expected = model.fit()

    formula = "y ~ x + " + " + ".join(f"random({name})" for name in names)
    result = mp.fit_formula(formula, data, family="gaussian", time=False)
    # The slope uses instruments, and its error is a sandwich, so both agree only asymptotically.
    assert abs(result.params["x"] - expected.params["x"]) < expected.bse["x"] / 4
    assert result.bse["x"] == pytest.approx(expected.bse["x"], rel=0.1)
    assert_allclose([get_random_variance(result, name) for name in names], expected.vcomp, 0.15)
    assert_allclose(result.fittedvalues, expected.fittedvalues, atol=0.08)
    unseen = result.predict({"x": 0.0, "a": -1, "b": -1}).item()
    assert unseen == pytest.approx(expected.params["Intercept"], abs=0.02)


def test_standard_error_of_level_covariate_matches_statsmodels():
    rng, site = np.random.default_rng(0), np.arange(2000) % 200
    data = pd.DataFrame({"site": site, "x": rng.normal(size=200)[site]})
    data["y"] = data.x + rng.normal(size=200)[site] + rng.normal(size=2000)
    expected = smf.mixedlm("y ~ x", data, groups="site").fit()
    result = mp.fit_formula("y ~ x + random(site)", data, family="gaussian", time=False)
    assert abs(result.params["x"] - expected.params["x"]) < expected.bse["x"] / 2
    assert result.bse["x"] == pytest.approx(expected.bse["x"], rel=0.2)
