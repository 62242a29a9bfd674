"""One spelling for each domain and class, and a check that the domains share their classes."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import polars as pl

from dgsplits._utils.names import match_names, name_key
from dgsplits.errors import DgsplitsError, examples
from dgsplits.sources.known import KnownDataset

logger = logging.getLogger(__name__)
_RENAME_HINT = "If two names mean one class, join them with --rename OLD=NEW."
# What R, pandas, spreadsheets and training code write for a missing value.
MISSING_MARKS = ("-1", "-1.0", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL")
_PERHAPS_UNKNOWN = (*MISSING_MARKS, "None", "null", "?", "-", "unlabeled", "unlabelled")


def tidy_names(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(pl.col("domain", "label", "file_name").str.normalize("NFC").str.strip_chars())
    for column in ("domain", "label"):
        _check_names(column, rows[column].unique())
    return rows


def _check_names(kind: str, names: Iterable[str]) -> None:
    odd = [name for name in names if not name or any(letter < " " for letter in name)]
    if odd:
        raise DgsplitsError(f"A {kind} may be neither empty nor hold control characters: {examples(odd)}.")


def plan_renames(labels: Collection[str], rename: Mapping[str, str]) -> dict[str, str]:
    """Each label that `--rename` changes, to its new name. A name that is spelt exactly means that label alone."""
    _check_names("label", rename.values())
    exact = {old: new for old, new in rename.items() if old in labels}
    loose = [old for old in rename if old not in labels]
    matched = match_names([label for label in labels if label not in exact], loose)
    unused = sorted(set(loose) - set(matched.values()))
    if unused:
        raise DgsplitsError(f"--rename names a class that no source has: {examples(unused)}.")
    renames = exact | {label: rename[old] for label, old in matched.items()}
    for twin, old in sorted(match_names(set(labels) - set(renames), exact).items()):
        if name_key(exact[old]) != name_key(twin):
            logger.warning("--rename changes %r but not %r, which stays a class of its own.", old, twin)
    return renames


def set_unlabelled_apart(rows: pl.DataFrame, renames: Mapping[str, str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The labelled rows, and the others. A mark that the user renames is a class."""
    is_unlabelled = pl.col("label").is_in([mark for mark in MISSING_MARKS if mark not in renames])
    labelled = rows.filter(~is_unlabelled)
    for column, kind in (("domain", "domain"), ("label", "class")):
        doubtful = set(labelled[column].unique()) & set(_PERHAPS_UNKNOWN) - set(renames)
        if doubtful:
            names = examples(sorted(doubtful))
            logger.warning("%s is read as a %s. If it marks a missing value, remove those rows.", names, kind)
    return labelled, rows.filter(is_unlabelled)


def unify_spellings(rows: pl.DataFrame, known: KnownDataset | None) -> pl.DataFrame:
    if known:
        rows = rows.with_columns(
            pl.col("domain").replace(known.spell_domains(rows["domain"].unique().to_list())),
            pl.col("label").replace(known.spell_classes(rows["label"].unique().to_list())),
        )
        foreign = sorted(set(rows["label"].unique()) - set(known.classes))
        if foreign and known.classes:
            logger.warning("%s has no class %s. Remove stray folders. %s", known.title, examples(foreign), _RENAME_HINT)
    for column, other in (("domain", "label"), ("label", "domain")):
        spellings = defaultdict(list)
        uses = rows.group_by(column).agg(uses=pl.col(other).n_unique())
        for name in uses.sort("uses", column, descending=[True, False])[column]:
            spellings[name_key(re.sub(r"^(-?\d+)\.0$", r"\1", name))].append(name)  # pandas writes 3 as 3.0
        merged = {name: names[0] for names in spellings.values() for name in names[1:]}
        if merged:
            pairs = examples(f"{old} = {new}" for old, new in merged.items())
            hint = " To keep two classes apart, give one another name with --rename." if column == "label" else ""
            logger.warning("Read as one %s: %s.%s", column, pairs, hint)
            rows = rows.with_columns(pl.col(column).replace(merged))
    return rows


def check_classes(name: str, rows: pl.DataFrame, domains_share_classes: bool) -> None:
    classes = {domain: set(labels) for domain, labels in rows.group_by("domain").agg(pl.col("label").unique()).rows()}
    everything = set().union(*classes.values())
    if len(everything) < 2:
        raise DgsplitsError(f"{name} has the classes {sorted(everything)}, and at least two are needed.")
    if not domains_share_classes:
        return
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
