"""The level and the power of the score test that one term of a sum is constant."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import manifold_plm as mp

ROW_COUNT = 300
# A term, and the shape of an alternative in it.
TERMS = {
    "euclidean(u)": lambda data: np.cos(5 * data.u),
    "circle(b, by=z)": lambda data: data.z * np.sin(data.b),
    "random(site)": lambda data: 1.5 * np.sin(data.site),
}


def compute_pvalue(seed, term, amplitude, is_clustered=False):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(0, 2 * np.pi, (ROW_COUNT, 2)), columns=["a", "b"])
    data["u"] = data.a / 10 + 0.5 * rng.random(ROW_COUNT)
    data["x"], data["z"] = data.u + rng.normal(size=ROW_COUNT), rng.normal(size=ROW_COUNT)
    data["site"], noise = rng.integers(30, size=ROW_COUNT), rng.standard_t(4, ROW_COUNT)
    if is_clustered:
        data["u"] = rng.random(30)[data.site]
        noise += rng.normal(size=30)[data.site]
    data["y"] = data.x + 2 * np.sin(data.a) + amplitude * TERMS[term](data) + noise
    options = {"groups": "site"} if is_clustered else {"time": False}
    result = mp.fit_formula(f"y ~ x + circle(a) + {term}", data, **options)
    return result.terms[1].constant_test().pvalue


@pytest.mark.parametrize(
    ("term", "is_clustered"), [*((term, False) for term in TERMS), ("euclidean(u)", True)]
)
def test_null_pvalues_are_uniform(term, is_clustered):
    pvalues = np.array([compute_pvalue(seed, term, 0, is_clustered) for seed in range(40)])
    assert np.sum(pvalues < 0.05) <= stats.binom.ppf(0.999, len(pvalues), 0.05)
    assert stats.kstest(pvalues, "uniform").pvalue > 0.001


@pytest.mark.parametrize("term", TERMS)
def test_effect_of_half_the_noise_scale_is_detected(term):
    assert np.mean([compute_pvalue(seed, term, 0.7) < 0.05 for seed in range(8)]) >= 0.75


def test_narrow_ridges_of_counts_differ_between_levels():
    rng, (species, week, row) = np.random.default_rng(0), np.indices((6, 14, 10)).reshape(3, -1)
    ridge = 4.5 + 5 * np.tanh(3 * np.sin((week + species) * np.pi / 7))
    counts = rng.poisson(12 * np.exp(-((row - ridge) ** 2) / 2))
    data = pd.DataFrame({"y": counts, "week": week, "row": row, "species": species})
    formula = "y ~ euclidean(week, row) + euclidean(week, row, by=C(species))"
    result = mp.fit_formula(formula, data, family="poisson", time=False)
    assert result.terms[1].constant_test().pvalue < 0.05


def test_main_effect_is_detected_beside_its_departures_and_a_random_term():
    rng, (day, hour) = np.random.default_rng(0), np.divmod(np.arange(960), 24)
    data = pd.DataFrame({"day": day, "hour": hour, "weekend": day % 7 > 4})
    data["y"] = np.sin(hour * np.pi / 12) + rng.normal(size=40)[day] + rng.normal(size=960)
    formula = "y ~ circle(hour, period=24) + circle(hour, period=24, by=weekend) + random(day)"
    assert mp.fit_formula(formula, data).terms[0].constant_test().pvalue < 0.01
