"""The one way in which loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, cast

import numba


def compiled[Function: Callable[..., Any]](function: Function, **more: bool) -> Function:
    """Compile a loop over plain arrays, to run without the GIL. It cannot create arrays.

    Compiled functions that call each other must share a module, because numba's cache does not
    notice a change in another file.
    """
    # Reordered sums let loops use vector instructions; full fastmath would also lose inf and NaN.
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"reassoc", "contract"},
        "no_cfunc_wrapper": True,
        "_nrt": False,  # counting references to every slice would double the time of the loops
        **more,
    }
    try:
        loop: Any = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # a read-only install with no writable cache folder
        return cast(Function, numba.njit(**options)(function))
    loop._cache.save_overload = partial(_save_if_possible, loop._cache.save_overload)
    return cast(Function, loop)


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop that only other loops call, which is quicker without a way in from Python."""
    return compiled(function, no_cpython_wrapper=True)


def _save_if_possible(save: Callable[..., None], *arguments: Any) -> None:
    """A full disk should cost the next process a compilation, and not this one its fit."""
    with suppress(OSError):
        save(*arguments)
