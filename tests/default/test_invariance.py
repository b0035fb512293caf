"""What must not change the default fit, and what must change it in a known way."""

import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from default_samples import cylinder_sample
from threadpoolctl import threadpool_info, threadpool_limits

import manifold_plm as mp
from manifold_plm import rowwise


@pytest.fixture(scope="module", params=[300, 5000])
def fitted(request):
    y, x, t, _ = cylinder_sample(request.param)
    y[::12] += 8
    return y, x, t, mp.fit(y, x, t, "cylinder")


def assert_close(a, b, tolerance=1e-7):
    np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def test_adding_a_multiple_of_x_adds_to_beta(fitted):
    y, x, t, result = fitted
    moved = mp.fit(y + x @ [3.5, -50], x, t, "cylinder")
    assert_close(moved.params, result.params + np.array([3.5, -50]))
    assert_close(moved.resid, result.resid)


@pytest.mark.parametrize(("y_unit", "x_units"), [(1e3, [0.01, 7]), (-1e-60, [-1e40, 1e-9])])
def test_other_units_rescale_the_fit(fitted, y_unit, x_units):
    y, x, t, result = fitted
    scaled = mp.fit(y * y_unit, x * x_units, t, "cylinder")
    assert_close(scaled.params * x_units / y_unit, result.params)
    assert_close(scaled.bse * np.abs(x_units) / abs(y_unit), result.bse)
    assert_close(scaled.fittedvalues / y_unit, result.fittedvalues)


def test_a_large_offset_changes_only_the_level(fitted):
    y, x, t, result = fitted
    assert_close(mp.fit(y + 1e9, x, t, "cylinder").resid, result.resid, 1e-5)


@pytest.mark.parametrize("decimals", [15, 1])
def test_shuffling_reorders_the_fit(fitted, decimals):
    y, x, t, _ = fitted
    t, order = t.round(decimals), np.random.default_rng(1).permutation(len(y))
    result, shuffled = mp.fit(y, x, t, "cylinder"), mp.fit(y[order], x[order], t[order], "cylinder")
    assert_close(shuffled.fittedvalues, np.asarray(result.fittedvalues)[order])


@pytest.mark.parametrize(("turn", "unit"), [(137, 1), (-180, 1), (0, 3.6)])
def test_turned_directions_and_other_speed_units_barely_matter(fitted, turn, unit):
    y, x, t, result = fitted
    recoded = np.c_[np.degrees(t[:, 0]) + turn, t[:, 1] * unit]
    other = mp.fit(y, x, recoded, mp.get_manifold("cylinder", period=360))
    assert np.all(np.abs(other.params - result.params) < result.bse / 5)
    assert_close(*other.g([[0, 0.5], [360, 0.5]]))


def test_threads_do_not_change_a_digit():
    y, x, t, _ = cylinder_sample(30_000)
    one, three = (mp.fit(y, x, t, "cylinder", n_jobs=jobs) for jobs in (1, 3))
    assert np.array_equal(one.params, three.params)
    assert np.array_equal(one.fittedvalues, three.fittedvalues)


def test_the_chosen_bandwidth_gives_the_same_fit_again(fitted):
    y, x, t, result = fitted
    again = mp.fit(y, x, t, "cylinder", bandwidth=result.bandwidth)
    assert np.all(np.abs(again.params - result.params) < result.bse / 5)


def test_a_tiny_prior_weight_is_like_leaving_the_row_out():
    y, x, t, _ = cylinder_sample(1500)
    y[1000:] += 1.5 * x[1000:, 0]
    weighted = mp.fit(y, x, t, "cylinder", weights=np.where(np.arange(1500) < 1000, 1, 1e-6))
    without = mp.fit(y[:1000], x[:1000], t[:1000], "cylinder")
    assert np.all(np.abs(weighted.params - without.params) < without.bse / 2)


def test_concurrent_fits_leave_the_blas_threads_as_they_were():
    y, x, t, _ = cylinder_sample(2000)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(3) as pool:
        slopes = set(pool.map(lambda _: mp.fit(y, x, t, "cylinder").params.iloc[0], range(9)))
        assert {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"} == {2}
    assert len(slopes) == 1


def test_blocks_of_rows_do_not_change_the_fit(fitted, monkeypatch):
    y, x, t, result = fitted
    monkeypatch.setattr(rowwise, "_BLOCK_ROWS", 128)
    blocked = mp.fit(y, x, t, "cylinder")
    assert_close(blocked.fittedvalues, result.fittedvalues)
    assert_close(blocked.bse, result.bse)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
def test_a_forked_child_fits_with_threads_of_its_own():
    y, x, t, _ = cylinder_sample(20_000)
    here = mp.fit(y, x, t, "cylinder", n_jobs=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        there = pool.apply_async(mp.fit, (y, x, t, "cylinder"), {"n_jobs": 2}).get(60)
    assert np.array_equal(there.params, here.params)
