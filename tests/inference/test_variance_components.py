"""Variance components against closed forms and simulation, and with outlying levels."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import manifold_plm as mp

SLOPES = "y ~ days + dose + random(subject) + random(subject, by=days)"


def simulate_slopes(seed, subject_count=20, row_count=10):
    """The standard deviations are 1 for the intercepts, 0.7 for the slopes and 1 for the noise."""
    rng, subject = np.random.default_rng(seed), np.arange(subject_count).repeat(row_count)
    dose, slope, intercept = rng.uniform(-1, 1, subject_count), *rng.normal(size=(2, subject_count))
    days = rng.uniform(0, 2, len(subject))
    y = (intercept + dose)[subject] + (1 + 0.7 * slope[subject]) * days + rng.normal(size=len(days))
    return pd.DataFrame({"subject": subject, "days": days, "dose": dose[subject], "y": y})


def test_estimates_match_dense_reml():
    data = simulate_slopes(0, 12)
    x, same = np.column_stack([data.days * 0 + 1, data.days, data.dose]), np.eye(12)[data.subject]
    same = same @ same.T
    kernels = np.array([same, same * np.outer(data.days, data.days), np.eye(len(data))])

    def compute_gls(log_stds):
        inverse = np.linalg.inv(np.tensordot(np.exp(2 * log_stds), kernels, 1))
        covariance = np.linalg.inv(x.T @ inverse @ x)
        beta = covariance @ x.T @ inverse @ data.y
        residuals = data.y - x @ beta
        determinants = np.linalg.slogdet(inverse)[1] + np.linalg.slogdet(covariance)[1]
        return residuals @ inverse @ residuals - determinants, beta, covariance.diagonal() ** 0.5

    log_stds = optimize.minimize(lambda own: compute_gls(own)[0], np.zeros(3)).x
    _, beta, errors = compute_gls(log_stds)
    result = mp.fit_formula(SLOPES, data, family="gaussian")
    table = result.variance_components
    assert list(table.index) == ["random(subject)", "random(subject, by=days)", "residual"]
    assert table.sd.tolist() == pytest.approx(np.exp(log_stds), rel=0.03)
    assert result.params["days"] == pytest.approx(beta[1], abs=0.1 * errors[1])
    assert result.bse["days"] == pytest.approx(errors[1], rel=0.1)


def test_limits_for_balanced_levels_follow_the_mean_square():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(8, 1)) + rng.normal(size=(8, 30))
    data = pd.DataFrame({"subject": np.arange(8).repeat(30), "y": y.ravel()})
    between, noise = y.mean(axis=1).var(ddof=1), y.var(axis=1, ddof=1).mean() / 30
    expected = np.sqrt(between * np.append(1, 7 / stats.chi2.ppf([0.975, 0.025], 7)) - noise)
    table = mp.fit_formula("y ~ random(subject)", data, family="gaussian").variance_components
    assert table.iloc[0].tolist() == pytest.approx(expected, rel=0.02)


def test_intervals_cover():
    tables = [mp.fit_formula(SLOPES, simulate_slopes(s)).variance_components for s in range(80)]
    _, lower, upper = np.transpose(tables, (2, 0, 1))
    is_covered = (lower < [1, 0.7, 1]) & (upper > [1, 0.7, 1])
    assert is_covered.mean(axis=0).min() > 0.87
    assert 0.92 < is_covered.mean() < 0.98


def test_absent_effect_has_a_lower_limit_of_zero():
    data = simulate_slopes(0).assign(batch=np.arange(200) % 7)
    table = mp.fit_formula(f"{SLOPES} + random(batch)", data).variance_components
    assert table.lower["random(batch)"] == 0 and 0.1 < table.upper["random(batch)"] < 0.8


@pytest.mark.parametrize("shift", [30, 1e4, 1e20])
def test_outlying_level_moves_neither_slopes_nor_variances(shift):
    data, formula = simulate_slopes(1, 40, 15), "y ~ days + dose + random(subject)"
    data.loc[data.subject == 0, "dose"] = 1
    clean = mp.fit_formula(formula, data[data.subject > 0])
    result = mp.fit_formula(formula, data.assign(y=data.y + shift * (data.subject == 0)))
    assert np.all(np.abs(result.params - clean.params) < 0.3 * clean.bse)
    assert result.variance_components.sd.tolist() == pytest.approx(
        clean.variance_components.sd, rel=0.1
    )
    if shift < 1e20:  # a fill value is no effect
        assert result.terms[0].g([0])[0] == pytest.approx(shift, abs=5)
        assert "the effects of '0' lie far outside" in " ".join(result.summary().notes)


def test_gaussian_family_keeps_an_outlying_level_in_the_variance():
    data = simulate_slopes(1).assign(y=lambda data: data.y + 50 * (data.subject == 0))
    result = mp.fit_formula("y ~ days + random(subject)", data, family="gaussian")
    assert result.variance_components.sd.iloc[0] == pytest.approx(50 / 20**0.5, rel=0.1)


def test_levels_with_equal_means_have_a_finite_upper_limit():
    rng, level = np.random.default_rng(0), np.arange(300) % 6
    noise = pd.Series(rng.normal(size=300))
    data = pd.DataFrame({"level": level, "y": noise - noise.groupby(level).transform("mean")})
    table = mp.fit_formula("y ~ random(level)", data, family="gaussian").variance_components
    # The exact limit if the mean square between levels equalled that within them.
    expected = table.sd["residual"] * np.sqrt((5 / stats.chi2.ppf(0.025, 5) - 1) / 50)
    assert table.upper["random(level)"] == pytest.approx(expected, rel=0.2)


def test_levels_of_one_row_have_no_useful_limits():
    data = simulate_slopes(0).assign(row=np.arange(200))
    table = mp.fit_formula("y ~ days + random(row)", data, family="gaussian").variance_components
    assert table.loc["random(row)", ["lower", "upper"]].tolist() == [0, np.inf]
