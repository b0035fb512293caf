"""Python's values as JSON. What JSON lacks is an object whose "$" names its kind."""

import datetime as dt
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.errors import InputError

_READERS: dict[str, Callable[..., Any]] = {
    "float": float,
    "tuple": lambda *items: items,
    "dict": lambda *pairs: dict(pairs),
    "timestamp": pd.Timestamp,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "duration": pd.Timedelta,
    "period": pd.Period,
    "interval": pd.Interval,
}


def to_json(value: Any, arrays: list[np.ndarray]) -> Any:
    """Spell a value. Arrays of numbers are added to `arrays`, and referred to by position."""

    def tagged(kind: str, *parts: Any) -> dict[str, Any]:
        return {"$": kind, "of": [to_json(part, arrays) for part in parts]}

    match value:
        case np.ndarray() if value.dtype.kind in "biuf":
            arrays.append(value)
            return tagged("array", len(arrays) - 1)
        case dt.datetime() | np.datetime64():
            return tagged("timestamp", pd.Timestamp(value).isoformat())
        case dt.timedelta() | np.timedelta64():
            return tagged("duration", pd.Timedelta(value).isoformat())
        case np.generic() | np.ndarray():
            return to_json(value.tolist(), arrays)
        case float() if not math.isfinite(value):
            return tagged("float", str(value))
        case None | bool() | int() | float() | str():
            return value
        case list() | range():
            return [to_json(each, arrays) for each in value]
        case tuple():
            return tagged("tuple", *value)
        case dict() if all(isinstance(key, str) and key != "$" for key in value):
            return {key: to_json(each, arrays) for key, each in value.items()}
        case dict():
            return tagged("dict", *map(list, value.items()))
        case dt.date() | dt.time():
            return tagged("date" if isinstance(value, dt.date) else "time", value.isoformat())
        case pd.Period():
            return tagged("period", str(value), value.freqstr)
        case pd.Interval():
            return tagged("interval", value.left, value.right, value.closed)
    raise InputError(
        f"Cannot save {value!r}, a {type(value).__name__}. A model file holds only numbers, text, "
        "dates and arrays. Use one of those in its place, and fit again."
    )


def from_json(spelled: Any, arrays: list[np.ndarray]) -> Any:
    """Undo `to_json`."""
    if isinstance(spelled, list):
        return [from_json(each, arrays) for each in spelled]
    if not isinstance(spelled, dict):
        return spelled
    if "$" not in spelled:
        return {key: from_json(each, arrays) for key, each in spelled.items()}
    kind, parts = spelled["$"], from_json(spelled["of"], arrays)
    return arrays[parts[0]] if kind == "array" else _READERS[kind](*parts)


def labels(values: Any) -> list[Any]:
    """Check the levels of a factor."""
    if not isinstance(values, list) or len(set(filter(pd.notna, values))) < len(values):
        raise ValueError("the levels of a factor are not distinct")
    return values


def numbers(value: Any, *shape: int | None, kind: type = float) -> Any:
    """Check an array that was read, for compiled loops trust their shapes. None is any length."""
    array: Any = np.asarray(value).astype(kind, casting="same_kind")
    if array.ndim != len(shape) or any(
        wanted not in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"an array has the shape {array.shape}, where {shape} belongs")
    if np.isnan(array).any():
        raise ValueError("an array holds NaN")
    return array
