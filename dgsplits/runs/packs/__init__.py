"""A pack: runs as one Parquet file, with a row for each. docs/sharing.md describes the format."""
