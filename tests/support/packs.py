"""Change a pack as someone with a table library would."""

import json
from dataclasses import replace

import polars as pl

from dgsplits.metrics.rows import score_rows
from dgsplits.runs.packs.file import as_predictions, read_rows, write_rows


def edited(pack, out, run, record=None, rows=None):
    """`record` changes the run's record in place, and `rows` gives its new predictions. Nothing else is mended."""
    table = pl.read_parquet(pack)
    entries = table.to_dicts()
    (entry,) = [entry for entry in entries if entry["run"] == run]
    if record:
        content = json.loads(entry["record"])
        record(content)
        entry["record"] = json.dumps(content)
    if rows:
        entry["predictions"] = rows(pl.DataFrame(entry["predictions"])).to_dicts()
    pl.DataFrame(entries, schema=table.schema).write_parquet(out)
    return out


def forged(pack, out, run=None, record=None, rows=None):
    """The same, with the numbers and the digest worked out again. Without `run`, every run is changed."""

    def forge(row):
        row = replace(row, predictions=as_predictions(row.frame()))
        if run not in (None, row.run):
            return row
        content = json.loads(row.record)
        if rows:
            frame = rows(row.frame())
            scores = score_rows(frame)
            content |= {key: scores[key] for key in ("all_accuracy", "all_rows", "domains")}
            row = replace(row, predictions=as_predictions(frame))
        if record:
            record(content)
        row = replace(row, record=json.dumps(content))
        return replace(row, digest=row.true_digest())

    write_rows(out, map(forge, read_rows(pack, pack.name)))
    return out


def first_row(**values):
    changes = {name: pl.when(pl.row_index() == 0).then(value).otherwise(name) for name, value in values.items()}
    return lambda rows: rows.with_columns(**changes)


def another_class(column):
    return pl.when(pl.col(column) == "red").then(pl.lit("blue")).otherwise(pl.lit("red"))
