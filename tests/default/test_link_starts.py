"""A fit under a link starts from medians and a quick smoother, and must recover from both."""

import numpy as np
import pandas as pd
import pytest
from studies import TURN, dropped

import manifold_plm as mp

FORMULA = "y ~ x + circle(a) + euclidean(u)"


def errors(seeds, n, change):
    """The mean squared error of the linear predictor, after a `change` to the rows."""
    for rng in map(np.random.default_rng, range(seeds)):
        a, (u, x) = rng.uniform(0, TURN, n), rng.normal(size=(2, n))
        data = pd.DataFrame({"a": a, "u": u, "x": x, "eta": 1 + 0.4 * (x + np.sin(2 * u))})
        data = change(data, rng)
        result = mp.fit_formula(FORMULA, data, family="poisson")
        yield np.mean((np.log(result.fittedvalues) - data.eta) ** 2)


def counts(data, rng):
    return data.assign(y=rng.poisson(np.exp(data.eta)))


def test_wild_counts_do_not_draw_the_first_fit_to_themselves():
    def change(data, rng):
        data = counts(data.assign(eta=data.eta + 0.7 * np.sin(data.a)), rng)
        return data.assign(y=data.y.mask(rng.random(len(data)) < 0.15, 9999))

    assert sum(error > 0.1 for error in errors(30, 400, change)) <= 2


def test_a_busy_hour_that_the_first_smoother_misses_is_found():
    def change(data, rng):
        hour = np.where(data.index < 9, 8, rng.choice(np.delete(np.arange(24), 8), len(data)))
        return counts(data.assign(a=hour * TURN / 24, eta=data.eta + 3 * (hour == 8)), rng)

    assert sum(error > 0.1 for error in errors(12, 400, change)) <= 2


def test_a_precise_count_that_the_others_cannot_predict_is_not_wild():
    def change(data, rng):
        return counts(data.assign(eta=data.eta + 8 + 0.3 * np.sin(9 * data.a)), rng)

    assert sum(error > 1e-4 for error in errors(20, 400, change)) <= 3


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "gamma"])
@pytest.mark.parametrize("centre", [1.5, 2.2])
def test_a_code_at_the_edge_of_the_bulk_goes_whole(family, centre):
    rng = np.random.default_rng(0)
    a, wrong = rng.uniform(0, TURN, 3000), rng.random(3000) < 0.3
    x = centre + 0.5 * np.sin(a) + rng.normal(size=3000)
    mean = np.exp(0.6 * x + 0.7 * np.sin(a)) * (family == "poisson" or rng.gamma(3, 1 / 3, 3000))
    y = mean if family == "gamma" else rng.poisson(mean)
    result = mp.fit(y, np.where(wrong, 0, x), a, "circle", family=family)
    assert dropped(result)[wrong].all() and dropped(result)[~wrong].mean() < 0.02
    assert result.params.iloc[0] == pytest.approx(0.6, abs=0.04)


def test_sentinel_in_x_does_not_dominate_poisson_weights():
    def change(data, rng):
        data = counts(data, rng)
        return data.assign(x=data.x.mask(data.index < 8, 999), eta=data.eta.mask(data.index < 8))

    assert max(errors(3, 400, change)) < 0.03


def test_a_few_huge_counts_at_a_true_x_leave_the_search_its_freedom():
    def change(data, rng):
        x = data.x.mask(data.index < 3, 20 + data.x)
        return counts(data.assign(x=x, eta=data.eta + 0.4 * (x - data.x)), rng)

    assert max(errors(10, 400, change)) < 0.05


def test_an_amount_at_a_true_x_far_beyond_the_others_is_not_wild():
    rng = np.random.default_rng(0)
    a, x = rng.uniform(0, TURN, 1000), np.r_[40, 42, 44, rng.normal(size=997)]
    y = np.exp(0.5 * x + np.sin(a)) * rng.gamma(20, 1 / 20, 1000)
    assert mp.fit(y, x, a, "circle", family="gamma").weights[:3].min() > 0.9
