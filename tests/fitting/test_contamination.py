"""A value of x is wrong only if that beats both a linear and a smooth effect."""

import numpy as np
import pandas as pd
import pytest

import manifold_plm as mp

TURN = 2 * np.pi


def count_wrong_values(result):
    return sum(np.count_nonzero(rows) for rows in result.estimate.wrong_x.values())


def test_saturating_effect_on_counts_keeps_every_x_and_the_total():
    for rng in map(np.random.default_rng, range(16)):
        a = rng.uniform(0, TURN, 1000)
        x = (rng.random(1000) < 0.3) * rng.gamma(0.7, 8, 1000)
        y = rng.poisson(np.exp(-1.5 * x / (2 + x) + 0.7 * np.sin(a)))
        result = mp.fit(y, x, a, "circle", family="poisson")
        assert not count_wrong_values(result)
        assert result.fittedvalues.sum() == pytest.approx(y.sum(), rel=0.01)


def test_effect_that_returns_to_typical_in_a_tail_is_seldom_taken_as_wrong():
    def has_wrong_values(rng):
        a, x = rng.uniform(0, TURN, 1000), rng.lognormal(size=1000)
        y = rng.normal(2 * x * np.exp(-x / 2.5))
        return count_wrong_values(mp.fit(y, x, a, "circle")) > 0

    assert sum(map(has_wrong_values, map(np.random.default_rng, range(20)))) <= 1


def test_faint_effect_may_vanish_in_its_tail():
    for rng in map(np.random.default_rng, range(4)):
        a, x = rng.uniform(0, TURN, 20_000), rng.laplace(size=20_000)
        y = rng.normal(0.12 * x * (np.abs(x) < 4))
        assert not count_wrong_values(mp.fit(y, x, a, "circle"))


def test_bend_in_a_separate_cluster_of_x_is_kept():
    rng = np.random.default_rng(0)
    a, x = rng.uniform(0, TURN, 1000), rng.normal(12 * (np.arange(1000) < 300))
    assert not count_wrong_values(mp.fit(rng.normal(np.minimum(x, 3)), x, a, "circle"))


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_one_remote_value_does_not_flatten_the_slope(family):
    for rng in map(np.random.default_rng, range(4)):
        a, x = rng.uniform(0, TURN, 1000), rng.normal(size=1000)
        y = rng.poisson(np.exp(0.5 * x)) if family == "poisson" else rng.logistic(0.5 * x) > 0
        x[0], y[0] = 999, 0
        result = mp.fit(y, x, a, "circle", family=family)
        assert abs(result.params.item() - 0.5) < 3 * result.bse.item() < 0.25


def test_sentinel_is_found_beside_a_nonlinear_effect():
    rng = np.random.default_rng(0)
    a, x = rng.uniform(0, TURN, 2000), rng.gamma(2, 2, 2000)
    y = rng.normal(3 * np.log(x))
    x[:200] = -99
    assert np.array_equal(mp.fit(y, x, a, "circle").estimate.wrong_x["x1"], x == -99)


def test_sentinels_on_both_sides_are_both_recorded():
    rng = np.random.default_rng(0)
    a, x = rng.uniform(0, TURN, 1000), rng.normal(size=1000)
    y = rng.normal(x)
    x[:60], x[60:100] = -999, 999
    result = mp.fit(y, x, a, "circle")
    assert np.abs(result.predict([-999, 999], [1.0, 1.0])).max() < 1


def test_covariate_of_a_few_subjects_is_kept():
    subject = np.repeat(np.arange(6), 24)
    for rng in map(np.random.default_rng, range(40)):
        data = pd.DataFrame({"z": rng.normal(size=6)[subject], "subject": subject})
        data["y"] = rng.normal(0.3 * data.z + rng.normal(size=6)[subject], 0.5)
        assert not count_wrong_values(mp.fit_formula("y ~ z + random(subject)", data))


@pytest.mark.parametrize("family", ["robust", "poisson"])
def test_interaction_columns_of_an_array_keep_every_x_under_a_misspecified_y(family):
    for rng in map(np.random.default_rng, range(6)):
        a, x, level = rng.uniform(0, TURN, 800), rng.gamma(4, 1, 800), rng.integers(3, size=800)
        dummies = level[:, None] == [1, 2]
        eta = x * np.array([0.2, 0.5, -0.2])[level] + np.sin(a)
        y = (
            np.exp(rng.normal(eta, 0.3))
            if family == "robust"
            else rng.poisson(np.logaddexp(0, 4 * eta))
        )
        result = mp.fit(y, np.c_[dummies, x, x[:, None] * dummies], a, "circle", family=family)
        assert not count_wrong_values(result)
