"""A `datasets` dataset, in memory or on the Hub."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import datasets

from dgsplits.errors import DgsplitsError, first_line
from dgsplits.sources.listing import Listing, SourceOptions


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
    """Every split, since dgsplits makes its own."""
    parts = list(dataset.values()) if isinstance(dataset, Mapping) else [dataset]
    if not all(isinstance(part, datasets.Dataset) for part in parts):
        raise DgsplitsError(f"A source is a path, a name or a datasets.Dataset, not {type(dataset).__name__}.")
    rows = []
    for number, (image, domain, label) in enumerate(row for part in parts for row in _rows(part, options)):
        if image is None or domain is None or label is None:
            missing = "image" if image is None else "domain" if domain is None else "label"
            raise DgsplitsError(f"Row {number} of the dataset has no {missing}. Filter such rows out first.")
        path = image["path"] or ""
        name = PureWindowsPath(path.split("::")[0]).name or None
        if image["bytes"] is not None:
            file = scratch / str(number // 10_000) / f"row-{number}"
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(image["bytes"])
            path = str(file)
        rows.append((path, domain, label, name))
    return Listing.of(rows)


def _rows(dataset: datasets.Dataset, options: SourceOptions) -> Iterator[tuple[Any, str | None, str | None]]:
    default = "image" if "image" in dataset.column_names else "path"
    image = options.columns.get("path", default)
    domain, label = (options.columns.get(role, role) for role in ("domain", "label"))
    if absent := [name for name in (image, domain, label) if name not in dataset.column_names]:
        raise DgsplitsError(
            f"The dataset has no column {absent[0]!r}; it has {', '.join(dataset.column_names)}. "
            "Name yours with --path-column (the image), --label-column and --domain-column."
        )
    name_domain, name_label = _namer(dataset.features[domain]), _namer(dataset.features[label])
    # Arrow batches hold the images undecoded, so their original bytes are kept.
    columns = list(dict.fromkeys([image, domain, label, *{"id"} & set(dataset.column_names)]))
    for batch in dataset.select_columns(columns).with_format("arrow").iter(256):
        for row in batch.to_pylist():
            cell, names = _image_cell(row[image], image), (name_domain(row[domain]), name_label(row[label]))
            if cell and not cell["path"] and str(row.get("id")).startswith("{}/{}/".format(*names)):
                cell["path"] = row["id"]  # a release keeps its file names in its ids
            yield cell, *names


def _image_cell(value: Any, column: str) -> Any:
    if isinstance(value, str):
        return {"path": value, "bytes": None}
    if isinstance(value, bytes):
        return {"path": None, "bytes": value}
    if value is None or (isinstance(value, dict) and {"path", "bytes"} <= set(value)):
        return value
    raise DgsplitsError(f"Column {column!r} must hold images, paths or bytes, not {type(value).__name__}.")


def _namer(feature: Any) -> Callable[[Any], str | None]:
    if isinstance(feature, datasets.ClassLabel):
        return dict(enumerate(feature.names)).get  # -1 marks an unlabelled row
    return lambda value: None if value is None or value != value else str(value)  # NaN is pandas' blank
