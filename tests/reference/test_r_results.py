"""Agreement with mgcv and nlme on simulated data. `write_r_results.R` wrote the stored files."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import manifold_plm as mp

DATA = pd.read_csv(Path(__file__).with_name("simulated.csv"))
EXPECTED = pd.read_csv(Path(__file__).with_name("r_results.csv"), index_col=["model", "quantity"])
SMOOTHS = "circle(hour, period=24) + euclidean(depth)"


@pytest.mark.parametrize(
    "family", ["gaussian", "poisson", "binomial", "negative_binomial", "gamma", "tweedie"]
)
def test_derived_quantities_and_fit_statistics_match_mgcv(family):
    formula, expected = f"{family} ~ x + z + C(year) + {SMOOTHS}", EXPECTED.loc[family]
    result = mp.fit_formula(formula, DATA, family=family, time=False, robust=False)
    dawn, noon, dusk = ({"x": 0, "z": 0, "year": 1, "depth": 0.5, "hour": h} for h in (6, 12, 18))
    # β̂ is undersmoothed here, and the priors differ, which matters most to a derivative.
    for name, table, max_shift, tolerance in [
        ("total", result.predict_total(DATA.assign(year=2)), 0.5, 0.1),
        ("contrast", result.estimate_contrast("x + z"), 0.75, 0.1),
        ("difference", result.predict_difference(dawn, dusk, link=True), 0.5, 0.25),
        ("derivative", result.predict_derivative(noon, "hour", link=True), 1.25, 0.5),
    ]:
        estimate, se = expected.loc[name]
        assert table["estimate"].item() == pytest.approx(estimate, abs=max_shift * se), name
        assert table["se"].item() == pytest.approx(se, rel=tolerance), name
    assert result.aic == pytest.approx(expected["estimate"]["aic"], abs=6)
    assert_allclose(
        result.deviance_explained, expected["estimate"]["deviance_explained"], atol=0.01
    )


def test_concurvity_matches_mgcv():
    result = mp.fit_formula(f"gaussian ~ x + {SMOOTHS} + euclidean(light)", DATA, family="gaussian")
    assert_allclose(result.concurvity[1:], EXPECTED.loc["concurvity", "estimate"], atol=0.03)


def test_random_slopes_match_nlme():
    formula = "growth ~ day + random(subject) + random(subject, by=day)"
    result, expected = (
        mp.fit_formula(formula, DATA, family="gaussian", time=False),
        EXPECTED.loc["lme"],
    )
    assert_allclose([result.params["day"], result.bse["day"]], expected.loc["day"], rtol=0.05)
    assert_allclose(result.variance_components["sd"], expected["estimate"][1:], rtol=0.02)
