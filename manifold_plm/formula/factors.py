"""Which columns are factors, and their levels."""

import re
import unicodedata
from datetime import date
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.arrays import Mask
from manifold_plm.data.columns import quote, refuse_text, row_name
from manifold_plm.errors import InputError
from manifold_plm.formula.parse import Expression

# Numbers as people write them: with any separators, and perhaps a sign, a bound or a currency.
NUMBER_LIKE = re.compile(
    r"\s*[<>(+\-−$€£]{0,2}\s*[.,]?\d[\d.,'’\s]*(?:[eE][+-]?\d+)?\s*[%)$€£]?\s*"
)
MOST_SMOOTHS, MOST_RANDOM_LEVELS = 200, 100_000
MOST_CODES = 30  # levels of a text column of whole numbers that may pass as a factor


def is_text(column: pd.Series) -> bool:
    """Tell text from numbers, which a column of dtype object may also hold."""
    if isinstance(column.dtype, pd.StringDtype) or column.dtype.kind in "OU":
        kind = pd.api.types.infer_dtype(column)
        return kind in ("string", "mixed", "mixed-integer", "bytes")
    return False


def as_factor(column: pd.Series) -> pd.Categorical:
    """Return a factor with the levels that occur: in their declared order, or else sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Categorical(column).remove_unused_categories()
    codes, levels = pd.factorize(column, sort=True)
    return pd.Categorical.from_codes(codes, pd.Index(levels.tolist()), validate=False)


def factor_of(column: pd.Series, by: Expression, term: str, random: bool) -> pd.Categorical | None:
    """A smooth term's factor; None if the column is a number that multiplies it."""
    call = by.call()
    declared = (
        random or (call and call.name == "C") or isinstance(column.dtype, pd.CategoricalDtype)
    )
    if not (declared or is_text(column) or column.nunique() <= 2):
        return None
    factor = as_factor(column)
    levels = factor.categories
    if (gaps := factor.codes < 0).any():
        raise InputError(
            f"{by.text!r}, {row_name(column.index, int(gaps.argmax()))}: the formula gives no "
            "level here. Change the transform or drop the row."
        )
    if len(levels) < 2:
        raise InputError(f"In {term}, {by.text!r} has a single level. Remove it from the formula.")
    if len(levels) > (most := MOST_RANDOM_LEVELS if random else MOST_SMOOTHS):
        remedy = "Merge levels" + (
            "" if random else f", add random=True or write random({by.text})"
        )
        raise InputError(f"{term} has {len(levels):,} levels, and the limit is {most:,}. {remedy}.")
    return factor


def check_edf(edf: Any, term: str) -> float | None:
    """Return the value of a term's ``edf=`` as a float."""
    if edf is None:
        return None
    if isinstance(edf, Real) and not isinstance(edf, bool) and 1 <= float(edf) < np.inf:
        return float(edf)
    raise InputError(f"In {term}, edf must be a number from 1 up, not {edf!r}.")


def check_slope(column: pd.Series, slope: Expression, term: str) -> None:
    """Refuse a multiplier of random slopes that is no number, or that never varies."""
    call = slope.call()
    if is_text(column) or column.dtype == "category" or (call and call.name == "C"):
        raise InputError(
            f"In {term}, by= must be a number, but {slope.text!r} is a factor. For the effect of "
            "one of its levels, write a comparison such as by=I(arm == 'treated')."
        )
    if column.nunique() < 2:
        raise InputError(f"In {term}, {slope.text!r} never varies. Remove by=.")


def recode(
    column: pd.Series, levels: pd.Index, name: str, index: pd.Index, any_level: bool = False
) -> pd.Categorical:
    """Return a factor with the levels of the fit, or name a value that the fit never saw."""
    found, distinct = pd.factorize(column)
    values = distinct.tolist()
    position = {_normalize_level(level): code for code, level in enumerate(levels.tolist())}
    known = [position.get(_normalize_level(value), -1) for value in values]
    codes = np.array([*known, -1])[found]
    if (codes < 0).any():
        _refuse_other_types(
            [v for v, code in zip(values, known, strict=True) if code < 0], levels, name
        )
    if (codes < 0).any() and not any_level:
        row = int(codes.argmin())
        raise InputError(
            f"{name!r}, {row_name(index, row)}: the fit never saw the level "
            f"{_plain(column.iloc[row])!r}. Drop such rows, or use one of {quote(list(levels))}."
        )
    return pd.Categorical.from_codes(codes, levels)


def check_text(column: pd.Series, name: str) -> None:
    """Refuse text that would make a factor by accident. ``C(...)`` makes one on purpose."""
    column = column.dropna()
    codes, values = pd.factorize(column)
    levels = [str(value) for value in values]

    def first_row(marked: Mask) -> tuple[str, Any]:
        row = int(marked[codes].argmax())
        return row_name(column.index, row), column.iloc[row]

    like_numbers = np.array([bool(NUMBER_LIKE.fullmatch(level)) for level in levels])
    if levels and max(like_numbers.mean(), like_numbers[codes].mean()) > 0.5:
        unread = np.isnan(pd.to_numeric(levels, errors="coerce"))
        if unread.any():
            refuse_text(name, *first_row(unread))
        if len(levels) > MOST_CODES or not all(map(str.isdigit, levels)):
            raise InputError(
                f"{name!r} holds numbers as text, such as {levels[0]!r}. Convert it, as with "
                f"pandas.to_numeric, or write C({name}) for a factor with {len(levels)} levels."
            )

    spellings: dict[str, str] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        key = " ".join(unicodedata.normalize("NFKC", levels[code]).casefold().split()).rstrip(".")
        if spellings.setdefault(key, levels[code]) != levels[code]:
            row, value = first_row(np.arange(len(levels)) == code)
            raise InputError(
                f"{name!r}, {row}: {value!r} looks like another spelling of {spellings[key]!r}. "
                f"Spell them alike, or write C({name}) to keep them apart."
            )


def _normalize_level(value: Any) -> Any:
    """Make a date equal to its midnight, and a naive time stamp to that clock time in UTC."""
    if not isinstance(value, date):
        return value
    stamp = pd.Timestamp(value)
    return stamp if stamp.tzinfo else stamp.tz_localize("UTC")


def _refuse_other_types(unseen: list[Any], levels: pd.Index, name: str) -> None:
    """Refuse a known level that would pass for a new one, as 7 does when it is written '7'."""
    known = {(isinstance(level, str), _reading(level)): level for level in levels}
    for value in unseen:
        if (key := (not isinstance(value, str), _reading(value))) in known:
            now, then = ("is not text", "was") if key[0] else ("is text", "was not")
            raise InputError(
                f"{name!r} {now} here, but {then} in the fit, so {_plain(value)!r} does not match "
                f"the level {_plain(known[key])!r}. Give the column the type that it had then."
            )


def _reading(value: Any) -> float | str:
    """What a value has in common with its text."""
    text = str(value).removesuffix(" 00:00:00")  # as pandas writes a column of dates
    try:
        return float(text)
    except ValueError:
        return text


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
