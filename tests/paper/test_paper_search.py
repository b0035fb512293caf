"""Cross-validation for the methods "gm" and "ls"."""

import numpy as np
import pytest
import transcription as paper
from paper_samples import on_cylinder, on_sphere
from statsmodels.robust.scale import scale_tau

import manifold_plm as mp

BOTH = pytest.mark.parametrize("method", ["gm", "ls"])


def plain_criterion(method, y, x, t, geometry, folds, **window):
    if method == "ls":
        options = {"local": paper.local_mean, "regress": paper.least_squares}
        return np.mean(paper.held_out_errors(y, x, t, geometry, folds, **options, **window) ** 2)
    errors = paper.held_out_errors(y, x, t, geometry, folds, **window)
    return np.median(errors) ** 2 + scale_tau(errors)[1] ** 2


@BOTH
@pytest.mark.parametrize("grouped", [False, True])
def test_criterion_is_the_papers(method, grouped):
    y, x, t, _ = on_sphere()
    folds, grid = np.arange(len(y)) // (10 if grouped else 1), [0.8, 1.2, 2.5]
    groups = folds if grouped else None
    result = mp.fit(y, x, t, "sphere", method, mp.Search(grid), groups=groups)
    expected = [plain_criterion(method, y, x, t, paper.sphere, folds, h=h) for h in grid]
    assert result.bandwidth_curve.bandwidth.tolist() == grid
    assert result.bandwidth_curve.criterion.tolist() == pytest.approx(expected, rel=1e-6)
    assert result.bandwidth == grid[np.argmin(expected)]
    assert result.params.equals(mp.fit(y, x, t, "sphere", method, result.bandwidth).params)


@BOTH
def test_criterion_for_neighbors(method):
    y, x, t, _ = on_sphere()
    result = mp.fit(y, x, t, "sphere", method, neighbors=mp.Search([12, 40]))
    folds = np.arange(len(y))
    expected = [plain_criterion(method, y, x, t, paper.sphere, folds, k=k + 1) for k in (12, 40)]
    assert result.bandwidth_curve.criterion.tolist() == pytest.approx(expected, rel=1e-5)
    assert result.neighbors == (12, 40)[np.argmin(expected)]
    assert result.bandwidth is None


@BOTH
def test_a_bandwidth_gains_nothing_by_stranding_hard_rows(method):
    rng = np.random.default_rng(0)
    # Tight, quiet clusters, and between them lone rows that are ten times as noisy.
    t = np.r_[np.repeat(np.arange(15.0), 10) + 0.01 * rng.random(150), np.arange(60) / 4 + 0.125]
    x = rng.normal(size=len(t))
    y = 2 * x + t / 3 + rng.normal(size=len(t)) * np.repeat([0.1, 1.0], [150, 60])
    result = mp.fit(y, x, t, "euclidean", method, mp.Search([1e-6, 0.05, 0.9]))
    assert result.bandwidth == 0.9
    assert np.isinf(result.bandwidth_curve.criterion).tolist() == [True, True, False]


@BOTH
def test_a_few_stranded_rows_still_count(method):
    y, x, t, _ = on_cylinder(spoilt=0)
    t[:2, 1] = 50, 100

    def criterion(y):
        return mp.fit(y, x, t, "cylinder", method, mp.Search([1])).bandwidth_curve.criterion[0]

    y[:2], x[:2] = np.median(y), np.median(x)
    assert criterion(y + 10 * (t[:, 1] > 1)) > 1.01 * criterion(y)


@BOTH
@pytest.mark.parametrize("option", ["groups", "time"])
def test_dependent_rows_are_held_out_together(method, option):
    rng = np.random.default_rng(0)
    visit = np.repeat(np.arange(60), 10)
    t = rng.uniform(0, 6, 60)[visit] + 0.01 * rng.random(600)
    x = rng.normal(size=600)
    y = x + np.sin(t) + rng.normal(size=60)[visit] + 0.1 * rng.normal(size=600)
    singly = mp.fit(y, x, t, "circle", method, time=False)
    together = mp.fit(y, x, t, "circle", method, **{option: visit})
    assert together.bandwidth > 5 * singly.bandwidth


@BOTH
def test_automatic_search_ignores_units_and_row_order(method):
    y, x, t, _ = on_cylinder(600)
    plain = mp.fit(y, x, t, "cylinder", method)
    order, units = np.random.default_rng(0).permutation(600), np.array([180 / np.pi, 3.6])
    degrees = mp.get_manifold("cylinder", period=360)
    other = mp.fit(1e3 * y[order] + 1e9, 1e-4 * x[order], (t * units)[order], degrees, method)
    assert other.bandwidth == pytest.approx(plain.bandwidth * units)
    assert other.params.iloc[0] == pytest.approx(1e7 * plain.params.iloc[0], rel=1e-6)
    assert (other.g().to_numpy() - 1e9) / 1e3 == pytest.approx(
        plain.g().to_numpy()[order], abs=1e-5
    )


@BOTH
def test_automatic_search_gives_each_factor_its_own_radius(method):
    y, x, t, g = on_cylinder(400, spoilt=0)
    by_angle = mp.fit(y - g + 3 * np.sin(3 * t[:, 0]), x, t, "cylinder", method)
    by_height = mp.fit(y - g + 3 * np.sin(12 * t[:, 1]), x, t, "cylinder", method)
    assert by_angle.bandwidth[0] < by_height.bandwidth[0] / 3
    assert by_angle.bandwidth[1] > by_height.bandwidth[1] * 3
    curve = by_angle.bandwidth_curve
    assert (
        tuple(curve.loc[curve.criterion.idxmin(), ["bandwidth_0", "bandwidth_1"]])
        == by_angle.bandwidth
    )


@BOTH
@pytest.mark.parametrize("window", [{}, {"neighbors": mp.Search()}])
def test_automatic_search_is_near_the_best_of_a_fine_grid(method, window):
    ratios = []
    for seed in range(4):
        y, x, t, g = on_sphere(300, seed)
        fits = [mp.fit(y, x, t, "sphere", method, h) for h in np.geomspace(0.4, 2, 8)]
        best = min(np.mean((fit.g() - g) ** 2) for fit in fits)
        ratios.append(np.mean((mp.fit(y, x, t, "sphere", method, **window).g() - g) ** 2) / best)
    assert np.mean(ratios) < 1.4


def test_candidates_may_have_a_radius_for_each_factor():
    y, x, t, _ = on_cylinder()
    curve = mp.fit(y, x, t, "cylinder", "gm", mp.Search([(1, 4), 1.5])).bandwidth_curve
    assert curve[["bandwidth_0", "bandwidth_1"]].to_numpy().tolist() == [[1, 4], [1.5, 1.5]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bandwidth": np.pi}, "injectivity radius"),
        ({"bandwidth": mp.Search([1, 1.5, 2.5, 4, 5, 6.5])}, "injectivity radius"),
        ({"bandwidth": mp.Search([1, None])}, "not None"),
        ({"bandwidth": mp.Search([0.01, 0.02])}, "without neighbours"),
        ({"bandwidth": 0.001}, "too few neighbours"),
        ({"bandwidth": 1, "neighbors": 10}, "not both"),
        ({"neighbors": [10, 20]}, "Search"),
        ({"neighbors": 121}, "120 rows"),
        ({"neighbors": 7.5}, "whole number"),
        ({"neighbors": True}, "whole number"),
        ({"settings": {"kernel": "uniform"}}, "Settings"),
    ],
)
@BOTH
def test_refusals(method, options, message):
    y, x, t, _ = on_cylinder()
    with pytest.raises(mp.InputError, match=message):
        mp.fit(y, x, t, "cylinder", method, **options)
