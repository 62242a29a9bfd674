"""A `datasets` dataset: in memory, on the Hub, or saved to disk."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import datasets
import polars as pl
import pyarrow as pa

from dgsplits._utils.files import literal_pattern
from dgsplits._utils.tables import Table
from dgsplits.errors import DgsplitsError, first_line
from dgsplits.sources.extra_columns import add_extras, optional_extras, required_extras
from dgsplits.sources.image_paths import locate_files
from dgsplits.sources.listing import ROLE_FLAGS, Listing, SourceOptions
from dgsplits.sources.manifest import COLUMN_HINT, image_root
from dgsplits.sources.official_splits import add_splits_from_names, divide_file_name, split_named
from dgsplits.sources.wilds import HUB_CAMELYON_COLUMNS, read_hub_camelyon17

_FILES_PER_FOLDER = 10_000
_CAMELYON_ROLES = {"path": "image", "domain": "center", "label": "label"}


@dataclass(frozen=True)
class _Part:
    dataset: datasets.Dataset
    where: str
    root: str
    split: str | None


def load_hub_dataset(where: str) -> Any:
    """`hf:org/name[:config][@revision]`"""
    location, _, revision = where.removeprefix("hf:").partition("@")
    repository, _, config = location.partition(":")
    try:
        return datasets.load_dataset(repository, config or None, revision=revision or None)
    except Exception as error:  # the Hub client, the network and each file format have their own
        raise DgsplitsError(
            f"Cannot load {where}: {first_line(error)} Write it as hf:org/name[:config][@revision]."
        ) from error


def read_dataset(dataset: Any, options: SourceOptions, scratch: Path) -> Listing:
    """Every split of it."""
    parts = dict(dataset) if isinstance(dataset, Mapping) else {"": dataset}
    if not parts or not all(isinstance(part, datasets.Dataset) for part in parts.values()):
        raise DgsplitsError(f"A source is a path, a name or a datasets.Dataset, not {type(dataset).__name__}.")
    root = str(Path(options.image_root or "").expanduser())
    # The splits of a release are dgsplits's own, not official ones.
    is_release = all({"id", "sha256"} <= set(part.column_names) for part in parts.values())
    named = [
        _Part(part, f"The dataset {name}".strip(), root, None if is_release else split_named(str(name)))
        for name, part in parts.items()
    ]
    return _read_parts(named, options, scratch)


def read_saved_parts(paths: Sequence[Path], options: SourceOptions, scratch: Path) -> Listing:
    """Each is a Parquet file, an Arrow file, or a folder that `save_to_disk` wrote."""
    parts = []
    for path in paths:
        try:
            part = _open_part(path, scratch)
        except Exception as error:  # datasets wraps pyarrow's errors in its own
            kind = "Parquet" if path.suffix == ".parquet" else "a saved dataset"
            raise DgsplitsError(f"Cannot read {path} as {kind}: {first_line(error.__cause__ or error)}") from error
        parts.append(_Part(part, str(path), image_root(path, options), divide_file_name(path)[1]))
    return _read_parts(parts, options, scratch)


def _open_part(path: Path, scratch: Path) -> datasets.Dataset:
    if path.is_dir():
        return datasets.Dataset.load_from_disk(str(path))
    if path.suffix == ".arrow":
        return datasets.Dataset.from_file(str(path))
    return datasets.Dataset.from_parquet(literal_pattern(path), cache_dir=str(scratch))


def _read_parts(parts: Sequence[_Part], options: SourceOptions, scratch: Path) -> Listing:
    if all(_is_camelyon17(part, options) for part in parts):
        return _read_camelyon17(parts, options, scratch)
    listings = [_read_part(part.dataset, part.where, part.root, options, scratch) for part in parts]
    listing = Listing.of_parts(listings)
    splits = [part.split for part, own in zip(parts, listings, strict=True) for _ in range(len(own.rows))]
    add_splits_from_names(listing, splits)
    return listing


def _is_camelyon17(part: _Part, options: SourceOptions) -> bool:
    """Not if the user's flags make another dataset of it."""
    has_columns = {*HUB_CAMELYON_COLUMNS, *required_extras(options)} <= set(part.dataset.column_names)
    has_own_roles = options.split_column or not options.columns.items() <= _CAMELYON_ROLES.items()
    return has_columns and part.split is not None and not has_own_roles


def _read_camelyon17(parts: Sequence[_Part], options: SourceOptions, scratch: Path) -> Listing:
    columns = (*HUB_CAMELYON_COLUMNS, *required_extras(options))
    plain = SourceOptions(columns=_CAMELYON_ROLES, image_root=options.image_root)
    tables = []
    files = []
    for part in parts:
        values = pl.DataFrame({name: _as_text(part.dataset, name, is_label=False) for name in columns})
        tables.append((str(part.split), values))
        files.append(_read_part(part.dataset, part.where, part.root, plain, scratch).rows["path"])
    return read_hub_camelyon17(tables, pl.concat(files), options)


def _read_part(dataset: datasets.Dataset, where: str, root: str, options: SourceOptions, scratch: Path) -> Listing:
    usual = next((name for name in ("image", "path", "file_name") if name in dataset.column_names), "image")
    image_column = options.columns.get("path", usual)
    domain_column = options.columns.get("domain", "domain")
    label_column = options.columns.get("label", "label")
    required = [domain_column, label_column, *required_extras(options)]
    for name in (image_column, *required):
        if name not in dataset.column_names:
            raise DgsplitsError(
                f"{where} has no column {name!r}, only {', '.join(dataset.column_names)}. {COLUMN_HINT}"
            )
    wanted = [*required, *(name for name in optional_extras(options) if name in dataset.column_names)]
    values = pl.DataFrame({name: _as_text(dataset, name, name == label_column) for name in wanted})
    other_columns = [name for name in dataset.column_names if name not in (image_column, *wanted)]
    table = Table(values, pl.int_range(len(dataset), eager=True), other_columns)
    for name in (domain_column, label_column):
        if values[name].has_nulls():
            row = values[name].is_null().arg_max()
            raise DgsplitsError(f"{where}: row {row} has no {name}. Filter such rows out first.")

    folder = Path(tempfile.mkdtemp(dir=scratch))
    linked = []  # the rows that hold a path, and no bytes
    rows = []
    # Arrow batches hold the images undecoded, so their original bytes are kept.
    columns = {image_column, "id"} & set(dataset.column_names)
    batches = dataset.select_columns(sorted(columns)).with_format("arrow").iter(256)
    records = (record for batch in batches for record in batch.to_pylist())
    for number, record in enumerate(records):
        domain = values[domain_column][number]
        label = values[label_column][number]
        path, data = _path_and_bytes(record[image_column], f"{where}: row {number} of {image_column!r}")
        file_name = PureWindowsPath(path.split("::")[0]).name or None
        if not file_name and str(record.get("id")).startswith(f"{domain}/{label}/"):
            file_name = PureWindowsPath(record["id"]).name  # a release keeps its file names in its ids
        if data is None:
            linked.append(number)
        else:
            file = folder / str(number // _FILES_PER_FOLDER) / f"row-{number}"
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(data)
            path = str(file)
        rows.append((path, domain, label, file_name))
    files = locate_files(where, root, [rows[number][0] for number in linked], bool(options.image_root))
    for number, (path, file_name) in zip(linked, files, strict=True):
        rows[number] = (path, *rows[number][1:3], file_name)
    listing = Listing.of(rows)
    listing.flags_used = {*ROLE_FLAGS, "--images"} if linked else set(ROLE_FLAGS)
    add_extras(listing, table, where, options)
    return listing


def _path_and_bytes(value: Any, where: str) -> tuple[str, bytes | None]:
    if isinstance(value, str):
        return value, None
    if isinstance(value, bytes):
        return "", value
    if isinstance(value, dict) and (value.get("path") or value.get("bytes") is not None):
        return value.get("path") or "", value.get("bytes")
    found = "nothing" if value is None or isinstance(value, dict) else type(value).__name__
    raise DgsplitsError(f"{where} must hold an image, a path or bytes, and holds {found}.")


def _as_text(dataset: datasets.Dataset, column: str, is_label: bool) -> pl.Series:
    stored = dataset.with_format("arrow")[column][:]
    if pa.types.is_nested(stored.type):
        raise DgsplitsError(f"The column {column!r} must hold one value a row, not {stored.type}.")
    values = stored.to_pylist()
    feature = dataset.features[column]
    if isinstance(feature, datasets.ClassLabel):
        names = dict(enumerate(feature.names))
        if is_label:
            names[-1] = "-1"  # an unlabelled row, which is reported with those of other sources
        return pl.Series([names.get(value) for value in values], dtype=pl.String)
    # NaN, which is pandas' blank, differs from itself.
    return pl.Series([None if value is None or value != value else str(value) for value in values], dtype=pl.String)
