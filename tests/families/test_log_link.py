"""The distributions of the log link, heavy tails, and ``robust=False``."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import manifold_plm as mp
from manifold_plm.families.negative_binomial import NegativeBinomial
from manifold_plm.families.tweedie import Tweedie

FORMULA, GLM_FORMULA = "y ~ x + circle(a)", "y ~ x + np.sin(a) + np.cos(a)"


def compute_compound_parameters(mean, dispersion, power):
    """Return the Poisson rate, and the shape and the scale of each gamma amount."""
    rate = mean ** (2 - power) / dispersion / (2 - power)
    return rate, (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1)


def draw_tweedie(mean, rng, dispersion=3.0, power=1.5):
    rate, shape, scale = compute_compound_parameters(mean, dispersion, power)
    return rng.gamma(rng.poisson(rate) * shape, scale)


def simulate_sample(draw, row_count=1500, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"a": rng.uniform(0, 2 * np.pi, row_count), "x": rng.normal(size=row_count)}
    )
    data["mean"] = np.exp(1 + 0.4 * data.x + np.sin(data.a))
    return data.assign(y=1.0 * draw(data["mean"].to_numpy(), rng))


@pytest.mark.parametrize("power", [1.1, 1.5, 1.9])
@pytest.mark.parametrize("dispersion", [0.02, 3.0])
def test_tweedie_matches_the_full_poisson_mixture_of_gammas(dispersion, power):
    mean, counts = np.array([0.7, 4.0, 30.0]), np.arange(1, 5000)[:, None]
    y, distribution = mean * [1.1, 0.8, 1.05], Tweedie(dispersion, power)
    rate, shape, scale = compute_compound_parameters(mean, dispersion, power)
    masses, amounts = stats.poisson.pmf(counts, rate), stats.gamma(counts * shape, scale=scale)
    expected = np.log(np.sum(masses * amounts.pdf(y), axis=0))
    assert_allclose(distribution.compute_log_density(y, mean), expected, atol=1e-5)
    assert_allclose(distribution.compute_log_density(0 * y, mean), -rate)
    for level in (0.1, 0.975):
        quantiles = distribution.compute_quantiles(mean, level)
        levels = np.exp(-rate) + np.sum(masses * amounts.cdf(quantiles), axis=0)
        assert_allclose(levels, np.maximum(level, np.exp(-rate)), atol=1e-3)


@pytest.mark.parametrize(
    ("distribution", "reference"),
    [
        (NegativeBinomial(1.0, 0.5), lambda y, m: stats.nbinom.logpmf(y, 2, 2 / (2 + m))),
        (NegativeBinomial(0.0, 0.5), lambda y, m: stats.gamma.logpdf(y, 2, scale=m / 2)),
        (Tweedie(2.0, 1.4), Tweedie(2.0, 1.4).compute_log_density),
    ],
)
def test_deviance_is_twice_the_log_likelihood_ratio(distribution, reference):
    y, mean = np.array([1.0, 3.0, 40.0]), np.array([2.5, 3.0, 7.0])
    assert_allclose(distribution.compute_log_density(y, mean), reference(y, mean))
    expected = 2 * (reference(y, y) - reference(y, mean))
    assert_allclose(distribution.compute_deviance(y, mean), expected, atol=1e-9)


@pytest.mark.parametrize("power", [1.2, 1.7])
def test_tweedie_fit_matches_the_glm_that_knows_the_power(power):
    data = simulate_sample(lambda mean, rng: draw_tweedie(mean, rng, power=power))
    result = mp.fit_formula(FORMULA, data, family="tweedie")
    glm = smf.glm(GLM_FORMULA, data, family=sm.families.Tweedie(var_power=power)).fit(
        cov_type="HC0"
    )
    assert result.estimate.distribution.power == pytest.approx(power, abs=0.03)
    assert result.estimate.distribution.dispersion == pytest.approx(3, rel=0.13)  # three errors
    assert abs(result.params.x - glm.params.x) < 0.3 * glm.bse.x
    assert result.bse.x == pytest.approx(glm.bse.x, rel=0.06)
    new = simulate_sample(lambda mean, rng: draw_tweedie(mean, rng, power=power), seed=1)
    assert 0.93 < (new.y <= result.predict_interval(new, alpha=0.1).upper).mean() < 0.97


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_tweedie_fit_is_equivariant_in_the_unit_of_y(unit):
    data = simulate_sample(draw_tweedie, 500)
    expected = mp.fit_formula(FORMULA, data, family="tweedie").fittedvalues
    result = mp.fit_formula(FORMULA, data.assign(y=unit * data.y), family="tweedie")
    assert_allclose(result.fittedvalues, unit * expected, rtol=0.01)


def test_tweedie_level_without_catches_gets_a_finite_effect():
    data = simulate_sample(draw_tweedie, 500).assign(closed=lambda rows: rows.index < 50)
    data.loc[data.closed, "y"] = 0
    result = mp.fit_formula(FORMULA + " + closed", data, family="tweedie", time=False)
    assert result.converged and -15 < result.params.iloc[1] < -3


def test_tweedie_rejects_sentinels_in_y():
    data = simulate_sample(draw_tweedie)
    clean = mp.fit_formula(FORMULA, data, family="tweedie")
    data.loc[::20, "y"] = 9999
    result = mp.fit_formula(FORMULA, data, family="tweedie")
    assert_allclose(result.fittedvalues, clean.fittedvalues, rtol=0.15)


def test_heavy_tail_keeps_its_total():
    def draw_catches(mean, rng):
        return mean * rng.binomial(1, 0.5, len(mean)) * rng.lognormal(0, 1.3, len(mean))

    samples = [simulate_sample(draw_catches, seed=seed) for seed in range(6)]
    totals = [
        mp.fit_formula(FORMULA, data, family="tweedie").fittedvalues.sum() for data in samples
    ]
    assert sum(totals) / sum(data.y.sum() for data in samples) > 0.955  # 0.93 with a fixed rule


@pytest.mark.parametrize(
    ("family", "reference"),
    [("robust", sm.families.Gaussian()), ("poisson", sm.families.Poisson())],
)
def test_robust_false_matches_the_glm_despite_outliers(family, reference):
    data = simulate_sample(lambda mean, rng: rng.poisson(mean + 5))
    data.loc[::100, "y"], data.loc[1::50, "x"] = 80, -30
    result = mp.fit_formula(FORMULA, data, family=family, robust=False)
    glm = smf.glm(GLM_FORMULA, data, family=reference).fit(cov_type="HC0")
    assert abs(result.params.x - glm.params.x) < 0.5 * glm.bse.x
    assert result.fittedvalues.sum() == pytest.approx(data.y.sum(), rel=1e-3)
    assert mp.fit_formula(FORMULA, data, family=family).params.x > 3 * result.params.x


@pytest.mark.parametrize(
    "options",
    [{"family": name} for name in ("negative_binomial", "gamma", "tweedie")] + [{"quantile": 0.8}],
)
def test_robust_false_gives_every_row_full_weight(options):
    data = simulate_sample(lambda mean, rng: mean * rng.gamma(2, 0.5, len(mean)), 500)
    data.loc[::100, "y"], data.loc[1::25, "x"] = 500, -99
    for robust in (True, False):
        model = mp.PartlyLinearRegressor("circle", robust=robust, **options)
        result = model.fit(data[["x", "a"]], data.y).result_
        assert (result.weights == 1).all() == (not result.estimate.wrong_x) == (not robust)


def test_robust_false_reaches_the_classifier():
    data = simulate_sample(lambda mean, rng: rng.random(len(mean)) < mean**2 / (8 + mean**2))
    data.loc[::20, "x"] = -999
    for robust, slope in ((True, 0.8), (False, 0.0)):
        model = mp.PartlyLinearClassifier("circle", robust=robust).fit(data[["x", "a"]], data.y)
        assert model.coef_[0] == pytest.approx(slope, abs=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"robust": "no"}, "True or False"), ({"robust": False, "method": "gm"}, "always robust")],
)
def test_invalid_robust_is_rejected(options, message):
    with pytest.raises(mp.InputError, match=message):
        mp.fit_formula(FORMULA, simulate_sample(draw_tweedie, 50), **options)
