"""The metric, on a table of a release's rows and their predictions."""

from typing import Any

import polars as pl

from dgsplits.metrics.ipoop.scoring import accuracy


def score_rows(rows: pl.DataFrame, cwdg: bool, seed: int = 0) -> dict[str, Any]:
    columns = [rows[name].to_list() for name in ("prediction", "label", "domain", "subset") if name in rows]
    return accuracy(*columns, cwdg=cwdg, seed=seed)
