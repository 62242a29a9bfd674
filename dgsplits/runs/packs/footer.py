"""How many values a Parquet file's footer declares, without reading any of them."""

import io
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import pyarrow.parquet as pq


class _RowsReached(Exception):
    pass


class _FileWithoutRows(io.FileIO):
    def read(self, size: int | None = -1) -> NoReturn:
        raise _RowsReached


def most_values(path: Path, metadata: pq.FileMetaData) -> int:
    """The length of each row group's longest column, summed."""
    _check_columns(path, metadata)
    groups = [metadata.row_group(place) for place in range(metadata.num_row_groups)]
    return sum(max(group.column(place).num_values for place in range(group.num_columns)) for group in groups)


def _check_columns(path: Path, metadata: pq.FileMetaData) -> None:
    """Damaged metadata makes pyarrow's `column` abort the process, but its reader raises, before it reads a row."""
    with _FileWithoutRows(path) as source:
        file = pq.ParquetFile(source, metadata=metadata, pre_buffer=False)
        for group in range(metadata.num_row_groups):
            for leaf in metadata.schema:
                with suppress(_RowsReached):
                    next(file.iter_batches(1, [group], [leaf.path], use_threads=False), None)
