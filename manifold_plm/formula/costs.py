"""Bounds on the time and the memory that a formula takes, checked before the work starts.

The checks of single operations raise `ValueError`, to which the caller adds the expression.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.data.identify import MOST_COVARIATES
from manifold_plm.errors import InputError
from manifold_plm.formula.arithmetic import get_dtype_kind
from manifold_plm.geometry.registry import provider

MAX_DESIGN_VALUES = 500_000_000  # of x, once factors and splines are expanded: 4 GB
MAX_TERM_PRODUCTS = 100_000  # formulaic forms each product before it removes duplicates
MAX_SPLINE_DEGREE = 30  # the recurrence takes time quadratic in the degree
MAX_DECIMALS = 308  # the largest decimal exponent of float64
MAX_TEXT_COMPARISONS = 10**8  # np.isin compares every pair of two text columns
# The size of a text or of a Python integer at most doubles under these.
_OBJECT_FUNCTIONS = {
    *("add", "subtract", "divide", "floor_divide", "negative", "absolute", "maximum", "minimum"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isnat"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "logical_and", "logical_or"),
}
_SIZE_OPTIONS = {"dim", "n", "k", "parts"}
_MAX_FREE_SIZE = 100  # up to this, the manifold is built and names the coordinates that it needs
_BROADCASTING_FUNCTIONS = {"where", "clip", "scale", "standardize"}
_BASIS_PARAMETERS = {
    "bs": ("x", "df", "knots", "degree"),
    "poly": ("x", "degree"),
    **dict.fromkeys(("cr", "cc", "cs"), ("x", "df", "knots")),
}


def require_bounded_expansion(tree: Any, dot_term_count: int) -> int:
    """Return an upper bound on the number of terms in formulaic's syntax `tree`."""
    if not hasattr(tree, "operator"):
        return 1
    counts = [require_bounded_expansion(argument, dot_term_count) for argument in tree.args]
    match tree.operator.symbol:
        case ".":
            count = dot_term_count
        case ":":
            count = math.prod(counts)
        case "*":
            count = math.prod(counts) + sum(counts)
        case "**" | "^":
            text = getattr(tree.args[1], "token", "")
            if not text.isdecimal() or len(text) > 2:
                raise InputError(
                    "The exponent of terms must be an integer below 100. To raise a column to a "
                    "power, use I(), as in I(x**2)."
                )
            count = counts[0] ** int(text)
        case _:
            count = sum(counts)
    if count > MAX_TERM_PRODUCTS:
        raise InputError(
            f"The formula expands to over {MAX_TERM_PRODUCTS:,} terms. Use fewer interactions."
        )
    return count


def require_bounded_sizes(name: str, options: Mapping[str, Any], coordinate_count: int) -> None:
    """Refuse a size that the points cannot have, before a built-in manifold allocates by it."""
    for key in _SIZE_OPTIONS.intersection(options) if provider(name) == "manifold-plm" else ():
        if isinstance(options[key], int) and options[key] > max(coordinate_count, _MAX_FREE_SIZE):
            raise InputError(
                f"In {name}(...), {key}={options[key]} needs more than the {coordinate_count} "
                "coordinate(s) given. Correct it or leave it out."
            )


def require_bounded_operator(ufunc: np.ufunc, operands: Sequence[Any]) -> None:
    """Check an operator by its `ufunc`. Unlike the ufunc, ``*`` repeats a list."""
    sequences = [operand for operand in operands if isinstance(operand, list | tuple)]
    others = [operand for operand in operands if not isinstance(operand, list | tuple)]
    if ufunc is np.matmul:
        if np.ndim(operands[1]) > 1:
            raise ValueError("the right operand of @ must be a vector")
    elif ufunc is np.multiply and sequences and others and not np.ndim(others[0]):
        if np.ndim(sequences[0]) > 1 or len(sequences[0]) * float(others[0]) > MOST_COVARIATES:
            raise ValueError(f"a repeated list must be flat, with at most {MOST_COVARIATES} items")
    elif others:
        require_bounded_ufunc(ufunc, operands, {})


def require_bounded_ufunc(
    ufunc: np.ufunc, operands: Sequence[Any], options: Mapping[str, Any]
) -> None:
    """Refuse an output argument, arithmetic on objects, and an outer product."""
    has_float_dtype = np.dtype(options.get("dtype", float)).kind == "f"
    if len(operands) > ufunc.nin or options.keys() - {"dtype"} or not has_float_dtype:
        raise ValueError(f"{ufunc.__name__} takes {ufunc.nin} operand(s) and no options")
    arrays = [np.asarray(x) if isinstance(x, list | tuple | str | bytes) else x for x in operands]
    has_objects = any(hasattr(each, "dtype") and each.dtype.kind in "OSU" for each in arrays)
    if has_objects and ufunc.__name__ not in _OBJECT_FUNCTIONS:
        raise ValueError(f"{ufunc.__name__} takes numbers, not text or other objects")
    _require_no_outer_product(arrays)


def require_bounded_call(name: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> None:
    """Check a call of the safe language's function `name`, which is not a ufunc."""
    name, values = name.removeprefix("np."), [*arguments, *options.values()]
    if name in _BASIS_PARAMETERS:
        positional = dict(zip(_BASIS_PARAMETERS[name], arguments, strict=False))
        _require_bounded_basis(name, {**positional, **options})
    elif name in _BROADCASTING_FUNCTIONS:
        _require_no_outer_product(values)
    elif name == "round":
        decimals = [*arguments[1:], options.get("ndigits", 0), options.get("decimals", 0)]
        if any(abs(count or 0) > MAX_DECIMALS for count in decimals):
            raise ValueError(f"round takes at most {MAX_DECIMALS} decimals")
    elif name == "isin":
        columns = [each for each in values if isinstance(each, pd.Series)]
        has_objects = any(get_dtype_kind(each) == "O" for each in columns)
        if has_objects and math.prod(map(len, columns)) > MAX_TEXT_COMPARISONS:
            raise ValueError("np.isin takes a column and a list of values, not two text columns")


def _require_bounded_basis(name: str, parameters: Mapping[str, Any]) -> None:
    x, knots = parameters.get("x", parameters.get("data")), parameters.get("knots", ())
    if np.ndim(x) != 1:
        raise ValueError(f"{name} takes a single column")
    degree = parameters.get("degree") or 0
    if name == "bs" and degree > MAX_SPLINE_DEGREE:
        raise ValueError(f"the degree of bs must be at most {MAX_SPLINE_DEGREE}")
    column_count = max(parameters.get("df") or 0, degree, np.size(knots))
    if column_count > MOST_COVARIATES + 1 or column_count * len(x) > MAX_DESIGN_VALUES:
        raise ValueError(
            f"{name} would give {column_count:,} columns of {len(x):,} rows, and the limits are "
            f"{MOST_COVARIATES:,} columns and {MAX_DESIGN_VALUES:,} values"
        )


def _require_no_outer_product(operands: Sequence[Any]) -> None:
    shapes = [np.shape(operand) for operand in operands]
    if math.prod(np.broadcast_shapes(*shapes)) > max(map(math.prod, shapes)):
        raise ValueError(f"operands of the shapes {shapes} would give an outer product")
