"""Turn someone else's IP and OOP images into a release."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from dgsplits._utils.files import PathLike, file_digest, scratch_dir
from dgsplits._utils.workers import map_ahead
from dgsplits.building.finalize import source_readers, unscored_manifest
from dgsplits.building.remedies import warn_if_unsound
from dgsplits.errors import DgsplitsError, examples
from dgsplits.release.manifest import ConfigInfo
from dgsplits.release.read import Release
from dgsplits.release.staging import check_out
from dgsplits.release.versions import choose_version
from dgsplits.release.write import write_release
from dgsplits.sources.known import recognise
from dgsplits.sources.listing import Listing, SourceOptions
from dgsplits.sources.locate import list_source
from dgsplits.sources.source import ListedSource, check_sources, list_sources

_WHOLE = "dropped"  # what a row of the whole dataset is, until IP or OOP claims it
_SAME_FILE = ["domain", "label", "digest", "file_name"]
_SAME_IMAGE = ["domain", "label", "digest"]


def adopt(
    ip: Any,
    oop: Any,
    out: PathLike,
    *,
    all: Any = None,
    name: str | None = None,
    store_images: bool = True,
    skip_bad: bool = False,
    version: str | None = None,
    description: str = "",
    source_options: SourceOptions | None = None,
) -> Release:
    """Write an IP/OOP release from a split that someone else made. It has subsets, but no scores.

    Args:
        ip: The in-pretraining images: a folder, an archive or any other source. For several datasets, a mapping
            from their names to such sources.
        oop: The out-of-pretraining images, in the same form.
        out: The folder to write: new, empty, or an older release to replace.
        all: The whole dataset, in the same form. Its images that are in neither part become `dropped`.
        name: The config's name, for one dataset. By default, that of a known dataset, that of `all`, one that `ip`
            and `oop` share, or else "dataset".
        store_images: False leaves the pixels out.
        skip_bad: Go on without unusable files, and list them in `release.json`.
        version: `X.Y.Z`; by default, 1.0.0.
        description: Markdown that opens the card.
        source_options: How to read the sources.

    Returns:
        The release.

    Example:
        >>> dgsplits.adopt("easy/PACS.tar.gz", "hard/PACS.tar.gz", "releases/pacs-authors", all="data/PACS")
    """
    options = source_options or SourceOptions()
    changes = {"version": choose_version(version), "description": description}
    check_out(out)
    with scratch_dir() as scratch:
        joined = dict(_list_parts(*dataset, options, scratch) for dataset in _by_dataset(ip, oop, all, name).items())
        listed = [_with_subsets(source) for source in list_sources(joined, options, scratch)]
        checked = check_sources(listed, skip_bad)
        configs = {source.name: ConfigInfo(dataset=source.name) for source in checked}
        manifest = unscored_manifest("ipoop", checked, configs).model_copy(update=changes)
        tables = {source.name: source.rows for source in checked}
        release = write_release(out, manifest, tables, source_readers(checked) if store_images else None)
    warn_if_unsound(release, tables)
    return release


def _by_dataset(ip: Any, oop: Any, whole: Any, name: str | None) -> dict[str | None, dict[str, Any]]:
    """For each dataset's name, where each of its parts is."""
    parts = {"ip": ip, "oop": oop}
    if whole is not None:
        parts[_WHOLE] = whole
    if not any(type(where) is dict for where in parts.values()):  # a DatasetDict is one source
        return {name: parts}
    are_mappings = all(isinstance(where, Mapping) for where in parts.values())
    if name or not are_mappings or not ip or set(ip) != set(oop) or not set(whole or ()) <= set(ip):
        raise DgsplitsError("For several datasets, give ip, oop and all as mappings with the same names, and no name.")
    return {key: {part: where[key] for part, where in parts.items() if key in where} for key in ip}


def _list_parts(
    name: str | None, parts: Mapping[str, Any], options: SourceOptions, scratch: Path
) -> tuple[str, Listing]:
    """One listing of the files of every part, so that their names are checked and spelt together."""
    stems = {}
    listings = {}
    for part, where in parts.items():
        stems[part], listings[part] = list_source(name, where, options, scratch)
    rows = pl.concat(
        [listing.rows.with_columns(subset=pl.lit(part)) for part, listing in listings.items()], how="diagonal"
    )
    problems = [problem for listing in listings.values() for problem in listing.problems]
    main = _WHOLE if _WHOLE in parts else "ip"
    if name is None:
        known = recognise(stems[main], rows["domain"].unique().to_list(), rows["label"].unique().to_list())
        # The name of one part, such as "easy", is no name for the dataset.
        names_the_whole = main == _WHOLE or stems["ip"] == stems["oop"]
        name = stems[main] if names_the_whole else "dataset"
        if known:
            name = known.name
    return name, replace(listings[main], rows=rows, problems=problems)


def _with_subsets(source: ListedSource) -> ListedSource:
    """The source with one row for each image. With the whole dataset, the rows and their ids are its own."""
    rows = source.listing.rows
    digests = pl.Series(list(map_ahead(_digest_if_readable, rows["path"])), dtype=pl.String)
    files = rows.with_columns(pl.col("file_name").fill_null(""), digest=digests).with_row_index("row")
    claims = files.filter(pl.col("subset") != _WHOLE)
    in_both = claims.filter(pl.col("subset").n_unique().over(_SAME_FILE) > 1, subset="ip")
    if len(in_both):
        raise DgsplitsError(f"{source.name}: {len(in_both):,} file(s) are in both --ip and --oop: {_names(in_both)}.")
    if len(claims) < len(files):
        whole = _claim(source.name, files.filter(subset=_WHOLE), claims)
        rows = rows[whole["row"]].with_columns(whole["subset"])
    return replace(source, listing=replace(source.listing, rows=rows))


def _digest_if_readable(path: str) -> str:
    try:
        return file_digest(path)
    except OSError:  # reported later, with the other unusable files
        return ""


def _claim(name: str, whole: pl.DataFrame, claims: pl.DataFrame) -> pl.DataFrame:
    """The whole dataset's rows, each with the subset of the one file that it matches: by name too, where it can."""
    for key in (_SAME_FILE, _SAME_IMAGE):
        copy = pl.int_range(pl.len()).over(key).alias("copy")
        unclaimed = whole.filter(subset=_WHOLE).sort("file_name", "row").select(*key, copy, "row")
        numbered = claims.sort("file_name", "row").select(*key, copy, "subset", claim="row")
        pairs = unclaimed.join(numbered, on=[*key, "copy"])
        whole = whole.update(pairs.select("row", "subset"), on="row")
        claims = claims.join(pairs, left_on="row", right_on="claim", how="anti", maintain_order="left")
    if len(claims):
        raise DgsplitsError(
            f"{name}: --all lacks {len(claims):,} image(s) of --ip and --oop: {_names(claims)}. They are matched by "
            "domain, class and content, so a resized copy does not count. Give the copy that was split, or no --all."
        )
    return whole


def _names(rows: pl.DataFrame) -> str:
    return examples("/".join(row) for row in rows.select("domain", "label", "file_name").rows())
