"""What a run's rows call their groups. A number needs only to tell groups apart, and a name may be a patient's."""

import re

import polars as pl

from dgsplits._utils.files import json_digest

_HIDDEN = re.compile(r"group-[0-9a-f]{16}")


def with_hidden_groups(rows: pl.DataFrame) -> pl.DataFrame:
    """A group gets the same digest in every run, packed or not, and a second pass changes nothing."""
    if "group" not in rows:
        return rows
    names = rows["group"].drop_nulls().unique()
    digests = {name: f"group-{json_digest(name)[:16]}" for name in names if not _HIDDEN.fullmatch(name)}
    return rows.with_columns(pl.col("group").replace(digests)) if digests else rows
