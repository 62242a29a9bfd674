"""A pack's columns and limits, and its rows as they are stored. Nothing here knows what a record means."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dgsplits._utils.files import bytes_digest, json_digest
from dgsplits.errors import DgsplitsError, first_line
from dgsplits.metrics.ipoop.confidence import PROBABILITIES
from dgsplits.release.manifest import check_format_version
from dgsplits.runs.packs.footer import most_values

FORMAT_VERSION = 2
MOST_FILE_BYTES = 500_000_000
MOST_UNPACKED_BYTES = 5_000_000_000
MOST_RUNS = 100_000
MOST_PREDICTIONS = 50_000_000

TEXT_FIELDS = ("id", "domain", "label", "subset", "group", "prediction")
_NUMBER_FIELDS = {  # format 1 has no probabilities
    **dict.fromkeys(("bottleneck_0", "bottleneck_1", "confidence"), pa.float32()),
    "label_probability": pa.float64(),
}
_PREDICTION = pa.struct([*((name, pa.string()) for name in TEXT_FIELDS), *_NUMBER_FIELDS.items()])
_TEXT_COLUMNS = ("run", "method", "record", "plugin_source", "next_run", "digest")
_SCHEMA = pa.schema(
    [
        ("format_version", pa.int32()),
        *((name, pa.string()) for name in _TEXT_COLUMNS),
        ("predictions", pa.list_(_PREDICTION)),
    ]
)
_IS_RIGHT = pl.col("prediction").cast(pl.String) == pl.col("label").cast(pl.String)
_PREDICTIONS_PER_GROUP = 2_000_000
_PAGE_BYTES = 1 << 24  # large, since runs repeat one another's ids and only one page is compressed at a time


@dataclass(frozen=True)
class PackRow:
    run: str
    next_run: str  # the rows form a ring, so that one which is taken out is missed by name
    method: str | None = None
    record: str | None = None  # JSON. None for a run that was planned and is missing
    plugin_source: str | None = None  # JSON, from a file's name to its text
    predictions: pa.StructArray | None = None
    digest: str | None = None  # as it is stored

    def columns(self) -> dict[str, pa.Array]:
        """Of its predictions: those that hold anything, as they are stored."""
        if self.predictions is None:
            return {}
        present = {field.name for field in self.predictions.type}
        fields = ((field, self.predictions.field(field.name)) for field in _PREDICTION if field.name in present)
        return {field.name: values.cast(field.type) for field, values in fields if values.null_count < len(values)}

    def frame(self) -> pl.DataFrame:
        stored = pl.DataFrame(self.columns())
        if not set(PROBABILITIES) <= set(stored.columns):
            return stored
        return stored.with_columns(pl.col("label_probability").fill_null(pl.when(_IS_RIGHT).then("confidence")))

    @cached_property
    def column_digests(self) -> dict[str, str]:
        return {name: _digest_of_values(values) for name, values in self.columns().items()}

    def true_digest(self) -> str:
        texts = [self.run, self.next_run, self.method, self.record, self.plugin_source]
        return json_digest([*texts, self.column_digests])


def in_ring(rows: Sequence[PackRow]) -> Iterator[PackRow]:
    """Rows taken from another pack, as they must be to form one of their own."""
    for row, following in zip(rows, [*rows[1:], *rows[:1]], strict=True):
        linked = replace(row, next_run=following.run)
        yield replace(linked, digest=linked.true_digest())


def _digest_of_values(values: pa.Array) -> str:
    """It is the same whichever library wrote them."""
    if values.type != pa.string():
        return bytes_digest(values.to_numpy(zero_copy_only=False).astype(f"<f{values.type.byte_width}").tobytes())
    in_one_list = pa.ListArray.from_arrays([0, len(values)], values.fill_null("\1"))
    return bytes_digest(pc.binary_join(in_one_list, "\0")[0].as_buffer())


def _with_every_field(columns: dict[str, pa.Array], length: int) -> pa.StructArray:
    arrays = [columns.get(field.name, pa.nulls(length)).cast(field.type) for field in _PREDICTION]
    return pa.StructArray.from_arrays(arrays, fields=list(_PREDICTION))


def as_predictions(frame: pl.DataFrame) -> pa.StructArray:
    """Probabilities hardly compress, so a right answer's is stored once. None is rounded, so no number changes."""
    if set(PROBABILITIES) <= set(frame.columns):
        is_implied = _IS_RIGHT & (pl.col("label_probability") == pl.col("confidence"))
        is_implied &= pl.int_range(pl.len()) > 0  # the first shows that the run has the column
        frame = frame.with_columns(label_probability=pl.when(is_implied).then(None).otherwise("label_probability"))
    return _with_every_field({column.name: column.to_arrow() for column in frame}, len(frame))


def write_rows(path: Path, rows: Iterable[PackRow], compression_level: int = 15) -> None:
    leaves = (f"predictions.list.element.{name}" for name in TEXT_FIELDS)
    with pq.ParquetWriter(
        path,
        _SCHEMA,
        compression="zstd",
        compression_level=compression_level,
        use_dictionary=["method", "plugin_source", *leaves],
        use_byte_stream_split=[f"predictions.list.element.{name}" for name in PROBABILITIES],
        data_page_size=_PAGE_BYTES,
        dictionary_pagesize_limit=8 * _PAGE_BYTES,
        write_statistics=False,
    ) as writer:
        for group in _row_groups(rows):
            writer.write_table(_as_table(group))


def read_rows(path: Path, name: str) -> list[PackRow]:
    """`name` is what a message calls the file."""
    check_limit(name, path.stat().st_size, MOST_FILE_BYTES, "bytes")
    try:
        metadata = pq.read_metadata(path)
        _check_header(path, name, metadata)
        # As dictionaries, texts that repeat take no more memory than they take in the file.
        texts = [leaf.path for leaf in metadata.schema if leaf.physical_type == "BYTE_ARRAY"]
        with pq.ParquetFile(path, read_dictionary=texts) as file:
            groups = [file.read_row_group(place, _SCHEMA.names) for place in range(file.num_row_groups)]
        check_limit(name, sum(map(_text_bytes, groups)), MOST_UNPACKED_BYTES, "bytes of text")
        return [row for group in groups for row in _rows_of(group)]
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DgsplitsError(
            f"{name} is cut short, damaged or not a Parquet file ({first_line(error)}). Get it again."
        ) from error


def is_pack(path: Path) -> bool:
    """As opposed to a table of predictions. A file that cannot be read is left to that reader to refuse."""
    try:
        names = pq.read_schema(path).names if path.is_file() else []
    except (pa.ArrowException, OSError):
        return False
    return "format_version" in names and "prediction" not in names


def check_limit(name: str, count: int, most: int, what: str) -> None:
    if count > most:
        raise DgsplitsError(f"{name} has {count:,} {what}, and a pack may have {most:,}. Make several smaller packs.")


def _check_header(path: Path, name: str, metadata: pq.FileMetaData) -> None:
    schema = metadata.schema.to_arrow_schema()
    if "format_version" not in schema.names or not metadata.num_rows:
        raise DgsplitsError(f"{name} is not a pack. `dgsplits results pack` writes one from runs.")
    with pq.ParquetFile(path) as file:
        first = next(file.iter_batches(1, columns=["format_version"]), None)
    if first is None:
        raise DgsplitsError(f"{name} is damaged: it declares runs, but holds none. Get it again.")
    (stated,) = first.to_pylist()
    check_format_version(stated, Path(name), FORMAT_VERSION)
    later = PROBABILITIES if stated["format_version"] == 1 else ()
    if odd := [field.name for field in _SCHEMA if not _has_field(schema, field, later)]:
        raise DgsplitsError(f"{name} is not a whole pack: its column {odd[0]!r} is missing or of another type.")
    check_limit(name, metadata.num_rows, MOST_RUNS, "runs")
    check_limit(name, most_values(path, metadata), MOST_PREDICTIONS, "predictions")
    groups = [metadata.row_group(place) for place in range(metadata.num_row_groups)]
    check_limit(name, sum(group.total_byte_size for group in groups), MOST_UNPACKED_BYTES, "bytes when unpacked")


def _has_field(holder: pa.Schema | pa.StructType, wanted: pa.Field, optional: Sequence[str]) -> bool:
    """Libraries differ in the widths that they write, and in the type that they give a column of nulls."""
    place = holder.get_field_index(wanted.name)
    if place < 0:
        return wanted.name in optional
    found = holder.field(place).type
    if pa.types.is_list(wanted.type):
        is_list = pa.types.is_list(found) or pa.types.is_large_list(found)
        is_nested = is_list and pa.types.is_struct(found.value_type)
        return is_nested and all(_has_field(found.value_type, field, optional) for field in _PREDICTION)
    is_text = found in (pa.string(), pa.large_string(), pa.string_view())
    is_number = pa.types.is_integer(found) or pa.types.is_floating(found)
    return pa.types.is_null(found) or (is_text if wanted.type == pa.string() else is_number)


def _text_bytes(group: pa.Table) -> int:
    predictions = group["predictions"].combine_chunks().flatten()
    columns = [*(group[name].combine_chunks() for name in _TEXT_COLUMNS), *map(predictions.field, TEXT_FIELDS)]
    coded = [column for column in columns if pa.types.is_dictionary(column.type)]
    return sum(pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0 for column in coded)


def _rows_of(group: pa.Table) -> Iterator[PackRow]:
    group.validate(full=True)
    for texts, predictions in zip(group.select(_TEXT_COLUMNS).to_pylist(), group["predictions"], strict=True):
        names = {key: texts[key] or "" for key in ("run", "next_run")}
        yield PackRow(**texts | names, predictions=predictions.values)


def _row_groups(rows: Iterable[PackRow]) -> Iterator[list[PackRow]]:
    group: list[PackRow] = []
    size = 0
    for row in rows:
        if size >= _PREDICTIONS_PER_GROUP:
            yield group
            group, size = [], 0
        group.append(row)
        size += len(row.predictions or ())
    yield group


def _as_list(row: PackRow) -> pa.Array:
    if row.predictions is None:
        return pa.nulls(1, pa.list_(_PREDICTION))
    length = len(row.predictions)
    return pa.ListArray.from_arrays([0, length], _with_every_field(row.columns(), length))


def _as_table(rows: list[PackRow]) -> pa.Table:
    lists = list(map(_as_list, rows))
    texts = {name: [getattr(row, name) for row in rows] for name in _TEXT_COLUMNS}
    columns = {"format_version": [FORMAT_VERSION] * len(rows), **texts, "predictions": pa.concat_arrays(lists)}
    return pa.table(columns, schema=_SCHEMA)
