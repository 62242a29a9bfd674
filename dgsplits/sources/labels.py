"""One spelling for each domain and class, and a check that the domains share their classes."""

import logging
from collections import defaultdict
from collections.abc import Mapping

import polars as pl

from dgsplits._utils.names import match_names, name_key
from dgsplits.errors import DgsplitsError, examples
from dgsplits.sources.known import KnownDataset

logger = logging.getLogger(__name__)
_RENAME_HINT = "If two names mean one class, join them with --rename OLD=NEW."


def tidy_names(rows: pl.DataFrame, rename: Mapping[str, str]) -> pl.DataFrame:
    rows = rows.with_columns(pl.col("domain", "label", "file_name").str.normalize("NFC").str.strip_chars())
    renamed = match_names(rows["label"].unique(), rename)
    rows = rows.with_columns(pl.col("label").replace({name: rename[old] for name, old in renamed.items()}))
    for column in ("domain", "label"):
        if odd := [name for name in rows[column].unique() if not name or any(letter < " " for letter in name)]:
            raise DgsplitsError(f"A {column} may be neither empty nor hold control characters: {examples(odd)}.")
    return rows


def unify_spellings(rows: pl.DataFrame, known: KnownDataset | None) -> pl.DataFrame:
    if known:
        rows = rows.with_columns(
            pl.col("domain").replace(known.spell_domains(rows["domain"].unique().to_list())),
            pl.col("label").replace(known.spell_classes(rows["label"].unique().to_list())),
        )
        if foreign := sorted(set(rows["label"].unique()) - set(known.classes)):
            logger.warning("%s has no class %s. Remove stray folders. %s", known.title, examples(foreign), _RENAME_HINT)
    for column, other in (("domain", "label"), ("label", "domain")):
        spellings = defaultdict(list)
        uses = rows.group_by(column).agg(uses=pl.col(other).n_unique()).sort("uses", column, descending=[True, False])
        for name in uses[column]:
            spellings[name_key(name)].append(name)
        if merged := {name: names[0] for names in spellings.values() for name in names[1:]}:
            logger.warning("Read as one %s: %s.", column, examples(f"{old} = {new}" for old, new in merged.items()))
            rows = rows.with_columns(pl.col(column).replace(merged))
    return rows


def check_classes(name: str, rows: pl.DataFrame) -> None:
    classes = {domain: set(labels) for domain, labels in rows.group_by("domain").agg(pl.col("label").unique()).rows()}
    everything = set().union(*classes.values())
    if len(everything) < 2:
        raise DgsplitsError(f"{name} has the classes {sorted(everything)}, and at least two are needed.")
    for domain, own in sorted(classes.items()):
        others = set().union(*(labels for other, labels in classes.items() if other != domain))
        if others and not own & others:
            raise DgsplitsError(
                f"{name}: domain {domain!r} shares no class with the others. It has {examples(sorted(own))}; "
                f"they have {examples(sorted(others))}. {_RENAME_HINT}"
            )
    lacks = [
        f"{domain} lacks {examples(sorted(everything - own), 3)}"
        for domain, own in classes.items()
        if own != everything
    ]
    if lacks:
        logger.warning("%s: the domains' classes differ: %s. %s", name, "; ".join(sorted(lacks)[:8]), _RENAME_HINT)
