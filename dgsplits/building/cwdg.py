"""Write a release that holds out a different domain for each class."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike as OsPathLike
from os import fspath
from pathlib import Path
from typing import Any

import polars as pl

from dgsplits._utils.files import PathLike, read_json, scratch_dir
from dgsplits._utils.names import slug
from dgsplits._utils.tables import read_table, require_values
from dgsplits.building.finalize import source_readers, unscored_manifest
from dgsplits.errors import DgsplitsError, examples
from dgsplits.release.manifest import ConfigInfo
from dgsplits.release.pixels.lookup import storable, temporary_pixels
from dgsplits.release.read import Release, names_release
from dgsplits.release.staging import check_out
from dgsplits.release.versions import choose_version
from dgsplits.release.write import Reader, write_release
from dgsplits.sources.listing import SourceOptions
from dgsplits.sources.source import check_sources, list_sources
from dgsplits.splits.cwdg import (
    PAPER_ASSIGNMENTS,
    Assignment,
    checked_assignment,
    domains_of_classes,
    seeded_assignment,
    warn_if_official_test_rows_train,
)

Seeds = Sequence[int] | Mapping[str, Sequence[int]]


def cwdg(
    sources: Any,
    out: PathLike,
    *,
    seeds: Seeds = (),
    assignments: Sequence[PathLike] = (),
    store_images: bool = True,
    skip_bad: bool = False,
    version: str | None = None,
    description: str = "",
    source_options: SourceOptions | None = None,
) -> Release:
    """Write a CWDG release, which holds out a different domain for each class.

    Each assignment and each seed makes a config; with neither, seed 0 does.

    Args:
        sources: As in `build`, or one release, whose columns and embeddings are kept.
        out: The folder to write: new, empty, or an older release to replace.
        seeds: Seeds to draw assignments with, for every dataset or by dataset name.
        assignments: "paper-1" to "paper-5", or files. Each goes to the datasets that have its classes.
        store_images: False leaves the pixels out.
        skip_bad: Go on without unusable files, and list them in `release.json`.
        version: `X.Y.Z`; by default, 1.0.0.
        description: Markdown that opens the card.
        source_options: How to read the sources. For a release without pixels, `image_root` is your copy of the
            images, which the new release then holds.

    Returns:
        The release.

    Example:
        >>> dgsplits.cwdg("pacs-siglip", "releases/pacs-cwdg", assignments=["paper-1"])
    """
    named = _read_assignments([assignments] if isinstance(assignments, str | OsPathLike) else assignments)
    options = source_options or SourceOptions()
    changes = {"kind": "cwdg", "version": choose_version(version), "description": description}
    check_out(out)
    parent = _as_parent(sources)
    if parent is not None:
        _check_options(parent, options, store_images)
        tables = parent.dataset_tables()
        manifest = parent.manifest.model_copy(update=changes | {"configs": _plan(tables, named, seeds)})
        with temporary_pixels(parent, options.image_root) as pixels:
            readers: Mapping[str, Reader] | None = None
            if store_images and parent.manifest.images:
                readers = pixels
            elif store_images and options.image_root:
                readers = {name: _with_stored_form(read) for name, read in pixels.items()}
            return _checked(write_release(out, manifest, tables, readers, parent.dataset_embeddings()))
    with scratch_dir() as scratch:
        listed = list_sources(sources, options, scratch)
        _plan({source.name: source.listing.rows for source in listed}, named, seeds)  # fail before the long work
        checked = check_sources(listed, skip_bad)
        tables = {source.name: source.rows for source in checked}
        manifest = unscored_manifest("cwdg", checked, _plan(tables, named, seeds)).model_copy(update=changes)
        return _checked(write_release(out, manifest, tables, source_readers(checked) if store_images else None))


def _checked(release: Release) -> Release:
    for config in release.configs:
        if "source_split" in release.dataset(config).columns:
            warn_if_official_test_rows_train(config, release.table(config))
    return release


def _as_parent(sources: Any) -> Release | None:
    is_one_item = isinstance(sources, list | tuple) and len(sources) == 1
    only = sources[0] if is_one_item else sources
    if isinstance(only, Release):
        return only
    if isinstance(only, str | OsPathLike) and names_release(only):
        return Release(only)
    return None


def _check_options(parent: Release, options: SourceOptions, store_images: bool) -> None:
    if replace(options, image_root=None) != SourceOptions():
        raise DgsplitsError("Options that read sources, such as --rename, do not apply to a release.")
    if options.image_root and (parent.manifest.images or not store_images):
        raise DgsplitsError("--images adds pixels to a release that has none, and cannot go with --no-images.")


def _with_stored_form(read: Reader) -> Reader:
    return lambda digest: storable(read(digest))


def _read_assignments(given: Sequence[PathLike]) -> dict[str, Assignment]:
    named: dict[str, Assignment] = {}
    for entry in dict.fromkeys(fspath(entry) for entry in given):
        if entry not in PAPER_ASSIGNMENTS and not Path(entry).is_file():
            raise DgsplitsError(f"--assignment {entry} is neither one of {', '.join(PAPER_ASSIGNMENTS)} nor a file.")
        name = slug(Path(entry).stem, "custom")
        if name in named:
            raise DgsplitsError(f"Two assignments are called {name!r}. Rename one of the files.")
        named[name] = PAPER_ASSIGNMENTS.get(entry) or read_assignment(Path(entry))
    return named


def read_assignment(path: Path) -> Assignment:
    """A table with `class` (or `label`) and `domain`, or a JSON object from class to domain."""
    if path.suffix.lower() == ".json" and isinstance(read_json(path), dict):
        pairs = json.loads(path.read_bytes(), object_pairs_hook=list)  # a dict would hide a repeated class
        table = pl.DataFrame([(label, str(domain)) for label, domain in pairs], ["class", "domain"], orient="row")
        table = table.with_row_index("line", 1)
    else:
        table = read_table(path, [("class", "label"), "domain"])
    column = "class" if "class" in table else "label"
    require_values(table, path, [column, "domain"])
    twice = table.filter(pl.col(column).is_duplicated())[column].unique().sort()
    if len(twice):
        raise DgsplitsError(f"{path} has more than one row for the class {examples(twice)}. Keep one.")
    return dict(table.select(column, "domain").rows())


def _plan(tables: Mapping[str, pl.DataFrame], named: Mapping[str, Assignment], seeds: Seeds) -> dict[str, ConfigInfo]:
    chosen = _fitting_assignments(tables, named)
    configs: dict[str, ConfigInfo] = {}
    for name, table in tables.items():
        wanted = seeds.get(name, ()) if isinstance(seeds, Mapping) else seeds
        if not wanted and not chosen[name]:
            wanted = [0]
        for seed in wanted:
            chosen[name][f"seed-{seed}"] = seeded_assignment(table, seed)
        for place, (title, assignment) in enumerate(chosen[name].items()):
            config = f"{name}-{title}" if place else name
            if config in configs:
                raise DgsplitsError(f"Two configs would be called {config!r}. Give a source another name.")
            configs[config] = ConfigInfo(dataset=name, assignment_name=title, assignment=assignment)
    return configs


def _fitting_assignments(
    tables: Mapping[str, pl.DataFrame], named: Mapping[str, Assignment]
) -> dict[str, dict[str, Assignment]]:
    """For each dataset, the given assignments that are for its classes."""
    fitting: dict[str, dict[str, Assignment]] = {name: {} for name in tables}
    for title, given in named.items():
        faults = []
        for name, table in tables.items():
            try:
                fitting[name][title] = checked_assignment(table, given, f"--assignment {title}")
            except DgsplitsError as error:
                if len(tables) == 1 or set(domains_of_classes(table)) == set(given):
                    raise
                faults.append(f"{name}: {error}")
        if len(faults) == len(tables):
            raise DgsplitsError(f"--assignment {title} fits none of the datasets.\n  " + "\n  ".join(faults))
    return fitting
