"""The column in which a table of predictions says which domains its model held out."""

import re
from collections.abc import Sequence

import polars as pl

from dgsplits._utils.names import match_names, spell
from dgsplits.errors import DgsplitsError

TARGET_COLUMNS = ("target", "test_env", "test_envs", "test_domain", "target_domain")  # the first one present is used


def target_column(table: pl.DataFrame) -> str | None:
    return next((name for name in TARGET_COLUMNS if name in table), None)


def read_targets(target: str, domains: Sequence[str]) -> list[str]:
    names = [target] if match_names([target], domains) else re.split("[+,]", target)
    return sorted({spell("target", name.strip(), domains) for name in names})


def _named_targets(values: set[str], table: pl.DataFrame) -> dict[str, list[str]]:
    """Empty unless they surely name domains, since many a table's `target` is the true class."""
    classes = table["label"].unique()
    if values <= {*classes, *map(str, range(len(classes)))}:
        return {}
    domains = table["domain"].unique().to_list()
    try:
        return {value: read_targets(value, domains) for value in values}
    except DgsplitsError:
        return {}


def check_targets(given: pl.DataFrame, table: pl.DataFrame, is_pooled: bool) -> None:
    """Refuse a table that is not one score: it has rows that its model trained on, or would pool several models."""
    if "target" not in given:
        return
    targets = _named_targets(set(given["target"].drop_nulls()), table)
    key = "id" if "id" in given else "sha256"
    advice = "`dgsplits baselines import` makes a run for each target, which every command then takes."
    for target, held_out in sorted(targets.items()):
        of_targets = table.filter(pl.col("domain").is_in(held_out))
        of_sources = table.join(of_targets, on=key, how="anti").join(given.filter(target=target), on=key, how="semi")
        if len(of_sources):
            raise DgsplitsError(
                f"{len(of_sources):,} predictions with the target {target} are for other domains, such as "
                f"{of_sources['domain'][0]}, on which that model may have trained. {advice}"
            )
    sets = {tuple(held_out) for held_out in targets.values()}
    if is_pooled and len(sets) > 1 and any(len(held_out) > 1 for held_out in sets):
        raise DgsplitsError(
            f"The predictions have {len(sets)} sets of targets, so their rows cannot be pooled. {advice}"
        )
