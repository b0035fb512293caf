"""Where the table is in a text file or a sheet: below titles and units, and above a legend."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from manifold_plm.cli.request import Request
from manifold_plm.data.columns import quote
from manifold_plm.errors import InputError
from manifold_plm.formula.parse import is_builtin, no_such_column

MAX_HEADER_LINE = 200
MAX_UNIT_ROWS = 2
UNITS, LEGEND = "of units under the header", "after a blank line at the end"
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "NAN", "nan", "NULL", "null")
NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,:/T -]*(?:[eE][-+]?\d+)?")  # or a date, or a clock

type Candidate = tuple[list[str], int, str]  # cells, the number of its last line, and separator


def normalize_name(name: str) -> str:
    """Reduce a column's name to what matters: no case, no padding, and _ like a space."""
    return "_".join(name.casefold().replace("_", " ").split())


def match_name(name: str, header: Sequence[str]) -> list[str]:
    """List the names in `header` that stand for `name`. An exact match excludes the others."""
    similar = [cell for cell in header if normalize_name(cell) == normalize_name(name)]
    return [name] if name in similar else list(dict.fromkeys(similar))


def match_names(request: Request, header: Sequence[str], path: Path) -> dict[str, list[str]]:
    """Match the requested names. One that formulas know, such as ``np``, may be absent."""
    matches = {name: match_name(name, header) for name in request.all_names}
    for name, columns in matches.items():
        if not columns and (name in request.copied or not is_builtin(name)):
            raise InputError(f"{path}: {no_such_column(name, header)}")
    return {name: columns for name, columns in matches.items() if columns}


def find_header(candidates: Iterable[Candidate], request: Request, path: Path) -> Candidate:
    """Return the first candidate that has all the requested names."""
    requested = {normalize_name(name): name for name in request.all_names}
    required = {key for key, name in requested.items() if not is_builtin(name)}
    best_cells, best_count = list[str](), 0
    for candidate in candidates:
        matches = requested.keys() & map(normalize_name, candidate[0])
        if matches and required <= matches:
            return candidate
        if len(matches) > best_count:
            best_cells, best_count = candidate[0], len(matches)
    if best_count:
        match_names(request, best_cells, path)  # raises for the first absent name
    raise InputError(
        f"{path} has no header line with the columns {quote(request.all_names)}. Check the names, "
        "and --encoding. Fields are parted by , ; | tabs or spaces, and only a first sheet is read."
    )


def split_candidates(lines: list[str], comment: str) -> Iterator[Candidate]:
    """Split each line in every way. Spaces come last, for a title may hold every name too."""
    for separators in ("\t;,|", " "):
        for start, line in enumerate(lines):
            text = [line.removeprefix(comment), *lines[start + 1 :]]
            splits = [(*split_record(text, separator), separator) for separator in separators]
            for cells, line_count, separator in sorted(splits, key=lambda each: -len(each[0])):
                yield cells, start + line_count, separator


def split_record(lines: list[str], separator: str) -> tuple[list[str], int]:
    """Return the cells of the first record, and the number of lines that it takes."""
    ended = (f"{' '.join(line.split()) if separator == ' ' else line}\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True)
    try:
        return [cell.strip() for cell in next(reader)], reader.line_num
    except csv.Error:  # a title whose quotation mark is never closed
        return [], 1


def split_line(line: str, separator: str) -> list[str]:
    return split_record([line.rstrip("\n")], separator)[0]


def count_numbers(cells: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def count_unit_rows(rows: list[list[str]]) -> int:
    """Count the first rows if they hold no number, and words where the next one has numbers."""
    count = next((k for k, row in enumerate(rows[: MAX_UNIT_ROWS + 1]) if count_numbers(row)), 0)
    pairs = (pair for cells in rows[:count] for pair in zip(cells, rows[count], strict=False))
    return count * any(unit not in MISSING and bool(NUMBER.fullmatch(cell)) for unit, cell in pairs)


def count_legend_rows(reversed_rows: Iterable[list[str]], first_row: list[str]) -> int:
    """Count the last rows from a blank one on, if none has over half the numbers of `first_row`."""
    count, number_count = 0, count_numbers(first_row)
    for position, cells in enumerate(reversed_rows if number_count else (), 1):
        if 2 * count_numbers(cells) > number_count:
            break
        count = count if any(cells) else position
    return count
