"""The rows of Excel, Parquet and netCDF files, with the types that they were stored in."""

import math
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pandas as pd
from pandas.io.parquet import get_engine  # type: ignore[attr-defined]
lazy import xarray as xr
lazy from pyarrow.parquet import ParquetFile

from manifold_plm.cli import layout
from manifold_plm.cli.request import Request
from manifold_plm.data.frames import convert_foreign, normalize_dtype
from manifold_plm.errors import InputError

FIRST_LINE = 2  # rows are numbered as they would be under the header of a text file


def read_sheet(path: Path, request: Request) -> Iterator[pd.DataFrame]:
    """Yield the rows of the first sheet, under their row numbers."""
    sheet = pd.read_excel(path, header=None, dtype=object, na_filter=False)
    cells = sheet.to_numpy()
    top = [[str(cell).strip() for cell in row] for row in cells[: 2 * layout.MAX_HEADER_LINE]]
    candidates = ((row, line, "") for line, row in enumerate(top[: layout.MAX_HEADER_LINE], 1))
    header, end, _ = layout.find_header(candidates, request, path)
    start = end + layout.count_unit_rows(top[end:])
    last_rows = ([str(cell).strip() for cell in row] for row in cells[start:][::-1])
    stop = len(cells) - layout.count_legend_rows(last_rows, next(filter(any, top[start:]), []))
    sheet = sheet.mask(sheet == "").set_axis(header, axis=1).set_axis(sheet.index + 1)
    request.skipped[layout.UNITS] = start - end
    request.skipped[layout.LEGEND] = len(sheet.iloc[stop:].dropna(how="all"))
    yield sheet.iloc[start:stop].dropna(how="all")


def type_sheet_column(column: pd.Series, request: Request) -> pd.Series:
    """Give a column the dtype of its cells; object if they are mixed, or numbers stored as text."""
    if (column := column.infer_objects()).dtype != "str":
        return column
    column = column.str.strip().str.normalize("NFC").replace("", None)
    text = column[~column.isin(layout.MISSING)].dropna()
    if not text.str.fullmatch(r"[-+−]?(?!0\d)[\d.,' ]+([eE][-+]?\d+)?").all():
        return column
    if column.name in request.terms and len(text) and text.str.isdigit().all():
        raise InputError(
            f"{column.name!r} holds numbers as text, such as {text.iloc[0]!r}. Convert the cells "
            f"to numbers, or write C({column.name}) for a factor."
        )
    return column.astype(object)


def read_parquet(path: Path, request: Request) -> Iterator[pd.DataFrame]:
    """Yield the requested columns, among which is any named index of pandas."""
    get_engine("pyarrow")  # registers the Arrow types of pandas, such as periods
    with ParquetFile(path) as file:
        # Only this metadata holds a RangeIndex, and marks categories that are not text.
        metadata = file.schema_arrow.pandas_metadata or {"index_columns": [], "columns": []}
        types = {column["field_name"]: column["pandas_type"] for column in metadata["columns"]}
        indexes = metadata["index_columns"]
        ranges = {each["name"]: each for each in indexes if isinstance(each, dict) and each["name"]}
        matches = layout.match_names(request, [*file.schema_arrow.names, *ranges], path)
        names = set(chain(*matches.values()))
        stored = list(names.intersection(file.schema_arrow.names))
        size, start = request.chunk_cells // len(names) + 1, 0
        is_whole = size >= file.metadata.num_rows  # a batch would end where a dictionary changes
        for batch in [file.read(stored)] if is_whole else file.iter_batches(size, columns=stored):
            positions = pd.RangeIndex(start, start := start + len(batch))
            rows = convert_foreign(batch).set_axis(positions + FIRST_LINE)
            for name in names.difference(stored):
                rows[name] = ranges[name]["start"] + ranges[name]["step"] * positions
            for name in (name for name in stored if types.get(name) == "categorical"):
                rows[name] = normalize_dtype(rows[name]).astype("category")
            yield rows


def read_netcdf(path: Path, request: Request) -> Iterator[pd.DataFrame]:
    """Yield a row for each point of the variables' grid. ``attrs["keys"]`` lists its dimensions."""
    with xr.open_dataset(path, engine="netcdf4") as file:
        matches = layout.match_names(request, list(map(str, {*file.dims, *file.variables})), path)
        names = list(chain(*matches.values()))
        data = file.assign_coords({name: file[name] for name in file.dims})[names]
        for name in (name for name in names if data[name].dtype.kind == "S"):
            data[name] = data[name].str.decode(request.dialect.encoding)
        first, *_ = max(data.variables.values(), key=lambda variable: variable.ndim).dims
        slice_cells = math.prod(data.sizes.values()) // max(data.sizes[first], 1) * len(names)
        step, line = request.chunk_cells // max(slice_cells, 1) + 1, FIRST_LINE
        for start in range(0, data.sizes[first], step):
            rows = convert_foreign(data.isel({first: slice(start, start + step)}), names)
            rows.attrs["keys"] = list(rows.index.names)
            yield rows.reset_index().set_axis(range(line, line := line + len(rows)))
