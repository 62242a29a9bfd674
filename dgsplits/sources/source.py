"""Sources, read and checked: the first columns of a release."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from os.path import abspath, commonpath, relpath
from pathlib import Path
from typing import Any

import polars as pl

from dgsplits.errors import DgsplitsError, examples
from dgsplits.sources.deep_images import scale_deep_images
from dgsplits.sources.inspection import assign_ids, inspect_files, report_duplicates
from dgsplits.sources.known import KnownDataset, known_datasets, recognise
from dgsplits.sources.labels import check_classes, plan_renames, set_unlabelled_apart, tidy_names, unify_spellings
from dgsplits.sources.listing import Listing, SourceOptions, flags_given, parse_pixel_range
from dgsplits.sources.locate import list_source, parse_sources
from dgsplits.sources.official_splits import warn_about_divided_groups

logger = logging.getLogger(__name__)
_COLUMNS = ("id", "sha256", "label", "domain", "path", "needs_copy")
_OPTIONAL_COLUMNS = ("subset", "source_split", "group")


@dataclass(frozen=True)
class ListedSource:
    name: str
    known: KnownDataset | None
    listing: Listing
    unlabelled: pl.DataFrame
    keep_truncated: bool
    pixel_range: tuple[float, float] | None
    scratch: Path


@dataclass(frozen=True)
class Source:
    name: str
    known: KnownDataset | None
    rows: pl.DataFrame  # `_COLUMNS`, any of `_OPTIONAL_COLUMNS`, and `kept_columns`; sorted by id
    skipped: list[dict[str, str]]
    duplicates: list[list[str]]
    settings: dict[str, int | str]
    truncated: list[str]  # the ids of the truncated JPEGs that were kept
    kept_columns: list[str]


def list_sources(sources: Any, options: SourceOptions, scratch: Path) -> list[ListedSource]:
    """The quick half: names and layouts, with no image opened. Files under `scratch` must outlive the result."""
    found = []
    for given_name, where in parse_sources(sources):
        fallback, listing = list_source(given_name, where, options, scratch)
        if listing.rows.is_empty():
            raise DgsplitsError(f"The source {given_name or fallback} has no images.")
        listing.rows = tidy_names(listing.rows)
        found.append((given_name, fallback, listing))
    labels = {label for *_, listing in found for label in listing.rows["label"].unique()}
    renames = plan_renames(labels, options.rename)
    listed: list[ListedSource] = []
    for given_name, fallback, listing in found:
        source = _name_source(given_name, fallback, listing, renames, options, scratch)
        if source.name.casefold() in [other.name.casefold() for other in listed]:
            raise DgsplitsError(f"Two sources are called {source.name!r}. Give each its own name, as in NAME=PATH.")
        listed.append(source)
    _check_flags(listed, options)
    return listed


def _name_source(
    given_name: str | None,
    fallback: str,
    listing: Listing,
    renames: Mapping[str, str],
    options: SourceOptions,
    scratch: Path,
) -> ListedSource:
    """Settle what the source, its domains and its classes are called."""
    rows, unlabelled = set_unlabelled_apart(listing.rows, renames)
    rows = rows.with_columns(pl.col("label").replace(renames))
    if listing.known:
        known: KnownDataset | None = known_datasets()[listing.known]
    else:
        known = recognise(given_name or fallback, rows["domain"].unique().to_list(), rows["label"].unique().to_list())
    name = given_name or (known.name if known else fallback)
    listing.rows = unify_spellings(rows, known)
    # Each of iWildCam's hundreds of cameras sees a few of the species.
    check_classes(name, listing.rows, domains_share_classes=listing.known != "iwildcam")
    warn_about_divided_groups(name, listing.rows)
    if listing.left_out_columns:
        columns = examples(listing.left_out_columns, 20)
        advice = "Name one that groups images with --group-column, and carry any that may be shared with --keep-column."
        logger.warning("%s: left out the column(s) %s. %s", name, columns, advice)
    if known and known.protocol:
        listing.settings |= known.protocol.model_dump()
    keep_truncated = options.keep_truncated or known is not None
    return ListedSource(
        name, known, listing, unlabelled, keep_truncated, parse_pixel_range(options.pixel_range), scratch
    )


def _check_flags(listed: list[ListedSource], options: SourceOptions) -> None:
    for flag in sorted(flags_given(options)):
        names = [source.name for source in listed if flag not in source.listing.flags_used]
        if not names:
            continue
        if flag == "--mnist-seed":
            scope = "the datasets generated from MNIST"
        elif flag == "--images":
            scope = "manifests, lists and annotation files whose images are elsewhere"
        else:
            scope = "manifests, datasets and image folders with a metadata table"
        if len(names) == len(listed):
            raise DgsplitsError(f"{flag} does not apply to {examples(names)}. It is for {scope}.")
        logger.warning("%s does not apply to %s. It is for %s.", flag, examples(names), scope)


def check_sources(listed: list[ListedSource], skip_bad: bool) -> list[Source]:
    """The slow half. Every bad file of every source is named at once."""
    for source in listed:
        _report_unlabelled(source, skip_bad)
    inspected = [inspect_files(source.name, source.listing.rows, source.keep_truncated) for source in listed]
    complaints = []
    for source, rows in zip(listed, inspected, strict=True):
        complaints += source.listing.problems
        complaints += _bad_rows(rows).select("path", "problem").rows()
    lines = "".join(f"\n  {path}: {why}" for path, why in complaints)
    if complaints and not skip_bad:
        raise DgsplitsError(
            f"{len(complaints):,} file(s) cannot be used:{lines}\nMend or remove them, or go on with --skip-bad."
        )
    if complaints:
        logger.warning("Skipped %s file(s), which release.json lists:%s", f"{len(complaints):,}", lines)
    return [_finish(source, rows) for source, rows in zip(listed, inspected, strict=True)]


def _report_unlabelled(source: ListedSource, skip_bad: bool) -> None:
    if source.unlabelled.is_empty():
        return
    marks = source.unlabelled["label"].unique().sort()
    found = f"{source.name}: {len(source.unlabelled):,} row(s) have the class {examples(marks)}, which means unlabelled"
    if not skip_bad:
        raise DgsplitsError(
            f"{found}. Leave them out with --skip-bad or, if it is a real class, name it with --rename={marks[0]}=NAME."
        )
    logger.warning("%s. They are skipped, and release.json lists them.", found)


def _bad_rows(inspected: pl.DataFrame) -> pl.DataFrame:
    return inspected.filter(pl.col("problem").is_not_null()).sort("path")


def _finish(source: ListedSource, inspected: pl.DataFrame) -> Source:
    rows = inspected.filter(pl.col("problem").is_null())
    if rows["label"].n_unique() < 2:
        raise DgsplitsError(f"{source.name} has usable images of fewer than two classes.")
    rows, scale = scale_deep_images(source.name, rows, source.scratch, source.pixel_range)
    rows = assign_ids(rows)
    truncated = rows.filter("is_truncated")["id"].to_list()
    if truncated:
        logger.warning("%s: kept %s truncated JPEG(s): %s.", source.name, len(truncated), examples(truncated))
    if source.known:
        source.known.warn_about_counts(dict(rows["domain"].value_counts().rows()))
    optional = [name for name in _OPTIONAL_COLUMNS if name in rows.columns]
    if partly_read := int(rows["has_unread_parts"].sum()):
        source.listing.settings["files_read_in_part"] = partly_read
    return Source(
        name=source.name,
        known=source.known,
        rows=rows.select(pl.selectors.by_name(*_COLUMNS, *optional, *source.listing.kept_columns)),
        skipped=_skipped(source, inspected),
        duplicates=report_duplicates(source.name, rows),
        settings=source.listing.settings | scale,
        truncated=truncated,
        kept_columns=source.listing.kept_columns,
    )


def _skipped(source: ListedSource, inspected: pl.DataFrame) -> list[dict[str, str]]:
    """A release may be published, so it names files without the builder's folders."""
    skipped = []
    if problems := source.listing.problems:
        root = commonpath([abspath(path) for path in (*dict(problems), *inspected["path"].drop_nulls())])
        skipped = [{"file": "/".join(Path(relpath(path, root)).parts[-3:]), "reason": why} for path, why in problems]
    for rows in (_bad_rows(inspected), source.unlabelled.with_columns(problem=pl.lit("unlabelled"))):
        for row in rows.iter_rows(named=True):
            file_name = row["file_name"] or Path(row["path"]).name
            skipped.append({"file": f"{row['domain']}/{row['label']}/{file_name}", "reason": row["problem"]})
    return skipped
