"""Check that a release is what its manifest says."""

from collections.abc import Iterator

import polars as pl
import pyarrow.parquet as pq
import yaml

from dgsplits._utils.files import bytes_digest, file_digest
from dgsplits.errors import DgsplitsError, examples
from dgsplits.release.card import card_header
from dgsplits.release.manifest import CARD_FILE, MANIFEST_FILE, config_digest
from dgsplits.release.pixels import stored_images
from dgsplits.release.read import Release, ReleaseLike, as_release
from dgsplits.release.schema import COLUMNS, NULLABLE, arrow_types, stored_classes
from dgsplits.release.write import split_of


def verify(release: ReleaseLike) -> Release:
    """Return the release if it is sound. Otherwise raise, naming each file or row at fault."""
    opened = as_release(release)
    faults = [*_file_faults(opened), *_card_faults(opened)]
    if not faults:  # rows cannot be trusted to load before this
        faults = [f"{config}: {fault}" for config in opened.configs for fault in _row_faults(opened, config)]
    if not faults:
        faults = list(_embedding_faults(opened))
    if faults:
        raise DgsplitsError(f"{opened.name} is not sound:" + "".join(f"\n  {fault}" for fault in faults))
    return opened


def _file_faults(release: Release) -> Iterator[str]:
    manifest = release.manifest
    for name, dataset in manifest.datasets.items():
        if unknown := [column for column in dataset.columns if column not in COLUMNS]:
            yield f"{MANIFEST_FILE}: {name} has the unknown column {examples(unknown)}"
            continue
        files = release.data_files(name)
        for file, path in zip(files, release.local_paths(files), strict=True):
            if not path.is_file():
                yield f"{file}: missing"
            elif file_digest(path) != manifest.files[file]:
                yield f"{file}: its digest is not the one in {MANIFEST_FILE}"
            elif [(f.name, f.type) for f in pq.read_schema(path)] != arrow_types(
                dataset.columns, manifest.embedding_width
            ):
                yield f"{file}: its columns or their types are not those in {MANIFEST_FILE}"
            elif stored_classes(pq.read_schema(path)) != dataset.classes:
                yield f"{file}: its class table is not the one in {MANIFEST_FILE}"
            elif manifest.images:
                # A lossless copy stands in for some originals, and has another digest.
                odd = [sha for sha, data in stored_images(path) if bytes_digest(data) != sha and data[:4] != b"\x89PNG"]
                if odd:
                    yield f"{file}: the image does not match its sha256 in {examples(odd, 2)}"
    for path in sorted((release.folder / "data").rglob("*.parquet")):
        if (file := path.relative_to(release.folder).as_posix()) not in manifest.files:
            yield f"{file}: not listed in {MANIFEST_FILE}"


def _card_faults(release: Release) -> Iterator[str]:
    if any(column not in COLUMNS for dataset in release.manifest.datasets.values() for column in dataset.columns):
        return
    try:
        header = yaml.safe_load(
            ("\n" + release.local_paths([CARD_FILE])[0].read_text(encoding="utf-8")).split("\n---\n")[1]
        )
    except (OSError, IndexError, ValueError, yaml.YAMLError):
        header = None
    expected = card_header(release.manifest)
    for key in ("configs", "dataset_info"):
        if not isinstance(header, dict) or header.get(key) != expected[key]:
            yield f"{CARD_FILE}: `{key}` is missing or differs from {MANIFEST_FILE}, so load_dataset would too"


def _embedding_faults(release: Release) -> Iterator[str]:
    try:
        release.dataset_embeddings()
    except DgsplitsError as error:
        yield str(error).partition(" Run `dgsplits verify`")[0]


def _row_faults(release: Release, config: str) -> Iterator[str]:
    info, table = release.manifest.configs[config], release.unchecked_table(config)
    required = [column for column in table.columns if column not in NULLABLE]
    checks = {
        "a value is missing": pl.any_horizontal(pl.col(required).is_null())
        | pl.any_horizontal(False, pl.col(pl.Float32).is_nan()),
        "the id is repeated within a split": pl.struct("id", "split").is_duplicated(),
        "the row is in two splits": pl.col("split").n_unique().over("id") > 1,
        "the row is in the wrong split": pl.col("split") != split_of(info),
    }
    if rule := release.manifest.thresholds:
        checks["the subset does not follow from the recorded rule"] = pl.col("subset") != rule.apply(table)["subset"]
    for fault, condition in checks.items():
        if len(ids := table.filter(condition)["id"].unique(maintain_order=True)):
            yield f"{fault}: {examples(ids)}"
    if (counts := dict(table["split"].value_counts().rows())) != info.counts:
        yield f"the splits hold {counts}, but {MANIFEST_FILE} records {info.counts}"
    if config_digest(table) != info.digest:
        yield f"the rows do not match their digest in {MANIFEST_FILE}"
