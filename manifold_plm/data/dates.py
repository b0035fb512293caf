"""Dates as stations write them."""

from datetime import datetime, timedelta
from typing import Any

import pandas as pd

from manifold_plm.data.columns import row_name
from manifold_plm.errors import InputError

DIGITS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
YEARS = 1800, 2200  # digits that begin otherwise are a counter, or seconds since 1970
OFFSET = r"(?<=\d)([T ][\d:.]+) ?(?:Z|[+-]\d\d(?::?\d\d)?)$"
END_OF_DAY = r"(?<=[T ])24(?=:00(?::00)?(?:$|[ Z+-]))|(?<=^\d{8})24(?=(?:00)*$)"


def as_time(time: Any, name: str, index: pd.Index | None, local: bool = False) -> pd.Series:
    """Return dates, durations or numbers. Offsets are applied, or if `local` left out."""
    stamps: Any = pd.Series(time)
    if isinstance(stamps.dtype, pd.CategoricalDtype):
        stamps = pd.Series(stamps.to_numpy())
    stamps = stamps.infer_objects()
    if isinstance(stamps.dtype, pd.PeriodDtype):
        return stamps.dt.start_time
    if stamps.dtype.kind in "bmM":
        return stamps
    if (dates := _from_digits(stamps)) is not None:
        return dates
    if stamps.dtype.kind in "iuf":
        return stamps
    text = stamps.astype("string").str.strip()
    bare = text.str.replace(OFFSET, r"\1", regex=True)
    dates = from_text(bare if local else text, "ISO8601")
    zoned, unread = (bare != text).dropna(), (dates.isna() & stamps.notna()).to_numpy()
    if unread.any():
        row = int(unread.argmax())
        raise InputError(
            f"{name}, {row_name(index, row)}: {stamps.iloc[row]!r} is not a date of the form "
            "2024-01-31 or 2024-01-31 13:00. Write it so, or parse the dates first "
            "(on the command line, with --time-format)."
        )
    if zoned.nunique() > 1:
        row = int((bare != text).ne(zoned.iloc[0]).fillna(False).argmax())
        raise InputError(
            f"{name}, {row_name(index, row)}: {stamps.iloc[row]!r} and the first stamp differ in "
            "whether they have an offset such as +01:00. Give one for all rows, or for none."
        )
    return dates


def from_text(text: pd.Series, form: str) -> pd.Series:
    """Read dates of one form, in which 24:00 is the next midnight. Anything else becomes NaT.

    Offsets in ISO 8601 are applied. With ``%z`` or ``%Z``, each date keeps its own clock.
    """
    text = text.where(text.str.contains(r"\d", na=False))  # pandas would read "now" and "today"
    moved = text.str.replace(END_OF_DAY, "00", regex=True)
    dates = pd.to_datetime(moved, format=form, utc=True, errors="coerce")
    is_moved = (moved != text).fillna(False).astype(int)
    if "%z" not in form.lower():
        return dates + pd.to_timedelta(is_moved, unit="D")
    # No dtype of pandas holds several offsets. strptime is faster, but knows few zones by name.
    parse: Any = datetime.strptime if "%z" in form else lambda s, f: pd.to_datetime(s, format=f)
    rows = zip(moved, is_moved, dates.notna(), strict=True)
    stamps = [parse(each, form) + timedelta(days) if valid else None for each, days, valid in rows]
    return pd.Series(stamps, text.index, object)


def _from_digits(stamps: pd.Series) -> pd.Series | None:
    """Stamps such as 20130131 or 2019112700, if every one of them is a valid date."""
    known = stamps.dropna()
    first = str(known.iloc[0]).removesuffix(".0") if len(known) else ""
    if not (first.isdigit() and len(first) in DIGITS and YEARS[0] <= int(first[:4]) <= YEARS[1]):
        return None
    text = stamps.astype("string").str.removesuffix(".0")
    dates = from_text(text.where(text.str.len() == len(first)), DIGITS[len(first)])
    return dates if dates.count() == len(known) else None
