"""Read an audit's verdicts: the page's own file, or any table with `id` and `verdict`."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from dgsplits._utils.tables import read_table, require_values
from dgsplits.errors import DgsplitsError, examples
from dgsplits.release.read import Release

_VERDICTS = ("right", "wrong", "unsure")


class Verdicts(NamedTuple):
    config: str
    rows: pl.DataFrame  # one for each answered image
    edges: list[float]  # of the intervals that the page drew from, answered or not


def read_verdicts(release: Release, path: Path, config: str | None) -> Verdicts:
    listed = read_table(path, ["id", "verdict"], ["config", "low", "high"])
    require_values(listed, path, ["id"])
    given = listed.drop_nulls("verdict").with_columns(pl.col("verdict").str.to_lowercase())
    if given.is_empty():
        raise DgsplitsError(f"{path} has no verdict. Mark some rows right, wrong or unsure.")
    named = given["config"].drop_nulls().unique().to_list() if "config" in given else []
    if len(named) > 1:
        raise DgsplitsError(f"{path} has verdicts for several configs. Give each its own file.")
    config = release.config_name(config or (named[0] if named else None))
    faults = {
        "the verdict is not right, wrong or unsure": ~pl.col("verdict").is_in(_VERDICTS),
        f"the id is not in {config}": ~pl.col("id").is_in(release.table(config)["id"].implode()),
        "the image has two different verdicts": pl.col("verdict").n_unique().over("id") > 1,
    }
    for fault, condition in faults.items():
        bad = given.filter(condition)
        if len(bad):
            raise DgsplitsError(f"{path}, line {examples(bad['line'])}: {fault} ({bad['id'][0]}: {bad['verdict'][0]}).")
    of_images = listed.filter(pl.col("id").is_in(release.table(config)["id"].implode()))  # not a row of totals
    return Verdicts(config, given.unique("id", maintain_order=True), _edges(of_images, path))


def _edges(listed: pl.DataFrame, path: Path) -> list[float]:
    edges: set[float] = set()
    for name in (name for name in ("low", "high") if name in listed):
        # A spreadsheet may write a decimal comma or a true minus sign. No score is large enough to group its digits.
        numbers = listed[name].str.replace_many({",": ".", "\N{MINUS SIGN}": "-"}).cast(pl.Float64, strict=False)
        bad = listed.filter(listed[name].is_not_null() & ~numbers.is_finite().fill_null(False))
        if len(bad):
            raise DgsplitsError(f"{path}, line {examples(bad['line'])}: {name} must be a score, not {bad[name][0]!r}.")
        edges.update(numbers.drop_nulls())
    return sorted(edges)
