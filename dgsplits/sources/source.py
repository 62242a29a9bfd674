"""Sources, read and checked: the first five columns of a release."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from dgsplits._utils.names import match_names
from dgsplits.errors import DgsplitsError, examples
from dgsplits.sources.deep_images import scale_deep_images
from dgsplits.sources.inspection import assign_ids, inspect_files, report_duplicates
from dgsplits.sources.known import KnownDataset, recognise
from dgsplits.sources.labels import check_classes, tidy_names, unify_spellings
from dgsplits.sources.listing import Listing, SourceOptions
from dgsplits.sources.locate import list_source, parse_sources

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ListedSource:
    name: str
    known: KnownDataset | None
    listing: Listing
    keep_truncated: bool
    scratch: Path


@dataclass(frozen=True)
class Source:
    name: str
    known: KnownDataset | None
    rows: pl.DataFrame  # id, sha256, label, domain, path, needs_copy; sorted by id
    skipped: list[dict[str, str]]
    duplicates: list[list[str]]
    settings: dict[str, int | str]
    truncated: list[str]  # the ids of the truncated JPEGs that were kept
    kept_columns: list[str]


def list_sources(sources: Any, options: SourceOptions, scratch: Path) -> list[ListedSource]:
    """The quick half: names and layouts, with no image opened. Files under `scratch` must outlive the result."""
    listed: list[ListedSource] = []
    unused_renames = set(options.rename)
    for given_name, where in parse_sources(sources):
        fallback, listing = list_source(given_name, where, options, scratch)
        if listing.rows.is_empty():
            raise DgsplitsError(f"The source {given_name or fallback} has no images.")
        unused_renames -= set(match_names(listing.rows["label"].unique(), options.rename).values())
        rows = tidy_names(listing.rows, options.rename)
        known = recognise(
            listing.known or given_name or fallback, rows["domain"].unique().to_list(), rows["label"].unique().to_list()
        )
        name = given_name or (known.name if known else fallback)
        if name.casefold() in [source.name.casefold() for source in listed]:
            raise DgsplitsError(f"Two sources are called {name!r}. Give each its own name, as in NAME=PATH.")
        listing.rows = unify_spellings(rows, known)
        check_classes(name, listing.rows)
        listed.append(ListedSource(name, known, listing, options.keep_truncated or known is not None, scratch))
    if unused_renames:
        raise DgsplitsError(f"--rename names a class that no source has: {examples(sorted(unused_renames))}.")
    return listed


def check_sources(listed: list[ListedSource], skip_bad: bool) -> list[Source]:
    """The slow half. Every bad file of every source is named at once."""
    sources, complaints = [], []
    for source in listed:
        rows = inspect_files(source.name, source.listing.rows, source.keep_truncated)
        bad = rows.filter(pl.col("problem").is_not_null()).sort("path")
        complaints += [*source.listing.problems, *bad.select("path", "problem").rows()]
        # A release may be published, so it names files without the builder's folders.
        skipped = [{"file": "/".join(path.split("/")[-3:]), "reason": why} for path, why in source.listing.problems]
        skipped += [
            {
                "file": f"{row['domain']}/{row['label']}/{row['file_name'] or Path(row['path']).name}",
                "reason": row["problem"],
            }
            for row in bad.iter_rows(named=True)
        ]
        good, whites = scale_deep_images(source.name, rows.filter(pl.col("problem").is_null()), source.scratch)
        good = assign_ids(good)
        truncated = good.filter("is_truncated")["id"].to_list()
        if truncated:
            logger.warning("%s: kept %s truncated JPEG(s): %s.", source.name, len(truncated), examples(truncated))
        if source.known:
            source.known.warn_about_counts(dict(good["domain"].value_counts().rows()))
        good = good.select("id", "sha256", "label", "domain", "path", "needs_copy", "^subset$")
        duplicates = report_duplicates(source.name, good)
        sources.append(
            Source(
                source.name, source.known, good, skipped, duplicates, source.listing.settings | whites, truncated, []
            )
        )
    lines = "".join(f"\n  {path}: {why}" for path, why in complaints)
    if complaints and not skip_bad:
        raise DgsplitsError(
            f"{len(complaints):,} file(s) cannot be used:{lines}\nMend or remove them, or go on with --skip-bad."
        )
    if complaints:
        logger.warning("Skipped %s file(s), which release.json lists:%s", f"{len(complaints):,}", lines)
    for checked in sources:
        if checked.rows["label"].n_unique() < 2:
            raise DgsplitsError(f"{checked.name} has usable images of fewer than two classes.")
    return sources
