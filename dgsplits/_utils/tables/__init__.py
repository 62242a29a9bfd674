"""Read a table that a person or another program wrote: CSV, TSV, JSON Lines or Parquet."""

from dgsplits._utils.tables.columns import EveryColumn, MissingColumnsError, Table, column_key
from dgsplits._utils.tables.reading import (
    TABLE_SUFFIXES,
    load_columns,
    load_table,
    read_table,
    require_values,
    table_of_frame,
)
from dgsplits._utils.tables.text_files import format_suffix, read_text, refuse_statistics_file

__all__ = [
    "TABLE_SUFFIXES",
    "EveryColumn",
    "MissingColumnsError",
    "Table",
    "column_key",
    "format_suffix",
    "load_columns",
    "load_table",
    "read_table",
    "read_text",
    "refuse_statistics_file",
    "require_values",
    "table_of_frame",
]
