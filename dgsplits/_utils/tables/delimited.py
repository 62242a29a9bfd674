"""Tables of separated values, with the header found past any title."""

import csv
import io
import re
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from dgsplits._utils.tables.columns import Table, WantedColumns
from dgsplits.errors import DgsplitsError, examples

_DELIMITERS = ",\t;|"
_HEADER_WITHIN_ROWS = 30
_HEADER_WITHIN_CHARACTERS = 100_000
_WRAPPED_LIST = re.compile(r"(array|tensor)\(\[[^/]*\)$")


class _Header(NamedTuple):
    names: list[str]
    delimiter: str
    line: int


def parse_delimited(path: Path, text: str, wanted: WantedColumns) -> Table:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    header = _find_header(text, wanted)
    places = wanted.locate(path, header.names)
    width = max(place + 1 for place, name in enumerate(header.names) if name.strip())
    is_plain = '"' not in text and header.delimiter != " "
    rows = _split_plain(text, header) if is_plain else _split_quoted(path, text, header, width)
    rows = _without_row_numbers(rows, width)
    cells = pl.col("cells")

    surplus = cells.list.slice(width).list.join("").str.strip_chars()
    misfits = rows.filter(cells.list.len() > width).filter(surplus != "")
    if len(misfits) == len(rows) > 1:
        line, row = misfits.row(0)
        raise DgsplitsError(
            f"{path}: every row has more values than the header's {width} names, as on line {line}: {examples(row)}. "
            f"Name each column, row names too, and put quotes around a value that holds {header.delimiter!r}."
        )
    if header.delimiter == " " and len(short := rows.filter(cells.list.len().is_between(2, width - 1))):
        raise DgsplitsError(
            f"{path}, line {short['line'][0]}: a value is missing, and spaces do not show which. Save it as CSV."
        )
    if not misfits.is_empty():
        line, row = misfits.row(0)
        raise DgsplitsError(
            f"{path}, line {line}: {len(row)} values under {width} column names. "
            f"Put quotes around a value that holds {header.delimiter!r}."
        )

    def cell(place: int) -> pl.Expr:
        return cells.list.get(place, null_on_oob=True).str.strip_chars()

    # Files joined with cat repeat their header.
    is_header = pl.all_horizontal(cell(place).eq_missing(header.names[place].strip()) for place in range(width))
    is_comment = (cells.list.len() == 1) & cell(0).str.contains("^(#|```)") & (width > 1)
    rows = rows.filter(~is_header, ~is_comment)
    values = rows.select(cell(place).alias(name) for name, place in places.items())
    broken = rows["line"].filter(values.select(pl.any_horizontal(pl.all().str.contains("\n"))).to_series())
    if len(broken) and not wanted.takes_lists:  # NumPy wraps a long list
        raise DgsplitsError(f"{path}, line {broken[0]}: a value runs over several lines. Check the quotes.")
    return Table(values, rows["line"], wanted.others_in(header.names))


def _without_row_numbers(rows: pl.DataFrame, width: int) -> pl.DataFrame:
    """R's write.table numbers the rows, and gives that column no place in the header."""
    cells = pl.col("cells")
    filled = rows.filter(cells.list.len() > 1)
    if filled.is_empty() or (filled["cells"].list.len() != width + 1).any():
        return rows
    first, last = filled["cells"].list.first(), filled["cells"].list.last()
    is_numbered = (
        first.str.contains(r"^\d+$").all() and first.is_unique().all() and (last.str.strip_chars() != "").all()
    )
    return filled.with_columns(cells.list.slice(1)) if is_numbered else rows


def _split_plain(text: str, header: _Header) -> pl.DataFrame:
    lines = pl.read_lines(text.encode(), name="cells", row_index_name="line", row_index_offset=1)
    return lines.slice(header.line).select(pl.col("line").cast(pl.Int64), pl.col("cells").str.split(header.delimiter))


def _split_quoted(path: Path, text: str, header: _Header, width: int) -> pl.DataFrame:
    """polars refuses a space before a quote and an inch mark in a value, and cannot say on which line."""
    reader = _reader(text, header.delimiter)
    lines = []
    rows = []
    start = 1
    try:
        for row in reader:
            if start > header.line:
                spanning = [cell for cell in row if "\n" in cell] if reader.line_num > start else []
                if any(
                    cell.count(header.delimiter) >= width - 1 and not _WRAPPED_LIST.match(cell) for cell in spanning
                ):
                    raise DgsplitsError(
                        f"{path}, line {start}: a quote opens a value that swallows the rows up to line "
                        f"{reader.line_num}. Check the quotes; if it is one value, remove its line breaks."
                    )
                lines.append(reader.line_num)
                rows.append("\0".join(row))  # polars takes strings far faster than lists, and text holds no zero
            start = reader.line_num + 1
    except csv.Error as error:
        raise DgsplitsError(f"{path}, line {reader.line_num}: {error}. Check the quotes.") from error
    joined = pl.DataFrame({"line": lines, "cells": rows}, schema={"line": pl.Int64, "cells": pl.String})
    return joined.with_columns(pl.col("cells").str.split("\0"))


def _find_header(text: str, wanted: WantedColumns) -> _Header:
    """The first row that has the required names. Failing that, the likeliest header."""
    likeliest = _Header([], ",", 0)
    for delimiter in _DELIMITERS:
        reader = _reader(text[:_HEADER_WITHIN_CHARACTERS], delimiter)
        try:
            for row in islice(reader, _HEADER_WITHIN_ROWS):
                header = _Header(row, delimiter, reader.line_num)
                if wanted.are_in(row):
                    return header
                if len(row) > len(likeliest.names):
                    likeliest = header
        except csv.Error:
            continue
    return _spaced_header(text, wanted) or likeliest


def _spaced_header(text: str, wanted: WantedColumns) -> _Header | None:
    """As R and NumPy write it. It must be the first line and fit the second, or any sentence could be a header."""
    try:
        names, values = islice(_reader(text[:_HEADER_WITHIN_CHARACTERS].removeprefix("#"), " "), 2)
    except (csv.Error, ValueError):
        return None
    return _Header(names, " ", 1) if wanted.are_in(names) and len(values) - len(names) in (0, 1) else None


def _reader(text: str, delimiter: str) -> Any:
    lines = io.StringIO(text)
    trimmed = (f"{line.rstrip()}\n" for line in lines) if delimiter == " " else lines
    return csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True)
