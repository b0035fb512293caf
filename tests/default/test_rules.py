"""Properties of the default estimator on designs where a simpler estimator fails.

Each holds over several seeds. Bounds come from theory, or from a fit that is given the truth.
"""

import manifolds
import numpy as np
import pytest
from default_samples import SixMembers, sphere_points
from designs import Design
from scipy.signal import lfilter
from studies import TURN, dropped

import manifold_plm as mp


def simulate_statistic(compute_statistic, seed_count):
    generators = map(np.random.default_rng, range(seed_count))
    return np.array([compute_statistic(rng) for rng in generators], float)


def compute_mse(result, g):
    return np.mean((result.g().to_numpy() - g) ** 2)


def test_error_of_smooth_g_is_within_twice_the_parametric_error():
    def compute_error(rng):
        t = rng.uniform(0, TURN, 150)
        return compute_mse(mp.fit(rng.normal(np.sin(t)), None, t, "circle"), np.sin(t))

    # Least squares on the constant, the sine and the cosine has an error of 3 / n.
    assert simulate_statistic(compute_error, 50).mean() < 2 * 3 / 150


def test_errors_shared_in_time_stay_out_of_g_when_groups_are_given_too():
    t, hours = np.arange(2000) / 2000 * TURN, np.arange(2000) // 20

    def compute_error(rng):
        y = np.sin(t) + rng.normal(size=100)[hours] + 0.2 * rng.normal(size=2000)
        result = mp.fit(y, None, t, "circle", groups=np.arange(2000) % 10, time=hours)
        return compute_mse(result, np.sin(t))

    # Following the shared errors would give their variance of one.
    assert simulate_statistic(compute_error, 4).mean() < 0.2


@pytest.mark.filterwarnings("ignore::manifold_plm.ExtrapolationWarning")
def test_g_stays_bounded_in_a_gap_and_its_band_covers():
    grid = np.linspace(-0.5, 3.1, 200)

    def compute_statistics(rng):
        t = np.r_[rng.uniform(0, 1, 100), rng.uniform(1.6, 2.6, 100)]
        band = mp.fit(rng.normal(np.sin(12 * t), 0.02), None, t, "euclidean").g_band(grid)
        is_covered = (band["lower"] < np.sin(12 * grid)) & (np.sin(12 * grid) < band["upper"])
        return band["g"].abs().max(), is_covered.mean()

    maxima, coverages = simulate_statistic(compute_statistics, 5).T
    assert maxima.max() < 3 and coverages.mean() > 0.8  # the amplitude of g is one


@pytest.mark.parametrize(("covariate_count", "max_log_std"), [(3, 0.02), (20, 0.1)])
def test_homoscedastic_noise_gets_nearly_constant_scale(covariate_count, max_log_std):
    def compute_log_std(rng):
        t, x = rng.uniform(0, TURN, 500), rng.normal(size=(500, covariate_count))
        result = mp.fit(rng.normal(x.sum(axis=1) + np.sin(t)), x, t, "circle")
        return np.log(result.local_scale).std()

    assert np.median(simulate_statistic(compute_log_std, 10)) < max_log_std


def test_local_scale_follows_lognormal_x():
    def compute_unexplained_fraction(rng):
        t, x = rng.uniform(0, TURN, 400), rng.lognormal(size=400)
        result = mp.fit(rng.normal(x + np.sin(t), x), x, t, "circle")
        return np.var(np.log(result.local_scale / x)) / np.var(np.log(x))

    assert simulate_statistic(compute_unexplained_fraction, 10).mean() < 0.05


def test_outliers_in_one_region_do_not_inflate_its_scale():
    def compute_high_scale(rng):  # a few adjacent outliers may pass for a noisy site
        t = rng.uniform(0, TURN, 2000)
        y = rng.normal(np.sin(t)) + 1e4 * ((t < 2) & (rng.random(2000) < 0.2))
        return mp.fit(y, None, t, "circle").local_scale.quantile(0.99)

    assert simulate_statistic(compute_high_scale, 4).max() < 3


def test_group_errors_affect_neither_g_nor_local_scale():
    def compute_statistics(rng):
        groups = np.arange(2000) // 40
        t = rng.uniform(0, TURN, 50)[groups] + 0.02 * rng.normal(size=2000)
        y = np.sin(t) + rng.normal(size=50)[groups] + 0.05 * rng.normal(size=2000)
        result = mp.fit(y, None, t, "circle", groups=groups)
        return compute_mse(result, np.sin(t)), np.log(result.local_scale).std()

    assert (simulate_statistic(compute_statistics, 10).mean(axis=0) < [0.3, 0.2]).all()


def test_narrow_peak_is_fitted_to_within_the_noise():
    def compute_error(rng):
        t = rng.uniform(0, TURN, 600)
        g = 30 * np.exp(-(((t - 3) / 0.04) ** 2))
        return compute_mse(mp.fit(rng.normal(g), None, t, "circle"), g)

    # Missing the peak gives an error of seven.
    assert np.median(simulate_statistic(compute_error, 10)) < 1


def test_cauchy_errors_give_three_quarters_of_full_efficiency():
    def compute_variance(rng):
        t, x = rng.uniform(0, TURN, 1500), rng.normal(size=1500)
        return mp.fit(x + rng.standard_cauchy(1500), x, t, "circle").bse.item() ** 2

    cramer_rao_bound = 2 / 1500
    assert cramer_rao_bound / simulate_statistic(compute_variance, 12).mean() > 0.75


def test_slope_is_unbiased_when_only_leverage_rows_follow_t():
    def compute_slope(rng):
        t = rng.uniform(0, TURN, 3000)
        x = rng.normal(size=3000) + 8 * (rng.random(3000) < 0.2 * (1 + np.sin(9 * t)))
        result = mp.fit(rng.normal(0.15 * np.sin(9 * t), 2), x, t, "circle")
        return result.params.item(), result.bse.item()

    bias, standard_error = simulate_statistic(compute_slope, 30).mean(axis=0)
    assert abs(bias) < standard_error / 2


def test_boundary_rows_of_precise_data_are_fitted_to_within_the_noise():
    def compute_error(rng):
        t = rng.normal(size=(200, 2))
        g = t[:, 0] ** 2 + np.sin(2 * t[:, 1])
        return compute_mse(mp.fit(rng.normal(g, 0.03), None, t, "euclidean"), g)

    assert np.median(simulate_statistic(compute_error, 12)) < 0.03**2


def test_one_sided_outliers_cause_a_fraction_of_least_squares_bias():
    def compute_error(rng):
        t = rng.uniform(0, TURN, 500)
        y = rng.normal(np.sin(t)) + 5 * (rng.random(500) < 0.28)
        return compute_mse(mp.fit(y, None, t, "circle"), np.sin(t))

    assert simulate_statistic(compute_error, 10).mean() < (5 * 0.28) ** 2 / 4


def test_many_coefficients_do_not_cause_rejection_of_ordinary_rows():
    def compute_rejected_fraction(rng):
        t, x = rng.uniform(0, TURN, 60), rng.normal(size=(60, 30))
        return np.mean(mp.fit(rng.normal(x.sum(axis=1)), x, t, "circle").weights < 0.1)

    assert simulate_statistic(compute_rejected_fraction, 12).mean() < 0.06


def test_small_injectivity_radius_does_not_shrink_scale():
    manifold = SixMembers(mp.get_manifold("sphere"))
    manifold.injectivity_radius = 0.12

    def compute_scale(rng):
        t, x = sphere_points(300, rng), rng.normal(size=300)
        return mp.fit(rng.normal(2 * x), x, t, manifold).local_scale.median()

    assert simulate_statistic(compute_scale, 3).min() > 0.6


def test_skewed_covariates_cost_g_little_against_known_slopes():
    design, errors = Design("cylinder", 200, "waves", covariate="skewed", p=3), []
    for y, x, t, g in map(design.draw, range(12)):
        result = mp.fit(y, x, t, "cylinder")
        oracle = mp.fit(y - 2 * x.sum(axis=1), None, t, "cylinder")
        errors.append([np.var(fit.g() - g) for fit in (result, oracle)])
    actual, expected = np.mean(errors, axis=0)
    assert actual < 1.25 * expected


def test_consistent_leverage_rows_keep_their_weight():
    def compute_min_weight(rng):
        t, x = rng.uniform(0, TURN, 300), np.r_[rng.normal(200, 20, 3), rng.normal(size=297)]
        return mp.fit(rng.normal(2 * x), x, t, "circle").weights[:3].min()

    assert simulate_statistic(compute_min_weight, 10).mean() > 0.9


@pytest.mark.parametrize(
    ("log_std", "effect"),
    [
        pytest.param(1.5, lambda x: 2 * np.minimum(x, 3), id="saturating"),
        pytest.param(1.0, lambda x: 0.5 * x * np.exp(-x / 2.5), id="weak and nonmonotone"),
    ],
)
def test_nonlinear_effect_causes_no_dropped_rows(log_std, effect):
    def count_dropped_rows(rng):
        t, x = rng.uniform(0, TURN, 3000), rng.lognormal(0, log_std, 3000)
        return dropped(mp.fit(rng.normal(effect(x)), x, t, "circle")).sum()

    assert not simulate_statistic(count_dropped_rows, 4).any()


def test_ceiling_of_x_is_no_sentinel_if_values_below_it_have_the_same_effect():
    def count_dropped_rows(rng):
        t, x = rng.uniform(0, TURN, 5000), np.minimum(rng.uniform(0, 10.5, 5000), 10)
        return dropped(mp.fit(rng.normal(0.4 * np.where(x < 9, x, 5)), x, t, "circle")).sum()

    assert not simulate_statistic(count_dropped_rows, 3).any()


def test_serial_errors_rarely_cause_dropped_rows():
    def has_dropped_rows(rng):
        weather, errors = lfilter([0.1], [1, -0.995], rng.normal(size=(2, 9000)))[:, 1000:]
        x, t = np.minimum(weather, -0.3), rng.uniform(0, TURN, 8000)
        return dropped(mp.fit(0.4 * x + errors, x, t, "circle", time=range(8000))).any()

    assert simulate_statistic(has_dropped_rows, 12).sum() <= 1


def test_sentinels_in_two_columns_drop_only_their_rows():
    for rng in map(np.random.default_rng, range(3)):
        t, x = rng.uniform(0, TURN, 2000), rng.normal(3, 1, (2000, 3))
        y = rng.normal(3 * x.sum(axis=1))
        x[:1000, 0], x[600:1400, 1] = -999, 99
        assert np.array_equal(dropped(mp.fit(y, x, t, "circle")), np.arange(2000) < 1400)


def test_precise_data_are_fitted_in_sparse_tail_of_t():
    def count_large_errors(rng):
        t = np.c_[rng.vonmises(1, 1, 800).round(1) % TURN, rng.gamma(2, 2, 800).round()]
        x, hour = rng.normal(size=800), np.arange(800) % 24 * TURN / 24
        mean = x + np.cos(t[:, 0]) * t[:, 1] / 5 + np.cos(hour)
        result = mp.fit(mean + 0.005 * rng.standard_t(3, 800), x, [t, hour], ["polar", "circle"])
        return np.sum(np.abs(result.fittedvalues - mean) > 5 * 0.005)

    assert simulate_statistic(count_large_errors, 6).mean() < 1


@pytest.mark.parametrize(
    ("space", "row_count", "seed_count"),
    [("rotations", 2000, 2), ("rotations", 200, 12), ("sphere", 200, 12)],
)
def test_chance_clusters_of_outliers_create_no_peak(space, row_count, seed_count):
    for seed in range(seed_count):
        y, x, t, g = manifolds.simulate(mp.get_manifold(space), row_count, seed)
        result = mp.fit(y, x, t, space)
        assert np.abs(result.g() - g).max() < 2, seed
