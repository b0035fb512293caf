"""The rows of a text file, split by pandas and labelled with their line numbers."""

import bz2
import gzip
import io
import lzma
import re
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.cli import layout
from manifold_plm.cli.request import Request
from manifold_plm.errors import InputError

BLOCK_CHARACTERS = 1 << 20
OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class _DataLines(io.RawIOBase):
    """The lines of a file for pandas. A possible legend is withheld until more data follow it."""

    def __init__(self, first_lines: list[str], file: Any, separator: str) -> None:
        self._blocks = chain([first_lines], iter(lambda: file.readlines(BLOCK_CHARACTERS), []))
        self.split_line = partial(layout.split_line, separator=separator)
        self._first_row = next(filter(any, map(self.split_line, first_lines)), [])
        self.legend: list[str] = []

    def read(self, size: int = -1) -> bytes:
        """Return the next block in UTF-8, whatever its size."""
        for block in self._blocks:
            lines = self.legend + block
            rows = map(self.split_line, reversed(lines))
            end = len(lines) - layout.count_legend_rows(rows, self._first_row)
            self.legend, text = lines[end:], "".join(lines[:end])
            if text:
                return text.encode()
        return b""


def read_text(path: Path, request: Request) -> Iterator[pd.DataFrame]:
    """Yield the rows of a file, or of standard input for "-"."""
    source = sys.stdin.fileno() if str(path) == "-" else path
    open_file = OPENERS.get(path.suffix.lower(), open)
    with open_file(source, "rt", encoding=request.dialect.encoding) as file:
        lines = [line.removeprefix("\ufeff") for line in islice(file, 2 * layout.MAX_HEADER_LINE)]
        top = [line.rstrip("\n") for line in lines[: layout.MAX_HEADER_LINE]]
        comment = "" if any(name.startswith("#") for name in request.all_names) else "#"
        candidates = layout.split_candidates(top, comment)
        header, end, separator = layout.find_header(candidates, request, path)
        below = [layout.split_line(line, separator) for line in lines[end:]]
        unit_count = request.skipped[layout.UNITS] = layout.count_unit_rows(below)
        data = _DataLines(lines[end + unit_count :], file, separator)
        yield from _split_rows(data, header, separator, end + unit_count + 1, path, request)
        request.skipped[layout.LEGEND] = sum(any(data.split_line(line)) for line in data.legend)


def _split_rows(
    data: Any, header: list[str], separator: str, first_line: int, path: Path, request: Request
) -> Iterator[pd.DataFrame]:
    """Parse the rows with a column to spare: for a trailing separator, or for too many fields."""

    def build_overflow_error(line: Any) -> InputError:
        return InputError(
            f"{path}, line {line}: there are more fields than the {len(header)} in the header. "
            f"Put quotes around values that hold {separator!r}."
        )

    names = [*request.labels, *request.copied]
    names += [name for name, kind in request.kinds.items() if kind != "number"]
    matches = {cell for name in names for cell in layout.match_name(name, header)}
    texts = [position for position, cell in enumerate(header) if cell in matches]
    has_spaces, columns, line = separator == " ", range(len(header) + 1), first_line
    options: dict[str, Any] = {
        "sep": r"\s+" if has_spaces else separator,
        "names": columns,
        "dtype": dict.fromkeys(texts, str),
        "decimal": request.dialect.decimal,
        "na_values": {j: [""] if has_spaces or j in texts else layout.MISSING for j in columns},
        "chunksize": max(request.chunk_cells // len(columns), 1),
        "skipinitialspace": True,
    } | dict.fromkeys(("index_col", "keep_default_na", "skip_blank_lines", "low_memory"), False)
    try:
        reader = pd.read_csv(data, **options)
        while True:
            with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
                if (rows := next(reader, None)) is None:
                    return
            lengths = np.ones(len(rows), int)
            for _, column in rows.items():
                if column.dtype.kind == "O":  # a value may hold a line break
                    lengths += column.astype("string").str.count("\n").fillna(0).to_numpy(int)
            rows = rows.set_axis(line + lengths.cumsum() - lengths).dropna(how="all")
            line += int(lengths.sum())
            if (overflow := rows.pop(len(header)).first_valid_index()) is not None:
                raise build_overflow_error(overflow)
            if has_spaces and (is_short := rows.iloc[:, -1].isna()).any():
                raise InputError(
                    f"{path}, line {is_short.idxmax()}: there are fewer fields than in the header, "
                    "and spaces cannot show which is absent. Write NA for a missing value."
                )
            yield rows.set_axis(header, axis=1)
    except pd.errors.ParserWarning:
        raise build_overflow_error(line) from None
    except pd.errors.ParserError as error:
        if match := re.search(r"fields in line (\d+)", str(error)):
            raise build_overflow_error(first_line - 1 + int(match[1])) from None
        raise InputError(f"{path}: a quotation mark is never closed, or {error}") from None
