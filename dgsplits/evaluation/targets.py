"""The column in which a table of predictions says which domains its model held out."""

import re
from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from dgsplits._utils.names import match_names, spell
from dgsplits.errors import DgsplitsError, examples
from dgsplits.metrics.join import key_column
from dgsplits.metrics.rows import HELD_OUT, SINGLE_SOURCE

SOURCE_COLUMNS = re.compile(r"sources?|(source|train|training)(domain|env)s?")
_ADVICE = "`dgsplits baselines import` makes a run for each target, which every command then takes."


def read_targets(target: str, domains: Sequence[str]) -> list[str]:
    names = [target] if match_names([target], domains) else re.split("[+,]", target)
    return sorted({spell("target", name.strip(), domains) for name in names})


def with_single_sources(
    given: pl.DataFrame, columns: Sequence[pl.Series], own: pl.Series, domains: Sequence[str]
) -> pl.DataFrame:
    """A row whose model trained on one domain gets that protocol, and all the other domains as its target.

    `columns` may name that domain, unless they only repeat each image's `own`.
    """
    protocols = given["protocol"].str.strip_chars().str.to_lowercase() if "protocol" in given else None
    if len(domains) < 3 and (protocols is None or SINGLE_SOURCE not in protocols):
        return given  # this is leaving one domain out
    for column in (column.cast(pl.String) for column in columns):
        values = column.drop_nulls().unique()
        names = {value: spell("source", value, domains) for value in values if match_names([value], domains)}
        source = column.replace_strict(names, default=None, return_dtype=pl.String)
        if not (source != own).any():
            continue
        others = {name: "+".join(sorted(set(domains) - {name})) for name in domains}
        is_single = source.is_not_null()
        if protocols is not None:
            is_single &= ~protocols.is_in(["given", "cwdg"]).fill_null(False)
        stated = {name: given.get_column(name, default=None) for name in ("target", "protocol")}
        return given.with_columns(
            target=pl.when(is_single).then(source.replace(others)).otherwise(stated["target"]),
            protocol=pl.when(is_single).then(pl.lit(SINGLE_SOURCE)).otherwise(stated["protocol"]),
        )
    return given


def check_targets(given: pl.DataFrame, table: pl.DataFrame, protocol: str) -> None:
    """Refuse a table that is not one score: it has rows that its model trained on, or would mix unlike models."""
    if "target" not in given or given["target"].is_null().all():
        return
    key = key_column(given)
    targets = named_targets(given, table)
    for target, held_out in sorted(targets.items()):
        of_targets = table.filter(pl.col("domain").is_in(held_out))
        of_sources = table.join(of_targets, on=key, how="anti").join(given.filter(target=target), on=key, how="semi")
        if len(of_sources):
            raise DgsplitsError(
                f"{len(of_sources):,} predictions with the target {target} are for other domains, such as "
                f"{of_sources['domain'][0]}, on which that model may have trained. {_ADVICE}"
            )
    sets = {"+".join(held_out): held_out for held_out in targets.values()}
    if len(sets) > 1 and any(len(held_out) > 1 for held_out in sets.values()):
        raise DgsplitsError(
            f"The predictions have {len(sets)} sets of targets, so they are no single score: "
            f"{examples(sorted(sets))}. {_ADVICE}"
        )
    if protocol == HELD_OUT:
        rows = given.select(key, "target").join(table.select(key, "domain", "label"), on=key)
        _refuse_unread_targets(rows, list(targets))


def named_targets(given: pl.DataFrame, table: pl.DataFrame) -> dict[str, list[str]]:
    """The values that surely name domains. Many a table's `target` is the true class."""
    values = set(given["target"].drop_nulls()) if "target" in given else set()
    classes = table["label"].unique()
    if values <= {*classes, *map(str, range(len(classes)))}:
        return {}
    domains = table["domain"].unique().to_list()
    named = {}
    for value in values:
        with suppress(DgsplitsError):
            named[value] = read_targets(value, domains)
    return named


def _refuse_unread_targets(rows: pl.DataFrame, named: list[str]) -> None:
    """A value that holds for several whole domains, across their classes, is one model's and no true class."""
    of_one_model = rows.filter(pl.col("target").n_unique().over("domain") == 1)
    unread = of_one_model.filter(~pl.col("target").is_in(named).fill_null(False))
    for (target,), own in unread.group_by("target", maintain_order=True):
        if own["domain"].n_unique() > 1 and own["label"].n_unique() > 1:
            raise DgsplitsError(
                f"The target {target or ''!r} names no domain, so some of its rows of "
                f"{examples(own['domain'].unique().sort())} may have been trained on. Name the domains that were held "
                "out, as in photo+sketch, or drop the column if all of them were."
            )
