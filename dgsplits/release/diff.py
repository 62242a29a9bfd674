"""What changed between two releases."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from dgsplits.errors import examples
from dgsplits.release.read import Release, ReleaseLike, as_release

_CHANGE_COLUMNS = dict.fromkeys(("config", "change", "id", "old", "new"), pl.String)


@dataclass(frozen=True)
class Diff:
    settings: dict[str, tuple[Any, Any]]  # name: old and new value
    rows: pl.DataFrame  # config, change (added, removed, relabelled, moved, replaced, rescored), id, old, new

    def __str__(self) -> str:
        lines = [f"{name}: {old} -> {new}" for name, (old, new) in self.settings.items()]
        is_move = pl.col("change").is_in(["moved", "relabelled"])
        direction = pl.when(is_move).then(pl.format(" {} -> {}", "old", "new")).otherwise(pl.lit(""))
        groups = self.rows.group_by("config", "change", direction=direction, maintain_order=True).agg("id")
        for config, change, how, ids in groups.rows():
            lines.append(f"{config}: {len(ids):,} {change}{how}: {examples(ids, 3)}")
        if self.rows.is_empty():
            lines.append("No row changed.")
        return "\n".join(lines)


def diff(old: ReleaseLike, new: ReleaseLike) -> Diff:
    """Compare two releases, setting by setting and row by row.

    Args:
        old: A `Release`, a folder, a built-in name or `org/name[@version]`.
        new: Another.

    Returns:
        `settings`, the old and new value of each one that changed, and `rows`, a table of the rows that were added,
        removed, relabelled, moved, replaced or rescored. Printing it gives a summary.

    Example:
        >>> print(dgsplits.diff("pacs-siglip", "releases/pacs-matched"))
    """
    before = as_release(old)
    after = as_release(new)
    shared = set(before.configs) & set(after.configs)
    old_settings = _settings(before, shared)
    new_settings = _settings(after, shared)
    settings = {
        name: (old_settings.get(name), new_settings.get(name))
        for name in old_settings | new_settings
        if old_settings.get(name) != new_settings.get(name)
    }
    changes = [pl.DataFrame(schema=_CHANGE_COLUMNS)]
    for config in dict.fromkeys(before.configs + after.configs):
        for change, rows in _changes(_rows(before, config), _rows(after, config)).items():
            named = rows.with_columns(config=pl.lit(config), change=pl.lit(change))
            changes.append(named.select(*_CHANGE_COLUMNS))
    return Diff(settings, pl.concat(changes))


def _settings(release: Release, shared: set[str]) -> dict[str, Any]:
    content = release.manifest.model_dump(
        exclude={
            "files": True,
            "description": True,
            "self_check": True,
            "datasets": {"__all__": {"rows_digest", "skipped", "truncated", "duplicates"}},
            "configs": {"__all__": {"splits", "counts", "digest", "dataset"}},
        }
    )
    for part in ("datasets", "configs"):  # one that came or went is told by its rows
        content[part] = {name: entry for name, entry in content[part].items() if name in shared}
    return _flatten(content, "")


def _flatten(value: Any, prefix: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {prefix.rstrip("."): value}
    return {name: leaf for key, item in value.items() for name, leaf in _flatten(item, f"{prefix}{key}.").items()}


def _rows(release: Release, config: str) -> pl.DataFrame:
    if config not in release.configs:
        return pl.DataFrame(schema=dict.fromkeys(("id", "sha256", "domain", "label", "place", "score"), pl.String))
    table = release.table(config)
    place = ["subset"] if release.kind == "ipoop" else [name for name in ("split", "subset") if name in table]
    score = pl.col("alignment_score") if "alignment_score" in table else pl.lit(None)
    return table.select(
        "id", "sha256", "domain", "label", place=pl.concat_str(place, separator="/"), score=score.cast(pl.String)
    )


def _changes(old: pl.DataFrame, new: pl.DataFrame) -> dict[str, pl.DataFrame]:
    gone = old.join(new, on="id", how="anti").sort("id")
    come = new.join(old, on="id", how="anti").sort("id")
    # An id holds the class, so a relabelled image has a new id and is found by its content.
    copy = pl.int_range(pl.len()).over("sha256", "domain").alias("copy")
    relabelled = (
        come.with_columns(copy)
        .join(gone.with_columns(copy), on=["sha256", "domain", "copy"], suffix="_old")
        .filter(pl.col("label") != pl.col("label_old"))
    )
    kept = new.join(old, on="id", suffix="_old").sort("id")

    def differing(rows: pl.DataFrame, column: str) -> pl.DataFrame:
        return rows.select("id", old=f"{column}_old", new=column).filter(pl.col("old") != pl.col("new"))

    nothing = pl.lit(None, pl.String)
    added = come.join(relabelled, on="id", how="anti").sort("id")
    removed = gone.join(relabelled, left_on="id", right_on="id_old", how="anti").sort("id")
    return {
        "added": added.select("id", old=nothing, new="place"),
        "removed": removed.select("id", old="place", new=nothing),
        "relabelled": differing(relabelled.sort("id"), "label"),
        "moved": differing(kept, "place"),
        "replaced": differing(kept, "sha256"),
        "rescored": differing(kept, "score"),
    }
