"""Random effects in levels of a few rows, under a link and for a quantile."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import manifold_plm as mp

FORMULA = "y ~ x + circle(a) + random(site)"


def simulate_sample(seed, level_count=100, effect_std=1.5):
    """Return levels of five rows, with their linear predictor, and the generator."""
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(level_count), 5)
    data = pd.DataFrame(
        {"a": rng.uniform(0, 2 * np.pi, len(site)), "x": rng.normal(size=len(site))}
    )
    effects = effect_std * rng.normal(size=level_count)[site]
    return data.assign(site=site, eta=data.x + 0.7 * np.sin(data.a) + effects), rng


def estimate_slope_by_quadrature(data):
    """Maximize the exact likelihood of a logit with random intercepts."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    columns = np.column_stack([data.x, np.ones(len(data)), np.sin(data.a)])
    signs = 2 * data.y.to_numpy()[:, None] - 1

    def compute_loss(parameters):
        logs = special.log_expit(
            signs * ((columns @ parameters[:3])[:, None] + parameters[3] * nodes)
        )
        return -special.logsumexp(logs.reshape(-1, 5, 20).sum(axis=1), b=weights, axis=1).sum()

    return optimize.minimize(compute_loss, [1, 0, 0.7, 1.5], tol=1e-2).x[0]


@pytest.mark.parametrize("constant", [0.0, -2.0])
def test_binary_slope_matches_the_exact_likelihood(constant):
    data, rng = simulate_sample(0, level_count=800)
    data["y"] = 1 * (rng.random(len(data)) < special.expit(data.eta + constant))
    result = mp.fit_formula(FORMULA, data, family="binomial")
    assert result.params.x == pytest.approx(estimate_slope_by_quadrature(data), rel=0.06)
    assert result.fittedvalues.sum() == pytest.approx(data.y.sum(), rel=0.01)


@pytest.mark.parametrize("family", ["gamma", "negative_binomial"])
def test_fitted_total_is_not_shrunk(family):
    data, rng = simulate_sample(0, level_count=800, effect_std=1.0)
    amounts = np.exp(1 + data.eta) * rng.gamma(2, 0.5, len(data))
    data["y"] = amounts if family == "gamma" else rng.poisson(amounts)
    result = mp.fit_formula(FORMULA, data, family=family)
    assert result.fittedvalues.sum() == pytest.approx(data.y.sum(), rel=0.04)
    assert result.predict(data).sum() == pytest.approx(result.fittedvalues.sum(), rel=1e-3)


@pytest.mark.parametrize("level", [0.05, 0.95])
def test_far_quantile_holds_for_new_rows_of_the_same_levels(level):
    fractions = []
    for seed in range(5):
        data, rng = simulate_sample(seed, effect_std=1.0)
        data["y"] = data.eta + rng.normal(size=len(data))
        result = mp.fit_formula(FORMULA, data, quantile=level)
        fractions.append(stats.norm.cdf(result.fittedvalues - data.eta).mean())
    assert np.mean(fractions) == pytest.approx(level, abs=0.015)
