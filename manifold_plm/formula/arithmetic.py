"""Operators and NumPy's elementwise functions, computed in float64 for operands of any dtype."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

MAX_EXACT_INTEGER = 2**53
_CLOSED_ON_BOOLEANS = (np.multiply, np.maximum, np.minimum, np.absolute)


def get_dtype_kind(value: Any) -> str:
    """Return NumPy's character for the kind of a scalar or an array; "O" for any other object."""
    if isinstance(value, int | float):
        return "b" if isinstance(value, bool) else "i" if isinstance(value, int) else "f"
    return getattr(getattr(value, "dtype", None), "kind", "O")


def convert_to_float64(value: Any) -> Any:
    """Convert booleans, integers and narrower floats, and return anything else unchanged."""
    if isinstance(value, int | float):
        return np.float64(value)
    is_narrow = get_dtype_kind(value) in "biuf" and value.dtype != np.float64
    return value.astype(np.float64) if is_narrow else value


def has_float64_loop(function: Any) -> bool:
    """Whether `function` is a ufunc that accepts float64 for every operand."""
    return isinstance(function, np.ufunc) and any(
        loop.startswith("d" * function.nin + "->") for loop in function.types
    )


def apply_in_float64(function: Callable[..., Any], operands: Sequence[Any], **options: Any) -> Any:
    """Apply an elementwise function to numeric operands, without integer overflow.

    An exact integer result of integer operands has an integer dtype, so that the levels of
    ``C(stamp.dt.hour // 6)`` are 0 to 3, and ``df=2 + 3`` is an integer.
    """
    result = function(*map(convert_to_float64, operands), **options)
    kinds = set(map(get_dtype_kind, operands))
    if kinds == {"b"} and function in _CLOSED_ON_BOOLEANS:
        result = result.astype(bool)
    elif kinds <= set("biu") and _is_closed_on_integers(function) and _is_exact_integer(result):
        result = result.astype(np.int64)
    return result.item() if isinstance(result, np.generic) else result


def shift_left(value: Any, bit_count: Any) -> Any:
    """``value << bit_count`` for floats."""
    return value * np.exp2(bit_count)


def compute_exp10(exponent: Any) -> Any:
    """Raise 10 to `exponent`. The function of this name in formulaic swaps base and exponent."""
    return np.power(10.0, convert_to_float64(exponent))


def _is_closed_on_integers(function: Any) -> bool:
    return not isinstance(function, np.ufunc) or "q" * function.nin + "->q" in function.types


def _is_exact_integer(values: Any) -> bool:
    return bool(np.all((np.abs(values) <= MAX_EXACT_INTEGER) & (values == np.rint(values))))
