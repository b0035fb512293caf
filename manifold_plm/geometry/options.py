"""Checks for the numbers that configure a manifold."""

import math
from numbers import Integral, Real

from manifold_plm.errors import InputError


def require_positive(name: str, value: float) -> None:
    """Raise `InputError` unless the option `name` is a finite number above zero."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a finite number above zero, not {value!r}")


def require_count(name: str, value: int, least: int = 1) -> None:
    """Raise `InputError` unless the option `name` is an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be an integer of at least {least}, not {value!r}")
