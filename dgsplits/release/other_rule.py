"""A release's rows under other thresholds, without writing a release."""

import polars as pl

from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release
from dgsplits.splits.rule import SCORE, Rule
from dgsplits.splits.thresholds import Matched, Thresholds, choose_rule, heavy_drops, parse_thresholds


def table_under(release: Release, config: str | None, thresholds: Thresholds) -> pl.DataFrame:
    """`release.table(config)` with the `subset` that `thresholds` give, under its own filter and any control."""
    return rule_under(release, thresholds).apply(release.table(config))


def rule_under(release: Release, thresholds: Thresholds) -> Rule:
    model = release.manifest.model
    old = release.manifest.thresholds
    if model is None or old is None:
        raise DgsplitsError(f"{release.name} has no scores, so --thresholds does not apply.")
    tables = release.dataset_tables()
    is_same_kind = old.is_matched == isinstance(parse_thresholds(thresholds, old.column), Matched)
    rule = choose_rule(
        tables,
        thresholds,
        model=model.model_dump(),
        prompts=release.manifest.prompt,
        filter=old.filter,
        column=old.column if is_same_kind else SCORE,
        control=old.control.name if old.control else None,
    )
    if complaint := heavy_drops({name: rule.apply(table) for name, table in tables.items()}, rule, model.name):
        raise DgsplitsError(f"{complaint} To insist, write the split with `dgsplits resplit --force`.")
    return rule
