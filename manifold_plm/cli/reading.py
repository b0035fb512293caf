"""Any input file as chunks of typed columns."""

import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from manifold_plm.cli.layout import MISSING, match_name, match_names
from manifold_plm.cli.request import Request
from manifold_plm.cli.text_files import read_text
from manifold_plm.cli.typed_files import read_netcdf, read_parquet, read_sheet, type_sheet_column
from manifold_plm.data.columns import is_temporal, refuse_text
from manifold_plm.data.dates import OFFSET, as_time, from_text
from manifold_plm.data.table import get_column
from manifold_plm.errors import InputError
from manifold_plm.formula.factors import is_text
from manifold_plm.formula.frames import kind_of

READERS = {".xlsx": read_sheet, ".parquet": read_parquet, ".nc": read_netcdf, ".nc4": read_netcdf}
TOTAL = r"(?i)\s*(grand |sub ?)?(totals?|sum):?\s*"


class Chunk(NamedTuple):
    """Some rows by line number: the columns for the model, and those to copy to the output."""

    values: pd.DataFrame
    copied: pd.DataFrame


def read_chunks(path: Path, request: Request) -> Generator[Chunk]:
    """Yield the requested columns, under the names by which they were requested."""
    reader, last_row = READERS.get(path.suffix.lower(), read_text), None
    for rows in filter(len, _explain_errors(reader(path, request), path, request)):
        rows, last_row, values = rows.rename_axis("line"), rows.iloc[-1].dropna(), {}
        copied = {name: rows[name] for name in rows.attrs.get("keys", ())}
        for name, matches in match_names(request, list(rows.columns), path).items():
            column = get_column(rows[matches].rename(columns=dict.fromkeys(matches, name)), name)
            if name in request.copied:
                copied[name] = column
            if name in request.names:
                column = type_sheet_column(column, request) if reader is read_sheet else column
                is_parsed = reader is read_text or (reader is read_sheet and column.dtype != "str")
                values[name] = _convert_column(column, name, request, is_parsed)
        yield Chunk(pd.DataFrame(values, rows.index), pd.DataFrame(copied, rows.index))
    if last_row is None:
        raise InputError(f"{path} has no rows below its header.")
    if reader in (read_text, read_sheet) and re.fullmatch(TOTAL, str(last_row.iloc[0])):
        raise InputError(f"{path}, line {last_row.name}: this is a row of totals. Delete it.")


def parse_dates(column: pd.Series, time_format: str) -> pd.Series:
    """Parse dates that are all written in one format, such as ``%d/%m/%Y``."""
    try:
        dates = from_text(column.astype("string"), time_format)
    except (ValueError, re.PatternError) as error:
        raise InputError(f"--time-format: {error}.") from None
    return _require_parsed(dates, column, f"--time-format {time_format}")


def _require_parsed(values: pd.Series, column: pd.Series, expected: str) -> pd.Series:
    for line, cell in column[values.isna()].dropna().items():
        raise InputError(f"{column.name!r}, line {line}: {str(cell)!r} does not match {expected}.")
    return values


def _explain_errors(chunks: Iterator[Any], path: Path, request: Request) -> Iterator[pd.DataFrame]:
    try:
        yield from chunks
    except ImportError as error:
        raise InputError(f"To read {path}, install manifold-plm[files]: {error}") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not {request.dialect.encoding} text. Name its encoding, as in --encoding "
            "cp1252 or --encoding utf-16, or save it as CSV in UTF-8."
        ) from None
    except InputError, MemoryError, PermissionError:
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise InputError(f"{path} is not a whole {path.suffix or 'text'} file: {error}") from None


def _convert_column(column: pd.Series, name: str, request: Request, is_parsed: bool) -> pd.Series:
    kind, dialect = request.kinds.get(name), request.dialect
    rules = [code.rpartition("=") for code in dialect.na]
    codes = [code for target, _, code in rules if not target or match_name(target, [name])]
    # A column that a model needs as text or as numbers is converted, whatever its stored type.
    if (is_parsed and is_text(column)) or (kind in ("text", "number") and kind != kind_of(column)):
        column = _parse_text(column, name, codes, request)
    if codes and column.dtype.kind in "iufO":
        numbers = pd.to_numeric(pd.Series(codes).str.replace(dialect.decimal, "."), errors="coerce")
        numbers = numbers.astype("float32") if column.dtype == "float32" else numbers
        column = column.mask(column.isin(codes if column.dtype.kind == "O" else numbers))
    known = column.dropna()
    if column.dtype.kind == "f" and known.abs().lt(2**53).all() and known.equals(known.round()):
        column = column.astype("Int64")  # so that a blank cell does not rename the level 2 to 2.0
    if kind not in ("date", "duration") or is_temporal(column):
        return column
    if kind == "duration":
        durations = pd.to_timedelta(column.astype("string"), errors="coerce")
        return _require_parsed(durations, column, "a duration such as 1 days")
    if dialect.time_format:
        return parse_dates(column, dialect.time_format)
    # Text with offsets stays, because it gives both the clock time and the instant.
    has_offset = re.search(OFFSET, str(next(iter(known), "")))
    return column if has_offset else as_time(column, repr(name), column.index)


def _parse_text(column: pd.Series, name: str, codes: list[str], request: Request) -> pd.Series:
    """Strip the padding of cells, and parse them as numbers unless they are labels."""
    indices, distinct = pd.factorize(column)
    text: Any = pd.Series(distinct).astype(str).str.strip().str.normalize("NFC")
    text, dialect = text.mask(text.isin([*MISSING, *codes])), request.dialect
    point, digits = re.escape(dialect.decimal), r"\d+"
    if dialect.thousands:
        mark = "[ \u00a0\u202f]" if dialect.thousands.isspace() else re.escape(dialect.thousands)
        digits = rf"(?:\d+|[1-9]\d{{0,2}}(?:{mark}\d{{3}})+)"
    pattern = rf"[-+−]?(?:{digits}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"
    signs = dict.fromkeys(",.' \u00a0\u202f") | {dialect.decimal: ".", "−": "-"}
    plain = text.where(text.str.fullmatch(pattern, na=False)).str.translate(str.maketrans(signs))
    numbers, kind = plain.astype(float), request.kinds.get(name)
    is_label = name in request.labels and numbers.nunique() < text.nunique()  # as 1.1 and 1.10 are
    if kind == "number" or not (kind or is_label):
        for code in text.index[plain.isna() & text.str.fullmatch(r"[-+]?\d*\.\d+", na=False)]:
            refuse_text(name, f"line {column.index[indices == code][0]}", text[code])  # --decimal ,
        booleans = text.str.lower().map({"true": True, "false": False})
        if kind and booleans.count() == text.count():
            text = booleans
        elif kind or numbers.count() == text.count():  # a new level may be text among numbers
            text = text.astype(object).mask(plain.notna(), numbers).infer_objects()
        else:
            text = plain.fillna(text)
    return pd.Series(text.array.take(indices, allow_fill=True), column.index, name=name)
