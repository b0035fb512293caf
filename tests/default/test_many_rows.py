"""Threads, bins and the convergence tolerance save time without changing the answer."""

import numpy as np
import pytest
import sums
from default_samples import cylinder_sample

import manifold_plm as mp
from manifold_plm.fitting import schedule


def test_thread_count_does_not_change_fit():
    data = sums.draw("random", 70_000, "heavy", 0)
    one, three = (mp.fit_formula(sums.formula("random"), data, n_jobs=jobs) for jobs in (1, 3))
    assert one.fittedvalues.equals(three.fittedvalues) and one.bse.equals(three.bse)


def test_binning_error_is_not_rejected_as_outliers_in_precise_data():
    y, x, t, g = cylinder_sample(10_000, noise=0.02)
    result = mp.fit(y, x, t, "cylinder")
    assert np.mean(result.weights < 0.5) < 0.002 and np.std(result.g() - g) < 0.01


def test_noise_in_many_rows_does_not_increase_edf():
    rng = np.random.default_rng(0)
    t, x = rng.uniform(0, 2 * np.pi, 60_000), rng.normal(size=60_000)
    assert mp.fit(x + np.sin(t) + rng.normal(size=60_000), x, t, "circle").edf < 20


def test_heavy_tailed_working_weights_do_not_increase_edf():
    rng = np.random.default_rng(0)
    t, x = rng.random(60_000), rng.standard_t(3, 60_000).clip(-12, 12)
    result = mp.fit(rng.poisson(np.exp(0.3 * x)), x, t, "euclidean", family="poisson")
    assert result.edf < 10 and abs(result.params.item() - 0.3) < 4 * result.bse.item()


@pytest.mark.parametrize("outlier_fraction", [0, 0.3])
def test_tighter_tolerance_does_not_change_fit(monkeypatch, outlier_fraction):
    y, x, t, _ = cylinder_sample(20_000)
    y = y + 4 * (np.random.default_rng(1).random(len(y)) < outlier_fraction)
    default = mp.fit(y, x, t, "cylinder")
    monkeypatch.setattr(schedule, "_TOLERANCE", 1e-3)
    tight = mp.fit(y, x, t, "cylinder")
    assert (np.abs(default.params - tight.params) < tight.bse / 10).all()
    sampling_variance = tight.scale**2 * tight.edf / tight.nobs
    assert np.mean((default.g() - tight.g()) ** 2) < sampling_variance / 100


def test_noise_free_response_needs_fewer_basis_functions_than_rows():
    t = np.random.default_rng(0).uniform(0, 6, 2000)
    result = mp.fit(np.sin(t), None, t, "circle")
    assert np.abs(result.g() - np.sin(t)).max() < 1e-4
    assert result.estimate.system.design.size < len(t)
