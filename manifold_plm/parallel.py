"""Work in blocks, on threads. The blocks are fixed, so results do not depend on the threads."""

import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController
lazy from joblib import cpu_count
lazy from joblib.parallel import get_active_backend

from manifold_plm.arrays import Integers

# Beyond this many threads the loops wait for memory, and small fits for the pool.
_DEFAULT_THREADS = 8
# A pass over fewer rows is done before another thread has woken.
FEWEST_ROWS = 1 << 15
# And so is one of a few operations for each row, over so many.
_FEWEST_LIGHT_ROWS = 1 << 18
_JOBS: ContextVar[int | None] = ContextVar("n_jobs", default=1)


def thread_count(n_jobs: int | None) -> int:
    """Read `n_jobs`: -1 is every core and -2 all but one.

    None is what `joblib.parallel_config` says; failing that, one thread inside a worker, whose
    siblings have the other cores, and elsewhere every core up to eight.
    """
    if not threading.main_thread().is_alive():  # Python is ending, and will not import joblib
        return 1
    if n_jobs is None:
        backend, n_jobs = get_active_backend()
        if n_jobs is None:
            in_worker = backend.nesting_level or multiprocessing.current_process().daemon
            return 1 if in_worker else min(_cores(), _DEFAULT_THREADS)
    return n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)


@cache
def _cores() -> int:
    return cpu_count()  # unlike os.process_cpu_count, it respects a container's CPU quota


def map_blocks[Task, Outcome](
    function: Callable[[Task], Outcome], tasks: Sequence[Task], n_jobs: int | None
) -> list[Outcome]:
    """Apply `function` to each task, in order. Ctrl-C takes effect between tasks."""
    if len(tasks) == 1:
        return [function(tasks[0])]
    if (threads := min(thread_count(n_jobs), len(tasks))) < 2:
        return [function(task) for task in tasks]
    pending, outcomes = iter(enumerate(tasks)), {}
    first = next(pending)

    def work(*own: tuple[int, Task]) -> None:
        for number, task in chain(own, pending):
            outcomes[number] = function(task)

    # The caller works too, so nested or concurrent calls never wait for a busy pool.
    helpers = []
    with suppress(RuntimeError):  # a pool takes no more work once the main thread ends
        for _ in range(threads - 1):
            helpers.append(_pool().submit(work))
    try:
        work(first)
    finally:
        deque(pending, maxlen=0)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [outcomes[number] for number in range(len(tasks))]


@contextmanager
def on_threads(n_jobs: int | None) -> Iterator[None]:
    """Let `map_rows` use so many threads, in the calling thread and until the block ends."""
    token = _JOBS.set(n_jobs)
    try:
        yield
    finally:
        _JOBS.reset(token)


def map_rows[Task, Outcome](
    function: Callable[[Task], Outcome], tasks: Sequence[Task], rows: int, light: bool = False
) -> list[Outcome]:
    """`map_blocks` for a pass over so many rows, with the threads of `on_threads`."""
    fewest = _FEWEST_LIGHT_ROWS if light else FEWEST_ROWS
    return map_blocks(function, tasks, _JOBS.get() if rows >= fewest else 1)


def together(rows: int, *jobs: Callable[[], Any]) -> list[Any]:
    """The results of jobs on so many rows, none of which changes what another one reads.

    The first is the caller's own, and so the only one that can use further threads.
    """
    return map_rows(lambda job: job(), jobs, rows)


@cache
def _pool() -> ThreadPoolExecutor:
    """One lasting pool: a new thread can take longer to reach an idle core than a fit takes."""
    return ThreadPoolExecutor(os.cpu_count(), "manifold_plm")


if hasattr(os, "register_at_fork"):  # a forked child has none of the threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


class _SerialBlas(ContextDecorator):
    """Hold BLAS to one thread for as long as any caller, on any thread, is inside.

    Its threads spin while they wait, so on a busy machine each long dot product takes milliseconds,
    and a whole fit ten times as long. They also make sums depend on the number of cores.
    """

    def __init__(self) -> None:
        self._lock, self._callers, self._local = threading.Lock(), 0, threading.local()

    @cached_property
    def _libraries(self) -> tuple[Any, Any]:
        """Those with one limit for the whole process, and those with one for each thread."""
        blas = ThreadpoolController().select(user_api="blas")
        shared = blas.select(threading_layer=["pthreads", "windows"])
        paths = {each["filepath"] for each in shared.info()}
        others = [each["filepath"] for each in blas.info() if each["filepath"] not in paths]
        return shared, blas.select(filepath=others)

    def __enter__(self) -> None:
        self._local.depth = getattr(self._local, "depth", 0) + 1
        if self._local.depth > 1:
            return
        shared, own = self._libraries
        self._local.limit = own.limit(limits=1)
        with self._lock:
            if self._callers == 0:
                self._limit = shared.limit(limits=1)
                self._let_go()
            self._callers += 1

    def __exit__(self, *error: object) -> None:
        self._local.depth -= 1
        if self._local.depth:
            return
        self._local.limit.restore_original_limits()
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                self._limit.restore_original_limits()
                self._let_go()

    def _let_go(self) -> None:
        """Let another thread lift the limit, which is its setter's until a `with` block ends."""
        with self._libraries[0].limit():
            pass


serial_blas = _SerialBlas()


def split_by_cost(costs: Integers, budget: int) -> list[slice]:
    """Cut a sequence into consecutive runs that each cost about `budget`, or hold one item."""
    spent = costs.cumsum()
    if len(costs) == 0 or spent[-1] <= budget:
        return [slice(0, len(costs))]
    cuts = np.flatnonzero(np.diff((spent - costs) // budget)) + 1
    return [slice(first, last) for first, last in pairwise([0, *cuts.tolist(), len(costs)])]
