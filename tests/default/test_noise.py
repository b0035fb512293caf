"""One model of the noise serves the weights, the outliers and the intervals."""

import numpy as np
import pytest
import statsmodels.api as sm
from crossings import Crossing
from studies import TURN, assert_covers, notes, study

import manifold_plm as mp
from manifold_plm.data.ties import tie_widths


def noisy(x_and_spread, n=400):
    def fit(rng):
        t, (x, spread) = rng.uniform(0, TURN, n), x_and_spread(rng, n)
        return mp.fit(2 * x + np.sin(t) + spread * rng.normal(size=n), x, t, "circle")

    return fit


def test_one_noisy_group():
    assert_covers(noisy(lambda _, n: (x := 1.0 * (np.arange(n) < n / 10), 1 + 4 * x)), 2, 40, 0.85)


def test_noise_in_proportion_to_x():
    assert_covers(noisy(lambda rng, n: (x := rng.lognormal(size=n), x)), 2, 40, 0.85)


def test_precision_weights():
    def fit(rng, n=300):
        people, t, x = 1e6 / np.arange(1, n + 1) ** 1.2, rng.uniform(0, TURN, n), rng.normal(size=n)
        y = 2 * x + np.sin(t) + 100 * rng.normal(size=n) / np.sqrt(people)
        return mp.fit(y, x, t, "circle", weights=people)

    assert_covers(fit, 2, 40, 0.85)
    assert np.mean(fit(np.random.default_rng(0)).weights < 0.1) < 0.02


@pytest.mark.parametrize("noise", [0.35, 0.6])
def test_a_rounded_response_is_fitted_as_by_least_squares(noise):
    for rng in map(np.random.default_rng, range(8)):
        t, x = rng.uniform(0, TURN, 600), rng.integers(0, 3, 600)
        y = np.round(20 + 1.2 * x + 0.2 * np.sin(t) + noise * rng.normal(size=600))
        result, plain = mp.fit(y, x, t, "circle"), sm.OLS(y, np.c_[x, np.sin(t), t**0]).fit()
        assert result.params.iloc[0] == pytest.approx(plain.params[0], abs=plain.bse[0] / 2)
        assert result.bse.iloc[0] == pytest.approx(plain.bse[0], rel=0.15)


def test_many_zeros_do_no_worse_than_median_regression():
    rng = np.random.default_rng(0)
    t, x = rng.uniform(0, TURN, 1000), rng.normal(size=1000)
    y = np.maximum(0.15 + 0.5 * x + 0.3 * np.sin(t) + rng.normal(size=1000), 0) ** 2
    by_median = sm.QuantReg(y, sm.add_constant(np.c_[x, np.sin(t)])).fit().params[1]
    assert mp.fit(y, x, t, "circle").params.iloc[0] > 0.7 * by_median > 0


def test_a_tie_is_half_a_step_wide_even_beside_a_code():
    y = np.repeat([-9999.0, 3, 4, 5, 6, 6.5], [5, 30, 40, 30, 20, 1])
    assert tie_widths(y)[5:105].tolist() == [0.5] * 100 and tie_widths(y)[-1] == 0


def test_two_rows_of_a_level_that_disagree_are_spanned():
    def fit(rng, n=300):
        t, y = rng.uniform(0, TURN, n), rng.normal(size=n) + 1000 * (np.arange(n) == 0)
        return mp.fit(y + np.sin(t), np.arange(n) < 2, t, "circle")

    _, _, lower, upper = study(fit, 5)
    assert lower.max() < 0 and upper.min() > 1000


def test_one_row_of_three_that_disagrees_is_an_outlier():
    rng = np.random.default_rng(1)
    t, y = rng.uniform(0, TURN, 300), rng.normal(size=300) + 1000 * (np.arange(300) == 0)
    assert abs(mp.fit(y + np.sin(t), np.arange(300) < 3, t, "circle").params.iloc[0]) < 2.5


def test_a_noisy_station_among_many_keeps_its_rows():
    rng, station = np.random.default_rng(2), np.arange(8000) // 20
    y = np.where(station == 7, 30, 1) * rng.normal(size=8000)
    result = mp.fit(y, None, rng.uniform(0, TURN, 400)[station], "circle")
    assert np.mean(result.weights[station == 7] < 0.1) < 0.2


def test_pairs_of_rows_at_a_site_do_not_excuse_outliers():
    rng = np.random.default_rng(3)
    t, wild = np.repeat(rng.uniform(0, TURN, 500), 2), rng.uniform(size=1000) < 0.15
    result = mp.fit(np.sin(t) + rng.normal(size=1000) + 1e4 * wild, None, t, "circle")
    assert result.weights[wild].max() == 0 and np.abs(result.g() - np.sin(t)).max() < 0.5


@pytest.mark.parametrize("errors", ["normal", "standard_cauchy"])
def test_every_row_without_weight_is_listed(errors):
    rng, n = np.random.default_rng(4), 3000
    t, x = rng.uniform(0, TURN, n), 1.0 * (rng.random(n) < 0.2)
    result = mp.fit(x + np.sin(t) + (1 + 5 * x) * getattr(rng, errors)(size=n), x, t, "circle")
    assert result.weights.index[result.weights < 0.01].isin(result.outliers().index).all()
    assert result.local_scale[x == 1].median() / result.local_scale[x == 0].median() > 4.5


def test_noise_that_grows_with_a_sum_of_many_covariates():
    rng = np.random.default_rng(5)
    t, x = rng.uniform(0, TURN, 1500), rng.normal(size=(1500, 25))
    spread = np.exp(0.07 * x.sum(axis=1))
    y = x.sum(axis=1) + spread * rng.normal(size=1500)
    result, moved = (mp.fit(y + c * x[:, 0], x, t, "circle") for c in (0, 40))
    assert np.std(np.log(result.local_scale / spread)) < 0.2
    np.testing.assert_allclose(moved.local_scale, result.local_scale, rtol=1e-5)


@pytest.mark.parametrize("method", ["mm", "gm", "ls"])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_an_exact_fit_is_noted_and_its_rounding_errors_are_no_outliers(method, offset):
    rng = np.random.default_rng(6)
    t, x = rng.uniform(0, TURN, 300), rng.normal(size=300)
    result = mp.fit(2 * x + offset, x, t, "circle", method)
    assert "exact" in notes(result) and not result.outliers()["response"].any()


def test_a_slice_of_the_crossings():
    small = (each for each in map(Crossing.numbered, range(40)) if each.n == 200)
    found = [crossing.run(samples=10, nudged=1) for crossing in small]
    assert np.mean([each["coverage"] for each in found]) > 85
    assert np.median([each["se/sd"] for each in found]) == pytest.approx(1, abs=0.25)
    assert np.quantile([each["row"] for each in found], 0.8) < 0.5
    assert max(each["jitter"] for each in found) < 0.5
