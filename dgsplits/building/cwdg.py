"""Write a release that holds out a different domain for each class."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from os import PathLike as OsPathLike
from os import fspath
from pathlib import Path
from typing import Any

import polars as pl

from dgsplits._utils.files import PathLike, read_json, scratch_dir
from dgsplits._utils.names import slug
from dgsplits._utils.tables import read_table, require_values
from dgsplits.building.finalize import describe_source
from dgsplits.errors import DgsplitsError, examples
from dgsplits.images import DECODER_VERSION
from dgsplits.release.manifest import MANIFEST_FILE, ConfigInfo, Manifest
from dgsplits.release.pixels import FilePixels, temporary_pixels
from dgsplits.release.read import Release, is_hub_id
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
    """Write a CWDG release from sources, or from one release, whose scores are kept.

    Each of `assignments` (`paper-1` to `paper-5`, or a file) and each seed makes a config; with neither, seed 0
    does. An assignment goes to the datasets that have its classes. `seeds` may be given by dataset.
    """
    named = _read_assignments([assignments] if isinstance(assignments, str | OsPathLike) else assignments)
    version = choose_version(version)
    check_out(out)
    readers: Mapping[str, Reader]
    with ExitStack() as stack:
        if parent := _as_parent(sources):
            if source_options and source_options != SourceOptions():
                raise DgsplitsError(
                    "Options that read sources, such as --rename and --images, do not apply to a release."
                )
            manifest, tables = parent.manifest, parent.dataset_tables()
            readers = stack.enter_context(temporary_pixels(parent))
        else:
            listed = list_sources(sources, source_options or SourceOptions(), stack.enter_context(scratch_dir()))
            _plan({source.name: source.listing.rows for source in listed}, named, seeds)  # fail before the long work
            checked = check_sources(listed, skip_bad)
            datasets = {source.name: describe_source(source) for source in checked}
            manifest = Manifest.model_construct(
                kind="cwdg",
                version=version,
                configs={},
                images=True,
                decoder_version=DECODER_VERSION,
                datasets=datasets,
            )
            tables = {source.name: source.rows for source in checked}
            readers = {source.name: FilePixels.of_source(source.rows).for_release for source in checked}
        changes = {
            "kind": "cwdg",
            "version": version,
            "description": description,
            "configs": _plan(tables, named, seeds),
        }
        return write_release(
            out, manifest.model_copy(update=changes), tables, readers if store_images and manifest.images else None
        )


def _as_parent(sources: Any) -> Release | None:
    only = sources[0] if isinstance(sources, list | tuple) and len(sources) == 1 else sources
    if isinstance(only, str | OsPathLike):
        path = Path(only).expanduser()
        is_remote = not path.exists() and is_hub_id(fspath(only))
        return Release(only) if is_remote or (path / MANIFEST_FILE).is_file() else None
    return only if isinstance(only, Release) else None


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
    if len(twice := table.filter(pl.col(column).is_duplicated())[column].unique().sort()):
        raise DgsplitsError(f"{path} has more than one row for the class {examples(twice)}. Keep one.")
    return dict(table.select(column, "domain").rows())


def _plan(tables: Mapping[str, pl.DataFrame], named: Mapping[str, Assignment], seeds: Seeds) -> dict[str, ConfigInfo]:
    chosen: dict[str, dict[str, Assignment]] = {name: {} for name in tables}
    for title, given in named.items():
        faults = []
        for name, table in tables.items():
            try:
                chosen[name][title] = checked_assignment(table, given, f"--assignment {title}")
            except DgsplitsError as error:
                if len(tables) == 1 or set(domains_of_classes(table)) == set(given):
                    raise
                faults.append(f"{name}: {error}")
        if len(faults) == len(tables):
            raise DgsplitsError(f"--assignment {title} fits none of the datasets.\n  " + "\n  ".join(faults))
    configs: dict[str, ConfigInfo] = {}
    for name, table in tables.items():
        wanted = seeds.get(name, ()) if isinstance(seeds, Mapping) else seeds
        for seed in wanted or ([] if chosen[name] else [0]):
            chosen[name][f"seed-{seed}"] = seeded_assignment(table, seed)
        for place, (title, assignment) in enumerate(chosen[name].items()):
            config = f"{name}-{title}" if place else name
            if config in configs:
                raise DgsplitsError(f"Two configs would be called {config!r}. Give a source another name.")
            configs[config] = ConfigInfo(dataset=name, assignment_name=title, assignment=assignment)
    return configs
