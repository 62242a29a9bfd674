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
        detail = pl.when(is_move).then(pl.format(" {} -> {}", "old", "new")).otherwise(pl.lit("")).alias("detail")
        for config, change, how, ids in (
            self.rows.group_by("config", "change", detail, maintain_order=True).agg("id").rows()
        ):
            lines.append(f"{config}: {len(ids):,} {change}{how}: {examples(ids, 3)}")
        return "\n".join(lines + ["No row changed."] * self.rows.is_empty())


def diff(old: ReleaseLike, new: ReleaseLike) -> Diff:
    """The settings that changed, and each row that was added, removed, relabelled, moved, replaced or rescored."""
    before, after = as_release(old), as_release(new)
    shared = set(before.configs) & set(after.configs)
    first, second = _settings(before, shared), _settings(after, shared)
    settings = {key: (first.get(key), second.get(key)) for key in first | second if first.get(key) != second.get(key)}
    changes = [pl.DataFrame(schema=_CHANGE_COLUMNS)]
    for config in dict.fromkeys(before.configs + after.configs):
        for change, rows in _changes(_rows(before, config), _rows(after, config)).items():
            changes.append(
                rows.select(pl.lit(config).alias("config"), pl.lit(change).alias("change"), "id", "old", "new")
            )
    return Diff(settings, pl.concat(changes))


def _settings(release: Release, shared: set[str]) -> dict[str, Any]:
    content = release.manifest.model_dump(
        exclude={
            "files": True,
            "description": True,
            "datasets": {"__all__": {"rows_digest", "skipped", "duplicates"}},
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
    gone, come = old.join(new, on="id", how="anti").sort("id"), new.join(old, on="id", how="anti").sort("id")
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
    return {
        "added": come.join(relabelled, on="id", how="anti").select("id", old=nothing, new="place").sort("id"),
        "removed": gone.filter(~pl.col("id").is_in(relabelled["id_old"].to_list())).select(
            "id", old="place", new=nothing
        ),
        "relabelled": differing(relabelled.sort("id"), "label"),
        "moved": differing(kept, "place"),
        "replaced": differing(kept, "sha256"),
        "rescored": differing(kept, "score"),
    }
