"""Read a table that a person or another program wrote: CSV, TSV, JSON Lines or Parquet."""

import codecs
import csv
import gzip
import io
import json
import logging
import re
import zlib
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from dgsplits.errors import DgsplitsError, examples, first_line

logger = logging.getLogger(__name__)
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx", ".xls")
MAX_TABLE_BYTES = 2 * 2**30
_DELIMITERS = ",\t;|"
_HEADER_WITHIN = 30


def read_table(path: Path, required: Sequence[str | tuple[str, ...]], optional: Sequence[str] = ()) -> pl.DataFrame:
    """The named columns as trimmed text (null where blank), and `line`, each row's place in the file.

    A tuple in `required` asks for at least one of its names. Headers match whatever their case and spacing.
    """
    choices = [(names,) if isinstance(names, str) else names for names in required]
    wanted = [name for names in choices for name in names] + list(optional)
    data = _read_bytes(path)
    if data.startswith(b"PAR1"):
        table = _from_parquet(path, data, choices, wanted)
    else:
        text = _decode(path, data)
        is_json = re.match(r'\s*(\{\s*"|\[\s*[{\]])', text)
        table = (_from_json if is_json else _from_delimited)(path, text, choices, wanted)
    values = [name for name in table.columns if name != "line"]
    table = table.with_columns(
        pl.col(name).str.strip_chars().str.strip_chars("\u200b\ufeff").str.normalize("NFC").replace("", None)
        for name in values
    ).filter(pl.any_horizontal(pl.col(name).is_not_null() for name in values))
    if table.is_empty():
        raise DgsplitsError(f"{path} has no rows.")
    return table


def require_values(table: pl.DataFrame, path: Path, columns: Iterable[str]) -> None:
    for column in columns:
        blank = table.filter(pl.col(column).is_null())["line"]
        if len(blank):
            raise DgsplitsError(f"{path}: {column!r} is empty on line {examples(blank)}. Fill it in or remove the row.")


def read_text(path: Path) -> str:
    return _decode(path, _read_bytes(path))


def _read_bytes(path: Path) -> bytes:
    if not path.exists() or path.is_dir():
        raise DgsplitsError(f"{path} is not a file.")
    too_large = DgsplitsError(f"{path} is over the limit of {MAX_TABLE_BYTES // 2**30} GiB for a table.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise too_large
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_TABLE_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise DgsplitsError(f"{path} is a damaged gzip file ({error}).") from error
    if len(data) > MAX_TABLE_BYTES:
        raise too_large
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise DgsplitsError(f"{path} is a workbook or an archive, not a table. Save the sheet as CSV.")
    return data


def _decode(path: Path, data: bytes) -> str:
    encoding = "utf-8-sig"
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        logger.warning("%s is not UTF-8; reading it as Windows-1252. If names look wrong, save it as UTF-8.", path)
        text = data.decode("cp1252", errors="replace")
    if "\0" in text.rstrip("\0"):
        raise DgsplitsError(f"{path} is not text. Save it as CSV, TSV, JSON Lines or Parquet.")
    return text.lstrip("\ufeff").rstrip("\x1a\0")


def _header_key(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", name.strip().lstrip("#").casefold())


def _has_columns(header: Sequence[str], choices: list[tuple[str, ...]]) -> bool:
    keys = {_header_key(name) for name in header}
    return all(any(_header_key(name) in keys for name in names) for names in choices)


def _locate(path: Path, header: Sequence[str], choices: list[tuple[str, ...]], wanted: list[str]) -> dict[str, int]:
    if not _has_columns(header, choices):
        needed = ", ".join(" or ".join(map(repr, names)) for names in choices)
        found = examples([name[:40] for name in header], 12) or "none"
        raise DgsplitsError(f"{path} needs a header with the columns {needed}. Found: {found}.")
    places = {}
    for name in wanted:
        matches = [place for place, column in enumerate(header) if _header_key(column) == _header_key(name)]
        if len(matches) > 1:
            raise DgsplitsError(f"{path} has {len(matches)} columns named {name!r}. Keep one.")
        if matches:
            places[name] = matches[0]
    return places


def _frame(columns: dict[str, list[Any]], lines: list[int]) -> pl.DataFrame:
    frame = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
    return frame.with_columns(line=pl.Series(lines, dtype=pl.Int64))


def _from_parquet(path: Path, data: bytes, choices: list[tuple[str, ...]], wanted: list[str]) -> pl.DataFrame:
    try:
        header = list(pl.read_parquet_schema(io.BytesIO(data)))
        places = _locate(path, header, choices, wanted)
        table = pl.read_parquet(io.BytesIO(data), columns=list(places.values())).fill_nan(None)
        columns = {name: table[header[place]].cast(pl.String) for name, place in places.items()}
    except pl.exceptions.PolarsError as error:
        raise DgsplitsError(f"Cannot read {path} as Parquet with one value per cell: {first_line(error)}") from error
    return pl.DataFrame(columns).with_columns(line=pl.int_range(1, pl.len() + 1))


def _from_json(path: Path, text: str, choices: list[tuple[str, ...]], wanted: list[str]) -> pl.DataFrame:
    columns: dict[str, list[Any]] = {name: [] for name in wanted}
    lines: list[int] = []
    layouts: dict[tuple[str, ...], dict[str, int]] = {}
    for line, record in _json_records(path, text):
        if not isinstance(record, dict):
            raise DgsplitsError(f"{path}, line {line}: expected an object with named fields.")
        header = tuple(record)
        if header not in layouts:
            layouts[header] = _locate(Path(f"{path}, line {line}"), header, choices, wanted)
        for name in wanted:
            value = record[header[layouts[header][name]]] if name in layouts[header] else None
            if isinstance(value, list | dict):
                raise DgsplitsError(f"{path}, line {line}: {name!r} must be one value, not a list or an object.")
            columns[name].append(None if value is None else str(value))
        lines.append(line)
    present = {name for layout in layouts.values() for name in layout} or set(wanted)
    return _frame({name: values for name, values in columns.items() if name in present}, lines)


def _json_records(path: Path, text: str) -> Iterable[tuple[int, Any]]:
    """Objects one after another, however they are laid out, or in one array."""
    decoder, gap = json.JSONDecoder(parse_constant=lambda _: None), re.compile(r"[\s,\ufeff]*")
    position, line = 0, 1
    while (start := gap.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise DgsplitsError(f"{path} is not valid JSON Lines: {error}.") from error
        yield from enumerate(value, 1) if isinstance(value, list) else [(line, value)]
        line += text.count("\n", start, position)


def _from_delimited(path: Path, text: str, choices: list[tuple[str, ...]], wanted: list[str]) -> pl.DataFrame:
    delimiter, skipped, header = _find_header(text, choices)
    places = _locate(path, header, choices, wanted)
    width = max(place + 1 for place, name in enumerate(header) if name.strip())
    reader = _reader(text, delimiter)
    header = header[:width]
    cells, lines = [], []  # flat, since a list for each row keeps the garbage collector busy
    try:
        next(islice(reader, skipped, None))
        last = reader.line_num
        for row in reader:
            if reader.line_num > last + 1 and any("\n" in cell and cell.count(delimiter) >= width - 1 for cell in row):
                raise DgsplitsError(
                    f"{path}, line {last + 1}: a quote opens a value that swallows the rows up to line "
                    f"{reader.line_num}. Check the quotes; if it is one value, remove its line breaks."
                )
            last = reader.line_num
            if len(row) != width:
                if any(cell.strip() for cell in row[width:]):
                    raise DgsplitsError(
                        f"{path}, line {reader.line_num}: {len(row)} values under {width} column names. "
                        f"Put quotes around a value that holds {delimiter!r}."
                    )
                if len(row) == 1 and row[0].startswith("#"):
                    continue
                row = (row + [""] * width)[:width]
            if row != header:  # files joined with cat repeat their header
                cells += row
                lines.append(reader.line_num)
    except csv.Error as error:
        raise DgsplitsError(f"{path}, line {reader.line_num}: {error}. Check the quotes.") from error
    table = _frame({name: cells[place::width] for name, place in places.items()}, lines)
    broken = table.filter(pl.any_horizontal(pl.col(name).str.strip_chars().str.contains("\n") for name in places))
    if not broken.is_empty():
        raise DgsplitsError(f"{path}, line {broken['line'][0]}: a value runs over several lines. Check the quotes.")
    return table


def _reader(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)


def _find_header(text: str, choices: list[tuple[str, ...]]) -> tuple[str, int, list[str]]:
    """The delimiter and row that give the needed names, past any title. Failing that, the likeliest header."""
    likeliest: tuple[str, int, list[str]] = (",", 0, [])
    for delimiter in _DELIMITERS:
        try:
            for number, row in enumerate(islice(_reader(text[:100_000], delimiter), _HEADER_WITHIN)):
                if _has_columns(row, choices):
                    return delimiter, number, row
                if len(row) > len(likeliest[2]):
                    likeliest = (delimiter, number, row)
        except csv.Error:
            continue
    return likeliest
