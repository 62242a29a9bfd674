"""Read a table that a person or another program wrote: CSV, TSV, JSON Lines or Parquet."""

from dgsplits._utils.tables.columns import MissingColumnsError, Table
from dgsplits._utils.tables.reading import TABLE_SUFFIXES, load_table, read_table, require_values
from dgsplits._utils.tables.text_files import read_text

__all__ = ["TABLE_SUFFIXES", "MissingColumnsError", "Table", "load_table", "read_table", "read_text", "require_values"]
