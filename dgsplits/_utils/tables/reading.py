"""Send a table to the parser of its format, and tidy what comes back."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from dgsplits._utils.tables.columns import MissingColumnsError, Table, WantedColumns
from dgsplits._utils.tables.delimited import parse_delimited
from dgsplits._utils.tables.json_lines import is_json, parse_json
from dgsplits._utils.tables.text_files import read_bytes, to_text
from dgsplits.errors import DgsplitsError, examples, first_line

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".jsonl", ".ndjson", ".json", ".parquet", ".feather", ".xlsx", ".xls")

_PARQUET = b"PAR1"
_FEATHER = b"ARROW1"


def read_table(path: Path, required: Sequence[str | tuple[str, ...]], optional: Sequence[str] = ()) -> pl.DataFrame:
    """The named columns as trimmed text (null where blank), and `line`, each row's place in the file.

    A tuple in `required` asks for at least one of its names. Headers match whatever their case and spacing.
    """
    table = load_table(path, required, optional)
    return table.values.with_columns(line=table.lines)


def load_table(path: Path, required: Sequence[str | tuple[str, ...]], optional: Sequence[str] = ()) -> Table:
    """As `read_table`, for columns whose names the user chooses, and with the names of the columns not read."""
    return load_columns(path, WantedColumns(required, optional))


def load_columns(path: Path, wanted: WantedColumns) -> Table:
    return _tidied(path, _parse(path, wanted))


def table_of_frame(where: object, frame: pl.DataFrame, wanted: WantedColumns) -> Table:
    """A table in memory, as if it had been saved and read."""
    return _tidied(where, _typed(where, frame.lazy(), wanted))


def _tidied(where: object, table: Table) -> Table:
    if not table.values.is_empty():
        trimmed = pl.col(pl.String).str.strip_chars().str.strip_chars("\u200b\ufeff").str.normalize("NFC")
        values = table.values.with_columns(trimmed.replace("", None))
        is_filled = values.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        if is_filled.any():
            return Table(values, table.lines, table.other_columns).filter(is_filled)
    raise DgsplitsError(f"{where} has no rows.")


def require_values(table: pl.DataFrame | Table, path: object, columns: Iterable[str]) -> None:
    if isinstance(table, pl.DataFrame):
        table = Table(table, table["line"], [])
    for column in columns:
        blank = table.lines.filter(table.values[column].is_null())
        if len(blank):
            raise DgsplitsError(f"{path}: {column!r} is empty on line {examples(blank)}. Fill it in or remove the row.")


def _parse(path: Path, wanted: WantedColumns) -> Table:
    data = read_bytes(path)
    if data.startswith((_PARQUET, _FEATHER)):
        return _parse_columnar(path, data, wanted)
    text = to_text(data)
    if "\0" in text:
        raise DgsplitsError(f"{path} holds zeros, so it is not text. Save the table as CSV in UTF-8.")
    if not text.strip():
        raise MissingColumnsError(f"{path} is empty.")
    parse = parse_json if is_json(text) else parse_delimited
    return parse(path, text, wanted)


def _parse_columnar(path: Path, data: bytes, wanted: WantedColumns) -> Table:
    is_parquet = data.startswith(_PARQUET)
    scan = pl.scan_parquet if is_parquet else pl.scan_ipc
    try:
        return _typed(path, scan(io.BytesIO(data)), wanted)
    except (pl.exceptions.PolarsError, OSError) as error:
        kind = "Parquet" if is_parquet else "Feather"
        raise DgsplitsError(f"Cannot read {path} as {kind} with one value per cell: {first_line(error)}") from error


def _typed(where: object, stored: pl.LazyFrame, wanted: WantedColumns) -> Table:
    schema = stored.collect_schema()
    header, types = schema.names(), schema.dtypes()
    places = wanted.locate(where, header)
    chosen = stored.select(_cells(pl.nth(place), types[place], wanted).alias(name) for name, place in places.items())
    values = chosen.collect()
    return Table(values, pl.int_range(1, len(values) + 1, eager=True), wanted.others_in(header))


def _cells(column: pl.Expr, kind: pl.DataType, wanted: WantedColumns) -> pl.Expr:
    if kind.is_float():
        column = column.fill_nan(None)
    if not wanted.takes_lists:
        return column.cast(pl.String)
    if kind.is_float() or (isinstance(kind, pl.List | pl.Array) and kind.inner.is_numeric()):
        return column
    if kind.is_nested() or kind in (pl.Binary, pl.Object, pl.Duration):  # such as an image
        return pl.repeat(f"<{kind.base_type()}>", pl.len())
    return column.cast(pl.String)
