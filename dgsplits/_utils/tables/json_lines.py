"""Tables of JSON objects. polars would give a column one type, and so turn the class 1 into 1.0."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from dgsplits._utils.tables.columns import Table, WantedColumns
from dgsplits.errors import DgsplitsError, examples

_COMMENT_OR_FENCE = re.compile(r"^(#|//|```).*", re.MULTILINE)
_START_OF_VALUE = re.compile(r"[^\s,\ufeff]")


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*(\{\s*"|\[\s*[{\]])', _COMMENT_OR_FENCE.sub("", text[:100_000])))


def parse_json(path: Path, text: str, wanted: WantedColumns) -> Table:
    columns: dict[str, list[str | None]] = {}
    lines: list[int] = []
    places_by_header: dict[tuple[str, ...], dict[str, int]] = {}
    for line, record in _records(path, _COMMENT_OR_FENCE.sub("", text), wanted):
        if not isinstance(record, dict):
            raise DgsplitsError(f"{path}, line {line}: expected an object with named fields.")
        header = tuple(record)
        if header not in places_by_header:
            places_by_header[header] = wanted.locate(f"{path}, line {line}", header)
            columns |= {name: [None] * len(lines) for name in places_by_header[header] if name not in columns}
        places = places_by_header[header]
        for name, values in columns.items():
            value = record[header[places[name]]] if name in places else None
            if isinstance(value, list | dict) and not wanted.takes_lists:
                raise DgsplitsError(f"{path}, line {line}: {name!r} must be one value, not a list or an object.")
            values.append(None if value is None else str(value))
        lines.append(line)
    frame = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
    fields = [name for header in places_by_header for name in header]
    return Table(frame, pl.Series("line", lines, pl.Int64), wanted.others_in(fields))


def _records(path: Path, text: str, wanted: WantedColumns) -> Iterator[tuple[int, Any]]:
    """Objects one after another, however they are laid out, or in one array."""
    decoder = json.JSONDecoder(parse_constant=lambda _: None)
    line = 1
    start = end = 0
    while found := _START_OF_VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise DgsplitsError(f"{path} is not valid JSON Lines: {error}.") from error
        rows = _rows_within(path, value, wanted) if isinstance(value, dict) else value
        if isinstance(rows, list):
            yield from enumerate(rows, line if isinstance(value, dict) else 1)
        else:
            yield line, value


def _rows_within(path: Path, value: dict[str, Any], wanted: WantedColumns) -> list[Any] | None:
    """The rows of a table that pandas, R or a script saved as one object. None for an object that is one row."""
    parts = list(value.values())
    if not parts or not all(isinstance(part, list | dict) for part in parts):
        return None
    if wanted.are_in(list(value)):  # column by column
        columns = {name: part if isinstance(part, dict) else dict(enumerate(part)) for name, part in value.items()}
        first, *others = columns.values()
        if any(other.keys() != first.keys() for other in others):
            raise DgsplitsError(f"{path}: the columns {examples(columns)} do not all have the same rows.")
        return [{name: column[row] for name, column in columns.items()} for row in first]
    if "columns" in value and "data" in value:
        names = [str(name) for name in value["columns"]]
        if any(not isinstance(row, list) or len(row) != len(names) for row in value["data"]):
            raise DgsplitsError(f"{path}: each row of its data must be a list with a value for each of its columns.")
        return [dict(zip(names, row, strict=True)) for row in value["data"]]
    lists = [part for part in parts if isinstance(part, list)]
    rows = lists[0] if len(lists) == 1 else parts  # under one key, or each under its index
    return rows if rows and isinstance(rows[0], dict) else None
