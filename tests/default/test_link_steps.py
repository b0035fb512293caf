"""A fit under a log link settles at the data, however far off its start is."""

import numpy as np
import pandas as pd
import pytest
from studies import TURN

import manifold_plm as mp

LOGGED = ["poisson", "negative_binomial", "gamma"]


def draw(family, seed, n=1000, shape=2.0, effects=0.0):
    """Levels of five rows on average, whose `effects` the start knows nothing of."""
    rng = np.random.default_rng(seed)
    a, x, site = rng.uniform(0, TURN, n), rng.normal(size=n), rng.integers(n // 5, size=n)
    eta = 2 + np.sin(a) + 0.4 * x + effects * rng.normal(size=n)[site]
    mean = np.exp(eta) * (family == "poisson" or rng.gamma(shape, 1 / shape, n))
    y = mean if family == "gamma" else rng.poisson(mean)
    return pd.DataFrame({"a": a, "x": x, "site": site, "eta": eta, "y": y})


def error(data, family, formula="y ~ x + circle(a) + random(site)"):
    result = mp.fit_formula(formula, data, family=family)
    return np.sqrt(np.mean((result.predict(link=True) - data.eta) ** 2))


@pytest.mark.parametrize("family", LOGGED)
def test_large_effects_of_small_levels_are_found(family):
    assert max(error(draw(family, seed, effects=2), family) for seed in range(8)) < 0.7


@pytest.mark.parametrize("shape", [0.15, 0.05])
def test_amounts_whose_median_is_far_below_their_mean(shape):
    samples = (draw("gamma", seed, shape=shape) for seed in range(20))
    assert max(error(data, "gamma", "y ~ x + circle(a)") for data in samples) < 0.8


def test_a_wild_count_alone_in_its_level_is_no_effect():
    for seed in range(10):
        data = draw("poisson", seed, effects=1)
        alone = data.index[~data.site.duplicated(keep=False)]
        data.loc[alone[:2], "y"] = 30_000
        assert error(data, "poisson") < 0.3


def showers(seed, days):
    """Hourly rain in whole units: rare, mostly light, with a long tail, and none on most days."""
    rng, day = np.random.default_rng(seed), np.arange(24 * days) // 24
    wet = (rng.random(days) < 0.3)[day] & (rng.random(len(day)) < 0.22)
    rain = wet * np.ceil(rng.lognormal(0.5 + 0.7 * rng.normal(size=days)[day], 1.1))
    return pd.DataFrame({"rain": rain, "x": rng.normal(size=len(day))})


def test_a_long_tail_among_zeros_keeps_its_total():
    for data in (showers(seed, 300) for seed in range(3)):
        hour = data.index % 24
        result = mp.fit(data.rain, data.x, hour * TURN / 24, "circle", family="poisson")
        assert result.fittedvalues.sum() > 0.85 * data.rain.sum()


def test_the_correction_for_zeros_does_not_carry_a_dispersed_mean_away():
    rng, a = np.random.default_rng(0), np.arange(600) % 60 * TURN / 60
    x = np.c_[rng.normal(size=600), np.arange(600) < 8]
    y = rng.poisson(20 * rng.gamma(0.02, 50, 600))
    result = mp.fit(y, x, a, "circle", family="negative_binomial", time=False)
    assert result.converged and result.fittedvalues.max() < 10 * y.max()


def rare_levels(family, seed, n=100):
    rng = np.random.default_rng(seed)
    a, x, level = rng.uniform(0, TURN, n), rng.normal(size=n), rng.geometric(0.3, n).clip(max=14)
    mean = np.exp(np.sin(a) + 0.5 * x + 2 * rng.normal(size=15)[level]) * rng.gamma(2, 0.5, n)
    y = mean if family == "gamma" else rng.poisson(mean)
    return pd.DataFrame({"a": a, "x": x, "level": level, "y": y})


@pytest.mark.parametrize("family", ["negative_binomial", "gamma"])
def test_levels_of_a_row_or_two_keep_finite_effects(family):
    for seed in range(50, 70):
        result = mp.fit_formula(
            "y ~ x + C(level) + circle(a)", rare_levels(family, seed), family=family
        )
        assert result.params.abs().max() < 20, seed


def test_a_tail_of_x_may_reverse_the_slope_of_a_few_rows():
    for rng in map(np.random.default_rng, range(40)):
        a, x = rng.uniform(0, TURN, 50), rng.lognormal(0, 1.5, 50)
        y = rng.poisson(np.exp(np.sin(a) - 0.5 * x))
        assert mp.fit(y, x, a, "circle", family="poisson").fittedvalues.sum() < 3 * y.sum()
