"""Fits share a process with other threads, pools and workers, and leave it as they found it."""

import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numba
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import manifold_plm as mp
from manifold_plm.parallel import serial_blas, thread_count


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_overlapping_fits_hold_blas_to_one_thread_and_then_give_it_back():
    script = f"import runpy; runpy.run_path({__file__!r})['overlap']()"
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)


def overlap():
    """The first to come in is the first to leave, and its thread lives on."""
    before, (first_in, second_in, first_out) = blas_threads(), [threading.Event() for _ in "abc"]

    def first():
        with serial_blas:
            first_in.set()
            second_in.wait()
        first_out.set()

    def second():
        first_in.wait()
        with serial_blas:
            second_in.set()
            first_out.wait()
            return blas_threads()

    with ThreadPoolExecutor(2) as pool:
        pool.submit(first)
        assert pool.submit(second).result() == {1}
        assert blas_threads() == before
        with threadpool_limits(1):  # and this thread has the say again
            assert blas_threads() == {1}


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_default_threads_follow_joblib(backend):
    with joblib.parallel_config(n_jobs=5):
        assert (thread_count(None), thread_count(3)) == (5, 3)
    assert thread_count(-1) == joblib.cpu_count()
    inside = joblib.Parallel(2, backend)(joblib.delayed(thread_count)(n) for n in (None, 3))
    assert inside == [1, 3]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_bootstrap_runs_on_the_multiprocessing_backend():
    days = mp.load_delays()[:200]
    result = mp.fit(days.delay, days.humidity, days.wind_speed, "euclidean")
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        draws = result.bootstrap(4).draws
    assert draws.equals(result.bootstrap(4).draws)


def test_a_fit_outlives_the_main_thread():
    script = """
import threading, numpy as np, manifold_plm as mp
def work():
    threading.main_thread().join()
    t = np.random.default_rng(0).uniform(0, 6, 40_000)
    print(mp.fit(np.sin(t), None, t, "circle").nobs)
threading.Thread(target=work).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "40000\n"


def test_a_cache_that_cannot_be_written_stops_nothing(monkeypatch, tmp_path):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile.save", full_disk)
    assert mp.compiled_loop(lambda values: values[0] + 1)(np.ones(1)) == 2


def test_threaded_predictions_leave_the_warning_filters_alone():
    days = mp.load_delays()
    result = mp.fit_formula("delay ~ airport + euclidean(wind_speed)", days)
    result.predict(days)
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(result.predict, [days] * 60))
    assert warnings.filters == before
