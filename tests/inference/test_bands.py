import numpy as np
import pandas as pd
import pytest

import manifold_plm as mp
from manifold_plm.inference import kernel_bands

GRID = np.linspace(0, 2 * np.pi, 60, endpoint=False)


def peak(angle):
    return 3 * np.exp(6 * (np.cos(angle) - 1))


def circle_data(n, seed):
    rng = np.random.default_rng(seed)
    t = rng.uniform(0, 2 * np.pi, n)
    x = 3 + np.sin(t) + rng.normal(size=n)
    return 2 * x + peak(t) + rng.normal(size=n), x, t


@pytest.mark.parametrize("n", [300, 1500])
def test_standard_errors_match_the_dense_formula_for_least_squares(n):
    y, x, t = circle_data(n, 0)
    result = mp.fit(y, x, t, "circle", "ls", 0.5)

    def smoother(points):
        gaps = np.abs((points[:, None] - t + np.pi) % (2 * np.pi) - np.pi)
        kernel = np.maximum(1 - (gaps / 0.5) ** 2, 0) ** 2
        return kernel / kernel.sum(axis=1, keepdims=True)

    on_rows, on_grid = smoother(t), smoother(GRID)
    eta = x - on_rows @ x
    weights = on_grid - np.outer(on_grid @ x, (eta - eta @ on_rows) / (eta @ eta))
    sigma = np.sqrt(result.resid @ result.resid / result.df_resid)
    band = result.g_band(GRID)
    np.testing.assert_allclose(band["g"], weights @ y)
    np.testing.assert_allclose(band["se"], sigma * np.linalg.norm(weights, axis=1), rtol=0.1)


def test_the_band_moves_toward_a_peak_that_the_fit_flattens():
    fits = (mp.fit(*circle_data(800, seed), "circle", "ls", 0.7) for seed in range(20))
    top = pd.concat(result.g_band([0.0]) for result in fits)
    assert (top["g"] + 2 * top["se"] < 3).mean() > 0.5
    assert top["bias"].mean() == pytest.approx(top["g"].mean() - 3, rel=0.3)
    assert ((top["lower"] < 3) & (top["upper"] > 3)).mean() >= 0.9


def test_a_band_allows_for_waves_that_the_noise_hides_from_the_search():
    covered = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        t = rng.uniform(0, 2 * np.pi, 100)
        result = mp.fit(0.5 * np.sin(3 * t) + rng.normal(size=100), None, t, "circle")
        if result.edf < 3:
            band = result.g_band(GRID, simultaneous=True)
            truth = 0.5 * np.sin(3 * GRID)
            covered.append(((band["lower"] < truth) & (truth < band["upper"])).all())
    assert len(covered) >= 10 and np.mean(covered) >= 0.8


def test_bands_follow_the_units_of_y_and_ignore_the_order_of_rows():
    y, x, t = circle_data(700, 2)
    columns = ["g", "se", "bias", "lower", "upper"]
    first, second = (
        mp.fit(unit * y[order], x[order], t[order], "circle", "gm", 0.5).g_band(GRID, 0.05, True)
        for unit, order in ((1, slice(None)), (1e-40, slice(None, None, -1)))
    )
    np.testing.assert_allclose(first[columns], 1e40 * second[columns], atol=1e-4)


def test_a_simultaneous_band_lies_between_pointwise_and_bonferroni():
    result = mp.fit(*circle_data(500, 3), "circle")

    def width(**options):
        band = result.g_band(GRID, **options)
        return band["upper"] - band["lower"]

    assert (1.15 * width() < width(simultaneous=True)).all()
    # At one point a simultaneous band has nothing to adjust for but the bias there.
    alone = result.g_band(GRID[:1], 0.05 / len(GRID), simultaneous=True)
    assert width(simultaneous=True)[0] < (alone["upper"] - alone["lower"])[0]


def test_bands_widen_where_the_errors_do():
    y, x, t = circle_data(2000, 4)
    y += 3 * np.random.default_rng(5).normal(size=len(y)) * (t > np.pi)
    se = mp.fit(y, x - 3, t, "circle").g_band([np.pi / 2, 3 * np.pi / 2])["se"]
    assert 1.8 < se[1] / se[0] < 5  # the smoothing bias adds to both


def test_copies_of_a_row_in_one_cluster_add_no_certainty():
    y, x, t = circle_data(300, 6)
    once = mp.fit(y, x, t, "circle", "ls", 0.5).g_band(GRID)
    copies = (np.repeat(column, 4) for column in (y, x, t))
    again = mp.fit(*copies, "circle", "ls", 0.5, groups=np.arange(1200) // 4).g_band(GRID)
    assert np.mean(again["se"] / once["se"]) == pytest.approx(1, abs=0.15)


def test_a_band_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(kernel_bands, "MAX_ROW_COUNT", 100)
    with pytest.raises(mp.InputError, match="subsample"):
        mp.fit(*circle_data(300, 7), "circle", "ls").g_band(GRID)
